"""How new, how varied and how valid an episode's crystals are, as plain JSON values."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from made._utils.system_caches import system_cache
from made.crystals import Crystal, geometry, is_distance_valid, is_smact_valid, symmetry
from made.crystals.matching import Catalogue, identity, is_new_framework
from made.episodes import DiscoveryCounter, Query
from made.known import KnownSet
from made.models.templates import PrototypeIndex, TemplateIndex, predictor, template_of

__all__ = ["of_episode"]

VERSION = 2  # version 1 compared a find with only the four likeliest known frameworks
SYMPREC = 0.1  # Å; a relaxation stops short of exact symmetry
AMD_NEIGHBOURS = 100
TEMPLATES_COMPARED = 3
TEMPLATES_SEEN = 2000

_space_group = system_cache(maxsize=4096)(symmetry.space_group)


def of_episode(known: KnownSet, queries: Sequence[Query], tally: DiscoveryCounter, protocol: str) -> dict[str, Any]:
    """Measure how new and how varied an episode's results are. It needs structure matching, so a record keeps it.

    Args:
        known: The episode's known set.
        queries: Its queries.
        tally: Its count of discoveries.
        protocol: `strict` or `paper`, which decides the geometry that is measured.

    Returns:
        `version`, `finds` and `diversity`, as the Record formats page describes them.

    Examples:
        >>> episode = made.load_results("results/example").scored[0]
        >>> record = episode.record
        >>> sorted(of_episode(record.known, record.queries, episode.counter, "strict"))
        ['diversity', 'finds', 'version']
    """
    rows = diversity_rows(known, queries, tally, protocol)
    return {"version": VERSION, "finds": finds(known, queries, PrototypeIndex()), "diversity": rows}


def stored_finds(stored: Mapping[str, Any], known: KnownSet, queries: Sequence[Query]) -> dict[int, dict[str, Any]]:
    """By step, what a record's measures say of these queries. Version 1's new frameworks are checked again."""
    crystals = {query.step: query.relaxed for query in queries if query.relaxed}
    kept = {find["step"]: dict(find) for find in stored.get("finds", ()) if find["step"] in crystals}
    if stored.get("version", 1) == 1:
        for step, find in kept.items():
            find["new_framework"] = find["new_framework"] and is_new_framework(crystals[step], known.geometries)
    return kept


def finds(known: KnownSet, queries: Sequence[Query], templates: TemplateIndex) -> list[dict[str, Any]]:
    """For each query that was a discovery at its own step. The hull only falls, so no other can ever be one."""
    return [
        {
            "step": query.step,
            "new_framework": is_new_framework(query.relaxed, known.geometries),
            "new_type": is_new_type(query.relaxed, templates),
            "space_group": symmetry.space_group(query.relaxed, SYMPREC),
        }
        for query in queries
        if query.discovery and query.relaxed
    ]


def diversity_rows(
    known: KnownSet, queries: Sequence[Query], counter: DiscoveryCounter, protocol: str
) -> list[dict[str, Any]]:
    judged = [query.relaxed if protocol == "strict" else query.relaxed and query.submitted for query in queries]
    checks = [validity(query.submitted) for query in queries]
    rows = []
    for subset, members in {
        "all": np.ones(len(queries), bool),
        "stable": counter.stable,
        "discovered": counter.discovered,
    }.items():
        chosen = np.flatnonzero(members)
        shares = {
            name: float(np.mean([checks[i][name] for i in chosen])) if len(chosen) else None for name in checks[0]
        }
        crystals = [crystal for index in chosen if (crystal := judged[index])]
        rows.append({"subset": subset} | diversity(crystals, known.system) | shares)
    return rows


def diversity(crystals: Sequence[Crystal], elements: Sequence[str]) -> dict[str, float]:
    """Distances are over all pairs, and are 0 with fewer than two structures."""
    fractions = np.array([crystal.counts(elements) / len(crystal) for crystal in crystals])
    groups = Counter(map(_space_group, crystals))
    undetermined = groups.pop(None, 0)
    shares = np.array(list(groups.values())) / max(groups.total(), 1)
    lengths = [np.linalg.norm(crystal.cell, axis=1) for crystal in crystals]
    return {
        "count": len(crystals),
        "formulas": len({crystal.reduced_formula for crystal in crystals}),
        **_distances("l1", fractions, "cityblock"),
        **_distances("l2", fractions, "euclidean"),
        "structures": sum(map(Catalogue().add_if_new, crystals)),
        "space_groups": len(groups),
        "space_groups_undetermined": undetermined,
        "space_group_entropy": float((shares * np.log(1 / shares)).sum()),  # nats
        "lattice_variance": float(np.var(lengths, axis=0).mean()) if crystals else 0.0,  # Å²
        **_distances("amd", np.array(list(map(average_minimum_distances, crystals))), "chebyshev"),
    }


def validity(crystal: Crystal | None) -> dict[str, bool]:
    return {
        "distance_valid": crystal is not None and is_distance_valid(crystal),
        "smact_valid": crystal is not None and is_smact_valid(crystal),
    }


@system_cache(maxsize=4096)
def average_minimum_distances(crystal: Crystal) -> np.ndarray:
    """The mean distance (Å) from an atom to its k-th neighbour."""
    even_spread = (3 * AMD_NEIGHBOURS * crystal.volume_per_atom / (4 * np.pi)) ** (1 / 3)
    cutoff = min(even_spread, AMD_NEIGHBOURS * geometry.shortest_translation(crystal.cell))
    while True:
        atoms, _, lengths = geometry.neighbours(crystal.cell, crystal.positions, cutoff)
        owners = atoms.ravel()
        lengths = np.repeat(lengths, 2)
        if np.bincount(owners, minlength=len(crystal)).min() >= AMD_NEIGHBOURS:
            return np.mean([np.sort(lengths[owners == atom])[:AMD_NEIGHBOURS] for atom in range(len(crystal))], axis=0)
        cutoff *= 1.2


def _distances(name: str, points: np.ndarray, metric: str) -> dict[str, float]:
    distances = pdist(points, metric) if len(points) > 1 else np.zeros(1)
    return {
        f"{name}_{statistic}": float(getattr(distances, statistic)()) for statistic in ("min", "mean", "max", "std")
    }


def is_new_type(crystal: Crystal, templates: TemplateIndex) -> bool:
    """No substitution of its elements into a template is this structure."""
    if (structure := identity.primitive(crystal)) is None:
        return False
    primitive = Crystal.of(structure)
    own = template_of("", primitive, np.unique(primitive.numbers, return_inverse=True)[1])
    profile = predictor.profile(predictor.Substitution(own, own.elements, 0))
    substitutions = list(itertools.islice(predictor.cheapest(templates, primitive.amounts, True), TEMPLATES_SEEN))
    substitutions.sort(key=lambda each: predictor.distance(predictor.profile(each), profile))
    return not any(identity.matches(primitive, each.crystal) for each in substitutions[:TEMPLATES_COMPARED])
