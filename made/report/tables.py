"""The report's tables, as cells of text, and those in Markdown and LaTeX."""

import math
import re
from typing import Any, NamedTuple

import pandas as pd

from made.metrics import leaderboard
from made.metrics.scored import TOLERANCES
from made.metrics.statistics import SCALES
from made.metrics.tables import AT_TOLERANCES, STATUSES, ResultTables
from made.oracles.properties import with_unit

LEAST_GAIN = SCALES["hull_gain"][0]  # eV/atom
GAIN_DECIMALS = 4  # of eV/atom; a good episode on a well-known system gains a few meV/atom
EXTRAPOLATED = "* a transition rests on a phase that only one of the two pressures beside it has"
LATEX_START = r"{\footnotesize\setlength{\tabcolsep}{3pt}"
# In em of that size: one column of two, the gap between cells, and a policy's name before it wraps.
LATEX_ROOM = {"line": 26.8, "gap": 0.71, "name": 8.3}
# In hundredths of an em, at most, in Computer Modern. Any other sign is as wide as a digit.
LATEX_WIDTHS = dict.fromkeys("[].,:;'|il", 28) | dict.fromkeys(" -fj", 34) | dict.fromkeys("()rstI", 40)
LATEX_WIDTHS |= dict.fromkeys("bdhnpuvxykq", 56) | dict.fromkeys("ABCDEFGHKLNOPQRTUVXYZÅw&+−±=<>", 78)
LATEX_WIDTHS |= dict.fromkeys("cez", 45) | dict.fromkeys("m%#@", 84) | {"M": 92, "W": 103, "J": 56, "S": 56}
LATEX_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
LATEX_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "−": "$-$"}
LATEX_ESCAPES |= {"\n": " ", "Å": r"\AA{}"} | {sign: f"\\{sign}" for sign in "&%$#_{}"}


