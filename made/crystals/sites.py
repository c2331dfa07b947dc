"""Random sets of equivalent sites: of a space group, or in the holes of a crystal."""

import numpy as np

from made.crystals import Crystal, symmetry

# Those that are common among inorganic crystals.
SPACE_GROUPS = [11, 12, 14, 15, 36, 38, 55, 58, 59, 62, 63, 64, 65, 71, 72, 74, 82, 87, 88, 107, 113, 119, 121, 122]
SPACE_GROUPS += [123, 127, 129, 136, 139, 140, 141, 146, 148, 156, 160, 162, 164, 166, 167, 176, 186, 187, 189, 191]
SPACE_GROUPS += [193, 194, 198, 215, 216, 217, 221, 225, 227]
SITE_TRIES = 24
MIN_SPACING = 0.7  # between sites, in units of (volume per atom)^(1/3)
MIN_HOLE = 0.62  # its distance from any atom, in the same units
SYMPREC = 0.05  # Å; a relaxed crystal may be a little off


def holes(crystal: Crystal, rng: np.random.Generator) -> np.ndarray:
    """The roomiest set of equivalent empty sites among some random ones, as fractional coordinates."""
    operations = symmetry.fractional_operations(crystal, SYMPREC)
    cell = crystal.cell / crystal.volume_per_atom ** (1 / 3)
    best = np.empty((0, 3))
    most_room = MIN_HOLE
    if operations:
        points = _on_special_positions(rng.random((2 * SITE_TRIES, 3)), *operations, cell)
        rooms = _distances(points, crystal.fractions, cell).min(axis=1)
        for point, room in zip(points, rooms, strict=True):
            if room > most_room and _is_clear(point, orbit := _orbit(point, *operations), cell):
                best = orbit
                most_room = room
    return best


def random_sites(max_atoms: int, rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray], int] | None:
    """A cell with 1 Å³ for each atom, the orbits of a random space group that fill it, and its centring.

    None if they clash. It is many times quicker than PyXtal, as the formula is left to follow from the sites.
    """
    rotations, translations, centring = symmetry.group_operations(int(rng.choice(SPACE_GROUPS)))
    atoms = rng.integers(min(6, max_atoms), max_atoms + 1) * centring
    cell = _random_cell(rotations, float(atoms), rng)
    orbits = []
    taken = np.empty((0, 3))
    for point in _on_special_positions(rng.random((SITE_TRIES, 3)), rotations, translations, cell):
        orbit = _orbit(point, rotations, translations)
        has_room = len(taken) + len(orbit) <= atoms
        if has_room and _is_clear(point, np.vstack([taken, orbit]), cell):
            orbits.append(orbit)
            taken = np.vstack([taken, orbit])
    return (cell, orbits, centring) if len(orbits) > 1 and len(taken) >= 0.7 * atoms else None


def in_group(group: int, numbers: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> Crystal | None:
    """A primitive cell with `counts` atoms of each element; None if the random sites do not add up to that."""
    rotations, translations, centring = symmetry.group_operations(group)
    left = counts.astype(int) * centring
    cell = _random_cell(rotations, left.sum(), rng)
    points = rng.random((SITE_TRIES + 6 * left.sum() // len(rotations), 3))
    points = _on_special_positions(points, rotations, translations, cell)
    sizes = len(rotations) // (abs(_gaps_to_images(points, rotations, translations)).max(axis=2) < 1e-5).sum(axis=1)
    if (left % np.gcd.reduce(sizes)).any():
        return None
    taken = np.empty((0, 3))
    kinds: list[int] = []
    for point, size in zip(points, sizes, strict=True):
        if size > left.max():
            continue
        orbit = _orbit(point, rotations, translations)
        if (odds := left * (left >= len(orbit))).any() and _is_clear(point, np.vstack([taken, orbit]), cell):
            kind = rng.choice(len(left), p=odds / odds.sum())
            left[kind] -= len(orbit)
            taken = np.vstack([taken, orbit])
            kinds += [kind] * len(orbit)
    if left.any():
        return None
    crystal = Crystal(numbers[kinds], 3 * cell, taken)
    return symmetry.primitive(crystal) if centring > 1 else crystal


def _random_cell(rotations: np.ndarray, volume: float, rng: np.random.Generator) -> np.ndarray:
    basis = np.diag(np.exp(rng.normal(0, 0.4, 3))) + rng.normal(0, 0.15, (3, 3))
    cell = np.linalg.cholesky((rotations.transpose(0, 2, 1) @ (basis @ basis.T) @ rotations).mean(axis=0))
    return cell * (volume / np.linalg.det(cell)) ** (1 / 3)


def _is_clear(point: np.ndarray, sites: np.ndarray, cell: np.ndarray) -> bool:
    """`sites` include the point itself."""
    return (_distances(point[None], sites, cell) < MIN_SPACING).sum() == 1


def _on_special_positions(
    points: np.ndarray, rotations: np.ndarray, shifts: np.ndarray, cell: np.ndarray
) -> np.ndarray:
    """Images that nearly coincide are merged."""
    for _ in range(3):
        gaps = _gaps_to_images(points, rotations, shifts)
        is_near = np.linalg.norm(gaps @ cell, axis=2) < 0.75
        points = points + (gaps * is_near[..., None]).sum(axis=1) / is_near.sum(axis=1, keepdims=True)
    return points


def _gaps_to_images(points: np.ndarray, rotations: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    return (np.einsum("oij,pj->poi", rotations, points) + shifts - points[:, None] + 0.5) % 1 - 0.5


def _orbit(point: np.ndarray, rotations: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    images = (rotations @ point + shifts) % 1
    return images[np.unique((images.round(5) % 1) @ [1, np.pi, np.e**3], return_index=True)[1]]


def _distances(points: np.ndarray, others: np.ndarray, cell: np.ndarray) -> np.ndarray:
    return np.linalg.norm(((others - points[:, None] + 0.5) % 1 - 0.5) @ cell, axis=2)
