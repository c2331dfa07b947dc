"""Run a sweep. Everything that can be wrong with it is found before the output folder is touched."""

import contextlib
import datetime
import importlib.metadata
import itertools
import os
import platform
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import made
from made import optional, oracles
from made.crystals import identity
from made.crystals.systems import System, system_name
from made.errors import MadeError
from made.known import sources
from made.known.known_set import KnownSet, fingerprint
from made.oracles.oracle import obstacles
from made.policies import registry
from made.policies.component import Component, parts
from made.pools import load_pool
from made.progress import notice, progress
from made.runs import records
from made.runs.config import Sweep
from made.runs.player import Job, play, policy_settings
from made.runs.relaxing import relax_all
from made.runs.resuming import recorded_queries
from made.runs.workers import Workers, local_workers
from made.settings import without_secrets
from made.storage import claimed

PACKAGES = ("ase", "numba", "numpy", "pymatgen", "pymatgen-core", "scipy", "sevenn", "smact", "spglib", "torch")


def run(sweep: Sweep) -> dict[str, str]:
    """Play whatever the records in `sweep.out` still lack. Returns the reason for each episode that failed."""
    _check_writable(sweep.out)
    oracle, policies = _prepare_models(sweep)
    found = {system_name(system): _find_known(sweep, system) for system in sweep.systems}
    shared = _shared_settings(sweep, oracle)
    contents = {name: fingerprint(each.listings) for name, each in found.items()}
    done = recorded_queries(sweep.out, shared, policies, contents)  # refuse now, before the long part
    _require_access(sweep, done)

    with local_workers(sweep.workers) as workers:
        known = {name: _known_set(sweep, name, each, oracle, workers) for name, each in found.items()}
        provenance, jobs = _provenance(sweep), []
        for index, name, label in itertools.product(range(sweep.episodes), found, policies):
            settings = shared | {"known_content": contents[name], "policy": policies[label]}
            header = records.Header(label, name, index, settings, provenance | {"known": found[name].provenance})
            path = records.record_path(sweep.out, label, name, index)
            jobs.append(Job(path, header, known[name], oracle, sweep.policies[label]))
        with claimed(sweep.out):
            return _play_all(jobs, recorded_queries(sweep.out, shared, policies, contents), sweep.budget, workers)


def _find_known(sweep: Sweep, system: System) -> sources.Found:
    if not sweep.pool:
        return sources.find(sweep.known, system)
    pool = load_pool(sweep.pool)
    pool.require(system, sweep.budget, sweep.max_atoms)
    return sources.Found(pool.stock(system).known, [{"source": pool.path.name}])


def _shared_settings(sweep: Sweep, oracle: oracles.Oracle) -> dict[str, Any]:
    """What every episode in one folder must agree on."""
    known = [name if name in sources.NAMED_SOURCES else "files" for name in sweep.known]
    others = {"seed": sweep.seed, "oracle": oracle.identity, "known": known, "matcher": identity.TOLERANCES}
    if sweep.pool:
        others["pool"] = f"sha256 {load_pool(sweep.pool).content_hash}"
    return records.as_stored(sweep.rules.model_dump() | others)


def _prepare_models(sweep: Sweep) -> tuple[oracles.Oracle, dict[str, Any]]:
    """The oracle, and each policy's description. All that is missing is said at once, before anything is loaded."""
    built = {label: _built(label, spec) for label, spec in sweep.policies.items()}
    components = [part for policy in built.values() for part in parts(policy) if isinstance(part, Component)]
    missing = [] if sweep.pool else obstacles(sweep.oracle) + sources.check(sweep.known, sweep.systems)
    optional.raise_if_any(missing + [problem for component in components for problem in component.obstacles()])
    oracle = load_pool(sweep.pool).oracle if sweep.pool else oracles.load(sweep.oracle)
    for system in sweep.systems:
        oracle.require(system)
        for component in components:
            component.require(system)
    return oracle, {label: policy_settings(sweep.policies[label], built[label]) for label in built}


def _require_access(sweep: Sweep, done: dict[Path, int]) -> None:
    episodes = list(itertools.product(map(system_name, sweep.systems), range(sweep.episodes)))
    for label, spec in sweep.policies.items():
        if any(done.get(records.record_path(sweep.out, label, *episode), 0) < sweep.budget for episode in episodes):
            for part in parts(_built(label, spec)):
                if isinstance(part, Component):
                    part.require_access()


def _built(label: str, spec: dict[str, Any]) -> Any:
    try:
        return registry.build("policy", spec)
    except MadeError as error:
        raise MadeError(str(error) if label in str(error) else f"In the policy {label}: {error}") from error


def _known_set(sweep: Sweep, name: str, found: sources.Found, oracle: oracles.Oracle, workers: Workers) -> KnownSet:
    relax = partial(relax_all, oracle, workers=workers, description=f"Relaxing the known {name} phases")
    known = sweep.rules.known_set(tuple(name.split("-")), found.listings, relax)
    if known.unpriced:
        first = known.unpriced[0]
        notice(
            f"{name}: {len(known.unpriced)} known structure(s) failed to relax and stay off the hull, "
            f"such as {first.label} ({first.reason}). The records list them."
        )
    return known


def _play_all(jobs: Sequence[Job], done: dict[Path, int], budget: int, workers: Workers) -> dict[str, str]:
    already = sum(done.get(job.path, 0) for job in jobs)
    todo = [job for job in jobs if done.get(job.path, 0) < budget]
    notice(
        f"{len(jobs)} episode(s) of {budget} queries" + (f"; {already:,} queries are on record." if already else ".")
    )
    with progress("Queries", len(jobs) * budget - already) as update:
        reasons = workers.map(play, todo, update)
    return {str(job): reason for job, reason in zip(todo, reasons, strict=True) if reason}


def _check_writable(out: Path) -> None:
    nearest = next(folder for folder in (out.absolute(), *out.absolute().parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise MadeError(f"Cannot write to out={out}: {nearest} is not a writable folder. Choose another `out`.")


def _provenance(sweep: Sweep) -> dict[str, Any]:
    versions = {"made": made.__version__, "python": platform.python_version()}
    for package in PACKAGES + optional.DISTRIBUTIONS:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    config = sweep.model_dump() | {"systems": list(map(system_name, sweep.systems))}
    return {
        "config": records.as_stored(without_secrets(config)),
        "versions": versions,
        "platform": f"{platform.system()} {platform.machine()}",
        "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
    }
