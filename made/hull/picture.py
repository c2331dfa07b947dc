"""A picture of a hull: a phase diagram for two or three elements, distance against formation energy beyond."""

import base64
import html
import io
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

if TYPE_CHECKING:
    from made.hull.hull import Hull

TRIANGLE = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])
SHADING_DIVISIONS = 60
STYLES: dict[str, dict[str, Any]] = {
    "known": {"color": "0.45", "marker": "o", "s": 14},
    "queried": {"color": "tab:orange", "marker": "x", "s": 22},
    "discovered": {"color": "tab:red", "marker": "*", "s": 90},
}


def hull_picture(hull: "Hull", kinds: np.ndarray, title: str) -> np.ndarray:
    """An RGB image. `kinds` labels each entry with a key of STYLES."""
    canvas = FigureCanvasAgg(_figure(hull, kinds, title))
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()


def hull_html(hull: "Hull", kinds: Sequence[str] = ()) -> str:
    """The picture, for a notebook."""
    title = f"{'-'.join(hull.elements)}: {len(hull)} entries, {hull.on_hull.sum()} on the hull"
    _figure(hull, np.array(kinds or ["known"] * len(hull)), title, set(kinds)).savefig(png := io.BytesIO(), dpi=80)
    return f'<img alt="{html.escape(title)}" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'


def _figure(hull: "Hull", kinds: np.ndarray, title: str, in_legend: Collection[str] = tuple(STYLES)) -> Figure:
    figure = Figure(figsize=(6.4, 4.8), dpi=100, layout="constrained")
    axes: Any = figure.add_subplot(title=title)
    draw = {2: _binary, 3: _ternary}.get(len(hull.elements), _higher)
    points = draw(axes, hull, hull.formation_energy(hull.fractions, hull.energies))
    axes.scatter(*points[hull.on_hull].T, s=130, facecolors="none", edgecolors="black", label="on the hull", zorder=2)
    for kind, style in STYLES.items():
        axes.scatter(*points[kinds == kind].T, label=kind if kind in in_legend else None, zorder=3, **style)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def _binary(axes: Any, hull: "Hull", formation: np.ndarray) -> np.ndarray:
    points = np.column_stack([hull.fractions[:, 1], formation])
    axes.plot(*np.unique(points[hull.on_hull], axis=0).T, color="black", linewidth=1)
    axes.set(xlabel=f"Fraction of {hull.elements[1]}", ylabel="Formation energy (eV/atom)")
    return points


def _ternary(axes: Any, hull: "Hull", formation: np.ndarray) -> np.ndarray:
    steps = SHADING_DIVISIONS
    grid = np.array([(a, b, steps - a - b) for a in range(steps + 1) for b in range(steps + 1 - a)]) / steps
    depth = hull.formation_energy(grid, hull.energy_at(grid))
    levels = np.linspace(min(depth.min(), -0.01), 1e-9, 13)
    shading = axes.tricontourf(*(grid @ TRIANGLE).T, depth, levels=levels, cmap="Blues_r", alpha=0.7)
    axes.figure.colorbar(shading, label="Formation energy of the hull (eV/atom)", format="%.3f", shrink=0.8)
    axes.fill(*TRIANGLE.T, fill=False, linewidth=1)
    for symbol, corner in zip(hull.elements, TRIANGLE, strict=True):
        axes.text(*(corner + 0.14 * (corner - TRIANGLE.mean(axis=0))), symbol, ha="center", va="center", size=12)
    axes.set(aspect="equal", xlim=(-0.1, 1.1), ylim=(-0.1, 1.0))
    axes.set_axis_off()
    return hull.fractions @ TRIANGLE


def _higher(axes: Any, hull: "Hull", formation: np.ndarray) -> np.ndarray:
    axes.set(xlabel="Formation energy (eV/atom)", ylabel="Energy above the hull (eV/atom)")
    return np.column_stack([formation, hull.distances])
