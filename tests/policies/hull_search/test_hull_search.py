"""The search for hull gain: its expectation, its candidates, and that it finds what it should."""

import ase.io
import gymnasium
import numpy as np
import pytest
from ase.build import bulk
from helpers import POOLED, QUICK, b1, b2, l12, outcomes, started, textbook
from hypothesis import given, settings
from hypothesis import strategies as st

import made
from made.cli import main
from made.crystals import Crystal, symmetry
from made.crystals.formulas import every_formula
from made.crystals.matching import matches
from made.crystals.symmetric_edits import SymmetricCells
from made.hull import Hull
from made.hull.gain import expected_gains
from made.io import open_dataset
from made.models.templates.substitutions import Substitutions
from made.oracles import Meter, metered
from made.policies import registry
from made.policies.error_model import EvaluatedCrystal
from made.policies.hull_search import screening


def played(env, policy):
    while env.state.budget_left:
        env.step(policy.propose(env.state))
    return env.state


@settings(max_examples=8)
@given(st.integers(2, 4), st.integers(0, 2**32))
def test_the_expected_gain_is_the_mean_of_the_true_gains(size, seed):
    rng, elements = np.random.default_rng(seed), ("Al", "Cu", "Ni", "Pt")[:size]
    compositions = [*np.eye(size), *rng.dirichlet(np.ones(size), 4)]
    hull = Hull.of(elements, compositions, [0] * size + list(rng.uniform(-0.5, 0, 4)))
    point, distance = rng.dirichlet(np.ones(size)), rng.uniform(-0.2, 0.05)
    scores = np.linspace(-5, 5, 81)
    lowered = [hull.with_entry(point, hull.energy_at(point) + distance + 0.05 * score) for score in scores]
    mean = np.average([hull.mean_energy - each.mean_energy for each in lowered], weights=np.exp(-(scores**2) / 2))
    assert expected_gains(hull, point[None], np.array([distance]), np.array([0.05])) == pytest.approx([mean], rel=0.01)


def test_a_high_crystal_is_expected_to_end_low_only_if_its_forces_are_large():
    odds = screening.ending_odds(np.array([0.3, 0.3, -0.02]), [(np.log(0.01), 1), (np.log(0.3), 1), (np.log(1e-4), 1)])
    below = odds[:, screening.DISTANCES < 0].sum(axis=1)
    assert odds.sum(axis=1) == pytest.approx(1) and below[0] < 1e-3 < below[1] < 0.2 and below[2] > 0.99


@settings(max_examples=20)
@given(st.integers(0, 5), st.integers(0, 2**32))
def test_changed_and_random_cells_keep_to_the_space(index, seed):
    parent, rng = Crystal.of(textbook()[index]), np.random.default_rng(seed)
    space = every_formula(tuple(sorted({*parent.amounts, "Cu", "Pd"})), 12)[::2]
    cells = SymmetricCells(space, np.zeros(len(space)))
    random = cells.random(3, 1.2, rng)
    for crystal in cells.children(parent, 3, rng) + random:
        assert space.find(crystal.counts(space.elements)) >= 0 and crystal.counts(space.elements).sum() == len(crystal)
    assert all(symmetry.space_group(crystal) > 2 for crystal in random)


def test_changes_to_a_binary_reach_the_heusler_alloy_and_the_filled_perovskite():
    space, rng = every_formula(("Al", "C", "Ni"), 5), np.random.default_rng(0)
    cells = SymmetricCells(space, np.zeros(len(space)))
    for parent, wanted in ((b2(), ("AlCNi2", 225)), (l12(), ("AlCNi3", 221))):
        # One draw in a hundred gives the Heusler alloy.
        children = (c for _ in range(600) for c in cells.children(Crystal.of(parent), 3, rng) if c.formula == wanted[0])
        assert wanted in ((c.formula, symmetry.space_group(c)) for c in children)


def test_a_library_gives_each_structure_once_and_the_closest_chemistry_first(tmp_path):
    heusler = b2("PdGa", a=3.1).repeat((1, 1, 2))
    heusler.symbols[1] = "Zn"
    ase.io.write(tmp_path / "library.extxyz", [b1("NaCl", 5.6), b2("PdGa", 3.1), b2("PtGa", 3.1), heusler])
    space = every_formula(("Al", "Ni"), 4)
    found = Substitutions(open_dataset(str(tmp_path / "library.extxyz")), space, np.zeros(len(space))).take(100)
    assert matches(found[0], Crystal.of(b2())) and any(matches(each, Crystal.of(b1())) for each in found)
    assert [each.formula for each in found].count("AlNi") == 2
    assert "AlNi3" in [each.formula for each in found]  # from the ternary, two of whose elements became one


