"""The layouts in which a table can hold SHAP values, each read into records by one function.

A layout's function returns None if the table does not look like that layout at all, and raises a
`UsageError` if it does but cannot be read. It only says which row, feature and output each number
belongs to. The caller checks that the records are complete, and joins them to X.

To add a layout, write such a function and list it in `LAYOUTS`.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from shapcheck.audits.stored import cells, headings, listings
from shapcheck.audits.stored.listings import Lines
from shapcheck.audits.stored.objects import split_bias
from shapcheck.audits.stored.records import PAIR_MARK, Column, Expected, Export, StoredTable, pandas
from shapcheck.contract.errors import UsageError
from shapcheck.contract.words import listed
from shapcheck.tables.containers import is_frame
from shapcheck.tables.schema import folded, is_index, matches

_ID = re.compile(r"(.*[_.])?(id|key)|(row|sample|obs|observation|instance)(_?(id|index|no))?|index")
# Spark and others keep the model's input in a vector of such a name.
_INPUTS = re.compile(r"(scaled_?)?(features?(_?(values?|vector))?|inputs?|x)")
_EXPLAINS = re.compile(f"{headings.NESTED.pattern}|reason", re.IGNORECASE)
_VALUE = re.compile(r"(interaction_?)?(values?)?")
# A column of feature names has at most this many distinct labels for each feature.
_LABELS_EACH = 100


def read_wide(table: StoredTable, expected: Expected) -> Export | None:
    """Read a table with a line for each row, and a column of values for each feature."""
    export = headings.read(table.columns, expected)
    return export and replace(export, index=table.index)


def read_long(table: StoredTable, expected: Expected) -> Export | None:
    """Read a table with a line for each row and feature, or for each row and pair of features."""
    numbered = _numbered_reasons(table, expected)
    plain = [column for column in table.columns if column not in numbered]
    if export := _read_long_listing(table, plain, expected):
        return export
    naming = [column for column in plain if _names_features(column, expected)]
    if not 1 <= len(naming) <= 2:
        return None
    rest = [column for column in table.columns if column not in naming]
    bases = [column for column in rest if headings.is_the_base(column.head, expected)]
    values = _value_columns([column for column in rest if column not in bases])
    rest = [column for column in rest if column not in (*bases, *values)]
    label, labels = _labels(naming)
    labels = expected.respelled(labels)
    output, suffixes, rest = _outputs(rest, len(label) // len(labels))
    entry, heads = label * len(suffixes) + output, list(map("".join, product(labels, suffixes)))
    expected = expected.spelled_as(labels)
    beside = matches(headings.WHERE, [column.head for column in rest], expected.names)
    features = {name: rest[at] for name, at in beside.items()}
    key = set(map(folded, expected.key))
    rest = [each for each in rest if each not in features.values() or folded(each.head) in key]
    row, ids = _rows(entry, len(heads), rest, expected)
    if not ids and len(naming) == 1 and 2 * np.bincount(label).min() < np.bincount(label).max():
        raise UsageError(
            f"The stored values name only some features of each row in {naming[0].head!r}. Say "
            "which column names the rows, with key= or --key."
        )

    # A line's labels mean what the same words would mean as the heading of a wide table.
    columns = []
    for column in values:
        suffix = f":{column.head}" if len(values) > 1 else ""
        columns += _split(column, entry, [head + suffix for head in heads], row)
    for column in bases:
        columns += _split(column, output, [column.head + suffix for suffix in suffixes], row)
    unused = [column for column in rest if column not in ids and not is_index(column.head)]
    if (export := headings.read(columns, expected, unused)) is None:
        return None
    others = [*export.others, *(replace(each, rows=row) for each in unused)]
    found = _by_row(
        replace(export, cells=features, others=others), ids, _first_lines(row), expected
    )
    return replace(found, cells={**export.cells, **found.cells})


def read_numbered(table: StoredTable, expected: Expected) -> Export | None:
    """Read a table with a line for each row, and columns such as reason_1, shap_1 and reason_2."""
    series = _numbered(table.columns, expected)
    naming = [head for head, own in series.items() if _names_some(own.values(), expected)]
    if not _numbered_reasons(table, expected):
        return None
    if len(naming) > 1:
        first = listed((repr(next(iter(series[head].values())).head) for head in naming), 3)
        raise UsageError(
            f"Several sets of numbered columns name features: {first}. Audit one set at a time."
        )
    numbers = sorted(series[naming[0]])
    if numbers[0] > 1 or numbers[-1] >= numbers[0] + len(numbers):
        raise UsageError(
            f"The stored reasons have the numbers {listed(map(str, numbers), 8)}. They must count "
            "from 0 or 1, with none left out."
        )
    for head, own in series.items():
        if headings.says_only_shap(head) and own.keys() != set(numbers):
            raise UsageError(
                f"The stored values have {len(numbers)} numbered reasons, and {len(own)} columns "
                f"such as {next(iter(own.values())).head!r}. Give each reason its value, or none."
            )
    tied = {head: own for head, own in series.items() if own.keys() == set(numbers)}
    tied = {head: own for head, own in tied.items() if head not in expected.names}
    height = len(series[naming[0]][numbers[0]].cells())
    place, row = np.divmod(np.arange(height * len(numbers)), height)
    stacked = {head: _stacked(head, [own[k] for k in numbers], row) for head, own in tied.items()}
    used = {column for own in tied.values() for column in own.values()}
    rest = [column for column in table.columns if column not in used]
    lines = Lines(stacked.pop(naming[0]), [*stacked.values(), *rest], height, place)
    export = listings.read_lines(lines, expected)
    unused = (tied[c.head].values() if c.rows is not None else [c] for c in export.others)
    return replace(export, index=table.index, others=[each for own in unused for each in own])


def read_nested(table: StoredTable, expected: Expected) -> Export | None:
    """Read a table that has all of a row's values in one cell: a vector, a list or a mapping."""
    nested = [each for each in table.columns if cells.is_nested(each)]
    nested = [each for each in nested if not _INPUTS.fullmatch(folded(each.head))]
    unpacked = {each: found for each in nested if (found := cells.unpacked(each))}
    fitting = {each: _names_in(found, expected) for each, found in unpacked.items()}
    vectors = [each for each, found in unpacked.items() if _is_vector(found, expected)]
    choices = [each for each in unpacked if fitting[each]] or vectors
    choices = [each for each in choices if _EXPLAINS.search(each.head)] or choices
    if len(choices) > 1:
        heads = listed((repr(each.head) for each in choices), 4)
        raise UsageError(f"Several columns can hold the stored values: {heads}. Keep one.")
    if not choices:
        for each in (c for c in nested if c not in unpacked or _EXPLAINS.search(c.head)):
            raise UsageError(
                f"Not every cell of {each.head!r} can be read as SHAP values. Each must be a list "
                f"with a number for each of the {len(expected.names)} features, or must name "
                "features as X does. Text must be whole JSON."
            )
        return None
    found, names = unpacked[choices[0]], fitting[choices[0]]
    rest = [each for each in table.columns if each is not choices[0]]
    if names is None:
        return _with_array(found.array, rest, table, expected)
    columns = [each for each in found.columns if each is not names]
    # Names and values can also stand in two lists of equal lengths.
    for each in () if columns else (each for each in rest if each in unpacked):
        if np.array_equal(unpacked[each].row, found.row):
            columns, rest = [*columns, *unpacked[each].columns], [c for c in rest if c is not each]
    place = found.place
    if place is not None and columns and not _claims_order(found, names, expected):
        place = None
    lines = Lines(names, [*columns, *rest], found.height, place)
    return replace(listings.read_lines(lines, expected), index=table.index)


