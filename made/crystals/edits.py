"""Edits of a crystal. Each gives a new one, with about the volume that its atoms will want, and does not relax it."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from ase.data import atomic_numbers
from scipy.linalg import null_space

from made.crystals import Crystal, dense_volume, geometry, has_dense_volume, parse_element, symmetry
from made.crystals.sites import SYMPREC, holes
from made.errors import MadeError

DISTORTION = 0.2  # Å, for the atom that moves most
LOOSE_SYMPRECS = (0.2, 0.45, 0.8)  # Å
FACES_TRIED = 6
MAX_MISMATCH = 0.15  # between two faces, as a share of a length
LAYER_GAP = 0.1  # Å; atoms whose heights differ by less are in one layer
MIN_CONTACT = 0.7  # of two covalent radii

Sites = str | Sequence[int] | np.ndarray


def equivalent_sites(crystal: Crystal) -> list[np.ndarray]:
    """Find the sets of sites that symmetry takes into each other. An edit of a whole set keeps the symmetry.

    Args:
        crystal: Any crystal.

    Returns:
        The indices of each set's atoms.

    Examples:
        >>> equivalent_sites(made.policies.Crystal.of(bulk("CaF2", "fluorite", a=5.5)))
        [array([0]), array([1, 2])]
    """
    found = symmetry.operations(crystal, symmetry.SYMPREC, mirrors=True)
    firsts = found[1].min(axis=0) if found else np.arange(len(crystal))
    return [np.flatnonzero(firsts == first) for first in np.unique(firsts)]


def substitute(crystal: Crystal, sites: Sites, element: str) -> Crystal:
    """Put another element on some sites.

    Args:
        crystal: The parent.
        sites: The indices of atoms, or a symbol for all the atoms of that element.
        element: The new one's symbol.

    Returns:
        The child.

    Examples:
        >>> substitute(made.policies.Crystal.of(bulk("CaF2", "fluorite", a=5.5)), [1], "Cl").formula
        'CaClF'
    """
    numbers = np.where(_is_chosen(crystal, sites), atomic_numbers[parse_element(element, "the edit")], crystal.numbers)
    return resized(Crystal(numbers, crystal.cell, crystal.fractions), crystal)


def remove(crystal: Crystal, sites: Sites) -> Crystal:
    """Empty some sites.

    Args:
        crystal: The parent.
        sites: As for `substitute`.

    Returns:
        The child.

    Examples:
        >>> remove(made.policies.Crystal.of(bulk("CaF2", "fluorite", a=5.5)), [1]).formula
        'CaF'
    """
    if not (is_kept := ~_is_chosen(crystal, sites)).any():
        raise MadeError(f"That would remove every atom of {crystal.formula}. Leave at least one.")
    return resized(Crystal(crystal.numbers[is_kept], crystal.cell, crystal.fractions[is_kept]), crystal, True)


def fill_hole(crystal: Crystal, element: str, rng: np.random.Generator) -> Crystal | None:
    """Put an element in a set of equivalent holes: the roomiest of some random ones.

    Args:
        crystal: The parent.
        element: The new atoms' symbol.
        rng: The random stream, such as `state.rng`.

    Returns:
        The child, or None if no hole was found.

    Examples:
        >>> fill_hole(made.policies.Crystal.of(bulk("Ni")), "C", np.random.default_rng(0)).formula
        'CNi'
    """
    number = atomic_numbers[parse_element(element, "the edit")]
    if not len(found := holes(crystal, rng)):
        return None
    numbers = np.append(crystal.numbers, [number] * len(found))
    return resized(Crystal(numbers, crystal.cell, np.vstack([crystal.fractions, found])), crystal, True)


def to_subgroup(crystal: Crystal, max_atoms: int, rng: np.random.Generator) -> Crystal:
    """Distort a random supercell so that it keeps only the subgroup that two of its operations generate.

    A relaxation keeps symmetry, so this lets octahedra tilt and layers buckle. It also splits sets of equivalent sites.

    Args:
        crystal: The parent.
        max_atoms: The largest supercell.
        rng: The random stream.

    Returns:
        The child, whose atoms have moved by up to 0.2 Å.

    Examples:
        >>> salt = made.policies.Crystal.of(bulk("NaCl", "rocksalt", a=5.6))
        >>> to_subgroup(salt, 8, np.random.default_rng(0)).structure.get_space_group_info()[1] < 225
        True
    """
    host = supercell(crystal, max_atoms, rng)
    atoms = len(host)
    rotations, images = symmetry.operations(host, SYMPREC, mirrors=True) or (np.eye(3)[None], np.arange(atoms)[None])
    kept = rng.integers(len(images), size=2)
    changes = [np.kron(np.eye(atoms)[images[each]].T, rotations[each]) - np.eye(3 * atoms) for each in kept]
    free = null_space(np.vstack([*changes, np.tile(np.eye(3), atoms)]), rcond=0.02)  # the last rows fix the centre
    moves = (free @ free.T @ rng.normal(size=3 * atoms)).reshape(atoms, 3)
    moves *= DISTORTION / (np.linalg.norm(moves, axis=1).max() or 1)
    return Crystal.from_positions(host.numbers, host.cell, host.positions + moves)


def to_supergroup(crystal: Crystal) -> Crystal | None:
    """Move the atoms, by up to 0.8 Å, onto the nearest structure that has more symmetry.

    Args:
        crystal: The parent.

    Returns:
        The child, as a primitive cell, or None if there is no such structure.

    Examples:
        >>> salt = made.policies.Crystal.of(bulk("NaCl", "rocksalt", a=5.6, cubic=True))
        >>> shaken = made.policies.parts.edits.shake(salt, 0.02, np.random.default_rng(0))
        >>> to_supergroup(shaken).structure.get_space_group_info()
        ('Fm-3m', 225)
    """
    own = _operations_per_atom(crystal)
    for symprec in LOOSE_SYMPRECS:
        if _operations_per_atom(crystal, symprec) > own:  # far quicker than spglib, and mostly false
            child = symmetry.symmetrised(crystal, symprec=symprec)
            if _operations_per_atom(child) > own:
                return child
    return None


def cross(crystal: Crystal, other: Crystal, max_atoms: int, rng: np.random.Generator) -> Crystal | None:
    """Stack some layers of one crystal on some of another, along lattice planes that match.

    Each slab begins where the other's next layer would lie, so an intergrowth keeps the symmetry that both have.

    Args:
        crystal: One parent.
        other: The other, which may have other elements, or be the same.
        max_atoms: The largest child.
        rng: The random stream.

    Returns:
        The child, or None if no planes match, no slabs fit, or atoms clash.

    Examples:
        >>> parents = [made.policies.Crystal.of(bulk(each, "cesiumchloride", a=2.9)) for each in ("AlNi", "AlCo")]
        >>> sorted(cross(*parents, 12, np.random.default_rng(0)).amounts)
        ['Al', 'Co', 'Ni']
    """
    own, others = (_bases() @ geometry.reduced_cell(np.array(each.cell)) for each in (crystal, other))
    own_faces, other_faces = _log_edges(own), _log_edges(others)
    tried = np.argsort(rng.gumbel(size=len(own)) - 4 * own_faces.sum(axis=1))[-FACES_TRIED:]  # small faces, mostly
    mismatches = abs(own_faces[tried, None] - other_faces).max(axis=2)
    row, column = np.unravel_index((mismatches + 0.01 * rng.random(mismatches.shape)).argmin(), mismatches.shape)
    if mismatches[row, column] > MAX_MISMATCH:
        return None
    first = _slab(crystal, own[tried[row]], 2 * max_atoms // 3, rng)
    if not first or not (second := _slab(other, others[column], max_atoms - len(first[0]), rng)):
        return None
    faces = np.array([own[tried[row], :2], others[column, :2]])
    cell = np.eye(3)
    cell[:2, :2] = np.linalg.cholesky((faces @ faces.transpose(0, 2, 1)).mean(axis=0))
    places = np.vstack([first[1][:-1], first[1][-1] + second[1]]) @ cell
    cell[2] = places[-1]
    numbers = np.append(first[0], second[0])
    if geometry.contact_ratios(numbers, cell, places[:-1], 1).min() < MIN_CONTACT:
        return None
    return Crystal.from_positions(numbers, geometry.reduced_cell(cell), places[:-1])


def shake(crystal: Crystal, deviation: float, rng: np.random.Generator) -> Crystal:
    """Move every atom at random, which leaves no symmetry.

    Args:
        crystal: The parent.
        deviation: The standard deviation of each coordinate's move, in Å.
        rng: The random stream.

    Returns:
        The child.

    Examples:
        >>> salt = made.policies.Crystal.of(bulk("NaCl", "rocksalt", a=5.6, cubic=True))
        >>> shake(salt, 0.1, np.random.default_rng(0)).structure.get_space_group_info()
        ('P1', 1)
    """
    moves = rng.normal(0, deviation, (len(crystal), 3))
    return Crystal.from_positions(crystal.numbers, crystal.cell, crystal.positions + moves)


def supercell(crystal: Crystal, max_atoms: int, rng: np.random.Generator) -> Crystal:
    """Repeat a crystal in a cell of random size and shape.

    Args:
        crystal: The parent.
        max_atoms: The largest supercell. A parent of over half as many atoms keeps its size.
        rng: The random stream.

    Returns:
        The same crystal, in that cell.

    Examples:
        >>> len(supercell(made.policies.Crystal.of(bulk("Ni")), 6, np.random.default_rng(0)))
        6
    """
    size = int(rng.integers(1, max(1, max_atoms // len(crystal)) + 1))
    first = rng.choice(_divisors(size))
    second = rng.choice(_divisors(size // first))
    diagonal = rng.permutation([first, second, size // first // second])
    matrix = np.diag(diagonal) + np.tril(rng.integers(diagonal, size=(3, 3)), -1)
    shifts = np.indices(diagonal.tolist()).reshape(3, -1).T @ crystal.cell
    positions = (shifts[:, None] + crystal.positions).reshape(-1, 3)
    cell = geometry.reduced_cell(matrix @ crystal.cell)
    return Crystal(np.tile(crystal.numbers, size), cell, positions @ np.linalg.inv(cell) % 1)


def resized(child: Crystal, parent: Crystal, has_other_sites: bool = False) -> Crystal:
    """With the volume that its new atoms will want. A cell goes only half-way for a vacancy, or an atom in a hole."""
    if not has_dense_volume(np.append(child.numbers, parent.numbers)):
        return child
    ratio = dense_volume(child.numbers) / len(child) / (dense_volume(parent.numbers) / len(parent))
    if has_other_sites:
        ratio *= (parent.volume_per_atom / child.volume_per_atom) ** 0.5
    return Crystal(child.numbers, child.cell * ratio ** (1 / 3), child.fractions)


def _is_chosen(crystal: Crystal, sites: Sites) -> np.ndarray:
    if isinstance(sites, str):
        if (symbol := parse_element(sites, "the edit")) not in crystal.amounts:
            raise MadeError(f"{crystal.formula} has no {symbol}. Name one of {', '.join(crystal.amounts)}.")
        return crystal.numbers == atomic_numbers[symbol]
    indices = np.atleast_1d(sites)
    if indices.dtype.kind not in "iu" or not indices.size or indices.min() < 0 or indices.max() >= len(crystal):
        raise MadeError(f"Give the sites of {crystal.formula} as whole numbers from 0 to {len(crystal) - 1}.")
    return np.isin(range(len(crystal)), indices)


def _operations_per_atom(crystal: Crystal, symprec: float = symmetry.SYMPREC) -> float:
    found = symmetry.operations(crystal, symprec, mirrors=True)
    return len(found[0]) / len(crystal) if found else 0.0


def _divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if not number % divisor]


@functools.cache
def _bases() -> np.ndarray:
    """Integer matrices that give other bases of a lattice: one for each face that two short vectors span."""
    steps = np.array([each for each in itertools.product([0, 1, -1], repeat=3) if any(each)])
    triples = steps[np.indices([len(steps)] * 3).transpose(1, 2, 3, 0)].reshape(-1, len(steps), 3, 3)
    is_basis = np.rint(np.linalg.det(triples)) == 1
    return triples[np.arange(len(triples)), is_basis.argmax(axis=1)][is_basis.any(axis=1)]


def _log_edges(cells: np.ndarray) -> np.ndarray:
    """Of the triangle that each one's first two vectors span."""
    return np.log(np.linalg.norm([cells[:, 0], cells[:, 1], cells[:, 0] + cells[:, 1]], axis=2)).T


