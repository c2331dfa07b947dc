"""What `made.load_results` returns: the tables of some runs, with their figures and their page."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from made._utils import notice, tracked
from made.errors import MadeError, unknown_name
from made.io import open_dataset
from made.metrics.loading import load_records, setups_of
from made.metrics.scored import PROTOCOLS, rescored
from made.metrics.tables import ResultTables
from made.models.templates import LibraryIndex

__all__ = ["Results", "load_results"]

DEFAULT_BASELINE = "random"
CONVENTIONS = ("pooled", "paper")


class Results(ResultTables):
    """The scores of one or more runs, as pandas DataFrames. Get one from `made.load_results`.

    Each table is computed on first use. Energies are in eV/atom and times in seconds. Only `queries` and `unfinished`
    include episodes that were cut short.

    Examples:
        >>> results = made.load_results("results/example")
        >>> results.episodes[["policy", "system", "budget"]].values.tolist()
        [['random', 'Sm-Y-Zr', 3], ['surrogate', 'Sm-Y-Zr', 3]]
        >>> results.figure("curves").savefig("curves.pdf")
    """

    def figure(self, name: str = "curves") -> Any:
        """Draw one of the report's figures.

        Args:
            name: `curves`, `acceleration`, `enhancement`, `ranking`, `systems`, `sizes`, `compute`,
                `newness` or `pareto`.

        Returns:
            A matplotlib Figure.
        """
        from made.report.figures import figure  # matplotlib is slow to import, and the tables do not need it

        return figure(self, name)

    def write_report(self, folder: Path | str, export: Sequence[str] = ()) -> list[Path]:
        """Write what `made report` writes: the page, and the tables as CSV.

        Args:
            folder: Where to write. It is made if need be.
            export: More formats: any of `parquet`, `md`, `tex`, `svg`, `pdf`, `cif` and `extxyz`, or `all`.

        Returns:
            The files that were written.
        """
        from made.report.files import write_report

        return write_report(self, Path(folder), export)


def load_results(
    *folders: Path | str,
    baseline: str | None = None,
    convention: str = "pooled",
    tolerance: float | None = None,
    identity: str | None = None,
    library: Path | str | None = None,
) -> Results:
    """Score runs from their records, without calling the oracle.

    Args:
        *folders: The `out` folder of each run.
        baseline: The policy that AF and EF compare with; `random` by default.
        convention: How AF and EF are averaged: `pooled`, or `paper` for the published way.
        tolerance: Score again at this energy above the hull, in eV/atom.
        identity: Judge novelty again on the `relaxed` or the `submitted` structure.
        library: A structure file or folder of the templates that a new structure type is absent from.

    Returns:
        The tables and figures of all the runs together.

    Examples:
        >>> results = made.load_results("results/example", tolerance=0.01)
        >>> sorted(results.summary["policy"])
        ['random', 'surrogate']
    """
    if not folders:
        raise MadeError("Give the `out` folder of at least one run.")
    for kind, value, choices in (("convention", convention, CONVENTIONS), ("identity", identity, PROTOCOLS)):
        if value is not None and value not in choices:
            raise unknown_name(kind, value, choices)
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise MadeError(f"tolerance={tolerance} is not valid: give a number of eV/atom from 0 up.")
    loaded = load_records(folders)
    labels = {record.header.policy for record in loaded}
    setups = setups_of(loaded)
    if baseline is not None and baseline not in labels | {record.header.policy for record in loaded}:
        raise unknown_name("baseline", baseline, labels)
    for setup in setups:
        setup.records = [rescored(record, tolerance, identity) for record in tracked("Scoring", setup.records)]
    templates = LibraryIndex(open_dataset(str(library))) if library else None
    results = Results(setups, baseline or DEFAULT_BASELINE, convention, templates)
    if len(setups) > 1:
        notice(results.warnings[0])
    return results
