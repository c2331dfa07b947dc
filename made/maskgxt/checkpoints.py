"""Weights on disk: safetensors, which holds no code, with a versioned description in its header."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from made.errors import MadeError, describe
from made.maskgxt.network import Network
from made.maskgxt.settings import REMEDY, Architecture, locate_weights
from made.storage import atomic_write, digest

MODEL_FORMAT, STATE_FORMAT, VERSION = "made-maskgxt", "made-maskgxt-state", 1


@dataclass(frozen=True)
class Model:
    network: Network
    elements: frozenset[str]  # those that it was trained on
    history: list[dict[str, Any]]  # one entry for each training run that led to these weights

    def save(self, path: Path) -> None:
        description = {"elements": sorted(self.elements), "history": self.history}
        description["architecture"] = self.network.architecture.model_dump()  # type: ignore[assignment]
        write(path, MODEL_FORMAT, self.network.state_dict(), description)


def load(weights: str | Path | None = None, device: str = "cpu") -> Model:
    """The model in a file or a training folder; the shipped one if none is named."""
    path = locate_weights(weights)
    tensors, description = read(path, MODEL_FORMAT, REMEDY)
    try:
        architecture = Architecture.parse(description["architecture"])
        if sum(map(torch.numel, tensors.values())) < architecture.layers * architecture.width**2:
            raise ValueError("it holds too few weights")  # found before a huge network is built for them
        with torch.random.fork_rng([]):
            network = Network(architecture).float()
        network.load_state_dict(tensors)
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise ValueError("some weights are not finite")
        return Model(network.to(device).eval(), frozenset(description["elements"]), list(description["history"]))
    except (KeyError, TypeError, AttributeError, ValueError, RuntimeError) as error:
        raise MadeError(f"{path} is damaged ({describe(error)[:200]}). {REMEDY}") from None


def write(path: Path, kind: str, tensors: Mapping[str, Tensor], description: Mapping[str, Any]) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = {"format": kind, "version": VERSION, "checksum": _checksum(tensors), **description}
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(tensors, {"made": json.dumps(header)}))


def read(path: Path, kind: str, remedy: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("made", "{}"))
            if not isinstance(header, dict) or header.get("format") != kind:
                raise MadeError(f"{path} is a safetensors file, but not of the format {kind}. {remedy}")
            if header.get("version") != VERSION:
                raise MadeError(f"{path} is of format version {header.get('version')}, which needs a newer MADE.")
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (safetensors.SafetensorError, json.JSONDecodeError) as error:
        raise MadeError(f"{path} is damaged, or is not a safetensors file ({error}). {remedy}") from None
    if header.get("checksum") != _checksum(tensors):
        raise MadeError(f"{path} is damaged: its numbers do not fit its checksum. {remedy}")
    return tensors, header


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    return digest({name: zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy()) for name, tensor in tensors.items()})
