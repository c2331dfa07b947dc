"""The element on each site of a CIF, from its type symbol or else from its label."""

import re

import numpy as np
from ase.data import chemical_symbols

from made.crystals import InvalidStructure
from made.io.formats.cif_checks import Tags, stated_formula
from made.io.formats.items import element_number

SYMBOLS = {*chemical_symbols[1:104], "D"}  # past lawrencium, Nh or Hs is surely something else
WITH_HYDROGEN = re.compile(r"(?i:wat|h2o)|O-?H|O[Ww]|NH")  # an atom whose name says that it carries hydrogen
OXYGEN_WITH_HYDROGEN = re.compile(r"(?i:wat|h2o|o-?h2?|ow)[\d+-]*")
GROUP = re.compile(r"(NO[23]|CO3|PO4)(\d?-)?|CN\d?-?")  # not nobelium, cobalt or polonium in capitals


def site_elements(tags: Tags, rows: np.ndarray) -> np.ndarray:
    """The atomic number of each of these rows of the site list."""
    blank = [""] * (rows.max() + 1)
    types = np.array(tags.get("_atom_site_type_symbol", blank))[rows].tolist()
    labels = np.array(tags.get("_atom_site_label", blank))[rows].tolist()
    expected = set(stated_formula(tags))
    is_all_capitals = "".join(labels).isupper()
    numbers = [
        _of_type(kind) if kind else _of_label(label, expected, is_all_capitals)
        for kind, label in zip(types, labels, strict=True)
    ]
    carriers = [name for kind, label in zip(types, labels, strict=True) if WITH_HYDROGEN.match(name := kind or label)]
    attached = set(tags.get("_atom_site_attached_hydrogens", ())) - {"", "0"}
    if attached or (carriers and 1 not in numbers):
        where = f"the site {carriers[0]}" if carriers else "_atom_site_attached_hydrogens"
        raise InvalidStructure(f"{where} implies hydrogen atoms that have no position; add their sites")
    return np.array(numbers)


def _of_type(kind: str) -> int:
    """From 'Fe', 'FE', 'Fe3+', 'Fe2' or 'Fe2+,spin=4'."""
    if re.search(r"\+\s*[\d.]+\s*[A-Z]|^0?\.\d", kind):  # as in '0.8Nb + 0.2Zr'
        raise InvalidStructure(f"a site is partly occupied ({kind}); choose an ordered cell")
    if OXYGEN_WITH_HYDROGEN.fullmatch(kind):
        return 8
    atom = re.fullmatch(r"([A-Za-z]{1,2})(?:[\d.+-]*|_.*|[\d.+-]*,spin=.*)", kind)
    if not atom or atom[1].capitalize() not in SYMBOLS | {"T"} or GROUP.fullmatch(kind):
        raise InvalidStructure(f"a site holds {kind!r}, which is not one element; list each of its atoms")
    return element_number(atom[1])


def _of_label(label: str, expected: set[str], is_all_capitals: bool) -> int:
    """'Ca1' is calcium, and 'OH1' oxygen. 'CA1' is calcium if every label is in capitals, or the formula says so."""
    if re.match(r"(?i)wat|h2o", label):
        return 8
    letters = re.split("[^A-Za-z]", label)[0]
    choices = [symbol for symbol in (letters[:2].capitalize(), letters[:1].upper()) if symbol in SYMBOLS]
    choices = [symbol for symbol in choices if symbol in expected] or choices
    if not choices:
        raise InvalidStructure(f"the label {label!r} names no element; add a column _atom_site_type_symbol")
    is_one_letter = letters[1:2].isupper() and not is_all_capitals and choices[-1] in {"C", "H", "N", "O"}
    return element_number(choices[-1 if is_one_letter else 0])
