"""A whole policy in one method. Try it with `made run demo 'policies=[random,policies/example.py:Substitute]'`."""

from pymatgen.core import Structure

from made.policies import State


class Substitute:
    """Takes a known crystal near the hull and swaps the element on one site."""

    def __init__(self, within: float = 0.05) -> None:
        self.within = within  # eV/atom above the hull

    def propose(self, state: State) -> Structure:
        near_hull = [
            entry
            for entry, distance in zip(state.known, state.hull.distances, strict=False)
            if distance <= self.within and len(entry.crystal) <= state.max_atoms
        ]
        structure = near_hull[state.rng.integers(len(near_hull))].structure  # a copy, yours to change
        site = int(state.rng.integers(len(structure)))
        others = [symbol for symbol in state.elements if symbol != structure[site].specie.symbol]
        structure[site] = others[state.rng.integers(len(others))]
        return structure
