"""Generators that need no model: random cells, a file of candidates, and a pool around any generator."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from ase.data import atomic_numbers
from pydantic import PositiveInt

from made.catalog import existing_path
from made.crystals.crystal import Crystal, cell_from_parameters, formula_text
from made.crystals.formulas import Formula, FormulaSpace
from made.crystals.library import open_library
from made.crystals.systems import System, system_name
from made.envs.state import State
from made.errors import MadeError
from made.policies.component import AGenerator, Component
from made.policies.pipeline import as_crystals, narrowed
from made.pools import load_pool

LENGTHS = (3.0, 15.0)  # Å
ANGLES = (60.0, 120.0)  # degrees


def atomic_numbers_of(formula: Formula) -> np.ndarray:
    return np.repeat([atomic_numbers[symbol] for symbol in formula], list(formula.values()))


class RandomGenerator(Component):
    """The paper's random cells: uniform lengths, angles and coordinates, with no check on volume or overlap."""

    def generate(self, state: State, formulas: Sequence[Formula], n: int) -> list[Crystal]:
        return [random_cell(formula, state.rng) for formula in formulas for _ in range(n)]


def random_cell(formula: Formula, rng: np.random.Generator) -> Crystal:
    numbers = atomic_numbers_of(formula)
    cell = cell_from_parameters([*rng.uniform(*LENGTHS, 3), *rng.uniform(*ANGLES, 3)])
    return Crystal(numbers, cell, rng.random((len(numbers), 3)))


class FileGenerator(Component):
    """Candidates from a structure file or folder, such as the output of MatterGen or any other outside model."""

    path: str

    def narrow(self, state: State, space: FormulaSpace) -> FormulaSpace:
        counts = [crystal.counts(state.elements) for crystal in self._unsubmitted(state)]
        if not counts:
            raise MadeError(
                f"{self.path} has no unsubmitted {system_name(state.elements)} candidate of up to {state.max_atoms} "
                f"atoms left after {len(state.queries)} queries. Add candidates or lower the budget."
            )
        return FormulaSpace(state.elements, np.unique(counts, axis=0))

    def generate(self, state: State, formulas: Sequence[Formula], n: int) -> list[Crystal]:
        by_formula = defaultdict(list)
        for crystal in self._unsubmitted(state):
            by_formula[crystal.formula].append(crystal)
        groups = [by_formula[text] for text in dict.fromkeys(map(formula_text, formulas))]
        return [group[index] for group in groups for index in sorted(state.rng.permutation(len(group))[:n])]

    def obstacles(self) -> list[str]:
        existing_path(self.path, "file or folder of candidates")
        return []

    def require(self, system: System) -> None:
        if not self._within(system):
            raise MadeError(f"{self.path} has no candidate made of {system_name(system)} alone. Add some.")

    def identity(self) -> dict[str, Any]:
        return {"path": f"content {open_library(self.path).content_hash}"}

    def _unsubmitted(self, state: State) -> list[Crystal]:
        crystals = self.remembered(state, lambda: self._within(state.elements))
        return _fresh([crystal for crystal in crystals if len(crystal) <= state.max_atoms], state)

    def _within(self, system: System) -> Sequence[Crystal]:
        return [listing.crystal for listing in open_library(self.path).within(system)]


class ReplayGenerator(FileGenerator):
    """The candidates of a replay pool. In a sweep on a pool, it takes the place of every pipeline's generator."""

    def obstacles(self) -> list[str]:
        load_pool(self.path)
        return []

    def identity(self) -> dict[str, Any]:
        return {"path": f"sha256 {load_pool(self.path).content_hash}"}

    def _within(self, system: System) -> Sequence[Crystal]:
        return load_pool(self.path).candidates(system)


class Pool(Component):
    """Keeps another generator's candidates, and offers those not yet submitted. It refills when they run out."""

    generator: AGenerator = "random"
    scope: Literal["global", "formula"] = "global"
    size: PositiveInt | None = None  # 1,024 if global; otherwise the number asked for, for each formula

    def narrow(self, state: State, space: FormulaSpace) -> FormulaSpace:
        return narrowed(self.generator, state, space)

    def generate(self, state: State, formulas: Sequence[Formula], n: int) -> list[Crystal]:
        if self.scope == "global":
            return self._offer(state, "", formulas, self.size or 1024)
        by_text = {formula_text(formula): formula for formula in formulas}
        return [c for text, formula in by_text.items() for c in self._offer(state, text, [formula], self.size or n)]

    def _offer(self, state: State, shelf: str, formulas: Sequence[Formula], size: int) -> list[Crystal]:
        shelves: dict[str, list[Crystal]] = self.remembered(state, dict)
        if fresh := _fresh(shelves.get(shelf, []), state):
            return fresh
        if len(formulas) > size:
            formulas = [formulas[index] for index in state.rng.choice(len(formulas), size, replace=False)]
        made = self.generator.generate(state, formulas, size // max(len(formulas), 1))
        shelves[shelf] = as_crystals(made, state)
        return _fresh(shelves[shelf], state) or shelves[shelf]


def _fresh(crystals: list[Crystal], state: State) -> list[Crystal]:
    submitted = {*(query.submitted for query in state.queries), *state.pending}
    return [crystal for crystal in crystals if crystal not in submitted]
