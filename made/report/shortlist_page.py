"""A shortlist as one HTML file that needs no network. Jinja escapes every word, and scripts set none as markup."""

import base64
import hashlib
from collections.abc import Callable
from typing import Any

import jinja2
import numpy as np
from ase.data import atomic_numbers, covalent_radii
from matplotlib import rc_context
from matplotlib.figure import Figure

import made
from made._utils import tracked
from made.crystals import Crystal, symmetry
from made.report import figures, shortlist_tables
from made.report.page import ASSETS
from made.validation.findings import Finding, Shortlist
from made.validation.phonons import Bands

SCRIPTS = ("drawing.js", "shortlist.js")
TWO_THETA = (5, 80)  # degrees


def page(shortlist: Shortlist, tolerance: float) -> str:
    script = "\n".join((ASSETS / name).read_text(encoding="utf-8") for name in SCRIPTS)
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(ASSETS), autoescape=True)
    return templates.get_template("shortlist.html").render(
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        shortlist=shortlist,
        views=[_view(finding, tolerance) for finding in tracked("Drawing", shortlist.findings)],
        version=made.__version__,
    )


def _view(finding: Finding, tolerance: float) -> dict[str, Any]:
    view = shortlist_tables.row(finding, tolerance)
    if finding.is_relaxed:
        cell = symmetry.symmetrised(finding.phase.crystal, conventional=True)
        view["structure"] = {
            "species": cell.symbols,
            "cell": cell.cell.round(3).tolist(),
            "fractions": (cell.fractions.round(3) % 1).round(3).tolist(),
            "radii": {symbol: covalent_radii[atomic_numbers[symbol]] for symbol in cell.amounts},
        }
        view["powder"] = _svg(_draw_powder, cell)
    if finding.dynamics and finding.dynamics.bands:
        view["bands"] = _svg(_draw_bands, finding.dynamics.bands)
    if finding.lower:
        view["lower"] = _view(finding.lower, tolerance)
    return view


def _svg(draw: Callable[[Any, Any], None], data: object) -> str:
    with rc_context(figures.STYLE):
        figure = Figure(figsize=(3.8, 3.1))
        figure.subplots_adjust(0.16, 0.15, 0.97, 0.97)
        draw(figure.add_subplot(), data)
    return base64.b64encode(figures.rendered(figure, "svg")).decode()


def _draw_bands(axes: Any, bands: Bands) -> None:
    distances = np.array(bands.distances)
    for part in np.split(np.arange(len(distances)), np.flatnonzero(np.diff(distances) == 0) + 1):  # the path has jumps
        axes.plot(distances[part], np.array(bands.frequencies)[part], color=figures.COLOURS[0], linewidth=0.7)
    labels: dict[float, list[str]] = {}
    for tick, label in zip(bands.ticks, bands.labels, strict=True):
        labels.setdefault(tick, []).append("Γ" if label == "G" else label)
    axes.set_xticks(list(labels), ["|".join(names) for names in labels.values()], size=7)
    axes.grid(axis="x", linewidth=0.4)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set(xlim=(0, distances[-1]), ylabel="Frequency (THz)")


def _draw_powder(axes: Any, crystal: Crystal) -> None:
    from pymatgen.analysis.diffraction.xrd import XRDCalculator  # slow to import

    try:
        pattern = XRDCalculator("CuKa").get_pattern(crystal.structure, two_theta_range=TWO_THETA)
        axes.vlines(pattern.x, 0, pattern.y, color=figures.COLOURS[0], linewidth=1)
    except ValueError:  # an element without scattering factors, or no reflection in the range
        axes.text(sum(TWO_THETA) / 2, 50, "No pattern could be simulated.", ha="center")
    axes.set(xlim=TWO_THETA, ylim=(0, 105), xlabel="2θ (°), Cu Kα", ylabel="Intensity")
