"""Run a sweep. Everything that can be wrong with it is found before the output folder is touched."""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from made import oracles, records
from made._utils import (
    locked_folder,
    notice,
    notice_once,
    optional,
    progress,
    require_writable,
    warn,
    without_secrets,
)
from made._utils.workers import WorkerGroup
from made.crystals import system_name
from made.episodes import require_feasible
from made.episodes.constraints import require_formula
from made.errors import MadeError, WaitingForResults
from made.known import KnownSet, Reference, Selection, sources
from made.metrics import tracks
from made.oracles import Meter, metered, missing_requirements
from made.oracles.corrections import require_one_scale
from made.policies.component import Component, parts
from made.policies.llm.base import LlmComponent
from made.policies.pipeline import Pipeline
from made.policies.training_data import training_record
from made.runner import headers, known_sets, plan
from made.runner.callbacks import Callbacks, following
from made.runner.jobs import Job, ModelSpecs
from made.runner.launchers.ray_files import RayFiles
from made.runner.launchers.settings import Launcher, default_workers
from made.runner.launchers.slurm import play_on_slurm
from made.runner.relaxing import relax_all
from made.runner.resuming import recorded_queries, require_same_calculator, with_stored_rules
from made.runner.settings import Sweep
from made.runner.supervisor import Supervisor


@dataclass(frozen=True)
class CheckedSweep:
    """A sweep in which nothing was found wrong, with what the checking turned up."""

    sweep: Sweep
    oracle: oracles.Oracle
    parts: list[Any]  # every policy, and the components in it
    found: dict[str, Selection]
    training: dict[tuple[str, str], list[dict[str, Any]]]  # by policy and system
    shared: dict[str, Any]
    policies: dict[str, Any]
    contents: dict[str, str]
    code: dict[str, dict[str, str]]  # for each policy, the hashes of the user's files that it imports

    def header(self, label: str, system: str, episode: int) -> records.Header:
        settings = self.shared | {"known_content": self.contents[system], "policy": self.policies[label]}
        own: dict[str, Any] = {"known": self.found[system].provenance, "trained_on": self.training[label, system]}
        own |= {"code": self.code[label], "swept": records.as_stored(without_secrets(self.sweep.swept[label]))}
        return records.Header(label, system, episode, settings, self._provenance | own)

    @cached_property
    def _provenance(self) -> dict[str, Any]:
        return headers.provenance(self.sweep) | {"scoring_code": models_of(self.sweep).scoring_code()}

    def recorded(self) -> dict[Path, int]:
        planned = plan.episodes_of(self.sweep)
        code = self.code, self._provenance["scoring_code"]
        counts = recorded_queries(self.sweep.out, self.shared, self.policies, self.contents, *code, set(planned))
        for key in planned:
            if (path := records.record_path(self.sweep.out, *key)) not in counts and path.exists():
                raise MadeError(f"{path} is a copy of another episode, in the place of one to be run. Move it away.")
        require_same_calculator((path for path in counts if counts[path]), models_of(self.sweep).load_oracle())
        return counts


def check(sweep: Sweep, will_play: bool = True) -> CheckedSweep:
    """All that is missing is said at once, before anything is loaded."""
    require_writable(sweep.out)
    if sweep.oracle["model"] == "manual" and sweep.launcher.name in {"ray", "slurm"} and not sweep.pool:
        raise MadeError(f"oracle=manual leaves the cluster to you. Drop launcher={sweep.launcher.name}.")
    require_feasible(sweep.constraints, sweep.systems, sweep.max_atoms)
    built = {label: _built(sweep, label) for label in sweep.policies}
    components = {label: [p for p in parts(policy) if isinstance(p, Component)] for label, policy in built.items()}
    missing = [] if sweep.pool else missing_requirements(sweep.oracle) + sources.check(sweep.known, sweep.systems)
    missing += sources.check([*sweep.reference, *sweep.novel_against], sweep.systems)
    missing += [
        problem for each in components.values() for component in each for problem in component.missing_requirements()
    ]
    if sweep.launcher.name in {"ray", "slurm"}:
        missing += optional.missing(sweep.launcher.name, f"launcher={sweep.launcher.name}")
    optional.raise_if_any(missing)
    for system, component in itertools.product(sweep.systems, itertools.chain(*components.values())):
        if isinstance(component, Pipeline):
            require_formula(sweep.constraints, system, sweep.max_atoms, sweep.allows_mixed_valence)
    oracle = models_of(sweep).load_evaluator().oracle
    sweep = with_stored_rules(sweep, oracle)
    for system in sweep.systems:
        oracle.require(system)
        require_one_scale(system, oracle.settings)
        for label, each in components.items():
            with _as_policy(sweep, label):
                for component in each:
                    component.require(system)

    found = {system_name(system): known_sets.find(sweep, system) for system in sweep.systems}
    described = {label: models_of(sweep, label).describe(policy) for label, policy in built.items()}
    contents = {name: each.content for name, each in found.items()}
    everything = [part for policy in built.values() for part in parts(policy)]
    known_sets.require_hidden(everything, found)
    formulas = {name: [one.crystal.reduced_formula for one in each.reference or ()] for name, each in found.items()}
    training = {
        (label, name): training_record(built[label], formulas[name], sweep.surrogate_budget)
        for label, name in itertools.product(built, found)
    }
    shared = headers.shared_settings(sweep, oracle)
    if sweep.track and (departures := _departures(sweep, shared, contents)):
        notice_once(f"This run is not on the track {sweep.track}: {'; '.join(departures)}.")
    code = {label: models_of(sweep, label).policy_code(policy) for label, policy in built.items()}
    checked = CheckedSweep(sweep, oracle, everything, found, training, shared, described, contents, code)
    done = checked.recorded()
    unfinished = (
        key for key in plan.episodes_of(sweep) if done.get(records.record_path(sweep.out, *key), 0) < sweep.budget
    )
    for label in {label for label, _, _ in unfinished if will_play}:
        for component in components[label]:
            component.require_access()
    return checked


