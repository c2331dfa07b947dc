"""Builds frontier-v2 or frontier-v2-dev with `made track build`, from Materials Project's crystals.

python benchmarks/tracks/frontier.py TRACK FOLDER WORK [key=value ...]

FOLDER is as `entries.py` describes it. WORK keeps the records, and the same command goes on from there. The search
starts from each system's entries that one force call puts near the hull, and has the small entries of all other systems
as templates. The keys are those of `made track build`, such as `runs=` for what other policies have found.
"""

import gzip
import io
import shutil
import sys
from pathlib import Path

import ase.io
import entries

import made
from made._utils import atomic_write
from made.crystals import system_name
from made.io import open_dataset
from made.known import sources
from made.metrics import tracks
from made.tracks.building import CRYSTALS_FILE


def write(path, listings):
    ase.io.write(text := io.StringIO(), [each.crystal.atoms for each in listings], format="extxyz")
    with atomic_write(path) as file:
        file.write(gzip.compress(text.getvalue().encode(), compresslevel=1))


def starting_points(folder, systems):
    oracle = made.oracles.load("sevennet-l3i5")
    found = (entries.promising(system, entries.within(folder, system), oracle) for system in systems)
    return {each.label: each for listings in found for each in listings}.values()


def main(name, folder, work, *words):
    folder, work = Path(folder), Path(work)
    work.mkdir(parents=True, exist_ok=True)
    systems = tracks.load(name).systems
    if not (templates := work / "templates.extxyz.gz").exists():
        everything = open_dataset(str(folder / entries.SMALL))
        write(templates, everything.without_compounds_of(tracks.hidden_systems(systems, name), least=1).listings)
    if not (starts := work / f"{name}-starts.extxyz.gz").exists():
        write(starts, starting_points(folder, systems))
    known = [str(starts), str(templates), "elements"]
    keys = {"systems": list(map(system_name, systems)), "known": known, "out": work / name}
    track = made.build_track(keys, "oracle.optimiser=bfgs", *words)
    shutil.copyfile(track.with_name(CRYSTALS_FILE), sources.SEARCHED_SOURCES[name])


if __name__ == "__main__":
    main(*sys.argv[1:])
