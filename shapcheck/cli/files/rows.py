"""A table can be a CSV, `.xlsx` or Parquet file, or a `.npy` file without objects.

It can also be a folder of Parquet parts, whose subfolders such as `class=1` become columns. Floats
keep every digit. The report notes each line, row and column that was left out.

Topic:
    Columns: If the model has feature names, columns match by name in any order. Letter case and
        blanks count only if some spelling is exact. Without names or without a header, columns go
        by position, and the only extra column may be an index.
    Delimiter: A comma, semicolon, tab or bar, or the one that a first line `sep=` names.
    Encoding: UTF-8, unless you pass `--encoding`. It is never guessed.
    Lines above the header: They are left out, if the header is among the first 50 lines and no row
        of numbers comes before it.
    Numbers: They may have a decimal point or comma and grouped thousands, but no units. If every
        number of a column reads both ways, as `1,234` does, pass `--decimal-mark`. `TRUE` and
        `FALSE`, in any letter case, are 1 and 0.
    Missing values: An empty cell, `NA`, `N/A`, `NaN`, `null` or `None`, unless that is one of the
        column's labels. In Parquet text, only a null is missing. The cell becomes None if an
        encoder or imputer has None, and is refused if an encoder has both None and NaN.
    Categories: Cells become the model's own labels, whether those are text, numbers, booleans or
        dates. The report lists unseen labels. Dates in another form than 2024-12-31 are refused,
        and so are labels that lost their leading zeros. CatBoost gets the text as it is, or
        booleans if it was trained on those. A model that stores no labels, such as one of XGBoost
        before 3.1, needs its codes.
    A pipeline's columns: If an encoder of scikit-learn, category_encoders or feature-engine has
        labels for a column, cells are read as those labels, so `007` stays text. Any other column
        is text if most of its cells are not numbers. Parquet keeps its own types, and its decimals
        become the nearest floats.
    A row of empty cells: It is left out at the end of a CSV file and anywhere in a workbook.
        Elsewhere it is a row of missing values.
    Several sheets: The one visible sheet that has the model's feature names is read. A formula
        gives its last calculated value.

Implementation:

Turns a file's columns into the rows that a model takes, with the model's own labels and types.

A CSV file or a workbook holds only text, and Parquet forgets some of pandas' types. A column gets
the labels that the model knows, else the type that the user states, else the type that its cells
suggest. If the cells also fit another type, the column is reported with a `Doubt`, and the module
`doubts` finds out whether that matters.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from shapcheck.cli.files.sheets import FLAGS, MISSING, Dialect, HeaderHints, Sheet, is_number
from shapcheck.cli.files.tables import read_table
from shapcheck.contract import words
from shapcheck.contract.errors import UsageError, one_line
from shapcheck.contract.extensions import require
from shapcheck.models.model import Labels, Origin
from shapcheck.models.registry import library_of
from shapcheck.tables.containers import as_float32, is_frame
from shapcheck.tables.schema import folded, is_index, matches

# What the cells of a column look like. "float64" means that they have more digits than a float32.
# If X and the background differ, the one that is later in this list counts.
Doubt = Literal["whole", "float32", "float64", "padded", "flags", "dates"]

_SAMPLE = 1000
_DATE = r"\d{4}-\d\d-\d\d"
# A workbook keeps 15 digits of a number for certain.
_DIGITS = 15
_LISTED = 8


@dataclass(frozen=True)
class Roles:
    """The columns that the user has named.

    Attributes:
        key: The columns that name each row. They stay beside the features.
        dtypes: The types of features, by heading or else by position from 0.
        floats: The type of the other columns with decimals, in a file that has no types.
        numbers: The columns of offsets or weights, which are returned apart from the features.
    """

    key: Sequence[str] = ()
    dtypes: Mapping[str, str] = field(default_factory=dict)
    floats: str | None = None
    numbers: Sequence[str] = ()


class LoadedRows(NamedTuple):
    """The rows of a file.

    Attributes:
        doubts: What the cells look like, for each column whose type is not known.
        numbers: A column for each of `Roles.numbers`, if there are any.
    """

    rows: Any
    notes: list[str]
    doubts: Mapping[str, Doubt]
    numbers: Any = None


def read_rows(path: Path, origin: Origin, dialect: Dialect) -> Sheet | Any:
    """Read a file as a sheet or an array, for `restored_rows` to convert."""
    return read_table(path, HeaderHints(origin.schema.names or (), origin.categorical), dialect)


def restored_rows(
    path: Path, sheet: Sheet | Any, origin: Origin, roles: Roles, like: Any = None
) -> LoadedRows:
    """Convert a sheet to the model's rows, and keep the file's order of columns.

    Args:
        like: X, when the background is read. Columns that both have are spelled as in X.
    """
    names = origin.schema.names or ()
    heads = getattr(sheet, "heads", None) or ()
    keys, numbers = (matches(path, heads, named) for named in (roles.key, roles.numbers))
    for name in (name for name in roles.numbers if name not in numbers):
        raise UsageError(f"{path} has no column {name!r}.")
    if not isinstance(sheet, Sheet):
        rows = origin.schema.as_table(str(path), sheet) if origin.schema.width else sheet
        return LoadedRows(rows, [], {})
    apart = {*keys.values(), *numbers.values()}
    places, notes = _feature_columns(sheet, origin, apart), list(sheet.notes)
    spellings = {folded(str(head)): head for head in getattr(like, "columns", ())}
    headings = [_heading(sheet, at, j, origin, spellings) for j, at in enumerate(places)]
    stated = matches(path, list(map(str, headings)), list(roles.dtypes))
    for name in (name for name in roles.dtypes if name not in stated and name not in heads):
        raise UsageError(f"{path} has no column {name!r}.")
    dtypes = {j: roles.dtypes[name] for name, j in stated.items()}
    known = _known_labels(origin, sheet, places, dtypes)
    columns, doubts = {}, dict[str, Doubt]()
    for j, at in sorted(enumerate(places), key=lambda pair: pair[1]):
        head, own = headings[j], known.get(j)
        if own is None and j in origin.categorical:
            columns[head] = _category_codes(sheet, at)
            notes.append(
                f"The model takes the categories of {head!r} as numbers. Your numbers are passed "
                "on unchanged, so they must be those that it was trained on."
            )
            continue
        columns[head], doubt = _restored_column(sheet, at, own, dtypes.get(j), roles.floats, origin)
        if doubt:
            doubts[str(head)] = doubt
        if own and (unseen := _unseen_in(columns[head], own)):
            notes.append(f"In {path}, the model never saw {listed(unseen)} in {head!r}.")
    for name, at in keys.items():
        if at not in places:
            columns[name] = sheet.cells(at)
    taken = {*places, *apart}
    if extra := [head or "(index)" for at, head in enumerate(heads) if at not in taken]:
        notes.append(f"The model does not take these columns of {path}: {listed(extra)}.")
    if heads and not names:
        notes.append(
            f"The model has no feature names, so the columns of {path} are matched by position."
        )
    frame = require("pandas", "Reading a table").DataFrame(columns)
    if (index := sheet.index()) is not None:
        frame.index = index
    beside = [sheet.numbers(numbers[name]) for name in roles.numbers]
    is_array = not (heads or names or (known and origin.split_precision))
    rows = frame.to_numpy() if is_array else frame
    return LoadedRows(rows, notes, doubts, np.column_stack(beside) if beside else None)


def with_missing(rows: Any, marker: float, origin: Origin) -> Any:
    """Replace with NaN each number that the model cannot tell from `marker`."""
    rounded: Any = as_float32 if origin.split_precision == "float32" else np.asarray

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


def _heading(sheet: Sheet, at: int, j: int, origin: Origin, spellings: dict[str, Any]) -> Any:
    """Choose the name under which the model gets the file's column `at` as its feature `j`."""
    head, names = sheet.heads[at].strip() if sheet.heads else j, origin.schema.names
    if not names:
        return head if head in spellings.values() else spellings.get(folded(str(head)), head)
    # A library may respell a name as it stores it. The file's own spelling then stays.
    return head if sheet.heads and origin.schema.stored_name(head) == names[j] else names[j]


