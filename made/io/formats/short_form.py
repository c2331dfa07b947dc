"""A crystal as its formula, space group and Wyckoff sites: `SrTiO3 Pm-3m a=3.9; Sr 1a; Ti 1b; O 3c`.

wyckoff_sites.json has the first coordinates of each Wyckoff position, by letter. These are facts of the International
Tables, taken from pyxtal by benchmarks/tabulate_wyckoff.py.
"""

import functools
import itertools
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from pymatgen.core import Composition, SymmOp

from made.crystals import Crystal, InvalidStructure, cell_from_parameters, dense_volume, parse_formula, symmetry
from made.io.formats import space_groups, unit_cell
from made.io.formats.items import element_number, number

EXAMPLE = "SrTiO3 Pm-3m a=3.9; Sr 1a; Ti 1b; O 3c"
LETTERS = "abcdefghijklmnopqrstuvwxyzA"
CELL_KEYS = ("a", "b", "c", "alpha", "beta", "gamma")
MAX_SITES = 200
NEIGHBOURING_CELLS = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
USUAL_VOLUME_RATIO = 1.2  # to the volume of an unusually dense crystal
UNSCALED_LENGTH = 10.0  # Å, until a cell with no lengths is given its volume
# Each crystal system's a, b, c, alpha, beta and gamma: the key that gives it, or its fixed value.
CELLS: dict[str, tuple[str | int, ...]] = {
    "triclinic": CELL_KEYS,
    "monoclinic": ("a", "b", "c", 90, "beta", 90),
    "orthorhombic": ("a", "b", "c", 90, 90, 90),
    "tetragonal": ("a", "a", "c", 90, 90, 90),
    "trigonal": ("a", "a", "c", 90, 90, 120),
    "hexagonal": ("a", "a", "c", 90, 90, 120),
    "cubic": ("a", "a", "a", 90, 90, 90),
}


def read(text: str) -> Crystal:
    """The primitive cell."""
    heading, *rows = filter(None, (row.replace(",", " ").strip() for row in re.split(r"[;\n]", text)))
    while rows and re.match(r"\w+\s*=", rows[0]):  # the cell, on a line of its own
        heading += f" {rows.pop(0)}"
    words, parameters = _words_and_values(heading, CELL_KEYS)
    if len(words) < 2 or not 0 < len(rows) <= MAX_SITES:
        raise InvalidStructure(f"it is not CIF, POSCAR, or a formula, space group and sites as in `{EXAMPLE}`")
    formula = parse_formula(words[0])
    group = _group(" ".join(words[1:]))
    operations = space_groups.symmetry_of(group)
    cell = _cell(group, parameters)
    elements, places, letters = zip(*(_site(row, group, operations) for row in rows), strict=True)
    crystal, found = unit_cell.expand(Crystal(np.array(elements), cell, np.array(places)), operations)
    for row, letter, place, count in zip(rows, letters, places, found, strict=True):
        if letter:
            _check_letter(row, letter, place, count, _forms(group), operations)
    if Composition(crystal.amounts).fractional_composition != Composition(formula).fractional_composition:
        raise InvalidStructure(f"its sites give {crystal.formula}, not {words[0]}; change the sites or the formula")
    if not parameters.keys() & set("abc"):
        if not (volume := USUAL_VOLUME_RATIO * dense_volume(crystal.numbers) / len(crystal)):
            raise InvalidStructure("no usual volume is known for its elements; give the cell's lengths, as a=4.2")
        scale = (volume / crystal.volume_per_atom) ** (1 / 3)
        crystal = Crystal(crystal.numbers, scale * crystal.cell, crystal.fractions)
    return symmetry.primitive(crystal)


def _words_and_values(row: str, keys: tuple[str, ...]) -> tuple[list[str], dict[str, float]]:
    pairs = [word.partition("=") for word in re.sub(r"\s*=\s*", "=", row).split()]
    values = {key: number(value, key) for key, equals, value in pairs if equals and key in keys}
    if len(values) < sum(bool(equals) for _, equals, _ in pairs):
        raise InvalidStructure(f"`{row[:60]}` may give each of {', '.join(keys)} once, and nothing else")
    return [word for word, equals, _ in pairs if not equals], values


def _group(name: str) -> Any:
    is_number = name.isdecimal() and len(name) <= 3
    if not (settings := space_groups.by_number(int(name)) if is_number else space_groups.by_symbol(name)):
        raise InvalidStructure(f"{name[:30]!r} is not a space group; give its number, or a symbol such as P63/mmc")
    if standard := [each for each in settings if each.is_reference_setting()]:
        return standard[0]
    (usual,) = (each for each in space_groups.by_number(settings[0].number) if each.is_reference_setting())
    raise InvalidStructure(f"{name} is not the standard setting; write the crystal in {usual.xhm()}, or as a CIF")


