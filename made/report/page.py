"""The report as one HTML file that needs no network. Every word from a record is escaped, or set by the DOM as text."""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from ase.data import atomic_numbers, covalent_radii

import made
from made._utils import tracked
from made.metrics.tables import ResultTables
from made.report.episode_view import packed
from made.report.tables import ReportTable
from made.report.text import ratio_notes, setup_lines

ASSETS = Path(__file__).with_name("assets")
SCRIPTS = ("drawing.js", "page.js")

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, undefined=jinja2.StrictUndefined
)


def page(results: ResultTables, tables: Mapping[str, ReportTable], svgs: Mapping[str, bytes]) -> str:
    script = "\n".join((ASSETS / name).read_text(encoding="utf-8") for name in SCRIPTS)
    return _TEMPLATES.get_template("page.html").render(
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        setups=setup_lines(results),
        warnings=results.warnings,
        ratio_notes=ratio_notes(results) if tables else [],
        tables=tables,
        figures={name: base64.b64encode(svg).decode() for name, svg in svgs.items()},
        data=_data(results),
        version=made.__version__,
    )


def plain_page(title: str, introduction: str, tables: Mapping[str, ReportTable]) -> str:
    return _TEMPLATES.get_template("plain.html").render(title=title, introduction=introduction, tables=tables)


def _data(results: ResultTables) -> dict[str, Any]:
    ranks = {policy: rank for rank, policy in enumerate(results.summary["policy"])}
    episodes = sorted(results.scored, key=lambda each: (ranks.get(each.key["policy"], len(ranks)), *each.key.values()))
    numbers = {symbol: atomic_numbers[symbol] for each in episodes for symbol in each.record.known.system}
    return {
        "episodes": [each.key | {"view": packed(each)} for each in tracked("Packing episodes", episodes)],
        "radii": {symbol: covalent_radii[number] for symbol, number in numbers.items()},
    }
