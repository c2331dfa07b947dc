"""The known set as a surrogate sees it. The oracle's energies are on another scale, and never join this hull."""

from collections.abc import Sequence

import numpy as np

from made.crystals import System
from made.hull import Hull
from made.io import Listing
from made.known.known_set import KnownEntry, KnownSet, strict_known_set
from made.oracles import Oracle, evaluate_affordable, meter

COMPOUNDS_SHARE = 0.25  # of a surrogate budget, at most


def surrogate_hull(system: System, known: Sequence[KnownEntry], surrogate: Oracle) -> Hull | None:
    """On a budget, the entries nearest to the oracle's hull go first. None if it does not even cover the elements."""
    description = f"Evaluating the known phases with {surrogate.name}"
    first = list(known)
    rest = []
    if meter.running().budget is not None:
        order = np.argsort(KnownSet(system, tuple(known)).hull.distances, kind="stable")
        lowest = [known[index] for index in order]
        first = [next(entry for entry in lowest if entry.crystal.reduced_formula == symbol) for symbol in system]
        rest = [entry for entry in lowest if entry not in first]
    answers = evaluate_affordable(surrogate, [entry.crystal for entry in first], description)
    if len(answers) < len(first):
        return None
    answers += evaluate_affordable(surrogate, [entry.crystal for entry in rest], description, COMPOUNDS_SHARE)
    listings = [Listing(entry.label, entry.crystal) for entry in (first + rest)[: len(answers)]]
    return strict_known_set(system, listings, lambda _: answers).hull