def read_contribs(table: StoredTable, expected: Expected) -> Export | None:
    """Read a booster's `pred_contribs`, saved under headings that only count its columns."""
    counting = [each for each in table.columns if headings.NUMBERED.fullmatch(folded(each.head))]
    order = headings.in_numbered_order([each.head for each in counting])
    if not order or len(order) != expected.outputs * (len(expected.names) + 1):
        return None
    array = np.column_stack([counting[at].numbers() for at in order])
    rest = [each for each in table.columns if each not in counting]
    return (
        _with_array(array, rest, table, expected)
        if split_bias(array, *expected.bias_layout)
        else None
    )


# Each layout's reader, and what makes a table that fits several layouts fit only this one.
LAYOUTS = {
    "a wide table": (read_wide, "drop the column that holds the names of features"),
    "a long table": (read_long, "drop the columns that are named after features"),
    "numbered reasons": (read_numbered, "keep only the key and the numbered columns"),
    "a column of lists": (read_nested, "keep only the key and that column"),
    "pred_contribs": (read_contribs, "keep only the key and the columns that count from 0"),
}


def is_summary(given: Any, table: StoredTable | None, expected: Expected) -> bool:
    """Whether the values have just one number for each feature, and none is negative."""
    width = len(expected.names)
    if table is None:
        is_line = getattr(given, "shape", None) in ((width,), (1, width))
        columns = [Column.of("", np.ravel(given))] if is_line else []
    else:
        labels = [*table.columns, *(() if table.index is None else [Column.of("", table.index)])]
        naming = (each.cells() for each in labels if listings.names_features(each, expected))
        columns = [each for each in table.columns if not is_index(each.head)]
        if columns and len(columns[0].cells(2)) == 1 and len(columns) >= width:
            columns = [Column.of("", np.concatenate([each.cells() for each in columns]))]
        elif not any(len(each) > 1 and each.is_unique for each in naming):
            return False
    found = (each.numbers_if_any() for each in columns if each.head not in expected.key)
    numbers = [each for each in found if each is not None]
    return expected.X.shape[0] > 1 and bool(numbers) and all((each >= 0).all() for each in numbers)


