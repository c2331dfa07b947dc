"""Every environment on a track, with a reference, and on several systems; and the fast oracle."""

import pickle

import ase.io
import gymnasium
import numpy as np
import pytest
from ase.build import bulk
from helpers import b1, b2, l12

import made
from made import MadeError
from made.crystals import Crystal
from made.envs import RecordEpisodes, fast_oracle

pytestmark = pytest.mark.slow

IDS = [f"made/{name}-v0" for name in ("Discovery", "Composition", "Selection", "Edit")]
DEV = {"track": "frontier-v2-dev", "system": "F-Na-Pd"}
SMALL = {"oracle": "emt", "known": "elements", "max_atoms": 4, "budget": 4}
OWN_KEYS = {"made/Selection-v0": {"surrogate": {"type": "emt", "max_steps": 0}, "candidates": 3}}


def small(name, **changes):
    return gymnasium.make(name, **SMALL | OWN_KEYS.get(name, {}) | changes)


def play(env, seed=0, **options):
    """Observations and rewards. The actions do not depend on either."""
    rng, steps, done = np.random.default_rng(seed), [(env.reset(seed=seed, options=options)[0], 0.0)], False
    cells = iter([b1("CuAu", 5.0), b2("CuAu", 3.0), l12(), b2("CuAu", 3.2)])
    while not done:
        masks = getattr(env.unwrapped, "action_masks", None)
        observation, reward, done, *_ = env.step(rng.choice(np.flatnonzero(masks())) if masks else next(cells))
        assert observation in env.observation_space
        steps.append((observation, reward))
    return steps


def seed_that_scores(env):
    """Random actions close the gap in about one episode of five, and not in the same ones on every processor."""
    for seed in range(60):
        if sum(reward for _, reward in play(env, seed)) > 0.5:
            return seed
    pytest.fail("No episode closed half of the gap.")


@pytest.fixture
def reference(tmp_path):
    ase.io.write(tmp_path / "reference.extxyz", b2("CuAu", 3.0))
    return str(tmp_path / "reference.extxyz")


@pytest.mark.parametrize("name", IDS)
def test_rewards_add_up_to_the_reported_gap_closed_and_nothing_else_tells_of_the_reference(name, reference, tmp_path):
    env = small(name, system="Au-Cu", reference=reference, reward="gap_closed")
    first = seed_that_scores(env)
    recorded = RecordEpisodes(env, tmp_path / "out")
    episodes = [play(recorded, seed) for seed in range(first, first + 3)]
    returns = [sum(reward for _, reward in steps) for steps in episodes]
    assert returns == pytest.approx(made.load_results(tmp_path / "out").episodes["gap_closed"].tolist())
    assert max(returns) > 0.5 and made.verify(tmp_path / "out") == []
    ase.io.write(other := tmp_path / "other.extxyz", bulk("CuAu", "zincblende", a=5.6))
    envs = (small(name, system="Au-Cu", reference=str(each), reward="hull_gain") for each in (reference, other))
    np.testing.assert_equal(*map(play, envs))


def test_on_a_track_an_episode_starts_as_a_runs_does_and_the_reference_closes_the_gap(tmp_path):
    keys = {"systems": DEV["system"], "budget": 1, "policies": ["random-edits"], "launcher": "debug"}
    record = made.run(DEV["track"], **keys, out=tmp_path).scored[0].record
    env = gymnasium.make("made/Discovery-v0", **DEV, reward="gap_closed").unwrapped
    env.reset(seed=0)
    assert env.state.budget_left == 200 and env.state.known[0].path
    assert [each.crystal for each in env.state.known] == [each.crystal for each in record.known.entries]
    assert {len(each.crystal.amounts) for each in env.state.library} == {1, 2}
    rewards = [env.step(each.crystal)[1] for each in record.reference.targets]
    assert min(rewards) >= 0 and sum(rewards) == pytest.approx(1, abs=0.01)

    edit = gymnasium.make("made/Edit-v0", track=DEV["track"], reward="gap_closed")
    assert edit.reset(seed=0, options={"system": DEV["system"]})[1] == {"system": DEV["system"]}
    assert edit.unwrapped.action_masks()[1:].all() and {len(each) for each in edit.unwrapped.systems} == {3, 4, 5}


@pytest.mark.parametrize("name", IDS)
@pytest.mark.parametrize(
    "keys",
    [
        {"track": "frontier-v2"},
        {"system": "Na-P-S", "known": "frontier-v2", "withhold": 3},
        {"system": ["Al-Ni", "Na-P-S"], "reference": "frontier-v2"},
    ],
)
def test_a_test_system_refuses_the_reward_that_would_give_away_its_reference(name, keys):
    with pytest.raises(MadeError, match=r"is a test system of frontier-v2.*reward='hull_gain'"):
        gymnasium.make(name, **keys, reward="gap_closed")


