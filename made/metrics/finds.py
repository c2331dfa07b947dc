"""A whole run's discoveries, each system's on one hull."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from made.hull import Hull
from made.metrics.scored import ScoredEpisode

SAME_ENERGY = 0.001  # eV/atom, between two finds of one formula and space group
COLUMNS = ["formula", "system", "space_group", "e_above_hull", "formation_energy_per_atom", "new_framework"]
COLUMNS += ["times_found", "found_by", "policy", "episode", "step"]


def finds_table(setups: Sequence[Sequence[ScoredEpisode]]) -> pd.DataFrame:
    rows = []
    for episodes in setups:
        by_system = defaultdict(list)
        for episode in episodes:
            by_system[episode.key["system"]].append(episode)
        rows += [row for each in by_system.values() for row in _merged(_rows(each))]
    order = ["e_above_hull", "formation_energy_per_atom"]
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"space_group": "Int64"} | dict.fromkeys(order, float))
    return table.sort_values(order, kind="stable", ignore_index=True)


def _rows(episodes: Sequence[ScoredEpisode]) -> list[dict[str, Any]]:
    corners = np.unique(np.vstack([np.column_stack(each.counter.hull.vertices) for each in episodes]), axis=0)
    hull = Hull.of(episodes[0].record.known.system, list(corners[:, :-1]), corners[:, -1].tolist())
    found = [(each, find, each.record.queries[find["step"] - 1]) for each in episodes for find in each.finds]
    if not found:
        return []
    counts = np.array([query.submitted.counts(hull.elements) for *_, query in found if query.submitted])
    energies = np.array([query.energy_per_atom for *_, query in found], float)
    distances = hull.e_above_hull(counts, energies).round(9).clip(0)
    formation = hull.formation_energy(counts, energies)
    return [
        episode.key
        | find
        | {"formula": query.submitted and query.submitted.reduced_formula}
        | {"e_above_hull": distances[index], "formation_energy_per_atom": formation[index]}
        for index, (episode, find, query) in enumerate(found)
    ]


def _merged(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The lowest stands for those that are alike."""
    groups: dict[tuple[str, int], list[list[dict[str, Any]]]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["formation_energy_per_atom"]):
        alike = groups[row["formula"], row["space_group"]]
        if not alike or row["formation_energy_per_atom"] - alike[-1][0]["formation_energy_per_atom"] > SAME_ENERGY:
            alike.append([])
        alike[-1].append(row)
    return [
        group[0] | {"times_found": len(group), "found_by": ", ".join(sorted({row["policy"] for row in group}))}
        for alike in groups.values()
        for group in alike
    ]
