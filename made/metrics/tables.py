"""The tables of a run. docs/scoring.md defines the metrics, and docs/reports.md the columns."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from made._utils import tracked
from made.episodes import Query
from made.errors import unknown_name
from made.llm import FALLBACK_NOTE
from made.metrics import curves, finds, leaderboard, pressures, samples
from made.metrics.loading import Setup, differing_keys
from made.metrics.scored import REFERENCE_CURVES, REFERENCE_SCORES, TOLERANCES, ScoredEpisode
from made.metrics.statistics import MIN_RATIO_SYSTEMS, SCALES, mean_interval, paired_comparisons
from made.metrics.track_tables import TrackTables
from made.models.templates import TemplateIndex
from made.oracles import Evaluation, Status
from made.records import Record

KEYS = ["policy", "system", "episode"]
STATUSES = [str(status) for status in Status]
COSTS = ["oracle_seconds", "policy_seconds", "surrogate_calls", "surrogate_seconds"]
LLM_COSTS = ["fallbacks", "llm_calls", "input_tokens", "output_tokens", "llm_cost"]
AT_TOLERANCES = [f"msun_at_{tolerance:g}" for tolerance in TOLERANCES]
GAIN_RATIOS = ["hull_gain_af", "hull_gain_ef", "hull_gain_af_note", "hull_gain_ef_note"]
_ENERGIES = ["energy_per_atom", "formation_energy_per_atom", "e_above_hull", "final_e_above_hull"]


class ResultTables(TrackTables):
    """DataFrames, each computed on first use. Only `queries` and `unfinished` include episodes that were cut short."""

    def __init__(
        self, setups: Sequence[Setup], baseline: str, convention: str, templates: TemplateIndex | None
    ) -> None:
        self.baseline = baseline
        self.convention = convention
        self.setups = setups
        self.scored = [ScoredEpisode(r, setup.labelled(baseline), templates) for setup in setups for r in setup.records]
        self.finished = [episode for episode in self.scored if episode.record.is_finished]
        self._baselines = {episode.key["policy"]: episode.baseline for episode in self.scored}
        self._setup_labels = {r.header.policy: setup.label for setup in setups for r in setup.records}
        self.objectives = {name: each for episode in self.scored for name, each in episode.objectives.items()}
        self._property_columns = [f"property_{name}" for name in self.objectives]
        settings = setups[0].records[0].header.settings
        self.settings = {key: value for key, value in settings.items() if key not in {"policy", "known_content"}}

    @cached_property
    def queries(self) -> pd.DataFrame:
        """A row for each query: its verdict at the time, its verdict on the last hull, and its cost."""
        blank = Query(0, None, Evaluation(Status.OK))
        columns = [*KEYS, "step", "formula", *blank.scalar_info(), "final_e_above_hull", "final_discovery"]
        rows = [
            episode.key
            | {"step": query.step, "formula": query.formula, **query.scalar_info()}
            | {"final_e_above_hull": distance, "final_discovery": bool(is_found)}
            | {"relaxation_steps": query.evaluation.steps, **vars(cost)}
            | self._properties(query)
            for episode in self.scored
            for query, cost, distance, is_found in zip(
                episode.record.queries,
                episode.record.costs,
                episode.counter.distances,
                episode.counter.discovered,
                strict=True,
            )
        ]
        table = pd.DataFrame(
            rows, columns=None if rows else [*columns, *COSTS[1:], "surrogate_force_calls", *self._property_columns]
        )
        table["hull_gain"] = np.array([gain for episode in self.scored for gain in episode.gain_curve[1:]], float)
        for name in REFERENCE_CURVES:
            table[name] = np.array([value for each in self.scored for value in each.reference_curves[name][1:]], float)
        table["surrogate_force_calls"] = pd.to_numeric(table["surrogate_force_calls"])
        table["estimated_formation_energy"] = table.get("estimated_formation_energy")
        table = table.astype(dict.fromkeys([*_ENERGIES, "estimated_formation_energy", *self._property_columns], float))
        metadata = [query.metadata for episode in self.scored for query in episode.record.queries]
        return samples.with_metadata(self._with_swept(table), metadata)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each finished episode: its scores, its count of each status, and its cost."""
        rows = []
        for episode in self.finished:
            queries = episode.record.queries
            curve = episode.curve
            row = episode.key | {"discoveries": curve[-1], "msun": curves.msun(curve), "audc": curves.audc(curve)}
            row |= {
                name: episode.discoveries_at(at) / len(queries)
                for name, at in zip(AT_TOLERANCES, TOLERANCES, strict=True)
            }
            row |= self._ratios(episode) | dict.fromkeys(STATUSES, 0) | Counter(str(query.status) for query in queries)
            row |= {"budget": len(queries), "oracle_seconds": sum(query.evaluation.seconds for query in queries)}
            row |= {name: sum(getattr(cost, name) for cost in episode.record.costs) for name in COSTS[1:]}
            row |= {name: episode.total(name) for name in ("surrogate_force_calls", "policy_cpu_seconds")}
            row |= episode.reference_scores
            baseline = self._mean_curves["gain_curve"][episode.baseline].get(episode.key["system"])
            row |= {"hull_gain": episode.gain_curve[-1]} | _gain_ratios(episode.gain_curve, baseline)
            rows.append(row | _llm_costs(episode.record) | {"hypervolume": episode.hypervolume})
        scores = ["discoveries", "msun", "audc", "af", "ef", "af_note", "ef_note", *AT_TOLERANCES, "budget"]
        columns = KEYS + scores + STATUSES + COSTS + LLM_COSTS + self._objective_scores
        columns += ["hull_gain", *GAIN_RATIOS, "surrogate_force_calls", *REFERENCE_SCORES, "policy_cpu_seconds"]
        return self._with_swept(pd.DataFrame(rows, columns=columns))

    @cached_property
    def curves(self) -> pd.DataFrame:
        """D(t) of each finished episode from step 0, and its other scores as they stood then."""
        rows = [(*e.key.values(), step, count) for e in self.finished for step, count in enumerate(e.curve.tolist())]
        table = pd.DataFrame(rows, columns=[*KEYS, "step", "discoveries"])
        table["hull_gain"] = np.array([gain for episode in self.finished for gain in episode.gain_curve], float)
        for name in REFERENCE_CURVES:
            table[name] = np.array([value for each in self.finished for value in each.reference_curves[name]], float)
        return self._with_swept(table)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each policy, best first within its set-up: means, their errors, AF and EF, statuses and costs."""
        rows = []
        for policy, episodes in self.episodes.groupby("policy"):
            row = {"policy": policy, "setup": self._setup_labels[policy], "systems": episodes["system"].nunique()}
            row |= {"episodes": len(episodes), "budget": episodes["budget"].iloc[0]}
            shares = ("msun", "audc", "gap_closed", "gap_area", "recall")
            for name in ("discoveries", *shares, "hull_gain", *self._objective_scores):
                row |= self._mean(name, episodes[name])
                most = ({"discoveries": row["budget"]} | dict.fromkeys(shares, 1.0)).get(name, math.inf)
                row[f"{name}_low"], row[f"{name}_high"] = mean_interval(episodes.set_index("system")[name], 0.0, most)
            for name, ratio_of in (("af", curves.acceleration), ("ef", curves.enhancement)):
                if self.convention == "pooled":
                    row |= self._pooled(name, ratio_of, policy)
                else:
                    cases = episodes[f"{name}_note"][lambda notes: notes != ""].value_counts()
                    row |= self._mean(name, episodes[name])
                    row[f"{name}_note"] = ", ".join(f"{case}: {count}" for case, count in cases.items())
            if episodes["hull_gain"].isna().any():  # the largest hulls are the missing ones, so the rest would mislead
                row |= {f"hull_gain{end}": math.nan for end in ("", "_se", "_low", "_high")}
            row |= _gain_ratios(*(each.mean(axis=0) for each in self.pooled_curves(policy, "gain_curve") or ()))
            row |= episodes[["beyond_reference", "targets", "unseen_recall"]].mean().to_dict()
            row["empty_gaps"] = int((episodes["beyond_reference"].notna() & episodes["gap_closed"].isna()).sum())
            means = episodes[[*AT_TOLERANCES, *COSTS, *LLM_COSTS, "surrogate_force_calls"]].mean(skipna=False)
            rows.append(row | episodes[STATUSES].sum().to_dict() | means.to_dict())
        order = ["setup", *dict.fromkeys([self.leading_score, "msun"])]
        table = pd.DataFrame(rows, columns=None if rows else ["policy", *order])
        for name, values in self._swept.drop(columns=["system", "episode", "seed"]).groupby("policy").first().items():
            if name not in table and (self._swept.groupby("policy")[name].nunique() <= 1).all():
                table[name] = table["policy"].map(values)
        return self.ranked(table, order[1:])

    def ranked(self, policies: pd.DataFrame, scores: Sequence[str]) -> pd.DataFrame:
        """Best first within each set-up, on the systems that all of its policies have finished, if there are any."""
        means = self.shared_episodes.groupby("policy")[list(scores)].mean()
        keys = {name: policies["policy"].map(means[name]).astype(float).fillna(policies[name]) for name in scores}
        order = policies.assign(**{name: -values.astype(float).round(12) for name, values in keys.items()})
        return policies.loc[order.sort_values(["setup", *scores]).index].reset_index(drop=True)

    @cached_property
    def shared_episodes(self) -> pd.DataFrame:
        """Those on a system that every policy of their set-up has finished. Means over other systems do not compare."""
        episodes = self.episodes
        setups = episodes["policy"].map(self._setup_labels)
        on_system = episodes["policy"].groupby([setups, episodes["system"]]).transform("nunique")
        return episodes[on_system == episodes["policy"].groupby(setups).transform("nunique")]

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """For each pair of policies in one set-up: the paired difference in mSUN, and the verdict on it."""
        return self.compare("msun", with_shipped=False)

    def compare(self, score: str | None = None, with_shipped: bool = True) -> pd.DataFrame:
        """As `comparisons`, for any score.

        Args:
            score: `gap_closed`, `gap_area`, `recall`, `hull_gain`, `msun` or `audc`; by default, the one that ranks.
            with_shipped: Whether a run on a track is compared with the track's shipped results too.
        """
        if (score := score or self.leading_score) not in SCALES:
            raise unknown_name("score", score, SCALES)
        if with_shipped and self.track and score in leaderboard.SCORES:
            pairs = paired_comparisons(self.track_episodes[self.track], [list(self.leaderboard["policy"])], score)
            return pairs[pairs[["policy", "other"]].isin(list(self.summary["policy"])).any(axis=1)].reset_index(
                drop=True
            )
        families = (list(policies) for _, policies in self.summary.groupby("setup")["policy"])
        return paired_comparisons(self.episodes, families, score)

    @cached_property
    def targets(self) -> pd.DataFrame:
        """A row for each reference target of each finished episode: its depth, and the query that found it, if any."""
        rows = [episode.key | row for episode in self.finished for row in episode.targets]
        columns = [*KEYS, "label", "formula", "e_above_hull", "found_at", "seen_in_training"]
        return pd.DataFrame(rows, columns=columns).astype({"found_at": "Int64", "seen_in_training": "boolean"})

    @cached_property
    def discoveries(self) -> pd.DataFrame:
        """A row for each lasting discovery of a finished episode, with how new it is."""
        rows = []
        for episode in tracked("Comparing frameworks", self.finished):
            distances = episode.counter.distances
            front = episode.front if episode.objectives else set()
            for find in episode.finds:
                query = episode.record.queries[find["step"] - 1]
                row = episode.key | find | {"formula": query.formula, "e_above_hull": distances[query.step - 1]}
                rows.append(row | self._properties(query) | {"pareto": query.step in front})
        columns = [*KEYS, "step", "formula", "e_above_hull", "space_group", "new_framework", "new_type"]
        columns += [*self._property_columns, "pareto"] if self.objectives else []
        return pd.DataFrame(rows, columns=columns).astype({"space_group": "Int64"})

    @cached_property
    def newness(self) -> pd.DataFrame:
        """For each finished episode: its discoveries, and how many have a new framework or a new structure type."""
        rows = [
            (
                *e.key.values(),
                len(e.finds),
                *(sum(find[key] for find in e.finds) for key in ("new_framework", "new_type")),
            )
            for e in tracked("Comparing frameworks", self.finished)
        ]
        return pd.DataFrame(rows, columns=[*KEYS, "discoveries", "new_frameworks", "new_types"])

    @cached_property
    def diversity(self) -> pd.DataFrame:
        """For each finished episode, a row each for `all` its results, the `stable` ones and the `discovered` ones."""
        rows = [e.key | row for e in tracked("Measuring diversity", self.finished) for row in e.diversity]
        table = pd.DataFrame(rows, columns=None if rows else [*KEYS, "subset"])
        table = table.astype({name: float for name in table if name.endswith("_valid")})
        if rows:  # records hold 0 where there is no pair
            table.loc[table["count"] < 2, table.columns.str.match("l1_|l2_|amd_")] = math.nan
        return table

    @cached_property
    def finds(self) -> pd.DataFrame:
        """A row for each distinct lasting discovery of the whole run, lowest first on its system's pooled hull."""
        return finds.finds_table(list(self._by_setup.values()))

    @cached_property
    def formulas(self) -> pd.DataFrame:
        """A row for the lowest crystal of each formula, known or found, with its distance from the pooled hull."""
        return finds.best_table(self._by_setup)

    @cached_property
    def pressures(self) -> pd.DataFrame:
        """Of runs at several pressures: a row for each range, in GPa, over which a phase is on the hull."""
        return pressures.ranges_table(self.scored)

    @cached_property
    def _by_setup(self) -> dict[str, list[ScoredEpisode]]:
        labels = self._setup_labels
        return {each.label: [e for e in self.scored if labels[e.key["policy"]] == each.label] for each in self.setups}

    @cached_property
    def rescoring(self) -> str:
        """How the scores' rules differ from those that the policies played by; empty if they do not."""
        changes = (text for e in self.scored for text in e.record.header.provenance.get("scored_again", []))
        return " ".join(dict.fromkeys(changes))

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """A row for each candidate of each query, with its scores and the stage that dropped it. It needs `funnel`."""
        return samples.candidate_table(self.scored)

    @cached_property
    def funnel(self) -> pd.DataFrame:
        """For each policy, how many candidates each stage lost, and how many were discoveries in the end."""
        return samples.funnel_table(self.scored, self.candidates)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """For each policy that has a surrogate, the errors of its formation energies against the oracle's."""
        return samples.estimate_table(self.queries)

    @cached_property
    def unfinished(self) -> pd.DataFrame:
        """The episodes that are left out of every score, and why, where that is known."""
        cut_short = (episode for episode in self.scored if not episode.record.is_finished)
        rows = [(*e.key.values(), len(e.record.queries), e.record.failure) for e in cut_short]
        return pd.DataFrame(rows, columns=[*KEYS, "queries", "failure"])

    @cached_property
    def warnings(self) -> list[str]:
        """Reasons not to read the ranking at face value."""
        found = []
        if len(self.setups) > 1:
            keys = ", ".join(differing_keys(self.setups)) or "their known structures"
            found.append(f"Warning: these runs differ in {keys}. Scores compare only within one set-up.")
        if self.rescoring:
            found.append(self.rescoring)
        if len(self.shared_episodes) < len(self.episodes):
            found.append("The policies have not finished the same systems, and are ranked on those that all have.")
        if any(
            {"reference", "withhold"} & e.record.header.settings.keys() and not e.record.reference for e in self.scored
        ):
            found.append("An agent is still playing. Its scores against the reference come when its run ends.")
        if count := self.episodes["hull_gain"].isna().sum():
            found.append(f"Episodes with no hull gain, as their hulls have too many facets: {count}.")
        if len(self.summary) and (count := self.summary["empty_gaps"].sum()):
            found.append(
                f"Episodes left out of gap closed, as their reference lies nowhere below the known hull: {count}."
            )
        if extended := sorted(set(self._swept["policy"][self._swept["extended"]])):
            found.append(f"Extended from a smaller budget that the policy planned by: {', '.join(extended)}.")
        found += self._off_track_warnings()
        if len(self.unfinished):
            counts = ", ".join(
                f"{count} of {policy}" for policy, count in self.unfinished["policy"].value_counts().items()
            )
            found.append(f"Unfinished episodes, not scored: {counts}.")
        return found

    def pooled_curves(self, policy: str, kind: str = "curve") -> tuple[np.ndarray, np.ndarray] | None:
        """The mean curves of a policy and of its baseline, a row for each system that both have, if any."""
        own = self._mean_curves[kind][policy]
        baselines = self._mean_curves[kind][self._baselines[policy]]
        if systems := sorted(own.keys() & baselines.keys()):
            return np.array([own[system] for system in systems]), np.array([baselines[system] for system in systems])
        return None

    @cached_property
    def _mean_curves(self) -> dict[str, dict[str, dict[str, np.ndarray]]]:
        """By the episode's attribute, `curve` or `gain_curve`; then by policy, and by system."""
        grouped = defaultdict(list)
        for episode in self.finished:
            grouped[episode.key["policy"], episode.key["system"]].append(episode)
        means: dict[str, Any] = {"curve": defaultdict(dict), "gain_curve": defaultdict(dict)}
        for kind, ((policy, system), episodes) in itertools.product(means, grouped.items()):
            means[kind][policy][system] = np.mean([getattr(each, kind) for each in episodes], axis=0)
        return means

    @cached_property
    def _swept(self) -> pd.DataFrame:
        """For each episode: its seed, whether it was extended, and the keys that its sweep varied."""
        rows = []
        for episode in self.scored:
            header = episode.record.header
            own = {"seed": header.settings.get("seed"), "extended": "extended_from" in header.settings}
            rows.append(episode.key | own | header.provenance.get("swept", {}))
        return pd.DataFrame(rows)

    def _with_swept(self, table: pd.DataFrame) -> pd.DataFrame:
        added = self._swept.set_index(KEYS).drop(columns=list(table), errors="ignore")
        added = added.reindex(pd.MultiIndex.from_frame(table[KEYS])).set_axis(table.index)
        return pd.concat([table, added], axis=1)

    @property
    def _objective_scores(self) -> list[str]:
        return ["hypervolume"] if self.objectives else []

    def _properties(self, query: Query) -> dict[str, float | None]:
        return dict(zip(self._property_columns, map(query.properties.get, self.objectives), strict=True))

    def _ratios(self, episode: ScoredEpisode) -> dict[str, Any]:
        baseline = self._mean_curves["curve"][episode.baseline].get(episode.key["system"])
        if baseline is None:
            pairs = [(math.nan, "no baseline")] * 2
        elif self.convention == "pooled":
            ratios = curves.acceleration(episode.curve, baseline), curves.enhancement(episode.curve, baseline)
            pairs = [(ratio.value, ratio.note) for ratio in ratios]
        elif episode.key["policy"] == episode.baseline:
            pairs = [(1.0, "")] * 2
        else:
            pairs = [ratio(episode.curve, baseline) for ratio in (curves.paper_acceleration, curves.paper_enhancement)]
        (af, af_note), (ef, ef_note) = pairs
        return {"af": af, "ef": ef, "af_note": af_note, "ef_note": ef_note}

    def _mean(self, name: str, values: pd.Series) -> dict[str, float]:
        return {name: values.mean(), f"{name}_se": values.sem(ddof=int(self.convention != "paper"))}

    def _pooled(self, name: str, ratio_of: Any, policy: str) -> dict[str, Any]:
        if not (pair := self.pooled_curves(policy)):
            return dict.fromkeys([name, f"{name}_low", f"{name}_high"], math.nan) | {f"{name}_note": "no baseline"}
        ratio, *limits = curves.pooled(ratio_of, *pair)
        if policy == self._baselines[policy] and len(pair[0]) > 1:
            limits = [ratio.value] * 2  # however little it found on some draws, it found as much as itself
        elif 1 < len(pair[0]) < MIN_RATIO_SYSTEMS:
            limits = [0.0, math.inf]
        return {name: ratio.value, f"{name}_low": limits[0], f"{name}_high": limits[1], f"{name}_note": ratio.note}


def _gain_ratios(curve: np.ndarray | None = None, baseline: np.ndarray | None = None) -> dict[str, Any]:
    if curve is None or baseline is None:
        return dict(zip(GAIN_RATIOS, [math.nan, math.nan, "no baseline", "no baseline"], strict=True))
    af = ef = curves.Ratio()
    if not math.isnan(curve[-1] + baseline[-1]):
        af, ef = curves.gain_acceleration(curve, baseline), curves.enhancement(curve, baseline)
    return dict(zip(GAIN_RATIOS, [af.value, ef.value, af.note, ef.note], strict=True))


def _llm_costs(record: Record) -> dict[str, float]:
    exchanges = record.exchanges
    return {
        "fallbacks": sum(any(note.startswith(FALLBACK_NOTE) for note in cost.notes) for cost in record.costs),
        "llm_calls": len(exchanges),
        "input_tokens": sum(exchange.input_tokens for exchange in exchanges),
        "output_tokens": sum(exchange.output_tokens for exchange in exchanges),
        "llm_cost": sum(math.nan if exchange.cost is None else exchange.cost for exchange in exchanges),
    }
