"""Many relaxations in step, with one call of the model for all of them. This is what keeps a GPU busy."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ase import Atoms

from made.crystals import Crystal
from made.oracles.evaluation import Evaluation
from made.oracles.potential import ComputeBatch
from made.oracles.relax.deadline import deadline, timed_out
from made.oracles.relax.relaxation import Relaxation
from made.oracles.settings import OracleSettings

BATCHES_PER_CHUNK = 8  # a portion's last batches run part empty, and an interruption loses the whole of it


def chunks(crystals: Sequence[Crystal], batch_size: int) -> list[Sequence[Crystal]]:
    """How many to give an oracle at a time: one, unless it works in batches."""
    size = BATCHES_PER_CHUNK * batch_size if batch_size > 1 else 1
    return [crystals[start : start + size] for start in range(0, len(crystals), size)]


def relax_together(
    crystals: Sequence[Crystal], compute: ComputeBatch, size: int, settings: OracleSettings
) -> Iterator[tuple[Crystal, Evaluation]]:
    """Each result as it is ready. A finished relaxation gives its place to the next."""
    waiting = list(reversed(crystals))
    running: dict[Relaxation, Crystal] = {}
    seconds: defaultdict[Relaxation, float] = defaultdict(float)
    while waiting or running:
        while waiting and len(running) < size:
            relaxation = Relaxation(waiting[-1], settings)
            running[relaxation] = waiting.pop()
            with relaxation.catching_failures():
                relaxation.begin()
        _step([each for each in running if each.result is None], compute, seconds, settings.timeout_seconds)
        for each in list(running):
            if each.result:
                yield running.pop(each), dataclasses.replace(each.result, seconds=seconds.pop(each, 0.0))


def _step(
    batch: list[Relaxation], compute: ComputeBatch, seconds: dict[Relaxation, float], limit: float | None
) -> None:
    """Each pays its share of a call that works, and nothing for one that another structure spoils."""
    structures = [Atoms(each.start.numbers, each.now.positions, cell=each.now.cell, pbc=True) for each in batch]
    started = time.perf_counter()
    try:
        with deadline(limit):
            answers = compute(structures) if batch else []
    except Exception:
        if len(batch) == 1:
            with batch[0].catching_failures():
                raise
            return
        answers = None
    if answers is None:  # out here, the failed call's memory is free. Halving finds the culprit, or a size that fits
        _step(batch[::2], compute, seconds, limit)
        _step(batch[1::2], compute, seconds, limit)
        return
    elapsed = time.perf_counter() - started
    for each, answer in zip(batch, answers, strict=True):
        seconds[each] += elapsed / len(batch)
        with each.catching_failures():
            if limit and seconds[each] > limit:
                raise timed_out(limit)
            each.advance(*answer)
