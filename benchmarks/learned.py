"""The learned potential's errors and costs, from one episode's record with frames.

    made run frontier-v2-dev 'policies=[hull-search]' out=DIR
    python benchmarks/learned.py DIR SYSTEM ...

It is fitted to the first 1,500 frames in a random order of the queries. The tests are the other queries, and the
hidden reference's crystals, that are within 0.1 eV/atom of the final hull.
"""

import sys
from pathlib import Path

import numpy as np
from common import cpu_timed, print_hardware
from threadpoolctl import threadpool_limits

from made import oracles, records

FRAMES = 1500
NEAR_HULL = 0.1  # eV/atom
TIMED_CELLS = 30
STEPS = 40


def step_microseconds(potential, crystals):
    """Of FIRE, with everything that a relaxation does beside its force calls."""
    potential = oracles.load(potential, optimiser="fire", fmax=1e-9, max_steps=STEPS, corrections=None)
    potential.evaluate(crystals[0])
    results, seconds = cpu_timed(potential.evaluate_many, crystals)
    return 1e6 * seconds / sum(each.steps + 1 for each in results)


def frames_and_tests(record):
    """The frames to fit, and each test's crystals and energies by its name."""
    queries = [query for query in record.queries if query.relaxed]
    queries = [queries[index] for index in np.random.default_rng(0).permutation(len(queries))]
    frames = [frame for entry in record.known.entries for frame in entry.path]
    while len(frames) < FRAMES and queries:
        frames += queries.pop().path
    tests = {
        "other queries": [(query.relaxed, query.energy_per_atom) for query in queries],
        "the reference": [(entry.crystal, entry.energy_per_atom) for entry in record.reference.entries],
    }
    hull = record.reference.hull
    near = {name: [pair for pair in pairs if hull.e_above_hull(*pair) < NEAR_HULL] for name, pairs in tests.items()}
    return frames, {name: tuple(zip(*pairs, strict=True)) for name, pairs in near.items() if pairs}


def measure(record):
    frames, tests = frames_and_tests(record)
    oracles.fit(frames[:3]).evaluate(frames[0])  # compiles
    potential, first = cpu_timed(lambda: oracles.fit(frames[:-10]))
    (potential, _), again = cpu_timed(lambda: ((new := potential.refit(frames[-10:])), new.evaluate(frames[0])))
    print(f"{record.header.system}: {len(frames)} frames in {first:.1f} s; a refit with ten of them {again:.2f} s")

    for name, (crystals, energies) in tests.items():
        errors = abs(potential.energies(potential.terms(crystals)) - energies)
        within = (errors < 2 * potential.uncertainty(crystals)).mean()
        print(f"  {name}: {len(errors)}, mean error {1000 * errors.mean():.0f} meV/atom, {within:.0%} within 2 sigma")
    cells = [query.submitted for query in record.queries if query.relaxed][-TIMED_CELLS:]
    own, sevennet = (step_microseconds(each, cells) for each in (potential, "sevennet-0"))
    print(f"  a step: {own:.0f} µs, SevenNet-0's {sevennet:.0f} µs, {sevennet / own:.1f} times as long", flush=True)


if __name__ == "__main__":
    print_hardware()
    with threadpool_limits(1):
        for system in sys.argv[2:]:
            measure(records.read(records.record_path(Path(sys.argv[1]), "hull-search", system, 0)))
