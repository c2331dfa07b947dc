"""A step's own CPU time as an episode fills with random orderings of one Al8Ni8 cell, as in an alloy search.

That is the time of `env.step` with the oracle's answer at hand. With --check, the episode is played again with
StructureMatcher alone, and the verdicts are compared.
"""

import argparse
import gc
import time
from unittest import mock

import numpy as np
from ase import Atoms
from ase.build import bulk
from common import print_hardware

import made
from made.crystals import Crystal, why_not_solid
from made.crystals.matching import identity
from made.envs import DiscoveryEnv
from made.oracles import Evaluation, Oracle, evaluate_all

COUNT = 165
WINDOWS = (slice(5, 15), slice(155, 165))  # around the 10th and the 160th
CELLS = {
    "fcc 2 x 2 x 1": bulk("Ni", "fcc", a=3.75, cubic=True) * (2, 2, 1),
    "bcc 2 x 2 x 2": bulk("Ni", "bcc", a=2.95, cubic=True) * (2, 2, 2),
    "primitive fcc 4 x 2 x 2": bulk("Ni", "fcc", a=3.75) * (4, 2, 2),
    "hcp 4 x 2 x 1": bulk("Ni", "hcp", a=2.65) * (4, 2, 1),  # few of its orderings are alike
}


def orderings(cell: Atoms) -> list[Crystal]:
    rng = np.random.default_rng(0)
    shuffled = (Crystal(rng.permutation([13, 28] * 8), cell.cell[:], cell.get_scaled_positions()) for _ in range(999))
    return list(dict.fromkeys(shuffled))[:COUNT]


def step_seconds(env: DiscoveryEnv, answers: dict[Crystal, Evaluation]) -> list[float]:
    for cached in (identity.matches, identity.primitive, identity.sorted_cell, why_not_solid):
        cached.cache_clear()
    env.reset(seed=0)
    gc.freeze()  # or one collection over all the imported modules can outweigh ten steps
    seconds = []
    with mock.patch.object(Oracle, "evaluate", staticmethod(answers.get)):
        for crystal in answers:
            started = time.process_time()
            env.step(crystal)
            seconds.append(time.process_time() - started)
    return seconds


def play(oracle: Oracle, answers: dict[Crystal, Evaluation], repeats: int) -> tuple[str, list[tuple[bool, bool]]]:
    """The mean times, with each step's least over the repeats, and whether each ordering is novel and unique."""
    env = DiscoveryEnv("Al-Ni", oracle, "prototypes", budget=COUNT)
    seconds = np.min([step_seconds(env, answers) for _ in range(repeats)], axis=0)
    early, late = (1000 * np.mean(seconds[window]) for window in WINDOWS)
    verdicts = [(query.novel, query.unique) for query in env.state.queries]
    return f"{early:.1f} ms a step, then {late:.1f} ms ({late / early:.1f}x)", verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    print_hardware()
    oracle = made.oracles.load("sevennet-0")
    for name, cell in CELLS.items():
        crystals = orderings(cell)
        relaxed = dict(zip(crystals, evaluate_all(oracle, crystals, f"Relaxing {name}"), strict=True))
        ideal = {c: Evaluation(a.status, crystal=c, energy_per_atom=a.energy_per_atom) for c, a in relaxed.items()}
        for kind, answers in (("ideal", ideal), ("relaxed", relaxed)):
            times, verdicts = play(oracle, answers, repeats=5)
            print(f"{name}, {kind}: {times}; {sum(unique for _, unique in verdicts)} are unique.", flush=True)
            if check:
                with mock.patch.multiple(identity, may_fit=lambda *_: True, must_fit=lambda *_: False):
                    times, expected = play(oracle, answers, repeats=1)
                differing = sum(one != other for one, other in zip(verdicts, expected, strict=True))
                print(f"  Without the screen: {times}; {differing} verdicts differ.", flush=True)


if __name__ == "__main__":
    main()
