"""An export may list only the top reasons of each row, with or without their values.

The audit checks what such an export claims: that each value is right, and that these are the row's
top reasons in this order. The number of reasons is that of the numbered columns, or of the longest
list. The verdict says what the export did not hold.

Layout:
    Numbered columns: For example `reason_1`, `shap_1`, `reason_2`, `shap_2`. The numbers give the
        order.
    A long table: For example `id`, `feature`, `shap_value`, `rank`. Without `rank`, no order is
        checked.
    A column of lists: For example `["age", "debt"]`, or records with a feature and a value. The
        list gives the order, unless it has the values of all features or always follows the order
        of X.
    A column of mappings: Each cell maps names to values. No order is checked.

Special case:
    A row with fewer reasons: It is right only if it has no more. In a long table with a key, such a
        row may have no line at all.
    A feature whose value is zero: It may fill a place, or be left out. If `reasons` has a sign, a
        feature of the other sign may not fill a place.
    A remainder, named like `other` or `shap_remaining_total`: The base, the values and the
        remainder must add up to the prediction.
    Several classes: A column `class` or `predicted_class` says which class the reasons explain.
        Otherwise pass `output`.
    Full values beside the reasons: Both are judged.

Implementation:

Long tables, numbered columns and columns of lists all reduce to `Lines`: one line for each feature
that a row names. `read_lines` finds the value, the rank and the class of each line by their
headings. If every row has a value for every feature, and no order is claimed, the result is the
same as that of a wide table. Otherwise it is a `Listing`, which is judged on what it claims.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shapcheck.audits.stored import headings
from shapcheck.audits.stored.records import Column, Expected, Export, Listing, Records, pandas
from shapcheck.contract.errors import UsageError
from shapcheck.contract.words import listed
from shapcheck.tables.schema import folded, matches

OUTPUT = re.compile(r"(class|output|target)(_?(name|label|index|id))?")
RANK = re.compile(r"(.*[_.])?(rank|ranking|rnk|rn|position|priority)|(reason_?)?order|reason_?n.*")
_PREDICTED = re.compile(r"pred(icted|iction)?_?(class|label)|prediction")
_REST = re.compile(
    r"((shap|sum|of|all|the|total|\d)[_.]?)*(remain(ing|der)|rest|others?)"
    r"([_.]?(shap|sum|total|features?|values?|contributions?|attributions?))*"
)
_WEIGHT = re.compile(r"strength|weight|score")
_PLAIN_VALUE = re.compile(r"(^|[_.])val(ue)?s?($|[_.])")
# Such a heading is about a value or about the feature's cell, and is not the value itself.
_NO_VALUE = re.compile(r"(^|[_.])(abs(olute)?|actual|input|qualitative|mean|pct|percent)($|[_.])")
_FRACTION = re.compile(r"-?\d*[.,]\d+([eE].*)?")
_BLANKS = ("", "-", "na", "n/a", "<na>", "nan", "none", "null")
# What a label can name besides a feature, whose code is its position.
_BLANK, _BASE, _REMAINDER, _UNKNOWN = -1, -2, -3, -4
_SAMPLE = 2000


class Lines(NamedTuple):
    """One line for each feature that a row names.

    Attributes:
        names: The label of each line. Its `rows` are the stored rows that the lines belong to.
        columns: The other columns. Those with `rows` have a cell for each line, and the others
            have one for each row.
        height: The number of stored rows.
        place: Each line's place in its row, from 0, if the layout itself gives one.
    """

    names: Column
    columns: Sequence[Column]
    height: int
    place: Any = None


def names_features(column: Column, expected: Expected) -> bool:
    """Whether most of the column's filled cells are the names of features."""
    sample = column.cells(_SAMPLE).dropna()
    if not len(sample) or not all(isinstance(cell, str) for cell in sample):
        return False
    # Any column of a CSV file may hold the text of numbers.
    if _FRACTION.fullmatch(sample.iloc[0]):
        return False
    if sample.str.isdigit().all() and not re.search("feature|reason|name|var", folded(column.head)):
        return False
    codes = feature_codes(Column.of("", sample), expected)
    return bool((codes >= 0).sum() > (codes == _UNKNOWN).sum())


