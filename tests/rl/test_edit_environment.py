"""made/Edit-v0, training on it, and the policies that play it."""

import copy
import pickle

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_sb3

import made
from made.cli import main
from made.config import catalog
from made.metrics import tracks
from made.policies import agents

pytestmark = pytest.mark.slow

SMALL = {"system": "Ag-Au-Cu", "oracle": "emt", "known": "elements", "max_atoms": 6, "budget": 6}


def started(**changes):
    env = gymnasium.make("made/Edit-v0", **SMALL | changes).unwrapped
    return env, env.reset(seed=0)[0]


def random_action(env, rng):
    return rng.choice(np.flatnonzero(env.action_masks()))


@pytest.mark.filterwarnings("ignore:.*unconventional shape")
def test_both_checkers_pass():
    check_env(started()[0])
    check_sb3(started()[0])


def test_an_edit_is_free_and_makes_the_draft_and_submitting_spends_a_query():
    env, observation = started()
    submits = env.columns.index("submits")
    assert not env.action_masks()[0] and env.draft is None and not observation["actions"][0].any()
    for edits_left in (1, 0):
        edit = env.offer[-1]
        observation, *rest = env.step(len(env.offer))
        assert rest == [0, False, False, {}] and env.draft == edit.child() and env.state.budget_left == 6
        assert env.action_masks()[1:].sum() == len(env.offer) and bool(env.offer) == bool(edits_left)
        assert np.flatnonzero(observation["actions"][:, submits]).tolist() == [0]
        assert all(each.parent == env.draft for each in env.offer)
    draft = env.draft
    assert env.step(0)[4]["status"] == "ok" and env.state.queries[0].submitted == draft and env.draft is None
    assert [env.step(action)[4]["status"] for action in (0, -1, 65, 0.5, None)] == ["invalid"] * 5
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(1)


@pytest.mark.parametrize("constraints", [{}, {"fractions": {"Au": {"min": 0.5}}}])
def test_every_edit_on_offer_is_legal_and_is_what_its_row_says(constraints):
    env, observation = started(known="prototypes", system="Au-Cu", constraints=constraints, candidates=256, budget=3)
    rng, kinds, done = np.random.default_rng(0), set(), False
    drafted, submitted = None, set()  # another edit may give the same crystal
    while not done:
        for edit, row in zip(env.offer, observation["actions"][1:], strict=False):
            child, column = edit.child(), dict(zip(env.columns, row, strict=True))
            assert tuple(child.counts(env.state.elements)) == edit.counts and column[edit.kind] == 1
            assert len(child) <= 6 and len(child.amounts) == 2 and not env.state.constraints.violation(child)
            assert column["largest fraction"] == pytest.approx(max(edit.counts) / len(child))
            assert (edit.host, edit.sites, edit.new) not in submitted
            kinds.add(edit.kind)
        if action := random_action(env, rng):
            drafted = env.offer[action - 1]
        else:
            submitted.add((drafted.host, drafted.sites, drafted.new))
        observation, _, done, *_ = env.step(action)
    assert kinds >= {"as it is", "subgroup", "fill hole"} and len(submitted) == 3


def test_results_become_parents_and_answers_reach_the_rows():
    env, first = started(budget=12)
    rng = np.random.default_rng(0)
    while env.state.budget_left > 1:
        rows = env.step(random_action(env, rng))[0]["actions"]
    results = {query.relaxed for query in env.state.queries}
    is_result = rows[1 : 1 + len(env.offer), env.columns.index("parent is a result")]
    assert is_result.tolist() == [edit.parent in results for edit in env.offer] and is_result.any()
    outcomes = [index for index, name in enumerate(env.columns) if name.startswith("outcome")]
    assert not first["actions"][:, outcomes].any() and rows[:, outcomes].any(axis=0).all()
    statuses = [query.status for query in env.state.queries]
    assert "invalid" not in statuses and statuses.count("ok") >= 8  # about one random edit in thirty explodes


@pytest.mark.parametrize("branch_of", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_branch_with_a_draft_goes_on_as_the_original_does(branch_of):
    env, _ = started()
    env.step(1)
    branch = branch_of(env)
    for action in (1, 0, 5, 0):
        np.testing.assert_equal(branch.step(action)[:4], env.step(action)[:4])


def test_a_trained_agent_submits_in_a_run_what_it_does_in_its_environment(tmp_path, capsys):
    keys = {key: value for key, value in SMALL.items() if key != "system"} | {"systems": SMALL["system"]}
    words = [f"{key}={value}" for key, value in keys.items()]
    command = [
        "train",
        "rl",
        "env=edit",
        *words,
        "envs=2",
        "rollout_steps=18",
        "batch_size=18",
        f"out={tmp_path}/agent",
    ]
    assert main([*command, "steps=1"]) == 0 and main([*command, "steps=72"]) == 0
    assert pd.read_csv(tmp_path / "agent/curve.csv")["steps"].tolist() == [36, 72]
    assert "type: edit-agent" in capsys.readouterr().out
    network = agents.load_agent(tmp_path / "agent", "edit")

    def agent(observation, mask):
        return np.where(mask, network.logits(observation), -np.inf).argmax()

    env, observation = started()
    while env.state.budget_left:
        observation = env.step(agent(observation, env.action_masks()))[0]
    policies = [
        {"type": "edit-agent", "path": str(tmp_path / "agent"), "candidates": 64},
        made.rl.as_policy(agent, env),
    ]
    results = made.run(**keys, policies=policies, episodes=1, launcher="debug", out=tmp_path / "run")
    submitted = [[query.submitted for query in each.record.queries] for each in results.scored]
    assert submitted == [[query.submitted for query in env.state.queries]] * 2


@pytest.mark.parametrize("changes", [{"blind": True}, {"batch": 4}])
def test_the_shipped_policies_repeat_nothing_while_answers_are_pending(changes, tmp_path):
    keys = {"systems": "Au-Cu", "oracle": "emt", "known": "elements", "max_atoms": 4, "budget": 4, "episodes": 1}
    results = made.run(**keys, **changes, policies=["edit-agent", "random-edits"], launcher="debug", out=tmp_path)
    assert all(len({query.submitted for query in each.record.queries} - {None}) == 4 for each in results.scored)


def test_the_shipped_agent_was_trained_on_no_ternary_of_a_track():
    header = made._utils.array_files.read(agents.SHIPPED["edits"], agents.FORMAT, agents.VERSION, "")[1]
    trained = [set(name.split("-")) for name in header["provenance"]["systems"]]
    tested = [system for name in catalog.names("track") for system in tracks.load(name).systems]
    assert max(len(each.intersection(system)) for each in trained for system in tested) < 3
