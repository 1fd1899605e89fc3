"""Reading AND, OR and sum thresholds from values and interactions."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UsageError
from shapcheck.patterns.inputs import Explained, explained
from shapcheck.patterns.rules import Structure
from shapcheck.patterns.surface import Feature, Surface
from shapcheck.patterns.verdict import judge

MIN_ROWS = 20
MAX_ROWS = 5000
# An interaction below this share of the values is what float32 rounding leaves behind.
_ROUNDING = 1e-6


def structure(
    X: Any,
    values: Any,
    interactions: Any,
    pair: Iterable[int | str] = (0, 1),
    *,
    feature_names: Iterable[object] | None = None,
) -> Structure:
    """Read how two features combine, from the output of any explainer in either game.

    A few hundred rows are best. Those with NaN or infinity in the pair's features or attributions
    are left out.

    Args:
        X: The explained rows, `(n, M)`.
        values: Their Shapley values, `(n, M)`.
        interactions: Their interaction values, `(n, M, M)`, with half of a pair in each entry.
        pair: Two features, by index or by name.
        feature_names: Names for the rule. The default is a DataFrame's columns.

    Returns:
        A `Structure`, which prints as its rule, such as "age > 52.5 AND dose < 0.4". Its `relation`
        is "and", "or", "sum", "none" or "unknown". A rule says where the output is higher.

    Raises:
        UsageError: for shapes that do not match, no interactions, or several outputs.
    """
    data = explained(X, values, interactions, feature_names)
    return _read(data, data.pair(pair))


def strongest_pairs(
    X: Any,
    values: Any,
    interactions: Any,
    *,
    top: int = 5,
    feature_names: Iterable[object] | None = None,
) -> list[Structure]:
    """The structure of the `top` pairs with the largest interactions, strongest first."""
    if not isinstance(top, Integral) or top < 1:
        raise UsageError(f"top must be a positive integer, not {top!r}.")
    data = explained(X, values, interactions, feature_names)
    width = len(data.names)
    pairs = [(i, j) for i in range(width) for j in range(i + 1, width)]
    pairs.sort(key=lambda pair: -_size(_whole(data, pair)))
    return [_read(data, pair) for pair in pairs[:top]]


def _read(data: Explained, pair: tuple[int, int]) -> Structure:
    whole = _whole(data, pair)
    blank = Structure("unknown", pair, (data.names[pair[0]], data.names[pair[1]]), _size(whole))
    features = [column for index in pair if (column := data.column(index)) is not None]
    if len(features) < 2:
        if blank.strength <= _ROUNDING * _size(data.values) and data.interactions.any():
            return replace(blank, relation="none", quality=1.0)
        return replace(blank, reason="only numeric features have thresholds")
    rows, X = data.interactions[:, pair], np.column_stack(features)
    with np.errstate(invalid="ignore"):
        effects = data.values[:, pair] - (rows.sum(axis=2) - rows[:, (0, 1), pair])
    usable = np.flatnonzero(np.isfinite(np.column_stack([X, effects, whole])).all(axis=1))
    if len(usable) < MIN_ROWS:
        return replace(blank, reason=f"only {len(usable)} finite rows; {MIN_ROWS} are needed")
    # The order must not matter, and a fixed stride could fall in step with a grid.
    kept = np.random.default_rng(0).permutation(usable)[:MAX_ROWS]
    for name, column in zip(blank.names, X[kept].T, strict=True):
        if not np.ptp(column):
            return replace(blank, reason=f"{name} is constant in these rows")
    values = np.nan_to_num(data.values[kept], posinf=0, neginf=0)
    # In these units no sum of squares overflows or vanishes.
    unit = max(np.abs(values).max(), np.abs(whole[kept]).max()) or 1.0
    first, second = (Feature(X[kept, j], effects[kept, j] / unit) for j in range(2))
    if _size(whole[kept]) > _ROUNDING * _size(values):
        surface = Surface(first, second, whole[kept] / unit)
        return judge(blank, surface, float((values / unit).sum(axis=1).std()))
    alone = np.count_nonzero(rows[kept]) == np.count_nonzero(rows[kept][:, (0, 1), pair])
    if alone and (_zigzags(first) or _zigzags(second)):
        return replace(blank, reason="the interactions are all zero, but the values interact")
    return replace(blank, relation="none", quality=1.0)


def _whole(data: Explained, pair: tuple[int, int]) -> Floats:
    i, j = pair
    with np.errstate(invalid="ignore"):
        return data.interactions[:, i, j] + data.interactions[:, j, i]


def _size(array: Floats) -> float:
    """The root mean square of the finite entries."""
    finite = array[np.isfinite(array)]
    largest = np.abs(finite).max(initial=0)
    return float(largest * np.sqrt(np.mean((finite / largest) ** 2))) if largest else 0.0


def _zigzags(feature: Feature) -> bool:
    """Whether the effect is plainly no function of its feature: it keeps jumping up and down."""
    steps = np.diff(feature.effect[np.argsort(feature.x, kind="stable")])
    signs = np.sign(steps[np.abs(steps) > 0.02 * np.ptp(feature.effect) + _ROUNDING])
    return int(np.count_nonzero(np.diff(signs))) > max(len(steps) / 10, 5)
