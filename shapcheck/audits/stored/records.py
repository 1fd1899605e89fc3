"""The types that every reader of stored values takes and gives.

A reader takes a `StoredTable` and what is `Expected` of it, and gives an `Export`. A table's
numbers go into the export as `Records`: each number with its row, feature and output. `assembled`
then puts the records into arrays, and checks that each entry has exactly one. So a layout only has
to say where each number belongs.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.attribution import Part
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extensions import require
from shapcheck.patterns.inputs import names_of
from shapcheck.tables.containers import is_frame, is_sparse
from shapcheck.tables.schema import folded
from shapcheck.truth import Problem

PAIR_MARK = " × "
# How reason codes are ranked. With a sign, only values of that sign are reasons.
Ranking = Literal["size", "positive", "negative"]


def strength(values: Floats, ranking: Ranking) -> Floats:
    """Return the numbers by which values are ranked. Only one above zero makes a reason."""
    return np.abs(values) if ranking == "size" else values if ranking == "positive" else -values


def classes_of(model: Any) -> Sequence[Any]:
    """Return a classifier's labels, or none. The models in a list all have the same."""
    if isinstance(model, list | tuple):
        return max(map(classes_of, model), key=len, default=())
    classes = getattr(model, "classes_", None)
    return () if classes is None else list(classes)


def pandas() -> Any:
    return require("pandas", "Reading a table of stored values")


@dataclass(frozen=True, eq=False)
class Column:
    """A column that is converted only on request, since an export can have many unused ones.

    Attributes:
        cells: Returns the column as a pandas Series, or with a count, only its first cells.
        numbers: Returns an array with NaN for a missing cell, or raises a `UsageError`.
        rows: The stored row of each cell, if the cells are not simply all rows in order.
        source: The column in its own library, whose type may allow a faster conversion.
    """

    head: str
    cells: Callable[..., Any]
    numbers: Callable[[], Any]
    rows: Any = None
    source: Any = None

    @classmethod
    def of(cls, head: str, cells: Any, rows: Any = None) -> "Column":
        """Wrap a column of pandas, polars, Arrow or NumPy."""
        return cls(head, partial(_series, cells), partial(_numbers, head, cells), rows, cells)

    def at(self, lines: Any) -> "Column":
        """Select cells by position."""
        selected = cache(lambda: self.cells().iloc[lines])
        return Column(
            self.head, lambda count=None: _series(selected(), count), lambda: self.numbers()[lines]
        )

    def numbers_if_any(self) -> Any:
        """Return the numbers, or None for a column of anything else."""
        try:
            return self.numbers()
        except UsageError:
            return None


def _series(cells: Any, count: int | None = None) -> Any:
    if type(cells).__module__.startswith("pandas"):
        return pandas().Series(cells.array[:count])
    if hasattr(cells, "to_list") and cells.dtype.is_nested():
        return pandas().Series(cells[:count].to_list(), dtype=object)  # A column of polars.
    if str(getattr(cells, "type", "")).endswith("string"):
        return cells[:count].to_pandas()  # Arrow's text, without an object for each cell.
    array = np.asarray(cells[:count])
    return pandas().Series(array if array.ndim == 1 else list(array))


def _numbers(head: str, cells: Any) -> Any:
    array = np.asarray(cells)
    if array.dtype.kind in "biuf" and array.ndim == 1:
        return array
    # Databases export decimals, which come as objects.
    if array.dtype.kind == "O" and not any(isinstance(cell, str | bytes) for cell in array):
        try:
            return np.where(pandas().isna(array), np.nan, array).astype(np.float64)
        except (TypeError, ValueError):
            pass
    raise UsageError(f"The column {head!r} of the stored values does not hold numbers.")


@dataclass(frozen=True, eq=False)
class StoredTable:
    """A table from memory or from a file. `index` is a pandas index, if its rows have labels."""

    columns: Sequence[Column]
    index: Any = None


