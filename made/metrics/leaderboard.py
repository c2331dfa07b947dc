"""A track's stored results, and the ranking of any policies among them. docs/tracks.md gives the file's columns."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from made.config import catalog
from made.errors import MadeError
from made.metrics import tracks
from made.metrics.scored import ScoredEpisode
from made.metrics.statistics import compare, mean_interval
from made.records import Header

VERSION = 2  # the first had no such column, no curves and nothing about an entry
RANKING_SCORES = ["gap_closed", "gap_area", "recall"]
SCORES = [*RANKING_SCORES, "unseen_recall", "hull_gain", "beyond_reference", "msun"]
COSTS = ["surrogate_force_calls", "policy_cpu_seconds", "policy_seconds", "oracle_seconds", "llm_cost"]
MEASURED = ["policy", "system", "episode", *SCORES, "targets", "unseen_targets", "budget", *COSTS]
CURVES = {"gap_closed": "gap_closed_curve", "recall": "recall_curve"}
TEXTS = ["blind_twin_of", "trained_on", "library", "element_names"]
COLUMNS = [*MEASURED, "reproduced", *TEXTS, *CURVES.values(), "version"]
SHIPPED_SUFFIX = " (shipped)"


def shipped(track: str) -> pd.DataFrame:
    """A row for each episode of each verified entry, from the folder `results` beside the track's file."""
    folder = Path(track).parent if catalog.is_yaml_path(track) else catalog.shipped_file("track", "")
    if not (path := folder / "results" / f"{tracks.load(track).label}.csv").exists():
        return pd.DataFrame(columns=COLUMNS)
    as_text = dict.fromkeys(["policy", *TEXTS, *CURVES.values()], str)
    empty = {name: [""] for name in COLUMNS if name not in as_text}  # a text stays as it is, even "" or "NA"
    table = pd.read_csv(path, dtype=as_text, keep_default_na=False, na_values=empty).reindex(columns=COLUMNS)
    if (table["version"] > VERSION).any():
        raise MadeError(f"{path} has version {table['version'].max()}, and this MADE reads {VERSION}. Upgrade MADE.")
    absent = {name: "" for name in as_text if table[name].isna().all()}
    return table.assign(**absent, reproduced=table["reproduced"].eq(True), version=VERSION)


def entries(episodes: pd.DataFrame, scored: Sequence[ScoredEpisode]) -> pd.DataFrame:
    """Rows to store, from `Results.episodes` and the episodes that they are of. None is marked as reproduced."""
    policies = {each.key["policy"]: each.record.header.settings["policy"] for each in scored}
    twins = {
        twin: policy
        for twin, policy in itertools.product(policies, repeat=2)
        if policies[twin] == {"type": "blind", "policy": policies[policy]}
    }
    rows = [
        each.key
        | {"blind_twin_of": twins.get(each.key["policy"], "")}
        | {"trained_on": _trained_on(each.record.header), "library": _library(each.record.header)}
        | {"element_names": _element_names(each.record.header.settings["policy"])}
        | {column: _curve_text(each.reference_curves[name]) for name, column in CURVES.items()}
        for each in scored
    ]
    table = episodes[MEASURED].merge(pd.DataFrame(rows), on=["policy", "system", "episode"])
    return table.assign(reproduced=False, version=VERSION)[COLUMNS]


def as_stored(episodes: pd.DataFrame) -> pd.DataFrame:
    """The column `element_names` is optional, and left out where no row has one."""
    return episodes if episodes["element_names"].any() else episodes.drop(columns="element_names")


def renamed(episodes: pd.DataFrame, taken: pd.Series, suffix: str) -> pd.DataFrame:
    """With `suffix` after each name that is taken, and after that of its twin."""
    episodes = episodes.copy()
    while names := set(episodes["policy"]) & set(taken):
        for column in ("policy", "blind_twin_of"):
            episodes.loc[episodes[column].isin(names), column] += suffix
    return episodes


def among_shipped(track: str, own: pd.DataFrame) -> pd.DataFrame:
    """These entries, which `is_own` marks, and the shipped ones."""
    others = renamed(shipped(track), own["policy"], SHIPPED_SUFFIX).assign(is_own=False)
    return pd.concat([each for each in (own.assign(is_own=True), others) if len(each)], ignore_index=True)


