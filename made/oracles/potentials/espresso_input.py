"""What goes into pw.x's input file. pw.x passes over much that it does not know, so that is refused here."""

import re
from collections.abc import Sequence
from typing import Any

from ase.data import atomic_numbers, chemical_symbols
from ase.io.espresso_namelist.namelist import Namelist

from made.crystals import parse_element
from made.errors import MadeError

Version = tuple[int, int]
Sections = dict[str, dict[str, Any]]

INPUT_DATA = "oracle.arguments.input_data"
SECTIONS = ("control", "system", "electrons", "ions", "cell")
SWITCHED_SECTIONS = {"fcp": "lfcp", "rism": "trism"}  # read only if this keyword is true
HUBBARD_CARD_SINCE = (7, 1)
BOHR_MAGNETONS_SINCE = (7, 3)  # from here, one starting magnetisation of ±1 changes the unit of them all
NEARLY_ONE = 0.999999
# Before the card, pw.x chose the shell: these are the ranges of elements that it knows.
_FIXED_RANGES = "H-H:1s C-O:2p Ti-Zn:3d As-As:4p Zr-Cd:4d Ce-Lu:4f Hf-Hg:5d Th-Lr:5f"
FIXED_SHELLS = {
    symbol: shell
    for first, last, shell in re.findall(r"(\w+)-(\w+):(\w+)", _FIXED_RANGES)
    for symbol in chemical_symbols[atomic_numbers[first] : atomic_numbers[last] + 1]
}
# These keywords go by the number of a species, which is another element from one structure to the next.
OUR_KEYS = {
    r"hubbard.*|lda_plus_u.*|u_projection_type": "Give U in oracle.arguments.hubbard, as in {Fe-3d: 4.0}.",
    r"starting_magnetization.*": "Give it in oracle.arguments.magnetisation, as in {Fe: 0.5}.",
}


def by_section(input_data: dict[str, Any]) -> Sections:
    """A keyword under its section wins over a bare one, which may be our default."""
    _refuse_our_keys(input_data, INPUT_DATA)
    nested = {name.lower(): Namelist(values) for name, values in input_data.items() if isinstance(values, dict)}
    bare = {key.lower(): value for key, value in input_data.items() if key.lower() not in nested}
    if misused := sorted(bare.keys() & {*SECTIONS, *SWITCHED_SECTIONS}):
        raise MadeError(f"{INPUT_DATA}.{misused[0]} is a section. Give it keywords, as in {{system: {{nbnd: 20}}}}.")
    sections = Namelist(bare)
    sections.to_nested("pw")
    if lost := sorted(bare.keys() - {key for values in sections.values() for key in values}):  # ASE drops them silently
        raise MadeError(
            f"{INPUT_DATA}.{lost[0]} is no keyword of pw.x that ASE knows. "
            f"Check it, or put it under its section, as in {{system: {{{lost[0]}: ...}}}}."
        )
    merged = {name: {**sections.get(name, {}), **nested.get(name, {})} for name in [*sections, *nested]}
    _refuse_unread(merged)
    return merged


def _refuse_our_keys(values: dict[str, Any], path: str) -> None:
    for key, value in values.items():
        for pattern, remedy in OUR_KEYS.items():
            if re.fullmatch(pattern, str(key).lower()):
                raise MadeError(f"{path}.{key} would be ignored, or applied to the wrong element. {remedy}")
        if isinstance(value, dict):
            _refuse_our_keys(value, f"{path}.{key}")


def _refuse_unread(sections: Sections) -> None:
    for name, keywords in sections.items():
        if not keywords or name in SECTIONS:
            continue
        if name not in SWITCHED_SECTIONS:
            raise MadeError(f"pw.x would ignore {INPUT_DATA}.{name}. Its sections are {', '.join(SECTIONS)}.")
        if sections["control"].get(SWITCHED_SECTIONS[name]) is not True:
            raise MadeError(
                f"pw.x would ignore {INPUT_DATA}.{name} ({', '.join(keywords)}). "
                f"Drop it, or set {INPUT_DATA}.control.{SWITCHED_SECTIONS[name]}=true."
            )


def starting_magnetisation(given: dict[str, float], version: Version) -> dict[str, float]:
    """The values that make this version start with these shares of the valence electrons polarised."""
    for symbol, share in given.items():
        if not abs(share) <= 1:
            raise MadeError(
                f"oracle.arguments.magnetisation.{symbol}={share} is not from -1 to 1. "
                "Divide a moment in Bohr magnetons by the pseudopotential's number of valence electrons."
            )
    if version < BOHR_MAGNETONS_SINCE:
        return given
    return {symbol: share * NEARLY_ONE if abs(share) == 1 else share for symbol, share in given.items()}


class Hubbard:
    """DFT+U in Dudarev's form, with one shell for each element."""

    def __init__(self, values: dict[str, float], projectors: str, version: Version) -> None:
        self._projectors = projectors
        self._has_card = version >= HUBBARD_CARD_SINCE
        self._shells: dict[str, tuple[str, float]] = {}  # U in eV
        for name, value in values.items():
            key = f"oracle.arguments.hubbard.{name}"
            if not (found := re.fullmatch(r"(\w+)-([1-7][spdf])", name)):
                raise MadeError(f"{key} names no shell. Write the element and its shell, as in {{Fe-3d: 4.0}}.")
            symbol = parse_element(found[1], "oracle.arguments.hubbard")
            if symbol in self._shells:
                raise MadeError(f"{key} is a second shell of {symbol}. Keep one.")
            if not self._has_card and FIXED_SHELLS.get(symbol) != found[2]:
                raise MadeError(f"{key} needs Quantum ESPRESSO 7.1 or later. Set oracle.arguments.command to one.")
            self._shells[symbol] = (found[2], value)

    def applies_to(self, symbols: Sequence[str]) -> bool:
        return bool(self._shells.keys() & set(symbols))

    def keywords(self, symbols: Sequence[str]) -> dict[str, Any]:
        """For the `system` section. ASE numbers the species in the order in which they first appear."""
        if self._has_card or not self.applies_to(symbols):
            return {}
        species = enumerate(dict.fromkeys(symbols), start=1)
        values = {f"hubbard_u({number})": self._shells[each][1] for number, each in species if each in self._shells}
        return {"lda_plus_u": True, "u_projection_type": self._projectors} | values

    def card(self, symbols: Sequence[str]) -> list[str]:
        """pw.x refuses a line for an element that the cell lacks."""
        if not self._has_card or not self.applies_to(symbols):
            return []
        lines = [f"U {symbol}-{shell} {value}" for symbol, (shell, value) in self._shells.items() if symbol in symbols]
        return [f"HUBBARD ({self._projectors})", *lines]
