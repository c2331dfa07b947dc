"""Writes MADE's two Wyckoff tables from pyxtal's copy of the International Tables. Needs the pyxtal extra."""

import json
import re
from fractions import Fraction
from pathlib import Path

from pyxtal.symmetry import Group


def pure_translations(number: int) -> list[tuple[list[float], str]]:
    """Each pure translation of the group's Euclidean normalizer, with the Wyckoff letters after it."""
    table = Group(number).get_alternatives()
    shifts = []
    for coset, letters in zip(table["Coset Representative"], table["Transformed WP"], strict=True):
        if found := re.fullmatch(r"x([+-][\d/]+)?,y([+-][\d/]+)?,z([+-][\d/]+)?", coset.replace(" ", "")):
            shift = [round(float(Fraction(part or 0) % 1), 4) for part in found.groups()]
            shifts.append((shift, "".join(letter if letter.islower() else "A" for letter in letters.split())))
    return shifts


def first_coordinates(number: int) -> list[str]:
    """Of each Wyckoff position, from the letter a on."""
    return [each.ops[0].as_xyz_str().replace(" ", "") for each in Group(number).Wyckoff_positions[::-1]]


if __name__ == "__main__":
    tables = {"models/maskgxt/wyckoff.json": pure_translations, "io/formats/wyckoff_sites.json": first_coordinates}
    for name, row_of in tables.items():
        rows = [json.dumps(row_of(number), separators=(",", ":")) for number in range(1, 231)]
        (Path(__file__).parents[1] / "made" / name).write_text("[\n" + ",\n".join(rows) + "\n]\n")
