"""Symmetry, through spglib."""

import functools
import os
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import spglib

from made.crystals import geometry
from made.crystals.crystal import Crystal

SYMPREC = 0.01  # Å, as published
NIGGLI_EPSILON = 1e-4  # Å²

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


def operations(crystal: Crystal, symprec: float, mirrors: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """Each one's Cartesian matrix, and the atom to which it takes each atom. `mirrors` allows improper ones."""
    if not (found := _ask(spglib.get_symmetry, crystal, symprec)):
        return None
    is_allowed = (np.linalg.det(found["rotations"]) > 0) | mirrors
    rotations = found["rotations"][is_allowed]
    images = []
    for rotation, translation in zip(rotations, found["translations"][is_allowed], strict=True):
        gaps = (crystal.fractions @ rotation.T + translation)[:, None] - crystal.fractions
        images.append(abs(gaps - gaps.round()).sum(axis=2).argmin(axis=1))
    return crystal.cell.T @ rotations @ np.linalg.inv(crystal.cell.T), np.array(images)


def fractional_operations(crystal: Crystal, symprec: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The rotations and the translations, in the crystal's own axes."""
    found = _ask(spglib.get_symmetry, crystal, symprec)
    return (found["rotations"], found["translations"]) if found else None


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


def space_group_symbol(crystal: Crystal) -> str:
    """Empty when the symmetry cannot be determined."""
    found = _ask(spglib.get_symmetry_dataset, crystal)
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
