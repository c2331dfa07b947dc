"""`made systems`"""

import itertools
import re
from argparse import Namespace

from made.crystals import SEPARATORS, System, parse_element, system_name
from made.errors import MadeError
from made.io import paper_metals, parse_systems, shuffled_systems
from made.known import sources


def main(arguments: Namespace) -> int:
    if arguments.count < 1 or arguments.seed < 0:
        raise MadeError("--count must be at least 1, and --seed at least 0.")
    typed = filter(None, re.split(SEPARATORS, arguments.elements or ""))
    elements = sorted({parse_element(symbol, "--elements") for symbol in typed}) or paper_metals()
    excluded = set(parse_systems(arguments.exclude)) if arguments.exclude else set()
    if arguments.known:
        elements = sources.elements_covered(arguments.known, elements)

    candidates = (s for s in shuffled_systems(elements, arguments.size, arguments.seed) if s not in excluded)
    systems: list[System] = list(itertools.islice(candidates, arguments.count))
    if len(systems) < arguments.count:
        raise MadeError(f"Only {len(systems)} such systems exist. Lower --count, or give more --elements.")
    print(*map(system_name, systems), sep="\n")
    return 0
