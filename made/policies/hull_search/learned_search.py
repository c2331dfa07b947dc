"""Candidates that a learned potential has relaxed. That is cheap, but each answer changes what it says of them all."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase.units import GPa

from made.crystals import Crystal, symmetry
from made.hull import Hull
from made.hull.gain import expected_gains
from made.models.gaussian_process import Features, Regression
from made.policies import Query, State, surrogates
from made.policies.error_model import EvaluatedCrystal, SurrogateErrorModel
from made.policies.formula_odds import formula_log_odds, searched_formulas, searched_size
from made.policies.hull_search.ranking import Ranking, columns, lowered
from made.policies.parents import USUAL_SITES

MAX_KEPT = 500
MAX_OF_A_FORMULA = 6
RELAXED_AGAIN = 6  # of the best, before each choice
# Where a candidate ends if nothing is known of it, in eV/atom above the hull. Estimates are drawn towards that, since
# of thousands, a low and unsure one is more likely an error than a find.
USUAL_DISTANCE = 0.04
USUAL_SPREAD = 0.1
ODDS_COST = 0.012  # eV/atom more, for each factor of e by which its formula is less likely than the likeliest
MIN_TRUST = 0.4  # in the potential against that, for its relaxed geometry to be better than the given one
SEARCHED_WORTH = 0.03  # of a gain among compounds of as few elements as the known ones, if those are from a database
# The more free coordinates a crystal has, the further it can relax into the potential's errors.
SITE_COST = 0.1  # of the deviation, for each distinct site
MIN_DEVIATION = 0.01  # eV/atom
MAX_DEPTH = 0.2  # eV/atom below the hull; a lower estimate promises no more
SURPRISES_KEPT = 60  # the potential has learned from older ones
MAX_SURPRISE = 3.0  # deviations: one answer far from its estimate must not be taken for a bias of all


@dataclass(eq=False)
class LearnedCandidate:
    given: Crystal
    candidate: EvaluatedCrystal  # relaxed, with the potential's own energy
    terms: np.ndarray
    sites: int  # that are not equivalent
    usual_distance: float  # above the hull, by its formula alone, in eV/atom
    fit: int  # the number of the one that relaxed it. Keeping that itself would take 100 MB
    fitted: tuple[int, float, float] = (-1, 0.0, 0.0)  # the number of a fit, with its energy and deviation
    energy: float = 0.0  # what the oracle is expected to say, in eV/atom
    deviation: float = 0.0
    trust: float = 0.0  # the weight of the potential's energy in that
    plain_energy: float = 0.0  # `energy`, without what earlier surprises have taught

    @property
    def source(self) -> str:
        return self.candidate.source

    @property
    def best_geometry(self) -> Crystal:
        return self.candidate.crystal if self.trust >= MIN_TRUST else self.given


class LearnedSearch(Ranking):
    """Relaxes candidates with the potential that is learned from the answers, and ranks them by expected hull gain.

    Keep one in `state.memory` for the whole episode. It refits the potential and corrects its estimates by itself.

    Args:
        state: The episode's first, or any later one.
        oracle: `learned`, or a mapping with its settings.

    Attributes:
        candidates: The best 500. Each has `best_geometry`, `source`, and `energy` and `deviation` in eV/atom.

    Examples:
        >>> state = env.unwrapped.state
        >>> search = LearnedSearch(state)
        >>> search.add({"mine": [made.policies.Crystal.of(bulk("AlNi", "cesiumchloride", a=2.9))]}, state)
        >>> search.take_best(state).formula
        'AlNi'
    """

    def __init__(self, state: State, oracle: object = surrogates.LEARNED) -> None:
        self.candidates: list[LearnedCandidate] = []
        self.tried = 0
        self._oracle = oracle
        self._potential: Any = None
        self._fit = 0
        self._sent: dict[Crystal, LearnedCandidate] = {}
        self._taken: defaultdict[str, list[EvaluatedCrystal]] = defaultdict(list)  # by reduced formula
        self._answers_seen = 0
        self._surprises = Regression(1.0, SURPRISES_KEPT)
        self._property_model = SurrogateErrorModel(state)
        self._space = searched_formulas(state)
        log_odds = formula_log_odds(state, self._space)
        self._usual_distances = USUAL_DISTANCE + ODDS_COST * (log_odds.max() - log_odds)
        self._searched_size = searched_size(state)
        for entry in state.known:
            self._take(EvaluatedCrystal.of(entry.crystal, entry.energy_per_atom, state.elements))

    @property
    def energies(self) -> dict[Crystal, float]:
        """What the oracle is expected to say of each candidate, in eV/atom."""
        return {each.best_geometry: each.energy for each in self.candidates}

    def catch_up(self, state: State) -> None:
        # Takes in the new answers and the latest fit, and corrects every estimate.
        potential = surrogates.surrogate(self._oracle, state)
        new = state.queries[self._answers_seen :]
        self._answers_seen = len(state.queries)
        for query in new:
            self._learn(query, state)
        if new or potential is not self._potential:
            self._fit += potential is not self._potential
            self._potential = potential
            self._estimate(self.candidates, state)

    def add(self, crystals: Mapping[str, Sequence[Crystal]], state: State) -> None:
        """Relax some crystals, and keep the most promising of all so far.

        Args:
            crystals: Lists of them, by a name for their source, which the record's notes give for each query.
            state: The present one.
        """
        self.catch_up(state)
        starts = [(crystal, source) for source in crystals for crystal in crystals[source]]
        self.tried += len(starts)
        state.notes["candidates"] += len(starts)
        new = [each for crystal, source in starts if (each := self._relaxed(crystal, crystal, source, state))]
        self._estimate(new, state)
        if not (everything := self.candidates + new):
            return
        fractions, energies, deviations = columns(everything)
        by_formula: defaultdict[str, list[EvaluatedCrystal]] = defaultdict(list)
        kept = []
        for index in np.argsort(state.hull.e_above_hull(fractions, energies - deviations), kind="stable"):
            relaxed = everything[index].candidate
            others = by_formula[relaxed.crystal.reduced_formula]
            is_repeat = index >= len(self.candidates) and any(map(relaxed.is_like, others))
            if len(others) < MAX_OF_A_FORMULA and not is_repeat:
                others.append(relaxed)
                kept.append(everything[index])
        self.candidates = kept[:MAX_KEPT]

    def query_gains(self, state: State) -> dict[LearnedCandidate, float]:
        """Rank the candidates. The best few are first relaxed again, with the latest fit.

        Args:
            state: The present one.

        Returns:
            What submitting each candidate is expected to add to the hull gain, in eV/atom.
        """
        self.catch_up(state)
        hull = lowered(state.hull, [each for crystal, each in self._sent.items() if crystal in state.pending])
        gains = self._gains(self.candidates, hull)
        again: list[LearnedCandidate] = []
        for old in sorted(gains, key=lambda each: -gains[each])[:RELAXED_AGAIN]:
            if old.fit != self._fit or self._is_taken(old.candidate):
                del gains[old]
                again += filter(None, [self._relaxed(old.given, old.best_geometry, old.source, state)])
        self._estimate(again, state)
        gains |= self._gains(again, hull)
        self.candidates = list(gains)
        return gains

    def remove(self, candidate: LearnedCandidate, sent_as: Crystal | None = None) -> None:
        self.candidates.remove(candidate)
        self._take(candidate.candidate)
        if sent_as:
            self._sent[sent_as] = candidate

    def keep_only(self, crystals: set[Crystal]) -> None:
        self.candidates = [each for each in self.candidates if each.given in crystals]

    def _learn(self, query: Query, state: State) -> None:
        sent = self._sent.pop(query.submitted, None) if query.submitted else None
        if query.relaxed and query.energy_per_atom is not None:
            self._take(EvaluatedCrystal.of(query.relaxed, query.energy_per_atom, state.elements))
        if sent:
            error = np.inf if query.energy_per_atom is None else query.energy_per_atom - sent.plain_energy
            surprise = np.clip(error / sent.deviation, -MAX_SURPRISE, MAX_SURPRISE)
            self._surprises.add(_features(sent, sent.trust), float(surprise))
            self._property_model.learn(sent.candidate, query)

    def _relaxed(self, given: Crystal, start: Crystal, source: str, state: State) -> LearnedCandidate | None:
        result = self._potential.evaluate(start)
        if result.crystal is None or result.energy_per_atom is None:
            state.notes["rejected: does not relax"] += 1
            return None
        crystal = result.crystal.with_info(given.info)
        relaxed = EvaluatedCrystal.of(crystal, result.energy_per_atom, state.elements, source)
        if self._is_taken(relaxed):
            state.notes["rejected: relaxes to something seen"] += 1
            return None
        terms = self._potential.terms([crystal])[0]
        (place,) = self._space.find(given.counts(state.elements)[None])
        usual = self._usual_distances[place] if place >= 0 else self._usual_distances.mean()
        return LearnedCandidate(given, relaxed, terms, symmetry.distinct_sites(given), usual, self._fit)

    def _take(self, relaxed: EvaluatedCrystal) -> None:
        self._taken[relaxed.crystal.reduced_formula].append(relaxed)

    def _is_taken(self, relaxed: EvaluatedCrystal) -> bool:
        return any(map(relaxed.is_like, self._taken[relaxed.crystal.reduced_formula]))

    def _estimate(self, candidates: Sequence[LearnedCandidate], state: State) -> None:
        if not candidates:
            return
        if stale := [each for each in candidates if each.fitted[0] != self._fit]:
            terms = np.array([each.terms for each in stale])
            for each, *numbers in zip(
                stale, self._potential.energies(terms), self._potential.deviations(terms), strict=True
            ):
                each.fitted = self._fit, numbers[0], numbers[1]
        _, energies, deviations = np.array([each.fitted for each in candidates]).T
        if state.pressure:
            energies += state.pressure * GPa * np.array([each.candidate.crystal.volume_per_atom for each in candidates])
        deviations = np.hypot(deviations, MIN_DEVIATION)
        on_hull = state.hull.energy_at(np.array([each.candidate.fractions for each in candidates]))
        usual = np.array([each.usual_distance for each in candidates])
        trust = USUAL_SPREAD**2 / (USUAL_SPREAD**2 + deviations**2)
        deviations *= np.sqrt(trust)
        plain = on_hull + usual + trust * (np.maximum(energies - on_hull, -MAX_DEPTH) - usual)
        plain += SITE_COST * deviations * [each.sites - USUAL_SITES for each in candidates]
        surprises = self._surprises.predict(list(map(_features, candidates, trust))).mean
        estimates = np.column_stack([plain + deviations * surprises, deviations, trust, plain])
        for each, numbers in zip(candidates, estimates.tolist(), strict=True):
            each.energy, each.deviation, each.trust, each.plain_energy = numbers

    def _gains(self, candidates: Sequence[LearnedCandidate], hull: Hull) -> dict[LearnedCandidate, float]:
        if not candidates:
            return {}
        fractions, energies, deviations = columns(candidates)
        gains = expected_gains(hull, fractions, hull.e_above_hull(fractions, energies), deviations)
        gains *= np.where((fractions > 0).sum(axis=1) <= self._searched_size, SEARCHED_WORTH, 1)
        gains *= self._property_model.chances_on_target([each.candidate for each in candidates])
        return dict(zip(candidates, gains.tolist(), strict=True))


def _features(each: LearnedCandidate, trust: float) -> Features:
    return Features(np.array([trust, 2 * (1 - trust), (each.sites - USUAL_SITES) / 10]), each.candidate.surroundings)
