"""Reads the columns that hold labels, as the model knows them."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from shapcheck.cli.files.numerals import FLAGS, MISSING, is_number
from shapcheck.cli.files.sheets import Sheet
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require
from shapcheck.trees.model import TreeModel

_SAMPLE = 1000


def tree_labels(read: TreeModel, sheet: Sheet, places: list[int]) -> dict[int, Sequence[Any]]:
    """The labels of the features that the model takes as labels. CatBoost stores none."""
    library = read.model_class.partition(".")[0]
    if library == "catboost":
        return dict(read.categories)
    if library == "lightgbm":
        stored = getattr(read.source, "booster_", read.source).pandas_categorical or []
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


def codes(sheet: Sheet, at: int) -> Any:
    try:
        return sheet.numbers(at)
    except UsageError as error:
        raise UsageError(
            f"{error} The model stores no labels for this categorical column, so give its codes "
            "from training."
        ) from None


def categorical(sheet: Sheet, at: int, labels: Sequence[Any]) -> Any:
    """The categories are the model's, in its order, and then any others."""
    pandas = require("pandas", "Reading a table")
    cells = sheet.columns[at].to_pylist()
    if not labels:
        return pandas.Series(cells, dtype=object)
    # An encoder counts a missing value among its categories.
    labels = [label for label in labels if label is not None and label == label]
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


def inferred(sheet: Sheet, at: int, *, is_text: bool) -> Any:
    """A column whose kind the model does not tell. Unless the file does, its cells show it."""
    cells = sheet.cells(at)
    if not sheet.is_text(at):
        return cells.astype(str).where(cells.notna()) if is_text else cells
    sample = cells[~cells.isin(MISSING)].dropna()[:_SAMPLE]
    numbers = [cell for cell in sample if is_number(cell) or cell.lower() in FLAGS]
    if is_text or sheet.is_typed or 2 * len(numbers) < len(sample):
        is_missing = cells.isna() | cells.isin(() if sheet.is_typed else MISSING)
        return cells.astype(object).mask(is_missing, np.nan)
    # As pandas reads them, so that a step that turns them into text gets "36" and not "36.0".
    if cells.str.fullmatch(r"[+-]?[0-9]{1,18}").all():
        return cells.astype(np.int64)
    return sheet.numbers(at).astype(bool if cells.str.lower().isin(FLAGS).all() else np.float64)
