"""How far one more crystal is expected to lower the mean of the hull."""

import numpy as np
from scipy.special import ndtr

from made.hull import Hull

NEAREST_FACETS = 24  # a crystal would have to be implausibly low to reach more


def expected_gains(hull: Hull, fractions: np.ndarray, distances: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Say how far each of some crystals, whose energies are uncertain, is expected to lower the mean of the hull.

    A crystal adds a cone over every facet that it lies below. A cone's mean depth is the crystal's over the number of
    elements.

    Args:
        hull: Such as `state.hull`.
        fractions: A row of atomic fractions for each crystal.
        distances: Each one's expected energy above the hull, in eV/atom. It may have a column for each of several.
        deviations: The standard deviation of that.

    Returns:
        The gains in eV/atom, in the shape of `distances`.

    Examples:
        >>> expected_gains(env.unwrapped.state.hull, np.array([[0.5, 0.5]]), np.array([-0.1]), np.array([0.001]))
        array([0.05])
    """
    gaps, volumes = _nearest_facets(hull, fractions)
    scales = deviations[:, None, None]
    depths = (-distances.reshape(len(fractions), -1, 1) - gaps[:, None]) / scales
    mean_depths = scales * (depths * ndtr(depths) + np.exp(-0.5 * depths**2) / np.sqrt(2 * np.pi))
    return (mean_depths * volumes[:, None]).sum(axis=2).reshape(distances.shape) / len(hull.elements)


def _nearest_facets(hull: Hull, fractions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each one's plane passes below the hull at each composition, and its share of all compositions."""
    if not (facets := hull.facets):  # too many to list: the depth alone decides
        return np.zeros((len(fractions), 1)), np.ones((len(fractions), 1))
    heights = fractions @ facets.planes.T
    count = min(NEAREST_FACETS, heights.shape[1])
    nearest = np.argpartition(-heights, count - 1, axis=1)[:, :count]
    return heights.max(axis=1, keepdims=True) - np.take_along_axis(heights, nearest, axis=1), facets.volumes[nearest]
