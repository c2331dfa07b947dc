"""What the environments with discrete actions share: masks, and the rows of an observation."""

import itertools
import operator
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from made import oracles
from made.crystals import Crystal, InvalidStructure, system_name
from made.envs import EpisodeEnv, Observation
from made.envs.systems import SystemSet
from made.episodes import CoreRules, Episode, Query, features
from made.errors import MadeError
from made.known import sources
from made.oracles import evaluate_cached
from made.policies.component import Component, parts
from made.rl.shaping import GapCredit, discovery_credit
from made.runner import known_sets

MAX_CANDIDATES = 4096


def require_count(name: str, value: object, most: int) -> None:
    if not isinstance(value, int) or not 1 <= value <= most:
        raise MadeError(f"{name}={value!r} is not valid: give a whole number from 1 to {most}.")


class MaskedEnv(EpisodeEnv):
    metadata: dict[str, Any] = {"render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        system: object = None,
        pool: Any = None,
        oracle: object = None,
        known: sources.KnownSpec | None = None,
        shaping: float = 0.0,
        render_mode: None = None,
        reward: str = "discoveries",
        **arguments: Any,
    ) -> None:
        arguments |= {"system": system, "pool": pool, "oracle": oracle, "known": known}
        super().__init__(SystemSet(arguments, CoreRules, ["pool", "reward", "shaping"]), reward)
        if self.rules.batch > 1 or self.rules.objectives:
            raise MadeError(f"The track {arguments['track']} has a batch or objectives. Use made/Discovery-v0.")
        self._shaping = float(shaping)
        self.pool = self._systems.pool

    def action_masks(self) -> np.ndarray:
        """Which actions are allowed now. sb3-contrib looks for this name."""
        self._started()
        return self._mask.copy()

    @property
    def _oracle(self) -> oracles.Oracle:
        return self._system.oracle

    def _evaluate(self, crystals: list[Crystal]) -> Iterable[oracles.Evaluation]:
        return map(self._oracle.evaluate if self.pool else partial(evaluate_cached, self._oracle), crystals)

    def _info(self, queries: Sequence[Query]) -> dict[str, Any]:
        (query,) = queries
        return query.scalar_info() | {"formula": query.formula, "discoveries": self._started().counter.discoveries}

    def _require_systems(self, component: object) -> None:
        """Refuse a generator or selector that cannot work on a system, before any known set is relaxed."""
        for part, system in itertools.product(parts(component), self.systems):
            if isinstance(part, Component):
                part.require(system)
        if self._systems.hidden_from:
            found = {system_name(each): known_sets.find(self._systems.sweep, each) for each in self.systems}
            known_sets.require_hidden(list(parts(component)), found)

    def _declare_spaces(self, actions: int, columns: Sequence[str]) -> None:
        self.columns = tuple(columns)
        self._places = actions
        self.action_space = spaces.Discrete(actions)
        self.observation_space: Any = spaces.Dict(
            episode=spaces.Box(-1.0, 1.0, (len(features.EPISODE_COLUMNS),)),
            actions=spaces.Box(-1.0, 1.0, (actions, len(columns))),
        )

    def _observation(self, episode: Episode) -> Observation:
        raise NotImplementedError

    def _chosen(self, episode: Episode, choice: int) -> Crystal:
        raise NotImplementedError

    def _observe(self, episode: Episode) -> Observation:
        observation = self._observation(episode)
        self._mask = observation["actions"][:, features.ALLOWED] > 0
        return observation

    def _structure(self, episode: Episode, action: Any) -> Crystal:
        return self._chosen(episode, self._choice(action))

    def _choice(self, action: Any) -> int:
        try:
            choice = operator.index(action)
        except TypeError:
            raise InvalidStructure("the action is not a whole number") from None
        if not 0 <= choice < self._places or not self._mask[choice]:
            raise InvalidStructure(f"action {choice} is masked or out of range")
        return choice

    def _shaping_reward(self, episode: Episode) -> float:
        if not self._shaping:
            return 0.0
        if len(episode.queries) == 1:
            self._credit = 0.0
            self._gap_credit = GapCredit(episode, self._systems.hidden_from or 0)
        before = self._credit
        self._credit = self._gap_credit(episode) if self._reward == "gap_closed" else discovery_credit(episode)
        return self._shaping * (self._credit - before)


class TableEnv(MaskedEnv):
    """One whose rows are kept in a table from step to step."""

    def _begin(self, episode: Episode) -> None:
        self._history = features.History(episode.known.system, self.rules.budget, self.rules.tolerance)

    def _actions(self, episode: Episode) -> tuple[features.FeatureTable | None, Any]:
        """A table, and which of its rows are the present actions."""
        raise NotImplementedError

    def _observation(self, episode: Episode) -> Observation:
        history = self._history.catch_up(episode.queries)
        table, offered = self._actions(episode)
        counter = episode.counter
        return features.observation(table, history, counter.hull, counter.discoveries, self._places, offered)
