"""An agent's candidates. Each has a number for good, so what it selects is what is submitted."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from made.crystals import Crystal
from made.errors import MadeError
from made.policies.llm import context


@dataclass
class Entry:
    number: int
    crystal: Crystal
    source: str
    scores: dict[str, float] = field(default_factory=dict)

    def text(self, geometry: bool) -> str:
        scores = "".join(f", {name} score {score:z.3f}" for name, score in self.scores.items())
        return f"Candidate {self.number} (from {self.source}{scores}): {context.crystal_text(self.crystal, geometry)}"


class Buffer:
    def __init__(self, size: int) -> None:
        self.entries: dict[int, Entry] = {}
        self._size = size
        self._added = 0

    def add(self, crystal: Crystal, source: str) -> Entry:
        """When it is full, the oldest entry goes."""
        self._added += 1
        self.entries[self._added] = Entry(self._added, crystal, source)
        if len(self.entries) > self._size:
            del self.entries[next(iter(self.entries))]
        return self.entries[self._added]

    def get(self, number: int) -> Entry:
        if number not in self.entries:
            present = context.listed(list(map(str, self.entries)))
            raise MadeError(f"The buffer has no such candidate. It has: {present}.")
        return self.entries[number]

    def take(self, number: int) -> Crystal:
        return self.entries.pop(self.get(number).number).crystal

    def keep_longest(self, crystals: Container[Crystal]) -> None:
        """When it is full, the others go first."""
        self.entries = dict(sorted(self.entries.items(), key=lambda pair: pair[1].crystal in crystals))

    def by_formula(self) -> dict[str, list[Entry]]:
        groups = defaultdict(list)
        for entry in self.entries.values():
            groups[entry.crystal.reduced_formula].append(entry)
        return dict(groups)

    def summary(self, fullest: int) -> str:
        if not self.entries:
            return "The buffer is empty."
        sizes = Counter({formula: len(group) for formula, group in self.by_formula().items()})
        sources = Counter(entry.source for entry in self.entries.values())
        ranges = defaultdict(list)
        for entry in self.entries.values():
            for name, score in entry.scores.items():
                ranges[name].append(score)
        return (
            f"{len(self.entries)} candidate(s) of {len(sizes)} formula(s). Sources: {counted(sources)}. "
            f"Fullest: {counted(sizes, fullest)}."
            + "".join(f" {len(v)} have a {n} score, from {min(v):z.3f} to {max(v):z.3f}." for n, v in ranges.items())
        )


def best_first(entries: Sequence[Entry], selector: str | None) -> list[Entry]:
    """Those without that score come last."""
    return sorted(entries, key=lambda entry: -entry.scores.get(selector or "", -np.inf))


def counted(names: Iterable[str], most: int = 10) -> str:
    return ", ".join(f"{name} ({count})" for name, count in Counter(names).most_common(most)) or "none"
