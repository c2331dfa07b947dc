"""The worker's part: let a policy play one episode to its end, from wherever its record stops."""

import contextlib
import traceback
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from made import records
from made._utils import differences, notice_once, plugins, system_caches
from made._utils.workers import Send
from made.episodes import RoundEvaluator, State
from made.errors import MadeError, RunStopped, SurrogateBudgetSpent, WaitingForResults, describe, redacted
from made.llm import Journal
from made.oracles import meter, require_same_energies
from made.policies import Policy
from made.policies.seeding import seed_globals
from made.runner import extending, printing
from made.runner.jobs import ModelSpecs, on_this_node
from made.runner.record_writing import BudgetWasNotRead, PolicyOutput
from made.runner.session import Session


@dataclass(frozen=True)
class ReplayRequest:
    """The driver's reply is this episode's exchanges in the run at `folder`."""

    folder: str


class SpendingRequest:
    """The driver's reply is what the whole run has spent on language models."""


class StillWorking:
    """It only restarts the clock of the time limit."""


def play(models: ModelSpecs, record: records.Record, helpers: int, send: Send) -> str:
    """Returns why the episode failed, or nothing."""
    system_caches.clear_for(record.known.system)
    try:
        models = on_this_node(models)
        with threadpool_limits(1), meter.unmetered(), contextlib.closing(models.load_evaluator(helpers)) as evaluator:
            _play(models, record, evaluator, send)
    except WaitingForResults:
        return ""  # the driver has been told
    except RunStopped:
        raise
    except (Exception, SystemExit) as error:
        send(PolicyOutput(redacted(f"--- The episode failed\n{printing.take()}")))
        send(PolicyOutput(redacted(traceback.format_exc()), is_traceback=True))
        return describe(error) + ("" if isinstance(error, MadeError) else _location(error))
    return ""


def _play(models: ModelSpecs, record: records.Record, evaluator: RoundEvaluator, send: Send) -> None:
    def send_prints(heading: str, step: int) -> None:
        if (text := printing.take()) and step > len(record.queries):  # those of a recorded step are in the log already
            send(PolicyOutput(redacted(f"--- {heading}\n{text}")))

    journal = Journal(
        record.exchanges,
        finished_steps=len(record.queries),
        keep=send,
        spent_by_run=lambda: send(SpendingRequest()),
        played_in=lambda folder: send(ReplayRequest(folder)),
    )
    session = Session.resuming(record, models, send, journal)
    episode = session.episode
    evaluator.probes = [record.known.smallest]
    seed_globals(episode.seed_sequence(0))
    with meter.metered(session.meter), printing.copying():  # what this spends goes to the first query
        policy = models.build_policy()
    send_prints("Building the policy", 1)
    _require_unchanged(models, policy, record.header)
    require_same_energies(evaluator.oracle, record.energies)

    watch = extending.BudgetWatch()
    are_whole_rounds = all(each % episode.rules.batch == 0 for each in record.header.settings.get(extending.KEY, []))
    while episode.budget_left:
        step = episode.step
        had_earlier_budget = session.has_earlier_budget
        _take_turn(policy, session, watch.watched(episode.state) if had_earlier_budget else episode.state)
        send_prints(f"Query {step}", step)
        send(StillWorking())
        session.answer(evaluator.evaluate_round)
        if had_earlier_budget and not session.has_earlier_budget and are_whole_rounds and not watch.was_read:
            send(BudgetWasNotRead())


def _take_turn(policy: Policy, session: Session, state: State) -> None:
    seed_globals(session.episode.seed_sequence(state.step))
    session.restart_clock()
    try:
        with meter.metered(session.meter), printing.copying():
            proposal = policy.propose(state)
    except SurrogateBudgetSpent as error:
        notice_once(f"A policy was stopped, and loses each query for which that happens. {describe(error)}")
        session.propose(None, refusal=describe(error))
    else:
        session.propose(proposal)


def _require_unchanged(models: ModelSpecs, policy: Policy, header: records.Header) -> None:
    settings = header.settings
    if changes := list(differences(settings["policy"], models.describe(policy))):
        raise MadeError(f"The policy was edited while the sweep ran ({changes[0]}). Restore it, and run again.")
    if changes := list(differences(settings["objectives"], models.describe_objectives())):
        raise MadeError(f"An objective was edited while the sweep ran ({changes[0]}). Restore it, and run again.")
    if changes := list(differences(settings["oracle"], records.as_stored(models.load_oracle().identity))):
        raise MadeError(f"This worker's oracle is not the driver's ({changes[0]}). Set it in the oracle's keys.")
    for key, code in {"code": models.policy_code(policy), "scoring_code": models.scoring_code()}.items():
        # Less the files that a Ray node was not sent.
        if edited := code.keys() & plugins.edited(header.provenance.get(key, {}), code):
            raise MadeError(f"{min(edited)} was edited while the sweep ran. Restore it, and run again.")


def _location(error: BaseException) -> str:
    """The deepest line of the user's own code, or failing that the deepest line."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = str(Path(__file__).parents[1])
    own = [frame for frame in frames if "site-packages" not in frame.filename and not frame.filename.startswith(ours)]
    frame = (own or frames)[-1]
    return f" ({frame.filename}, line {frame.lineno})"