def _cell(group: Any, given: dict[str, float]) -> np.ndarray:
    rule = CELLS[group.crystal_system_str()]
    if not given.keys() & set("abc"):
        given = given | {key: UNSCALED_LENGTH for key in rule[:3] if isinstance(key, str)}
    if missing := [key for key in dict.fromkeys(rule) if isinstance(key, str) and key not in given]:
        raise InvalidStructure(f"a {group.crystal_system_str()} cell needs {'=, '.join(missing)}= too")
    parameters = [given[each] if isinstance(each, str) else each for each in rule]
    for key, value in zip(CELL_KEYS, parameters, strict=True):
        if not np.isclose(given.get(key, value), value, rtol=1e-3):
            raise InvalidStructure(f"{key}={given[key]:g} does not fit {group.xhm()}, where it would be {value:g}")
    return cell_from_parameters(parameters)


def _site(row: str, group: Any, operations: unit_cell.Operations) -> tuple[int, np.ndarray, str]:
    """Its element, its coordinates, and its letter if it has one."""
    words, free = _words_and_values(row, ("x", "y", "z"))
    label = re.fullmatch(r"(\d{0,3})([a-zA])", words[1]) if len(words) > 1 else None
    coordinates = [number(word, "a coordinate") for word in words[2 if label else 1 :]]
    if not (len(coordinates) == 3 and not free) and not (label and not coordinates):
        raise InvalidStructure(f"`{row[:60]}` is not a site; write `O 3c`, `O 4f x=0.3` or `O 4f 0.3 0.3 0`")
    if not label:
        return element_number(words[0]), np.array(coordinates), ""
    forms = _forms(group)
    form = forms.get(label[2])
    if not form or label[1] not in ("", str(_multiplicity(form, operations))):
        choices = ", ".join(f"{_multiplicity(each, operations)}{letter} ({each})" for letter, each in forms.items())
        raise InvalidStructure(f"{group.xhm()} has no position {label[0]}; it has {choices}")
    if not coordinates and free.keys() != set(form) & set("xyz"):
        wanted = " ".join(f"{key}=" for key in "xyz" if key in form) or "no coordinate"
        raise InvalidStructure(f"{label[0]} of {group.xhm()} is ({form}), so `{row[:60]}` needs {wanted}")
    place = np.array(coordinates) if coordinates else _place(form, [free.get(key, 0.0) for key in "xyz"])
    return element_number(words[0]), place, label[2]


def _check_letter(
    row: str, letter: str, place: np.ndarray, count: int, forms: dict[str, str], operations: unit_cell.Operations
) -> None:
    """`count` is the number of atoms that the coordinates give."""
    remedy = "change its coordinates or its letter"
    if count != (wanted := _multiplicity(forms[letter], operations)):
        raise InvalidStructure(f"`{row}` gives {count} atoms, not {wanted}; {remedy}")
    images = (operations.images(place)[:, None] + NEIGHBOURING_CELLS).reshape(-1, 3)

    def distance(other: str) -> float:
        """From the position's point, line or plane to the nearest image, in fractional coordinates."""
        form = SymmOp.from_xyz_str(forms[other])
        across = np.eye(3) - form.rotation_matrix @ np.linalg.pinv(form.rotation_matrix)
        return round(np.linalg.norm((images - form.translation_vector) @ across, axis=1).min(), 6)

    if distance(letter):  # they may be rounded, as 0.33 is
        alike = [other for other in forms if _multiplicity(forms[other], operations) == count]
        if (nearest := min([letter, *alike], key=distance)) != letter:
            raise InvalidStructure(f"`{row}` has the coordinates of {count}{nearest}, not {count}{letter}; {remedy}")


def _forms(group: Any) -> dict[str, str]:
    """The first coordinates of each position, by letter."""
    return dict(zip(LETTERS, _table()[group.number - 1], strict=False))


def _place(form: str, values: Any) -> np.ndarray:
    return SymmOp.from_xyz_str(form).operate(values)


def _multiplicity(form: str, operations: unit_cell.Operations) -> int:
    images = operations.images(_place(form, unit_cell.GENERAL_POSITION))
    return len(np.unique((images + 1e-6).round(4) % 1, axis=0))


@functools.cache
def _table() -> list[list[str]]:
    return json.loads(Path(__file__).with_name("wyckoff_sites.json").read_text())
