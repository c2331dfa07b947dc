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
    properties: tuple[tuple[str, float | None], ...] = ()  # by name, where objectives asked for them

    @property
    def structure(self) -> Structure | None:
        """The relaxed structure."""
        return self.crystal.structure if self.crystal else None

    def to_json(self) -> dict[str, Any]:
        data = vars(self) | {"status": str(self.status), "crystal": self.crystal.to_json() if self.crystal else None}
        del data["properties"]  # left out when empty, so that a resumed version 1 record stays one
        return data | {"properties": dict(self.properties)} if self.properties else data

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Evaluation":
        crystal = Crystal.from_json(data["crystal"]) if data["crystal"] else None
        properties = tuple(data.get("properties", {}).items())
        return cls(**{**data, "status": Status(data["status"]), "crystal": crystal, "properties": properties})


class Failure(Exception):
    """Ends a relaxation with a status other than `ok` or `unconverged`."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status
