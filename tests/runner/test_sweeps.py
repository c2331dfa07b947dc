"""Whole sweeps: killed, resumed, extended, changed and broken."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import weakref

import ase.io
import pandas as pd
import psutil
import pytest
from ase.build import bulk
from filelock import FileLock
from helpers import QUICK, b1, b2, l12, made_command, outcomes

import made
from made import records
from made.cli import main
from made.crystals import Crystal, why_not_solid
from made.policies import registry

pytestmark = pytest.mark.slow

PLUGINS = '''
import os, random, time
import numpy as np
from ase.build import bulk

class Learner:
    """Keeps its own state, and draws from every kind of random stream."""
    def __init__(self):
        self.size = 2.8 + random.random() / 10
    def propose(self, state):
        if os.environ.get("STALL") and len(state.queries) == 2:
            time.sleep(600)
        self.size += (np.random.rand() + state.rng.random() + state.discoveries) / 50
        return bulk("NiAl", "cesiumchloride", a=self.size)

class Flaky:
    def __init__(self, api_key=None):
        pass
    def propose(self, state):
        if len(state.queries) == 1 and "MENDED" not in os.environ:
            raise KeyError("oops " + os.environ["SERVICE_TOKEN"])

class Editing(Learner):
    def propose(self, state):
        with open(__file__, "a") as file:
            file.write("# a change of heart\\n")
        return super().propose(state)
'''
POLICIES = (
    "policies=[./mine.py:Learner,random,{type:template-surrogate,generator:{size:12}},{name:walk,planner:iterative}]"
)
SWEEP = [*QUICK, POLICIES, "budget=4", "episodes=2", "launcher=debug", "reference=prototypes", "surrogate_budget=400"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(PLUGINS)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    (folder / "mine.py").write_text(PLUGINS)
    made_command("run", *SWEEP, "out=out", cwd=folder)
    return folder / "out"


def geometries(folder):
    return [[(q.submitted, q.relaxed) for q in records.read(path).queries] for path in records.record_paths(folder)]


def assert_same(first, second):
    pd.testing.assert_frame_equal(outcomes(first), outcomes(second), check_exact=True)
    assert geometries(first) == geometries(second)


def snapshot(folder):
    return {path: path.read_bytes() for path in records.record_paths(folder)}


def test_the_worker_count_changes_nothing(undisturbed, tmp_path):
    made_command("run", *SWEEP, "workers=3", "launcher=local", "out=out")
    assert_same(tmp_path / "out", undisturbed)
    assert (
        len(outcomes(undisturbed)) == 4 * 2 * 4
        and len({str(each) + str(each[0][0].key) for each in geometries(undisturbed)}) == 8
    )


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_run_stopped_mid_episode_resumes_to_the_same_queries(undisturbed, tmp_path, stop):
    command = [sys.executable, "-m", "made", "run", *SWEEP, "workers=2", "launcher=local", "out=out"]
    heed_ctrl_c = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    driver = subprocess.Popen(command, env=os.environ | {"STALL": "1"}, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c)
    stalled = records.record_path(tmp_path / "out", "Learner", "Al-Ni", 0)
    while not (stalled.exists() and records.peek(stalled)[1] == 2):
        assert driver.poll() is None, driver.stderr.read()
        time.sleep(0.05)
    assert len(psutil.Process(driver.pid).children()) >= 2
    driver.send_signal(stop)
    said = driver.communicate(timeout=60)[1].decode()  # returns only once the workers, which share the pipe, are gone
    assert stop == signal.SIGKILL or (driver.returncode == 130 and "Traceback" not in said)
    assert "Learner" in set(made.load_results("out").unfinished["policy"])
    with stalled.open("ab") as file:
        file.write(b'{"query":{"step":3,"submi')  # as if the kill had come mid-write

    assert "did not repeat" not in made_command("run", *SWEEP, "out=out").stderr
    assert_same(tmp_path / "out", undisturbed)


def test_every_policy_resumes_from_any_step(undisturbed, tmp_path):
    shutil.copytree(undisturbed, "out")
    for index, path in enumerate(records.record_paths(tmp_path / "out")):
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[: 2 + (index + 1) % 4]))
    begun = {path: content for path, content in snapshot(tmp_path / "out").items() if records.peek(path)[1]}
    assert main(["run", *SWEEP, "out=out"]) == 0
    assert_same(tmp_path / "out", undisturbed)
    assert [path.read_bytes().startswith(content) for path, content in begun.items()] == [True] * 6  # timings and all


def test_a_run_is_extended_without_touching_what_is_there(undisturbed, tmp_path):
    assert main(["run", *SWEEP, "policies=[random]", "episodes=1", "out=out"]) == 0
    before = snapshot(tmp_path / "out")
    assert main(["run", *SWEEP, "out=out"]) == 0
    assert_same(tmp_path / "out", undisturbed)
    assert main(["run", *SWEEP, "policies=[random]", "systems=[Al-Cu,Al-Ni]", "out=out"]) == 0
    assert before.items() <= snapshot(tmp_path / "out").items() and len(snapshot(tmp_path / "out")) == 10


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("budget=3", "budget from 4 to 3"),
        ("tolerance=0.01", "tolerance from 0.1 to 0.01"),
        ("batch=2", "batch from 1 to 2"),
        ("objectives.density.max=5", "objectives.density from (not set)"),
        ("seed=1", "seed from 0 to 1"),
        ("protocol=paper", "protocol from strict to paper"),
        ("oracle=emt", "oracle.model from sevennet-0 to emt"),
        ("oracle.fmax=0.05", "oracle.fmax from 0.02 to 0.05"),
        ("known=prototypes", "known from ['elements'] to ['prototypes']"),
        ("policies.random.generator.size=8", "policies.random.generator.size from 1024 to 8"),
        ("policies.walk.planner.max_attempts=1", "policies.walk.planner.max_attempts from 5 to 1"),
    ],
)
def test_a_changed_setting_is_refused_by_name(undisturbed, capsys, change, named):
    before = snapshot(undisturbed)
    assert main(["run", *SWEEP, change, f"out={undisturbed}"]) == 2
    assert named in capsys.readouterr().err and snapshot(undisturbed) == before


def test_changed_code_and_changed_data_are_refused(tmp_path, capsys):
    ase.io.write("known.extxyz", [bulk("Al"), bulk("Ni")])
    sweep = ["run", *QUICK, "policies=[./mine.py:Learner]", "known=known.extxyz", "launcher=debug", "out=out"]
    assert main(sweep) == 0
    shutil.move("known.extxyz", "moved.extxyz")
    assert main([*sweep, "known=moved.extxyz"]) == 0
    ase.io.write("known.extxyz", [bulk("Al"), bulk("Ni"), b2()])
    assert main(sweep) == 2 and "known: its structures for Al-Ni are not the same" in capsys.readouterr().err
    (tmp_path / "mine.py").write_text(PLUGINS.replace("2.8", "2.9"))
    assert (
        main([*sweep, "known=moved.extxyz"]) == 2
        and "policies.Learner.type from Learner (code" in capsys.readouterr().err
    )


def test_a_policy_that_raises_fails_its_own_episode_and_can_be_tried_again(tmp_path, capsys, monkeypatch):
    sweep = ["run", *QUICK, "policies=[{type:./mine.py:Flaky,api_key:sk-very-secret},random]", "out=out"]
    sweep.append("launcher=debug")
    monkeypatch.setenv("SERVICE_TOKEN", "also-very-secret")
    assert main(sweep) == 1
    said, results = capsys.readouterr(), made.load_results("out")
    assert (
        "KeyError: 'oops ***'" in said.err and "mine.py, line 21" in said.err and "not scored: 1 of Flaky" in said.out
    )
    assert results.episodes["policy"].tolist() == ["random"] and "oops" in results.unfinished["failure"][0]
    monkeypatch.setenv("MENDED", "1")
    assert main(sweep) == 0
    assert made.load_results("out").episodes.set_index("policy").loc["Flaky", ["invalid", "msun"]].tolist() == [3, 0]
    assert not any(b"very-secret" in path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())


def test_code_edited_during_a_sweep_is_not_mixed_in(capsys):
    assert main(["run", *QUICK, "policies=[./mine.py:Editing]", "episodes=2", "launcher=debug", "out=out"]) == 1
    assert "edited while the sweep ran" in capsys.readouterr().err
    assert made.load_results("out").queries["episode"].tolist() == [0, 0, 0]


def test_two_runs_cannot_share_a_folder(undisturbed, capsys):
    with FileLock(undisturbed / ".lock"):
        assert main(["run", *SWEEP, f"out={undisturbed}"]) == 2
    assert "Another run is writing" in capsys.readouterr().err


def test_a_record_holds_what_is_needed_to_trust_it(undisturbed):
    path = records.record_path(undisturbed, "template-surrogate", "Al-Ni", 1)
    header, known, first, second, third, *_ = map(json.loads, path.read_text().splitlines())
    assert (header["format"], header["version"], header["provenance"]["config"]["budget"]) == ("made-episode", 4, 4)
    assert header["settings"]["oracle"]["weights_sha256"].startswith("7052cb42")
    assert header["settings"]["policy"]["selector"]["oracle"]["model"] == "sevennet-0"
    assert {"made", "pymatgen", "sevenn"} <= header["provenance"]["versions"].keys()
    assert first["query"]["submitted"] != first["query"]["evaluation"]["crystal"]
    assert (
        min(
            first["query"]["evaluation"]["seconds"], first["cost"]["policy_seconds"], first["cost"]["surrogate_seconds"]
        )
        > 0
    )
    kept = 2 * first["cost"]["notes"]["candidates"] - sum(first["cost"]["notes"].values())
    # On a budget, the last of the pool wait for the second query. Each result is then evaluated once.
    ranked = first["cost"]["surrogate_calls"] + second["cost"]["surrogate_calls"] - 1
    assert ranked == len({json.dumps(entry["crystal"]) for entry in known["entries"]}) + kept
    assert third["cost"]["surrogate_calls"] == 1


def test_every_built_in_component_runs_in_a_real_sweep(tmp_path):
    ase.io.write("candidates.extxyz", [b1(), b2(), l12(), b2(a=3.0)])
    (tmp_path / "all.yaml").write_text("""
