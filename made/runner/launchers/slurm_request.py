"""What each job asks SLURM for, and the words for a request that is refused."""

import math
from typing import Any

from made.errors import MadeError, describe
from made.runner.launchers.settings import Launcher
from made.runner.launchers.slurm_queue import JobStatus

SUPERVISOR_GB = 1  # asked for beside the worker's own limit
WARNING_SECONDS = 90  # submitit's notice of the time limit, which would be most of a short job
REMEDY = "Ask for less, or name another partition in launcher.options.slurm_partition."


def parameters(launcher: Launcher) -> dict[str, Any]:
    """For submitit's `update_parameters`."""
    request: dict[str, Any] = {"name": "made", "timeout_min": launcher.minutes, "cpus_per_task": launcher.cpus}
    request |= {"gpus_per_node": math.ceil(launcher.gpus)} if launcher.gpus else {}
    request |= {"mem_gb": launcher.memory_gb + SUPERVISOR_GB} if launcher.memory_gb else {}
    request |= {"slurm_signal_delay_s": min(WARNING_SECONDS, launcher.minutes * 60 // 10)}
    return request | launcher.options


def not_submitted(launcher: Launcher, error: Exception) -> MadeError:
    return MadeError(f"Cannot submit to SLURM ({describe(error)}). Check `sbatch`, and {_in_keys(launcher)}.")


def never_starts(launcher: Launcher, status: JobStatus, limits: list[str]) -> MadeError:
    known = f", which has {' '.join(limits)}" if limits else ""
    return MadeError(
        f"SLURM can never start these jobs ({status.reason}) in the partition {status.partition}{known}. "
        f"They ask for {_in_keys(launcher)}. {REMEDY} A job that runs out of time is submitted again."
    )


def _in_keys(launcher: Launcher) -> str:
    keys = [f"launcher.minutes={launcher.minutes}", f"launcher.cpus={launcher.cpus}"]
    keys += [f"launcher.gpus={launcher.gpus:g}"] if launcher.gpus else []
    keys += [f"launcher.memory_gb={launcher.memory_gb:g} (and {SUPERVISOR_GB} GB more)"] if launcher.memory_gb else []
    return ", ".join(keys + [f"launcher.options.{name}" for name in launcher.options])
