"""How the paper's random cells end, over its 30 systems."""

import argparse
from collections import Counter

import numpy as np

from made import oracles
from made._utils.console import progress
from made.crystals.formulas import formula_space
from made.io.system_lists import parse_systems
from made.policies.generators.random_cells import random_cell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--oracle", default="sevennet-l3i5")
    parser.add_argument("--per-system", type=int, default=10)
    arguments = parser.parse_args()
    oracle = oracles.load(arguments.oracle)
    rng = np.random.default_rng(0)
    spaces = [formula_space(system, 20) for system in parse_systems("intermetallics")]
    cells = [random_cell(space[i], rng) for space in spaces for i in rng.choice(len(space), arguments.per_system)]
    statuses: Counter[str] = Counter()
    with progress("Relaxing", len(cells)) as update:
        for cell in cells:
            statuses[oracle.evaluate(cell).status] += 1
            update(statuses.total())
    for status, count in statuses.most_common():
        print(f"{status}: {count} of {len(cells)} ({count / len(cells):.1%})")


if __name__ == "__main__":
    main()
