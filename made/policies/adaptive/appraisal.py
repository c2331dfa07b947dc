"""What a query on a candidate is worth: its chance of a lasting discovery, with a liking for the new and the varied."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from made.crystals.frameworks import is_new_framework
from made.hull import is_stable
from made.policies import Crystal, State
from made.policies.adaptive.beliefs import Beliefs, Candidate

NICHE = 0.15  # the distance in atomic fractions within which crystals crowd each other
MOST_CROWDING_LOSS, HALF_CROWDED = 0.15, 3  # a share of the value; the earlier queries nearby that cost half of that
HEIGHT_COST = 0.5  # value for each eV/atom: it orders candidates whose chances are all 0, or all 1


class Appraisal(NamedTuple):
    values: np.ndarray  # about 1 for a sure discovery
    heights: np.ndarray  # eV/atom above the hull


class Appraiser:
    def __init__(self, state: State, framework_bonus: float) -> None:
        self.beliefs, self.bonus = Beliefs(state), framework_bonus
        self.sent: dict[Crystal, Candidate] = {}
        self._known = tuple(dict.fromkeys(c for entry in state.known for c in (entry.crystal, entry.given)))

    def appraise(self, candidates: list[Candidate], state: State) -> Appraisal:
        if not candidates:
            return Appraisal(np.empty(0), np.empty(0))
        heights, deviations = self.beliefs.heights(candidates, state)
        chances = ndtr((state.tolerance - heights) / deviations) * self.beliefs.chances_on_target(candidates)
        # The bonus decides among safe bets, and fades before it could cost a discovery.
        worths = 1 + self.bonus * chances**2 * np.array([each.is_new_framework for each in candidates])
        values = chances * worths * self._variety(candidates, state) - HEIGHT_COST * np.maximum(heights, 0)
        return Appraisal(values, heights)

    def examine(self, candidate: Candidate, state: State) -> float:
        """Its value once the slow questions are asked: whether its framework is new, and what it would sink."""
        self.check_framework(candidate)
        (value,), (height,) = self.appraise([candidate], state)
        return float(value - _sunk(candidate.crystal, height, state))

    def check_framework(self, candidate: Candidate) -> None:
        if self.bonus and not candidate.is_checked:
            candidate.is_new_framework, candidate.is_checked = is_new_framework(candidate.crystal, self._known), True

    def _variety(self, candidates: list[Candidate], state: State) -> np.ndarray:
        sent = np.array([each.fractions for each in self.sent.values()]).reshape(-1, len(state.elements))
        crowding = nearness(np.array([each.fractions for each in candidates]), sent).sum(axis=1)
        pending = {crystal.reduced_formula for crystal in state.pending}
        is_pending = np.array([each.crystal.reduced_formula in pending for each in candidates])
        return (1 - MOST_CROWDING_LOSS * crowding / (crowding + HALF_CROWDED)) / (1 + is_pending)


def nearness(fractions: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.exp(-cdist(fractions, others, "sqeuclidean") / NICHE**2)


def _sunk(crystal: Crystal, height: float, state: State) -> int:
    """How many discoveries would be lost, if it lowered the hull as far as it is expected to."""
    if height >= 0:
        return 0
    hull = state.hull.with_entry(crystal, state.hull.energy_at(crystal) + height)
    found = len(state.known) + np.flatnonzero([query.discovery for query in state.queries if query.relaxed])
    before, after = (is_stable(each.distances[found], state.tolerance).sum() for each in (state.hull, hull))
    return int(before - after)
