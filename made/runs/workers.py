"""Local worker processes. They end with the driver, however it ends."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from made.errors import MadeError

POLL_SECONDS = 0.2
MAX_AUTOMATIC_WORKERS = 8

Item = TypeVar("Item")
Result = TypeVar("Result")
Tick = Callable[[], None]

_ticks: Any = None  # in a worker, the counter that it shares with the driver


class Workers:
    """With one worker everything runs in this process, where a debugger can reach it."""

    def __init__(self, pool: ProcessPoolExecutor | None, ticks: Any) -> None:
        self._pool, self._ticks = pool, ticks

    def map(
        self, task: Callable[[Item, Tick], Result], items: Sequence[Item], update: Callable[[int], None]
    ) -> list[Result]:
        """`task(item, tick)` for each item. `update` hears how many ticks there have been."""
        self._ticks.value = 0
        if self._pool is None:

            def tick() -> None:
                self._ticks.value += 1
                update(self._ticks.value)

            return [task(item, tick) for item in items]
        try:
            futures = [self._pool.submit(task, item, _tick) for item in items]
            while (waited := wait(futures, POLL_SECONDS)).not_done:
                update(self._ticks.get_obj().value)  # without the lock, which a dead worker may hold
                if errors := [error for future in waited.done if (error := future.exception())]:
                    wait([future for future in futures if not future.cancel()])  # they may be waiting on paid replies
                    raise errors[0]
            return [future.result() for future in futures]
        except BrokenProcessPool:
            raise MadeError(
                "A worker process died, perhaps for want of memory. No finished query is lost: "
                "run the same command again to resume, with fewer workers if need be."
            ) from None


def default_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_AUTOMATIC_WORKERS)


@contextlib.contextmanager
def local_workers(count: int) -> Iterator[Workers]:
    context = multiprocessing.get_context("spawn")
    ticks = context.Value("q", 0)
    if count == 1:
        yield Workers(None, ticks)
        return
    lifeline, driver_end = context.Pipe(duplex=False)
    with driver_end, ProcessPoolExecutor(count, context, _start_worker, (lifeline, ticks)) as pool:
        try:
            yield Workers(pool, ticks)
        except BaseException:
            driver_end.close()  # or leaving the pool would wait for every queued episode
            raise


def _start_worker(lifeline: Any, ticks: Any) -> None:
    global _ticks
    _ticks = ticks
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle

    def end_with_driver() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    threading.Thread(target=end_with_driver, daemon=True).start()


def _tick() -> None:
    with _ticks.get_lock():
        _ticks.value += 1
