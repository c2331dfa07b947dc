"""What an agent calls the elements: their symbols, or stand-ins that keep it from recalling the system's crystals."""

import re

import numpy as np
from ase.data import atomic_numbers, chemical_symbols

from made.crystals import Crystal, Formula, InvalidStructure, formula_text, parse_formula
from made.episodes import State
from made.errors import MadeError, RunStopped
from made.io.text import crystal_from_text

# Real symbols, so that any program reads the structures; but of elements that have no known crystal.
STAND_INS = chemical_symbols[atomic_numbers["Rf"] :]
_SYMBOLS = "|".join(chemical_symbols[1 : atomic_numbers["No"]])  # "No" is a word more often than it is nobelium
_FORMULA = re.compile(rf"\b(?:(?:{_SYMBOLS})\d*)+\b")


class Unreadable(InvalidStructure):
    """A fault in the agent's own text. The message holds nothing else, so it need not be scrubbed."""


class Names:
    """Crystals and formulas are renamed as data, not in finished text, where `In` or `C2/m` would be taken for one."""

    def __init__(self, state: State, are_hidden: bool = False) -> None:
        self.are_hidden = are_hidden
        shown = list(state.elements)
        if are_hidden:
            check_can_hide(len(shown), bool(state.constraints or state.objectives))
            shown = state.rng.permutation(STAND_INS[: len(shown)]).tolist()
        self.elements = sorted(shown)
        self._shown = dict(zip(state.elements, shown, strict=True))
        self._real = dict(zip(shown, state.elements, strict=True))

    def formula(self, amounts: Formula) -> str:
        return formula_text({self._shown.get(symbol, symbol): count for symbol, count in amounts.items()})

    def in_order(self, crystal: Crystal) -> Crystal:
        """With its atoms in the order of their shown symbols. A file's own order often follows electronegativity."""
        order = np.argsort([self._shown[symbol] for symbol in crystal.symbols], kind="stable")
        return Crystal(crystal.numbers[order], crystal.cell, crystal.fractions[order])

    def crystal(self, crystal: Crystal) -> Crystal:
        return _renamed(self.in_order(crystal), self._shown) if self.are_hidden else crystal

    def read_formula(self, text: str) -> Formula:
        try:
            amounts = parse_formula(text)
        except MadeError as error:
            raise Unreadable(str(error)) from None
        self._require_own(amounts)
        return {self._real[symbol]: count for symbol, count in amounts.items()}

    def read_element(self, text: str) -> str:
        self._require_own({text[:40]: 1})
        return self._real[text]

    def read_crystal(self, text: str) -> Crystal:
        try:
            crystal = crystal_from_text(text)
        except InvalidStructure as error:
            raise Unreadable(str(error)) from None
        if not self.are_hidden:
            return crystal
        self._require_own(crystal.amounts)
        return _renamed(crystal, self._real)

    def message(self, fault: str | Exception) -> str:
        """A reason or an error from the rest of MADE."""
        return scrubbed(str(fault)) if self.are_hidden and not isinstance(fault, Unreadable) else str(fault)

    def _require_own(self, amounts: Formula) -> None:
        """A hidden element is refused in the same words as any other, so guessing tells nothing."""
        if foreign := sorted(amounts.keys() - self._real.keys()):
            raise Unreadable(f"It holds {', '.join(foreign)}. Use only {', '.join(self.elements)}.")


def check_can_hide(elements: int, has_conditions: bool) -> None:
    if has_conditions:
        raise RunStopped("Constraints and objectives give the elements away. Remove them, or hide_elements.")
    if elements > len(STAND_INS):
        raise RunStopped(f"hide_elements has stand-ins for {len(STAND_INS)} elements. Choose a smaller system.")


def scrubbed(text: str) -> str:
    """Without any symbol or formula of real elements. Taking out only the system's would show which those are."""
    return _FORMULA.sub("it", text)


def _renamed(crystal: Crystal, symbols: dict[str, str]) -> Crystal:
    numbers = [atomic_numbers[symbols[symbol]] for symbol in crystal.symbols]
    return Crystal(np.array(numbers), crystal.cell, crystal.fractions)
