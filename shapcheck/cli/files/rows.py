"""Turns a file's columns into the rows that a model takes."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.cli.files.numerals import FLAGS, MISSING, is_number
from shapcheck.cli.files.sheets import Dialect, Expected, Sheet
from shapcheck.cli.files.tables import read_table
from shapcheck.contract import words
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require
from shapcheck.tables.containers import is_frame
from shapcheck.tables.headings import folded, is_index, matches
from shapcheck.trees.model import TreeModel

_LISTED = 8


def load_rows(
    path: Path,
    model: Any,
    read: TreeModel,
    dialect: Dialect,
    key: Sequence[str] = (),
    like: Any = None,
) -> tuple[Any, list[str]]:
    """The rows, with the features in the file's order, and notes on how they were read.

    The columns of `key` are kept too. Columns that the rows `like` have too are spelled as there.
    """
    spellings = {folded(str(head)): head for head in getattr(like, "columns", ())}
    names = read.feature_names or ()
    sheet = read_table(path, Expected(names, read.categories.keys()), dialect)
    if not isinstance(sheet, Sheet):
        return read.schema.as_table(str(path), sheet), []
    keys = matches(path, sheet.heads or (), key)
    places, notes = _places(sheet, read, keys.values()), list(sheet.notes)
    labels = _labels(model, read, sheet, places)
    # LightGBM stores a space in a name as an underscore. There, the file's spelling stays.
    is_lightgbm = read.model_class.startswith("lightgbm.")
    columns = {}
    for j, at in sorted(enumerate(places), key=lambda pair: pair[1]):
        head: Any = sheet.heads[at].strip() if sheet.heads else j
        if not names:
            head = head if head in spellings.values() else spellings.get(folded(str(head)), head)
        elif not (is_lightgbm and str(head).replace(" ", "_") == names[j]):
            head = names[j]
        if j in labels:
            columns[head] = _categorical(sheet, at, labels[j])
            if unseen := list(getattr(columns[head], "categories", ()))[len(labels[j]) :]:
                notes.append(f"In {path}, the model never saw {listed(unseen)} in {head!r}.")
        elif j in read.categories:
            columns[head] = _codes(sheet, at)
            notes.append(f"The model has no labels for {head!r}, so it is read as category codes.")
        else:
            columns[head] = sheet.numbers(at)
    heads = sheet.heads or ()
    columns |= {name: sheet.cells(at) for name, at in keys.items() if at not in places}
    taken = {*places, *keys.values()}
    if extra := [head or "(index)" for at, head in enumerate(heads) if at not in taken]:
        notes.append(f"The model does not take these columns of {path}: {listed(extra)}.")
    if heads and not names:
        notes.append(f"The model has no feature names, so the columns of {path} go by position.")
    frame = require("pandas", "Reading a table").DataFrame(columns)
    if (index := sheet.index()) is not None:
        frame.index = index
    return frame if heads or names or labels else frame.to_numpy(), notes


def with_missing(rows: Any, marker: float, read: TreeModel) -> Any:
    """The rows with NaN for each number that the model cannot tell from `marker`."""
    rounded = read.ensemble.rounded

    def cleared(numbers: Any) -> Any:
        if numbers.dtype.kind not in "biuf":
            return numbers
        is_marker = rounded(np.asarray(numbers, dtype=np.float64)) == rounded(np.array([marker]))
        return np.where(is_marker, np.nan, numbers) if is_marker.any() else numbers

    if not is_frame(rows):
        return cleared(rows)
    return type(rows)({head: cleared(column) for head, column in rows.items()})


def listed(names: Sequence[Any]) -> str:
    return words.listed((f"{name!r:.80}" for name in names), _LISTED)


def _places(sheet: Sheet, read: TreeModel, keys: Collection[int]) -> list[int]:
    """For each of the model's features, its column in the file."""
    width, names, heads = read.ensemble.n_features, read.feature_names, sheet.heads
    if names and heads:
        found = matches(sheet.path, heads, names)
        if lacking := [name for name in names if name not in found]:
            raise UsageError(
                f"{sheet.path} lacks these columns of the model: {listed(lacking)}. Its header "
                f"has {listed(heads)}. Add or rename them."
            )
        return [found[name] for name in names]
    places = list(range(len(sheet.columns)))
    if heads:
        places = [at for at in places if not is_index(heads[at].strip()) and at not in keys]
    # A spreadsheet writes empty columns beside a table.
    while len(places) > width and not heads and sheet.is_empty(places[-1]):
        places.pop()
    if len(places) != width:
        raise UsageError(
            f"{sheet.path} has {len(places)} columns, and the model takes {width}. "
            f"{'The file has no header' if names else 'The model has no feature names'}, so give "
            "just its features, in the order of training."
        )
    return places