def feature_codes(names: Column, expected: Expected) -> Any:
    """Find the position in X of the feature that each label names, or another negative code."""
    codes, found = names.cells().factorize()
    labels = expected.respelled([str(label).strip() for label in found])
    features = expected.spelled_as(labels).names
    families = [each.places for each in headings.families(labels, features) if each.affix]
    places = max([matches(headings.WHERE, labels, features), *families], key=len)
    # Several labels can be one name in another letter case, or with blanks around it.
    known = {labels[at]: j for j, name in enumerate(features) if (at := places.get(name, -1)) >= 0}
    known = {folded(label): j for label, j in known.items()} | known

    def code(label: str) -> int:
        if (j := known.get(label, known.get(folded(label)))) is not None:
            return j
        if folded(label) in _BLANKS:
            return _BLANK
        is_rest = _REST.fullmatch(folded(label))
        return (
            _BASE if headings.is_the_base(label, expected) else _REMAINDER if is_rest else _UNKNOWN
        )

    return np.array([*map(code, labels), _BLANK], dtype=np.int32)[codes]


def read_lines(lines: Lines, expected: Expected) -> Export:
    """Read the lines as full values if they hold them, and else as a listing."""
    row, feature = lines.names.rows, feature_codes(lines.names, expected)
    for line in np.flatnonzero(feature == _UNKNOWN)[:1]:
        raise UsageError(
            f"The stored values name {lines.names.cells().iloc[line]!r} in {lines.names.head!r}, "
            "and X has no such feature. Spell the names as in X."
        )
    named = matches(headings.WHERE, [each.head for each in lines.columns], expected.names)
    cells = {name: lines.columns[at] for name, at in named.items()}
    left = [each for each in lines.columns if each not in cells.values()]

    def taken(test: Any) -> list[Column]:
        found = [each for each in left if test(each) and each.head not in expected.key]
        left[:] = [each for each in left if each not in found]
        return found

    totals = {
        _BASE: taken(lambda each: headings.is_the_base(each.head, expected)),
        _REMAINDER: taken(lambda each: _REST.fullmatch(folded(each.head))),
    }
    ranks = taken(lambda each: each.rows is not None and RANK.fullmatch(folded(each.head)))
    output, classes = _outputs(lines, left, expected)
    column = _value_column([each for each in left if each.rows is not None], feature, expected)
    taken(lambda each: each is column or each is classes)
    value = None if column is None else column.numbers()
    if value is not None and (np.abs(value[feature == _BLANK]) > 0).any():
        raise UsageError("The stored values have a value without a feature. Name it, or drop it.")

    def records(kept: Any, numbers: Any, rank: Any = None) -> Records:
        kept = kept & (output >= 0)
        parts = (None if each is None else each[kept] for each in (numbers, rank))
        return Records("values", row[kept], feature[kept], output[kept], *parts)

    def total(code: int, missing: float) -> Any:
        """Gather the base or the remainder, from its lines and from its columns."""
        found = [] if value is None else [records(feature == code, value)]
        for each in totals[code]:
            if each.rows is None and expected.checked_outputs == 1:
                found.append(Records("base", None, 0, 0, each.numbers()))
            else:
                numbers = each.numbers()[row] if each.rows is None else each.numbers()
                found.append(records(output >= 0, numbers))
        return _for_each_row(found, np.full(shape, missing), "remainder" * (code == _REMAINDER))

    shape, width = (lines.height, expected.checked_outputs), len(expected.names)
    base, rest = total(_BASE, np.nan), total(_REMAINDER, 0.0)
    if base is None and expected.base is not None:
        raise UsageError(f"The stored values have no column {expected.base!r} for the base value.")
    base = base if base is None or shape[1] > 1 else base[:, 0]
    rank = _ranks(ranks[0]) if ranks else lines.place
    found = records(feature >= 0, value, rank)
    beside: Any = {"base": base, "cells": cells, "others": [*left, *ranks[1:]], "is_labelled": True}
    if rank is None and rest is None and len(found.row) == width * np.prod(shape):
        if value is None:
            raise UsageError(
                "The stored values name every feature, with no value and no rank, so there is "
                "nothing to check. Add a column 'shap_value' or 'rank'."
            )
        return Export(records=[found], **beside)
    least = 1 if lines.place is None else 1 + int(lines.place.max(initial=0))
    return Export(listing=_listing(found, shape, width, rest, least), **beside)


