"""The `made/Selection-v0` environment."""

from typing import Any

import numpy as np

from made import oracles
from made._utils import notice_once
from made.crystals import Crystal, System
from made.episodes import Episode, features
from made.errors import MadeError
from made.metrics import tracks
from made.policies import registry
from made.policies.outside import draw_offer
from made.rl.base import MAX_CANDIDATES, TableEnv, require_count


class SelectionEnv(TableEnv):
    """`made/Selection-v0`: the action picks `offer[action]`, one of some candidates that are drawn at each step.

    They come from a generator, or from what is left of a pool. Empty places are masked.

    Args:
        candidates: How many are on offer.
        generator: What makes them when there is no pool; `template` by default.
        surrogate: The oracle whose estimates the agent sees; one SevenNet-0 force call by default.
        **arguments: Those of `made/Discovery-v0`, except `batch`, `objectives` and `workers`; and `pool` and `shaping`.
            The Reinforcement learning page has those two, and the observations.

    Examples:
        >>> env = gymnasium.make("made/Selection-v0", pool="quickstart", budget=1)
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, info = env.step(env.unwrapped.action_masks().argmax())
        >>> terminated
        True
    """

    def __init__(self, candidates: int = 16, generator: Any = None, surrogate: Any = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        require_count("candidates", candidates, MAX_CANDIDATES)
        if self.pool and generator:
            raise MadeError("A pool brings its own candidates. Remove `generator`, or `pool`.")
        if self.pool and surrogate:
            self.pool.surrogate.require_same(surrogate, "the environment")
        named = self.pool.surrogate if self.pool else surrogate or features.DEFAULT_SURROGATE
        settings = self._systems.oracle.settings
        self.surrogate = oracles.load_surrogate(named, settings.corrections, settings.pressure)
        if (track := self._systems.sweep.track) and tracks.load(track).keys["surrogate_budget"] == 0:
            notice_once(f"A run on {track} allows no surrogate, so the agent will not see these estimates there.")
        self._generator = registry.build("generator", generator or "template")
        if not self.pool:
            self._require_systems(self._generator)
            for system in self.systems:
                self.surrogate.require(system)
        self.arguments = {"candidates": candidates, "generator": generator or "template"}
        self._features: dict[System, features.CandidateFeatures] = {}
        self._starts: dict[System, features.FeatureTable] = {}
        self.offer: list[Crystal] = []
        self._declare_spaces(candidates, features.FORMULA_COLUMNS + features.CANDIDATE_COLUMNS)

    def _begin(self, episode: Episode) -> None:
        super()._begin(episode)
        self._offer_step = 0
        if (system := episode.known.system) not in self._features:
            candidate_features = features.CandidateFeatures(
                system, episode.known.entries, self.surrogate, self.rules.tolerance
            )
            self._features[system] = candidate_features
            if self.pool:
                self._starts[system] = candidate_features.table(self._system.candidates)
                self._starts[system].catch_up(self._history, episode.known.hull)
        if self.pool:
            self._table = self._starts[system].copy()
            self._unused = np.arange(len(self._system.candidates))

    def _actions(self, episode: Episode) -> tuple[features.FeatureTable | None, Any]:
        if self.pool:
            self._offered = self._unused[self.np_random.random(len(self._unused)).argsort()[: self._places]]
            self.offer = list(map(self._system.candidates.__getitem__, self._offered.tolist()))
            return self._table, self._offered
        if self._offer_step != episode.step:  # or else an outage of the surrogate cut this step short
            self.offer = draw_offer(self._generator, episode.state, self._places) if episode.budget_left else []
            self._offer_step = episode.step
        return self._features[episode.known.system].table(self.offer) if self.offer else None, slice(None)

    def _chosen(self, episode: Episode, choice: int) -> Crystal:
        if self.pool:
            self._unused = self._unused[self._unused != self._offered[choice]]
        return self.offer[choice]
