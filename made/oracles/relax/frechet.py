"""ASE's Frechet cell filter on bare arrays: atoms and cell as one set of coordinates for an optimiser."""

import numpy as np
from numba import njit

from made.crystals.geometry import inverse, product, volume

SERIES_TERMS = 12
SERIES_RANGE = 0.1  # SERIES_TERMS reach double precision for entries up to this


class Coordinates:
    """A row for each atom in the undeformed cell, then three for the atom count times the deformation's logarithm."""

    def __init__(self, cell: np.ndarray, positions: np.ndarray, relax_cell: bool) -> None:
        self.cell = np.array(cell)
        self.positions = np.array(positions)
        self._undeformed = self.cell
        self._relax_cell = relax_cell
        self._atoms = len(positions)
        self._rows = np.vstack([positions, np.zeros((3, 3))])
        self._log_deformation = np.zeros((3, 3))
        self._deformation = np.eye(3)

    def force(self, forces: np.ndarray, stress: np.ndarray) -> np.ndarray:
        """On each row, from the forces (eV/Å) and stress (eV/Å³) of the present geometry."""
        force = np.zeros(self._rows.shape)
        force[: self._atoms] = forces @ self._deformation
        if self._relax_cell:
            deformation_force = -volume(self.cell) * stress @ inverse(self._deformation).T
            force[self._atoms :] = _gradient_through_expm(self._log_deformation, deformation_force) / self._atoms
        return force

    def move(self, step: np.ndarray) -> None:
        self._rows += step
        self._log_deformation = self._rows[self._atoms :] / self._atoms
        self._deformation = _expm(self._log_deformation)
        self.cell = self._undeformed @ self._deformation.T
        self.positions = self._rows[: self._atoms] @ self._deformation.T


def _gradient_through_expm(matrix: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """A gradient with respect to expm(matrix), as one with respect to `matrix`.

    That is the Frechet derivative at the transpose, which is a corner of one 6 x 6 exponential.
    """
    scale = abs(gradient).max() / SERIES_RANGE or 1.0
    block = np.zeros((6, 6))
    block[:3, :3] = matrix.T
    block[3:, 3:] = matrix.T
    block[:3, 3:] = gradient / scale
    return _expm(block)[:3, 3:] * scale


@njit(cache=True)
def _expm(matrix: np.ndarray) -> np.ndarray:
    """By scaling and squaring. On matrices this small, SciPy's spends its time on checks."""
    halvings = 0
    size = len(matrix)
    for entry in matrix.flat:
        while abs(entry) > SERIES_RANGE * 2.0**halvings:
            halvings += 1
    result = np.zeros((size, size))
    for term in range(SERIES_TERMS + 1, 0, -1):
        result = product(matrix, result)
        for row in range(size):
            for column in range(size):
                result[row, column] = result[row, column] / (term * 2.0**halvings) + (row == column)
    for _ in range(halvings):
        result = product(result, result)
    return result
