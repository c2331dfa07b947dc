"""`made pool`, sweeps on pools, `made train rl`, and trained agents in policies."""

import gzip
import re
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, b2, outcomes

import made
from made import MadeError, policies
from made._utils import array_files
from made.cli import main
from made.oracles import Oracle
from made.policies.agents import load_agent
from made.policies.registry import build
from made.rl.network import RowScorer

pytestmark = pytest.mark.slow

FIXTURES = ROOT / "tests/fixtures"
SMALL = ["budget=8", "max_atoms=4", "envs=4", "rollout_steps=16", "batch_size=32", "width=8"]


@pytest.fixture(scope="module")
def agents(pool, tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents")
    for env in ("selection", "composition"):
        assert main(["train", "rl", f"env={env}", f"pool={pool}", *SMALL, "steps=192", f"out={folder / env}"]) == 0
    return folder


@pytest.mark.long
def test_a_pool_resumes_without_repeating_and_is_the_same_with_two_workers(
    pool, pool_words, tmp_path, monkeypatch, empty_cache
):
    real, calls = Oracle.evaluate, []

    def evaluate(oracle, crystal):
        calls.append((oracle.settings.max_steps, crystal))
        if len(calls) == 20:
            raise KeyboardInterrupt
        return real(oracle, crystal)

    monkeypatch.setattr(Oracle, "evaluate", evaluate)
    command = ["pool", *pool_words, "systems=[Al-Ni]", "size=12"]
    assert main([*command, f"out={tmp_path}/a.pool"]) == 130 and not (tmp_path / "a.pool").exists()
    assert main([*command, f"out={tmp_path}/a.pool"]) == 0 and len(calls) == len(set(calls)) + 1
    assert main([*command, "workers=2", f"out={tmp_path}/b.pool"]) == 0
    assert (tmp_path / "a.pool").read_bytes() == (tmp_path / "b.pool").read_bytes()
    shutil.rmtree(empty_cache / "relaxations")  # so that the workers have something to relax
    assert main([*command, "workers=2", f"out={tmp_path}/afresh.pool"]) == 0
    contents = (gzip.decompress((tmp_path / f"{name}.pool").read_bytes()) for name in ("a", "afresh"))
    assert len({re.sub(rb'"seconds":[^,}]+', b"", content) for content in contents}) == 1
    assert main([*command, "size=13", f"out={tmp_path}/a.pool"]) == 2
    assert main([*command, "surrogate.max_steps=500", f"out={tmp_path}/c.pool"]) == 2


def test_a_structure_outside_the_pool_gets_no_energy(pool):
    opened = made.load_pool(pool)
    inside = opened.candidates("Al-Ni")[3]
    assert opened.oracle.evaluate(inside.atoms) == opened.oracle.evaluate(inside.structure)
    assert opened.oracle.evaluate(inside).energy_per_atom == made.oracles.load("emt").evaluate(inside).energy_per_atom
    outside = opened.oracle.evaluate(b2(a=2.9001))
    assert (outside.status, outside.energy_per_atom) == ("invalid", None) and "not in the pool" in outside.reason


def test_a_sweep_on_a_pool_is_the_live_sweep_on_its_candidates(pool, agents, tmp_path):
    def sweep(out, generator, surrogate, *words):
        pipelines = {
            "random": "selector:random",
            "ranked": f"selector:{{type:surrogate{surrogate}}}",
            "selects": f"selector:{{type:agent,path:{agents}/selection}}",
        }
        specs = [f"{{name:{name},planner:all,generator:{generator},{part}}}" for name, part in pipelines.items()]
        specs.append(f"{{name:plans,planner:{{type:agent,path:{agents}/composition}},generator:{generator}}}")
        common = ["systems=[Al-Ni]", "budget=5", "episodes=1", "max_atoms=4", f"policies=[{','.join(specs)}]"]
        assert main(["run", *common, *words, f"out={tmp_path / out}"]) == 0
        return outcomes(tmp_path / out), made.load_results(tmp_path / out).episodes[["msun", "audc", "af", "ef", "ok"]]

    replayed = sweep("replayed", "random", "", f"pool={pool}", "workers=2")
    live = sweep(
        "live",
        f"{{type:replay,path:{pool}}}",
        ",oracle:{type:emt,max_steps:0}",
        "oracle=emt",
        "known=elements",
        "workers=1",
    )
    for first, second in zip(replayed, live, strict=True):
        pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert replayed[1]["ok"].tolist() == [5] * 4


def test_the_shipped_pool_needs_no_potential(tmp_path):
    words = ["run", "pool=quickstart", "budget=3", "episodes=1", "workers=1", f"out={tmp_path}"]
    models = {"torch", "sevenn", "made.oracles.potentials.sevennet"}  # the fast engine needs only the last
    code = f"import sys, made.cli; assert made.cli.main({words}) == 0; assert not {models} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert set(made.load_results(tmp_path).queries["status"]) == {"ok"}


def test_training_learns_and_the_saved_agent_is_the_trained_network(tmp_path):
    assert main(["train", "rl", "steps=12000", "budget=20", "learning_rate=0.003", f"out={tmp_path}"]) == 0
    curve = pd.read_csv(tmp_path / "curve.csv")["discoveries"]
    assert curve.iloc[-1] > 1.3 * curve.iloc[0]

    env = gymnasium.make("made/Selection-v0", pool="quickstart", budget=20).unwrapped
    env.reset(seed=0)
    for _ in range(5):
        observation = env.step(0)[0]
    scorer, arrays = (
        RowScorer(env.observation_space, 64),
        array_files.read(tmp_path / "state.safetensors", "made-agent-state", 1, "")[0],
    )
    scorer.load_state_dict({name: torch.tensor(array) for name, array in arrays.items() if "/" not in name})
    logits = scorer({key: torch.tensor(value)[None] for key, value in observation.items()})[0, :-1].detach()
    selector = build("selector", {"type": "agent", "path": str(tmp_path), "oracle": env.surrogate})
    assert np.allclose(selector.score(env.state, env.offer), logits, atol=1e-4) and logits.std() > 0.1


def test_training_resumes_to_the_same_agent(pool, agents, tmp_path, capsys):
    command = ["train", "rl", f"pool={pool}", *SMALL, f"out={tmp_path}"]
    assert main([*command, "steps=64"]) == 0
    before = (tmp_path / "curve.csv").read_text()  # with its timings, which a fresh start would not repeat
    assert main([*command, "steps=192"]) == 0 and (tmp_path / "curve.csv").read_text().startswith(before)
    np.testing.assert_equal(*(load_agent(place, "selection").layers for place in (tmp_path, agents / "selection")))
    assert main([*command, "seed=1"]) == 2 and "seed from 0 to 1" in capsys.readouterr().err


def test_agents_pass_the_public_checks_on_another_system_size(agents):
    policies.check_generator({"type": "replay", "path": "quickstart"}, system="Sm-Y-Zr")
    policies.check_planner({"type": "agent", "path": str(agents / "composition")})
    policies.check_selector({"type": "agent", "path": str(agents / "selection")})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["pool={pool}", "oracle=sevennet-0"], "made with the oracle emt"),
        (["pool={pool}", "oracle.fmax=0.1"], "fmax from 0.02 to 0.1"),
        (["pool={pool}", "systems=[Fe-Ni]"], "does not hold it"),
        (["pool=quickstart", "policies=[{{selector:{{type:agent,path:{agents}/selection}}}}]"], "asks for another"),
        (["pool={pool}", "policies=[{{planner:{{type:agent,path:{agents}/selection}}}}]"], "spaces of env=selection"),
        (["pool={pool}", "policies=[{{planner:{{type:agent,path:{pool}}}}}]"], "not a safetensors file"),
        (["pool={agents}/selection/curve.csv"], "is not a pool"),
    ],
)
def test_a_pool_or_an_agent_that_does_not_fit_is_refused(words, message, pool, agents, tmp_path, capsys):
    words = [word.format(pool=pool, agents=agents) for word in words]
    assert main(["run", *words, "budget=3", f"out={tmp_path}/out"]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_cut_or_newer_pool_is_refused(pool, tmp_path):
    content = Path(pool).read_bytes()
    (tmp_path / "cut.pool").write_bytes(content[:-50])
    (tmp_path / "new.pool").write_bytes(gzip.compress(gzip.decompress(content).replace(b'"version":1', b'"version":2')))
    for name, message in {"cut": "is damaged", "new": "Upgrade MADE"}.items():
        with pytest.raises(MadeError, match=f"{name}.pool.*{message}"):
            made.load_pool(tmp_path / f"{name}.pool")


def test_version_1_pools_and_agents_still_open_and_resume(tmp_path):
    shutil.copytree(FIXTURES / "agent-v1", tmp_path / "agent")
    assert [weights.shape for weights, _ in load_agent(tmp_path / "agent", "selection").layers] == [
        (4, 27),
        (4, 4),
        (1, 4),
    ]
    assert main(["train", "rl", str(FIXTURES / "agent-v1/settings.yaml"), "steps=16", f"out={tmp_path}/agent"]) == 0
    curve = pd.read_csv(tmp_path / "agent/curve.csv")
    (stored,) = array_files.read(FIXTURES / "agent-v1/state.safetensors", "made-agent-state", 1, "")[1]["curve"]
    assert curve["steps"].tolist() == [8, 16] and curve.iloc[0].to_dict() == pytest.approx(stored)  # timing and all


def test_training_on_hull_gain_logs_the_gain_in_ev_and_keeps_to_that_reward(tmp_path, capsys):
    words = [
        "train",
        "rl",
        "systems=[Li-Pb-Tl]",
        "budget=8",
        "envs=8",
        "rollout_steps=64",
        "steps=1",
        f"out={tmp_path}",
    ]
    assert main([*words, "reward=hull_gain"]) == 0 and "Hull gain an episode" in capsys.readouterr().out
    env = gymnasium.make("made/Selection-v0", pool="quickstart", system="Li-Pb-Tl", budget=8, reward="hull_gain")
    returns = []
    for seed in range(64):
        env.reset(seed=seed)
        returns.append(sum(env.step(0)[1] for _ in range(8)))
    # An untrained agent picks at random too.
    assert pd.read_csv(tmp_path / "curve.csv")["hull_gain"][0] == pytest.approx(np.mean(returns), rel=0.5)
    assert main(words) == 2 and "reward from hull_gain to discoveries" in capsys.readouterr().err.replace("'", "")


def test_the_shipped_agent_lowers_the_hull_more_than_random_picks_on_a_system_it_never_saw(tmp_path):
    keys = {"pool": "quickstart", "systems": ["Pr-Sn-Tm"], "budget": 6, "episodes": 4, "workers": 1, "out": tmp_path}
    gains = made.run(policies=["random", "template-agent"], **keys).episodes.groupby("policy")["hull_gain"].mean()
    assert gains["template-agent"] > 2 * gains["random"] and gains["template-agent"] > 0.001
