"""The learned potential against a linear model on featomic's SOAP, on the frames and tests of `learned.py`.

    pip install featomic==0.6.7
    RAYON_NUM_THREADS=1 python benchmarks/learned_peer.py DIR SYSTEM ...

The peer has our cutoff and numbers of basis functions, and weighs frames by their forces as we do. Its ridge is chosen
on the tests themselves, which favours it.
"""

import itertools
import sys
from pathlib import Path

import featomic
import numpy as np
from ase.stress import full_3x3_to_voigt_6_stress
from common import cpu_timed, print_hardware
from learned import TIMED_CELLS, frames_and_tests, step_microseconds
from threadpoolctl import threadpool_limits

from made import oracles, records
from made.oracles.learned import regression

SHARED = {
    "cutoff": featomic.cutoff.Cutoff(5.0, featomic.cutoff.ShiftedCosine(width=1.0)),
    "density": featomic.density.Gaussian(width=0.3),
}
PAIRS = featomic.SoapRadialSpectrum(**SHARED, basis={"radial": featomic.basis.Gto(max_radial=9)})
TRIPLETS = featomic.SoapPowerSpectrum(
    **SHARED, basis=featomic.basis.TensorProduct(max_angular=3, radial=featomic.basis.Gto(max_radial=2))
)
RIDGES = 10.0 ** np.arange(-6, 5)


def descriptors(atoms):
    return [each.compute(atoms, gradients=["positions", "strain"]) for each in (PAIRS, TRIPLETS)]


def rows(atoms, numbers):
    """For the energy, its gradient and the virial; with a column for each element and each of the peer's features."""
    blocks = {}
    for tensor in descriptors(atoms):
        for key, block in tensor.items():
            width = len(block.properties)
            positions, strain = block.gradient("positions"), block.gradient("strain")
            gradient = np.zeros((len(atoms), 3, width))
            np.add.at(gradient, positions.samples.column("atom"), positions.values)
            virial = full_3x3_to_voigt_6_stress(strain.values.sum(axis=0).transpose(2, 0, 1)).T
            blocks[tuple(key.values)] = np.vstack([block.values.sum(axis=0), gradient.reshape(-1, width), virial])
    height = 7 + 3 * len(atoms)
    counts = np.zeros((height, len(numbers)))
    counts[0] = [np.count_nonzero(atoms.numbers == number) for number in numbers]
    widths = dict.fromkeys(itertools.product(numbers, repeat=2), 10)
    widths |= {key: 36 for key in itertools.product(numbers, repeat=3) if key[1] <= key[2]}
    return np.hstack([counts, *(blocks.get(key, np.zeros((height, width))) for key, width in widths.items())])


def weighted(frame, numbers):
    atoms = len(frame)
    forces = frame.get_forces()
    answers = np.concatenate([[frame.get_potential_energy()], -forces.ravel(), frame.get_stress() * frame.get_volume()])
    expected = [regression.ENERGY_ERROR * atoms, regression.FORCE_ERROR, regression.STRESS_ERROR * atoms]
    force = np.sqrt(np.mean(forces**2))
    errors = np.repeat(expected, [1, 3 * atoms, 6]) * (1 + force / regression.ERROR_GROWTH_FORCE)
    errors[0] *= 1 + force / regression.ENERGY_ERROR_GROWTH
    return np.column_stack([rows(frame, numbers), answers]) / errors[:, None]


def fit_peer(frames, numbers):
    """The coefficients for each ridge."""
    sums = sum(table.T @ table for table in (weighted(frame, numbers) for frame in frames))
    return [np.linalg.solve(sums[:-1, :-1] + ridge * np.eye(len(sums) - 1), sums[-1, :-1]) for ridge in RIDGES]


def compare(record):
    frames, tests = frames_and_tests(record)
    numbers = sorted({number for frame in frames for number in frame.numbers})
    oracles.fit(frames[:3]).evaluate(frames[0])  # compiles
    own, own_seconds = cpu_timed(oracles.fit, frames)
    fits, peer_seconds = cpu_timed(fit_peer, frames, numbers)
    print(f"{record.header.system}: {len(frames)} frames in {own_seconds:.1f} s; featomic {peer_seconds:.1f} s")
    for name, (crystals, energies) in tests.items():
        own_error = abs(own.energies(own.terms(crystals)) - energies).mean()
        terms = np.array([rows(crystal.atoms, numbers)[0] / len(crystal) for crystal in crystals])
        peer_error, ridge = min(zip([abs(terms @ fit - energies).mean() for fit in fits], RIDGES, strict=True))
        print(f"  {name}: {1000 * own_error:.0f} meV/atom; featomic {1000 * peer_error:.0f}, with ridge {ridge:g}")
    cells = [query.submitted for query in record.queries if query.relaxed][-TIMED_CELLS:]
    _, seconds = cpu_timed(list, map(descriptors, [cell.atoms for cell in cells]))
    step = step_microseconds(own, cells)
    print(f"  a step: {step:.0f} µs; featomic's descriptors and their gradients {1e6 * seconds / len(cells):.0f} µs")


if __name__ == "__main__":
    print_hardware()
    with threadpool_limits(1):
        for system in sys.argv[2:]:
            compare(records.read(records.record_path(Path(sys.argv[1]), "hull-search", system, 0)))
