"""Ranked structures for one formula."""

from typing import Any

from made import oracles
from made.crystals import identity
from made.crystals.crystal import formula_text
from made.crystals.formulas import parse_formula
from made.csp import methods, ranking
from made.csp.settings import Prediction
from made.errors import MadeError
from made.policies.predictors import Predictor

MOST_FORMULA_UNITS = 4


def predict(formula: str, **settings: Any) -> list[ranking.Candidate]:
    """The likeliest structures first. Each has a `structure`, an `energy_per_atom` and a `space_group`."""
    search, unit = Prediction.parse(settings), parse_formula(formula)
    if (atoms := sum(unit.values())) > identity.MAX_ATOMS:
        raise MadeError(f"{formula_text(unit)} has {atoms} atoms, and the limit is {identity.MAX_ATOMS}.")
    generator = search.build(search.generator, own_formula=True)
    if isinstance(generator, Predictor):
        generator.check(unit)
    if search.relax:
        oracles.load(search.oracle).require(unit)
    most = 1 if search.exact else min(max(search.max_atoms // atoms, 1), MOST_FORMULA_UNITS)
    cells = [{symbol: units * n for symbol, n in unit.items()} for units in range(1, most + 1)]
    lists = methods.ask(generator, [[cell] * max(search.candidates, search.top) for cell in cells], search.seed)
    if not (candidates := ranking.ranked(lists, search, search.top)):
        raise MadeError(f"The generator made nothing for {formula_text(unit)}. Try another generator or library.")
    return candidates
