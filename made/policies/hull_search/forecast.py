"""Where a paused relaxation will end. Energies are in eV/atom."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, ndtr

from made.oracles.stepwise import StepwiseRelaxation

EDGES = np.array([-0.4, -0.2, -0.12, -0.08, -0.05, -0.03, -0.015, 0, 0.015, 0.03, 0.05, 0.07, 0.1, 0.15, 0.25, np.inf])
DISTANCES = np.minimum((EDGES[:-1] + EDGES[1:]) / 2, 0.4)  # above the hull, for each range between the edges
LOW_ENDING_CENTRE = 0.08
LOW_ENDING_WIDTH = 0.04
SMALLEST_FALL = 1e-4
# The true fall against the one that BFGS expects, fitted to 1,100 SevenNet-0 relaxations on five dev systems.
FALL_POWER = 0.8
FITTED_CALLS = (1, 3, 5, 10)
FALL_OFFSETS = (-0.85, -0.2, 0.0, 0.3)
FALL_DEVIATIONS = (0.9, 1.0, 1.2, 1.3)


def fall_ahead(relaxation: StepwiseRelaxation) -> tuple[float, float]:
    """The mean and deviation of the logarithm of how much further the energy will fall."""
    calls = len(relaxation.energies)
    offset = np.interp(calls, FITTED_CALLS, FALL_OFFSETS)
    deviation = np.interp(calls, FITTED_CALLS, FALL_DEVIATIONS)
    return float(offset + FALL_POWER * np.log(relaxation.expected_fall + SMALLEST_FALL)), float(deviation)


def ending_odds(distances: np.ndarray, falls: Sequence[tuple[float, float]]) -> np.ndarray:
    """For crystals now this far above the hull, the chance of ending at each of DISTANCES.

    Large forces alone would promise anything, so the odds are cut by how rare it is to end near the hull.
    """
    means, deviations = np.array(falls).T[..., None]
    needed = np.maximum(distances[:, None] - EDGES, SMALLEST_FALL**2)
    below = ndtr((means - np.log(needed)) / deviations)
    odds = np.diff(below, axis=1) * expit((DISTANCES - LOW_ENDING_CENTRE) / LOW_ENDING_WIDTH)
    return odds / np.maximum(odds.sum(axis=1, keepdims=True), np.finfo(float).tiny)
