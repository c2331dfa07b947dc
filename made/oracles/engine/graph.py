"""Everything about a geometry that the five convolutions share: who talks to whom, and along which edges."""

from typing import NamedTuple

import numpy as np
from numba import njit

from made.crystals.geometry import neighbours


class Graph(NamedTuple):
    """An *edge* joins an atom to one periodic image of another, and is listed in one direction only.

    A *pair* is all the edges between the same two atoms. A *link* is a pair seen from one of its ends.
    """

    pair_atoms: np.ndarray  # (pairs, 2): edges point from the first atom to the second
    pair_edges: np.ndarray  # (pairs + 1): where each pair's edges start
    atom_links: np.ndarray  # (atoms + 1): where each atom's links start
    link_pair: np.ndarray
    link_sender: np.ndarray  # the other atom, plus the atom count when seen against the edges' direction
    vectors: np.ndarray  # (edges, 3), Å
    directions: np.ndarray  # (edges, 3), unit length
    knot: np.ndarray  # (edges): the first of the four spline coefficients that count at this length
    spline: np.ndarray  # (edges, 2, 4): their weights in the value and in the slope
    harmonics: np.ndarray  # (edges, components, 4): each spherical harmonic and its gradient


def build_graph(
    cell: np.ndarray, positions: np.ndarray, cutoff: float, intervals: int, polynomials: np.ndarray
) -> Graph:
    atoms, vectors, lengths = neighbours(cell, positions, cutoff)
    directions = vectors / lengths[:, None]
    pair_atoms, pair_edges, atom_links, link_pair, link_sender = _group(atoms, len(positions))
    knot, spline = _spline_weights(lengths, cutoff / intervals, intervals)
    return Graph(
        pair_atoms,
        pair_edges,
        atom_links,
        link_pair,
        link_sender,
        vectors,
        directions.astype(np.float32),
        knot,
        spline,
        _harmonics(directions, lengths, polynomials),
    )


@njit(cache=True)
def _group(edge_atoms: np.ndarray, atom_count: int) -> tuple[np.ndarray, ...]:
    """Pairs and links from edges sorted by their atoms. Indices are unsigned to spare numba's sign checks."""
    edge_count = len(edge_atoms)
    pair_atoms = np.empty((edge_count, 2), np.uint32)
    pair_edges = np.empty(edge_count + 1, np.uint32)
    atom_links = np.zeros(atom_count + 1, np.uint32)
    pairs = 0
    for edge in range(edge_count):
        first, second = edge_atoms[edge, 0], edge_atoms[edge, 1]
        if edge == 0 or first != edge_atoms[edge - 1, 0] or second != edge_atoms[edge - 1, 1]:
            pair_atoms[pairs, 0], pair_atoms[pairs, 1], pair_edges[pairs] = first, second, edge
            atom_links[first + 1] += 1
            atom_links[second + 1] += 1
            pairs += 1
    pair_edges[pairs] = edge_count
    for atom in range(atom_count):
        atom_links[atom + 1] += atom_links[atom]

    link_pair = np.empty(2 * pairs, np.uint32)
    link_sender = np.empty(2 * pairs, np.uint32)
    next_link = atom_links.copy()
    for pair in range(pairs):
        for end in range(2):
            link = next_link[pair_atoms[pair, end]]
            link_pair[link], link_sender[link] = pair, pair_atoms[pair, 1 - end] + end * atom_count
            next_link[pair_atoms[pair, end]] += 1
    return pair_atoms[:pairs], pair_edges[: pairs + 1], atom_links, link_pair, link_sender


@njit(cache=True)
def _spline_weights(lengths: np.ndarray, spacing: float, intervals: int) -> tuple[np.ndarray, np.ndarray]:
    """The uniform cubic B-spline basis at each length."""
    knot = np.empty(len(lengths), np.uint32)
    weights = np.empty((len(lengths), 2, 4), np.float32)
    for edge, length in enumerate(lengths):
        knot[edge] = min(int(length / spacing), intervals - 1)
        t = length / spacing - knot[edge]
        s = 1 - t
        values = (s**3 / 6, t**3 / 2 - t**2 + 2 / 3, s**3 / 2 - s**2 + 2 / 3, t**3 / 6)
        slopes = (-(s**2) / 2, 1.5 * t**2 - 2 * t, 2 * s - 1.5 * s**2, t**2 / 2)
        for k in range(4):
            weights[edge, 0, k], weights[edge, 1, k] = values[k], slopes[k] / spacing
    return knot, weights


@njit(cache=True)
def _harmonics(directions: np.ndarray, lengths: np.ndarray, polynomials: np.ndarray) -> np.ndarray:
    """Each row of `polynomials` is one term: (component, power of x, of y, of z, coefficient)."""
    result = np.zeros((len(lengths), int(polynomials[-1, 0]) + 1, 4), np.float32)
    power = np.ones((3, 5))  # power[axis, k + 1] is the k-th power, so that k - 1 is always in range
    for edge in range(len(lengths)):
        for axis in range(3):
            for k in range(2, 5):
                power[axis, k] = power[axis, k - 1] * directions[edge, axis]
        for term in range(len(polynomials)):
            component, coefficient = int(polynomials[term, 0]), polynomials[term, 4]
            a, b, c = int(polynomials[term, 1]), int(polynomials[term, 2]), int(polynomials[term, 3])
            x, y, z = power[0, a + 1], power[1, b + 1], power[2, c + 1]
            slopes = (a * power[0, a] * y * z, b * x * power[1, b] * z, c * x * y * power[2, c])
            result[edge, component, 0] += coefficient * x * y * z
            for axis in range(3):
                # Moving along the edge leaves its direction alone, so that part of the gradient is removed.
                along = (a + b + c) * x * y * z * directions[edge, axis]
                result[edge, component, axis + 1] += coefficient * (slopes[axis] - along) / lengths[edge]
    return result
