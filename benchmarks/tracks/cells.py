"""Random symmetric cells and changes to crystals, which are cheap to make and to relax."""

import functools

import numpy as np
import spglib
from ase.data import atomic_numbers

from made.crystals import Crystal, dense_volume, symmetry
from made.policies.adaptive import mutations

MAX_ATOMS = 20
SPACE_GROUPS = (
    11,
    12,
    14,
    15,
    36,
    38,
    55,
    58,
    59,
    62,
    63,
    64,
    65,
    71,
    72,
    74,
    82,
    87,
    88,
    107,
    113,
    119,
    121,
    122,
    123,
)
SPACE_GROUPS += (
    127,
    129,
    136,
    139,
    140,
    141,
    146,
    148,
    156,
    160,
    162,
    164,
    166,
    167,
    176,
    186,
    187,
    189,
    191,
    193,
    194,
)
SPACE_GROUPS += (198, 215, 216, 217, 221, 225, 227)  # common among inorganic crystals
SITE_TRIES = 24
FILLINGS = 3  # of one set of sites


def compacted(crystal):
    """A random cell at a solid's density, or its first steps would say nothing of it."""
    scale = (1.5 * dense_volume(crystal.numbers) / len(crystal) / crystal.volume_per_atom) ** (1 / 3)
    return Crystal(crystal.numbers, crystal.cell * scale, crystal.fractions)


@functools.cache
def space_group_operations(number):
    """Rotations, translations, and how many primitive cells the conventional one holds."""
    hall = next(hall for hall in range(1, 531) if spglib.get_spacegroup_type(hall).number == number)
    operations = spglib.get_symmetry_from_database(hall)
    rotations = operations["rotations"]
    return rotations, operations["translations"], int((rotations == np.eye(3)).all(axis=(1, 2)).sum())


def random_sites(rng):
    """A cell with 1 Å³ for each atom, and the orbits of a random space group that fill it. None if they clash."""
    rotations, translations, centring = space_group_operations(int(rng.choice(SPACE_GROUPS)))
    atoms = rng.integers(6, MAX_ATOMS + 1) * centring
    basis = np.diag(np.exp(rng.normal(0, 0.4, 3))) + rng.normal(0, 0.15, (3, 3))
    cell = np.linalg.cholesky((rotations.transpose(0, 2, 1) @ (basis @ basis.T) @ rotations).mean(axis=0))
    cell *= (atoms / np.linalg.det(cell)) ** (1 / 3)
    # Images that nearly coincide are merged, which puts a point on a special position.
    points = rng.random((SITE_TRIES, 3))
    for reach in (0.75, 0.75, 0.75):
        gaps = (np.einsum("oij,pj->poi", rotations, points) + translations - points[:, None] + 0.5) % 1 - 0.5
        is_near = np.linalg.norm(gaps @ cell, axis=2) < reach
        points += (gaps * is_near[..., None]).sum(axis=1) / is_near.sum(axis=1, keepdims=True)
    orbits = []
    taken = np.empty((0, 3))
    for point in points:
        images = (rotations @ point + translations) % 1
        orbit = images[np.unique((images.round(5) % 1) @ [1, np.pi, np.e**3], return_index=True)[1]]
        if len(taken) + len(orbit) <= atoms:
            gaps = (np.vstack([taken, orbit]) - point + 0.5) % 1 - 0.5
            if (np.linalg.norm(gaps @ cell, axis=1) < 0.7).sum() == 1:
                orbits.append(orbit)
                taken = np.vstack([taken, orbit])
    return (cell, orbits, centring) if len(orbits) > 1 and len(taken) >= 0.7 * atoms else None


def random_symmetric(space, rng):
    """A few fillings of one set of sites. It is many times quicker than PyXtal, as the formula follows from them."""
    if not (sites := random_sites(rng)):
        return
    cell, orbits, centring = sites
    sizes = np.array([len(orbit) for orbit in orbits])
    kinds = rng.integers(len(space.elements), size=(SITE_TRIES, len(orbits)))
    counts = np.eye(len(space.elements), dtype=int)[kinds].transpose(0, 2, 1) @ sizes // centring
    fitting = kinds[space.find(counts) >= 0][:FILLINGS]
    # Each orbit stands in as an element of its own, so that one primitive cell serves all the fillings.
    labelled = Crystal(np.repeat(np.arange(len(orbits)) + 1, sizes), 3 * cell, np.vstack(orbits))
    frame = symmetry.primitive(labelled) if centring > 1 and len(fitting) else labelled
    numbers = np.array([atomic_numbers[symbol] for symbol in space.elements])
    for filling in fitting if len(frame) <= MAX_ATOMS else ():
        yield compacted(Crystal(numbers[filling][frame.numbers - 1], frame.cell, frame.fractions))


orbits_of = functools.lru_cache(maxsize=4096)(symmetry.orbits)


def with_other_site(parent, system, rng):
    """One set of equivalent sites gets another element, or two sets exchange theirs, so the symmetry is kept."""
    orbits = orbits_of(parent)
    numbers = parent.numbers.copy()
    first, second = rng.choice(len(parent), 2, replace=False)
    is_exchange = numbers[first] != numbers[second] and rng.random() < 0.4
    others = [atomic_numbers[symbol] for symbol in system if atomic_numbers[symbol] != numbers[first]]
    numbers[orbits == orbits[first]] = numbers[second] if is_exchange else rng.choice(others)
    if is_exchange:
        numbers[orbits == orbits[second]] = parent.numbers[first]
    return mutations.resized(Crystal(numbers, parent.cell, parent.fractions), parent)


def with_vacancy(parent, rng):
    host = mutations.supercell(parent, MAX_ATOMS + 1, rng)
    kept = np.arange(len(host)) != rng.integers(len(host))
    return Crystal(host.numbers[kept], host.cell, host.fractions[kept])


def rattled(parent, rng):
    """A symmetric crystal may sit on a saddle point, which a relaxation never leaves."""
    host = mutations.supercell(parent, MAX_ATOMS, rng)
    return Crystal.from_positions(host.numbers, host.cell, host.positions + rng.normal(0, 0.1, (len(host), 3)))
