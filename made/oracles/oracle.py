"""The oracle: a potential, a relaxation and its guards."""

import dataclasses
import functools
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from made import catalog, plugins
from made.crystals.crystal import Crystal, InvalidStructure
from made.errors import MadeError, describe
from made.oracles import extras, fire, guards, meter, overlaps
from made.oracles.deadline import deadline
from made.oracles.evaluation import Evaluation, Failure, Status
from made.oracles.models import POTENTIAL_KEYS, load_potential
from made.oracles.potential import Potential
from made.oracles.settings import OracleSettings

DEFAULT_ORACLE = "sevennet-l3i5"
RELAXER_VERSION = 1  # part of every cache key: raise it when a relaxation's result can change


class Oracle:
    """Relaxes structures and prices them. Get one from `made.oracles.load`."""

    is_live = True  # false for one that only looks its answers up

    def __init__(self, name: str, settings: OracleSettings, potential: Potential) -> None:
        self.name, self.settings, self._potential = name, settings, potential

    @functools.cached_property
    def identity(self) -> dict[str, Any] | None:
        """Everything that decides this oracle's answers; None for a calculator object, whose insides are unknown."""
        if self._potential.identity is None:
            return None
        relaxation = self.settings.model_dump(exclude=POTENTIAL_KEYS)
        return self._potential.identity | relaxation | {"relaxer": RELAXER_VERSION}

    def calculator(self) -> Any:
        """The same potential as an ASE calculator."""
        return self._potential.calculator()

    def require(self, elements: Iterable[str]) -> None:
        """Refuse elements that the model was not trained on: some models would answer regardless."""
        supported = self._potential.elements
        if supported is not None and (foreign := sorted(set(elements) - supported)):
            covered = f" It covers {', '.join(sorted(supported))}." if len(supported) < 20 else ""
            raise MadeError(
                f"The oracle {self.name} does not cover {', '.join(foreign)}.{covered} Choose another system or oracle."
            )

    def evaluate(self, structure: object) -> Evaluation:
        """Relax a Structure or an Atoms. Nothing is raised: a failure is a status with a reason."""
        started = time.perf_counter()
        try:
            crystal = Crystal.of(structure)
            self.require(crystal.symbols)
        except MadeError as error:
            return Evaluation(Status.INVALID, describe(error))
        # One BLAS thread: the matrices are small, and sums must not depend on how many cores there are.
        with _thread_pools().limit(limits=1, user_api="blas"):
            evaluation = self._relax(crystal)
        return meter.charge(dataclasses.replace(evaluation, seconds=time.perf_counter() - started))

    def _relax(self, submitted: Crystal) -> Evaluation:
        settings, numbers, steps, separated = self.settings, submitted.numbers, 0, False

        def guarded_forces(cell: np.ndarray, positions: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            check_time()
            guards.check_geometry(cell, positions, settings)
            answer = compute(numbers, cell, positions)
            guards.check_answer(*answer, settings)
            return answer

        try:
            with deadline(settings.timeout_seconds) as check_time:
                start = overlaps.separate(submitted) if settings.separate_overlaps else submitted
                separated, compute = start is not submitted, self._potential.start()
                frames = fire.trajectory(guarded_forces, start.cell, start.positions, settings.relax_cell)
                for steps, frame in enumerate(frames):
                    if frame.max_force < settings.fmax or steps == settings.max_steps:
                        break
            guards.check_result(numbers, frame.cell, frame.positions, settings)
            relaxed = Crystal.from_positions(numbers, frame.cell, frame.positions)
        except Exception as error:
            return Evaluation(*_verdict(error), steps=steps, separated=separated)
        status, reason = Status.OK, ""
        if frame.max_force >= settings.fmax:
            status, reason = Status.UNCONVERGED, f"a force of {frame.max_force:.3g} eV/Å is left after {steps} steps"
        return Evaluation(status, reason, relaxed, frame.energy / len(numbers), steps, frame.max_force, separated)

    def __repr__(self) -> str:
        return f"<Oracle {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process loads the model there instead of carrying it."""
        if self.identity is None:
            return _of_calculator, (self.calculator(), self.settings)
        return _loaded, (self.name, self.settings.model_dump_json())


def load(oracle: object = DEFAULT_ORACLE, **settings: Any) -> Oracle:
    """An oracle from its name, a YAML file, a mapping of settings or an ASE calculator; keywords change settings."""
    if isinstance(oracle, Oracle):
        if not settings or not oracle.is_live:
            return oracle
        source, settings = (
            oracle.calculator() if oracle.identity is None else {},
            oracle.settings.model_dump() | settings,
        )
        return load(source, **settings)
    if not isinstance(oracle, str | Path | dict):
        return _of_calculator(oracle, OracleSettings.parse(settings, "oracle."))
    parsed = parse_settings(oracle, **settings)
    return _loaded(parsed.model or str(parsed.calculator).rpartition(":")[2], parsed.model_dump_json())


def parse_settings(oracle: object, **changes: Any) -> OracleSettings:
    """What `load` would use, without loading anything."""
    given = dict(oracle) if isinstance(oracle, dict) else {"type": oracle}
    if plugins.is_reference(given.get("type")) and not catalog.is_yaml_path(given["type"]):
        given["calculator"] = given.pop("type")
    values = catalog.merged(catalog.expand("oracle", given), changes)
    if not values.get("calculator"):  # a built-in model brings its own defaults, however it was named
        values = catalog.load("oracle", values.get("model") or DEFAULT_ORACLE) | values
    return OracleSettings.parse(values, "oracle.")


def obstacles(oracle: object) -> list[str]:
    """What must be installed or fetched before `load` can work, found without loading anything."""
    return extras.obstacles(parse_settings(oracle))


def _of_calculator(calculator: Any, settings: OracleSettings) -> Oracle:
    return Oracle(type(calculator).__name__, settings, load_potential(settings, calculator))


@functools.lru_cache(maxsize=8)
def _loaded(name: str, settings_json: str) -> Oracle:
    """A process loads each model once, however many episodes it plays."""
    settings = OracleSettings.parse(json.loads(settings_json))
    return Oracle(name, settings, load_potential(settings))


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _verdict(error: Exception) -> tuple[Status, str]:
    if isinstance(error, Failure):
        return error.status, str(error)
    return Status.COLLAPSED if isinstance(error, InvalidStructure) else Status.ERROR, describe(error)
