"""The phonon check, on crystals whose stability is well known and against phonopy on SevenNet's own calculator."""

import itertools
import json

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from helpers import Stub
from phonopy import Phonopy
from phonopy.structure.atoms import PhonopyAtoms

import made
from made.crystals import Crystal, symmetry
from made.oracles.potentials.sevennet import stock_calculator
from made.shortlists.dynamics import Descent, descend, relax_tightly, tightened
from made.shortlists.phonons import Mode, Phonons, along_modes, supercell_for

slow = pytest.mark.slow

SALT = bulk("NaCl", "rocksalt", a=5.64)
CUBIC_SITES = [(0, 0, 0), (0.5, 0.5, 0.5), (0.5, 0.5, 0), (0.5, 0, 0.5), (0, 0.5, 0.5)]
PEROVSKITE = Atoms("CaTiO3", scaled_positions=CUBIC_SITES, cell=[3.9] * 3, pbc=True)


def checked(atoms, model="sevennet-l3i5", supercell=10.0, max_atoms=40):
    oracle = tightened(made.oracles.load(model))
    (start,) = relax_tightly([Crystal.of(atoms)], oracle.evaluate_many)
    return start, descend(oracle, start.crystal, start.energy_per_atom, supercell, max_atoms)


@slow
@pytest.mark.parametrize(("atoms", "highest"), [(bulk("Al"), 9.7), (SALT, 6.0)], ids=["Al", "NaCl"])
def test_aluminium_and_rock_salt_pass(atoms, highest):
    """`highest` is near the measured top of the bands, in THz; for NaCl, without the splitting at Γ."""
    _, descent = checked(atoms)
    assert descent.start.lowest_frequency > 1 and not descent.start.is_imaginary and descent.lower is None
    assert np.max(descent.start.bands.frequencies) == pytest.approx(highest, rel=0.25)


@slow
def test_bcc_titanium_fails_and_falls_to_hcp():
    start, descent = checked(bulk("Ti", "bcc", a=3.25))
    assert descent.start.is_imaginary and descent.start.lowest_frequency < -1
    assert symmetry.space_group(descent.lower.crystal) == 194 and len(descent.lower.crystal) == 2
    assert descent.lower.energy_per_atom < start.energy_per_atom - 0.02
    assert not descent.end.is_imaginary and descent.end.is_lowest_found
    assert Descent.from_json(json.loads(json.dumps(descent.to_json()))) == descent


@slow
def test_cubic_calcium_titanate_fails_and_falls_to_the_mineral():
    start, descent = checked(PEROVSKITE, supercell=7.0)
    assert descent.start.lowest_frequency < -3
    assert len(descent.lower.crystal) == 20 and descent.lower.energy_per_atom < start.energy_per_atom - 0.05
    assert not descent.end.is_imaginary
    assert symmetry.sites(descent.lower.crystal, 0.2).space_group == 62  # the potential adds a slight polar distortion


@slow
def test_frequencies_agree_with_phonopy_on_the_stock_calculator():
    """The reference takes phonopy's defaults, in the cubic cell."""
    cubic = bulk("NaCl", "rocksalt", a=5.64, cubic=True)
    calculator = stock_calculator("sevennet-0")
    unit = PhonopyAtoms(list(cubic.symbols), cell=cubic.cell[:], positions=cubic.positions)
    reference = Phonopy(unit, [2, 2, 2], primitive_matrix="F")
    reference.generate_displacements()
    reference.forces = [
        Atoms(cell.symbols, cell.positions, cell=cell.cell, pbc=True, calculator=calculator).get_forces()
        for cell in reference.supercells_with_displacements
    ]
    reference.produce_force_constants()
    ours = Phonons(Crystal.of(SALT), made.oracles.load("sevennet-0").calculator(), 10.0)
    qpoints = [(0, 0, 0), (0.5, 0, 0.5), (0.5, 0.5, 0.5), (0.5, 0.25, 0.75), (0.25, 0, 0.25)]  # exact in both
    expected = reference.run_qpoints(qpoints).frequencies
    assert expected.max() > 4
    np.testing.assert_allclose(ours.frequencies(qpoints), expected, atol=0.02)