# Lists of reasons


def _read_long_listing(
    table: StoredTable, columns: list[Column], expected: Expected
) -> Export | None:
    """Read a long table that has only some features of each row, or that ranks them."""
    if not (ids := _id_columns(table, expected)):
        return None
    apart = {*expected.names, *expected.key}
    naming = [c for c in columns if c.head not in apart and listings.names_features(c, expected)]
    if len(naming) != 1:
        return None
    positions = None if expected.key else _as_positions(ids[0], expected.X)
    row = _codes(ids) if positions is None else positions
    rest = [each for each in table.columns if each not in (*naming, *ids)]
    heads = [folded(each.head) for each in rest]
    classes = [each for each in rest if listings.OUTPUT.fullmatch(folded(each.head))][:1]
    # Millions of labels are compared as text only once.
    names = Column.of(naming[0].head, naming[0].cells().astype("category"), row)
    is_feature = listings.feature_codes(names, expected) >= 0
    counts = np.bincount((_codes([*ids, *classes]) if classes else row)[is_feature])
    is_ranked = any(map(listings.RANK.fullmatch, heads))
    is_ranked &= sum(map(headings.says_only_shap, heads)) <= 1
    # With a sign, a row can have any number of reasons. Else a gap in a full table is refused.
    has_gaps = expected.reasons != "size" and counts.min() < counts.max()
    if counts.max() >= len(expected.names) and not (is_ranked or has_gaps):
        return None
    first_lines = _first_lines(row)
    rest = [replace(each, rows=row) for each in rest]
    export = listings.read_lines(Lines(names, rest, len(first_lines)), expected)
    return _by_row(export, ids, first_lines, expected)


def _id_columns(table: StoredTable, expected: Expected) -> list[Column]:
    """Find the columns that say which row a line is of: the key, or else one named like an id."""
    columns = table.columns
    if expected.key:
        places = matches(headings.WHERE, [each.head for each in columns], expected.key)
        return (
            [columns[places[name]] for name in expected.key]
            if places.keys() == {*expected.key}
            else []
        )
    found = [each for each in columns if _ID.fullmatch(folded(each.head))]
    found = [each for each in found if each.head not in expected.names]
    if not found and table.index is not None and table.index.has_duplicates:
        return [Column.of("index", table.index)] if table.index.nlevels == 1 else []
    if not found and len(columns[0].cells()) == expected.X.shape[0] > len(expected.names):
        # There is one line for each row, with its top reason.
        labels = np.arange(expected.X.shape[0]) if table.index is None else table.index
        return [Column.of("index", labels)] if getattr(labels, "nlevels", 1) == 1 else []
    return found if len(found) == 1 else []


def _numbered(columns: Sequence[Column], expected: Expected) -> dict[str, dict[int, Column]]:
    """Group the headings that differ only in one number, under that heading without it."""
    series: dict[str, dict[int, Column]] = {}
    own = set(map(folded, (*expected.names, *expected.key)))
    # With features such as x1 and x2, shap_x1 is the value of a feature, and not of a place.
    for family in headings.families([each.head for each in columns], expected.names):
        if len(family.places) == len(expected.names) and headings.says_shap(family.affix):
            own |= {folded(columns[at].head) for at in family.places.values()}
    for column in (each for each in columns if folded(each.head) not in own):
        if found := re.fullmatch(r"(.*?)(\d{1,4})(\D*)", column.head):
            head = "_".join(filter(None, (found[1].rstrip("_. "), found[3].lstrip("_. "))))
            series.setdefault(head, {})[int(found[2])] = column
    return series


