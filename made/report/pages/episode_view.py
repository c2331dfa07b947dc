"""What the page needs to play one episode, query by query."""

import itertools
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from made import records
from made.crystals import Crystal
from made.episodes import DiscoveryCounter, Query
from made.hull import Hull
from made.llm import FALLBACK_NOTE
from made.metrics.scored import ScoredEpisode
from made.records.transcripts import tool_calls
from made.report.pages.rendering import geometry

KNOWN_SHOWN_WITHIN = 0.1  # eV/atom of the known hull
DECIMALS = 4
LEAST_DISTANCE = 10.0**-DECIMALS  # so that only a crystal on the hull is at zero


def system_view(record: records.Record) -> dict[str, Any]:
    """What the episodes of one known set and reference share."""
    hull = record.known.hull
    known = (record.known.entries[index] for index in _shown_known(hull))
    targets = record.reference.targets if record.reference else ()
    return {
        "elements": record.known.system,
        "known": [_point(entry.crystal, entry.energy_per_atom, hull) for entry in known],
        "targets": [_point(entry.crystal, entry.energy_per_atom, hull) for entry in targets],
    }


def episode_view(episode: ScoredEpisode, with_prompts: bool) -> dict[str, Any]:
    record = episode.record
    counter = DiscoveryCounter(record.known.hull, record.header.settings["tolerance"])
    hulls = [_hull_view(0, episode, record.known.hull)]
    sunk_at: dict[int, int] = {}
    for query in record.queries:
        counter.add(query.submitted, query.energy_per_atom, query.eligible)
        if query.energy_per_atom is not None and counter.hull.on_hull[-1]:
            hulls.append(_hull_view(query.step, episode, counter.hull))
            for earlier, is_found in zip(record.queries, counter.discovered, strict=False):
                if earlier.discovery and not is_found:
                    sunk_at.setdefault(earlier.step, query.step)
    finds = {find["step"]: find for find in episode.finds}
    with_texts = records.read(record.path, True) if record.exchanges or record.requests else record
    return {
        "hulls": hulls,
        "queries": [
            {"verdict": _verdict(query, episode), "sunk_at": sunk_at.get(query.step)}
            | {
                "note": _note(query, cost, finds.get(query.step)),
                "formula": query.submitted.reduced_formula if query.submitted else "",
            }
            | (_point(query.relaxed, query.energy_per_atom, record.known.hull) if query.relaxed else {})
            for query, cost in zip(record.queries, record.costs, strict=True)
        ],
        "found_at": [row["found_at"] for row in episode.targets],
        "failure": "" if record.is_finished else record.failure or "It has not finished.",
        "transcript": [vars(each) | ({} if with_prompts else {"messages": []}) for each in with_texts.exchanges]
        + [{"step": step, "calls": text} for step, text in tool_calls(with_texts).items()],
    }


def _shown_known(hull: Hull) -> np.ndarray:
    return np.flatnonzero(hull.distances <= KNOWN_SHOWN_WITHIN)


def _point(crystal: Crystal, energy: Any, known: Hull) -> dict[str, Any]:
    """Its formation energy is against the known elements, so that the point stays put as the hull moves."""
    energies = {"energy": known.formation_energy(crystal, energy), "above_known": known.e_above_hull(crystal, energy)}
    rounded = {name: round(float(value), DECIMALS) for name, value in energies.items()}
    return rounded | {"formula": crystal.reduced_formula, "crystal": geometry(crystal)}


def _hull_view(step: int, episode: ScoredEpisode, hull: Hull) -> dict[str, Any]:
    """The distance from this hull of each known crystal, and of each query until the hull next moves."""
    last = episode.counter.hull
    known = episode.record.known.hull
    distances = np.concatenate([hull.distances, hull.e_above_hull(last.fractions, last.energies)[len(hull) :]])
    is_on = np.isin(np.arange(len(last)), np.flatnonzero(hull.on_hull))
    distances = np.where(is_on, 0, distances.round(DECIMALS).clip(LEAST_DISTANCE))
    return {
        "step": step,
        "known": distances[_shown_known(known)].tolist(),
        "queries": np.nan_to_num(episode.counter.of_queries(distances)).tolist(),
        "edges": _tie_lines(hull) if len(hull.elements) == 3 else [],
    }


def _verdict(query: Query, episode: ScoredEpisode) -> str:
    """When it was answered."""
    if query.discovery:
        return "discovery"
    if query.status != "ok":
        return str(query.status)
    reasons = {"unstable": not query.stable, "known": not query.novel, "repeat": not query.unique}
    targets = episode.objectives.items()
    reasons["off target"] = not all(each.is_met(query.properties.get(name)) for name, each in targets)
    return next((reason for reason, holds in reasons.items() if holds), "an element")


def _note(query: Query, cost: records.Cost, find: dict[str, Any] | None) -> str:
    parts = [query.evaluation.reason, f"{len(query.submitted)} atoms" if query.submitted else ""]
    parts += [
        query.known_as and f"known as {query.known_as}",
        query.ordering_of and f"an ordering of {query.ordering_of}",
    ]
    if find:
        parts += [f"space group {find['space_group'] or 'unknown'}", "new framework" * bool(find["new_framework"])]
    parts += [f"{name} {value:.4g}" for name, value in query.properties.items() if value is not None]
    parts += ["fallback" * any(note.startswith(FALLBACK_NOTE) for note in cost.notes)]
    return "; ".join(filter(None, parts))


def _tie_lines(hull: Hull) -> list[Any]:
    """Each as two rows of fractions."""
    fractions, energies = hull.vertices
    corners = np.unique(np.column_stack([hull.formation_energy(fractions, energies), fractions]).round(6), axis=0)
    lid = np.append(1.0, np.full(3, 1 / 3))  # above every point, so facets that lack it are the lower ones
    try:
        facets = ConvexHull(np.vstack([corners, lid])[:, :-1]).simplices.tolist()
    except QhullError:
        return []
    pairs = {pair for facet in facets if len(corners) not in facet for pair in itertools.combinations(sorted(facet), 2)}
    return corners[np.array(sorted(pairs), int)][..., 1:].round(3).tolist()
