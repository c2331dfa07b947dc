"""The count of discoveries as the hull moves. Rewards and metrics both come from here."""

import numpy as np

from made.crystals import Crystal
from made.hull import Hull, is_stable


class DiscoveryCounter:
    def __init__(self, known_hull: Hull, tolerance: float) -> None:
        self.hull = known_hull
        self._known = len(known_hull)
        self._tolerance = tolerance
        self.discoveries = 0  # D(t)
        self._has_energy = bytearray()
        self._eligible = bytearray()  # NumPy copies these at once, unlike lists

    def add(self, crystal: Crystal | None, energy_per_atom: float | None, eligible: bool) -> None:
        self._has_energy.append(energy_per_atom is not None)
        self._eligible.append(eligible)
        if crystal is not None and energy_per_atom is not None:
            self.hull = self.hull.with_entry(crystal, energy_per_atom)
            if distance := self.hull.distances[-1]:  # it is above the hull, which therefore has not moved
                self.discoveries += bool(eligible and is_stable(distance, self._tolerance))
            else:
                self.discoveries = int(self.discovered.sum())

    def of_queries(self, entry_values: np.ndarray) -> np.ndarray:
        """Values for the hull's entries as values for the queries: NaN for those that never joined it."""
        values = np.full(len(self._has_energy), np.nan)
        values[np.array(self._has_energy, bool)] = entry_values[self._known :]
        return values

    @property
    def distances(self) -> np.ndarray:
        """Each query's energy above the present hull."""
        return self.of_queries(self.hull.distances)

    @property
    def stable(self) -> np.ndarray:
        return is_stable(self.distances, self._tolerance)

    @property
    def discovered(self) -> np.ndarray:
        """Which queries count at present."""
        return self.stable & np.array(self._eligible, bool)
