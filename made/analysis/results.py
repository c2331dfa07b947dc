"""The tables of a run. docs/scoring.md defines the metrics, and docs/records.md the columns."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from made.analysis import curves
from made.analysis.diversity import diversity, validity
from made.analysis.loading import load_records
from made.envs.state import Query
from made.errors import MadeError, unknown_name
from made.llm.asking import FALLBACK_NOTE
from made.oracles.evaluation import Evaluation, Status
from made.progress import progress
from made.runs.records import Record

DEFAULT_BASELINE = "random"
CONVENTIONS = ("pooled", "paper")
KEYS = ["policy", "system", "episode"]
STATUSES = [str(status) for status in Status]
COSTS = ["oracle_seconds", "policy_seconds", "surrogate_calls", "surrogate_seconds"]
LLM_COSTS = ["fallbacks", "llm_calls", "input_tokens", "output_tokens", "llm_cost"]
_ENERGIES = ["energy_per_atom", "formation_energy_per_atom", "e_above_hull", "final_e_above_hull"]


class _Replayed(NamedTuple):
    record: Record
    curve: np.ndarray
    distances: np.ndarray  # of each query, on the last hull
    stable: np.ndarray

    @classmethod
    def of(cls, record: Record) -> "_Replayed":
        curve, tally = curves.replay(record)
        return cls(record, curve, tally.distances, tally.stable)

    @property
    def key(self) -> dict[str, Any]:
        return {name: getattr(self.record.header, name) for name in KEYS}


def _llm_costs(record: Record) -> dict[str, float]:
    exchanges = record.exchanges
    return {
        "fallbacks": sum(any(note.startswith(FALLBACK_NOTE) for note in cost.notes) for cost in record.costs),
        "llm_calls": len(exchanges),
        "input_tokens": sum(exchange.input_tokens for exchange in exchanges),
        "output_tokens": sum(exchange.output_tokens for exchange in exchanges),
        "llm_cost": sum(math.nan if exchange.cost is None else exchange.cost for exchange in exchanges),
    }


def load_results(*folders: Path | str, baseline: str | None = None, convention: str = "pooled") -> "Results":
    """The results in one or more `out` folders. AF and EF are against `baseline`, by default the policy `random`."""
    if not folders:
        raise MadeError("Give the `out` folder of at least one run.")
    if convention not in CONVENTIONS:
        raise unknown_name("convention", convention, CONVENTIONS)
    records = load_records(folders)
    labels = {record.header.policy for record in records}
    if baseline is not None and baseline not in labels:
        raise unknown_name("baseline", baseline, labels)
    return Results(records, baseline or DEFAULT_BASELINE, convention)


class Results:
    """DataFrames, each computed on first use. Only `queries` and `unfinished` include episodes that were cut short."""

    def __init__(self, records: Sequence[Record], baseline: str, convention: str) -> None:
        self.baseline, self.convention = baseline, convention
        self._all = [_Replayed.of(record) for record in records]
        self._finished = [episode for episode in self._all if episode.record.is_finished]
        settings = max(records, key=lambda record: len(record.queries)).header.settings
        self.settings = {key: value for key, value in settings.items() if key not in {"policy", "known_content"}}

    @cached_property
    def queries(self) -> pd.DataFrame:
        """A row for each query: its verdict at the time, its verdict on the last hull, and its cost."""
        blank = Query(0, None, Evaluation(Status.OK))
        columns = [*KEYS, "step", "formula", *blank.scalar_info(), "final_e_above_hull", "final_discovery"]
        rows = [
            episode.key
            | {"step": query.step, "formula": query.formula, **query.scalar_info()}
            | {"final_e_above_hull": distance, "final_discovery": query.eligible and bool(stable)}
            | {"relaxation_steps": query.evaluation.steps, **vars(cost)}
            for episode in self._all
            for query, cost, distance, stable in zip(
                episode.record.queries, episode.record.costs, episode.distances, episode.stable, strict=True
            )
        ]
        return pd.DataFrame(rows, columns=None if rows else columns + COSTS[1:]).astype(dict.fromkeys(_ENERGIES, float))

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each finished episode: its scores, its count of each status, and its cost."""
        rows = []
        for episode in self._finished:
            queries, costs, curve = episode.record.queries, episode.record.costs, episode.curve
            row = episode.key | {"discoveries": curve[-1], "msun": curves.msun(curve), "audc": curves.audc(curve)}
            row |= self._ratios(episode) | {name: sum(query.status == name for query in queries) for name in STATUSES}
            row["oracle_seconds"] = sum(query.evaluation.seconds for query in queries)
            row |= {name: sum(getattr(cost, name) for cost in costs) for name in COSTS[1:]}
            rows.append(row | _llm_costs(episode.record))
        scores = ["discoveries", "msun", "audc", "af", "ef", "af_note", "ef_note"]
        return pd.DataFrame(rows, columns=KEYS + scores + STATUSES + COSTS + LLM_COSTS)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """D(t) of each finished episode, from step 0."""
        rows = [(*e.key.values(), step, count) for e in self._finished for step, count in enumerate(e.curve)]
        return pd.DataFrame(rows, columns=[*KEYS, "step", "discoveries"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each policy, best first: means with standard errors, AF and EF, status counts and mean costs."""
        rows = []
        for policy, episodes in self.episodes.groupby("policy"):
            row = {"policy": policy, "systems": episodes["system"].nunique(), "episodes": len(episodes)}
            for name in ("discoveries", "msun", "audc"):
                row |= self._mean(name, episodes[name])
            for name, ratio_of in (("af", curves.acceleration), ("ef", curves.enhancement)):
                if self.convention == "pooled":
                    row |= self._pooled(name, ratio_of, policy)
                else:
                    cases = episodes[f"{name}_note"][lambda notes: notes != ""].value_counts()
                    row |= self._mean(name, episodes[name])
                    row[f"{name}_note"] = ", ".join(f"{case}: {count}" for case, count in cases.items())
            rows.append(row | episodes[STATUSES].sum().to_dict() | episodes[COSTS + LLM_COSTS].mean().to_dict())
        table = pd.DataFrame(rows, columns=None if rows else ["policy", "msun"])
        return table.sort_values("msun", ascending=False, kind="stable", ignore_index=True)

    @cached_property
    def diversity(self) -> pd.DataFrame:
        """For each finished episode, a row each for `all` its results, the `stable` ones and the `discovered` ones."""
        rows = []
        with progress("Measuring diversity", len(self._finished)) as update:
            for done, episode in enumerate(self._finished):
                queries, is_strict = episode.record.queries, self.settings["protocol"] == "strict"
                judged = [query.relaxed if is_strict else query.relaxed and query.submitted for query in queries]
                checks = pd.DataFrame([validity(query.submitted) for query in queries])
                discovered = episode.stable & [query.eligible for query in queries]
                subsets = {"all": np.ones(len(queries), bool), "stable": episode.stable, "discovered": discovered}
                for subset, members in subsets.items():
                    crystals = [crystal for crystal, member in zip(judged, members, strict=True) if member and crystal]
                    measures = diversity(crystals, episode.record.known.system) | checks[members].mean().to_dict()
                    rows.append(episode.key | {"subset": subset} | measures)
                update(done + 1)
        return pd.DataFrame(rows, columns=None if rows else [*KEYS, "subset"])

    @cached_property
    def unfinished(self) -> pd.DataFrame:
        """The episodes that are left out of every score, and why, where that is known."""
        cut_short = (episode for episode in self._all if not episode.record.is_finished)
        rows = [(*e.key.values(), len(e.record.queries), e.record.failure) for e in cut_short]
        return pd.DataFrame(rows, columns=[*KEYS, "queries", "failure"])

    @cached_property
    def _mean_curves(self) -> dict[str, dict[str, np.ndarray]]:
        """By policy, then by system."""
        grouped: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
        for episode in self._finished:
            grouped[episode.record.header.policy][episode.record.header.system].append(episode.curve)
        return {
            policy: {s: np.mean(each, axis=0) for s, each in systems.items()} for policy, systems in grouped.items()
        }

    def _ratios(self, episode: _Replayed) -> dict[str, Any]:
        baseline = self._mean_curves.get(self.baseline, {}).get(episode.record.header.system)
        if baseline is None:
            af = ef = (math.nan, "no baseline")
        elif self.convention == "pooled":
            ratios = curves.acceleration(episode.curve, baseline), curves.enhancement(episode.curve, baseline)
            af, ef = ((ratio.value, ratio.note) for ratio in ratios)
        elif episode.record.header.policy == self.baseline:
            af = ef = (1.0, "")
        else:
            af, ef = (
                curves.paper_acceleration(episode.curve, baseline),
                curves.paper_enhancement(episode.curve, baseline),
            )
        return {"af": af[0], "ef": ef[0], "af_note": af[1], "ef_note": ef[1]}

    def _mean(self, name: str, values: pd.Series) -> dict[str, float]:
        return {name: values.mean(), f"{name}_se": values.sem(ddof=int(self.convention != "paper"))}

    def _pooled(self, name: str, ratio_of: Any, policy: str) -> dict[str, Any]:
        own, baselines = self._mean_curves[policy], self._mean_curves.get(self.baseline, {})
        value, low, high, note = math.nan, math.nan, math.nan, "no baseline"
        if systems := sorted(own.keys() & baselines.keys()):
            ratio, low, high = curves.pooled(
                ratio_of, *(np.array([each[s] for s in systems]) for each in (own, baselines))
            )
            value, note = ratio.value, ratio.note
            if policy == self.baseline and len(systems) > 1:
                low = high = value  # however little it found on some draws, it found as much as itself
        return {name: value, f"{name}_low": low, f"{name}_high": high, f"{name}_note": note}
