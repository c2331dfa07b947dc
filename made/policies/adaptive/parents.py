"""Which crystals to mutate: known ones, results and candidates. The lower and the newer, the likelier."""

from typing import NamedTuple

import numpy as np

from made.policies import Crystal, State
from made.policies.adaptive.error_model import Candidate
from made.policies.adaptive.scoring import CandidateScorer, nearness

TEMPERATURE = 0.01  # eV/atom, plus a third of the tolerance: odds fall by 1/e for each such rise above the hull
CANDIDATE_ODDS = 0.5  # against a crystal that the oracle has evaluated
NEW_FRAMEWORK_ODDS = 8  # times the bonus
SMALL_CELL = 4  # atoms; larger cells are slower to relax, and have fewer supercells
MAX_PARENTS = 512


class Parent(NamedTuple):
    crystal: Crystal
    distance: float  # eV/atom above the hull
    is_new_framework: bool


class Parents:
    def __init__(self, state: State, candidates: list[Candidate], scorer: CandidateScorer) -> None:
        self.bonus = scorer.bonus
        self._rng = state.rng
        new = {crystal for crystal, candidate in scorer.sent.items() if candidate.is_new_framework}
        kinds = [(entry.crystal, False) for entry in state.known]
        kinds += [(query.relaxed, query.submitted in new) for query in state.queries if query.relaxed]
        kinds += [(candidate.crystal, candidate.is_new_framework) for candidate in candidates]
        distances = np.append(state.hull.distances, np.maximum(scorer.score(candidates, state).distances, 0))
        sizes, is_new = np.array([(len(crystal), is_new) for crystal, is_new in kinds]).T

        on_target = scorer.error_model.chances_on_target(candidates) if candidates else np.empty(0)
        odds = np.append(np.ones(len(state.hull)), CANDIDATE_ODDS * on_target)
        odds *= np.exp(-distances / (TEMPERATURE + state.tolerance / 3)) * (
            1 + NEW_FRAMEWORK_ODDS * self.bonus * is_new
        )
        odds *= (sizes <= state.max_atoms) / np.sqrt(np.maximum(sizes, SMALL_CELL))
        kept = np.argsort(-odds, kind="stable")[: min(MAX_PARENTS, np.count_nonzero(odds))]
        self._parents = [Parent(kinds[index][0], distances[index], kinds[index][1]) for index in kept]

        fractions = np.vstack([state.hull.fractions, *(candidate.fractions for candidate in candidates)])[kept]
        # Shared among neighbours, or one good family would take the whole search.
        self._odds = odds[kept] / np.sqrt(nearness(fractions, fractions) @ odds[kept])

    def draw(self, count: int) -> list[Parent]:
        if not self._parents:
            return []
        return [self._parents[i] for i in self._rng.choice(len(self._odds), count, p=self._odds / self._odds.sum())]