def _outputs(lines: Lines, columns: list[Column], expected: Expected) -> tuple[Any, Column | None]:
    """Find each line's output, and the column that says it. An unchecked output gets −1."""
    row, is_several = lines.names.rows, expected.checked_outputs > 1
    first = np.zeros(len(row), dtype=np.int32)
    found = [each for each in columns if OUTPUT.fullmatch(folded(each.head))]
    # With one cell for each row, "target" is the row's true class, which says nothing of reasons.
    found = [c for c in found if c.rows is not None or not folded(c.head).startswith("target")]
    predicted = [each for each in columns if is_several and _PREDICTED.fullmatch(folded(each.head))]
    if (column := next(iter(found or predicted), None)) is None:
        if is_several:
            raise UsageError(
                f"The model has {expected.outputs} outputs, and the stored reasons do not say "
                "which one they explain. Add a column named 'class', or say which: output=1, or "
                "--output 1."
            )
        return first, None
    codes, labels = column.cells().factorize(use_na_sentinel=False)
    codes, labels = codes[row] if column.rows is None else codes, list(map(str, labels))
    named = expected.outputs_named(labels)
    if is_several and None in named:
        label = labels[named.index(None)]
        raise UsageError(f"The model has no class {label!r}, which {column.head!r} names.")
    if is_several:
        return np.array(named, dtype=np.int32)[codes], column if found else None
    if len(labels) == 1:
        expected.check_output(labels[0])
    of_row = np.zeros(lines.height, dtype=codes.dtype)
    of_row[row] = codes
    # If each row has only one class, "target" is a fact about the row.
    if (of_row[row] == codes).all():
        return first, column if len(labels) == 1 else None
    checked = 1 if expected.chosen is None else expected.chosen
    if checked not in named:
        raise UsageError(f"No line of the stored values has output {checked} in {column.head!r}.")
    return np.where(codes == named.index(checked), first, -1), column


def _value_column(columns: list[Column], feature: Any, expected: Expected) -> Column | None:
    """Find the column whose heading most clearly says that it holds the values, if any does."""
    columns = [each for each in columns if not _NO_VALUE.search(folded(each.head))]
    for test in (headings.says_only_shap, headings.says_shap):
        if found := [each for each in columns if test(each.head)]:
            break
    else:
        # A column that is only called "value" can as well hold the row's cell of that feature.
        columns = [each for each in columns if _may_be_values(each, feature, expected)]
        found = [each for each in columns if _WEIGHT.search(folded(each.head))]
        found = found or [each for each in columns if _PLAIN_VALUE.search(folded(each.head))]
        if columns and not found:
            raise UsageError(
                f"The stored values have numbers in {columns[0].head!r} for each feature. If they "
                "are SHAP values, name that column 'shap_value'. If not, drop it."
            )
    if len(found) > 1:
        heads = listed((repr(each.head) for each in found), 4)
        raise UsageError(f"Several columns can be the stored values: {heads}. Keep one.")
    return next(iter(found), None)


