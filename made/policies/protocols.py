"""What each kind of component must do. Nothing needs to inherit from these: having the method is enough."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
from ase import Atoms
from pymatgen.core import Structure

from made.crystals.crystal import Crystal
from made.crystals.formulas import Formula, FormulaSpace
from made.envs.state import State


class Policy(Protocol):
    def propose(self, state: State) -> Structure | Atoms | Crystal:
        """The structure to spend the next query on."""


class Planner(Protocol):
    def plan(self, state: State, space: FormulaSpace) -> Sequence[Formula]:
        """The formulas of `space` to make candidates for."""


class Generator(Protocol):
    """One that cannot make every formula also has `narrow(state, space)`, which returns the space it can make."""

    def generate(self, state: State, formulas: Sequence[Formula], n: int) -> Iterable[Structure | Atoms | Crystal]:
        """About `n` candidates for each formula, with exactly that formula in the cell."""


class Filter(Protocol):
    def reject(self, state: State, candidates: Sequence[Crystal]) -> Sequence[str | None]:
        """For each candidate, a few words on why it is rejected, or None to keep it."""


class Selector(Protocol):
    def score(self, state: State, candidates: Sequence[Crystal]) -> Sequence[float] | np.ndarray:
        """A score for each candidate. The highest is submitted."""
