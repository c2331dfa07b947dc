"""The figures taken during training, and their curves."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

from made._utils import as_csv, write_files
from made.crystals.matching import coverage
from made.models.maskgxt.cells import Cells
from made.models.maskgxt.decoding import sample
from made.models.maskgxt.network import Transformer
from made.models.maskgxt.settings import Decoding, MaskGxtTraining
from made.models.maskgxt.training import loss
from made.models.maskgxt.training.data import crystals_of

SEED = 0  # every check masks the same tokens
PANELS = {
    "Loss": {"training_loss": "training", "validation_loss": "validation"},
    "Share of validation crystals": {"match_rate": "match rate", "metre": "METRe"},
}


def validate(network: Transformer, cells: Cells, settings: MaskGxtTraining) -> dict[str, float]:
    """Selection by METRe decodes stochastically, as published. Otherwise decoding is greedy."""
    rng = np.random.default_rng(SEED)
    references = crystals_of(cells)
    batches = np.array_split(np.arange(len(references)), -(-len(references) // settings.batch_size))
    with torch.inference_mode():
        losses = [
            loss.weighted(torch.stack([*loss.loss_parts(network, cells.take(rows), settings, rng)]).sum(dim=0)).item()
            for rows in batches
        ]
    decoding = Decoding(greedy=settings.select_by != "metre", stratified=False)
    samples = [made for (made,) in sample(network, [[crystal.numbers] for crystal in references], decoding, rng)]
    nearest = coverage.everyone_to_reference(samples, references)
    return {
        "validation_loss": float(np.mean(losses)),
        "match_rate": coverage.rate(coverage.one_to_one(samples, references)),
        "metre": coverage.rate(nearest),
        "crmse": float(coverage.corrected(nearest).mean()),
    }


def write_curves(checks: Sequence[Mapping[str, float]], folder: Path) -> None:
    table = pd.DataFrame(checks)
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    for axes, (title, columns) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        for column, label in columns.items():
            axes.plot(table["epochs"], table[column], marker="o", label=label)
        axes.set(xlabel="Epochs", ylabel=title)
        axes.legend(frameon=False)
    figure.savefig(picture := io.BytesIO(), format="png", dpi=150)
    write_files(folder, {"curves.csv": as_csv(table), "curves.png": picture.getvalue()})
