"""Turns a table with a line for each row and feature into one with a column for each feature."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from shapcheck.audits.stored.columns import Column, StoredTable, pandas
from shapcheck.audits.stored.headings import WHERE, families, is_base, says_only_shap, says_shap
from shapcheck.audits.stored.layout import Layout
from shapcheck.audits.stored.wide import PAIR_MARK
from shapcheck.contract.errors import UsageError
from shapcheck.tables.containers import is_frame
from shapcheck.tables.headings import folded, is_index, matches

_OUTPUT = re.compile(r"(class|output|target)(_?(name|label|index|id))?")
_VALUE = re.compile(r"(interaction_?)?(values?)?")
# A column that names features has at most this many labels for each of them.
_LABELS_EACH = 100
_SAMPLE = 1000


def widened(
    table: StoredTable, layout: Layout, base: str | None, key: Sequence[str]
) -> StoredTable | None:
    """None if no column holds the names of the features. Two such columns give interactions."""
    naming = [column for column in table.columns if _names_features(column, layout)]
    if not 1 <= len(naming) <= 2:
        return None
    rest = [column for column in table.columns if column not in naming]
    bases = [
        c for c in rest if (is_base(c.head) if base is None else folded(c.head) == folded(base))
    ]
    values = _value_columns([column for column in rest if column not in bases])
    rest = [column for column in rest if column not in (*bases, *values)]
    outputs = [column for column in rest if _OUTPUT.fullmatch(folded(column.head))][:1]
    entry, labels = _coded(naming, PAIR_MARK)
    output, ends = _coded(outputs, "") if outputs else (np.zeros_like(entry), [""])
    # A column such as "target" can also be a fact about the row.
    if len(ends) > 1 and len(entry) // len(labels) in (_count(column) for column in rest):
        output, ends, outputs = np.zeros_like(entry), [""], []
    ends = [f":{end}" if end else "" for end in ends]
    heads = [label + end for label, end in product(labels, ends)]
    entry = entry * len(ends) + output
    rest = [column for column in rest if column not in outputs]
    row, ids = _rows(entry, len(heads), rest, key, layout.X)
    first = np.unique(row, return_index=True)[1]
    labelled = [Column.of(column.head, column.cells().iloc[first]) for column in ids]
    _check_complete(row, entry, heads, labelled)
    columns = []
    for column in values:
        matrix = np.empty((len(heads), len(first)))
        matrix[entry, row] = column.numbers()
        suffix = f":{column.head}" if len(values) > 1 else ""
        columns += [Column.of(head + suffix, matrix[at]) for at, head in enumerate(heads)]
    for column in bases:
        matrix, numbers = np.empty((len(ends), len(first))), column.numbers()
        matrix[output, row] = numbers
        if not np.array_equal(matrix[output, row], numbers, equal_nan=True):
            raise UsageError(f"The column {column.head!r} has several base values for one row.")
        columns += [Column.of(column.head + end, matrix[at]) for at, end in enumerate(ends)]
    unread = [Column.of(column.head, ()) for column in rest if column not in ids]
    index = _index(ids[0], first) if ids and not key else None
    return StoredTable([*columns, *(labelled if key else ()), *unread], index)


def _names_features(column: Column, layout: Layout) -> bool:
    cells = column.cells()
    most = _LABELS_EACH * len(layout.names)
    is_text = isinstance(next(iter(cells), None), str)
    if not is_text or cells.iloc[: most + _SAMPLE].nunique() > most:
        return False
    labels = list(map(str, cells.unique()))
    found = families(labels, layout.names) if len(labels) <= most else []
    return any(2 * len(each.places) > len(layout.names) for each in found)


def _value_columns(columns: list[Column]) -> list[Column]:
    for test in (says_only_shap, says_shap, lambda head: head and _VALUE.fullmatch(folded(head))):
        if found := [column for column in columns if test(column.head)]:
            return found
    raise UsageError(
        "The stored values have a line for each feature, but no column is named as the value. "
        "Name it 'shap_value'."
    )


def _coded(columns: Sequence[Column], mark: str) -> tuple[Any, list[str]]:
    """A number for each line's labels in these columns, and the labels that each number means."""
    codes = _codes(columns)
    first = np.unique(codes, return_index=True)[1]
    parts = (map(str, column.cells().iloc[first]) for column in columns)
    return codes, list(map(mark.join, zip(*parts, strict=True)))


def _codes(columns: Sequence[Column]) -> Any:
    """They count the distinct lines from 0, in the order in which each first appears."""
    codes = 0
    for column in columns:
        own, labels = column.cells().factorize(use_na_sentinel=False)
        codes = pandas().factorize(codes * len(labels) + own)[0]
    return codes


def _count(column: Column) -> int:
    return int(column.cells().nunique())


def _rows(
    entry: Any, width: int, columns: list[Column], key: Sequence[str], X: Any
) -> tuple[Any, list[Column]]:
    """The row of each line, and the columns that say it. Without any, rows go by their order."""
    places = matches(WHERE, [column.head for column in columns], key)
    if key and len(places) == len(key):
        ids = [columns[places[name]] for name in key]
        return _codes(ids), ids
    for column in sorted(columns, key=lambda column: is_index(column.head)):
        if _count(column) * width == len(entry):
            row = _codes([column])
            if np.bincount(row * width + entry).max() == 1:
                places = _as_places(column, X)
                return row if places is None else places, [column]
    return pandas().Series(entry).groupby(entry).cumcount().to_numpy(), []


def _as_places(column: Column, X: Any) -> Any:
    """Each line's row, if the column counts rows from 0 or 1, and X has other labels."""
    if (numbers := column.numbers_if_any()) is None:
        return None
    distinct = np.unique(numbers)
    if distinct[0] not in (0, 1) or (np.diff(distinct) != 1).any():
        return None
    are_labels = is_frame(X) and X.index.isin(distinct).all()
    return None if are_labels else (numbers - distinct[0]).astype(np.int64)


def _check_complete(row: Any, entry: Any, heads: list[str], ids: list[Column]) -> None:
    lines = np.bincount(row)
    is_odd = lines != len(heads)
    if not is_odd.any():
        pairs = np.bincount(row * len(heads) + entry, minlength=len(row))
        is_odd = (pairs.reshape(len(lines), -1) != 1).any(axis=1)
    if not is_odd.any():
        return
    at = int(is_odd.argmax())
    counts = np.bincount(entry[row == at], minlength=len(heads))
    odd = int((counts != 1).argmax())
    which = " ".join(f"{c.head} {c.cells().iloc[at]}" for c in ids) or f"row {at}"
    raise UsageError(
        f"The stored values have {counts[odd]} lines for {heads[odd]!r} in {which}. Each row needs "
        "one line for each feature, also where the value is zero."
    )


def _index(column: Column, first: Any) -> Any:
    """The labels of the rows."""
    numbers = column.numbers_if_any()
    labels = pandas().Index(column.cells().iloc[first] if numbers is None else numbers[first])
    return labels.rename(column.head)
