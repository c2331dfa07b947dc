"""Writes made/maskgxt/wyckoff.json from pyxtal's copy of the International Tables. Needs the pyxtal extra."""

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


if __name__ == "__main__":
    rows = [json.dumps(pure_translations(number), separators=(",", ":")) for number in range(1, 231)]
    (Path(__file__).parents[1] / "made/maskgxt/wyckoff.json").write_text("[\n" + ",\n".join(rows) + "\n]\n")
