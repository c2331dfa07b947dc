"""Small notes that a generator puts on a structure, as `Atoms.info` or `Structure.properties`."""

import json
from collections.abc import Mapping
from typing import Any

from made._utils import notice_once, without_secrets
from made.crystals.crystal import Crystal
from made.errors import redacted

MAX_KEYS = 32
MAX_VALUE_BYTES = 256  # as JSON
MAX_KEY_LENGTH = 64


def with_metadata(structure: object) -> Crystal:
    """`Crystal.of(structure)`, with as much of the structure's metadata as a record can hold."""
    crystal = Crystal.of(structure)
    given = getattr(structure, "info", None) or getattr(structure, "properties", None)
    if not given or (crystal is structure and isinstance(given, _Checked)):
        return crystal
    return Crystal(crystal.numbers, crystal.cell, crystal.fractions, storable(given))


class _Checked(dict[str, Any]):
    """Metadata that `storable` has passed, so that a pool's candidates are not checked at every query."""


def storable(metadata: Mapping[Any, Any]) -> dict[str, Any]:
    kept = _Checked()
    for key, value in metadata.items():
        try:
            if len(kept) == MAX_KEYS or len(str(key)) > MAX_KEY_LENGTH:
                raise ValueError(f"a structure may have {MAX_KEYS} keys of up to {MAX_KEY_LENGTH} characters")
            text = json.dumps(without_secrets({str(key): value})[str(key)], default=_as_list)
            if len(text) > MAX_VALUE_BYTES:
                raise ValueError(f"it is over {MAX_VALUE_BYTES} bytes")
            kept[str(key)] = json.loads(redacted(text), parse_constant=lambda _: None)
        except (TypeError, ValueError, RecursionError) as error:
            notice_once(f"The metadata {str(key)[:MAX_KEY_LENGTH]!r} is not stored: {error}.")
    return kept


def _as_list(value: Any) -> Any:
    """NumPy's and torch's numbers and arrays."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} is not a number, a text or a list of those")
    return value.tolist()
