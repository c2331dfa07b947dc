"""Many relaxations, shared among workers and through the driver's cache."""

from collections.abc import Sequence

from made.crystals.crystal import Crystal
from made.launchers.crew import Crew
from made.launchers.worker import Call
from made.oracles import Evaluation, Oracle, cache
from made.oracles.batches import portions
from made.runs import shipping
from made.runs.jobs import Models


def relax_all(
    oracle: Oracle, crystals: Sequence[Crystal], crew: Crew, description: str, depot: shipping.Depot | None = None
) -> list[Evaluation]:
    if not oracle.is_live:
        return list(map(oracle.evaluate, crystals))
    answers = {crystal: answer for crystal in crystals if (answer := cache.lookup(oracle, crystal))}
    todo = sorted(set(crystals) - answers.keys(), key=len, reverse=True)  # the slowest first, for an even finish
    models = Models(oracle.settings.model_dump(), None, {})
    sent = depot.packed(models) if depot else models

    def keep(item: tuple[Models, Sequence[Crystal]], evaluations: list[Evaluation]) -> None:
        for crystal, evaluation in zip(item[1], evaluations, strict=True):
            answers[crystal] = cache.store(oracle, crystal, evaluation)

    crew.run_all(_evaluate, [(sent, each) for each in portions(todo, oracle.batch_size)], description, keep, depot)
    return [answers[crystal] for crystal in crystals]


def _evaluate(item: tuple[Models, Sequence[Crystal]], call: Call) -> list[Evaluation]:
    models, crystals = item
    return shipping.unpacked(models, call).load_oracle().evaluate_many(crystals)