@pytest.mark.parametrize("name", IDS)
def test_systems_of_several_sizes_share_the_spaces_and_an_agent_sees_the_same_in_a_run(name):
    env = small(name, system=["Au-Cu", "Ag-Au-Cu-Pd"])
    assert {env.reset(seed=seed)[1]["system"] for seed in range(6)} == {"Au-Cu", "Ag-Au-Cu-Pd"}
    seen = []

    def agent(observation, mask):
        seen.append(observation)
        return b2("CuAu") if mask is None else mask.argmax()

    policy = made.policies.load({key: value for key, value in made.rl.as_policy(agent, env).items() if key != "name"})
    for system in ("Ag-Au-Cu-Pd", "Au-Cu"):
        play(env, system=system)
        env.reset(options={"system": system})
        assert Crystal.of(policy.propose(env.unwrapped.state)).amounts.keys() <= set(system.split("-"))
        assert seen[-1] in env.observation_space


@pytest.mark.parametrize("name", IDS[1:])
def test_what_novel_against_holds_is_no_discovery(name, tmp_path):
    env = small(name, system="Au-Cu")
    play(env)
    assert env.unwrapped.state.discoveries
    ase.io.write(
        tmp_path / "found.extxyz", [each.relaxed.atoms for each in env.unwrapped.state.queries if each.relaxed]
    )
    again = small(name, system="Au-Cu", budget=1, novel_against=tmp_path / "found.extxyz")
    assert play(again)[-1][1] == 0 and again.unwrapped.state.queries[0].known_as


def test_shaping_gives_credit_early_and_leaves_the_return_as_gap_closed(reference):
    keys = {"system": "Au-Cu", "reference": reference, "reward": "gap_closed"}
    envs = [small("made/Edit-v0", **keys, shaping=weight) for weight in (0, 1)]
    for seed in range(2):
        plain, shaped = (np.cumsum([reward for _, reward in play(env, seed)]) for env in envs)
        assert (
            (shaped - plain).max() > 0.1 and (shaped >= plain - 1e-12).all() and shaped[-1] == pytest.approx(plain[-1])
        )


def test_the_tool_environment_takes_a_reference_without_a_pool(reference):
    keys = SMALL | OWN_KEYS["made/Selection-v0"] | {"system": "Au-Cu", "reference": reference, "reward": "gap_closed"}
    words, env = made.serve.ToolEnv(None, **keys), gymnasium.make("made/Selection-v0", **keys)
    returns = []
    for seed in range(30):
        words.reset(seed=seed)
        env.reset(seed=seed)
        returns.append(sum(env.step(0)[1] for _ in range(4)))
        assert all(words.submit(1) for _ in range(4)) and words.get_reward() == returns[-1]
        if seed >= 3 and max(returns) > 0:
            break
    assert max(returns) > 0


def test_the_fast_oracle_is_fitted_once_and_gives_real_energies_near_the_hull(monkeypatch, empty_cache, tmp_path):
    real = made.oracles.load("sevennet-0", optimiser="bfgs")
    keys = {
        "system": "Mg-O",
        "oracle": {"type": "fast", "of": {"type": "sevennet-0", "optimiser": "bfgs"}},
        "known": "prototypes",
        "budget": 100,  # each processor makes another fit, so the median needs many queries
    }
    env = small("made/Edit-v0", **keys)
    steps = play(env)
    state = env.unwrapped.state
    known = made.known.KnownSet(state.elements, state.known).hull
    low = [q for q in state.queries if q.relaxed and known.e_above_hull(q.relaxed, q.energy_per_atom) < 0.05]
    assert len(low) > 3 and state.corrections == "mp2020"
    for query in low:
        assert query.energy_per_atom == pytest.approx(real.without_relaxing.evaluate(query.relaxed).energy_per_atom)
    relaxed = real.evaluate_many(query.submitted for query in low)
    assert np.median([q.energy_per_atom - each.energy_per_atom for q, each in zip(low, relaxed, strict=True)]) < 0.05

    monkeypatch.setattr(fast_oracle.oracles, "fit", None)
    for again in (small("made/Edit-v0", **keys), pickle.loads(pickle.dumps(env))):
        np.testing.assert_equal(play(again), steps)
    other = small("made/Discovery-v0", **keys)
    other.reset()
    assert other.step(low[0].submitted)[4]["energy_per_atom"] == low[0].energy_per_atom
    with pytest.raises(MadeError, match="for training"):
        RecordEpisodes(env, tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        (IDS[0], {"reward": "gap_closed"}, "needs a reference"),
        (IDS[0], {"track": "frontier-v3"}, "Did you mean"),
        (IDS[0], {"withhold": 1}, "withhold=1 is not valid"),
        (IDS[0], {"oracle": {"type": "fast", "fmax": 0.1}}, "has no key 'fmax'"),
        (IDS[0], {"oracle": "fast", "system": "Ag-Al-Au-Cu-Ni-Pd-Pt"}, "takes 6 elements"),
        (IDS[2], {"pool": "quickstart", "track": "frontier-v2-dev"}, "A pool takes no track"),
        (IDS[3], {"pool": "quickstart"}, "no answers for edited crystals"),
        (IDS[3], {"max_edits": 0}, "max_edits=0"),
        (IDS[3], {"batch": 2}, "no argument 'batch'|argument 'batch'"),
    ],
)
def test_bad_arguments_are_refused_by_name(name, keys, message):
    with pytest.raises(MadeError, match=message):
        gymnasium.make(name, **keys)
