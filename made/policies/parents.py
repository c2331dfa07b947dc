"""Which crystals to edit: the nearer to the hull, the likelier."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from made.crystals import Crystal, symmetry
from made.episodes import State
from made.hull import Hull

PARENT_SPREAD = 0.025  # eV/atom
ODDS_BY_ELEMENTS = {1: 0.01, 2: 0.25, 3: 0.55, 4: 0.2}
USUAL_SITES = 5  # that are not equivalent, in a real crystal
SITE_COST = 0.004  # eV/atom for each one more, where symmetric parents are preferred


def answered(state: State, prefer_symmetric: bool = False) -> dict[Crystal, float]:
    """The known crystals and the results, with their energies in eV/atom.

    A child has no more symmetry than its parent, so a search that is not held to symmetric parents soon has none.
    """
    entries = {entry.crystal: entry.energy_per_atom for entry in state.known}
    entries |= {q.relaxed: q.energy_per_atom for q in state.queries if q.relaxed and q.energy_per_atom is not None}
    if not prefer_symmetric:
        return entries
    return {
        crystal: energy + SITE_COST * max(0, symmetry.distinct_sites(crystal) - USUAL_SITES)
        for crystal, energy in entries.items()
    }


def near_hull(state: State, more: Mapping[Crystal, float] | None = None) -> dict[Crystal, float]:
    """List the crystals that could be edited: the known ones and the results.

    Args:
        state: The present one.
        more: Others, with their estimated energies in eV/atom, such as a `LearnedSearch`'s `energies`.

    Returns:
        Each one's energy above the hull in eV/atom, plus 0.004 for each distinct site past five.

    Examples:
        >>> min(near_hull(env.unwrapped.state).values()) < 1e-6
        np.True_
    """
    return distances(answered(state, prefer_symmetric=True) | dict(more or {}), state.hull)


def distances(energies: Mapping[Crystal, float], hull: Hull) -> dict[Crystal, float]:
    counts = np.array([crystal.counts(hull.elements) for crystal in energies])
    return dict(zip(energies, hull.e_above_hull(counts, np.array(list(energies.values()))), strict=True))


def drawn(parents: Mapping[Crystal, float], count: int, state: State) -> list[Crystal]:
    """By their energies above the hull. Each formula has the same odds, however many of its crystals there are."""
    crystals = [crystal for crystal in parents if len(crystal) <= state.max_atoms]
    if not crystals:
        return []
    repeats = Counter(crystal.reduced_formula for crystal in crystals)
    heights = np.array([parents[crystal] for crystal in crystals])
    odds = np.exp(-np.clip(heights, 0, 1) / PARENT_SPREAD) / [repeats[c.reduced_formula] for c in crystals]
    sizes = np.array([min(len(crystal.amounts), max(ODDS_BY_ELEMENTS)) for crystal in crystals])
    for size in np.unique(sizes):
        odds[sizes == size] *= ODDS_BY_ELEMENTS[size] / max(odds[sizes == size].sum(), 0.1)
    return [crystals[index] for index in state.rng.choice(len(crystals), count, p=odds / odds.sum())]
