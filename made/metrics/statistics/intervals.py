"""95% intervals that hold for few episodes. Bootstrap draws are seeded, so the same data give the same interval."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit  # scipy.stats is slow to import, and every run ends here

ALPHA = 0.05
RESAMPLES = 2000
MIN_EPISODES = 3  # two counts are often equal by chance, which looks like no noise at all
MIN_RATIO_SYSTEMS = 8  # fewer too often fall all on one side of the truth, which no resampling can tell


class MeanEstimate(NamedTuple):
    """A mean over episodes, and its standard error from independent units: systems, or the episodes of a lone one."""

    mean: float
    error: float
    units: int
    episodes: int

    @classmethod
    def of(cls, values: pd.Series) -> "MeanEstimate":
        """`values` has a row for each episode, indexed by system."""
        values = values.dropna().astype(float)
        systems = values.groupby(level=0)
        if systems.ngroups < 2:
            return cls(values.mean(), values.sem(), len(values), len(values))
        variance = systems.mean().var() * ((systems.size() / len(values)) ** 2).sum()
        if repeats := len(values) - systems.ngroups:
            # A few systems can agree by chance, but their mean is no surer than the scatter of their episodes allows.
            within = ((values - systems.transform("mean")) ** 2).sum() / repeats
            variance = max(variance, within / len(values))
        return cls(values.mean(), math.sqrt(variance), systems.ngroups, len(values))

    def interval(self, least: float = -math.inf, most: float = math.inf) -> tuple[float, float]:
        """Student's 95% limits, cut to the values that are possible."""
        if self.episodes < MIN_EPISODES:
            return math.nan, math.nan
        margin = stdtrit(self.units - 1, 1 - ALPHA / 2) * self.error
        return max(self.mean - margin, least), min(self.mean + margin, most)


def mean_interval(values: pd.Series, least: float = -math.inf, most: float = math.inf) -> tuple[float, float]:
    """95% limits on the mean of values indexed by system. With one system they speak for that system alone."""
    return MeanEstimate.of(values).interval(least, most)


def bootstrap_interval(
    statistic: Callable[[np.ndarray], Any], size: int, resamples: int = RESAMPLES, tail: float = ALPHA / 2
) -> tuple[float, float]:
    """Limits on `statistic(indices)`, where `indices` draws `size` items with replacement.

    They leave out the share `tail` of the draws on each side. A statistic that is known only between bounds returns
    both, and the interval then covers them.
    """
    rng = np.random.default_rng(0)
    values = np.array([statistic(rng.integers(size, size=size)) for _ in range(resamples)])
    if values.ndim == 2:  # bounds, which may be infinite, so they are not interpolated
        return np.quantile(values[:, 0], tail, method="lower"), np.quantile(values[:, 1], 1 - tail, method="higher")
    return np.quantile(values, tail), np.quantile(values, 1 - tail)


def expanded_tail(size: int) -> float:
    """The `tail` that widens a bootstrap of few items to a 95% interval, as Student's t widens a normal one.

    With `size - 1` degrees of freedom, ratios of counts on eight systems still missed in about 6% of simulated runs.
    """
    freedom = max(size - 2, 1)
    return float(ndtr(math.sqrt(size / freedom) * stdtrit(freedom, ALPHA / 2)))
