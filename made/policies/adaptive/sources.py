"""Where candidates come from. Each source learns which of its ideas end near the hull, and tries those."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from made.crystals import edits, formula_text, random_edits
from made.crystals.random_edits import nearest_allowed
from made.models.gaussian_process import Features, Regression
from made.policies import Crystal, State
from made.policies.adaptive.scoring import Parent, Parents
from made.policies.pipeline import as_crystals, narrow_space
from made.policies.protocols import Generator

IDEAS_PER_TRIAL = 12
MAX_EXCESS = 0.2  # eV/atom above the tolerance; anything higher teaches no more than this does
SWAP_FREEDOM = 20  # in scatters: what changing every atom of a crystal may cost
MEMORY = 0.95  # of a source's gains and costs, from one search to the next
USUAL_COST = 1000.0  # of gaining a discovery, in atoms times steps: a clock would not repeat
USUAL_CHANGE = 0.2  # the share of a crystal's sites; a child keeps less of its parent's stability the more change
ARITY_ODDS = {2: 1.0, 3: 1.0, 4: 0.15}  # few real crystals have more elements, and the generators know fewer


class UnrelaxedCandidate(NamedTuple):
    """A crystal for the surrogate to relax, with what its source needs to learn from the outcome."""

    crystal: Crystal
    features: Features
    base: float = 0.0  # eV/atom above the hull, from which the source predicts a rise
    is_new_framework: bool = True  # a guess


class Source:
    keeps_framework = False

    def __init__(self, name: str, scatter: float) -> None:
        self.name = name
        self._rise = Regression(scatter)
        self._fresh: Counter[str] = Counter()  # trials of each formula that relaxed to something not seen before
        self._repeats: Counter[str] = Counter()
        self._gain = 1.0
        self._cost = USUAL_COST

    @property
    def recent_yield(self) -> float:
        return self._gain / self._cost

    def credit(self, gain: float, cost: float) -> None:
        """Once a search. A source that goes unused drifts back to the usual yield."""
        self._gain = MEMORY * self._gain + gain + 0.01
        self._cost = MEMORY * self._cost + cost + 0.01 * USUAL_COST

    def trials(self, state: State, parents: Parents, count: int) -> list[UnrelaxedCandidate]:
        raise NotImplementedError

    def learn(self, trial: UnrelaxedCandidate, distance: float, state: State) -> None:
        self._fresh[trial.crystal.formula] += 1
        self._rise.add(trial.features, min(distance, state.tolerance + MAX_EXCESS) - trial.base)

    def learn_repeat(self, trial: UnrelaxedCandidate) -> None:
        self._repeats[trial.crystal.formula] += 1

    def _best_first(self, trials: list[UnrelaxedCandidate], weights: Any, state: State) -> list[UnrelaxedCandidate]:
        """Without those that are outside the constraints."""
        if not trials:
            return []
        formulas = [trial.crystal.formula for trial in trials]
        bases = np.array([trial.base for trial in trials])
        order = self._likeliest(formulas, [trial.features for trial in trials], bases, weights, state)
        return [trials[index] for index in order if not state.constraints.violation(trials[index].crystal)]

    def _likeliest(self, formulas: list[str], features: list[Features], bases: Any, weights: Any, state: State) -> Any:
        """Ideas in order of their weight times their chance of being stable and new, with a little luck."""
        fresh, repeats = (np.array([counts[text] for text in formulas]) for counts in (self._fresh, self._repeats))
        weights = weights * ((fresh + 1) / (fresh + 1 + 2 * repeats)) ** 2
        rise = self._rise.predict(features)
        chances = ndtr((state.tolerance - bases - rise.mean) / rise.deviation)
        return np.argsort(-chances * weights * state.rng.uniform(0.5, 1, len(features)), kind="stable")


class Redecoration(Source):
    keeps_framework = True

    def trials(self, state: State, parents: Parents, count: int) -> list[UnrelaxedCandidate]:
        trials = []
        for parent in parents.draw(IDEAS_PER_TRIAL * count):
            child = random_edits.redecorated(parent.crystal, state.elements, state.max_atoms, state.rng)
            if len(child.amounts) > 1:
                features = _changes(parent, child, state)
                child = edits.resized(child, parent.crystal)
                trials.append(UnrelaxedCandidate(child, features, parent.distance, parent.is_new_framework))
        return self._best_first(trials, np.array([1 + parents.bonus * t.is_new_framework for t in trials]), state)


class Rearrangement(Source):
    def trials(self, state: State, parents: Parents, count: int) -> list[UnrelaxedCandidate]:
        trials = []
        for parent in parents.draw(IDEAS_PER_TRIAL * count):
            if len(parent.crystal.amounts) > 1:
                child = random_edits.rearranged(parent.crystal, state.max_atoms, state.rng)
                trials.append(UnrelaxedCandidate(child, _composition(child.counts(state.elements)), parent.distance))
        return self._best_first(trials, 1, state)


class Doping(Source):
    """Under constraints, which few redecorations keep: a parent's supercell with the nearest allowed formula."""

    def trials(self, state: State, parents: Parents, count: int) -> list[UnrelaxedCandidate]:
        trials = []
        weights = []
        for parent in parents.draw(IDEAS_PER_TRIAL * count):
            host = edits.supercell(parent.crystal, state.max_atoms, state.rng)
            child = nearest_allowed(host, state.formulas, state.constraints.oxidation_states, state.rng)
            counts = child.counts(state.elements)
            changed = 1 - np.minimum(counts, host.counts(state.elements)).sum() / max(len(host), len(child))
            trials.append(UnrelaxedCandidate(child, _composition(counts), parent.distance))
            weights.append(np.exp(-changed / USUAL_CHANGE))
        return self._best_first(trials, np.array(weights), state)


