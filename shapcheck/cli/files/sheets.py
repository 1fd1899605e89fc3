"""The columns of a file, and the parsing of numbers as people write them.

A number may have a decimal point or comma, and grouped thousands. Each column's decimal mark is
worked out from its cells, then from the file's other columns. If a number such as 1,234 can still
be read in two ways, the user is asked. Every float keeps all of its digits.
"""

import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.contract.errors import UsageError
from shapcheck.contract.extensions import require
from shapcheck.tables.schema import is_index

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None")
FLAGS = {"true": "1", "false": "0"}

_SPACERS = " \u00a0\u202f'’"
_GROUPERS = {".": f"[,{_SPACERS}]", ",": f"[.{_SPACERS}]"}
# The pattern of a number with each decimal mark, in a syntax that both Python and Arrow accept.
_NUMBER = {
    mark: (
        rf"(?i)^[+−-]?((([0-9]+|[1-9][0-9]{{0,2}}({grouper}[0-9]{{3}})+)([{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(e[+-]?[0-9]+)?|inf|infinity|nan)$"
    )
    for mark, grouper in _GROUPERS.items()
}


def arrow(part: str = "") -> Any:
    """Import pyarrow, or a part of it such as ".csv"."""
    return require(f"pyarrow{part}", "Reading a table")


def is_number(text: str, marks: str = ".,") -> bool:
    """Whether the text is a number with one of these decimal marks."""
    return any(re.match(_NUMBER[mark], text.strip()) for mark in marks)


def _tidied(column: Any) -> Any:
    """Trim a column of text, and turn true and false into 1 and 0, and missing cells into null."""
    compute, array = arrow(".compute"), arrow().array
    text = compute.utf8_trim_whitespace(column).cast(arrow().string())
    flags = compute.take(
        list(FLAGS.values()), compute.index_in(compute.ascii_lower(text), array(FLAGS.keys()))
    )
    return compute.if_else(compute.is_in(text, array(MISSING)), None, compute.coalesce(flags, text))


def _possible_marks(text: Any) -> str:
    """Return the decimal marks with which every cell is a number. Both fit 12 and 1,234."""
    compute = arrow(".compute")
    matches = {mark: compute.match_substring_regex(text, form) for mark, form in _NUMBER.items()}
    return "".join(m for m, found in matches.items() if compute.all(found, min_count=0).as_py())


def _first_marked(text: Any) -> int:
    """Find the first row that has a point or a comma, or return -1."""
    compute = arrow(".compute")
    return int(compute.index(compute.match_substring_regex(text, "[.,]"), True).as_py())


def _parsed(text: Any, mark: str) -> Any:
    compute = arrow(".compute")
    text = compute.replace_substring_regex(text, _GROUPERS[mark], "")
    text = compute.replace_substring(compute.replace_substring(text, mark, "."), "−", "-")
    return text.cast(arrow().float64()).to_numpy()


_MOST_CELLS, _MOST_COLUMNS = 100_000_000, 100_000


@dataclass(frozen=True)
class Dialect:
    """The user's options for CSV files. `mark` is the decimal mark of numbers such as 1,234."""

    encoding: str = "utf-8"
    mark: str | None = None
    # In a tie the earlier delimiter wins. The comma is late, since it can also be a decimal mark.
    delimiters: str = "\t;|,"


@dataclass(frozen=True)
class HeaderHints:
    """Names that identify a file's header, and the columns whose rows may hold text.

    `heading` matches a cell that also marks the header, in a line that has no empty cell.
    """

    names: Collection[str] = ()
    labelled: Collection[int] = ()
    heading: re.Pattern[str] | None = None


