"""An immutable convex hull that grows one entry at a time. Energies are in eV per atom, on one scale."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numba import njit
from pymatgen.core import Composition

from made._utils import SharedByCopies
from made._utils.system_caches import system_cache
from made.crystals import Crystal, read_only
from made.errors import MadeError
from made.hull.facets import Facets
from made.hull.simplex import corners, distances_above, lower_planes, supporting_planes

STABILITY_SLACK = 1e-8  # eV/atom: rounding must not decide whether an entry at the threshold counts
_FINITE_ONLY = "A hull takes finite energies only."


def is_stable(e_above_hull: Any, tolerance: float) -> Any:
    """Decide stability, in the one way that rewards and metrics share.

    Args:
        e_above_hull: A number or an array, in eV/atom.
        tolerance: The most that counts as stable, in eV/atom. There is 1e-8 of slack for rounding.

    Returns:
        A bool, or an array of them.

    Examples:
        >>> made.hull.is_stable(0.1 + 1e-12, tolerance=0.1)
        True
    """
    return e_above_hull <= tolerance + STABILITY_SLACK


@dataclass(frozen=True, eq=False, repr=False)
class Hull(SharedByCopies):
    """The lower convex hull of energy against composition. It cannot be altered: `with_entry` gives a new one.

    A *composition* is a formula (`Mg2Sn`), a mapping, a Structure, or amounts in the order of `elements`. A 2-D array
    of amounts gives an array of answers. All energies are in eV/atom, on one potential's scale.

    Attributes:
        elements: The symbols.
        fractions: Each entry's atomic fractions, in the order that the entries were added.
        energies: Each entry's energy.

    Examples:
        >>> hull = made.hull.Hull.of(["Al", "Ni"], ["Al", "Ni", "AlNi"], [-3.0, -5.0, -4.5])
        >>> float(hull.energy_at("AlNi3")), float(hull.formation_energy("AlNi", -4.5))
        (-4.75, -0.5)
        >>> hull.mean_energy
        -4.25
    """

    elements: tuple[str, ...]
    fractions: np.ndarray  # (entries, elements)
    energies: np.ndarray
    _planes: np.ndarray  # the chemical potentials of the facet below each entry

    def __post_init__(self) -> None:
        for array in (self.fractions, self.energies, self._planes):
            read_only(array)

    @classmethod
    def of(cls, elements: Sequence[str], compositions: Sequence[object], energies: Sequence[float]) -> "Hull":
        """The hull of these entries, which must include every pure element."""
        elements = tuple(elements)
        fractions = np.array([atomic_fractions(each, elements) for each in compositions]).reshape(-1, len(elements))
        if missing := [symbol for symbol, column in zip(elements, fractions.T, strict=True) if not (column == 1).any()]:
            raise MadeError(f"A hull needs every pure element, and has no entry for {', '.join(missing)}.")
        values = _finite(energies)
        planes = supporting_planes(*corners(fractions, values, np.ones(len(values), bool)), fractions)
        return cls(elements, fractions, values, planes)

    def with_entry(self, composition: object, energy_per_atom: float) -> "Hull":
        """A new hull. Only entries whose facet the newcomer lies below are solved again."""
        if not math.isfinite(energy_per_atom):
            raise MadeError(_FINITE_ONLY)
        added = atomic_fractions(composition, self.elements)
        energy = float(energy_per_atom)
        hull = Hull(self.elements, *_grown(self.fractions, self.energies, self._planes, self.distances, added, energy))
        if hull.distances[-1] > STABILITY_SLACK:  # as for most entries: the hull itself has not moved
            vars(hull)["vertices"] = self.vertices
        return hull

    def lowered_by(self, fractions: np.ndarray, energies: np.ndarray) -> "Hull":
        """The hull of this one's vertices and of those points that lie below it. It is itself if none does."""
        depths = self.e_above_hull(fractions, energies)
        if not len(below := np.argsort(depths, kind="stable")[: np.count_nonzero(depths < 0)]):
            return self
        points = np.vstack([self.vertices[0], fractions[below]])
        values = np.append(self.vertices[1], energies[below])
        planes = supporting_planes(*corners(points, values, np.ones(len(values), bool)), points)
        hull = Hull(self.elements, points, values, planes)
        facets = self.facets
        for point in below:
            facets = facets and facets.with_point(fractions[point], energies[point])
        vars(hull)["facets"] = facets  # far quicker than triangulating afresh
        return hull

    @cached_property
    def distances(self) -> np.ndarray:
        """Each entry's energy above the hull."""
        return read_only(distances_above(self.fractions, self.energies, self._planes))

    @property
    def on_hull(self) -> np.ndarray:
        """Whether each entry is on the hull."""
        return is_stable(self.distances, 0.0)

    def energy_at(self, composition: object) -> Any:
        """The hull's energy at a composition."""
        fractions = atomic_fractions(composition, self.elements)
        planes = supporting_planes(*self.vertices, np.atleast_2d(fractions))
        return (planes.reshape(fractions.shape) * fractions).sum(axis=-1)

    def e_above_hull(self, composition: object, energy_per_atom: Any) -> Any:
        """For a point that is not an entry. It is negative below the hull."""
        return energy_per_atom - self.energy_at(composition)

    def formation_energy(self, composition: object, energy_per_atom: Any) -> Any:
        """The energy relative to the lowest entry of each pure element."""
        return energy_per_atom - atomic_fractions(composition, self.elements) @ self.vertices[1][: len(self.elements)]

    @cached_property
    def vertices(self) -> tuple[np.ndarray, np.ndarray]:
        """Fractions and energies of the pure elements, in order, and then of every entry on the hull."""
        fractions, energies = corners(self.fractions, self.energies, self.on_hull)
        return read_only(fractions), read_only(energies)

    @property
    def mean_energy(self) -> float:
        """The hull's exact mean over all compositions, in eV/atom. It is NaN for a hull of over 100,000 facets."""
        return self.facets.mean_energy if self.facets else math.nan

    @cached_property
    def facets(self) -> Facets | None:
        """The triangulation behind `mean_energy`; None if it is too large."""
        return Facets.of(*self.vertices)

    def __len__(self) -> int:
        return len(self.energies)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hull, (self.elements, self.fractions, self.energies, self._planes)  # copies stay read-only

    def _repr_html_(self) -> str:
        from made.hull.picture import hull_html  # matplotlib is slow to import

        return hull_html(self)

    def __repr__(self) -> str:
        return f"<Hull of {'-'.join(self.elements)}: {len(self)} entries, {self.on_hull.sum()} on it>"


