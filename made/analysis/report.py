"""What `made report` shows and writes: the table, the curves as a picture, and CSV files."""

import io
import math
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from made.analysis.results import STATUSES, Results
from made.storage import write_files
from made.tables import as_csv, as_text, text_table

LINE_STYLES = ("-", "--", ":", "-.")  # one for each ten policies, as the colours repeat


def write_report(results: Results, folder: Path, with_diversity: bool) -> list[Path]:
    files = {"summary.txt": summary_text(results).encode(), "curves.png": _png(results)}
    for name in ("summary", "episodes", "curves", *(["diversity"] if with_diversity else [])):
        files[f"{name}.csv"] = as_csv(getattr(results, name))
    if not with_diversity:
        (folder / "diversity.csv").unlink(missing_ok=True)  # an earlier one would not cover the new episodes
    return write_files(folder, files)


def summary_text(results: Results) -> str:
    has_llm, budget = bool(results.episodes[["llm_calls", "fallbacks"]].any(axis=None)), results.settings["budget"]
    scores = text_table(["Policy", "Episodes", "Found", "mSUN", "AUDC", "AF", "EF"] + ["Fallbacks"] * has_llm)
    costs = text_table(["Policy", "Statuses", "Oracle s", "Policy s", "Surrogate calls"] + ["Tokens", "Cost"] * has_llm)
    for row in results.summary.to_dict("records"):
        means = (_with_error(row, "discoveries", 1), _with_error(row, "msun", 3), _with_error(row, "audc", 3))
        fallbacks = [f"{row['fallbacks'] / budget:.0%} of queries" if row["llm_calls"] or row["fallbacks"] else ""]
        ratios = _ratio(row, "af"), _ratio(row, "ef")
        scores.add_row(row["policy"], str(row["episodes"]), *means, *ratios, *fallbacks * has_llm)
        statuses = ", ".join(f"{row[status]} {status}" for status in STATUSES if row[status])
        seconds = (f"{row['oracle_seconds']:.1f}", f"{row['policy_seconds']:.1f}")
        price = "unknown" if math.isnan(row["llm_cost"]) else f"${row['llm_cost']:.2f}"
        spent = [f"{row['input_tokens'] + row['output_tokens']:,.0f}", price]
        costs.add_row(row["policy"], statuses, *seconds, f"{row['surrogate_calls']:.0f}", *spent * has_llm)
    return as_text(_setup(results), *([scores, costs] if len(results.summary) else [""]), *_footnotes(results))


def curves_figure(results: Results) -> Figure:
    """Mean D(t) of each policy, with a band of one standard error."""
    figure = Figure(figsize=(7, 4.5), dpi=150, layout="constrained")
    axes = figure.add_subplot(xlabel="Oracle queries", ylabel="Discoveries")
    axes.set_title(_setup(results), fontsize=9)
    lines = []
    for rank, policy in enumerate(results.summary["policy"]):
        steps = results.curves[results.curves["policy"] == policy].groupby("step")["discoveries"]
        mean, error = steps.mean(), steps.sem().fillna(0)
        lines += axes.plot(mean.index, mean, linestyle=LINE_STYLES[rank // 10 % len(LINE_STYLES)])
        axes.fill_between(mean.index, mean - error, mean + error, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    axes.set(xlim=(0, results.settings["budget"]), ylim=(0, max(1, axes.get_ylim()[1])))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(lines, results.summary["policy"], frameon=False, loc="upper left")
    return figure


def _png(results: Results) -> bytes:
    picture = io.BytesIO()
    with rc_context({"text.parse_math": False}):  # a policy's name is text, dollar signs and all
        curves_figure(results).savefig(picture, format="png")
    return picture.getvalue()


def _setup(results: Results) -> str:
    settings, systems = results.settings, sorted(set(results.queries["system"]))
    oracle = settings["oracle"].get("model") or settings["oracle"]["calculator"]
    return (
        f"{', '.join(systems) if 0 < len(systems) <= 2 else f'{len(systems)} systems'} · "
        f"{oracle}{', replayed' * ('pool' in settings)} · known: {'+'.join(settings['known'])} · "
        f"{settings['protocol']} · {settings['tolerance']:g} eV/atom · {settings['budget']} queries"
    )


def _with_error(row: dict[str, Any], name: str, decimals: int) -> str:
    error = row[f"{name}_se"]
    return f"{row[name]:.{decimals}f}" + ("" if math.isnan(error) else f" ± {error:.{decimals}f}")


def _ratio(row: dict[str, Any], name: str) -> str:
    note = row[f"{name}_note"]
    if math.isnan(row[name]):
        return note
    if f"{name}_se" in row:
        return _with_error(row, name, 2) + (f" ({note})" if note else "")
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return f"{row[name]:.2f}" + ("" if math.isnan(low) else f" [{low:.2f}, {high:.2f}]")


def _footnotes(results: Results) -> list[str]:
    notes, summary = [], results.summary
    if len(summary):
        notes.append("Means per episode; ± is the standard error.")
        if results.baseline not in set(summary["policy"]):
            notes.append(f"AF and EF need a baseline: run {results.baseline!r} too, or use `made report --baseline`.")
        elif results.convention == "paper":
            notes.append(f"AF and EF are against {results.baseline!r}, by the paper's convention; (its special cases).")
        else:
            interval = (
                "[95% interval over systems]" if summary["systems"].max() > 1 else "an interval needs two systems"
            )
            notes.append(f"AF and EF are against {results.baseline!r}; {interval}.")
            if summary[["af", "ef"]].isna().any(axis=None):
                notes.append("Where too little was found to define a ratio, a bound or 'undefined' is shown.")
        if results.episodes.groupby("policy")["system"].agg(frozenset).nunique() > 1:
            notes.append("Warning: the policies have not finished the same systems, so their means are not comparable.")
    if len(results.unfinished):
        counts = results.unfinished["policy"].value_counts().items()
        notes.append(
            f"Unfinished episodes, not scored: {', '.join(f'{count} of {policy}' for policy, count in counts)}."
        )
    return notes
