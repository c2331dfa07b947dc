"""The `made/Composition-v0` environment."""

from collections import defaultdict
from typing import Any

import numpy as np

from made.crystals import Crystal, FormulaSpace, InvalidStructure, System, every_formula
from made.episodes import Episode, features
from made.errors import MadeError
from made.policies.on_pool import selector_on_pool
from made.policies.pipeline import NoCandidate, Pipeline, narrow_space, no_allowed_formula, scores_of
from made.rl.base import TableEnv


class CompositionEnv(TableEnv):
    """`made/Composition-v0`: the action picks `formulas[action]`, and a generator and a selector supply the structure.

    On a pool, the generator is the pool, and a formula is masked once its candidates are used up.

    Args:
        generator: What makes the candidates when there is no pool; `template` by default.
        selector: What chooses among a formula's candidates.
        candidates_per_formula: How many the generator is asked for.
        **arguments: Those of `made/Discovery-v0`, except `batch`, `objectives` and `workers`; and `pool` and `shaping`.
            The Reinforcement learning page has those two, and the observations.

    Examples:
        >>> env = gymnasium.make("made/Composition-v0", pool="quickstart", budget=1)
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, info = env.step(env.unwrapped.action_masks().argmax())
        >>> terminated
        True
    """

    def __init__(
        self, generator: Any = None, selector: Any = "random", candidates_per_formula: int = 1, **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        if self.pool and generator:
            raise MadeError("A pool brings its own candidates. Remove `generator`, or `pool`.")
        self.arguments = {"generator": generator or "template", "selector": selector}
        self.arguments |= {"candidates_per_formula": candidates_per_formula}
        on_pool = {"selector": selector_on_pool(selector, self.pool)} if self.pool else {}
        self._pipeline = Pipeline.parse(self.arguments | on_pool)
        if not self.pool:
            self._require_systems(self._pipeline)
        of_each_size = {len(system): system for system in self.systems}
        self._counts = {size: every_formula(each, self.rules.max_atoms).counts for size, each in of_each_size.items()}
        self._starts: dict[System, tuple[features.FeatureTable, dict[int, list[Crystal]]]] = {}
        self._declare_spaces(max(map(len, self._counts.values())), features.FORMULA_COLUMNS)

    @property
    def formulas(self) -> FormulaSpace:
        """What each action stands for in the present system. Any further actions are for larger systems."""
        system = self._started().known.system
        return FormulaSpace(system, self._counts[len(system)])

    def _begin(self, episode: Episode) -> None:
        super()._begin(episode)
        if (system := episode.known.system) not in self._starts:
            self._starts[system] = self._start(episode)
        table, by_action = self._starts[system]
        self._table = table.copy()
        self._by_action = dict(by_action)
        self._asked: tuple[int, int] | None = None  # the step and the action that the shortlist is for

    def _start(self, episode: Episode) -> tuple[features.FeatureTable, dict[int, list[Crystal]]]:
        system = episode.known.system
        by_action = defaultdict(list)
        space = FormulaSpace(system, self._counts[len(system)])
        if self.pool:
            candidates = self._system.candidates
            actions = space.find(np.array([crystal.counts(system) for crystal in candidates]))
            for action, crystal in zip(actions.tolist(), candidates, strict=True):
                by_action[action].append(crystal)
        else:
            able = narrow_space(self._pipeline.generator, episode.state, episode.state.formulas)
            if not able and self.rules.constraints:
                raise no_allowed_formula(episode.state)
            actions = space.find(able.counts)
        table = features.formula_table(space, episode.known.hull.fractions, actions)
        table.catch_up(self._history, episode.known.hull)
        return table, by_action

    def _actions(self, episode: Episode) -> tuple[features.FeatureTable, slice]:
        return self._table, slice(None)

    def _chosen(self, episode: Episode, choice: int) -> Crystal:
        if not self.pool:
            return self._generated(episode, choice)
        candidates = self._by_action[choice]
        best = int(scores_of(self._pipeline.selector, episode.state, candidates).argmax()) if len(candidates) > 1 else 0
        self._by_action[choice] = candidates[:best] + candidates[best + 1 :]
        self._table.rows[choice, features.ALLOWED] = len(candidates) > 1
        return candidates[best]

    def _generated(self, episode: Episode, choice: int) -> Crystal:
        """Generators do not repeat themselves, so a step that an outage cut short keeps what it had got so far."""
        if self._asked != (episode.step, choice):
            try:
                self._shortlist = self._pipeline.shortlist(episode.state, [self.formulas[choice]])
            except NoCandidate as error:
                self._table.rows[choice, features.ALLOWED] = 0
                raise InvalidStructure(str(error)) from None
            self._asked = episode.step, choice
        if len(self._shortlist) > 1:
            best = int(scores_of(self._pipeline.selector, episode.state, self._shortlist).argmax())
            self._shortlist = [self._shortlist[best]]
        return self._shortlist[0]