@njit(cache=True)
def _grown(
    fractions: np.ndarray,
    energies: np.ndarray,
    planes: np.ndarray,
    distances: np.ndarray,
    added: np.ndarray,
    energy: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    fractions = np.append(fractions, added).reshape(-1, len(added))
    energies = np.append(energies, energy)
    planes = np.append(planes, np.full(len(added), np.nan)).reshape(-1, len(added))
    low = np.append(distances <= STABILITY_SLACK, True)  # an entry that is above the hull can never return to it
    lower_planes(planes, fractions, added, energy, *corners(fractions, energies, low))
    return fractions, energies, planes


def _finite(energies: Sequence[float]) -> np.ndarray:
    values = np.array(energies, float)
    if not np.isfinite(values).all():
        raise MadeError(_FINITE_ONLY)
    return values


def atomic_fractions(composition: object, elements: tuple[str, ...]) -> np.ndarray:
    if isinstance(composition, Crystal):
        return _fractions_of_crystal(composition, elements)
    if not isinstance(composition, np.ndarray | list | tuple):
        named = _amounts(composition)
        if foreign := sorted(set(named) - set(elements)):
            raise MadeError(f"{', '.join(foreign)} is not in the system {'-'.join(elements)}.")
        composition = [named.get(symbol, 0) for symbol in elements]
    amounts = np.array(composition, float, order="C")
    if amounts.shape[-1:] != (len(elements),) or not ((amounts >= 0).all() and amounts.any(axis=-1).all()):
        raise MadeError(f"A composition needs an amount, not negative, for each of {', '.join(elements)}.")
    return amounts / amounts.sum(axis=-1, keepdims=True)


@system_cache(maxsize=16_384)
def _fractions_of_crystal(crystal: Crystal, elements: tuple[str, ...]) -> np.ndarray:
    counts = crystal.counts(elements)
    return read_only(
        counts / len(crystal) if counts.sum() == len(crystal) else atomic_fractions(crystal.amounts, elements)
    )


def _amounts(composition: object) -> Mapping[str, float]:
    if isinstance(composition, str | Mapping | Composition):
        return Composition(composition).get_el_amt_dict()
    return Crystal.of(composition).amounts
