"""Distances in periodic cells, quick enough to check at every step of a relaxation. Lengths are in Å."""

import numpy as np
from ase.data import covalent_radii
from numba import njit


def volume(cell: np.ndarray) -> float:
    return abs(float(np.linalg.det(cell)))


@njit(cache=True)
def _dot(u: np.ndarray, v: np.ndarray) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@njit(cache=True)
def reduced_cell(cell: np.ndarray) -> np.ndarray:
    """The same lattice in its shortest basis (Minkowski reduction), however skewed it was given."""
    basis = cell.copy()
    shortened = True
    while shortened:
        shortened = False
        for axis in range(3):
            own, u, v = basis[axis], basis[axis - 1], basis[axis - 2]
            along_u, along_v = np.rint(_dot(own, u) / _dot(u, u)), np.rint(_dot(own, v) / _dot(v, v))
            for p, q in ((along_u, 0.0), (0.0, along_v), (1.0, 1.0), (1.0, -1.0), (-1.0, 1.0), (-1.0, -1.0)):
                squared = 0.0
                for k in range(3):
                    squared += (own[k] - p * u[k] - q * v[k]) ** 2
                if 0 < squared < _dot(own, own) * (1 - 1e-9):
                    for k in range(3):
                        own[k] -= p * u[k] + q * v[k]
                    shortened = True
    return basis


def shortest_translation(cell: np.ndarray) -> float:
    """The distance from any atom to its own nearest image."""
    return float(np.linalg.norm(reduced_cell(np.array(cell)), axis=1).min())


def neighbours(cell: np.ndarray, positions: np.ndarray, cutoff: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Atoms (i, j), vector from i to an image of j, and length, of every contact shorter than `cutoff`.

    Each contact appears in one direction, sorted by i and then j >= i. The work grows with the number of
    contacts, so callers bound `shortest_translation` first.
    """
    basis = reduced_cell(np.array(cell))
    inverse = np.linalg.inv(basis)
    reach = cutoff * np.sqrt((inverse * inverse).sum(axis=0))
    fractions, capacity = positions @ inverse, 64 * len(positions)
    while True:
        atoms, vectors = np.empty((capacity, 2), np.int64), np.empty((capacity, 3))
        count = _scan(basis, fractions, reach, float(cutoff), atoms, vectors)
        if count <= capacity:
            return atoms[:count], vectors[:count], np.sqrt((vectors[:count] ** 2).sum(axis=1))
        capacity = count


@njit(cache=True)
def _scan(
    basis: np.ndarray, fractions: np.ndarray, reach: np.ndarray, cutoff: float, atoms: np.ndarray, vectors: np.ndarray
) -> int:
    """Fill the outputs as far as they go, and return how many contacts there are."""
    count = 0
    for i in range(len(fractions)):
        for j in range(i, len(fractions)):
            u = fractions[j, 0] - fractions[i, 0]
            v = fractions[j, 1] - fractions[i, 1]
            w = fractions[j, 2] - fractions[i, 2]
            for a in range(int(np.ceil(-reach[0] - u)), int(np.floor(reach[0] - u)) + 1):
                for b in range(int(np.ceil(-reach[1] - v)), int(np.floor(reach[1] - v)) + 1):
                    for c in range(int(np.ceil(-reach[2] - w)), int(np.floor(reach[2] - w)) + 1):
                        if i == j and (a, b, c) <= (0, 0, 0):
                            continue
                        x = (u + a) * basis[0, 0] + (v + b) * basis[1, 0] + (w + c) * basis[2, 0]
                        y = (u + a) * basis[0, 1] + (v + b) * basis[1, 1] + (w + c) * basis[2, 1]
                        z = (u + a) * basis[0, 2] + (v + b) * basis[1, 2] + (w + c) * basis[2, 2]
                        if x * x + y * y + z * z < cutoff * cutoff:
                            if count < len(atoms):
                                atoms[count, 0], atoms[count, 1] = i, j
                                vectors[count, 0], vectors[count, 1], vectors[count, 2] = x, y, z
                            count += 1
    return count


def shortest_distance(cell: np.ndarray, positions: np.ndarray, limit: float) -> float:
    """The shortest distance between atoms, images included, or `limit` if none is shorter."""
    limit = min(limit, shortest_translation(cell))
    return float(neighbours(cell, positions, limit)[2].min(initial=limit))


def contact_ratios(numbers: np.ndarray, cell: np.ndarray, positions: np.ndarray, limit: float) -> np.ndarray:
    """For each atom, its tightest contact as a share of the two covalent radii, or `limit` if none is tighter."""
    radii = covalent_radii[numbers]
    # An atom's own image bounds its ratio, which keeps the search short in a flattened cell.
    ratios = np.minimum(limit, shortest_translation(cell) / (2 * radii))
    atoms, _, lengths = neighbours(cell, positions, float((ratios * (radii + radii.max())).max()))
    np.minimum.at(ratios, atoms.ravel(), np.repeat(lengths / radii[atoms].sum(axis=1), 2))
    return ratios
