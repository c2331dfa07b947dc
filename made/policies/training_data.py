"""What each part of a policy was trained on, so that recalling a training crystal is not taken for discovering it."""

from collections.abc import Iterable
from typing import Any

from made.policies.component import parts
from made.policies.selectors.surrogate import UsesSurrogate


def training_record(
    policy: object, formulas: Iterable[str], surrogate_budget: int | None = None
) -> list[dict[str, Any]]:
    """For each trained part: its data, and which of these reduced formulas it has seen (None if that is not known).

    A user's class is taken to be trained on anything, unless it has `trained_on` and `was_trained_on` too.
    """
    rows = []
    for part in parts(policy):
        if surrogate_budget == 0 and getattr(type(part), "trained_on", None) is UsesSurrogate.trained_on:
            continue  # its only data is that of a surrogate that it may not call
        if data := getattr(part, "trained_on", "unknown"):
            was_trained_on = getattr(part, "was_trained_on", lambda _: None)
            answers = {formula: was_trained_on(formula) for formula in sorted(set(formulas))}
            seen = None if None in answers.values() else [formula for formula in answers if answers[formula]]
            rows.append({"component": type(part).__name__, "data": str(data), "seen": seen})
    return rows