def table_of(given: Any) -> StoredTable | None:
    """Wrap a pandas, polars or Arrow table, and return None for anything else.

    The named levels of a pandas index count as columns too.
    """
    if isinstance(given, StoredTable):
        return given
    if hasattr(given, "iloc") and not is_frame(given) and given.index.nlevels > 1:
        given = given.rename(given.name or "value").reset_index()
    if is_frame(given):
        index, columns = given.index, [Column.of(str(h), cells) for h, cells in given.items()]
        named = (name for name in index.names if name is not None and name not in given.columns)
        levels = (Column.of(str(name), index.get_level_values(name)) for name in named)
        return StoredTable([*columns, *levels], index)
    if hasattr(given, "column_names"):
        return StoredTable(list(map(Column.of, given.column_names, given.columns)))
    if hasattr(given, "get_columns"):
        return StoredTable([Column.of(cells.name, cells) for cells in given.get_columns()])
    return None


@dataclass(frozen=True, eq=False)
class Expected:
    """The rows, features and outputs that stored values must fit, and what the user said of them.

    Attributes:
        names: The names of the features, in the order of X.
        has_names: False if `names` are only x0, x1 and so on.
        outputs: The number of the model's outputs.
        chosen: The output to check, if the user chose one.
        classes: A classifier's class labels, as folded text.
        features: The cells of X by name, to compare with features that stand beside the values.
            A pipeline's last step has two such mappings: the transformed and the original cells.
        key: The columns that name each row.
        base: The heading of the base value, if the user gave it.
        short_names: Another spelling of `names`, for the transformed columns of a pipeline.
        reasons: How stored reasons are ranked.
        has_offset: Whether each row has a base of its own.
    """

    X: Any
    names: tuple[str, ...]
    has_names: bool
    outputs: int
    chosen: int | None
    classes: tuple[str, ...]
    features: tuple[Mapping[str, Column], ...]
    key: tuple[str, ...] = ()
    base: str | None = None
    short_names: tuple[str, ...] = ()
    reasons: Ranking = "size"
    has_offset: bool = False

    @property
    def bias_layout(self) -> tuple[int, int, bool]:
        """What `objects.split_bias` needs to recognise a booster's column of base values."""
        return len(self.names), self.outputs, self.has_offset

    @classmethod
    def of(cls, problem: Problem) -> "Expected":
        model, given = problem.model, problem.player_names
        assert model.origin is not None
        return cls(
            problem.X,
            names_of(None, given, problem.n_players),
            given is not None,
            model.origin.all_outputs or model.n_outputs,
            model.origin.chosen_output,
            tuple(folded(str(label)) for label in classes_of(model.origin.source)),
            (_features(problem),),
            has_offset=problem.offset is not None,
        )

    @property
    def checked_outputs(self) -> int:
        return self.outputs if self.chosen is None else 1

    @property
    def stored_outputs(self) -> int:
        """The length of an axis of outputs. Old shap gave both classes of a single margin."""
        return max(2, self.outputs)

    def spelled_as(self, labels: Sequence[str]) -> "Expected":
        """Switch to the short names, unless the export's labels use the full ones."""
        pairs = zip(self.names, self.short_names, strict=False)
        full = [folded(name) for name, short in pairs if name != short]
        if not full or any(name in label for label in map(folded, labels) for name in full):
            return self
        return replace(self, names=self.short_names)

    def respelled(self, labels: Sequence[str]) -> list[str]:
        """Undo R's `make.names`, which writes "web visits" as "web.visits" and "2nd" as "X2nd"."""
        own = {*self.names, *self.short_names, *self.key}
        spellings: dict[str, list[str]] = {}
        for name in own:
            dotted = re.sub(r"[^\w.]", ".", name)
            for text in {dotted, re.sub(r"^(?=[\d_]|\.\d)|^(?<!\.)(?=\.)", "X", dotted)} - own:
                spellings.setdefault(text, []).append(name)
        # A name in R can stand for several in X, and then it stays as it is.
        names = {text: found[0] for text, found in spellings.items() if len(found) == 1}
        if not names or not any("." in label or "X" in label for label in labels):
            return list(labels)
        texts = "|".join(map(re.escape, sorted({*names, *own}, key=len, reverse=True)))
        pattern = re.compile(rf"(?<![^\W_])(?:{texts})(?![^\W_])")
        return [pattern.sub(lambda found: names.get(found[0], found[0]), each) for each in labels]

    def outputs_named(self, labels: Sequence[str]) -> list[int | None]:
        """Find the output that each label names, by its class or else by its position."""
        return max(self._readings(labels), key=lambda found: len(set(found) - {None}))

    def check_output(self, label: str) -> None:
        """Refuse the values of one output if their label names an output that is not checked."""
        named = [output for (output,) in self._readings([label]) if output is not None]
        is_binary = self.outputs == 1 and len(self.classes) == 2
        checked = 1 if is_binary else self.chosen
        if named and checked is not None and checked not in named:
            raise UsageError(
                f"The stored values are labelled {label!r}, which is output {named[0]}, and output "
                f"{checked} is being checked. Pass the values of that output."
            )

    def _readings(self, labels: Sequence[str]) -> list[list[int | None]]:
        positions = tuple(map(str, range(self.stored_outputs)))
        classes = self.classes if len(self.classes) == len(positions) else ()
        return [[_word_in(folded(text), each) for text in labels] for each in (classes, positions)]


