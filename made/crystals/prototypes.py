"""Structure types from the libraries inside pymatgen (AFLOW prototypes) and ASE (the Δ-project elements).

AFLOW: Mehl et al., Comput. Mater. Sci. 136, S1 (2017).
"""

import functools
import gzip
import importlib.util
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ase.data import atomic_numbers, covalent_radii

from made._utils.derived import derived
from made.crystals import geometry, symmetry
from made.crystals.crystal import Crystal

MIN_CONTACT_RATIO = 0.85
WIDEST_CONTACT_RATIO = 2.5


@dataclass(frozen=True)
class Prototype:
    label: str  # AFLOW's, without its Wyckoff letters: 'AB2_cF12_225'
    strukturbericht: str  # 'C1', or empty
    crystal: Crystal  # the primitive cell
    orbits: tuple[int, ...]  # the number of each site's set of symmetry-equivalent sites

    @property
    def site_kinds(self) -> np.ndarray:
        """Each site's species, numbered from 0."""
        return np.unique(self.crystal.numbers, return_inverse=True)[1]

    def decorated(self, site_elements: Sequence[str]) -> Crystal:
        """This structure type with one element for each site, scaled to suit them."""
        numbers = np.array([atomic_numbers[symbol] for symbol in site_elements])
        return rescaled(Crystal(numbers, self.crystal.cell, self.crystal.fractions))


@functools.cache
def aflow_prototypes() -> tuple[Prototype, ...]:
    """The ordered ones, in the library's order."""
    return tuple(
        Prototype(label, strukturbericht, Crystal(*arrays), tuple(orbits))
        for label, strukturbericht, arrays, orbits in derived("prototypes", _read_prototypes, symmetry.SYMPREC)
    )


def _read_prototypes() -> list[tuple[Any, ...]]:
    package = importlib.util.find_spec("pymatgen.analysis")  # found, not imported: that parses the whole file
    assert package is not None and package.submodule_search_locations is not None
    path = next(
        p for folder in package.submodule_search_locations for p in Path(folder).rglob("aflow_prototypes.json.gz")
    )
    prototypes = []
    for entry in json.loads(gzip.decompress(path.read_bytes())):
        sites = entry["snl"]["sites"]
        tags = entry["tags"]
        if all([species["occu"] for species in site["species"]] == [1] for site in sites):
            numbers = np.array([atomic_numbers[site["species"][0]["element"]] for site in sites])
            crystal = Crystal(numbers, entry["snl"]["lattice"]["matrix"], np.array([site["abc"] for site in sites]))
            label = "_".join(tags["aflow"].split("_")[:3])
            strukturbericht = tags["strukturbericht"].replace("None", "")
            crystal = symmetry.primitive(crystal)
            prototypes.append((label, strukturbericht, _as_lists(crystal), symmetry.orbits(crystal).tolist()))
    return prototypes


@functools.cache
def reference_element(symbol: str) -> Crystal | None:
    """The element's own low-temperature structure, for the 71 elements that ASE has one for."""
    arrays = derived("elements", _read_elements, symmetry.SYMPREC).get(symbol)
    return Crystal(*arrays) if arrays else None


def _read_elements() -> dict[str, list[Any]]:
    from ase.collections import dcdft  # slow: it brings in most of ASE and SciPy

    return {symbol: _as_lists(symmetry.primitive(Crystal.of(dcdft[symbol]))) for symbol in dcdft.names}


def _as_lists(crystal: Crystal) -> list[Any]:
    return [crystal.numbers.tolist(), crystal.cell.tolist(), crystal.fractions.tolist()]


def rescaled(crystal: Crystal) -> Crystal:
    """Scale the cell until atoms, on average, just touch their nearest neighbour, and none is crushed.

    Scaling by contacts instead of by volume keeps an open framework open and a dense packing dense.
    """
    sphere_volume = 4 / 3 * np.pi * (covalent_radii[crystal.numbers] ** 3).mean()
    cell = crystal.cell * (2 * sphere_volume / crystal.volume_per_atom) ** (1 / 3)
    ratios = geometry.contact_ratios(crystal.numbers, cell, crystal.fractions @ cell, WIDEST_CONTACT_RATIO)
    return Crystal(crystal.numbers, cell * max(1 / ratios.mean(), MIN_CONTACT_RATIO / ratios.min()), crystal.fractions)
