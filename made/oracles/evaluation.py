"""What an oracle answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from pymatgen.core import Structure

from made.crystals.crystal import Crystal


class Status(StrEnum):
    OK = "ok"
    UNCONVERGED = "unconverged"
    INVALID = "invalid"
    COLLAPSED = "collapsed"
    EXPLODED = "exploded"
    ERROR = "error"


@dataclass(frozen=True)
class Evaluation:
    """One relaxation. Only `ok` and `unconverged` ones have a geometry and an energy; the rest have a reason."""

    status: Status
    reason: str = ""
    crystal: Crystal | None = None
    energy_per_atom: float | None = None  # eV
    steps: int = 0
    max_force: float | None = None  # eV/Å, the cell's share included
    separated: bool = False  # whether overlapping atoms were pushed apart first
    seconds: float = 0.0

    @property
    def structure(self) -> Structure | None:
        """The relaxed structure."""
        return self.crystal.structure if self.crystal else None

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"status": str(self.status), "crystal": self.crystal.to_json() if self.crystal else None}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Evaluation":
        crystal = Crystal.from_json(data["crystal"]) if data["crystal"] else None
        return cls(**{**data, "status": Status(data["status"]), "crystal": crystal})


class Failure(Exception):
    """Ends a relaxation with a status other than `ok` or `unconverged`."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status
