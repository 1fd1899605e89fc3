"""The caller's rows: arrays, lists, DataFrames and sparse matrices."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require
from shapcheck.trees.model import TreeModel


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "iloc") and hasattr(rows, "columns")


def is_sparse(rows: Any) -> bool:
    return hasattr(rows, "tocsr")


def aligned(rows: Any, model: TreeModel) -> Any:
    """A DataFrame in the model's column order, a canonical CSR matrix, or an array."""
    if is_sparse(rows):
        rows = require("scipy.sparse", "A sparse matrix").csr_matrix(rows, copy=True)
        rows.sum_duplicates()
    elif not is_frame(rows):
        rows = _array(rows)
    elif model.feature_names is not None:
        rows = rows.iloc[:, _positions(rows.columns, model.feature_names, model.model_class)]
    width = model.ensemble.n_features
    if rows.ndim != 2 or rows.shape[1] != width or not rows.shape[0]:
        raise UsageError(
            f"The rows have shape {rows.shape}, and this {model.model_class} takes {width} "
            f"features. Pass at least one row, in the shape (rows, {width})."
        )
    return rows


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


def bits(words: Any) -> Ints:
    """The members of a set that is stored as 32-bit words, lowest bit first."""
    octets = np.ascontiguousarray(words, dtype="<u4").view(np.uint8)
    return np.flatnonzero(np.unpackbits(octets, bitorder="little"))


def _float64(values: Any, float32: bool) -> Any:
    """Rounding a huge integer to float64 first can change the float32 that it then becomes."""
    wide = values.astype(np.float64, copy=False)
    if not float32 or wide is values:
        return wide
    narrow = values.astype(np.float32)
    return np.where(wide.astype(np.float32) == narrow, wide, narrow)


def _array(rows: Any) -> Any:
    if hasattr(rows, "columns") or hasattr(rows, "num_row"):
        raise UsageError(
            f"Rows cannot be a {type(rows).__module__}.{type(rows).__name__}. "
            "Pass a NumPy array, a pandas DataFrame or a SciPy sparse matrix."
        )
    if np.ma.is_masked(rows):
        raise UsageError("The libraries disagree on masked rows. Pass rows.filled(numpy.nan).")
    array = np.asarray(rows)
    if array.dtype.kind in "cmM":
        raise UsageError(f"The rows have dtype {array.dtype}. Pass real numbers.")
    if array.dtype.kind == "U" and not isinstance(rows, np.ndarray):
        return np.asarray(rows, dtype=object)  # Numbers beside labels stay numbers.
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _positions(columns: Any, names: Sequence[str], model_class: str) -> list[int]:
    spelled = [_spelling(column, model_class) for column in columns]
    if spelled == list(names):
        return list(range(len(names)))
    places: dict[str, list[int]] = {}
    for j, name in enumerate(spelled):
        places.setdefault(name, []).append(j)
    if lacking := [name for name in names if name not in places]:
        raise UsageError(
            f"The rows lack these columns of the model: {', '.join(map(repr, lacking))}. "
            "Add or rename them, or pass an array in the model's column order."
        )
    if repeated := [name for name in names if len(places[name]) > 1]:
        raise UsageError(f"Several columns match the feature {repeated[0]!r}. Keep one of them.")
    return [places[name][0] for name in names]


def _spelling(column: object, model_class: str) -> str:
    """A column's name as the library stores it."""
    if model_class.startswith("xgboost.") and isinstance(column, tuple):
        return " ".join(map(str, column))
    return str(column).replace(" ", "_") if model_class.startswith("lightgbm.") else str(column)
