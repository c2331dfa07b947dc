"""MaskGXT's switches. The defaults here are the published ones; configs/maskgxt holds the named sets."""

import zlib
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from made._utils import Settings, existing_path
from made.config import catalog
from made.errors import MadeError

MAX_ATOMS = 128
MAX_WIDTH = 4096
MAX_LAYERS = 128
DEFAULT_SIZE = "cpu"
MODEL_FILE = "model.safetensors"
SHIPPED = Path(__file__).with_name("shipped.safetensors")
SHIPPED_DATA = "26,166 Materials Project crystals of up to 20 atoms"
SHIPPED_FORMULAS = SHIPPED.with_name(
    "shipped-formulas.npy"
)  # checksums, which say only whether a formula is among them
REMEDY = f"Give the {MODEL_FILE} that `made train maskgxt` wrote, or its folder."

Share = Annotated[float, Field(ge=0, le=1)]


def values_of_size(size: str | None) -> dict[str, Any]:
    """A size's name, or a file, which starts from the size that its `type` names."""
    spec: Any = size or DEFAULT_SIZE
    if catalog.is_yaml_path(spec):
        spec = {"type": DEFAULT_SIZE} | catalog.load("maskgxt size", spec)
    return catalog.expand("maskgxt size", spec)


def locate_weights(weights: str | Path | None) -> Path:
    path = existing_path(weights or SHIPPED, "MaskGXT checkpoint", REMEDY)
    return existing_path(path / MODEL_FILE, "MaskGXT checkpoint", REMEDY) if path.is_dir() else path


def was_in_shipped_data(reduced_formula: str) -> bool:
    return formula_checksum(reduced_formula) in np.load(SHIPPED_FORMULAS)


def formula_checksum(reduced_formula: str) -> int:
    return zlib.crc32(reduced_formula.encode())


class Architecture(Settings):
    """All that is needed to rebuild a network and to read its tokens. It is stored with the weights."""

    width: int = Field(default=768, ge=4, le=MAX_WIDTH, multiple_of=2)
    layers: int = Field(default=34, ge=1, le=MAX_LAYERS)
    heads: PositiveInt = 12
    max_atoms: int = Field(default=20, ge=1, le=MAX_ATOMS)
    symmetry_tokens: bool = True
    offsets: bool = True
    slots: bool = True
    # Not in the paper: they help a small network to learn from few steps.
    composition_features: bool = False
    fourier_bins: bool = False

    @field_validator("heads")
    @classmethod
    def _check_heads(cls, heads: int, others: Any) -> int:
        if others.data.get("width", heads) % heads:
            raise MadeError(f"heads={heads} must divide width={others.data['width']}.")
        return heads


class Decoding(Settings):
    greedy: bool = True
    stratified: bool = True
    steps: int = Field(default=20, ge=1, le=10_000)  # the paper takes 150, which is no more accurate here
    batch_size: PositiveInt = 128


class MaskGxtTraining(Architecture):
    data: str = "mp-20"
    exclude: str | None = None  # structures whose formulas are kept out of training and validation
    withhold: str | None = None  # a stoichiometric family that is kept out likewise
    start_from: str | None = None
    out: Path = Path("results/maskgxt")
    seed: NonNegativeInt = 0

    canonical: bool = False
    coordinate_smoothing: NonNegativeFloat = 1.0  # σ, in bins
    lattice_smoothing: NonNegativeFloat = 1.0
    origin_shifts: Share = 0.7  # the probability of each augmentation
    coordinate_noise: Share = 0.5
    orbit_permutation: Share = 0.5
    mask_power: PositiveFloat = 1.0  # the masked share is a uniform number to this power

    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: PositiveFloat = 4e-4
    weight_decay: NonNegativeFloat = 0.05
    warm_up_steps: NonNegativeInt = 0
    batch_size: PositiveInt = 512
    dropout: float = Field(default=0.05, ge=0, lt=1)
    ema: float = Field(default=0.9999, ge=0, lt=1)

    minutes: PositiveFloat | None = None  # of training steps, not counting preparation and checks
    epochs: PositiveFloat = 3000
    steps: PositiveInt | None = None  # in place of epochs
    checks: PositiveInt = 30
    patience: PositiveInt = 6
    validation_size: PositiveInt = 10_000
    select_by: Literal["metre", "match_rate", "last"] = "metre"

    device: str = "auto"
    threads: PositiveInt | None = None
    compile: bool = False

    @property
    def architecture(self) -> Architecture:
        return Architecture(**self.model_dump(include=set(Architecture.model_fields)))
