"""The time of `made shortlist` on ten crystals of up to 20 atoms, with nothing in the cache but the models.

The crystals are the ten largest eligible results of a run on Li-In-Cl, which is made first and is not timed. They are
given as files, so the time includes relaxing the known set. Further arguments, such as workers=1, go to the command.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import print_hardware, timed

from made._utils import cache_folder
from made.metrics.loading import load_records

COUNT = 10
RUN = ["systems=[Li-In-Cl]", "policies=[template-surrogate,random]", "budget=15", "episodes=1"]


def made(*arguments: object, **options: object) -> None:
    subprocess.run([sys.executable, "-m", "made", *map(str, arguments)], check=True, **options)


def children_cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, help="take the crystals from this run instead")
    parser.add_argument("keys", nargs="*", metavar="key=value")
    arguments = parser.parse_args()
    print_hardware()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not arguments.run:
            made("run", *RUN, f"out={folder / 'run'}", stdout=subprocess.DEVNULL)
        records = load_records([arguments.run or folder / "run"])
        eligible = [query.relaxed for record in records for query in record.queries if query.eligible]
        crystals = sorted(eligible, key=len, reverse=True)[:COUNT]
        for crystal in crystals:
            crystal.atoms.write(folder / "crystals.extxyz", append=True)
        for kept in ("engine", "downloads"):
            shutil.copytree(cache_folder(kept), folder / "cache" / kept)
        command = ["shortlist", folder / "crystals.extxyz", f"top={COUNT}", f"out={folder / 'out'}", *arguments.keys]
        environment = os.environ | {"MADE_CACHE": str(folder / "cache")}
        lines = [f"Atoms: {', '.join(str(len(crystal)) for crystal in crystals)}"]
        for label in ("From nothing", "Again"):
            before = children_cpu_seconds()
            _, seconds = timed(lambda: made(*command, env=environment))
            lines.append(f"{label}: {seconds:.0f} s, and {children_cpu_seconds() - before:.0f} s of CPU time")
        print(*lines, sep="\n")


if __name__ == "__main__":
    main()
