"""How often equally good policies get a verdict, and how often a real lead is found, in seeded simulations.

python benchmarks/verdicts.py [RUNS]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from simulated_runs import KINDS, SIZES, runs, share_found, share_with_a_verdict


def print_row(name: str, shares: list[float]) -> None:
    print(f"| {name} | " + " | ".join(f"{share:.1%}" for share in shares) + " |", flush=True)


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print("| Systems × episodes | " + " | ".join(f"{systems} × {episodes}" for systems, episodes in SIZES) + " |")
    print("|---|" + "--:|" * len(SIZES))
    for policies in (2, 4):
        for kind in KINDS:
            shares = [share_with_a_verdict(runs(count, kind, *size, policies)) for size in SIZES]
            print_row(f"False verdicts: {policies} policies, {kind}", shares)
    for lead in (0.1, 0.3):
        print_row(
            f"A lead of {lead} is found", [share_found(runs(count, "counts", *size, lead=lead)) for size in SIZES]
        )
