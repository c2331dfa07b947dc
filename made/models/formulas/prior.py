"""The odds that a compound of some elements has a given formula in its primitive cell."""

import functools
from pathlib import Path

import numpy as np
from ase.data import atomic_numbers
from scipy.special import logsumexp

from made._utils import array_files
from made.crystals import FormulaSpace
from made.models.formulas.features import describe

FORMAT = "made-formula-prior"
VERSION = 1
WEIGHTS = Path(__file__).with_name("prior.safetensors")
ROWS_AT_ONCE = 4096


def log_odds(space: FormulaSpace) -> np.ndarray:
    """For each formula, against the others of `space` that have the same elements. Each such set's odds add up to 1."""
    numbers = np.array([atomic_numbers[symbol] for symbol in space.elements])
    result = np.empty(len(space))
    subsystems = (space.counts > 0) @ (1 << np.arange(len(numbers)))
    for subsystem in np.unique(subsystems):
        rows = np.flatnonzero(subsystems == subsystem)
        is_present = space.counts[rows[0]] > 0
        for chunk in np.array_split(rows, 1 + len(rows) // ROWS_AT_ONCE):
            result[chunk] = _scores(describe(numbers[is_present], space.counts[chunk][:, is_present].astype(int)))
        result[rows] -= logsumexp(result[rows])
    return result


def training_data() -> str:
    return _stored()[1]["data"]


def _scores(values: np.ndarray) -> np.ndarray:
    arrays = _stored()[0]
    for layer in range(len(arrays) // 2):
        values = (np.maximum(values, 0) if layer else values) @ arrays[f"w{layer}"].T + arrays[f"b{layer}"]
    return values[:, 0]


@functools.cache
def _stored() -> tuple[dict[str, np.ndarray], dict[str, str]]:
    arrays, header = array_files.read(WEIGHTS, FORMAT, VERSION, "Install MADE again.")
    return {name: array.astype(np.float32) for name, array in arrays.items()}, header
