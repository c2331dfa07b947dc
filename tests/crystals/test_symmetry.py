"""The compiled search for symmetry operations, held to spglib."""

import numpy as np
import pytest
import spglib
from ase.build import bulk

from made.crystals import Crystal, aflow_prototypes, edits, symmetry

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def as_set(crystal, rotations, translations):
    """Each operation as its rotation, and the atom to which it takes each atom."""
    moved = crystal.fractions @ rotations.swapaxes(1, 2) + translations[:, None]
    gaps = moved[:, :, None] - crystal.fractions
    images = abs(gaps - gaps.round()).sum(axis=3).argmin(axis=2)
    return {tuple(row) for row in np.hstack([np.rint(rotations).astype(int).reshape(-1, 9), images]).tolist()}


def in_another_cell(crystal, rng):
    host = edits.supercell(crystal, 24, rng)
    skew = np.eye(3) + np.triu(rng.integers(-2, 3, (3, 3)), 1)
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    return Crystal.from_positions(host.numbers, skew @ host.cell @ turn, (host.positions + rng.random(3)) @ turn)


@pytest.mark.parametrize(("symprec", "noise"), [(1e-5, 0), (0.05, 1e-4)])
def test_the_operations_are_spglibs_for_every_prototype_in_any_cell(symprec, noise):
    rng = np.random.default_rng(0)
    disagreements = 0
    crystals = [
        symmetry.symmetrised(each.crystal, symprec=0.1) for each in aflow_prototypes()[::3] if len(each.crystal) <= 24
    ]
    for crystal in crystals:
        crystal = edits.shake(in_another_cell(crystal, rng), noise, rng)
        expected = spglib.get_symmetry((crystal.cell, crystal.fractions, crystal.numbers), symprec)
        found = as_set(crystal, *symmetry.fractional_operations(crystal, symprec))
        disagreements += found != as_set(crystal, expected["rotations"], expected["translations"])
    assert len(crystals) > 80 and disagreements == 0


def test_the_matrices_take_each_atom_to_its_image_and_mirrors_can_be_left_out():
    crystal = in_another_cell(Crystal.of(bulk("ZnO", "wurtzite", a=3.25, c=5.2)), np.random.default_rng(1))
    matrices, images = symmetry.operations(crystal, 1e-5, mirrors=True)
    assert np.allclose(matrices @ matrices.swapaxes(1, 2), np.eye(3))
    gaps = (crystal.positions[images] - crystal.positions @ matrices.swapaxes(1, 2)) @ np.linalg.inv(crystal.cell)
    gaps -= gaps[:, :1]
    assert np.allclose(gaps, gaps.round())
    proper = symmetry.operations(crystal, 1e-5, mirrors=False)[0]
    assert np.allclose(proper, matrices[np.linalg.det(matrices) > 0]) and 2 * len(proper) == len(matrices)


def test_operations_that_only_just_hold_still_form_a_group():
    rng = np.random.default_rng(0)
    sizes = set()
    for _ in range(40):
        crystal = edits.shake(Crystal.of(bulk("NaCl", "rocksalt", a=5.6, cubic=True)), rng.uniform(0.005, 0.02), rng)
        matrices, images = symmetry.operations(crystal, 0.05, mirrors=True)
        found = {(*np.rint(m).flat, *image) for m, image in zip(matrices, images, strict=True)}
        g = rng.integers(len(images))
        assert {(*np.rint(matrices[g] @ m).flat, *images[g][i]) for m, i in zip(matrices, images, strict=True)} == found
        sizes.add(len(found))
    assert {1, 192} < sizes


def test_atoms_that_share_a_site_have_no_operations():
    assert symmetry.operations(Crystal([13, 13], 4 * np.eye(3), np.zeros((2, 3))), 1e-5, mirrors=True) is None
