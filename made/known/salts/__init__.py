"""`known=salts`: the charge-balanced compounds of a system, on the common structure types of ionic solids."""

import functools
import itertools
from collections.abc import Iterator

from pymatgen.core import Element

from made.crystals import System
from made.io import Listing
from made.known import embedded
from made.known.salts.salt_types import CATION_SITES, SaltType, salt_types

ANION_CHARGES = (
    dict.fromkeys(("H", "F", "Cl", "Br", "I"), -1)
    | dict.fromkeys(("O", "S", "Se", "Te"), -2)
    | dict.fromkeys(("N", "P", "As"), -3)
)
MIXED_VALENCE_TYPES = {"spinel", "TlSe"}  # one element may fill both cation sites, as in Fe3O4 and InTe
PAIRED_ANION_TYPES = {"pyrite"}  # a bond between two anions takes one charge from each
# For two elements of which neither is an anion, so that the hull has a metal-rich side. By Strukturbericht designation.
SYMMETRIC_ALLOY_TYPES = ("B2", "B32", "L1_0")
ALLOY_TYPES = ("C15", "C32", "D0_3", "L1_2")
CHAIN_ELEMENTS = {"S"}  # ASE's sulfur is a metal of high pressure; chains, as in selenium, are near the real rings


def salts(system: System) -> list[Listing]:
    listings = embedded.elements(system)
    listings += [embedded.filled("A8", (symbol,)) for symbol in system if symbol in CHAIN_ELEMENTS]
    metals = [symbol for symbol in system if symbol not in ANION_CHARGES]
    symmetric = itertools.product(SYMMETRIC_ALLOY_TYPES, itertools.combinations(metals, 2))
    others = itertools.product(ALLOY_TYPES, itertools.permutations(metals, 2))
    listings += [embedded.filled(name, pair) for name, pair in itertools.chain(symmetric, others)]
    for salt_type in salt_types():
        for elements in _fillings(salt_type, system):
            crystal = salt_type.filled(elements)
            listings.append(Listing(f"{crystal.formula} {salt_type.name}", crystal))
    return listings


def _fillings(salt_type: SaltType, system: System) -> Iterator[dict[str, str]]:
    """Each way to give the sites elements whose charges can add up to zero."""
    for symbols in itertools.product(system, repeat=len(salt_type.counts)):
        elements = dict(zip(salt_type.counts, symbols, strict=True))
        cations = [symbol for site, symbol in elements.items() if site in CATION_SITES]
        anions = symbols[len(cations) :]
        if len(set(symbols)) < len(symbols) and salt_type.name not in MIXED_VALENCE_TYPES:
            continue
        if not all(
            anion in ANION_CHARGES and Element(cation).X < Element(anion).X for cation in cations for anion in anions
        ):
            continue
        if _is_balanced(salt_type, cations, anions):
            yield elements


def _is_balanced(salt_type: SaltType, cations: list[str], anions: tuple[str, ...]) -> bool:
    counts = list(salt_type.counts.values())
    anion_charges = [ANION_CHARGES[symbol] + (salt_type.name in PAIRED_ANION_TYPES) for symbol in anions]
    for cation_charges in itertools.product(*map(_cation_charges, cations)):
        if len(set(zip(cations, cation_charges, strict=True))) < len(cations):
            continue  # one ion on both sites
        if len(cations) == 2 and counts[0] == counts[1] and cation_charges[0] > cation_charges[1]:
            continue  # site A is for the lower charge
        if sum(count * charge for count, charge in zip(counts, [*cation_charges, *anion_charges], strict=True)) == 0:
            return True
    return False


@functools.cache
def _cation_charges(symbol: str) -> list[int]:
    """Those that pymatgen lists as common, or as frequent in the ICSD."""
    element = Element(symbol)
    return sorted(state for state in {*element.common_oxidation_states, *element.icsd_oxidation_states} if state > 0)
