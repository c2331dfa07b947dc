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
from made._utils import differences, notice
from made._utils.workers import Send
from made.crystals import Crystal
from made.envs import Episode, RoundEvaluator
from made.errors import MadeError, RunStopped, describe
from made.llm import Journal
from made.oracles import metered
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
    episode = Episode(record.known, header.rules, header.settings["seed"], header.episode, journal=journal)
    seed_globals(episode.seed_sequence(0))
    policy = models.build_policy()
    _require_unchanged(models, policy, header.settings)

    has_strayed = False
    while episode.budget_left:
        start = len(episode.queries)
        proposals = deque(_proposal(policy, episode, send) for _ in range(episode.round_left))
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


def _proposal(policy: Policy, episode: Episode, send: Send) -> tuple[Crystal | None, records.Cost]:
    state = episode.state
    started = time.perf_counter()
    seed_globals(episode.seed_sequence(state.step))
    with metered() as surrogates:
        proposal = policy.propose(state)
    seconds = time.perf_counter() - started
    notes = {str(name): int(count) for name, count in state.notes.items()}
    send(StillWorking())
    return episode.add_pending(proposal), records.Cost(seconds, 0.0, surrogates.calls, surrogates.seconds, notes)


def _location(error: BaseException) -> str:
    """The deepest line of the user's own code, or failing that the deepest line."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = str(Path(__file__).parents[1])
    own = [frame for frame in frames if "site-packages" not in frame.filename and not frame.filename.startswith(ours)]
    frame = (own or frames)[-1]
    return f" ({frame.filename}, line {frame.lineno})"