def _known_labels(
    origin: Origin, sheet: Sheet, places: list[int], dtypes: Mapping[int, str]
) -> Mapping[int, Labels]:
    """Find each column's labels. LightGBM may not say whose they are, but the text shows it."""
    model = origin.source
    stored = library_of(model).unplaced_labels(model) if origin.split_precision else []
    if len(stored) in (0, len(origin.labels)):
        return origin.labels
    texts = {label for own in stored for label in own if not is_number(str(label))}
    columns = [
        j
        for j, at in enumerate(places)
        if j in origin.categorical
        or dtypes.get(j) == "category"
        or not texts.isdisjoint(sheet.columns[at].to_pylist())
    ]
    if len(columns) != len(stored):
        raise UsageError(
            f"The model had {len(stored)} columns of dtype 'category', and its file does not say "
            "which. Name each, as in --dtype job=category, or call shapcheck.audit from Python."
        )
    return {j: Labels(own, is_category=True) for j, own in zip(columns, stored, strict=True)}


def _feature_columns(sheet: Sheet, origin: Origin, apart: Collection[int]) -> list[int]:
    """Find the file's column for each of the model's features."""
    width, names, heads = origin.schema.width, origin.schema.names, sheet.heads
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


def _restored_column(
    sheet: Sheet,
    at: int,
    known: Labels | None,
    dtype: str | None,
    floats: str | None,
    origin: Origin,
) -> tuple[Any, Doubt | None]:
    """Convert a column to what the model takes. Also return a `Doubt` if its type is not known.

    Args:
        dtype: The type that the user stated for this column.
        floats: The type that the user stated for all columns with decimals.
    """
    if known is not None and len(known.values):
        cells = _as_known_labels(sheet, at, known)
        return (_as_category if known.is_category else _as_plain)(cells, known), None
    if known is not None and known.hashed is not None:
        return _catboost_column(sheet, at, known, dtype)
    if dtype is not None and not (origin.split_precision and dtype == "text"):
        return _with_stated_type(sheet, at, dtype, known), None
    column = sheet.numbers(at) if origin.split_precision else _with_inferred_type(sheet, at, known)
    # Trees that round every cell to float32 give the same for any type.
    if origin.split_precision == "float32":
        return column, None
    if sheet.is_typed:
        return column, "float64" if column.dtype == np.float64 else None
    doubt = _doubt_about(sheet, at, column, may_be_text=not origin.split_precision)
    if floats and doubt in ("float32", "float64"):
        return _pandas().Series(column).astype(floats), None
    return column, doubt


