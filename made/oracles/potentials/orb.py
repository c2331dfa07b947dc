"""ORB v3, from the `orb-models` package."""

from pathlib import Path
from typing import Any

from ase import Atoms

from made._utils.downloads import Download
from made.errors import MadeError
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

            return calculator.ORBCalculator(loaded[0], atoms_adapter=loaded[1], device=device)
        from orb_models.forcefield.calculator import ORBCalculator

        return ORBCalculator(loaded, device=device)

    potential = torch_potential(settings, "orb-models", WEIGHTS.fetch, build)
    if hasattr(potential.calculator(), "system_config"):
        return with_batches(potential, _compute_batch, settings)
    if (settings.batch_size or 1) > 1:
        raise MadeError("oracle.batch_size needs orb-models 0.5. Install that, or drop the key.")
    return potential


def _compute_batch(calculator: Any, structures: list[Atoms]) -> list[Answer]:
    from orb_models.forcefield.atomic_system import ase_atoms_to_atom_graphs
    from orb_models.forcefield.base import batch_graphs

    names = ("system_config", "max_num_neighbors", "edge_method", "half_supercell", "device")
    options = {name: getattr(calculator, name) for name in names}
    model = calculator.model
    graphs = [ase_atoms_to_atom_graphs(each, **options) for each in structures]
    out = model.predict(batch_graphs(graphs).to(calculator.device))
    return split_by_structure(structures, out["energy"], out[model.grad_forces_name], out[model.grad_stress_name])
