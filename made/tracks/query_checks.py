"""Whether each query of a record has the result, the verdict and the measures that it claims."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from made import oracles
from made._utils import differences, notice_once
from made.crystals import Crystal
from made.episodes import Episode, Query
from made.metrics import measures
from made.oracles import Evaluation, Oracle, Status, properties
from made.records import Record

ENERGY_TOLERANCE = 0.001  # eV/atom; processors and engines differ by a hundredth of this
ROUNDING = 1e-6  # of a number that is worked out from the record alone
PROPERTY_TOLERANCES = {"bulk_modulus": 0.02}  # relative; it is a small difference of energies
FORCE_MARGIN = 1.5  # times fmax; the relaxation also counted the stress, in its own cell's terms
MIN_STRETCH = 0.1  # so that an absurd first cell excuses no force
REPEATABLE_STEPS = 100  # on another processor, a longer relaxation may end elsewhere
VERDICTS = ["status", "formation_energy_per_atom", "e_above_hull", "stable", "novel", "unique", "eligible"]
VERDICTS += ["known_as", "ordering_of"]
# A record may come from anyone, so it chooses no program, calculator or file of weights.
NAMED_MODELS = ("sevennet-0", "sevennet-l3i5", "nequix-oam", "nequix", "emt", "orb-v3", "mace-mp-0", "chgnet")


def check_results(record: Record, oracle: Oracle) -> Iterator[str]:
    results = [query for query in record.queries if query.relaxed and query.energy_per_atom is not None]
    answers = oracle.without_relaxing.evaluate_many([query.relaxed for query in results])
    for query, answer in zip(results, answers, strict=True):
        if not query.submitted or not query.relaxed or query.relaxed.amounts != query.submitted.amounts:
            yield f"the result of {_named(query)} has other atoms than were submitted"
        elif problem := other_energy(query.energy_per_atom, answer) or _other_ending(query, oracle):
            yield f"{_named(query)} {problem}"
        else:
            yield from _properties(record, query, oracle)


def other_energy(recorded: float | None, answer: Evaluation) -> str:
    if answer.energy_per_atom is None or recorded is None:
        return f"is recorded with an energy, and the oracle finds it {answer.status}: {answer.reason}"
    if abs(recorded - answer.energy_per_atom) <= ENERGY_TOLERANCE:
        return ""
    return f"is recorded at {recorded:.4f} eV/atom, and the oracle gives {answer.energy_per_atom:.4f}"


def _other_ending(query: Query, oracle: Oracle) -> str:
    assert query.submitted and query.relaxed
    result = query.evaluation
    limits = oracle.settings
    is_ok = result.status == Status.OK
    if oracle.name in NAMED_MODELS and result.max_force is not None:  # a DFT program has its own optimiser
        is_unconverged = result.status == Status.UNCONVERGED and result.steps == limits.max_steps
        if not (is_ok and not result.reason if result.max_force < limits.fmax else is_unconverged):
            return f"is recorded as {result.status}, with {result.max_force:.3g} eV/Å left after {result.steps} steps"
    if is_ok and limits.max_steps and not _is_converged(query.submitted, query.relaxed, oracle):
        return "is recorded as converged, and its forces are not"
    return ""


def _is_converged(submitted: Crystal, relaxed: Crystal, oracle: Oracle) -> bool:
    """As in ASE's cell filters, a relaxation sees the forces in its first cell: smaller, where the cell has shrunk."""
    force = oracle.in_fixed_cell.without_relaxing.evaluate(relaxed).max_force
    stretch = np.linalg.svd(np.linalg.solve(submitted.cell, relaxed.cell), compute_uv=False).min()
    return force is None or force * np.clip(stretch, MIN_STRETCH, 1) <= FORCE_MARGIN * oracle.settings.fmax


def _properties(record: Record, query: Query, oracle: Oracle) -> Iterator[str]:
    objectives = record.header.rules.objectives if query.status == Status.OK else {}
    if query.properties.keys() != objectives.keys():
        yield f"{_named(query)} has other properties than the objectives call for"
    for name in objectives.keys() & query.properties.keys():
        if objectives[name].function:
            notice_once(f"objectives.{name} is a user's function, which is not run. Its values are taken as recorded.")
            continue
        value = properties.BUILT_IN[name](oracle, query.evaluation)
        if not _is_close(query.properties[name], value, PROPERTY_TOLERANCES.get(name, ROUNDING)):
            yield f"{_named(query)} is recorded with a {name} of {query.properties[name]}, and has {value}"


def check_verdicts(record: Record, oracle: Oracle) -> Iterator[str]:
    """Every score follows from these and from the energies."""
    is_replayed = "pool" in record.header.settings  # a pool was checked for artefacts when it was built, or not at all
    episode = Episode(record.known, record.header.rules, 0, 0, oracle=None if is_replayed else oracle)
    for query in record.queries:
        if not isinstance(query.evaluation.reason, str):
            yield f"{_named(query)} has {query.evaluation.reason} as its reason"
        if query.relaxed and query.energy_per_atom is not None:
            again = episode.submit(query.submitted, lambda _, answer=query.evaluation: answer)  # type: ignore[misc]
        else:
            again = episode.apply(Query(query.step, query.submitted, Evaluation(query.status)))
            yield from _failure(record, query, oracle)
        if changed := [name for name in VERDICTS if not _is_close(getattr(again, name), getattr(query, name))]:
            reason = f" ({again.evaluation.reason})" if "status" in changed else ""
            yield f"{_named(query)} is not judged as recorded, in {', '.join(changed)}{reason}"


def _failure(record: Record, query: Query, oracle: Oracle) -> Iterator[str]:
    """It must fail again. A result that is passed off as a failure would spare the discoveries that it sinks."""
    if query.relaxed or query.energy_per_atom is not None or query.status in {Status.OK, Status.UNCONVERGED}:
        yield f"{_named(query)} lacks its crystal or its energy"
        return
    may_time_out = query.status == Status.ERROR and oracle.settings.timeout_seconds
    if may_time_out or (query.status == Status.INVALID and "pool" in record.header.settings):
        return
    episode = Episode(record.known, record.header.rules, 0, 0, oracle=oracle)
    again = episode.submit(query.submitted, partial(oracles.evaluate_cached, oracle))
    may_differ = again.relaxed and not again.stable and again.evaluation.steps > REPEATABLE_STEPS
    if again.status != query.status and not may_differ:
        yield f"{_named(query)} is recorded as {query.status}, and is {again.status} when it is asked again"


def check_measures(record: Record) -> Iterator[str]:
    if not record.measures:
        return
    episode = Episode(record.known, record.header.rules, 0, 0)
    queries = list(map(episode.apply, record.queries))
    again = measures.of_episode(record.known, queries, episode.counter, episode.rules.protocol)
    finds = {find["step"]: find for find in again["finds"]}
    for step, find in measures.stored_finds(record.measures, record.known, queries).items():
        if changes := list(differences(find, finds.get(step))):
            yield f"its stored measures of query {step} are not true ({changes[0]})"
    rows: Any = itertools.zip_longest(again["diversity"], record.measures["diversity"], fillvalue={})
    for row, stored in rows:
        if changed := [name for name in row | stored if not _is_close(row.get(name), stored.get(name))]:
            yield f"its stored diversity is not true, in {', '.join(changed)}"


def _named(query: Query) -> str:
    return f"query {query.step} ({query.formula or 'no crystal'})"


def _is_close(first: Any, second: Any, tolerance: float = ROUNDING) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=tolerance, abs_tol=tolerance)
    return bool(first == second)
