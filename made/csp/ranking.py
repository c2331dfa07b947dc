"""From a generator's candidates to a ranked list of distinct structures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pymatgen.core import Structure

from made import oracles
from made.crystals.crystal import Crystal
from made.crystals.identity import Catalogue
from made.csp.settings import Search
from made.oracles.cache import evaluate_cached


@dataclass(frozen=True)
class Candidate:
    crystal: Crystal
    energy_per_atom: float | None = None  # eV; None if it was not relaxed

    @property
    def structure(self) -> Structure:
        structure = self.crystal.structure
        structure.properties = {} if self.energy_per_atom is None else {"energy_per_atom": self.energy_per_atom}
        return structure


def relaxed(crystal: Crystal, search: Search) -> Candidate:
    """One that the oracle cannot relax stays as it is, without an energy."""
    if not search.relax:
        return Candidate(crystal)
    evaluation = evaluate_cached(oracles.load(search.oracle), crystal)
    return Candidate(evaluation.crystal or crystal, evaluation.energy_per_atom)


def ranked(lists: Sequence[Sequence[Crystal | None]], search: Search, top: int) -> list[Candidate]:
    """The best `top` of several lists, each in its generator's order."""

    def place(item: tuple[int, Candidate]) -> tuple[float, int]:
        rank, energy = item[0], item[1].energy_per_atom
        return math.inf if energy is None else energy + search.rank_penalty * math.log(rank), rank

    candidates = [(rank, relaxed(c, search)) for each in lists for rank, c in enumerate(each, start=1) if c]
    seen = Catalogue()
    best: list[Candidate] = []
    for _, candidate in sorted(candidates, key=place):
        if len(best) < top and seen.add_if_new(candidate.crystal):
            best.append(candidate)
    return best
