"""What can be done with rows in any container: an array, a DataFrame or a sparse matrix."""

from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.errors import UsageError


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "iloc") and hasattr(rows, "columns")


def is_sparse(rows: Any) -> bool:
    return hasattr(rows, "tocsr")


def take(rows: Any, part: slice | Ints) -> Any:
    return rows.iloc[part] if is_frame(rows) else rows[part]


def dense(rows: Any) -> Floats:
    return np.asarray(rows.toarray() if is_sparse(rows) else rows, dtype=np.float64)


def as_array(rows: Any) -> Any:
    """An array, or a list of rows, as an array that every library reads alike."""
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
