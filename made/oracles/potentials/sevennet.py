"""SevenNet-0 and SevenNet-l3i5, from the checkpoints inside the `sevenn` package."""

import functools
import importlib.metadata
import importlib.util
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from made._utils import array_files, cache_folder, file_hash, notice, torch_state
from made.errors import MadeError
from made.oracles.engine.network import Network
from made.oracles.potential import Answer, Potential, symbols_of
from made.oracles.potentials import on_engine
from made.oracles.potentials.torch_potential import split_by_structure, with_batches
from made.oracles.settings import OracleSettings

CHECKPOINTS = {
    "sevennet-0": (
        "SevenNet_0__11Jul2024/checkpoint_sevennet_0.pth",
        "7052cb42b7b3be42b40b97fa0d21077a48c54b5548948fc4dcf346629f813c36",
    ),
    "sevennet-l3i5": (
        "SevenNet_l3i5/checkpoint_l3i5.pth",
        "a7ff190d41efe5b8317a03d20a468e4036a1a3e64e0b14fdbab64ac3f4bfc09d",
    ),
}


def load(settings: OracleSettings) -> Potential:
    model = str(settings.model)
    identity = {"model": model, "weights_sha256": CHECKPOINTS[model][1], "precision": "float32"}
    if settings.engine != "stock" and settings.device in {"auto", "cpu"}:
        return on_engine.compiled_potential(_network(model), identity, settings)
    if settings.engine == "fast":
        return on_engine.torch_network_potential(_arrays(model), identity, settings)

    device = torch_state.choose_device(settings.device)
    calculator = stock_calculator(model, device)
    identity |= {"engine": f"sevenn {importlib.metadata.version('sevenn')}", "device": device.partition(":")[0]}
    potential = Potential.of_calculator(calculator, symbols_of(calculator.type_map), identity, stress=True)
    return with_batches(potential, _compute_batch, settings)


def stock_calculator(model: str, device: str = "cpu") -> Any:
    """SevenNet's own ASE calculator."""
    path = _verified_checkpoint(model)
    with warnings.catch_warnings(), torch_state.TorchState.for_precision("float32").applied():
        warnings.simplefilter("ignore")  # about GPU kernels and TorchScript, neither of which is ours to fix
        torch_state.import_e3nn()
        from sevenn.calculator import SevenNetCalculator

        return torch_state.isolated(SevenNetCalculator(str(path), device=device))


def _verified_checkpoint(model: str) -> Path:
    """A checkpoint is a pickle, so it is opened only if it has the published bytes."""
    package = importlib.util.find_spec("sevenn")
    relative_path, sha256 = CHECKPOINTS[model]
    path = Path(package.origin).parent / "pretrained_potentials" / relative_path if package and package.origin else None
    if path is None or not path.is_file() or file_hash(path) != sha256:
        raise MadeError(
            f"The {model} weights in the sevenn package are missing or altered. "
            "Run `pip install --force-reinstall --no-deps sevenn`."
        )
    return path


@functools.cache
def _network(model: str) -> Network:
    return Network(_arrays(model))


def _arrays(model: str) -> on_engine.Arrays:
    """They are cached on disk, so only the very first load imports torch."""
    path = cache_folder("engine") / f"{model}-{CHECKPOINTS[model][1][:12]}-v{on_engine.ENGINE_VERSION}.npz"
    return array_files.cached(path, lambda: _exported(model))


def _exported(model: str) -> dict[str, np.ndarray]:
    notice(f"Preparing the engine for {model}. This happens once.")
    calculator = stock_calculator(model)
    from made.oracles.engine.from_sevennet import export

    return export(calculator.model)


def _compute_batch(calculator: Any, structures: list[Atoms]) -> list[Answer]:
    from sevenn.atom_graph_data import AtomGraphData
    from sevenn.train.dataload import unlabeled_atoms_to_graph
    from torch_geometric.data import Batch

    graphs = [AtomGraphData.from_numpy_dict(unlabeled_atoms_to_graph(each, calculator.cutoff)) for each in structures]
    calculator.model.set_is_batch_data(True)
    try:
        out = calculator.model(Batch.from_data_list(graphs).to(calculator.device))
    finally:
        calculator.model.set_is_batch_data(False)
    stresses = -out["inferred_stress"][:, [0, 1, 2, 4, 5, 3]]
    return split_by_structure(structures, out["inferred_total_energy"], out["inferred_force"], stresses)