def test_a_crystal_that_is_unstable_only_to_shear_falls():
    """With so small a supercell, no wave vector shows it."""
    start, descent = checked(bulk("Ni", "bcc", a=2.8), "emt", supercell=2.0, max_atoms=1)
    assert not descent.start.is_imaginary and not descent.start.is_lowest_found
    assert symmetry.space_group(descent.lower.crystal) == 225
    assert descent.lower.energy_per_atom < start.energy_per_atom - 0.01


def test_moving_along_a_mode_changes_the_energy_as_its_frequency_says(monkeypatch):
    """A wrong phase or mass factor would mix in other modes. The wave is complex, and the atoms are off the origin."""
    monkeypatch.setattr("made.shortlists.phonons.AMPLITUDE", 0.01)
    oracle = tightened(made.oracles.load("emt"))
    (start,) = relax_tightly([Crystal.of(bulk("CuAu", "cesiumchloride", a=3.1))], oracle.evaluate_many)
    phonons = Phonons(start.crystal, oracle.calculator(), 10.0)
    q = np.array([0.25, 0.5, 0.25])
    mode = Mode(phonons.frequencies([q])[0, 1], q, True)
    moved = along_modes(start.crystal, [(mode, phonons.polarisations(mode, np.random.default_rng(0))[0])]).atoms
    moved.calc = oracle.calculator()
    sites = moved.positions @ np.linalg.inv(start.crystal.cell)
    origin = np.array([start.crystal.fractions[start.crystal.numbers == number][0] for number in moved.numbers])
    moves = ((sites - origin) - (sites - origin).round()) @ start.crystal.cell
    rise = moved.get_potential_energy() - len(moved) * start.energy_per_atom
    terahertz = 15.6333 * np.sqrt(2 * rise / (moved.get_masses() @ (moves**2).sum(axis=1)))
    assert len(moved) == 8 and terahertz == pytest.approx(mode.frequency, rel=0.01)


@pytest.mark.parametrize("symbols", ["CuAu", "AuCu"])
def test_a_degenerate_mode_leads_to_the_lower_of_its_minima(symbols):
    """Most mixtures of the two modes fall to Cmmm, which is 1.7 meV/atom higher."""
    _, descent = checked(bulk(symbols, "cesiumchloride", a=3.1), "emt", supercell=6.0)
    assert symmetry.space_group_symbol(descent.lower.crystal) == "Pmma"


def test_each_wave_gets_the_smallest_cell_that_holds_it():
    for q in itertools.product([0, 1 / 2, 1 / 3, 3 / 4], repeat=3):
        mode = Mode(-1.0, np.array(q), True)
        matrix = supercell_for([mode])
        assert round(np.linalg.det(matrix)) == mode.order
        np.testing.assert_allclose(np.exp(2j * np.pi * matrix @ q), 1, atol=1e-9)
    r, m, double = (Mode(-1.0, np.array(q), True) for q in [(0.5, 0.5, 0.5), (0.5, 0.5, 0), (0.25, 0.25, 0)])
    assert [round(np.linalg.det(supercell_for(pair))) for pair in [(r, m), (m, double)]] == [4, 4]


def test_an_imaginary_band_between_the_exact_wave_vectors_is_not_passed_over():
    """Bcc nickel is unstable at N, which a supercell of three by three by three does not hold."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("made.shortlists.phonons.supercell_repeats", lambda *_: [3, 3, 3])
        _, descent = checked(bulk("Ni", "bcc", a=2.8), "emt", max_atoms=1)
    assert descent.start.dip < min(-0.5, descent.start.lowest_frequency)


def test_forces_that_are_not_finite_are_a_failed_check_and_no_pass():
    oracle = made.oracles.load(Stub(answer=lambda atoms, _: {"forces": np.full((len(atoms), 3), np.nan)}))
    descent = descend(oracle, Crystal.of(bulk("Cu")), 0.0, 5.0, 40)
    assert "not finite" in descent.start.error and descent.start.lowest_frequency is None
