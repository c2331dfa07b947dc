"""One call of each torch model on many structures. Each function takes the model's own ASE calculator."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from ase import Atoms
from ase.stress import voigt_6_to_full_3x3_stress

from made.oracles.potential import Answer, Batch, Potential
from made.oracles.settings import OracleSettings
from made.oracles.torch_models import TorchState

GPU_BATCH_SIZE = 32

BatchCall = Callable[[Any, list[Atoms]], list[Answer]]


def added(potential: Potential, call: BatchCall, settings: OracleSettings) -> Potential:
    """A batch moves the last digits of its answers, so its size joins the identity."""
    assert potential.identity
    size = settings.batch_size or (1 if potential.identity["device"] == "cpu" else GPU_BATCH_SIZE)
    if size == 1:
        return potential
    compute = TorchState.for_precision(settings.precision).applied()(functools.partial(call, potential.calculator()))
    return dataclasses.replace(potential, batch=Batch(size, compute), identity=potential.identity | {"batch": size})


def sevennet(calculator: Any, structures: list[Atoms]) -> list[Answer]:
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
    return _by_structure(structures, out["inferred_total_energy"], out["inferred_force"], stresses)


def orb(calculator: Any, structures: list[Atoms]) -> list[Answer]:
    from orb_models.forcefield.atomic_system import ase_atoms_to_atom_graphs
    from orb_models.forcefield.base import batch_graphs

    names = ("system_config", "max_num_neighbors", "edge_method", "half_supercell", "device")
    options, model = {name: getattr(calculator, name) for name in names}, calculator.model
    graphs = [ase_atoms_to_atom_graphs(each, **options) for each in structures]
    out = model.predict(batch_graphs(graphs).to(calculator.device))
    return _by_structure(structures, out["energy"], out[model.grad_forces_name], out[model.grad_stress_name])


def mace(calculator: Any, structures: list[Atoms]) -> list[Answer]:
    from mace import data
    from mace.tools.torch_geometric import Batch

    options = {"z_table": calculator.z_table, "cutoff": calculator.r_max, "heads": calculator.available_heads}
    configurations = [data.config_from_atoms(each, head_name=calculator.head) for each in structures]
    batch = Batch.from_data_list([data.AtomicData.from_config(each, **options) for each in configurations])
    out = calculator.models[0](batch.to(calculator.device).to_dict(), compute_stress=True)
    return _by_structure(structures, out["energy"], out["forces"], out["stress"])


def chgnet(calculator: Any, structures: list[Atoms]) -> list[Answer]:
    from pymatgen.io.ase import AseAtomsAdaptor

    model = calculator.model
    graphs = [model.graph_converter(AseAtomsAdaptor.get_structure(each)) for each in structures]
    found = model.predict_graph(graphs, task="efs", batch_size=len(graphs))
    return [
        (
            float(each["e"]) * (len(atoms) if model.is_intensive else 1),
            each["f"].astype(float),
            (each["s"] + each["s"].T).astype(float) / 2 * calculator.stress_weight,
        )
        for atoms, each in zip(structures, found if len(graphs) > 1 else [found], strict=True)
    ]


def _by_structure(structures: list[Atoms], *tensors: Any) -> list[Answer]:
    energies, forces, stresses = (tensor.detach().cpu().double().numpy() for tensor in tensors)
    stresses = voigt_6_to_full_3x3_stress(stresses) if stresses.ndim == 2 else stresses
    ends = np.cumsum([len(each) for each in structures])[:-1]
    return list(zip(energies.ravel().tolist(), np.split(forces, ends), stresses, strict=True))
