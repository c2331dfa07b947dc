"""Edits that keep no symmetry: single sites change, slabs slip, or a formula is met with the fewest changes."""

from collections.abc import Mapping, Sequence

import numpy as np
from ase.data import atomic_numbers

from made._utils.system_caches import system_cache
from made.crystals import Crystal, FormulaSpace, symmetry
from made.crystals.edits import shake, supercell

MAX_STRAIN = 0.3  # a share of each length
RATTLE = 0.3  # Å
ANTISITE_COST = 2  # in further changes: an anion on a cation's site, or the reverse, is worse than a vacancy

_orbits = system_cache(maxsize=1024)(symmetry.orbits)


def redecorated(parent: Crystal, elements: tuple[str, ...], max_atoms: int, rng: np.random.Generator) -> Crystal:
    """One element gives way to another: everywhere, on one set of equivalent sites, or on some sites of a supercell.

    The cell is left as it was; see `edits.resized`.
    """
    kind = rng.choice(["element", "orbit", "sites", "exchange"], p=[0.2, 0.2, 0.45, 0.15])
    host = parent if kind in ("element", "orbit") else supercell(parent, max_atoms, rng)
    numbers = host.numbers.copy()
    site = rng.integers(len(host))
    old = numbers[site]
    alike = np.flatnonzero(numbers == numbers[site])
    new = rng.choice([atomic_numbers[symbol] for symbol in elements if atomic_numbers[symbol] != old])
    if kind == "element":
        numbers[alike] = new
    elif kind == "orbit":
        numbers[_orbits(host) == _orbits(host)[site]] = new
    elif kind == "sites" or new not in numbers:
        numbers[rng.choice(alike, min(rng.geometric(0.5), len(alike)), replace=False)] = new
    else:
        numbers[[rng.choice(np.flatnonzero(numbers == new)), site]] = old, new
    return Crystal(numbers, host.cell, host.fractions)


def rearranged(parent: Crystal, max_atoms: int, rng: np.random.Generator) -> Crystal:
    """A slab slips past the rest, which changes the stacking; or the whole cell is sheared and shaken."""
    host = supercell(parent, max_atoms, rng)
    if rng.random() < 0.3:
        strain = rng.uniform(-MAX_STRAIN, MAX_STRAIN, (3, 3))
        deformation = np.eye(3) + (strain + strain.T) / 2
        cell = host.cell @ deformation / abs(np.linalg.det(deformation)) ** (1 / 3)
        return shake(Crystal(host.numbers, cell, host.fractions), RATTLE, rng)
    axis = int(np.linalg.norm(np.linalg.inv(host.cell), axis=0).argmin())  # across the widest layers
    steps = rng.choice([2, 3])
    slip = np.insert(np.divmod(rng.integers(1, steps**2), steps), axis, 0) / steps @ host.cell
    fractions = (host.fractions + rng.random(3)) % 1
    cell = host.cell.copy()
    positions = fractions @ cell
    if rng.random() < 0.5:
        cell[axis] += slip  # one fault in each repeat
    else:
        positions[fractions[:, axis] < rng.uniform(0.25, 0.75)] += slip
    return Crystal.from_positions(host.numbers, cell, positions)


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
