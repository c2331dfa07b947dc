"""How well generated crystals cover reference ones under the loose rule: match rate, METRe and cRMSE.

METRe and cRMSE are from Martirossyan et al., arXiv:2509.12178.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from pymatgen.analysis.structure_matcher import StructureMatcher

from made._utils import tracked
from made.crystals.crystal import Crystal
from made.crystals.matching.identity import comparable_pair

SITE_TOLERANCE = 0.5  # in units of (volume per atom)^(1/3), as every distance here is

_MATCHER = StructureMatcher(ltol=0.3, stol=SITE_TOLERANCE, angle_tol=10)


@functools.lru_cache(maxsize=100_000)
def rms_distance(sample: Crystal | None, reference: Crystal) -> float:
    """NaN when the two do not match. The rule bounds the RMS displacement, where the strict one bounds the largest."""
    if sample is None or sample.reduced_formula != reference.reduced_formula:
        return np.nan
    pair = comparable_pair(sample, reference)
    try:
        found = pair and len(pair[0]) == len(pair[1]) and _MATCHER.get_rms_dist(*pair)
    except Exception:
        return np.nan
    return float(found[0]) if found else np.nan


def one_to_one(samples: Sequence[Crystal | None], references: Sequence[Crystal]) -> np.ndarray:
    """Each reference's distance from its own sample."""
    return np.array([rms_distance(*pair) for pair in tracked("Matching", list(zip(samples, references, strict=True)))])


def everyone_to_reference(samples: Sequence[Crystal | None], references: Sequence[Crystal]) -> np.ndarray:
    """Each reference's least distance from any sample. One sample may cover several references."""
    by_formula = defaultdict(list)
    for sample in filter(None, samples):
        by_formula[sample.reduced_formula].append(sample)
    return np.array(
        [
            np.fmin.reduce([np.nan, *(rms_distance(sample, one) for sample in by_formula[one.reduced_formula])])
            for one in tracked("Matching", references)
        ]
    )


def rate(distances: np.ndarray) -> float:
    return float(np.isfinite(distances).mean())


def corrected(distances: np.ndarray) -> np.ndarray:
    """A miss counted at the tolerance. The mean of these is cRMSE."""
    return np.nan_to_num(distances, nan=SITE_TOLERANCE)
