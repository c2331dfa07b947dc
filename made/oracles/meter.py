"""Counts the relaxations that a policy asks of its surrogates, so that a score can be read against its cost."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from made.oracles.evaluation import Evaluation


@dataclass
class Meter:
    """A cached result counts as if computed afresh: the cost is the policy's, whoever paid it first."""

    calls: int = 0
    seconds: float = 0.0


_running: ContextVar[Meter | None] = ContextVar("meter", default=None)


@contextmanager
def metered() -> Iterator[Meter]:
    meter = Meter()
    token = _running.set(meter)
    try:
        yield meter
    finally:
        _running.reset(token)


def charge(evaluation: Evaluation) -> Evaluation:
    if meter := _running.get():
        meter.calls += 1
        meter.seconds += evaluation.seconds
    return evaluation
