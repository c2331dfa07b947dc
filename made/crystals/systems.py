"""Chemical systems: the sets of elements that episodes explore."""

import re
from collections.abc import Iterable

from ase.data import atomic_numbers, chemical_symbols

from made.errors import MadeError, unknown_name

MAX_ELEMENTS = 12
SEPARATORS = r"[\s,;+/_\-‐-―−]+"  # with the dashes that word processors put in

System = tuple[str, ...]


def parse_element(symbol: object, where: str) -> str:
    if isinstance(symbol, bool):
        raise MadeError(f"An element in {where} was read as {symbol}. Quote it in the YAML, as in 'No'.")
    name = str(symbol).strip().capitalize()
    if not atomic_numbers.get(name):
        raise unknown_name("element", symbol, chemical_symbols[1:], f"It is in {where}.")
    return name


def parse_system(system: object) -> System:
    """'Li-Fe-O', 'li fe o', 'LiFeO' or a list of symbols, as the symbols in alphabetical order."""
    if isinstance(system, str):
        parts: list[object] = list(filter(None, re.split(SEPARATORS, system)))
        if len(parts) == 1 and re.fullmatch(r"([A-Z][a-z]?){2,}", system) and not system.isupper():
            parts = re.findall(r"[A-Z][a-z]?", system)
    elif isinstance(system, Iterable):
        parts = list(system)
    else:
        raise MadeError(f"{system!r} is not a chemical system. Write one like Li-Fe-O.")
    elements = [parse_element(part, f"the system {system!r}") for part in parts]
    if len(set(elements)) < len(elements):
        raise MadeError(f"The system {system!r} names an element twice. List each once.")
    if not 2 <= len(elements) <= MAX_ELEMENTS:
        raise MadeError(
            f"The system {system!r} has {len(elements)} element(s); it needs 2 to {MAX_ELEMENTS}, as in Li-Fe-O."
        )
    return tuple(sorted(elements))


def system_name(elements: Iterable[str]) -> str:
    return "-".join(elements)
