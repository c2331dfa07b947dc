"""Wyckoff tokens, and how a shift of origin relabels them.

wyckoff.json lists, for each space group, the pure translations of its Euclidean normalizer with the letters after each.
These are facts of the International Tables, taken from pyxtal by benchmarks/tabulate_wyckoff.py.
"""

import json
from pathlib import Path

import numpy as np

LETTERS = "abcdefghijklmnopqrstuvwxyzA"
UNKNOWN = 0

_TABLE = json.loads(Path(__file__).with_suffix(".json").read_text())
_FIRST_TOKENS = 1 + np.cumsum([0, *(len(cosets[0][1]) for cosets in _TABLE)])
VOCABULARY = int(_FIRST_TOKENS[-1])


def token(space_group: int, letter: str) -> int:
    return int(_FIRST_TOKENS[space_group - 1]) + LETTERS.index(letter)


def relabelled(tokens: np.ndarray, space_groups: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Each row of `tokens` after the tabulated translation that is nearest, on the torus, to its shift."""
    gaps = (_TRANSLATIONS[space_groups - 1] - shifts[:, None] + 0.5) % 1 - 0.5
    return _TOKENS_AFTER[(gaps**2).sum(axis=2).argmin(axis=1)[:, None], tokens]


def _tabulate() -> tuple[np.ndarray, np.ndarray]:
    """Groups with fewer translations than the most are padded with the identity."""
    most = max(map(len, _TABLE))
    translations = np.zeros((len(_TABLE), most, 3))
    tokens_after = np.tile(np.arange(VOCABULARY), (most, 1))
    for group, cosets in enumerate(_TABLE, start=1):
        for index, (shift, letters) in enumerate(cosets):
            translations[group - 1, index] = shift
            tokens_after[index, _FIRST_TOKENS[group - 1] : _FIRST_TOKENS[group]] = [token(group, x) for x in letters]
    return translations, tokens_after


_TRANSLATIONS, _TOKENS_AFTER = _tabulate()
