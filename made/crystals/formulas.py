"""The space of formulas that planners choose from."""

import bisect
import functools
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from ase.data import atomic_numbers, chemical_symbols
from pymatgen.core import Composition

from made.crystals.crystal import formula_text, read_only
from made.crystals.systems import System, system_name
from made.crystals.validity import smact_valid
from made.errors import MadeError

MAX_FORMULAS = 5_000_000  # eight elements and 20 atoms make 3.1 million
SAMPLED_FORMULAS = 200_000  # of a larger space: this many of the simplest, and as many of the rest
MAX_FORMULA_LENGTH = 100  # characters

Formula = dict[str, int]
"""Atoms of each element in the whole cell, as in {'Mg': 4, 'Sn': 2}."""


class Bound(NamedTuple):
    """A formula's atoms, each times its element's weight, must add up to at least this."""

    weights: np.ndarray
    least: float = 0.0


def parse_formula(text: object) -> Formula:
    """'Mg2Sn', 'Mg2 Sn1', 'Ca(OH)2' or 'Fe₂O₃' as whole numbers of atoms. Nothing is reduced."""
    plain = unicodedata.normalize("NFKC", str(text)).strip()
    shown = repr(plain[:MAX_FORMULA_LENGTH])
    try:
        if len(plain) > MAX_FORMULA_LENGTH or not re.fullmatch(r"(?:[A-Z][a-z]?|[\d.()\[\] ])+", plain):
            raise ValueError
        amounts = Composition(plain, strict=False).get_el_amt_dict()
    except (ValueError, KeyError):
        amounts = {}
    if not amounts:
        raise MadeError(f"{shown} is not a formula. Write one like Mg2Sn, with each element's own capitals.")
    if unknown := sorted(set(re.findall("[A-Z][a-z]?", plain)) - set(chemical_symbols[1:])):
        raise MadeError(f"{shown} holds {', '.join(unknown)}, which is not an element. Check the spelling.")
    if any(amount != round(amount) for amount in amounts.values()):
        raise MadeError(f"{shown} is fractional, and a cell holds whole atoms. Multiply it up to whole numbers.")
    return {symbol: round(amount) for symbol, amount in amounts.items()}


class FormulaSpace(Sequence[Formula]):
    """The sequence of formulas that a planner chooses from. A mask or a slice gives a smaller space.

    Args:
        elements: The system's symbols, in alphabetical order.
        counts: Atoms of each element in each formula, with the rows in lexicographic order.

    Examples:
        >>> space = made.policies.FormulaSpace(("Al", "Ni"), np.array([[1, 1], [1, 3], [2, 1]]))
        >>> list(space[space.fractions[:, 1] >= 0.5])
        [{'Al': 1, 'Ni': 1}, {'Al': 1, 'Ni': 3}]
    """

    def __init__(self, elements: System, counts: np.ndarray) -> None:
        self.elements = elements
        self.counts = read_only(counts)

    def find(self, counts: np.ndarray) -> np.ndarray:
        """The position of each row of `counts`, or -1 where it is not in this space."""
        wanted = _sort_keys(counts.reshape(-1, len(self.elements)))
        positions = np.minimum(np.searchsorted(self._keys, wanted), len(self) - 1)
        return np.where(self._keys[positions] == wanted, positions, -1)

    def with_sizes(self, accept: Callable[[tuple[int, ...]], bool]) -> "FormulaSpace":
        """The formulas whose non-zero counts, in rising order, are accepted: (1, 2) stands for AB2 and A2B."""
        patterns, rows = np.unique(np.sort(self.counts, axis=1), axis=0, return_inverse=True)
        return self[np.array([accept(tuple(filter(None, pattern))) for pattern in patterns.tolist()], bool)[rows]]

    @functools.cached_property
    def fractions(self) -> np.ndarray:
        return read_only(self.counts / self.counts.sum(axis=1, keepdims=True))

    @functools.cached_property
    def text_order(self) -> tuple[np.ndarray, np.ndarray]:
        """The formulas as sorted text, and the position of each."""
        texts = np.array([formula_text(formula) for formula in self])
        order = np.argsort(texts)
        return texts[order], order

    @functools.cached_property
    def _keys(self) -> np.ndarray:
        return _sort_keys(self.counts)

    def __getitem__(self, index: Any) -> Any:
        """One formula for an integer; a smaller space for a slice or a mask."""
        if isinstance(index, int | np.integer):
            return {symbol: n for symbol, n in zip(self.elements, self.counts[index].tolist(), strict=True) if n}
        return FormulaSpace(self.elements, self.counts[index])

    def __iter__(self) -> Iterator[Formula]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return len(self.counts)


