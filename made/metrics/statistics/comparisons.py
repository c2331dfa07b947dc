"""Every pair of policies, compared on one score."""

import itertools
from collections.abc import Iterable, Sequence

import pandas as pd

from made.metrics.statistics.verdicts import MSUN_RESOLUTION, Comparison, compare

# The least difference worth more episodes, and the greatest that there can be.
SCALES = dict.fromkeys(["msun", "audc", "gap_closed", "gap_area", "recall"], (MSUN_RESOLUTION, 1.0))
SCALES["hull_gain"] = (0.0005, float("inf"))  # eV/atom


def paired_comparisons(episodes: pd.DataFrame, families: Iterable[Sequence[str]], score: str) -> pd.DataFrame:
    """Policies are compared within each family, on the episodes that both have a score for."""
    resolution, greatest = SCALES[score]
    scores = episodes.pivot(index=["system", "episode"], columns="policy", values=score)
    rows = []
    for policies in families:
        pairs = itertools.combinations(policies, 2)
        gaps = {pair: (scores[pair[0]] - scores[pair[1]]).dropna().droplevel("episode") for pair in pairs}
        family = {pair: each for pair, each in gaps.items() if len(each)}
        rows += [(*pair, *each) for pair, each in zip(family, compare(list(family.values()), resolution), strict=True)]
    table = pd.DataFrame(rows, columns=["policy", "other", *Comparison._fields])
    table[["low", "high"]] = table[["low", "high"]].clip(-greatest, greatest)
    return table.astype({"episodes_needed": "Int64", "systems_needed": "Int64"})
