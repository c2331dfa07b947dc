"""A compiled screen for StructureMatcher with supercells and no species: whether one cell might lie on another's sites.

It follows the matcher's search with some slack, and lets two atoms share a site. The matcher has the last word on a
pair that passes. Tuples and loops stand where arrays would be shorter, as they compile several times as fast.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from made.crystals.geometry import dot, inverse, product
from made.crystals.matching.tolerances import TOLERANCES

STRETCH = 1 + TOLERANCES["ltol"] + 1e-6
TWIST = math.radians(TOLERANCES["angle_tol"]) + 1e-6
REACH = 1.1 * TOLERANCES["stol"]  # of (volume per atom)^(1/3)
REACHES = (2 * REACH, 2 * REACH, REACH)  # with one atom pinned, and after each of two centrings

Vector = tuple[float, float, float]


@njit(cache=True)
def may_overlay(cell: np.ndarray, atoms: np.ndarray, host_cell: np.ndarray, sites: np.ndarray) -> bool:
    """Whether some supercell of the host has about this cell's shape, with a site near each atom.

    Both cells are reduced and have a volume of 1 for each atom. Atoms and sites are fractional.
    """
    a = cartesian((1.0, 0.0, 0.0), cell)
    b = cartesian((0.0, 1.0, 0.0), cell)
    c = cartesian((0.0, 0.0, 1.0), cell)
    alpha = angle(b, c)
    beta = angle(a, c)
    gamma = angle(a, b)
    seconds = translations(host_cell, length(b), STRETCH)
    thirds = translations(host_cell, length(c), STRETCH)
    for p, u in translations(host_cell, length(a), STRETCH):
        for q, v in seconds:
            if abs(angle(u, v) - gamma) > TWIST:
                continue
            normal = p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]
            for r, w in thirds:
                if abs(dot(normal, r)) * len(sites) != len(atoms):
                    continue
                if abs(angle(v, w) - alpha) > TWIST or abs(angle(u, w) - beta) > TWIST:
                    continue
                steps = _matrix(p, q, r)
                shared = _halfway((a, b, c), (u, v, w), len(atoms))
                if _has_shift(product(atoms, steps), sites, product(inverse(steps), shared)):
                    return True
    return False


@njit(cache=True)
def translations(cell: np.ndarray, target: float, stretch: float) -> list[tuple[Vector, Vector]]:
    """Each lattice vector within a factor `stretch` of the target length, in whole steps and in space."""
    dual = inverse(cell)
    found = []
    reach = [int(stretch * target * length((dual[0, k], dual[1, k], dual[2, k]))) for k in range(3)]
    for a in range(-reach[0], reach[0] + 1):
        for b in range(-reach[1], reach[1] + 1):
            for c in range(-reach[2], reach[2] + 1):
                steps = float(a), float(b), float(c)
                vector = cartesian(steps, cell)
                if (target / stretch) ** 2 < dot(vector, vector) < (target * stretch) ** 2:
                    found.append((steps, vector))
    return found


@njit(cache=True)
def _has_shift(atoms: np.ndarray, sites: np.ndarray, cell: np.ndarray) -> bool:
    """Pins an atom to each site in turn, and then lets the mean offset go. All is in the host's fractions."""
    for i in (0, len(atoms) // 2):  # one that is far off its own site can pull the rest nearer to the wrong ones
        for j in range(len(sites)):
            shift = sites[j, 0] - atoms[i, 0], sites[j, 1] - atoms[i, 1], sites[j, 2] - atoms[i, 2]
            for reach in REACHES:
                is_near, shift = _centred(shift, reach, atoms, sites, cell)
                if not is_near:
                    break
            else:
                return True
    return False


@njit(cache=True)
def _centred(
    shift: Vector, reach: float, atoms: np.ndarray, sites: np.ndarray, cell: np.ndarray
) -> tuple[bool, Vector]:
    """Whether each shifted atom has a site within reach, and the shift that cancels their mean offset."""
    x, y, z = shift
    for i in range(len(atoms)):
        least = math.inf
        nearest = shift
        for j in range(len(sites)):
            u = atoms[i, 0] + shift[0] - sites[j, 0]
            v = atoms[i, 1] + shift[1] - sites[j, 1]
            w = atoms[i, 2] + shift[2] - sites[j, 2]
            offset = u - np.rint(u), v - np.rint(v), w - np.rint(w)
            gap = cartesian(offset, cell)
            if dot(gap, gap) < least:
                least = dot(gap, gap)
                nearest = offset
        if least > reach**2:
            return False, shift
        x = x - nearest[0] / len(atoms)
        y = y - nearest[1] / len(atoms)
        z = z - nearest[2] / len(atoms)
    return True, (x, y, z)


@njit(cache=True)
def _halfway(one: Any, other: Any, volume: float) -> np.ndarray:
    """The cell with the mean lengths and angles of two, scaled to this volume."""
    a, b, c = [(length(one[k]) + length(other[k])) / 2 for k in range(3)]
    alpha, beta, gamma = [(angle(one[k - 2], one[k - 1]) + angle(other[k - 2], other[k - 1])) / 2 for k in range(3)]
    x = math.cos(beta)
    y = (math.cos(alpha) - math.cos(beta) * math.cos(gamma)) / math.sin(gamma)
    z = math.sqrt(1 - x**2 - y**2)
    scale = (volume / (a * b * c * math.sin(gamma) * z)) ** (1 / 3)
    a = scale * a
    b = scale * b
    c = scale * c
    return _matrix((a, 0.0, 0.0), (b * math.cos(gamma), b * math.sin(gamma), 0.0), (c * x, c * y, c * z))


@njit(cache=True)
def _matrix(u: Vector, v: Vector, w: Vector) -> np.ndarray:
    matrix = np.empty((3, 3))
    for k in range(3):
        matrix[0, k] = u[k]
        matrix[1, k] = v[k]
        matrix[2, k] = w[k]
    return matrix


@njit(cache=True)
def cartesian(steps: Vector, cell: np.ndarray) -> Vector:
    u, v, w = steps
    return (
        u * cell[0, 0] + v * cell[1, 0] + w * cell[2, 0],
        u * cell[0, 1] + v * cell[1, 1] + w * cell[2, 1],
        u * cell[0, 2] + v * cell[1, 2] + w * cell[2, 2],
    )


@njit(cache=True)
def length(u: Vector) -> float:
    return math.sqrt(dot(u, u))


@njit(cache=True)
def angle(u: Vector, v: Vector) -> float:
    return math.acos(min(1.0, max(-1.0, dot(u, v) / (length(u) * length(v)))))
