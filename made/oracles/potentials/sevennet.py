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
from made.crystals import Crystal
from made.errors import MadeError
from made.oracles.engine.network import Network
from made.oracles.potential import Answer, Potential, PotentialCalculator, symbols_of
from made.oracles.potentials.torch_potential import split_by_structure, with_batches
from made.oracles.settings import OracleSettings

ENGINE_VERSION = 2  # raise it when the exported arrays or the engine's numbers change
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
    on_cpu = settings.device in {"auto", "cpu"}
    if settings.engine == "fast" and not on_cpu:
        raise MadeError(f"oracle.engine=fast runs on the CPU. For oracle.device={settings.device}, use engine=stock.")
    if settings.engine != "stock" and on_cpu:
        if (settings.batch_size or 1) > 1:
            raise MadeError(
                "The fast engine relaxes one structure at a time. Drop oracle.batch_size, or use engine=stock."
            )
        network = _network(model)
        _compile(network)
        elements = symbols_of(network.atomic_numbers)
        identity["engine"] = f"fast {ENGINE_VERSION}"
        return Potential(
            network.for_relaxing, lambda: PotentialCalculator(network.for_atoms, elements), elements, identity
        )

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
def _compile(network: Network) -> None:
    """On loading, so that a sweep's driver does it once for all its workers, and no query's time limit covers it."""
    crystal = Crystal(np.array([29, 29]), 3 * np.eye(3), np.array([[0, 0, 0], [0.5, 0.5, 0.5]]))
    network.for_relaxing(crystal)(crystal.cell, crystal.positions)


@functools.cache
def _network(model: str) -> Network:
    """The engine's arrays are cached on disk, so only the very first load imports torch."""
    path = cache_folder("engine") / f"{model}-{CHECKPOINTS[model][1][:12]}-v{ENGINE_VERSION}.npz"
    return Network(array_files.cached(path, lambda: _exported(model)))


def _exported(model: str) -> dict[str, np.ndarray]:
    notice(f"Preparing the engine for {model}. This happens once.")
    calculator = stock_calculator(model)
    from made.oracles.engine.export import export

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
