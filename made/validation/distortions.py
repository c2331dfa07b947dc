"""Starts from which a crystal on a saddle point can fall: along an imaginary mode, or under a small strain."""

import itertools

import numpy as np
from pymatgen.util.coord import lattice_points_in_supercell

from made.crystals import Crystal, symmetry
from made.validation.phonons import Mode

AMPLITUDE = 0.15  # Å, of the atom that moves most
RATTLE = 0.01  # Å
STRAIN = 0.01


def along_mode(crystal: Crystal, mode: Mode, polarisation: np.ndarray) -> Crystal:
    """The smallest supercell that holds the wave, with its atoms moved along it."""
    matrix = supercell_for(mode)
    shifts = (lattice_points_in_supercell(matrix) @ matrix).round()
    fractions = (shifts[:, None] + crystal.fractions).reshape(-1, 3)
    wave = np.tile(polarisation, (len(shifts), 1)) * np.exp(2j * np.pi * fractions @ mode.q)[:, None]
    moves = (wave / wave.flat[abs(wave).argmax()]).real  # with this phase, the real part cannot vanish
    moves *= AMPLITUDE / np.linalg.norm(moves, axis=1).max()
    numbers = np.tile(crystal.numbers, len(shifts))
    return symmetry.niggli(Crystal.from_positions(numbers, matrix @ crystal.cell, fractions @ crystal.cell + moves))


def supercell_for(mode: Mode) -> np.ndarray:
    """The Hermite normal form of the lattice translations that leave the wave unchanged."""
    order = mode.order
    for a, b in itertools.product(range(1, order + 1), repeat=2):
        if order % (a * b) == 0:
            c = order // (a * b)
            for ab, ac, bc in itertools.product(range(b), range(c), range(c)):
                matrix = np.array([[a, ab, ac], [0, b, bc], [0, 0, c]])
                if np.allclose(matrix @ mode.q, np.round(matrix @ mode.q)):
                    return matrix
    raise AssertionError("every rational wave vector has such a lattice")


def strained(crystal: Crystal, rng: np.random.Generator) -> Crystal:
    """Without symmetry. Phonons at a fixed cell do not show an instability to shear."""
    strain = rng.uniform(-STRAIN, STRAIN, (3, 3))
    cell = crystal.cell @ (np.eye(3) + (strain + strain.T) / 2)
    return Crystal.from_positions(
        crystal.numbers, cell, crystal.fractions @ cell + rng.normal(0, RATTLE, (len(crystal), 3))
    )
