"""The columns that a model takes, and the matching of the caller's columns with them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Ints
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require
from shapcheck.tables.arrow import as_pandas, is_arrow
from shapcheck.tables.containers import as_array, is_frame, is_sparse


@dataclass(frozen=True)
class Schema:
    """Without `names`, columns go by position. `model_class` names the model in messages."""

    width: int
    names: tuple[str, ...] | None
    model_class: str

    def aligned(self, rows: Any) -> Any:
        """A DataFrame in the model's column order, a canonical CSR matrix, or an array."""
        rows = as_pandas(rows)
        if is_sparse(rows):
            rows = require("scipy.sparse", "A sparse matrix").csr_matrix(rows, copy=True)
            rows.sum_duplicates()
        elif not is_frame(rows):
            rows = as_array(rows)
        elif self.names is not None:
            rows = rows.iloc[:, self._positions(rows.columns, self.names)]
        if rows.ndim != 2 or rows.shape[1] != self.width or not rows.shape[0]:
            raise UsageError(
                f"The rows have shape {rows.shape}, and this {self.model_class} takes {self.width} "
                f"features. Pass at least one row, in the shape (rows, {self.width})."
            )
        return rows

    def as_table(self, name: str, rows: Any) -> Any:
        """A DataFrame, a CSR matrix or an array. It is not copied, unless it has another form."""
        if is_frame(rows) or is_arrow(rows):
            return as_pandas(rows)
        if is_sparse(rows):
            return rows.tocsr()
        try:
            return self.aligned(rows)
        except ValueError as error:
            raise UsageError(f"Cannot use {name}. {error}") from None

    def tables(self, X: Any, background: Any) -> tuple[Any, Any]:
        """Both as tables, once their columns are seen to match. The background can be None."""
        X = self.as_table("X", X)
        if background is not None:
            background = self.as_table("background", background)
            self.check_background(X, background)
        return X, background

    def places(self, name: str, rows: Any) -> Ints:
        """For each of the caller's columns, its place among the model's features."""
        if not is_frame(rows) or self.names is None:
            return np.arange(rows.shape[-1])
        taken = self._positions(rows.columns, self.names)
        if extra := rows.columns.delete(taken).tolist():
            raise UsageError(
                f"{name} has columns that the model does not take: {extra}. Drop them."
            )
        return np.argsort(taken)

    def check_background(self, X: Any, background: Any) -> None:
        """Refuse a background whose columns cannot be matched with those of X for certain."""
        tables = {"X": X, "background": background}
        is_moved = any((np.diff(self.places(*each)) < 0).any() for each in tables.items())
        if is_moved and is_frame(X) != is_frame(background):
            raise UsageError(
                "One of X and background is a DataFrame in another column order than the model's, "
                "and the other has no column names, so its order is ambiguous. Pass two "
                "DataFrames, or put both in the order that the model was fitted on."
            )
        by_position = self.names is None and is_frame(X) and is_frame(background)
        if by_position and not X.columns.equals(background.columns):
            raise UsageError(
                "X and background have different columns, and the model has no names to match them "
                "by. Give both the same columns, in the order that the model was fitted on."
            )

    def _positions(self, columns: Any, names: tuple[str, ...]) -> list[int]:
        spelled = [_spelling(column, self.model_class) for column in columns]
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
            raise UsageError(
                f"Several columns match the feature {repeated[0]!r}. Keep one of them."
            )
        return [places[name][0] for name in names]


def _spelling(column: object, model_class: str) -> str:
    """A column's name as the library stores it."""
    if model_class.startswith("xgboost.") and isinstance(column, tuple):
        return " ".join(map(str, column))
    return str(column).replace(" ", "_") if model_class.startswith("lightgbm.") else str(column)
