"""A learned potential that is fitted to the surrogate's force calls, and chooses what the surrogate looks at."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from made import oracles
from made.crystals import Crystal
from made.policies import State
from made.policies.error_model import EvaluatedCrystal
from made.policies.formula_odds import searched_size
from made.policies.hull_search.screening import Screening

SHARES = {"library": 0.2, "changed": 0.4, "crossed": 0.05, "walked": 0.05, "random": 0.3}
FRAMES_AT_ONCE = 400  # new ones for each fit
KEPT_FRAMES = 0.5  # the share of them that is fitted
OF_A_FORMULA = 2  # passed on at once
SEARCHED_COST = 0.05  # eV/atom, for a compound of as few elements as the known ones, if those are from a database


class Student:
    """Learns a potential from a screening's force calls, and picks the few of many candidates that deserve one.

    Keep one in `state.memory`. The screening's surrogate needs `path_frames`.

    Examples:
        >>> state = env.unwrapped.state
        >>> screening = made.policies.parts.Screening(state, made.oracles.load("sevennet-0", path_frames=2), 1000)
        >>> candidates = made.policies.parts.CandidateSources(state).random(900, state)
        >>> screening.begin(candidates, "random", state)
        >>> student = Student()
        >>> student.is_ready(screening, state)
        True
        >>> chosen = student.lowest({"mine": candidates[:20]}, 2, screening, state)
        >>> len(chosen["mine, by the student"])
        2
    """

    def __init__(self) -> None:
        self._potential: Any = None
        self._passed: defaultdict[str, list[EvaluatedCrystal]] = defaultdict(list)  # by reduced formula

    def is_ready(self, screening: Screening, state: State) -> bool:
        """Whether it has a potential. It first takes in the screening's new frames, if there are 400."""
        if len(frames := screening.frames) >= FRAMES_AT_ONCE:
            screening.frames = []
            if self._potential:
                self._potential = self._potential.refit(each for each in frames if state.rng.random() < KEPT_FRAMES)
            else:
                self._potential = oracles.fit(frames, elements=state.elements, pressure=state.pressure)
        return bool(self._potential)

    def lowest(
        self, crystals: Mapping[str, Sequence[Crystal]], count: int, screening: Screening, state: State
    ) -> dict[str, list[Crystal]]:
        """Relax them all, and pass on this many new ones, by source. Where it is wrong, their frames will teach it."""
        answers = [(each, source, self._potential.evaluate(each)) for source in crystals for each in crystals[source]]
        answers = [each for each in answers if each[2].crystal]
        counts = np.array([given.counts(state.elements) for given, _, _ in answers]).reshape(-1, len(state.elements))
        distances = screening.hull.e_above_hull(counts, np.array([answer.energy_per_atom for *_, answer in answers]))
        distances[(counts > 0).sum(axis=1) <= searched_size(state)] += SEARCHED_COST
        chosen = defaultdict(list)
        formulas: Counter[str] = Counter()
        for given, source, answer in (answers[index] for index in np.argsort(distances, kind="stable")):
            formula = given.reduced_formula
            if formulas[formula] < OF_A_FORMULA and formulas.total() < count:
                new = EvaluatedCrystal.of(answer.crystal, answer.energy_per_atom, state.elements)
                if not screening.has_seen(new) and not any(map(new.is_like, self._passed[formula])):
                    formulas[formula] += 1
                    self._passed[formula].append(new)
                    chosen[f"{source}, by the student"].append(answer.crystal.with_info(given.info))
        return chosen
