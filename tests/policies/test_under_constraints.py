"""Every shipped policy, prompt and mask keeps to the constraints."""

import gymnasium
import numpy as np
import pytest
from ase.build import bulk
from ase.io import write
from helpers import POOLED, Stub, b2, l12, started
from hypothesis import given
from hypothesis import strategies as st
from scripted_llm import act, fields

import made
from made import policies
from made.cli import main
from made.crystals import Crystal, every_formula
from made.crystals.random_edits import nearest_allowed
from made.policies import registry
from made.policies.generators.random_cells import random_cell

CHLORIDES = {"require": ["Li", "In", "Cl"], "oxidation_states": {"Li": 1, "In": 3, "Cl": -1}}
RICH_IN_Y = {"require": ["Sm"], "fractions": {"Y": {"min": 0.4}}}
SMALL = {
    "adaptive": {"relaxations": 4, "first_searches": 2},
    "hull-search": {"force_calls": 100},
    "template-surrogate": {"generator": {"size": 6}},
    "maskgxt-surrogate": {"generator": {"size": 6}},
    "maskgxt": {"generator": {"size": 4}},
}


def is_chloride(crystal):
    chlorine, indium, lithium = crystal.counts(("Cl", "In", "Li"))
    return lithium > 0 and indium > 0 and chlorine == lithium + 3 * indium


def is_rich_in_y(crystal):
    return "Sm" in crystal.amounts and 5 * crystal.amounts.get("Y", 0) >= 2 * len(crystal)


def play(policy, env, steps):
    for _ in range(steps):
        env.step(policy.propose(env.state))
    return [query.submitted for query in env.state.queries]


def chlorides(known="elements", **rules):
    return started("Li-In-Cl", Stub(), known, max_atoms=12, constraints=CHLORIDES, **rules)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [*SMALL, "random", "random-diversity", "template", "maskgxt-diversity", "probe-doping", "probe-distortion"],
)
def test_a_shipped_policy_keeps_to_them(name):
    env = started("Li-In-Cl", {"type": "sevennet-0", "max_steps": 5}, max_atoms=12, constraints=CHLORIDES)
    assert all(map(is_chloride, play(policies.load(name, **SMALL.get(name, {})), env, 3)))


@pytest.mark.parametrize("name", ["template", "adaptive", "hull-search", "probe-doping"])
def test_a_policy_says_so_when_smact_leaves_no_formula(name):
    state = started("Li-In-Cl", Stub(), constraints={"require": ["Cl"], "fractions": {"Li": {"min": 0.9}}}).state
    with pytest.raises(made.MadeError, match=r"passes SMACT.*take its place"):
        policies.load(name).propose(state)


@pytest.mark.parametrize("planner", sorted(registry.BUILT_IN["planner"].keys() - {"llm", "agent"}))
def test_a_planner_keeps_to_them(planner):
    policy = policies.load({"planner": planner, "candidates_per_formula": 1})
    assert all(map(is_chloride, play(policy, chlorides(batch=2), 6)))


def test_distortion_starts_from_an_allowed_known_crystal_where_there_is_one():
    env = chlorides("salts")
    policy = policies.load("probe-distortion", strain=0, rattle=0)
    cells = {entry.crystal.cell.round(6).tobytes() for entry in env.state.known if is_chloride(entry.crystal)}
    assert all(is_chloride(each) and each.cell.round(6).tobytes() in cells for each in play(policy, env, 5))


class Careless:
    def generate(self, state, formulas, n):
        return [random_cell({"Li": 1, "Cl": 1}, state.rng) for _ in range(20)] + [random_cell(formulas[0], state.rng)]


def test_candidates_outside_them_are_dropped_and_counted():
    state = chlorides().state
    assert is_chloride(Crystal.of(policies.load({"generator": Careless}).propose(state)))
    assert state.notes["rejected: outside the constraints"] == 20


def test_a_file_offers_only_what_is_allowed(tmp_path):
    write(tmp_path / "cells.extxyz", [b2(), b2(a=3.0), l12()])
    policy = policies.load({"planner": "iterative", "generator": {"type": "files", "path": f"{tmp_path}/cells.extxyz"}})
    env = started("Al-Ni", Stub(), constraints={"formulas": ["Ni3Al"]})
    assert play(policy, env, 1)[0].formula == "AlNi3"
    with pytest.raises(made.MadeError, match="within the constraints"):
        policy.propose(env.state)


def test_a_generator_that_can_make_no_allowed_formula_says_so():
    state = started("Li-In-Cl", Stub(), constraints={"formulas": ["Li7In2Cl11"]}).state
    with pytest.raises(made.MadeError, match=r"can make none of the 1 Cl-In-Li formula.*Use maskgxt"):
        policies.load("template").propose(state)


def test_the_smact_filter_yields_to_given_oxidation_states():
    rng = np.random.default_rng(0)
    candidates = [random_cell({"Fe": 3, "O": 4}, rng), random_cell({"Fe": 1, "O": 2}, rng)]
    verdicts = []
    for wanted in ({}, {"oxidation_states": {"Fe": [2, 3], "O": -2}}):
        state = started("Fe-O", Stub(), constraints=wanted, mixed_valence=False).state
        verdicts.append(registry.build("filter", "smact").reject(state, candidates))
    assert verdicts == [["fails SMACT", None], [None, "outside the constraints"]]


