"""MACE-MP-0 medium, from the `mace-torch` package."""

import os
from pathlib import Path
from typing import Any

from ase import Atoms

from made._utils.downloads import Download
from made.oracles.potential import Answer, Potential
from made.oracles.potentials.torch_potential import split_by_structure, torch_potential, with_batches
from made.oracles.settings import OracleSettings

# Named by its file: left to itself, mace_mp() now picks MACE-MPA-0.
WEIGHTS = Download(
    "The MACE-MP-0 medium model",
    "2023-12-03-mace-128-L1_epoch-199.model",
    "https://github.com/ACEsuit/mace-mp/releases/download/mace_mp_0/2023-12-03-mace-128-L1_epoch-199.model",
)


def load(settings: OracleSettings) -> Potential:
    def build(weights: Path, device: str) -> Any:
        # Importing mace turns torch's safe loading off for the whole process; here it is off for this load alone.
        switch = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
        before = os.environ.get(switch)
        os.environ[switch] = "1"
        try:
            from mace.calculators import MACECalculator

            return MACECalculator(model_paths=str(weights), device=device, default_dtype=settings.precision)
        finally:
            del os.environ[switch]
            os.environ.update({} if before is None else {switch: before})

    return with_batches(torch_potential(settings, "mace-torch", WEIGHTS.fetch, build), _compute_batch, settings)


def _compute_batch(calculator: Any, structures: list[Atoms]) -> list[Answer]:
    from mace import data
    from mace.tools.torch_geometric import Batch

    options = {"z_table": calculator.z_table, "cutoff": calculator.r_max, "heads": calculator.available_heads}
    configurations = [data.config_from_atoms(each, head_name=calculator.head) for each in structures]
    batch = Batch.from_data_list([data.AtomicData.from_config(each, **options) for each in configurations])
    out = calculator.models[0](batch.to(calculator.device).to_dict(), compute_stress=True)
    return split_by_structure(structures, out["energy"], out["forces"], out["stress"])