def _may_be_values(column: Column, feature: Any, expected: Expected) -> bool:
    """Whether the column has fractions that are neither the cells of X nor a fact of the row."""
    if (numbers := column.numbers_if_any()) is None or not (feature >= 0).any():
        return False
    if not _PLAIN_VALUE.search(folded(column.head)) and (
        not (numbers % 1 > 0).any() or (is_repeated(column) and np.bincount(column.rows).max() > 1)
    ):
        return False
    is_used = (feature >= 0) & (np.abs(numbers) > 0)
    j = int(np.bincount(feature[is_used], minlength=1).argmax())
    own = headings.Family("", "", {expected.names[j]: 0})
    some = [Column.of("", numbers[feature == j])]
    return not any(any(headings.are_features(own, some, each)) for each in expected.features)


def is_repeated(column: Column) -> bool:
    """Whether a column of numbers has the same number on all lines of each row."""
    numbers = column.numbers()
    of_row = np.zeros(column.rows.max() + 1, dtype=numbers.dtype)
    of_row[column.rows] = numbers
    return np.array_equal(of_row[column.rows], numbers, equal_nan=True)


def _ranks(column: Column) -> Any:
    """Count the ranks from 0, whether the export counts from 0 or from 1."""
    ranks = column.numbers()
    return ranks - min(1, np.nanmin(ranks, initial=1))


def _for_each_row(found: Sequence[Records], array: Any, name: str) -> Any:
    """Write the records to an array of rows and outputs. Return None if there are none."""
    for each in found:
        array[each.rows, each.output] = each.value
    for each in found:
        if not np.array_equal(array[each.rows, each.output], each.value, equal_nan=True):
            raise UsageError(
                f"The stored values have several {name or 'base value'}s for one row. Keep one."
            )
    return array if any(len(each.value) for each in found) else None


def _listing(found: Records, shape: tuple[int, int], width: int, rest: Any, least: int) -> Listing:
    """Put each record at its place in its row.

    Args:
        least: The number of places that the layout has, even if no row fills them.
    """
    group = found.row * shape[1] + found.output
    rank = np.zeros(len(group)) if found.rank is None else found.rank
    if not ((rank >= 0) & (rank < max(width, least))).all():
        raise UsageError(f"The ranks of the stored values must count from 0 or 1 up to {width}.")
    order = np.argsort(group * (2 * max(width, least)) + (2 * rank).astype(np.int64))
    group, counts = group[order], np.bincount(group, minlength=np.prod(shape))
    place = np.arange(len(group)) - (counts.cumsum() - counts)[group]
    is_tied = (np.diff(group) == 0) & (np.diff(rank[order]) == 0)
    if is_tied.any():
        _refuse_copies(found)
    elif found.rank is not None:
        # A rank that is skipped leaves its place empty.
        place = np.maximum(place, rank[order].astype(np.int64))
    size = (shape[0], max(least, 1 + int(place.max(initial=0))), shape[1])
    entries = found.row[order], place, found.output[order]
    features: Any = np.full(size, _BLANK, dtype=np.int32)
    values = None
    features[entries] = found.feature[order]
    if found.value is not None:
        values = np.zeros(size)
        values[entries] = found.value[order]
    # Many exports explain only the class that was predicted. Any other empty list is a claim.
    is_stated = counts.reshape(shape) > 0
    is_stated |= shape[1] == 1 or not (is_stated.sum(axis=1) == 1).all()
    return Listing(features, values, rest, is_stated, is_ordered=found.rank is not None)


def _refuse_copies(found: Records) -> None:
    """Refuse lines that stand twice, as when a job wrote one part again."""
    parts = {name: each for name, each in found._asdict().items() if np.ndim(each)}
    hashes = pandas().util.hash_pandas_object(pandas().DataFrame(parts, copy=False), index=False)
    # Without a value or a rank, one such line is a reason that a row names twice.
    copies = hashes.duplicated().to_numpy()
    for row in np.unique(found.row[copies])[:1]:
        if len(parts) > 3 or 2 * copies[found.row == row].sum() >= (found.row == row).sum():
            raise UsageError(
                f"The stored values repeat {copies.sum():,} of their lines, first in stored row "
                f"{row}. Drop the copies."
            )
