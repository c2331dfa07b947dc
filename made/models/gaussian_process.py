"""Gaussian-process regression, small enough to fit again at every step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

LENGTHS = (0.3, 1.0)  # of the root-mean-square distance between examples
FINE_SCALE = 0.25  # of the chosen length
NOISES = (0.02, 0.2, 1.5)  # of the smooth part's variance
PRIOR_EXAMPLES = 4  # how many examples the guessed scatter is worth
NEARBY_PRIOR = 1.0  # how many nearby examples the overall scatter is worth
MAX_EXAMPLES = 256
OUTLIER = 3.5  # deviations from what all the other examples predict
BORNE_OUT = 4  # an example bears an outlier out if its own squared error grows this many times without it


class Features(NamedTuple):
    """Of one point, or a row for each of several."""

    linear: np.ndarray  # the larger these are, the more the trend explains
    smooth: np.ndarray


class Normal(NamedTuple):
    mean: np.ndarray
    deviation: np.ndarray


class Regression:
    """A linear trend, a smooth function and noise, in the proportions that make the examples likeliest.

    It expects outliers, such as a surrogate's false minimum. One counts for little until another bears it out.
    """

    def __init__(self, scatter: float, max_examples: int = MAX_EXAMPLES) -> None:
        self._max_examples = max_examples
        self._scatter = scatter  # a first guess, in the values' unit
        self._examples: list[tuple[Features, float]] = []
        self._fit: _Fit | None = None

    def add(self, features: Features, value: float) -> None:
        """Only the latest examples are kept, so a long episode does not slow down."""
        self._examples = [*self._examples[1 - self._max_examples :], (features, value)]
        self._fit = None

    def predict(self, points: list[Features]) -> Normal:
        """What an observation would give, noise included."""
        new = _stacked(points)
        if not self._examples:
            return Normal(np.zeros(len(points)), self._scatter * np.sqrt(1 + (new.linear**2).sum(axis=1)))
        if self._fit is None:
            features, values = zip(*self._examples, strict=True)
            self._fit = self._without_outliers(_stacked(features), np.array(values))
        fit = self._fit
        old = fit.examples
        nearness = _nearness(cdist(new.smooth, old.smooth, "sqeuclidean"), fit.squared_length)
        between = new.linear @ old.linear.T + nearness
        unexplained = 1 + (new.linear**2).sum(axis=1) - ((between @ fit.whitener.T) ** 2).sum(axis=1)
        # Some chemistries are harder than others: the scatter is that of the surprises among similar examples.
        likeness = nearness * nearness * nearness  # so that a few close examples outweigh many loose ones
        variance = (likeness @ fit.surprises + NEARBY_PRIOR * fit.variance) / (likeness.sum(axis=1) + NEARBY_PRIOR)
        return Normal(between @ fit.weights, np.sqrt(variance * (np.maximum(unexplained, 0) + fit.noise)))

    def _without_outliers(self, examples: Features, values: np.ndarray) -> "_Fit":
        """Each outlier gets a noise of its own, as large as its error."""
        fit = self._likeliest(examples, values, np.zeros(len(values)))
        if not fit.is_outlier.any():
            return fit
        errors = fit.weights / (fit.whitener**2).sum(axis=0)
        without = self._likeliest(examples, values, fit.is_outlier * errors**2 / fit.others_variances)
        bears_out = without.is_outlier & (without.surprises > BORNE_OUT * fit.surprises)
        return fit if bears_out.any() else without

    def _likeliest(self, examples: Features, values: np.ndarray, own_noises: np.ndarray) -> "_Fit":
        gaps = cdist(examples.smooth, examples.smooth, "sqeuclidean")
        trend = examples.linear @ examples.linear.T
        count = len(values)
        trials = []
        for length in LENGTHS:
            kernel = trend + _nearness(gaps, squared_length := length**2 * (gaps.mean() or 1.0))
            for noise in NOISES:
                cholesky = np.linalg.cholesky(kernel + np.diag(noise + own_noises))
                whitened = solve_triangular(cholesky, values, lower=True)
                variance = (whitened @ whitened + PRIOR_EXAMPLES * self._scatter**2) / (count + PRIOR_EXAMPLES)
                misfit = (count + PRIOR_EXAMPLES) * np.log(variance) / 2 + np.log(cholesky.diagonal()).sum()
                trials.append((misfit, squared_length, noise, variance, cholesky))
        _, squared_length, noise, variance, cholesky = min(trials, key=lambda trial: trial[0])
        whitener = solve_triangular(cholesky, np.eye(count), lower=True)
        weights = whitener.T @ (whitener @ values)
        return _Fit(
            examples, squared_length, noise, variance, whitener, weights, weights**2 / (whitener**2).sum(axis=0)
        )


class _Fit(NamedTuple):
    examples: Features
    squared_length: float
    noise: float
    variance: float
    whitener: np.ndarray  # the inverse of the kernel's Cholesky factor
    weights: np.ndarray
    surprises: np.ndarray  # each example's squared leave-one-out error, on the scale of `variance`

    @property
    def others_variances(self) -> np.ndarray:
        """For each example, the variance that the others alone would give."""
        count = len(self.surprises) + PRIOR_EXAMPLES
        return (count * self.variance - self.surprises) / (count - 1)

    @property
    def is_outlier(self) -> np.ndarray:
        return self.surprises > OUTLIER**2 * self.others_variances


def _nearness(squared_gaps: np.ndarray, squared_length: float) -> np.ndarray:
    """Two scales at once: a chemistry, and a family of near copies within it."""
    exponents = -squared_gaps / (2 * squared_length)
    return (np.exp(exponents) + np.exp(exponents / FINE_SCALE**2)) / 2


def _stacked(points: Sequence[Features]) -> Features:
    return Features(np.array([point.linear for point in points]), np.array([point.smooth for point in points]))
