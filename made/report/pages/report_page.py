"""The report's page."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from made._utils import tracked
from made.metrics.scored import ScoredEpisode
from made.metrics.statistics import bands
from made.metrics.tables import ResultTables
from made.report import figures
from made.report.pages import answer, charts, episode_view
from made.report.pages.rendering import PLOTLY, VIEWER, packed, render
from made.report.tables import (
    SCORES,
    ReportTable,
    comparisons_table,
    funnel_table,
    headline_score,
    ranked_rows,
    shown_scores,
    standings_table,
)
from made.report.text import ratio_notes, setup_lines

SCRIPTS = (*VIEWER, PLOTLY, "address.js", "charts.js", "curves.js", "episode.js", "finds.js", "page.js")
MAX_PROMPT_TOKENS = 2_000_000  # in a whole run; past that, only the replies are in the page


def page(results: ResultTables, tables: Mapping[str, ReportTable]) -> str:
    scores = shown_scores(results) if tables else []
    drawn = charts.charts(results) if tables else {}
    return render(
        "page.html",
        SCRIPTS,
        notes=results.warnings,
        setups=setup_lines(results),
        answers=answer.answers(results) if tables else [],
        warnings=results.warnings,
        ratio_notes=ratio_notes(results) if tables else [],
        is_rescored=bool(results.rescoring),
        has_candidates=len(results.candidates) > 0,
        tables=tables,
        funnel=funnel_table(results),
        boards={track: standings_table(each) for track, each in results.leaderboard.groupby("track")},
        scores={score: SCORES[score] for score in scores},
        comparisons={score: comparisons_table(results, score) for score in scores},
        charts=drawn,
        data=_data(results, drawn),
    )


def _data(results: ResultTables, drawn: Mapping[str, charts.Chart]) -> dict[str, Any]:
    ranks = {row["policy"]: rank for rank, row in enumerate(ranked_rows(results))}
    episodes = sorted(results.scored, key=lambda each: (ranks.get(each.key["policy"], len(ranks)), *each.key.values()))
    with_prompts = sum(one.input_tokens for each in episodes for one in each.record.exchanges) <= MAX_PROMPT_TOKENS
    places: dict[int, int] = {}  # episodes with one known set and reference share an object
    systems: list[str] = []
    for episode in episodes:
        if places.setdefault(id(episode.record.known), len(systems)) == len(systems):
            systems.append(packed(episode_view.system_view(episode.record)))
    finds = results.finds
    run = {
        "score": headline_score(results) if ranks else "msun",
        "scores": {name: each._asdict() for name, each in SCORES.items()},
        "policies": [{"name": policy, **figures.styles(results)[policy]} for policy in ranks],
        "widths": bands.widths(results.episodes),
        "charts": drawn,
        "episodes": [each.key | {"known": places[id(each.record.known)], "curves": _curves(each)} for each in episodes],
        "finds": {name: charts.plain(column) for name, column in finds.round(4).items()},
    }
    views = (episode_view.episode_view(each, with_prompts) for each in tracked("Packing episodes", episodes))
    return {"run": packed(run), "systems": systems, "episodes": list(map(packed, views))}


def _curves(episode: ScoredEpisode) -> dict[str, list[float | None]] | None:
    """None for an episode that is not scored."""
    record = episode.record
    if not record.is_finished:
        return None
    costs = [
        vars(cost) | {"oracle_seconds": query.evaluation.seconds}
        for query, cost in zip(record.queries, record.costs, strict=True)
    ]
    names = ("oracle_seconds", "policy_seconds", "surrogate_seconds", "surrogate_force_calls")
    totals = {name: np.array([0, *(each[name] for each in costs)], float).cumsum() for name in names}
    found = {"discoveries": episode.curve, "hull_gain": episode.gain_curve, **episode.reference_curves}
    found |= {"seconds": figures.compute_seconds(totals).round(3), "force_calls": totals["surrogate_force_calls"]}
    return {name: charts.plain(values) for name, values in found.items() if not np.isnan(values).any()}
