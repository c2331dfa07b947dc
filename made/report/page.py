"""The report as one HTML file that needs no network. Every word from a record is escaped, or set by the DOM as text."""

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from string import Template

from ase.data import atomic_numbers, covalent_radii

import made
from made.analysis import Results
from made.progress import tracked
from made.report.episode_view import packed
from made.report.tables import Table
from made.report.text import ratio_notes, setup_lines

ASSETS = Path(__file__).with_name("assets")
SCRIPTS = ("drawing.js", "page.js")


def page(results: Results, tables: Mapping[str, Table], svgs: Mapping[str, bytes]) -> str:
    script = "\n".join(_asset(name) for name in SCRIPTS)
    parts = {f"{name}_table": _table(table) for name, table in tables.items()}
    parts |= {f"{name}_figure": _image(name, svg) for name, svg in svgs.items()}
    has_objectives = "objectives" in tables
    parts["objectives"] = Template(_asset("objectives.html")).substitute(parts) if has_objectives else ""
    overview = (
        Template(_asset("overview.html")).substitute(parts, ratio_notes=escape(" ".join(ratio_notes(results))))
        if tables
        else ""
    )
    return Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        setups=_paragraphs(setup_lines(results), "setup"),
        warnings=_paragraphs(results.warnings, "warning"),
        overview=overview or "<p>No episode has finished yet.</p>",
        data=_data(results),
        version=made.__version__,
    )


def _data(results: Results) -> str:
    ranks = {policy: rank for rank, policy in enumerate(results.summary["policy"])}
    episodes = sorted(results.scored, key=lambda each: (ranks.get(each.key["policy"], len(ranks)), *each.key.values()))
    numbers = {symbol: atomic_numbers[symbol] for each in episodes for symbol in each.record.known.system}
    data = {
        "episodes": [each.key | {"view": packed(each)} for each in tracked("Packing episodes", episodes)],
        "radii": {symbol: covalent_radii[number] for symbol, number in numbers.items()},
    }
    return json.dumps(data).replace("<", "\\u003c")  # so that no name can close the script element


def _table(table: Table) -> str:
    def cells(tag: str, texts: Iterable[str]) -> Iterable[str]:
        for column, text in enumerate(texts):
            value, bracket, interval = text.partition(" [") if column >= table.text_columns else (text, "", "")
            content = escape(value) + f" <small>[{escape(interval)}</small>" * bool(bracket)
            kind = ' class="number"' * (column >= table.text_columns)
            yield f"<{tag}{kind}>{f'<button>{content}</button>' if tag == 'th' else content}</{tag}>"

    body = "".join(f"<tr>{''.join(cells('td', row))}</tr>" for row in table.rows)
    head = "".join(cells("th", table.headings))
    return (
        f'<div class="scroll"><table class="sortable"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    )


def _image(name: str, svg: bytes) -> str:
    address = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return f'<img src="{address}" alt="The {name} figure" data-name="{name}">'


def _paragraphs(texts: Iterable[str], kind: str) -> str:
    return "".join(f'<p class="{kind}">{escape(text)}</p>' for text in texts)


def _asset(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")
