"""Whether the oracle binds each element of a system into a solid."""

import contextlib

import numpy as np
from ase import Atoms

from made._utils import notice_once
from made.known.known_set import KnownSet
from made.oracles import Oracle

MIN_COHESIVE_ENERGY = 0.1  # eV/atom; of real metals, mercury has the least, 0.67
BOX = 15.0  # Å, beyond any potential's cutoff
NOBLE_GASES = {"He", "Ne", "Ar", "Kr", "Xe", "Rn"}  # their real solids are hardly bound


def warn_of_unbound_elements(oracle: Oracle, known: KnownSet) -> None:
    """With a solid no lower than its lone atoms, a vapour of that element lies on the hull."""
    if not oracle.is_live or oracle.settings.model in {None, "espresso"}:
        return  # a lone atom would be a long DFT run, and a user's calculator may be DFT too
    for symbol in sorted(set(known.system) - NOBLE_GASES):
        cohesive_energy = _lone_atom_energy(oracle, symbol) - known.hull.energy_at({symbol: 1})
        if cohesive_energy < MIN_COHESIVE_ENERGY:
            notice_once(
                f"Warning: {oracle.name} hardly binds {symbol}: the cohesive energy is {cohesive_energy:z.3f} eV/atom. "
                f"Results that are rich in {symbol} may be artefacts, so try another oracle."
            )


def _lone_atom_energy(oracle: Oracle, symbol: str) -> float:
    """In eV; NaN for a calculator that takes no lone atom."""
    with contextlib.suppress(Exception):
        return Atoms(symbol, cell=BOX * np.eye(3), pbc=True, calculator=oracle.calculator()).get_potential_energy()
    return np.nan
