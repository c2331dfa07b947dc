"""Credit for near misses. All of it is taken back by the end of an episode, so the return stays the episode's score."""

import math

import numpy as np

from made.episodes import Episode

DISCOVERY_SCALE = 0.1  # eV/atom
GAP_SCALE = 0.05  # eV/atom


def discovery_credit(episode: Episode) -> float:
    """For each result that only its distance from the hull keeps from being a discovery."""
    if not episode.budget_left:
        return 0.0
    excess = episode.counter.distances - episode.rules.tolerance
    is_near_miss = np.array([query.eligible for query in episode.queries]) & ~episode.counter.stable
    return float(np.exp(-excess[is_near_miss] / DISCOVERY_SCALE).sum())


class GapCredit:
    """For the best result of each formula that could be hidden: more where no vertex of the hull was near.

    Call it after every query. It fades as the budget runs out, as it can be many times the score.
    """

    def __init__(self, episode: Episode, least_elements: int) -> None:
        self._least_elements = least_elements
        self._by_formula: dict[str, float] = {}
        self._hull_before = episode.known.hull

    def __call__(self, episode: Episode) -> float:
        query = episode.queries[-1]
        crystal = query.relaxed
        if query.eligible and crystal and len(crystal.amounts) >= self._least_elements:
            fractions = episode.counter.hull.fractions[-1]
            room = float(abs(self._hull_before.vertices[0] - fractions).sum(axis=1).min())
            credit = room * math.exp(-(query.e_above_hull or 0.0) / GAP_SCALE)
            self._by_formula[crystal.reduced_formula] = max(credit, self._by_formula.get(crystal.reduced_formula, 0.0))
        self._hull_before = episode.counter.hull
        return sum(self._by_formula.values()) * episode.budget_left / episode.rules.budget
