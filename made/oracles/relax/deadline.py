"""A time limit on a relaxation."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from made.oracles.evaluation import Failure, Status


def timed_out(seconds: float) -> Failure:
    return Failure(Status.ERROR, f"timed out after {seconds:g} s")


@contextmanager
def deadline(seconds: float | None) -> Iterator[Callable[[], None]]:
    """Yields a check to call between steps. Where signals allow, a call that hangs is interrupted too."""
    if seconds is None:
        yield lambda: None
        return
    end = time.monotonic() + seconds

    def expire(*_: object) -> None:
        raise timed_out(seconds)

    def check() -> None:
        if time.monotonic() > end:
            expire()

    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        yield check
        return
    handler = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield check
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
