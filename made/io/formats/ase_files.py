"""The formats that ASE reads: extended XYZ, and its own databases and trajectories."""

import io
import re
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from made.crystals import Crystal, InvalidStructure, check_occupancy
from made.errors import MadeError
from made.io.formats.items import Item, element_number


def items(data: bytes, kind: str) -> Iterator[Item]:
    import ase.db
    import ase.io

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"copy.{kind}")  # the readers want a file, and the original may be compressed
        path.write_bytes(data)
        if kind == "traj":
            frames = ((atoms, atoms.info) for atoms in ase.io.iread(path, ":", kind, do_not_split_by_at_sign=True))
        else:
            frames = ((row.toatoms(), row) for row in ase.db.connect(path).select())
        for atoms, keys in frames:
            yield Item("", partial(Crystal.of, atoms), str(keys.get("split", "")))


def extxyz_items(text: str) -> Iterator[Item]:
    lines = text.split("\n")
    at = 0
    while at < len(lines):
        count = lines[at].strip()
        if count and not count.isdigit():
            raise MadeError(f"line {at + 1} should be an atom count, but is {count[:40]!r}")
        if count:
            frame = lines[at + 1 : at + 2 + int(count)]
            name, split = (_comment_field(keys, "".join(frame[:1])) for keys in ("material_id|name|id", "split"))
            yield Item(name, partial(_extxyz_frame, int(count), frame), split)
            at += 1 + int(count)
        at += 1


def _comment_field(keys: str, comment: str) -> str:
    found = re.search(rf"""(?i)(?:^|\s)(?:{keys})\s*=\s*["']?([^\s"']+)""", comment)
    return found[1] if found else ""


def _extxyz_frame(count: int, frame: list[str]) -> Crystal:
    from ase.io.extxyz import read_extxyz

    if (rows := sum(bool(row.strip()) for row in frame[1:])) < count:
        raise InvalidStructure(f"it is cut short: {count} atoms were promised and {rows} follow")
    atoms = next(read_extxyz(io.StringIO("\n".join([str(count), *frame])), 0, properties_parser=_extxyz_comment))
    if "label" in atoms.arrays:
        atoms.numbers = [element_number(label) for label in atoms.arrays["label"]]
    for symbol, share in zip(atoms.symbols, atoms.arrays.get("occupancy", ()), strict=False):
        check_occupancy({symbol: share})
    return Crystal.of(atoms)


def _extxyz_comment(line: str) -> dict[str, Any]:
    """Keys in any case, and species as plain labels, since ASE refuses 'Mg2+' and 'D'."""
    from ase.io.extxyz import key_val_str_to_dict

    info = {key.lower(): value for key, value in key_val_str_to_dict(re.sub("(?i)lattice=", "Lattice=", line)).items()}
    if np.size(info.get("lattice", ())) != 9:
        raise InvalidStructure('it is not periodic in all three directions; it needs Lattice="..." and pbc="T T T"')
    columns = re.sub("(?i)(species|z):[SI]:1", "label:S:1", info.get("properties", "species:S:1:pos:R:3"), count=1)
    kept = {key: info[key.lower()] for key in ("Lattice", "pbc", "occupancy") if key.lower() in info}
    return kept | {"Properties": re.sub(r"\w\w+", lambda name: name[0].lower(), columns)}
