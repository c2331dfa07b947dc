"""Candidates by substitution: a formula's elements placed on the sites of known structures."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from made.crystals import datasets
from made.crystals.crystal import Crystal, formula_text
from made.crystals.formulas import Formula, FormulaSpace
from made.envs.state import State
from made.policies.predictors import Polymorphs, Predictor, dealt, tallied
from made.progress import tracked
from made.templates import predictor, shelves


class TemplateGenerator(Predictor):
    """Substitutes into the AFLOW prototypes, or any structure library, the chemically closest first."""

    library: str | None = None
    own_formula: bool = True  # false leaves out templates of the very formula that is asked for

    def narrow(self, state: State, space: FormulaSpace) -> FormulaSpace:
        return self.remembered(state, lambda: space.with_sizes(self._source.__contains__))

    def generate(self, state: State, formulas: Sequence[Formula], n: int) -> list[Crystal]:
        """A formula that is asked for again goes on down its list, and round again when that ends."""
        given: Counter[str] = self.remembered(state, Counter, "given")
        crystals, source = [], self._source
        for formula in formulas:
            text = formula_text(formula)
            if ranked := predictor.ranked(source, formula, given[text] + n, self.own_formula):
                places = [(given[text] + place) % len(ranked) for place in range(min(n, len(ranked)))]
                crystals += [ranked[place].crystal for place in places]
                given[text] += len(places)
        return crystals

    def predict(self, sets: Sequence[Polymorphs], rng: np.random.Generator) -> list[list[Crystal | None]]:
        source = self._source

        def best(formula: Formula, n: int) -> list[Crystal]:
            return [each.crystal for each in predictor.ranked(source, formula, n, self.own_formula)]

        return [
            dealt(polymorphs, {text: best(formula, n) for text, formula, n in tallied(polymorphs)})
            for polymorphs in tracked("Substituting", sets)
        ]

    def obstacles(self) -> list[str]:
        return datasets.obstacles(self.library) if self.library else []

    def identity(self) -> dict[str, Any]:
        return {"library": f"content {datasets.open_dataset(self.library).content_hash}"} if self.library else {}

    @property
    def _source(self) -> shelves.Source:
        return _shelved(datasets.open_dataset(self.library)) if self.library else shelves.Prototypes()


_shelved = functools.lru_cache(maxsize=2)(shelves.Structures)
