"""What both searches do with their candidates: rank them by expected hull gain, and give up the best."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from made.crystals import Crystal
from made.hull import Hull
from made.policies import Filter, State
from made.policies.filters import UniquenessFilter
from made.policies.pipeline import first_rejections

UNIQUE = (UniquenessFilter(),)


class Ranking(ABC):
    """A candidate has `given`, `source`, `best_geometry`, `candidate` (as evaluated), `energy` and `deviation`."""

    @abstractmethod
    def query_gains(self, state: State) -> dict[Any, float]: ...

    @abstractmethod
    def remove(self, candidate: Any, sent_as: Crystal | None = None) -> None: ...

    def take_best(self, state: State, filters: Sequence[Filter] = UNIQUE) -> Crystal | None:
        """Take out the candidate with the highest expected gain, to submit it. Its answer then corrects the estimates.

        Args:
            state: The present one.
            filters: Those that it must pass. Matching is slow, so only one that is about to win is put to them.

        Returns:
            The crystal, or None if no candidate is left.
        """
        gains = self.query_gains(state)
        for each in sorted(gains, key=lambda each: -gains[each]):
            crystal = each.best_geometry
            if reason := first_rejections(filters, state, [crystal])[0]:
                state.notes[f"rejected: {reason}"] += 1
                self.remove(each)
                continue
            self.remove(each, sent_as=crystal)
            state.notes[f"source: {each.source}"] += 1
            state.funnel.add_estimates([crystal], [state.hull.formation_energy(crystal, each.energy)])
            return crystal
        return None


def columns(candidates: Sequence[Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their compositions, and their energies and deviations in eV/atom."""
    fractions = np.array([each.candidate.fractions for each in candidates])
    return fractions, np.array([each.energy for each in candidates]), np.array([each.deviation for each in candidates])


def lowered(hull: Hull, candidates: Sequence[Any]) -> Hull:
    return hull.lowered_by(*columns(candidates)[:2]) if candidates else hull
