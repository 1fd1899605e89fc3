"""Reads a table from a CSV, Excel, Parquet or .npy file.

The format is recognised by the file's first bytes, and each is parsed by its own library. This
module adds what those libraries leave to the caller: finding the header below a title, choosing the
delimiter or the sheet by the model's feature names, and size limits. A file that could crash its
library is parsed in a worker.

DuckDB's sniffer cannot replace the search for the delimiter and the header. It misread a title that
was padded with commas, and a file with one short line.
"""

import csv
import io
import math
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from shapcheck.cli.files.sheets import (
    FLAGS,
    MISSING,
    Dialect,
    HeaderHints,
    Sheet,
    arrow,
    check_size,
    is_number,
    without_empty_end,
)
from shapcheck.contract.errors import UsageError, one_line
from shapcheck.contract.extensions import require
from shapcheck.contract.files import read_bytes
from shapcheck.runners.worker import read_in_worker
from shapcheck.tables.schema import folded

_MOST_MEGABYTES = 1024
_UNSUPPORTED = {b"\xd0\xcf\x11\xe0": "an .xls or encrypted workbook", b"\x1f\x8b": "compressed"}


def read_table(path: Path, hints: HeaderHints, dialect: Dialect) -> Sheet | Any:
    """Read a file as a `Sheet`, or a .npy file as an array. A folder holds parts of Parquet."""
    contents = b"" if path.is_dir() else read_bytes(path, "table", _MOST_MEGABYTES)
    for start, what in _UNSUPPORTED.items():
        if contents.startswith(start):
            raise UsageError(f"{path} is {what}. Save it as plain CSV, .xlsx, Parquet or .npy.")
    try:
        if contents.startswith(b"\x93NUMPY"):
            return _read_npy(path, contents)
        if path.is_dir():
            sheet = _read_parquet(path, _parts_in(path))
        elif contents.startswith(b"PAR1") and b"\0" in contents:
            sheet = _read_parquet(path, [(contents, {})])
        elif contents.startswith(b"PK\x03\x04"):
            sheet = _read_xlsx(path, contents, hints)
        else:
            sheet = _read_csv(path, contents, hints, dialect)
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


Line = Sequence[str]

# The header is looked for in this many lines.
_TOP_LINES = 50


def _count_names(line: Line, names: Collection[str]) -> int:
    """Count the folded names that the line holds."""
    return len(set(map(folded, line)).intersection(names))


class _Header(NamedTuple):
    """A line that may be the header. The first three fields rank it against other such lines."""

    names: int
    is_full: bool
    cells: int
    at: int
    notes: list[str]


def _find_header(
    path: Path, lines: Sequence[Line], hints: HeaderHints
) -> tuple[int | None, list[str]]:
    """Find the header among a table's first lines, or return None. Also return notes.

    A line with all the expected names is the header. Otherwise it is the line of words with the
    most names and cells that stands before the first row of numbers.
    """
    lines, wanted = (
        [[cell.strip() for cell in line] for line in lines],
        set(map(folded, hints.names)),
    )
    filled = [[j for j, cell in enumerate(line) if cell] for line in lines]
    width = max((places[-1] + 1 for places in filled if places), default=0)
    best: _Header | None = None
    for at, line in enumerate(lines):
        above = f"The header of {path} is in row {at + 1}. The rows above it are left out."
        notes = [above] if any(filled[:at]) else []
        counted = line[1:] if line[:1] == [""] else line
        if len(line) > 1 and counted == [str(j) for j in range(len(counted))]:
            doubt = (
                f"Row {at + 1} of {path} only numbers the columns (0, 1, 2, …), so it is read as "
                "the header."
            )
            return at, [*notes, f"{doubt} If it holds data, put a header above it."]
        if wanted and _count_names(line, wanted) == len(wanted):
            return at, notes
        plain = [c for j, c in enumerate(line) if j not in hints.labelled and c not in MISSING]
        words = [cell for cell in plain if not is_number(cell) and cell.lower() not in FLAGS]
        is_full = len(filled[at]) >= max(width - 1, min(width, 2))
        named = _count_names(words, wanted)
        marks = sum(1 for word in words if hints.heading and hints.heading.fullmatch(word))
        if (
            marks
            and not named
            and is_full
            and len(words) == len(plain)
            and len(set(words)) > (width > 1)
        ):
            following = lines[at + 1 : at + 2]
            # A line with all of the names below it is the header, unless these are its cells.
            if marks > 1 or not any(
                _count_names(each, wanted) == len(wanted) for each in following
            ):
                return at, notes
        if best and best.is_full and len(words) < len(plain):
            break  # A line of a long table, which has the name of a feature beside its number.
        if named or 0 < len(words) == len(plain):
            candidate = _Header(named, is_full, len(filled[at]), at, notes)
            if best is None or candidate[:3] > best[:3]:
                best = candidate
        elif len(plain) - len(words) > (1 if line and line[0] in words else 0):
            break  # A row, which must not be left out as a title. "Year,2024" is a title.
        elif is_full and best and best.is_full:
            break
    if best and (best.names or best.is_full or len(lines[best.at]) >= width):
        return best.at, best.notes
    return None, [
        f"{path} has no header, so its first line is read as data, and its columns are matched by "
        "position."
    ]


