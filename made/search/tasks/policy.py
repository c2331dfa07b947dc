"""Discovery policies, scored by gap closed. A trial is an ordinary run, whose policy speaks for the sandboxed one."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from statistics import fmean
from typing import Any

from made import records
from made._utils import digest
from made.config import catalog
from made.config.overrides import changes_of
from made.crystals import Crystal, System, aflow_prototypes, parse_system
from made.episodes import State
from made.episodes.pools import load_pool
from made.errors import MadeError, RunStopped
from made.io import Listing
from made.known import Reference
from made.metrics.gap import gap_curves
from made.oracles import Status
from made.runner import known_sets, sandbox
from made.runner import sweep as sweeps
from made.runner.composing import compose_all
from made.runner.sandbox import CandidateFailed
from made.runner.sandbox.policy_host import PolicyHost
from made.runner.settings import Sweep
from made.search.tasks.base import SMOKE, STARTS, TEST, Outcome, Task, Trial

OWN_KEYS = {"policies", "out", "workers", "launcher", "grid", "callbacks", "llm", "funnel"}
SMOKE_QUERIES = 2
SMOKE_FORCE_CALLS = 300
DESCRIPTION = """\
Write a policy that discovers stable crystals. program.py defines a class `Policy`, built with no arguments for each
episode, whose method `propose(state)` returns one pymatgen Structure or ASE Atoms of the system's elements. An oracle
relaxes it. The score is gap closed, from 0 to 1: how far the results lower the convex hull, averaged over compositions,
from that of the known crystals to that of a hidden reference. Only crystals below the present hull count.
An episode has {budget} queries, cells have up to {max_atoms} atoms, and the policy must work on any chemical system.
`state` has: elements; known (each with structure, crystal, energy_per_atom); queries (each with submitted, relaxed,
structure, energy_per_atom, e_above_hull); hull (e_above_hull(structure, energy_per_atom), negative below it); formulas;
budget_left; surrogate_budget_left; rng (NumPy's); memory (a dict of your own).
`made.policies.load(settings)` builds a shipped policy, or a pipeline of planner, generator, filters and selector.
{surrogate}"""
SURROGATE = """\
`made.oracles.load(state.surrogate, optimiser="bfgs", fmax=0.05, max_steps=50).evaluate(structure)` relaxes with a cheap
potential, and gives status, structure, energy_per_atom and steps. Each step is one force call, of {calls} in an
episode; after that it raises made.SurrogateBudgetSpent."""
LEARNED = """\
There is no pretrained potential. `made.policies.parts.learned_potential(state)` is fitted to the frames of all answers
so far (each query's `path`). Its `evaluate(structure)` relaxes in milliseconds, and gives status, structure and
energy_per_atom; `uncertainty(structures)` is in eV/atom."""
POOL = """\
Only the crystals in `state.memory["pool"]` have answers. `made.oracles.load("sevennet-0").evaluate(crystal)` gives the
stored surrogate's energy_per_atom for each of them, and for the known crystals."""
# How records name SandboxedPolicy, in place of a hash of this file, so that a later release can resume a trial.
MADE_IDENTITY = "SandboxedPolicy (code 129197fd718d)"

_host: ContextVar[PolicyHost] = ContextVar("host")


class SandboxedPolicy:
    """What the runner plays. `program` is a hash, which ties the records to the node's files."""

    def __init__(self, program: str) -> None:
        self.program = program

    def propose(self, state: State) -> Crystal | str | None:
        try:
            return _host.get().propose(state)
        except OSError as error:  # the runner would take it for the policy's
            raise sandbox.cannot_write("the campaign's folder", error) from None


@contextlib.contextmanager
def hosted_by(host: PolicyHost) -> Iterator[None]:
    token = _host.set(host)
    try:
        yield
    finally:
        _host.reset(token)


class PolicyTask(Task):
    def __init__(self, dev: str | dict[str, Any] = "frontier-v1-dev", test: Any = "auto") -> None:
        """Each is the name of a track, or keys of `made run`."""
        self._splits: dict[str, Any] = {"dev": dev}
        self._dev = self._sweep("dev")
        self._test = self._splits["test"] = test = _test_track(self._dev) if test == "auto" else test
        self._test_systems = self._sweep("test").systems if test else []
        if shared := set(self._dev.systems) & set(self._test_systems):
            raise MadeError(f"{'-'.join(min(shared))} is in both task.dev and task.test. Tune on other systems.")
        start, surrogate = _start_and_surrogate(self._dev)
        self.start = STARTS / start
        self.description = DESCRIPTION.format(**vars(self._dev) | {"surrogate": surrogate})

    def _identity(self) -> str:
        return digest([known_sets.find(self._dev, system).content for system in self._dev.systems])

    def _references(self) -> list[Any]:
        return [self._dev.oracle.get("calculator"), *(each.function for each in self._dev.objectives.values())]

    def _require_test(self) -> None:
        if not self._test:
            raise MadeError("This campaign has no test split, as task.test is empty.")

    def _evaluate(self, trial: Trial) -> Outcome:
        policy = {"type": f"{__name__}:SandboxedPolicy", "name": "candidate"}
        policy["program"] = digest({name: content.hex() for name, content in trial.files.items()})
        keys: dict[str, Any] = {"policies": [policy], "out": trial.folder / "records"}
        keys |= {} if trial.split == TEST else {"seed": trial.seed}
        if trial.split == SMOKE:
            keys |= {"systems": ["-".join(self._dev.systems[0])], "episodes": 1, "budget": SMOKE_QUERIES}
            keys |= {"surrogate_budget": 0 if self._dev.surrogate_budget == 0 else SMOKE_FORCE_CALLS}
        sweep = self._sweep("test" if trial.split == TEST else "dev", **keys)
        aflow_prototypes()  # so that the sandbox finds them ready
        trial = trial.hiding([*sweep.known, *sweep.reference, *filter(None, [sweep.pool])])
        with contextlib.closing(self._host(trial, sweep)) as host, hosted_by(host):
            failures = sweeps.run(sweep.out, [sweeps.check(sweep)])
        if failures:
            raise CandidateFailed(f"an episode failed: {next(iter(failures.values()))}")
        played = [records.read(path) for path in records.record_paths(sweep.out)]
        return _smoke_outcome(played[0], host) if trial.split == SMOKE else _outcome(played, sweep)

    def _sweep(self, split: str, **keys: Any) -> Sweep:
        given = self._splits[split]
        given = {"type": given} if isinstance(given, str) else given
        if not isinstance(given, dict):
            raise MadeError(f"task.{split} takes the name of a track, or keys of `made run`.")
        if refused := given.keys() & (OWN_KEYS | ({"seed"} if split == "dev" else set())):
            raise MadeError(f"task.{split}.{min(refused)} is set by the campaign. Remove it.")
        values = {key: value for key, value in given.items() if key != "type"}
        values |= {"launcher": "debug", "workers": 1, "policies": ["random"]} | keys
        sweep, *others = compose_all(given.get("type"), changes_of(values))[1]
        if others or not (sweep.pool or sweep.reference or sweep.withhold):
            raise MadeError(f"task.{split} must be one run with a gap to close: a track, a pool, or with `reference`.")
        return sweep

    def _hidden_systems(self) -> list[System]:
        """With all of a track's systems, as a later stage may play more of them."""
        used = [self._sweep(split) for split, given in self._splits.items() if given]
        on_tracks = [name for each in used if each.track for name in catalog.load("track", each.track)["systems"]]
        return [*self._dev.systems, *self._test_systems, *map(parse_system, on_tracks)]

    def _host(self, trial: Trial, sweep: Sweep) -> PolicyHost:
        """The library lacks the campaign's other systems too, as a candidate could print those for its children."""
        pool = load_pool(sweep.pool) if sweep.pool else None
        return PolicyHost(
            start=lambda arguments: sandbox.started(arguments, trial.fresh_folder(), trial.limits, sweep.seed),
            policy={"type": "program:Policy"},
            surrogates=[sweep.surrogate] if sweep.surrogate else [],
            hidden_systems=self._hidden_systems(),
            pool=pool,
            memory=lambda state: {"pool": pool.allowed_candidates(state.elements, sweep)} if pool else {},
        )


def _test_track(dev: Sweep) -> str:
    track = dev.track or ""
    return track.removesuffix("-dev") if track.endswith("-dev") and track in catalog.names("track") else "frontier-v1"


def _start_and_surrogate(dev: Sweep) -> tuple[str, str]:
    """The first program's file, and what a model is told of the potential that it may use."""
    if dev.pool:
        return "pool_policy.py", POOL
    if dev.surrogate_budget == 0:
        return "learning_policy.py", LEARNED
    calls = "any number" if dev.surrogate_budget is None else f"{dev.surrogate_budget:,}"
    return "policy.py", SURROGATE.format(calls=calls) if dev.surrogate else ""


def _smoke_outcome(record: records.Record, host: PolicyHost) -> Outcome:
    """Running out of the smoke check's few force calls is no fault."""
    if not host.was_stopped and all(query.status == Status.INVALID for query in record.queries):
        raise CandidateFailed(f"no proposal was valid: {host.refusal or record.queries[0].evaluation.reason}")
    return Outcome()


def _outcome(played: list[records.Record], sweep: Sweep) -> Outcome:
    by_system = defaultdict(list)
    for record in played:
        reference = record.reference or _reference_of_pool(record, sweep)
        if not math.isnan(closed := float(gap_curves(reference, record.queries).gap_closed[-1])):
            by_system[record.header.system].append(closed)
    if not by_system:
        raise RunStopped("No system of this task has a reference crystal below its known hull. Choose others.")
    everything = [closed for each in by_system.values() for closed in each]
    return Outcome(fmean(everything), {system: fmean(each) for system, each in sorted(by_system.items())})


def _reference_of_pool(record: records.Record, sweep: Sweep) -> Reference:
    """The hull that submitting the whole pool would give."""
    pool = load_pool(str(sweep.pool))
    crystals = pool.allowed_candidates(record.known.system, sweep)
    converged = [Listing("", each) for each in crystals if pool.oracle.evaluate(each).status == Status.OK]
    return Reference.of(record.known, converged, pool.oracle.evaluate_many)
