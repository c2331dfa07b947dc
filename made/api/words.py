"""A call takes what its command takes: the command's words, and keys as keyword arguments."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from made.config.overrides import Change, changes_of, parse_override
from made.errors import MadeError


class Words(NamedTuple):
    name: str | None  # of a sweep, a size or a YAML file
    changes: list[str | Change]


def split(words: Sequence[object], keys: Mapping[str, Any]) -> Words:
    """A mapping among the words, such as Hydra's config, counts as its keys."""
    name = None
    changes: list[str | Change] = []
    for place, word in enumerate(words):
        if isinstance(word, Mapping):
            changes += changes_of(word)
        elif not isinstance(word, str | os.PathLike):
            raise MadeError(
                f"{word!r} is not a name, a file or key=value. Give it under its key, as in policies=[...]."
            )
        elif place == 0 and (isinstance(word, os.PathLike) or not re.search("=|^~[^/]*$", word)):
            name = os.fspath(word)
        else:
            changes.append(os.fspath(word))
    return Words(name, changes + list(changes_of(keys)))


def parsed(words: Sequence[object], keys: Mapping[str, Any]) -> tuple[str | None, list[Change]]:
    name, changes = split(words, keys)
    return name, [parse_override(each) if isinstance(each, str) else each for each in changes]
