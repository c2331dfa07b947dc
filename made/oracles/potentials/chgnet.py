"""CHGNet 0.3.0, from the `chgnet` package, which includes its weights."""

import importlib.metadata
from pathlib import Path
from typing import Any

from ase import Atoms

from made.oracles.potential import Answer, Potential
from made.oracles.potentials.torch_potential import torch_potential, with_batches
from made.oracles.settings import OracleSettings


def load(settings: OracleSettings) -> Potential:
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

    return with_batches(torch_potential(settings, "chgnet", shipped, build), _compute_batch, settings)


def _compute_batch(calculator: Any, structures: list[Atoms]) -> list[Answer]:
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
