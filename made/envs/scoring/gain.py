"""How far an episode's results have lowered the hull. The reward and the metric both come from here."""

import math
from collections.abc import Sequence

from made.envs.state import Query
from made.hull import Hull, atomic_fractions
from made.oracles import Status


class HullGain:
    """It keeps a hull of its own, as the episode's also takes unconverged results, known crystals and elements."""

    def __init__(self, known_hull: Hull) -> None:
        self._elements = known_hull.elements
        self.facets = known_hull.facets
        self._known_mean = known_hull.mean_energy  # eV/atom
        self.curve = [0.0 if self.facets else math.nan]  # eV/atom, from step 0; NaN once there are too many facets

    def catch_up(self, queries: Sequence[Query]) -> float:
        """The gain in eV/atom after these queries, which are all the episode's so far."""
        for query in queries[len(self.curve) - 1 :]:
            self.curve.append(self._gain_after(query))
        return self.curve[-1]

    def _gain_after(self, query: Query) -> float:
        crystal = query.submitted
        energy = query.energy_per_atom
        if self.facets is None or crystal is None or energy is None or not query.novel or query.status != Status.OK:
            return self.curve[-1]
        fractions = atomic_fractions(crystal, self._elements)
        is_element = 1 in fractions.tolist()
        if is_element or (lowered := self.facets.with_point(fractions, energy)) is self.facets:
            return self.curve[-1]
        self.facets = lowered
        if lowered is None:
            return math.nan
        return max(self._known_mean - lowered.mean_energy, self.curve[-1])  # rounding must not make it fall
