"""CSV files, with any of the usual delimiters."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from shapcheck.cli.files.headers import TOP_LINES, count_named, find_header
from shapcheck.cli.files.numerals import arrow
from shapcheck.cli.files.sheets import Dialect, Expected, Sheet, check_size, without_empty_end
from shapcheck.contract.errors import UsageError
from shapcheck.contract.reading import one_line
from shapcheck.tables.headings import folded

# Where two fit as well, the earlier one wins: a comma can also be a decimal mark.
_DELIMITERS = "\t;|,"
# Excel's way to name the delimiter.
_SEP_LINE = re.compile(r'"?sep=([^\r\n])"?[,;\t]*(\r\n?|\n)', re.IGNORECASE)
_BLOCK = 2**24


class _Top(NamedTuple):
    """A file's first lines as one delimiter splits them, and where in the text each starts."""

    delimiter: str
    lines: list[list[str]]
    starts: list[int]


def read(path: Path, contents: bytes, expected: Expected, dialect: Dialect) -> Sheet:
    text, delimiters = _decoded(path, contents, dialect.encoding), _DELIMITERS
    if named := _SEP_LINE.match(text):
        text, delimiters = text[named.end() :], named[1]
    if not text or text.isspace():
        return Sheet(path, None, [])
    names = set(map(folded, expected.names))
    top = max((_top(path, text, each) for each in delimiters), key=lambda top: _fit(top, names))
    if not any(top.lines):
        raise ValueError("it starts with empty lines or a very long cell, and not with a table")
    at, notes = find_header(path, top.lines, expected.names, expected.labelled)
    first = next(i for i, line in enumerate(top.lines) if line) if at is None else at
    width = len(top.lines[first])
    check_size(path, text.count(top.delimiter) + text.count("\n"), width)
    table = _texts(path, text[top.starts[first] :], top.delimiter, width)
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


def _top(path: Path, text: str, delimiter: str) -> _Top:
    file = io.StringIO(text[:_BLOCK], newline="")
    top = _Top(delimiter, [], [0])
    try:
        for line in islice(csv.reader(iter(file.readline, ""), delimiter=delimiter), TOP_LINES):
            check_size(path, 0, len(line))
            top.lines.append(line if len(line) > 1 or "".join(line).strip() else [])
            top.starts.append(file.tell())
    except csv.Error:
        pass  # With a wrong delimiter, a long line is one cell, and too long.
    return top


def _fit(top: _Top, names: set[str]) -> tuple[int, ...]:
    """The right delimiter shows the names, and cuts most lines into equally many cells."""
    if not any(top.lines):
        return (-1,)
    ((width, count),) = Counter(len(line) for line in top.lines if line).most_common(1)
    return max(count_named(line, names) for line in top.lines), width > 1, count


def _texts(path: Path, text: str, delimiter: str, width: int) -> Any:
    """Every line as a row of text, the header too."""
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
