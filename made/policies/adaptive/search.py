"""One episode's search: a stock of relaxed candidates, the sources that add to it, and what each is worth."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from made.crystals.frameworks import is_new_framework
from made.hull import is_stable
from made.known.known_set import implausibility
from made.oracles import Oracle, Status
from made.oracles.cache import evaluate_all
from made.policies import Crystal, State
from made.policies.adaptive.beliefs import Beliefs, Candidate, surroundings
from made.policies.adaptive.sources import Parents, Source, Trial
from made.policies.pipeline import first_rejections

KNOWN_PRICED, KNOWN_ATOMS = 128, 60  # the lowest so many entries, of up to this size, teach the first correction
STOCK = 512
WORTH_CHECKING = 0.3
NICHE = 0.15  # the distance in atomic fractions within which crystals crowd each other
SAME_ENERGY, SAME_SURROUNDINGS = 0.003, 0.02  # eV/atom; a share of their norm
LEAST_SHARE, MEMORY = 0.1, 0.95  # of trials for any source; of its record from one round to the next
PARENT_WARMTH = 0.01  # eV/atom, plus a third of the tolerance
LOWNESS, MOST_CROWDING_LOSS = 0.5, 0.15  # worth for each eV/atom lower; its share lost among earlier queries


class Search:
    def __init__(self, state: State, surrogate: Oracle, sources: list[Source], framework_bonus: float) -> None:
        self._surrogate, self._sources, self._bonus = surrogate, sources, framework_bonus
        self._beliefs, self._answers_seen = Beliefs(state), 0
        self._known = tuple(dict.fromkeys(c for entry in state.known for c in (entry.crystal, entry.given)))
        self._stock: list[Candidate] = []
        self._sent: dict[Crystal, Candidate] = {}
        self._tried: set[bytes] = set()
        self._relaxed: defaultdict[str, list[Candidate]] = defaultdict(list)  # by reduced formula
        self._gains, self._costs = np.ones(len(sources)), np.full(len(sources), 1000.0)
        self._learn_known(state)

    def learn_answers(self, state: State) -> None:
        for query in state.queries[self._answers_seen :]:
            if query.submitted in self._sent:
                self._beliefs.learn(self._sent[query.submitted], query)
        self._answers_seen = len(state.queries)

    def explore(self, state: State, relaxations: int) -> None:
        """Share some relaxations among the sources, by what each has gained for its cost."""
        parents, bar = self._parents(state), self._bar(state)
        shares = np.maximum((yields := self._gains / self._costs) / yields.sum(), LEAST_SHARE)
        self._gains, self._costs = MEMORY * self._gains + 0.01, MEMORY * self._costs + 10
        for index, count in enumerate(state.rng.multinomial(relaxations, shares / shares.sum())):
            if count:
                source = self._sources[index]
                trials = self._untried(source.trials(state, parents, count), count, state)
                found, cost = self._relax(source, trials, state)
                self._gains[index] += self._gain(found, source, bar, state) if found else 0
                self._costs[index] += cost
                self._stock += found
        if len(self._stock) > STOCK:
            order = np.argsort(-self._values(self._stock, state)[0], kind="stable")
            self._stock = [self._stock[index] for index in order[: STOCK * 3 // 4]]

    def take_best(self, state: State, filters: Sequence[Any]) -> Crystal | None:
        """Matching is slow, so only a candidate that is about to win is put to it."""
        values, heights = self._values(self._stock, state) if self._stock else (np.empty(0), np.empty(0))
        stock, examined = list(self._stock), set()
        while np.isfinite(values).any():
            candidate = stock[best := int(values.argmax())]
            if best in examined:
                self._stock.remove(candidate)
                self._sent[candidate.crystal] = candidate
                state.notes[f"source: {candidate.source}"] += 1
                return candidate.crystal
            examined.add(best)
            if reason := first_rejections(filters, state, [candidate.crystal])[0]:
                state.notes[f"rejected: {reason}"] += 1
                self._stock.remove(candidate)
                values[best] = -np.inf
            else:
                self._check_framework(candidate)
                values[best] = self._values([candidate], state)[0][0] - _sunk(candidate, heights[best], state)
        return None

    def _learn_known(self, state: State) -> None:
        order = np.argsort(state.hull.distances[: len(state.known)], kind="stable")
        entries = [entry for index in order if len((entry := state.known[index]).crystal) <= KNOWN_ATOMS]
        entries = entries[:KNOWN_PRICED][::-1]  # the highest are the first to be forgotten
        answers = evaluate_all(self._surrogate, [entry.crystal for entry in entries], "Pricing the known set")
        for entry, answer in zip(entries, answers, strict=True):
            if answer.crystal and answer.energy_per_atom is not None:
                candidate = Candidate.of(answer.crystal, answer.energy_per_atom, state.elements)
                self._beliefs.learn_energy(candidate, entry.energy_per_atom)
                self._relaxed[answer.crystal.reduced_formula].append(candidate)

    def _values(self, candidates: list[Candidate], state: State) -> tuple[np.ndarray, np.ndarray]:
        """The chance of a discovery times its worth; and the likeliest height above the hull."""
        height, deviation = self._beliefs.heights(candidates, state)
        chances = ndtr((state.tolerance - height) / deviation) * self._beliefs.chances_on_target(candidates)
        sent = np.array([each.fractions for each in self._sent.values()]).reshape(-1, len(state.elements))
        crowding = _nearness(np.array([each.fractions for each in candidates]), sent).sum(axis=1)
        pending = {crystal.reduced_formula for crystal in state.pending}
        worths = [
            (1 + self._bonus * each.is_new_framework) / (1 + (each.crystal.reduced_formula in pending))
            for each in candidates
        ]
        variety = 1 - MOST_CROWDING_LOSS * crowding / (crowding + 3)
        return chances * worths * variety - LOWNESS * np.maximum(height, 0), height

    def _gain(self, found: list[Candidate], source: Source, bar: float, state: State) -> float:
        """Their value above the bar. A framework is checked now only where the answer decides that."""
        for candidate, value in zip(found, self._values(found, state)[0], strict=True):
            if not source.keeps_framework:
                candidate.is_new_framework = False
                if value > max(bar, WORTH_CHECKING):
                    self._check_framework(candidate)
        return float(np.maximum(self._values(found, state)[0] - bar, 0).sum())

    def _bar(self, state: State) -> float:
        """What a newcomer must beat, to be among those that the rest of the budget will go to."""
        if len(self._stock) <= state.budget_left:
            return 0.0
        return max(0.0, float(np.sort(self._values(self._stock, state)[0])[-state.budget_left]))

    def _parents(self, state: State) -> Parents:
        """Known crystals, results and candidates: the lower, and the newer the framework, the likelier."""
        results = [query for query in state.queries if query.relaxed]
        crystals = [entry.crystal for entry in state.known] + [query.relaxed for query in results if query.relaxed]
        is_new = [False] * len(state.known)
        is_new += [q.submitted in self._sent and self._sent[q.submitted].is_new_framework for q in results]
        heights, odds = state.hull.distances, np.ones(len(crystals))
        if self._stock:
            crystals += [candidate.crystal for candidate in self._stock]
            is_new += [candidate.is_new_framework for candidate in self._stock]
            heights = np.append(heights, np.maximum(self._beliefs.heights(self._stock, state).mean, 0))
            odds = np.append(odds, 0.5 * self._beliefs.chances_on_target(self._stock) + 1e-6)
        odds *= np.exp(-np.minimum(heights / (PARENT_WARMTH + state.tolerance / 3), 30))
        sizes = np.array(list(map(len, crystals)))
        odds *= (sizes <= state.max_atoms) * (1 + 8 * self._bonus * np.array(is_new)) / np.sqrt(np.maximum(sizes, 4))
        fractions = np.vstack([state.hull.fractions, *(candidate.fractions for candidate in self._stock)])
        odds /= np.sqrt(_nearness(fractions, fractions) @ odds + 1e-30)  # or one rich vein would take the whole search
        return Parents(crystals, heights, 1 + self._bonus * np.array(is_new), odds / odds.sum())

    def _untried(self, trials: list[Trial], count: int, state: State) -> list[Trial]:
        kept: list[Trial] = []
        for trial in trials:
            if len(kept) < count and (key := _fingerprint(trial.crystal, state)) not in self._tried:
                self._tried.add(key)
                kept.append(trial)
        return kept

    def _relax(self, source: Source, trials: list[Trial], state: State) -> tuple[list[Candidate], float]:
        """The new candidates, and their cost in atoms times steps: a clock would not repeat."""
        answers = evaluate_all(self._surrogate, [trial.crystal for trial in trials], f"Relaxing {source.name} trials")
        state.notes["candidates"] += len(trials)
        found = []
        for trial, answer in zip(trials, answers, strict=True):
            if answer.status != Status.OK or answer.crystal is None or answer.energy_per_atom is None:
                source.learn(trial, np.inf, state)
                continue
            candidate = Candidate.of(answer.crystal, answer.energy_per_atom, state.elements)
            candidate.source, candidate.is_new_framework = source.name, trial.is_new_framework
            height = self._beliefs.heights([candidate], state).mean[0]
            formation = state.hull.formation_energy(candidate.fractions, state.hull.energy_at(candidate.fractions))
            if implausibility(formation + height):
                source.learn(trial, np.inf, state)
            elif self._is_repeat(candidate):
                state.notes["rejected: relaxes to something seen"] += 1
                source.learn_repeat(trial)
            else:
                source.learn(trial, max(height, 0), state)
                found.append(candidate)
        return found, sum(len(t.crystal) * (a.steps + 1) for t, a in zip(trials, answers, strict=True))

    def _is_repeat(self, new: Candidate) -> bool:
        """A quick test that catches most repeats; the filters catch the rest."""
        earlier, limit = (
            self._relaxed[new.crystal.reduced_formula],
            SAME_SURROUNDINGS * np.linalg.norm(new.surroundings),
        )
        for old in earlier:
            if (
                abs(old.energy - new.energy) < SAME_ENERGY
                and np.linalg.norm(old.surroundings - new.surroundings) < limit
            ):
                return True
        earlier.append(new)
        return False

    def _check_framework(self, candidate: Candidate) -> None:
        if self._bonus and not candidate.is_checked:
            candidate.is_new_framework, candidate.is_checked = is_new_framework(candidate.crystal, self._known), True


def _sunk(candidate: Candidate, height: float, state: State) -> int:
    """How many discoveries would be lost, if it lowered the hull as far as it is expected to."""
    if height >= 0:
        return 0
    hull = state.hull.with_entry(candidate.crystal, state.hull.energy_at(candidate.crystal) + height)
    before, after = (
        is_stable(each.distances[len(state.known) : len(state.hull)], state.tolerance) for each in (state.hull, hull)
    )
    return int((np.array([query.discovery for query in state.queries if query.relaxed], bool) & before & ~after).sum())


def _nearness(fractions: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.exp(-cdist(fractions, others, "sqeuclidean") / NICHE**2)


def _fingerprint(crystal: Crystal, state: State) -> bytes:
    return surroundings(crystal, state.elements).round(3).tobytes()
