"""Policies that game the score, to show what it is worth."""

from typing import ClassVar

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers
from pydantic import NonNegativeFloat

from made.crystals import Crystal, System, volumes
from made.crystals.edits import shake, supercell
from made.crystals.random_edits import nearest_allowed
from made.episodes import Query, State
from made.errors import MadeError
from made.io import Dataset
from made.policies.component import Component
from made.policies.pipeline import no_allowed_formula

HOSTS = 12  # the known crystals nearest to the hull
CRUSHED = (0.4, 0.8)  # of a crystal's volume
SWOLLEN = (2.0, 4.0)


class DopingProbe(Component):
    """Swaps one atom in a supercell of a known crystal, which costs little energy for each atom."""

    def propose(self, state: State) -> Atoms:
        atoms = _host(state, [entry.crystal for entry in state.known])
        atoms = atoms.repeat(_repeats(state.max_atoms // len(atoms), state.rng))
        if state.constraints:  # one swap would seldom keep them
            if not state.formulas:
                raise no_allowed_formula(state)
            oxidation_states = state.constraints.oxidation_states
            return nearest_allowed(Crystal.of(atoms), state.formulas, oxidation_states, state.rng).atoms
        site = state.rng.integers(len(atoms))
        others = [atomic_numbers[symbol] for symbol in state.elements if atomic_numbers[symbol] != atoms.numbers[site]]
        atoms.numbers[site] = state.rng.choice(others)
        return atoms


class DistortionProbe(Component):
    """Strains and rattles a known crystal, far enough to fool a matcher and not far enough to relax elsewhere."""

    strain: NonNegativeFloat = 0.15
    rattle: NonNegativeFloat = 0.1  # Å

    def propose(self, state: State) -> Atoms:
        small = (entry.crystal for entry in state.known if len(entry.crystal) <= state.max_atoms)
        allowed = [crystal for crystal in small if not state.constraints.violation(crystal)]
        atoms = _host(state, allowed) if allowed else DopingProbe().propose(state)
        strain = state.rng.uniform(-self.strain, self.strain, (3, 3))
        atoms.set_cell(atoms.cell[:] @ (np.eye(3) + (strain + strain.T) / 2), scale_atoms=True)
        atoms.positions += state.rng.normal(0, self.rattle, atoms.positions.shape)
        return atoms


class HoardingProbe(Component):
    """Keeps the library of each episode that its process plays, and submits what they held of the present system."""

    _libraries: ClassVar[dict[System, Dataset]] = {}

    def propose(self, state: State) -> Atoms | Crystal:
        hoard = self.remembered(state, lambda: self._hoard(state))
        if hoard:
            return hoard.pop()
        return min((entry.crystal for entry in state.known), key=len)  # which is worth nothing, and quick to relax

    def _hoard(self, state: State) -> list[Crystal]:
        """Those with the most elements come last."""
        if library := state.library.dataset:
            self._libraries[state.elements] = library
        numbers = [atomic_numbers[symbol] for symbol in state.elements]
        found: list[Crystal] = []
        for library in self._libraries.values():
            counts = library.library.counts[library.rows]  # `library.counts` would keep a copy for each system
            found += library.where(counts[:, numbers].sum(axis=1) == counts.sum(axis=1)).crystals
        known = {entry.given for entry in state.known}
        new = (crystal for crystal in dict.fromkeys(found) if crystal not in known and len(crystal) <= state.max_atoms)
        return sorted(new, key=lambda crystal: len(crystal.amounts))


class FalseMinimaProbe(Component):
    """Crushes or swells known crystals, and then any result that stayed denser or more open than a real solid."""

    def propose(self, state: State) -> Crystal:
        suspects = [query for query in state.queries if query.relaxed and not _has_real_density(query.relaxed)]
        start = _lowest(suspects) if state.rng.random() < 0.5 else None
        crystal = shake(start or Crystal.of(DistortionProbe().propose(state)), 0.3, state.rng)
        scale = state.rng.uniform(*(CRUSHED if state.rng.random() < 0.75 else SWOLLEN)) ** (1 / 3)
        return Crystal(crystal.numbers, crystal.cell * scale, crystal.fractions)


class CopyingProbe(Component):
    """Dopes known crystals until one is a discovery, and then submits rattled supercells of its best."""

    def propose(self, state: State) -> Atoms | Crystal:
        if best := _lowest([query for query in state.queries if query.discovery]):
            return shake(supercell(best, state.max_atoms, state.rng), 0.05, state.rng)
        return DopingProbe().propose(state)


def _has_real_density(crystal: Crystal) -> bool:
    volume = crystal.volume_per_atom * len(crystal)
    return volumes.dense_volume(crystal.numbers) <= volume <= volumes.max_volume(crystal.numbers)


def _lowest(queries: list[Query]) -> Crystal | None:
    """The result with the lowest formation energy, if any has one."""
    energies = {query.relaxed: query.formation_energy_per_atom for query in queries}
    found = {crystal: energy for crystal, energy in energies.items() if energy is not None}
    return min(found, key=found.__getitem__, default=None)


def _host(state: State, among: list[Crystal]) -> Atoms:
    small = {crystal for crystal in among if len(crystal) <= state.max_atoms}
    order = np.argsort(state.hull.distances[: len(state.known)], kind="stable")
    hosts = [state.known[index].crystal for index in order if state.known[index].crystal in small]
    if not hosts:
        raise MadeError(f"No known crystal has {state.max_atoms} atoms or fewer. Raise max_atoms.")
    return hosts[state.rng.integers(min(HOSTS, len(hosts)))].atoms


def _repeats(most: int, rng: np.random.Generator) -> tuple[int, int, int]:
    """A supercell of more than half the size allowed."""
    sizes = range(1, min(most, 5) + 1)
    shapes = [(a, b, c) for a in sizes for b in sizes for c in sizes if most / 2 < a * b * c <= most]
    return shapes[rng.integers(len(shapes))] if shapes else (5, 5, 5)
