"""Tables as plain text and as CSV. Users' words stay words in both."""

import io
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    import pandas as pd


def text_table(headings: Sequence[str], rows: Iterable[Sequence[str]] = (), text_columns: int = 1) -> Table:
    table = Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns[text_columns:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*row)
    return table


def as_text(*parts: Table | str) -> str:
    text = io.StringIO()
    console = Console(file=text, width=1000, markup=False, emoji=False, highlight=False, color_system=None)
    console.print(*parts, sep="\n")
    return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines())


def as_csv(table: "pd.DataFrame") -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    words = {name: table[name].map(inert) for name in table.select_dtypes(exclude=["number", "bool"])}
    return table.assign(**words).rename(columns=inert).to_csv(index=False, lineterminator="\n").encode()
