"""Finds the stored row of each row of X: by a key, by an index, or by the features beside it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from shapcheck.audits.stored.columns import pandas
from shapcheck.audits.stored.headings import WHERE
from shapcheck.audits.stored.layout import Export, Layout
from shapcheck.contract.arrays import Ints
from shapcheck.contract.errors import UsageError
from shapcheck.contract.words import counted, listed
from shapcheck.tables.containers import is_frame
from shapcheck.tables.headings import matches

_MOST_DECIMALS = 8
# An export often keeps six digits of a feature.
_DIGITS = 1e-5


def by_key(export: Export, X: Any, key: Sequence[str]) -> Ints:
    """The key is the index of X."""
    columns = list({**export.cells, **export.others}.values())
    places = matches(WHERE, [column.head for column in columns], key)
    for name in (name for name in key if name not in places):
        raise UsageError(f"The stored values have no column {name!r}, so it cannot be the key.")
    ours, theirs = _alike(X.index, [columns[places[name]].cells() for name in key])
    for who, labels in (("X", ours), (WHERE, theirs)):
        for label in labels[labels.duplicated() & labels.isin(ours)][:1].tolist():
            raise UsageError(
                f"Several rows of {who} have the key {label!r}. A key must name one row. It can "
                "be a list of columns."
            )
    return _places(ours, theirs, "key")


def by_index(index: Any, X: Any) -> Ints | None:
    """None where the rows go by position, since an index only counts them or the two are equal."""
    if index is None or not is_frame(X) or index.nlevels != X.index.nlevels:
        return None
    ours, theirs = _alike(X.index, [index.get_level_values(at) for at in range(index.nlevels)])
    is_counting = [_is_counting(labels) for labels in (ours, theirs)]
    if ours.equals(theirs) or all(is_counting) or (is_counting[1] and len(ours) == len(theirs)):
        return None
    if is_counting[0] and not (len(ours) == len(theirs) and ours.isin(theirs).all()):
        return None
    if ours.has_duplicates or theirs.has_duplicates:
        raise UsageError(
            "X and the stored values have different indexes, with repeated labels. Pass a key, or "
            "reset both indexes to go by position."
        )
    return _places(ours, theirs, "index")


def disagreement(export: Export, layout: Layout, rows: Ints) -> str | None:
    """How the features that stand beside these stored rows differ from X, if they do."""
    for name, ours, theirs, decimals in _compared(export, layout):
        theirs = theirs[rows]
        if ours.dtype.kind == "f":
            slack = _DIGITS * np.abs(ours) + (0 if decimals is None else 0.5 * 10.0**-decimals)
            with np.errstate(invalid="ignore"):
                differs = np.abs(ours - theirs) > slack
        else:
            differs = (ours != theirs) & (ours != "") & (theirs != "")
        for row in np.flatnonzero(differs)[:1]:
            return (
                f"The feature {name!r} beside the stored values differs from X on "
                f"{counted(int(differs.sum()), 'row')}: row {row} has {theirs[row]} there, and "
                f"{ours[row]} in X."
            )
    return None


def by_features(export: Export, layout: Layout) -> Ints | None:
    """The stored rows that have the features of the rows of X, if each of those has one."""
    sides: list[dict[str, Any]] = [{}, {}]
    for name, ours, theirs, decimals in _compared(export, layout):
        for side, cells in zip(sides, (ours, theirs), strict=True):
            side[name] = comparable(cells, decimals) if cells.dtype.kind == "f" else cells
    if not sides[0]:
        return None
    labels = []
    for side in sides:
        hashes = pandas().util.hash_pandas_object(pandas().DataFrame(side), index=False)
        # Equal rows have equal values, but only if all features are there to show it.
        if len(side) < len(layout.names) and hashes.duplicated().any():
            return None
        labels.append(pandas().MultiIndex.from_arrays([hashes, hashes.groupby(hashes).cumcount()]))
    places: Ints = labels[1].get_indexer(labels[0])
    return places if (places >= 0).all() else None


def _compared(export: Export, layout: Layout) -> Any:
    """Each feature in X and in the export, as floats or as text, and the export's decimals."""
    features = layout.features
    for name in (name for name in export.cells if name in features):
        pair = features[name], export.cells[name]
        ours, theirs = (column.numbers_if_any() for column in pair)
        if ours is not None and theirs is not None:
            ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
            yield name, ours, theirs, decimals_in(theirs)
        elif ours is None and theirs is None:
            yield name, *(_texts(column.cells()) for column in pair), None


def comparable(numbers: Any, decimals: int | None) -> Any:
    """As float32, and rounded as an export is, so that equal cells have equal bits."""
    with np.errstate(over="ignore"):
        numbers = numbers.astype(np.float64).round(decimals) if decimals else numbers
        return np.where(np.isnan(numbers), np.nan, numbers + 0.0).astype(np.float32)


def decimals_in(numbers: Any) -> int | None:
    """The decimals to which a column was rounded, if it was."""
    sample = numbers[np.isfinite(numbers)][:1000]
    with np.errstate(all="ignore"):
        fitting = (d for d in range(_MOST_DECIMALS + 1) if (sample.round(d) == sample).all())
        return next(fitting, None)


def _texts(cells: Any) -> Any:
    codes, labels = cells.factorize()
    texts = [str(label).strip().casefold() for label in labels]
    return np.array([*("" if t in ("nan", "none") else t for t in texts), ""], dtype=object)[codes]


def _is_counting(labels: Any) -> bool:
    """From 0, or from 1 as in R."""
    return any(labels.equals(pandas().RangeIndex(at, at + len(labels))) for at in (0, 1))


def _alike(index: Any, levels: Sequence[Any]) -> list[Any]:
    """Both sides' labels as indexes that can be compared, though one may be text from a file."""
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


def _places(ours: Any, theirs: Any, what: str) -> Ints:
    wanted = np.flatnonzero(theirs.isin(ours))
    places = theirs[wanted].get_indexer(ours)
    if (lacking := ours[places < 0]).size:
        shown = listed(map(repr, lacking[:3].tolist()), 3)
        remedy = "" if what == "key" else " To go by position, reset the index of the values."
        raise UsageError(
            f"{len(lacking):,} of the {counted(len(ours), 'row')} of X have no stored values. "
            f"Their {what} is such as {shown}. Audit only the rows that have values.{remedy}"
        )
    return np.asarray(wanted[places])
