"""Writes rediscovery-v1's list of Materials Project entries.

python benchmarks/tracks/rediscovery.py NEQUIX_WEIGHTS UP_TO_20_ATOMS LARGER SYSTEM...

For each system it lists the entries near the oracle's hull, three of each formula at most. The rest could change no
score but mSUN, and every run would have to relax them.
"""

import csv
import sys
from collections import Counter

import numpy as np
from choose_systems import has_template

from made import oracles
from made.config import catalog
from made.crystals import parse_system
from made.io import open_dataset
from made.known import listed, sources, strict_known_set
from made.models.templates import LibraryIndex

MAX_ID = 2_000_000  # later ones may be newer than mp-snapshot
MAX_ATOMS = 20
RELAXED_WITHIN = 0.08  # eV/atom of the hull, as given
LISTED_WITHIN = 0.04  # once relaxed
TARGET_WITHIN = 0.025
PER_FORMULA = 3


def near_hull(system, listings, oracle, within):
    known = strict_known_set(system, listings, lambda crystals: oracles.evaluate_all(oracle, crystals, "Evaluating"))
    by_label = {listing.label: listing for listing in listings}
    formulas = Counter()
    for index in np.argsort(known.hull.distances, kind="stable"):
        entry = known.entries[index]
        formulas[entry.crystal.reduced_formula] += 1
        if known.hull.distances[index] <= within and formulas[entry.crystal.reduced_formula] <= PER_FORMULA:
            yield by_label[entry.label], known.hull.distances[index]


def rows(name, files, oracle, index):
    system = parse_system(name)
    listings = [
        each
        for each in sources.find(files, system).listings
        if int(listed.material_id(each.label).partition("-")[2]) < MAX_ID
        and (len(each.crystal.amounts) < 3 or len(each.crystal) <= MAX_ATOMS)
    ]
    likely = [listing for listing, _ in near_hull(system, listings, oracle.without_relaxing, RELAXED_WITHIN)]
    kept = sorted(near_hull(system, likely, oracle, LISTED_WITHIN), key=lambda each: len(each[0].crystal.amounts))
    for (label, crystal, _), distance in kept:
        is_near = len(crystal.amounts) > 2 and distance <= TARGET_WITHIN
        template = ("yes" if has_template(crystal, system, index) else "no") if is_near else ""
        yield name, listed.material_id(label), crystal.reduced_formula, listed.checksum(crystal), template


def main(weights, small, larger, *systems):
    oracle = oracles.load("nequix-oam", weights=weights)
    index = LibraryIndex(open_dataset(small))
    table = [row for name in systems for row in rows(name, [small, larger], oracle, index)]
    with catalog.shipped_file("track", "rediscovery-v1.csv").open("w") as file:
        csv.writer(file, lineterminator="\n").writerows([["system", *listed.Listed._fields, "has_template"], *table])
    print(Counter(row[-1] for row in table))


if __name__ == "__main__":
    main(*sys.argv[1:])