def run(out: Path, variants: Sequence[CheckedSweep], callbacks: Callbacks | None = None) -> dict[str, str]:
    """Play whatever the records still lack. Returns the reason for each episode that failed."""
    sweep = variants[0].sweep
    launcher = sweep.launcher
    with _workers(variants) as (workers, files), locked_folder(out):
        jobs: list[Job] = []
        done: dict[Path, int] = {}
        awaited: dict[str, str] = {}
        for variant in variants:
            # Again, now that no other run can write.
            done |= {path.absolute(): count for path, count in variant.recorded().items()}
            plan.write_plan(variant.sweep)
        for variant in variants:
            jobs += _jobs(variant, workers, files, done, awaited)
        jobs = [replace(job, helpers=_helpers(job, len(jobs), launcher, workers)) for job in jobs]
        left = sum(job.header.settings["budget"] - done.get(job.path, 0) for job in jobs)
        notice(f"{len(jobs):,} episode(s) to play, {left:,} queries in all; {sum(done.values()):,} are on record.")
        with progress("Queries", left) as update, following(jobs, done, callbacks):
            if launcher.name == "slurm" and jobs:
                return play_on_slurm(jobs, launcher, sweep.workers or default_workers(), out, update)
            failures = (supervisor := Supervisor(workers, out, update)).play_all(jobs)
    if awaited := awaited | supervisor.awaited:
        for episode, reason in failures.items():
            warn(f"{episode} failed: {reason}")
        raise WaitingForResults(awaited)
    return failures


@contextlib.contextmanager
def _workers(variants: Sequence[CheckedSweep]) -> Iterator[tuple[WorkerGroup, RayFiles | None]]:
    """Under SLURM this relaxes the known sets, which every job needs before it can start."""
    sweep = variants[0].sweep
    everything = [part for variant in variants for part in variant.parts]
    if sweep.launcher.name != "ray":
        is_foreign = any(not type(part).__module__.startswith("made.") for part in everything)
        count = default_workers() if sweep.launcher.name == "slurm" else sweep.workers or default_workers()
        with sweep.launcher.local_workers(count, isolated=is_foreign) as workers:
            yield workers, None
        return
    from made.runner.launchers.ray_cluster import ray_workers

    names = {part.llm.variable for part in everything if isinstance(part, LlmComponent)}
    keys = {name: os.environ[name] for name in names if name and name in os.environ}
    with tempfile.TemporaryDirectory() as folder:
        files = RayFiles(Path(folder), (models_of(each.sweep, label) for each in variants for label in each.policies))
        with ray_workers(sweep.launcher, sweep.workers, keys, files.runtime_env) as workers:
            yield workers, files


def _jobs(
    variant: CheckedSweep, workers: WorkerGroup, files: RayFiles | None, done: dict[Path, int], awaited: dict[str, str]
) -> list[Job]:
    """A system whose known set waits for oracle=manual has none yet, and `awaited` is told why."""
    sweep = variant.sweep
    jobs = []
    relax = partial(relax_all, variant.oracle, workers=workers, files=files)

    @cache
    def known_set(name: str) -> tuple[KnownSet, Reference | None] | None:
        try:
            return known_sets.relaxed(sweep, variant.oracle, name, variant.found[name], relax)
        except WaitingForResults as error:
            awaited.update(error.args[0])
            return None

    for label, system, episode in plan.episodes_of(sweep):
        path = records.record_path(sweep.out, label, system, episode).absolute()
        if done.get(path, 0) < sweep.budget and (found := known_set(system)):
            models = files.for_workers(models_of(sweep, label)) if files else models_of(sweep, label)
            jobs.append(Job(path, variant.header(label, system, episode), found[0], models, reference=found[1]))
    return jobs


def _helpers(job: Job, episodes: int, launcher: Launcher, workers: WorkerGroup) -> int:
    """A worker's own cores, and on this computer its share of those whose workers have no episode to play."""
    if launcher.name == "debug":
        return 1
    share = max(1, len(workers.workers) // episodes) if launcher.name == "local" else 1
    return min(job.header.settings["batch"], launcher.cpus * share)


def models_of(sweep: Sweep, label: str = "") -> ModelSpecs:
    objectives = {name: dict(each) for name, each in sweep.objectives.items()}
    library = [] if sweep.pool else sweep.known
    return ModelSpecs(sweep.oracle, sweep.pool, sweep.policies.get(label, {}), objectives, library, sweep.funnel)


def _departures(sweep: Sweep, shared: dict[str, Any], contents: dict[str, str]) -> list[str]:
    episodes = itertools.product(map(system_name, sweep.systems), range(sweep.episodes))
    track = tracks.load(str(sweep.track))
    return track.departures(shared, episodes) or track.other_crystals(contents)


def _built(sweep: Sweep, label: str) -> Any:
    with _as_policy(sweep, label):
        return models_of(sweep, label).build_policy()


@contextlib.contextmanager
def _as_policy(sweep: Sweep, label: str) -> Iterator[None]:
    """Only the run's surrogate can be loaded here, and an error names the policy."""
    try:
        with metered(
            Meter(
                model=sweep.surrogate,
                corrections=sweep.oracle.get("corrections"),
                pressure=sweep.oracle.get("pressure", 0.0),
            )
        ):
            yield
    except MadeError as error:
        raise MadeError(str(error) if label in str(error) else f"In the policy {label}: {error}") from error
