"""How much sooner one episode ends when spare workers share its rounds."""

import tempfile

from common import print_hardware, timed

from made.cli import main

SWEEP = ["run", "systems=[Mg-Sn-Sr]", "policies=[random]", "known=elements", "episodes=1"]

if __name__ == "__main__":
    print_hardware()
    seconds = {}
    with tempfile.TemporaryDirectory() as out:
        main([*SWEEP, "budget=1", "workers=1", f"out={out}/warm"])
        for batch, workers in ((1, 1), (5, 2), (10, 2)):
            seconds[batch] = timed(main, [*SWEEP, f"batch={batch}", f"workers={workers}", f"out={out}/{batch}"])[1]
    for batch, taken in seconds.items():
        print(f"batch={batch}: {taken:.1f} s, {seconds[1] / taken:.2f} times as fast")
