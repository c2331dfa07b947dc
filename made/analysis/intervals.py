"""Bootstrap intervals that respect how episodes are grouped."""

import math

import numpy as np
import pandas as pd

from made.analysis.curves import BOOTSTRAP_SAMPLES


def mean_interval(values: pd.Series) -> tuple[float, float]:
    """95% limits on the mean of values indexed by system: systems are drawn again, and then episodes within each.

    With one system the interval speaks for that system alone.
    """
    if len(values) < 2:
        return math.nan, math.nan
    rng, groups = np.random.default_rng(0), [group.to_numpy(float) for _, group in values.groupby(level=0)]
    sizes, flat = np.array(list(map(len, groups))), np.concatenate(groups)
    starts, totals, counts = np.cumsum(sizes) - sizes, np.zeros(BOOTSTRAP_SAMPLES), np.zeros(BOOTSTRAP_SAMPLES)
    for drawn in rng.integers(len(groups), size=(len(groups), BOOTSTRAP_SAMPLES)):
        places = (rng.random((sizes.max(), BOOTSTRAP_SAMPLES)) * sizes[drawn]).astype(int)
        totals += (flat[starts[drawn] + places] * (np.arange(sizes.max())[:, None] < sizes[drawn])).sum(axis=0)
        counts += sizes[drawn]
    low, high = np.quantile(totals / counts, [0.025, 0.975])
    return float(low), float(high)
