"""Processes that share out a round's relaxations, for when there are more cores than episodes."""

import multiprocessing.util
import queue
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from made.errors import MadeError
from made.launchers.local import LocalWorker
from made.launchers.settings import Launcher
from made.launchers.worker import Task, WorkerLost

UNLIMITED = Launcher(timeout_seconds=sys.float_info.max)  # the oracle's limits cover them, and a sweep's driver's


class Helpers:
    """They start on first use, and keep their models loaded until `stop` or until nothing refers to them."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._team: _Team | None = None

    def map(self, task: Task, items: Sequence[Any]) -> Iterator[Any]:
        """Results in order, each as soon as it and those before it are ready."""
        if multiprocessing.current_process().daemon:
            raise MadeError("This process may not start others, as in an async vector environment. Set workers=1.")
        if not self._team:
            self._team = _Team(self._count)
            # Unlike atexit, this is sure to run before multiprocessing waits for the processes to end.
            self._stop_team = multiprocessing.util.Finalize(self, self._team.stop, exitpriority=0)
        return self._team.map(task, items)

    def stop(self) -> None:
        if self._team:
            self._team = None
            self._stop_team()


class _Team:
    def __init__(self, count: int) -> None:
        self._workers = [LocalWorker(UNLIMITED) for _ in range(count)]
        self._threads, self._is_stopping = ThreadPoolExecutor(count), False
        self._idle: queue.Queue[LocalWorker] = queue.Queue()
        for worker in self._workers:
            self._idle.put(worker)

    def map(self, task: Task, items: Sequence[Any]) -> Iterator[Any]:
        return self._threads.map(lambda item: self._run(task, item), items)

    def stop(self) -> None:
        self._is_stopping = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.stop()
        self._threads.shutdown()
        for worker in self._workers:  # one may have been starting
            worker.stop()

    def _run(self, task: Task, item: Any, tries: int = 2) -> Any:
        worker = self._idle.get()
        try:
            self._start(worker)
            return worker.run(task, item)
        except WorkerLost:
            worker.stop()
            if self._is_stopping or tries == 1:
                raise
        finally:
            self._idle.put(worker)
        return self._run(task, item, tries - 1)

    def _start(self, worker: LocalWorker) -> None:
        try:
            while not self._is_stopping and not worker.is_ready():
                pass
        except WorkerLost as error:
            guard = 'In a script, put the work under `if __name__ == "__main__":`.'
            raise WorkerLost(f"A helper could not start: {error}. {guard}") from None
        if self._is_stopping:
            raise WorkerLost("it was stopped")
