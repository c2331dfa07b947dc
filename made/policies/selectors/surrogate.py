"""Ranking by a cheaper potential, against a hull built with that same potential."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pydantic import field_validator

from made import oracles
from made.crystals import Crystal, System
from made.envs import State
from made.hull import Hull
from made.io import Listing
from made.known import implausibility, strict_known_set
from made.oracles import evaluate_all, missing_requirements, parse_settings
from made.policies.component import Component


@dataclass
class _Knowledge:
    hull: Hull
    queries_seen: int = 0
    energies: dict[Crystal, float] = field(default_factory=dict)  # eV/atom; NaN where the surrogate failed


class UsesSurrogate(Component):
    oracle: Any = "sevennet-0"

    @field_validator("oracle")
    @classmethod
    def _check_oracle(cls, oracle: Any) -> Any:
        if isinstance(oracle, str | dict):
            parse_settings(oracle)
        return oracle

    def missing_requirements(self) -> list[str]:
        return missing_requirements(self.oracle) if isinstance(self.oracle, str | dict) else []

    def require(self, system: System) -> None:
        oracles.load(self.oracle).require(system)

    def identity(self) -> dict[str, Any]:
        return {"oracle": oracles.load(self.oracle).identity}


class SurrogateSelector(UsesSurrogate):
    """Lowest energy above the surrogate's own hull first. Candidates are evaluated once, then re-ranked."""

    relax: bool = True  # false evaluates candidates as they are
    objective: Literal["e_above_hull", "formation_energy", "energy"] = "e_above_hull"
    below_hull_last: bool = False  # what the paper's code does, by accident; for comparison with it

    def score(self, state: State, candidates: Sequence[Crystal]) -> np.ndarray:
        knowledge = self._up_to_date(state)
        new = [crystal for crystal in dict.fromkeys(candidates) if crystal not in knowledge.energies]
        if new:
            surrogate = oracles.load(self.oracle, **({} if self.relax else {"max_steps": 0}))
            knowledge.energies |= zip(new, _energies(surrogate, new, knowledge.hull), strict=True)
        counts = np.array([crystal.counts(state.elements) for crystal in candidates])
        costs = np.array([knowledge.energies[crystal] for crystal in candidates])
        if self.objective == "formation_energy":
            costs = knowledge.hull.formation_energy(counts, costs)
        elif self.objective == "e_above_hull":
            costs = knowledge.hull.e_above_hull(counts, costs)
            if self.below_hull_last:
                costs[costs < 0] = np.nan
        return np.where(np.isnan(costs), -np.inf, -costs)

    def _up_to_date(self, state: State) -> _Knowledge:
        """The oracle's energies never enter: the surrogate evaluates the known set and each result for itself."""

        def start() -> _Knowledge:
            self.require(state.elements)
            listings = [Listing(entry.label, entry.crystal) for entry in state.known]
            known = strict_known_set(state.elements, listings, lambda crystals: _evaluate(surrogate, crystals))
            return _Knowledge(known.hull)

        surrogate = oracles.load(self.oracle)
        knowledge = self.remembered(state, start)
        results = [query.relaxed for query in state.queries[knowledge.queries_seen :] if query.relaxed]
        for crystal, energy in zip(results, _energies(surrogate, results, knowledge.hull), strict=True):
            if np.isfinite(energy):
                knowledge.hull = knowledge.hull.with_entry(crystal, energy)
        knowledge.queries_seen = len(state.queries)
        return knowledge


def _evaluate(surrogate: oracles.Oracle, crystals: list[Crystal]) -> list[oracles.Evaluation]:
    return evaluate_all(surrogate, crystals, f"Evaluating with {surrogate.name}")


def _energies(surrogate: oracles.Oracle, crystals: list[Crystal], hull: Hull) -> list[float]:
    answers = [evaluation.energy_per_atom for evaluation in _evaluate(surrogate, crystals)]
    return [
        np.nan if energy is None or implausibility(hull.formation_energy(crystal, energy)) else energy
        for crystal, energy in zip(crystals, answers, strict=True)
    ]
