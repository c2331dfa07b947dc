"""One guarded relaxation, advanced an answer at a time, so that it can run alone or in a batch."""

import contextlib
from collections.abc import Iterator

import numpy as np

from made.crystals import Crystal, InvalidStructure
from made.errors import describe
from made.oracles.corrections import correction_per_atom
from made.oracles.evaluation import Evaluation, Failure, Status
from made.oracles.potential import Answer
from made.oracles.relax import guards, overlaps
from made.oracles.relax.frechet import Coordinates
from made.oracles.relax.optimisers import OPTIMISERS
from made.oracles.settings import OracleSettings


class Relaxation:
    """Call `begin`, then `advance` with the answer for the geometry in `now`, until there is a `result`."""

    def __init__(self, submitted: Crystal, settings: OracleSettings) -> None:
        self.start = submitted
        self._submitted = submitted
        self._settings = settings
        self._steps = 0
        self.result: Evaluation | None = None

    @contextlib.contextmanager
    def catching_failures(self) -> Iterator[None]:
        """Whatever is raised inside becomes the result."""
        try:
            yield
        except Exception as error:
            self.result = Evaluation(*_verdict(error), steps=self._steps, separated=self.start is not self._submitted)

    def begin(self) -> None:
        if self._settings.separate_overlaps:
            self.start = overlaps.separate(self.start)
        self.now = Coordinates(self.start.cell, self.start.positions, self._settings.relax_cell)
        self._optimiser = OPTIMISERS[self._settings.optimiser](len(self.start))
        guards.check_geometry(self.now.cell, self.now.positions, self._settings)

    def advance(self, energy: float, forces: np.ndarray, stress: np.ndarray) -> None:
        force, max_force = self._force(energy, forces, stress)
        if max_force < self._settings.fmax or self._steps == self._settings.max_steps:
            self.result = self._finished(energy, max_force)
        else:
            self.now.move(self._optimiser.step(energy, force))
            self._steps += 1
            guards.check_geometry(self.now.cell, self.now.positions, self._settings)

    def conclude(self, crystal: Crystal, steps: int, answer: Answer) -> None:
        """Take another program's relaxation, under the same guards and the same test of convergence."""
        self.now = Coordinates(crystal.cell, crystal.positions, self._settings.relax_cell)
        self._steps = steps
        guards.check_geometry(self.now.cell, self.now.positions, self._settings)
        self.result = self._finished(answer[0], self._force(*answer)[1])

    def _force(self, energy: float, forces: np.ndarray, stress: np.ndarray) -> tuple[np.ndarray, float]:
        guards.check_answer(energy, forces, stress, self._settings)
        force = self.now.force(forces, stress)
        return force, float((force * force).sum(axis=1).max()) ** 0.5

    def _finished(self, energy: float, max_force: float) -> Evaluation:
        steps = self._steps
        separated = self.start is not self._submitted
        guards.check_result(self.start.numbers, self.now.cell, self.now.positions, self._settings)
        relaxed = Crystal.from_positions(self.start.numbers, self.now.cell, self.now.positions)
        status = Status.OK
        reason = ""
        if max_force >= self._settings.fmax:
            status = Status.UNCONVERGED
            reason = f"a force of {max_force:.3g} eV/Å is left after {steps} steps"
        energy_per_atom = energy / len(relaxed) + correction_per_atom(relaxed, self._settings)
        return Evaluation(status, reason, relaxed, energy_per_atom, steps, max_force, separated)


def _verdict(error: Exception) -> tuple[Status, str]:
    if isinstance(error, Failure):
        return error.status, str(error)
    return Status.COLLAPSED if isinstance(error, InvalidStructure) else Status.ERROR, describe(error)
