"""What a policy may see of an episode. None of it can be altered, and none of it reaches the oracle."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pymatgen.core import Structure

from made.crystals.crystal import Crystal
from made.crystals.systems import System
from made.envs.objectives import Target
from made.hull import Hull
from made.known.known_set import KnownEntry
from made.oracles.evaluation import Evaluation, Status


@dataclass(frozen=True)
class Query:
    """One spent query, with its verdict on the hull of its own step. Energies are in eV per atom."""

    step: int  # from 1
    submitted: Crystal | None  # None if the proposal was not a crystal at all
    evaluation: Evaluation
    formation_energy_per_atom: float | None = None
    e_above_hull: float | None = None
    stable: bool = False
    novel: bool = False
    unique: bool = False
    eligible: bool = False  # a discovery for as long as it is stable

    @property
    def discovery(self) -> bool:
        return self.eligible and self.stable

    @property
    def status(self) -> Status:
        return self.evaluation.status

    @property
    def formula(self) -> str:
        return self.submitted.formula if self.submitted else ""

    @property
    def energy_per_atom(self) -> float | None:
        return self.evaluation.energy_per_atom

    @property
    def relaxed(self) -> Crystal | None:
        return self.evaluation.crystal

    @property
    def structure(self) -> Structure | None:
        """The relaxed structure; None if the query failed."""
        return self.evaluation.structure

    @property
    def properties(self) -> dict[str, float | None]:
        """The objectives' properties, for a converged result."""
        return dict(self.evaluation.properties)

    def scalar_info(self) -> dict[str, Any]:
        return {
            "status": str(self.status),
            "reason": self.evaluation.reason,
            "energy_per_atom": self.energy_per_atom,
            "formation_energy_per_atom": self.formation_energy_per_atom,
            "e_above_hull": self.e_above_hull,
            "stable": self.stable,
            "novel": self.novel,
            "unique": self.unique,
            "discovery": self.discovery,
            "oracle_seconds": self.evaluation.seconds,
        }

    def to_json(self) -> dict[str, Any]:
        submitted = self.submitted.to_json() if self.submitted else None
        return vars(self) | {"submitted": submitted, "evaluation": self.evaluation.to_json()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Query":
        submitted = Crystal.from_json(data["submitted"]) if data["submitted"] else None
        return cls(**{**data, "submitted": submitted, "evaluation": Evaluation.from_json(data["evaluation"])})


@dataclass(frozen=True, eq=False, repr=False)
class State:
    """The episode before one query. `hull` holds `known`, then each query that has an energy, in order."""

    elements: System
    known: tuple[KnownEntry, ...]
    queries: tuple[Query, ...]
    hull: Hull
    budget_left: int  # pending proposals are already paid for
    rng: np.random.Generator  # this step's own stream: draw from it, and the episode repeats exactly
    tolerance: float  # eV/atom
    max_atoms: int
    protocol: str
    discoveries: int
    memory: dict[Any, Any]  # the policy's own, empty at the start of each episode
    notes: Counter[str] = field(default_factory=Counter)  # the policy's to count in; kept with this step's record
    pending: tuple[Crystal, ...] = ()  # this round's earlier proposals, which have no answer yet
    round_left: int = 1  # proposals until the answers come, this one included
    step: int = 1  # of the query that is to be proposed
    objectives: Mapping[str, Target] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<State of {'-'.join(self.elements)}: {len(self.queries)} queries spent, {self.budget_left} left>"
