"""The lower hull as simplices that tile composition space, which gives its mean exactly. Energies are in eV/atom.

A point below the hull replaces the facets that it lies below with a cone from itself to their rim (the
beneath-beyond method). Facets carry a sign, so they still add up to the whole space, once, whichever side
rounding puts a coplanar point on. That is why ties and flat hulls need no special case.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from made._utils import SharedByCopies
from made.crystals import read_only

MAX_FACETS = 100_000  # their number grows exponentially with the elements; this many take seconds
DEPTH_NOISE = 1e-9  # eV/atom
VOLUME_NOISE = 1e-10  # as a share of the facet that a new one is cut from


@dataclass(frozen=True, eq=False, repr=False)
class Facets(SharedByCopies):
    """A triangulated lower hull. Its energy is the highest of `planes`, so two hulls' planes together give their max.

    Attributes:
        fractions: The points' atomic fractions, (points, elements). A point may no longer be in any facet.
        energies: The points' energies.
        simplices: Each facet's points, in rising order, (facets, elements).
        signs: Each facet's orientation, by which its determinant becomes its volume.
        volumes: Each facet's share of the composition simplex.
        planes: Each facet's chemical potentials, (facets, elements).
    """

    fractions: np.ndarray
    energies: np.ndarray
    simplices: np.ndarray
    signs: np.ndarray
    volumes: np.ndarray
    planes: np.ndarray

    def __post_init__(self) -> None:
        for array in vars(self).values():  # policies can reach the known set's, which episodes share
            read_only(array)

    @classmethod
    def of(cls, fractions: np.ndarray, energies: np.ndarray) -> "Facets | None":
        """The hull of points that begin with the pure elements, in order. None if it needs over MAX_FACETS."""
        size = fractions.shape[1]
        pure = energies[:size]
        simplex = np.arange(size, dtype=np.int32)
        facets = cls(fractions[:size], pure, simplex[None], np.ones(1), np.ones(1), pure[None])
        # Deep points first, as they leave the fewest facets to be replaced later.
        for point in np.argsort(energies - fractions @ pure, kind="stable"):
            if (lowered := facets.with_point(fractions[point], energies[point])) is None:
                return None
            facets = lowered
        return facets

    @cached_property
    def mean_energy(self) -> float:
        """The hull's mean over all compositions. A facet is flat, so its mean is that of its vertices."""
        return float(self.volumes @ self.energies[self.simplices].sum(axis=1)) / self.simplices.shape[1]

    def with_point(self, added: np.ndarray, energy: float) -> "Facets | None":
        """The hull with one more point: itself unless the point is below it. None if it needs over MAX_FACETS."""
        is_replaced = self.planes @ added > energy + DEPTH_NOISE
        if not is_replaced.any():
            return self
        fractions = np.concatenate([self.fractions, added[None]])
        energies = np.concatenate([self.energies, [energy]])
        simplices, signs, parents = _cone(self.simplices[is_replaced], self.signs[is_replaced], len(self.energies))
        volumes = signs * np.linalg.det(fractions[simplices])
        # A point on the edge of composition space, such as a binary of a ternary system, makes upright facets there.
        is_new = np.abs(volumes) > VOLUME_NOISE * np.abs(self.volumes[is_replaced][parents])
        is_kept = ~is_replaced
        simplices = simplices[is_new]
        if len(simplices) + np.count_nonzero(is_kept) > MAX_FACETS:
            return None
        planes = np.linalg.solve(fractions[simplices], energies[simplices][..., None])[..., 0]
        return Facets(
            fractions,
            energies,
            np.concatenate([self.simplices[is_kept], simplices]),
            np.concatenate([self.signs[is_kept], signs[is_new]]),
            np.concatenate([self.volumes[is_kept], volumes[is_new]]),
            np.concatenate([self.planes[is_kept], planes]),
        )


def _cone(simplices: np.ndarray, signs: np.ndarray, apex: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The simplices that join `apex` to the rim of these ones, their signs, and which one each was cut from."""
    size = simplices.shape[1]
    places, parities = _ridges(size)
    joined = np.full((simplices.size, size), apex, np.int32)
    joined[:, :-1] = simplices[:, places].reshape(-1, size - 1)
    rows = joined.view(f"V{joined.strides[0]}").ravel()  # bytes sort far faster than np.unique(axis=0) does
    _, first, group = np.unique(rows, return_index=True, return_inverse=True)
    totals = np.bincount(group, (signs[:, None] * parities).ravel())  # a ridge between two of them cancels
    on_rim = totals != 0
    return joined[first[on_rim]], totals[on_rim], first[on_rim] // size


@cache
def _ridges(size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each vertex of a simplex: the places of the others, and the sign that moving it to the end brings."""
    places = np.arange(size)
    return np.array([np.delete(places, place) for place in places]), (-1.0) ** (size - 1 - places)
