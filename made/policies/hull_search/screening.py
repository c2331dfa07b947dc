"""Candidates on their way down: each gets one force call, and further ones only while it may yet lower the hull."""

import functools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from ase import Atoms
from scipy.special import expit, ndtr

from made import oracles
from made.crystals import Crystal, why_not_solid
from made.hull import Hull
from made.hull.gain import expected_gains
from made.known import implausibility
from made.models.templates.substitutions import COST_KEY
from made.oracles.stepwise import StepwiseRelaxation, advance_all
from made.policies import State
from made.policies.error_model import SAME_ENERGY, EvaluatedCrystal, SurrogateErrorModel
from made.policies.hull_search.ranking import Ranking, columns, lowered

RATTLED = "rattled"  # the source of a find that is shaken off a saddle point
KNOWN_SHARE = 0.1  # of the force calls, at most
MAX_KNOWN_EVALUATED = 80
MAX_KNOWN_ATOMS = 60
MAX_PAUSED = 300
MAX_RELAXED = 400
ADVANCED_AT_ONCE = 6  # between two rankings
SEARCH_DEVIATION = 0.025  # eV/atom at least: a near miss is worth finishing, as a parent of better crystals
RELATIVE_WORTH = 5e-4  # eV/atom of hull gain, for one whose substitution costs nothing
RELATIVE_COST = 2.5
NEAR_HULL = 0.035  # eV/atom

# Where a paused relaxation may end, in eV/atom above the hull.
EDGES = np.array([-0.4, -0.2, -0.12, -0.08, -0.05, -0.03, -0.015, 0, 0.015, 0.03, 0.05, 0.07, 0.1, 0.15, 0.25, np.inf])
DISTANCES = np.minimum((EDGES[:-1] + EDGES[1:]) / 2, 0.4)  # above the hull, for each range between the edges
LOW_ENDING_CENTRE = 0.08
LOW_ENDING_WIDTH = 0.04
SMALLEST_FALL = 1e-4
# The true fall against the one that BFGS expects, by preconditioner. Fitted to 1,100 and to 740 SevenNet-0 relaxations
# on five dev systems.
FALL_POWER = 0.8
FITTED_CALLS = (1, 3, 5, 10)
FALL_OFFSETS = {None: (-0.85, -0.2, 0.0, 0.3), "springs": (-0.2, -0.25, -0.2, 0.0)}
FALL_DEVIATIONS = {None: (0.9, 1.0, 1.2, 1.3), "springs": (0.7, 1.05, 1.15, 1.35)}


@dataclass(eq=False)
class ScreenedCandidate:
    given: Crystal
    source: str
    relaxation: StepwiseRelaxation
    candidate: EvaluatedCrystal  # its latest geometry and energy
    energy: float = 0.0  # on the oracle's scale, eV/atom
    deviation: float = 0.0
    fall: tuple[float, float] = (0.0, 1.0)  # as `fall_ahead` gives it
    search_gain: float | None = None  # of relaxing it further, eV/atom; None when it must be worked out again

    @property
    def best_geometry(self) -> Crystal:
        return self.candidate.crystal


