"""How well `known=prototypes` stands in for Materials Project: the gap between the two oracle-relaxed hulls."""

import argparse

import numpy as np
from common import timed

from made.crystals.formulas import formula_space
from made.crystals.systems import system_name
from made.envs import DiscoveryEnv
from made.hull import Hull
from made.io import library
from made.io.system_lists import parse_systems


def hull(system: tuple[str, ...], known: str) -> Hull:
    env = DiscoveryEnv(system, known=known)
    env.reset()
    return env.state.hull


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", help="`mp-snapshot`, `mp`, or a file of Materials Project structures")
    parser.add_argument("--systems", type=int, default=5, help="how many of the paper's ternaries, from the first")
    arguments = parser.parse_args()
    print("Gap in meV/atom over all formulas of up to 20 atoms; positive where the prototypes' hull is higher.")
    print("system      entries prototypes/MP   mean   least  greatest")
    systems = parse_systems("ternaries")[: arguments.systems]
    for system in systems:
        ours = hull(system, "prototypes")
        theirs = hull(system, arguments.reference)
        counts = formula_space(system, 20).counts
        gap = 1000 * (ours.energy_at(counts) - theirs.energy_at(counts))
        sizes = f"{len(ours)} / {len(theirs)}"
        print(f"{system_name(system):11} {sizes:>21} {np.mean(gap):6.0f} {gap.min():7.0f} {gap.max():9.0f}", flush=True)
    if arguments.reference not in {"mp", "mp-snapshot"}:
        library._opened.cache_clear()
        _, seconds = timed(lambda: library.open_library(arguments.reference).within(systems[0]))
        print(f"Opening the indexed file and picking out a system: {seconds:.2f} s")


if __name__ == "__main__":
    main()
