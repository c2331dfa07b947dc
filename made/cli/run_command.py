"""`made run`"""

from argparse import Namespace

from made.analysis import load_results
from made.analysis.report import summary_text, write_report
from made.progress import notice
from made.runs.config import compose
from made.runs.sweep import run

FAILURES_SHOWN = 10


def main(arguments: Namespace) -> int:
    words = list(arguments.words)
    sweep = compose(words.pop(0) if words and "=" not in words[0] else None, words)
    failures = run(sweep)
    results = load_results(sweep.out)
    write_report(results, sweep.out / "report", with_diversity=False)
    print(f"\n{summary_text(results)}\nThe table and the curves are in {sweep.out / 'report'}.")
    if failures:
        shown = [f"  {episode}: {reason}" for episode, reason in list(failures.items())[:FAILURES_SHOWN]]
        notice("\n".join([f"{len(failures)} episode(s) failed. The same command tries them again.", *shown]))
    return int(bool(failures))
