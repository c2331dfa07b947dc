"""`made.oracles.fit`: held to its own formula in plain NumPy, to finite differences and to its teacher."""

import dataclasses
import functools
import pickle
import weakref

import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.fd import calculate_numerical_forces, calculate_numerical_stress
from ase.calculators.singlepoint import SinglePointCalculator
from ase.neighborlist import neighbor_list
from helpers import ROOT, b1, b2, l12, rattled
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

import made
from made.errors import MadeError, SurrogateBudgetSpent
from made.oracles import Meter, metered
from made.oracles.learned import basis, kernels

FIXTURE = ROOT / "tests/fixtures/potential-v1/copper.safetensors"


@functools.cache
def frames():
    cells = [bulk("Al", cubic=True), bulk("Ni", cubic=True), b2() * (1, 1, 2), l12(), b1() * (1, 1, 2)]
    starts = [rattled(cell, 0.15, 0.06, seed) for cell in cells for seed in range(3)]
    return [frame for each in made.oracles.load("emt", path_frames=8).evaluate_many(starts) for frame in each.path]


@functools.cache
def fitted():
    return made.oracles.fit(frames())


def with_calculator(atoms, potential):
    atoms.calc = potential.calculator()
    return atoms


def test_it_relaxes_other_cells_to_the_energies_of_its_teacher():
    cells = [b2(a=3.0), rattled(l12() * (1, 2, 1), 0.1, 0.03, seed=9), bulk("Ni", a=3.6)]
    for own, true in zip(fitted().evaluate_many(cells), made.oracles.load("emt").evaluate_many(cells), strict=True):
        assert own.status == "ok" and own.energy_per_atom == pytest.approx(true.energy_per_atom, abs=0.01)
        assert own.crystal.volume_per_atom == pytest.approx(true.crystal.volume_per_atom, rel=0.02)


def test_the_terms_are_sums_over_pairs_and_triplets():
    """By Legendre polynomials of each angle, with no moments or harmonics."""
    own = basis.ClusterBasis(("Al", "Ni"))
    atoms = rattled(l12(), 0.2, 0.1)
    kinds = own.kind_of[atoms.numbers]
    centres, others, lengths, vectors = neighbor_list("ijdD", atoms, kernels.CUTOFF)
    splines = CubicSpline(basis.DISTANCES, own.radial, axis=2, bc_type="clamped")
    radial = splines(lengths)[kinds[centres], kinds[others], range(len(lengths))]
    pairs, triplets = np.zeros((2, 2, basis.PAIR_FUNCTIONS)), np.zeros((2, 4, 6, 6))
    np.add.at(pairs, tuple(np.sort([kinds[centres], kinds[others]], axis=0)), radial[:, 3:] / 2)
    channels = (np.eye(2)[kinds[others]][..., None] * radial[:, None, :3]).reshape(-1, 6)
    for atom, kind in enumerate(kinds):
        directions = (vectors / lengths[:, None])[centres == atom]
        for degree in range(4):
            angles = np.polynomial.Legendre.basis(degree)(directions @ directions.T)
            triplets[kind, degree] += channels[centres == atom].T @ angles @ channels[centres == atom]
    expected = [np.bincount(kinds), pairs[own.pairs].ravel(), triplets[..., *own.channel_pairs].ravel()]
    found = own.rows(atoms.numbers, atoms.cell.array, atoms.positions, gradient=False)[0]
    np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-9)


@hypothesis_settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_forces_and_stress_are_the_gradient_of_an_energy_that_no_rotation_changes(seed):
    atoms = with_calculator(rattled(l12(), 0.15, 0.05, seed), fitted())
    np.testing.assert_allclose(atoms.get_forces(), calculate_numerical_forces(atoms, 1e-5), atol=1e-5)
    np.testing.assert_allclose(atoms.get_stress(), calculate_numerical_stress(atoms, 1e-6), atol=1e-6)
    turned = atoms[::-1] * (1, 1, 2)
    turned.set_cell(turned.cell[:] @ -Rotation.random(random_state=seed).as_matrix(), scale_atoms=True)
    assert with_calculator(turned, fitted()).get_potential_energy() == pytest.approx(2 * atoms.get_potential_energy())


@pytest.mark.parametrize("atoms", [rattled(l12(), 0.05, 0.02), bulk("Al", cubic=True)], ids=["binary", "subsystem"])
def test_the_rows_of_the_fit_give_the_compiled_answers(atoms):
    # With no distance too short, the repulsive core stays out of it.
    regression = dataclasses.replace(fitted()._regression, shortest=np.zeros((2, 2)))
    potential = made.oracles.LearnedPotential(regression, fitted()._hull, None, fitted().settings)
    rows = regression.basis.rows(atoms.numbers, atoms.cell.array, atoms.positions, gradient=True)
    with_calculator(atoms, potential)
    answers = [[atoms.get_potential_energy()], -atoms.get_forces().ravel(), atoms.get_stress() * atoms.get_volume()]
    coefficients = regression.coefficients[regression.basis.columns(atoms.numbers)]
    np.testing.assert_allclose(rows @ coefficients, np.concatenate(answers), atol=1e-7)


def test_a_relaxation_that_uses_symmetry_follows_one_that_does_not():
    atoms = bulk("NiAl", "wurtzite", a=3.9, c=5.4, u=0.4) * (1, 1, 2)
    quick = made.oracles.load(fitted(), optimiser="fire", max_steps=15)
    plain = made.oracles.load(fitted().calculator(), optimiser="fire", max_steps=15)
    first, second = quick.evaluate(atoms), plain.evaluate(atoms)
    assert first.steps == 15 and first.energy_per_atom == pytest.approx(second.energy_per_atom, abs=1e-8)
    np.testing.assert_allclose(first.crystal.positions, second.crystal.positions, atol=1e-6)


