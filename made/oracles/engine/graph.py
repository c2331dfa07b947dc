"""Everything about a geometry that the convolutions share: which atoms are neighbours, and along which edges."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numba import njit

from made.oracles.engine.simd import WIDTH


class Basis(NamedTuple):
    """The functions of an edge's vector from which every filter is made."""

    spacing: float  # of the knots in √length, which puts most where the radial functions are steepest
    seam: int  # the knot at which a second spline starts, as the cutoff function has a kink there
    powers: np.ndarray  # (terms, 4): each term's spherical harmonic, and its powers of x, y and z
    coefficients: np.ndarray  # (terms)

    @classmethod
    def of(cls, weights: Mapping[str, np.ndarray]) -> "Basis":
        return cls(float(weights["spacing"]), int(weights["seam"]), weights["powers"], weights["coefficients"])


class Graph(NamedTuple):
    """An *edge* joins an atom to one periodic image of another, and is listed in one direction only.

    A *pair* is all the edges between the same two atoms.
    """

    pair_atoms: np.ndarray  # (pairs, 2): edges point from the first atom to the second
    pair_edges: np.ndarray  # (pairs + 1): where each pair's edges start
    knot: np.ndarray  # (edges): the first of the four spline coefficients that count at this length
    spline: np.ndarray  # (edges, 2, 4): their weights in the value and in the slope
    harmonics: np.ndarray  # (edges, components)
    distinct: int  # the atoms from here on are copies, which need no messages and are never first in a pair


def build_graph(basis: Basis, atoms: np.ndarray, vectors: np.ndarray, lengths: np.ndarray, distinct: int) -> Graph:
    """From edges that are sorted by their atoms."""
    pair_atoms, pair_edges = _pairs(atoms)
    knot, spline = _spline_weights(basis, lengths)
    return Graph(pair_atoms, pair_edges, knot, spline, harmonics(basis, vectors / lengths[:, None]), distinct)


