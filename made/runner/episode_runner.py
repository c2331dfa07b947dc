"""The worker's part: play one episode to its end, from wherever its record stops, and tell the driver each step."""

import contextlib
import dataclasses
import time
import traceback
from collections import deque
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from made import records
from made._utils import differences, notice, notice_once
from made._utils.workers import Send
from made.crystals import Crystal
from made.envs import Episode, RoundEvaluator
from made.errors import MadeError, RunStopped, SurrogateBudgetSpent, describe
from made.known import KnownLibrary
from made.known.selection import hidden_from
from made.llm import Journal
from made.oracles import Meter, metered
from made.policies import Policy
from made.policies.seeding import seed_globals
from made.runner.jobs import ModelSpecs
from made.runner.messages import EpisodeMeasured, QueryAnswered, ReplayRequest, SpendingRequest, StillWorking
from made.runner.sent_files import on_this_node


def play(models: ModelSpecs, record: records.Record, helpers: int, send: Send) -> str:
    """Returns why the episode failed, or nothing."""
    try:
        models = on_this_node(models)
        with threadpool_limits(1), contextlib.closing(models.load_evaluator(helpers)) as evaluator:
            _play(models, record, evaluator, send)
    except RunStopped:
        raise
    except (Exception, SystemExit) as error:
        return describe(error) + ("" if isinstance(error, MadeError) else _location(error))
    return ""


def without_reference(record: records.Record) -> records.Record:
    """What a worker is sent. The provenance names reference formulas, among those that models were trained on."""
    return dataclasses.replace(record, reference=None, header=dataclasses.replace(record.header, provenance={}))


def _play(models: ModelSpecs, record: records.Record, evaluator: RoundEvaluator, send: Send) -> None:
    header = record.header
    evaluator.probes = [record.known.smallest]
    journal = Journal(
        record.exchanges,
        finished_steps=len(record.queries),
        keep=send,
        spent_by_run=lambda: send(SpendingRequest()),
        played_in=lambda folder: send(ReplayRequest(folder)),
    )
    meter = Meter(header.settings.get("surrogate_budget"), header.settings.get("surrogate"))
    hidden = hidden_from(header.settings.get("reference", ()), header.settings.get("withhold"))
    library = KnownLibrary(tuple(models.library), record.known.system, hidden)
    corrections = header.settings["oracle"].get("corrections")
    episode = Episode(
        record.known,
        header.rules,
        header.settings["seed"],
        header.episode,
        journal=journal,
        meter=meter,
        library=library,
        corrections=corrections,
    )
    seed_globals(episode.seed_sequence(0))
    counted = dataclasses.replace(meter)  # what building the policy spends goes to its first query
    with metered(meter):
        policy = models.build_policy()
    _require_unchanged(models, policy, header.settings)

    has_strayed = False
    while episode.budget_left:
        start = len(episode.queries)
        proposals: deque[tuple[Crystal | None, records.Cost]] = deque()
        for _ in range(episode.round_left):
            proposals.append(_proposal(policy, episode, meter, counted))
            send(StillWorking())
            meter.force_calls += _unrepeated_force_calls(record, episode.step - 1, proposals[-1][1])
            counted = dataclasses.replace(meter)
        # The policy goes through the recorded steps again, which gives it back whatever it had learned from them.
        for query in record.queries[start : start + len(proposals)]:
            if proposals.popleft()[0] != query.submitted and not has_strayed:
                notice(f"{header}: the policy did not repeat its recorded proposals. The record stands; play goes on.")
                has_strayed = True
            episode.apply(query)
        started = time.perf_counter()
        for query, (_, cost) in zip(episode.evaluate_pending(evaluator.evaluate_round), proposals, strict=True):
            own_seconds = max(0.0, time.perf_counter() - started - query.evaluation.seconds)
            send(QueryAnswered(query, dataclasses.replace(cost, environment_seconds=own_seconds)))
            started = time.perf_counter()
    from made.metrics import measures

    send(EpisodeMeasured(measures.of_episode(record.known, episode.queries, episode.counter, header.rules.protocol)))


def _require_unchanged(models: ModelSpecs, policy: Policy, settings: dict[str, Any]) -> None:
    if changes := list(differences(settings["policy"], models.describe(policy))):
        raise MadeError(f"The policy was edited while the sweep ran ({changes[0]}). Restore it, and run again.")
    if changes := list(differences(settings["objectives"], models.describe_objectives())):
        raise MadeError(f"An objective was edited while the sweep ran ({changes[0]}). Restore it, and run again.")
    if changes := list(differences(settings["oracle"], records.as_stored(models.load_oracle().identity))):
        raise MadeError(f"This worker's oracle is not the driver's ({changes[0]}). Set it in the oracle's keys.")


def _proposal(policy: Policy, episode: Episode, meter: Meter, counted: Meter) -> tuple[Crystal | None, records.Cost]:
    """`counted` is the meter as it stood after the last proposal."""
    state = episode.state
    started = time.perf_counter()
    seed_globals(episode.seed_sequence(state.step))
    proposal = None
    refusal = ""
    try:
        with metered(meter):
            proposal = policy.propose(state)
    except SurrogateBudgetSpent as error:
        refusal = describe(error)
    cost = records.Cost(
        policy_seconds=time.perf_counter() - started,
        environment_seconds=0.0,
        surrogate_calls=meter.calls - counted.calls,
        surrogate_seconds=meter.seconds - counted.seconds,
        notes={str(name): int(count) for name, count in state.notes.items()},
        surrogate_force_calls=meter.force_calls - counted.force_calls,
    )
    if refusal:
        notice_once(f"A policy was stopped, and loses each query for which that happens. {refusal}")
        episode.add_refused(refusal)
        return None, cost
    return episode.add_pending(proposal), cost


def _unrepeated_force_calls(record: records.Record, step: int, repeated: records.Cost) -> int:
    """A policy may spend otherwise when it goes through a recorded step again. The budget follows the record."""
    recorded = record.costs[step - 1].surrogate_force_calls if step <= len(record.costs) else None
    return 0 if recorded is None else recorded - (repeated.surrogate_force_calls or 0)


def _location(error: BaseException) -> str:
    """The deepest line of the user's own code, or failing that the deepest line."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = str(Path(__file__).parents[1])
    own = [frame for frame in frames if "site-packages" not in frame.filename and not frame.filename.startswith(ours)]
    frame = (own or frames)[-1]
    return f" ({frame.filename}, line {frame.lineno})"
