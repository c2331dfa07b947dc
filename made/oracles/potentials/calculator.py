"""Any ASE calculator as a potential, and ASE's own EMT."""

import importlib
import importlib.metadata
from pathlib import Path
from typing import Any

from made._utils import file_hash, plugins, without_secrets
from made.errors import MadeError
from made.oracles.potential import Potential
from made.oracles.settings import OracleSettings


def load_emt(settings: OracleSettings) -> Potential:
    from ase.calculators import emt

    identity = {"model": "emt", "engine": f"ase {importlib.metadata.version('ase')}", "precision": "float64"}
    return Potential.of_calculator(emt.EMT(), frozenset(emt.parameters), identity, stress=True)


def load(settings: OracleSettings) -> Potential:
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
    return calculator_potential(calculator, settings, identity)


def calculator_potential(calculator: Any, settings: OracleSettings, identity: dict[str, Any] | None) -> Potential:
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
