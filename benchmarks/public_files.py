"""Read every file under a folder, list each refusal with its reason, and compare what opens with pymatgen and ASE.

Usage: public_files.py FOLDER
"""

import contextlib
import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import ase.io
import numpy as np
from pymatgen.core import Structure

from made.crystals import Crystal
from made.errors import MadeError
from made.io.reading import files_under, read_all

SAME_PLACE = 0.1  # Å


def other_readings(path: Path) -> Iterator[Crystal]:
    for read in (Structure.from_file, lambda file: ase.io.read(file, 0), ase.io.read):
        with contextlib.suppress(Exception):
            yield Crystal.of(read(path))


def agree(ours: Crystal, theirs: Crystal) -> bool:
    """Whether both have one cell, with each element's atoms in the same places."""
    if ours.amounts != theirs.amounts or not np.allclose(
        ours.cell @ ours.cell.T, theirs.cell @ theirs.cell.T, atol=0.01
    ):
        return False
    for element, site in zip(ours.numbers, ours.fractions, strict=True):
        offsets = theirs.fractions[theirs.numbers == element] - site
        if np.linalg.norm((offsets - offsets.round()) @ ours.cell, axis=1).min() > SAME_PLACE:
            return False
    return True


def verdict(path: Path) -> tuple[str, str]:
    try:
        found = read_all(path)
    except MadeError as error:
        return "refused", " ".join(str(error).partition(f"{path}. ")[2].replace(f"{path.name}: ", "").split())
    others = []
    for other in other_readings(path):
        if any(agree(crystal, other) for crystal in found.crystals):
            return "confirmed", "; ".join(found.problems)
        others.append(other.formula)
    if others:
        return (
            "disputed",
            f"read as {found.crystals[0].formula}; pymatgen or ASE give {', '.join(dict.fromkeys(others))}",
        )
    return "unconfirmed", f"read as {found.crystals[0].formula}; pymatgen and ASE cannot read it"


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    counts: Counter[str] = Counter()
    for path in files_under(folder):
        outcome, reason = verdict(path)
        counts[outcome] += 1
        if reason:
            print(f"{outcome}\t{path.relative_to(folder)}\t{reason}", flush=True)
    print(f"{counts.total()} files in {time.perf_counter() - start:.0f} s:", dict(counts))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
