"""FIRE through a Frechet cell filter: ASE's algorithm and constants, on bare arrays."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm

from made.crystals.geometry import volume

START_TIME_STEP, MAX_TIME_STEP, SPEED_UP, SLOW_DOWN = 0.1, 1.0, 1.1, 0.5
START_MIXING, MIXING_DECAY = 0.1, 0.99
STEPS_BEFORE_SPEED_UP = 5
MAX_MOVE = 0.2  # Å, the length of the whole step

Forces = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray, np.ndarray]]
"""(cell, positions) to energy (eV), forces (eV/Å) and the 3 x 3 stress (eV/Å³)."""


class Frame(NamedTuple):
    cell: np.ndarray
    positions: np.ndarray
    energy: float
    max_force: float


def trajectory(forces_at: Forces, cell: np.ndarray, positions: np.ndarray, relax_cell: bool) -> Iterator[Frame]:
    """The starting geometry, then the one after each step, without end: the caller decides when to stop."""
    atoms = len(positions)
    # The atoms in the undeformed cell, then three rows for `atoms` times the logarithm of the deformation.
    coordinates = np.vstack([positions, np.zeros((3, 3))])
    velocity, force = np.zeros_like(coordinates), np.zeros_like(coordinates)
    time_step, mixing, steps_downhill, is_first = START_TIME_STEP, START_MIXING, 0, True
    while True:
        log_deformation = coordinates[atoms:] / atoms
        deformation = expm(log_deformation)
        now_cell, now_positions = cell @ deformation.T, coordinates[:atoms] @ deformation.T
        energy, forces, stress = forces_at(now_cell, now_positions)
        force[:atoms] = forces @ deformation
        if relax_cell:
            deformation_force = -volume(now_cell) * stress @ np.linalg.inv(deformation.T)
            force[atoms:] = _pull_through_expm(log_deformation, deformation_force) / atoms
        yield Frame(now_cell, now_positions, energy, float(np.sqrt((force * force).sum(axis=1).max())))

        if np.vdot(force, velocity) > 0:
            velocity = (1 - mixing) * velocity + mixing * np.linalg.norm(velocity) / np.linalg.norm(force) * force
            if steps_downhill > STEPS_BEFORE_SPEED_UP:
                time_step, mixing = min(time_step * SPEED_UP, MAX_TIME_STEP), mixing * MIXING_DECAY
            steps_downhill += 1
        elif not is_first:
            velocity[:] = 0
            time_step, mixing, steps_downhill = time_step * SLOW_DOWN, START_MIXING, 0
        velocity += time_step * force
        move = time_step * velocity
        coordinates += move * (MAX_MOVE / max(float(np.linalg.norm(move)), MAX_MOVE))
        is_first = False


def _pull_through_expm(matrix: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """A gradient with respect to expm(matrix), as one with respect to `matrix`.

    That is the Frechet derivative at the transpose, which is a corner of one 6 x 6 exponential.
    """
    scale = abs(gradient).max() or 1.0
    block = np.zeros((6, 6))
    block[:3, :3] = block[3:, 3:] = matrix.T
    block[:3, 3:] = gradient / scale
    return expm(block)[:3, 3:] * scale
