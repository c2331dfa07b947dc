"""The worker's part: play one episode to its end, from wherever its record stops, and tell the driver each step."""

import contextlib
import dataclasses
import time
import traceback
from collections import deque
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from made.crystals.crystal import Crystal
from made.envs.assay import Assay
from made.envs.episode import Episode
from made.errors import MadeError, RunStopped, describe
from made.launchers.worker import Call
from made.llm.journal import Journal
from made.oracles.meter import metered
from made.policies import Policy
from made.policies.seeding import seed_globals
from made.progress import notice
from made.runs import records, shipping
from made.runs.jobs import Models
from made.settings import differences


def play(task: tuple[Models, records.Record, int], call: Call) -> str:
    """Returns why the episode failed, or nothing."""
    models, record, helpers = task
    try:
        with threadpool_limits(1):
            models = shipping.unpacked(models, call)
            with contextlib.closing(models.load_assay(helpers)) as assay:
                _play(models, record, assay, call)
    except RunStopped:
        raise
    except (Exception, SystemExit) as error:
        return describe(error) + ("" if isinstance(error, MadeError) else _location(error))
    return ""


def _play(models: Models, record: records.Record, assay: Assay, call: Call) -> None:
    header = record.header
    episode = Episode(record.known, header.rules, header.settings["seed"], header.episode)
    seed_globals(episode.seed_sequence(0))
    policy = models.build_policy()
    _require_unchanged(models, policy, header.settings)
    callbacks = (partial(call, name) for name in ("add_exchange", "spent", "played_in"))
    episode.state.memory[Journal] = Journal(record.exchanges, len(record.queries), *callbacks)

    has_strayed = False
    while episode.budget_left:
        start = len(episode.queries)
        proposals = deque(_proposal(policy, episode, call) for _ in range(episode.round_left))
        # The policy goes through the recorded steps again, which gives it back whatever it had learned from them.
        for query in record.queries[start : start + len(proposals)]:
            if proposals.popleft()[0] != query.submitted and not has_strayed:
                notice(f"{header}: the policy did not repeat its recorded proposals. The record stands; play goes on.")
                has_strayed = True
            episode.apply(query)
        started = time.perf_counter()
        for query, (_, cost) in zip(episode.settle(assay.evaluate_round), proposals, strict=True):
            own_seconds = max(0.0, time.perf_counter() - started - query.evaluation.seconds)
            call("add_query", query, dataclasses.replace(cost, environment_seconds=own_seconds))
            started = time.perf_counter()
    from made import measures  # its imports would hold up the first query

    call("add_measures", measures.of_episode(record.known, episode.queries, episode.tally, header.settings["protocol"]))


def _require_unchanged(models: Models, policy: Policy, settings: dict[str, Any]) -> None:
    if changes := list(differences(settings["policy"], models.describe(policy))):
        raise MadeError(f"The policy was edited while the sweep ran ({changes[0]}). Restore it, and run again.")
    if changes := list(differences(settings["objectives"], models.describe_objectives())):
        raise MadeError(f"An objective was edited while the sweep ran ({changes[0]}). Restore it, and run again.")
    if changes := list(differences(settings["oracle"], records.as_stored(models.load_oracle().identity))):
        raise MadeError(f"This worker's oracle is not the driver's ({changes[0]}). Set it in the oracle's keys.")


def _proposal(policy: Policy, episode: Episode, call: Call) -> tuple[Crystal | None, records.Cost]:
    state, started = episode.state, time.perf_counter()
    seed_globals(episode.seed_sequence(state.step))
    with metered() as surrogates:
        proposal = policy.propose(state)
    seconds, notes = time.perf_counter() - started, {str(name): int(count) for name, count in state.notes.items()}
    call("note_life")
    return episode.hold(proposal), records.Cost(seconds, 0.0, surrogates.calls, surrogates.seconds, notes)


def _location(error: BaseException) -> str:
    """The deepest line of the user's own code, or failing that the deepest line."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = str(Path(__file__).parents[1])
    own = [frame for frame in frames if "site-packages" not in frame.filename and not frame.filename.startswith(ours)]
    frame = (own or frames)[-1]
    return f" ({frame.filename}, line {frame.lineno})"