# Excel's way to name the delimiter.
_SEP_LINE = re.compile(r'"?sep=([^\r\n])"?[,;\t]*(\r\n?|\n)', re.IGNORECASE)
_BLOCK = 2**24


class _FirstLines(NamedTuple):
    """A file's first lines as one delimiter splits them, and where in the text each starts."""

    delimiter: str
    lines: list[list[str]]
    starts: list[int]


def _read_csv(path: Path, contents: bytes, hints: HeaderHints, dialect: Dialect) -> Sheet:
    text, delimiters = _decoded(path, contents, dialect.encoding), dialect.delimiters
    if named := _SEP_LINE.match(text):
        text, delimiters = text[named.end() :], named[1]
    if not text or text.isspace():
        return Sheet(path, None, [])
    names = set(map(folded, hints.names))
    top = max(
        (_first_lines(path, text, each) for each in delimiters),
        key=lambda top: _delimiter_rank(top, names),
    )
    if not any(top.lines):
        raise ValueError("it starts with empty lines or a very long cell, and not with a table")
    at, notes = _find_header(path, top.lines, hints)
    first = next(i for i, line in enumerate(top.lines) if line) if at is None else at
    width = len(top.lines[first])
    check_size(path, text.count(top.delimiter) + text.count("\n"), width)
    table = _parse_csv(path, text[top.starts[first] :], top.delimiter, width)
    columns, more = without_empty_end(path, table.slice(int(at is not None)).columns)
    heads = None if at is None else top.lines[at]
    return Sheet(path, heads, columns, (*notes, *more), top.delimiter, dialect.mark)


def _decoded(path: Path, contents: bytes, encoding: str) -> str:
    advice = "Name its encoding, as in --encoding cp1252 or --encoding utf-16."
    try:
        text = contents.decode(encoding)
    except LookupError:
        raise UsageError(f"{encoding!r} is not an encoding that Python knows.") from None
    except UnicodeError:
        raise UsageError(f"{path} is not text in {encoding}. {advice}") from None
    if "\0" in text:
        raise UsageError(f"{path} has zero bytes, so it is damaged or not in {encoding}. {advice}")
    return text.removeprefix("\ufeff")


def _first_lines(path: Path, text: str, delimiter: str) -> _FirstLines:
    file = io.StringIO(text[:_BLOCK], newline="")
    top = _FirstLines(delimiter, [], [0])
    try:
        for line in islice(csv.reader(iter(file.readline, ""), delimiter=delimiter), _TOP_LINES):
            check_size(path, 0, len(line))
            top.lines.append(line if len(line) > 1 or "".join(line).strip() else [])
            top.starts.append(file.tell())
    except csv.Error:
        pass  # With a wrong delimiter, a long line is one cell, and too long.
    return top


def _delimiter_rank(top: _FirstLines, names: set[str]) -> tuple[int, ...]:
    """Rank a delimiter by the names that it reveals, then by how many lines get equal widths."""
    if not any(top.lines):
        return (-1,)
    ((width, count),) = Counter(len(line) for line in top.lines if line).most_common(1)
    return max(_count_names(line, names) for line in top.lines), width > 1, count


def _parse_csv(path: Path, text: str, delimiter: str, width: int) -> Any:
    """Parse every line into cells of text, including the header."""
    reader = arrow(".csv")
    layout = reader.ParseOptions(
        delimiter=delimiter,
        newlines_in_values=True,
        ignore_empty_lines=width > 1,
        invalid_row_handler=lambda row: "error" if row.text.strip(f" \t{delimiter}") else "skip",
    )
    heads = list(map(str, range(width)))
    try:
        return reader.read_csv(
            arrow().BufferReader(text.encode()),
            reader.ReadOptions(column_names=heads, use_threads=False, block_size=_BLOCK),
            layout,
            reader.ConvertOptions(column_types=dict.fromkeys(heads, arrow().string())),
        )
    except ValueError as error:
        raise UsageError(
            f"Cannot read {path}: {one_line(error)}. It must hold one table, with the same number "
            f"of cells in each row, and quotes around any cell that holds {delimiter!r}."
        ) from None


