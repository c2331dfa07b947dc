"""ORB v3, from the `orb-models` package."""

from pathlib import Path
from typing import Any

from ase import Atoms

from made._utils.downloads import Download
from made.oracles.potential import Answer, Potential
from made.oracles.potentials.torch_potential import split_by_structure, torch_potential, with_batches
from made.oracles.settings import OracleSettings

WEIGHTS = Download(
    "The ORB model",
    "orb-v3-conservative-inf-omat-20250404.ckpt",
    "https://orbitalmaterials-public-models.s3.us-west-1.amazonaws.com/forcefields/orb-v3/"
    "orb-v3-conservative-inf-omat-20250404.ckpt",
)


def load(settings: OracleSettings) -> Potential:
    def build(weights: Path, device: str) -> Any:
        from orb_models.forcefield import pretrained

        # Its defaults would compile for minutes, and trade digits for speed on a GPU.
        precision = {"float32": "float32-highest", "float64": "float64"}[settings.precision]
        loaded = pretrained.orb_v3_conservative_inf_omat(str(weights), device, precision=precision, compile=False)
        if isinstance(loaded, tuple):  # orb-models 0.6 and later
            from orb_models.forcefield.inference import calculator

            _quieten_warp()
            return calculator.ORBCalculator(loaded[0], atoms_adapter=loaded[1], device=device)
        from orb_models.forcefield.calculator import ORBCalculator

        return ORBCalculator(loaded, device=device)

    return with_batches(torch_potential(settings, "orb-models", WEIGHTS.fetch, build), _compute_batch, settings)


def _quieten_warp() -> None:
    """Warp finds the neighbours, and would print a line to stdout for each kernel that it loads."""
    import warp

    if hasattr(warp, "LOG_WARNING"):  # older ones are silenced by the package that imports them
        warp.config.log_level = max(warp.config.log_level, warp.LOG_WARNING)


def _compute_batch(calculator: Any, structures: list[Atoms]) -> list[Answer]:
    model = calculator.model
    out = model.predict(_graphs(calculator, structures).to(calculator.device))
    return split_by_structure(structures, out["energy"], out[model.grad_forces_name], out[model.grad_stress_name])


def _graphs(calculator: Any, structures: list[Atoms]) -> Any:
    """Each is built as the calculator would build it, so that a batch has the same neighbours."""
    names = ("max_num_neighbors", "edge_method", "half_supercell", "device")
    options = {name: getattr(calculator, name) for name in names}
    if adapter := getattr(calculator, "adapter", None):  # orb-models 0.6 and later
        return adapter.batch([adapter.from_ase_atoms(each, **options) for each in structures])
    from orb_models.forcefield.atomic_system import ase_atoms_to_atom_graphs
    from orb_models.forcefield.base import batch_graphs

    options["system_config"] = calculator.system_config
    return batch_graphs([ase_atoms_to_atom_graphs(each, **options) for each in structures])
