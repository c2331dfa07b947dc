"""What the potentials that run on torch share: loading a calculator, and calling it on many structures at once."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.stress import voigt_6_to_full_3x3_stress

from made._utils import file_hash, torch_state
from made._utils.torch_state import TorchState
from made.errors import MadeError, describe
from made.oracles.potential import Answer, Batch, Potential, symbols_of
from made.oracles.settings import OracleSettings

# MPtrj and OMat24 cover these 89. ORB and CHGNet have room for more elements, and would answer for them untrained.
TRAINED_ELEMENTS = symbols_of([*range(1, 84), *range(89, 95)])


def torch_potential(
    settings: OracleSettings, package: str, published: Callable[[], Path], build: Callable[[Path, str], Any]
) -> Potential:
    weights = Path(settings.weights).expanduser() if settings.weights else published()
    device = torch_state.choose_device(settings.device)
    state = torch_state.TorchState.for_precision(settings.precision)
    with state.applied(), warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        try:
            calculator = torch_state.isolated(build(weights, device))
        except Exception as error:
            raise MadeError(
                f"{package} cannot load {weights} ({describe(error)}). Replace it, or delete a download."
            ) from error
    identity = {
        "model": settings.model,
        "weights_sha256": file_hash(weights),
        "precision": settings.precision,
        "engine": f"{package} {importlib.metadata.version(package)}",
        "device": device.partition(":")[0],
    }
    elements = symbols_of(calculator.z_table.zs) if hasattr(calculator, "z_table") else TRAINED_ELEMENTS
    return Potential.of_calculator(calculator, elements, identity, stress=True)


GPU_BATCH_SIZE = 32
BatchCall = Callable[[Any, list[Atoms]], list[Answer]]


def with_batches(potential: Potential, call: BatchCall, settings: OracleSettings) -> Potential:
    """A batch moves the last digits of its answers, so its size joins the identity."""
    assert potential.identity
    size = settings.batch_size or (1 if potential.identity["device"] == "cpu" else GPU_BATCH_SIZE)
    if size == 1:
        return potential
    on_atoms = TorchState.for_precision(settings.precision).applied()(functools.partial(call, potential.calculator()))
    batch = Batch(size, lambda: lambda geometries: on_atoms([each.atoms for each in geometries]))
    return dataclasses.replace(potential, batch=batch, identity=potential.identity | {"batch": size})


def split_by_structure(structures: list[Atoms], *tensors: Any) -> list[Answer]:
    energies, forces, stresses = (tensor.detach().cpu().double().numpy() for tensor in tensors)
    stresses = voigt_6_to_full_3x3_stress(stresses) if stresses.ndim == 2 else stresses
    ends = np.cumsum([len(each) for each in structures])[:-1]
    return list(zip(energies.ravel().tolist(), np.split(forces, ends), stresses, strict=True))
