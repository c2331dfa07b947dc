"""Many relaxations, shared among workers and through the cache."""

from collections.abc import Sequence
from functools import partial

from made.crystals.crystal import Crystal
from made.oracles import Evaluation, Oracle, cache
from made.progress import progress
from made.runs.workers import Tick, Workers


def relax_all(oracle: Oracle, crystals: Sequence[Crystal], workers: Workers, description: str) -> list[Evaluation]:
    if not oracle.is_live:
        return list(map(oracle.evaluate, crystals))
    answers = {crystal: answer for crystal in crystals if (answer := cache.lookup(oracle, crystal))}
    todo = sorted(set(crystals) - answers.keys(), key=len, reverse=True)  # the slowest first, for an even finish
    with progress(description, len(todo)) as update:
        answers |= zip(todo, workers.map(partial(_evaluate, oracle), todo, update), strict=True)
    return [answers[crystal] for crystal in crystals]


def _evaluate(oracle: Oracle, crystal: Crystal, tick: Tick) -> Evaluation:
    evaluation = cache.evaluate_cached(oracle, crystal)
    tick()
    return evaluation