_MOST_UNPACKED_MEGABYTES, _MOST_SHEET_CELLS = 256, 5_000_000

_Rows = list[list[str]]


def _read_xlsx(path: Path, contents: bytes, hints: HeaderHints) -> Sheet:
    """Read a workbook's cells as text, so that they are handled as a CSV file's are."""
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if "xl/workbook.xml" not in archive.namelist():
            raise ValueError("it is a zip archive, and not an .xlsx workbook")
    if size > _MOST_UNPACKED_MEGABYTES * 2**20:
        raise UsageError(f"{path} unpacks to more than the limit of {_MOST_UNPACKED_MEGABYTES} MB.")
    visible = partial(_visible_sheets, path, contents)
    sheets = read_in_worker(visible, "openpyxl", size, f"Cannot read {path}")
    rows, chosen = _only_table(path, sheets, hints)
    at, notes = _find_header(path, rows[:_TOP_LINES], hints)
    body = rows if at is None else rows[at + 1 :]
    filled = [row for row in body if "".join(row).strip()]
    if empty := len(body) - len(filled):
        notes.append(
            f"In {path}, empty rows are left out ({empty:,}). To keep one, write nan in it."
        )
    columns = [
        arrow().chunked_array([[row[j] for row in filled]], "string") for j in range(len(rows[0]))
    ]
    return Sheet(path, None if at is None else rows[at], columns, (*chosen, *notes))


def _visible_sheets(path: Path, contents: bytes) -> dict[str, _Rows]:
    openpyxl = require("openpyxl", "Reading an .xlsx file")
    values, formulas = (
        openpyxl.load_workbook(io.BytesIO(contents), read_only=True, data_only=data_only)
        for data_only in (True, False)
    )
    shown = [sheet for sheet in values.worksheets if sheet.sheet_state == "visible"]
    return {sheet.title: _rows(path, sheet, formulas[sheet.title]) for sheet in shown}


def _rows(path: Path, values: Any, formulas: Any) -> _Rows:
    """Read a sheet up to its last filled row, and pad the rows to one length."""
    # Many programs state a wrong size, at which openpyxl would cut the sheet.
    values.reset_dimensions()
    formulas.reset_dimensions()
    rows: _Rows = []
    width = height = 0
    for cells, sources in zip(values.iter_rows(), formulas.iter_rows(), strict=True):
        row = [_text(path, cell, source) for cell, source in zip(cells, sources, strict=True)]
        while row and not row[-1]:
            row.pop()
        rows.append(row)
        width, height = max(width, len(row)), len(rows) if row else height
        if max(width * height, len(rows)) > _MOST_SHEET_CELLS:
            raise UsageError(
                f"A sheet of {path} has more than the limit of {_MOST_SHEET_CELLS:,} cells."
            )
    return [row + [""] * (width - len(row)) for row in rows[:height]]


def _text(path: Path, cell: Any, source: Any) -> str:
    if cell.value is None and source.data_type == "f" and cell.data_type == "n":
        raise UsageError(
            f"The cell {source.coordinate} of {path} has a formula that was never calculated. "
            "Open the file in a spreadsheet, and save it."
        )
    return "" if cell.value is None else str(cell.value)


def _only_table(
    path: Path, sheets: dict[str, _Rows], hints: HeaderHints
) -> tuple[_Rows, list[str]]:
    """Choose the only filled sheet, or else the only one that has the expected names."""
    filled = {title: rows for title, rows in sheets.items() if rows}
    if not filled:
        raise UsageError(f"{path} has no rows.")
    if len(filled) == 1:
        return next(iter(filled.values())), []
    names = set(map(folded, hints.names))
    fitting = [
        title
        for title, rows in filled.items()
        if any(_count_names(row, names) == len(names) for row in rows[:_TOP_LINES])
    ]
    if len(fitting) != 1:
        raise UsageError(
            f"The table in {path} can be any of the sheets "
            f"{', '.join(map(repr, fitting or filled))}. Save the right one as a file of its own."
        )
    return filled[fitting[0]], [f"The table is read from the sheet {fitting[0]!r} of {path}."]


# The contents of a Parquet file, and the columns that its folders name, as in "class=1/".
_Part = tuple[bytes, dict[str, str]]