def _unseen_in(column: Any, known: Labels) -> list[Any]:
    """List the labels in a restored column that the model does not know."""
    if not len(known.values):
        return []
    seen = set(_real_labels(known))
    return [c for c in _pandas().Series(column).dropna().unique().tolist() if c not in seen]


def _category_codes(sheet: Sheet, at: int) -> Any:
    """Read a categorical column for which the model stores no labels."""
    try:
        return sheet.numbers(at)
    except UsageError as error:
        raise UsageError(
            f"{error} The model stores no labels for this categorical column, so give its codes "
            "from training."
        ) from None


def _doubt_about(sheet: Sheet, at: int, column: Any, *, may_be_text: bool) -> Doubt | None:
    texts, kind = sheet.cells(at)[:_SAMPLE], column.dtype.kind
    texts = texts[~texts.isin(MISSING)]
    if may_be_text and kind in "if" and texts.str.fullmatch(r"0[0-9]+").any():
        return "padded"
    if kind == "f":
        return "float32" if _fits_float32(np.asarray(column)) else "float64"
    if kind == "i":
        return "whole"
    return "dates" if len(texts) and texts.str.match(_DATE).all() else None


def _as_known_labels(sheet: Sheet, at: int, known: Labels) -> list[Any]:
    """Convert each cell to the label that it spells. Any other stays text or becomes a number."""
    cells, labels = sheet.columns[at].to_pylist(), _real_labels(known)
    is_numeric = all(isinstance(label, Real | Decimal) for label in labels)
    # Parquet holds text exactly, so there a near spelling is another label.
    is_exact = sheet.is_typed and all(isinstance(label, str) for label in labels)
    own = {key: label for label in labels for key in (str(label), label)}
    alike = _by_form(labels, lambda label: _normalised(str(label)))

    unseen = _unseen_label(sheet, at, labels)

    def label_of(cell: Any) -> Any:
        text = str(cell) if is_exact else str(cell).strip()
        is_missing = cell is None or cell != cell or (text in MISSING and not is_exact)
        if not text and text in own and known.missing and not sheet.is_typed:
            raise _several_missing(sheet, at, ["", *known.missing])
        if cell is not None and (cell in own or text in own):
            return own.get(cell, own.get(text))
        if is_missing:
            return _missing_cell(sheet, at, known)
        if is_exact:
            return text
        return alike[form] if (form := _normalised(text)) in alike else unseen(text)

    found = {cell: label_of(cell) for cell in dict.fromkeys(cells)}
    if is_numeric and any(isinstance(label, str) for label in found.values()):
        nearest = _nearest_label(labels)
        for cell, number in zip(cells, sheet.numbers(at).tolist(), strict=True):
            if isinstance(found[cell], str):
                found[cell] = nearest(number)
    return [found[cell] for cell in cells]