def _features(problem: Problem) -> dict[str, Column]:
    X = problem.X
    if table := table_of(X):
        return {column.head: column for column in table.columns}
    if is_sparse(X) or problem.game.groups is not None:
        return {}
    names = names_of(None, problem.player_names, X.shape[1])
    return {name: Column.of(name, X[:, j]) for j, name in enumerate(names)}


def _word_in(text: str, words: Sequence[str]) -> int | None:
    """Find which of the words stands in the text. The longest wins, as "-1" does over "1"."""
    found = [
        at
        for at, word in enumerate(words)
        if word in text
        and re.search(rf"(?:(?<![^\W_])|(?<=class)){re.escape(word)}(?![^\W_])", text)
    ]
    return max(found, key=lambda at: len(words[at]), default=None)


class Records(NamedTuple):
    """A batch of stored numbers, each with its row, feature and output.

    `feature` and `output` are arrays as long as `value`, or one number for the whole batch. So a
    whole column takes no memory beyond its numbers.

    Attributes:
        row: Positions among the stored rows, or None for all of them in order.
        feature: Positions in X. For interactions the pair (i, j) is i * M + j, and the base has 0.
        value: None if the export only names the features.
        rank: Each record's place among its row's reasons, from 0, if the export states one.
    """

    part: Part
    row: Any
    feature: Any
    output: Any
    value: Any
    rank: Any = None

    @property
    def rows(self) -> Any:
        return np.arange(len(self.value)) if self.row is None else self.row


@dataclass(frozen=True, eq=False)
class Listing:
    """The reasons that an export lists for each row, in k places. It always has an axis of outputs.

    Attributes:
        features: `(n, k, K)`, with the position of a feature, or −1 for an empty place.
        values: Their values, or None if the export holds only names.
        rest: `(n, K)`, the stored sum of all other values, if there is one.
        is_stated: `(n, K)`, False where the export says nothing of a row's output.
        is_ordered: Whether the places claim an order.
    """

    features: Ints
    values: Floats | None
    rest: Floats | None
    is_stated: Bools
    is_ordered: bool

    def indexed(self, rows: Ints) -> "Listing":
        """Select rows by position. Nothing is stated of a row at position −1."""
        values, rest = (None if each is None else each[rows] for each in (self.values, self.rest))
        is_stated = self.is_stated[rows] & (rows >= 0)[:, None]
        features = np.where(is_stated[:, None], self.features[rows], -1)
        return Listing(features, values, rest, is_stated, self.is_ordered)

    def with_players(self, order: Ints) -> "Listing":
        """Count the features in another order, given as for `attribution.with_players`."""
        places = np.append(np.argsort(order), -1).astype(self.features.dtype)
        return replace(self, features=places[self.features])

    def strengths(
        self, true: Floats, ranking: Ranking, *, is_padded: bool = False
    ) -> tuple[Floats, Floats]:
        """For each place, return the true strength of the true reason and of the listed feature.

        The two are equal if the list is right, whichever way its ties stand. An empty place has
        strength 0, which is right only if the row has no further reason. A row that repeats a
        feature is never right.

        Args:
            true: The true values, as `(n, M, K)`.
            is_padded: Let the ranking go on to values of the other sign.
        """
        features, width = self.features, true.shape[1]
        strengths = strength(true, ranking)
        best = np.zeros(features.shape)
        best[:, :width] = -np.sort(-strengths, axis=1)[:, : features.shape[1]]
        # A list of all features with their values selects nothing, and only claims their order.
        is_whole = self.values is not None and (features >= 0).sum(axis=1).min() >= width
        best = best if is_padded or is_whole else np.maximum(best, 0)
        named = np.where(features >= 0, np.take_along_axis(strengths, features, axis=1), 0)
        named = named if self.is_ordered else -np.sort(-named, axis=1)
        ordered = np.sort(features, axis=1)
        is_repeated = ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any(axis=1)
        named[:, 0] = np.where(is_repeated, -np.abs(best[:, 0]), named[:, 0])
        named = np.where(self.is_stated[:, None], named, best)
        return best, named

    def spread(self, width: int) -> tuple[Floats, Bools]:
        """Return the values as `(n, width, K)`, and the marks of those that are stored."""
        # The empty places go to a further column, which is then cut off.
        values = np.zeros((len(self.features), width + 1, self.features.shape[2]))
        is_listed = np.zeros(values.shape, dtype=np.bool_)
        if self.values is not None:
            np.put_along_axis(values, self.features, self.values, axis=1)
            np.put_along_axis(is_listed, self.features, True, axis=1)
        return values[:, :-1], is_listed[:, :-1]


