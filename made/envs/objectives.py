"""Property targets that a discovery must meet beside stability, and measuring those properties."""

import dataclasses
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from made import plugins
from made.crystals.crystal import Crystal
from made.errors import MadeError, describe, unknown_name
from made.oracles import Evaluation, Oracle, Status, properties
from made.settings import Settings

MAX_OBJECTIVES = 6


class Target(Settings):
    """Inclusive bounds on one property. With one bound, further from it is better."""

    min: float | None = None
    max: float | None = None

    @property
    def span(self) -> tuple[float, float]:
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    def is_met(self, value: float | None) -> bool:
        low, high = self.span
        return value is not None and low <= value <= high

    def text(self, name: str) -> str:
        bounds = [f"{sign} {bound:g}" for sign, bound in ((">=", self.min), ("<=", self.max)) if bound is not None]
        return f"{name} {' and '.join(bounds)} {properties.UNITS.get(name, '')}".strip()


class Objective(Target):
    function: Any = None  # of a Structure, or its name as ./file.py:function; none for a built-in property


def parse_objectives(given: object) -> dict[str, Objective]:
    """No function is imported, so a record opens without its file."""
    if not isinstance(given := given or {}, Mapping) or len(given) > MAX_OBJECTIVES:
        raise MadeError(f"`objectives` takes up to {MAX_OBJECTIVES} properties, as in {{density: {{max: 5}}}}.")
    return {name: _parse_objective(name, spec) for name, spec in given.items()}


def _parse_objective(name: object, spec: object) -> Objective:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w{0,39}", name):
        raise MadeError(f"objectives.{name} is not a valid name. Use up to 40 letters, digits and underscores.")
    keys = dict(spec) if isinstance(spec, Mapping | Objective) else {}
    objective = Objective.parse(keys, f"objectives.{name}.")
    if objective.function is None and name not in properties.BUILT_IN:
        raise unknown_name("property", name, properties.BUILT_IN, "For your own, add `function: ./file.py:name`.")
    if objective.min is None and objective.max is None:
        raise MadeError(f"objectives.{name} sets no target. Write it as {{min: NUMBER}}, {{max: NUMBER}} or both.")
    if objective.min is not None and objective.max is not None and objective.min > objective.max:
        raise MadeError(f"objectives.{name} has its min above its max, so nothing could meet it. Swap them.")
    return objective


def described(objectives: Mapping[str, Objective]) -> dict[str, Any]:
    """For a record: a user's function stands as a hash of its file."""
    return {
        name: dict(each) | {"function": each.function and plugins.code_identity(each.function)}
        for name, each in objectives.items()
    }


class Assay:
    """An oracle whose converged results also carry the objectives' properties."""

    def __init__(self, oracle: Oracle, objectives: Mapping[str, Objective]) -> None:
        self.oracle, self._functions = oracle, {name: _function(name, each) for name, each in objectives.items()}
        if not oracle.is_live and self._functions.get("bulk_modulus", True) is None:
            raise MadeError("A pool holds no bulk moduli. Drop objectives.bulk_modulus, or run without `pool`.")

    def evaluate(self, crystal: Crystal) -> Evaluation:
        return self._with_properties(self.oracle.evaluate(crystal))

    def evaluate_round(self, crystals: Sequence[Crystal]) -> Iterator[Evaluation]:
        """In order, and each as soon as it is ready, unless the oracle relaxes several in step."""
        in_step = self.oracle.batch_size > 1 and len(crystals) > 1
        results: Iterable[Evaluation]
        results = self.oracle.evaluate_many(crystals) if in_step else map(self.oracle.evaluate, crystals)
        return map(self._with_properties, results)

    def _with_properties(self, result: Evaluation) -> Evaluation:
        if not self._functions or result.status != Status.OK:
            return result
        started = time.perf_counter()
        values = tuple((name, self._measure(name, result)) for name in self._functions)
        return dataclasses.replace(result, properties=values, seconds=result.seconds + time.perf_counter() - started)

    def _measure(self, name: str, result: Evaluation) -> float | None:
        """A function that raises ends the episode: a fault in it must not pass for a policy that finds nothing."""
        if (function := self._functions[name]) is None:
            return properties.BUILT_IN[name](self.oracle, result)
        try:
            value = function(result.structure)
            return float(value) if value is not None and math.isfinite(value) else None
        except Exception as error:
            raise MadeError(
                f"objectives.{name}.function failed ({describe(error)}). "
                "It takes a Structure, and returns a number, or None where it has none."
            ) from error


def _function(name: str, objective: Objective) -> Any:
    function = plugins.load_object(objective.function) if isinstance(objective.function, str) else objective.function
    if function is not None and not callable(function):
        raise MadeError(f"objectives.{name}.function is not a function. Name one as ./file.py:name.")
    return function
