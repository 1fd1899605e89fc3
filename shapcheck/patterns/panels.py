"""The parts of a figure. matplotlib is imported on first use, and its settings stay untouched."""

from __future__ import annotations

import io
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure, SubFigure

Maps = Sequence[tuple[str, Floats]]

# Text is shown as it is, even with a dollar sign in a feature's name.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": 10}


def new_figure(width: float, height: float, title: str = "") -> Figure:
    figure: Figure = require("matplotlib.figure", "A plot").Figure(
        figsize=(width, height), layout="constrained"
    )
    # Without this, a notebook shows a figure only once pyplot has drawn one.
    vars(figure)["_repr_png_"] = partial(_png, figure)
    if title:
        figure.suptitle(title, **PLAIN | {"fontsize": 13})
    return figure


def diverging(*arrays: Floats, at_least: float = 0.0) -> ScalarMappable:
    """A colour-blind-safe scale, centred on zero, that spans the finite entries. NaN is grey."""
    from matplotlib import cm, colormaps, colors

    largest = max(at_least, *(np.abs(a[np.isfinite(a)]).max(initial=0) for a in arrays))
    limit = min(largest, 1e300) or 1.0
    palette = colormaps["RdBu_r"].with_extremes(bad="0.5")
    return cm.ScalarMappable(colors.Normalize(-limit, limit), palette)


def label(axes: Axes, title: str, names: Sequence[str]) -> None:
    axes.set_title(title, **PLAIN)
    axes.set_xlabel(names[0], **PLAIN)
    axes.set_ylabel(names[1], **PLAIN)
    axes.tick_params(labelsize=8)


def colour_bar(scale: ScalarMappable, beside: Sequence[Axes], text: str) -> None:
    bar = beside[0].figure.colorbar(
        scale, ax=list(beside), pad=0.02, aspect=14 * len(beside) ** 0.3
    )
    bar.set_label(text, **PLAIN)
    bar.ax.tick_params(labelsize=8)


def heatmap(axes: Axes, X: Floats, heights: Floats, scale: ScalarMappable) -> None:
    """Rows that fill a grid, in any order. A few constant blocks also get their numbers."""
    (xs, column), (ys, row) = (np.unique(x, return_inverse=True) for x in X.T)
    cells = np.empty((len(ys), len(xs)))
    cells[row, column] = heights
    axes.pcolormesh(xs, ys, cells, cmap=scale.cmap, rasterized=True).set_clim(scale.get_clim())
    columns, rows = _blocks(cells.T), _blocks(cells)
    if max(len(columns), len(rows)) <= 2:
        for i, j in ((i, j) for i in rows for j in columns):
            write(axes, (xs[j].mean(), ys[i].mean()), cells[i, j][0, 0], scale)


def write(axes: Axes, at: tuple[float, float], height: float, scale: ScalarMappable) -> None:
    """A number, in a colour that can be read on its own colour."""
    share = abs(height) / scale.get_clim()[1]
    text = "0" if share < 1e-9 else f"{height:.3g}".replace("-", "−")
    ink = "black" if share < 0.6 else "white"
    axes.text(*at, text, color=ink, fontsize=8, ha="center", va="center")


def heatmaps(
    places: Sequence[Axes], X: Floats, maps: Maps, names: Sequence[str], unit: str
) -> None:
    """One heatmap in each place, on a shared scale."""
    scale = diverging(*(heights for _, heights in maps))
    for axes, (heading, heights) in zip(places, maps, strict=True):
        heatmap(axes, X, heights, scale)
        label(axes, heading, names)
    colour_bar(scale, places, unit)


def dependence(strip: SubFigure, X: Floats, values: Floats, names: Sequence[str]) -> None:
    """Each feature's Shapley value against the feature, coloured by the other one."""
    # In a grid's own order, the last rows would hide all the others.
    order = np.random.default_rng(0).permutation(len(X))
    for i, axes in enumerate(strip.subplots(1, 2)):
        axes.axhline(0, color="0.7", linewidth=0.8, zorder=0)
        dots = axes.scatter(X[order, i], values[order, i], 14, X[order, 1 - i], cmap="viridis")
        label(axes, f"Dependence on {names[i]}", (names[i], "Shapley value"))
        colour_bar(dots, [axes], names[1 - i])


def strips(figure: Figure, *heights: float) -> list[SubFigure]:
    """Parts from top to bottom, each with a layout of its own."""
    grid = figure.add_gridspec(len(heights), 1, height_ratios=heights)
    return [figure.add_subfigure(grid[row]) for row in range(len(heights))]


def grid_rows(first: Floats, second: Floats) -> Floats:
    """Every pair of the levels, with the second changing fastest."""
    return np.column_stack([np.repeat(first, len(second)), np.tile(second, len(first))])


def _blocks(cells: Floats) -> list[slice]:
    """The runs of equal rows."""
    noise = 1e-9 * np.abs(cells[np.isfinite(cells)]).max(initial=0)
    same = np.isclose(cells[1:], cells[:-1], rtol=0, atol=noise, equal_nan=True).all(axis=1)
    edges = [0, *(np.flatnonzero(~same) + 1), len(cells)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
