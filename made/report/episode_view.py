"""What the page needs to show one episode. Each is packed on its own, and unpacked only when it is looked at."""

import base64
import gzip
import itertools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from made import records
from made.crystals import Crystal
from made.envs import Target
from made.hull import Hull
from made.llm import FALLBACK_NOTE
from made.metrics.scored import ScoredEpisode

MAX_DRAWN_ELEMENTS = 4
KNOWN_SHOWN_WITHIN = 0.1  # eV/atom of the hull


def packed(episode: ScoredEpisode) -> str:
    text = json.dumps(_view(episode), separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=4, mtime=0)).decode()


def _view(episode: ScoredEpisode) -> dict[str, Any]:
    record = episode.record
    hull = episode.counter.hull
    known = len(episode.record.known.entries)
    finds = {find["step"]: find for find in episode.finds}
    distances = episode.counter.distances.round(4).tolist()
    evaluated = [query for query in record.queries if query.energy_per_atom is not None]
    labels = [(entry.crystal.formula, 0) for entry in record.known.entries] + [(q.formula, q.step) for q in evaluated]
    formation = hull.formation_energy(hull.fractions, hull.energies)
    shown = np.flatnonzero((hull.distances <= KNOWN_SHOWN_WITHIN) | (np.arange(len(hull)) >= known))
    numbers = np.column_stack([hull.distances, formation, hull.fractions])[shown].round(4).tolist()
    return {
        "elements": record.known.system,
        "points": [[*labels[index], *row] for index, row in zip(shown.tolist(), numbers, strict=True)],
        "edges": _edges(hull),
        "queries": [
            {
                "formula": query.formula,
                "status": query.status,
                "reason": query.evaluation.reason,
                "properties": ", ".join(f"{name} {x:.4g}" for name, x in query.properties.items() if x is not None),
                "distance": None if query.energy_per_atom is None else distance,
                "verdict": _verdict(query, query.step in finds, episode.objectives),
                "fallback": any(note.startswith(FALLBACK_NOTE) for note in cost.notes),
                "find": query.step in finds and finds[query.step] | _geometry(query.relaxed),
            }
            for query, cost, distance in zip(record.queries, record.costs, distances, strict=True)
        ],
        "failure": "" if record.is_finished else record.failure or "It has not finished.",
        "transcript": [vars(each) for each in records.read(record.path, True).exchanges] if record.exchanges else [],
    }


def _verdict(query: Any, is_found: bool, targets: Mapping[str, Target]) -> str:
    if is_found:
        return "discovery"
    if query.energy_per_atom is None:
        return str(query.status)
    reasons = {"sunk later": query.discovery, "unstable": not query.stable, "known": not query.novel}
    reasons |= {"repeat": not query.unique, str(query.status): query.status != "ok"}
    reasons["off target"] = not all(each.is_met(query.properties.get(name)) for name, each in targets.items())
    return next((reason for reason, holds in reasons.items() if holds), "an element")


def _geometry(crystal: Crystal | None) -> dict[str, Any]:
    assert crystal is not None
    fractions = (crystal.fractions.round(3) % 1).round(3)
    return {"species": crystal.symbols, "cell": crystal.cell.round(3).tolist(), "fractions": fractions.tolist()}


def _edges(hull: Hull) -> list[Any]:
    """The tie lines, each as two rows of formation energy and fractions."""
    size = len(hull.elements)
    if size > MAX_DRAWN_ELEMENTS:
        return []
    fractions, energies = hull.vertices
    corners = np.unique(np.column_stack([hull.formation_energy(fractions, energies), fractions]).round(6), axis=0)
    lid = np.append(1.0, np.full(size, 1 / size))  # above every point, so facets that lack it are the lower ones
    try:
        facets = ConvexHull(np.vstack([corners, lid])[:, :-1]).simplices.tolist()
    except QhullError:
        return []
    pairs = {pair for facet in facets if len(corners) not in facet for pair in itertools.combinations(sorted(facet), 2)}
    return corners[np.array(sorted(pairs), int)].round(4).tolist()
