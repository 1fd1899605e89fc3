"""An audit either uses each label in an export or refuses the values. It never ignores a label.

Rows are joined to X by the first of the three labels below that exists, and otherwise by position.
Right values on the wrong rows are FAILED, and the report says so.

Label:
    `key`: A column of X, or a list of them. The export may have further rows. A repeated key is
        refused, and so is a row of X without values.
    The index: It joins the rows, unless it only counts them.
    Features beside the values: They must equal those of X up to their rounding, whichever label
        joins the rows. They are never mistaken for the values.

The base is a column or line with a name like `base_value`, `expected_value`, `bias`, `BiasTerm` or
`intercept`. Name any other with `base="start"`. Numbers in `base` are checked as well.

A heading can name its output by the class's label or position, as in `shap_age_1` or `age:setosa`.
Values for one class of several need `output`, such as `output=1` for the positive class of a
scikit-learn forest.

The report lists the columns that it did not check.
"""

import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck.audits.stored.records import Column, Expected, Export, StoredTable, pandas
from shapcheck.contract.arrays import Ints
from shapcheck.contract.errors import UsageError
from shapcheck.contract.words import counted, listed
from shapcheck.models.library import fitted_names
from shapcheck.tables.containers import as_pandas, is_arrow, is_frame
from shapcheck.tables.schema import folded, matches
from shapcheck.truth import Problem

WHERE = "the stored values"

_MOST_DECIMALS = 8
# An export often keeps only six digits of a feature.
_DIGITS = 1e-5


def key_names(key: Any) -> tuple[Any, ...]:
    return () if key is None else tuple(key) if isinstance(key, list | tuple) else (key,)


def without_key(model: Any, rows: Any, key: Any) -> Any:
    """Drop the key's columns from the user's table, except those that the model takes."""
    apart = [name for name in key_names(key) if name not in fitted_names(model)]
    if apart and is_arrow(rows):
        heads = getattr(rows, "column_names", None) or rows.columns
        return rows.select([head for head in heads if head not in apart])
    return rows.drop(columns=apart, errors="ignore") if apart and is_frame(rows) else rows


def key_of(X: Any, key: Any) -> Any:
    """Return the key of each row as a pandas index, or None if there is no key."""
    if not (names := key_names(key)):
        return None
    X = as_pandas(X)
    for name in names:
        if not is_frame(X) or name not in (*X.columns, *X.index.names):
            raise UsageError(f"X has no column {name!r}, so it cannot be the key.")
    labels = [X[name] if name in X.columns else X.index.get_level_values(name) for name in names]
    return X.iloc[:, :0].set_index(labels).index


def keyed(problem: Problem, index: Any) -> Problem:
    """Make the key the index of X, so that it joins stored values and names rows in reports."""
    if index is None or not is_frame(problem.X):
        return problem
    return replace(problem, X=problem.X.set_axis(index))


def shared_key(table: StoredTable, X: Any) -> tuple[str, ...]:
    """Take the index of X as the key, if it is unique and the table has columns of its names."""
    if not is_frame(X) or None in X.index.names or not X.index.is_unique:
        return ()
    names, heads = tuple(map(str, X.index.names)), {folded(each.head) for each in table.columns}
    return names if heads.issuperset(map(folded, names)) else ()


