"""The worker's part: play one episode to its end, from wherever its record stops, and tell the driver each step."""

import time
import traceback
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from made.crystals.crystal import Crystal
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


def play(task: tuple[Models, records.Record], call: Call) -> str:
    """Returns why the episode failed, or nothing."""
    models, record = task
    try:
        with threadpool_limits(1):
            _play(shipping.unpacked(models, call), record, call)
    except RunStopped:
        raise
    except (Exception, SystemExit) as error:
        return describe(error) + ("" if isinstance(error, MadeError) else _location(error))
    return ""


def _play(models: Models, record: records.Record, call: Call) -> None:
    header = record.header
    episode = Episode(record.known, header.rules, header.settings["seed"], header.episode)
    seed_globals(episode.seed_sequence(0))
    oracle, policy = models.load_oracle(), models.build_policy()
    if changes := list(differences(header.settings["policy"], models.describe(policy))):
        raise MadeError(f"The policy was edited while the sweep ran ({changes[0]}). Restore it, and run again.")
    if changes := list(differences(header.settings["oracle"], records.as_stored(oracle.identity))):
        raise MadeError(f"This worker's oracle is not the driver's ({changes[0]}). Set it in the oracle's keys.")
    callbacks = (partial(call, name) for name in ("add_exchange", "spent", "played_in"))
    episode.state.memory[Journal] = Journal(record.exchanges, len(record.queries), *callbacks)

    # The policy goes through the recorded steps again, which gives it back whatever it had learned from them.
    repeats = True
    for query in record.queries:
        repeats &= _crystal_or_none(_ask(policy, episode)) == query.submitted
        episode.apply(query)
        call("note_life")
    if not repeats:
        notice(f"{header}: the policy did not repeat its recorded proposals. The record stands, and play goes on.")

    while episode.budget_left:
        notes, started = episode.state.notes, time.perf_counter()
        with metered() as surrogates:
            proposal = _ask(policy, episode)
        proposed = time.perf_counter()
        query = episode.submit(proposal, oracle.evaluate)
        own_seconds = time.perf_counter() - proposed - query.evaluation.seconds
        counted = {str(name): int(count) for name, count in notes.items()}
        call(
            "add_query",
            query,
            records.Cost(proposed - started, own_seconds, surrogates.calls, surrogates.seconds, counted),
        )
    from made import measures  # its imports would hold up the first query

    call("add_measures", measures.of_episode(record.known, episode.queries, episode.tally, header.settings["protocol"]))


def _ask(policy: Policy, episode: Episode) -> object:
    seed_globals(episode.seed_sequence(len(episode.queries) + 1))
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
