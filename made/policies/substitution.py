"""Bringing a crystal to an allowed formula with the fewest changes, as aliovalent doping does."""

from collections.abc import Mapping, Sequence

import numpy as np
from ase.data import atomic_numbers

from made.crystals import Crystal, FormulaSpace

ANTISITE_COST = 2  # in further changes: an anion on a cation's site, or the reverse, is worse than a vacancy


def nearest_allowed(
    host: Crystal, space: FormulaSpace, oxidation_states: Mapping[str, Sequence[int]], rng: np.random.Generator
) -> Crystal:
    """Some sites take another element or are left empty, as from Li10Cl10 to Li7InCl10. Ties are broken at random.

    The formula changes if `space` has another that fits. The cell stays, unless it must be doubled to hold any.
    `oxidation_states`, which may be empty, tell the anions from the cations.
    """
    sizes = space.counts.sum(axis=1)
    while len(host) < sizes.min():
        repeats = 1 + (np.arange(3) == np.linalg.norm(host.cell, axis=1).argmin())
        host = Crystal.of(host.atoms.repeat(repeats))
    is_anion = np.array([max(oxidation_states.get(symbol, [0])) < 0 for symbol in space.elements])
    counts = host.counts(space.elements)
    targets = space.counts[sizes <= len(host)]
    antisites = sum(np.maximum((targets - counts)[:, side].sum(axis=1), 0) for side in (is_anion, ~is_anion))
    changes = len(host) - np.minimum(targets, counts).sum(axis=1)
    costs = np.where(changes > 0, changes + ANTISITE_COST * antisites, np.inf)
    target = targets[rng.choice(np.flatnonzero(costs == costs.min()))]
    return _substituted(
        host, np.array([atomic_numbers[symbol] for symbol in space.elements]), target - counts, is_anion, rng
    )


def _substituted(
    host: Crystal, elements: np.ndarray, gains: np.ndarray, is_anion: np.ndarray, rng: np.random.Generator
) -> Crystal:
    """New anions take the sites that anions leave, and likewise cations, as far as those go."""
    numbers = host.numbers.copy()
    for number, loss in zip(elements, np.maximum(-gains, 0), strict=True):
        numbers[rng.choice(np.flatnonzero(host.numbers == number), loss, replace=False)] = 0
    unplaced = []
    for side in (is_anion, ~is_anion):
        newcomers = rng.permutation(np.repeat(elements[side], np.maximum(gains[side], 0)))
        sites = rng.permutation(np.flatnonzero((numbers == 0) & np.isin(host.numbers, elements[side])))[
            : len(newcomers)
        ]
        numbers[sites] = newcomers[: len(sites)]
        unplaced += newcomers[len(sites) :].tolist()
    numbers[rng.choice(np.flatnonzero(numbers == 0), len(unplaced), replace=False)] = unplaced
    return Crystal(numbers[numbers > 0], host.cell, host.fractions[numbers > 0])
