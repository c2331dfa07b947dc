"""ORB, MACE and CHGNet: potentials from optional packages, with weights from their makers or a local file."""

import contextlib
import importlib.metadata
import io
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from made import optional
from made.downloads import Download
from made.errors import MadeError, describe
from made.oracles import torch_batches, torch_models
from made.oracles.potential import Potential, symbols_of
from made.oracles.settings import OracleSettings
from made.storage import file_hash

# MPtrj and OMat24 cover these 89. ORB and CHGNet have room for more elements, and would answer for them untrained.
TRAINED_ELEMENTS = symbols_of([*range(1, 84), *range(89, 95)])
ORB_WEIGHTS = Download(
    "The ORB model",
    "orb-v3-conservative-inf-omat-20250404.ckpt",
    "https://orbitalmaterials-public-models.s3.us-west-1.amazonaws.com/forcefields/orb-v3/"
    "orb-v3-conservative-inf-omat-20250404.ckpt",
)
# Named by its file: left to itself, mace_mp() now picks MACE-MPA-0.
MACE_WEIGHTS = Download(
    "The MACE-MP-0 medium model",
    "2023-12-03-mace-128-L1_epoch-199.model",
    "https://github.com/ACEsuit/mace-mp/releases/download/mace_mp_0/2023-12-03-mace-128-L1_epoch-199.model",
)
_MODELS = {"orb-v3": ("orb", ORB_WEIGHTS), "mace-mp-0": ("mace", MACE_WEIGHTS), "chgnet": ("chgnet", None)}


def obstacles(settings: OracleSettings) -> list[str]:
    if settings.model not in _MODELS:
        return []
    extra, download = _MODELS[settings.model]
    problems = optional.missing(extra, f"The {settings.model} potential")
    if settings.weights is None:
        return problems + (download.obstacles() if download else [])
    if not Path(settings.weights).expanduser().is_file():
        problems.append(f"The weights file {settings.weights} does not exist. Check the path.")
    return problems


def orb(settings: OracleSettings) -> Potential:
    def build(weights: Path, device: str) -> Any:
        from orb_models.forcefield import pretrained

        # Its defaults would compile for minutes, and trade digits for speed on a GPU.
        precision = {"float32": "float32-highest", "float64": "float64"}[settings.precision]
        loaded = pretrained.orb_v3_conservative_inf_omat(str(weights), device, precision=precision, compile=False)
        if isinstance(loaded, tuple):  # orb-models 0.6 and later
            from orb_models.forcefield.inference import calculator

            return calculator.ORBCalculator(loaded[0], atoms_adapter=loaded[1], device=device)
        from orb_models.forcefield.calculator import ORBCalculator

        return ORBCalculator(loaded, device=device)

    potential = _potential(settings, "orb-models", ORB_WEIGHTS.fetch, build)
    if hasattr(potential.calculator(), "system_config"):
        return torch_batches.added(potential, torch_batches.orb, settings)
    if (settings.batch_size or 1) > 1:
        raise MadeError("oracle.batch_size needs orb-models 0.5. Install that, or drop the key.")
    return potential


def mace(settings: OracleSettings) -> Potential:
    def build(weights: Path, device: str) -> Any:
        # Importing mace turns torch's safe loading off for the whole process; here it is off for this load alone.
        switch = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
        before, os.environ[switch] = os.environ.get(switch), "1"
        try:
            from mace.calculators import MACECalculator

            return MACECalculator(model_paths=str(weights), device=device, default_dtype=settings.precision)
        finally:
            del os.environ[switch]
            os.environ.update({} if before is None else {switch: before})

    return torch_batches.added(
        _potential(settings, "mace-torch", MACE_WEIGHTS.fetch, build), torch_batches.mace, settings
    )


def chgnet(settings: OracleSettings) -> Potential:
    def shipped() -> Path:
        folder = "chgnet/pretrained/0.3.0/chgnet_0.3.0_e29f68s314m37.pth.tar"
        return Path(str(importlib.metadata.distribution("chgnet").locate_file(folder)))

    def build(weights: Path, device: str) -> Any:
        import torch
        from chgnet.model import CHGNet, CHGNetCalculator

        if settings.weights is None:
            model = CHGNet.load(model_name="0.3.0", use_device=device, verbose=False)
        else:
            model = CHGNet.from_dict(torch.load(weights, map_location="cpu", weights_only=True)["model"])
        return CHGNetCalculator(model, use_device=device, on_isolated_atoms="ignore")

    return torch_batches.added(_potential(settings, "chgnet", shipped, build), torch_batches.chgnet, settings)


def _potential(
    settings: OracleSettings, package: str, published: Callable[[], Path], build: Callable[[Path, str], Any]
) -> Potential:
    optional.raise_if_any(obstacles(settings))
    weights = Path(settings.weights).expanduser() if settings.weights else published()
    device = torch_models.choose_device(settings.device)
    state = torch_models.TorchState.for_precision(settings.precision)
    with state.applied(), warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        try:
            calculator = torch_models.isolated(build(weights, device))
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
