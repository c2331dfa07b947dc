"""The environment's own time per step around queries 200 and 2,000, its memory, and that of a sweep's workers."""

import json
import resource
import subprocess
import sys
import tempfile

import gymnasium
import numpy as np
import psutil
from common import print_hardware, timed

from made.crystals.formulas import formula_space
from made.policies.generators.templates import TemplateGenerator

TERNARY = "Mg-Sn-Sr"  # it repeats formulas most
SYSTEM = "Al-Hg-K-Mg-W"  # it has the largest hull
EARLY = slice(150, 250)
LATE = slice(1950, 2050)


def long_episode(system: str) -> None:
    """With the observation, the hull, matching and the relaxed Structure; without the oracle and the proposals."""
    oracle = {"type": "sevennet-0", "optimiser": "bfgs"}
    env = gymnasium.make("made/Discovery-v0", system=system, oracle=oracle, budget=LATE.stop)
    env.reset(seed=0)
    state = env.get_wrapper_attr("state")
    generator = TemplateGenerator()
    seconds = []
    resident = []
    space = generator.narrow(state, formula_space(state.elements, state.max_atoms))
    for crystal in generator.generate(state, [space[index] for index in state.rng.choice(len(space), LATE.stop)], 1):
        (*_, info), elapsed = timed(env.step, crystal)
        seconds.append(elapsed - info["oracle_seconds"])
        resident.append(psutil.Process().memory_info().rss)
    early, late = (1000 * np.mean(seconds[window]) for window in (EARLY, LATE))
    halves = np.diff(np.array(resident)[[49, 1049, 2049]]) / 1e6  # kB a query
    record = np.mean([len(json.dumps(query.to_json())) for query in env.get_wrapper_attr("state").queries]) / 1000
    print(
        f"{system}: {early:.1f} ms a step, then {late:.1f} ms ({late / early:.1f}x). Memory grows by "
        f"{halves[0]:.1f} kB a query, then {halves[1]:.1f} kB; a query's record is {record:.1f} kB.",
        flush=True,
    )


def peak_gigabytes() -> float:
    """Of the largest process in a two-worker sweep with the default oracle and the surrogate."""
    with tempfile.TemporaryDirectory() as folder:
        policies = "policies=[random,{type:template-surrogate,generator:{size:128}}]"
        sweep = [f"systems=[{SYSTEM}]", policies, "budget=20", "episodes=1", "workers=2", f"out={folder}"]
        subprocess.run([sys.executable, "-m", "made", "run", *sweep], check=True, capture_output=True)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def main() -> None:
    print_hardware()
    print(f"Peak memory of any process in a sweep on {SYSTEM}: {peak_gigabytes():.2f} GB", flush=True)
    for system in (TERNARY, SYSTEM):
        long_episode(system)


if __name__ == "__main__":
    main()