def _parts_in(folder: Path) -> list[_Part]:
    """Read a folder's files in the order of their numbers, without markers such as _SUCCESS."""
    names = [each.relative_to(folder) for each in folder.rglob("*") if not each.is_dir()]
    names = [each for each in names if not any(part[0] in "._" for part in each.parts)]
    names.sort(key=lambda each: re.sub(r"\d+", lambda number: number[0].zfill(20), str(each)))
    if sum((folder / each).stat().st_size for each in names) > _MOST_MEGABYTES * 2**20:
        raise UsageError(f"The folder {folder} is larger than the limit of {_MOST_MEGABYTES:,} MB.")
    parts = []
    for name in names:
        if not (contents := read_bytes(folder / name, "table", _MOST_MEGABYTES)).startswith(
            b"PAR1"
        ):
            raise UsageError(
                f"The folder {folder} has {str(name)!r}, which is not a Parquet file. Name one "
                "file, or a folder that has only the parts of one Parquet table."
            )
        levels = (unquote(each).partition("=") for each in name.parent.parts if "=" in each)
        parts.append((contents, {head: cell for head, _, cell in levels}))
    if not parts:
        raise UsageError(f"The folder {folder} has no Parquet files.")
    return parts


def _read_parquet(path: Path, parts: list[_Part]) -> Sheet:
    found = [_parquet_file(contents).metadata for contents, _ in parts]
    cells = sum(each.num_rows * each.num_columns for each in found)
    check_size(path, cells, max(each.num_columns for each in found))
    size, failure = max(sum(len(each) for each, _ in parts), cells), f"Cannot read {path}"
    table = read_in_worker(partial(_checked_table, parts), "pyarrow.parquet", size, failure)
    heads = [re.sub(r"^__index_level_\d+__$", "", head) for head in table.column_names]
    return Sheet(path, heads, table.columns, is_typed=True, dtypes=_pandas_dtypes(table))


def _pandas_dtypes(table: Any) -> dict[str, str]:
    """Find the nullable and category dtypes that pandas noted, which Arrow's types lose."""
    found = {}
    for column in (table.schema.pandas_metadata or {}).get("columns", ()):
        if column["pandas_type"] == "categorical":
            found[column["field_name"]] = "category"
        elif re.fullmatch(r"U?Int(8|16|32|64)|Float(32|64)|boolean", column["numpy_type"]):
            found[column["field_name"]] = column["numpy_type"]
    return found


def _parquet_file(contents: bytes) -> Any:
    return arrow(".parquet").ParquetFile(arrow().BufferReader(contents))


def _checked_table(parts: list[_Part]) -> Any:
    tables = []
    for contents, levels in parts:
        table = _parquet_file(contents).read(use_threads=False)
        table.validate(full=True)
        for head in (head for head in levels if head not in table.column_names):
            table = table.append_column(head, arrow().repeat(levels[head], len(table)))
        tables.append(table)
    if len({frozenset(each.column_names) for each in tables}) > 1:
        raise ValueError("its parts have different columns, so they are not of one table")
    if not parts[1:]:
        return table
    # A column that is empty in one part has no type there, and a struct may lack some fields.
    schema = arrow().unify_schemas([each.schema for each in tables], promote_options="permissive")
    tables = [_with_all_fields(each, schema) for each in tables]
    return arrow().concat_tables(tables, promote_options="permissive")


def _with_all_fields(table: Any, schema: Any) -> Any:
    """Give the nested columns of one part their whole types. pyarrow 16 cannot cast to those."""
    for at, field in enumerate(table.schema):
        whole = schema.field(field.name)
        if arrow().types.is_nested(field.type) and field.type != whole.type:
            table = table.set_column(at, whole, arrow().array(table[at].to_pylist(), whole.type))
    return table


def _read_npy(path: Path, contents: bytes) -> Any:
    file, form = io.BytesIO(contents), np.lib.format
    is_first_version = form.read_magic(file) == (1, 0)
    read_header = form.read_array_header_1_0 if is_first_version else form.read_array_header_2_0
    shape, _, dtype = read_header(file)
    cells, size = math.prod(shape), len(contents) - file.tell()
    # NumPy allocates what the header asks for, before it reads.
    if not dtype.hasobject and cells * dtype.itemsize != size:
        raise ValueError(f"its header gives the shape {shape}, and {size:,} bytes of data follow")
    if not cells:
        raise ValueError(f"its shape {shape} holds no numbers")
    if dtype.kind not in "biufUSO":
        raise ValueError(f"it holds {dtype}, where numbers belong")
    check_size(path, cells, math.prod(shape[1:2]))
    array = np.load(io.BytesIO(contents), allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
