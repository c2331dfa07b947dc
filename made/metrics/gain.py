"""AF and EF on hull gain. A curve is the gain in eV/atom after 0, 1, ..., B queries."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from made.metrics.curves import Ratio, enhancement
from made.metrics.scored import ScoredEpisode

GAIN_RATIOS = ["hull_gain_af", "hull_gain_ef", "hull_gain_af_note", "hull_gain_ef_note"]
ROUNDING = 1e-9  # relative; a mean of equal gains may differ from them in the last digit


def gain_acceleration(curve: np.ndarray, baseline: np.ndarray) -> Ratio:
    """How many times sooner than the baseline it reaches the smaller of their final gains."""
    budget = len(curve) - 1
    if target := min(curve[-1], baseline[-1]) * (1 - ROUNDING):
        return Ratio.exactly(float(np.argmax(baseline >= target) / np.argmax(curve >= target)))
    own = int(np.argmax(curve > 0))  # 0 if it gains nothing
    other = int(np.argmax(baseline > 0))
    return Ratio(low=budget / own if own else 0.0, high=other / budget if other else math.inf)


class GainRatios:
    """The columns GAIN_RATIOS, against the baseline's mean curve on each system."""

    def __init__(self, episodes: Sequence[ScoredEpisode]) -> None:
        grouped = defaultdict(list)
        for episode in episodes:
            grouped[episode.key["policy"], episode.key["system"]].append(episode.gain_curve)
        self._means = {key: np.mean(each, axis=0) for key, each in grouped.items()}

    def of_episode(self, episode: ScoredEpisode) -> dict[str, Any]:
        return _columns(episode.gain_curve, self._means.get((episode.baseline, episode.key["system"])))

    def of_policy(self, policy: str, baseline: str) -> dict[str, Any]:
        """From curves pooled over the systems that both have finished."""
        systems = [system for name, system in self._means if name == policy and (baseline, system) in self._means]
        if not systems:
            return _columns(None, None)
        own = np.mean([self._means[policy, system] for system in systems], axis=0)
        other = np.mean([self._means[baseline, system] for system in systems], axis=0)
        return _columns(own, other)


def _columns(curve: np.ndarray | None, baseline: np.ndarray | None) -> dict[str, Any]:
    if curve is None or baseline is None:
        values = [math.nan, math.nan, "no baseline", "no baseline"]
    elif math.isnan(curve[-1] + baseline[-1]):
        values = [math.nan, math.nan, "undefined", "undefined"]
    else:
        af = gain_acceleration(curve, baseline)
        ef = enhancement(curve, baseline)
        values = [af.value, ef.value, af.note, ef.note]
    return dict(zip(GAIN_RATIOS, values, strict=True))
