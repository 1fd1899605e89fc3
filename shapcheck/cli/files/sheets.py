"""Reads tables from CSV, Parquet and .npy. Every float keeps all of its digits."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None")

_FLAGS = {"True": "1", "true": "1", "TRUE": "1", "False": "0", "false": "0", "FALSE": "0"}
_DELIMITERS = ",;\t|"
# How pandas heads an index that it wrote, and one that it read back.
_INDEX = re.compile(r"(Unnamed: \d+)?")


@dataclass(frozen=True, eq=False)
class Sheet:
    """A file's columns as Arrow arrays.

    Those of a CSV file are text, since only the model can tell a label such as "007" from a number.

    Attributes:
        heads: The names of the columns, or None if the file has none.
    """

    path: Path
    heads: list[str] | None
    columns: list[Any]
    notes: tuple[str, ...] = ()

    def numbers(self, at: int) -> Any:
        """A column as NumPy numbers, with NaN where one is missing."""
        arrow, compute = _arrow(), _arrow(".compute")
        column = self.columns[at]
        if column.type in (arrow.string(), arrow.large_string()):
            text = compute.utf8_trim_whitespace(column).cast(arrow.string())
            flags = compute.take(
                list(_FLAGS.values()), compute.index_in(text, arrow.array(_FLAGS.keys()))
            )
            is_missing = compute.is_in(text, arrow.array(MISSING))
            column = compute.if_else(is_missing, None, compute.coalesce(flags, text))
        elif arrow.types.is_floating(column.type) or arrow.types.is_integer(column.type):
            return column.to_numpy()
        try:
            return column.cast(arrow.float64()).to_numpy()
        except arrow.ArrowException:
            raise self.not_numeric(at, column.to_pylist()) from None

    def not_numeric(self, at: int, cells: Sequence[Any]) -> UsageError:
        odd = ((row, c) for row, c in enumerate(cells) if c is not None and not is_number(str(c)))
        row, cell = next(odd, (0, cells[0]))
        name = repr(self.heads[at]) if self.heads else str(at + 1)
        return UsageError(
            f"In {self.path}, data row {row + 1} has {cell!r} in the column {name}, where a number "
            "belongs. Write plain numbers, with a decimal point and no units or thousands "
            "separators, and leave a missing one empty."
        )


def is_number(text: str) -> bool:
    return (
        re.fullmatch(
            r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)", text.strip(), re.ASCII
        )
        is not None
    )


def read_sheet(path: Path, names: Collection[str], labelled: Collection[int] = ()) -> Sheet | Any:
    """A sheet, or the array of a .npy file.

    Args:
        names: Names that show that a CSV file's first line is its header.
        labelled: The columns in which text does not show that.
    """
    try:
        with path.open("rb") as file:
            magic = file.read(6)
        if magic == b"\x93NUMPY":
            return np.load(path, allow_pickle=False)
        sheet = _parquet(path) if magic[:4] == b"PAR1" else _csv(path, names, labelled)
    except UsageError:
        raise
    except UnicodeError:
        raise UsageError(f"{path} is not Parquet, .npy or CSV in UTF-8. Save it so.") from None
    except (OSError, ValueError, EOFError, csv.Error) as error:
        raise UsageError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None
    if not sheet.columns or not len(sheet.columns[0]):
        raise UsageError(f"{path} has no rows.")
    for head, count in Counter(sheet.heads or ()).items():
        if count > 1 and head:
            raise UsageError(f"{path} has {count} columns named {head!r}. Keep one of them.")
    return sheet


def is_index(head: str) -> bool:
    return _INDEX.fullmatch(head) is not None


def _arrow(part: str = "") -> Any:
    return require(f"pyarrow{part}", "Reading a table")


def _parquet(path: Path) -> Sheet:
    table = _arrow(".parquet").ParquetFile(path).read()
    heads = [re.sub(r"^__index_level_\d+__$", "", head) for head in table.column_names]
    return Sheet(path, heads, table.columns)


def _csv(path: Path, names: Collection[str], labelled: Collection[int]) -> Sheet:
    with path.open(encoding="utf-8-sig", newline="") as file:
        line = next(filter(str.strip, file), "")
    splits = {mark: next(csv.reader([line], delimiter=mark), []) for mark in _DELIMITERS}
    delimiter = max(
        splits, key=lambda mark: (len(set(splits[mark]) & set(names)), len(splits[mark]))
    )
    if not line:
        return Sheet(path, None, [])
    table = _texts(path, delimiter, len(splits[delimiter]))
    first = [str(column[0].as_py()).strip() for column in table.columns]
    has_header, notes = _header(path, first, names, labelled)
    columns = table.slice(int(has_header)).columns
    return Sheet(
        path, first if has_header else None, columns, (*notes, *_blank_rows(path, columns))
    )


def _texts(path: Path, delimiter: str, width: int) -> Any:
    """Every line as a row of text, the header too."""
    reader = _arrow(".csv")
    layout = reader.ParseOptions(
        delimiter=delimiter,
        newlines_in_values=True,
        ignore_empty_lines=width > 1,
        invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
    )
    try:
        return reader.read_csv(
            path,
            reader.ReadOptions(autogenerate_column_names=True, use_threads=False, block_size=2**24),
            layout,
            reader.ConvertOptions(column_types={f"f{j}": _arrow().string() for j in range(width)}),
        )
    except ValueError as error:
        raise UsageError(
            f"Cannot read {path}: {error}\nIt must hold one table in UTF-8, with no lines above "
            "its header and with the same number of cells in each row."
        ) from None


def _header(
    path: Path, first: list[str], names: Collection[str], labelled: Collection[int]
) -> tuple[bool, list[str]]:
    """Whether the first line is a header, with a note if it could be mistaken."""
    counted = first[1:] if first[0] == "" else first
    if len(first) > 1 and counted == [str(j) for j in range(len(counted))]:
        return True, [
            f"The first line of {path} counts the columns, so it is read as the header. "
            "If it is a row, put a header above it."
        ]
    plain = [cell for j, cell in enumerate(first) if j not in labelled and cell not in MISSING]
    words = [cell for cell in plain if not is_number(cell) and cell not in _FLAGS]
    if (
        (set(names) <= set(first) and names)
        or set(words) & set(names)
        or 0 < len(words) == len(plain)
    ):
        return True, []
    return False, [f"{path} has no header, so its first line is a row, and columns go by position."]


def _blank_rows(path: Path, columns: list[Any]) -> list[str]:
    """pandas writes a row of missing values as a spreadsheet writes a row that is no row."""
    equal = _arrow(".compute").equal
    blank = np.all([equal(column, "").to_numpy() for column in columns], axis=0)
    if blank[-1:].any():
        raise UsageError(
            f"{path} ends with a row whose cells are all empty. Delete it, or write nan in it if "
            "its values are missing."
        )
    count = int(blank.sum())
    return [f"{path} has {count:,} empty rows, which count as rows of missing values."] * (
        count > 0
    )
