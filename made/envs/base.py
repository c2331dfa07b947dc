"""What every Gymnasium environment shares: starting an episode, and spending a query on an action."""

import copy
import math
from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium
import numpy as np

from made._utils import notice_once
from made.crystals import Crystal, InvalidStructure, System, system_name
from made.envs.recorder import EpisodeRecorder
from made.envs.systems import PreparedSystem, SystemSet
from made.episodes.episode import Episode
from made.episodes.scoring import HullGain
from made.episodes.state import Query, State
from made.errors import MadeError, RunStopped, unknown_name
from made.metrics.gap import GapClosed
from made.oracles import Evaluation, meter
from made.runner.session import Session

Observation = dict[str, np.ndarray]
REWARDS = ("discoveries", "hull_gain", "gap_closed")


class EpisodeEnv(gymnasium.Env[Observation, Any]):
    """A subclass says what an action means, how it is evaluated, and what is observed."""

    _session: Session | None = None
    _system: PreparedSystem  # the present episode's
    _gain: HullGain | GapClosed | None = None  # only if it is the reward, as it takes time
    _seed = 0
    _is_seeded = False
    _index = -1
    _recorder: EpisodeRecorder | None = None
    _unreported: tuple[float, list[Query]] | None = None  # a step's reward and queries, until it has an observation

    def __init__(self, systems: SystemSet, reward: str) -> None:
        if reward not in REWARDS:
            raise unknown_name("reward", reward, REWARDS)
        if reward == "gap_closed":
            systems.require_open_reference()
        self._systems = systems
        self._reward = reward
        self.rules = systems.rules

    @property
    def systems(self) -> list[System]:
        """Those that `reset` draws from."""
        return list(self._systems.systems)

    @property
    def state(self) -> State:
        """The frozen view that policies are given."""
        return self._started().state

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start episode 0 of `seed`, or else the next episode. `options` may name its `episode` and `system`."""
        super().reset(seed=seed)
        if seed is not None:
            self._seed = seed
        elif not self._is_seeded:
            self._seed = int(self.np_random.integers(2**63))
        self._is_seeded = True
        index_before = self._index if seed is None else -1
        random_state = self.np_random.bit_generator.state
        self._index = (options or {}).get("episode", index_before + 1)
        self._unreported = None
        try:
            if self._recorder:
                meter.meter_own_loop(None)
            system = self._systems.systems[self.np_random.integers(len(self._systems.systems))]
            if options and "system" in options:
                system = self._systems.named(options["system"])
            self._system = self._systems.prepared(system)
            episode = self._system.new_episode(self.rules, self._seed, self._index)
            self._begin(episode)
            self._gain = self._new_gain(self._system)
            self._score(episode)  # a known hull that is too large is refused before any query
            reset = {"seed": self._seed, "episode": self._index}
            send = self._recorder.begin(episode, self._system, reset) if self._recorder else None
            self._session = Session(episode, send)
            self._meter_the_agent(self._session)
            return self._observe(episode), {"system": system_name(system)}
        except RunStopped:  # the same call must start the same episode
            self._session = None
            self._index = index_before
            self.np_random.bit_generator.state = random_state
            raise

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Spend one query. If this raises, nothing is lost: take the same step again."""
        episode = self._started()
        # An observation may need a surrogate, which can break down after the oracle has answered.
        self._unreported = self._unreported or self._spend(action)
        if self._recorder:
            self._recorder.write_reports()
        observation = self._observe(episode)
        reward, queries = self._unreported
        self._unreported = None
        return observation, reward, not episode.budget_left, False, self._info(queries)

    def __getstate__(self) -> dict[str, Any]:
        """A copy is a branch, which must not write to this episode's record."""
        if self._recorder and self._session:
            self.state.notes["branch"] += 1
        return vars(self) | {"_recorder": None}

    def _record_to(self, recorder: EpisodeRecorder) -> None:
        """From the next reset on. Each of a vector's environments takes its own copy."""
        if self._systems.is_fast:
            raise MadeError("The fast oracle is for training, and its episodes are not recorded. Use the real oracle.")
        self._recorder = copy.copy(recorder)

    def _meter_the_agent(self, session: Session) -> None:
        if self._recorder and self._recorder.is_beside_agent and session.episode.budget_left:
            meter.meter_own_loop(session.meter)

    def _spend(self, action: Any) -> tuple[float, list[Query]]:
        episode = self._started()
        session = self._session
        if not session or not episode.budget_left:
            raise gymnasium.error.ResetNeeded("The budget is spent. Call reset() to start another episode.")
        before = self._score(episode)
        proposal = None
        refusal = ""
        try:
            proposal = self._structure(episode, action)
        except InvalidStructure as error:
            refusal = str(error)
        # If another recorded episode took a step in between, it is not known which of them the agent's calls were for.
        is_metered = self._recorder is not None and meter.meter_own_loop(None) is session.meter
        session.propose(proposal, refusal, is_metered)
        try:
            queries = session.answer(self._evaluate)
        except BaseException:
            session.take_back()
            self.close()  # or worker processes would go on with the round
            raise
        finally:
            self._meter_the_agent(session)
        return self._score(episode) - before + self._shaping_reward(episode), queries

    def _new_gain(self, system: PreparedSystem) -> HullGain | GapClosed | None:
        if self._reward != "gap_closed":
            return HullGain(system.known.hull) if self._reward == "hull_gain" else None
        assert system.reference is not None
        if not system.reference.has_gap:
            notice_once(f"{system_name(system.known.system)} has no gap to close, so all its rewards are 0.")
        return GapClosed(system.reference)

    def _score(self, episode: Episode) -> float:
        """What the rewards so far add up to: discoveries, hull gain in eV/atom, or gap closed."""
        if self._gain is None:
            return float(episode.counter.discoveries)
        if not math.isnan(score := self._gain.catch_up(episode.queries)):
            return score
        if isinstance(self._gain, GapClosed) and not self._gain.has_too_many_facets:
            return 0.0
        raise MadeError(
            f"The hull of {system_name(episode.known.system)} has too many facets for reward='{self._reward}'. "
            "Use fewer elements, or reward='discoveries'."
        )

    def _started(self) -> Episode:
        if self._session is None:
            raise gymnasium.error.ResetNeeded("Call reset() first.")
        return self._session.episode

    def _shaping_reward(self, episode: Episode) -> float:
        return 0.0

    def _begin(self, episode: Episode) -> None:
        raise NotImplementedError

    def _structure(self, episode: Episode, action: Any) -> object:
        """What the action proposes. InvalidStructure says why it proposes nothing."""
        raise NotImplementedError

    def _evaluate(self, crystals: list[Crystal]) -> Iterable[Evaluation]:
        raise NotImplementedError

    def _observe(self, episode: Episode) -> Observation:
        raise NotImplementedError

    def _info(self, queries: Sequence[Query]) -> dict[str, Any]:
        """For the queries that this step answered."""
        raise NotImplementedError
