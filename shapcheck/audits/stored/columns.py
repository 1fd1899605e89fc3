"""The columns of a table, whether pandas, polars, Arrow or a file holds them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require
from shapcheck.tables.containers import is_frame


@dataclass(frozen=True, eq=False)
class Column:
    """It is read only when it is asked for, since a table can have many columns that are not.

    Attributes:
        cells: Gives it as a pandas Series.
        numbers: Gives it as an array with NaN for a missing cell, or raises a UsageError.
    """

    head: str
    cells: Callable[[], Any]
    numbers: Callable[[], Any]

    @classmethod
    def of(cls, head: str, cells: Any) -> "Column":
        return cls(head, partial(_series, cells), partial(_numbers, head, cells))

    def numbers_if_any(self) -> Any:
        try:
            return self.numbers()
        except UsageError:
            return None


@dataclass(frozen=True, eq=False)
class StoredTable:
    """`index` is a pandas index with a label for each row."""

    columns: Sequence[Column]
    index: Any = None

    @property
    def heads(self) -> list[str]:
        return [column.head for column in self.columns]


def table_of(given: Any) -> StoredTable | None:
    """The table, if it is one. The named levels of a pandas index count as columns too."""
    if isinstance(given, StoredTable):
        return given
    if hasattr(given, "iloc") and not is_frame(given) and given.index.nlevels > 1:
        given = given.rename(given.name or "value").reset_index()
    if is_frame(given):
        index, columns = given.index, [Column.of(str(h), cells) for h, cells in given.items()]
        named = (name for name in index.names if name is not None and name not in given.columns)
        return StoredTable(
            [*columns, *(Column.of(str(n), index.get_level_values(n)) for n in named)], index
        )
    if hasattr(given, "column_names"):
        return StoredTable(list(map(Column.of, given.column_names, given.columns)))
    if hasattr(given, "get_columns"):
        return StoredTable([Column.of(cells.name, cells) for cells in given.get_columns()])
    return None


def pandas() -> Any:
    return require("pandas", "Matching the rows of stored values")


def _series(cells: Any) -> Any:
    is_pandas = type(cells).__module__.startswith("pandas")
    return pandas().Series(cells.array if is_pandas else np.asarray(cells))


def _numbers(head: str, cells: Any) -> Any:
    array = np.asarray(cells)
    if array.dtype.kind in "biuf":
        return array
    # Databases export decimals, which come as objects.
    if array.dtype.kind == "O" and not any(isinstance(cell, str | bytes) for cell in array):
        try:
            return np.where(pandas().isna(array), np.nan, array).astype(np.float64)
        except (TypeError, ValueError):
            pass
    raise UsageError(f"The column {head!r} of the stored values does not hold numbers.")
