"""Ranked structures for one formula."""

from typing import Any

from pymatgen.core import Structure

from made import oracles
from made.crystals import formula_text, parse_formula
from made.crystals.matching import identity
from made.csp import methods, ranking
from made.csp.settings import MAX_CANDIDATES, PredictionSettings
from made.errors import MadeError
from made.policies.generators.predictors import Predictor

MAX_FORMULA_UNITS = 4
OVERSAMPLING = (1, 4, 16)  # each is tried if the one before gave too few distinct structures


def predict(formula: str, **settings: Any) -> list[Structure]:
    """Predict the structures of one formula.

    Args:
        formula: The atoms in the cell, such as `SrTiO3`.
        **settings: `generator`, `n`, `relax` and the other keys on the Structure prediction page.

    Returns:
        Up to `n` distinct structures, best first. A relaxed one has `properties["energy_per_atom"]`, in eV/atom.

    Examples:
        >>> [each.reduced_formula for each in made.csp.predict("Mg2Sn", generator="template", n=2)]
        ['Mg2Sn', 'Mg2Sn']
    """
    search = PredictionSettings.parse(settings)
    unit = parse_formula(formula)
    if (atoms := sum(unit.values())) > identity.MAX_ATOMS:
        raise MadeError(f"{formula_text(unit)} has {atoms} atoms, and the limit is {identity.MAX_ATOMS}.")
    generator = search.build(search.generator, own_formula=True)
    if isinstance(generator, Predictor):
        generator.check(unit)
    if search.relax:
        oracles.load(search.oracle).require(unit)
    most = min(max((search.max_atoms or 0) // atoms, 1), MAX_FORMULA_UNITS)
    cells = [{symbol: units * n for symbol, n in unit.items()} for units in range(1, most + 1)]
    for factor in OVERSAMPLING:
        wanted = min(factor * max(search.candidates, search.n), MAX_CANDIDATES)
        lists = methods.ask(generator, [[cell] * wanted for cell in cells], search.seed)
        if len(candidates := ranking.ranked(lists, search, search.n)) == search.n or not any(x[-1] for x in lists):
            break
    if not candidates:
        raise MadeError(f"The generator made nothing for {formula_text(unit)}. Try another generator or library.")
    return [candidate.structure for candidate in candidates]
