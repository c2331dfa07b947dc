"""Ranked structures for one formula."""

from typing import Any

from pymatgen.core import Structure

from made import oracles
from made.crystals import identity
from made.crystals.crystal import formula_text
from made.crystals.formulas import parse_formula
from made.csp import methods, ranking
from made.csp.settings import MAX_CANDIDATES, Prediction
from made.errors import MadeError
from made.policies.predictors import Predictor

MOST_FORMULA_UNITS = 4
OVERSAMPLING = (1, 4, 16)  # each is tried if the one before gave too few distinct structures


def predict(formula: str, **settings: Any) -> list[Structure]:
    """Up to `n` distinct structures, best first. A relaxed one has `properties["energy_per_atom"]`, in eV."""
    search, unit = Prediction.parse(settings), parse_formula(formula)
    if (atoms := sum(unit.values())) > identity.MAX_ATOMS:
        raise MadeError(f"{formula_text(unit)} has {atoms} atoms, and the limit is {identity.MAX_ATOMS}.")
    generator = search.build(search.generator, own_formula=True)
    if isinstance(generator, Predictor):
        generator.check(unit)
    if search.relax:
        oracles.load(search.oracle).require(unit)
    most = min(max((search.max_atoms or 0) // atoms, 1), MOST_FORMULA_UNITS)
    cells = [{symbol: units * n for symbol, n in unit.items()} for units in range(1, most + 1)]
    for factor in OVERSAMPLING:
        wanted = min(factor * max(search.candidates, search.n), MAX_CANDIDATES)
        lists = methods.ask(generator, [[cell] * wanted for cell in cells], search.seed)
        if len(candidates := ranking.ranked(lists, search, search.n)) == search.n or not any(x[-1] for x in lists):
            break
    if not candidates:
        raise MadeError(f"The generator made nothing for {formula_text(unit)}. Try another generator or library.")
    return [candidate.structure for candidate in candidates]
