"""The report's tables, as cells of text, and those in Markdown and LaTeX."""

import math
import re
from typing import Any, NamedTuple

import pandas as pd

from made.metrics.scored import TOLERANCES
from made.metrics.tables import AT_TOLERANCES, STATUSES, ResultTables
from made.oracles.properties import with_unit

GAIN_DECIMALS = 4  # of eV/atom; a good episode on a well-known system gains a few meV/atom
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "−": "$-$"}
_LATEX |= {"\n": " ", "Å": r"\AA{}"} | {sign: f"\\{sign}" for sign in "&%$#_{}"}


class ReportTable(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    text_columns: int = 1


def tables(results: ResultTables) -> dict[str, ReportTable]:
    rows = results.summary.to_dict("records")
    if not rows:
        return {}
    return {
        "ranking": _ranking(results, rows),
        "comparisons": _comparisons(results),
        "tolerances": ReportTable(
            ["Policy", *(f"mSUN at {tolerance:g} eV/atom" for tolerance in TOLERANCES)],
            [[row["policy"], *(f"{row[name]:.3f}" for name in AT_TOLERANCES)] for row in rows],
        ),
        "statuses": _statuses(rows),
        "diversity": _diversity(results),
    } | ({"objectives": _objectives(results, rows)} if results.objectives else {})


def number(value: float, layout: str) -> str:
    return "" if math.isnan(value) else format(value, layout)


def standings_table(standings: pd.DataFrame) -> ReportTable:
    columns = {"gap_area": ("Gap area", ".2f"), "recall": ("Recall", ".2f"), "unseen_recall": ("Unseen", ".2f")}
    columns |= {"msun": ("mSUN", ".2f"), "surrogate_force_calls": ("Force calls", ",.0f")}
    columns |= {"policy_seconds": ("Policy s", ".0f"), "oracle_seconds": ("Oracle s", ".0f")}
    columns |= {"llm_cost": ("Model $", ".2f")} if standings["llm_cost"].any() else {}
    rows = [
        [
            row["policy"] + (" *" if row["is_own"] else ""),
            with_interval(row, "gap_closed", 2),
            row["against_next"],
            *(number(row[name], layout) for name, (_, layout) in columns.items()),
        ]
        for row in standings.to_dict("records")
    ]
    return ReportTable(["Policy", "Gap closed", "Against the next", *(title for title, _ in columns.values())], rows)


def with_interval(row: dict[str, Any], name: str, decimals: int) -> str:
    note = row.get(f"{name}_note")
    low = row.get(f"{name}_low", math.nan)
    high = row.get(f"{name}_high")
    if math.isnan(row[name]):
        return str(note)
    if f"{name}_low" not in row:
        return with_error(row, name, decimals) + (f" ({note})" if note else "")
    says_nothing = math.isnan(low) or (low, high) == (0, math.inf)
    return f"{row[name]:.{decimals}f}" + ("" if says_nothing else f" [{low:.{decimals}f}, {high:.{decimals}f}]")


def verdict_text(row: dict[str, Any]) -> str:
    if not row["episodes_needed"]:
        return str(row["verdict"])
    spread = f", on {row['systems_needed']:,} systems" if row["systems_needed"] > 1 else ""
    return f"{row['verdict']} (about {row['episodes_needed']:,} needed{spread})"


def with_error(row: dict[str, Any], name: str, decimals: int) -> str:
    error = row[f"{name}_se"]
    return f"{row[name]:.{decimals}f}" + ("" if math.isnan(error) else f" ± {error:.{decimals}f}")


def fallback_share(row: dict[str, Any]) -> str:
    return f"{row['fallbacks'] / row['budget']:.0%} of queries" if row["llm_calls"] or row["fallbacks"] else ""


def spending(row: dict[str, Any]) -> list[str]:
    price = "unknown" if math.isnan(row["llm_cost"]) else f"${row['llm_cost']:.2f}"
    return [f"{row['input_tokens'] + row['output_tokens']:,.0f}", price] if row["llm_calls"] else ["", ""]


def as_markdown(table: ReportTable, notes: list[str]) -> str:
    def line(cells: list[str]) -> str:
        return (
            "| " + " | ".join(re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(cell.split())) for cell in cells) + " |"
        )

    rule = "|" + "---|" * table.text_columns + "--:|" * (len(table.headings) - table.text_columns)
    return "\n".join([line(table.headings), rule, *map(line, table.rows), *(f"\n{line([x])[2:-2]}" for x in notes), ""])


