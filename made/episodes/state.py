"""What a policy may see of an episode. None of it can be altered, and none of it reaches the oracle."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ase import Atoms
from pymatgen.core import Structure

from made._utils import SharedByCopies
from made.crystals import Crystal, FormulaSpace, System
from made.episodes.constraints import Constraints, allowed_space
from made.episodes.funnel import Funnel
from made.episodes.objectives import Target
from made.hull import Hull
from made.known import KnownEntry, KnownLibrary
from made.llm import Journal
from made.oracles import Evaluation, Meter, Status


@dataclass(frozen=True)
class Query(SharedByCopies):
    """One spent query, with its verdict on the hull of its own step.

    Attributes:
        step: Its number, from 1.
        submitted: The proposal, or None if that was not a crystal at all.
        evaluation: The oracle's answer.
        formation_energy_per_atom: In eV/atom; None if the query failed.
        e_above_hull: In eV/atom; None if the query failed.
        stable: Whether it is within the tolerance of the hull.
        novel: Whether it matches no crystal of the known set or of `novel_against`.
        unique: Whether it matches no earlier result.
        eligible: Whether it is a discovery for as long as it is stable.
        metadata: What the proposal had in `Atoms.info` or `Structure.properties`.
        known_as: The label of the crystal of `novel_against` that it is; otherwise empty.
        ordering_of: The label of the partly occupied one that it is an ordering of; otherwise empty.

    Examples:
        >>> _ = env.step(bulk("NiAl", "cesiumchloride", a=2.9))
        >>> query = env.unwrapped.state.queries[-1]
        >>> query.step, query.formula, query.novel
        (1, 'AlNi', True)
    """

    step: int
    submitted: Crystal | None
    evaluation: Evaluation
    formation_energy_per_atom: float | None = None
    e_above_hull: float | None = None
    stable: bool = False
    novel: bool = False
    unique: bool = False
    eligible: bool = False
    metadata: Mapping[str, Any] = field(default_factory=dict)
    known_as: str = ""
    ordering_of: str = ""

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
    def path(self) -> list[Atoms]:
        """With `path_frames`: steps of the relaxation, with energy, forces and stress. Empty if the query failed."""
        return self.evaluation.path

    @property
    def properties(self) -> dict[str, float | None]:
        """The objectives' properties, for a converged result."""
        # The rules may have rejected a result after these were measured.
        return dict(self.evaluation.properties) if self.status == Status.OK else {}

    def scalar_info(self) -> dict[str, Any]:
        return {
            "status": str(self.status),
            "reason": self.evaluation.reason,
            "energy_per_atom": self.energy_per_atom,
            "formation_energy_per_atom": self.formation_energy_per_atom,
            "e_above_hull": self.e_above_hull,
            "stable": self.stable,
            "novel": self.novel,
            "known_as": self.known_as,
            "ordering_of": self.ordering_of,
            "unique": self.unique,
            "discovery": self.discovery,
            "oracle_seconds": self.evaluation.seconds,
        }

    def to_json(self) -> dict[str, Any]:
        submitted = self.submitted.to_json() if self.submitted else None
        data = vars(self) | {"submitted": submitted, "evaluation": self.evaluation.to_json()}
        return {
            key: value for key, value in data.items() if key not in {"metadata", "known_as", "ordering_of"} or value
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Query":
        submitted = Crystal.from_json(data["submitted"]) if data["submitted"] else None
        return cls(**{**data, "submitted": submitted, "evaluation": Evaluation.from_json(data["evaluation"])})


@dataclass(frozen=True, eq=False, repr=False)
class State:
    """What a policy sees of an episode before one query.

    Attributes:
        elements: The system's symbols, in alphabetical order.
        known: The known crystals, each with `structure`, `crystal`, `label`, `path` and `energy_per_atom` (eV/atom).
        queries: The queries that have been answered.
        hull: The convex hull of `known`, and then of each query that has an energy.
        budget_left: Queries still to spend. Pending proposals are already paid for.
        rng: This step's own random stream. Draw from it, and the episode repeats exactly.
        tolerance: The energy above the hull that still counts as stable, in eV/atom.
        max_atoms: The most atoms in a submitted cell.
        protocol: `strict` or `paper`.
        constraints: The compositions that are accepted, with `violation(structure)`. False if there are none.
        corrections: Those that the oracle adds to its energies: `mp2020` or None.
        pressure: In GPa. Above 0, every energy is an enthalpy, except those of a query's `path`.
        mixed_valence: Whether `formulas` has those, such as Fe3O4, that the paper's test refuses.
        discoveries: How many there are on the present hull.
        memory: The policy's own dict, empty at the start of each episode.
        notes: The policy's own counts, which are kept in this step's record.
        pending: This round's earlier proposals, which have no answer yet.
        round_left: Proposals until the answers come, this one included.
        step: The number of the query to propose, from 1.
        objectives: Each property target by name, with `min`, `max` and `is_met(value)`.
        library: The known sources' crystals of other systems, to take templates from or to learn from.
        surrogate: The name of the one potential that this run lets a policy load; None if it may load any.
        surrogate_budget_left: The force calls still to spend, as of this moment; None if there is no limit.
        funnel: Where a policy notes what became of this query's candidates.
        journal: Where the built-in language-model components keep their exchanges.

    Examples:
        >>> state = env.unwrapped.state
        >>> state.elements, state.step, state.budget_left
        (('Al', 'Ni'), 1, 50)
    """

    elements: System
    known: tuple[KnownEntry, ...]
    queries: tuple[Query, ...]
    hull: Hull
    budget_left: int
    rng: np.random.Generator
    tolerance: float
    max_atoms: int
    protocol: str
    discoveries: int
    memory: dict[Any, Any]
    notes: Counter[str] = field(default_factory=Counter)
    pending: tuple[Crystal, ...] = ()
    round_left: int = 1
    step: int = 1
    objectives: Mapping[str, Target] = field(default_factory=dict)
    library: KnownLibrary = field(default_factory=KnownLibrary)
    journal: Journal = field(default_factory=Journal)
    constraints: Constraints = field(default_factory=Constraints)
    corrections: str | None = None
    funnel: Funnel = field(default_factory=Funnel)
    _meter: Meter = field(default_factory=Meter)
    mixed_valence: bool = False
    pressure: float = 0.0

    @property
    def surrogate(self) -> str | None:
        return self._meter.model

    @property
    def surrogate_budget_left(self) -> int | None:
        return self._meter.left

    @property
    def formulas(self) -> FormulaSpace:
        """The cell formulas that planners choose from. All are within the constraints."""
        return allowed_space(self.constraints, self.elements, self.max_atoms, self.mixed_valence)

    def __repr__(self) -> str:
        return f"<State of {'-'.join(self.elements)}: {len(self.queries)} queries spent, {self.budget_left} left>"

    def _repr_html_(self) -> str:
        from made.episodes.display import state_html

        return state_html(self)
