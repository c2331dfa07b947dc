"""The settings that decide what an episode's score means."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from made._utils import Settings
from made.crystals import System
from made.envs.objectives import Objective, parse_objectives
from made.io import Listing
from made.known import KnownSet, Relax, paper_known_set, strict_known_set


class CoreRules(Settings):
    """Those that the RL environments take too."""

    budget: int = Field(default=50, ge=1, le=1_000_000)
    tolerance: float = Field(default=0.1, ge=0)  # eV/atom
    protocol: Literal["strict", "paper"] = "strict"
    max_atoms: int = Field(default=20, ge=2, le=200)

    def known_set(self, system: System, listings: Sequence[Listing], relax: Relax) -> KnownSet:
        if self.protocol == "paper":
            return paper_known_set(system, listings, relax, self.tolerance, self.max_atoms)
        return strict_known_set(system, listings, relax)


class Rules(CoreRules):
    batch: int = Field(default=1, ge=1, le=10_000)  # queries in a round
    objectives: Annotated[dict[str, Objective], BeforeValidator(parse_objectives)] = Field(default_factory=dict)
