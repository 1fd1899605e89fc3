"""The file of `--values` can have any layout in docs/reference/exports.md, and can be DATA itself.

`--base` takes a number, one number for each output (`--base=-0.3,0.3`), a file with one row for
each row, or a column of the values. `--offset` takes a file or a column of DATA, and is repeated
for a column of each margin.

`--hierarchy` takes a linkage matrix, also with spaces between its numbers, as `np.savetxt` writes.

`--write-exact` writes a file that `--values` reads again. A `.npy` file has no base. The values are
those of the model that was judged, which can be the one inside a calibrator or a pipeline's last
step. A last line then says so, and how to get those of the whole model. In a CSV file, a name that
a spreadsheet would run as a formula, such as `=total`, gets a leading apostrophe, which `--values`
removes again.

Implementation:

A file with a header becomes a `StoredTable`, whose layout the audit works out as it does for a
DataFrame. A file without one becomes an array.
"""

import contextlib
import io
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.audits.stored.records import Column, StoredTable
from shapcheck.cli.files.rows import listed
from shapcheck.cli.files.sheets import Dialect, HeaderHints, Sheet
from shapcheck.cli.files.tables import read_table
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extensions import require
from shapcheck.contract.files import is_stream, write_bytes
from shapcheck.patterns.inputs import names_of
from shapcheck.reports import writers
from shapcheck.tables.containers import is_frame
from shapcheck.tables.schema import Schema, folded, is_index

# The heading of a column whose cells name features. Those cells must not be taken for the header.
_OF_NAMES = re.compile(
    r"(top|adverse|shap)?[\W_]*(reason|feature|explanation|factor|driver).*", re.I
)


def load_values(
    path: Path, X: Any, schema: Schema, key: Sequence[str], dialect: Dialect
) -> tuple[Any, list[str]]:
    """Read stored values as an array or a table. Also return notes on how they were read."""
    names = [str(head) for head in getattr(X, "columns", schema.names or ()) if head not in key]
    sheet = read_table(path, HeaderHints(names, heading=_OF_NAMES), dialect)
    if not isinstance(sheet, Sheet) or sheet.heads is None:
        values = _matrix(sheet) if isinstance(sheet, Sheet) else sheet
        order = f"The columns of {path} are taken in the data's order: {listed(names)}."
        is_reordered = schema.names and list(map(folded, names)) != list(map(folded, schema.names))
        return values, [*getattr(sheet, "notes", ()), *([order] if is_reordered else [])]
    columns = [
        Column(head.strip(), partial(sheet.cells, at), partial(sheet.numbers, at), None, cells)
        for at, (head, cells) in enumerate(zip(sheet.heads, sheet.columns, strict=True))
    ]
    # An index can be matched only with one that the file of the rows has too.
    has_index = is_frame(X) and not isinstance(X.index, require("pandas", "A table").RangeIndex)
    return StoredTable(columns, sheet.index() if has_index else None), list(sheet.notes)


def load_base(given: str, dialect: Dialect) -> Any:
    """Read --base: numbers with commas between them, a file, or the heading of a column."""
    with contextlib.suppress(ValueError):
        base = np.array([float(part) for part in given.split(",")])
        return base[0] if len(base) == 1 else base
    if not os.path.exists(given):
        return given
    return load_numbers(Path(given), dialect)


def load_numbers(path: Path, dialect: Dialect) -> Any:
    """Read a file that has one number for each row, or one for each row and output."""
    sheet = read_table(path, HeaderHints(), dialect)
    return flattened(_matrix(sheet) if isinstance(sheet, Sheet) else sheet)


def load_hierarchy(path: Path, dialect: Dialect) -> tuple[Any, list[str]]:
    """Read a linkage matrix. Also return notes on how it was read."""
    # np.savetxt separates the numbers by spaces.
    sheet = read_table(path, HeaderHints(), replace(dialect, delimiters=f"{dialect.delimiters} "))
    if not isinstance(sheet, Sheet):
        return sheet, []
    matrix = _matrix(sheet)
    # A delimiter at the end of each line adds an empty column.
    return matrix[:, ~np.isnan(matrix).all(axis=0)], list(sheet.notes)


def flattened(numbers: Any) -> Any:
    return numbers[:, 0] if numbers.shape[1:] == (1,) else numbers


def _suffix_for(flag: str, path: Path, suffixes: Sequence[str]) -> str:
    """Choose the format of an output file by its suffix. A stream without one gets CSV."""
    if (suffix := path.suffix.lower()) in suffixes:
        return suffix
    if is_stream(path):
        return ".csv"
    raise UsageError(f"{flag} needs a file name that ends in {', '.join(suffixes)}.")


def exact_suffix(path: Path) -> str:
    return _suffix_for("--write-exact", path, (*writers.TABLE_SUFFIXES, ".npy"))


def reasons_suffix(path: Path) -> str:
    return _suffix_for("--write-reasons", path, writers.TABLE_SUFFIXES)


def write_exact(path: Path, exact: Attribution) -> None:
    """Write exact values. A table also gets the base value, and a .npy file does not."""
    if (suffix := exact_suffix(path)) == ".npy":
        np.save(file := io.BytesIO(), exact.values)
        write_bytes(path, file.getvalue())
    else:
        write_bytes(path, writers.to_table_file(as_frame(exact), suffix))


def as_frame(exact: Attribution) -> Any:
    """Lay out exact values as a wide table that --values reads back.

    The key of the rows comes first. Several outputs add ":0", ":1" and so on to each heading.
    """
    assert exact.base is not None
    names = exact.feature_names or names_of(None, None, exact.values.shape[1])
    base_name = "base_value"
    while base_name in names:
        base_name = f"_{base_name}"
    values, base = (array.reshape(len(array), -1) for array in (exact.values, exact.base))
    suffixes = [f":{k}" for k in range(base.shape[1])] if base.shape[1] > 1 else [""]
    columns = [name + suffix for name in (*names, base_name) for suffix in suffixes]
    frame = require("pandas", "A table").DataFrame(np.hstack([values, base]), columns=columns)
    index = exact.data.index if is_frame(exact.data) else None
    if index is None or None in index.names or set(map(str, index.names)) & set(columns):
        return frame
    return frame.set_axis(index).reset_index()


def write_reasons(path: Path, table: Any) -> None:
    write_bytes(path, writers.to_table_file(table, reasons_suffix(path)))


def _matrix(sheet: Sheet) -> Any:
    kept = [
        at for at in range(len(sheet.columns)) if not (sheet.heads and is_index(sheet.heads[at]))
    ]
    if not kept:
        raise UsageError(f"{sheet.path} has no column but an index.")
    return np.column_stack([sheet.numbers(at) for at in kept])
