"""Candidates by substitution: a formula's elements placed on the sites of known structures."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from made._utils import file_hash, tracked
from made.crystals import Crystal, Formula, FormulaSpace, System, formula_text
from made.episodes import State
from made.errors import MadeError
from made.io import Library, datasets
from made.models.templates import index, network, predictor
from made.policies.compression import compressed
from made.policies.generators.predictors import Polymorphs, Predictor, assign_ranked, count_formulas

SPARE_RANKS = 3


class TemplateGenerator(Predictor):
    """Substitutes into the AFLOW prototypes, or any structure library, the chemically closest first."""

    library: str | None = None  # `known` is the run's own, state.library
    own_formula: bool = True  # false leaves out templates of the very formula that is asked for

    def narrow(self, state: State, space: FormulaSpace) -> FormulaSpace:
        return self.remembered(state, lambda: space.with_sizes(self._source_in(state).__contains__))

    def generate(self, state: State, formulas: Sequence[Formula], n: int) -> list[Crystal]:
        """Drawn with odds of 1 / rank, so that episodes differ. Nothing is given twice until the list has run out."""
        given: defaultdict[str, set[int]] = self.remembered(state, lambda: defaultdict(set), "given")
        crystals = []
        source = self._source_in(state)
        for formula in formulas:
            used = given[formula_text(formula)]
            ranked = self._ranked(source, formula, len(used) + n + SPARE_RANKS)
            places = np.log1p(np.arange(len(ranked))) - state.rng.gumbel(size=len(ranked))
            chosen = np.lexsort((places, np.isin(range(len(ranked)), list(used))))[:n].tolist()
            crystals += [compressed(ranked[rank].crystal, state) for rank in chosen]
            used.update(chosen)
        return crystals

    def nearest(self, state: State, formula: Formula, n: int) -> list[Crystal]:
        """The first `n`, in their order, each with its template's label."""
        ranked = self._ranked(self._source_in(state), formula, n)
        return [compressed(each.crystal, state).with_info({"template": each.template.label}) for each in ranked]

    def predict(self, sets: Sequence[Polymorphs], rng: np.random.Generator) -> list[list[Crystal | None]]:
        source = self._source

        def best(formula: Formula, n: int) -> list[Crystal]:
            return [each.crystal for each in self._ranked(source, formula, n)]

        return [
            assign_ranked(polymorphs, {text: best(formula, n) for text, formula, n in count_formulas(polymorphs)})
            for polymorphs in tracked("Substituting", sets)
        ]

    def missing_requirements(self) -> list[str]:
        return datasets.missing_requirements(self._path) if self._path else []

    def identity(self) -> dict[str, Any]:
        return {"library": f"content {datasets.open_dataset(self._path).content_hash}"} if self._path else {}

    def _ranked(self, source: index.TemplateIndex, formula: Formula, n: int) -> list[predictor.Substitution]:
        return predictor.ranked(source, formula, n, self.own_formula)

    @property
    def _path(self) -> str | None:
        """A folder that is called `known` is still that folder."""
        return None if self.library == "known" and not Path(self.library).exists() else self.library

    @property
    def _own_index(self) -> index.TemplateIndex | None:
        if not self._path:
            return None
        dataset = datasets.open_dataset(self._path)
        return _index_of_rows(dataset.library, dataset.rows.astype(np.int64).tobytes())

    @property
    def _source(self) -> index.TemplateIndex:
        return self._own_index or index.PrototypeIndex()

    def _source_in(self, state: State) -> index.TemplateIndex:
        """Where there is a reference, it holds no crystal that could belong to that of any of the run's systems."""
        if self.library and not self._path:
            if not (dataset := state.library.dataset):
                raise MadeError(
                    "library=known needs a known set with crystals of other systems, such as known=mp-snapshot."
                )
            return _library_index(dataset)
        if (least := state.library.hidden_from) is None:
            return self._source
        return _index_without(self._own_index, (state.elements, *state.library.hidden_systems), least)


class TemplateNetGenerator(TemplateGenerator):
    """The same substitutions, in the order given by a network that looks at each one's structure and elements."""

    @property
    def trained_on(self) -> str:
        """Its file is from before the v2 tracks, and left out only the systems of v1."""
        return network.stored()[1]["data"].replace("none of a track's systems", "with the v2 tracks' systems")

    def was_trained_on(self, formula: str) -> bool:
        """It orders templates, and holds no structure."""
        return False

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"weights": f"sha256 {file_hash(network.WEIGHTS)}"}

    def _ranked(self, source: index.TemplateIndex, formula: Formula, n: int) -> list[predictor.Substitution]:
        return network.ranked(source, formula, n, self.own_formula)


_library_index = functools.lru_cache(maxsize=2)(index.LibraryIndex)


@functools.lru_cache(maxsize=2)
def _index_of_rows(library: Library, rows: bytes) -> index.TemplateIndex:
    """A file that has changed opens as another Library."""
    return index.LibraryIndex(datasets.Dataset(library, np.frombuffer(rows, np.int64)))


@functools.lru_cache(maxsize=4)
def _index_without(inner: index.TemplateIndex | None, systems: tuple[System, ...], least: int) -> index.TemplateIndex:
    return index.IndexWithout(inner or index.PrototypeIndex(), systems, least)
