"""Crystals of likely formulas that have symmetry, and so relax in few steps: edited ones, and random ones."""

import numpy as np
from ase.data import atomic_numbers

from made.crystals import (
    Crystal,
    FormulaSpace,
    dense_volume,
    edits,
    geometry,
    has_dense_volume,
    rescaled,
    sites,
    symmetry,
)

FILLING_TRIES = 32
GROUP_TRIES = 12  # for a given formula, before P-1 and P1
SUPERCELL_ODDS = 0.5
HOLE_ODDS = 0.3
FORMULA_WEIGHT = 0.6
EMPTY = -1


class SymmetricCells:
    """Both kinds have sets of equivalent sites, and fill them so that the formula is a likely one of `space`."""

    def __init__(self, space: FormulaSpace, log_odds: np.ndarray) -> None:
        self._space = space
        self._log_odds = log_odds
        self._numbers = np.array([atomic_numbers[symbol] for symbol in space.elements])
        self._max_atoms = int(space.counts.sum(axis=1).max())

    def children(self, parent: Crystal, count: int, rng: np.random.Generator) -> list[Crystal]:
        """One or two sets of sites take another element, or are emptied; a set of holes may be filled.

        The sets are those of the parent, or of a subgroup in a supercell, which gives ordered superstructures.
        """
        host = self._supercell(parent, rng) if rng.random() < SUPERCELL_ODDS else parent
        atoms = len(host)
        kinds = (host.numbers[:, None] == self._numbers).argmax(axis=1)
        if rng.random() < HOLE_ODDS and len(holes := sites.holes(host, rng)):
            kinds = np.append(kinds, np.full(len(holes), EMPTY))
            host = Crystal(np.append(host.numbers, [118] * len(holes)), host.cell, np.vstack([host.fractions, holes]))
        orbits = _orbits_of_subgroup(host, atoms > len(parent), rng)
        fillings = np.tile(kinds[np.unique(orbits, return_index=True)[1]], (FILLING_TRIES, 1))
        pairs = rng.integers(fillings.shape[1], size=(FILLING_TRIES, 2))
        if EMPTY in kinds:
            pairs[:, 0] = fillings[0].argmin()
        news = rng.integers(EMPTY, len(self._numbers), (FILLING_TRIES, 2))
        elements = rng.integers(len(self._numbers), size=FILLING_TRIES)
        draws = zip(fillings, rng.random(FILLING_TRIES).tolist(), pairs.tolist(), news.tolist(), elements, strict=True)
        for filling, odds, (first, second), new, element in draws:
            if odds < 0.2:
                filling[first], filling[second] = filling[second], filling[first]
            elif odds < 0.3:
                filling[filling == filling[first]] = element
            elif odds < 0.55:
                filling[first], filling[second] = new
            else:
                filling[first] = new[0]
        fillings = fillings[(fillings[:, orbits] != kinds).any(axis=1)]
        children = (self._filled(host, each[orbits]) for each in self._likeliest(fillings, orbits, count, rng))
        return [edits.resized(child, parent, len(child) != atoms) for child in children]

    def random(self, count: int, volume_ratio: float, rng: np.random.Generator) -> list[Crystal]:
        """Fillings of one random set of sites, at this many times the dense volume. There may be none."""
        if not (found := sites.random_sites(self._max_atoms, rng)):
            return []
        cell, orbits, centring = found
        # Each orbit stands in as an element of its own, so that one primitive cell serves all the fillings.
        frame = Crystal(np.repeat(np.arange(len(orbits)) + 1, list(map(len, orbits))), 3 * cell, np.vstack(orbits))
        frame = symmetry.primitive(frame) if centring > 1 else frame
        fillings = rng.integers(len(self._numbers), size=(FILLING_TRIES, len(orbits)))
        chosen = self._likeliest(fillings, frame.numbers - 1, count, rng)
        return [_at_volume(self._filled(frame, each[frame.numbers - 1]), volume_ratio) for each in chosen]

    def of_formula(self, volume_ratio: float, rng: np.random.Generator) -> list[Crystal]:
        """One random cell for a formula that is drawn first, in the first space group that fits. There may be none."""
        counts = self._space.counts[np.argmax(FORMULA_WEIGHT * self._log_odds + rng.gumbel(size=len(self._space)))]
        for group in [*rng.choice(sites.SPACE_GROUPS, GROUP_TRIES).tolist(), 2, 1]:
            if crystal := sites.in_group(group, self._numbers, counts, rng):
                return [_at_volume(crystal, volume_ratio)]
        return []

    def _supercell(self, parent: Crystal, rng: np.random.Generator) -> Crystal:
        """Often the most compact of several, as that tends to keep the most symmetry."""
        cells = [edits.supercell(parent, self._max_atoms, rng) for _ in range(rng.choice([1, 6]))]
        alike = [cell for cell in cells if len(cell) == len(cells[0])]
        return max(alike, key=lambda each: round(geometry.shortest_translation(each.cell), 3))

    def _likeliest(self, fillings: np.ndarray, orbits: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        fillings = fillings[list({row.tobytes(): index for index, row in enumerate(fillings)}.values())]  # distinct
        places = self._space.find((fillings[:, orbits, None] == np.arange(len(self._numbers))).sum(axis=1))
        scores = FORMULA_WEIGHT * self._log_odds[places] + rng.gumbel(size=len(places))
        order = np.argsort(-scores, kind="stable")
        return fillings[order[places[order] >= 0][:count]]

    def _filled(self, frame: Crystal, kinds: np.ndarray) -> Crystal:
        return Crystal(self._numbers[kinds[kinds != EMPTY]], frame.cell, frame.fractions[kinds != EMPTY])


def _at_volume(crystal: Crystal, ratio: float) -> Crystal:
    if not has_dense_volume(crystal.numbers):
        return rescaled(crystal)
    scale = (ratio * dense_volume(crystal.numbers) / len(crystal) / crystal.volume_per_atom) ** (1 / 3)
    return Crystal(crystal.numbers, crystal.cell * scale, crystal.fractions)


def _orbits_of_subgroup(crystal: Crystal, is_supercell: bool, rng: np.random.Generator) -> np.ndarray:
    """Each site's set under all the operations, under those that fix one site, or under two random ones."""
    found = symmetry.operations(crystal, sites.SYMPREC, mirrors=True)
    images = found[1] if found else np.arange(len(crystal))[None]
    of_all, of_site = (0, 0.6) if is_supercell else (0.5, 0.25)  # odds
    if of_all <= (drawn := rng.random()) < of_all + of_site:
        site = rng.integers(len(crystal))
        images = images[images[:, site] == site]
    elif drawn >= of_all:
        images = images[rng.integers(len(images), size=2)]
    lowest = np.arange(len(crystal))  # the first site of each one's set, found by following the operations
    while ((lower := np.minimum(lowest, lowest[images].min(axis=0))) < lowest).any():
        lowest = lower
    return np.cumsum(lowest == np.arange(len(crystal)))[lowest] - 1
