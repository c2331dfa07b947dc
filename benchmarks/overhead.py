"""What a 50-query `made run` spends outside its episode, on one core and with warm caches.

    python benchmarks/overhead.py [--against FOLDER]

FOLDER is another checkout of MADE. The two take turns, and their records must hold the same results.
Times are CPU time, so a busy machine disturbs them less.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import print_hardware

from made import records

# The record's times then count CPU time, like the whole that they are taken from.
COMMAND = "import runpy, time; time.perf_counter = time.process_time; runpy.run_module('made', run_name='__main__')"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(checkout: Path, *keys: str) -> tuple[float, float, object]:
    """The seconds inside and outside the episode, and its results."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["run", "systems=[Mg-Sn-Sr]", "episodes=1", "workers=1", f"out={folder}", *keys]
        before = children_seconds()
        command = [sys.executable, "-c", COMMAND, *words]
        subprocess.run(command, cwd=checkout, env=os.environ | ONE_THREAD, capture_output=True, check=True)
        whole = children_seconds() - before
        record = records.read(*records.record_paths(Path(folder)))
    episode = sum(query.evaluation.seconds for query in record.queries)
    episode += sum(cost.policy_seconds + cost.environment_seconds for cost in record.costs)
    queries = [(query.submitted, query.energy_per_atom, query.discovery) for query in record.queries]
    return episode, whole - episode, (queries, record.measures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", type=Path, metavar="FOLDER")
    parser.add_argument("--policy", default="maskgxt")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    checkouts = {"this": Path(__file__).parents[1]} | ({"other": arguments.against} if arguments.against else {})
    policy = f"policies=[{arguments.policy}]"
    print_hardware()
    for checkout in checkouts.values():
        run(checkout, policy, "budget=5")  # fills the caches
    outside: dict[str, list[float]] = {name: [] for name in checkouts}
    for seed in range(arguments.seeds):
        results = []
        for name, checkout in checkouts.items():
            episode, seconds, result = run(checkout, policy, "budget=50", f"seed={seed}")
            outside[name].append(seconds)
            results.append(result)
            print(f"seed {seed}, {name} checkout: episode {episode:.1f} s, outside it {seconds:.2f} s", flush=True)
        if arguments.against:
            print("  the same results" if results[0] == results[1] else "  THE RESULTS DIFFER")
    print("Outside the episode, on average:", ", ".join(f"{name} {np.mean(s):.2f} s" for name, s in outside.items()))


if __name__ == "__main__":
    main()
