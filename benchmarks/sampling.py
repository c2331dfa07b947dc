"""Structures a second from the shipped MaskGXT model.

    python benchmarks/sampling.py [STRUCTURES]

The formulas are a seeded sample of the file's, if one is given, and of those that a planner draws from in Mg-Sn-Sr.
"""

import sys

import numpy as np
import torch
from common import print_hardware, timed

from made.crystals.formulas import atomic_numbers_of, formula_space
from made.io.datasets import open_dataset
from made.models.maskgxt import checkpoints
from made.models.maskgxt.decoding import sample
from made.models.maskgxt.settings import Decoding

SAMPLES = 512


def main(source=None):
    print_hardware()
    network = checkpoints.load().network
    rng = np.random.default_rng(0)
    space = formula_space(("Mg", "Sn", "Sr"), 20)
    requests = {"Mg-Sn-Sr": [atomic_numbers_of(space[index]) for index in rng.choice(len(space), SAMPLES)]}
    if source:
        dataset = open_dataset(source)
        requests["file"] = [c.numbers for c in dataset.where(dataset.counts.sum(1) <= 20).sample(SAMPLES, 0).crystals]
    sample(network, [requests["Mg-Sn-Sr"][:1]], Decoding(), rng)  # compiles the neighbour search
    for name, cells in requests.items():
        for threads in (1, 2):
            torch.set_num_threads(threads)
            _, seconds = timed(sample, network, [[cell] for cell in cells], Decoding(), rng)
            atoms = np.mean(list(map(len, cells)))
            print(f"{name}: {atoms:.1f} atoms a cell, {threads} core(s): {SAMPLES / seconds:.1f} structures a second")


if __name__ == "__main__":
    main(*sys.argv[1:])