def _numbered_reasons(table: StoredTable, expected: Expected) -> set[Column]:
    """Find the columns such as reason_1. In a long table, feature_1 and feature_2 name a pair."""
    series = _numbered(table.columns, expected)
    found = [own for own in series.values() if _names_some(own.values(), expected)]
    return (
        {each for own in found for each in own.values()}
        if not _are_pairs(found, expected)
        else set()
    )


def _are_pairs(naming: Sequence[dict[int, Column]], expected: Expected) -> bool:
    """Whether two numbered columns of names hold every ordered pair, each feature with itself."""
    if len(naming) != 1 or len(naming[0]) != 2:
        return False
    first, second = (np.asarray(each.cells()) for each in naming[0].values())
    width = len(expected.names)
    return len(first) >= width**2 and int((first == second).sum()) * width == len(first)


def _names_some(columns: Iterable[Column], expected: Expected) -> bool:
    return listings.names_features(min(columns, key=lambda each: each.head), expected)


def _stacked(head: str, columns: Sequence[Column], row: Any) -> Column:
    def joined(count: int | None = None) -> Any:
        # Columns of categories, or with no filled cell, differ in their types.
        parts = [each.cells(count) for each in columns]
        is_mixed = len({str(each.dtype) for each in parts}) > 1 or parts[0].dtype == "category"
        return pandas().concat([each.astype(object) if is_mixed else each for each in parts])

    return Column(head, joined, lambda: np.concatenate([each.numbers() for each in columns]), row)


# Cells that hold a whole row


def _names_in(found: cells.Unpacked, expected: Expected) -> Column | None:
    return next((each for each in found.columns if listings.names_features(each, expected)), None)


def _is_vector(found: cells.Unpacked, expected: Expected) -> bool:
    width = len(expected.names)
    sizes = {width, width + 1, width * expected.outputs, (width + 1) * expected.outputs}
    return found.array is not None and found.array[0].size in sizes


def _claims_order(found: cells.Unpacked, names: Column, expected: Expected) -> bool:
    """Whether lists of values are ranked. They are not if they are whole, or in the order of X."""
    feature = listings.feature_codes(names, expected)
    row, feature = found.row[feature >= 0], feature[feature >= 0]
    is_whole = (np.bincount(row, minlength=found.height) >= len(expected.names)).all()
    return not (is_whole or (np.diff(feature) > 0)[np.diff(row) == 0].all())


def _with_array(array: Any, rest: list[Column], table: StoredTable, expected: Expected) -> Export:
    """Take an array in the column order of X as the values, with the columns beside it."""
    values, base = split_bias(array, *expected.bias_layout) or (array, None)
    named = matches(headings.WHERE, [each.head for each in rest], expected.names)
    features = {name: rest[at] for name, at in named.items()}
    rest = [each for each in rest if each not in features.values() and not is_index(each.head)]
    bases = [each for each in rest if headings.is_the_base(each.head, expected)]
    if expected.base is not None and not bases:
        raise UsageError(f"The stored values have no column {expected.base!r} for the base value.")
    for column in bases:
        if base is not None and not np.allclose(base.T, column.numbers(), rtol=1e-6, atol=0):
            raise UsageError("The stored values have several base values for one row. Keep one.")
        base = column.numbers() if base is None else base
    others = [each for each in rest if each not in bases]
    return Export(values, base, index=table.index, cells=features, others=others)


# Long tables


def _first_lines(row: Any) -> Any:
    first = np.zeros(row.max() + 1, dtype=np.int64)
    first[row[::-1]] = np.arange(len(row))[::-1]
    return first


def _by_row(export: Export, ids: Sequence[Column], first_lines: Any, expected: Expected) -> Export:
    """Keep one cell for each row of the columns that name the rows or hold their features."""
    return replace(
        export,
        index=_index(ids[0].at(first_lines)) if ids and not expected.key else None,
        ids=[column.at(first_lines) for column in ids],
        cells={name: each.at(first_lines) for name, each in export.cells.items()},
    )


