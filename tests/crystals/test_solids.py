"""What counts as a three-dimensional solid."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import bcc100, bulk, fcc111, graphene, make_supercell, mx2
from ase.geometry.dimensionality import rank_determination
from ase.geometry.dimensionality.disjoint_set import DisjointSet
from ase.neighborlist import neighbor_list
from ase.spacegroup import crystal
from helpers import SHARED_STRUCTURES, cube, sample_frames, textbook

from made.crystals import Crystal, solids, why_not_solid


def periodic(atoms, height=None):
    atoms.pbc = True
    if height:
        atoms.cell[2] = (0, 0, height)
    return atoms


def graphite(spacing):
    return crystal(
        "CC", [(0, 0, 0.25), (1 / 3, 2 / 3, 0.25)], spacegroup=194, cellpar=[2.46, 2.46, 2 * spacing, 90, 90, 120]
    )


SOLIDS = {
    "caesium": bulk("Cs", "bcc", a=6.3),
    "rubidium": bulk("Rb", "bcc", a=5.7),
    "xenon without dispersion": bulk("Xe", "fcc", a=7.0),
    "radium, which is in no table": bulk("Ra", "bcc", a=5.15),
    "graphite": graphite(3.35),
    "graphite without dispersion": graphite(4.4),
    "MoS2 without dispersion": periodic(mx2(), 7.4),
    "dry ice": crystal("CO", [(0, 0, 0), (0.1185,) * 3], spacegroup=205, cellpar=[5.62] * 3 + [90] * 3),
    "hydrogen": crystal("H", [(0.04,) * 3], spacegroup=205, cellpar=[5.34] * 3 + [90] * 3),
    "iodine": crystal("I", [(0, 0.154, 0.117)], spacegroup=64, cellpar=[7.27, 4.79, 9.79, 90, 90, 90]),
}
NOT_SOLIDS = {
    "dilute gas": (bulk("CsRb", "cesiumchloride", a=8.2), "atoms or clusters"),
    "cluster": (cube("Cs2Rb2", 14, [[0, 0, 0], [3.5, 3.5, 0], [3.5, 0, 3.5], [0, 3.5, 3.5]]), "atoms or clusters"),
    "wire": (Atoms("CsRb", [[0, 0, 0], [5, 0, 0]], cell=[10, 7.5, 7.5], pbc=True), "chains"),
    "wires that cross without touching": (
        cube("Cs3Rb3", 15, [[x, 0, 0] for x in (0, 5, 10)] + [[0, y, 7.5] for y in (0, 5, 10)]),
        "chains",
    ),
    "caesium slab": (periodic(bcc100("Cs", (1, 1, 20), a=6.1, vacuum=3.5)), "layers"),
    "aluminium slab": (periodic(fcc111("Al", (1, 1, 20), vacuum=2.5)), "layers"),
    "graphene": (periodic(graphene(), 6), "layers"),
    "diamond net": (bulk("CsRb", "zincblende", a=11.5), "too sparse"),
    "net of chains": (cube("CsRb3", 10, [[0, 0, 0], [5, 0, 0], [0, 5, 0], [0, 0, 5]]), "too sparse"),
    "stretched bcc": (bulk("CsRb", "cesiumchloride", a=7.2), "too sparse"),
}


@pytest.mark.parametrize("name", SOLIDS)
def test_open_layered_and_molecular_crystals_are_solids(name):
    assert why_not_solid(Crystal.of(SOLIDS[name])) == ""


def test_textbook_crystals_are_solids():
    assert not any(why_not_solid(Crystal.of(atoms)) for atoms in textbook())


@pytest.mark.parametrize("name", NOT_SOLIDS)
def test_the_reason_names_what_it_is_in_any_cell(name):
    atoms, reason = NOT_SOLIDS[name]
    skewed = make_supercell(atoms, [[1, 3, 0], [0, 2, 1], [0, 0, 1]])
    skewed.positions[0] += 4 * skewed.cell[1]
    assert reason in why_not_solid(Crystal.of(atoms))
    assert why_not_solid(Crystal.of(skewed)) == why_not_solid(Crystal.of(atoms))


def ase_dimensionality(atoms):
    reach = solids.contact_radii()[atoms.numbers] + solids.CONTACT_MARGIN / 2
    bonds = [(i, j, tuple(shift)) for i, j, shift in zip(*neighbor_list("ijS", atoms, list(reach)), strict=True)]
    graph = DisjointSet(len(atoms))
    adjacency = rank_determination.build_adjacency_list(graph.find_all(), bonds)
    return max(rank_determination.traverse_component_graphs(adjacency)[1].values())


def test_dimensionality_agrees_with_ase():
    rng = np.random.default_rng(0)
    found = []
    for _ in range(100):
        count = rng.integers(1, 7)
        cell = (np.diag(rng.uniform(0.6, 1.4, 3)) + rng.normal(0, 0.1, (3, 3))) * 4.6 * count ** (1 / 3)
        atoms = Atoms(rng.choice([1, 8, 13, 28, 55], count), scaled_positions=rng.random((count, 3)), cell=cell)
        found.append(solids.dimensionality(Crystal.of(periodic(atoms))))
        assert found[-1] == ase_dimensionality(atoms)
    assert np.bincount(found, minlength=4).min() > 5


@pytest.mark.skipif(not SHARED_STRUCTURES.exists(), reason="needs Materials Project's structures")
def test_every_elements_ground_state_is_a_solid():
    frames = sample_frames(SHARED_STRUCTURES.with_name("mp-elements.extxyz.gz"), 91)
    assert not any(why_not_solid(Crystal.of(atoms)) for atoms in frames)
