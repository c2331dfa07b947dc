"""Symmetry, through spglib."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import spglib

from made.crystals import geometry
from made.crystals.crystal import Crystal

SYMPREC = 0.01  # Å, as published


def space_group(crystal: Crystal) -> int | None:
    """None when it cannot be determined, which is not the same as P1."""
    dataset = _ask(spglib.get_symmetry_dataset, crystal)
    return int(dataset.number) if dataset else None


def orbits(crystal: Crystal) -> np.ndarray:
    """For each site, the number (from 0) of its set of symmetry-equivalent sites."""
    dataset = _ask(spglib.get_symmetry_dataset, crystal)
    return np.unique(dataset.equivalent_atoms, return_inverse=True)[1] if dataset else np.arange(len(crystal))


def primitive(crystal: Crystal) -> Crystal:
    found = _ask(spglib.find_primitive, crystal)
    return Crystal(found[2], found[0], found[1]) if found else crystal


def _ask(function: Callable[..., Any], crystal: Crystal) -> Any:
    if geometry.shortest_distance(crystal.cell, crystal.positions, 10 * SYMPREC) < 10 * SYMPREC:
        return None  # spglib can crash on atoms that share a site
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # it is moving from returning None to raising
        try:
            return function((crystal.cell, crystal.fractions, crystal.numbers), symprec=SYMPREC)
        except getattr(spglib, "SpglibError", ()):
            return None
