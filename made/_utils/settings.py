"""Typed settings, whose errors name the key and offer the near ones."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import pydantic

from made._utils.files import digest
from made.errors import MadeError, is_secret, keep_secret, redacted, unknown_name, words_of

MASK = "***"
_ABSENT = "(not set)"
# By the word before `key` or `token`: names that are surely a credential, and names that surely are not.
_CREDENTIALS = {"api", "access", "auth", "secret", "private", "license", "licence", "bearer"}
_ORDINARY = {"sort", "sorting", "rank", "order", "group", "cache", "index", "lookup", "energy", "score", "info", "data"}
_ORDINARY |= {"stop", "start", "end", "pad", "mask", "bos", "eos", "sep", "cls", "unk"}
_RANDOM_TEXT = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{16}")  # as in a key, and not in a word or a column's name


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Check `values`. `prefix` is how the user reaches them, as in 'oracle.'."""
        for key, value in values.items():
            if key not in cls.model_fields:
                raise unknown_key(key, cls.model_fields, prefix)
            if isinstance(value, bool) and cls.model_fields[key].annotation is not bool:
                raise MadeError(f"{prefix}{key}={value} is not valid: this key does not take true or false.")
        try:
            return cls.model_validate(dict(values))
        except pydantic.ValidationError as error:
            raise invalid_value(error, prefix) from None


def unknown_key(key: object, keys: Iterable[str], prefix: str = "") -> MadeError:
    return unknown_name("key", f"{prefix}{key}", (prefix + known for known in keys))


def invalid_value(error: pydantic.ValidationError, prefix: str) -> MadeError:
    first = error.errors()[0]
    if isinstance(cause := first.get("ctx", {}).get("error"), MadeError):
        return cause
    key = prefix + ".".join(map(str, first["loc"][:1]))
    if first["type"].startswith("missing"):
        return MadeError(f"{key} is missing. Give it a value.")
    problem = first["msg"].replace("Input", "it", 1).removeprefix("Value error, ")
    return MadeError(f"{key}={first['input']!r} is not valid: {problem}.")


def differences(before: Any, now: Any, prefix: str = "") -> Iterator[str]:
    """Each changed key in words. A value that was stored masked cannot be compared, and passes."""
    if isinstance(before, Mapping) and isinstance(now, Mapping):
        for key in {**before, **now}:
            yield from differences(before.get(key, _ABSENT), now.get(key, _ABSENT), f"{prefix}{key}.")
    elif _are_lists_of_mappings(before, now):
        for index, pair in enumerate(zip(before, now, strict=True)):
            yield from differences(*pair, f"{prefix}{index}.")
    elif before != now and not _is_masking(prefix.rstrip(".").rpartition(".")[2], before, now):
        yield f"{prefix.rstrip('.')} from {before} to {now}"


def _is_masking(name: str, before: Any, now: Any) -> bool:
    """An older record may have masked a value that is now kept, or kept one that is now masked."""
    return is_secret(name) and (before == MASK or (before is not _ABSENT and _masked(name, before) == now))


def _are_lists_of_mappings(before: Any, now: Any) -> bool:
    are_lists = isinstance(before, list) and isinstance(now, list)
    return are_lists and len(before) == len(now) and any(isinstance(item, Mapping) for item in before)


def without_secrets(value: Any) -> Any:
    """A copy fit for a record: anything under a key that sounds like a credential is masked.

    `describe` leaves those values out of every later message, too.
    """
    if isinstance(value, Mapping):
        return {key: _masked(str(key), item) for key, item in value.items()}
    return [without_secrets(item) for item in value] if isinstance(value, list | tuple) else value


def _masked(name: str, value: Any) -> Any:
    """A credential may change between runs. What only might be one keeps a hash, so that a change is noticed."""
    qualifier, last = ["", *words_of(name)][-2:]
    if not is_secret(name) or value is None or isinstance(value, bool):
        return without_secrets(value)
    if last not in {"key", "token"} or qualifier in _CREDENTIALS:
        keep_secret(value)
        return MASK
    if isinstance(value, str) and (_RANDOM_TEXT.search(value) or redacted(value) != value):
        keep_secret(value)
    elif qualifier in _ORDINARY:
        return without_secrets(value)
    return f"{MASK} (hash {digest(repr(value))[:6]})"
