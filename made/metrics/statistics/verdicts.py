"""Which paired differences are more than luck, and how many episodes the others need."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from made.metrics.statistics.intervals import ALPHA, MeanEstimate

POWER = 0.8
MSUN_RESOLUTION = 0.02  # one discovery in 50 queries
MAX_UNITS = 10**9


class Comparison(NamedTuple):
    """The interval is this difference's own; `p_value` and `verdict` are corrected for its whole family."""

    difference: float
    low: float
    high: float
    pairs: int
    p_value: float
    verdict: str
    episodes_needed: int | None  # of each policy in all, if there are too few
    systems_needed: int | None  # to spread them over


def compare(family: Sequence[pd.Series], resolution: float = MSUN_RESOLUTION) -> list[Comparison]:
    """Judge paired differences, each indexed by system, with a 5% chance of any false `better` or `worse` among them.

    No more episodes are asked for than it takes to find a difference of `resolution`.
    """
    estimates = [MeanEstimate.of(gaps) for gaps in family]
    p_values = holm([_p_value(estimate) for estimate in estimates])
    comparisons = []
    for gaps, estimate, p_value in zip(family, estimates, p_values, strict=True):
        episodes = None
        systems = None
        if p_value <= ALPHA:
            verdict = "better" if estimate.mean > 0 else "worse"
        elif (units := _units_needed(estimate, resolution, ALPHA / len(family))) > estimate.units:
            verdict = "too few episodes"
            episodes = math.ceil(units * estimate.episodes / estimate.units)
            systems = units if gaps.index.nunique() > 1 else 1
        else:
            verdict = "no clear difference"
        comparisons.append(
            Comparison(estimate.mean, *estimate.interval(), estimate.episodes, p_value, verdict, episodes, systems)
        )
    return comparisons


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction, which holds however the tests depend on each other."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return corrected.clip(max=1).tolist()


def _p_value(estimate: MeanEstimate) -> float:
    if estimate.units < 2 or math.isclose(estimate.mean, 0, abs_tol=1e-12):  # sums of fractions are not exact
        return 1.0
    statistic = abs(estimate.mean) / estimate.error if estimate.error else math.inf
    return max(2 * stdtr(estimate.units - 1, -statistic), least_p_value(estimate.episodes))


def least_p_value(pairs: float) -> float:
    """How often one of two policies that toss a coin for all or nothing wins every pair.

    Their differences then have no variance, which a t test alone would take for certainty.
    """
    return 2 * 0.25**pairs


def _units_needed(estimate: MeanEstimate, resolution: float, alpha: float) -> int:
    """The fewest that would find the observed difference with the chance `POWER`, at the observed scatter."""
    deviation = estimate.error * math.sqrt(estimate.units) if estimate.units > 1 else 0.0
    difference = max(abs(estimate.mean), resolution)

    def is_enough(units: int) -> bool:
        margin = stdtrit(units - 1, [1 - alpha / 2, POWER]).sum() * deviation / math.sqrt(units)
        return margin <= difference and least_p_value(units * estimate.episodes / estimate.units) <= alpha

    return bisect.bisect_left(range(MAX_UNITS), True, lo=2, key=is_enough)
