"""A real Ray cluster of two nodes on loopback, and submitit's local executor."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import QUICK, made_command, outcomes

import made
from made.cli import main

pytestmark = pytest.mark.slow

PLUGIN = """
import os, pathlib, sys
from ase.build import bulk
from beside import EDGE

def edge(structure):
    return structure.lattice.a

class Walker:
    def propose(self, state):
        if log := os.environ.get("NODE_LOG"):
            with open(log, "a") as file:
                print(os.environ["NODE"], os.getpid(), __file__, file=file)
            if len(state.queries) == 2 and not (flag := pathlib.Path(log + ".killed")).exists():
                flag.touch()
                os.kill(os.getpid(), 9)
        return bulk("NiAl", "cesiumchloride", a=EDGE + state.rng.random() / 5)
"""
CLUSTER = """
import os, sys
from ray.cluster_utils import Cluster

cluster = Cluster()
for name in ("head", "second"):
    os.environ |= {"NODE": name, "MADE_CACHE": os.path.abspath(name)}
    cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=80 * 2**20)
cluster.wait_for_nodes()
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""
SWEEP = [
    *QUICK,
    "oracle=emt",
    "policies=[./mine.py:Walker,{type:random,generator:{size:8}}]",
    "episodes=4",
    "max_atoms=3",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    (folder / "mine.py").write_text(PLUGIN)
    (folder / "beside.py").write_text("EDGE = 2.8")
    made_command("run", *SWEEP, "launcher=debug", "out=local", cwd=folder)
    return folder


@pytest.fixture
def address(tmp_path):
    """Each node has a working folder and a cache apart from the driver's. Ray's cloud probes meet a closed port."""
    closed = {"http_proxy": os.environ["MADE_MIRROR"], "RAY_USAGE_STATS_ENABLED": "0"}
    environment = os.environ | closed | {"NODE_LOG": str(tmp_path / "log")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], cwd=tmp_path, env=environment, **pipes) as cluster:
        yield next(line.strip() for line in cluster.stdout if line.startswith("127.0.0.1:"))


def test_a_ray_cluster_gives_the_same_queries_even_when_a_worker_is_killed(folder, address, tmp_path):
    ray = ["launcher=ray", f"launcher.address={address}", "workers=null"]
    done = made_command(
        "run", *SWEEP, *ray, "out=ray", cwd=folder, env=os.environ | {"MADE_CACHE": str(tmp_path / "own")}
    )
    assert "It goes on with another worker" in done.stderr
    assert outcomes(folder / "ray").equals(outcomes(folder / "local")) and len(outcomes(folder / "ray")) == 24
    nodes, workers, files = zip(*map(str.split, (tmp_path / "log").read_text().splitlines()), strict=True)
    assert len(set(workers)) <= 3  # two, and one in place of the dead one: they last from episode to episode
    assert all("/runtime_resources/" in file and not file.startswith(str(folder)) for file in files)
    assert all((tmp_path / node).exists() for node in set(nodes)) and not list(tmp_path.rglob("*.jsonl"))

    refused = made_command("run", *SWEEP, *ray, "launcher.gpus=1", "out=gpu", cwd=folder, check=False)
    assert refused.returncode == 2 and "no room for a worker" in refused.stderr


def test_ray_is_started_here_if_no_address_is_given_and_takes_rounds_and_a_users_function(folder):
    sweep = ["run", *SWEEP, "policies=[./mine.py:Walker]", "episodes=1", "batch=2"]
    sweep.append("objectives.edge={function:./mine.py:edge,min:2}")
    made_command(*sweep, "launcher=debug", "out=plain", cwd=folder)
    made_command(*sweep, "launcher=ray", "launcher.cpus=2", "out=started", cwd=folder)
    assert outcomes(folder / "started").equals(outcomes(folder / "plain"))
    assert outcomes(folder / "started")["property_edge"].between(2.8, 3.1).all()


def test_an_address_with_no_cluster_is_refused_at_once(tmp_path, capsys):
    nowhere = os.environ["MADE_MIRROR"].removeprefix("http://").strip("/")
    assert (
        main(["run", *QUICK, "policies=[random]", "launcher=ray", f"launcher.address={nowhere}", f"out={tmp_path}/out"])
        == 2
    )
    assert "Cannot join the Ray cluster" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_slurm_jobs_give_the_same_queries(folder):
    shutil.copytree(folder / "local", folder / "slurm", ignore=shutil.ignore_patterns("00[123].jsonl"))
    done = made_command("run", *SWEEP, "launcher=slurm", "launcher.cluster=local", "workers=2", "out=slurm", cwd=folder)
    assert "Submitted 2 job(s)" in done.stderr and outcomes(folder / "slurm").equals(outcomes(folder / "local"))
    assert made.load_results(folder / "slurm").unfinished.empty and not list(folder.glob("slurm/slurm/*_submitted.pkl"))
