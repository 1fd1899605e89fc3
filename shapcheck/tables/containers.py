"""Converts the user's rows to one of three forms, and works on rows in those forms.

Rows arrive as pandas, polars or Arrow tables, sparse matrices, tensors, arrays or lists. `as_table`
turns them into a pandas DataFrame, a CSR matrix or a NumPy array, and all other code handles only
those three. They stay apart because libraries predict differently on each: a DataFrame has
categories, and XGBoost reads an absent sparse entry as missing. `restorer` is the way back, for a
function of the user's that expects their own container.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extensions import require


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "iloc") and hasattr(rows, "columns")


def is_sparse(rows: Any) -> bool:
    return hasattr(rows, "tocsr")


def is_arrow(rows: Any) -> bool:
    """Whether the rows are a polars or PyArrow table."""
    return all(hasattr(rows, name) for name in ("to_pandas", "schema", "shape"))


def is_texts(rows: Any) -> bool:
    """Whether the rows are a flat list, array or Series of strings."""
    is_flat = isinstance(rows, list | tuple) or len(getattr(rows, "shape", ())) == 1
    return is_flat and len(rows) > 0 and all(isinstance(each, str) for each in rows)


def as_table(rows: Any) -> Any:
    """Convert rows to a DataFrame, a CSR matrix or an array. Rows in those forms are not copied."""
    rows = as_pandas(rows)
    return rows if is_frame(rows) else rows.tocsr() if is_sparse(rows) else as_array(rows)


def as_pandas(rows: Any) -> Any:
    """Convert a polars or Arrow table or a catboost.Pool to a DataFrame, and nothing else."""
    if hasattr(rows, "get_cat_feature_indices") and hasattr(rows, "get_baseline"):
        return _rows_of_pool(rows)
    if not is_arrow(rows):
        return rows
    for library in ("pandas", "pyarrow"):
        require(library, "A polars or Arrow table")
    return rows.to_pandas()


def _rows_of_pool(pool: Any) -> Any:
    """Take the float32 features out of a catboost.Pool, as an array if it has no names."""
    others = pool.get_cat_feature_indices(), pool.get_text_feature_indices()
    if any(others) or pool.get_embedding_feature_indices() or pool.is_quantized():
        raise UsageError(
            "CatBoost gives back the rows of a Pool only if they are plain numbers, and this one "
            "is quantized or has other features. Pass the table that the Pool was made from."
        )
    if np.size(pool.get_baseline()):
        raise UsageError(
            "This Pool has a baseline. Pass the table that it was made from, and the baseline as "
            "offset."
        )
    rows, names = pool.get_features(), pool.get_feature_names()
    if not all(names) or names == [str(j) for j in range(len(names))]:
        return rows
    return require("pandas", "A Pool with names").DataFrame(rows, columns=names)


def as_array(rows: Any) -> Any:
    """Convert an array, a tensor or a list of rows to an array that every library reads alike."""
    if hasattr(rows, "columns") or hasattr(rows, "num_row"):
        raise UsageError(
            f"Rows cannot be a {type(rows).__module__}.{type(rows).__name__}. "
            "Pass a NumPy array, a pandas, polars or Arrow table, or a SciPy sparse matrix."
        )
    if np.ma.is_masked(rows):
        raise UsageError(
            "The rows are a masked array, which model libraries treat in different ways. Pass "
            "rows.filled(numpy.nan)."
        )
    if str(getattr(rows, "dtype", "")) == "torch.bfloat16":
        rows = rows.float()  # NumPy has no bfloat16, and float32 holds it exactly.
    array = np.asarray(rows.detach().cpu().numpy() if hasattr(rows, "detach") else rows)
    if array.dtype.kind in "cmM":
        raise UsageError(f"The rows have dtype {array.dtype}. Pass real numbers.")
    if array.dtype.kind == "U" and not isinstance(rows, np.ndarray):
        return np.asarray(rows, dtype=object)  # NumPy would turn numbers beside labels into text.
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def restorer(tables: Sequence[Any]) -> Callable[[Any], Any]:
    """Return a function that undoes `as_table`, and gives rows in the container of `tables[0]`.

    Args:
        tables: X and the background, as the user passed them.
    """
    X = tables[0]
    if is_arrow(X):
        return _arrow_restorer(list(filter(is_arrow, tables)))
    if hasattr(X, "new_tensor"):
        return lambda rows: X.new_tensor(rows, requires_grad=X.requires_grad)
    return type(X) if is_sparse(X) else lambda rows: rows


def _arrow_restorer(tables: Sequence[Any]) -> Callable[[Any], Any]:
    """pandas stores both null and NaN as NaN, so each column must use only one of the two."""
    like = tables[0]
    is_polars, arrow = hasattr(like, "to_arrow"), require("pyarrow", "A polars or Arrow table")
    nulls, nans = set[str](), set[str]()
    for table in (each.to_arrow() if hasattr(each, "to_arrow") else each for each in tables):
        for name, column in zip(table.column_names, table.columns, strict=True):
            if arrow.types.is_floating(column.type):
                nulls |= {name} if column.null_count else set()
                nans |= {name} if np.isnan(column.drop_null().to_numpy()).any() else set()
    for name in sorted(nulls & nans):
        raise UsageError(f"The column {name!r} has both nulls and NaN. Use one of them for both.")
    empty = like.head(0) if is_polars else like.schema

    def restored(frame: Any) -> Any:
        columns = {n: arrow.array(c, from_pandas=n not in nans) for n, c in frame.items()}
        if is_polars:
            return type(empty)(arrow.table(columns)).cast(dict(empty.schema))
        return arrow.table({n: c.cast(empty.field(n).type) for n, c in columns.items()})

    return restored


def take(rows: Any, part: slice | Ints) -> Any:
    """Select rows by position."""
    return rows.iloc[part] if is_frame(rows) else rows[part]


def contents(rows: Any) -> object:
    """Take a comparable snapshot of the rows, to detect a call that changes them.

    Sorting the entries of a sparse matrix does not count as a change.
    """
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
    """Return the traits of this container that an explainer can list as `unsupported`."""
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
    """Cast the float64 columns to float32."""
    with np.errstate(over="ignore"):
        if is_frame(rows):
            return rows.astype({n: np.float32 for n, t in rows.dtypes.items() if t == np.float64})
        return rows.astype(np.float32) if rows.dtype == np.float64 else rows


def densified(rows: Any) -> Any:
    """Convert a sparse matrix to an array of its dtype, and return anything else unchanged."""
    return rows.toarray() if is_sparse(rows) else rows


def dense(rows: Any) -> Floats:
    """Convert rows that hold only numbers to a float64 array."""
    return np.asarray(densified(rows), dtype=np.float64)


def numbers(
    rows: Any,
    coded: Mapping[int, Floats] | None = None,
    *,
    absent: float = 0.0,
    float32: bool = False,
) -> Floats:
    """Copy rows into a new float64 matrix, as a tree library does before it predicts.

    Args:
        coded: Category codes by column, to use in place of the labels in the rows.
        absent: The value of an entry that a sparse matrix leaves out.
        float32: Whether the library casts the rows straight to float32.
    """
    coded = coded or {}
    matrix = np.full(rows.shape, absent)
    plain = [j for j in range(rows.shape[1]) if j not in coded]
    if is_sparse(rows):
        entries = rows.tocoo()
        matrix[entries.row, entries.col] = _float64(entries.data, float32)
    elif is_frame(rows) and not other_than_float64(rows):
        matrix[:] = rows.to_numpy()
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


def other_than_float64(frame: Any) -> list[int]:
    """Return the positions of the columns whose dtype is not NumPy's float64."""
    return [j for j, dtype in enumerate(frame.dtypes) if dtype != np.float64]


def category_columns(rows: Any) -> list[int]:
    """Return the positions of the columns that have pandas' category dtype."""
    dtypes = rows.dtypes if is_frame(rows) else ()
    return [j for j, dtype in enumerate(dtypes) if dtype.name == "category"]


def category_codes(column: Any, labels: Sequence[Any] | None) -> Floats:
    """Return each label's position in `labels`, or NaN. With None, use the column's own codes."""
    if labels is not None:
        column = column.cat.set_categories(labels)
    codes = column.cat.codes.to_numpy()
    return np.asarray(np.where(codes < 0, np.nan, codes), dtype=np.float64)


def _float64(values: Any, float32: bool) -> Any:
    """Cast to float64, without the double rounding that changes a huge integer's float32."""
    wide = values.astype(np.float64, copy=False)
    if not float32 or wide is values:
        return wide
    narrow = values.astype(np.float32)
    return np.where(wide.astype(np.float32) == narrow, wide, narrow)
