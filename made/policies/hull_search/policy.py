"""The policy's settings, and what it does at each step."""

import numpy as np
from pydantic import NonNegativeFloat
from pymatgen.core import Structure

from made.crystals import Crystal
from made.errors import MadeError
from made.oracles import learned
from made.policies import State, parents, surrogates
from made.policies.component import APlanner, Filters, Generators, named
from made.policies.hull_search import student
from made.policies.hull_search.learned_search import LearnedSearch
from made.policies.hull_search.screening import RATTLED, Screening
from made.policies.hull_search.selector import ScreensCandidates
from made.policies.hull_search.sources import CandidateSources, shares_at
from made.policies.pipeline import first_rejections, no_allowed_formula

FIRST_LOOK_SHARE = 0.22  # of the force calls go to new candidates,
WITH_STUDENT = (0.08, 0.2)  # or these to new ones as they are, and to the student's choice
CALLS_IN_A_SEARCH = 400
MIN_PARENT_CALLS = 5
ON_HULL = 0.005  # eV/atom
SPARE_DRAWS = 50  # for when no candidate passes the filters


class HullSearch(ScreensCandidates):
    """Screens thousands of candidates with a few force calls each, and submits the highest expected hull gain."""

    planner: APlanner = named("likely")
    generators: Generators = named("template")
    filters: Filters = named("unique")
    student_relaxations: NonNegativeFloat = 0  # for each force call, by a potential that learns from the surrogate

    def has_student(self, state: State) -> bool:
        can_learn = not surrogates.is_learned(self.oracle) and len(state.elements) <= learned.MAX_ELEMENTS
        return bool(self.student_relaxations) and can_learn

    def propose(self, state: State) -> Structure:
        if state.constraints and not state.formulas:
            raise no_allowed_formula(state)
        sources = self.remembered(state, lambda: CandidateSources(state, self.planner, self.generators))
        if screening := self.screening(state):
            screening.catch_up(state)
            self._explore(sources, screening, state)
            if best := screening.take_best(state, self.filters):
                return best.structure
        elif search := self.learned_search(state):
            self._explore_cheaply(sources, search, state)
            if best := search.take_best(state, self.filters):
                return best.structure
        return self._guess(sources, screening, state).structure

    def _explore(self, sources: CandidateSources, screening: Screening, state: State) -> None:
        """Until this step's force calls are made, or there is nothing left to try."""
        learner = self.remembered(state, student.Student, "student")
        due = self.calls_due(screening, state)
        while (left := due - screening.force_calls) > 0:
            before = screening.force_calls
            calls = left if left < 1.5 * CALLS_IN_A_SEARCH else CALLS_IN_A_SEARCH
            heights = _parents(screening, state)
            direct, chosen = WITH_STUDENT if learner.is_ready(screening, state) else (FIRST_LOOK_SHARE, 0)
            drawn = sources.draw(int(np.ceil(direct * calls)), heights, state, shares_at(before / screening.budget))
            drawn[RATTLED] = sources.rattled(_finds_on_hull(screening), state)
            many = sources.draw(int(self.student_relaxations * calls), heights, state, student.SHARES) if chosen else {}
            state.notes["candidates"] += sum(map(len, [*drawn.values(), *many.values()]))
            if many:
                drawn |= learner.lowest(many, int(chosen * calls), screening, state)
            for source, crystals in drawn.items():
                screening.begin(crystals, source, state)
            screening.go_on(before + calls - screening.force_calls, state)
            if screening.force_calls == before:
                break

    def _explore_cheaply(self, sources: CandidateSources, search: LearnedSearch, state: State) -> None:
        if (count := self.relaxations_due(state) - search.tried) > 0:
            drawn = sources.draw(count, parents.near_hull(state, search.energies), state)
            finds = [query.relaxed for query in state.queries if query.relaxed and query.e_above_hull == 0]
            search.add(drawn | {RATTLED: sources.rattled(finds, state)}, state)

    def _guess(self, sources: CandidateSources, screening: Screening | None, state: State) -> Crystal:
        """With no force call to spend, the next candidate as it is."""
        heights = _parents(screening, state)
        share_done = (state.step - 1) / (state.step - 1 + state.budget_left)
        for _ in range(SPARE_DRAWS):
            for source, crystals in sources.draw(1, heights, state, shares_at(share_done)).items():
                for crystal in crystals:
                    if not first_rejections(self.filters, state, [crystal])[0]:
                        state.notes[f"source: {source}, unrelaxed"] += 1
                        return crystal
        raise MadeError("The search finds nothing new to submit. Raise max_atoms, or lower the budget.")


def _parents(screening: Screening | None, state: State) -> dict[Crystal, float]:
    """Every crystal whose energy is roughly known, with its energy above the hull in eV/atom."""
    energies = parents.answered(state)
    if screening:
        begun = (trial for trial in screening.paused if trial.relaxation.force_calls >= MIN_PARENT_CALLS)
        energies |= {trial.candidate.crystal: trial.energy for trial in (*screening.relaxed, *begun)}
    return parents.distances(energies, screening.hull if screening else state.hull)


def _finds_on_hull(screening: Screening) -> list[Crystal]:
    """One that was itself rattled has no symmetry left to lose."""
    pairs = zip(screening.relaxed, screening.distances(screening.relaxed), strict=True)
    return [trial.candidate.crystal for trial, distance in pairs if distance < ON_HULL and trial.source != RATTLED]
