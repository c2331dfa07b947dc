"""Two workers against one, on the same sweep with a warm cache. The times are of the whole command."""

import subprocess
import sys
import tempfile

from common import print_hardware, timed

SWEEP = ["systems=[Mg-Sn-Sr]", "oracle=sevennet-0", "policies=[random]", "budget=10", "episodes=64", "max_atoms=12"]


def run(*changes):
    with tempfile.TemporaryDirectory() as out:
        subprocess.run(
            [sys.executable, "-m", "made", "run", *SWEEP, *changes, f"out={out}"], check=True, capture_output=True
        )


def main():
    print_hardware()
    run("episodes=1", "budget=2")
    one, two = (timed(run, f"workers={count}", *sys.argv[1:])[1] for count in (1, 2))
    print(f"One worker: {one:.1f} s. Two: {two:.1f} s. Speed-up: {one / two:.2f}")


if __name__ == "__main__":
    main()
