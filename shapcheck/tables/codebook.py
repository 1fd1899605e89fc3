"""Rows of any cells as a float64 matrix, and back, so that their columns can be mixed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.extras import require
from shapcheck.tables.containers import dense, is_frame, is_sparse

# Beyond this, float64 cannot hold every whole number.
_WHOLE = 2**53


class Codebook:
    """A number stands for itself, and any other cell for its place among those seen in its column.

    Rows come back in the container of the first table, with dtypes that hold the cells of all.
    """

    def __init__(self, tables: Sequence[Any]) -> None:
        first = tables[0]
        self._columns = first.columns if is_frame(first) else None
        self._sparse = type(first) if is_sparse(first) else None
        tables = [self._alike(table) for table in tables]
        if self._columns is None:
            self._dtypes = [np.result_type(*(table.dtype for table in tables))] * first.shape[1]
            is_number = _is_number(self._dtypes[0], [t.data if is_sparse(t) else t for t in tables])
            labelled = [] if is_number else list(range(first.shape[1]))
        else:
            columns = [[table.iloc[:, j] for table in tables] for j in range(first.shape[1])]
            self._dtypes = list(map(_common_dtype, columns))
            labelled = [j for j, t in enumerate(self._dtypes) if not _is_number(t, columns[j])]
        self._seen: dict[int, dict[Any, tuple[int, Any]]] = {j: {} for j in labelled}

    def encode(self, rows: Any) -> Floats:
        rows = self._alike(rows)
        if self._columns is None and not self._seen:
            return dense(rows)
        rows = rows.toarray() if is_sparse(rows) else rows
        matrix = np.empty(rows.shape)
        for j in range(rows.shape[1]):
            column = rows[:, j] if self._columns is None else rows.iloc[:, j]
            if (seen := self._seen.get(j)) is None:
                matrix[:, j] = column.to_numpy(np.float64, na_value=np.nan)
            else:
                matrix[:, j] = [seen.setdefault(_key(c), (len(seen), c))[0] for c in column]
        return matrix

    def decode(self, matrix: Floats) -> Any:
        """The rows. They may share memory with the matrix."""
        if self._columns is not None:
            columns = {j: self._series(j, codes) for j, codes in enumerate(matrix.T)}
            frame = require("pandas", "A DataFrame").DataFrame(columns, copy=False)
            return frame.set_axis(self._columns, axis=1)
        if self._seen:
            cells = [self._labels(j)[codes.astype(np.int64)] for j, codes in enumerate(matrix.T)]
            matrix = np.column_stack(cells)
        rows = matrix.astype(self._dtypes[0], copy=False)
        return rows if self._sparse is None else self._sparse(rows)

    def _series(self, j: int, codes: Floats) -> Any:
        series, dtype = require("pandas", "A DataFrame").Series, self._dtypes[j]
        if j not in self._seen:
            return series(codes.astype(dtype), copy=False)
        labels = series(self._labels(j), dtype=object).astype(dtype)
        return labels.take(codes.astype(np.int64)).reset_index(drop=True)

    def _labels(self, j: int) -> Any:
        return np.fromiter((cell for _, cell in self._seen[j].values()), dtype=object)

    def _alike(self, rows: Any) -> Any:
        if self._columns is None:
            return rows.to_numpy() if is_frame(rows) else rows
        if is_frame(rows):
            return rows
        cells = rows.toarray() if is_sparse(rows) else rows
        return require("pandas", "A DataFrame").DataFrame(cells).infer_objects()


def _key(cell: Any) -> Any:
    """Encoders tell None from NaN, and 1 from True. Each NaN differs from itself."""
    is_nan = isinstance(cell, float | np.floating) and cell != cell
    return type(cell), None if is_nan else cell


def _is_number(dtype: Any, parts: Sequence[Any]) -> bool:
    """Whether float64 holds every cell exactly."""
    if not isinstance(dtype, np.dtype) or dtype.kind not in "biuf":
        return False
    return dtype.kind in "bf" or all(((p < _WHOLE) & (p > -_WHOLE)).all() for p in parts)


def _common_dtype(columns: Sequence[Any]) -> Any:
    pandas, first = require("pandas", "A DataFrame"), columns[0].dtype
    if first.name != "category":
        return pandas.concat([column.iloc[:1] for column in columns]).dtype
    # The first table's labels keep their codes.
    labels = first.categories
    for column in columns[1:]:
        labels = labels.union(column.dropna().unique().tolist(), sort=False)
    return first if len(labels) == len(first.categories) else type(first)(labels, first.ordered)
