"""Parsers for structure files. Each splits a file into items, so that one bad item does not lose the others."""

import csv
import io
import json
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ase.data import atomic_numbers
from pymatgen.core import Composition, Structure

from made._utils import decode
from made.crystals import (
    MAX_ATOMS_PER_CELL,
    Crystal,
    InvalidStructure,
    cell_from_parameters,
    check_cell,
    check_occupancy,
)
from made.errors import MadeError

FORMATS = "CIF, POSCAR, extxyz, pymatgen JSON, CSV with a `cif` column, ASE databases and ASE trajectories"


class Item(NamedTuple):
    name: str  # within the file; may be empty
    parse: Callable[[], Crystal]  # the work that is still to do
    split: str = ""  # the part of a data set that the file says it belongs to


class IsotopeNote(UserWarning):
    """Deuterium or tritium was read as hydrogen."""


def items(name: str, data: bytes) -> Iterator[Item]:
    """The format is told from the content: extensions are too often missing or wrong."""
    if data.startswith(b"SQLite format 3"):
        return _ase_file(data, "db")
    if data.startswith(b"- of Ulm"):
        return _ase_file(data, "traj")
    text = decode(data)
    if not text.strip():
        raise MadeError("the file is empty")
    head = text[:4000]
    if header := re.match(r'(?i)(?:[^\n]*([,;\t]))?"?cif"?(?:([,;\t])[^\n]*)?\n', head):
        return _table(text, header[1] or header[2] or ",")
    if name.lower().endswith(".cif") or (re.search(r"(?im)^\s*data_", text[:200_000]) and "_cell_length_a" in text):
        return _cif(text)
    if _has_lattice_rows(head):
        return iter([Item("", partial(_poscar, text))])
    if head.lstrip().startswith(("{", "[")):
        return _json(text)
    if re.match(r"\s*\d+[ \t]*\n", head):
        return _extxyz(text)
    raise MadeError(f"it is not a structure file, or is damaged; the formats read are {FORMATS}")


def _has_lattice_rows(head: str) -> bool:
    """Lines 3 to 5 of a POSCAR are three numbers each."""
    rows = [re.split("[!#]", line)[0].split() for line in head.split("\n")[2:5]]
    return list(map(len, rows)) == [3, 3, 3] and all(re.fullmatch(r"[-+.\deE]+", word) for row in rows for word in row)


def _element_number(label: str) -> int:
    """'Mg2+', 'Ti_sv/1a2b', 'FE' and '26' all name elements."""
    if label.isdigit():
        return int(label)
    symbol = re.split(r"[^A-Za-z]", label)[0].capitalize()
    if symbol in {"D", "T"}:
        warnings.warn(f"{symbol} was read as H", IsotopeNote, stacklevel=1)
        return 1
    if not atomic_numbers.get(symbol):
        raise InvalidStructure(f"{label!r} is not a chemical element")
    return atomic_numbers[symbol]


def _of_pymatgen(structure: Any) -> Crystal:
    crystal = Crystal.of(structure)
    for species in structure.composition:
        _element_number(getattr(species, "element", species).name)  # notes isotopes
    return crystal


def _cif(text: str) -> Iterator[Item]:
    blocks = [block for block in re.split(r"(?im)^[ \t]*data_", text)[1:] if "_cell_length_a" in block.lower()]
    if not blocks:
        raise MadeError("it has no data_ block with a cell")
    for block in blocks:
        name = block.partition("\n")[0].strip() if len(blocks) > 1 else ""
        yield Item(name, partial(_cif_block, f"data_{block}\n"))


