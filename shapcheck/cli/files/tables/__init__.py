"""Reads a table from a file, which is known by its contents."""

from collections import Counter
from pathlib import Path
from typing import Any

from shapcheck.cli.files.sheets import Dialect, Expected, Sheet
from shapcheck.cli.files.tables import delimited, npy, parquet, xlsx
from shapcheck.contract.errors import UsageError
from shapcheck.contract.reading import one_line, read_bytes

_MOST_MEGABYTES = 1024
_UNREAD = {b"\xd0\xcf\x11\xe0": "an .xls or encrypted workbook", b"\x1f\x8b": "compressed"}


def read_table(path: Path, expected: Expected, dialect: Dialect) -> Sheet | Any:
    """A sheet, or the array of a .npy file."""
    contents = read_bytes(path, "table", _MOST_MEGABYTES)
    for start, what in _UNREAD.items():
        if contents.startswith(start):
            raise UsageError(f"{path} is {what}. Save it as plain CSV, .xlsx, Parquet or .npy.")
    try:
        if contents.startswith(b"\x93NUMPY"):
            return npy.read(path, contents)
        if contents.startswith(b"PAR1") and b"\0" in contents:
            sheet = parquet.read(path, contents)
        elif contents.startswith(b"PK\x03\x04"):
            sheet = xlsx.read(path, contents, expected)
        else:
            sheet = delimited.read(path, contents, expected, dialect)
    except UsageError:
        raise
    except Exception as error:  # On damage, NumPy, Arrow and zipfile raise errors of many kinds.
        raise UsageError(f"Cannot read {path}: {one_line(error)}.") from None
    if not sheet.columns or not len(sheet.columns[0]):
        raise UsageError(f"{path} has no rows.")
    for head, count in Counter(sheet.heads or ()).items():
        if count > 1 and head.strip():
            raise UsageError(f"{path} has {count} columns named {head!r}. Keep one of them.")
    return sheet