def join(
    export: Export,
    height: int,
    expected: Expected,
    may_lack: Callable[[Ints], bool],
    *,
    is_table: bool,
) -> tuple[Ints | None, list[str]]:
    """Find the stored row of each row of X, or None if rows go by position. Also return notes.

    Args:
        height: The number of stored rows.
        may_lack: Tells whether these rows of X need no stored row. A key then gives them −1.
        is_table: False for a result object. Its own copy of the rows may be encoded, so a
            difference from X is only noted.
    """
    X, key = expected.X, expected.key
    places = _by_key(export, X, key, may_lack) if key else _by_index(export.index, X)
    means, fits = "their index", places is not None or height == X.shape[0]
    stated = np.arange(X.shape[0]) if places is None else places
    if any(c.rows is not None and len(c.rows) != height for c in export.cells.values()):
        raise UsageError(
            "The export lists the features' own values for only some rows. Drop the lines that "
            "hold them."
        )
    # Beside the values of a pipeline's last step, the original or the transformed cells may stand.
    kinds = [each for each in expected.features if not each.keys().isdisjoint(export.cells)]
    differences = [_difference(export, each, stated) for each in kinds if fits]
    difference = differences[0] if differences and all(differences) else None
    if places is None and (difference or not fits):
        joins = (_by_features(export, each, len(expected.names)) for each in kinds)
        places = next((each for each in joins if each is not None), None)
        means = "the feature values that are stored with them"
        difference = difference if places is None else None
    if places is None and not fits:
        raise UsageError(
            f"The stored values do not fit X. They have shape {(height, len(expected.names))}, and "
            f"X has {counted(X.shape[0], 'row')}. Pass the same rows, or join them with a key."
        )
    if difference and is_table:
        raise UsageError(
            f"{difference} Pass the rows that were explained, and a key if their order differs. "
            "Or drop the features from the stored values."
        )
    notes = []
    if places is not None and not key and (np.diff(places) < 0).any():
        notes.append(f"The stored rows are in another order than X, and were matched by {means}.")
    if places is not None and (further := height - int((places >= 0).sum())):
        notes.append(f"{further:,} of the {height:,} stored rows are not in X.")
    return places, [*notes, *filter(None, [difference])]


def _by_key(export: Export, X: Any, key: Sequence[str], may_lack: Callable[[Ints], bool]) -> Ints:
    """Join the export's key columns to the index of X, which `keyed` has set."""
    columns = [*export.cells.values(), *export.others, *export.ids]
    places = matches(WHERE, [column.head for column in columns], key)
    for name in (name for name in key if name not in places):
        raise UsageError(f"The stored values have no column {name!r}, so it cannot be the key.")
    ours, theirs = _comparable_labels(X.index, [columns[places[name]].cells() for name in key])
    for who, labels in (("X", ours), (WHERE, theirs)):
        for label in labels[labels.duplicated() & labels.isin(ours)][:1].tolist():
            raise UsageError(
                f"Several rows of {who} have the key {label!r}. A key must name one row. It can "
                "be a list of columns."
            )
    return _places(ours, theirs, "key", may_lack)


def _by_index(index: Any, X: Any) -> Ints | None:
    """Join the two indexes. Return None if they are equal, or if one only counts the rows."""
    if index is None or not is_frame(X) or index.nlevels != X.index.nlevels:
        return None
    ours, theirs = _comparable_labels(
        X.index, [index.get_level_values(at) for at in range(index.nlevels)]
    )
    is_counting = [_is_counting(labels) for labels in (ours, theirs)]
    if ours.equals(theirs) or all(is_counting) or (is_counting[1] and len(ours) == len(theirs)):
        return None
    if is_counting[0] and not (len(ours) == len(theirs) and ours.isin(theirs).all()):
        return None
    if ours.has_duplicates or theirs.has_duplicates:
        raise UsageError(
            "X and the stored values have different indexes, with repeated labels. Pass a key, or "
            "reset both indexes to match the rows by position."
        )
    return _places(ours, theirs, "index", lambda rows: False)


def _is_counting(labels: Any) -> bool:
    """Whether the labels count from 0, or from 1 as in R."""
    return any(labels.equals(pandas().RangeIndex(at, at + len(labels))) for at in (0, 1))


def _comparable_labels(index: Any, levels: Sequence[Any]) -> list[Any]:
    """Convert both sides' labels to one type, since a file gives numbers and dates as text."""
    sides: list[list[Any]] = [[], []]
    for at, level in enumerate(levels):
        pair = [pandas().Index(np.asarray(each)) for each in (index.get_level_values(at), level)]
        kinds = [each.dtype.kind for each in pair]
        # pandas 2 finds a date among texts, but then cannot join the two.
        if "O" in kinds and ("M" in kinds or not pair[0].isin(pair[1]).all()):
            parse = pandas().to_datetime if "M" in kinds else pandas().to_numeric
            with suppress(TypeError, ValueError):
                pair = list(map(parse, pair))
        for side, labels in zip(sides, pair, strict=True):
            side.append(labels)
    return [side[0] if len(side) == 1 else pandas().MultiIndex.from_arrays(side) for side in sides]