@pytest.mark.slow
def test_it_finds_the_real_compounds_of_al_ni():
    state = played(started(budget=10, max_atoms=4), made.policies.load("hull-search", force_calls=1000))
    found = [query.relaxed for query in state.queries if query.relaxed]
    assert all(any(matches(each, Crystal.of(real)) for each in found) for real in (b2(), l12()))


@pytest.mark.slow
def test_a_student_chooses_candidates_within_the_surrogates_budget():
    env = started(budget=3, max_atoms=8)
    policy = made.policies.load("hull-search", force_calls=3000, first_share=1, student_relaxations=0.5)
    with metered(Meter()) as meter:
        policy.propose(state := env.state)
    assert any(each.source.endswith("by the student") for each in policy.screening(state).candidates)
    assert meter.force_calls < 3100 and meter.learned.force_calls > 3000


@pytest.mark.slow
def test_it_learns_that_its_surrogate_is_wrong():
    """SevenNet binds Al-Ni by half an eV for each atom, and EMT hardly at all."""
    env, policy = started(oracle="emt", budget=7, max_atoms=4), made.policies.load("hull-search", force_calls=300)
    search = policy.screening(env.state)
    # Not the policy's own picks: it submits whatever it is most wrong about.
    real = [Crystal.of(b2()), Crystal.of(l12())]
    answers = [made.oracles.load("sevennet-0").evaluate(each) for each in real]
    probes = [EvaluatedCrystal.of(each.crystal, each.energy_per_atom, ("Al", "Ni"), "given") for each in answers]
    truths = [made.oracles.load("emt").evaluate(each).energy_per_atom for each in real]
    before = abs(search._error_model.energies(probes).mean - truths).mean()

    first = policy.propose(state := env.state)
    estimate = made.episodes.funnel.estimate_of(state.funnel, Crystal.of(first))
    assert abs(estimate - env.step(first)[-1]["formation_energy_per_atom"]) > 0.3
    played(env, policy)
    assert before > 0.3 and abs(search._error_model.energies(probes).mean - truths).mean() < before / 3


@pytest.mark.slow
def test_a_find_on_a_saddle_point_is_rattled_off_it():
    """Body-centred cubic is unstable for these metals, and a symmetric relaxation never leaves it."""
    env = started("Au-Pt", oracle="emt", max_atoms=4)
    search = made.policies.load("hull-search", oracle="emt")
    screening, state = search.screening(env.state), env.state
    sources = made.policies.hull_search.sources.CandidateSources(state, search.planner, [])
    screening.begin([Crystal.of(b2("AuPt", 3.2))], "given", state)
    screening.go_on(100, state)
    (saddle,) = screening.relaxed
    screening.begin(sources.rattled([saddle.candidate.crystal], state), "rattled", state)
    screening.go_on(200, state)
    assert screening.relaxed[-1].energy < saddle.energy - 0.01 and not sources.rattled(
        [saddle.candidate.crystal], state
    )


@pytest.mark.slow
def test_the_selector_ranks_by_gain_and_spends_little_on_hopeless_candidates():
    state = started().state
    candidates = [Crystal.of(each) for each in (b1(), l12(), b2(), bulk("Ni"), b2(a=2.0))]
    selector = registry.build("selector", {"type": "hull-gain", "force_calls": 120, "first_share": 1})
    with metered(Meter()) as meter:
        scores = selector.score(state, candidates)
    assert list(np.argsort(-scores)[:2]) == [2, 1] and scores[3] < 1e-3 and 0 < meter.force_calls <= 120
    energy = made.oracles.load("sevennet-0").evaluate(b2()).energy_per_atom
    assert scores[2] == pytest.approx(-state.hull.formation_energy("AlNi", energy) / 2, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("budget", "batch"), [(0, 1), (3, 1), (300, 2)])
def test_it_keeps_to_any_surrogate_budget_loses_no_query_and_resumes(budget, batch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    selecting = "{name:selecting,planner:likely,generator:template,candidates_per_formula:1,selector:hull-gain}"
    words = ["run", *QUICK, f"policies=[hull-search,{selecting}]", "launcher=debug", "budget=4", f"batch={batch}"]
    words += [f"surrogate_budget={budget}", "out=out"]
    assert main(words) == 0
    episodes, whole = made.load_results("out").episodes.set_index("policy"), outcomes("out")
    assert not episodes["invalid"].any() and (episodes["surrogate_force_calls"] <= budget).all()
    assert episodes.loc["hull-search", "surrogate_force_calls"] >= int(0.7 * budget)
    for path in tmp_path.glob("out/episodes/*/*/*.jsonl"):
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:4]))
    assert main(words) == 0 and outcomes("out").equals(whole)


