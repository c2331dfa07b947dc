"""An episode's exchanges with language models: what was said, what it cost, and saying it again for free."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from made.errors import RunStopped

FALLBACK_NOTE = "fallback: "  # starts the note of a query that the model could not decide


@dataclass(frozen=True)
class Exchange:
    step: int
    component: str
    request: str  # a hash of the model's name and the messages
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0  # US dollars; None if the model has no known price
    seconds: float = 0.0
    error: str = ""  # why there is no reply
    messages: list[dict[str, str]] = field(default_factory=list)  # each has a `role` and a `content`
    reply: str = ""


class Spending(NamedTuple):
    tokens: int = 0
    cost: float = 0.0  # of the exchanges that have one

    def plus(self, exchanges: Iterable[Exchange]) -> "Spending":
        tokens, cost = self
        for exchange in exchanges:
            tokens = tokens + exchange.input_tokens + exchange.output_tokens
            cost = cost + (exchange.cost or 0)
        return Spending(tokens, cost)


class Journal:
    """Each episode has one. In a sweep it is tied to the episode's record."""

    def __init__(
        self,
        recorded: Iterable[Exchange] = (),
        finished_steps: int = 0,
        keep: Callable[[Exchange], None] | None = None,
        spent_by_run: Callable[[], Spending] | None = None,
        played_in: Callable[[str], Iterable[Exchange]] | None = None,
    ) -> None:
        self._unused = _by_step(recorded)
        self._finished_steps = finished_steps
        self._keep = keep
        self._spent_by_run = spent_by_run
        self._played_in = played_in
        self._replays: dict[str, defaultdict[int, list[Exchange]]] = {}
        self._own = Spending()

    @property
    def spent(self) -> Spending:
        return self._spent_by_run() if self._spent_by_run else self._own

    def answer(self, question: Exchange, ask: Callable[[], Exchange], replay: str | None) -> Exchange:
        """From the record if it is there. A finished query is never paid for again, even if its prompt has changed."""
        if recorded := _take(self._unused[question.step], question.request):
            return recorded
        if question.step <= self._finished_steps:
            leftovers = self._unused[question.step]
            return leftovers.pop(0) if leftovers else Exchange(question.step, "", "", error="it is not on record")
        exchange = self._replayed(question, replay) if replay else ask()
        self._own = self._own.plus([exchange])
        if self._keep:
            self._keep(exchange)
        return exchange

    def _replayed(self, question: Exchange, folder: str) -> Exchange:
        if self._played_in is None:
            raise RunStopped("llm.replay works in `made run` only. Remove it.")
        if folder not in self._replays:
            self._replays[folder] = _by_step(self._played_in(folder))
        if found := _take(self._replays[folder][question.step], question.request):
            return found
        raise RunStopped(
            f"llm.replay={folder} has no reply to what the {question.component} asks at query {question.step}. "
            "Replay with the settings and the version of MADE that recorded it."
        )


def _by_step(exchanges: Iterable[Exchange]) -> defaultdict[int, list[Exchange]]:
    steps = defaultdict(list)
    for exchange in exchanges:
        steps[exchange.step].append(exchange)
    return steps


def _take(exchanges: list[Exchange], request: str) -> Exchange | None:
    return next((exchanges.pop(i) for i, exchange in enumerate(exchanges) if exchange.request == request), None)