def _places(ours: Any, theirs: Any, what: str, may_lack: Callable[[Ints], bool]) -> Ints:
    wanted = np.flatnonzero(theirs.isin(ours))
    places = theirs[wanted].get_indexer(ours)
    if (lacking := ours[places < 0]).size and not may_lack(np.flatnonzero(places < 0)):
        shown = listed(map(repr, lacking[:3].tolist()), 3)
        remedy = (
            ""
            if what == "key"
            else " To match the rows by position, reset the index of the values."
        )
        raise UsageError(
            f"{len(lacking):,} of the {counted(len(ours), 'row')} of X have no stored values. "
            f"Among them are the rows with the {what} {shown}. Audit only the rows that have "
            f"values.{remedy}"
        )
    return np.asarray(np.append(wanted, -1)[places])


def _difference(export: Export, features: Mapping[str, Column], rows: Ints) -> str | None:
    """Describe the first feature beside these stored rows that differs from X, if any does."""
    for name, ours, theirs, decimals in _compared(export, features):
        theirs = theirs[rows]
        if ours.dtype.kind == "f":
            slack = _DIGITS * np.abs(ours) + (0 if decimals is None else 0.5 * 10.0**-decimals)
            with np.errstate(invalid="ignore"):
                differs = np.abs(ours - theirs) > slack
        else:
            differs = (ours != theirs) & (ours != "") & (theirs != "")
        differs &= rows >= 0
        for row in np.flatnonzero(differs)[:1]:
            return (
                f"The feature {name!r} beside the stored values differs from X on "
                f"{counted(int(differs.sum()), 'row')}: row {row} has {theirs[row]} there, and "
                f"{ours[row]} in X."
            )
    return None


def _by_features(export: Export, features: Mapping[str, Column], width: int) -> Ints | None:
    """Join rows with equal features. Return None unless every row of X finds one."""
    sides: list[dict[str, Any]] = [{}, {}]
    for name, ours, theirs, decimals in _compared(export, features):
        for side, cells in zip(sides, (ours, theirs), strict=True):
            side[name] = comparable(cells, decimals) if cells.dtype.kind == "f" else cells
    if not sides[0]:
        return None
    labels = []
    for side in sides:
        hashes = pandas().util.hash_pandas_object(pandas().DataFrame(side), index=False)
        # Rows that are equal in every feature have equal values, so any pairing of them is right.
        if len(side) < width and hashes.duplicated().any():
            return None
        labels.append(pandas().MultiIndex.from_arrays([hashes, hashes.groupby(hashes).cumcount()]))
    places: Ints = labels[1].get_indexer(labels[0])
    return places if (places >= 0).all() else None


def _compared(export: Export, features: Mapping[str, Column]) -> Iterator[Any]:
    """Yield each feature's name, its cells in X and in the export, and the export's decimals."""
    for name in (name for name in export.cells if name in features):
        pair = features[name], export.cells[name]
        ours, theirs = (column.numbers_if_any() for column in pair)
        if ours is not None and theirs is not None:
            ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
            yield name, ours, theirs, decimals_in(theirs)
        elif ours is None and theirs is None:
            yield name, *(_texts(column.cells()) for column in pair), None


def comparable(numbers: Any, decimals: int | None) -> Any:
    """Round as an export did and then to float32, so that equal cells have equal bits."""
    with np.errstate(over="ignore"):
        numbers = numbers.astype(np.float64).round(decimals) if decimals else numbers
        return np.where(np.isnan(numbers), np.nan, numbers + 0.0).astype(np.float32)


def decimals_in(numbers: Any) -> int | None:
    """Find the number of decimals that a column was rounded to, if it was."""
    sample = numbers[np.isfinite(numbers)][:1000]
    with np.errstate(all="ignore"):
        fitting = (d for d in range(_MOST_DECIMALS + 1) if (sample.round(d) == sample).all())
        return next(fitting, None)


def _texts(cells: Any) -> Any:
    codes, labels = cells.factorize()
    texts = [unicodedata.normalize("NFC", str(label)).strip().casefold() for label in labels]
    return np.array([*("" if t in ("nan", "none") else t for t in texts), ""], dtype=object)[codes]
