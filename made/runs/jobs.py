"""One episode's job: plain settings, from which any worker can build the oracle and the policy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from made import oracles
from made.known.known_set import KnownSet
from made.policies import registry
from made.policies.description import full_settings
from made.policies.on_pool import policy_on_pool
from made.pools import load_pool
from made.runs import records


@dataclass(frozen=True)
class Models:
    oracle: dict[str, Any]
    pool: str | None
    policy: dict[str, Any]

    def load_oracle(self) -> oracles.Oracle:
        return load_pool(self.pool).oracle if self.pool else oracles.load(self.oracle)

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
    models: Models
