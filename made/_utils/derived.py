"""Small tables that are slow to derive from other packages' data, kept in the cache from one process to the next."""

import contextlib
import functools
import importlib.metadata
import json
from collections.abc import Callable
from typing import Any

from made._utils.files import atomic_write, cache_folder, digest
from made.errors import MadeError

VERSION = 1  # raise it when the code behind any table changes
PACKAGES = ("made", "ase", "numpy", "pymatgen", "pymatgen-core", "spglib")


def derived(name: str, build: Callable[[], Any], inputs: object = None) -> Any:
    """What `build` returns, which JSON must hold. It is built anew for other `inputs` or versions of `PACKAGES`."""
    try:
        path = cache_folder("derived") / f"{name}-{digest([VERSION, _versions(), inputs])}.txt"
    except MadeError:  # this only saves time, so it does without a cache
        return json.loads(json.dumps(build()))
    with contextlib.suppress(OSError, ValueError):
        checksum, _, text = path.read_text().partition("\n")
        if checksum == digest(text):
            return json.loads(text)
    text = json.dumps(build())
    with contextlib.suppress(OSError), atomic_write(path) as file:
        file.write(f"{digest(text)}\n{text}".encode())
    return json.loads(text)


@functools.cache
def _versions() -> dict[str, str]:
    versions = {}
    for package in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions
