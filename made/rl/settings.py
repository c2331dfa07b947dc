"""The keys of `made train rl`."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from made.episodes import CoreRules

ENV_KEYS = {
    "pool",
    "oracle",
    "known",
    "track",
    "reference",
    "withhold",
    "max_edits",
    "reward",
    "shaping",
    "generator",
    "selector",
    "surrogate",
    "candidates",
    *CoreRules.model_fields,
}


class AgentTraining(CoreRules):
    env: Literal["selection", "composition", "edit"] = "selection"
    pool: str | None = "quickstart"  # null trains on live relaxations, as does the default where no pool can serve
    systems: Any = None
    oracle: Any = None
    known: Any = None
    track: str | None = None
    reference: Any = None
    withhold: int | None = None
    generator: Any = None
    selector: Any = None  # composition only
    surrogate: Any = None  # selection only
    candidates: PositiveInt | None = None  # selection and edit
    max_edits: PositiveInt | None = None  # edit only
    reward: Literal["discoveries", "hull_gain", "gap_closed"] = "discoveries"
    shaping: NonNegativeFloat = 0.0

    steps: PositiveInt = 100_000
    minutes: PositiveFloat | None = None
    envs: int = Field(default=16, ge=1, le=1024)
    rollout_steps: int = Field(default=128, ge=2, le=100_000)  # of each environment, between updates
    batch_size: int = Field(default=256, ge=2)
    epochs: PositiveInt = 4
    learning_rate: PositiveFloat = 1e-3
    discount: float = Field(default=0.5, ge=0, le=1)  # most of a query's worth is known at once
    entropy: NonNegativeFloat = 0.01
    width: int = Field(default=64, ge=1, le=4096)
    seed: NonNegativeInt = 0
    out: Path = Path("results/agent")

    @property
    def env_id(self) -> str:
        return f"made/{self.env.capitalize()}-v0"

    @property
    def env_arguments(self) -> dict[str, Any]:
        """A rule that is not given is the track's."""
        arguments = self.model_dump(include=ENV_KEYS, exclude_none=True, exclude_unset=True)
        is_live = self.env == "edit" or arguments.keys() & {"track", "reference", "withhold"}
        return ({} if is_live else {"pool": self.pool}) | arguments | {"system": self.systems}