class Generation(Source):
    """Asks any generator for the formulas that it has done best near."""

    def __init__(self, name: str, generator: Generator) -> None:
        super().__init__(name, scatter=0.1)
        self._generator = generator

    def trials(self, state: State, parents: Parents, count: int) -> list[UnrelaxedCandidate]:
        if not (space := narrow_space(self._generator, state, state.formulas)):
            return []
        rows = np.unique(state.rng.choice(len(space), IDEAS_PER_TRIAL * count, p=_formula_odds(space.counts)))
        texts = [formula_text(space[row]) for row in rows]
        features = list(map(_composition, space.counts[rows]))
        rows = rows[self._likeliest(texts, features, 0, 1, state)[:count]]
        crystals = as_crystals(self._generator.generate(state, [space[row] for row in rows], 1), state)
        return [UnrelaxedCandidate(crystal, _composition(crystal.counts(state.elements))) for crystal in crystals]


def _formula_odds(counts: np.ndarray) -> np.ndarray:
    """Simple ratios are far likelier to order than the rest, which outnumber them."""
    arities = (counts > 0).sum(axis=1)
    odds = (np.gcd.reduce(counts, axis=1) / counts.sum(axis=1)) ** 3.0
    for arity in np.unique(arities):
        odds[arities == arity] *= ARITY_ODDS.get(arity, 0.02) / odds[arities == arity].sum()
    return odds / odds.sum()


def _composition(counts: Sequence[int] | np.ndarray) -> Features:
    fractions = np.asarray(counts) / np.sum(counts)
    return Features(np.append(np.outer(fractions, fractions) * 2, 1.0), fractions)


def _changes(parent: Parent, child: Crystal, state: State) -> Features:
    """The share of atoms that went from each element to each other one, and what they sit among."""
    symbols = np.array(state.elements)
    before = np.tile(parent.crystal.symbols, len(child) // len(parent.crystal))[:, None] == symbols
    swaps = before.T.astype(float) @ (np.array(child.symbols)[:, None] == symbols) / len(child)
    np.fill_diagonal(swaps, 0)
    fractions = before.mean(axis=0)
    gained = np.outer(swaps.sum(axis=0), fractions)
    linear = SWAP_FREEDOM * np.r_[swaps.ravel(), gained.ravel(), parent.distance / 2]
    return Features(linear, np.r_[2 * swaps.ravel(), fractions])
