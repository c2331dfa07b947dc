"""From a generator's candidates to a ranked list of distinct structures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pymatgen.core import Structure

from made import oracles
from made.crystals import Crystal
from made.crystals.matching import Catalogue
from made.csp.settings import CspSettings
from made.oracles import evaluate_cached


@dataclass(frozen=True)
class RankedCrystal:
    crystal: Crystal
    energy_per_atom: float | None = None  # eV; None if it was not relaxed

    @property
    def structure(self) -> Structure:
        structure = self.crystal.structure
        structure.properties = {} if self.energy_per_atom is None else {"energy_per_atom": self.energy_per_atom}
        return structure


def relaxed(crystal: Crystal, search: CspSettings) -> RankedCrystal:
    """One that the oracle cannot relax stays as it is, without an energy."""
    if not search.relax:
        return RankedCrystal(crystal)
    evaluation = evaluate_cached(oracles.load(search.oracle), crystal)
    return RankedCrystal(evaluation.crystal or crystal, evaluation.energy_per_atom)


def ranked(lists: Sequence[Sequence[Crystal | None]], search: CspSettings, top: int) -> list[RankedCrystal]:
    """The best `top` of several lists, each in its generator's order."""

    def place(item: tuple[int, RankedCrystal]) -> tuple[float, int]:
        rank = item[0]
        energy = item[1].energy_per_atom
        return math.inf if energy is None else energy + search.rank_penalty * math.log(rank), rank

    candidates = [(rank, relaxed(c, search)) for each in lists for rank, c in enumerate(each, start=1) if c]
    seen = Catalogue()
    best: list[RankedCrystal] = []
    for _, candidate in sorted(candidates, key=place):
        if len(best) < top and seen.add_if_new(candidate.crystal):
            best.append(candidate)
    return best
