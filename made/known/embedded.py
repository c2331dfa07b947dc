"""The known sets that need no data: elements, and common binary structure types filled with a system's elements."""

import functools
import itertools

from made.crystals import Prototype, System, aflow_prototypes, reference_element
from made.io import Listing

# By Strukturbericht designation: fcc, bcc, hcp and double hcp.
ELEMENT_TYPES = ("A1", "A2", "A3", "A3'")
# For elements with no reference structure in ASE whose ground state is none of those.
EXTRA_ELEMENT_TYPES = {"Sm": "C19", "U": "A20", "Np": "A_c", "Pa": "A_a"}
# Types whose two sites are alike need one way of filling them; the others need both.
SYMMETRIC_BINARY_TYPES = ("B1", "B2", "B3", "L1_0", "L1_1")
BINARY_TYPES = (
    *("B8_1", "B27", "B33"),
    *("C1", "C4", "C6", "C11_b", "C14", "C15", "C16", "C23", "C32"),
    *("D0_3", "D0_19", "D0_22", "L1_2", "A15", "D2_d", "D5_1"),
)


def elements(system: System) -> list[Listing]:
    """A few packings of each element, and its real structure where ASE has it. The oracle picks the lowest."""
    listings = []
    for symbol in system:
        if reference := reference_element(symbol):
            listings.append(Listing(f"{symbol} reference", reference))
        for name in filter(None, (*ELEMENT_TYPES, EXTRA_ELEMENT_TYPES.get(symbol))):
            listings.append(filled(name, (symbol,)))
    return listings


def prototypes(system: System) -> list[Listing]:
    symmetric = itertools.product(SYMMETRIC_BINARY_TYPES, itertools.combinations(system, 2))
    others = itertools.product(BINARY_TYPES, itertools.permutations(system, 2))
    return elements(system) + [filled(name, pair) for name, pair in itertools.chain(symmetric, others)]


@functools.lru_cache(maxsize=4096)
def filled(name: str, symbols: tuple[str, ...]) -> Listing:
    prototype = _prototype(name)
    crystal = prototype.decorated([symbols[kind] for kind in prototype.site_kinds])
    return Listing(f"{crystal.formula} {name}", crystal)


def _prototype(strukturbericht: str) -> Prototype:
    return next(prototype for prototype in aflow_prototypes() if prototype.strukturbericht == strukturbericht)