def _labels(
    model: Any, read: TreeModel, sheet: Sheet, places: list[int]
) -> dict[int, Sequence[Any]]:
    """The labels of the features that the model takes as labels. CatBoost stores none."""
    library = read.model_class.partition(".")[0]
    if library == "catboost":
        return dict(read.categories)
    if library == "lightgbm":
        stored = getattr(model, "booster_", model).pandas_categorical or []
        return _lightgbm_labels(stored, read, sheet, places) if stored else {}
    if library == "xgboost":
        return {j: own for j, own in read.categories.items() if own != tuple(range(len(own)))}
    return {j: own for j, own in read.categories.items() if any(isinstance(c, str) for c in own)}


def _lightgbm_labels(
    stored: list[list[Any]], read: TreeModel, sheet: Sheet, places: list[int]
) -> dict[int, Sequence[Any]]:
    """LightGBM does not say which columns had ordered or unused categories. Their text shows it."""
    columns = sorted(read.categories)
    if len(columns) != len(stored):
        texts = {label for labels in stored for label in labels if not is_number(str(label))}
        has_words = (not texts.isdisjoint(sheet.columns[at].to_pylist()) for at in places)
        columns = [j for j, found in enumerate(has_words) if found or j in read.categories]
    if len(columns) != len(stored):
        raise UsageError(
            f"The model had {len(stored)} columns of dtype 'category', and its file does not say "
            "which. Call shapcheck.audit from Python, with the dtypes of the training set."
        )
    return dict(zip(columns, stored, strict=True))


def _codes(sheet: Sheet, at: int) -> Any:
    try:
        return sheet.numbers(at)
    except UsageError as error:
        raise UsageError(
            f"{error} The model stores no labels for this categorical column, so give its codes "
            "from training."
        ) from None


def _categorical(sheet: Sheet, at: int, labels: Sequence[Any]) -> Any:
    """The categories are the model's, in its order, and then any others."""
    pandas = require("pandas", "Reading a table")
    cells = sheet.columns[at].to_pylist()
    if not labels:
        return pandas.Series(cells, dtype=object)
    known = {key: label for label in labels for key in (label, str(label))}
    is_numeric = not any(isinstance(label, str) for label in labels)
    forms = Counter(_plain(str(label)) for label in labels)
    alike = {form: label for label in labels if forms[form := _plain(str(label))] == 1}

    def label_of(cell: Any) -> Any:
        text = str(cell).strip()
        if cell is not None and (cell in known or text in known):
            return known.get(cell, known.get(text))
        return np.nan if text in MISSING else alike.get(_plain(text), text)

    found = {cell: label_of(cell) for cell in dict.fromkeys(cells)}
    if is_numeric and any(isinstance(label, str) for label in found.values()):
        for cell, number in zip(cells, sheet.numbers(at).tolist(), strict=True):
            if isinstance(found[cell], str):
                found[cell] = known.get(number, number)
    others = (label for label in found.values() if label == label)
    categories = list(dict.fromkeys([*labels, *others]))
    return pandas.Categorical([found[cell] for cell in cells], categories=categories)


def _plain(label: str) -> str:
    """A label without what saving changes: the coding of accents and blanks, and true into TRUE."""
    label = unicodedata.normalize("NFC", label).replace("\N{NO-BREAK SPACE}", " ")
    return label.lower() if label.lower() in FLAGS else label
