"""The report's figures in matplotlib, for the exports and for `Results.figure`."""

import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from made.errors import MadeError, unknown_name
from made.metrics import curves, samples
from made.metrics.statistics import bands
from made.metrics.statistics.intervals import MIN_EPISODES, mean_interval
from made.metrics.tables import ResultTables
from made.oracles.properties import with_unit

# Okabe and Ito's colours and two more, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7A4FA3", "#8C6D31", "#555555")
LINE_STYLES = ("-", "--", ":", "-.")  # for each round of the colours
STYLE: Any = {
    "text.parse_math": False,  # a policy's name is text, dollar signs and all
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
    "pdf.fonttype": 42,
    "svg.hashsalt": "made",
}
WIDTH_INCHES = 5.6
MAX_SYSTEMS = 60


class ShownFigure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain Figure only once pyplot has been used."""
        return rendered(self, "png")


def figure(results: ResultTables, name: str) -> Figure:
    if name not in FIGURES:
        raise unknown_name("figure", name, FIGURES)
    with rc_context(STYLE):
        drawing = ShownFigure(figsize=(WIDTH_INCHES, 3.9), dpi=150, layout="constrained")
        if len(results.summary):
            FIGURES[name](results, drawing.add_subplot())
        notes = ["These runs differ in set-up: compare only within one." * (len(results.setups) > 1), results.rescoring]
        if any(notes):
            drawing.suptitle("\n".join(filter(None, notes)), color="#B3261E", size=9)
    return drawing


def rendered(drawing: Figure, kind: str) -> bytes:
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    with rc_context(STYLE):
        drawing.savefig(file := io.BytesIO(), format=kind, metadata=undated)
    return file.getvalue()


def _curves(results: ResultTables, axes: Any) -> None:
    for policy, style in styles(results).items():
        steps = results.curves[results.curves["policy"] == policy].set_index("system").groupby("step")["discoveries"]
        mean = steps.mean()
        margin = np.array([bands.margin(values, results.episodes) for _, values in steps])
        edges = (mean - margin).clip(0), (mean + margin).clip(upper=mean.index.max())
        axes.plot(mean.index, mean, **style)
        axes.fill_between(mean.index, *edges, color=style["color"], alpha=0.12, linewidth=0)
    axes.set(xlabel="Oracle queries", ylabel="Discoveries", xmargin=0, ylim=(0, max(1, axes.get_ylim()[1])))
    _whole_ticks(axes.xaxis, axes.yaxis)
    _legend(results, axes)


def _acceleration(results: ResultTables, axes: Any) -> None:
    _against_baseline(results, axes, curves.acceleration_by_count)
    axes.set(xlabel="Discoveries, k", ylabel="Acceleration factor")


def _enhancement(results: ResultTables, axes: Any) -> None:
    _against_baseline(results, axes, curves.enhancement_by_step)
    axes.set(xlabel="Oracle queries, t", ylabel="Enhancement factor")


def _against_baseline(
    results: ResultTables, axes: Any, ratios_of: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> None:
    is_empty = True
    for policy, style in styles(results).items():
        pair = results.pooled_curves(policy)
        ratios = ratios_of(*(each.mean(axis=0) for each in pair)) if pair else np.empty(0)
        axes.plot(1 + np.arange(len(ratios)), ratios, marker="o" if len(ratios) <= 12 else "", markersize=3, **style)
        is_empty &= not np.isfinite(ratios).any()
    if is_empty:
        axes.text(0.5, 0.5, "The baseline is missing, or found too little.", ha="center", transform=axes.transAxes)
        axes.set_axis_off()
    axes.set_ylim(bottom=0)
    _whole_ticks(axes.xaxis)
    _legend(results, axes)


def _ranking(results: ResultTables, axes: Any) -> None:
    rows = _policy_rows(results, axes)
    for place, row, style in zip(rows, results.summary.to_dict("records"), styles(results).values(), strict=True):
        axes.plot([row["msun_low"], row["msun_high"]], [place] * 2, color=style["color"], linewidth=2)
        axes.plot(row["msun"], place, "o", color=style["color"], clip_on=False)
    has_intervals = results.summary["msun_low"].notna().any()
    label = "mSUN, with its 95% interval" if has_intervals else f"mSUN; an interval needs {MIN_EPISODES} episodes"
    axes.set(xlabel=label, xlim=(0, None))


def _newness(results: ResultTables, axes: Any) -> None:
    means = results.newness.groupby("policy").mean(numeric_only=True)
    rows = _policy_rows(results, axes)
    kinds = {"discoveries": "all", "new_types": "new structure type", "new_frameworks": "new framework"}
    for shift, (column, label), colour in zip(
        (-0.26, 0, 0.26), kinds.items(), ("#C4CAD1", "#56B4E9", "#0B4F7A"), strict=True
    ):
        axes.barh(rows + shift, means[column][results.summary["policy"]], 0.26, color=colour, label=label)
    axes.set(xlabel="Discoveries an episode")
    axes.figure.legend(loc="outside lower center", ncols=3)


def _systems(results: ResultTables, axes: Any) -> None:
    means = results.episodes.pivot_table("msun", "system", "policy")[results.summary["policy"]]
    means = means.loc[sorted(means.index, key=lambda system: (system.count("-"), system))[:MAX_SYSTEMS]]
    axes.figure.set_figheight(max(3.9, 1.2 + 0.17 * len(means)))
    for place, (policy, style) in enumerate(styles(results).items()):
        shift = 0.4 * ((place + 0.5) / len(means.columns) - 0.5)  # or a tie would hide a policy
        axes.plot(
            means[policy], np.arange(len(means)) + shift, "o", color=style["color"], markersize=4.5, clip_on=False
        )
    axes.set_yticks(range(len(means)), means.index)
    axes.set(xlabel="mSUN", xlim=(0, None), ylim=(len(means) - 0.5, -0.5))
    axes.grid(axis="y", color="0.92")
    _legend(results, axes)


def _sizes(results: ResultTables, axes: Any) -> None:
    episodes = results.episodes.set_index("system")
    looks = styles(results)
    for place, (policy, style) in enumerate(looks.items()):
        groups = episodes["msun"][episodes["policy"] == policy].groupby(lambda system: system.count("-") + 1)
        means = groups.mean()
        shift = 0.3 * ((place + 0.5) / len(looks) - 0.5)
        axes.plot(means.index + shift, means, marker="o", markersize=4, **style)
        axes.vlines(
            means.index + shift,
            *zip(*(mean_interval(group, 0.0, 1.0) for _, group in groups), strict=True),
            color=style["color"],
            alpha=0.5,
        )
    sizes = sorted({system.count("-") + 1 for system in episodes.index})
    axes.set(
        xlabel="Elements in the system",
        ylabel="mSUN",
        xticks=sizes,
        xlim=(sizes[0] - 0.5, sizes[-1] + 0.5),
        ylim=(0, None),
    )
    _legend(results, axes)


def _compute(results: ResultTables, axes: Any) -> None:
    for row, style in zip(results.summary.to_dict("records"), styles(results).values(), strict=True):
        seconds = compute_seconds(row) or math.nan
        axes.plot(seconds, row["msun"], "o", color=style["color"])
        axes.vlines(seconds, row["msun_low"], row["msun_high"], color=style["color"], alpha=0.5)
    if any(map(compute_seconds, results.summary.to_dict("records"))):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
    axes.set(xlabel="Seconds of compute an episode", ylabel="mSUN", ylim=(0, None))
    _legend(results, axes)


def _pareto(results: ResultTables, axes: Any) -> None:
    """The first two objectives; or the only one, against the energy above the hull."""
    names = list(results.objectives)[:2]
    found = results.discoveries
    if not names:
        raise MadeError("These runs have no `objectives`, so there is no Pareto figure. Choose another.")
    x, y = [*(f"property_{name}" for name in names), "e_above_hull"][:2]
    looks = styles(results)
    for policy, style in looks.items():
        front = found[(found["policy"] == policy) & found["pareto"]]
        axes.plot(front[x], front[y], "o", color=style["color"], markersize=5)
    _legend(results, axes)
    for policy, style in looks.items():
        rest = found[(found["policy"] == policy) & ~found["pareto"].astype(bool)]
        axes.plot(rest[x], rest[y], "o", color=style["color"], markersize=4, fillstyle="none", alpha=0.6)
    for name, draw_line in zip(names, (axes.axvline, axes.axhline), strict=False):
        for bound in {results.objectives[name].min, results.objectives[name].max} - {None}:
            draw_line(bound, color="0.5", linestyle="--", linewidth=1)
    labels = [*map(with_unit, names), "Above the hull (eV/atom)"]
    axes.set(xlabel=labels[0], ylabel=labels[1])


def _funnel(results: ResultTables, axes: Any) -> None:
    counts = results.funnel.pivot_table("candidates", "stage", "policy", fill_value=0, observed=True)
    looks = styles(results)
    height = 0.8 / len(looks)
    bars = []
    for place, (policy, style) in enumerate(looks.items()):
        rows = np.arange(len(counts)) - 0.4 + height * (place + 0.5)
        bars.append(axes.barh(rows, 100 * counts[policy] / counts[policy].sum(), height, color=style["color"]))
        axes.bar_label(bars[-1], [f"{count:,.0f}" if count else "" for count in counts[policy]], padding=2, size=7)
    axes.figure.set_figheight(max(3.2, 1.4 + 0.2 * len(counts) * len(looks)))
    names = [stage if stage == samples.DISCOVERY else f"lost at {stage}" for stage in counts.index]
    axes.set_yticks(range(len(counts)), names)
    axes.set(
        xlabel="Share of the policy's candidates (%), and their number", xmargin=0.1, ylim=(len(counts) - 0.5, -0.5)
    )
    _legend(results, axes, bars)


def _estimates(results: ResultTables, axes: Any) -> None:
    pairs = samples.estimate_pairs(results.queries)
    for policy, style in styles(results).items():
        own = pairs[pairs["policy"] == policy]
        energies = own["formation_energy_per_atom"], own["estimated_formation_energy"]
        axes.plot(*energies, "o", color=style["color"], markersize=4, alpha=0.7)
    _legend(results, axes)
    if pairs.empty:
        axes.text(0.5, 0.5, "No policy gave a surrogate's estimate.", ha="center", transform=axes.transAxes)
    else:
        axes.axline([pairs["formation_energy_per_atom"].min()] * 2, slope=1, color="0.6", linewidth=1, zorder=1)
    axes.set(xlabel="Oracle's formation energy (eV/atom)", ylabel="Surrogate's estimate (eV/atom)")


def compute_seconds(row: dict[str, Any]) -> Any:
    """A warm cache shortens the policy's wall time, so the surrogate's full cost is a floor under it."""
    return row["oracle_seconds"] + np.maximum(row["policy_seconds"], row["surrogate_seconds"])


def styles(results: ResultTables) -> dict[str, dict[str, str]]:
    """In the summary's order. They go by name, so that a policy keeps its colour when the ranking changes."""
    places = {policy: place for place, policy in enumerate(sorted(results.summary["policy"]))}
    return {
        policy: {
            "color": COLOURS[places[policy] % len(COLOURS)],
            "linestyle": LINE_STYLES[places[policy] // len(COLOURS) % 4],
        }
        for policy in results.summary["policy"]
    }


def _policy_rows(results: ResultTables, axes: Any) -> np.ndarray:
    rows = np.arange(len(results.summary))
    axes.figure.set_figheight(max(3.2, 1.2 + 0.34 * len(rows)))
    axes.set_yticks(rows, _names(results))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    return rows


def _legend(results: ResultTables, axes: Any, handles: Any = None) -> None:
    """Handles are given outright, as matplotlib hides a label that starts with an underscore."""
    names = _names(results)
    columns = max(1, min(4, 70 // (8 + max(map(len, names)))))
    axes.figure.set_figheight(axes.figure.get_figheight() - 0.3 + 0.18 * math.ceil(len(names) / columns))
    axes.figure.legend(handles or axes.lines, names, loc="outside lower center", ncols=columns)


def _names(results: ResultTables) -> list[str]:
    return [name if len(name) <= 50 else f"{name[:24]}…{name[-25:]}" for name in results.summary["policy"]]


def _whole_ticks(*each_axis: Any) -> None:
    for axis in each_axis:
        axis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


FIGURES: dict[str, Callable[[ResultTables, Any], None]] = {
    "ranking": _ranking,
    "newness": _newness,
    "curves": _curves,
    "acceleration": _acceleration,
    "enhancement": _enhancement,
    "systems": _systems,
    "sizes": _sizes,
    "compute": _compute,
    "pareto": _pareto,
    "funnel": _funnel,
    "estimates": _estimates,
}
