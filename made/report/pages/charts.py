"""The report's charts, as Plotly's traces and layouts. The curves and the hull are drawn by the page's scripts."""

import html
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from made.metrics import curves, samples
from made.metrics.tables import ResultTables
from made.oracles.properties import with_unit
from made.report import figures
from made.report.tables import SCORES, ranked_rows, shown_scores

MAX_POINTS = 1_000  # of one policy in a scatter plot
Chart = dict[str, Any]
Trace = dict[str, Any]


def charts(results: ResultTables) -> dict[str, Chart]:
    """One that would be empty is left out."""
    found: dict[str, Chart] = {}
    for score in shown_scores(results):
        found |= {f"systems-{score}": _systems(results, score), f"compute-{score}": _compute(results, score)}
    found["acceleration"] = _ratios(results, curves.acceleration_by_count, "Discoveries", "Acceleration factor")
    found["enhancement"] = _ratios(results, curves.enhancement_by_step, "Oracle queries", "Enhancement factor")
    found |= {"newness": _newness(results), "funnel": _funnel(results), "estimates": _estimates(results)}
    found |= {"pareto": _pareto(results)} if results.objectives else {}
    return {name: chart for name, chart in found.items() if chart["data"]}


def plain(values: Any) -> list[Any]:
    """For JSON, with null for what is not a number."""
    return json.loads(pd.Series(values).to_json(orient="values", double_precision=6))


def _text(words: str) -> str:
    """Plotly reads some tags in any text."""
    return html.escape(words, quote=False)


def _chart(traces: Iterator[Trace] | list[Trace], x: str, y: str, rows: int = 0, **layout: Any) -> Chart:
    """With `rows`, the vertical axis lists names."""
    listed: dict[str, Any] = {"type": "category", "autorange": "reversed"} if rows else {"rangemode": "tozero"}
    axes: dict[str, Any] = {"xaxis": {"title": {"text": _text(x)}}, "yaxis": {"title": {"text": _text(y)}} | listed}
    layout = {key: axes.get(key, {}) | value if isinstance(value, dict) else value for key, value in layout.items()}
    data = [trace for trace in traces if any(None not in pair for pair in zip(trace["x"], trace["y"], strict=True))]
    return {"data": data, "layout": axes | {"height": max(380, 150 + 22 * rows)} | layout}


def _trace(results: ResultTables, policy: str, x: Any, y: Any, **style: Any) -> Trace:
    marker = {"color": figures.styles(results)[policy]["color"], "size": 8} | style.pop("marker", {})
    return {"name": _text(policy), "x": plain(x), "y": plain(y), "mode": "markers", "marker": marker} | style


def _policies(results: ResultTables) -> list[str]:
    return [row["policy"] for row in ranked_rows(results)]


def _systems(results: ResultTables, score: str) -> Chart:
    means = results.episodes.groupby(["system", "policy"])[score].mean().unstack()
    means = means.loc[sorted(means.index, key=lambda system: (system.count("-"), system))]
    traces = (_trace(results, policy, means[policy], means.index, orientation="h") for policy in _policies(results))
    return _chart(traces, SCORES[score].label, "", len(means), scattermode="group", scattergap=0.4)


def _compute(results: ResultTables, score: str) -> Chart:
    traces = []
    for row in ranked_rows(results):
        bars = {
            "array": plain([row[f"{score}_high"] - row[score]]),
            "arrayminus": plain([row[score] - row[f"{score}_low"]]),
        }
        seconds = figures.compute_seconds(row) or np.nan
        traces.append(_trace(results, row["policy"], [seconds], [row[score]], error_y=bars))
    return _chart(traces, "Seconds of compute an episode", SCORES[score].label, xaxis={"type": "log"})


def _ratios(results: ResultTables, ratios_of: Callable[..., np.ndarray], x: str, y: str) -> Chart:
    traces = []
    for policy in _policies(results):
        if pair := results.pooled_curves(policy):
            ratios = ratios_of(*(each.mean(axis=0) for each in pair))
            style = {"mode": "lines+markers", "marker": {"size": 5}}
            traces.append(_trace(results, policy, 1 + np.arange(len(ratios)), ratios, **style))
    return _chart(traces, x, y)


def _newness(results: ResultTables) -> Chart:
    kinds = {"discoveries": "Found", "new_types": "New type", "new_frameworks": "New framework"}
    means = results.newness.groupby("policy")[list(kinds)].mean()
    traces = (
        _trace(results, policy, means.loc[policy], list(kinds.values()), type="bar", orientation="h")
        for policy in _policies(results)
    )
    return _chart(traces, "Discoveries an episode", "", len(kinds))


def _funnel(results: ResultTables) -> Chart:
    funnel = results.funnel
    names = funnel["stage"].map(lambda stage: _text(stage if stage == samples.DISCOVERY else f"lost at {stage}"))
    traces = (
        _trace(results, str(policy), 100 * own["share"], names[own.index].astype(str), type="bar", orientation="h")
        for policy, own in funnel[funnel["policy"].isin(_policies(results))].groupby("policy")
    )
    order = list(map(str, names.sort_values().unique()))
    return _chart(traces, "Share of the policy's candidates (%)", "", len(order), yaxis={"categoryarray": order})


def _estimates(results: ResultTables) -> Chart:
    pairs = samples.estimate_pairs(results.queries)
    traces = _scatter(results, pairs, "formation_energy_per_atom", "estimated_formation_energy")
    ends = dict(zip("01", plain(pairs["formation_energy_per_atom"].agg(["min", "max"])), strict=True))
    diagonal = {axis + end: value for axis in "xy" for end, value in ends.items()} | {"type": "line", "opacity": 0.3}
    return _chart(traces, "Oracle's formation energy (eV/atom)", "Surrogate's estimate (eV/atom)", shapes=[diagonal])


def _pareto(results: ResultTables) -> Chart:
    names = list(results.objectives)[:2]
    x, y = [*(f"property_{name}" for name in names), "e_above_hull"][:2]
    found = results.discoveries
    is_on_front = found["pareto"].astype(bool)
    traces = [
        *_scatter(results, found[is_on_front], x, y),
        *_scatter(results, found[~is_on_front], x, y, marker={"symbol": "circle-open"}, showlegend=False),
    ]
    lines = [
        {"type": "line", f"{along}0": bound, f"{along}1": bound, f"{across}ref": "paper", f"{across}0": 0}
        | {f"{across}1": 1, "line": {"dash": "dash", "width": 1}}
        for name, (along, across) in zip(names, (("x", "y"), ("y", "x")), strict=False)
        for bound in {results.objectives[name].min, results.objectives[name].max} - {None}
    ]
    labels = [*map(with_unit, names), "Above the hull (eV/atom)"]
    return _chart(traces, labels[0], labels[1], shapes=lines)


def _scatter(results: ResultTables, table: pd.DataFrame, x: str, y: str, **style: Any) -> Iterator[Trace]:
    for policy in _policies(results):
        own = table[table["policy"] == policy]
        own = own.sample(MAX_POINTS, random_state=0) if len(own) > MAX_POINTS else own
        yield _trace(results, policy, own[x], own[y], hovertext=own["formula"].tolist(), opacity=0.7, **style)
