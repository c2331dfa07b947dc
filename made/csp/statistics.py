"""Intervals over targets, and how two methods' successes overlap."""

import numpy as np
from scipy.stats import binomtest

from made.metrics.statistics.intervals import bootstrap_interval

RESAMPLES = 10_000
CLASSES = ("both", "template only", "model only", "neither")


def mean_with_interval(values: np.ndarray) -> dict[str, float]:
    """Over the targets where it is defined, with a 95% bootstrap interval."""
    defined = values[np.isfinite(values)]
    if not len(defined):
        return {"value": np.nan, "low": np.nan, "high": np.nan, "targets": 0}
    low, high = bootstrap_interval(lambda drawn: defined[drawn].mean(), len(defined), RESAMPLES)
    return {"value": float(defined.mean()), "low": low, "high": high, "targets": len(defined)}


def decomposition(model: np.ndarray, template: np.ndarray) -> dict[str, float]:
    """The share of targets in each class, and the exact McNemar p-value of the two rates being equal."""
    counts = [int(each.sum()) for each in (model & template, ~model & template, model & ~template, ~model & ~template)]
    disagreements = counts[1] + counts[2]
    p_value = binomtest(counts[1], disagreements).pvalue if disagreements else 1.0
    return {name: count / len(model) for name, count in zip(CLASSES, counts, strict=True)} | {"p": float(p_value)}
