"""Children of a crystal: other atoms on its sites, or its atoms in another arrangement."""

import functools

import numpy as np
from ase.data import atomic_numbers

from made.crystals import Crystal, dense_volume, geometry, has_dense_volume, symmetry

MAX_STRAIN = 0.3  # a share of each length
RATTLE = 0.3  # Å


def redecorated(parent: Crystal, elements: tuple[str, ...], max_atoms: int, rng: np.random.Generator) -> Crystal:
    """One element gives way to another: everywhere, on one set of equivalent sites, or on some sites of a supercell.

    The cell is left as it was; see `resized`.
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


def resized(child: Crystal, parent: Crystal) -> Crystal:
    """With the volume that its new atoms will want."""
    if not has_dense_volume(np.append(child.numbers, parent.numbers)):
        return child
    ratio = dense_volume(child.numbers) / len(child) / (dense_volume(parent.numbers) / len(parent))
    return Crystal(child.numbers, child.cell * ratio ** (1 / 3), child.fractions)


def rearranged(parent: Crystal, max_atoms: int, rng: np.random.Generator) -> Crystal:
    """A slab slips past the rest, which changes the stacking; or the whole cell is sheared and shaken."""
    host = supercell(parent, max_atoms, rng)
    if rng.random() < 0.3:
        strain = rng.uniform(-MAX_STRAIN, MAX_STRAIN, (3, 3))
        deformation = np.eye(3) + (strain + strain.T) / 2
        cell = host.cell @ deformation / abs(np.linalg.det(deformation)) ** (1 / 3)
        return Crystal.from_positions(host.numbers, cell, host.fractions @ cell + rng.normal(0, RATTLE, (len(host), 3)))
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


def supercell(crystal: Crystal, max_atoms: int, rng: np.random.Generator) -> Crystal:
    """Of a random size and shape: a random Hermite normal form."""
    size = int(rng.integers(1, max(1, max_atoms // len(crystal)) + 1))
    first = rng.choice(_divisors(size))
    second = rng.choice(_divisors(size // first))
    diagonal = rng.permutation([first, second, size // first // second])
    matrix = np.diag(diagonal) + np.tril(rng.integers(diagonal, size=(3, 3)), -1)
    shifts = np.indices(diagonal.tolist()).reshape(3, -1).T @ crystal.cell
    positions = (shifts[:, None] + crystal.positions).reshape(-1, 3)
    cell = geometry.reduced_cell(matrix @ crystal.cell)
    return Crystal(np.tile(crystal.numbers, size), cell, positions @ np.linalg.inv(cell) % 1)


def _divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if not number % divisor]


_orbits = functools.lru_cache(maxsize=1024)(symmetry.orbits)
