"""A run that an outside agent plays, a request at a time. `made play` and `made mcp` differ only in how they listen."""

import contextlib
import dataclasses
import json
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from made import records
from made._utils import atomic_write, locked_folder, notice_once
from made.config.overrides import parsed
from made.crystals import Crystal
from made.errors import MadeError, RunStopped, describe, unknown_name
from made.known import KnownSet, Reference
from made.metrics import tracks
from made.oracles import evaluate_all, metered
from made.policies.llm import replies, tools
from made.policies.llm.game import Game
from made.policies.llm.names import Unreadable, check_can_hide, scrubbed
from made.policies.seeding import seed_globals
from made.runner import known_sets, plan, record_writing
from made.runner.composing import compose_all
from made.runner.jobs import ModelSpecs
from made.runner.session import Session
from made.runner.sweep import CheckedSweep, check, models_of

OWN_KEYS = ("name", "generators", "filters", "hide_elements", "replies")
Reply = dict[str, Any]


@contextlib.contextmanager
def opened_run(words: Sequence[str], replies: str = "full") -> Iterator["OutsideRun"]:
    """All that can be wrong with the settings is raised here. No other run can write to `out` until it is left."""
    name, changes = parsed(words, {})
    if refused := {keys[0] for keys, _ in changes} & {"policies", "grid", "funnel", "callbacks"}:
        raise MadeError(f"`{min(refused)}` does not apply, as your agent is the one policy. `name` gives its label.")
    own = {keys[0]: value for keys, value in changes if keys[0] in OWN_KEYS and len(keys) == 1}
    shared = [change for change in changes if change[0][0] not in own]
    if (replies := own.pop("replies", replies)) not in ("short", "full"):
        raise unknown_name("value of `replies`", replies, ["short", "full"])
    policy = {"type": "outside", "name": "agent"} | own
    _, (sweep, *others) = compose_all(name, [*shared, (["policies"], [policy])])
    if others:
        raise MadeError(f"An agent plays one run, and {name} has a grid. Add '~grid'.")
    (spec,) = sweep.policies.values()
    spec["selectors"] = [{"type": "surrogate", "oracle": sweep.surrogate or "sevennet-0"}]
    checked = check(sweep)
    if own.get("hide_elements"):
        check_can_hide(max(map(len, sweep.systems)), bool(sweep.constraints or sweep.objectives))
    with locked_folder(sweep.out), threadpool_limits(1):
        plan.write_plan(sweep)
        yield OutsideRun(checked, replies == "short")


class OutsideRun:
    """Its episodes come one after another. The agent may read files, so the records get their reference at the end."""

    def __init__(self, checked: CheckedSweep, is_short: bool) -> None:
        self._checked = checked
        self._is_short = is_short
        self._out = checked.sweep.out
        (self._label,) = checked.sweep.policies
        self._open: OutsideEpisode | None = None
        self._before: tuple[Path, bytes] | None = None  # the record, as the latest request found it
        self._read_folder()

    def handle(self, tool: object, arguments: dict[str, Any]) -> Reply:
        """A request that is wrong gets an `error`, and costs nothing. Only RunStopped is raised."""
        self._before = None
        try:
            if len(json.dumps(arguments, allow_nan=False)) > tools.MAX_REQUEST_CHARACTERS:
                raise MadeError(f"A request may have {tools.MAX_REQUEST_CHARACTERS:,} characters.")
            request = tools.parse(tool, arguments)
        except (ValueError, RecursionError) as error:
            return {"error": describe(error)}
        try:
            episode = self._episode()
            if isinstance(request, tools.ShowState):
                return self._state(request)
            if not episode:
                return {"error": "Every episode is finished.", "done": True}
            self._before = episode.path, episode.path.read_bytes()
            reply = episode.handle(str(tool), request)
            if "results" not in reply:
                return reply
            if self._is_short and not episode.is_finished:
                return reply | {"state": replies.progress(episode.game.state, episode.game.hull_gain), "done": False}
            return reply | self._state()
        except (MadeError, OSError) as error:
            self._open = None  # it is read from its record again
            raise error if isinstance(error, RunStopped) else RunStopped(describe(error)) from None

    def for_agent(self, error: str) -> str:
        """The name of a record's folder, for one, is that of its system."""
        return scrubbed(error) if self._checked.sweep.policies[self._label].get("hide_elements") else error

    def undo(self) -> None:
        """Take back the latest request, whose reply the agent has not been given."""
        if self._before:
            with atomic_write(self._before[0]) as file:
                file.write(self._before[1])
            self._read_folder()

    def _read_folder(self) -> None:
        sweep = self._checked.sweep
        done = self._checked.recorded()
        planned = plan.episodes_of(sweep)
        self._keys = deque(key for key in planned if done.get(records.record_path(self._out, *key), 0) < sweep.budget)
        self._open = None
        for path in done if self._keys else ():
            header = records.peek(path)[0]
            if header.policy != self._label and records.read(path).reference:
                notice_once(f"Your agent could read the reference in the records of {header.policy} in {self._out}.")
            elif header.system in self._checked.found and records.read(path).reference:  # the run is being extended
                records.set_reference(path, _without_reference_formulas(header), None)

    def _state(self, shown: tools.ShowState | None = None) -> Reply:
        if not (episode := self._episode()):
            self._add_references()
            return {"state": None, "done": True}
        _, system, number = self._keys[0]
        game = episode.game
        if shown and shown.paths and game.names.are_hidden:
            return {"error": "Frames are not shown with hide_elements, as their energies give the elements away."}
        track = self._checked.sweep.track
        has_reference = self._checked.found[system].reference is not None
        ranked_by = tracks.load(track).ranked_by if track else "gap_closed" if has_reference else "discoveries"
        state = {"system": "-".join(game.names.elements), "episode": number, "episodes_left": len(self._keys)}
        state |= replies.situation(game.state, game.names, ranked_by, game.hull_gain, self._is_short)
        state |= {"generators": list(game.generators)} | (shown.extras(game) if shown else {})
        return {"state": state, "done": False}

    def _episode(self) -> "OutsideEpisode | None":
        while self._keys:
            if not self._open:
                key = self._keys[0]
                header = _without_reference_formulas(self._checked.header(*key))
                crystals = partial(self._relaxed, header.system, with_reference=False)
                record = record_writing.open_record(records.record_path(self._out, *key), header, crystals)
                self._open = OutsideEpisode(record, models_of(self._checked.sweep, self._label), self._is_short)
            if not self._open.is_finished:
                return self._open
            self._open = None
            self._keys.popleft()
        return None

    def _relaxed(self, system: str, with_reference: bool) -> tuple[KnownSet, Reference | None]:
        oracle = self._checked.oracle
        found = self._checked.found[system]
        relax = partial(evaluate_all, oracle) if oracle.is_live else lambda cells, **_: oracle.evaluate_many(cells)
        wanted = found if with_reference else found._replace(reference=None)
        return known_sets.relaxed(self._checked.sweep, oracle, system, wanted, relax)

    def _add_references(self) -> None:
        for system, found in self._checked.found.items():
            paths = records.record_path(self._out, self._label, system, 0).parent.glob("*.jsonl")
            if found.reference is None or not (
                bare := [each for each in map(records.read, paths) if not each.reference]
            ):
                continue
            reference = self._relaxed(system, with_reference=True)[1]
            for record in bare:
                provenance = record.header.provenance | {"trained_on": self._checked.training[self._label, system]}
                records.set_reference(record.path, dataclasses.replace(record.header, provenance=provenance), reference)


