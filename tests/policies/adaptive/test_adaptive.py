"""The adaptive policy: its regression, its mutations, and that it learns."""

import shutil

import numpy as np
import pytest
from ase.build import bulk
from helpers import POOLED, QUICK, b2, l12, outcomes, rattled, started, textbook
from hypothesis import given, settings
from hypothesis import strategies as st

import made
from made import records
from made.cli import main
from made.crystals import edits, random_edits
from made.crystals.crystal import Crystal
from made.models.gaussian_process import Features, Regression
from made.policies.error_model import EvaluatedCrystal, SurrogateErrorModel, surroundings

SMALL = {"generators": ["template"], "relaxations": 6, "first_searches": 4}


def played(env, policy):
    while env.state.budget_left:
        env.step(policy.propose(env.state))
    return env.state


def test_the_regression_finds_a_curve_and_knows_where_it_is_noisy():
    def point(x):
        return Features(np.array([1.0]), np.array([x]))

    rng, model, noise = np.random.default_rng(0), Regression(scatter=0.1), lambda x: np.where(x < 3, 0.02, 0.2)
    for x in rng.uniform(0, 6, 200):
        model.add(point(x), np.sin(x) + rng.normal(0, noise(x)))
    xs = rng.uniform(0, 6, 400)
    mean, deviation = model.predict(list(map(point, xs)))
    assert abs(mean - np.sin(xs)).mean() < 0.04 and deviation[xs > 4].mean() > 2 * deviation[xs < 2].mean()
    assert (abs(np.sin(xs) + rng.normal(0, noise(xs)) - mean) < 2 * deviation).mean() > 0.9
    assert model.predict([point(30.0)]).deviation[0] > 2 * deviation[xs < 2].max()


@pytest.mark.parametrize(
    ("wild", "expected"), [({}, 0), ({3.05: 1.0}, 0), ({3.05: 1.0, 0.5: 0.2}, 0), ({3.05: 1.0, 3.06: 1.0}, 1)]
)
def test_an_outlier_counts_for_little_until_another_example_bears_it_out(wild, expected):
    rng, model = np.random.default_rng(0), Regression(scatter=0.01)
    usual = {x: rng.normal(0, 0.01) for x in np.r_[np.linspace(0, 2, 10), np.linspace(4, 6, 10)]}
    for x, value in (usual | wild).items():
        model.add(Features(np.array([1.0]), np.array([x])), value)
    assert model.predict([Features(np.array([1.0]), np.array([3.0]))]).mean[0] == pytest.approx(expected, abs=0.25)


