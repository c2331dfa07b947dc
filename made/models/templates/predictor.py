"""From a formula to ranked substitutions: retrieve, score, let alike structures vote together, and rescale."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from ase.data import atomic_numbers

from made._utils.system_caches import system_cache
from made.crystals import Crystal, Formula, dense_volume, geometry, has_dense_volume, rescaled
from made.models.templates import chemistry
from made.models.templates.index import Template, TemplateIndex

VOTERS = 32  # the cheapest substitutions, which decide the order of structures
OXIDATION_CHECKS_PER_VOTER = 4  # times as many are checked for oxidation states
MAX_MAPPINGS = 720
SHELLS = np.linspace(0.5, 2.0, 16)  # in units of (volume per atom)^(1/3)
SHELL_WIDTH = 0.1
SAME_STRUCTURE = 0.25  # the distance between profiles below which two substitutions vote together
MAX_COST_BY_VOLUME = 8.0  # for each element; beyond it the bonding differs, and contacts set the scale


class Substitution(NamedTuple):
    template: Template
    numbers: np.ndarray  # the new atomic number of each of the template's groups
    cost: float

    @property
    def crystal(self) -> Crystal:
        """The volume changes as that of a dense crystal of the same atoms would."""
        old = self.template.crystal
        new = Crystal(self.numbers[self.template.site_groups], old.cell, old.fractions)
        if self.cost > MAX_COST_BY_VOLUME * len(self.numbers) or not has_dense_volume(
            np.append(old.numbers, new.numbers)
        ):
            return rescaled(new)
        scale = (dense_volume(new.numbers) / dense_volume(old.numbers)) ** (1 / 3)
        return Crystal(new.numbers, old.cell * scale, old.fractions)


def ranked(source: TemplateIndex, formula: Formula, n: int, own_formula: bool = True) -> list[Substitution]:
    """Up to `n` distinct structures with exactly this formula in the cell, the likeliest first.

    The cost of each is that of all its voters together, so a structure that many similar compounds have comes first.
    """
    leaders: list[Substitution] = []
    profiles: list[np.ndarray] = []
    votes: list[float] = []
    for count, candidate in enumerate(cheapest(source, formula, own_formula)):
        if count >= VOTERS and (len(leaders) >= n or count >= VOTERS * n):
            break
        own = profile(candidate)
        alike = next((index for index, other in enumerate(profiles) if distance(own, other) < SAME_STRUCTURE), None)
        if alike is None:
            leaders.append(candidate)
            profiles.append(own)
            votes.append(-candidate.cost if count < VOTERS else -np.inf)
        elif count < VOTERS:  # later ones fill up a long list, and must not reorder a short one
            votes[alike] = np.logaddexp(votes[alike], -candidate.cost)
    return [leaders[index] for index in np.argsort(-np.array(votes), kind="stable")[:n]]


def cheapest(source: TemplateIndex, formula: Formula, own_formula: bool) -> Iterator[Substitution]:
    """Every substitution that keeps the counts. All species change at once, so swaps come out right."""
    sizes, numbers = zip(*sorted((n, atomic_numbers[symbol]) for symbol, n in formula.items()), strict=True)
    group = source.with_sizes(sizes)
    mappings = _mappings(sizes, numbers)
    costs = np.zeros((len(group.elements), len(mappings)))
    for old, new in zip(group.elements.T, mappings.T, strict=True):
        costs += chemistry.substitution_costs()[old[:, None], new]
    rows = np.arange(len(costs))
    if not own_formula:
        tagged = np.array(sizes) * len(atomic_numbers)
        rows = rows[(np.sort(group.elements + tagged, axis=1) != tagged + numbers).any(axis=1)]
    order = np.argsort(costs[rows], axis=None, kind="stable")
    at_once = VOTERS * OXIDATION_CHECKS_PER_VOTER
    states = dict(zip(numbers, chemistry.oxidation_states(numbers, sizes), strict=True))
    for start in range(0, len(order), at_once):
        evaluated = []
        for place, mapping in zip(*np.divmod(order[start : start + at_once], len(mappings)), strict=True):
            old_states = chemistry.oxidation_states(tuple(group.elements[rows[place]].tolist()), sizes)
            changed = sum(states[new] != old for new, old in zip(mappings[mapping].tolist(), old_states, strict=True))
            evaluated.append((costs[rows[place], mapping] + chemistry.OXIDATION_WEIGHT * changed, rows[place], mapping))
        for cost, row, mapping in sorted(evaluated):
            if template := group.template(row):
                yield Substitution(template, mappings[mapping], float(cost))


def profile(substitution: Substitution) -> np.ndarray:
    """Neighbours in shells around each element, by element. It tells structures apart far quicker than a matcher."""
    order = np.argsort(substitution.numbers)
    return group_profile(substitution.template)[order][:, order]


def distance(first: np.ndarray, second: np.ndarray) -> float:
    gap, total = first - second, first + second
    return 2 * math.sqrt(np.vdot(gap, gap) / np.vdot(total, total))


@system_cache(maxsize=50_000)
def group_profile(template: Template) -> np.ndarray:
    crystal = template.crystal
    cell = crystal.cell / crystal.volume_per_atom ** (1 / 3)
    sizes = np.bincount(template.site_groups)
    counts = geometry.shell_counts(
        cell, crystal.fractions @ cell, template.site_groups, len(sizes), SHELLS, SHELL_WIDTH
    )
    return counts / np.sqrt(sizes[:, None] * sizes)[..., None]


def _mappings(sizes: tuple[int, ...], numbers: tuple[int, ...]) -> np.ndarray:
    """Each way of giving the groups their elements; of very many, the first few."""
    equals = [
        [number for size, number in zip(sizes, numbers, strict=True) if size == each] for each in sorted({*sizes})
    ]
    orders = (itertools.islice(itertools.permutations(equal), MAX_MAPPINGS) for equal in equals)
    return np.array([sum(order, ()) for order in itertools.islice(itertools.product(*orders), MAX_MAPPINGS)])
