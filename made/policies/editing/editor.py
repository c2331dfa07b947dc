"""One episode of `made/Edit-v0`: what is on offer, the draft, and the observation. The policies use it too."""

import functools
import math
from collections import Counter, deque
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from ase.data import atomic_numbers, covalent_radii
from scipy.spatial.distance import cdist

from made.crystals import Crystal, FormulaSpace, InvalidStructure, elements, formulas_up_to, symmetry
from made.episodes import Query, State, features
from made.models import formula_prior
from made.models.templates import chemistry
from made.policies import parents
from made.policies.editing.moves import PREPARATIONS, Edit, edits_of

SUBMIT = 0  # the action; action i + 1 is edit i of the offer
CANDIDATES = 64
MAX_EDITS = 2
MAX_OF_A_PARENT = 16  # edits that join the offer at once
FURTHER_EDITS = 7  # on offer for a draft: few, so that an untrained agent often submits
MAX_PARENT_HEIGHT = 0.2  # eV/atom above the hull
LEAST_LOG_ODDS = -16.0

EDIT_COLUMNS = (
    *("submits", "of a draft"),
    *PREPARATIONS,
    *("removes", "share changed", "distinct sites", "formula prior", "reduced formula prior"),
    *("substitution cost", "electronegativity change", "radius change", "new electronegativity", "new radius"),
    *(
        "parent is a result",
        "new elements",
        "parent height",
        "hull fall",
        "distance to a vertex",
        "vertices of these elements",
    ),
    *("repeats", "outcome of kind", "outcome of substitution", "outcome of parent", "outcome of elements"),
)
COLUMNS = features.FORMULA_COLUMNS + EDIT_COLUMNS


