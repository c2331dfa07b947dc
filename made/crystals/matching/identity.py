"""Whether two cells are the same material: pymatgen's StructureMatcher at the published tolerances."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from made._utils.system_caches import system_cache
from made.crystals import geometry
from made.crystals.crystal import Crystal
from made.crystals.matching.screen import TOLERANCES, SortedCell, may_fit, must_fit

# Beyond these the matcher can run for minutes or exhaust memory, so it is not asked.
MAX_ATOMS = 400
MAX_ELONGATION = 5000.0  # longest lattice vector cubed, over the volume: a 3 x 3 x 212 Å needle

Matcher = Callable[[Crystal, Crystal], bool | None]


@system_cache(maxsize=200_000)
def matches(new: Crystal, old: Crystal) -> bool | None:
    """`StructureMatcher.fit(new, old)`, always in that order; None if the two cannot be compared."""
    if new.reduced_formula != old.reduced_formula:
        return False
    if new == old:
        return True
    if not (new_cell := sorted_cell(new)) or not (old_cell := sorted_cell(old)):
        return None
    if not may_fit(new_cell, old_cell):
        return False
    if must_fit(new_cell, old_cell):
        return True
    try:
        return bool(_matcher().fit(primitive(new), primitive(old), skip_structure_reduction=True))
    except Exception:
        return None


def comparable_pair(first: Crystal, second: Crystal) -> tuple[Any, Any] | None:
    """Both as primitive pymatgen structures, which are shared and must not be altered; None if either is too large."""
    pair = primitive(first), primitive(second)
    return None if pair[0] is None or pair[1] is None else pair


class Catalogue:
    """Crystals to check newcomers against. Matching is not transitive, so the order of arrival matters."""

    def __init__(
        self, crystals: Iterable[Crystal] = (), doubt_is_match: bool = True, matcher: Matcher = matches
    ) -> None:
        self._matcher = matcher
        self._by_formula: defaultdict[str, list[Crystal]] = defaultdict(list)
        self._match = {True, None} if doubt_is_match else {True}
        for crystal in crystals:
            self.add(crystal)

    def add(self, crystal: Crystal) -> None:
        self._by_formula[crystal.reduced_formula].append(crystal)

    def add_if_new(self, crystal: Crystal) -> bool:
        is_new = crystal not in self
        if is_new:
            self.add(crystal)
        return is_new

    def __contains__(self, crystal: Crystal) -> bool:
        return any(
            self._matcher(crystal, old) in self._match for old in self._by_formula.get(crystal.reduced_formula, ())
        )


@functools.cache
def _matcher() -> Any:
    from pymatgen.analysis.structure_matcher import StructureMatcher  # slow, and a first query seldom needs it

    return StructureMatcher(**TOLERANCES)


@system_cache(maxsize=8192)
def primitive(crystal: Crystal) -> Any:
    """The reduction that `fit` would repeat on every call; None if it is out of reach."""
    basis = geometry.reduced_cell(np.array(crystal.cell))
    if len(crystal) > MAX_ATOMS or np.linalg.norm(basis, axis=1).max() ** 3 > MAX_ELONGATION * geometry.volume(basis):
        return None
    try:
        # Starting from the short basis spares pymatgen's reduction a search that explodes on skewed cells.
        structure = Crystal.from_positions(crystal.numbers, basis, crystal.positions).structure
        return structure.get_reduced_structure().get_primitive_structure()
    except Exception:
        return None


@system_cache(maxsize=8192)
def sorted_cell(crystal: Crystal) -> SortedCell | None:
    """The primitive cell as the screen takes it; None if it is out of reach."""
    structure = primitive(crystal)
    return None if structure is None else SortedCell.of(structure)
