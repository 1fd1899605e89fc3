"""A model's atlas, and an explainer's output beside the truth."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import as_attribution
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import Explainer
from shapcheck.contract.kinds import CALLABLE, is_tree
from shapcheck.contract.words import number
from shapcheck.games import declared_index
from shapcheck.oracles import Oracle, as_tree_model
from shapcheck.oracles.marginals import midpoints
from shapcheck.patterns import panels
from shapcheck.patterns.decomposition import Decomposition, Model, decompose, one_output, table_of
from shapcheck.patterns.inputs import names_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure

_CELLS = 60
_FEW = 6
_LONGEST_NAME = 7
_LARGEST = 1e300  # matplotlib overflows beyond this.


def atlas(
    model: Model,
    background: Any = None,
    *,
    feature_names: Iterable[object] | None = None,
    title: str | None = None,
) -> Figure:
    """A two-feature model, its coalitions, marginal contributions, interaction and values.

    The axes span the background. A threshold oracle without one is drawn for uniform features.
    """
    game = _on_grid(model, background)
    a, b = names = names_of(background, feature_names, 2)
    if title is None:
        title = f"f = {model.text(names.__getitem__)}" if isinstance(model, Oracle) else ""
    if max(len(a), len(b)) > _LONGEST_NAME:
        a, b, names = "A", "B", (f"A = {a}", f"B = {b}")
    # Far from zero, a scale that is centred on zero would show one colour.
    base = game.v()[0]
    offset = base if abs(base) > 2 * np.ptp(game.table) else 0.0
    unit = f"model output − {base:.6g}" if offset else "model output"
    coalitions = [
        (f"Model: f = v({a}, {b})", game.v(0, 1) - offset),
        ("Neither known: v(∅)", game.v() - offset),
        (f"One known: v({a})", game.v(0) - offset),
        (f"One known: v({b})", game.v(1) - offset),
    ]
    parts = []
    for i, (own, other) in enumerate([(a, b), (b, a)]):
        alone, last = game.marginals(i)
        parts += [
            (f"{own} added first (main effect)\nv({own}) − v(∅)", alone.contribution),
            (f"{own} added last\nv({a}, {b}) − v({other})", last.contribution),
            (f"Their mean: Shapley value\nφ({own})", game.values[:, i]),
        ]
    parts.append((f"Interaction\nφ({a}, {b})", game.interactions[:, 0, 1]))
    figure = panels.new_figure(11.5, 10.5, title)
    top, bottom = panels.strips(figure, 3, 1)
    places = top.subplot_mosaic("abcd;efgk;hijk")
    places["k"].set_box_aspect(1)
    panels.heatmaps([places[key] for key in "abcd"], game.X, coalitions, names, unit)
    panels.heatmaps([places[key] for key in "efghijk"], game.X, parts, names, "contribution")
    panels.dependence(bottom, game.X, game.values, names)
    return figure


def comparison(
    X: Any, expected: Any, actual: Any, *, feature_names: Iterable[object] | None = None
) -> Figure:
    """The true values, an explainer's values and their difference. All three arrays are `(n, 2)`.

    Rows that fill a grid become heatmaps. Others become squares, with numbers if they are few.
    """
    given = {"X": X, "expected": expected, "actual": actual}
    rows, truth, found = arrays = [table_of(part, array) for part, array in given.items()]
    if any(array.shape != (len(rows), 2) for array in arrays):
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise UsageError(f"X, expected and actual must all have one shape (n, 2), not {shapes}.")
    names = names_of(X, feature_names, 2)
    with np.errstate(invalid="ignore", over="ignore"):
        error = found - truth
    figure = panels.new_figure(11, 6.2)
    places = figure.subplots(2, 3)
    shared = panels.diverging(truth, found)
    # Rounding stays pale, so that a right explainer does not look wrong.
    own = panels.diverging(error, at_least=1e-5 * shared.get_clim()[1])
    for i, name in enumerate(names):
        columns = (
            (f"True φ({name})", truth, shared),
            (f"Explainer's φ({name})", found, shared),
            (f"Difference (largest: {np.abs(error[:, i]).max():.3g})", error, own),
        )
        for axes, (heading, heights, scale) in zip(places[i], columns, strict=True):
            panels.label(axes, heading, names)
            _draw(axes, rows, heights[:, i], scale)
    panels.colour_bar(shared, list(places[:, :2].flat), "Shapley value")
    panels.colour_bar(own, list(places[:, 2]), "explainer − truth")
    return figure


def compare(explainer: Explainer, oracle: Oracle) -> Figure:
    """Run an explainer on a grid over a two-feature oracle, and draw its `comparison`."""
    if not isinstance(explainer, Explainer) or not isinstance(oracle, Oracle):
        raise UsageError("compare() takes a function under shapcheck.explainer, then an oracle.")
    if (
        explainer.game == "conditional"
        or declared_index(explainer.index, explainer.order).order > 1
    ):
        raise UsageError(f"{explainer.name} declares another game or order than this plot's.")
    _need_two(oracle.n_features)
    trees = [name for name in explainer.classes if is_tree(name)]
    model: Any = oracle
    if CALLABLE in explainer.classes:
        X = panels.grid_rows(*_axes(oracle, None, cells=20))
    elif trees:
        # A tree equals every oracle on its levels, but not always between them.
        model = as_tree_model(oracle, trees[0])
        X = panels.grid_rows(*map(np.unique, oracle.finite_levels()))
    else:
        raise UsageError(f"{explainer.name} explains neither functions nor trees.")
    background = None
    if explainer.game == "interventional":
        background = oracle.background[: explainer.max_background]
    truth = oracle.values(X, background)
    offered = {"interactions": False, "seed": 0, "budget": 64}
    returned = explainer.run(model=model, X=X.copy(), background=background, **offered)
    return comparison(X, truth, as_attribution(returned, X.shape).values)


def _need_two(count: int) -> None:
    if count != 2:
        raise UsageError(f"This plot shows a model of two features, not {count}.")


def _on_unit_square(oracle: Oracle) -> bool:
    return all(levels is None or levels == midpoints(len(levels)) for levels in oracle.levels)


def _axes(model: Model, background: Any, cells: int) -> Floats:
    """For each feature, the midpoints of equal cells over its range."""
    centres = np.array(midpoints(cells))
    if background is None and isinstance(model, Oracle):
        _need_two(model.n_features)
        if _on_unit_square(model):
            return np.array([centres, centres])
        background = model.background
    if background is None:
        raise UsageError("A function needs a background: the rows to average over.")
    rows = table_of("background", background)
    _need_two(rows.shape[1])
    known = [column[np.isfinite(column)] for column in rows.T]
    if not all(len(column) and np.ptp(column) for column in known):
        raise UsageError("The background sets the axes, so both of its features must vary.")
    return np.array([column.min() + np.ptp(column) * centres for column in known])


def _on_grid(model: Model, background: Any) -> Decomposition:
    first, second = _axes(model, background, _CELLS)
    if background is None and isinstance(model, Oracle) and _on_unit_square(model):
        model = model.uniform()
        # Off the first axis's centres, no row falls on a sum's threshold, where rounding decides.
        second = second + 1e-9
    # v(i) depends on one feature, so the grid's diagonal gives it for the whole grid.
    diagonal = decompose(model, np.column_stack([first, second]), background)
    X = panels.grid_rows(first, second)
    singles = panels.grid_rows(diagonal.v(0), diagonal.v(1))
    table = np.column_stack([np.resize(diagonal.v(), len(X)), singles, one_output(model)(X)])
    return Decomposition(X, table)


def _draw(axes: Axes, X: Floats, heights: Floats, scale: ScalarMappable) -> None:
    counts = [len(np.unique(column)) for column in X.T]
    filled = len(np.unique(X, axis=0)) == len(X) == counts[0] * counts[1]
    few = max(counts) <= _FEW
    if filled and not few and min(counts) > 1 and np.abs(X).max() < _LARGEST:
        panels.heatmap(axes, X, heights, scale)
        return
    x, y = (_positions(axis, X[:, j]) for j, axis in enumerate((axes.xaxis, axes.yaxis)))
    colours = scale.to_rgba(np.ma.masked_invalid(heights))
    axes.scatter(x, y, 650 if few else 25, colours, marker="s", edgecolors="0.4", linewidths=0.5)
    if few:
        axes.set(xlim=(-0.6, counts[0] - 0.4), ylim=(-0.6, counts[1] - 0.4))
        for at, height in dict(zip(zip(x, y, strict=True), heights, strict=True)).items():
            panels.write(axes, at, height, scale)


def _positions(axis: Any, column: Floats) -> Floats:
    """Where the values go. A few get equal steps, so that near-ties, NaN and infinity show."""
    levels, index = np.unique(column, return_inverse=True)
    if len(levels) > _FEW and np.abs(column).max() < _LARGEST:
        return column
    shown = np.unique(np.linspace(0, len(levels) - 1, _FEW).round().astype(int))
    texts = [f"{level:.4g}" for level in levels[shown]]
    if len(set(texts)) < len(texts):
        texts = [number(level) for level in levels[shown]]
    crowded = axis.axis_name == "x" and len("".join(texts)) > 24
    axis.set_ticks(shown, texts, **({"rotation": 30, "ha": "right"} if crowded else {}))
    return index.astype(np.float64)
