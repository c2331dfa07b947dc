"""95% bootstrap intervals. The draws are seeded, so the same data always give the same interval."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

RESAMPLES = 2000


def bootstrap_interval(
    statistic: Callable[[np.ndarray], Any], size: int, resamples: int = RESAMPLES
) -> tuple[float, float]:
    """95% limits on `statistic(indices)`, where `indices` draws `size` items with replacement.

    A statistic that is known only between bounds returns both, and the interval then covers them.
    """
    rng = np.random.default_rng(0)
    return _limits(np.array([statistic(rng.integers(size, size=size)) for _ in range(resamples)]))


def mean_interval(values: pd.Series) -> tuple[float, float]:
    """95% limits on the mean of values indexed by system: systems are drawn again, and then episodes within each.

    With one system the interval speaks for that system alone.
    """
    if len(values) < 2:
        return math.nan, math.nan
    rng = np.random.default_rng(0)
    groups = [group.to_numpy(float) for _, group in values.groupby(level=0)]
    sizes = np.array(list(map(len, groups)))
    flat = np.concatenate(groups)
    starts = np.cumsum(sizes) - sizes
    totals = np.zeros(RESAMPLES)
    counts = np.zeros(RESAMPLES)
    for drawn in rng.integers(len(groups), size=(len(groups), RESAMPLES)):
        places = (rng.random((sizes.max(), RESAMPLES)) * sizes[drawn]).astype(int)
        totals += (flat[starts[drawn] + places] * (np.arange(sizes.max())[:, None] < sizes[drawn])).sum(axis=0)
        counts += sizes[drawn]
    return _limits(totals / counts)


def _limits(values: np.ndarray) -> tuple[float, float]:
    if values.ndim == 2:  # bounds, which may be infinite, so they are not interpolated
        return np.quantile(values[:, 0], 0.025, method="lower"), np.quantile(values[:, 1], 0.975, method="higher")
    return np.quantile(values, 0.025), np.quantile(values, 0.975)
