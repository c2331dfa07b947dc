"""The rule that chose the tracks' systems. It reads Materials Project, and runs no potential and no policy.

python benchmarks/tracks/choose_systems.py MP_STRUCTURES.extxyz.gz

The file has every entry of up to 20 atoms, with `e_above_hull` where that is published. A *candidate* is an entry of
three or more elements within 0.025 eV/atom of the hull. Systems are tried in the order of their names' SHA-256, and for
each kind of bonding and each size the first three that meet every condition are taken. The third is the dev system.
"""

import functools
import gzip
import hashlib
import itertools
import re
import sys
from collections import Counter, defaultdict

import numpy as np
from ase.data import chemical_symbols
from pymatgen.core import Element

from made.crystals import Crystal
from made.crystals.matching import identity
from made.io import open_dataset
from made.models.templates import LibraryIndex, predictor, template_of

# Noble gases and radioactive elements; hydrogen; K, Rb and Cs, which SevenNet does not bind; and Eu, Gd and Yb, whose
# energies differ between releases of Materials Project.
LEFT_OUT = {"H", "He", "Ne", "Ar", "Kr", "Xe", "Tc", "Pm", "K", "Rb", "Cs", "Eu", "Gd", "Yb", *chemical_symbols[84:]}
ANIONS = {"O", "F", "Cl", "Br", "I"}
NEAR_HULL = 0.025  # eV/atom
ON_HULL = 0.001
MIN_ON_HULL = 2
CANDIDATES = {3: range(4, 11), 4: range(6, 15)}  # by the number of elements
MIN_SHARE_WITHOUT_TEMPLATE = {"intermetallic": 0.2, "ionic": 0.4, "covalent": 0.4}
MAX_USES = 3  # systems of one size that an element may be in
QUICK_SUBSTITUTIONS = 40
TEMPLATES_MATCHED = 30


def bonding(system):
    non_metals = {symbol for symbol in system if not Element(symbol).is_metal}
    if not non_metals:
        return "intermetallic"
    if not non_metals & ANIONS:
        return "covalent"
    return "ionic" if len(non_metals) == 1 else None


def has_template(crystal, system, index):
    """Whether it is a crystal of another system with its elements replaced.

    Every substitution is ranked by its neighbour distances, and the closest go to pymatgen's matcher.
    """
    crystal = Crystal.of(identity.primitive(crystal))
    own = template_of("", crystal, np.unique(crystal.numbers, return_inverse=True)[1])
    profile = predictor.profile(predictor.Substitution(own, own.elements, 0))
    substitutions = predictor.cheapest(index, crystal.amounts, True)
    others = (each for each in substitutions if not set(each.template.crystal.amounts) <= set(system))
    for count, matched in ((QUICK_SUBSTITUTIONS, 2), (None, TEMPLATES_MATCHED)):
        some = list(itertools.islice(others, count))
        some.sort(key=lambda each: predictor.distance(predictor.profile(each), profile))
        if any(identity.matches(crystal, each.crystal) for each in some[:matched]):
            return True
        others = itertools.chain(some[matched:], others)
    return False


def candidates_by_elements(path, library):
    with gzip.open(path, "rt") as file:
        comments = [line for line in file if "Lattice=" in line]
    assert len(comments) == len(library)
    found = defaultdict(list)
    for row, comment in enumerate(comments):
        elements = tuple(sorted(chemical_symbols[number] for number in np.flatnonzero(library.counts[row])))
        distance = re.search(r"e_above_hull=(\S+)", comment)
        if distance and float(distance[1]) <= NEAR_HULL and len(elements) in CANDIDATES:
            found[elements].append((row, float(distance[1])))
    return found


def main(path):
    dataset = open_dataset(path)
    index = LibraryIndex(dataset)
    by_elements = candidates_by_elements(path, dataset.library)
    ternaries = {each for each in by_elements if len(each) == 3}
    # Four elements count as a system if they make a compound, or if three of their four ternaries do.
    unions = {tuple(sorted({*each, symbol})) for each in ternaries for symbol in set(itertools.chain(*ternaries))}
    linked = {u for u in unions if len(u) == 4 and sum(t in ternaries for t in itertools.combinations(u, 3)) >= 3}
    systems = sorted({*by_elements, *linked}, key=lambda each: hashlib.sha256("-".join(each).encode()).digest())

    @functools.cache
    def lacks_template(row):
        crystal = dataset.library[row].crystal
        return not has_template(crystal, crystal.amounts, index)

    chosen = defaultdict(list)
    for system in systems:
        taken = list(itertools.chain(*chosen.values()))
        uses = Counter(symbol for other in taken if len(other) == len(system) for symbol in other)
        kind = None if LEFT_OUT & set(system) else bonding(system)
        if not kind or len(chosen[kind, len(system)]) == 3 or any(uses[symbol] == MAX_USES for symbol in system):
            continue
        if any(len(set(system) & set(other)) > 2 for other in taken):
            continue
        parts = {system, *itertools.combinations(system, 3)}
        rows = [each for part in parts for each in by_elements.get(part, ())]
        if len(rows) not in CANDIDATES[len(system)] or sum(d <= ON_HULL for _, d in rows) < MIN_ON_HULL:
            continue
        without = sum(lacks_template(row) for row, _ in rows)
        if without >= MIN_SHARE_WITHOUT_TEMPLATE[kind] * len(rows):
            chosen[kind, len(system)].append(system)
            role = "dev" if len(chosen[kind, len(system)]) == 3 else "test"
            print(f"{'-'.join(system)}: {kind}, {role}; {without} of {len(rows)} have no template", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
