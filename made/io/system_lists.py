"""Lists of chemical systems: as users type and save them, and sampled afresh as the paper does."""

import contextlib
import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pymatgen.core import Element

from made._utils import existing_path, read_text, read_yaml
from made.config import catalog
from made.crystals import MAX_ELEMENTS, SEPARATORS, System, parse_system
from made.errors import MadeError

_HEADINGS = {"system", "systems", "chemsys", "chemical system", "chemical_system", "elements"}
_ELEMENT_HEADING = re.compile(r"(element|elem|el|species|component|metal)[ _-]?([0-9]+|[a-h])")
MAX_TITLE_LINES = 10
_NOT_SAMPLED = {"Tc", "Pm", "Yb"}


def parse_systems(systems: object) -> list[System]:
    """From one system, a list of them, a task's name, or a YAML, JSON or text file. Repeats are dropped."""
    if isinstance(systems, str | Path) and _is_file_name(str(systems)):
        path = existing_path(systems, "list of systems")
        try:
            return _parse_list(_read(path))
        except MadeError as error:
            raise MadeError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    if systems in catalog.names("task"):
        task = catalog.load("task", systems)
        return parse_systems(task.get("systems") or task["task"])
    return _parse_list(_split(systems) if isinstance(systems, str) else systems)


def _is_file_name(text: str) -> bool:
    return bool(re.search(r"\.\w+$", text)) or Path(text[:255]).is_file()


def _parse_list(systems: object) -> list[System]:
    if not isinstance(systems, list | tuple) or not systems:
        raise MadeError("`systems` needs a list with at least one system, such as [Li-Fe-O].")
    if all(map(_is_symbol, systems)):
        systems = [systems]  # [Li, Fe, O] is one system
    return list(dict.fromkeys(map(parse_system, systems)))


def _is_symbol(item: object) -> bool:
    return isinstance(item, str) and len(item.strip()) <= 2


def _split(line: str) -> list[str]:
    """'Li-Fe-O, Mg-Sn' is two systems; 'Li, Fe, O' is one."""
    for separator in (r"[,;\t]", r"\s"):
        parts = [part.strip() for part in re.split(separator, line) if part.strip()]
        if len(parts) > 1 and all(len(list(filter(None, re.split(SEPARATORS, part)))) > 1 for part in parts):
            return parts
    return [line]


def _read(path: Path) -> object:
    if catalog.is_yaml_path(path):
        content = read_yaml(path)
        if isinstance(content, str):
            raise MadeError(f"it holds no list, but text that starts {content[:40]!r}. A comment starts with #.")
        if isinstance(content, dict) and content and "systems" not in content:
            raise MadeError(f"it has no key `systems`; its first key is {str(next(iter(content)))[:40]!r}.")
        return content.get("systems") if isinstance(content, dict) else content
    numbered = enumerate(read_text(path).split("\n"), start=1)
    lines = {
        n: line
        for n, line in numbered
        if line.strip(" \t,;") and not line.lstrip(' "').startswith(("#", "sep=", "```"))
    }
    systems: list[System] = []
    for number, entry in (_table_entries(lines) or lines).items():
        if text := re.sub(r"#.*|[\"'“”‘’\[\]]", "", entry).strip(" \t,;"):
            try:
                systems += map(parse_system, _split(text))
            except MadeError as error:
                raise MadeError(f"{path}, line {number}: {error}") from None
    return systems


def _table_entries(lines: dict[int, str]) -> dict[int, str]:
    """Each row's system by line number, if a heading names its column, or a column for each element."""
    for start, line in list(lines.items())[:MAX_TITLE_LINES]:
        delimiter = max(",;\t|", key=line.count)
        headings = [cell.strip(" :").lower() for cell in next(csv.reader([line], delimiter=delimiter))]
        columns = [index for index, heading in enumerate(headings) if heading in _HEADINGS][:1]
        columns = columns or [index for index, heading in enumerate(headings) if _ELEMENT_HEADING.fullmatch(heading)]
        if not columns:
            if _is_system(line):
                return {}
            continue
        below = {number: text for number, text in lines.items() if number > start and text != line}
        if len(headings) == 1:
            return below or {start: ""}
        rows = csv.reader(below.values(), delimiter=delimiter, skipinitialspace=True)
        entries = (_entry(row, headings, columns, list(below)[rows.line_num - 1]) for row in rows)
        return dict(entries) or {start: ""}
    return {}


def _entry(row: list[str], headings: list[str], columns: list[int], number: int) -> tuple[int, str]:
    if any(cell.strip() for cell in row[max(index for index, name in enumerate(headings) if name) + 1 :]):
        raise MadeError(f"line {number} has more cells than there are headings. Put quotes round a cell with a comma.")
    if not (text := " ".join(row[column].strip() for column in columns if column < len(row)).strip()):
        raise MadeError(f"line {number} has nothing under `{headings[columns[0]]}`. Fill in its cells, or remove it.")
    filled = [column < len(row) and bool(row[column].strip()) for column in columns]
    if filled != sorted(filled, reverse=True):  # only the last columns may be empty, as for a binary among ternaries
        empty = headings[columns[filled.index(False)]]
        raise MadeError(f"line {number} has nothing under `{empty}`. Fill it in, or move the next elements left.")
    if len(columns) > 1 and len(row) < len(headings) and columns != list(range(len(headings))):
        raise MadeError(f"line {number} has fewer cells than there are headings. Fill in its cells, or remove it.")
    return number, text


def _is_system(line: str) -> bool:
    with contextlib.suppress(MadeError):
        return bool([parse_system(part) for part in _split(line.partition("#")[0].strip(" \t,;\"'"))])
    return False


def paper_metals() -> list[str]:
    """The 58 metals up to bismuth that the paper draws from."""
    elements = map(Element.from_Z, range(1, Element.Bi.Z + 1))
    return [element.symbol for element in elements if element.is_metal and element.symbol not in _NOT_SAMPLED]


def shuffled_systems(elements: list[str], size: int, seed: int) -> Iterator[System]:
    """Every system of `size` of the elements once, in random order, without listing them all first."""
    if not 2 <= size <= min(MAX_ELEMENTS, len(elements)):
        raise MadeError(f"A system's size must be 2 to {min(MAX_ELEMENTS, len(elements))}, not {size}.")
    rng = np.random.default_rng(seed)
    total = math.comb(len(elements), size)
    seen: set[System] = set()
    while len(seen) < total:
        system = tuple(sorted(rng.choice(elements, size, replace=False).tolist()))
        if system not in seen:
            seen.add(system)
            yield system
