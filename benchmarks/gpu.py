"""Relaxing many cells on a GPU, against one core of the same computer.

python benchmarks/gpu.py [NEQUIX_WEIGHTS]
"""

import sys

import numpy as np
import torch
from common import print_hardware, timed

from made import oracles
from made.crystals import dense_volume
from made.crystals.prototypes import aflow_prototypes

CELLS = 256
STEPS = 60
ELEMENTS = np.array([12, 50, 38])  # Mg, Sn, Sr


def rattled_prototypes():
    rng = np.random.default_rng(0)
    prototypes = [each.crystal for each in aflow_prototypes() if 4 <= len(each.crystal) <= 20]
    for seed in range(CELLS):
        atoms = prototypes[rng.integers(len(prototypes))].atoms
        atoms.numbers = rng.permutation(ELEMENTS)[np.unique(atoms.numbers, return_inverse=True)[1] % 3]
        atoms.set_cell(atoms.cell * (1.25 * dense_volume(atoms.numbers) / atoms.get_volume()) ** (1 / 3), True)
        atoms.rattle(0.05, seed)
        yield atoms


def main(nequix_weights=None):
    print_hardware()
    cells = list(rattled_prototypes())
    print(f"{torch.cuda.get_device_name()}; {CELLS} cells of {np.mean(list(map(len, cells))):.1f} atoms, {STEPS} steps")
    models = {"sevennet-0": {}} | ({"nequix-oam": {"weights": nequix_weights}} if nequix_weights else {})
    for model, weights in models.items():
        ways = [{"device": "cpu"}]
        ways += [{"device": "cuda", "engine": "fast", "batch_size": size} for size in (32, 128, None)]
        ways += [{"device": "cuda", "engine": "stock", "batch_size": size} for size in (32, 256) if not weights]
        on_cpu = None
        for way in ways:
            oracles.load(model, max_steps=3, **weights, **way).evaluate_many(cells[:40])
            torch.cuda.reset_peak_memory_stats()
            results, seconds = timed(oracles.load(model, max_steps=STEPS, **weights, **way).evaluate_many, cells)
            energies = np.array([each.energy_per_atom or np.nan for each in results])
            on_cpu = energies if on_cpu is None else on_cpu
            print(
                f"{model} {way}: {seconds:.1f} s, {1000 * seconds / sum(each.steps + 1 for each in results):.2f} ms a "
                f"cell and step, {torch.cuda.max_memory_allocated() / 1e9:.1f} GB; {np.isnan(energies).sum()} failed; "
                f"energies within {1000 * np.nanmax(abs(energies - on_cpu)):.3f} meV/atom of the CPU's",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
