"""Sweeps that are left alone: policies that hang, swell or die, a full disk, grids, and looking in on a run."""

import resource
import signal
import subprocess
import sys

import pytest
from helpers import POOLED, outcomes

import made
from made import records
from made.cli import main

pytestmark = pytest.mark.slow

PLUGINS = """
import os, pathlib, time
import made

class Steady:
    def propose(self, state):
        if len(state.queries) == 1:
            self.second_step()
        return made.load_pool("quickstart").candidates(state.elements)[len(state.queries)]
    def second_step(self):
        pass

class Hangs(Steady):
    def second_step(self):
        sum(range(10**15))  # in C, where no signal handler gets a turn

class Swells(Steady):
    def second_step(self):
        hoard = b"x" * 2**30
        time.sleep(600)

class Dies(Steady):
    def second_step(self):
        os._exit(9)

class DiesOnce(Steady):
    def second_step(self):
        if not os.path.exists("died"):
            pathlib.Path("died").touch()
            os.kill(os.getpid(), 9)
"""


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(PLUGINS)
    monkeypatch.chdir(tmp_path)


def test_a_policy_that_swells_or_dies_fails_its_own_episode_only(capsys):
    policies = "policies=[./mine.py:Swells,./mine.py:Dies,./mine.py:DiesOnce,./mine.py:Steady]"
    assert main(["run", *POOLED, policies, "launcher.memory_gb=0.9", "out=out"]) == 1
    assert "not scored: 1 of" in capsys.readouterr().out
    results = made.load_results("out")
    failures = dict(results.unfinished[["policy", "failure"]].to_numpy())
    assert "memory_gb=0.9" in failures["Swells"] and "status 9" in failures["Dies"]
    assert results.unfinished["queries"].tolist() == [1, 1] and set(results.summary["policy"]) == {"DiesOnce", "Steady"}
    queries = outcomes("out").set_index(["policy", "step"])
    assert queries.loc["DiesOnce"].equals(queries.loc["Steady"])

    assert main(["status", "out"]) == 1
    said = capsys.readouterr().out
    assert (
        "Dies on Sm-Y-Zr, episode 0, after 1 queries: its worker process died" in said and "No run is writing" in said
    )


def test_a_policy_that_hangs_fails_its_own_episode_only():
    assert main(["run", *POOLED, "policies=[./mine.py:Hangs,random]", "launcher.timeout_seconds=10", "out=out"]) == 1
    results = made.load_results("out")
    assert results.unfinished["queries"].tolist() == [1] and "timeout_seconds=10" in results.unfinished["failure"][0]
    assert results.episodes["policy"].tolist() == ["random"]


def test_a_full_disk_stops_the_run_and_loses_nothing(tmp_path):
    sweep = ["run", *POOLED, "policies=[random]", "budget=6"]
    assert main([*sweep, "out=whole"]) == 0
    (path,) = records.record_paths(tmp_path / "whole")
    room = sum(map(len, path.read_bytes().splitlines(keepends=True)[:5])) + 300  # ends within the fourth query

    def limit_file_sizes():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    command = [sys.executable, "-m", "made", *sweep, "out=tight"]
    done = subprocess.run(command, preexec_fn=limit_file_sizes, capture_output=True, text=True)
    assert done.returncode == 2 and "make room" in done.stderr and "Traceback" not in done.stderr
    assert (
        made.load_results("tight").unfinished["queries"].tolist() == [3] and made.load_results("tight").episodes.empty
    )
    assert main([*sweep, "out=tight"]) == 0 and outcomes("tight").equals(outcomes("whole"))


def test_a_grid_gives_labelled_variants_that_are_not_ranked_together(tmp_path, capsys):
    (tmp_path / "grid.yaml").write_text("""
policies: [random, {name: ucb, planner: ucb}]
grid:
  tolerance: [0.1, 0.01]
  policies.ucb.planner.exploration: [0.5, 2]
""")
    assert main(["run", "grid.yaml", "--dry-run", *POOLED]) == 0
    listing = capsys.readouterr().out
    assert "6 episode(s), with 18 queries to go" in listing and not (tmp_path / "results").exists()
    assert "results/grid/tolerance=0.01   ucb (exploration=0.5)" in listing

    assert main(["run", "grid.yaml", *POOLED]) == 0
    assert "Warning: these runs differ in tolerance" in capsys.readouterr().out
    results = made.load_results("results/grid")
    summary = results.summary.set_index("policy")
    assert summary["setup"].tolist() == ["tolerance=0.01"] * 3 + ["tolerance=0.1"] * 3 and len(results.comparisons) == 6
    explorations = {e.record.header.settings["policy"].get("planner").get("exploration") for e in results.finished}
    assert "ucb (exploration=2) (tolerance=0.1)" in summary.index and explorations == {None, 0.5, 2}

    assert main(["run", "grid.yaml", *POOLED, "episodes=2", "--dry-run"]) == 0
    assert "12 episode(s), with 18 queries to go" in capsys.readouterr().out
    assert main(["status", "results/grid"]) == 0 and "random (tolerance=0.01)" in capsys.readouterr().out


def test_a_grid_over_oracles_and_system_sizes(capsys):
    grid = ["grid.oracle=[sevennet-0,{type:sevennet-0,fmax:0.05}]", "grid.systems=[ternaries,quinaries]"]
    assert main(["run", "policies=[random]", "episodes=1", "known=elements", *grid, "--dry-run"]) == 0
    listing = capsys.readouterr().out
    assert "40 episode(s)" in listing and listing.count("oracle=sevennet-0+fmax=0.05,systems=quinaries") == 10


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("grid.tolerance=0.1", "needs keys with lists"),
        ("grid.tolerence=[0.1]", "Did you mean 'tolerance'"),
        ("grid.tolerance=[0.1,-1]", "tolerance=-1 is not valid"),
        ("grid.seed=[1,1]", "one label"),
        ("grid.out=[a,b]", "cannot be in the grid"),
        ("grid.policies.randm.selector=[random]", "Did you mean 'random'"),
        (f"grid.seed={list(range(1001))}", "the limit is 1,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_grid_is_refused_before_any_variant_runs(word, message, tmp_path, capsys):
    assert main(["run", *POOLED, word]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "results").exists()
