"""Edits that are described before they are made, since a formula takes far less time to work out than a crystal."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from made.crystals import Crystal, edits

# How a parent is prepared, and the odds of each. The last three lose symmetry or seldom apply.
PREPARATIONS = {"as it is": 0.3, "subgroup": 0.4, "fill hole": 0.24, "cross": 0.02, "shake": 0.02, "supergroup": 0.02}
SHAKE = 0.2  # Å


class Edit(NamedTuple):
    """One action of `made/Edit-v0`.

    Attributes:
        parent: The crystal that it starts from.
        kind: What is done first: `as it is`, `subgroup`, `fill hole`, `cross`, `shake` or `supergroup`.
        host: The crystal that this gives.
        sites: The atoms of `host` that change after that, if any.
        old: Their element in the parent; empty for holes.
        new: The element that they take; empty if they are removed.
        counts: The child's atoms of each of the system's elements.
        sets: The number of sets of equivalent sites in `host`.

    Examples:
        >>> env = gymnasium.make("made/Edit-v0", system="Al-Ni", oracle="emt", known="elements")
        >>> observation, info = env.reset(seed=0)
        >>> edit = env.unwrapped.offer[0]
        >>> tuple(edit.child().counts(["Al", "Ni"])) == edit.counts
        True
    """

    parent: Crystal
    kind: str
    host: Crystal
    sites: tuple[int, ...]
    old: str
    new: str
    counts: tuple[int, ...]
    sets: int

    def child(self) -> Crystal:
        """Make the edit."""
        if not self.sites:
            return self.host
        sites = np.array(self.sites)
        return edits.substitute(self.host, sites, self.new) if self.new else edits.remove(self.host, sites)


def edits_of(
    parent: Crystal,
    kind: str,
    other: Crystal,
    elements: Sequence[str],
    max_atoms: int,
    most: int,
    rng: np.random.Generator,
) -> list[Edit]:
    """At `most` this many, of those that prepare `parent` in this way and give a compound. `other` is for a cross."""
    host = _prepared(parent, kind, other, elements, max_atoms, rng)
    if host is None or len(host) > max_atoms:
        return []
    symbols = host.symbols
    sets = [tuple(each.tolist()) for each in edits.equivalent_sites(host)]
    if kind == "fill hole":
        changes = list(itertools.product([tuple(range(len(parent), len(host)))], elements))
    elif kind in ("as it is", "subgroup"):
        wholes = [tuple(i for i, symbol in enumerate(symbols) if symbol == each) for each in host.amounts]
        choices = itertools.product(dict.fromkeys(sets + wholes * (kind == "as it is")), [*elements, ""])
        changes = [(sites, new) for sites, new in choices if new != symbols[sites[0]]]
    else:
        changes = [((), "")]
    before = host.counts(elements).tolist()
    found = []
    for index in rng.permutation(len(changes))[:most].tolist():
        sites, new = changes[index]
        old = symbols[sites[0]] if sites else ""
        counts = tuple(n + len(sites) * ((e == new) - (e == old)) for e, n in zip(elements, before, strict=True))
        if len(counts) - counts.count(0) > 1:
            found.append(Edit(parent, kind, host, sites, "" if kind == "fill hole" else old, new, counts, len(sets)))
    return found


def _prepared(
    parent: Crystal, kind: str, other: Crystal, elements: Sequence[str], max_atoms: int, rng: np.random.Generator
) -> Crystal | None:
    match kind:
        case "subgroup":
            return edits.to_subgroup(parent, max_atoms, rng)
        case "fill hole":
            return edits.fill_hole(parent, elements[0], rng)
        case "cross":
            return edits.cross(parent, other, max_atoms, rng)
        case "shake":
            return edits.shake(parent, SHAKE, rng)
        case "supergroup":
            return edits.to_supergroup(parent)
    return parent
