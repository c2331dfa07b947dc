"""Less work for Python's garbage collector. Importing torch, numba and pandas makes many objects that never die."""

import atexit
import contextlib
import gc
from collections.abc import Iterator

OBJECTS_BETWEEN_COLLECTIONS = 50_000  # Python's default is 700 or 2,000


def collect_less_often() -> None:
    """For a process that is ours. A program that imports MADE keeps its own settings."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or the interpreter searches through everything again as it exits


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """After `collect_less_often`, no collection runs inside, and none looks again at what is alive at the end."""
    if gc.get_threshold()[0] != OBJECTS_BETWEEN_COLLECTIONS or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
