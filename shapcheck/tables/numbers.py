"""Rows of any container as a float64 matrix."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.tables.containers import is_frame, is_sparse


def numbers(
    rows: Any,
    coded: Mapping[int, Floats] | None = None,
    *,
    absent: float = 0.0,
    float32: bool = False,
) -> Floats:
    """Aligned rows as a new float64 matrix.

    Args:
        coded: Columns to use in place of those in the rows, which may hold labels.
        absent: The value of an entry that a sparse matrix leaves out.
        float32: Whether the library casts the rows straight to float32.
    """
    coded = coded or {}
    matrix = np.full(rows.shape, absent)
    plain = [j for j in range(rows.shape[1]) if j not in coded]
    if is_sparse(rows):
        entries = rows.tocoo()
        matrix[entries.row, entries.col] = _float64(entries.data, float32)
    elif is_frame(rows):
        for j in plain:
            column = rows.iloc[:, j]
            if column.dtype.kind not in "iu" or column.hasnans:
                matrix[:, j] = column.to_numpy(dtype=np.float64, na_value=np.nan)
            else:
                matrix[:, j] = _float64(column.to_numpy(), float32)
    else:
        matrix[:, plain] = _float64(rows[:, plain], float32)
    for j, codes in coded.items():
        matrix[:, j] = codes
    return matrix


def category_columns(rows: Any) -> list[int]:
    """The columns that have pandas' category dtype."""
    dtypes = rows.dtypes if is_frame(rows) else ()
    return [j for j, dtype in enumerate(dtypes) if dtype.name == "category"]


def category_codes(column: Any, labels: Sequence[Any] | None) -> Floats:
    """Each label's place in `labels`, or the column's own codes. Other labels become NaN."""
    if labels is not None:
        column = column.cat.set_categories(labels)
    codes = column.cat.codes.to_numpy()
    return np.asarray(np.where(codes < 0, np.nan, codes), dtype=np.float64)


def _float64(values: Any, float32: bool) -> Any:
    """Rounding a huge integer to float64 first can change the float32 that it then becomes."""
    wide = values.astype(np.float64, copy=False)
    if not float32 or wide is values:
        return wide
    narrow = values.astype(np.float32)
    return np.where(wide.astype(np.float32) == narrow, wide, narrow)