def test_on_a_pool_the_selector_takes_its_estimates_and_the_policy_is_refused(tmp_path):
    selecting = {"name": "selecting", "planner": "all", "selector": "hull-gain"}
    gains = made.run(
        *POOLED, "systems=[Pr-Sn-Tm]", "budget=8", policies=[selecting, "random"], launcher="debug", out=tmp_path / "a"
    ).episodes
    assert gains.set_index("policy")["hull_gain"].idxmax() == "selecting" and gains["hull_gain"].max() > 0
    with pytest.raises(made.MadeError, match="without `pool`"):
        made.run(*POOLED, policies=["hull-search"], out=tmp_path / "b")


@pytest.mark.slow
def test_a_false_minimum_as_first_answer_does_not_raise_every_other_estimate():
    """SevenNet-0 puts cubic Al3Nb 0.1 eV/atom lower than SevenNet-l3i5 does."""
    env = started("Al-Nb", oracle="sevennet-l3i5")
    screening = made.policies.load("hull-search").screening(env.state)
    false = bulk("Al", "fcc", a=4.0, cubic=True)
    false.symbols[0] = "Nb"
    screening.begin([Crystal.of(false), Crystal.of(b2("AlNb", 3.25))], "given", env.state)
    screening.go_on(100, env.state)
    other, first = sorted(screening.relaxed, key=lambda trial: len(trial.given))
    expected = other.energy
    screening.remove(first, sent_as=first.candidate.crystal)
    env.step(first.candidate.crystal.structure)
    assert env.state.queries[0].energy_per_atom > first.energy + 0.08
    screening.catch_up(env.state)
    assert other.energy == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_lowered_hull_is_the_hull_of_all_its_points(size):
    rng, elements = np.random.default_rng(size), ("Al", "Cu", "Ni", "Pt")[:size]
    counts = np.vstack([np.eye(size), rng.multinomial(6, np.ones(size) / size, 40)])
    fractions = counts / counts.sum(axis=1, keepdims=True)
    energies = np.append(np.zeros(size), rng.uniform(-0.5, 0.2, 40))
    hull = Hull.of(elements, fractions[:size], energies[:size])
    for rows in np.array_split(np.arange(len(energies)), 8):
        hull = hull.lowered_by(fractions[rows], energies[rows])
    whole = Hull.of(elements, fractions, energies)
    assert hull.energy_at(fractions) == pytest.approx(whole.energy_at(fractions), abs=1e-10)
    assert hull.mean_energy == pytest.approx(whole.mean_energy, abs=1e-10)
    assert hull.lowered_by(fractions, energies + 1e-6) is hull


def test_paused_relaxations_are_ranked_as_if_every_gain_were_worked_out_afresh():
    state = started(max_atoms=6).state
    search = made.policies.load("hull-search").screening(state)
    space = every_formula(state.elements, 6)
    cells = SymmetricCells(space, np.zeros(len(space)))
    search.begin([c for _ in range(12) for c in cells.random(3, 1.1, state.rng)], "random", state)
    hulls = set()
    for _ in range(8):
        search.go_on(12, state)
        hulls.add(search.hull)
        deviation = max(screening.SEARCH_DEVIATION, round(np.median([each.deviation for each in search.paused]), 3))
        gains = screening._paused_gains(search.paused, search.hull, deviation)
        assert [each.search_gain for each in search.paused] == pytest.approx(sorted(gains, reverse=True), rel=1e-9)
    assert 1 < len(hulls) < 8 and search.paused


def test_its_preconditioner_is_on_record_unless_it_has_none():
    assert made.policies.load("hull-search").identity()["oracle"]["preconditioner"] == "springs"
    plain = made.policies.load("hull-search", oracle={"preconditioner": None})
    assert "preconditioner" not in plain.identity()["oracle"]


def test_it_finds_cells_for_a_few_large_formulas():
    formulas = ["Al23Ni14Cu4Pd2Pt", "Al9Ni8Cu3PdPt"]
    rules = {"system": "Al-Cu-Ni-Pd-Pt", "max_atoms": 60, "constraints": {"formulas": formulas}}
    env = gymnasium.make("made/Discovery-v0", oracle="emt", known="elements", **rules)
    env.reset(seed=0)
    state = env.unwrapped.state
    cells = SymmetricCells(state.formulas, np.zeros(len(state.formulas)))
    crystals = [crystal for _ in range(12) for crystal in cells.of_formula(1.2, state.rng)]
    assert len(crystals) == 12 and not any(map(state.constraints.violation, crystals))
    assert {22, 44} == set(map(len, crystals)) and max(map(symmetry.space_group, crystals)) > 2
    proposal = made.policies.load("hull-search", oracle="emt", force_calls=100).propose(state)
    assert not state.constraints.violation(proposal)
