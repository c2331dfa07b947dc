"""Telling a fault of the oracle, such as a lost licence server or GPU, from a fault of one structure."""

import weakref
from collections.abc import Callable, Iterable, Sequence

from made.crystals import Crystal
from made.errors import RunStopped
from made.oracles.evaluation import Evaluation, Status
from made.oracles.meter import metered
from made.oracles.oracle import Oracle

_sound_crystals: weakref.WeakKeyDictionary[Oracle, Crystal] = weakref.WeakKeyDictionary()


def require_working(oracle: Oracle, sound: Crystal | None) -> None:
    """After an error: stop if the oracle now also fails on `sound`, a crystal that it has evaluated before."""
    if sound is None or not oracle.is_live:
        return
    with metered():  # it is not the policy's cost
        check = oracle.without_relaxing.evaluate(sound)
    if check.status == Status.ERROR:
        raise RunStopped(
            f"The oracle {oracle.name} has stopped working: it now fails on {sound.formula} too ({check.reason}). "
            "No query was spent on this. Mend it, and the same command or step goes on from here."
        )


def smallest_result(evaluations: Iterable[Evaluation]) -> Crystal | None:
    return min((each.crystal for each in evaluations if each.crystal), key=len, default=None)


def retry_errors(
    oracle: Oracle,
    answers: dict[Crystal, Evaluation],
    evaluate: Callable[[Sequence[Crystal], Crystal], Sequence[Evaluation]],
) -> None:
    """Evaluate the errors of a long list once more, as an outage may have come and gone while it was worked through.

    `evaluate(crystals, sound)` is `evaluate_checked`, wherever the oracle runs.
    """
    sound = _sound_crystals.get(oracle) or smallest_result(answers.values())
    if sound:
        _sound_crystals[oracle] = sound
        if errors := [crystal for crystal, answer in answers.items() if answer.status == Status.ERROR]:
            answers.update(zip(errors, evaluate(errors, sound), strict=True))


def evaluate_checked(oracle: Oracle, crystals: Sequence[Crystal], sound: Crystal) -> list[Evaluation]:
    answers = []
    for crystal in crystals:
        answers.append(oracle.evaluate(crystal))
        if answers[-1].status == Status.ERROR:
            require_working(oracle, sound)
    return answers
