"""What the tools work on in one episode: the numbered candidates, and what a potential says of them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

from made.crystals import Crystal, reduced_formula_text
from made.episodes import HullGain, State
from made.errors import MadeError
from made.known import KnownSet
from made.oracles import meter
from made.policies import parts, registry, surrogates
from made.policies.hull_search.learned_search import LearnedCandidate, LearnedSearch
from made.policies.hull_search.screening import ScreenedCandidate, Screening
from made.policies.llm import context, replies
from made.policies.llm.actions import Turn
from made.policies.llm.buffer import Buffer, Entry, counted
from made.policies.llm.names import Names
from made.policies.pipeline import as_crystals, first_rejections
from made.policies.protocols import Filter, Generator, Selector
from made.policies.selectors.surrogate import UsesSurrogate

NEW_LISTED = 6
CALLS_FOR_A_CANDIDATE = 500  # where there is no budget: enough to finish every relaxation
USUAL_BUDGET = 20_000  # force calls, likewise; it decides how many known crystals calibrate the surrogate

Potential = Literal["surrogate", "learned"]
Estimate = LearnedCandidate | ScreenedCandidate


class Game(Turn):
    """Its `state` is set anew before each request. It screens as `hull-search` does, with the same two searches."""

    def __init__(
        self,
        state: State,
        generators: Sequence[Generator],
        selectors: Sequence[Selector],
        filters: Sequence[Filter],
        hide_elements: bool,
        size: int = 1024,
    ) -> None:
        super().__init__(state, Buffer(size), registry.by_name("generator", generators), {}, filters)
        self.names = Names(state, hide_elements)
        self.potential: Potential | None = None  # that of the latest `screen`
        self.learned_estimates: dict[Crystal, float] = {}  # of submitted crystals, in eV/atom
        self._gain = HullGain(KnownSet(state.elements, state.known).hull)
        self._sources: parts.CandidateSources | None = None
        self._screened: defaultdict[Potential, set[int]] = defaultdict(set)  # candidates' numbers
        self._searches: dict[Potential, Screening | LearnedSearch] = {}
        self._surrogate = next((each.oracle for each in selectors if isinstance(each, UsesSurrogate)), "sevennet-0")

    @property
    def hull_gain(self) -> float:
        return self._gain.catch_up(self.state.queries)

    @property
    def sources(self) -> parts.CandidateSources:
        self._sources = self._sources or parts.CandidateSources(self.state)
        return self._sources

    def crystal(self, name: int | str) -> Crystal:
        """A candidate by its number, a result as `Q3`, or the lowest known crystal or result of a formula."""
        if re.fullmatch(r"\d{1,9}", str(name)):
            entry = self.buffer.get(int(name))
            estimate = self.estimates().get(entry.crystal)
            return self.names.in_order(estimate.best_geometry if estimate else entry.crystal)
        results = {f"Q{query.step}": query.relaxed for query in self.state.queries}
        if re.fullmatch(r"Q\d+", str(name)):
            if not (result := results.get(str(name))):
                raise MadeError(f"{name} has no relaxed crystal. Name a query that was answered and did not fail.")
            return self.names.in_order(result)
        formula = reduced_formula_text(self.names.read_formula(str(name)))
        crystals = context.entry_crystals(self.state)
        if not (rows := [row for row, each in enumerate(crystals) if each.reduced_formula == formula]):
            raise MadeError("No known crystal or result has that formula. `state` lists those on the hull.")
        return self.names.in_order(crystals[min(rows, key=lambda row: self.state.hull.energies[row])])

    def entries(self, formula: str | None) -> list[Entry]:
        return self.of_formula(formula and reduced_formula_text(self.names.read_formula(formula)))

    def add(self, crystals: Sequence[Crystal], source: str, filters: Sequence[Filter] = ()) -> str:
        allowed = as_crystals(crystals, self.state)
        added, rejections = self.admitted(allowed, source, filters)
        rejections["too many atoms, or outside the constraints"] = len(crystals) - len(allowed)
        lines = [replies.candidate(entry, None, self.state, self.names) for entry in added[:NEW_LISTED]]
        if len(added) > NEW_LISTED:
            lines.append(f"And more, up to candidate {added[-1].number}.")
        if +rejections:
            lines.append(f"Rejected: {self.names.message(counted(+rejections))}.")
        return "\n".join(lines) or "Nothing came of it."

    def search(self, potential: Potential) -> Screening | LearnedSearch:
        """It has taken in every answer, so its estimates are on the present hull."""
        state = self.state
        if potential not in self._searches:
            oracle = surrogates.LEARNED if potential == "learned" else self._surrogate
            surrogates.require(oracle, state.elements)
            self._searches[potential] = (
                LearnedSearch(state)
                if potential == "learned"
                else Screening(state, surrogates.surrogate(oracle, state), state.surrogate_budget_left or USUAL_BUDGET)
            )
        self._searches[potential].catch_up(state)
        return self._searches[potential]

    def screen(self, entries: Sequence[Entry], potential: Potential, force_calls: int | None) -> int:
        """Relax those that this potential has not seen, and go on with any that it has paused. Returns their count."""
        search = self.search(potential)
        self.potential = potential
        new = [entry for entry in entries if entry.number not in self._screened[potential]]
        if isinstance(search, LearnedSearch):
            self.state.notes["candidates"] -= len(new)  # they were counted when they were made
            search.add(_by_source(new), self.state)
        else:
            left = self.state.surrogate_budget_left
            usual = CALLS_FOR_A_CANDIDATE * len(entries) if left is None else -(-left // self.state.budget_left)
            with meter.running().limited(force_calls or usual) as calls:
                new = new[:calls]
                for source, crystals in _by_source(new).items():
                    search.begin(crystals, source, self.state)
                wanted = {entry.crystal for entry in entries}
                others = [each for each in search.paused if each.given not in wanted]
                search.paused = [each for each in search.paused if each.given in wanted]
                search.go_on(calls, self.state)
                search.paused += others
        self._screened[potential].update(entry.number for entry in new)
        self.buffer.keep_longest(self.estimates())
        return len(new)

    def estimates(self, potential: Potential | None = None) -> dict[Crystal, Estimate]:
        """By the candidate as it was given. A search drops one that fails, repeats another or has no chance."""
        if not (potential := potential or self.potential):
            return {}
        return {each.given: each for each in self.search(potential).candidates}

    def ranked(self, entries: Sequence[Entry]) -> list[tuple[Entry, Estimate | None]]:
        """The highest expected hull gain first, then those with no estimate."""
        gains: dict[Any, float] = self.search(self.potential).query_gains(self.state) if self.potential else {}
        best_first = sorted(gains.items(), key=lambda pair: -pair[1])
        rest = {entry.crystal: entry for entry in entries}
        estimated = [(rest.pop(each.given), each) for each, _ in best_first if each.given in rest]
        return [*estimated, *((entry, None) for entry in rest.values())]

    def was_screened(self, entry: Entry) -> bool:
        return self.potential is not None and entry.number in self._screened[self.potential]

    def best(self) -> int:
        """The number of the first that the filters pass. Matching is slow, so the others are not put to them."""
        for entry, estimate in self.ranked(self.entries(None)):
            if not first_rejections(self.filters, self.state, [self._to_submit(entry, estimate)])[0]:
                return entry.number
            self._forget(entry, None)
        raise MadeError("Every candidate was known or submitted already. Make others.")

    def take(self, number: int) -> Crystal:
        """What to submit for a candidate, which is then gone."""
        entry = self.buffer.get(number)
        estimate = self.estimates().get(entry.crystal)
        crystal = self._to_submit(entry, estimate)
        if isinstance(estimate, LearnedCandidate):
            self.learned_estimates[crystal] = estimate.energy
        if estimate:
            self.state.funnel.add_estimates([crystal], [self.state.hull.formation_energy(crystal, estimate.energy)])
        self.state.notes[f"source: {entry.source}"] += 1
        self._forget(entry, crystal)
        return crystal

    def _to_submit(self, entry: Entry, estimate: Estimate | None) -> Crystal:
        """A replay pool has answers only for its candidates as they are."""
        search = self._searches.get("surrogate")
        is_on_pool = isinstance(search, Screening) and not search.surrogate.is_live
        return estimate.best_geometry if estimate and not is_on_pool else entry.crystal

    def _forget(self, entry: Entry, sent_as: Crystal | None) -> None:
        self.buffer.take(entry.number)
        for potential, numbers in self._screened.items():
            if entry.number in numbers and (estimate := self.estimates(potential).get(entry.crystal)):
                self.search(potential).remove(estimate, sent_as)  # type: ignore[arg-type]


def _by_source(entries: Sequence[Entry]) -> dict[str, list[Crystal]]:
    crystals = defaultdict(list)
    for entry in entries:
        crystals[entry.source].append(entry.crystal)
    return crystals