@njit(cache=True)
def _pairs(atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pair_atoms = np.empty((len(atoms), 2), np.int64)
    pair_edges = np.empty(len(atoms) + 1, np.int64)
    pairs = 0
    for edge in range(len(atoms)):
        if edge == 0 or atoms[edge, 0] != atoms[edge - 1, 0] or atoms[edge, 1] != atoms[edge - 1, 1]:
            pair_atoms[pairs, 0] = atoms[edge, 0]
            pair_atoms[pairs, 1] = atoms[edge, 1]
            pair_edges[pairs] = edge
            pairs += 1
    pair_edges[pairs] = len(atoms)
    return pair_atoms[:pairs], pair_edges[: pairs + 1]


@njit(cache=True)
def _spline_weights(basis: Basis, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The uniform cubic B-spline basis at each length."""
    knot = np.empty(len(lengths), np.int64)
    weights = np.empty((len(lengths), 2, 4), np.float32)
    for edge, length in enumerate(lengths):
        place = np.sqrt(length) / basis.spacing
        knot[edge] = int(place) + 3 * (place >= basis.seam)
        t = place - int(place)
        s = 1 - t
        values = (s**3 / 6, t**3 / 2 - t**2 + 2 / 3, s**3 / 2 - s**2 + 2 / 3, t**3 / 6)
        slopes = (-(s**2) / 2, 1.5 * t**2 - 2 * t, 2 * s - 1.5 * s**2, t**2 / 2)
        for k in range(4):
            weights[edge, 0, k] = values[k]
            weights[edge, 1, k] = slopes[k] * place / (2 * length)
    return knot, weights


@njit(cache=True)
def _fill_powers(power: np.ndarray, x: float, y: float, z: float) -> None:
    """power[axis, k + 1] becomes the k-th power, so that k - 1 is always in range."""
    for axis, value in enumerate((x, y, z)):
        power[axis, 2] = value
        power[axis, 3] = value * value
        power[axis, 4] = value * value * value


@njit(cache=True)
def _term(powers: np.ndarray, term: int) -> tuple[int, int, int, int]:
    return powers[term, 0], powers[term, 1], powers[term, 2], powers[term, 3]  # a row's view would cost more


@njit(cache=True)
def harmonics(basis: Basis, directions: np.ndarray) -> np.ndarray:
    result = np.zeros((len(directions), int(basis.powers[-1, 0]) + 1), np.float32)
    power = np.ones((3, 5))
    for edge in range(len(directions)):
        _fill_powers(power, directions[edge, 0], directions[edge, 1], directions[edge, 2])
        for term in range(len(basis.powers)):
            component, a, b, c = _term(basis.powers, term)
            result[edge, component] += basis.coefficients[term] * power[0, a + 1] * power[1, b + 1] * power[2, c + 1]
    return result


@njit(cache=True, fastmath={"reassoc"})
def _total(rows: np.ndarray, row: int) -> float:
    total = np.float32(0)
    for lane in range(WIDTH):
        total += rows[row, lane]
    return float(total)


@njit(cache=True)
def edge_gradient(basis: Basis, vectors: np.ndarray, lengths: np.ndarray, edge_sums: np.ndarray) -> np.ndarray:
    """The energy's gradient by each edge's vector.

    `edge_sums` has, degree by degree and then edge by edge, the gradient by the 2l + 1 harmonics and by the length.
    It is still spread over lanes, as summing those in every block would cost more than the block.
    """
    edges = len(lengths)
    degrees = int(np.sqrt(basis.powers[-1, 0] + 1))
    gradient = np.empty((edges, 3))
    by_harmonic = np.empty(degrees**2)
    power = np.ones((3, 5))
    for edge in range(edges):
        along = 0.0
        for degree in range(degrees):
            first = edges * degree * (degree + 1) + edge * (2 * degree + 2)
            along += _total(edge_sums, first + 2 * degree + 1)
            for m in range(2 * degree + 1):
                by_harmonic[degree**2 + m] = _total(edge_sums, first + m) / lengths[edge]
        x = vectors[edge, 0] / lengths[edge]
        y = vectors[edge, 1] / lengths[edge]
        z = vectors[edge, 2] / lengths[edge]
        _fill_powers(power, x, y, z)
        by_x = 0.0
        by_y = 0.0
        by_z = 0.0
        for term in range(len(basis.powers)):
            component, a, b, c = _term(basis.powers, term)
            factor = basis.coefficients[term] * by_harmonic[component]
            by_x += factor * a * power[0, a] * power[1, b + 1] * power[2, c + 1]
            by_y += factor * b * power[0, a + 1] * power[1, b] * power[2, c + 1]
            by_z += factor * c * power[0, a + 1] * power[1, b + 1] * power[2, c]
        along -= by_x * x + by_y * y + by_z * z  # moving along the edge leaves its direction alone
        gradient[edge, 0] = by_x + along * x
        gradient[edge, 1] = by_y + along * y
        gradient[edge, 2] = by_z + along * z
    return gradient


@njit(cache=True)
def forces_and_virials(
    atoms: np.ndarray, vectors: np.ndarray, gradient: np.ndarray, cell_of_atom: np.ndarray, cells: int
) -> tuple[np.ndarray, np.ndarray]:
    """The force on each atom (eV/Å) and each cell's stress times its volume (eV), from the gradient by each edge."""
    forces = np.zeros((len(cell_of_atom), 3))
    virials = np.zeros((cells, 3, 3))
    for edge in range(len(atoms)):
        cell = cell_of_atom[atoms[edge, 0]]
        for axis in range(3):
            forces[atoms[edge, 0], axis] += gradient[edge, axis]
            forces[atoms[edge, 1], axis] -= gradient[edge, axis]
            for other in range(3):
                both = vectors[edge, axis] * gradient[edge, other] + vectors[edge, other] * gradient[edge, axis]
                virials[cell, axis, other] += both / 2
    return forces, virials
