"""The leaderboard: each track's shipped results, and any runs that pass verification."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from made._utils import as_csv, notice, write_files
from made.config import catalog
from made.errors import MadeError
from made.metrics import leaderboard, tracks
from made.report import charts
from made.report.pages.rendering import PLOTLY, TERMS, chart_json, render
from made.report.results import load_results
from made.report.tables import SCORES, ReportTable, as_markdown, entries_table, number, standings_table
from made.tracks.verification import not_reproduced, verify

DECIMALS = 6
TEMPLATE = Path(__file__).with_suffix(".html")
INTRODUCTION = (
    "A policy proposes crystals of a chemical system, one at a time, and an oracle relaxes each. It is scored against "
    "a hidden reference: the best crystals that are known there. A track freezes everything but the policy."
)
WORDS = ["Gap closed", "Gap area", "Recall", "Unseen", "Blind", "Loop's worth", "Clearly ahead of", "Checked", "CPU s"]


class Board(NamedTuple):
    """One track's part of the page."""

    track: tracks.Track
    episodes: pd.DataFrame
    standings: pd.DataFrame

    @property
    def task(self) -> str:
        track = self.track
        settings = track.settings
        calls = settings["surrogate_budget"]
        amount = "any number of" if calls is None else f"{calls:,}"
        surrogate = f"{amount} force calls of {settings['surrogate'] or 'any potential'}"
        limits = [surrogate if calls != 0 else "no pretrained potential"]
        limits += [f"{track.cpu_cap:g} s of CPU time on average"] if track.cpu_cap else []
        systems = f"{len(track.systems)} system{'s' * (len(track.systems) > 1)}"
        return (
            f"{'' if catalog.is_yaml_path(track.name) else catalog.summary('track', track.name)} "
            f"It has {systems}. An episode on one has {settings['budget']} queries to "
            f"{settings['oracle']['model'] or 'the oracle'}, with cells of up to {settings['max_atoms']} atoms. "
            f"Compounds of {settings['withhold']} or more elements are hidden. An episode allows the policy "
            f"{' and '.join(limits)}. Rows are ranked by {SCORES[track.ranked_by].name.lower()}."
        ).strip()

    @property
    def ranked(self) -> pd.DataFrame:
        """Without the blind twins, which stand beside their policies."""
        return self.standings[self.standings["blind_twin_of"] == ""]

    @property
    def answer(self) -> str:
        score = self.track.ranked_by
        first, *others = self.ranked.to_dict("records")
        checked = "reproduced" if first["reproduced"] else "self-reported"
        text = f"{first['policy']} leads, with a {checked} {SCORES[score].name.lower()} of {first[score]:.2f}."
        if first["element_names"]:
            text += f" It may have recalled the answer; the elements' names were {first['element_names']}."
        if others:
            is_clear = first["against_next"] == "better"
            text += f" Its lead over {others[0]['policy']} {'is more than' if is_clear else 'may be'} luck."
        return text + (f" Shown no answer, it gets {first['blind']:.2f}." if pd.notna(first["blind"]) else "")

    @property
    def tables(self) -> dict[str, ReportTable]:
        policies = list(self.ranked["policy"])
        means = self.episodes.pivot_table(self.track.ranked_by, "system", "policy", dropna=False)[policies]
        targets = self.episodes.groupby("system")["targets"].first()
        rows = [
            [system, f"{targets[system]:.0f}", *(number(value, ".2f") for value in means.loc[system])]
            for system in sorted(means.index, key=lambda system: system.count("-"))
        ]
        return {
            "standings": standings_table(self.standings, says_checked=True),
            "entries": entries_table(self.standings),
            "systems": ReportTable(["System", "Targets", *policies], rows),
        }

    @property
    def charts(self) -> dict[str, Any]:
        """By their names on the page. One that would be empty is left out."""
        score = self.track.ranked_by
        styles = charts.styles(self.standings["policy"])
        found = {"curves": charts.track_curves(self.episodes, score), "cpu": charts.cpu_time(self.ranked, score)}
        return {
            f"{self.track.label}-{name}": chart_json(each, styles) for name, each in found.items() if len(each.points)
        }


