"""Steps a second on a replay pool and with the fast oracle, on one core, with random allowed actions.

Resets and observations are included.

python benchmarks/replay.py [POOL ...]
"""

import sys

import gymnasium
import numpy as np
from common import print_hardware, timed

import made

STEPS = 20_000
EDIT_STEPS = 1000
EDIT_SYSTEMS = ("Ag-Cu-O", "Li-Mg-Si-Sr", "Ag-Ga-Mn-Ru-Sm")


def play(env, steps, rng):
    env.reset(seed=0)
    for _ in range(steps):
        allowed = np.flatnonzero(env.unwrapped.action_masks())
        if env.step(allowed[int(rng.random() * len(allowed))])[2]:
            env.reset()


def main(*pools):
    print_hardware()
    for pool in pools or ["quickstart"]:
        system = made.load_pool(pool).systems[0]
        max_atoms = made.load_pool(pool).header["max_atoms"]
        for name, atoms in (("Selection", max_atoms), ("Composition", max_atoms), ("Composition", 20)):
            env = gymnasium.make(f"made/{name}-v0", pool=pool, system=system, max_atoms=atoms)
            rng = np.random.default_rng(0)
            play(env, 200, rng)  # compiles
            _, seconds = timed(play, env, STEPS, rng)
            print(f"{system}, {name}, {env.action_space.n:,} actions: {STEPS / seconds:,.0f} steps a second")
    for system in EDIT_SYSTEMS:
        env = gymnasium.make("made/Edit-v0", track="frontier-v2-dev", system=system, oracle="fast", reward="gap_closed")
        rng = np.random.default_rng(0)
        play(env, 20, rng)  # fits the potential
        _, seconds = timed(play, env, EDIT_STEPS, rng)
        print(f"{system}, Edit: {EDIT_STEPS / seconds:,.0f} steps a second")


if __name__ == "__main__":
    main(*sys.argv[1:])
