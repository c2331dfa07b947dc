"""A grid over settings: each combination is a variant with a readable label."""

import itertools
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from made._utils import digest
from made.errors import MadeError

MAX_VARIANTS = 1000
FIXED_KEYS = {"out", "grid", "workers", "launcher", "episodes", "callbacks"}

Axes = dict[tuple[str, ...], list[Any]]


class Variant(NamedTuple):
    label: str
    changes: list[tuple[list[str], Any]]


def axes_of(grid: object, path: tuple[str, ...] = ()) -> Axes:
    """Keys may be nested, dotted, or both."""
    if isinstance(grid, Mapping):
        inner = (axes_of(values, (*path, *str(key).split("."))) for key, values in grid.items())
        return {keys: values for axes in inner for keys, values in axes.items()}
    if not path or not isinstance(grid, list) or not grid:
        raise MadeError(f"{'.'.join(['grid', *path])} needs keys with lists, as in grid.tolerance=[0.1,0.01].")
    if path[0] in FIXED_KEYS or (path[0] == "policies" and len(path) < 3):
        raise MadeError(
            f"{'.'.join(path)} cannot be in the grid. Give it outside; a policy's keys are policies.NAME.KEY."
        )
    return {path: grid}


def variants(axes: Axes) -> list[Variant]:
    if (count := math.prod(map(len, axes.values()))) > MAX_VARIANTS:
        raise MadeError(f"The grid has {count:,} variants, and the limit is {MAX_VARIANTS:,}. Make it smaller.")
    lasts = [keys[-1] for keys in axes]
    names = [keys[-1] if lasts.count(keys[-1]) == 1 else ".".join(keys) for keys in axes]
    found = [
        Variant(
            ", ".join(f"{name}={as_text(value)}" for name, value in zip(names, values, strict=True)),
            list(zip(map(list, axes), values, strict=True)),
        )
        for values in itertools.product(*axes.values())
    ]
    if len({variant.label for variant in found}) < len(found):
        raise MadeError("Two variants of the grid would have one label. List each value once, under its own name.")
    return found


def folder_name(label: str) -> str:
    plain = label.replace(", ", ",")
    safe = re.sub(r"[^\w=,.+-]", "_", plain)[:100]
    return safe if safe == plain else f"{safe}-{digest(label)[:6]}"


def as_text(value: object) -> str:
    if isinstance(value, Mapping):
        return "+".join(as_text(item) if key == "type" else f"{key}={as_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return "+".join(map(as_text, value)) or "none"
    return Path(value).name if isinstance(value, str) and value.startswith(("/", "./", "~")) else str(value)