def write_leaderboard(
    *folders: Path | str,
    out: Path | str = "leaderboard",
    oracle: object = None,
    weights: Path | str | None = None,
    reproduce: bool = False,
    code: Path | str | None = None,
) -> list[Path]:
    """Verify runs of a track, and write the leaderboard with their policies added.

    Args:
        *folders: The `out` folder of each run; none for the shipped results alone.
        out: Where to write `index.html`, `leaderboard.md` and each track's episodes as CSV.
        oracle: As for `made.verify`.
        weights: The file of the oracle's weights, in place of downloading it.
        reproduce: Run each policy again in the sandbox. A row is self-reported unless that gives its score.
        code: A folder with the policies' files, as for `made.verify`.

    Returns:
        The files that were written.

    Examples:
        >>> made.write_leaderboard(out="board")[0].name
        'index.html'
    """
    names = sorted(catalog.names("track"), key=lambda name: name.endswith("-dev"))
    episodes = {track: leaderboard.shipped(track) for track in names}
    for folder in folders:
        for track, added in _verified_entries(folder, oracle, weights, reproduce, code).items():
            before = episodes.get(track, leaderboard.shipped(track))
            added = leaderboard.renamed(added, before["policy"], f" ({Path(folder).resolve().name})")
            episodes[track] = pd.concat([each for each in (before, added) if len(each)], ignore_index=True)
    with_rows = ((tracks.load(name), each) for name, each in episodes.items() if len(each))
    boards = [Board(track, each, leaderboard.standings(each, track.ranked_by)) for track, each in with_rows]
    if len({board.track.label for board in boards}) < len(boards):
        raise MadeError("Two of these tracks have one name. Write a leaderboard for each, or rename a track's folder.")
    drawn = {name: chart for board in boards for name, chart in board.charts.items()}
    scripts = (PLOTLY, "charts.js", TEMPLATE.with_suffix(".js"))
    words = WORDS + ["May recall"] * any(board.standings["element_names"].any() for board in boards)
    files = {
        "index.html": render(TEMPLATE, scripts, introduction=INTRODUCTION, boards=boards, charts=drawn, words=words),
        "leaderboard.md": _markdown(boards, words),
    }
    csvs = {f"{board.track.label}.csv": as_csv(leaderboard.as_stored(board.episodes)) for board in boards}
    return write_files(Path(out), {name: text.encode() for name, text in files.items()} | csvs)


def _verified_entries(
    folder: Path | str, oracle: object, weights: Path | str | None, reproduce: bool, code: Path | str | None
) -> dict[str, pd.DataFrame]:
    results = load_results(folder)
    if others := sorted({each.key["policy"] for each in results.scored} - results.track_departures.keys()):
        raise MadeError(f"In {folder}, {others[0]} was not run on a track. Start it with `made run frontier-v2`.")
    if problems := verify(folder, oracle=oracle, weights=weights):
        raise MadeError(f"{folder} is not verified: {problems[0]} `made verify` lists all {len(problems)} problem(s).")
    table = leaderboard.entries(results.episodes, results.finished).round(DECIMALS)
    table["reproduced"] = reproduce
    labels = {each.record.path: each.key["policy"] for each in results.scored}  # those of a grid are not the records'
    for played, reason in not_reproduced(folder, oracle, weights, code) if reproduce else ():
        policy = labels[played[0].path]
        table.loc[table["policy"] == policy, "reproduced"] = False
        notice(f"{policy} is listed as self-reported: {reason}.")
    table = table.sort_values(["policy", "system", "episode"])
    return dict(list(table.groupby(table["policy"].map(lambda policy: results.track_departures[policy][0]))))


def _markdown(boards: Sequence[Board], words: Sequence[str]) -> str:
    parts = ["# Leaderboard\n", f"{INTRODUCTION} [Tracks](tracks.md) has the rules, and says how to enter.\n"]
    for board in boards:
        tables = board.tables
        parts += [f"## {board.track.label}\n", f"{board.task}\n"]
        parts += [as_markdown(tables[name], []) for name in ("standings", "entries")]
    terms = [f"- **{word}**: {TERMS[word]}" for word in [*words, "Brackets"]]
    return "\n".join([*parts, "## The columns\n", *terms, "", "`made leaderboard` adds curves and scores by system.\n"])
