"""Counts what a policy asks of any potential that MADE loads, and holds it to the episode's surrogate budget."""

import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from made.errors import MadeError, SurrogateBudgetSpent
from made.oracles.evaluation import Evaluation, Status
from made.oracles.settings import DEFAULT_CORRECTIONS

LEARNED = "learned potential"  # the name of one that a policy has fitted itself. No budget or rule holds for it


@dataclass
class Meter:
    """A cached result counts as if computed afresh: the cost is the policy's, whoever paid it first."""

    budget: int | None = None  # force calls
    model: str | None = None  # the only one that may be used
    corrections: str | None = DEFAULT_CORRECTIONS  # the oracle's, which a potential that is loaded here takes too
    pressure: float = 0.0  # GPa, likewise
    force_calls: int = 0
    calls: int = 0  # relaxations
    seconds: float = 0.0
    learned: "Meter | None" = None  # counts the calls of a learned potential, apart

    @property
    def left(self) -> int | None:
        return None if self.budget is None else max(0, self.budget - self.force_calls)

    @contextmanager
    def limited(self, force_calls: int) -> Iterator[int]:
        """Meanwhile, no more than this many are left. Yields how many are."""
        budget = self.budget
        force_calls = force_calls if self.left is None else min(force_calls, self.left)
        self.budget = self.force_calls + force_calls
        try:
            yield force_calls
        finally:
            self.budget = budget

    def spend(self, force_calls: int) -> None:
        """Work that does not fit uses up what is left, as it would have been stopped there."""
        with _lock:
            left = self.left
            self.force_calls += force_calls if left is None else min(force_calls, left)
        if left is not None and force_calls > left:
            raise SurrogateBudgetSpent(
                f"The surrogate budget of {self.budget:,} force calls is spent. "
                "Check state.surrogate_budget_left, or catch made.SurrogateBudgetSpent."
            )


_lock = threading.Lock()
_in_context: ContextVar[Meter] = ContextVar("meter")
_of_own_loop: ContextVar[Meter | None] = ContextVar("own loop", default=None)
# A new thread does not inherit its context, so it is taken to work for the player during whose turn it started.
_turns: dict[object, tuple[Meter, set[threading.Thread]]] = {}  # those under way, and the threads that are not theirs
_players_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


def running(model: str = "") -> Meter:
    """That of the episode whose player is calling this model; otherwise a meter that nobody reads."""
    if model == LEARNED:
        outer = running()
        outer.learned = outer.learned or Meter()
        return outer.learned
    if meter := _in_context.get(None):
        return meter
    thread = threading.current_thread()
    meters = {id(meter): meter for meter, others in list(_turns.values()) if thread not in others}
    if len(meters) > 1:
        raise MadeError(
            "A thread used a potential while several episodes ran in this process, so it is not known whose cost that "
            "is. Give the thread its work through contextvars.copy_context().run, or use worker processes."
        )
    return next(iter(meters.values()), None) or _of_own_loop.get() or Meter()


@contextmanager
def metered(meter: Meter | None = None) -> Iterator[Meter]:
    """A player's turn."""
    meter = meter or Meter()
    turn = object()
    with _lock:
        others = set(threading.enumerate()) - set(_players_threads)
        _turns[turn] = meter, others
    try:
        with _using(meter):
            yield meter
    finally:
        with _lock:
            del _turns[turn]
            _players_threads.update(set(threading.enumerate()) - others)


def meter_own_loop(meter: Meter | None) -> Meter | None:
    """A user's own loop takes its turn between steps. It is charged to this meter from now on. Returns the last one."""
    last = _of_own_loop.get()
    _of_own_loop.set(meter)
    return last


@contextmanager
def unmetered() -> Iterator[None]:
    """For work that is charged afterwards, or is not the policy's. Also a decorator."""
    with _using(Meter()):
        yield


@contextmanager
def _using(meter: Meter) -> Iterator[None]:
    token = _in_context.set(meter)
    try:
        yield
    finally:
        _in_context.reset(token)


def require_allowed(model: str) -> None:
    if (allowed := running(model).model) not in {None, model}:
        raise MadeError(
            f"A policy may use only the surrogate {allowed} in this run, and this one asks for {model}. "
            f"Load state.surrogate, or set the component's `oracle` to {allowed}."
        )


def require_budget(model: str) -> None:
    """Before work starts, so that none is done for nothing."""
    require_allowed(model)
    if (meter := running(model)).left == 0:
        meter.spend(1)


def force_calls(evaluation: Evaluation) -> int:
    """One for the first geometry, and one after each step."""
    return 0 if evaluation.status == Status.INVALID else evaluation.steps + 1


def charge(evaluation: Evaluation, model: str = "") -> Evaluation:
    meter = running(model)
    meter.spend(force_calls(evaluation))
    with _lock:
        meter.calls += 1
        meter.seconds += evaluation.seconds
    return evaluation


def counting(calculator: Any, model: str) -> Any:
    """The same ASE calculator, with each of its calculations charged to whichever meter is running then."""
    calculate = getattr(calculator, "calculate", None)
    if calculate and getattr(calculate, "func", None) is not _counted:
        calculator.calculate = functools.partial(_counted, model, calculate)
    return calculator


def _counted(model: str, calculate: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    require_allowed(model)
    running(model).spend(1)
    with unmetered():  # it may wrap another of our calculators
        return calculate(*arguments, **keywords)
