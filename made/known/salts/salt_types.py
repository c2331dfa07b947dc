"""The structure types of ionic compounds, read from salt_types.yaml."""

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from ase.data import atomic_numbers

from made._utils.derived import derived
from made.crystals import Crystal, aflow_prototypes, rescaled, symmetry

TABLE = Path(__file__).with_suffix(".yaml")
CATION_SITES = "AB"
SITES = CATION_SITES + "XY"


@dataclass(frozen=True)
class SaltType:
    name: str
    sites: str  # a letter of SITES for each atom of the primitive cell
    cell: list[list[float]]
    fractions: list[list[float]]

    @functools.cached_property
    def counts(self) -> dict[str, int]:
        """Atoms on each kind of site, in the order of SITES."""
        return dict(sorted(Counter(self.sites).items()))

    def filled(self, elements: Mapping[str, str]) -> Crystal:
        """With an element for each kind of site, scaled to suit them."""
        numbers = np.array([atomic_numbers[elements[site]] for site in self.sites])
        return rescaled(Crystal(numbers, np.array(self.cell), np.array(self.fractions)))


@functools.cache
def salt_types() -> tuple[SaltType, ...]:
    text = TABLE.read_text(encoding="utf-8")
    return tuple(SaltType(*row) for row in derived("salt-types", lambda: _rows(text), [text, symmetry.SYMPREC]))


def _rows(text: str) -> list[tuple[Any, ...]]:
    table = yaml.safe_load(text)
    cells = {name: _from_aflow(*entry) for name, entry in table["aflow"].items()}
    cells |= {name: _from_wyckoff(entry) for name, entry in table["wyckoff"].items()}
    return [
        (name, "".join(SITES[number - 1] for number in cell.numbers), cell.cell.tolist(), cell.fractions.tolist())
        for name, cell in cells.items()
    ]


def _from_aflow(label: str, sites: Mapping[str, str]) -> Crystal:
    """The atomic numbers of this and of `_from_wyckoff` count through SITES, from 1."""
    crystals = (prototype.crystal for prototype in aflow_prototypes() if prototype.label == label)
    crystal = next(each for each in crystals if set(each.amounts) == set(sites))
    numbers = np.array([SITES.index(sites[symbol]) + 1 for symbol in crystal.symbols])
    return Crystal(numbers, crystal.cell, crystal.fractions)


def _from_wyckoff(entry: Mapping[str, Any]) -> Crystal:
    from ase.spacegroup import crystal  # slow: it brings in much of SciPy

    group = entry["group"]
    a, b, c, beta = [*entry["cell"], 90][:4]
    gamma = 120 if 143 <= group <= 194 else 90
    positions = [(number, text) for number, site in enumerate(SITES, 1) for text in entry.get(site, [])]
    atoms = crystal(
        [number for number, _ in positions],
        [[float(Fraction(word)) for word in text.split()] for _, text in positions],
        spacegroup=group,
        setting=entry.get("origin", 1),
        cellpar=[a, b, c, 90, beta, gamma],
    )
    return symmetry.primitive(Crystal.from_positions(atoms.numbers, atoms.cell.array, atoms.positions))
