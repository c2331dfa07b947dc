"""Many relaxations in step, with one call of the model for all of them. This is what keeps a GPU busy."""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from typing import Any

from ase import Atoms

from made.crystals.crystal import Crystal
from made.oracles.deadline import deadline, timed_out
from made.oracles.evaluation import Evaluation
from made.oracles.potential import Answer, ComputeBatch
from made.oracles.relaxation import Relaxation
from made.oracles.settings import OracleSettings

BATCHES_PER_PORTION = 8  # a portion's last batches run part empty, and an interruption loses the whole of it


def portions(crystals: Sequence[Crystal], identity: dict[str, Any] | None) -> list[Sequence[Crystal]]:
    """How many to give an oracle of this identity at a time: one, unless it works in batches."""
    size = BATCHES_PER_PORTION * identity["batch"] if identity and "batch" in identity else 1
    return [crystals[start : start + size] for start in range(0, len(crystals), size)]


def relax_together(
    crystals: Sequence[Crystal], compute: ComputeBatch, size: int, settings: OracleSettings
) -> Iterator[tuple[Crystal, Evaluation]]:
    """Each result as it is ready. A finished relaxation gives its place to the next, and each pays a share of time."""
    waiting, limit = list(reversed(crystals)), settings.timeout_seconds
    running: dict[Crystal, Relaxation] = {}
    seconds = dict.fromkeys(crystals, 0.0)
    while waiting or running:
        started = time.perf_counter()
        while waiting and len(running) < size:
            crystal = waiting.pop()
            running[crystal] = relaxation = Relaxation(crystal, settings)
            with relaxation.failing_softly():
                relaxation.begin()
        _step([each for each in running.values() if each.result is None], compute, limit)
        share = (time.perf_counter() - started) / len(running)
        for crystal, relaxation in list(running.items()):
            seconds[crystal] += share
            with relaxation.failing_softly():
                if limit and seconds[crystal] > limit and relaxation.result is None:
                    raise timed_out(limit)
            if relaxation.result:
                del running[crystal]
                yield crystal, dataclasses.replace(relaxation.result, seconds=seconds[crystal])


def _step(relaxations: list[Relaxation], compute: ComputeBatch, limit: float | None) -> None:
    def answers_for(some: list[Relaxation]) -> list[Answer]:
        with deadline(limit):
            return compute([Atoms(r.start.numbers, r.now.positions, cell=r.now.cell, pbc=True) for r in some])

    try:
        answers = answers_for(relaxations) if relaxations else []
    except Exception:
        if len(relaxations) > 1:  # halving finds the structure at fault, or a batch that fits in memory
            _step(relaxations[::2], compute, limit)
            _step(relaxations[1::2], compute, limit)
        else:
            with relaxations[0].failing_softly():
                raise
        return
    for relaxation, answer in zip(relaxations, answers, strict=True):
        with relaxation.failing_softly():
            relaxation.advance(*answer)
