"""For each feature, ordinary values: those that no sound reading of the model can misroute."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.models import Model
from shapcheck.tables.cells import Cells, built, cells_of, dtype_of, is_missing
from shapcheck.tables.domains import Domain
from shapcheck.trees.ensemble import LEAF

_MOST = 512
# The middle of an interval must be this many float32 steps from its ends.
_CLEARANCE = 4
# LightGBM splits at ±1e-35 for zero, and at 1e300 for missing values.
_TINY, _HUGE = 1e-30, 1e30


@dataclass(frozen=True, eq=False)
class UserColumn:
    """`ordinary` has cells as the user writes them, and `codes` what the splits see of them.

    Attributes:
        seen: The cells of a categorical column in the user's rows, from the rarest.
    """

    domain: Domain
    is_categorical: bool
    ordinary: list[Any]
    codes: Floats
    seen: list[Any]

    @property
    def dtype(self) -> Any:
        return self.domain.dtype


def columns_of(model: Model, X: Any) -> list[UserColumn]:
    """`X` is a sample of the user's rows."""
    assert model.trees is not None
    assert model.origin is not None
    trees, cells, categories = model.trees.trees, cells_of(X), model.origin.categories
    features = np.concatenate([np.full(1, LEAF), *(tree.feature for tree in trees)])
    cuts = np.concatenate([np.zeros(1), *(tree.threshold for tree in trees)])
    drafts = []
    for j, given in enumerate(cells.T):
        dtype = dtype_of(X, j)
        present = [cell for cell in given if not is_missing(cell)]
        if is_categorical := j in categories or dtype.name == "category":
            seen = sorted(dict.fromkeys(present), key=present.count)
            domain = Domain(dtype)
            ordinary = _known(categories.get(j, ()), seen, dtype)[:_MOST]
        else:
            domain = Domain.of(dtype, present)
            seen, ordinary = [], _between(cuts[features == j], domain)
        drafts.append((domain, is_categorical, ordinary or present[:1] or [given[0]], seen))
    height = max(len(draft[2]) for draft in drafts)
    table = np.column_stack([np.resize(np.array(d[2], dtype=object), height) for d in drafts])
    codes = model.trees.rounded(model.encode(built(table, X)))
    return [
        UserColumn(domain, is_categorical, ordinary, codes[: len(ordinary), j], seen)
        for j, (domain, is_categorical, ordinary, seen) in enumerate(drafts)
    ]


def _known(labels: tuple[Any, ...], seen: list[Any], dtype: Any) -> list[Any]:
    """The training categories that the column holds, with the common ones first."""
    if dtype.name == "category":
        # A model that stores only codes does not say which labels it knows.
        others = [label for label in labels if label in dtype.categories]
    else:
        others = Domain(dtype).held(labels) if dtype.kind in "biuf" else list(labels)
    common = [cell for cell in reversed(seen) if cell in labels] or seen[::-1]
    return list(dict.fromkeys(common + others))


def _between(thresholds: Floats, domain: Domain) -> list[Any]:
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
    if domain.decimals == 0:
        # Whole numbers cannot keep clear of whole thresholds.
        middles = np.unique([*domain.neighbours(middles), np.zeros_like(middles)])
    elif domain.decimals:
        middles = np.unique(domain.neighbours(middles))
        distance = np.abs(middles[:, None] - cuts).min(axis=1)
        middles = middles[distance > _CLEARANCE * np.spacing(np.abs(middles).astype(np.float32))]
    else:
        with np.errstate(over="ignore"):
            middles = middles.astype(np.float32).astype(domain.storage)
    usable = domain.held(middles[np.isfinite(middles)])
    return usable[:: -(-len(usable) // _MOST) or 1]


def nearest(columns: list[UserColumn], model: Model, rows: Any) -> Any:
    """For each cell, the place of the ordinary value that is most like it."""
    encoded = model.encode(rows)
    places = np.empty(encoded.shape, dtype=np.int64)
    for j, column in enumerate(columns):
        middle = 0 if column.is_categorical else len(column.codes) // 2
        with np.errstate(invalid="ignore"):
            found = np.abs(encoded[:, j, None] - column.codes).argmin(axis=1)
        places[:, j] = np.where(np.isfinite(encoded[:, j]), found, middle)
    return places


def ordinary_cells(columns: list[UserColumn], places: Any) -> Cells:
    cells = np.empty(places.shape, dtype=object)
    for j, column in enumerate(columns):
        cells[:, j] = [column.ordinary[place] for place in places[:, j]]
    return cells
