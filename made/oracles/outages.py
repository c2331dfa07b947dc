"""Telling a fault of the oracle, such as a lost licence server or GPU, from a fault of one structure."""

import weakref
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from ase.data import atomic_numbers

from made.crystals import Crystal
from made.crystals.volumes import dense_volume
from made.errors import RunStopped
from made.oracles.evaluation import Evaluation, Status
from made.oracles.meter import unmetered
from made.oracles.oracle import Oracle

MIN_PROBE_VOLUME = 12.0  # Å³ an atom
PROBE_VOLUME_RATIO = 1.5  # to the volume of an unusually dense crystal

_smallest_results: weakref.WeakKeyDictionary[Oracle, Crystal] = weakref.WeakKeyDictionary()


def require_working(oracle: Oracle, probes: Sequence[Crystal]) -> None:
    """After an error: stop if the oracle also fails on all the `probes`, which should give it no trouble."""
    if not probes or not oracle.is_live:
        return
    with unmetered():  # it is not the policy's cost
        for probe in probes:
            if (check := oracle.without_relaxing.evaluate(probe)).status != Status.ERROR:
                return
    raise RunStopped(
        f"The oracle {oracle.name} is not working: it fails even on plain {probe.reduced_formula} ({check.reason}). "
        "No query was spent on this. Mend it, and the same command or step goes on from here."
    )


def probes_for(oracle: Oracle, answers: Mapping[Crystal, Evaluation]) -> list[Crystal]:
    """The smallest crystal that the oracle has given, now or earlier. Failing that, each element in a one-atom cell."""
    results = [answer.crystal for answer in answers.values() if answer.crystal]
    if oracle in _smallest_results:
        results.insert(0, _smallest_results[oracle])
    if results:
        _smallest_results[oracle] = min(results, key=len)
        return [_smallest_results[oracle]]
    return list(map(_close_packed, sorted({symbol for crystal in answers for symbol in crystal.amounts})))


def retry_errors(
    oracle: Oracle,
    answers: dict[Crystal, Evaluation],
    evaluate: Callable[[Sequence[Crystal], Sequence[Crystal]], Sequence[Evaluation]],
) -> None:
    """Evaluate the errors of a long list once more, as an outage may have come and gone while it was worked through.

    `evaluate(crystals, probes)` calls `evaluate_checked` for each, wherever the oracle runs.
    """
    probes = probes_for(oracle, answers)
    if errors := [crystal for crystal, answer in answers.items() if answer.status == Status.ERROR]:
        with unmetered():  # each has been charged once
            answers.update(zip(errors, evaluate(errors, probes), strict=True))


def evaluate_checked(oracle: Oracle, probes: Sequence[Crystal], crystal: Crystal) -> Evaluation:
    if (answer := oracle.evaluate(crystal)).status == Status.ERROR:
        require_working(oracle, probes)
    return answer


def _close_packed(symbol: str) -> Crystal:
    volume = max(MIN_PROBE_VOLUME, PROBE_VOLUME_RATIO * dense_volume(np.array([atomic_numbers[symbol]])))
    fcc = (volume / 2) ** (1 / 3) * (1 - np.eye(3))  # ase.build would add 0.4 s to every start
    return Crystal(np.array([atomic_numbers[symbol]]), fcc, np.zeros((1, 3)))