@functools.lru_cache(maxsize=4)
def formula_space(elements: System, max_atoms: int, mixed_valence: bool = False) -> FormulaSpace:
    """Those of `formulas_up_to` that pass SMACT."""
    space = formulas_up_to(elements, max_atoms)
    return space[smact_valid(elements, space.counts, mixed_valence)]


def every_formula(elements: System, max_atoms: int) -> FormulaSpace:
    """Every formula of two or more of `elements` and at most `max_atoms` atoms."""
    if (size := math.comb(max_atoms + len(elements), len(elements))) > MAX_FORMULAS:
        raise MadeError(
            f"{system_name(elements)} has {size:,} formulas of up to {max_atoms} atoms, and at most "
            f"{MAX_FORMULAS:,} can each be an action. Lower max_atoms."
        )
    return formulas_up_to(elements, max_atoms)


def formula_count(elements: int, max_atoms: int) -> int:
    """How many `every_formula` gives for a system of this many elements."""
    return math.comb(max_atoms + elements, elements) - 1 - elements * max_atoms


def formulas_up_to(elements: System, max_atoms: int, bounds: Sequence[Bound] = ()) -> FormulaSpace:
    """The formulas of two or more elements within these bounds, or a fixed sample if there are over `MAX_FORMULAS`.

    The sample has the smallest formulas and all their multiples, as most real large cells are, and some of the others.
    """

    def listed(atoms: int, limit: int, may_thin: bool = False) -> np.ndarray | None:
        return _counts_within(len(elements), atoms, bounds, limit, may_thin)

    if (counts := listed(max_atoms, MAX_FORMULAS)) is None:
        too_many = bisect.bisect(range(max_atoms), False, key=lambda atoms: listed(atoms, SAMPLED_FORMULAS) is None)
        simplest, others = listed(too_many - 1, SAMPLED_FORMULAS), listed(max_atoms, SAMPLED_FORMULAS, may_thin=True)
        assert simplest is not None and others is not None
        counts = _distinct(np.vstack([multiples(simplest, max_atoms), others]))
    return FormulaSpace(elements, counts)


def multiples(counts: np.ndarray, max_atoms: int) -> np.ndarray:
    """Every whole multiple of each row that has at most `max_atoms` atoms, in order."""
    atoms = counts.sum(axis=1)
    return _distinct(np.vstack([times * counts[times * atoms <= max_atoms] for times in range(1, max_atoms + 1)]))


def _counts_within(size: int, max_atoms: int, bounds: Sequence[Bound], limit: int, may_thin: bool) -> np.ndarray | None:
    """An element at a time, and only counts that the later elements could still bring within each bound.

    Where that makes over `limit` rows, evenly spaced ones are kept if `may_thin`. Otherwise the answer is None.
    """
    counts = np.zeros((1, 0), np.int16)
    for column in range(size):
        room = max_atoms - counts.sum(axis=1)
        fewest, most = np.zeros(len(counts)), room.astype(float)
        for weights, least in bounds:
            best_later = weights[column + 1 :].max(initial=0)
            spare = counts @ weights[:column] + best_later * room - least
            if (gain := weights[column] - best_later) > 0:
                fewest = np.maximum(fewest, np.ceil(-spare / gain))
            else:
                most = np.minimum(most, np.floor(spare / -gain) if gain else np.where(spare < 0, -1, most))
        choices = np.maximum(most + 1 - fewest, 0).astype(int)
        if (total := int(choices.sum())) > limit and not may_thin:
            return None
        kept = np.arange(min(total, limit)) * total // max(min(total, limit), 1)
        ends = np.cumsum(choices)
        rows = np.searchsorted(ends, kept, side="right")
        counts = np.column_stack([counts[rows], (kept - (ends - choices - fewest)[rows]).astype(np.int16)])
    return counts[(counts > 0).sum(axis=1) > 1]


def _distinct(counts: np.ndarray) -> np.ndarray:
    return counts[np.unique(_sort_keys(counts), return_index=True)[1]]


def _sort_keys(counts: np.ndarray) -> np.ndarray:
    """Rows as big-endian bytes, which sort as the rows do."""
    return np.ascontiguousarray(counts, ">u2").view(f"S{2 * counts.shape[1]}")[:, 0]


def atomic_numbers_of(formula: Formula) -> np.ndarray:
    return np.repeat([atomic_numbers[symbol] for symbol in formula], list(formula.values()))
