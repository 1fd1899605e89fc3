"""For each feature, ordinary values: those that no sound reading of the model can misroute."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.tables.cells import Cells, built, cells_of, dtype_of, held, is_missing, storage_of
from shapcheck.trees.ensemble import LEAF
from shapcheck.trees.model import TreeModel

_MOST = 512
# The middle of an interval must be this many float32 steps from its ends.
_CLEARANCE = 4
# LightGBM splits at ±1e-35 for zero, and at 1e300 for missing values.
_TINY, _HUGE = 1e-30, 1e30


@dataclass(frozen=True, eq=False)
class Column:
    """`ordinary` has cells as the user writes them, and `codes` what the splits see of them.

    Attributes:
        seen: The cells of a categorical column in the user's rows, from the rarest.
    """

    dtype: Any
    is_categorical: bool
    ordinary: list[Any]
    codes: Floats
    seen: list[Any]


def columns_of(read: TreeModel, X: Any) -> list[Column]:
    """`X` is a sample of the user's rows."""
    trees, cells = read.ensemble.trees, cells_of(X)
    features = np.concatenate([np.full(1, LEAF), *(tree.feature for tree in trees)])
    cuts = np.concatenate([np.zeros(1), *(tree.threshold for tree in trees)])
    drafts = []
    for j, given in enumerate(cells.T):
        dtype = dtype_of(X, j)
        present = [cell for cell in given if not is_missing(cell)]
        if is_categorical := j in read.categories or dtype.name == "category":
            seen = sorted(dict.fromkeys(present), key=present.count)
            ordinary = _known(read.categories.get(j, ()), seen, dtype)[:_MOST]
        else:
            seen, ordinary = [], _between(cuts[features == j], dtype)
        drafts.append((dtype, is_categorical, ordinary or present[:1] or [given[0]], seen))
    height = max(len(draft[2]) for draft in drafts)
    table = np.column_stack([np.resize(np.array(d[2], dtype=object), height) for d in drafts])
    codes = read.ensemble.rounded(read.encode(built(table, X)))
    return [
        Column(dtype, is_categorical, ordinary, codes[: len(ordinary), j], seen)
        for j, (dtype, is_categorical, ordinary, seen) in enumerate(drafts)
    ]


def _known(labels: tuple[Any, ...], seen: list[Any], dtype: Any) -> list[Any]:
    """The training categories that the column holds, with the common ones first."""
    if dtype.name == "category":
        # A model that stores only codes does not say which labels it knows.
        others = [label for label in labels if label in dtype.categories]
    else:
        others = held(labels, dtype) if dtype.kind in "biuf" else list(labels)
    common = [cell for cell in reversed(seen) if cell in labels] or seen[::-1]
    return list(dict.fromkeys(common + others))


def _between(thresholds: Floats, dtype: Any) -> list[Any]:
    """A number in each interval between thresholds, and one beyond each end. None is zero."""
    cuts = np.unique(np.append(thresholds[np.abs(thresholds) < _HUGE], 0.0))
    cuts = cuts[(np.abs(cuts) > _TINY) | (cuts == 0)]
    reach = max(np.abs(cuts).max() / 8, 1.0)
    edges = np.concatenate([[cuts[0] - 2 * reach], cuts, [cuts[-1] + 2 * reach]])
    middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    wide = widths > 2 * _CLEARANCE * np.spacing(np.abs(middles).astype(np.float32))
    # Short binary fractions are exact in float32, and easy to read.
    steps = 2 ** np.floor(np.log2(widths[wide] / 4))
    middles = np.round(middles[wide] / steps) * steps
    if storage_of(dtype).kind != "f":
        # Whole numbers cannot keep clear of whole thresholds.
        middles = np.unique([np.floor(middles), np.ceil(middles), np.zeros_like(middles)])
    else:
        with np.errstate(over="ignore"):
            middles = middles.astype(np.float32).astype(storage_of(dtype))
    usable = held(middles[np.isfinite(middles)], dtype)
    return usable[:: -(-len(usable) // _MOST) or 1]


def nearest(columns: list[Column], read: TreeModel, rows: Any) -> Any:
    """For each cell, the place of the ordinary value that is most like it."""
    encoded = read.encode(rows)
    places = np.empty(encoded.shape, dtype=np.int64)
    for j, column in enumerate(columns):
        middle = 0 if column.is_categorical else len(column.codes) // 2
        with np.errstate(invalid="ignore"):
            found = np.abs(encoded[:, j, None] - column.codes).argmin(axis=1)
        places[:, j] = np.where(np.isfinite(encoded[:, j]), found, middle)
    return places


def ordinary_cells(columns: list[Column], places: Any) -> Cells:
    cells = np.empty(places.shape, dtype=object)
    for j, column in enumerate(columns):
        cells[:, j] = [column.ordinary[place] for place in places[:, j]]
    return cells
