"""The time of `made shortlist` on ten crystals of up to 20 atoms, with nothing in the cache but the models.

The crystals are the best of a run on Li-In-Cl, which is made first and is not timed. Further arguments, such as
second.weights=nequix-oam-1.nqx, go to the command.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from common import print_hardware, timed

from made._utils import cache_folder


def made(*arguments: object, cache: Path | None = None) -> None:
    environment = os.environ | ({"MADE_CACHE": str(cache)} if cache else {})
    subprocess.run([sys.executable, "-m", "made", *map(str, arguments)], check=True, env=environment)


def children_cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/shortlist-benchmark"), help="keeps the run")
    parser.add_argument("keys", nargs="*", metavar="key=value")
    arguments = parser.parse_args()
    run = arguments.out / "run"
    out = arguments.out / "shortlist"
    made("run", "electrolytes", "budget=15", f"out={run}")
    lines = []
    with tempfile.TemporaryDirectory() as name:
        cache = Path(name)
        for kept in ("engine", "downloads"):
            shutil.copytree(cache_folder(kept), cache / kept)
        for label in ("From nothing", "Again"):
            before = children_cpu_seconds()
            _, seconds = timed(lambda: made("shortlist", run, "top=10", f"out={out}", *arguments.keys, cache=cache))
            lines.append(f"{label}: {seconds:.0f} s, and {children_cpu_seconds() - before:.0f} s of CPU time")
    print_hardware()
    print(f"Atoms: {pd.read_csv(out / 'shortlist.csv')['atoms'].tolist()}", *lines, sep="\n")


if __name__ == "__main__":
    main()
