"""Candidates by editing the crystals that are nearest to the hull."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from pydantic import PositiveInt

from made.crystals import Crystal, Formula, FormulaSpace, formula_text
from made.episodes import State
from made.policies import parents
from made.policies.component import Component
from made.policies.hull_search.sources import CandidateSources

SHARES = {"changed": 0.7, "walked": 0.2, "crossed": 0.1}
KEPT = 64  # of one formula: the latest, whose parents are the best


@dataclass
class _Children:
    sources: CandidateSources
    by_formula: defaultdict[str, deque[Crystal]] = field(default_factory=lambda: defaultdict(partial(deque, [], KEPT)))
    step: int = 0


class MutateGenerator(Component):
    """Edits the crystals near the hull: substitutes, empties or fills sites, crosses two, or distorts one."""

    size: PositiveInt = 192  # children that are made before each query

    def narrow(self, state: State, space: FormulaSpace) -> FormulaSpace:
        """An edit decides its own formula, so the planner chooses among those that have come up."""
        examples = [each[0].counts(state.elements) for each in self._children(state).values() if each]
        places = space.find(np.array(examples, int).reshape(-1, len(state.elements)))
        return space[np.unique(places[places >= 0])]

    def generate(self, state: State, formulas: Sequence[Formula], n: int) -> list[Crystal]:
        waiting = [self._children(state)[formula_text(formula)] for formula in formulas]
        return [each.pop() for each in waiting for _ in range(min(n, len(each)))]

    def _children(self, state: State) -> defaultdict[str, deque[Crystal]]:
        made = self.remembered(state, lambda: _Children(CandidateSources(state, generators=[])))
        if made.step != state.step:
            made.step = state.step
            for children in made.sources.draw(self.size, parents.near_hull(state), state, SHARES).values():
                for child in children:
                    made.by_formula[child.formula].append(child)
        return made.by_formula
