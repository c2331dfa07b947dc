"""Whether a cell holds a solid: atoms in contact in all three directions, at a plausible density for its elements.

benchmarks/solids.py counts the real crystals that pass.
"""

import functools

import numpy as np
from ase.data import vdw_alvarez
from numba import njit

from made._utils.system_caches import system_cache
from made.crystals import elements, geometry
from made.crystals.crystal import Crystal, read_only
from made.crystals.geometry import dot
from made.crystals.volumes import max_volume

CONTACT_MARGIN = 1.5  # Å beyond two radii; without dispersion, DFT and its potentials leave layers and molecules loose
DEFAULT_RADIUS = 2.8  # Å, for the few radioactive elements that are in neither table
SHAPES = ("separate atoms or clusters", "separate chains", "separate layers")  # by dimensionality


@system_cache(maxsize=32_768)
def why_not_solid(crystal: Crystal) -> str:
    """Empty for a solid."""
    if (dimensions := dimensionality(crystal)) < 3:
        return f"it is not a three-dimensional solid: it consists of {SHAPES[dimensions]} with vacuum between them"
    limit = max_volume(crystal.numbers) / len(crystal)
    if crystal.volume_per_atom > limit:
        return (
            f"it is too sparse for a solid: it has {crystal.volume_per_atom:.0f} Å³ per atom, "
            f"and the limit for its composition is {limit:.0f}"
        )
    return ""


def dimensionality(crystal: Crystal) -> int:
    """In how many directions its most extended network of contacts repeats. Van der Waals contacts count."""
    reach = contact_radii()[crystal.numbers] + CONTACT_MARGIN / 2
    pairs, vectors, lengths = geometry.neighbours(crystal.cell, crystal.positions, 2 * reach.max())
    in_contact = lengths < reach[pairs].sum(axis=1)
    return network_dimensions(len(crystal), pairs[in_contact], vectors[in_contact])


@functools.cache
def contact_radii() -> np.ndarray:
    """In Å, by atomic number: the metallic radius, or else Alvarez's van der Waals radius (Dalton Trans. 42, 8617)."""
    metallic = elements.column("metallic_radius")
    van_der_waals = np.full(len(metallic), DEFAULT_RADIUS)
    van_der_waals[: len(vdw_alvarez.vdw_radii)] = np.nan_to_num(vdw_alvarez.vdw_radii, nan=DEFAULT_RADIUS)
    return read_only(np.where(metallic > 0, metallic, van_der_waals))


@njit(cache=True)
def network_dimensions(count: int, pairs: np.ndarray, vectors: np.ndarray) -> int:
    """The highest rank, over the networks of these contacts, of the translations that lead back to the same atom."""
    component = np.arange(count)
    positions = np.zeros((count, 3))  # along a spanning tree of each component
    gap = np.empty(3)
    for contact in range(len(pairs)):
        kept = component[pairs[contact, 0]]
        joined = component[pairs[contact, 1]]
        if kept != joined:
            _set_gap(gap, positions, pairs[contact], vectors[contact])
            for atom in range(count):
                if component[atom] == joined:
                    component[atom] = kept
                    for k in range(3):
                        positions[atom, k] += gap[k]

    ranks = np.zeros(count, np.int64)
    bases = np.zeros((count, 3, 3))  # orthogonal, by Gram-Schmidt
    highest = 0
    for contact in range(len(pairs)):
        own = component[pairs[contact, 0]]
        _set_gap(gap, positions, pairs[contact], vectors[contact])
        for row in range(ranks[own]):
            share = dot(gap, bases[own, row]) / dot(bases[own, row], bases[own, row])
            for k in range(3):
                gap[k] -= share * bases[own, row, k]
        if dot(gap, gap) > 1e-8:  # Å²: far above rounding, and far below the spacing of lattice planes
            for k in range(3):
                bases[own, ranks[own], k] = gap[k]
            ranks[own] += 1
            highest = max(highest, ranks[own])
            if highest == 3:
                break
    return highest


@njit(cache=True)
def _set_gap(gap: np.ndarray, positions: np.ndarray, pair: np.ndarray, vector: np.ndarray) -> None:
    """From the second atom's position to the image of it that the first atom touches."""
    for k in range(3):
        gap[k] = positions[pair[0], k] + vector[k] - positions[pair[1], k]
