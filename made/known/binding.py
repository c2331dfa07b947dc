"""Whether the oracle binds each element of a system into a solid."""

import contextlib
import functools

import numpy as np
from ase import Atoms

from made._utils import notice_once
from made.known.known_set import KnownSet
from made.oracles import Oracle

MIN_COHESIVE_ENERGY = 0.1  # eV/atom; of real metals, mercury has the least, 0.67
BOX = 15.0  # Å, beyond any potential's cutoff


def warn_of_unbound_elements(oracle: Oracle, known: KnownSet) -> None:
    """With a solid no lower than its lone atoms, a vapour of that element lies on the hull."""
    if not oracle.is_live or oracle.identity is None or oracle.settings.model == "espresso":
        return  # a lone atom would be a long DFT run, and a calculator object may be DFT too
    for symbol in known.system:
        cohesive_energy = _lone_atom_energy(oracle, symbol) - known.hull.energy_at({symbol: 1})
        if cohesive_energy < MIN_COHESIVE_ENERGY:
            notice_once(
                f"Warning: {oracle.name} hardly binds {symbol}: its solid is only {cohesive_energy:z.3f} eV/atom below "
                f"the lone atom. Results that are rich in {symbol} may be artefacts, so try another oracle."
            )


@functools.lru_cache(maxsize=1024)
def _lone_atom_energy(oracle: Oracle, symbol: str) -> float:
    """In eV; NaN for a calculator that takes no lone atom."""
    with contextlib.suppress(Exception):
        return Atoms(symbol, cell=BOX * np.eye(3), pbc=True, calculator=oracle.calculator()).get_potential_energy()
    return np.nan
