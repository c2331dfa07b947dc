"""Bands around mean curves that agree with the verdicts: two that part at the last query have a verdict on them."""

import math

import pandas as pd
from scipy.special import stdtrit

from made.metrics.statistics.intervals import ALPHA, MIN_EPISODES, MeanEstimate
from made.metrics.statistics.verdicts import least_p_value


def widths(episodes: pd.DataFrame) -> dict[str, object]:
    """The fewest episodes that have a band, and its half-width in standard errors for 0, 1, 2, ... units."""
    alpha = _alpha(episodes)
    most = max([0, *episodes.groupby("policy").size()])
    factors = [0.0, 0.0, *(float(stdtrit(units - 1, 1 - alpha / 2)) for units in range(2, most + 1))]
    return {"least_episodes": _least_episodes(alpha), "factors": factors}


def margin(values: pd.Series, episodes: pd.DataFrame) -> float:
    """The half-width for one policy's values at one step, indexed by system; NaN if they are too few."""
    estimate = MeanEstimate.of(values)
    alpha = _alpha(episodes)
    if estimate.episodes < _least_episodes(alpha):
        return math.nan
    return float(stdtrit(estimate.units - 1, 1 - alpha / 2)) * estimate.error


def _alpha(episodes: pd.DataFrame) -> float:
    """The strictest level that Holm's correction can ask of any pair."""
    return ALPHA / max(1, math.comb(episodes["policy"].nunique(), 2))


def _least_episodes(alpha: float) -> int:
    return next(count for count in range(MIN_EPISODES, 100) if least_p_value(count) <= alpha)