policies:
  a: {planner: random, generator: random, filters: [min-distance], selector: diversity}
  b: {planner: iterative, generator: template, filters: [smact], selector: {type: surrogate, relax: false}}
  c: {planner: unexplored, generator: {type: pool, scope: formula}, filters: [chain], selector: random}
  d: {planner: ucb, generator: template, selector: {type: weighted, selectors: [surrogate, diversity], weights: [7, 3]}}
  e: {planner: diversity, generator: template, selector: {type: pareto, selectors: [surrogate, diversity]}}
  f: {planner: all, generator: {type: files, path: candidates.extxyz}, filters: [unique]}
  g: {generator: maskgxt, candidates_per_formula: 1}
  h: {generator: hybrid, candidates_per_formula: 1}
  i: {planner: likely, generator: template-net, selector: {type: hull-gain, force_calls: 60}, candidates_per_formula: 1}
  j: {generator: mutate}
  random-diversity:
""")
    made_command("run", "all.yaml", *QUICK, "workers=2")
    results = made.load_results("results/all")
    assert len(results.episodes) == 11 and (results.episodes["ok"] > 0).all()
    assert results.queries.query("policy == 'f'")["notes"].iloc[0]["rejected: repeats a candidate"] == 1
    for kind in ("planner", "generator", "filter", "selector"):
        unused = {name for name in registry.BUILT_IN[kind] if name not in (tmp_path / "all.yaml").read_text()}
        assert unused <= {"symmetric", "chemeleon", "llm", "agent", "replay"}  # these run in tests/extras, llm and rl


def test_plug_ins_by_import_path_and_entry_point_work_in_workers(tmp_path):
    site = tmp_path / "site"
    (site / "theirs-1.0.dist-info").mkdir(parents=True)
    (site / "theirs.py").write_text(
        PLUGINS + "\nclass Small:\n    def score(self, state, batch): return [-len(c) for c in batch]"
    )
    (site / "theirs-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1.0\n")
    points = "[made.policies]\nlearner = theirs:Learner\n[made.selectors]\nsmall = theirs:Small\n"
    (site / "theirs-1.0.dist-info/entry_points.txt").write_text(points)
    environment = os.environ | {"PYTHONPATH": str(site)}
    policies = "policies=[learner,{type:theirs:Learner,name:by-path},{type:random,selector:small}]"
    made_command("run", *QUICK, policies, "workers=2", "out=out", env=environment)
    queries = made.load_results("out").queries.set_index(["policy", "step"])
    assert queries.loc["learner", "energy_per_atom"].equals(queries.loc["by-path", "energy_per_atom"])
    assert set(queries.loc["random", "formula"]) == {"AlNi"}
    assert "theirs:Small" in made_command("list", env=environment).stdout


def test_a_worker_lets_go_of_crystals_when_its_system_changes(tmp_path):
    crystal = Crystal.of(bulk("Cu", a=3.6123))
    why_not_solid(crystal)
    held = weakref.ref(crystal)
    del crystal
    assert held() is not None
    keys = ["systems=[Al-Ni,Au-Cu]", "oracle=emt", "policies=[random]", "budget=1", "launcher=debug"]
    assert main(["run", *QUICK, *keys, f"out={tmp_path}/out"]) == 0
    assert held() is None