def _unseen_label(sheet: Sheet, at: int, labels: Sequence[Any]) -> Callable[[str], Any]:
    """Return a converter for new labels. It refuses a known label that a spreadsheet changed."""
    texts = list(map(str, labels))
    are_dates = bool(texts) and all(re.match(_DATE, text) for text in texts)
    padded = {text.lstrip("0") or "0": text for text in texts if re.fullmatch("0[0-9]+", text)}

    def unseen(text: str) -> Any:
        place = f"The column {sheet.name(at)} of {sheet.path} has {text[:60]!r}, and the model has"
        if text in padded:
            raise UsageError(
                f"{place} the label {padded[text]!r}. A spreadsheet may have dropped the zeros. "
                "Save the column as text. If the label is a new one, use a Parquet file."
            )
        if not are_dates or (isinstance(labels[0], str) and not re.search("[0-9]", text)):
            return text
        try:
            day = datetime.fromisoformat(text)
        except ValueError:
            raise UsageError(
                f"{place} dates such as {texts[0]}. Write them in that form."
            ) from None
        if isinstance(labels[0], str):
            return text
        return _pandas().Timestamp(day) if isinstance(labels[0], datetime) else day.date()

    return unseen


def _nearest_label(labels: Sequence[Any]) -> Callable[[float], Any]:
    """Return a function that finds the label that a number was saved from, with fewer digits."""
    forms: list[Callable[[Any], Any]] = [float, lambda number: f"{float(number):.{_DIGITS}g}"]
    are_whole = all(isinstance(label, int) for label in labels)
    if not are_whole and all(_narrowed(label) == float(label) for label in labels):
        forms.append(_narrowed)
    tables = [(form, _by_form(labels, form)) for form in forms]

    def nearest(number: float) -> Any:
        unseen = int(number) if are_whole and float(number).is_integer() else number
        return next(
            (table[form(number)] for form, table in tables if form(number) in table), unseen
        )

    return nearest


