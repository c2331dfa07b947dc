"""The policy's settings, and what it does at each step."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from pymatgen.core import Structure

from made import oracles
from made.crystals import System, check_formula_count
from made.errors import MadeError
from made.policies import State, registry
from made.policies.adaptive.search import Search
from made.policies.adaptive.sources import Doping, Generation, Rearrangement, Redecoration
from made.policies.component import Filters, Generators
from made.policies.pipeline import no_allowed_formula
from made.policies.selectors.surrogate import UsesSurrogate

SPARE_SEARCHES = 20  # for when no candidate passes the filters
USUAL_FORCE_CALLS = 25  # of one relaxation


class ActiveSearch(UsesSurrogate):
    """Mutates and generates candidates, corrects its surrogate from each answer, and submits the best."""

    generators: Generators = ("template", "maskgxt")
    filters: Filters = ("unique",)
    relaxations: PositiveInt = 10  # by the surrogate, in the search before each query
    first_searches: NonNegativeInt = 12  # more, before the first query
    framework_bonus: NonNegativeFloat = 0.5  # the extra worth of a discovery whose framework is new

    def require_size(self, system: System, max_atoms: int) -> None:
        check_formula_count(system, max_atoms)

    def propose(self, state: State) -> Structure:
        search = self.remembered(state, lambda: self._begin(state))
        search.learn_answers(state)
        for _ in range(SPARE_SEARCHES):
            if relaxations := self._affordable(state):
                search.explore(state, relaxations)
            best = search.take_best(state, self.filters)
            if best := best or (None if relaxations else search.guess(state, self.filters)):
                return best.structure
        raise MadeError("The search finds nothing new to submit. Raise max_atoms, or lower the budget.")

    def _begin(self, state: State) -> Search:
        self.require(state.elements)
        if state.constraints and not state.formulas:
            raise no_allowed_formula(state)
        sources = [Redecoration("redecorated", scatter=0.02), Rearrangement("rearranged", scatter=0.04)]
        sources += [Doping("doped", scatter=0.04)] if state.constraints else []
        sources += [Generation(*named) for named in registry.by_name("generator", self.generators).items()]
        search = Search(state, oracles.load_surrogate(self.oracle, state.corrections), sources, self.framework_bonus)
        for searches_left in range(self.first_searches, 0, -1):
            if relaxations := self._affordable(state, searches_left):
                search.explore(state, relaxations)
        return search

    def _affordable(self, state: State, extra_searches: int = 0) -> int:
        """The relaxations of one search: an even share of the surrogate budget among the searches to come."""
        if (left := state.surrogate_budget_left) is None:
            return self.relaxations
        share = left / (state.budget_left + extra_searches) / USUAL_FORCE_CALLS
        rounded = int(share + state.rng.random())  # at random, so that it is right on average
        return min(self.relaxations, rounded)
