"""How much of the way from the known hull to the reference's an episode has come. Energies are in eV/atom.

The higher of two hulls has creases at no crystal's composition, so these means are taken over fixed, evenly spread
compositions. All three hulls use the same ones, which keeps gap closed from 0 to 1 and never lets it fall.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from made._utils.system_caches import system_cache
from made.crystals.matching import matches
from made.episodes import HullGain, Query
from made.hull.facets import Facets
from made.known import Reference

COMPOSITIONS = 2**15
PRODUCTS_AT_ONCE = 2**22


class GapCurves(NamedTuple):
    """After 0, 1, ..., B queries."""

    gap_closed: np.ndarray
    beyond_reference: np.ndarray


class GapClosed:
    """The curves as they grow. Gap closed is NaN if the gap is empty, and both are once a hull has too many facets."""

    def __init__(self, reference: Reference) -> None:
        self._gain = HullGain(reference.known.hull)
        self._gap = 0.0
        self.closed = [math.nan]  # from step 0
        self.beyond = [math.nan]
        if self._gain.facets and reference.hull.facets:
            self._points = compositions(len(reference.known.system))
            self._planes = _planes_of(self._gain.facets).copy()
            self._known = _energies(self._points, self._planes)
            self._lowest = np.minimum(self._known, _energies(self._points, _planes_of(reference.hull.facets)))
            self._gap = float((self._known - self._lowest).mean()) if reference.has_gap else 0.0
            self.closed = [0.0 if self._gap else math.nan]
            self.beyond = [0.0]

    @property
    def has_too_many_facets(self) -> bool:
        return math.isnan(self.beyond[-1])

    def catch_up(self, queries: Sequence[Query]) -> float:
        """Gap closed after these queries, which are all the episode's so far."""
        for step in range(len(self.closed), len(queries) + 1):
            closed, beyond = self._after(queries[:step])
            self.closed.append(closed)
            self.beyond.append(beyond)
        return self.closed[-1]

    def _after(self, queries: Sequence[Query]) -> tuple[float, float]:
        before = self._gain.facets
        self._gain.catch_up(queries)
        if self.has_too_many_facets or (facets := self._gain.facets) is None:
            return math.nan, math.nan
        if facets is before:
            return self.closed[-1], self.beyond[-1]
        has_moved = self._planes @ facets.fractions[-1] > facets.energies[-1]
        self._planes[has_moved] = _planes_below(self._points[has_moved], facets)
        energies = np.minimum(self._known, _energies(self._points, self._planes))
        depth = float((self._known - np.maximum(energies, self._lowest)).mean())
        beyond = max(self.beyond[-1], float(np.maximum(self._lowest - energies, 0).mean()))
        return max(self.closed[-1], depth / self._gap) if self._gap else math.nan, beyond


def gap_curves(reference: Reference, queries: Sequence[Query]) -> GapCurves:
    curves = GapClosed(reference)
    curves.catch_up(queries)
    return GapCurves(np.array(curves.closed), np.array(curves.beyond))


def finding_steps(reference: Reference, queries: Sequence[Query]) -> list[int | None]:
    """For each target, the first query whose result matches it."""
    results = [(query.step, query.relaxed) for query in queries if query.relaxed]
    return [
        next(
            (
                step
                for step, crystal in results
                if crystal.reduced_formula == target.crystal.reduced_formula and matches(crystal, target.crystal)
            ),
            None,
        )
        for target in reference.targets
    ]


@functools.cache
def compositions(elements: int) -> np.ndarray:
    """Sobol points, carried from the unit cube to the simplex so that equal volumes stay equal."""
    from scipy.stats import qmc  # slow to import, and only runs with a reference need it

    cube = qmc.Sobol(elements - 1, scramble=False).random(COMPOSITIONS) + 0.5 / COMPOSITIONS
    left = np.cumprod(cube ** (1 / np.arange(elements - 1, 0, -1)), axis=1)
    return -np.diff(left, axis=1, prepend=1, append=0)


@system_cache(maxsize=64)
def _planes_of(facets: Facets) -> np.ndarray:
    return _planes_below(compositions(facets.planes.shape[1]), facets)


def _planes_below(points: np.ndarray, facets: Facets) -> np.ndarray:
    """The chemical potentials of the facet at each point, which is the one that is highest there."""
    chunks = np.array_split(points, 1 + len(points) * len(facets.planes) // PRODUCTS_AT_ONCE)
    return facets.planes[np.concatenate([(chunk @ facets.planes.T).argmax(axis=1) for chunk in chunks])]


def _energies(points: np.ndarray, planes: np.ndarray) -> np.ndarray:
    return np.einsum("pe,pe->p", points, planes)
