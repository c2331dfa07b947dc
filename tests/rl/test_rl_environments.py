"""made/Composition-v0 and made/Selection-v0, live and replayed, and the flat wrapper."""

import dataclasses
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import started
from stable_baselines3.common.env_checker import check_env as check_sb3

import made
from made import MadeError
from made.envs import FlatDiscovery
from made.episodes import features
from made.episodes.pools import file
from made.policies.agents import observation_of

pytestmark = pytest.mark.slow

IDS = ["made/Composition-v0", "made/Selection-v0"]
LIVE = {"system": "Al-Ni", "oracle": "emt", "known": "elements", "max_atoms": 4, "budget": 4}
LIVE_SELECTION = {"surrogate": {"type": "emt", "max_steps": 0}, "candidates": 3}


def live(name, **changes):
    return gymnasium.make(name, **LIVE | (LIVE_SELECTION if "Selection" in name else {}) | changes)


def rollout(env, seed):
    """Observations, rewards and infos of an episode of random allowed actions."""
    rng, steps, done = np.random.default_rng(seed), [(env.reset(seed=seed)[0], 0, {})], False
    while not done:
        observation, reward, done, _, info = env.step(rng.choice(np.flatnonzero(env.unwrapped.action_masks())))
        assert observation in env.observation_space
        steps.append((observation, reward, info))
    return steps


@pytest.mark.filterwarnings("ignore:.*unconventional shape")
@pytest.mark.parametrize("replayed", [False, True])
@pytest.mark.parametrize("name", IDS)
def test_both_checkers_pass_and_twins_agree(name, replayed):
    def build():
        return gymnasium.make(name, pool="quickstart", budget=6) if replayed else live(name)

    check_env(build().unwrapped)
    check_sb3(build().unwrapped)
    np.testing.assert_equal(rollout(build(), 3), rollout(build(), 3))


@pytest.mark.parametrize("replayed", [False, True])
@pytest.mark.parametrize("name", IDS)
def test_a_pickled_environment_goes_on_as_the_original_does(name, replayed, pool):
    env = gymnasium.make(name, pool=pool, budget=4, max_atoms=4) if replayed else live(name)
    env.reset(seed=0)
    env.step(env.unwrapped.action_masks().argmax())
    twin = pickle.loads(pickle.dumps(env))
    for _ in range(3):
        action = env.unwrapped.action_masks().argmax()
        np.testing.assert_equal(twin.step(action)[:4], env.step(action)[:4])
    assert [each.submitted for each in twin.unwrapped.state.queries] == [
        each.submitted for each in env.unwrapped.state.queries
    ]


@pytest.mark.parametrize("name", IDS)
def test_a_subprocess_can_send_its_environment_back(name, pool):
    envs = gymnasium.make_vec(name, 2, "async", pool=pool, budget=4, max_atoms=4)
    try:
        envs.reset(seed=0)
        copies = envs.get_attr("unwrapped")
        actions = [mask.argmax() for mask in envs.call("action_masks")]
        rewards = envs.step(np.array(actions))[1]
    finally:
        envs.close(terminate=True)
    assert [copy.step(action)[1] for copy, action in zip(copies, actions, strict=True)] == rewards.tolist()


def test_every_registered_environment_is_checked_somewhere():
    assert {name for name in gymnasium.registry if name.startswith("made/")} == {
        "made/Discovery-v0",
        "made/Edit-v0",
        *IDS,
    }


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_the_flat_wrapper_passes_both_checkers_and_reaches_real_crystals():
    env = FlatDiscovery(gymnasium.make("made/Discovery-v0", **LIVE))
    check_env(env, skip_render_check=True)
    check_sb3(env)
    env.reset(seed=0)
    edge = 2 * (2.9 - 2) / 18 - 1
    action = [0, 1, -1, -1, *[-1] * 3, *[0] * 9, edge, edge, edge, 0, 0, 0]
    assert env.step(np.array(action))[4]["status"] == "ok" and env.unwrapped.state.queries[0].formula == "AlNi"
    assert env.step(np.full(len(action), np.nan))[4]["status"] == "invalid"


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("name", IDS)
def test_vector_environments_reset_without_spending_a_query(name, mode, pool):
    options = {"context": "spawn"} if mode == "async" else {}
    envs = gymnasium.make_vec(name, 2, mode, options, pool=pool, budget=2, max_atoms=4)
    envs.reset(seed=0)
    left, ends = [], []
    for _ in range(5):
        observations, _, done, _, infos = envs.step(np.stack(envs.call("action_masks")).argmax(axis=1))
        left.append(observations["episode"][0, 0])
        ends += [infos["status"].tolist()] if done.all() else []
    envs.close()
    assert left == [0.5, 0, 1, 0.5, 0] and ends == [["ok", "ok"]] * 2


