"""The environment's own time per step late in a quinary episode, and the memory of a sweep's workers."""

import resource
import subprocess
import sys
import tempfile

import gymnasium
import numpy as np
from common import print_hardware, timed

import made

SYSTEM, STEPS, WINDOW = "Al-Hg-K-Mg-W", 220, slice(180, 220)


def step_milliseconds(policy_name: str) -> np.ndarray:
    """With the observation, the hull, matching and the relaxed Structure; without the oracle and the policy."""
    env = gymnasium.make("made/Discovery-v0", system=SYSTEM, oracle="sevennet-0", budget=STEPS)
    env.reset(seed=0)
    policy, seconds = made.policies.load(policy_name), []
    for _ in range(STEPS):
        (*_, info), elapsed = timed(env.step, policy.propose(env.get_wrapper_attr("state")))
        seconds.append(elapsed - info["oracle_seconds"])
    return 1000 * np.array(seconds)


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
    for policy in ("template", "random"):
        late = step_milliseconds(policy)[WINDOW]
        print(f"{policy}: steps 181 to 220 take a median of {np.median(late):.1f} ms, and at most {late.max():.1f} ms")


if __name__ == "__main__":
    main()
