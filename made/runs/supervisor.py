"""The driver's part: hand out episodes, write down what workers report, and deal with those that fail."""

import contextlib
import dataclasses
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from made.envs.state import Query
from made.errors import MadeError, RunStopped, describe
from made.launchers.crew import Again, Crew
from made.launchers.worker import OverLimit, Worker, WorkerLost
from made.llm.journal import Exchange, Spending
from made.progress import notice
from made.runs import records
from made.runs.jobs import Job
from made.runs.player import play
from made.runs.shipping import Depot
from made.runs.spending import Ledger

LOSSES_AT_ONE_STEP = 2  # after which the episode, not the computer, is blamed


class Supervisor:
    def __init__(self, crew: Crew, ledger: Ledger, depot: Depot | None, update: Callable[[int], None]) -> None:
        self.ledger, self.depot, self.lock = ledger, depot, threading.Lock()
        self._crew, self._update, self._queries = crew, update, itertools.count(1)
        self._losses: Counter[tuple[Path, int]] = Counter()
        self._failures: dict[str, str] = {}

    def play_all(self, jobs: Sequence[Job]) -> dict[str, str]:
        """Returns the reason for each episode that failed."""
        self._crew.each(jobs, self._supervise)
        return self._failures

    def tick(self) -> None:
        self._update(next(self._queries))

    def _supervise(self, job: Job, worker: Worker) -> None:
        with _writing(job.path):
            job.path.parent.mkdir(parents=True, exist_ok=True)
            # For a SLURM job that outlived its driver.
            lock = FileLock(job.path.with_name(f".{job.path.stem}.lock")).acquire()
        with lock:
            with _writing(job.path):
                if not job.path.exists() or not records.peek(job.path)[1]:
                    records.create(job.path, job.header, job.known)
            if (record := records.read(job.path, with_texts=True)).is_finished:
                return
            try:
                reason = self._attempt(job, record, worker)
            except RunStopped as error:
                with contextlib.suppress(OSError):
                    records.append_failure(job.path, describe(error))
                raise
            if reason:
                self._failures[f"{job.header} ({job.path.parents[3].name})"] = reason
                with _writing(job.path):
                    records.append_failure(job.path, reason)

    def _attempt(self, job: Job, record: records.Record, worker: Worker) -> str:
        models = self.depot.packed(job.models) if self.depot else job.models
        try:
            reason = worker.run(play, (models, dataclasses.replace(record, costs=[]), job.helpers), _Scribe(job, self))
        except OverLimit as error:
            reason = str(error)
        except WorkerLost as error:
            step = job.path, records.peek(job.path)[1]
            self._losses[step] += 1
            if self._crew.is_stopping:
                raise Again from None
            if self._losses[step] < LOSSES_AT_ONE_STEP and step[1] < job.header.settings["budget"]:
                notice(f"{job.header}: {error}. It goes on with another worker.")
                raise Again from None
            reason = str(error)
        # With every query on record it is finished, and a report can work out the measures for itself.
        return reason if reason and records.peek(job.path)[1] < job.header.settings["budget"] else ""


class _Scribe:
    """What a worker may call on the driver during one episode."""

    def __init__(self, job: Job, supervisor: Supervisor) -> None:
        self._path, self._header, self._supervisor = job.path, job.header, supervisor

    def add_query(self, query: Query, cost: records.Cost) -> None:
        with _writing(self._path):
            records.append_query(self._path, query, cost)
        self._supervisor.tick()

    def add_exchange(self, exchange: Exchange) -> None:
        with _writing(self._path):
            records.append_exchange(self._path, exchange)

    def add_measures(self, measures: dict[str, Any]) -> None:
        with _writing(self._path):
            records.append_measures(self._path, measures)

    def note_life(self) -> None:
        """Any call restarts the clock of the time limit."""

    def spent(self) -> Spending:
        with self._supervisor.lock:
            return self._supervisor.ledger.spent()

    def played_in(self, folder: str) -> list[Exchange]:
        header = self._header
        path = records.record_path(Path(folder).expanduser(), header.policy, header.system, header.episode)
        try:
            return records.read(path, with_texts=True).exchanges if path.exists() else []
        except MadeError as error:
            raise RunStopped(str(error)) from None

    def parcel(self, content: str) -> bytes:
        assert self._supervisor.depot is not None
        return self._supervisor.depot.parcel(content)


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunStopped(
            f"Cannot write {path}: {error.strerror}. Every finished query is kept: make room, and run the same command."
        ) from None
