"""Episodes as fixed-size arrays, and arrays as crystals: the spaces of `made/Discovery-v0`."""

import functools
import itertools
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from ase.data import atomic_numbers
from gymnasium import spaces

from made.crystals import Crystal, InvalidStructure, System, cell_from_parameters, read_only
from made.episodes.state import State
from made.hull import is_stable
from made.oracles import Status

# a, b, c (Å) and α, β, γ (degrees) at 0 and at 1. Every lattice has a basis with angles in this range.
LATTICE_LOW = np.repeat([2.0, 60.0], 3)
LATTICE_HIGH = np.repeat([20.0, 120.0], 3)
ENERGY_BOUND = 10.0  # eV/atom; observations are clipped to it
MAX_GRID_POINTS = 128
STATUS_CODES = {status: code for code, status in enumerate(Status, start=1)}


class Encoding:
    def __init__(self, system: System, budget: int, max_atoms: int, sizes: Collection[int] = ()) -> None:
        """The spaces have room for systems of any of these `sizes` too. What this one does not need stays zero."""
        self.system = system
        sizes = {*sizes, len(system)}
        self._numbers = np.array([0, *(atomic_numbers[symbol] for symbol in system)])
        self.grid = _composition_grid(len(system))
        self.budget = budget
        self._queries = np.zeros(
            (budget, 3), int
        )  # of each: the atoms of its result, its status, and if it is eligible
        self._seen = 0
        self.action_space = spaces.Dict(
            species=spaces.MultiDiscrete(np.full(max_atoms, max(sizes) + 1)),
            fractions=spaces.Box(0.0, 1.0, (max_atoms, 3)),
            lattice=spaces.Box(0.0, 1.0, (6,)),
        )
        self._boxes: dict[str, Any] = {
            "budget_left": spaces.Box(0, budget, (1,), np.int64),
            "hull": spaces.Box(-ENERGY_BOUND, ENERGY_BOUND, (max(len(_composition_grid(size)) for size in sizes),)),
            "counts": spaces.Box(0, max_atoms, (budget, max(sizes)), np.int64),
            "status": spaces.Box(0, len(Status), (budget,), np.int64),
            "formation_energy": spaces.Box(-ENERGY_BOUND, ENERGY_BOUND, (budget,)),
            "e_above_hull": spaces.Box(0, ENERGY_BOUND, (budget,)),
            "discovery": spaces.Box(0, 1, (budget,), np.int64),
        }
        self.observation_space: spaces.Space[Any] = spaces.Dict(list(self._boxes.items()))

    def decode(self, action: Mapping[str, Any]) -> Crystal:
        try:
            species = np.asarray(action["species"])
            fractions = np.asarray(action["fractions"], float)
            parameters = LATTICE_LOW + np.asarray(action["lattice"], float).reshape(6) * (LATTICE_HIGH - LATTICE_LOW)
            if species.min() < 0 or species.max() >= len(self._numbers):
                raise InvalidStructure(f"species must be 0 (no atom) to {len(self._numbers) - 1}")
            numbers = self._numbers[species[species > 0]]
            fractions = fractions[species > 0]
        except InvalidStructure:
            raise
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InvalidStructure(f"the action is not a member of action_space ({error!r})") from error
        return Crystal(numbers, cell_from_parameters(parameters), fractions)

    def observe(self, state: State) -> dict[str, np.ndarray]:
        """For each step of one episode after another. Only new queries are read, so that late steps stay quick."""
        for query in state.queries[self._seen :]:
            self._queries[query.step - 1] = len(query.relaxed or ()), STATUS_CODES[query.status], query.eligible
        self._seen = len(state.queries)
        sizes, statuses, eligible = self._queries[: self._seen].T
        hull = state.hull

        def of_queries(entry_values: np.ndarray) -> np.ndarray:
            values = np.full(len(sizes), np.nan)
            values[sizes > 0] = entry_values[len(state.known) :]
            return values

        values = {
            "budget_left": [state.budget_left],
            "hull": hull.formation_energy(self.grid, hull.energy_at(self.grid)),
            "counts": np.column_stack([of_queries(column) * sizes for column in hull.fractions.T]).round(),
            "status": statuses,
            "formation_energy": of_queries(hull.formation_energy(hull.fractions, hull.energies)),
            "e_above_hull": of_queries(hull.distances),
            "discovery": is_stable(of_queries(hull.distances), state.tolerance) & (eligible > 0),
        }
        observation = {}
        for name, box in self._boxes.items():
            padded = np.zeros(box.shape)
            padded[tuple(map(slice, np.shape(values[name])))] = np.nan_to_num(values[name])
            observation[name] = padded.round(9).clip(box.low, box.high).astype(box.dtype)
        return observation


@functools.cache
def _composition_grid(elements: int) -> np.ndarray:
    """The finest even grid of atomic fractions that has at most MAX_GRID_POINTS points."""
    divisions = max(n for n in range(1, 25) if math.comb(n + elements - 1, n) <= MAX_GRID_POINTS)
    picks = itertools.combinations_with_replacement(range(elements), divisions)
    return read_only(np.array([np.bincount(pick, minlength=elements) for pick in picks]) / divisions)


def structured_action(space: Any, action: np.ndarray) -> dict[str, np.ndarray]:
    """Values out of range are clipped. The wrong shape, or NaN, becomes an invalid query."""
    choices = space["species"].nvec
    shares = (np.asarray(action, float).clip(-1, 1) + 1) / 2
    slots = len(choices)
    if shares.shape != (4 * slots + 6,) or np.isnan(shares).any():
        return {}
    species = np.minimum(shares[:slots] * choices, choices - 1).astype(int)
    return {"species": species, "fractions": shares[slots:-6].reshape(slots, 3), "lattice": shares[-6:]}


def flat_observation(space: Any, observation: Any) -> np.ndarray:
    return np.asarray(spaces.flatten(space, observation), np.float32)