def _slab(
    crystal: Crystal, cell: np.ndarray, max_atoms: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray] | None:
    """Whole layers along the cell's first face: their atomic numbers, and their places with the next atom's last.

    A place is two fractions along the face and a height in Å, from the first atom.
    """
    height = geometry.volume(cell) / np.linalg.norm(np.cross(cell[0], cell[1]))
    fractions = crystal.positions @ np.linalg.inv(cell)
    repeats = 2 + max_atoms // len(crystal)
    places = (fractions % 1 + np.arange(repeats + 1)[:, None, None] * [0, 0, 1]).reshape(-1, 3)
    along_face = cell[2] @ np.linalg.pinv(cell[:2])
    places = np.column_stack([places[:, :2] + places[:, 2:] * along_face, height * places[:, 2]])
    order = np.argsort(places[:, 2] + 1e-3 * rng.random(len(places)))
    starts = 1 + np.flatnonzero(np.diff(places[order, 2]) > LAYER_GAP)
    if not len(firsts := starts[starts <= len(crystal)]):
        return None
    start = rng.choice(firsts)
    if not len(ends := starts[(starts > start) & (starts <= start + min(max_atoms, 2 * len(crystal)))]):
        return None
    chosen = order[start : rng.choice(ends) + 1]
    return crystal.numbers[chosen[:-1] % len(crystal)], places[chosen] - places[chosen[0]]
