"""What a query on a candidate is worth: its chance of a lasting discovery, with a liking for the new and the varied."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from made.crystals.matching import is_new_framework
from made.hull import is_stable
from made.policies import Crystal, State
from made.policies.adaptive.error_model import Candidate, SurrogateErrorModel

CROWDING_DISTANCE = 0.15  # the distance in atomic fractions within which crystals crowd each other
MAX_CROWDING_LOSS = 0.15  # a share of the value
HALF_CROWDED = 3  # so many earlier queries nearby cost half of that
DISTANCE_COST = 0.5  # value for each eV/atom: it orders candidates whose chances are all 0, or all 1


class CandidateScores(NamedTuple):
    values: np.ndarray  # about 1 for a sure discovery
    distances: np.ndarray  # eV/atom above the hull


class CandidateScorer:
    def __init__(self, state: State, framework_bonus: float) -> None:
        self.error_model = SurrogateErrorModel(state)
        self.bonus = framework_bonus
        self.sent: dict[Crystal, Candidate] = {}
        self._known = tuple(dict.fromkeys(c for entry in state.known for c in (entry.crystal, entry.given)))

    def score(self, candidates: list[Candidate], state: State) -> CandidateScores:
        if not candidates:
            return CandidateScores(np.empty(0), np.empty(0))
        distances, deviations = self.error_model.distances(candidates, state)
        chances = ndtr((state.tolerance - distances) / deviations) * self.error_model.chances_on_target(candidates)
        # The bonus decides among near-certain discoveries, and fades before it could cost a discovery.
        worths = 1 + self.bonus * chances**2 * np.array([each.is_new_framework for each in candidates])
        values = chances * worths * self._variety(candidates, state) - DISTANCE_COST * np.maximum(distances, 0)
        return CandidateScores(values, distances)

    def examine(self, candidate: Candidate, state: State) -> float:
        """Its value after the slow checks: is its framework new, and which discoveries would it push off the hull?"""
        self.check_framework(candidate)
        (value,), (distance,) = self.score([candidate], state)
        return float(value - _discoveries_lost(candidate.crystal, distance, state))

    def check_framework(self, candidate: Candidate) -> None:
        if self.bonus and not candidate.is_checked:
            candidate.is_new_framework = is_new_framework(candidate.crystal, self._known)
            candidate.is_checked = True

    def _variety(self, candidates: list[Candidate], state: State) -> np.ndarray:
        sent = np.array([each.fractions for each in self.sent.values()]).reshape(-1, len(state.elements))
        crowding = nearness(np.array([each.fractions for each in candidates]), sent).sum(axis=1)
        pending = {crystal.reduced_formula for crystal in state.pending}
        is_pending = np.array([each.crystal.reduced_formula in pending for each in candidates])
        return (1 - MAX_CROWDING_LOSS * crowding / (crowding + HALF_CROWDED)) / (1 + is_pending)


def nearness(fractions: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.exp(-cdist(fractions, others, "sqeuclidean") / CROWDING_DISTANCE**2)


def _discoveries_lost(crystal: Crystal, distance: float, state: State) -> int:
    """How many discoveries would be lost, if it lowered the hull as far as it is expected to."""
    if distance >= 0:
        return 0
    hull = state.hull.with_entry(crystal, state.hull.energy_at(crystal) + distance)
    found = len(state.known) + np.flatnonzero([query.discovery for query in state.queries if query.relaxed])
    before, after = (is_stable(each.distances[found], state.tolerance).sum() for each in (state.hull, hull))
    return int(before - after)
