"""`made report`"""

from argparse import Namespace
from pathlib import Path

from made._utils import existing_path, require_writable
from made.report.files import PAGE_FILE, parse_formats, write_report
from made.report.results import load_results
from made.report.text import summary_text


def main(arguments: Namespace) -> int:
    formats = parse_formats(arguments.export.split(","))
    folder = Path(arguments.out or Path(existing_path(arguments.folders[0], "results folder"), "report")).expanduser()
    require_writable(folder)
    keys = ("baseline", "convention", "tolerance", "identity", "library", "budget")
    options = {key: getattr(arguments, key) for key in keys}
    results = load_results(*arguments.folders, **options)
    print(summary_text(results))
    files = write_report(results, folder, formats)
    print(f"Open {folder / PAGE_FILE}. {len(files) - 1:,} more files are beside it.")
    return 0
