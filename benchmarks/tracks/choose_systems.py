"""The rule that chose the v2 tracks' systems. It reads Materials Project, and runs no potential and no policy.

python benchmarks/tracks/choose_systems.py FOLDER

FOLDER is as `entries.py` describes it. A *candidate* is an entry of three or more elements and up to 20 atoms that
Materials Project puts within 0.025 eV/atom of its hull, and that the snapshot surely has. A system is drawn at random,
as the elements of a candidate that may lack a template and as many others as are needed, until one meets every
condition of `is_allowed` and `has_good_candidates`. Each size has four rounds, of which the first gives the dev
systems. A round has the kinds of bonding in `KINDS`; where no further system of a kind is found, any kind takes its
place.

The frontier needs more systems, and has no use for the condition on templates. So further rounds are drawn for it
alone, with more candidates on the hull instead. It takes the first of those rounds for each size, and leaves out any
system whose search finds a gap under 2 meV/atom.
"""

import itertools
import random
import sys
from collections import Counter, defaultdict
from pathlib import Path

from ase.data import chemical_symbols
from entries import SMALL, candidates
from pymatgen.core import Element
from structure_types import Templates

from made.crystals import why_not_solid
from made.io import open_dataset, parse_systems
from made.metrics import tracks

# Noble gases and radioactive elements; hydrogen; K, Rb and Cs, which SevenNet does not bind; and Eu, Gd and Yb, whose
# energies differ between releases of Materials Project.
LEFT_OUT = {"H", "He", "Ne", "Ar", "Kr", "Xe", "Tc", "Pm", "K", "Rb", "Cs", "Eu", "Gd", "Yb", *chemical_symbols[84:]}
ELEMENTS = sorted(set(chemical_symbols[1:]) - LEFT_OUT)
METALS = {symbol for symbol in ELEMENTS if Element(symbol).is_metal}
LANTHANOIDS = {symbol for symbol in ELEMENTS if Element(symbol).is_lanthanoid}
SALT_ANIONS = {"F", "Cl", "Br", "I", "S", "Se", "Te"}
TUNED_ON = ["Al-Ni-Y", "Mg-Sn-Sr"]  # beside the v1 tracks' systems

EACH_KIND = ("intermetallic", "oxide", "salt", "covalent")
KINDS = {3: (None,) * 3, 4: (*EACH_KIND, None), 5: EACH_KIND}  # only 13 ternaries meet the conditions
ROUNDS = ("dev", "test", "test", "test")
CANDIDATES = {3: range(3, 11), 4: range(5, 13), 5: range(5, 15)}  # by the number of elements
MIN_SHARE_WITHOUT_TEMPLATE = 0.6
MIN_SHARE_WHERE_SCARCE = 0.4  # among ternaries and intermetallics
ON_HULL = 0.001  # eV/atom
MIN_ON_HULL = 2
FRONTIER_ROUNDS = {3: 3, 4: 2, 5: 3}  # of each kind of bonding, after one ternary for the dev track
FRONTIER_MIN_ON_HULL = 3
MAX_NON_METALS = 2
MAX_USES = 6  # systems of one size that an element may be in
MAX_DRAWS = 300_000


def bonding(system):
    if METALS.issuperset(system):
        return "intermetallic"
    if "O" in system:
        return "oxide"
    return "salt" if SALT_ANIONS.intersection(system) else "covalent"


def subsystems(system):
    return [part for size in range(3, len(system) + 1) for part in itertools.combinations(system, size)]


class Choice:
    def __init__(self, folder):
        self.templates = Templates(open_dataset(str(folder / SMALL)))
        self.by_elements = defaultdict(list)
        for listing, distance in candidates(folder):
            if LEFT_OUT.isdisjoint(elements := tuple(sorted(listing.crystal.amounts))):
                self.by_elements[elements].append((listing.crystal, distance))
        self.starts = [
            elements
            for elements, found in self.by_elements.items()
            if not all(self.templates.surely_has(crystal) for crystal, _ in found)
        ]
        v1 = tracks.hidden_systems(parse_systems(TUNED_ON), "frontier-v1")
        self.taken = {part for system in v1 for part in subsystems(sorted(system))}
        self.uses = Counter()
        self.rng = random.Random(0)

    def next(self, size, kind, frontier_only=False):
        starts = list(self.by_elements) if frontier_only else self.starts
        for _ in range(MAX_DRAWS):
            start = self.rng.choice(starts)
            system = tuple(sorted({*start, *self.rng.sample(ELEMENTS, max(0, size - len(start)))}))
            is_wanted = len(system) == size and kind in {None, bonding(system)}
            if is_wanted and self.is_allowed(system) and self.has_good_candidates(system, frontier_only):
                self.taken.update(subsystems(system))
                self.uses.update((symbol, size) for symbol in system)
                return system
        if kind is None:
            raise SystemExit(f"No further system of {size} elements meets the conditions.")
        return self.next(size, None, frontier_only)

    def candidates(self, system):
        return [each for part in subsystems(system) for each in self.by_elements.get(part, ())]

    def is_allowed(self, system):
        """No two systems share a ternary, so that each is a separate trial and none gives away another's crystals."""
        return (
            len(LANTHANOIDS.intersection(system)) <= 1
            and len(set(system) - METALS) <= MAX_NON_METALS
            and all(self.uses[symbol, len(system)] < MAX_USES for symbol in system)
            and self.taken.isdisjoint(subsystems(system))
        )

    def has_good_candidates(self, system, frontier_only):
        """Enough of them, all solids, with every element in some, and enough with no template."""
        found = self.candidates(system)
        on_hull = sum(distance <= ON_HULL for _, distance in found)
        if len(found) not in CANDIDATES[len(system)] or on_hull < (
            FRONTIER_MIN_ON_HULL if frontier_only else MIN_ON_HULL
        ):
            return False
        crystals = [crystal for crystal, _ in found]
        is_scarce = len(system) == 3 or bonding(system) == "intermetallic"
        share = MIN_SHARE_WHERE_SCARCE if is_scarce else MIN_SHARE_WITHOUT_TEMPLATE
        needed = 0 if frontier_only else share * len(crystals)
        unsure = [crystal for crystal in crystals if needed and not self.templates.surely_has(crystal)]
        return (
            len(unsure) >= needed
            and {symbol for crystal in crystals for symbol in crystal.amounts} == set(system)
            and sum(not self.templates.has(crystal) for crystal in unsure) >= needed
            and not any(map(why_not_solid, crystals))
        )


def main(folder):
    choice = Choice(Path(folder))
    places = [(size, role, kind) for size in KINDS for role in ROUNDS for kind in KINDS[size]]
    for size, role, kind in places:
        system = choice.next(size, kind)
        found = [choice.templates.has(crystal) for crystal, _ in choice.candidates(system)]
        without = f"{found.count(False)} of {len(found)} have no template"
        print(f"{'-'.join(system)}: {role}, {bonding(system)}; {without}", flush=True)
    more = [(size, "test", kind) for size, rounds in FRONTIER_ROUNDS.items() for kind in EACH_KIND * rounds]
    for size, role, kind in [(3, "dev", "salt"), *more]:
        system = choice.next(size, kind, frontier_only=True)
        print(f"{'-'.join(system)}: {role} of the frontier alone, {bonding(system)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