@dataclass(frozen=True, eq=False)
class Export:
    """Stored numbers in their own order of rows, with the labels that came with them.

    A table's layout gives `records`, from which `assembled` fills in the three arrays.

    Attributes:
        values: None if only interactions or only a `listing` were stored.
        index: The pandas index of the stored rows, if there is one.
        ids: The columns that name the rows of a long table, with one cell for each row.
        cells: The features that stand beside the values, by name.
        others: The remaining columns. A wide table's key is among them.
        is_labelled: Whether the export names its features.
        is_assembled: Whether `assembled` made its values, which then need no further copy.
    """

    values: Any = None
    base: Any = None
    interactions: Any = None
    records: Sequence[Records] = ()
    listing: Listing | None = None
    index: Any = None
    ids: Sequence[Column] = ()
    cells: Mapping[str, Column] = field(default_factory=dict)
    others: Sequence[Column] = ()
    notes: tuple[str, ...] = ()
    is_labelled: bool = False
    is_assembled: bool = False


def assembled(export: Export, names: Sequence[str]) -> Export:
    """Put the records into arrays, which have a last axis only for several outputs."""
    if not export.records:
        return export
    height = 1 + max(int(each.rows.max(initial=-1)) for each in export.records)
    axes = {"values": (len(names),), "base": (), "interactions": (len(names), len(names))}
    arrays: dict[str, Any] = {}
    for part, features in axes.items():
        if records := [each for each in export.records if each.part == part]:
            outputs = 1 + max(int(np.max(each.output)) for each in records)
            array = np.empty((height, int(np.prod(features)), outputs))
            _fill(array, records, export, names)
            arrays[part] = array.reshape(height, *features, *([outputs] if outputs > 1 else []))
    return replace(export, records=(), is_assembled="values" in arrays, **arrays)


def _fill(array: Any, records: Sequence[Records], export: Export, names: Sequence[str]) -> None:
    """Write each record to its entry, and refuse an entry with none or with several."""
    part, counts = records[0].part, np.zeros(array.shape, dtype=np.int32)
    for each in records:
        entries = np.ravel_multi_index((each.rows, each.feature, each.output), array.shape)
        array.put(entries, each.value)
        np.add.at(counts.ravel(), entries, np.int32(1))
        # A long table repeats the base on each line of a row, so equal bases count as one.
        if part == "base" and not np.array_equal(array.take(entries), each.value, equal_nan=True):
            raise UsageError("The stored values have several base values for one row. Keep one.")
    is_odd = counts == 0 if part == "base" else counts != 1
    if not is_odd.any():
        return
    row, feature, output = map(int, np.unravel_index(is_odd.argmax(), array.shape))
    players = divmod(feature, len(names)) if part == "interactions" else [feature]
    what = "the base value" if part == "base" else repr(PAIR_MARK.join(names[j] for j in players))
    what += f" of output {output}" if array.shape[2] > 1 else ""
    which = " ".join(f"{each.head} {each.cells().iloc[row]}" for each in export.ids) or f"row {row}"
    raise UsageError(
        f"The stored values have {counts[row, feature, output]} lines for {what} in {which}. Each "
        "row needs one line for each feature, also where the value is zero. To store only the top "
        "reasons, give each row the same number of lines, and pass the key."
    )
