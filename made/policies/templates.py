"""Candidates by substitution: a formula's elements placed on the sites of known structures."""

import functools
from collections import defaultdict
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

SPARE_RANKS = 3


class TemplateGenerator(Predictor):
    """Substitutes into the AFLOW prototypes, or any structure library, the chemically closest first."""

    library: str | None = None
    own_formula: bool = True  # false leaves out templates of the very formula that is asked for

    def narrow(self, state: State, space: FormulaSpace) -> FormulaSpace:
        return self.remembered(state, lambda: space.with_sizes(self._source.__contains__))

    def generate(self, state: State, formulas: Sequence[Formula], n: int) -> list[Crystal]:
        """Drawn with odds of 1 / rank, so that episodes differ. Nothing is given twice until the list has run out."""
        given: defaultdict[str, set[int]] = self.remembered(state, lambda: defaultdict(set), "given")
        crystals, source = [], self._source
        for formula in formulas:
            used = given[formula_text(formula)]
            ranked = predictor.ranked(source, formula, len(used) + n + SPARE_RANKS, self.own_formula)
            places = np.log1p(np.arange(len(ranked))) - state.rng.gumbel(size=len(ranked))
            chosen = np.lexsort((places, np.isin(range(len(ranked)), list(used))))[:n].tolist()
            crystals += [ranked[rank].crystal for rank in chosen]
            used.update(chosen)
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
