"""The cells and the small random model on which MADE is held to Nequix's own calculator.

Run as a script, this stores that calculator's answers in fixtures/nequix/answers.npz:

    pip install --no-deps nequix==0.4.5
    pip install jax==0.10.2 e3nn-jax==0.21.0 equinox==0.13.8 jraph optax matscipy h5py ase-db-backends
    python tests/nequix_cases.py nequix-oam-1.nqx
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.build import bulk, make_supercell
from helpers import rattled

from made.crystals import dense_volume, geometry
from made.crystals.prototypes import aflow_prototypes

ANSWERS = Path(__file__).parent / "fixtures/nequix/answers.npz"
OAM_ELEMENTS = [*range(1, 84), *range(89, 95)]
SMALL_ELEMENTS = [8, 13, 26, 28, 29]
SKEW = [[1, 0, 0], [3, 1, 0], [-2, 4, 1]]


def write_small_model(path, **changes):
    """Three layers with 32 channels of each degree."""
    rng = np.random.default_rng(0)
    config = {
        "atomic_numbers": SMALL_ELEMENTS,
        "hidden_irreps": "32x0e + 32x1o + 32x2e + 32x3o",
        "cutoff": 5.0,
        "lmax": 3,
        "n_layers": 3,
        "index_weights": False,
        "layer_norm": True,
        "radial_basis_size": 6,
        "radial_mlp_size": 16,
        "radial_mlp_layers": 2,
        "radial_polynomial_p": 5.0,
        "mlp_init_scale": 4.0,
        "shift": -3.0,
        "scale": 7.0,
        "avg_n_neighbors": 20.0,
    }
    square, gains = [(32, 32)] * 3, [(128,), (32,), (32,), (32,)]
    layers = [
        [(16, 20), (5, 5), (5, 128), (5, 32), (5, 32), (5, 32), (5, 128), *gains],
        [(16, 736), (32, 32), *square, (128, 128), (192, 32), (224, 32), (192, 32), (32, 128), *square, *gains],
        [(16, 128), (32, 32), *square, (128, 32), (32, 32), (32,)],
    ]
    shapes = [(5,), *(shape for layer in layers for shape in [(6, 16), (16, 16), *layer]), (32, 1)]
    with path.open("wb") as file:
        file.write(json.dumps(config | changes).encode() + b"\n")
        for shape in shapes:
            np.save(file, (rng.normal(size=shape) * (0.5 if shape[0] in (6, 16) else 1)).astype(np.float32))
        for _ in range(3 * 300):  # Nequix stores its own bookkeeping after the weights
            np.save(file, 0)
    return path


def new_cells(elements, count):
    """Prototypes filled with each element in turn, rattled and strained. A tenth have one atom, a tenth are skewed."""
    rng = np.random.default_rng(0)
    prototypes = [each.crystal.atoms for each in aflow_prototypes() if 2 <= len(each.crystal) <= 12]
    cells = []
    while len(cells) < count:
        atoms = bulk("Cu") if len(cells) % 10 == 0 else prototypes[rng.integers(len(prototypes))].copy()
        kinds = np.unique(atoms.numbers, return_inverse=True)[1]
        atoms.numbers = np.array([elements[len(cells) % len(elements)], *rng.choice(elements, kinds.max())])[kinds]
        volume = max(dense_volume(atoms.numbers), 8 * len(atoms)) * rng.uniform(1.05, 1.5)
        atoms.set_cell(atoms.cell * (volume / atoms.get_volume()) ** (1 / 3), scale_atoms=True)
        atoms = rattled(atoms, 0.1, 0.03, len(cells))
        if geometry.contact_ratios(atoms.numbers, atoms.cell[:], atoms.positions, 1).min() > 0.6:
            cells.append(make_supercell(atoms, SKEW) if len(cells) % 10 == 5 or len(cells) % 50 == 0 else atoms)
    return cells


def stored(name):
    """The cells, each with its energy, forces and stress."""
    with np.load(ANSWERS) as file:
        sizes, numbers, positions, cells, energies, forces, stresses = (
            file[f"{name}.{key}"]
            for key in ("sizes", "numbers", "positions", "cells", "energies", "forces", "stresses")
        )
    numbers, positions, forces = (np.split(each, np.cumsum(sizes)[:-1]) for each in (numbers, positions, forces))
    atoms = [Atoms(n, p, cell=c, pbc=True) for n, p, c in zip(numbers, positions, cells, strict=True)]
    return atoms, list(zip(energies, forces, stresses, strict=True))


def answers_of_nequix(weights, cells):
    from nequix.calculator import NequixCalculator

    calculator = NequixCalculator(model_path=str(weights), use_kernel=False)
    calculator._capacity = 1536  # edges. With no change reported it keeps this size, and so compiles only twice
    results = []
    for atoms in cells:
        calculator.calculate(atoms, system_changes=[])
        results.append(dict(calculator.results))
    return {
        "sizes": [len(atoms) for atoms in cells],
        "numbers": np.concatenate([atoms.numbers for atoms in cells]),
        "positions": np.concatenate([atoms.positions for atoms in cells]),
        "cells": [atoms.cell[:] for atoms in cells],
        "energies": [each["energy"] for each in results],
        "forces": np.concatenate([each["forces"] for each in results]),
        "stresses": [each["stress"] for each in results],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        found = {
            "small": answers_of_nequix(write_small_model(Path(folder, "small.nqx")), new_cells(SMALL_ELEMENTS, 30)),
            "oam": answers_of_nequix(sys.argv[1], new_cells(OAM_ELEMENTS, 200)),
        }
    np.savez_compressed(ANSWERS, **{f"{name}.{key}": value for name in found for key, value in found[name].items()})
