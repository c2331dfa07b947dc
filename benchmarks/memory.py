"""The peak memory of a sweep's workers, each with an oracle and a surrogate.

python benchmarks/memory.py [KEY=VALUE ...]
"""

import resource
import sys
import tempfile

from common import print_hardware

from made.cli import main

SWEEP = ["systems=[Mg-Sn-Sr]", "policies=[template-surrogate]", "budget=20", "episodes=2", "workers=2"]

if __name__ == "__main__":
    print_hardware()
    with tempfile.TemporaryDirectory() as folder:
        main(["run", *SWEEP, *sys.argv[1:], f"out={folder}"])
    print(f"The largest worker took {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000:.0f} MB.")  # of kB