def test_rock_salt_is_doped_with_one_indium_and_two_vacancies():
    host = Crystal.of(bulk("LiCl", "rocksalt", a=5.1) * (1, 2, 3))
    state = chlorides().state
    assert nearest_allowed(host, state.formulas, state.constraints.oxidation_states, state.rng).formula == "Cl6InLi3"


def test_a_dopant_takes_a_site_of_its_own_sign():
    host = Crystal.of(bulk("LiCl", "rocksalt", a=5.1) * (1, 2, 3))
    wanted = {"require": ["Mg", "O"], "oxidation_states": {"Li": 1, "Mg": 2, "Cl": -1, "O": -2}}
    state = started("Li-Mg-Cl-O", Stub(), max_atoms=12, constraints=wanted).state
    before = dict(zip(map(tuple, host.fractions), host.symbols, strict=True))
    for _ in range(10):
        child = nearest_allowed(host, state.formulas, state.constraints.oxidation_states, state.rng)
        swaps = {(before[tuple(place)], symbol) for place, symbol in zip(child.fractions, child.symbols, strict=True)}
        assert swaps == {("Li", "Li"), ("Li", "Mg"), ("Cl", "Cl"), ("Cl", "O")}


@given(st.integers(0, 10**6), st.lists(st.integers(0, 5), min_size=3, max_size=3).filter(any))
def test_doping_reaches_an_allowed_formula_with_the_fewest_changes(seed, counts):
    rng = np.random.default_rng(seed)
    space = every_formula(("Cl", "In", "Li"), 12)
    space = space[np.sort(rng.choice(len(space), 5, replace=False))]
    host = random_cell(dict(zip(space.elements, counts, strict=True)), rng)
    child = nearest_allowed(host, space, {}, rng)
    assert child.amounts in space
    others = [row for row in space.counts.tolist() if sum(row) <= len(host) and row != counts]
    if others:
        before, after = (set(zip(each.symbols, map(tuple, each.fractions), strict=True)) for each in (host, child))
        assert len(before - after) == min(np.maximum(np.subtract(counts, others), 0).sum(axis=1))
        assert {place for _, place in after} <= {place for _, place in before}


@pytest.mark.slow
def test_the_planners_prompt_states_them_and_a_breach_is_sent_back(llm):
    llm.script = [fields(formulas=["LiInCl2"]), fields(formulas=["Li3InCl6"])]
    (crystal,) = play(policies.load("random-llm", planner={"llm": llm.settings}), chlorides(), 1)
    assert crystal.formula == "Cl6InLi3"
    assert "Cl, In, Li are present; the charges balance with Cl -1, In +3, Li +1" in llm.prompts[0]
    assert "6 cell formula(s) meet that, the smallest first: Cl4InLi, Cl5InLi2, Cl6InLi3" in llm.prompts[0]
    assert "Cl2InLi breaks the constraint that the charges balance" in llm.prompts[1]


@pytest.mark.slow
def test_the_orchestrator_can_neither_make_nor_fall_back_on_a_breach(llm):
    rock_salt = {"a": 3, "b": 3, "c": 3, "species": ["Li", "Cl"], "fractions": [[0, 0, 0], [0.5, 0.5, 0.5]]}
    llm.script = [act("create", **rock_salt), act("generate", formulas=["InCl3"])]
    policy = policies.load("orchestrator", generators=["random"], selectors=["random"], llm=llm.settings)
    assert is_chloride(*play(policy, chlorides(), 1))
    assert "ClLi breaks the constraint that In is present" in llm.prompts[2]
    assert "Cl3In breaks the constraint that Li is present" in llm.prompts[2]


@pytest.mark.parametrize("name", ["Composition", "Selection"])
@pytest.mark.parametrize("is_pooled", [True, False])
def test_the_masks_keep_to_them(name, is_pooled):
    source = {"pool": "quickstart"} if is_pooled else {"oracle": Stub(), "known": "elements", "generator": "random"}
    env = gymnasium.make(f"made/{name}-v0", system="Sm-Y-Zr", budget=3, constraints=RICH_IN_Y, **source).unwrapped
    env.reset(seed=0)
    for _ in range(3):
        allowed = np.flatnonzero(env.action_masks())
        if name == "Selection":
            assert all(is_rich_in_y(env.offer[action]) for action in allowed)
        else:
            assert (env.formulas.fractions[allowed, 1] >= 0.4).all() and env.formulas.counts[allowed, 0].all()
        env.step(allowed[-1])
    assert all(is_rich_in_y(query.submitted) for query in env.state.queries)


def test_a_pool_with_too_few_allowed_candidates_is_refused():
    with pytest.raises(made.MadeError, match="within the constraints, too few for budget=150"):
        gymnasium.make("made/Selection-v0", pool="quickstart", system="Sm-Y-Zr", budget=150, constraints=RICH_IN_Y)


@pytest.mark.slow
def test_a_sweep_on_a_pool_keeps_to_them(tmp_path):
    assert main(["run", *POOLED, "constraints={require:[Sm],fractions:{Y:{min:0.4}}}", f"out={tmp_path}"]) == 0
    queries = [query for path in made.records.record_paths(tmp_path) for query in made.records.read(path).queries]
    assert len(queries) == 6 and all(is_rich_in_y(query.submitted) for query in queries)
