"""Play one episode to its end, from wherever its record stops."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from threadpoolctl import threadpool_limits

from made.crystals.crystal import Crystal
from made.envs.episode import Episode
from made.errors import MadeError, RunStopped, describe
from made.known.known_set import KnownSet
from made.llm.journal import Exchange, Journal
from made.oracles import Oracle
from made.oracles.meter import metered
from made.policies import Policy, registry
from made.policies.description import full_settings
from made.policies.seeding import seed_globals
from made.progress import notice
from made.runs import records
from made.runs.spending import Ledger
from made.settings import differences


@dataclass(frozen=True)
class Job:
    path: Path
    header: records.Header
    known: KnownSet
    oracle: Oracle
    policy: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.header.policy} on {self.header.system}, episode {self.header.episode}"


def policy_settings(spec: dict[str, Any], policy: Policy) -> dict[str, Any]:
    return records.as_stored(full_settings("policy", spec, policy))


def play(job: Job, tick: Callable[[], None]) -> str:
    """Returns why the episode failed, or nothing. `tick` is called after each new query."""
    job.path.parent.mkdir(parents=True, exist_ok=True)
    # The lock is for a worker of a killed run that has not yet noticed.
    with FileLock(job.path.with_name(f".{job.path.stem}.lock")), threadpool_limits(1):
        if not job.path.exists() or not records.peek(job.path)[1]:
            records.create(job.path, job.header, job.known)
        try:
            _play(job, records.read(job.path, with_texts=True), tick)
        except (Exception, SystemExit) as error:
            reason = describe(error) + ("" if isinstance(error, MadeError) else _location(error))
            records.append_failure(job.path, reason)
            if isinstance(error, RunStopped):
                raise
            return reason
    return ""


def _play(job: Job, record: records.Record, tick: Callable[[], None]) -> None:
    episode = Episode(record.known, record.header.rules, record.header.settings["seed"], record.header.episode)
    seed_globals(episode.seed_sequence(0))
    policy = registry.build("policy", job.policy)
    if changes := list(differences(record.header.settings["policy"], policy_settings(job.policy, policy))):
        raise MadeError(f"The policy was edited while the sweep ran ({changes[0]}). Restore it, and run again.")

    keep, ledger = partial(records.append_exchange, job.path), Ledger(job.path.parents[3])
    journal = Journal(record.exchanges, len(record.queries), keep, ledger.spent, partial(_played_in, job.header))
    episode.state.memory[Journal] = journal

    # The policy goes through the recorded steps again, which gives it back whatever it had learned from them.
    repeats = True
    for query in record.queries:
        repeats &= _crystal_or_none(_ask(policy, episode)) == query.submitted
        episode.apply(query)
    if not repeats:
        notice(f"{job}: the policy did not repeat its recorded proposals. The record stands, and play goes on from it.")

    while episode.state.budget_left:
        notes, started = episode.state.notes, time.perf_counter()
        with metered() as surrogates:
            proposal = _ask(policy, episode)
        proposed = time.perf_counter()
        query = episode.submit(proposal, job.oracle.evaluate)
        own_seconds = time.perf_counter() - proposed - query.evaluation.seconds
        counted = {str(name): int(count) for name, count in notes.items()}
        cost = records.Cost(proposed - started, own_seconds, surrogates.calls, surrogates.seconds, counted)
        records.append_query(job.path, query, cost)
        tick()


def _played_in(header: records.Header, folder: str) -> list[Exchange]:
    path = records.record_path(Path(folder).expanduser(), header.policy, header.system, header.episode)
    return records.read(path, with_texts=True).exchanges if path.exists() else []


def _ask(policy: Policy, episode: Episode) -> object:
    seed_globals(episode.seed_sequence(len(episode.state.queries) + 1))
    return policy.propose(episode.state)


def _crystal_or_none(proposal: object) -> Crystal | None:
    try:
        return Crystal.of(proposal)
    except Exception:
        return None


def _location(error: BaseException) -> str:
    """The deepest line of the user's own code, or failing that the deepest line."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = str(Path(__file__).parents[1])
    own = [frame for frame in frames if "site-packages" not in frame.filename and not frame.filename.startswith(ours)]
    frame = (own or frames)[-1]
    return f" ({frame.filename}, line {frame.lineno})"
