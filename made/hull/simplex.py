"""The hull's energy at a composition, as a small linear programme.

It is the energy of the lowest mixture of entries with that composition. The pure elements are always such a
mixture, so the simplex method can start from them. Unlike a triangulation it needs no special case for flat
or tied hulls, and its cost barely grows with the number of elements.
"""

import numpy as np
from numba import njit

ENERGY_NOISE = 1e-11  # eV/atom
PIVOT_NOISE = 1e-9
GREEDY_PIVOTS = 50  # after these, Bland's rule, which cannot cycle on ties
MAX_PIVOTS = 100_000


@njit(cache=True)
def supporting_planes(fractions: np.ndarray, energies: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each target composition, the chemical potentials of the hull facet below it.

    `fractions` (entries, elements) must begin with the pure elements, in order.
    """
    size = fractions.shape[1]
    planes = np.empty((len(targets), size))
    inverse = np.empty((size, size))
    amounts = np.empty(size)
    direction = np.empty(size)
    basis = np.empty(size, np.int64)
    for target in range(len(targets)):
        plane = planes[target]
        inverse.fill(0)
        for k in range(size):
            basis[k] = k
            inverse[k, k] = 1
            amounts[k] = targets[target, k]
            plane[k] = energies[k]
        for pivot in range(MAX_PIVOTS):
            entering, depth = _entry_below(plane, fractions, energies, pivot < GREEDY_PIVOTS)
            if entering < 0:
                break
            for row in range(size):
                direction[row] = 0
                for k in range(size):
                    direction[row] += inverse[row, k] * fractions[entering, k]
            leaving = _first_used_up(amounts, direction, basis)
            basis[leaving] = entering
            _pivot(inverse, amounts, direction, leaving)
            for k in range(size):
                plane[k] -= depth * inverse[leaving, k]
        else:
            raise ArithmeticError("the hull's simplex search did not end")
    return planes


@njit(cache=True)
def corners(fractions: np.ndarray, energies: np.ndarray, low: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `low` entries, after each pure element at its lowest energy, as `supporting_planes` takes them."""
    size = fractions.shape[1]
    kept = np.zeros((size + low.sum(), size))
    kept_energies = np.full(size + low.sum(), np.inf)
    row = size
    for entry in np.flatnonzero(low):
        kept_energies[row] = energies[entry]
        for k in range(size):
            kept[row, k] = fractions[entry, k]
            if fractions[entry, k] == 1:
                kept[k, k] = 1
                kept_energies[k] = min(kept_energies[k], energies[entry])
        row += 1
    return kept, kept_energies


@njit(cache=True)
def distances_above(fractions: np.ndarray, energies: np.ndarray, planes: np.ndarray) -> np.ndarray:
    distances = energies.copy()
    for entry in range(len(energies)):
        below = 0.0
        for k in range(fractions.shape[1]):
            below += planes[entry, k] * fractions[entry, k]
        distances[entry] = distances[entry] - below if distances[entry] - below > 10 * ENERGY_NOISE else 0.0
    return distances


@njit(cache=True)
def lower_planes(
    planes: np.ndarray, targets: np.ndarray, added: np.ndarray, energy: float, low: np.ndarray, low_energies: np.ndarray
) -> None:
    """Solve again, in place, those targets whose facet a new entry lies below."""
    stale = np.zeros(len(planes), np.bool_)
    for target in range(len(planes)):
        hull_energy = 0.0
        for k in range(len(added)):
            hull_energy += planes[target, k] * added[k]
        stale[target] = not hull_energy <= energy + ENERGY_NOISE
    planes[stale] = supporting_planes(low, low_energies, targets[stale])


@njit(cache=True)
def _entry_below(plane: np.ndarray, fractions: np.ndarray, energies: np.ndarray, deepest: bool) -> tuple[int, float]:
    found = -1
    found_depth = ENERGY_NOISE
    for entry in range(len(energies)):
        depth = -energies[entry]
        for k in range(len(plane)):
            depth += plane[k] * fractions[entry, k]
        if depth > found_depth:
            found = entry
            found_depth = depth
            if not deepest:
                break
    return found, found_depth


@njit(cache=True)
def _first_used_up(amounts: np.ndarray, direction: np.ndarray, basis: np.ndarray) -> int:
    found = 0
    found_ratio = np.inf
    for row in range(len(amounts)):
        if direction[row] > PIVOT_NOISE:
            ratio = max(amounts[row], 0.0) / direction[row]
            if ratio < found_ratio - 1e-13 or (ratio < found_ratio + 1e-13 and basis[row] < basis[found]):
                found = row
                found_ratio = ratio
    return found


@njit(cache=True)
def _pivot(inverse: np.ndarray, amounts: np.ndarray, direction: np.ndarray, leaving: int) -> None:
    amounts[leaving] /= direction[leaving]
    for k in range(len(amounts)):
        inverse[leaving, k] /= direction[leaving]
    for row in range(len(amounts)):
        if row != leaving:
            amounts[row] -= direction[row] * amounts[leaving]
            for k in range(len(amounts)):
                inverse[row, k] -= direction[row] * inverse[leaving, k]