def _table(text: str, delimiter: str) -> Iterator[Item]:
    """One CIF a row, as MP-20 and its relatives are published."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    rows = csv.reader(io.StringIO(text), delimiter=delimiter)
    columns = [heading.strip().lower() for heading in next(rows)]
    for row in filter(any, rows):
        fields = dict(zip(columns, row, strict=False))
        name = fields.get("material_id") or fields.get("id", "")
        yield Item(name, partial(_cif_cell, fields.get("cif", "")), fields.get("split", ""))


def _cif_cell(text: str) -> Crystal:
    return next(_cif(text)).parse()


def _cif_block(text: str) -> Crystal:
    from pymatgen.io.cif import CifParser, str2float

    parser = CifParser.from_str(text, check_cif=False)
    fields = next(iter(parser.as_dict().values()))
    keys = [f"_cell_length_{axis}" for axis in "abc"] + [f"_cell_angle_{angle}" for angle in ("alpha", "beta", "gamma")]
    if all(key in fields for key in keys):
        check_cell(cell_from_parameters([str2float(fields[key]) for key in keys]))  # a flat cell hangs the parser
    if len(fields.get("_atom_site_fract_x", ())) > MAX_ATOMS_PER_CELL:
        raise InvalidStructure(f"it lists more than {MAX_ATOMS_PER_CELL} atoms, the limit for a cell")
    crystal = _of_pymatgen(parser.parse_structures(primitive=False, on_error="raise")[0])
    for label in fields.get("_atom_site_type_symbol") or fields.get("_atom_site_label", ()):
        if re.match(r"[DT](?![A-Za-z])", label) and 1 in crystal.numbers:
            _element_number(label)  # notes the isotope, which the parser has dropped
    _check_stated_formula(fields.get("_chemical_formula_sum", ""), crystal)
    return crystal


def _check_stated_formula(stated: str, crystal: Crystal) -> None:
    try:
        expected = Composition(re.sub(r"\b[DT](?![a-z])", "H", stated)).fractional_composition
    except Exception:
        return  # '?' and other non-formulas state nothing
    if expected and not expected.almost_equals(Composition(crystal.amounts).fractional_composition, 0, 0.005):
        raise InvalidStructure(
            f"its stated formula is {stated} but its sites make {crystal.formula}; "
            "add the missing sites, or correct _chemical_formula_sum"
        )


def _poscar(text: str) -> Crystal:
    from pymatgen.io.vasp.inputs import Poscar

    if text.count("configuration=") > 1:
        raise InvalidStructure("it is an XDATCAR with several frames; convert it to extxyz")
    lines = text.split("\n")
    species, counts = (re.split("[!#]", line)[0].split() for line in [*lines, "", ""][5:7])
    if not species or species[0].isdigit():
        raise InvalidStructure("it has no species line; add the element symbols above the counts, as line 6")
    if len(counts) != len(species) or not all(count.isdigit() for count in counts):
        raise InvalidStructure("line 7 must give one atom count for each element on line 6")
    atoms = sum(map(int, counts))
    if atoms > MAX_ATOMS_PER_CELL:
        raise InvalidStructure(f"it has {atoms} atoms; a cell holds 1 to {MAX_ATOMS_PER_CELL}")
    numbers = np.repeat([_element_number(label) for label in species], list(map(int, counts)))
    body = [line for line in lines[7:] if line.strip()]
    if len(body) < atoms + 1 + (bool(body) and body[0].lstrip()[0] in "sS"):
        raise InvalidStructure(f"it is cut short: line 7 promises {atoms} atoms")
    # The elements are known by now, so pymatgen gets a stand-in and never has to guess.
    structure = Poscar.from_str(
        "\n".join(["title", *lines[1:5], "H", str(atoms), *body]), read_velocities=False
    ).structure
    return Crystal(numbers, structure.lattice.matrix, structure.frac_coords)


def _extxyz(text: str) -> Iterator[Item]:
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
    found = re.search(rf'(?:^|\s)(?:{keys})="?([^\s"]+)', comment)
    return found[1] if found else ""


def _extxyz_frame(count: int, frame: list[str]) -> Crystal:
    from ase.io.extxyz import read_extxyz

    if (rows := sum(bool(row.strip()) for row in frame[1:])) < count:
        raise InvalidStructure(f"it is cut short: {count} atoms were promised and {rows} follow")
    atoms = next(read_extxyz(io.StringIO("\n".join([str(count), *frame])), 0, properties_parser=_extxyz_comment))
    if "label" in atoms.arrays:
        atoms.numbers = [_element_number(label) for label in atoms.arrays["label"]]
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


def _json(text: str) -> Iterator[Item]:
    """Structures wherever they sit: alone, in lists, in mappings, in entries, or one document a line."""
    decoder = json.JSONDecoder()
    at = 0
    text = text.strip()
    while at < len(text):
        document, at = decoder.raw_decode(text, at)
        while at < len(text) and text[at].isspace():
            at += 1
        if isinstance(document, dict) and {"ids", "nextid"} <= document.keys():
            yield from _ase_file(text.encode(), "json")
        else:
            yield from _structures_within(document, "")


def _structures_within(value: Any, name: str) -> Iterator[Item]:
    if isinstance(value, dict) and "sites" in value:
        yield Item(name, partial(structure_dict, value))
    elif isinstance(value, dict):
        own = value.get("material_id") or value.get("entry_id") or name
        for key, item in value.items():
            yield from _structures_within(item, own if key == "structure" and isinstance(own, str) else key)
    elif isinstance(value, list):
        for item in value:
            yield from _structures_within(item, "")


def structure_dict(value: dict[str, Any]) -> Crystal:
    """Only geometry is handed on: pymatgen would import and build whatever class a stored property names."""
    if "lattice" not in value:
        raise InvalidStructure("it is a molecule, with no lattice")
    sites = [{"species": site["species"], "abc": site["abc"]} for site in value["sites"]]
    lattice = {key: item for key, item in value["lattice"].items() if not key.startswith("@")}
    return _of_pymatgen(Structure.from_dict({"lattice": lattice, "sites": sites}))


def _ase_file(data: bytes, kind: str) -> Iterator[Item]:
    import ase.io

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"copy.{kind}")  # the readers want a file, and the original may be compressed
        path.write_bytes(data)
        for atoms in ase.io.iread(path, ":", format=kind, do_not_split_by_at_sign=True):
            yield Item("", partial(Crystal.of, atoms))
