"""Episodes as SLURM jobs, through submitit. The jobs write the records themselves, so they need a shared disk."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from made import records
from made._utils import notice
from made.errors import MadeError, RunStopped, describe
from made.runner.jobs import Job
from made.runner.launchers.settings import Launcher
from made.runner.supervisor import Supervisor

POLL_SECONDS = {"slurm": 15.0, "local": 0.5}
SUPERVISOR_GB = 1  # asked for beside the worker's own limit


def play_on_slurm(
    jobs: Sequence[Job], launcher: Launcher, count: int, out: Path, update: Callable[[int], None]
) -> dict[str, str]:
    """`count` jobs share the episodes, so that each loads its models once."""
    import submitit

    shares = [jobs[start::count] for start in range(min(count, len(jobs)))]
    request: dict[str, Any] = {"name": "made", "timeout_min": launcher.minutes, "cpus_per_task": launcher.cpus}
    request |= {"gpus_per_node": math.ceil(launcher.gpus)} if launcher.gpus else {}
    request |= {"mem_gb": launcher.memory_gb + SUPERVISOR_GB} if launcher.memory_gb else {}
    before = _queries_on_record(jobs)
    try:
        executor = submitit.AutoExecutor(out / "slurm", cluster=launcher.cluster)
        executor.update_parameters(**request | launcher.options)
        submitted = executor.map_array(_play_share, shares, [launcher] * len(shares), [out] * len(shares))
    except (RuntimeError, NameError, ValueError, AssertionError) as error:
        raise MadeError(f"Cannot submit to SLURM ({describe(error)}). Check `sbatch` and launcher.options.") from None
    notice(f"Submitted {len(submitted)} job(s). Their logs are in {out / 'slurm'}.")
    try:
        while not all(each.done() for each in submitted):
            time.sleep(POLL_SECONDS[launcher.cluster])
            update(_queries_on_record(jobs) - before)
    except KeyboardInterrupt:
        for each in submitted:
            each.cancel(check=False)
        raise
    finally:
        for each in submitted:
            each.paths.submitted_pickle.unlink(missing_ok=True)  # it holds the policies' arguments unmasked
    failures: dict[str, str] = {}
    for each, share in zip(submitted, shares, strict=True):
        failures |= _outcome(each, share)
    return failures


def _outcome(submitted: Any, share: Sequence[Job]) -> dict[str, str]:
    try:
        outcome = submitted.result()
    except RuntimeError:
        reason = f"its SLURM job ended early; see {submitted.paths.stderr}"
        return {str(job.header): reason for job in share if _queries_on_record([job]) < job.header.settings["budget"]}
    if isinstance(outcome, RunStopped):
        raise outcome
    return outcome


def _play_share(jobs: Sequence[Job], launcher: Launcher, out: Path) -> dict[str, str] | RunStopped:
    with launcher.local_pool(1, isolated=True) as workers:
        try:
            return Supervisor(workers, out, lambda done: None).play_all(jobs)
        except RunStopped as error:
            return error


def _queries_on_record(jobs: Sequence[Job]) -> int:
    return sum(records.peek(job.path)[1] for job in jobs if job.path.exists())
