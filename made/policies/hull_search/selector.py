"""Ranking by expected hull gain, for any pipeline, and the pace at which force calls are spent."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeInt

from made import oracles
from made.crystals import Crystal
from made.oracles import learned
from made.policies import State, surrogates
from made.policies.hull_search.learned_search import LearnedSearch
from made.policies.hull_search.screening import Screening
from made.policies.selectors.surrogate import UsesSurrogate

LAST_SEARCH_AT = 0.8  # of the queries: later finds could not all be submitted
FIRST_LOOK_SHARE = 0.5  # of a step's force calls, at most


class ScreensCandidates(UsesSurrogate):
    oracle: Any = Field(
        default_factory=lambda: {"type": "sevennet-0", "preconditioner": "springs", "fmax": 0.04, "max_steps": 80}
    )
    force_calls: NonNegativeInt = 20_000  # in an episode, unless the run's surrogate_budget is lower
    first_share: float = Field(default=0.3, ge=0, le=1)  # of them, before the first query
    learned_relaxations: NonNegativeInt = 10_000  # in an episode, where a potential is learned

    def identity(self) -> dict[str, Any]:
        """It relaxes by BFGS whatever the surrogate's `optimiser` is, so the preconditioner always counts."""
        if surrogates.is_learned(self.oracle):
            return super().identity()
        surrogate = oracles.load_surrogate(self.oracle, None)
        if surrogate.identity and surrogate.is_live and (preconditioner := surrogate.settings.preconditioner):
            return {"oracle": surrogate.identity | {"preconditioner": preconditioner}}
        return {"oracle": surrogate.identity}

    def screening(self, state: State) -> Screening | None:
        """None if there are too few force calls even for the pure elements."""

        def start() -> Screening | None:
            left = state.surrogate_budget_left
            budget = self.force_calls if left is None else min(self.force_calls, left)
            if budget <= len(state.elements) or surrogates.pretrained_part(self.oracle) is None:
                return None
            self.require(state.elements)
            with_frames = {"path_frames": 2} if self.has_student(state) else {}
            return Screening(state, surrogates.surrogate(self.oracle, state, **with_frames), budget)

        screening = self.remembered(state, start, "screening")
        if screening and surrogates.is_learned(self.oracle):
            screening.surrogate = surrogates.surrogate(self.oracle, state)
        return screening

    def has_student(self, state: State) -> bool:
        return False

    def learned_search(self, state: State) -> LearnedSearch | None:
        """For when there is no `screening`. None if a potential was not asked for, and none can be fitted."""
        is_asked = surrogates.pretrained_part(self.oracle) is None
        can_learn = any(entry.frames for entry in state.known) and len(state.elements) <= learned.MAX_ELEMENTS
        if not self.learned_relaxations or not (is_asked or can_learn):
            return None
        oracle = self.oracle if is_asked else surrogates.LEARNED
        search = self.remembered(state, lambda: LearnedSearch(state, oracle), "learned")
        search.catch_up(state)
        return search

    def relaxations_due(self, state: State) -> int:
        """By the end of this step. They are spread evenly, as the potential is at its worst in the beginning."""
        return self.learned_relaxations * state.step // (state.step - 1 + state.budget_left)

    def calls_due(self, screening: Screening, state: State) -> int:
        """How many should have been made by the end of this step. The later ones profit from the oracle's answers."""
        later_share = min(1, (state.step - 1) / (LAST_SEARCH_AT * (state.step - 1 + state.budget_left)))
        return int(screening.budget * (self.first_share + (1 - self.first_share) * later_share))


class HullGainSelector(ScreensCandidates):
    """Highest expected hull gain first. Only candidates that still look good after a few steps are relaxed further."""

    def score(self, state: State, candidates: Sequence[Crystal]) -> np.ndarray:
        if not (search := self.screening(state) or self.learned_search(state)):
            return state.rng.random(len(candidates))
        submitted = {*(query.submitted for query in state.queries), *state.pending}
        ranking: Any = search
        for each in [each for each in search.candidates if each.given in submitted]:
            ranking.remove(each, sent_as=each.given)
        search.keep_only(set(candidates))  # work on one that is no longer on offer would be lost
        search.catch_up(state)

        begun: set[Crystal] = self.remembered(state, set, "begun")
        new = [crystal for crystal in dict.fromkeys(candidates) if crystal not in begun]
        begun.update(self._look_at([new[index] for index in state.rng.permutation(len(new))], search, state))

        gains = {each.given: (gain, each.energy) for each, gain in search.query_gains(state).items()}
        state.funnel.add_estimates(list(gains), [state.hull.formation_energy(c, gains[c][1]) for c in gains])
        # What was never looked at comes after the rest, in random order, but before what was dropped.
        places = -state.rng.random(len(candidates)) - [crystal in begun for crystal in candidates]
        return np.array([gains.get(crystal, [place])[0] for crystal, place in zip(candidates, places, strict=True)])

    def _look_at(self, new: list[Crystal], search: Screening | LearnedSearch, state: State) -> list[Crystal]:
        """At as many of the first as this step pays for. It returns those."""
        if isinstance(search, LearnedSearch):
            new = new[: max(0, self.relaxations_due(state) - search.tried)]
            search.add({"offered": new}, state)
        else:
            due = self.calls_due(search, state)
            new = new[: max(0, int(np.ceil(FIRST_LOOK_SHARE * (due - search.force_calls))))]
            search.begin(new, "offered", state)
            search.go_on(due - search.force_calls, state)
        return new