def standings(episodes: pd.DataFrame, score: str) -> pd.DataFrame:
    """A row for each policy, best first by `score`. Verdicts are corrected over all pairs but those of blind twins."""
    by_policy = episodes.groupby("policy")
    table = by_policy[[*SCORES, *COSTS]].mean().sort_values(score, ascending=False, kind="stable")
    values = episodes.set_index(["policy", "system"])
    for name in RANKING_SCORES:
        table[[f"{name}_low", f"{name}_high"]] = [mean_interval(values.loc[each, name], 0, 1) for each in table.index]
    table[[*TEXTS, "reproduced"]] = by_policy[[*TEXTS, "reproduced"]].first()
    table["blind_twin_of"] = table["blind_twin_of"].where(table["blind_twin_of"].isin(table.index), "")
    table["seen_targets"] = 1 - by_policy["unseen_targets"].sum(min_count=1) / by_policy["targets"].sum()
    table["is_own"] = by_policy["is_own"].any() if "is_own" in episodes else False

    scores = episodes.pivot(index=["system", "episode"], columns="policy", values=score).droplevel("episode")
    table[["blind", "loop_worth", "loop_worth_low", "loop_worth_high"]] = math.nan
    for twin, policy in table["blind_twin_of"][lambda each: each != ""].items():
        worth = scores[policy] - scores[twin]
        table.loc[policy, "blind":"loop_worth_high"] = [scores[twin].mean(), worth.mean(), *mean_interval(worth, -1, 1)]

    ranked = list(table.index[table["blind_twin_of"] == ""])
    pairs = list(itertools.combinations(ranked, 2))
    compared = compare([(scores[first] - scores[second]).dropna() for first, second in pairs])
    verdicts = {pair: each.verdict for pair, each in zip(pairs, compared, strict=True)}
    next_verdicts = {pair[0]: verdicts[pair] for pair in itertools.pairwise(ranked)}
    best_beaten = {first: second for first, second in reversed(pairs) if verdicts[first, second] == "better"}
    table["against_next"] = [next_verdicts.get(policy, "") for policy in table.index]
    table["ahead_of"] = [best_beaten.get(policy, "") for policy in table.index]
    return table.reset_index().assign(ranked_by=score)


def curves(episodes: pd.DataFrame, name: str) -> dict[str, pd.DataFrame]:
    """For each policy that has this one of CURVES: a row for each episode, by system, and a column for each step."""
    stored = episodes[episodes[CURVES[name]] != ""]
    return {
        str(policy): pd.DataFrame(list(map(_curve, own[CURVES[name]], own["budget"])), own["system"])
        for policy, own in stored.groupby("policy", sort=False)
    }


def _curve_text(curve: np.ndarray) -> str:
    """`step:value` wherever it changes."""
    values = curve.round(6)
    steps = [0, *np.flatnonzero(np.diff(values)) + 1]
    return "" if np.isnan(values).any() else " ".join(f"{step}:{values[step]:g}" for step in steps)


def _curve(text: str, budget: int) -> np.ndarray:
    curve = np.zeros(int(budget) + 1)
    for step, value in (pair.split(":") for pair in text.split()):
        curve[int(step) :] = float(value)
    return curve


def _trained_on(header: Header) -> str:
    parts = header.provenance.get("trained_on", [{"data": "unknown"}])
    return "; ".join(dict.fromkeys(part["data"] for part in parts)) or "nothing"


def _element_names(policy: Any) -> str:
    """`shown` or `hidden` where a language model or an outside agent played, as it may recall the answer."""
    parts = list(_mappings(policy))
    if not any(part.get("type") == "outside" or "llm" in part for part in parts):
        return ""
    return "hidden" if any(part.get("hide_elements") for part in parts) else "shown"


def _library(header: Header) -> str:
    """The sources of `state.library`, and the hashes of any libraries that the policy brought."""
    sources = [Path(source).name for source in header.provenance["config"]["known"]]
    libraries = (part.get("library") for part in _mappings(header.settings["policy"]))
    own = [f"its own ({Path(str(library)).name})" for library in libraries if library not in (None, "known")]
    return "; ".join(dict.fromkeys([*sources, *own]))


def _mappings(settings: Any) -> Iterator[dict[str, Any]]:
    """A policy's settings, and those of each of its parts."""
    if isinstance(settings, dict):
        yield settings
    if isinstance(settings, dict | list):
        for item in settings.values() if isinstance(settings, dict) else settings:
            yield from _mappings(item)
