"""How much it costs to put one element in another's place."""

import functools
import itertools
import math

import numpy as np
from ase.data import chemical_symbols, covalent_radii

from made._utils.derived import derived
from made._utils.system_caches import system_cache
from made.crystals import elements, read_only

# benchmarks/fit_templates.py fitted these, so that exp(-cost) is the odds of a template having the right structure.
WEIGHTS = {
    "electronegativity": 1.9,
    "log radius": 9.9,
    "row": 0.38,
    "other group": 1.3,
    "other element": 0.6,
    "metal for non-metal": 1.2,
    "mendeleev number": 0.094,
}
OXIDATION_WEIGHT = 0.7  # for each element whose oxidation state differs from that of the one it replaces
MAX_STATE_COMBINATIONS = 20_000


@functools.cache
def differences() -> np.ndarray:
    """For each pair of atomic numbers, how far apart they are in each term of `WEIGHTS`."""
    f_block = elements.column("is_lanthanoid") + elements.column("is_actinoid") > 0
    groups = np.where(f_block, 3, elements.column("group"))

    def gaps(values: np.ndarray) -> np.ndarray:
        return abs(values[:, None] - values)

    terms = [
        gaps(elements.electronegativities()),
        gaps(np.log(covalent_radii)),
        gaps(elements.column("row")),
        gaps(groups) > 0,
        1 - np.eye(len(groups)),
        gaps(elements.column("is_metal")),
        gaps(elements.column("mendeleev_no")),
    ]
    return read_only(np.stack(terms, axis=-1))


@functools.cache
def substitution_costs() -> np.ndarray:
    return read_only(differences() @ list(WEIGHTS.values()))


@system_cache(maxsize=200_000)
def oxidation_states(numbers: tuple[int, ...], counts: tuple[int, ...]) -> tuple[int, ...]:
    """The likeliest neutral choice of one state for each element; zeros for alloys, and where there is none."""
    choices = [state_frequencies().get(chemical_symbols[number], {}) for number in numbers]
    best = (0,) * len(numbers)
    best_odds = 0.0
    if elements.column("is_metal")[list(numbers)].all() or math.prod(map(len, choices)) > MAX_STATE_COMBINATIONS:
        return best
    for states in itertools.product(*choices[:-1]):
        last, remainder = divmod(-sum(map(math.prod, zip(states, counts[:-1], strict=True))), counts[-1])
        if not remainder and last in choices[-1]:
            odds = math.prod(choice[state] for choice, state in zip(choices, (*states, last), strict=True))
            if odds > best_odds:
                best = (*states, last)
                best_odds = odds
    return best


@functools.cache
def state_frequencies() -> dict[str, dict[int, int]]:
    """How often each element has each state in the ICSD, from pymatgen's table."""
    frequencies: dict[str, dict[int, int]] = {}
    for symbol, state, count in derived("oxidation-states", _read_states):
        if state == int(state):
            frequencies.setdefault(symbol, {})[int(state)] = count
    return frequencies


def _read_states() -> list[tuple[str, float, int]]:
    from pymatgen.analysis.bond_valence import PRIOR_PROB  # slow: it parses a long YAML file

    return [(species.symbol, species.oxi_state, count) for species, count in PRIOR_PROB.items()]