def _by_form(labels: Iterable[Any], form: Callable[[Any], Any]) -> dict[Any, Any]:
    """Index the labels by `form`, and leave out those that would collide."""
    groups: dict[Any, list[Any]] = {}
    for label in labels:
        groups.setdefault(form(label), []).append(label)
    return {key: group[0] for key, group in groups.items() if len(group) == 1}


def _normalised(label: str) -> str:
    """Undo what saving changes in a label: accents, blanks, TRUE for true, and a date's time."""
    label = unicodedata.normalize("NFC", label).replace("\N{NO-BREAK SPACE}", " ")
    label = re.sub(rf"^({_DATE})T", r"\1 ", label)
    label = re.sub(rf"^({_DATE}) 00:00:00(\.0+)?$", r"\1", label)
    return label.lower() if label.lower() in FLAGS else label


def _real_labels(known: Labels) -> list[Any]:
    """Return the labels without None and NaN, which an encoder counts among them."""
    labels = _pandas().Series(known.values, dtype=getattr(known.values, "dtype", object))
    return list(labels.dropna().tolist())


def _missing_cell(sheet: Sheet, at: int, known: Labels | None) -> Any:
    """Return what the model takes for an empty cell. scikit-learn tells None from NaN."""
    if known is None or not known.missing:
        return np.nan
    if len(known.missing) > 1:
        raise _several_missing(sheet, at, known.missing)
    return known.missing[0]


def _several_missing(sheet: Sheet, at: int, labels: Sequence[Any]) -> UsageError:
    return UsageError(
        f"The model tells {' from '.join(map(repr, labels))} in the column {sheet.name(at)}, and "
        f"{sheet.path} has an empty cell for either. Call shapcheck.audit from Python, with the "
        "rows as they were before they were saved."
    )


def _as_category(cells: list[Any], known: Labels) -> Any:
    """Build a category column with the model's categories in its order, and then any others."""
    others = (cell for cell in cells if cell is not None and cell == cell)
    return _pandas().Categorical(
        cells, categories=list(dict.fromkeys([*_real_labels(known), *others]))
    )


def _as_plain(cells: list[Any], known: Labels) -> Any:
    """Build a column of labels without the category dtype, as an encoder takes them."""
    column = _pandas().Series(cells, dtype=object)
    if any(cell is None or isinstance(cell, str) for cell in column.unique()):
        return column
    is_narrow = getattr(known.values, "dtype", None) == np.float32
    return column.astype(np.float32) if is_narrow else column.infer_objects()


def _catboost_column(
    sheet: Sheet, at: int, known: Labels, dtype: str | None
) -> tuple[Any, Doubt | None]:
    """Convert a categorical column for CatBoost, which hashes text as it is and True as "1"."""
    column = _pandas().Series(sheet.columns[at].to_pylist(), dtype=object)
    is_missing = column.isna() | column.isin(() if sheet.is_typed else MISSING)
    texts, is_open = column[~is_missing], False
    if not sheet.is_typed and dtype != "text" and _are_flags(texts):
        spelling = FLAGS if dtype == "bool" else _flag_labels(texts, known)
        if not (is_open := spelling is None):
            column[~is_missing] = texts.str.strip().str.lower().map(spelling)
    # CatBoost itself takes no missing label, so only an imputer before it can have had one.
    if known.missing and is_missing.any():
        column[is_missing] = _missing_cell(sheet, at, known)
    return column, "flags" if is_open else None


def _are_flags(texts: Any) -> bool:
    return bool(len(texts)) and all(text.strip().lower() in FLAGS for text in texts.unique())


def _flag_labels(texts: Any, known: Labels) -> dict[str, Any] | None:
    """Find the spelling of true and false whose hashes the model holds, if there is one."""
    assert known.hashed is not None
    own = {text.strip().lower(): text for text in texts.unique()}
    usual = ({flag: spell(flag) for flag in FLAGS} for spell in (str.title, str.lower, str.upper))
    spellings = [own, FLAGS, *usual]
    held = known.hashed([text for each in spellings for text in each.values()])
    return next((each for each in spellings if held.intersection(each.values())), None)