def _names_features(column: Column, expected: Expected) -> bool:
    """Whether the column's cells are text that names most of the features."""
    most = _LABELS_EACH * len(expected.names)
    sample = column.cells(2 * most)
    if not isinstance(next(iter(sample), None), str) or sample.nunique() > most:
        return False
    labels = expected.respelled(list(map(str, column.cells().unique())))
    if len(labels) > most:
        return False
    names = expected.spelled_as(labels).names
    return any(2 * len(each.places) > len(names) for each in headings.families(labels, names))


def _value_columns(columns: list[Column]) -> list[Column]:
    """Find the columns whose headings most clearly say that they hold the values."""
    tests = headings.says_only_shap, headings.says_shap, lambda h: h and _VALUE.fullmatch(folded(h))
    for test in tests:
        if found := [column for column in columns if test(column.head)]:
            return found
    raise UsageError(
        "The stored values have a line for each feature, but no column is named as the value. "
        "Name it 'shap_value'."
    )


def _outputs(columns: list[Column], lines_each: int) -> tuple[Any, list[str], list[Column]]:
    """Return each line's output, a suffix such as ":setosa" for each, and the other columns."""
    for column in [each for each in columns if listings.OUTPUT.fullmatch(folded(each.head))][:1]:
        output, labels = _labels([column])
        # If each row has only one line for a feature, "target" is a fact about the row.
        if len(labels) == 1 or all(_count(each) != lines_each for each in columns):
            suffixes = [f":{label}" if label else "" for label in labels]
            return output, suffixes, [each for each in columns if each is not column]
    return 0, [""], columns


def _rows(entry: Any, width: int, columns: list[Column], expected: Expected) -> tuple[Any, Any]:
    """Return each line's row, and the columns that say it. With none, rows go by their order."""
    places = matches(headings.WHERE, [column.head for column in columns], expected.key)
    if expected.key and len(places) == len(expected.key):
        ids = [columns[places[name]] for name in expected.key]
        return _codes(ids), ids
    for column in sorted(columns, key=lambda column: is_index(column.head)):
        if _count(column) * width == len(entry):
            row = _codes([column])
            if np.bincount(row * width + entry).max() == 1:
                positions = _as_positions(column, expected.X)
                return row if positions is None else positions, [column]
    return pandas().Series(entry).groupby(entry).cumcount().to_numpy(), []


def _count(column: Column) -> int:
    """Count the distinct cells. A column of lists or records cannot name anything, and has 0."""
    try:
        return int(column.cells().nunique())
    except TypeError:
        return 0


def _as_positions(column: Column, X: Any) -> Any:
    """Return each line's row, if the column counts rows from 0 or 1 and X has other labels."""
    if (numbers := column.numbers_if_any()) is None:
        return None
    distinct = np.unique(numbers)
    if distinct[0] not in (0, 1) or (np.diff(distinct) != 1).any():
        return None
    are_labels = is_frame(X) and X.index.isin(distinct).all()
    return None if are_labels else (numbers - distinct[0]).astype(np.int64)


def _index(column: Column) -> Any:
    numbers = column.numbers_if_any()
    return pandas().Index(column.cells() if numbers is None else numbers).rename(column.head)


def _split(column: Column, group: Any, heads: Sequence[str], row: Any) -> list[Column]:
    """Split a column into one for each group of lines, under that group's heading."""
    numbers, group = column.numbers(), np.broadcast_to(group, row.shape)
    # One integer sorts faster than two, and each group's lines must be in the order of the rows.
    order = np.argsort(group * (row.max() + 1) + row)
    parts = np.split(order, np.bincount(group, minlength=len(heads)).cumsum()[:-1])
    return [Column.of(head, numbers[at], row[at]) for head, at in zip(heads, parts, strict=True)]


def _labels(columns: Sequence[Column]) -> tuple[Any, list[str]]:
    """Return a code for each line's labels in these columns, and the text of each code."""
    codes = _codes(columns)
    first = np.unique(codes, return_index=True)[1]
    parts = (map(str, column.cells().iloc[first]) for column in columns)
    return codes, list(map(PAIR_MARK.join, zip(*parts, strict=True)))


def _codes(columns: Sequence[Column]) -> Any:
    """Number the distinct lines from 0, in the order in which they first appear."""
    codes = 0
    for column in columns:
        own, labels = column.cells().factorize(use_na_sentinel=False)
        codes = pandas().factorize(codes * len(labels) + own)[0]
    return codes
