"""Substitutions into a library's crystals of other systems, the chemically closest formulas first."""

import itertools

import numpy as np
from ase.data import atomic_numbers

from made.known import KnownLibrary
from made.models.templates import LibraryIndex, chemistry, predictor

STRUCTURES_PER_FORMULA = 3
FORMULAS = 1_500  # for each number of elements
TURNS = (2, 3, 3, 4, 3, 2, 4)  # the numbers of elements, in the order that they are taken


def substitutions(library, system, max_atoms, start=0):
    """From the formula at `start` on, a list of crystals for each."""
    dataset = KnownLibrary((library,), system).dataset
    dataset = dataset.where(dataset.counts.sum(axis=1) <= max_atoms)
    queues = {count: iter(likeliest_formulas(dataset.counts, system, count)) for count in set(TURNS)}
    formulas = filter(None, (next(queues[count], None) for count in TURNS * FORMULAS))
    index = LibraryIndex(dataset)
    for formula in itertools.islice(formulas, start, None):
        yield [each.crystal for each in predictor.ranked(index, formula, STRUCTURES_PER_FORMULA)]


def likeliest_formulas(counts, system, element_count):
    counts = counts[(counts > 0).sum(axis=1) == element_count]
    old = np.nonzero(counts)[1].reshape(-1, element_count)
    amounts = np.take_along_axis(counts, old, axis=1)
    costs = {}
    for symbols in itertools.permutations(system, element_count):
        totals = chemistry.substitution_costs()[old, [atomic_numbers[symbol] for symbol in symbols]].sum(axis=1)
        for row in np.argsort(totals, kind="stable")[: 4 * FORMULAS]:
            formula = tuple(sorted(zip(symbols, amounts[row].tolist(), strict=True)))
            costs[formula] = min(totals[row], costs.get(formula, np.inf))
    return [dict(formula) for formula in sorted(costs, key=costs.get)[:FORMULAS]]