def test_atoms_that_are_closer_than_in_any_frame_repel():
    energies = [with_calculator(b2(a=a), fitted()).get_potential_energy() for a in np.linspace(1.4, 2.2, 9)]
    assert (np.diff(energies) < 0).all()


def test_new_frames_lower_the_error_and_the_uncertainty_where_they_are():
    odd = bulk("NiAl", "zincblende", a=5.3)
    result = made.oracles.load("emt", path_frames=8).evaluate(odd)
    after = fitted().refit(result.path)
    errors = [
        abs(each.without_relaxing.evaluate(result.crystal).energy_per_atom - result.energy_per_atom)
        for each in (fitted(), after)
    ]
    before_deviation, usual = fitted().uncertainty([result.crystal, b2()])
    assert errors[1] < min(0.02, errors[0] / 3) and errors[0] < 3 * before_deviation
    assert before_deviation > 3 * max(usual, *after.uncertainty([result.crystal]))


def test_a_fit_is_freed_as_soon_as_it_is_dropped():
    """With five elements each takes 100 MB, and a search makes dozens between two collections of garbage."""
    potential = fitted().refit(frames()[:2])
    potential.evaluate(b2())
    fit = weakref.ref(potential._regression)
    del potential
    assert fit() is None


def test_with_a_base_it_learns_the_difference_and_is_metered_as_the_base():
    shifted = []
    for frame in frames()[::6]:
        results = frame.calc.results | {"energy": frame.get_potential_energy() + 0.5 * frame.symbols.count("Ni")}
        shifted.append(frame.copy())
        shifted[-1].calc = SinglePointCalculator(shifted[-1], **results)
    potential = made.oracles.fit(shifted, base="emt")
    odd = bulk("NiAl", "zincblende", a=5.3)
    true = made.oracles.load("emt").evaluate(odd).energy_per_atom + 0.25
    assert potential.evaluate(odd).energy_per_atom == pytest.approx(true, abs=2e-3)
    with metered(Meter(budget=0)), pytest.raises(SurrogateBudgetSpent):
        potential.evaluate(odd)


def test_its_calls_are_counted_apart_and_no_budget_holds_them():
    with metered(Meter(budget=0, model="sevennet-0")) as meter:
        steps = fitted().evaluate(b2(a=3.1)).steps
        with_calculator(b2(), fitted()).get_forces()
    assert (meter.force_calls, meter.learned.force_calls) == (0, steps + 2)


def test_a_saved_potential_answers_and_refits_as_before_and_can_be_a_runs_oracle(tmp_path):
    fitted().save(path := tmp_path / "alni.safetensors")
    loaded = made.oracles.load("learned", weights=str(path))
    for other in (loaded, pickle.loads(pickle.dumps(loaded)), pickle.loads(pickle.dumps(fitted()))):
        for first, second in ((fitted(), other), (fitted().refit(frames()[:3]), other.refit(frames()[:3]))):
            assert first.evaluate(b2()).energy_per_atom == second.evaluate(b2()).energy_per_atom
    keys = {"systems": "Al-Ni", "known": "elements", "budget": 2, "episodes": 1, "launcher": "debug"}
    results = made.run(
        **keys, oracle={"type": "learned", "weights": str(path)}, policies=["template"], out=tmp_path / "o"
    )
    assert results.settings["oracle"]["weights_sha256"] and len(results.queries) == 2
    refitted = loaded.refit(frames()[:1])
    changed = made.oracles.load(refitted, fmax=0.1)
    for each in (loaded, made.oracles.load(loaded, fmax=0.1), refitted, changed, pickle.loads(pickle.dumps(refitted))):
        with metered(Meter(budget=0)), pytest.raises(SurrogateBudgetSpent):  # it was trained beforehand
            each.evaluate(b2())


def test_a_file_of_version_1_opens():
    result = made.oracles.load("learned", weights=str(FIXTURE)).evaluate(bulk("Cu", a=3.7))
    assert result.energy_per_atom == pytest.approx(-0.007, abs=0.002)  # that of EMT, its teacher
    assert result.crystal.volume_per_atom == pytest.approx(11.57, abs=0.1)


def test_frames_with_only_an_energy_are_enough():
    bare = [frame.copy() for frame in frames()]
    for atoms, frame in zip(bare, frames(), strict=True):
        atoms.calc = SinglePointCalculator(atoms, energy=frame.get_potential_energy())
    true = made.oracles.load("emt").evaluate(b2())
    found = made.oracles.fit(bare).without_relaxing.evaluate(true.crystal)
    assert found.energy_per_atom == pytest.approx(true.energy_per_atom, abs=0.02)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: made.oracles.fit([]), "path_frames"),
        (lambda: made.oracles.fit([frames()[0], b2()]), "Frame 2 is not an ASE Atoms that holds an energy"),
        (lambda: made.oracles.fit(frames()[:1], elements=["H", "He", "Li", "Be", "B", "C"]), "6 elements, not 7"),
        (lambda: fitted().uncertainty([bulk("Cu")]), "does not cover Cu"),
        (lambda: made.oracles.fit(frames()[:3], base=fitted()).save("never.safetensors"), "cannot name a base"),
        (lambda: made.oracles.load("learned"), "needs `weights`"),
        (lambda: made.oracles.load("learned", weights=__file__), "not a safetensors file"),
    ],
)
def test_bad_input_is_named(call, said):
    with pytest.raises(MadeError, match=said):
        call()
