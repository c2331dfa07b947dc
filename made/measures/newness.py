"""Whether a discovery is more than other atoms on a known framework, or on a template."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from pymatgen.analysis.structure_matcher import StructureMatcher

from made.crystals import identity
from made.crystals.crystal import Crystal
from made.measures.diversity import average_minimum_distances
from made.templates import predictor
from made.templates.shelves import Source, template_of

NEIGHBOURS = 24
LIKE_DISTANCES = 0.2  # of (volume per atom)^(1/3): frameworks whose neighbours differ by more are not compared
FRAMEWORKS_COMPARED, TEMPLATES_COMPARED, TEMPLATES_SEEN = 4, 3, 2000

_SUPERCELL_MATCHER = StructureMatcher(**identity.TOLERANCES, primitive_cell=False, attempt_supercell=True)


def is_new_framework(crystal: Crystal, known: Sequence[Crystal]) -> bool:
    """With species ignored, it is no known crystal, nor a supercell of one. Only the likeliest few are compared."""
    bare, (frameworks, shapes) = _bare(crystal), _frameworks(tuple(known))
    gaps = np.abs(shapes - _shape(crystal)).max(axis=1)
    near = (frameworks[index] for index in np.argsort(gaps, kind="stable") if gaps[index] < LIKE_DISTANCES)
    pairs = filter(None, (identity.comparable_pair(bare, framework) for framework in near))
    commensurate = (pair for pair in pairs if not len(pair[0]) % len(pair[1]))
    try:
        compared = itertools.islice(commensurate, FRAMEWORKS_COMPARED)
        return not any(_SUPERCELL_MATCHER.fit(*pair, skip_structure_reduction=True) for pair in compared)
    except Exception:
        return False  # as in scoring, a cell too odd to compare is not new


def is_new_type(crystal: Crystal, templates: Source) -> bool:
    """No substitution of its elements into a template is this structure."""
    if not (pair := identity.comparable_pair(crystal, crystal)):
        return False
    primitive = Crystal.of(pair[0])
    own = template_of("", primitive, np.unique(primitive.numbers, return_inverse=True)[1])
    profile = predictor.profile(predictor.Substitution(own, own.elements, 0))
    substitutions = list(itertools.islice(predictor.cheapest(templates, primitive.amounts, True), TEMPLATES_SEEN))
    substitutions.sort(key=lambda each: predictor.distance(predictor.profile(each), profile))
    return not any(identity.matches(primitive, each.crystal) for each in substitutions[:TEMPLATES_COMPARED])


@functools.lru_cache(maxsize=8)
def _frameworks(known: tuple[Crystal, ...]) -> tuple[list[Crystal], np.ndarray]:
    """One of each shape, the smallest cell: a known set fills the same few frameworks over and over."""
    by_shape: dict[bytes, Crystal] = {}
    for crystal in sorted(known, key=len):
        by_shape.setdefault(np.rint(_shape(crystal) / 0.03).tobytes(), crystal)
    return list(map(_bare, by_shape.values())), np.array(list(map(_shape, by_shape.values())))


def _shape(crystal: Crystal) -> np.ndarray:
    return average_minimum_distances(crystal)[:NEIGHBOURS] / crystal.volume_per_atom ** (1 / 3)


def _bare(crystal: Crystal) -> Crystal:
    return Crystal(np.ones(len(crystal), int), crystal.cell, crystal.fractions)
