"""A trained model on disk."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from made._utils import array_files
from made.errors import MadeError, describe
from made.models.maskgxt.network import Transformer
from made.models.maskgxt.settings import REMEDY, Architecture, locate_weights

MODEL_FORMAT = "made-maskgxt"
STATE_FORMAT = "made-maskgxt-state"
VERSION = 1


@dataclass(frozen=True)
class Model:
    network: Transformer
    elements: frozenset[str]  # those that it was trained on
    history: list[dict[str, Any]]  # one entry for each training run that led to these weights

    def save(self, path: Path) -> None:
        architecture = self.network.architecture.model_dump()
        description = {"architecture": architecture, "elements": sorted(self.elements), "history": self.history}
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
            network = Transformer(architecture).float()
        network.load_state_dict(tensors)
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise ValueError("some weights are not finite")
        return Model(network.to(device).eval(), frozenset(description["elements"]), list(description["history"]))
    except (KeyError, TypeError, AttributeError, ValueError, RuntimeError) as error:
        raise MadeError(f"{path} is damaged ({describe(error)[:200]}). {REMEDY}") from None


def write(path: Path, kind: str, tensors: Mapping[str, Tensor], description: Mapping[str, Any]) -> None:
    arrays = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
    array_files.write(path, kind, VERSION, arrays, description)


def read(path: Path, kind: str, remedy: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    arrays, description = array_files.read(path, kind, VERSION, remedy)
    return {name: torch.tensor(array) for name, array in arrays.items()}, description
