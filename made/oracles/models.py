"""From settings to a potential: the built-in models, and any ASE calculator."""

import dataclasses
import importlib
import importlib.metadata
from pathlib import Path
from typing import Any

from made import plugins
from made.crystals.systems import parse_element
from made.errors import MadeError
from made.oracles.potential import Potential
from made.oracles.settings import OracleSettings
from made.settings import without_secrets
from made.storage import file_hash

# Each model's loader, imported only when it is wanted, and the keys that it reads.
_MODELS = {
    "sevennet-0": ("made.oracles.sevennet:load", {"engine", "device", "batch_size"}),
    "sevennet-l3i5": ("made.oracles.sevennet:load", {"engine", "device", "batch_size"}),
    "emt": ("made.oracles.models:_emt", set()),
    "orb-v3": ("made.oracles.extras:orb", {"device", "batch_size", "weights", "precision"}),
    "mace-mp-0": ("made.oracles.extras:mace", {"device", "batch_size", "weights", "precision"}),
    "chgnet": ("made.oracles.extras:chgnet", {"device", "batch_size", "weights"}),
    "espresso": ("made.oracles.espresso:load", {"arguments"}),
    None: ("made.oracles.models:_described_calculator", {"arguments"}),
}
_LOADER_KEYS = {key for _, keys in _MODELS.values() for key in keys}
POTENTIAL_KEYS = {"model", "calculator", "elements", *_LOADER_KEYS}


def load_potential(settings: OracleSettings, calculator: Any = None) -> Potential:
    """The potential that `settings` describe, or the one in a ready-made ASE `calculator`."""
    if calculator is not None:
        potential = _of_calculator(calculator, settings, identity=None)
    elif (settings.model is None) == (settings.calculator is None):
        raise MadeError("An oracle needs one of `model` (a built-in) and `calculator` (an ASE calculator's class).")
    else:
        loader, keys = _MODELS[settings.model]
        changed = settings.model_dump(include=_LOADER_KEYS - keys, exclude_defaults=True)
        if changed:
            raise MadeError(
                f"oracle.{min(changed)} does not apply to {settings.model or settings.calculator}. Drop it."
            )
        potential = plugins.load_object(loader)(settings)
    if settings.elements is None:
        return potential
    elements = frozenset(parse_element(symbol, "oracle.elements") for symbol in settings.elements)
    return dataclasses.replace(potential, elements=elements & (potential.elements or elements))


def _emt(settings: OracleSettings) -> Potential:
    from ase.calculators import emt

    identity = {"model": "emt", "engine": f"ase {importlib.metadata.version('ase')}", "precision": "float64"}
    return Potential.of_calculator(emt.EMT(), frozenset(emt.parameters), identity, stress=True)


def _described_calculator(settings: OracleSettings) -> Potential:
    reference = str(settings.calculator)
    calculator = plugins.construct(plugins.load_object(reference), settings.arguments, reference)
    package = type(calculator).__module__.partition(".")[0]
    identity = {
        "calculator": plugins.code_identity(reference),
        "version": str(getattr(importlib.import_module(package), "__version__", "")),
        "arguments": without_secrets(settings.arguments),
        # An argument that names a file is usually the weights, which can change under the same name.
        "files_sha256": {key: file_hash(Path(value)) for key, value in settings.arguments.items() if _is_file(value)},
    }
    return _of_calculator(calculator, settings, identity)


def _of_calculator(calculator: Any, settings: OracleSettings, identity: dict[str, Any] | None) -> Potential:
    name = type(calculator).__name__
    if not hasattr(calculator, "get_potential_energy"):
        raise MadeError(f"{name} is not an ASE calculator. Give an oracle's name, a YAML file or a calculator.")
    if settings.relax_cell and "stress" not in getattr(calculator, "implemented_properties", ["stress"]):
        raise MadeError(f"{name} gives no stress, so it cannot relax a cell. Set oracle.relax_cell=false.")
    return Potential.of_calculator(calculator, None, identity, stress=settings.relax_cell)


def _is_file(value: object) -> bool:
    try:
        return isinstance(value, str) and Path(value).is_file()
    except OSError:
        return False
