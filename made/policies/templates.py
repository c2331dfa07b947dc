"""Candidates by substitution: a formula's elements placed on the sites of known structure types."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from made.crystals import symmetry
from made.crystals.crystal import Crystal
from made.crystals.formulas import Formula, FormulaSpace
from made.crystals.prototypes import Prototype, aflow_prototypes
from made.envs.state import State
from made.policies.component import Component

MAX_ORBITS_TO_SPLIT = 6  # the ways of splitting grow faster than exponentially


class Template(NamedTuple):
    prototype: Prototype
    site_groups: np.ndarray  # each site's group, numbered by rising size; one element fills a group
    splits: int  # how many more groups it has than the prototype has species


class TemplateGenerator(Component):
    """Substitutes into the AFLOW prototypes and rescales the volume. Distinct sites may get different elements."""

    def narrow(self, state: State, space: FormulaSpace) -> FormulaSpace:
        return self.remembered(state, lambda: space.with_sizes(_templates().__contains__))

    def generate(self, state: State, formulas: Sequence[Formula], n: int) -> list[Crystal]:
        crystals = []
        for formula in formulas:
            options = list(_fillings(formula))
            shuffled = [options[index] for index in state.rng.permutation(len(options))]
            for template, symbols in sorted(shuffled, key=lambda option: option[0].splits)[:n]:
                crystals.append(template.prototype.decorated([symbols[group] for group in template.site_groups]))
        return crystals


def _fillings(formula: Formula) -> Iterator[tuple[Template, tuple[str, ...]]]:
    """Each template with this formula's counts, with each way of giving its groups their elements."""
    sizes = sorted(formula.values())
    equals = [sorted(symbol for symbol in formula if formula[symbol] == size) for size in sorted(set(sizes))]
    for template in _templates().get(tuple(sizes), ()):
        for orders in itertools.product(*map(itertools.permutations, equals)):
            yield template, tuple(itertools.chain(*orders))


@functools.cache
def _templates() -> dict[tuple[int, ...], list[Template]]:
    """By the rising sizes of their groups."""
    templates = defaultdict(list)
    for prototype in aflow_prototypes():
        species = prototype.site_kinds
        for groups in _groupings(species, symmetry.orbits(prototype.crystal)):
            sizes = np.bincount(groups)
            by_size = np.argsort(np.argsort(sizes, kind="stable"))[groups]
            template = Template(prototype, by_size, len(sizes) - int(species.max()) - 1)
            templates[tuple(sorted(sizes.tolist()))].append(template)
    return dict(templates)


def _groupings(species: np.ndarray, orbits: np.ndarray) -> Iterator[np.ndarray]:
    """The sites grouped by species, and then every finer grouping that keeps the symmetry."""
    if orbits.max() >= MAX_ORBITS_TO_SPLIT:
        yield species
        return
    orbit_species = species[np.unique(orbits, return_index=True)[1]]
    groupings: list[list[int]] = [[]]
    for kind in orbit_species:
        groupings = [
            [*earlier, group]
            for earlier in groupings
            for group in range(len(set(earlier)) + 1)
            if group not in earlier or orbit_species[earlier.index(group)] == kind
        ]
    yield from (np.array(grouping)[orbits] for grouping in groupings)
