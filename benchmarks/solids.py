"""The share of Materials Project's stable entries that count as solids, and the time that the test takes.

python benchmarks/solids.py FILE.extxyz.gz ...

An entry is taken if its `e_above_hull` is 0. A file without that field, such as one of the elements, is taken whole.
"""

import argparse
import gzip
import re
import time

from common import print_hardware

from made.crystals import why_not_solid
from made.io import Listing, open_library

ON_HULL = 1e-6  # eV/atom


def stable_entries(path: str) -> list[Listing]:
    library = open_library(path)
    with gzip.open(path, "rt") as lines:
        fields = [re.search(r"e_above_hull=(\S+)", line) for line in lines if "Lattice=" in line]
    assert len(fields) == len(library), f"{path} has entries that cannot be read"
    if not any(fields):
        return [library[index] for index in range(len(library))]
    return [library[index] for index, field in enumerate(fields) if field and float(field[1]) <= ON_HULL]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    entries = [entry for path in parser.parse_args().files for entry in stable_entries(path)]
    print_hardware()
    why_not_solid(entries[0].crystal)  # compiles
    started = time.process_time()
    reasons = [why_not_solid(entry.crystal) for entry in entries]
    microseconds = 1e6 * (time.process_time() - started) / len(entries)
    for entry, reason in zip(entries, reasons, strict=True):
        if reason:
            print(f"{entry.label}, {entry.crystal.formula}, {entry.crystal.volume_per_atom:.0f} Å³/atom: {reason}")
    passed = reasons.count("")
    print(f"{passed:,} of {len(entries):,} pass ({passed / len(entries):.2%}), in {microseconds:.0f} µs each.")


if __name__ == "__main__":
    main()