@pytest.mark.parametrize("protocol", ["strict", "paper"])
@pytest.mark.parametrize("name", IDS)
def test_a_replayed_episode_is_the_live_one(name, protocol, pool):
    rules = {"system": "Al-Ni", "budget": 24, "max_atoms": 4, "protocol": protocol, "tolerance": 0.15}
    replayed, real = gymnasium.make(name, pool=pool, **rules), started(oracle="emt", **rules)
    steps = rollout(replayed, 0)[1:]
    for query, (_, reward, info) in zip(replayed.unwrapped.state.queries, steps, strict=True):
        _, live_reward, _, _, live_info = real.step(query.submitted)
        shared = live_info.keys() - {"relaxed", "oracle_seconds"}
        assert reward == live_reward and {key: info[key] for key in shared} == {key: live_info[key] for key in shared}
    assert 0 < real.state.discoveries == info["discoveries"]
    assert protocol == "paper" or not all(info["unique"] for *_, info in steps)  # so stored verdicts were needed


@pytest.mark.parametrize("name", IDS)
def test_a_masked_or_impossible_action_is_an_invalid_query(name, pool):
    env = gymnasium.make(name, pool=pool, budget=5, **({"candidates": 30} if "Selection" in name else {})).unwrapped
    env.reset(seed=0)
    for action in (np.flatnonzero(~env.action_masks())[0], -1, 10**9, 0.5, None):
        _, reward, done, _, info = env.step(action)
        assert (reward, info["status"], info["energy_per_atom"]) == (0, "invalid", None)
    assert done and len(env.state.hull) == len(env.state.known)


def test_the_action_names_the_formula_or_the_candidate():
    composition, selection = (live(name).unwrapped for name in IDS)
    composition.reset(seed=0)
    assert composition.step(list(composition.formulas).index({"Al": 1, "Ni": 3}))[4]["formula"] == "AlNi3"
    selection.reset(seed=0)
    chosen = selection.offer[2]
    selection.step(2)
    assert selection.state.queries[0].submitted == chosen


@pytest.mark.parametrize("name", IDS)
def test_observations_hold_nothing_of_unqueried_answers(name, pool, tmp_path):
    env = gymnasium.make(name, pool=pool, system="Al-Ni", budget=6)
    steps = rollout(env, 1)
    header, systems_data = file.read(made.load_pool(pool).path)
    for crystal in set(systems_data[0].candidates) - {query.submitted for query in env.unwrapped.state.queries}:
        systems_data[0].answers[crystal] = dataclasses.replace(systems_data[0].answers[crystal], energy_per_atom=-1.0)
    file.write(tmp_path / "other.pool", header, systems_data)
    np.testing.assert_equal(
        rollout(gymnasium.make(name, pool=tmp_path / "other.pool", system="Al-Ni", budget=6), 1), steps
    )


def test_rows_kept_up_to_date_equal_rows_made_afresh():
    env = gymnasium.make("made/Composition-v0", pool="quickstart", budget=60, max_atoms=12).unwrapped
    steps = rollout(env, 0)
    state, counts, last = env.state, env.formulas.counts.astype(float), steps[-1][0]["actions"]
    table = features.formula_table(env.formulas, state.hull.fractions[: len(state.known)])
    afresh = observation_of(state, table, len(counts))["actions"]
    assert np.allclose(last[:, 1:], afresh[:, 1:], atol=1e-6)
    formation = state.hull.formation_energy(counts, state.hull.energy_at(counts))
    assert np.allclose(last[:, 1], formation / (0.5 + abs(formation)), atol=1e-6)
    assert not np.allclose(last[:, 1], steps[0][0]["actions"][:, 1])  # the hull did move


def test_shaping_changes_rewards_and_not_the_return(pool):
    plain, shaped = (rollout(gymnasium.make(IDS[1], pool=pool, budget=20, shaping=weight), 0) for weight in (0, 0.5))
    rewards = np.array([[reward for _, reward, _ in steps] for steps in (plain, shaped)])
    assert not np.allclose(*rewards) and rewards.sum(axis=1) == pytest.approx([plain[-1][2]["discoveries"]] * 2)


def test_reset_draws_the_system(pool):
    env = gymnasium.make(IDS[0], pool=pool, budget=2)
    assert {env.reset(seed=seed)[1]["system"] for seed in range(8)} == {"Al-Ni", "Cu-Ni"}
    assert env.reset(options={"system": "Ni-Cu"})[1]["system"] == "Cu-Ni"


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        (IDS[0], {"oracle": "sevennet-0"}, "made with the oracle emt.*model from emt to sevennet-0"),
        (IDS[1], {"surrogate": "emt"}, "made with the surrogate emt.*max_steps from 0 to 500"),
        (IDS[1], {"known": "prototypes"}, "known=elements"),
        (IDS[1], {"system": "Fe-Ni"}, "does not hold it"),
        (IDS[1], {"budget": 25}, "too few for budget=25"),
        (IDS[1], {"candidates": 0}, "candidates=0"),
        (IDS[0], {"generator": "random"}, "brings its own candidates"),
        (IDS[0], {"bugdet": 3}, "Did you mean 'budget'"),
    ],
)
def test_bad_arguments_are_refused_by_name(name, arguments, message, pool):
    with pytest.raises(MadeError, match=message):
        gymnasium.make(name, **{"pool": pool, "budget": 3} | arguments)
