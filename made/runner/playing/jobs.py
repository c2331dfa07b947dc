"""One episode's job: plain settings, from which any worker can build the oracle and the policy."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from made import oracles, records
from made.envs import RoundEvaluator, described, parse_objectives
from made.envs.pools import load_pool
from made.known import KnownSet, Reference
from made.policies import registry
from made.policies.description import full_settings
from made.policies.on_pool import policy_on_pool


@dataclass(frozen=True)
class ModelSpecs:
    oracle: dict[str, Any]
    pool: str | None
    policy: dict[str, Any]
    objectives: dict[str, Any] = field(default_factory=dict)
    library: list[str] = field(default_factory=list)  # the known sources
    funnel: bool = False

    def load_oracle(self) -> oracles.Oracle:
        return load_pool(self.pool).oracle if self.pool else oracles.load(self.oracle)

    def load_evaluator(self, workers: int = 1) -> RoundEvaluator:
        return RoundEvaluator(self.load_oracle(), parse_objectives(self.objectives), workers)

    def describe_objectives(self) -> dict[str, Any]:
        return records.as_stored(described(parse_objectives(self.objectives)))

    def build_policy(self) -> Any:
        return registry.build("policy", self._spec)

    def describe(self, policy: Any) -> dict[str, Any]:
        """The built policy's settings as a record holds them."""
        return records.as_stored(full_settings("policy", self._spec, policy))

    @property
    def _spec(self) -> dict[str, Any]:
        return policy_on_pool(self.policy, load_pool(self.pool)) if self.pool else self.policy


@dataclass(frozen=True)
class Job:
    path: Path
    header: records.Header
    known: KnownSet
    models: ModelSpecs
    helpers: int = 1  # processes that share out a round's relaxations; with one, the worker does them itself
    reference: Reference | None = None  # for the record; no worker is sent it
