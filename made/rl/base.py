"""What the two RL environments share: the episode, live or replayed; the draw of a system; masks and rewards."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from made import oracles
from made.crystals import identity
from made.crystals.crystal import Crystal
from made.crystals.systems import System, parse_system, system_name
from made.envs import features
from made.envs.discovery import DEFAULT_SYSTEM
from made.envs.episode import Episode
from made.envs.rules import CoreRules, Rules
from made.envs.state import State
from made.errors import MadeError, unknown_name
from made.known import sources
from made.known.known_set import KnownSet
from made.known.system_lists import parse_systems
from made.oracles.cache import evaluate_all, evaluate_cached
from made.oracles.oracle import DEFAULT_ORACLE
from made.pools import load_pool

SHAPING_SCALE = 0.1  # eV/atom

Observation = dict[str, np.ndarray]


@dataclass(frozen=True)
class World:
    """One system, ready to be played."""

    known: KnownSet
    matcher: identity.Matcher
    candidates: list[Crystal]  # a pool's; none when live


class MaskedEnv(gymnasium.Env[Observation, Any]):
    metadata: dict[str, Any] = {"render_modes": []}  # noqa: RUF012

    def __init__(
        self,
        system: object = None,
        pool: Any = None,
        oracle: object = None,
        known: sources.KnownSpec | None = None,
        shaping: float = 0.0,
        render_mode: None = None,
        **rules: Any,
    ) -> None:
        if unknown := sorted(rules.keys() - CoreRules.model_fields.keys()):
            raise unknown_name("argument", unknown[0], [*CoreRules.model_fields, "system", "pool", "oracle", "known"])
        self.rules, self._shaping, self._known_spec = Rules.parse(rules), float(shaping), known or "prototypes"
        self.pool = load_pool(pool) if pool else None
        self.systems = parse_systems(system or (self.pool.systems if self.pool else DEFAULT_SYSTEM))
        if self.pool:
            self._oracle: oracles.Oracle = self.pool.oracle
            if oracle:
                self.pool.oracle.require_same(oracle, "the environment")
            if known:
                self.pool.require_known(sources.as_list(known))
        else:
            self._oracle = oracles.load(oracle or DEFAULT_ORACLE)
        for each in self.systems:
            self._oracle.require(each)
            if self.pool:
                self.pool.require(each, self.rules.budget, self.rules.max_atoms)
        self._evaluate: Callable[[Crystal], oracles.Evaluation] = (
            self._oracle.evaluate if self.pool else partial(evaluate_cached, self._oracle)
        )
        self._worlds: dict[System, World] = {}
        self._seed, self._index, self._potential = 0, -1, 0.0
        self._episode: Episode | None = None

    @property
    def state(self) -> State:
        """The frozen view that policies are given."""
        return self._started().state

    def action_masks(self) -> np.ndarray:
        """Which actions are allowed now. sb3-contrib looks for this name."""
        self._started()
        return self._rows[:, features.ALLOWED] > 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._seed, self._index = seed, -1
        elif self._episode is None:
            self._seed = int(self.np_random.integers(2**63))
        options = options or {}
        system = self.systems[self.np_random.integers(len(self.systems))]
        if "system" in options and (system := parse_system(options["system"])) not in self.systems:
            raise unknown_name("system", options["system"], map(system_name, self.systems))
        self._index, self._world = options.get("episode", self._index + 1), self._world_of(system)
        self._episode = Episode(self._world.known, self.rules, self._seed, self._index, self._world.matcher)
        self._history, self._potential = features.History(system, self.rules.budget), 0.0
        self._begin(self._episode)
        return self._observe(self._episode), {"system": system_name(system)}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        episode = self._started()
        if not episode.budget_left:
            raise gymnasium.error.ResetNeeded("The budget is spent. Call reset() to start another episode.")
        before = episode.tally.discoveries
        try:
            choice = self._allowed(action)
            query = episode.submit(self._structure(episode, choice), self._evaluate)
        except NotAllowed as error:
            query = episode.refuse(str(error))
        reward = float(episode.tally.discoveries - before) + (self._shaped(episode) if self._shaping else 0.0)
        info = query.scalar_info() | {"formula": query.formula, "discoveries": episode.tally.discoveries}
        return self._observe(episode), reward, not episode.budget_left, False, info

    def _declare_spaces(self, actions: int, columns: Sequence[str]) -> None:
        self.columns = tuple(columns)
        self.action_space = spaces.Discrete(actions)
        self.observation_space: Any = spaces.Dict(
            episode=spaces.Box(-1.0, 1.0, (len(features.EPISODE_COLUMNS),)),
            actions=spaces.Box(-1.0, 1.0, (actions, len(columns))),
        )

    def _begin(self, episode: Episode) -> None:
        raise NotImplementedError

    def _action_rows(self, episode: Episode) -> np.ndarray:
        """The present row of each action."""
        raise NotImplementedError

    def _structure(self, episode: Episode, choice: int) -> Crystal:
        raise NotImplementedError

    def _observe(self, episode: Episode) -> Observation:
        history, tally = self._history.catch_up(episode.queries), episode.tally
        self._rows = self._action_rows(episode)
        overall = history.episode_row(tally.hull, tally.discoveries, self.rules.tolerance)
        return {"actions": self._rows.copy(), "episode": overall}

    def _allowed(self, action: Any) -> int:
        try:
            choice = operator.index(action)
        except TypeError:
            raise NotAllowed("the action is not a whole number") from None
        if not 0 <= choice < len(self._rows) or not self._rows[choice, features.ALLOWED]:
            raise NotAllowed(f"action {choice} is masked or out of range")
        return choice

    def _shaped(self, episode: Episode) -> float:
        """Credit for near misses, taken back at the end: the return stays the number of discoveries."""
        excess = episode.tally.distances - self.rules.tolerance
        is_near_miss = np.array([query.eligible for query in episode.queries]) & ~episode.tally.stable
        potential = float(np.exp(-excess[is_near_miss] / SHAPING_SCALE).sum()) if episode.budget_left else 0.0
        change, self._potential = potential - self._potential, potential
        return self._shaping * change

    def _world_of(self, system: System) -> World:
        if system not in self._worlds:
            stock = self.pool.stock(system) if self.pool else None
            listings = stock.known if stock else sources.find(self._known_spec, system).listings
            relax = partial(evaluate_all, self._oracle, description=f"Relaxing the known {system_name(system)} phases")
            self._worlds[system] = World(
                self.rules.known_set(system, listings, relax),
                self.pool.matcher(system) if self.pool else identity.matches,
                [each for each in stock.candidates if len(each) <= self.rules.max_atoms] if stock else [],
            )
        return self._worlds[system]

    def _started(self) -> Episode:
        if self._episode is None:
            raise gymnasium.error.ResetNeeded("Call reset() first.")
        return self._episode


class NotAllowed(MadeError):
    """An action that cannot be carried out. It costs a query, like any invalid proposal."""
