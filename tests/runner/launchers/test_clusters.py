"""A real Ray cluster of two nodes on loopback, and one that the command starts."""

import os
import re
import shutil
import socket
import subprocess
import sys

import ase.io
import forked
import pytest
from helpers import QUICK, b2, outcomes

from made.cli import main

pytestmark = pytest.mark.slow

PLUGIN = """
import os, pathlib, sys
from ase.build import bulk
from beside import EDGE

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
EDGES = """
def edge(structure):
    from beside import EDGE  # its own folder's, and not the policy's
    return structure.lattice.a / EDGE
"""
CLUSTER = """
import os, sys
from ray.cluster_utils import Cluster

cluster = Cluster()
for name in ("head", "second"):
    os.environ |= {"NODE": name, "MADE_CACHE": os.path.abspath(name)}
    more = {"ray_client_server_port": int(sys.argv[1])} if name == "head" else {}
    cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=80 * 2**20, **more)
cluster.wait_for_nodes()
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""
MODULE = """
import os, pathlib, shutil

if log := os.environ.get("NODE_LOG"):  # on a node, which must do without the driver's data
    shutil.rmtree(pathlib.Path(log + ".data").read_text())
    with open(log + ".module", "a") as file:
        print(__file__, file=file)

class First:
    def score(self, state, candidates):
        return [-index for index in range(len(candidates))]
"""
PRELUDE = """
import os
from made.runner.launchers import ray_cluster
from made.runner.launchers.settings import Launcher

def group(count=None, **keys):
    return ray_cluster.ray_workers(Launcher(name="ray", **keys), count, {}, {})
"""
PLAIN = ["run", "systems=[Al-Ni]", "oracle=emt", "known=elements", "policies=[template]", "budget=2", "episodes=1"]
PLAIN.append("oracle.fmax=0.5")
SWEEP = [
    *QUICK,
    "reference=prototypes",
    "oracle=emt",
    "oracle.fmax=0.5",  # relaxing is most of the work, and is not what is tested
    "policies=[./mine.py:Walker,{type:random,generator:{size:8}}]",
    "episodes=4",
    "max_atoms=3",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    (folder / "mine.py").write_text(PLUGIN)
    (folder / "beside.py").write_text("EDGE = 2.8")
    ran("run", *SWEEP, "launcher=debug", "out=local", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def nodes_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("nodes")


@pytest.fixture(scope="module")
def client_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def address(nodes_folder, client_port):
    """Each node has a working folder and a cache apart from the driver's. Ray's cloud probes meet a closed port."""
    environment = without_probes() | {"NODE_LOG": str(nodes_folder / "log"), "RAY_enable_worker_prestart": "0"}
    environment["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # or Ray's client server fails about one connection in ten
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", CLUSTER, str(client_port)]
    with subprocess.Popen(command, cwd=nodes_folder, env=environment, **pipes) as cluster:
        yield next(line.strip() for line in cluster.stdout if line.startswith("127.0.0.1:"))


@pytest.fixture(autouse=True)
def no_cluster_of_the_users(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_enable_worker_prestart", "0")  # an idle Python for each core is most of a start


def without_probes():
    return os.environ | {"http_proxy": os.environ["MADE_MIRROR"], "RAY_USAGE_STATS_ENABLED": "0"}


def python(script, **variables):
    return forked.run(PRELUDE + script, env=without_probes() | variables)


def ran(*words, **place):
    return forked.run(forked.command(*words), **place)


def test_a_ray_cluster_gives_the_same_queries_even_when_a_worker_is_killed(folder, address, nodes_folder, tmp_path):
    ray = ["launcher=ray", f"launcher.address={address}", "workers=null"]
    said = ran("run", *SWEEP, *ray, "out=ray", cwd=folder, env=os.environ | {"MADE_CACHE": str(tmp_path / "own")})
    assert "It goes on with another worker" in said
    assert outcomes(folder / "ray").equals(outcomes(folder / "local")) and len(outcomes(folder / "ray")) == 24
    nodes, workers, files = zip(*map(str.split, (nodes_folder / "log").read_text().splitlines()), strict=True)
    assert len(set(workers)) <= 3  # two, and one in place of the dead one: they last from episode to episode
    assert all("/runtime_resources/" in file and not file.startswith(str(folder)) for file in files)
    assert set(nodes) <= {"head", "second"} and not list(nodes_folder.rglob("*.jsonl"))

    assert "no room for a worker" in ran("run", *SWEEP, *ray, "launcher.gpus=1", "out=gpu", cwd=folder, status=2)


def test_ray_is_started_here_if_no_address_is_given_and_takes_rounds_and_a_users_function(folder):
    sweep = ["run", *SWEEP, "policies=[./mine.py:Walker]", "episodes=1", "batch=2"]
    sweep.append("objectives.edge={function:other/edges.py:edge,min:2}")
    (folder / "other/lab").mkdir(parents=True)
    (folder / "other/edges.py").write_text(EDGES)
    (folder / "other/beside.py").write_text("from lab.units import EDGE")
    (folder / "other/lab/units.py").write_text("EDGE = 1")
    ran(*sweep, "launcher=debug", "out=plain", cwd=folder)
    ran(*sweep, "launcher=ray", "launcher.cpus=2", "out=started", cwd=folder)
    assert outcomes(folder / "started").equals(outcomes(folder / "plain"))
    assert outcomes(folder / "started")["property_edge"].between(2.8, 3.1).all()


def test_an_address_with_no_cluster_is_refused_at_once(tmp_path, capsys):
    nowhere = os.environ["MADE_MIRROR"].removeprefix("http://").strip("/")
    assert (
        main(["run", *QUICK, "policies=[random]", "launcher=ray", f"launcher.address={nowhere}", f"out={tmp_path}/out"])
        == 2
    )
    assert "Cannot join the Ray cluster" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_data_and_a_module_reach_a_node_from_two_equal_folders_and_through_the_client(
    address, client_port, nodes_folder, tmp_path
):
    first = tmp_path / "first"
    (first / "lab").mkdir(parents=True)
    (first / "lab/ranking.py").write_text(MODULE)
    (first / "cells").mkdir()
    ase.io.write(first / "cells/some.extxyz", [b2(a=edge) for edge in (2.6, 2.9, 3.2)])
    second = shutil.copytree(first, tmp_path / "second")
    policy = "policies=[{type:random,generator:{type:files,path:cells},selector:lab.ranking:First}]"
    sweep = ["run", *SWEEP, policy, "episodes=1", "budget=2", "out=out", "launcher=ray"]
    for driver, where in {first: address, second: f"ray://127.0.0.1:{client_port}"}.items():
        (nodes_folder / "log.data").write_text(str(driver / "cells"))
        ran(*sweep, cwd=driver, env=without_probes() | {"RAY_ADDRESS": where})
        assert not (driver / "cells").exists()
    assert outcomes(first / "out").equals(outcomes(second / "out")) and len(outcomes(first / "out")) == 2
    files = (nodes_folder / "log.module").read_text().split()
    assert len(files) == 2 and all("/runtime_resources/" in file for file in files)


def test_a_worker_that_fits_on_no_node_is_refused_or_said_to_be_waited_for(address):
    script = """
import pytest
with pytest.raises(ValueError, match="no room for a worker.*its nodes have 1 CPU"), group(cpus=2):
    pass
ray_cluster.QUIET_SECONDS = 0
with group(2, cpus=2) as workers:
    assert [worker.is_ready() for worker in workers.workers] == [False, False]
"""
    said = python(script, RAY_ADDRESS=address)
    assert "room for 0 of the 2 workers. Waiting for it to grow: each of the others needs launcher.cpus=2" in said
    assert said.count("Still waiting for Ray to start a worker with 2 CPU(s)") == 1


@pytest.mark.parametrize("launcher", ["debug", "local", "slurm launcher.cluster=local"])
def test_the_plainest_command_runs_on_each_launcher(launcher, tmp_path):
    assert main([*PLAIN, *f"launcher={launcher}".split(), f"out={tmp_path}"]) == 0
    assert len(outcomes(tmp_path)) == 2


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs to choose its cores")
def test_the_plainest_command_starts_ray_here_and_keeps_to_the_cores_it_was_given(tmp_path):
    """No setting names a file, so there is nothing to send."""
    script = f"""
import ray
from made.cli import main

class Seen(ray_cluster.WorkerGroup):
    def close(self):
        print("Seen:", len(self.workers), ray.cluster_resources()["CPU"], ray.nodes()[0]["NodeManagerAddress"])
        super().close()

ray_cluster.WorkerGroup = Seen
os.sched_setaffinity(0, {{min(os.sched_getaffinity(0))}})
assert main({[*PLAIN, "launcher=ray", "launcher.address=local", f"out={tmp_path}"]}) == 0
"""
    assert "Seen: 1 1.0 127.0.0.1" in python(script, RAY_ADDRESS="127.0.0.1:0")
    assert len(outcomes(tmp_path)) == 2


def test_ray_places_as_many_fractions_of_gpus_as_are_counted():
    script = """
import ray
from ray.util.placement_group import placement_group, remove_placement_group

ray.init("local", num_cpus=11, num_gpus=2, include_dashboard=False, object_store_memory=80 * 2**20)
for gpus in (0.2, 0.4):
    with group(gpus=gpus) as workers:
        count = len(workers.workers)
    placed = placement_group([{"CPU": 1, "GPU": gpus}] * count)
    assert placed.wait(300)
    one_more = placement_group([{"CPU": 1, "GPU": gpus}])
    assert not one_more.wait(0.5)
    remove_placement_group(one_more)
    remove_placement_group(placed)
    print('Count:', count, flush=True)
ray.shutdown()
"""
    assert re.findall(r"Count: (\d+)", python(script)) == ["10", "4"]
