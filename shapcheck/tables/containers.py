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


def contents(rows: Any) -> object:
    """All that a caller would notice a change of. The order of sparse entries is no part of it."""
    if is_sparse(rows):
        entries = rows.tocoo(copy=True)
        entries.sum_duplicates()
        return rows.shape, contents(entries.data), contents(entries.col), contents(entries.row)
    if is_frame(rows):
        columns = ((name, str(c.dtype), contents(c.to_numpy())) for name, c in rows.items())
        return contents(rows.index.to_numpy()), tuple(columns)
    if isinstance(rows, np.ndarray):
        return (
            rows.shape,
            rows.dtype,
            repr(rows.tolist()) if rows.dtype == object else rows.tobytes(),
        )
    return repr(rows)


def container_traits(rows: Any) -> set[str]:
    """The names by which an explainer can decline the container of these rows."""
    dtypes = list(rows.dtypes) if is_frame(rows) else [rows.dtype]
    found = {
        "dataframe": is_frame(rows),
        "nullable": any(d.name.startswith(("Int", "UInt", "Float", "boolean")) for d in dtypes),
        "sparse": is_sparse(rows),
        "integer": not is_frame(rows) and rows.dtype.kind in "iu",
        "float32": any(dtype.name.lower() == "float32" for dtype in dtypes),
    }
    return {trait for trait, has in found.items() if has}


def as_float32(rows: Any) -> Any:
    """The rows with their float64 columns narrowed."""
    with np.errstate(over="ignore"):
        if is_frame(rows):
            return rows.astype({n: np.float32 for n, t in rows.dtypes.items() if t == np.float64})
        return rows.astype(np.float32) if rows.dtype == np.float64 else rows


def dense(rows: Any) -> Floats:
    return np.asarray(rows.toarray() if is_sparse(rows) else rows, dtype=np.float64)


def as_array(rows: Any) -> Any:
    """An array, or a list of rows, as an array that every library reads alike."""
    if hasattr(rows, "columns") or hasattr(rows, "num_row"):
        raise UsageError(
            f"Rows cannot be a {type(rows).__module__}.{type(rows).__name__}. "
            "Pass a NumPy array, a pandas, polars or Arrow table, or a SciPy sparse matrix."
        )
    if np.ma.is_masked(rows):
        raise UsageError("The libraries disagree on masked rows. Pass rows.filled(numpy.nan).")
    array = np.asarray(rows.detach().cpu().numpy() if hasattr(rows, "detach") else rows)
    if array.dtype.kind in "cmM":
        raise UsageError(f"The rows have dtype {array.dtype}. Pass real numbers.")
    if array.dtype.kind == "U" and not isinstance(rows, np.ndarray):
        return np.asarray(rows, dtype=object)  # Numbers beside labels stay numbers.
    return array.astype(array.dtype.newbyteorder("="), copy=False)