def _without_reference_formulas(header: records.Header) -> records.Header:
    """`seen` lists those that a model was trained on."""
    trained_on = [each | {"seen": None} if each["seen"] else each for each in header.provenance["trained_on"]]
    return dataclasses.replace(header, provenance=header.provenance | {"trained_on": trained_on})


class OutsideEpisode:
    """Each request is recorded before it is carried out. Going through them again restores all that a kill lost."""

    def __init__(self, record: records.Record, models: ModelSpecs, is_short: bool) -> None:
        self.path = record.path
        self._is_short = is_short
        self._recorded = record.queries
        self._session = Session.resuming(record, models, partial(record_writing.write, record.path))
        self._episode = self._session.episode
        self._evaluator = models.load_evaluator()
        self._evaluator.probes = [record.known.smallest]
        agent = models.build_policy()
        self._game = Game(self._episode.state, agent.generators, agent.selectors, agent.filters, agent.hide_elements)
        seed_globals(self._episode.seed_sequence(0))
        requests = [each for each in record.requests if "tool" in each]
        if record.queries and not requests:
            raise RunStopped(f"{self.path} lacks the requests that led to its queries. Move it away to play it again.")
        for stored in requests:
            self._repeat_queries_before(stored["step"])
            if not self.is_finished:
                self._carry_out(stored["tool"], stored["arguments"])
        self._repeat_queries_before(len(record.queries) + 1)
        self._session.restart_clock()

    @property
    def is_finished(self) -> bool:
        return not self._episode.budget_left

    @property
    def game(self) -> Game:
        self._game.state = self._episode.state
        return self._game

    def handle(self, tool: str, request: tools.Tool) -> Reply:
        arguments = request.model_dump(exclude_none=True)
        records.append(self.path, request={"step": self._episode.step, "tool": tool, "arguments": arguments})
        answered = len(self._episode.queries)
        reply = self._carry_out(tool, arguments)
        results = [replies.result(query, self._game.names, True) for query in self._episode.queries[answered:]]
        records.append(self.path, reply=reply.get("text") or reply.get("error") or json.dumps(results))
        return reply

    def _repeat_queries_before(self, step: int) -> None:
        """Another computer or release may have made other candidates, so that a recorded request names none."""
        while self._episode.step < step <= len(self._recorded) + 1:
            self._submit(None)

    def _carry_out(self, tool: str, arguments: dict[str, Any]) -> Reply:
        game = self.game
        try:
            with metered(self._session.meter) as meter:
                text = tools.parse(tool, arguments).use(game)
        except RunStopped:
            raise
        except Exception as error:  # a fault of a generator must not end the episode, at every resume
            if tool == "submit" and isinstance(error, Unreadable):
                return self._submit(None, describe(error))
            return {"error": describe(error) if isinstance(error, Unreadable) else game.names.message(describe(error))}
        if tool == "submit":
            return self._submit(game.selected)
        return {"text": text} | (
            {"surrogate_budget_left": meter.left} if tool == "screen" or not self._is_short else {}
        )

    def _submit(self, crystal: Crystal | None, refusal: str = "") -> Reply:
        if (step := self._episode.step) <= len(self._recorded):
            crystal = self._recorded[step - 1].submitted
        self._session.propose(crystal, refusal)
        answered = self._session.answer(self._evaluator.evaluate_round)
        results = [replies.result(query, self._game.names, self._is_short) for query in answered]
        return {"results": results, "discoveries": self._episode.counter.discoveries, "episode_done": self.is_finished}