class Screening(Ranking):
    """Relaxes candidates with a pretrained surrogate, each only while it may yet lower the hull, and ranks them.

    Keep one in `state.memory`. Before each query, call `catch_up`, `begin`, `go_on` and `take_best`.

    Args:
        state: The episode's first, or any later one.
        surrogate: From `made.oracles.load`.
        budget: The force calls that are meant for the whole episode. Up to a tenth go to the known crystals at once.

    Examples:
        >>> state = env.unwrapped.state
        >>> screening = Screening(state, made.oracles.load("emt"), 100)
        >>> screening.begin([made.policies.Crystal.of(bulk("AlNi", "cesiumchloride", a=2.9))], "mine", state)
        >>> screening.go_on(20, state)
        >>> screening.take_best(state).formula
        'AlNi'
    """

    def __init__(self, state: State, surrogate: oracles.Oracle, budget: int) -> None:
        self.budget = budget  # force calls
        self.force_calls = 0  # made so far
        self.paused: list[ScreenedCandidate] = []
        self.relaxed: list[ScreenedCandidate] = []
        self.hull = state.hull  # the oracle's, lowered by what it is expected to say of the relaxed and the pending
        self.surrogate = surrogate
        self.frames: list[Atoms] = []  # on the oracle's scale, if the surrogate has `path_frames`
        self._error_model = SurrogateErrorModel(state)
        self._sent: dict[Crystal, ScreenedCandidate] = {}
        self._answers_seen = 0
        self._seen: defaultdict[str, list[EvaluatedCrystal]] = defaultdict(list)  # relaxed, by reduced formula
        self._ranked_by: tuple[Hull, float] | None = None
        self._learn_known(state, max(len(state.elements), int(KNOWN_SHARE * budget)))

    @property
    def candidates(self) -> list[ScreenedCandidate]:
        return [*self.paused, *self.relaxed]

    def catch_up(self, state: State) -> None:
        """Learn from the oracle's new answers, and correct every estimate."""
        for query in state.queries[self._answers_seen :]:
            if query.submitted and (trial := self._sent.pop(query.submitted, None)) and trial.relaxation.result:
                self._error_model.learn(trial.candidate, query)
        self._answers_seen = len(state.queries)
        self._estimate([*self.candidates, *self._sent.values()])
        self.hull = lowered(self.hull_with_pending(state), self.relaxed)
        self.relaxed = [self.relaxed[i] for i in np.argsort(self.distances(self.relaxed), kind="stable")[:MAX_RELAXED]]

    def hull_with_pending(self, state: State) -> Hull:
        return lowered(state.hull, [trial for crystal, trial in self._sent.items() if crystal in state.pending])

    def begin(self, crystals: Iterable[Crystal], source: str, state: State) -> None:
        """One force call for each."""
        trials = []
        for crystal in crystals:
            relaxation = StepwiseRelaxation(self.surrogate, crystal)
            trials.append(
                ScreenedCandidate(crystal, source, relaxation, EvaluatedCrystal(crystal, 0, np.empty(0), np.empty(0)))
            )
        self._advance(trials, state)

    def go_on(self, force_calls: int, state: State) -> None:
        """Spend about this many on the paused relaxations with the highest expected gain, ranking them again often."""
        stop_at = self.force_calls + force_calls
        while self.paused:
            self._rank_paused()
            if self.force_calls >= stop_at or state.surrogate_budget_left == 0:
                break
            chosen = self.paused[:ADVANCED_AT_ONCE]
            del self.paused[:ADVANCED_AT_ONCE]
            self._advance(chosen, state)

    def query_gains(self, state: State) -> dict[ScreenedCandidate, float]:
        """What submitting each is expected to add to the hull gain, in eV/atom."""
        hull = self.hull_with_pending(state)
        gains = dict(zip(self.paused, _paused_gains(self.paused, hull, _usual_deviation(self.paused)), strict=True))
        if relaxed := self.relaxed:
            fractions, energies, deviations = columns(relaxed)
            distances = hull.e_above_hull(fractions, energies)
            values = expected_gains(hull, fractions, distances, deviations)
            values += _worth_if_near(relaxed) * _nearness(distances)
            values *= self._error_model.chances_on_target([trial.candidate for trial in relaxed])
            gains |= zip(relaxed, values, strict=True)
        return gains

    def distances(self, trials: Sequence[ScreenedCandidate]) -> np.ndarray:
        """Above the expected hull, as they are now."""
        return self.hull.e_above_hull(*columns(trials)[:2]) if trials else np.empty(0)

    def remove(self, trial: ScreenedCandidate, sent_as: Crystal | None = None) -> None:
        (self.relaxed if trial.relaxation.result else self.paused).remove(trial)
        if sent_as:
            self._sent[sent_as] = trial

    def keep_only(self, crystals: set[Crystal]) -> None:
        """Forget the trials that began as any other crystal."""
        self.paused = [trial for trial in self.paused if trial.given in crystals]
        self.relaxed = [trial for trial in self.relaxed if trial.given in crystals]

    def _advance(self, trials: list[ScreenedCandidate], state: State) -> None:
        """Each pause comes half as many calls again after the start, so few calls go to one that turns out high."""
        wanted = {
            each.relaxation: max(2, each.relaxation.force_calls // 2) if each.relaxation.force_calls else 1
            for each in trials
        }
        self.force_calls += advance_all(self.surrogate, wanted)
        sound = []
        for trial in trials:
            relaxation = trial.relaxation
            if relaxation.result and relaxation.result.energy_per_atom is None:
                state.notes["rejected: does not relax"] += 1
            elif relaxation.force_calls:
                crystal = relaxation.crystal.with_info(trial.given.info)
                trial.candidate = EvaluatedCrystal.of(crystal, relaxation.energy, state.elements, trial.source)
                trial.fall = fall_ahead(relaxation, self.surrogate.settings.preconditioner)
                sound.append(trial)
        self._estimate(sound)
        for trial in sound:
            if trial.relaxation.force_calls == 1 or trial.relaxation.result:
                self.frames += trial.relaxation.last_frames(trial.energy - trial.candidate.energy)
            if self._is_repeat(trial):
                state.notes["rejected: relaxes to something seen"] += 1
            elif not trial.relaxation.result:
                self.paused.append(trial)
            elif _is_plausible(trial, state):
                self._seen[trial.given.reduced_formula].append(trial.candidate)
                self.relaxed.append(trial)
                self.hull = lowered(self.hull, [trial])

    def _estimate(self, trials: list[ScreenedCandidate]) -> None:
        if not trials:
            return
        energies, deviations = self._error_model.energies([trial.candidate for trial in trials])
        for trial, energy, deviation in zip(trials, energies.tolist(), deviations.tolist(), strict=True):
            trial.energy = energy
            trial.deviation = deviation
            trial.search_gain = None

    def _rank_paused(self) -> None:
        """Between two rankings the hull seldom moves, and then only those that have advanced have a new gain."""
        basis = self.hull, round(max(SEARCH_DEVIATION, _usual_deviation(self.paused)), 3)
        stale = [trial for trial in self.paused if trial.search_gain is None or basis != self._ranked_by]
        for trial, gain in zip(stale, _paused_gains(stale, *basis).tolist(), strict=True):
            trial.search_gain = gain
        self._ranked_by = basis
        self.paused = sorted(self.paused, key=attrgetter("search_gain"), reverse=True)[:MAX_PAUSED]

    def has_seen(self, crystal: EvaluatedCrystal) -> bool:
        return any(map(crystal.is_like, self._seen[crystal.crystal.reduced_formula]))

    def _is_repeat(self, trial: ScreenedCandidate) -> bool:
        """It is caught on its way, before the last force calls are spent. The filters catch the rest."""
        new = trial.candidate
        if trial.source == RATTLED and not trial.relaxation.result:
            return False  # it leaves a saddle point slowly
        reach = SAME_ENERGY + 2 * trial.relaxation.expected_fall
        seen = self._seen[trial.given.reduced_formula]
        return any(abs(new.energy - old.energy) < reach and new.is_like(old) for old in seen)

    def _learn_known(self, state: State, count: int) -> None:
        """One call on each, the pure elements first, gives the surrogate's error where the oracle's answer is free."""
        distances = state.hull.distances[: len(state.known)]
        order = np.lexsort((state.hull.fractions[: len(distances)].max(axis=1) < 1, distances))
        entries = [entry for index in order if len((entry := state.known[index]).crystal) <= MAX_KNOWN_ATOMS]
        relaxations = [
            StepwiseRelaxation(self.surrogate, entry.crystal) for entry in entries[: min(MAX_KNOWN_EVALUATED, count)]
        ]
        self.force_calls += advance_all(self.surrogate, dict.fromkeys(relaxations, 1))
        for entry, relaxation in zip(entries, relaxations, strict=False):
            if relaxation.force_calls:
                candidate = EvaluatedCrystal.of(entry.crystal, relaxation.energy, state.elements)
                self._error_model.learn_energy(candidate, entry.energy_per_atom)
                self._seen[entry.crystal.reduced_formula].append(candidate)
                self.frames += relaxation.last_frames(entry.energy_per_atom - relaxation.energy)


def _usual_deviation(trials: Sequence[ScreenedCandidate]) -> float:
    return statistics.median([trial.deviation for trial in trials] or [0.0])


def _paused_gains(trials: Sequence[ScreenedCandidate], hull: Hull, deviation: float) -> np.ndarray:
    """One deviation serves all, so that each composition is worked out once."""
    if not trials:
        return np.empty(0)
    fractions, energies, _ = columns(trials)
    places: dict[bytes, int] = {}
    rows = [places.setdefault(row.tobytes(), len(places)) for row in fractions]
    distinct = np.frombuffer(b"".join(places)).reshape(len(places), -1)
    odds = ending_odds(energies - hull.energy_at(distinct)[rows], [trial.fall for trial in trials])
    endings = np.broadcast_to(DISTANCES, (len(distinct), len(DISTANCES)))
    gains = expected_gains(hull, distinct, endings, np.full(len(distinct), deviation))[rows]
    return (odds * gains).sum(axis=1) + _worth_if_near(trials) * (odds @ _nearness(DISTANCES))


def _worth_if_near(trials: Sequence[ScreenedCandidate]) -> np.ndarray:
    """A close relative of a library's crystal may well be a real compound, even if it is a little above the hull."""
    costs = np.array([trial.given.info.get(COST_KEY, np.inf) for trial in trials])
    return RELATIVE_WORTH * np.exp(-costs / RELATIVE_COST)


def _nearness(distances: np.ndarray) -> np.ndarray:
    return expit((NEAR_HULL - distances) / (NEAR_HULL / 4))


def _is_plausible(trial: ScreenedCandidate, state: State) -> bool:
    crystal = trial.candidate.crystal
    is_solid = state.protocol != "strict" or not why_not_solid(crystal)
    return is_solid and not implausibility(state.hull.formation_energy(crystal, trial.energy))


def fall_ahead(relaxation: StepwiseRelaxation, preconditioner: str | None) -> tuple[float, float]:
    """The mean and deviation of the logarithm of how much further the energy will fall."""
    offset, deviation = _fitted_fall(relaxation.force_calls, preconditioner)
    return float(offset + FALL_POWER * np.log(relaxation.expected_fall + SMALLEST_FALL)), deviation


@functools.cache
def _fitted_fall(calls: int, preconditioner: str | None) -> tuple[float, ...]:
    return tuple(float(np.interp(calls, FITTED_CALLS, by[preconditioner])) for by in (FALL_OFFSETS, FALL_DEVIATIONS))


def ending_odds(distances: np.ndarray, falls: Sequence[tuple[float, float]]) -> np.ndarray:
    """For crystals now this far above the hull, the chance of ending at each of DISTANCES.

    Large forces alone would promise anything, so the odds are cut by how rare it is to end near the hull.
    """
    means, deviations = np.array(falls).T[..., None]
    needed = np.maximum(distances[:, None] - EDGES, SMALLEST_FALL**2)
    below = ndtr((means - np.log(needed)) / deviations)
    odds = np.diff(below, axis=1) * expit((DISTANCES - LOW_ENDING_CENTRE) / LOW_ENDING_WIDTH)
    return odds / np.maximum(odds.sum(axis=1, keepdims=True), np.finfo(float).tiny)
