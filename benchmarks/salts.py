"""How well `known=salts` stands in for Materials Project on ionic systems, with `prototypes` beside it."""

import argparse

import numpy as np
from pymatgen.core import Composition

import made
from made.crystals import System, every_formula, parse_system
from made.io import Listing
from made.known import KnownSet, sources, strict_known_set
from made.known.salts import ANION_CHARGES
from made.oracles import Oracle, evaluate_all

SYSTEMS = """
    Li-In-Cl Li-Y-Cl Na-Al-F K-Mg-F Cs-Pb-Br Rb-Ag-I Na-Zr-Cl
    Mg-Al-O Sr-Ti-O Li-Co-O Bi-Fe-O Ca-W-O Na-Si-O
    Cu-In-Se Li-P-S Ba-Zr-S Ag-Ga-Te Li-Mg-N Ca-Si-N La-Cl-O
"""
SOURCES = ("salts", "prototypes")
NEAR_HULL = 0.05  # eV/atom


def known_set(oracle: Oracle, system: System, listings: list[Listing]) -> KnownSet:
    return strict_known_set(system, listings, lambda crystals: evaluate_all(oracle, crystals, "Relaxing"))


def near_hull(oracle: Oracle, system: System, listings: list[Listing]) -> list[Listing]:
    """DFT geometries are close to the oracle's minima, so one force call tells which are worth relaxing."""
    unrelaxed = known_set(oracle.without_relaxing, system, listings)
    pairs = zip(unrelaxed.entries, unrelaxed.hull.distances, strict=True)
    return [Listing(entry.label, entry.given) for entry, distance in pairs if distance <= NEAR_HULL]


def stable_salts(known: KnownSet) -> list[str]:
    """The formulas of the compounds on the hull that hold an anion."""
    stable = (entry.crystal for entry, is_on in zip(known.entries, known.hull.on_hull, strict=True) if is_on)
    salts = (
        crystal for crystal in stable if len(crystal.amounts) > 1 and crystal.amounts.keys() & ANION_CHARGES.keys()
    )
    return sorted({Composition(crystal.amounts).reduced_formula for crystal in salts})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", nargs="+", help="`mp-snapshot`, `mp`, or files of Materials Project structures")
    parser.add_argument("--systems", nargs="+", default=SYSTEMS.split())
    arguments = parser.parse_args()
    oracle = made.oracles.load("sevennet-0", optimiser="bfgs")
    print("Gaps in meV/atom, positive where the embedded hull is higher.")
    print("| System | MP's salts | `salts`: mean | worst | all formulas | `prototypes`: mean | worst | all formulas |")
    at_salts: dict[str, list[float]] = {source: [] for source in SOURCES}
    everywhere: dict[str, list[float]] = {source: [] for source in SOURCES}
    for name in arguments.systems:
        system = parse_system(name)
        theirs = known_set(
            oracle, system, near_hull(oracle, system, sources.find(arguments.reference, system).listings)
        )
        formulas = stable_salts(theirs)
        counts = every_formula(system, 20).counts
        cells = [name, str(len(formulas))]
        for source in SOURCES:
            ours = known_set(oracle, system, sources.find(source, system).listings).hull
            gaps = np.array([1000 * (ours.energy_at(each) - theirs.hull.energy_at(each)) for each in formulas])
            worst = abs(gaps).argmax()
            at_salts[source] += abs(gaps).tolist()
            everywhere[source].append(1000 * abs(ours.energy_at(counts) - theirs.hull.energy_at(counts)).mean())
            cells += [
                f"{abs(gaps).mean():.0f}",
                f"{gaps[worst]:+z.0f} {formulas[worst]}",
                f"{everywhere[source][-1]:.0f}",
            ]
        print(f"| {' | '.join(cells)} |", flush=True)
    for source, gaps in at_salts.items():
        print(
            f"{source}: at {len(gaps)} salts the mean absolute gap is {np.mean(gaps):.0f}, "
            f"the median {np.median(gaps):.0f}, and {np.mean(np.array(gaps) <= 25):.0%} are within 25; "
            f"over all formulas it is {np.mean(everywhere[source]):.0f}."
        )


if __name__ == "__main__":
    main()
