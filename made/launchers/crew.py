"""Sharing a list of items among workers."""

import contextlib
import itertools
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from made.errors import MadeError
from made.launchers.local import LocalWorker
from made.launchers.settings import Launcher
from made.launchers.worker import POLL_SECONDS, InProcess, OverLimit, Task, Worker, WorkerLost
from made.progress import progress

TRIES = 3  # of a task whose worker is lost, and of starting a worker

Item = TypeVar("Item")


class Again(Exception):
    """Raised by `work` to put its item back, for whichever worker is free next."""


class Crew:
    def __init__(self, workers: Sequence[Worker]) -> None:
        self.workers, self.is_stopping = workers, False

    def each(self, items: Sequence[Item], work: Callable[[Item, Worker], None]) -> None:
        """`work(item, worker)`, in a thread for each worker. After an error nothing more is begun, and it is raised."""
        if isinstance(self.workers[0], InProcess):
            for item in items:
                work(item, self.workers[0])
            return
        shift = _Shift(items, work)
        threads = [threading.Thread(target=shift.run, args=(w,), daemon=True) for w in self.workers[: len(items)]]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                while thread.is_alive():
                    thread.join(POLL_SECONDS)  # without a time limit, Windows would not hear Ctrl-C
        finally:
            shift.is_over.set()
        if shift.errors:
            raise shift.errors[0]

    def run_all(
        self,
        task: Task,
        items: Sequence[Item],
        description: str,
        keep: Callable[[Item, Any], object],
        handler: object = None,
    ) -> None:
        """`keep(item, result)` as each task ends. One that fails, or keeps losing its worker, fails them all."""
        losses, done = [0] * len(items), itertools.count(1)

        def work(index: int, worker: Worker) -> None:
            try:
                keep(items[index], worker.run(task, items[index], handler))
            except (WorkerLost, OverLimit) as error:
                losses[index] += 1
                if isinstance(error, WorkerLost) and losses[index] < TRIES:
                    raise Again from None
                raise MadeError(f"{description} failed: {error}. The same command goes on from here.") from None
            update(next(done))

        with progress(description, len(items)) as update:
            self.each(range(len(items)), work)

    def stop(self) -> None:
        self.is_stopping = True
        for worker in self.workers:
            worker.stop()


@contextlib.contextmanager
def crew_of(workers: Sequence[Worker]) -> Iterator[Crew]:
    with contextlib.ExitStack() as stack:
        stack.callback((crew := Crew(workers)).stop)
        yield crew


def local_workers(launcher: Launcher, count: int, isolated: bool = False) -> list[Worker]:
    """One worker needs no process of its own, unless it is to be kept from harming the driver."""
    if launcher.name == "debug" or (count == 1 and not isolated and not launcher.has_limits):
        return [InProcess(launcher)]
    return [LocalWorker(launcher) for _ in range(count)]


class _Shift:
    def __init__(self, items: Sequence[Any], work: Callable[[Any, Worker], None]) -> None:
        self._work, self._left, self._lock = work, len(items), threading.Lock()
        self._waiting: queue.Queue[Any] = queue.Queue()
        for item in items:
            self._waiting.put(item)
        self.is_over = threading.Event()
        self.errors: list[BaseException] = []

    def run(self, worker: Worker) -> None:
        """A worker takes an item only once it is up, so one that a cluster has no room for holds nothing back."""
        failed_starts = 0
        while not self.is_over.is_set():
            try:
                if worker.is_ready():
                    failed_starts = 0
                    self._work_on_next(worker)
            except WorkerLost as error:
                worker.stop()
                if (failed_starts := failed_starts + 1) == TRIES:
                    self._fail(MadeError(f"No worker can be started: {error}. Check that MADE is installed there."))
            except BaseException as error:
                self._fail(error)

    def _work_on_next(self, worker: Worker) -> None:
        try:
            item = self._waiting.get(timeout=POLL_SECONDS / 10)
        except queue.Empty:
            return
        try:
            self._work(item, worker)
        except Again:
            self._waiting.put(item)
            return
        with self._lock:
            self._left -= 1
            if not self._left:
                self.is_over.set()

    def _fail(self, error: BaseException) -> None:
        self.errors.append(error)
        self.is_over.set()
