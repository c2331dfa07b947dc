"""Putting off the signals that end the driver, until it has tidied up."""

import contextlib
import queue
import signal
import threading
from collections.abc import Callable, Iterator

from made.errors import RunStopped

STOPPING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def stopping_at_pauses() -> Iterator[Callable[[float], None]]:
    """Yields a function that sleeps for some seconds, or raises if the driver has been told to stop.

    Nothing else is interrupted, so no job is submitted and then forgotten, and a second Ctrl-C cannot cut the
    tidying short. After the block, the signal has its usual effect.
    """
    received: queue.SimpleQueue[int] = queue.SimpleQueue()  # the one kind of queue that a handler may use

    def pause(seconds: float) -> None:
        try:
            number = received.get(timeout=seconds)
        except queue.Empty:
            return
        received.put(number)
        raise RunStopped(f"Stopped by {signal.Signals(number).name}. The same command goes on from here.")

    before = {}
    for each in STOPPING if threading.current_thread() is threading.main_thread() else []:
        if signal.getsignal(each) not in (signal.SIG_IGN, None):  # under nohup, a hang-up stays ignored
            before[each] = signal.signal(each, lambda number, frame: received.put(number))
    try:
        yield pause
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
        if not received.empty():
            signal.raise_signal(received.get())
