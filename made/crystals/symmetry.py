"""Space groups and standard cells, through spglib; and a far quicker search for the operations alone."""

import functools
import itertools
import os
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import spglib
from numba import njit

from made._utils.system_caches import system_cache
from made.crystals import geometry
from made.crystals.crystal import Crystal

SYMPREC = 0.01  # Å, as published
NIGGLI_EPSILON = 1e-4  # Å²
# A rotation takes a reduced basis to three of these vectors. The basis itself comes first.
_STEPS = np.vstack([np.eye(3), [s for s in itertools.product([-1, 0, 1], repeat=3) if min(s) < 0 or sum(s) > 1]])
_COLUMN_WEIGHTS = 7.0 ** np.arange(3)  # a product of two rotations has entries from -3 to 3
_ROW_WEIGHTS = _COLUMN_WEIGHTS**3

os.environ.setdefault("SPGLIB_WARNING", "OFF")  # or its C code prints every attempt that it retries


class Sites(NamedTuple):
    space_group: int
    letters: list[str]  # each site's Wyckoff letter
    orbits: np.ndarray  # the number (from 0) of each site's set of symmetry-equivalent sites


def sites(crystal: Crystal, symprec: float = SYMPREC) -> Sites | None:
    """None when the symmetry cannot be determined, which is not the same as P1."""
    found = _ask(spglib.get_symmetry_dataset, crystal, symprec)
    if not found:
        return None
    return Sites(int(found.number), list(found.wyckoffs), np.unique(found.equivalent_atoms, return_inverse=True)[1])


def space_group(crystal: Crystal, symprec: float = SYMPREC) -> int | None:
    found = sites(crystal, symprec)
    return found.space_group if found else None


def orbits(crystal: Crystal) -> np.ndarray:
    found = sites(crystal)
    return found.orbits if found else np.arange(len(crystal))


@system_cache(maxsize=4096)
def distinct_sites(crystal: Crystal) -> int:
    """How many sets of equivalent sites it has."""
    found = operations(crystal, SYMPREC, mirrors=True)
    return len(set(found[1].min(axis=0).tolist())) if found else len(crystal)