@settings(max_examples=25)
@given(st.integers(0, 5), st.integers(0, 2**32))
def test_a_supercell_is_the_same_crystal_and_every_child_is_in_bounds(index, seed):
    parent, rng = Crystal.of(rattled(textbook()[index])), np.random.default_rng(seed)
    elements = (*parent.amounts, "Cu")
    larger = edits.supercell(parent, 20, rng)
    assert len(larger) <= 20 and larger.volume_per_atom == pytest.approx(parent.volume_per_atom)
    assert surroundings(larger, elements) == pytest.approx(surroundings(parent, elements))
    child = random_edits.redecorated(parent, elements, 20, rng)
    assert child.amounts.keys() <= set(elements) and len(child) <= 20
    assert (child.numbers != np.tile(parent.numbers, len(child) // len(parent))).any()
    moved = random_edits.rearranged(parent, 20, rng)
    assert moved.reduced_formula == parent.reduced_formula and len(moved) <= 20
    assert moved.volume_per_atom == pytest.approx(parent.volume_per_atom)


def test_an_answer_corrects_the_belief_about_a_like_crystal_on_another_energy_scale():
    """SevenNet binds Al-Ni by half an eV for each atom, and EMT hardly at all."""
    env, surrogate = started(oracle="emt"), made.oracles.load("sevennet-0")

    def candidate(atoms):
        result = surrogate.evaluate(atoms)
        return EvaluatedCrystal.of(result.crystal, result.energy_per_atom, env.state.elements)

    error_model, sibling = SurrogateErrorModel(env.state), b2() * (1, 2, 2)
    sibling.symbols[0] = "Al"
    for entry in env.state.known:
        error_model.learn_energy(candidate(entry.crystal), entry.energy_per_atom)
    truth = made.oracles.load("emt").evaluate(sibling).energy_per_atom

    def error():
        believed = error_model.distances([candidate(sibling)], env.state).mean[0]
        return abs(believed - env.state.hull.e_above_hull(sibling, truth))

    before = error()
    for atoms in (b2(), l12()):
        env.step(atoms)
        error_model.learn(candidate(atoms), env.state.queries[-1])
    assert before > 0.3 and error() < before / 4


def test_where_the_surrogate_is_right_every_query_is_a_discovery():
    state = played(started(budget=12, max_atoms=6), made.policies.load("adaptive", **SMALL))
    assert all(query.discovery for query in state.queries)


def test_it_reaches_the_oracle_through_its_queries_alone(monkeypatch):
    """Any use of any `Oracle` object counts: to evaluate, to get its calculator, or to look in its cache."""

    def models_used(queries, **settings):
        env, used = started(oracle="sevennet-l3i5", max_atoms=6), set()
        policy = made.policies.load("adaptive", **SMALL | settings)

        def noting(oracle, name):
            used.add(object.__getattribute__(oracle, "settings").model)
            return object.__getattribute__(oracle, name)

        for _ in range(queries):
            with monkeypatch.context() as patch:
                patch.setattr(made.oracles.Oracle, "__getattribute__", noting)
                proposal = policy.propose(env.state)
            env.step(proposal)
        return used

    assert models_used(2) == {"sevennet-0"}
    assert models_used(1, oracle="sevennet-l3i5", first_searches=0) == {"sevennet-l3i5"}  # so a peek is noticed


def test_it_learns_to_meet_a_property_target():
    def light(state):
        return sum(query.structure.density < 4.5 for query in state.queries[4:])

    policy, rules = made.policies.load("adaptive", **SMALL), {"budget": 10, "max_atoms": 8}
    aimed = played(started(objectives={"density": {"max": 4.5}}, **rules), policy)
    assert light(aimed) >= 5 > light(played(started(**rules), policy))


def test_it_starts_from_known_cells_that_are_all_too_large(tmp_path):
    for symbol in ("Al", "Ni"):
        (bulk(symbol) * (2, 2, 2)).write(tmp_path / "known.extxyz", append=True)
    env = started(known=tmp_path / "known.extxyz", max_atoms=4, budget=1)
    assert played(env, made.policies.load("adaptive", **SMALL)).discoveries == 1


def test_it_resumes_to_the_same_queries_and_says_where_each_came_from(tmp_path, capsys):
    sweep = ["run", *QUICK, "policies=[{type:adaptive,relaxations:5,first_searches:2}]", "budget=4"]
    assert main([*sweep, f"out={tmp_path}/whole"]) == 0
    (path,) = records.record_paths(shutil.copytree(tmp_path / "whole", tmp_path / "cut"))
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:4]))
    assert main([*sweep, f"out={tmp_path}/cut"]) == 0 and "did not repeat" not in capsys.readouterr().err
    assert (queries := outcomes(tmp_path / "whole")).equals(outcomes(tmp_path / "cut"))
    assert all(sum(note.startswith("source: ") for note in notes) == 1 for notes in queries["notes"])


@pytest.mark.parametrize("policy", ["adaptive", "hull-search", "random-edits", "probe-doping"])
def test_a_policy_that_makes_its_own_structures_is_refused_on_a_pool(policy, tmp_path, capsys):
    assert main(["run", *POOLED, f"policies=[{policy}]", f"out={tmp_path}/out"]) == 2
    assert f"In the policy {policy}: It makes structures of its own" in capsys.readouterr().err


def test_changing_one_key_of_its_surrogate_keeps_the_model():
    assert made.policies.load("adaptive", oracle={"fmax": 0.05}).identity()["oracle"]["model"] == "sevennet-0"