class ReportTable(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    text_columns: int = 1


class ScoreFormat(NamedTuple):
    name: str
    label: str  # with its unit
    decimals: int


SCORES = {
    "gap_closed": ScoreFormat("Gap closed", "Gap closed", 2),
    "gap_area": ScoreFormat("Gap area", "Gap area", 2),
    "hull_gain": ScoreFormat("Hull gain", "Hull gain (eV/atom)", GAIN_DECIMALS),
    "msun": ScoreFormat("mSUN", "mSUN", 2),
    "recall": ScoreFormat("Recall", "Recall", 2),
    "audc": ScoreFormat("AUDC", "AUDC", 2),
}


def shown_scores(results: ResultTables) -> list[str]:
    """The one that ranks a run with a reference comes first."""
    names = sorted(SCORES, key=lambda name: name != results.leading_score or name == "msun")
    return [name for name in names if results.summary[name].notna().any()]


def headline_score(results: ResultTables) -> str:
    """The leading score if there is a reference, or else hull gain if any policy has enough of it to be ranked by."""
    if results.leading_score == "msun" and results.summary["hull_gain"].max(skipna=False) >= LEAST_GAIN:
        return "hull_gain"
    return results.leading_score


def ranked_rows(results: ResultTables) -> list[dict[str, Any]]:
    """The summary, best first on the headline score within each set-up."""
    if results.summary.empty:
        return []
    return results.ranked(results.summary, [headline_score(results)]).to_dict("records")


def tables(results: ResultTables) -> dict[str, ReportTable]:
    rows = ranked_rows(results)
    if not rows:
        return {}
    found = {
        "ranking": _ranking(results, rows),
        "comparisons": comparisons_table(results.compare(), results.leading_score),
        "tolerances": ReportTable(
            ["Policy", *(f"mSUN at {tolerance:g} eV/atom" for tolerance in TOLERANCES)],
            [[row["policy"], *(f"{row[name]:.3f}" for name in AT_TOLERANCES)] for row in rows],
        ),
        "statuses": _statuses(rows),
        "diversity": _diversity(results),
    }
    found |= {"leaderboard": standings_table(results.leaderboard)} if results.track else {}
    found |= {"pressures": pressure_table(results)} if len(results.pressures) else {}
    return found | ({"objectives": _objectives(results, rows)} if results.objectives else {})


def number(value: float, layout: str) -> str:
    return "" if math.isnan(value) else format(value, layout)


def standings_table(standings: pd.DataFrame, says_checked: bool = False) -> ReportTable:
    """One track's, led by the score that ranks it. A blind twin stands in its policy's row."""
    score = standings["ranked_by"].iloc[0]
    others = {name: (SCORES[name].name, ".2f") for name in leaderboard.RANKING_SCORES if name != score}
    others |= {"unseen_recall": ("Unseen", ".2f"), "policy_cpu_seconds": ("CPU s", ",.0f")}
    others |= {"surrogate_force_calls": ("Force calls", ",.0f")} if standings["surrogate_force_calls"].any() else {}
    others |= {"llm_cost": ("Model $", ".2f")} if standings["llm_cost"].any() else {}
    rows = []
    for row in standings[standings["blind_twin_of"] == ""].to_dict("records"):
        cells = {"Policy": row["policy"] + " *" * row["is_own"]}
        cells |= {"Checked": "reproduced" if row["reproduced"] else "self-reported"} if says_checked else {}
        if standings["element_names"].any():
            cells["May recall"] = row["element_names"] and f"yes, names {row['element_names']}"
        cells[SCORES[score].name] = with_interval(row, score, 2)
        if standings["blind"].notna().any():
            cells |= {"Blind": number(row["blind"], ".2f"), "Loop's worth": with_interval(row, "loop_worth", 2)}
        cells |= {title: number(row[name], layout) for name, (title, layout) in others.items()}
        rows.append(cells | {"Clearly ahead of": row["ahead_of"]})
    titles = list(rows[0])
    return ReportTable(titles, [list(row.values()) for row in rows], text_columns=titles.index(SCORES[score].name))


def entries_table(standings: pd.DataFrame) -> ReportTable:
    """What each policy knew beforehand."""
    rows = []
    for row in standings[standings["blind_twin_of"] == ""].to_dict("records"):
        seen = f", with the formulas of {row['seen_targets']:.1%} of the targets" if row["seen_targets"] > 0 else ""
        rows.append([row["policy"], (row["trained_on"] or "unknown") + seen, row["library"] or "unknown"])
    return ReportTable(["Policy", "Trained on", "Library"], rows, text_columns=3)


def with_interval(row: dict[str, Any], name: str, decimals: int) -> str:
    note = row.get(f"{name}_note")
    low = row.get(f"{name}_low", math.nan)
    high = row.get(f"{name}_high")
    if math.isnan(row[name]):
        return "" if note is None else _in_words(note, bool(row["discoveries"]))
    if f"{name}_low" not in row:
        return with_error(row, name, decimals) + (f" ({note})" if note else "")
    says_nothing = math.isnan(low) or (low, high) == (0, math.inf)
    limits = f"{low:.{decimals}f} or more" if high == math.inf else f"{low:.{decimals}f}, {high:.{decimals}f}"
    return f"{row[name]:.{decimals}f}" + ("" if says_nothing else f" [{limits}]")


def _in_words(note: str, has_discoveries: bool) -> str:
    """For a ratio that has no value, because one of the two found too little."""
    if note == "undefined":
        return "baseline found too little" if has_discoveries else "both found too little"
    if note.startswith(">"):
        return f"over {note[2:]} [baseline found too little]"
    return f"under {note[2:]} [it found too little]" if note.startswith("<") else note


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
    """It needs booktabs. To fit one column of two, it goes on in blocks that repeat the columns that name a row."""

    def escaped(text: str) -> str:
        return "".join(LATEX_ESCAPES.get(sign, sign) for sign in text)

    def widest(texts: list[str]) -> float:
        return max(sum(LATEX_WIDTHS.get(sign, 50) for sign in text) for text in texts) / 100

    def used(columns: list[int]) -> float:
        return sum(widths[column] + LATEX_ROOM["gap"] for column in columns)

    keys = [0] if len({row[0] for row in table.rows}) == len(table.rows) else [0, 1]
    blocks: list[list[int]] = [[]]
    widths: list[float] = []
    layouts = []
    starts = []
    for column, (heading, *cells) in enumerate(zip(table.headings, *table.rows, strict=True)):
        most = LATEX_ROOM["name"] if column in keys else LATEX_ROOM["line"] - used(keys)
        words = re.findall(r"[^ -]*-|[^ -]+", " ".join([heading, *cells]))
        widths.append(width := max(widest(words), min(widest(["", *cells]), most)))
        wraps = widest([heading, *cells]) > width
        is_text = column < table.text_columns
        layouts.append(f"p{{{width:.2f}em}}" if wraps else "l" if is_text else "r")
        starts.append((r"\raggedright " if is_text else r"\raggedleft ") if wraps else "")
        if column not in keys and used(blocks[-1]) + width > LATEX_ROOM["line"] + 0.001:
            blocks.append([*keys])
        blocks[-1].append(column)
    text = [LATEX_START]
    for block in blocks:  # {} keeps a leading * from the line break before it
        lines = (
            " & ".join(starts[each] + escaped(row[each]) for each in block) for row in (table.headings, *table.rows)
        )
        head, *body = (rf"{{}}{line} \tabularnewline" for line in lines)
        layout = "".join(layouts[column] for column in block)
        text += [rf"\noindent\begin{{tabular}}{{@{{}}{layout}@{{}}}}", r"\toprule", head]
        text += [r"\midrule", *body, r"\bottomrule", r"\end{tabular}\par\medskip"]
    return "\n".join([*text, *(f"{escaped(note)}\n" for note in notes), "}", ""])


def _ranking(results: ResultTables, rows: list[dict[str, Any]]) -> ReportTable:
    newness = results.newness.groupby("policy").mean(numeric_only=True)
    has_llm = any(map(fallback_share, rows))
    scores = {name: SCORES[name] for name in shown_scores(results)}
    return ReportTable(
        [
            "Policy",
            *(each.label for each in scores.values()),
            "AF",
            "EF",
            "Found",
            "New framework",
            "New type",
            "Episodes",
        ]
        + (["Fallbacks"] if has_llm else []),
        [
            [
                row["policy"],
                *(with_interval(row, name, each.decimals) for name, each in scores.items()),
                *(with_interval(row, name, 2) for name in ("af", "ef")),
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


def pressure_table(results: ResultTables) -> ReportTable:
    rows = [
        [row.system, row.formula + "*" * row.is_extrapolated, str(row.space_group)]
        + [f"{end:.1f}" for end in (row.lowest_pressure, row.highest_pressure)]
        for row in results.pressures.itertuples()
    ]
    return ReportTable(["System", "Formula", "Space group", "From (GPa)", "To (GPa)"], rows, text_columns=2)


def funnel_table(results: ResultTables) -> ReportTable:
    rows = [
        [row["policy"], row["stage"], row["commonest_reason"], f"{row['candidates']:,}", f"{row['share']:.1%}"]
        for row in results.funnel.to_dict("records")
    ]
    return ReportTable(["Policy", "Stage", "Commonest reason", "Candidates", "Share"], rows, text_columns=3)


def comparisons_table(comparisons: pd.DataFrame, score: str) -> ReportTable:
    layout = f"+.{max(3, SCORES[score].decimals)}f"

    def interval(row: dict[str, Any]) -> str:
        return "" if math.isnan(row["low"]) else f" [{row['low']:{layout}}, {row['high']:{layout}}]"

    return ReportTable(
        ["Policy", "Against", "Verdict", f"Difference in {SCORES[score].label}", "Corrected p", "Pairs"],
        [
            [
                row["policy"],
                row["other"],
                verdict_text(row),
                f"{row['difference']:{layout}}{interval(row)}",
                f"{row['p_value']:.2g}",
                str(row["pairs"]),
            ]
            for row in comparisons.to_dict("records")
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
    rows = [
        [policy, *(number(value, ".2f") or "no pair" for value in means.loc[policy])]
        for policy in results.summary["policy"]
    ]
    return ReportTable(["Policy", *columns.values()], rows)
