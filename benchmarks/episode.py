"""Whole `made run` commands on one core, with the known set cached: a 50-query `maskgxt` episode, and start-up.

python benchmarks/episode.py [SYSTEM ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import print_hardware, stock_seconds

from made import records
from made.oracles.potentials.sevennet import stock_calculator

SEEDS = 3


def run(system, *keys):
    """The seconds until the first query was answered and until the command ended, and the episode's record."""
    with tempfile.TemporaryDirectory() as folder:
        keys = [f"systems=[{system}]", "episodes=1", "workers=1", f"out={folder}", *keys]
        started = time.perf_counter()
        quiet = subprocess.DEVNULL
        with subprocess.Popen([sys.executable, "-m", "made", "run", *keys], stdout=quiet, stderr=quiet) as command:
            while command.poll() is None and not any(records.peek(p)[1] for p in records.record_paths(Path(folder))):
                time.sleep(0.05)
            first = time.perf_counter() - started
        assert command.returncode == 0
        return first, time.perf_counter() - started, records.read(*records.record_paths(Path(folder)))


def main(systems):
    print_hardware()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for system in systems:
        run(system, "policies=[random]", "budget=1")  # fills the cache
        first, _, record = run(system, "policies=[random]", "budget=1")
        print(f"{system}: the first query starts after {first - record.queries[0].evaluation.seconds:.1f} s")
        for seed in range(SEEDS):
            _, whole, record = run(system, "policies=[maskgxt]", "budget=50", f"seed={seed}")
            answers = [query.evaluation for query in record.queries]
            oracle = sum(each.seconds for each in answers)
            policy = sum(each.policy_seconds for each in record.costs)
            episode = oracle + policy + sum(each.environment_seconds for each in record.costs)
            print(
                f"  seed {seed}: command {whole:.1f} s, episode {episode:.1f} s, of which policy {policy:.1f} s; "
                f"{np.mean([len(query.submitted) for query in record.queries]):.1f} atoms, "
                f"{np.mean([each.steps for each in answers]):.0f} steps",
                flush=True,
            )
        stock = stock_seconds(stock_calculator("sevennet-l3i5"), answers)
        print(f"  SevenNet's calculator on the last, estimated: {stock:.0f} s")


if __name__ == "__main__":
    main(sys.argv[1:] or ["Mg-Sn-Sr"])
