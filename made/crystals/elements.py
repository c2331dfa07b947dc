"""Properties of the elements as arrays by atomic number, from pymatgen's and ASE's tables."""

import functools
import warnings

import numpy as np
from ase.data import chemical_symbols, covalent_radii
from pymatgen.core import Element

from made.crystals.crystal import read_only


@functools.cache
def electronegativities() -> np.ndarray:
    """Pauling's; 0 where there is none."""
    return column("X")


@functools.cache
def ranks() -> np.ndarray:
    """Each element's place by rising electronegativity, then atomic number."""
    return read_only(np.argsort(np.argsort(electronegativities(), kind="stable")))


@functools.cache
def features() -> np.ndarray:
    """Group and row as indicators, then standardised numbers. Alike elements have alike rows."""
    groups = column("group").astype(int)
    rows = column("row").astype(int)
    f_block = column("is_lanthanoid") + column("is_actinoid") > 0
    numbers = np.column_stack([electronegativities(), covalent_radii, column("mendeleev_no"), groups, rows])
    real = numbers[1:96]
    indicators = [np.eye(19)[np.where(f_block, 0, groups)], np.eye(10)[rows], column("is_metal")]
    return read_only(np.column_stack([*indicators, (numbers - real.mean(axis=0)) / real.std(axis=0)]))


@functools.cache
def column(name: str) -> np.ndarray:
    """An attribute of pymatgen's Element; 0 where it has no value."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about each missing value
        values = [0, *(getattr(Element(symbol), name) or 0 for symbol in chemical_symbols[1:])]
    return read_only(np.nan_to_num(np.array(values, float)))
