"""The public edits: what each changes, and what it keeps."""

import numpy as np
import pytest
from ase.build import bulk
from ase.spacegroup import crystal as from_space_group
from helpers import b1, b2, l12, textbook
from hypothesis import given, settings
from hypothesis import strategies as st

import made
from made.crystals import Crystal, geometry, symmetry
from made.crystals.matching import matches
from made.policies.parts import edits

PEROVSKITE = Crystal.of(from_space_group("SrTiO", [(0, 0, 0), (0.5,) * 3, (0.5, 0.5, 0)], spacegroup=221, cellpar=3.9))


def test_sets_of_sites_are_substituted_emptied_and_filled():
    fcc, rng = Crystal.of(bulk("Ni", cubic=True)), np.random.default_rng(0)
    ordered = edits.substitute(fcc, [0], "Al")
    assert matches(ordered, Crystal.of(l12())) and ordered.volume_per_atom > fcc.volume_per_atom
    assert list(map(list, edits.equivalent_sites(ordered))) == [[0], [1, 2, 3]]
    assert symmetry.space_group(edits.remove(PEROVSKITE, "Sr")) == 221
    assert matches(edits.fill_hole(Crystal.of(bulk("Ni")), "Al", rng), Crystal.of(b1()))


@pytest.mark.parametrize("sites", ["Na", "Xx", [5], [-1], [], [0.5], [0, 1, 2, 3, 4]])
def test_sites_that_make_no_sense_are_refused(sites):
    with pytest.raises(made.MadeError):
        edits.remove(PEROVSKITE, sites)


def test_subgroups_of_a_perovskite_keep_some_symmetry_and_lead_back_to_it():
    rng = np.random.default_rng(0)
    children = [edits.to_subgroup(PEROVSKITE, 20, rng) for _ in range(30)]
    groups = [symmetry.space_group(child, 1e-4) for child in children]
    assert len(set(groups)) > 8 and np.mean(np.array(groups) > 2) > 0.6
    for _ in range(4):  # each step goes only to the nearest
        children = [edits.to_supergroup(child) or child for child in children]
    assert np.mean([symmetry.space_group(child) == 221 for child in children]) > 0.8
    assert edits.to_supergroup(PEROVSKITE) is None


def test_crossing_a_perovskite_with_rock_salt_gives_a_ruddlesden_popper_phase():
    rng, salt = np.random.default_rng(0), Crystal.of(b1("SrO", 5.2))
    children = filter(None, (edits.cross(PEROVSKITE, salt, 14, rng) for _ in range(300)))
    assert ("O4Sr2Ti", 139) in ((each.reduced_formula, symmetry.space_group(each, 0.1)) for each in children)


def test_crossing_two_caesium_chloride_crystals_keeps_their_lattice():
    rng = np.random.default_rng(0)
    for child in filter(None, (edits.cross(Crystal.of(b2()), Crystal.of(b2("AlCo")), 12, rng) for _ in range(20))):
        assert matches(Crystal(np.full(len(child), 26), child.cell, child.fractions), Crystal.of(bulk("Fe")))


@settings(max_examples=20)
@given(st.integers(0, 5), st.integers(0, 5), st.integers(0, 2**32))
def test_a_child_fits_the_limit_and_has_no_atoms_on_top_of_each_other(first, second, seed):
    parent, other, rng = Crystal.of(textbook()[first]), Crystal.of(textbook()[second]), np.random.default_rng(seed)
    for child in filter(None, [edits.cross(parent, other, 16, rng), edits.to_subgroup(parent, 16, rng)]):
        assert len(child) <= 16 and geometry.shortest_distance(child.cell, child.positions, 2) > 1.2
