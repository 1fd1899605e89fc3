"""Turns a file's columns into the rows that a model takes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shapcheck.cli.files import labels
from shapcheck.cli.files.intake import Intake
from shapcheck.cli.files.sheets import Dialect, Expected, Sheet
from shapcheck.cli.files.tables import read_table
from shapcheck.contract import words
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require
from shapcheck.tables.containers import is_frame
from shapcheck.tables.headings import folded, is_index, matches

_LISTED = 8


@dataclass(frozen=True)
class Roles:
    """The columns that the user has named.

    Attributes:
        key: They name each row, and stay beside the features.
        text: Features that hold text, whatever their cells look like.
        numbers: Offsets or weights, which are given apart from the features.
    """

    key: Sequence[str] = ()
    text: Sequence[str] = ()
    numbers: Sequence[str] = ()


class LoadedRows(NamedTuple):
    """`numbers` has a column for each of `Roles.numbers`, if there are any."""

    rows: Any
    notes: list[str]
    numbers: Any = None


def load_rows(
    path: Path, intake: Intake, dialect: Dialect, roles: Roles, like: Any = None
) -> LoadedRows:
    """The features stay in the file's order. Those that `like` has too are spelled as there."""
    names, labelled = intake.schema.names or (), intake.trees.categories if intake.trees else ()
    sheet = read_table(path, Expected(names, {*labelled, *intake.labels}), dialect)
    heads = getattr(sheet, "heads", None) or ()
    keys, texts, numbers = (matches(path, heads, n) for n in (roles.key, roles.text, roles.numbers))
    for name in (name for name in (*roles.text, *roles.numbers) if name not in texts | numbers):
        raise UsageError(f"{path} has no column {name!r}.")
    if not isinstance(sheet, Sheet):
        return LoadedRows(
            intake.schema.as_table(str(path), sheet) if intake.schema.width else sheet, []
        )
    apart = {*keys.values(), *numbers.values()}
    places, notes = _places(sheet, intake, apart), list(sheet.notes)
    known = labels.tree_labels(intake.trees, sheet, places) if intake.trees else intake.labels
    columns, spellings = {}, {folded(str(head)): head for head in getattr(like, "columns", ())}
    for j, at in sorted(enumerate(places), key=lambda pair: pair[1]):
        head = _heading(sheet, at, j, intake, spellings)
        if j in known:
            column = labels.categorical(sheet, at, known[j])
            seen = set(known[j])
            if unseen := [c for c in getattr(column, "categories", ()) if c not in seen]:
                notes.append(f"In {path}, the model never saw {listed(unseen)} in {head!r}.")
            columns[head] = column if intake.trees or j in intake.categorical else _plain(column)
        elif j in labelled:
            columns[head] = labels.codes(sheet, at)
            notes.append(f"The model has no labels for {head!r}, so it is read as category codes.")
        elif intake.trees:
            columns[head] = sheet.numbers(at)
        else:
            columns[head] = labels.inferred(sheet, at, is_text=at in texts.values())
    for name, at in keys.items():
        if at not in places:
            columns[name] = sheet.cells(at)
    taken = {*places, *apart}
    if extra := [head or "(index)" for at, head in enumerate(heads) if at not in taken]:
        notes.append(f"The model does not take these columns of {path}: {listed(extra)}.")
    if heads and not names:
        notes.append(f"The model has no feature names, so the columns of {path} go by position.")
    frame = require("pandas", "Reading a table").DataFrame(columns)
    if (index := sheet.index()) is not None:
        frame.index = index
    beside = [sheet.numbers(numbers[name]) for name in roles.numbers]
    is_array = not (heads or names or (known and intake.trees))
    return LoadedRows(
        frame.to_numpy() if is_array else frame, notes, np.column_stack(beside) if beside else None
    )


def with_missing(rows: Any, marker: float, intake: Intake) -> Any:
    """The rows with NaN for each number that the model cannot tell from `marker`."""
    rounded: Any = intake.trees.ensemble.rounded if intake.trees else np.asarray

    def cleared(numbers: Any) -> Any:
        if numbers.dtype.kind not in "biuf":
            return numbers
        is_marker = rounded(np.asarray(numbers, dtype=np.float64)) == rounded(np.array([marker]))
        return np.where(is_marker, np.nan, numbers) if is_marker.any() else numbers

    if not is_frame(rows):
        return cleared(rows)
    return type(rows)({head: cleared(column) for head, column in rows.items()}, index=rows.index)


def listed(names: Sequence[Any]) -> str:
    return words.listed((f"{name!r:.80}" for name in names), _LISTED)


def _heading(sheet: Sheet, at: int, j: int, intake: Intake, spellings: dict[str, Any]) -> Any:
    head, names = sheet.heads[at].strip() if sheet.heads else j, intake.schema.names
    if not names:
        return head if head in spellings.values() else spellings.get(folded(str(head)), head)
    # LightGBM stores a space in a name as an underscore. There, the file's spelling stays.
    is_lightgbm = intake.schema.model_class.startswith("lightgbm.")
    return head if is_lightgbm and str(head).replace(" ", "_") == names[j] else names[j]


def _plain(column: Any) -> Any:
    """Labels without the category dtype, as an encoder takes them."""
    cells = require("pandas", "Reading a table").Series(
        np.asarray(column, dtype=object), dtype=object
    )
    return cells if any(isinstance(cell, str) for cell in cells.unique()) else cells.infer_objects()


def _places(sheet: Sheet, intake: Intake, apart: Collection[int]) -> list[int]:
    """For each of the model's features, its column in the file."""
    width, names, heads = intake.schema.width, intake.schema.names, sheet.heads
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
        places = [at for at in places if not is_index(heads[at].strip()) and at not in apart]
    width = width or len(places)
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
