"""Gather records from one or more runs into a set that can be compared."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from made.catalog import existing_path
from made.errors import MadeError
from made.progress import progress
from made.runs import records
from made.runs.records import Record
from made.runs.resuming import DIFFERENCES_SHOWN
from made.settings import differences

_MUST_AGREE = ("budget", "tolerance", "protocol", "max_atoms", "known", "oracle", "matcher", "pool")


def load_records(folders: Sequence[Path | str]) -> list[Record]:
    """A label that clashes with one from an earlier folder gets its folder's name added."""
    loaded: list[Record] = []
    for folder in dict.fromkeys(existing_path(folder, "results folder").resolve() for folder in folders):
        paths = records.record_paths(folder)
        if not paths:
            raise MadeError(f"{folder} holds no episode records. Give the `out` folder of a `made run`.")
        found = []
        with progress(f"Reading {folder.name}", len(paths)) as update:
            for path in paths:
                found.append(records.read(path))
                update(len(found))
        clashes, taken = _clashes(found, loaded), {record.header.policy for record in loaded}
        for record in found:
            if (label := record.header.policy) in clashes:
                short = f"{label} ({folder.name})"
                record.header = dataclasses.replace(
                    record.header, policy=f"{label} ({folder})" if short in taken else short
                )
        loaded += found
    _check_comparable([record for record in loaded if record.queries])
    return loaded


def _clashes(new: list[Record], old: list[Record]) -> set[str]:
    """Labels that stand for another policy, or for an episode that is there already."""
    episodes = {(record.header.policy, record.header.system, record.header.episode) for record in old}
    meanings = {record.header.policy: record.header.settings["policy"] for record in old}
    return {
        header.policy
        for header in (record.header for record in new)
        if (header.policy, header.system, header.episode) in episodes
        or meanings.get(header.policy, header.settings["policy"]) != header.settings["policy"]
    }


def _check_comparable(loaded: list[Record]) -> None:
    def setup(record: Record, *extra: str) -> dict[str, Any]:
        return {key: record.header.settings.get(key) for key in (*_MUST_AGREE, *extra)}

    first_on_system: dict[str, Record] = {}
    for record in loaded:
        twin = first_on_system.setdefault(record.header.system, record)
        for other, extra in ((loaded[0], ()), (twin, ("known_content",))):
            if changes := list(differences(setup(other, *extra), setup(record, *extra))):
                raise MadeError(
                    f"{other.path.parents[3]} and {record.path.parents[3]} cannot be ranked together. "
                    f"They differ in: {'; '.join(changes[:DIFFERENCES_SHOWN])}. Report them one at a time."
                )