def operations(crystal: Crystal, symprec: float, mirrors: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """Each one's Cartesian matrix, and the atom to which it takes each atom. `mirrors` allows improper ones.

    They form a group, pure translations included. None if two atoms share a site.
    """
    basis = geometry.reduced_cell(np.array(crystal.cell))
    reciprocal = geometry.inverse(basis)
    fractions = crystal.positions @ reciprocal
    numbers = np.array(crystal.numbers)
    pinned = int(np.bincount(numbers)[numbers].argmin())  # an atom of the rarest element has the fewest places to go
    vectors = _STEPS @ basis
    while True:
        rotations = _lattice_rotations(_STEPS, vectors @ vectors.T, symprec, mirrors)
        kinds, images = _operations(rotations, basis, fractions, numbers, pinned, symprec)
        if not len(kinds):
            return None
        if len(kinds) == 1 or _is_group(rotations[kinds], images, pinned):
            return (reciprocal @ rotations[kinds] @ basis).transpose(0, 2, 1).copy(), images
        symprec *= 0.8  # some only just hold, and their products just fail


def fractional_operations(crystal: Crystal, symprec: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The rotations and the translations, in the crystal's own axes."""
    if not (found := operations(crystal, symprec, mirrors=True)):
        return None
    rotations = np.rint(np.linalg.inv(crystal.cell.T) @ found[0] @ crystal.cell.T)
    return rotations, (crystal.fractions[found[1][:, 0]] - rotations @ crystal.fractions[0]) % 1


@njit(cache=True)
def _lattice_rotations(steps: np.ndarray, dots: np.ndarray, symprec: float, mirrors: bool) -> np.ndarray:
    """Those that keep the basis's lengths and angles, as matrices whose row k is the image of vector k.

    `steps` are the lattice vectors to try, the basis first, and `dots` their scalar products in Å².
    """
    a, b, c = symprec * np.sqrt(dots[0, 0]), symprec * np.sqrt(dots[1, 1]), symprec * np.sqrt(dots[2, 2])
    found = np.empty((48, 3, 3))
    count = 0
    for p in range(len(steps)):
        for q in range(len(steps)):
            if max(abs(dots[p, p] - dots[0, 0]) - 2 * a, abs(dots[q, q] - dots[1, 1]) - 2 * b) > 0:
                continue
            for r in range(len(steps)):
                excess = max(abs(dots[r, r] - dots[2, 2]) - 2 * c, abs(dots[p, q] - dots[0, 1]) - a - b)
                excess = max(excess, abs(dots[p, r] - dots[0, 2]) - a - c)
                if max(excess, abs(dots[q, r] - dots[1, 2]) - b - c) > 0 or count == len(found):
                    continue
                determinant = 0.0
                for k in range(3):
                    determinant += steps[p, k] * (steps[q, k - 2] * steps[r, k - 1] - steps[q, k - 1] * steps[r, k - 2])
                    found[count, 0, k] = steps[p, k]
                    found[count, 1, k] = steps[q, k]
                    found[count, 2, k] = steps[r, k]
                if determinant == 1 or (mirrors and determinant == -1):
                    count += 1
    return found[:count]


@njit(cache=True)
def _operations(
    rotations: np.ndarray, basis: np.ndarray, fractions: np.ndarray, numbers: np.ndarray, pinned: int, symprec: float
) -> tuple[np.ndarray, np.ndarray]:
    """Tries each rotation with each shift that takes the pinned atom to one of its element.

    Returns, for those that take every atom to its own site, the rotation's index and the atoms' images.
    """
    atoms = len(numbers)
    kinds = np.empty(len(rotations) * atoms, np.int64)
    images = np.empty((len(kinds), atoms), np.int64)
    count = 0
    for kind in range(len(rotations)):
        turned = geometry.product(fractions, rotations[kind])
        for target in range(atoms):
            is_kept = numbers[target] == numbers[pinned]
            for i in range(atoms if is_kept else 0):
                matches = 0
                for j in range(atoms):
                    if numbers[j] == numbers[i]:
                        x = y = z = 0.0
                        for k in range(3):
                            gap = turned[i, k] - turned[pinned, k] + fractions[target, k] - fractions[j, k]
                            gap -= np.rint(gap)
                            x += gap * basis[k, 0]
                            y += gap * basis[k, 1]
                            z += gap * basis[k, 2]
                        if x * x + y * y + z * z <= symprec * symprec:
                            images[count, i] = j
                            matches += 1
                if matches != 1:
                    is_kept = False
                    break
            if is_kept:
                kinds[count] = kind
                count += 1
    return kinds[:count], images[:count]


def _is_group(rotations: np.ndarray, images: np.ndarray, pinned: int) -> bool:
    """An operation is known by its rotation, here as one number, and by where it takes one atom."""
    left = _ROW_WEIGHTS @ rotations
    right = rotations @ _COLUMN_WEIGHTS
    codes = left @ _COLUMN_WEIGHTS
    # One operation for each rotation, and the pure translations, generate all the rest.
    chosen = codes == _ROW_WEIGHTS @ _COLUMN_WEIGHTS
    chosen[1:] |= codes[1:] != codes[:-1]
    products = right @ left[chosen].T * images.shape[1] + images[:, images[chosen, pinned]]
    return set(products.ravel().tolist()) <= set((codes * images.shape[1] + images[:, pinned]).tolist())


@functools.cache
def group_operations(space_group: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The rotations and translations of its first setting, and how many primitive cells that one holds."""
    hall = next(hall for hall in range(1, 531) if _group_of_setting(hall) == space_group)
    found = _quietly(spglib.get_symmetry_from_database, hall)
    return found["rotations"], found["translations"], int((found["rotations"] == np.eye(3)).all(axis=(1, 2)).sum())


@functools.cache
def _group_of_setting(hall_number: int) -> int:
    return _quietly(spglib.get_spacegroup_type, hall_number).number


def primitive(crystal: Crystal) -> Crystal:
    found = _ask(spglib.find_primitive, crystal)
    return Crystal(found[2], found[0], found[1]) if found else crystal


def symmetrised(crystal: Crystal, conventional: bool = False, symprec: float = SYMPREC) -> Crystal:
    """The standard primitive or conventional cell, with the symmetry that holds within `symprec` made exact."""
    found = _ask(functools.partial(spglib.standardize_cell, to_primitive=not conventional), crystal, symprec)
    return Crystal(found[2], found[0], found[1]) if found else crystal


def space_group_symbol(crystal: Crystal, symprec: float = SYMPREC) -> str:
    """Empty when the symmetry cannot be determined."""
    found = _ask(spglib.get_symmetry_dataset, crystal, symprec)
    return found.international if found else ""


def niggli(crystal: Crystal) -> Crystal:
    """The same crystal in its Niggli cell, whose angles all lie between 60° and 120°."""
    basis = geometry.reduced_cell(np.array(crystal.cell))
    reduced = _quietly(spglib.niggli_reduce, basis, eps=NIGGLI_EPSILON)
    basis = basis if reduced is None else reduced
    return Crystal.from_positions(crystal.numbers, basis * np.sign(np.linalg.det(basis)), crystal.positions)


def _ask(function: Callable[..., Any], crystal: Crystal, symprec: float = SYMPREC) -> Any:
    if geometry.shortest_distance(crystal.cell, crystal.positions, 10 * SYMPREC) < 10 * SYMPREC:
        return None  # spglib can crash on atoms that share a site
    return _quietly(function, (crystal.cell, crystal.fractions, crystal.numbers), symprec=symprec)


def _quietly(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # it is moving from returning None to raising
        try:
            return function(*arguments, **keywords)
        except getattr(spglib, "SpglibError", ()):
            return None