def as_latex(table: ReportTable, notes: list[str]) -> str:
    """It needs the booktabs package."""

    def line(cells: list[str]) -> str:
        return " & ".join("".join(_LATEX.get(sign, sign) for sign in cell) for cell in cells)

    columns = "l" * table.text_columns + "r" * (len(table.headings) - table.text_columns)
    body = [f"{{}}{line(row)} \\\\" for row in table.rows]  # or a leading * would belong to the line break before
    head = [f"\\begin{{tabular}}{{{columns}}}", r"\toprule", f"{line(table.headings)} \\\\", r"\midrule"]
    return "\n".join([*head, *body, r"\bottomrule", r"\end{tabular}", *(f"\n{line([note])}" for note in notes), ""])


def _ranking(results: ResultTables, rows: list[dict[str, Any]]) -> ReportTable:
    newness = results.newness.groupby("policy").mean(numeric_only=True)
    has_llm = any(map(fallback_share, rows))
    return ReportTable(
        ["Policy", "mSUN", "Hull gain (eV/atom)", "AUDC", "AF", "EF", "Found", "New framework", "New type", "Episodes"]
        + (["Fallbacks"] if has_llm else []),
        [
            [
                row["policy"],
                with_interval(row, "msun", 2),
                "" if math.isnan(row["hull_gain"]) else with_interval(row, "hull_gain", GAIN_DECIMALS),
                *(with_interval(row, name, 2) for name in ("audc", "af", "ef")),
                *(f"{newness.loc[row['policy'], name]:.1f}" for name in ("discoveries", "new_frameworks", "new_types")),
                str(row["episodes"]),
                *([fallback_share(row)] if has_llm else []),
            ]
            for row in rows
        ],
    )


def hypervolume_text(row: dict[str, Any]) -> str:
    value, low, high = (row[f"hypervolume{end}"] for end in ("", "_low", "_high"))
    return "" if math.isnan(value) else f"{value:.4g}" + ("" if math.isnan(low) else f" [{low:.4g}, {high:.4g}]")


def _objectives(results: ResultTables, rows: list[dict[str, Any]]) -> ReportTable:
    def extent(values: Any) -> str:
        return f"{values.min():.4g} to {values.max():.4g}" if values.notna().any() else ""

    found = results.discoveries
    return ReportTable(
        ["Policy", "Hypervolume", "Found", *map(with_unit, results.objectives)],
        [
            [
                row["policy"],
                hypervolume_text(row),
                f"{row['discoveries']:.1f}",
                *(extent(found[found["policy"] == row["policy"]][f"property_{name}"]) for name in results.objectives),
            ]
            for row in rows
        ],
    )


def _comparisons(results: ResultTables) -> ReportTable:
    def interval(row: dict[str, Any]) -> str:
        return "" if math.isnan(row["low"]) else f" [{row['low']:+.3f}, {row['high']:+.3f}]"

    return ReportTable(
        ["Policy", "Against", "Verdict", "Difference in mSUN", "Corrected p", "Pairs"],
        [
            [
                row["policy"],
                row["other"],
                verdict_text(row),
                f"{row['difference']:+.3f}{interval(row)}",
                f"{row['p_value']:.2g}",
                str(row["pairs"]),
            ]
            for row in results.comparisons.to_dict("records")
        ],
        text_columns=3,
    )


def _statuses(rows: list[dict[str, Any]]) -> ReportTable:
    has_llm = any(map(fallback_share, rows))
    return ReportTable(
        ["Policy", *STATUSES, "Oracle s", "Policy s", "Surrogate calls"]
        + (["Fallbacks", "Tokens", "Cost"] if has_llm else []),
        [
            [
                row["policy"],
                *(f"{row[status]:,}" for status in STATUSES),
                *(f"{row[name]:,.1f}" for name in ("oracle_seconds", "policy_seconds")),
                f"{row['surrogate_calls']:,.0f}",
                *([fallback_share(row), *spending(row)] if has_llm else []),
            ]
            for row in rows
        ],
    )


def _diversity(results: ResultTables) -> ReportTable:
    columns = {"formulas": "Formulas", "space_groups": "Space groups", "l1_mean": "Composition distance"}
    columns["amd_mean"] = "Structure distance (Å)"
    means = results.diversity.query("subset == 'discovered'").groupby("policy")[list(columns)].mean()
    rows = [[policy, *(f"{value:.2f}" for value in means.loc[policy])] for policy in results.summary["policy"]]
    return ReportTable(["Policy", *columns.values()], rows)
