"""`made report`"""

from argparse import Namespace
from pathlib import Path

from made.analysis import load_results
from made.analysis.report import summary_text, write_report


def main(arguments: Namespace) -> int:
    results = load_results(*arguments.folders, baseline=arguments.baseline, convention=arguments.convention)
    print(summary_text(results))
    folder = Path(arguments.out or Path(arguments.folders[0], "report")).expanduser()
    files = write_report(results, folder, with_diversity=True)
    print(f"Wrote {', '.join(file.name for file in files)} in {folder}.")
    return 0
