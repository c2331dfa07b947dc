"""Whether a crystal's atoms sit where those of a known one do, whatever their species."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from made.crystals import geometry, identity
from made.crystals.crystal import Crystal

AMD_NEIGHBOURS, SHAPE_NEIGHBOURS = 100, 24
LIKE_DISTANCES = 0.2  # of (volume per atom)^(1/3): frameworks whose neighbours differ by more are not compared
FRAMEWORKS_COMPARED = 4


def is_new_framework(crystal: Crystal, known: Sequence[Crystal], most: int | None = FRAMEWORKS_COMPARED) -> bool:
    """With species ignored, it is no known crystal, nor a supercell of one. Only the likeliest `most` are compared."""
    bare, (frameworks, shapes) = _bare(crystal), _frameworks(tuple(known))
    gaps = np.abs(shapes - _shape(crystal)).max(axis=1)
    near = (frameworks[i] for i in np.argsort(gaps, kind="stable") if gaps[i] < LIKE_DISTANCES or most is None)
    pairs = filter(None, (identity.comparable_pair(bare, framework) for framework in near))
    commensurate = (pair for pair in pairs if not len(pair[0]) % len(pair[1]))
    try:
        compared = itertools.islice(commensurate, most)
        return not any(_supercell_matcher().fit(*pair, skip_structure_reduction=True) for pair in compared)
    except Exception:
        return False  # as in scoring, a cell too odd to compare is not new


@functools.lru_cache(maxsize=4096)
def average_minimum_distances(crystal: Crystal) -> np.ndarray:
    """The mean distance (Å) from an atom to its k-th neighbour."""
    even_spread = (3 * AMD_NEIGHBOURS * crystal.volume_per_atom / (4 * np.pi)) ** (1 / 3)
    cutoff = min(even_spread, AMD_NEIGHBOURS * geometry.shortest_translation(crystal.cell))
    while True:
        atoms, _, lengths = geometry.neighbours(crystal.cell, crystal.positions, cutoff)
        owners, lengths = atoms.ravel(), np.repeat(lengths, 2)
        if np.bincount(owners, minlength=len(crystal)).min() >= AMD_NEIGHBOURS:
            return np.mean([np.sort(lengths[owners == atom])[:AMD_NEIGHBOURS] for atom in range(len(crystal))], axis=0)
        cutoff *= 1.2


@functools.cache
def _supercell_matcher() -> Any:
    from pymatgen.analysis.structure_matcher import StructureMatcher

    return StructureMatcher(**identity.TOLERANCES, primitive_cell=False, attempt_supercell=True)


@functools.lru_cache(maxsize=8)
def _frameworks(known: tuple[Crystal, ...]) -> tuple[list[Crystal], np.ndarray]:
    """One of each shape, the smallest cell: a known set fills the same few frameworks over and over."""
    by_shape: dict[bytes, Crystal] = {}
    for crystal in sorted(known, key=len):
        by_shape.setdefault(np.rint(_shape(crystal) / 0.03).tobytes(), crystal)
    return list(map(_bare, by_shape.values())), np.array(list(map(_shape, by_shape.values())))


def _shape(crystal: Crystal) -> np.ndarray:
    return average_minimum_distances(crystal)[:SHAPE_NEIGHBOURS] / crystal.volume_per_atom ** (1 / 3)


def _bare(crystal: Crystal) -> Crystal:
    return Crystal(np.ones(len(crystal), int), crystal.cell, crystal.fractions)