@dataclass(frozen=True, eq=False)
class Sheet:
    """A file's columns as Arrow arrays.

    A CSV file's columns stay text, since only the model can tell the label "007" from a number.

    Attributes:
        heads: The names of the columns, or None if the file has none.
        delimiter: A CSV file's delimiter. If it is a comma, a point never groups thousands.
        mark: The decimal mark that the user gave.
        is_typed: Whether the file tells text from numbers, as Parquet does.
        dtypes: The pandas dtypes in a Parquet file's metadata that Arrow lacks, by heading.
    """

    path: Path
    heads: list[str] | None
    columns: list[Any]
    notes: tuple[str, ...] = ()
    delimiter: str = ","
    mark: str | None = None
    is_typed: bool = False
    dtypes: Mapping[str, str] = field(default_factory=dict)

    def numbers(self, at: int) -> Any:
        """Return a column as NumPy numbers, with NaN for a missing cell."""
        column, types = self.columns[at], arrow().types
        if types.is_floating(column.type) or types.is_integer(column.type):
            return column.to_numpy()
        if _is_text(column):
            text = _tidied(column)
            if self.delimiter == ",":
                # Plain numbers, the usual case, need no search for marks.
                with contextlib.suppress(arrow().ArrowInvalid):
                    return text.cast(arrow().float64()).to_numpy()
            return _parsed(text, self._mark_in(at, text))
        try:
            # Arrow's own cast of the decimal 0.35 gives 0.35000000000000003.
            exact = column.cast(arrow().string()) if types.is_decimal(column.type) else column
            return exact.cast(arrow().float64()).to_numpy()
        except arrow().ArrowException:
            raise self._not_numeric(at, column) from None

    def cells(self, at: int, count: int | None = None) -> Any:
        """Return a column, or its first `count` cells, as a pandas Series with trimmed text."""
        column = self.columns[at][:count]
        trimmed = arrow(".compute").utf8_trim_whitespace(column) if _is_text(column) else column
        return trimmed.to_pandas()

    def index(self) -> Any:
        """Return the labels of the rows, if the first column is an index without a heading."""
        if not self.heads or not is_index(self.heads[0].strip()) or self.is_empty(0):
            return None
        pandas, labels = require("pandas", "Reading a table"), self.cells(0)
        with contextlib.suppress(TypeError, ValueError):
            labels = pandas.to_numeric(labels) if _is_text(self.columns[0]) else labels
        return pandas.Index(labels.to_numpy())

    def name(self, at: int) -> str:
        """Name a column for a message."""
        return repr(self.heads[at]) if self.heads else str(at + 1)

    def is_text(self, at: int) -> bool:
        return _is_text(self.columns[at])

    def is_empty(self, at: int) -> bool:
        column = self.columns[at]
        return _is_text(column) and bool(_is_blank(column).all())

    def _mark_in(self, at: int, text: Any) -> str:
        """Work out a column's decimal mark, or ask the user for it."""
        if not (marks := _possible_marks(text)):
            raise self._not_numeric(at, text)
        if len(marks) == 1 or (row := _first_marked(text)) < 0:
            return marks[0]
        cell = text[row].as_py()
        own = "." if "." in cell else ","
        if (own == "." and self.delimiter == ",") or self._proven_marks == {own}:
            return own
        if self.mark:
            return self.mark
        if own == "." and self.delimiter != ";" and not self._proven_marks:
            return own
        raise UsageError(
            f"{self._place(row, at, cell)}, which can be {cell.replace(own, '.')} or "
            f"{cell.replace(own, '')}. Say which with --decimal-mark point or --decimal-mark comma."
        )

    @cached_property
    def _proven_marks(self) -> set[str]:
        """The decimal marks of the columns that only one mark fits."""
        texts = map(_tidied, filter(_is_text, self.columns))
        return {marks for marks in map(_possible_marks, texts) if len(marks) == 1}

    def _not_numeric(self, at: int, column: Any) -> UsageError:
        # Blame the first row at which both decimal marks have been ruled out.
        cells = column.to_pylist()
        row = max(
            next((i for i, c in enumerate(cells) if c is not None and not is_number(str(c), m)), 0)
            for m in ".,"
        )
        cell = str(cells[row])
        if is_number(cell) and _is_text(column):
            return UsageError(
                f"{self._place(row, at, cell)}, and an earlier row has the other decimal mark. "
                "Write all of a column with decimal points, or all with decimal commas."
            )
        return UsageError(
            f"{self._place(row, at, cell)}, where a number belongs. Write plain numbers, with no "
            "units, and leave a missing one empty."
        )

    def _place(self, row: int, at: int, cell: str) -> str:
        name = self.name(at)
        return f"In {self.path}, data row {row + 1} has {cell[:60]!r} in the column {name}"


def check_size(path: Path, cells: int, columns: int) -> None:
    for what, count, most in (("cells", cells, _MOST_CELLS), ("columns", columns, _MOST_COLUMNS)):
        if count > most:
            raise UsageError(f"{path} has {count:,} {what}, and the limit is {most:,}.")


def without_empty_end(path: Path, columns: Sequence[Any]) -> tuple[list[Any], list[str]]:
    """Drop the empty rows that spreadsheets add below a table. Also return notes on empty rows."""
    blank = np.logical_and.reduce([_is_blank(column) for column in columns])
    height = int(np.flatnonzero(~blank).max(initial=-1)) + 1
    counts = {
        "at its end are left out ({:,}). To keep one, write nan in it": len(blank) - height,
        "among the others count as rows of missing values ({:,})": int(blank[:height].sum()),
    }
    notes = [f"In {path}, empty rows {what.format(n)}." for what, n in counts.items() if n]
    return [column[:height] for column in columns], notes


def _is_blank(column: Any) -> Any:
    compute = arrow(".compute")
    return np.asarray(compute.equal(compute.utf8_trim_whitespace(column), ""), dtype=bool)


def _is_text(column: Any) -> bool:
    return column.type in (arrow().string(), arrow().large_string())
