"""Compiled tests that settle the clear cases of `StructureMatcher.fit`: surely not a match, and surely one.

The matcher looks in the new crystal's lattice for a cell of about the old one's shape. In the mean of those two cells,
it needs a shift that brings each atom within `stol` of a site of its own species. If there is one, then putting any one
atom exactly on its site leaves every other within twice `stol` of its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from made.crystals.geometry import dot, shortest_distance
from made.crystals.matching.overlay import STRETCH, TWIST, Vector, angle, cartesian, length, translations
from made.crystals.matching.tolerances import TOLERANCES

SITE_TOLERANCE = TOLERANCES["stol"]  # of (volume per atom)^(1/3), as every distance here is
CLOSE_STRETCH = 1.02  # well within the matcher's tolerances, so that rounding cannot matter
CLOSE_TWIST = math.radians(1)


class SortedCell(NamedTuple):
    """A primitive cell with its atoms in order of species, the rarest first."""

    cell: np.ndarray  # scaled to a volume of 1 for each atom
    fractions: np.ndarray
    blocks: np.ndarray  # for each atom, the start and the end of its species' rows

    @classmethod
    def of(cls, structure: Any) -> "SortedCell":
        numbers = np.array(structure.atomic_numbers)
        counts = np.bincount(numbers)[numbers]
        order = np.lexsort((numbers, counts))
        starts = (numbers[order, None] == numbers[order]).argmax(axis=1)
        cell = structure.lattice.matrix * (len(numbers) / structure.volume) ** (1 / 3)
        fractions = structure.frac_coords[order]
        return cls(np.ascontiguousarray(cell), fractions, np.column_stack([starts, starts + counts[order]]))


def may_fit(new: SortedCell, old: SortedCell) -> bool:
    """For two crystals of one reduced formula. False only if `fit(new, old)` is."""
    if len(new.blocks) != len(old.blocks):
        return False
    return _search(new.cell, new.fractions, *old, STRETCH, TWIST, 2 * SITE_TOLERANCE + 1e-6)


def must_fit(new: SortedCell, old: SortedCell) -> bool:
    """For two crystals that `may_fit`. True only if `fit(new, old)` is.

    Whichever atom the matcher pins, the n offsets are then at most twice `reach`, and their squares sum to less than
    `stol` squared. Its optimal assignment and its centring can only lower that sum, so no offset exceeds `stol`.
    """
    if shortest_distance(old.cell, old.fractions @ old.cell, SITE_TOLERANCE) < SITE_TOLERANCE:
        return False  # two atoms might be within reach of the same site
    reach = 0.99 * SITE_TOLERANCE / (2 * math.sqrt(len(old.blocks)))
    return _search(new.cell, new.fractions, *old, CLOSE_STRETCH, CLOSE_TWIST, reach)


@njit(cache=True)
def _search(
    new_cell: np.ndarray,
    sites: np.ndarray,
    old_cell: np.ndarray,
    atoms: np.ndarray,
    blocks: np.ndarray,
    stretch: float,
    twist: float,
    reach: float,
) -> bool:
    """Tries each basis (p, q, r) of the new lattice that has about the lengths and angles of the old cell."""
    a = cartesian((1.0, 0.0, 0.0), old_cell)
    b = cartesian((0.0, 1.0, 0.0), old_cell)
    c = cartesian((0.0, 0.0, 1.0), old_cell)
    alpha = angle(b, c)
    beta = angle(a, c)
    gamma = angle(a, b)
    alphas = _cosine_range(alpha, twist)
    betas = _cosine_range(beta, twist)
    gammas = _cosine_range(gamma, twist)
    seconds = translations(new_cell, length(b), stretch)
    thirds = translations(new_cell, length(c), stretch)
    mapped = np.empty_like(sites)
    for p, u in translations(new_cell, length(a), stretch):
        for q, v in seconds:
            if not _is_within(u, v, gammas):
                continue
            pq = _cross(p, q)
            for r, w in thirds:
                determinant = dot(pq, r)
                # The opposite of a left-handed basis is right-handed, and the two are tried together.
                if determinant != 1 or not _is_within(v, w, alphas) or not _is_within(u, w, betas):
                    continue
                lengths = (length(a) + length(u)) / 2, (length(b) + length(v)) / 2, (length(c) + length(w)) / 2
                angles = (alpha + angle(v, w)) / 2, (beta + angle(u, w)) / 2, (gamma + angle(u, v)) / 2
                metric, limits = _metric(lengths, angles, len(atoms) / reach**3)
                qr = _cross(q, r)
                rp = _cross(r, p)
                for sign in (1.0, -1.0):
                    for j in range(len(sites)):
                        site = sign * sites[j, 0], sign * sites[j, 1], sign * sites[j, 2]
                        mapped[j, 0] = dot(site, qr)
                        mapped[j, 1] = dot(site, rp)
                        mapped[j, 2] = dot(site, pq)
                    if _has_shift(atoms, mapped, blocks, metric, limits):
                        return True
    return False


@njit(cache=True)
def _has_shift(atoms: np.ndarray, sites: np.ndarray, blocks: np.ndarray, metric: Any, limits: Vector) -> bool:
    """Whether, with the first atom on some site of its species, each other atom has one of its own within reach."""
    for pin in range(blocks[0, 1]):
        for i in range(1, len(atoms)):
            x = atoms[i, 0] - atoms[0, 0] + sites[pin, 0]
            y = atoms[i, 1] - atoms[0, 1] + sites[pin, 1]
            z = atoms[i, 2] - atoms[0, 2] + sites[pin, 2]
            for j in range(blocks[i, 0], blocks[i, 1]):
                u = x - sites[j, 0]
                v = y - sites[j, 1]
                w = z - sites[j, 2]
                u -= np.rint(u)
                v -= np.rint(v)
                w -= np.rint(w)
                is_in_box = (abs(u) <= limits[0]) & (abs(v) <= limits[1]) & (abs(w) <= limits[2])
                if is_in_box and j != pin and _is_near((u, v, w), metric, limits):
                    break
            else:
                break
        else:
            return True
    return False


@njit(cache=True)
def _is_near(offset: Vector, metric: Any, limits: Vector) -> bool:
    """Whether any periodic image of a fractional offset is within reach. In a thin cell it need not be the least."""
    u, v, w = offset
    if _squared(offset, metric) <= 1:
        return True
    for a in range(int(np.ceil(-limits[0] - u)), int(np.floor(limits[0] - u)) + 1):
        for b in range(int(np.ceil(-limits[1] - v)), int(np.floor(limits[1] - v)) + 1):
            for c in range(int(np.ceil(-limits[2] - w)), int(np.floor(limits[2] - w)) + 1):
                if _squared((u + a, v + b, w + c), metric) <= 1:
                    return True
    return False


@njit(cache=True)
def _squared(offset: Vector, metric: Any) -> float:
    return dot(offset, (dot(metric[0], offset), dot(metric[1], offset), dot(metric[2], offset)))


@njit(cache=True)
def _metric(lengths: Vector, angles: Vector, volume: float) -> tuple[Any, Vector]:
    """The cell's metric tensor, and the largest fractional offsets within reach. The unit of length is the reach."""
    x = math.cos(angles[0])
    y = math.cos(angles[1])
    z = math.cos(angles[2])
    flatness = math.sqrt(1 - x * x - y * y - z * z + 2 * x * y * z)
    scale = (volume / (lengths[0] * lengths[1] * lengths[2] * flatness)) ** (1 / 3)
    a = scale * lengths[0]
    b = scale * lengths[1]
    c = scale * lengths[2]
    metric = (a * a, a * b * z, a * c * y), (a * b * z, b * b, b * c * x), (a * c * y, b * c * x, c * c)
    limits = (
        math.sqrt(1 - x * x) / (a * flatness),
        math.sqrt(1 - y * y) / (b * flatness),
        math.sqrt(1 - z * z) / (c * flatness),
    )
    return metric, limits


@njit(cache=True)
def _cosine_range(radians: float, twist: float) -> tuple[float, float]:
    return math.cos(min(radians + twist, math.pi)), math.cos(max(radians - twist, 0.0))


@njit(cache=True)
def _is_within(u: Vector, v: Vector, cosines: tuple[float, float]) -> bool:
    return cosines[0] <= dot(u, v) / math.sqrt(dot(u, u) * dot(v, v)) <= cosines[1]


@njit(cache=True)
def _cross(p: Vector, q: Vector) -> Vector:
    return p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]
