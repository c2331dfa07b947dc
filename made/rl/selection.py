"""The `made/Selection-v0` environment."""

from typing import Any

import numpy as np

from made import oracles
from made.crystals.crystal import Crystal
from made.crystals.formulas import formula_space
from made.crystals.systems import System
from made.envs import features
from made.envs.episode import Episode
from made.errors import MadeError
from made.policies import registry
from made.policies.pipeline import as_crystals, narrowed
from made.rl.base import MaskedEnv

MAX_CANDIDATES = 4096


class SelectionEnv(MaskedEnv):
    """The action picks one of the candidates on offer, `offer[action]`, which are drawn afresh at each step.

    They come from a generator, or from what is left of a pool. Empty places are masked.
    docs/reinforcement-learning.md gives the arguments and the observations.
    """

    def __init__(self, candidates: int = 16, generator: Any = None, surrogate: Any = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        if not isinstance(candidates, int) or not 1 <= candidates <= MAX_CANDIDATES:
            raise MadeError(f"candidates={candidates!r} is not valid: give a whole number from 1 to {MAX_CANDIDATES}.")
        if self.pool and generator:
            raise MadeError("A pool brings its own candidates. Remove `generator`, or `pool`.")
        if self.pool and surrogate:
            self.pool.surrogate.require_same(surrogate, "the environment")
        self.surrogate = self.pool.surrogate if self.pool else oracles.load(surrogate or features.DEFAULT_SURROGATE)
        self._generator, self._places = registry.build("generator", generator or "template"), candidates
        self._appraisers: dict[System, features.Appraiser] = {}
        self._starts: dict[System, features.Table] = {}
        self.offer: list[Crystal] = []
        self._declare_spaces(candidates, features.FORMULA_COLUMNS + features.CANDIDATE_COLUMNS)

    def _begin(self, episode: Episode) -> None:
        if (system := episode.known.system) not in self._appraisers:
            appraiser = features.Appraiser(system, episode.known.entries, self.surrogate, self.rules.tolerance)
            self._appraisers[system] = appraiser
            if self.pool:
                self._starts[system] = features.Table(*appraiser.rows(self._world.candidates))
                self._starts[system].catch_up(self._history, episode.known.hull)
        if self.pool:
            self._table, self._unused = self._starts[system].copy(), np.arange(len(self._world.candidates))

    def _action_rows(self, episode: Episode) -> np.ndarray:
        padded, hull = np.zeros((self._places, len(self.columns)), np.float32), episode.tally.hull
        if self.pool:
            self._offered = self._unused[self.np_random.random(len(self._unused)).argsort()[: self._places]]
            self.offer = list(map(self._world.candidates.__getitem__, self._offered.tolist()))
            padded[: len(self.offer)] = self._table.catch_up(self._history, hull).take(self._offered, axis=0)
            return padded
        self.offer = self._generated(episode) if episode.budget_left else []
        if self.offer:
            table = features.Table(*self._appraisers[episode.known.system].rows(self.offer))
            padded[: len(self.offer)] = table.catch_up(self._history, hull)
        return padded

    def _structure(self, episode: Episode, choice: int) -> Crystal:
        if self.pool:
            self._unused = self._unused[self._unused != self._offered[choice]]
        return self.offer[choice]

    def _generated(self, episode: Episode) -> list[Crystal]:
        state = episode.state
        space = narrowed(self._generator, state, formula_space(state.elements, state.max_atoms))
        formulas = [space[index] for index in state.rng.choice(len(space), self._places)] if space else []
        return as_crystals(self._generator.generate(state, formulas, 1), state)[: self._places]
