"""Processes that share out a worker's own items, for when there are more cores than episodes."""

import queue
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from made.launchers.local import LocalWorker
from made.launchers.settings import Launcher
from made.launchers.worker import Task, WorkerLost


class Helpers:
    """They start on first use, and keep their models loaded until `stop`."""

    def __init__(self, count: int, launcher: Launcher) -> None:
        self._workers = [LocalWorker(launcher) for _ in range(count)]
        self._threads, self._is_stopping = ThreadPoolExecutor(count), False
        self._idle: queue.Queue[LocalWorker] = queue.Queue()
        for worker in self._workers:
            self._idle.put(worker)

    def map(self, task: Task, items: Sequence[Any]) -> Iterator[Any]:
        """Results in order, each as soon as it and those before it are ready."""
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
            while not self._is_stopping and not worker.is_ready():
                pass
            if self._is_stopping:
                raise WorkerLost("it was stopped")
            return worker.run(task, item)
        except WorkerLost:
            worker.stop()
            if self._is_stopping or tries == 1:
                raise
        finally:
            self._idle.put(worker)
        return self._run(task, item, tries - 1)
