"""`made import`"""

from argparse import Namespace
from pathlib import Path

from made._utils import notice
from made.metrics.importing import import_run


def main(arguments: Namespace) -> int:
    out = Path(arguments.out).expanduser()
    count, problems = import_run(arguments.folder, out, arguments.policy, arguments.budget)
    for problem in problems:
        notice(f"Left out {problem}")
    print(f"Imported {count} episode(s) into {out}. `made report` scores them.")
    return int(bool(problems))
