"""The `made/Composition-v0` environment."""

from collections import defaultdict
from typing import Any

import numpy as np

from made.crystals.crystal import Crystal
from made.crystals.formulas import FormulaSpace, every_formula, formula_space
from made.crystals.systems import System
from made.envs import features
from made.envs.episode import Episode
from made.errors import MadeError
from made.policies.on_pool import selector_on_pool
from made.policies.pipeline import NoCandidate, Pipeline, narrowed, scores_of
from made.rl.base import MaskedEnv, NotAllowed


class CompositionEnv(MaskedEnv):
    """The action picks a formula, `formulas[action]`; a generator and a selector supply the structure.

    On a pool, the generator is the pool, and a formula is masked once its candidates are used up.
    docs/reinforcement-learning.md gives the arguments and the observations.
    """

    def __init__(
        self, generator: Any = None, selector: Any = "random", candidates_per_formula: int = 1, **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        if len(sizes := sorted({len(system) for system in self.systems})) > 1:
            raise MadeError(f"made/Composition-v0 needs systems of one size, not {sizes}. Make one for each size.")
        if self.pool and generator:
            raise MadeError("A pool brings its own candidates. Remove `generator`, or `pool`.")
        selector = selector_on_pool(selector, self.pool) if self.pool else selector
        parts = {"generator": generator or "template", "selector": selector}
        self._pipeline = Pipeline.parse(parts | {"candidates_per_formula": candidates_per_formula})
        self._counts = every_formula(self.systems[0], self.rules.max_atoms).counts
        self._float_counts = self._counts.astype(float)
        self._starts: dict[System, tuple[features.Table, dict[int, list[Crystal]]]] = {}
        self._declare_spaces(len(self._counts), features.FORMULA_COLUMNS)

    @property
    def formulas(self) -> FormulaSpace:
        """What each action stands for in the present system."""
        return FormulaSpace(self._started().known.system, self._counts)

    def _begin(self, episode: Episode) -> None:
        if (system := episode.known.system) not in self._starts:
            self._starts[system] = self._start(episode)
        table, shelves = self._starts[system]
        self._table, self._shelves = table.copy(), dict(shelves)

    def _start(self, episode: Episode) -> tuple[features.Table, dict[int, list[Crystal]]]:
        system, shelves = episode.known.system, defaultdict(list)
        if self.pool:
            candidates = self._world.candidates
            actions = self.formulas.find(np.array([crystal.counts(system) for crystal in candidates]))
            for action, crystal in zip(actions.tolist(), candidates, strict=True):
                shelves[action].append(crystal)
        else:
            able = narrowed(self._pipeline.generator, episode.state, formula_space(system, self.rules.max_atoms))
            actions = self.formulas.find(able.counts)
        rows = features.formula_rows(system, self._float_counts, episode.known.hull.fractions)
        rows[:, features.ALLOWED] = np.isin(np.arange(len(rows)), actions)
        table = features.Table(rows, self._float_counts)
        table.catch_up(self._history, episode.known.hull)
        return table, shelves

    def _action_rows(self, episode: Episode) -> np.ndarray:
        return self._table.catch_up(self._history, episode.tally.hull)

    def _structure(self, episode: Episode, choice: int) -> Crystal:
        if not self.pool:
            try:
                return self._pipeline.best_of(episode.state, [self.formulas[choice]])
            except NoCandidate as error:
                self._table.rows[choice, features.ALLOWED] = 0
                raise NotAllowed(str(error)) from None
        shelf = self._shelves[choice]
        best = int(scores_of(self._pipeline.selector, episode.state, shelf).argmax()) if len(shelf) > 1 else 0
        self._shelves[choice] = shelf[:best] + shelf[best + 1 :]
        self._table.rows[choice, features.ALLOWED] = len(shelf) > 1
        return shelf[best]
