"""Candidates by substitution: a formula's elements placed on the sites of known structures."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from made._utils import tracked
from made.crystals import Crystal, Formula, FormulaSpace, formula_text
from made.envs import State
from made.io import datasets
from made.models.templates import index, predictor
from made.policies.generators.predictors import Polymorphs, Predictor, assign_ranked, count_formulas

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
        crystals = []
        source = self._source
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
            assign_ranked(polymorphs, {text: best(formula, n) for text, formula, n in count_formulas(polymorphs)})
            for polymorphs in tracked("Substituting", sets)
        ]

    def missing_requirements(self) -> list[str]:
        return datasets.missing_requirements(self.library) if self.library else []

    def identity(self) -> dict[str, Any]:
        return {"library": f"content {datasets.open_dataset(self.library).content_hash}"} if self.library else {}

    @property
    def _source(self) -> index.TemplateIndex:
        return _library_index(datasets.open_dataset(self.library)) if self.library else index.PrototypeIndex()


_library_index = functools.lru_cache(maxsize=2)(index.LibraryIndex)
