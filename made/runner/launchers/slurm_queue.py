"""What SLURM says of our jobs, and cancelling them.

submitit asks `sacct`, which needs accounting, and misreads several states. `squeue` works on every cluster.
"""

import os
import re
import subprocess
from collections.abc import Collection
from typing import Any, NamedTuple

from made._utils import notice
from made.errors import MadeError
from made.runner.launchers.settings import Launcher

COMMAND_SECONDS = 120
UNKNOWN = "UNKNOWN"  # squeue did not answer
FORGOTTEN = "no longer listed"  # SLURM drops a job some minutes after its end
ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED"}
ENDED |= {"TIMEOUT", FORGOTTEN}

# Reasons for pending that no wait can cure. Limits for each user or group are not among them: those free up.
_NEVER = re.compile(
    r"Partition(TimeLimit|Config)|MaxMemPerLimit|BadConstraints|DependencyNeverSatisfied|(Account|QOS)NotAllowed"
    r"|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+"
)
_LIMITS = re.compile(r"\b(?:MaxTime|MaxMemPerNode|MaxMemPerCPU|MaxCPUsPerNode|TotalCPUs)=(?!UNLIMITED)\S+")


class JobStatus(NamedTuple):
    state: str
    reason: str = ""  # why it is pending
    partition: str = ""

    def __str__(self) -> str:
        return f"{self.state} ({self.reason})" if self.reason else self.state

    @property
    def can_never_start(self) -> bool:
        """Of a job in several partitions SLURM gives the reason in only one, and another may take it."""
        return bool(_NEVER.fullmatch(self.reason)) and "," not in self.partition


class SlurmQueue:
    """Jobs are submitit's."""

    def __init__(self, launcher: Launcher) -> None:
        # A user's defaults for these commands are filters, which would hide our jobs.
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
        more = launcher.options.get("slurm_additional_parameters") or launcher.options.get("additional_parameters")
        if clusters := os.environ.get("SBATCH_CLUSTERS") or (isinstance(more, dict) and more.get("clusters")):
            self._environment["SLURM_CLUSTERS"] = str(clusters)

    def statuses(self, jobs: Collection[Any]) -> list[JobStatus]:
        ids = ",".join(sorted({job.job_id.partition("_")[0] for job in jobs}))
        try:
            text = self._ask("squeue", "--noheader", "--array", "--states=all", "--format=%i|%T|%r|%P", f"--jobs={ids}")
        except _NoAnswer as error:
            if "Invalid job id" not in str(error):  # a controller that is restarting keeps its jobs
                return [JobStatus(UNKNOWN, f"squeue: {error}")] * len(jobs)
            text = ""
        rows = [line.strip().split("|") for line in text.splitlines() if line.count("|") == 3]
        listed = {
            job_id: JobStatus(state, reason if state == "PENDING" and reason != "None" else "", partition)
            for job_id, state, reason, partition in rows
        }
        return [listed.get(job.job_id, JobStatus(FORGOTTEN)) for job in jobs]

    def cancel(self, jobs: Collection[Any]) -> None:
        ids = [job.job_id for job in jobs]
        try:
            self._ask("scancel", "--quiet", *ids)
        except (_NoAnswer, MadeError) as error:
            notice(f"The jobs may still be there ({error}). Run `scancel {' '.join(ids)}`.")

    def limits(self, partition: str) -> list[str]:
        try:
            return _LIMITS.findall(self._ask("scontrol", "show", "partition", partition))
        except (_NoAnswer, MadeError):
            return []

    def _ask(self, *command: str) -> str:
        try:
            done = subprocess.run(
                command,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=COMMAND_SECONDS,
                start_new_session=True,  # out of the reach of Ctrl-C
            )
        except subprocess.TimeoutExpired:
            raise _NoAnswer(f"no answer in {COMMAND_SECONDS} s") from None
        except FileNotFoundError:
            raise MadeError(f"launcher=slurm needs `{command[0]}`. Put SLURM's commands on the PATH.") from None
        if done.returncode:
            raise _NoAnswer(done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}")
        return done.stdout


class LocalQueue(SlurmQueue):
    """For `launcher.cluster=local`, where a job is a process on this computer."""

    def statuses(self, jobs: Collection[Any]) -> list[JobStatus]:
        return [JobStatus(_last_state(job) if job.done() else "RUNNING") for job in jobs]

    def cancel(self, jobs: Collection[Any]) -> None:
        for job in jobs:
            job.cancel(check=False)


def _last_state(job: Any) -> str:
    return "COMPLETED" if job.paths.result_pickle.exists() else "FAILED"


class _NoAnswer(Exception):
    pass
