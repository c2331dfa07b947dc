"""`key=value` arguments, in Hydra's override grammar."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from made.config import catalog
from made.errors import MadeError

_LIST_KEYS = {"systems", "policies", "known", "reference", "generators", "filters", "selectors", "require"}
_TEXT_KEYS = {"out", "path", "data", "replay"}  # `out=007` is a folder, not the number 7


def settings_from(words: Sequence[str]) -> dict[str, Any]:
    """A YAML file, if the first word names one, and then changes to it."""
    if not words or "=" in words[0]:
        return with_overrides({}, words)
    if not catalog.is_yaml_path(words[0]):
        raise MadeError(f"{words[0]!r} is neither a YAML file of settings nor of the form key=value.")
    return with_overrides(catalog.load("settings", words[0]), words[1:])


def with_overrides(values: Mapping[str, Any], arguments: Iterable[str]) -> dict[str, Any]:
    result = dict(values)
    for keys, value in map(parse_override, arguments):
        for key in reversed(keys[1:]):
            value = {key: value}
        result[keys[0]] = catalog.merged(result.get(keys[0]), value)
    return result


def parse_override(argument: str) -> tuple[list[str], Any]:
    """The key's path and its value. Hydra's `+` and `++` prefixes are accepted and not needed."""
    key, equals, text = argument.partition("=")
    keys = key.strip().lstrip("+").split(".")
    if not equals or not all(keys):
        raise MadeError(f"{argument!r} is not of the form key=value. Quote an argument that has spaces or brackets.")
    is_plain = not re.match(r"\s*['\"\[{]", text)
    if is_plain and keys[-1] in _TEXT_KEYS:
        return keys, text
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        if is_plain:
            return keys, text  # a path with characters that the grammar would want quoted
        raise MadeError(
            f"Cannot read the value in {argument!r}. Write a list as [a,b] and a mapping as {{a:1}}, "
            "and put quotes round an item that has unusual characters."
        ) from None
    if not override.is_sweep_override():
        return keys, override.value()
    if keys[-1] not in _LIST_KEYS:
        raise MadeError(f"{key} takes one value, not {text}. Run each with an `out` of its own.")
    return keys, parse_override(f"{key}=[{text}]")[1]
