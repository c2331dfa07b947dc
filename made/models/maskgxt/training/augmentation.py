"""Other descriptions of the same crystals, drawn afresh for every batch."""

import numpy as np

from made.models.maskgxt import wyckoff
from made.models.maskgxt.cells import Cells
from made.models.maskgxt.settings import MaskGxtTraining
from made.models.maskgxt.tokens import BINS

NOISE_BINS = 0.3


def augmented(cells: Cells, settings: MaskGxtTraining, rng: np.random.Generator) -> Cells:
    def drawn(probability: float) -> np.ndarray:
        return rng.random((len(cells.numbers), 1)) < probability

    cells = _with_orbits_shuffled(cells, drawn(settings.orbit_permutation), rng)  # first: it needs the old letters
    shifts = drawn(settings.origin_shifts) * rng.random((len(cells.numbers), 3))
    noise = drawn(settings.coordinate_noise)[..., None] * rng.normal(0, NOISE_BINS / BINS, cells.fractions.shape)
    return cells._replace(
        fractions=(cells.fractions + shifts[:, None] + noise) % 1,
        wyckoffs=wyckoff.relabelled(cells.wyckoffs, cells.space_groups, shifts),
    )


def _with_orbits_shuffled(cells: Cells, chosen: np.ndarray, rng: np.random.Generator) -> Cells:
    """Whole orbits move within each run of one element and Wyckoff position, and atoms move within each orbit."""
    shape = cells.numbers.shape
    runs = np.cumsum((np.diff(cells.numbers, prepend=0) != 0) | (np.diff(cells.wyckoffs, prepend=0) != 0), axis=1)
    orbit_draws = np.take_along_axis(rng.random(shape), cells.orbits, axis=1)
    order = np.lexsort((rng.random(shape) * chosen, orbit_draws * chosen, runs))
    rows = np.arange(shape[0])[:, None]
    return cells._replace(fractions=cells.fractions[rows, order], orbits=cells.orbits[rows, order])
