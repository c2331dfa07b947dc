"""What every page shares. Jinja escapes each word from a record, and the scripts set none as markup."""

import base64
import gzip
import hashlib
import json
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from ase.data import atomic_numbers, covalent_radii
from ase.data.colors import jmol_colors
from matplotlib.colors import to_hex

import made
from made.crystals import Crystal, elements
from made.report import charts
from made.report.tables import LATEX_ESCAPES, LATEX_ROOM, LATEX_START, LATEX_WIDTHS

ASSETS = Path(__file__).parents[1] / "assets"
PLOTLY = "plotly"
VIEWER = ("vendor/3Dmol-2.5.5.min.js", "viewer.js")
MAX_POINTS = 1_000  # of one policy and kind in a scatter plot

_LATEX = [LATEX_ESCAPES, LATEX_WIDTHS, LATEX_ROOM, LATEX_START]
_TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, trim_blocks=True)


def render(template: Path | str, scripts: Sequence[Path | str] = (), notes: Sequence[str] = (), **values: Any) -> str:
    """Fill in a page. The template and each script is an absolute path, or a name in `assets/`.

    `notes` go with every table and figure that is downloaded from the page.
    """
    texts = [_script(name) for name in ("tables.js", *scripts)]
    hashes = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in texts)
    return _TEMPLATES.from_string((ASSETS / template).read_text(encoding="utf-8")).render(
        scripts=texts,
        allowed_scripts=" ".join(f"'sha256-{each}'" for each in hashes),
        shared={"latex": _LATEX, "notes": notes, "elements": _ELEMENTS},
        licence=(ASSETS / "scripts/vendor/3Dmol-LICENSE.txt").read_text(encoding="utf-8")
        if VIEWER[0] in scripts
        else "",
        glossary=TERMS,
        version=made.__version__,
        **values,
    )


def packed(data: object) -> str:
    """For the page to unpack only when it is looked at."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=4, mtime=0)).decode()


def chart_json(chart: charts.Chart, styles: charts.Styles) -> dict[str, Any]:
    """For charts.js."""
    policies = []
    for policy, style, table in charts.series(chart, styles):
        if "label" in table and len(table) > MAX_POINTS:
            table = table.sample(frac=1, random_state=0).groupby(table.get("is_open", "policy")).head(MAX_POINTS)
        columns = {name: json_values(table[name]) for name in table if name != "policy"}
        policies.append({"name": policy} | style | columns)
    return chart._asdict() | {"table": policies, "rows": chart.rows}


def json_values(values: Any) -> list[Any]:
    """With null for what is not a number."""
    return json.loads(pd.Series(values).to_json(orient="values", double_precision=6))


def geometry(crystal: Crystal) -> dict[str, Any]:
    fractions = (crystal.fractions.round(5) % 1).round(5)
    return {"species": crystal.symbols, "cell": crystal.cell.round(4).tolist(), "fractions": fractions.tolist()}


def _script(name: Path | str) -> str:
    path = resources.files("plotly") / "package_data/plotly.min.js" if name == PLOTLY else ASSETS / "scripts" / name
    return path.read_text(encoding="utf-8")


_COLOURS = [to_hex(jmol_colors[min(number, len(jmol_colors) - 1)]) for number in range(len(covalent_radii))]
_ELEMENTS = {  # Jmol's colour, the covalent radius in Å, and whether it is a metal
    symbol: (_COLOURS[number], covalent_radii[number], elements.column("is_metal")[number])
    for symbol, number in atomic_numbers.items()
}


TERMS = {  # each is explained where it appears; docs/scoring.md has the full definitions
    "Query": "one structure that a policy submits, and that the oracle (the run's potential or DFT) relaxes.",
    "Episode": "one search of one chemical system, on a fixed budget of queries.",
    "Hull": "the lowest energy of any mixture of the crystals so far, at each composition. A crystal on it is stable.",
    "Discovery": "a converged compound within the tolerance of the hull, that is neither known nor a repeat.",
    "Gap closed": "how far a policy lowered the hull, as a share of the way to the hull of a hidden reference.",
    "Gap area": "the mean of gap closed over the queries, so it rewards closing it early.",
    "Hull gain": "how far a policy's new crystals lowered the hull, averaged over all compositions, in eV/atom.",
    "Recall": "the share of the reference's stable compounds, its targets, that were found.",
    "Missed": "no query of the episode relaxed to this target. Another structure of its formula does not count.",
    "Unseen": "recall among the targets whose formulas the policy's generators were not trained on.",
    "Blind": "the score of the same policy when it is shown no answer.",
    "Loop's worth": "its score less that of its blind twin: what it gained by learning from its answers.",
    "Clearly ahead of": "the best policy that it beats by more than luck, allowing for the number of pairs.",
    "Checked": "a row is reproduced if its code got that score again in a sandbox, where neither the reference nor the "
    "oracle's weights can be read. Otherwise it is self-reported, and only its energies and verdicts were checked.",
    "May recall": "a language model or an outside agent played, and may know the reference's crystals by heart. Hiding "
    "the elements' names makes that harder, but volumes and energies still hint at them.",
    "CPU s": "the policy's own CPU seconds in an episode, scaled to one computer.",
    "mSUN": "discoveries per query. Crystals just above the hull count, so it can be high while the hull stays put.",
    "AUDC": "the area under the curve of discoveries, from 0 to 1. It rewards finding them early.",
    "AF": "the acceleration factor: how many times sooner than the baseline a policy makes the same discoveries.",
    "EF": "the enhancement factor: how many times the baseline's discoveries a policy makes.",
    "Found": "the discoveries of an episode that are still within the tolerance at its end.",
    "New framework": "a discovery that matches no known crystal of its system even with the elements ignored.",
    "New type": "a discovery whose structure type is not among the templates.",
    "Brackets": "the 95% interval of a mean, over systems. It needs three episodes.",
    "Verdict": "whether a difference on the same episodes is more than luck. It is corrected for the number of "
    "pairs of policies and the brackets are not, so they can exclude zero without a verdict.",
    "Corrected p": "the chance of so large a difference between equal policies, allowing for the number of pairs.",
    "Surrogate": "a cheaper potential that a policy may consult. A force call is one geometry put to it.",
    "Statuses": "ok is converged; unconverged hit the step limit; invalid could not be submitted; collapsed and "
    "exploded are not plausible solids; error is the calculator's.",
    "Fallbacks": "queries for which a language model gave no usable reply, so that a default was taken.",
    "Hypervolume": "the room between the property targets and an episode's Pareto front, its best trade-offs.",
    "Pooled hull": "the hull of the known crystals and of every result of every episode on that system.",
}
