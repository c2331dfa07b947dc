"""Arrays on disk: safetensors, which holds no code, with a format, a version and a checksum in its header."""

import contextlib
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from filelock import FileLock

from made._utils.files import atomic_write, digest
from made.errors import MadeError


def write(
    path: Path, kind: str, version: int, arrays: Mapping[str, np.ndarray], description: Mapping[str, Any]
) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = {"format": kind, "version": version, "checksum": _checksum(arrays), **description}
    with atomic_write(path) as file:
        file.write(safetensors.numpy.save(arrays, {"made": json.dumps(header)}))


def read(path: Path, kind: str, version: int, remedy: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {}).get("made", "{}"))
            if not isinstance(header, dict) or header.get("format") != kind:
                raise MadeError(f"{path} is a safetensors file, but not of the format {kind}. {remedy}")
            if header.get("version") != version:
                raise MadeError(f"{path} is of format version {header.get('version')}, which needs a newer MADE.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (safetensors.SafetensorError, json.JSONDecodeError, TypeError) as error:
        raise MadeError(f"{path} is damaged, or is not a safetensors file ({error}). {remedy}") from None
    if header.get("checksum") != _checksum(arrays):
        raise MadeError(f"{path} is damaged: its numbers do not fit its checksum. {remedy}")
    return arrays, header


def cached(path: Path, build: Callable[[], Mapping[str, np.ndarray]]) -> dict[str, Any]:
    """The arrays in a cache file, which is built if it is absent or damaged. Of several processes, one builds it."""
    with FileLock(path.with_suffix(".lock")):
        with contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
            return dict(stored)
        arrays: dict[str, Any] = dict(build())
        with atomic_write(path) as file:
            np.savez(file, **arrays)
        return arrays


def _checksum(arrays: Mapping[str, np.ndarray]) -> str:
    return digest({name: zlib.crc32(array.tobytes()) for name, array in arrays.items()})
