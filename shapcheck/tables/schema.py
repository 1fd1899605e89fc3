"""Matches the columns of a table with the features of a model.

In Python, `Schema` matches the columns of a DataFrame by their exact names, as the model's own
library would. People and spreadsheets change the case and blanks of a file's headings, so `matches`
accepts those changes too. Neither guesses: a name that fits two columns is an error.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Ints
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extensions import require
from shapcheck.tables.containers import as_pandas, as_table, is_frame, is_sparse
from shapcheck.tables.views import Tensors


@dataclass(frozen=True)
class Schema:
    """The columns that a model takes.

    Attributes:
        names: The feature names. Without them, columns are matched by position.
        model_class: The name of the model in messages.
        stored_name: Spells a column's name as the model's library stores it.
        view: For rows that are no table, such as images. Each of their cells is then a column.
    """

    width: int
    names: tuple[str, ...] | None
    model_class: str
    stored_name: Callable[[Any], str] = str
    view: Tensors | None = None

    def aligned(self, rows: Any) -> Any:
        """Convert rows to a table in the model's column order, and check their shape."""
        rows = as_table(rows)
        if is_sparse(rows):
            rows = require("scipy.sparse", "A sparse matrix").csr_matrix(rows, copy=True)
            rows.sum_duplicates()
        elif is_frame(rows) and self.names is not None:
            rows = rows.iloc[:, self._positions(rows.columns, self.names)]
        if rows.ndim != 2 or rows.shape[1] != self.width or not rows.shape[0]:
            raise UsageError(
                f"The rows have shape {rows.shape}, and this {self.model_class} takes {self.width} "
                f"features. Pass at least one row, in the shape (rows, {self.width})."
            )
        return rows

    def as_table(self, name: str, rows: Any) -> Any:
        """Convert the argument `name` to a table, and keep the caller's column order."""
        if type(rows).__name__ == "DenseData":
            raise UsageError(
                f"Cannot use {name}, which is a summary of rows, as from shap.kmeans. Pass "
                "background=summary.data and background_weights=summary.weights."
            )
        if self.view and not (isinstance(rows, np.ndarray) and rows.shape[1:] == (self.width,)):
            rows = self.view.flatten(rows, name)
        rows = as_pandas(rows)
        try:
            return as_table(rows) if is_frame(rows) or is_sparse(rows) else self.aligned(rows)
        except ValueError as error:
            raise UsageError(f"Cannot use {name}. {error}") from None

    def tables(self, X: Any, background: Any) -> tuple[Any, Any]:
        """Convert X and any background to tables, and check that their columns match."""
        X = self.as_table("X", X)
        if background is not None:
            background = self.as_table("background", background)
            self.check_background(X, background)
        return X, background

    def places(self, name: str, rows: Any) -> Ints:
        """Return the position among the model's features of each of the caller's columns."""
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
        spelled = [self.stored_name(column) for column in columns]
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


# pandas writes an index with an empty heading, and reads that back as "Unnamed: 0".
_INDEX = re.compile(r"(Unnamed: \d+)?")
# A spreadsheet runs a cell that starts like this as a formula. The pattern also matches a name that
# already starts with an apostrophe, so that escaping can be undone.
_FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r\n])")


def is_index(head: str) -> bool:
    return _INDEX.fullmatch(head) is not None


def escaped(name: str) -> str:
    """Escape a name for a CSV file, so that a spreadsheet shows it as text."""
    return f"'{name}" if _FORMULA.match(name) else name


def folded(name: str) -> str:
    """Normalise what people, spreadsheets and LightGBM change: case, blanks and escapes."""
    name = name.lstrip("'") if _FORMULA.match(name) else name
    return "_".join(unicodedata.normalize("NFC", name).casefold().split())


def matches(table: object, heads: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """Find the column of each name, preferring an exact spelling to a folded one.

    A name without a column is left out. `table` names the table in messages.
    """
    exact = {head: at for at, head in enumerate(heads)}
    if all(escaped(name) in exact for name in names):
        return {name: exact[escaped(name)] for name in names}
    found = {name: exact[name] for name in names if name in exact}
    loose: dict[str, list[int]] = {}
    for at in sorted(set(range(len(heads))) - set(found.values())):
        loose.setdefault(folded(heads[at]), []).append(at)
    rivals: dict[str, str] = {}
    for name in (name for name in names if name not in exact):
        if not (places := loose.get(folded(name))):
            continue
        if len(places) > 1:
            both = " and ".join(repr(heads[at]) for at in places[:2])
            raise UsageError(f"Several columns of {table} match {name!r}: {both}. Keep one.")
        if (rival := rivals.setdefault(folded(name), name)) != name:
            raise UsageError(
                f"The column {heads[places[0]]!r} of {table} can be {rival!r} or {name!r}. "
                "Spell the names as the model does."
            )
        found[name] = places[0]
    return found
