"""The settings of an oracle. docs/oracles.md gives the reasons for the defaults."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from made._utils import Settings


class OracleSettings(Settings):
    # The potential: one of the built-in models, or any ASE calculator.
    model: (
        Literal[
            "sevennet-0", "sevennet-l3i5", "nequix-oam", "nequix", "emt", "orb-v3", "mace-mp-0", "chgnet", "espresso"
        ]
        | None
    ) = None
    engine: Literal["auto", "fast", "stock"] = "auto"
    device: str = "auto"
    precision: Literal["float32", "float64"] = "float32"
    batch_size: PositiveInt | None = None  # cells in one call of the model; each model has a default for its device
    weights: str | None = None
    calculator: str | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)
    elements: list[str] | None = None

    # Relaxation
    optimiser: Literal["fire", "bfgs"] = "fire"
    fmax: PositiveFloat = 0.02  # eV/Å
    max_steps: NonNegativeInt = 500
    relax_cell: bool = True
    separate_overlaps: bool = False
    timeout_seconds: PositiveFloat | None = None

    # Guards
    min_distance: float = Field(default=0.5, ge=0.1)  # Å, at every step
    min_contact_ratio: float = Field(default=0.5, ge=0)  # of two covalent radii, at the end
    min_volume_per_atom: float = Field(default=2.0, ge=0.1)  # Å³, at every step
    min_volume_ratio: float = Field(default=0.75, ge=0)  # of a dense real crystal of the same atoms, at the end
    max_volume_per_atom: PositiveFloat = 1000.0  # Å³, at the end
    min_energy_per_atom: float | None = None  # eV, at every step
