"""One worker, and talking to it. A task runs there and calls back to the driver, which alone writes the records."""

import time
from collections.abc import Callable
from typing import Any

from made.errors import MadeError, describe
from made.launchers.settings import Launcher

POLL_SECONDS = 0.2

Call = Callable[..., Any]
"""`call(name, *arguments)` runs that method of the driver's handler, and returns what it does."""

Task = Callable[[Any, Call], Any]
Message = tuple[str, Any]


class WorkerLost(MadeError):
    """It died, or its computer did. That need not be the task's fault."""


class OverLimit(MadeError):
    """It was stopped, for taking too much time or memory."""


class Worker:
    """It starts on first use, and again after it is lost. Models stay loaded in it from one task to the next."""

    def __init__(self, launcher: Launcher) -> None:
        self.launcher = launcher

    def run(self, task: Task, item: Any, handler: object = None) -> Any:
        try:
            self.send(("task", (task, item)))
            while (message := self._next_message())[0] == "call":
                name, arguments = message[1]
                self.send(("reply", getattr(handler, name)(*arguments)))
        except BaseException:
            self.stop()  # it is in the middle of something
            raise
        if message[0] == "error":
            raise message[1]
        return message[1]

    def _next_message(self) -> Message:
        limits, began = self.launcher, time.monotonic()
        while True:
            message, memory_bytes = self.receive(POLL_SECONDS)
            if limits.memory_gb and memory_bytes > limits.memory_gb * 2**30:
                raise OverLimit(f"it took more memory than launcher.memory_gb={limits.memory_gb:g}")
            if message:
                return message
            if time.monotonic() - began > limits.timeout_seconds:
                raise OverLimit(f"it was silent for longer than launcher.timeout_seconds={limits.timeout_seconds:g}")

    def is_ready(self) -> bool:
        """Start it if need be, and wait a moment for it."""
        raise NotImplementedError

    def send(self, message: Message) -> None:
        raise NotImplementedError

    def receive(self, seconds: float) -> tuple[Message | None, int]:
        """The next message, if one comes in time, and the bytes of memory in use."""
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError


class InProcess(Worker):
    """No isolation and no limits, but nothing to start, and a debugger can reach it."""

    def run(self, task: Task, item: Any, handler: object = None) -> Any:
        return task(item, lambda name, *arguments: getattr(handler, name)(*arguments))

    def is_ready(self) -> bool:
        return True

    def stop(self) -> None:
        """There is nothing to stop."""


def serve(receive: Callable[[], Message], send: Callable[[Message], None]) -> None:
    """The worker's side."""

    def call(name: str, *arguments: Any) -> Any:
        send(("call", (name, arguments)))
        return receive()[1]

    while True:
        task, item = receive()[1]
        try:
            outcome = "done", task(item, call)
        except Exception as error:  # anything but our own errors may not survive pickling
            outcome = "error", error if isinstance(error, MadeError) else MadeError(f"In a worker: {describe(error)}")
        send(outcome)
