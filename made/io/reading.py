"""Structures from files, archives and folders. Whatever cannot be read is named, never dropped in silence."""

import bz2
import gzip
import io
import lzma
import os
import re
import tarfile
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import IO, Any

from made._utils import existing_path, notice, progress
from made.crystals import Crystal
from made.errors import MadeError, describe
from made.io import formats

MAX_FILE_BYTES = 2**30  # after decompression
PROBLEMS_SHOWN = 20
_SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


@dataclass
class ReadResult:
    labels: list[str] = field(default_factory=list)
    crystals: list[Crystal] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)  # 'train', 'val', 'test', or empty where none is stated
    problems: list[str] = field(default_factory=list)  # one for each file or structure that was left out
    notes: list[str] = field(default_factory=list)


def read_structures(path: Path | str) -> ReadResult:
    """Everything in a file, or in a folder and those below it. It is an error if nothing can be read."""
    root = existing_path(path, "structure file or folder")
    reading = ReadResult()
    with progress(f"Reading {root.name}", None) as update:
        for file in files_under(root):
            name = file.relative_to(root).as_posix() if root.is_dir() else file.name
            try:
                for member, data in _contents(file, name):
                    _read_member(member, data, reading, update)
            except Exception as error:
                reading.problems.append(f"{name}: {describe(error)}")
    if not reading.crystals:
        raise MadeError(f"No structure could be read from {root}. " + (_listed(reading.problems) or "It is empty."))
    return reading


def report(path: Path | str, problems: list[str], notes: list[str]) -> None:
    if problems:
        notice(f"Left out {len(problems)} unreadable item(s) of {path}. {_listed(problems)}")
    if notes:
        notice(f"In {path}: {_listed(notes)}")


def files_under(root: Path) -> list[Path]:
    if not root.is_dir():
        return [root]
    found = (Path(folder, name) for folder, _, names in os.walk(root, followlinks=True) for name in names)
    return sorted(path for path in found if not _is_hidden(path.relative_to(root)))


def _is_hidden(path: PurePath) -> bool:
    """What file managers and version control leave behind."""
    return any(part.startswith(".") or part in {"__MACOSX", "Thumbs.db", "desktop.ini"} for part in path.parts)


def _listed(lines: list[str]) -> str:
    more = [f"... and {len(lines) - PROBLEMS_SHOWN} more"] if len(lines) > PROBLEMS_SHOWN else []
    return lines[0] if len(lines) == 1 else "".join(f"\n  {line}" for line in lines[:PROBLEMS_SHOWN] + more)


def _contents(path: Path, name: str) -> Iterator[tuple[str, bytes]]:
    """The file's own bytes, or those of each member if it is an archive. Nothing is unpacked onto the disk."""
    if not path.is_file():
        raise MadeError("it is not an ordinary file")
    _check_size(path.stat().st_size)
    data = _decompressed(path.read_bytes())
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
            for member in sorted(archive.namelist()):
                if not member.endswith("/") and not _is_hidden(PurePath(member)):
                    yield f"{name}/{member}", archive.read(member)
    elif data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            _check_size(sum(entry.size for entry in tar))
            for entry in sorted(tar, key=lambda entry: entry.name):
                if entry.isfile() and not _is_hidden(PurePath(entry.name)) and (file := tar.extractfile(entry)):
                    yield f"{name}/{entry.name}", file.read()
    else:
        yield name, data


def _decompressed(data: bytes) -> bytes:
    for magic, opener in _DECOMPRESSORS.items():
        if data.startswith(magic):
            file: IO[bytes] = opener(io.BytesIO(data))
            data = file.read(MAX_FILE_BYTES + 1)
            _check_size(len(data))
    return data


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise MadeError(f"it is over the limit of {MAX_FILE_BYTES / 2**30:g} GB a file; split it and give the folder")


def _split_in_name(name: str) -> str:
    """train.csv, mp-20-val.csv.gz and test/NaCl.cif all name their split."""
    words = (re.split("[-_]", part.lower().partition(".")[0])[-1] for part in name.split("/"))
    return next((_SPLITS[word] for word in words if word in _SPLITS), "")


def _read_member(name: str, data: bytes, reading: ReadResult, update: Callable[[int], None]) -> None:
    position = 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", formats.IsotopeNote)
        try:
            for position, (own_name, parse, split) in enumerate(formats.items(name, _decompressed(data)), start=1):
                label = f"{name}#{own_name or position}" if own_name or position > 1 else name
                try:
                    reading.crystals.append(parse())
                    reading.labels.append(label)
                    reading.splits.append(_SPLITS.get(split.strip().lower()) or _split_in_name(name))
                except Exception as error:
                    reading.problems.append(f"{label}: {describe(error)}")
                update(len(reading.crystals))
            if not position:
                raise MadeError("it holds no structure")
        except Exception as error:
            reading.problems.append(f"{name}: {describe(error)}")
    reading.notes += sorted({f"{name}: {warning.message}" for warning in caught})