class Editor:
    """`observe` first. Then either `edit` and observe again, or `submit`."""

    def __init__(self, state: State, candidates: int = CANDIDATES, max_edits: int = MAX_EDITS) -> None:
        self.offer: list[Edit] = []
        self.draft: Crystal | None = None
        self._candidates = candidates
        self._max_edits = max_edits
        self._made: list[_Described] = []  # the edits that led to the draft
        self._shown: list[_Described] = []
        self._waiting: deque[_Described] = deque(maxlen=candidates)
        self._step = 0
        self._answers = 0
        self._history = features.History.of(state)
        self._entries = len(state.known)  # of the hull
        self._parents: dict[Crystal, int] = {}  # each one's place among those
        self._site_costs: list[float] = []
        self._sent: dict[Crystal, _Described] = {}
        self._tried: set[Hashable] = set()
        self._uses: Counter[Hashable] = Counter()  # of each family and group
        self._outcomes: dict[Hashable, float] = {}  # of each group: from -1 to 1, and drawn towards 0
        for index, entry in enumerate(state.known):
            self._add_parent(entry.crystal, index, state)

    def observe(self, state: State) -> dict[str, np.ndarray]:
        """The first row is the draft's, and is empty while there is none."""
        if state.step != self._step:
            self._next_query(state)
        shown = self._made[-1:] + self._shown
        counts = np.array([each.edit.counts for each in shown], int).reshape(-1, len(state.elements))
        known = state.hull.fractions[: len(state.known)]
        table = features.formula_table(FormulaSpace(state.elements, counts), known)
        observation = features.observation(table, self._history, state.hull, state.discoveries, len(shown))
        rows = np.zeros((1 + self._candidates, len(COLUMNS)), np.float32)
        if shown:
            start = 0 if self._made else 1
            rows[start : start + len(shown)] = np.hstack([observation["actions"], self._rows(shown, counts, state)])
        return observation | {"actions": rows}

    def edit(self, action: int, state: State) -> None:
        """Its child becomes the draft."""
        chosen = self._shown[action - 1]
        self._made.append(chosen)
        state.notes[f"edit: {chosen.edit.kind}"] += 1
        self.draft = chosen.edit.child()
        further = []
        if len(self._made) < self._max_edits:
            further = self._described(self.draft, "as it is", self.draft, chosen.ancestor, FURTHER_EDITS, state)
        self._show(further[: self._candidates])

    def submit(self) -> Crystal:
        """The draft. It stays until the next query, so that a step that an outage cut short can be taken again."""
        assert self.draft is not None
        return self.draft

    def play(self, state: State, choose: Callable[[dict[str, np.ndarray], np.ndarray], int]) -> Crystal:
        """The steps of one query, for a policy. `choose` takes an observation and its mask."""
        while True:
            observation = self.observe(state)
            if not (mask := observation["actions"][:, features.ALLOWED] > 0).any():
                raise InvalidStructure("no edit is allowed")
            if (action := choose(observation, mask)) == SUBMIT:
                return self.submit()
            self.edit(action, state)

    def _next_query(self, state: State) -> None:
        self._step = state.step
        if self.draft:
            last = self._made[-1]
            self._sent[self.draft] = last
            self._tried.add(last.identity)
            self._uses[last.family] += 1
        self.draft = None
        self._made = []
        if len(self._history.counts) != state.step - 1 + state.budget_left:  # the run was extended
            self._history = features.History.of(state)
        self._history.catch_up(state.queries)
        for query in state.queries[self._answers :]:
            self._learn(query, state)
        self._answers = len(state.queries)
        if state.budget_left:
            self._renew(state)
        self._show([each for each in self._waiting if each.identity not in self._tried])

    def _learn(self, query: Query, state: State) -> None:
        is_new = query.novel and query.unique
        if query.relaxed and query.energy_per_atom is not None:
            if is_new:
                self._add_parent(query.relaxed, self._entries, state)
            self._entries += 1
        if query.submitted and (sent := self._sent.pop(query.submitted, None)):
            miss = (
                math.tanh(query.e_above_hull / features.MISS_SCALE) if is_new and query.e_above_hull is not None else 1
            )
            for group in sent.groups:
                self._uses[group] += 1
                mean = self._outcomes.get(group, 0.0)
                self._outcomes[group] = mean + (1 - 2 * miss - mean) / (1 + self._uses[group])

    def _add_parent(self, crystal: Crystal, entry: int, state: State) -> None:
        if len(crystal) <= state.max_atoms and crystal not in self._parents:
            self._parents[crystal] = entry
            self._site_costs.append(parents.SITE_COST * max(0, symmetry.distinct_sites(crystal) - parents.USUAL_SITES))

    def _renew(self, state: State) -> None:
        """At least a quarter of the offer is new at each query. Parents are drawn as `mutate` draws them."""
        heights = (state.hull.distances[list(self._parents.values())] + self._site_costs).tolist()
        limit = min(heights, default=0) + MAX_PARENT_HEIGHT
        near = {crystal: height for crystal, height in zip(self._parents, heights, strict=True) if height <= limit}
        wanted = max(self._candidates - len(self._waiting), -(-self._candidates // 4))
        drawn = parents.drawn(near, 8 + wanted, state)
        kinds = state.rng.choice(list(PREPARATIONS), len(drawn), p=list(PREPARATIONS.values())).tolist()
        waiting = {each.identity for each in self._waiting}
        for parent, kind, other in zip(drawn, kinds, reversed(drawn), strict=True):
            described = self._described(parent, kind, other, self._parents[parent], MAX_OF_A_PARENT, state)
            new = [each for each in described if each.identity not in waiting]
            waiting.update(each.identity for each in new)
            self._waiting += new
            if (wanted := wanted - len(new)) <= 0:
                break

    def _described(
        self, parent: Crystal, kind: str, other: Crystal, ancestor: int, most: int, state: State
    ) -> list["_Described"]:
        """Those that are legal, and were not submitted before."""
        found = edits_of(parent, kind, other, state.elements, state.max_atoms, most, state.rng)
        if state.constraints:
            found = [edit for edit in found if not state.constraints.violation(edit.child())]
        described = (_Described(edit, ancestor, state.elements) for edit in found)
        return [each for each in described if each.identity not in self._tried]

    def _show(self, shown: list["_Described"]) -> None:
        self._shown = shown
        self.offer = [each.edit for each in shown]

    def _rows(self, shown: list["_Described"], counts: np.ndarray, state: State) -> np.ndarray:
        hull = state.hull
        fractions = counts / counts.sum(axis=1, keepdims=True)
        vertices, energies = hull.vertices
        entries = np.array([each.ancestor for each in shown])
        starts = hull.fractions[entries]
        unchanged = (
            hull.energies[entries] + (fractions - starts) @ energies[: len(state.elements)]
        )  # in formation energy
        bits = 1 << np.arange(len(state.elements))
        squashed = [
            (fractions > 0).sum(axis=1) - (starts > 0).sum(axis=1),
            hull.distances[entries] / 0.05,
            hull.e_above_hull(fractions, unchanged) / 0.3,
            cdist(fractions, vertices, "cityblock").min(axis=1) / 0.25,
            (((fractions > 0) @ bits)[:, None] == (vertices > 0) @ bits).sum(axis=1) / 3,
            [self._uses.get(each.family, 0) for each in shown],
        ]
        is_draft = np.arange(len(shown)) < bool(self._made)
        outcomes = [[self._outcomes.get(group, 0.0) for group in each.groups] for each in shown]
        own: list[Any] = [
            is_draft,
            len(self._made) > is_draft,
            [each.columns for each in shown],
            entries >= len(state.known),
        ]
        return np.column_stack([*own, np.tanh(squashed).T, outcomes])


class _Described:
    """An edit, with its columns that never change, and the groups of edits whose answers may tell of its own."""

    def __init__(self, edit: Edit, ancestor: int, system: tuple[str, ...]) -> None:
        self.edit = edit
        self.ancestor = ancestor  # the entry of the hull that it, or its draft, started from
        self.identity = edit.host.key, edit.sites, edit.new
        self.family = ancestor, edit.counts
        symbols = tuple(symbol for symbol, count in zip(system, edit.counts, strict=True) if count)
        removes = bool(edit.sites) and not edit.new
        self.groups = ("kind", edit.kind, removes), ("change", edit.old, edit.new), ancestor, ("elements", symbols)
        amounts = tuple(filter(None, edit.counts))
        divisor = math.gcd(*amounts)
        prior = _formula_prior(symbols)
        columns = [
            *(edit.kind == kind for kind in PREPARATIONS),
            removes,
            len(edit.sites) / len(edit.host),
            math.tanh(edit.sets / 8),
            prior.get(amounts, -1.0),
            prior.get(tuple(amount // divisor for amount in amounts), -1.0),
            *_change_columns(edit.old, edit.new),
        ]
        self.columns = np.array(columns, np.float32)


@functools.lru_cache(maxsize=2048)
def _formula_prior(symbols: tuple[str, ...]) -> dict[tuple[int, ...], float]:
    """By the counts, from -1 to 1. It is empty for more elements than the prior can tell apart."""
    if len(symbols) > formula_prior.SLOTS:
        return {}
    space = formulas_up_to(symbols, formula_prior.MAX_COUNT)
    space = space[space.counts.all(axis=1)]
    scaled = 1 - 2 * np.maximum(formula_prior.log_odds(space), LEAST_LOG_ODDS) / LEAST_LOG_ODDS
    return dict(zip(map(tuple, space.counts.tolist()), scaled.tolist(), strict=True))


@functools.cache
def _change_columns(old: str, new: str) -> list[float]:
    """For a removal, the new element's columns are of the one that goes."""
    if not old and not new:
        return [0.0] * 5
    before, after = atomic_numbers[old or new], atomic_numbers[new or old]
    electronegativities = elements.electronegativities()
    cost = chemistry.substitution_costs()[before, after] / 5
    changes = (
        electronegativities[after] - electronegativities[before],
        2 * (covalent_radii[after] - covalent_radii[before]),
    )
    return np.tanh([cost, *changes, electronegativities[after] - 1.7, covalent_radii[after] - 1.5]).tolist()
