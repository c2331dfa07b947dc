"""Numbers that describe a cell's formula to the prior."""

import functools
import itertools
import math

import numpy as np
from ase.data import chemical_symbols

from made.crystals import elements
from made.models.templates import chemistry

SLOTS = 4  # with more elements, the rarest are seen only through the charges and the cell's size
MAX_COUNT = 20
MAX_STATE_COMBINATIONS = 2_000
MIN_STATE_SHARE = 0.01  # of an element's records in the ICSD
CHARGE_SCALES = (1.0, 4.0, 16.0)  # in nats, for each unit of net charge on an atom


def describe(numbers: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A row for each row of `counts`, whose columns are the atoms (one or more) of each of these elements."""
    atoms = counts.sum(axis=1)
    divisor = np.gcd.reduce(counts, axis=1)
    fractions = counts / atoms[:, None]
    # The slots hold the commonest elements, the most electronegative first.
    columns = np.argsort(-counts, axis=1, kind="stable")[:, :SLOTS]
    columns = np.take_along_axis(columns, np.argsort(-elements.ranks()[numbers[columns]], axis=1), axis=1)
    own = np.take_along_axis(counts, columns, axis=1)
    shares = (own / atoms[:, None])[..., None]
    properties = elements.features()[numbers[columns]]
    parts = [properties, _indicator(own), _indicator(own // divisor[:, None]), 4 * shares, np.log(shares)]
    slots = np.pad(np.concatenate(parts, axis=2), ((0, 0), (0, SLOTS - columns.shape[1]), (0, 0)))
    whole = [_indicator(atoms), _indicator(divisor), 2 * fractions @ elements.features()[numbers]]
    return np.hstack([slots.reshape(len(counts), -1), *whole, _charge_balance(numbers, counts)], dtype=np.float32)


def _indicator(counts: np.ndarray) -> np.ndarray:
    return np.eye(MAX_COUNT)[np.minimum(counts, MAX_COUNT) - 1]


def _charge_balance(numbers: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How usual the neutral oxidation states are, or the nearly neutral ones, and the usual states' net charge."""
    states, rarities = _state_choices(tuple(numbers.tolist()))
    charges = counts @ states.T / counts.sum(axis=1, keepdims=True)
    nearly = [np.exp(-(rarities + scale * abs(charges)).min(axis=1)) for scale in CHARGE_SCALES]
    neutral = np.where(charges == 0, rarities, np.inf).min(axis=1)
    net = charges[:, rarities.argmin()]
    return 3 * np.column_stack([*nearly, np.exp(-neutral), np.exp(-neutral / 4), np.tanh(net), np.tanh(8 * net)])


@functools.lru_cache(maxsize=256)
def _state_choices(numbers: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each choice of a state for every element, and how much rarer it is than the commonest choice, in nats."""
    choices = []
    for number in numbers:
        counts = chemistry.state_frequencies().get(chemical_symbols[number]) or {0: 1}
        usual = [state for state in counts if counts[state] >= MIN_STATE_SHARE * sum(counts.values())]
        usual = sorted(usual, key=lambda state: -counts[state])[: int(MAX_STATE_COMBINATIONS ** (1 / len(numbers)))]
        choices.append([(state, math.log(counts[usual[0]] / counts[state])) for state in usual])
    table = np.array(list(itertools.product(*choices)))
    return table[..., 0], table[..., 1].sum(axis=1)
