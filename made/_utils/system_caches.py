"""Caches of crystals, which a worker empties between chemical systems. Otherwise it grows by 25 MB for each."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")

_caches: list[Any] = []


def system_cache(maxsize: int) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """`functools.lru_cache`, for a function whose arguments belong to one system."""

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        _caches.append(cached := functools.lru_cache(maxsize)(function))
        return cached

    return decorate


@functools.lru_cache(maxsize=1)  # so that more episodes of the same system keep them
def clear_for(system: tuple[str, ...]) -> None:
    for cache in _caches:
        cache.cache_clear()
