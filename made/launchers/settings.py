"""The `launcher` keys."""

import os
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from made.settings import Settings

MAX_AUTOMATIC_WORKERS = 8
DEFAULT_TIMEOUT_SECONDS = 3600.0


class Launcher(Settings):
    name: Literal["local", "debug", "ray", "slurm"] = "local"
    timeout_seconds: PositiveFloat = DEFAULT_TIMEOUT_SECONDS  # for one query, the policy's share included
    memory_gb: PositiveFloat | None = None  # for one worker
    cpus: PositiveInt = 1
    gpus: NonNegativeFloat = 0
    address: str | None = None  # Ray's; none starts a cluster on this computer
    cluster: Literal["slurm", "local"] = "slurm"  # submitit's executor
    minutes: PositiveInt = 24 * 60
    options: dict[str, Any] = Field(default_factory=dict)  # more parameters for submitit, such as slurm_partition

    @property
    def has_limits(self) -> bool:
        return bool(self.memory_gb) or self.timeout_seconds != DEFAULT_TIMEOUT_SECONDS


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_AUTOMATIC_WORKERS)