def _with_stated_type(sheet: Sheet, at: int, dtype: str, known: Labels | None) -> Any:
    pandas = _pandas()
    if dtype == "text":
        return _texts(sheet, at, known)
    if dtype == "category":
        return pandas.Series(_with_inferred_type(sheet, at, known)).astype(dtype)
    try:
        if dtype == "datetime":
            return pandas.to_datetime(_texts(sheet, at, None), format="ISO8601")
        numbers = pandas.Series(_whole(sheet, at) if _are_whole(sheet, at) else sheet.numbers(at))
        column = numbers.astype(dtype)
        if column.dtype.kind != "f" and (column.astype(float) != numbers)[numbers.notna()].any():
            raise ValueError("that type does not hold all of its numbers")
        if dtype == "bool" and numbers.hasnans:
            raise ValueError("it has empty cells")
    except UsageError:
        raise
    except (TypeError, ValueError) as error:
        form = " Write dates as 2024-12-31." if dtype == "datetime" else ""
        raise UsageError(
            f"The column {sheet.name(at)} of {sheet.path} cannot be {dtype}: "
            f"{one_line(error).partition('. ')[0]}.{form}"
        ) from None
    return column


def _with_inferred_type(sheet: Sheet, at: int, known: Labels | None) -> Any:
    """Convert a column to the type that the file records, or else that its cells suggest."""
    cells = sheet.cells(at)
    if sheet.heads and (dtype := sheet.dtypes.get(sheet.heads[at])):
        # Arrow gives whole numbers as floats if one is missing.
        return _pandas().Series(sheet.columns[at].to_pylist(), dtype=dtype)
    if not sheet.is_text(at):
        # Decimals, and booleans among which some are missing, come as objects.
        is_numeric = cells.dtype == object and isinstance(
            next(iter(cells.dropna()), 0), Real | Decimal
        )
        return sheet.numbers(at) if is_numeric else cells
    sample = cells[~cells.isin(MISSING)].dropna()[:_SAMPLE]
    numbers = [cell for cell in sample if is_number(cell) or cell.lower() in FLAGS]
    if sheet.is_typed or 2 * len(numbers) < len(sample):
        return _texts(sheet, at, known)
    # Keep integers as pandas does, so that a step that formats them gets "36" and not "36.0".
    if _are_whole(sheet, at):
        return _whole(sheet, at)
    return sheet.numbers(at).astype(bool if cells.str.lower().isin(FLAGS).all() else np.float64)


def _texts(sheet: Sheet, at: int, known: Labels | None) -> Any:
    cells = sheet.columns[at].to_pandas() if sheet.is_typed else sheet.cells(at)
    is_missing = cells.isna() | cells.isin(() if sheet.is_typed else MISSING)
    column = cells.astype(str).astype(object)
    if is_missing.any():
        column[is_missing] = _missing_cell(sheet, at, known)
    return column


def _are_whole(sheet: Sheet, at: int) -> bool:
    return sheet.is_text(at) and bool(sheet.cells(at).str.fullmatch(r"[+-]?[0-9]{1,18}").all())


def _whole(sheet: Sheet, at: int) -> Any:
    return sheet.cells(at).astype(np.int64)


def _fits_float32(numbers: Any) -> bool:
    """Whether the numbers look like saved float32: with the fewest digits, nine, or all."""
    numbers = numbers[np.isfinite(numbers)][:_SAMPLE]
    with np.errstate(over="ignore"):
        narrow = numbers.astype(np.float32)
    wide = narrow.astype(np.float64)
    forms = narrow.astype(str), np.char.mod("%.9g", wide), wide
    return any(np.allclose(f.astype(np.float64), numbers, 10.0 ** -(_DIGITS - 1), 0) for f in forms)


def _narrowed(number: Any) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def _pandas() -> Any:
    return require("pandas", "Reading a table")
