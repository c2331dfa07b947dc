"""How far a prediction is from its target, match or no match (Wei et al., Comput. Mater. Sci. 235, 112802)."""

import functools
import warnings
from typing import Any

import numpy as np

from made._utils import optional
from made.crystals import Crystal, symmetry
from made.crystals.matching import identity


def fingerprints_missing() -> list[str]:
    return optional.missing("matminer", "The fingerprint distance")


def fingerprint_distance(first: Crystal, second: Crystal) -> float:
    """NaN where it is undefined, or matminer is absent."""
    return np.nan if fingerprints_missing() else float(np.linalg.norm(fingerprint(first) - fingerprint(second)))


@functools.lru_cache(maxsize=4096)
def fingerprint(crystal: Crystal) -> np.ndarray:
    """The mean, deviation, least and greatest of CrystalNN's order parameters. Equivalent sites are done once."""
    orbits = symmetry.orbits(crystal)
    structure = crystal.structure
    if identity.primitive(crystal) is None:
        return np.array(np.nan)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about radii, for every element without an oxidation state
            firsts = np.unique(orbits, return_index=True)[1]
            sites = np.array([_featuriser().featurize(structure, int(site)) for site in firsts])[orbits]
    except (ValueError, RuntimeError):  # no Voronoi cell could be built
        return np.array(np.nan)
    return np.column_stack([sites.mean(axis=0), sites.std(axis=0), sites.min(axis=0), sites.max(axis=0)]).ravel()


@functools.cache
def _featuriser() -> Any:
    from matminer.featurizers.site.fingerprint import CrystalNNFingerprint

    return CrystalNNFingerprint.from_preset("ops", distance_cutoffs=None, x_diff_weight=0)
