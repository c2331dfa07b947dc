"""The compiled screen against pymatgen's matcher."""

import itertools
from collections import Counter

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, make_supercell
from helpers import rattled, textbook
from pymatgen.analysis.structure_matcher import StructureMatcher

from made.crystals import Crystal
from made.crystals.matching import identity
from made.crystals.matching.screen import may_fit, must_fit

MATCHER = StructureMatcher(**identity.TOLERANCES)


def judged(new, old):
    """The matcher's verdict, `may_fit` and `must_fit`, once `matches` is seen to agree with the first."""
    new, old = Crystal.of(new), Crystal.of(old)
    fits = bool(MATCHER.fit(*identity.comparable_pair(new, old), skip_structure_reduction=True))
    cells = identity.sorted_cell(new), identity.sorted_cell(old)
    may = may_fit(*cells)
    assert identity.matches(new, old) is fits
    return fits, may, may and must_fit(*cells)


def random_cell(rng):
    """Skewed, often thinner than the tolerance, with up to three species, and with atoms that may overlap."""
    count = rng.integers(1, 11)
    cell = np.diag(np.exp(rng.uniform(-1, 1, 3))) + rng.normal(0, 0.15, (3, 3))
    cell *= (15 * count / abs(np.linalg.det(cell))) ** (1 / 3)
    return Atoms(rng.choice([8, 13, 28], count), scaled_positions=rng.random((count, 3)), cell=cell, pbc=True)


def disguised(atoms, rng):
    """The same crystal to the matcher: in another basis, order, orientation, handedness, origin and volume."""
    atoms = make_supercell(atoms, np.eye(3, dtype=int) + np.triu(rng.integers(-2, 3, (3, 3)), 1))
    atoms = atoms[rng.permutation(len(atoms))]
    rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0] * rng.choice([-1, 1])
    atoms.set_cell(atoms.cell[:] @ rotation * rng.uniform(0.8, 1.3), scale_atoms=True)
    atoms.positions += rng.normal(0, 5, 3)
    return atoms


def distorted_pair(seed):
    """By amounts on both sides of the matcher's tolerances, or of those of `must_fit`."""
    rng = np.random.default_rng(seed)
    old = random_cell(rng) if seed % 3 else textbook()[rng.integers(6)]
    size = rng.choice([0.05, 1, 1])
    new = rattled(old, size * rng.uniform(0.1, 0.6), size * rng.uniform(0, 0.09), seed)
    return disguised(new, rng), old


@pytest.mark.slow
def test_the_screen_never_contradicts_the_matcher_on_distorted_copies():
    verdicts = Counter(judged(*distorted_pair(seed)) for seed in range(400))
    assert set(verdicts) == {(True, True, True), (True, True, False), (False, True, False), (False, False, False)}
    assert min(verdicts.values()) > 25


@pytest.mark.parametrize("shift", [0.29, 0.31])
def test_two_atoms_may_be_twice_the_tolerance_out_of_step(shift):
    old = Atoms("AlNi", [[0, 0, 0], [1.2, 1.5, 2]], cell=[2.5, 3.3, 4.4], pbc=True)
    new = old.copy()
    new.positions[1, 2] -= 2 * shift * (old.get_volume() / 2) ** (1 / 3)
    assert judged(new, old) == (shift < 0.3, shift < 0.3, False)


def test_atoms_that_share_a_site_are_not_a_sure_match():
    cell = {"cell": [5, 6, 7], "pbc": True}
    old = Atoms("AlNi3", [[0, 0, 0], [2, 1, 1], [2.05, 1, 1], [1, 3, 4]], **cell)
    new = Atoms("AlNi3", [[0, 0, 0], [2, 1, 1], [4, 5, 2], [1, 3, 4]], **cell)
    assert judged(new, old) == (False, True, False)


def test_orderings_of_an_alloy_are_settled_without_the_matcher():
    rng = np.random.default_rng(0)
    orderings = [bulk("Ni", cubic=True) * (2, 2, 1) for _ in range(20)]
    for atoms in orderings:
        atoms.numbers = rng.permutation([13, 28] * 8)
    pairs = [*itertools.combinations(orderings, 2), *((disguised(atoms, rng), atoms) for atoms in orderings)]
    assert set(itertools.starmap(judged, pairs)) == {(True, True, True), (False, False, False)}
