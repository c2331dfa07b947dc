"""Living with torch models: devices, and the process-wide settings that their packages change."""

import importlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from made.errors import MadeError, describe


def choose_device(device: str) -> str:
    import torch

    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise MadeError(f"device={device} is not available here ({describe(error)}). Use device=auto.") from error
    return device


def import_e3nn() -> None:
    """e3nn 0.4.4, which MACE pins, cannot read its own constants under torch's safe loader without this."""
    import torch

    with torch.serialization.safe_globals([slice]):
        importlib.import_module("e3nn.o3")


@dataclass(frozen=True)
class TorchState:
    dtype: Any
    matmul_precision: str
    threads: int

    @classmethod
    def current(cls) -> "TorchState":
        import torch

        return cls(torch.get_default_dtype(), torch.get_float32_matmul_precision(), torch.get_num_threads())

    @classmethod
    def for_precision(cls, precision: str) -> "TorchState":
        import torch

        return cls(getattr(torch, precision), "highest", 1)  # sums must not depend on how many cores there are

    @contextmanager
    def applied(self) -> Iterator[None]:
        before = TorchState.current()
        self._set()
        try:
            yield
        finally:
            before._set()

    def _set(self) -> None:
        import torch

        torch.set_default_dtype(self.dtype)
        torch.set_float32_matmul_precision(self.matmul_precision)
        torch.set_num_threads(self.threads)


def optimiser_tensors(optimiser: Any) -> dict[str, Any]:
    """Its state as flat tensors, which can be stored without a pickle."""
    states = optimiser.state_dict()["state"].items()
    return {f"{parameter}/{key}": value for parameter, state in states for key, value in state.items()}


def restore_optimiser(optimiser: Any, tensors: Mapping[str, Any]) -> None:
    state: dict[int, dict[str, Any]] = {}
    for name, value in tensors.items():
        parameter, key = name.split("/")
        state.setdefault(int(parameter), {})[key] = value
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


def isolated(calculator: Any) -> Any:
    """Make `calculator` always run under today's torch settings, whatever another model sets later."""
    calculator.calculate = TorchState.current().applied()(calculator.calculate)
    return calculator
