"""The report's first sentences: who leads, how sure that is, where it loses, and what can be claimed."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from made.metrics.tables import ResultTables
from made.report.tables import LEAST_GAIN, SCORES, headline_score, ranked_rows

NAMED = 4
CLAIMS = {
    "mp": "The known set is Materials Project's, so a discovery is not in that database.",
    "files": "The known set is from files, so a discovery is new only to those.",
    "built in": "The known set is built in and incomplete, so a discovery may be a compound that has long been known.",
    "withheld": "Compounds were withheld from the known set, so the best finds may be ones that the reference has.",
}


def answers(results: ResultTables) -> list[str]:
    """A paragraph for each set-up."""
    score = headline_score(results)
    rows = ranked_rows(results)
    paragraphs = []
    for setup in results.setups:
        if own := [row for row in rows if row["setup"] == setup.label]:
            its_score = score if not math.isnan(own[0][score]) else "msun"
            sentences = [*_leader(results, own, its_score), _claim(setup.records[0].header.settings)]
            paragraphs.append(" ".join(sentences))
    return paragraphs


def _leader(results: ResultTables, rows: list[dict[str, Any]], score: str) -> Iterator[str]:
    first, *others = rows
    name, _, decimals = SCORES[score]
    value = f"{first[score]:.{decimals}f}{' eV/atom' if score == 'hull_gain' else ''}"
    beside = "" if score == "msun" else f" Its mSUN is {first['msun']:.2f}."
    if score == "msun" and all(row["hull_gain"] < LEAST_GAIN for row in rows):
        beside = f" No policy lowered the hull by {1000 * LEAST_GAIN:g} meV/atom on average."
    if not others:
        yield f"{first['policy']} has a {_lower(name)} of {value}, and no other policy to compare with.{beside}"
        return
    if first[score] == others[0][score]:
        yield f"No policy leads on {_lower(name)}: {first['policy']} and {others[0]['policy']} both have {value}."
        return
    yield f"{first['policy']} leads on {_lower(name)}, with {value}.{beside}"
    yield _certainty(results.compare(score), first["policy"], others[0]["policy"])
    yield _losses(results.episodes, [row["policy"] for row in rows], score)
    if (best := max(rows, key=lambda row: row["msun"]))["msun"] > first["msun"]:
        yield f"On mSUN, {best['policy']} is ahead, with {best['msun']:.2f}."


def _certainty(comparisons: pd.DataFrame, first: str, second: str) -> str:
    for row in comparisons.to_dict("records"):
        if {row["policy"], row["other"]} != {first, second}:
            continue
        if row["verdict"] == ("better" if row["policy"] == first else "worse"):
            return f"Its lead over {second} is more than luck."
        if row["episodes_needed"]:
            return f"Its lead over {second} may be luck: telling would take about {row['episodes_needed']:,} episodes."
        return f"On the episodes that both played, it is not clearly ahead of {second}."
    return f"It shares no episode with {second}, so the two cannot be compared."


def _losses(episodes: pd.DataFrame, policies: list[str], score: str) -> str:
    means = episodes.pivot_table(score, "system", "policy").reindex(columns=policies).dropna(subset=policies[:1])
    lost = means[means.max(axis=1) > means[policies[0]]]
    if lost.empty:
        return "No other policy is ahead on any system." if len(means) > 1 else "That is on one system alone."
    named = [f"{system} (to {winner})" for system, winner in lost.idxmax(axis=1)[:NAMED].items()]
    return f"It loses on {len(lost)} of {len(means)} systems: {', '.join(named)}{' and more' * (len(lost) > NAMED)}."


def _claim(settings: dict[str, Any]) -> str:
    known = set(settings["known"])
    kind = "mp" if known & {"mp", "mp-snapshot"} else "files" if "files" in known else "built in"
    return CLAIMS["withheld" if "withhold" in settings else kind]


def _lower(name: str) -> str:
    return name if name[1].isupper() else name.lower()
