"""Moves cells out of the user's container, and builds new rows in a like one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapcheck.contract.extras import require
from shapcheck.contract.words import number
from shapcheck.tables.containers import is_frame, is_sparse

# A matrix of numbers and labels. A missing cell is NaN.
Cells = NDArray[np.object_]


def cells_of(rows: Any) -> Cells:
    if not is_frame(rows):
        return np.array(rows.toarray() if is_sparse(rows) else rows, dtype=object)
    cells = np.array(rows.astype(object), dtype=object)
    cells[rows.isna().to_numpy()] = np.nan
    return cells


def built(cells: Cells, like: Any) -> Any:
    """Rows in the container of `like`, with its dtypes, categories and column names."""
    if not is_frame(like):
        dense = cells.astype(like.dtype)
        return type(like)(dense) if is_sparse(like) else dense
    pandas = require("pandas", "A DataFrame")
    columns = (
        pandas.Series(column, dtype=object).astype(dtype)
        for column, dtype in zip(cells.T, like.dtypes, strict=True)
    )
    return pandas.DataFrame(dict(enumerate(columns))).set_axis(like.columns, axis=1)


def dtype_of(rows: Any, column: int) -> Any:
    return rows.dtypes.iloc[column] if is_frame(rows) else rows.dtype


def is_missing(cell: Any) -> bool:
    return cell is None or bool(cell != cell)


def text_of(cell: Any) -> str:
    """Numbers are exact, since the last digit can decide a split."""
    return number(float(cell)) if isinstance(cell, float | np.floating) else _label(cell)


def _label(cell: Any) -> str:
    return repr(str(cell)) if isinstance(cell, str) else str(cell)
