"""`made run`"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from made import records
from made._utils import as_text, notice, text_table
from made.runner import plan
from made.runner.settings import Sweep, compose_all
from made.runner.sweep import check, run

FAILURES_SHOWN = 10


def main(arguments: Namespace) -> int:
    words = list(arguments.words)
    out, sweeps = compose_all(words.pop(0) if words and "=" not in words[0] else None, words)
    checked = [check(sweep, will_play=not arguments.dry_run) for sweep in sweeps]
    if arguments.dry_run:
        print(_listing(sweeps), end="")
        return 0
    failures = run(out, checked)
    try:
        if records.run_folders(out) or not failures:
            _summarise(out)
    finally:  # a fault in the summary must not hide these
        if failures:
            shown = [f"  {episode}: {reason}" for episode, reason in list(failures.items())[:FAILURES_SHOWN]]
            notice("\n".join([f"{len(failures)} episode(s) failed. The same command tries them again.", *shown]))
    return int(bool(failures))


def _summarise(out: Path) -> None:
    from made.report.results import load_results
    from made.report.text import summary_text, write_summary

    write_summary(results := load_results(out), out / "report")
    print(f"\n{summary_text(results)}\nThe table and the curves are in {out / 'report'}; `made report` adds the page.")


def _listing(sweeps: Sequence[Sweep]) -> str:
    table = text_table(["Folder", "Policy", "System", "Episode", "On record"], text_columns=3)
    left = 0
    for sweep in sweeps:
        planned = plan.episodes_of(sweep)
        for each in plan.episode_progress(sweep.out, planned, sweep.budget)[: len(planned)]:
            table.add_row(str(sweep.out), each.policy, each.system, str(each.episode), f"{each.queries}/{each.budget}")
            left += each.budget - each.queries
    return as_text(table, f"{table.row_count:,} episode(s), with {left:,} queries to go. Nothing was run.")
