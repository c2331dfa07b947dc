"""Relaxations that can be paused, so that a search spends its force calls only on crystals that still look good."""

import functools
from collections import defaultdict
from collections.abc import Mapping

from ase import Atoms

from made.crystals import Crystal
from made.oracles import meter, outages
from made.oracles.cache import evaluate_affordable
from made.oracles.corrections import correction_per_atom
from made.oracles.evaluation import Evaluation, Status
from made.oracles.oracle import Oracle, one_blas_thread
from made.oracles.potential import Answer, Batch, Geometry, Potential
from made.oracles.relax import batches
from made.oracles.relax.relaxation import Relaxation


class StepwiseRelaxation(Relaxation):
    """By BFGS, which keeps what it has learned of the surface between pauses. Nothing is cached."""

    def __init__(self, oracle: Oracle, crystal: Crystal) -> None:
        super().__init__(crystal, oracle.settings.model_copy(update={"optimiser": "bfgs"}))
        self._correction = correction_per_atom(crystal, oracle.settings)
        with self.catching_failures():
            oracle.require(crystal.symbols)
            self.begin()

    @property
    def energy(self) -> float:
        """The result's, or else the lowest so far, in eV/atom."""
        if self.result and self.result.energy_per_atom is not None:
            return self.result.energy_per_atom
        return float(self._progress["lowest"]) / len(self.start) + self._correction

    @property
    def crystal(self) -> Crystal:
        """The latest geometry."""
        relaxed = self.result.crystal if self.result else None
        return relaxed or Crystal.from_positions(self.start.numbers, self.now.cell, self.now.positions)

    @property
    def expected_fall(self) -> float:
        """How much lower BFGS thinks the minimum is, in eV/atom."""
        return 0.0 if self.result else float(self._progress["expected_fall"]) / len(self.start)

    def last_frames(self, shift: float) -> list[Atoms]:
        """That of the latest force call, if frames are kept, with its energy raised by `shift` eV/atom."""
        added = (shift + self._correction) * len(self.start)
        return [each._replace(energy=each.energy + added).atoms(self.start.numbers) for each in self.frames[-1:]]


def advance_all(oracle: Oracle, wanted: Mapping[StepwiseRelaxation, int]) -> int:
    """Give each this many more force calls, for as long as the surrogate budget lasts. Returns how many were made."""
    meter.require_allowed(oracle.name)
    made = advance_live(oracle, wanted) if oracle.is_live else _looked_up(oracle, wanted)
    results = {each.start: each.result for each in wanted if each.result}
    if any(result.status == Status.ERROR for result in results.values()):
        outages.require_working(oracle, outages.probes_for(oracle, results))
    return made


@functools.singledispatch
def advance_live(oracle: Oracle, wanted: Mapping[StepwiseRelaxation, int]) -> int:
    """A surrogate in the sandbox has its own way."""
    running = meter.running(oracle.name)
    batch = oracle._potential.batch or _one_at_a_time(oracle._potential)
    compute = batch.start()
    left = dict(wanted)
    seconds: defaultdict[Relaxation, float] = defaultdict(float)
    made = 0
    with one_blas_thread():
        while chosen := [each for each in left if left[each] and not each.result][: batch.size][: running.left]:
            calls = min(left[each] for each in chosen)
            calls = calls if running.left is None else max(1, min(calls, running.left // len(chosen)))
            before = [each.force_calls for each in chosen]
            with meter.unmetered():
                batches.step_together(list(chosen), compute, seconds, oracle.settings.timeout_seconds, calls)
            for each, earlier in zip(chosen, before, strict=True):
                used = max(1, each.force_calls - earlier)  # a call that raises is charged too
                running.spend(used)
                running.calls += not earlier
                made += used
                left[each] -= used
    running.seconds += sum(seconds.values())
    return made


def _one_at_a_time(potential: Potential) -> Batch:
    def compute(geometries: list[Geometry]) -> list[Answer]:
        return [potential.start(each.start)(each.cell, each.positions) for each in geometries]

    return Batch(1, lambda: compute)


def _looked_up(oracle: Oracle, wanted: Mapping[StepwiseRelaxation, int]) -> int:
    """A replay pool has only whole relaxations."""
    answers: list[Evaluation] = evaluate_affordable(oracle, [each.start for each in wanted], "Looking up estimates")
    for each, answer in zip(wanted, answers, strict=False):
        each.result = answer
        each._progress["force_calls"] = answer.energy_per_atom is not None
    return sum(map(meter.force_calls, answers))
