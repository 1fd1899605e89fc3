"""A row's reason codes are its `top` features, ranked as `reasons` says.

Every report, also a pass, counts the rows whose reason codes have other features, another order or
another sign than the true ones. A zero is never a reason. True values that differ only by rounding
may stand in any order, and so may values within the margin of a sampled truth.

Implementation:

This module measures how the given values differ from the true ones, for a reviewer. `Reasons` finds
each row in which an error changes the reason codes. `ErrorSums` adds up the errors by feature, and
keeps the worst rows and a sample of points to plot. Both take one `Batch` of rows at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress
from numbers import Integral
from typing import Any, NamedTuple, get_args

import numpy as np

from shapcheck.audits.review.records import (
    Change,
    Errors,
    FeatureError,
    Place,
    ReasonCodes,
    ReasonRow,
    Status,
    WorstValue,
)
from shapcheck.audits.stored.records import Listing, Ranking, strength
from shapcheck.checks import Comparison, Trial
from shapcheck.checks.tolerance import PASSING_SHARE
from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extensions import require
from shapcheck.tables.containers import is_frame

# The float64 rounding of the truth itself, as a share of the prediction's terms.
_NOISE = 2.0**-40


@dataclass(frozen=True, eq=False)
class Batch:
    """The given and true values of some rows, as matrices of `(predictions, features)`.

    A row has one prediction for each output of the model.

    Attributes:
        wrong: The values that failed the comparison.
        doubtful: The values that are too far off to pass, though rounding could explain that.
        positions: For each prediction, the position of its row in X.
        rounding: For each prediction, the largest difference that rounding can explain.
    """

    true: Floats
    given: Floats
    wrong: Bools
    doubtful: Bools
    positions: Ints
    outputs: int
    rounding: Floats

    @classmethod
    def of(cls, trial: Trial, positions: Ints, compared: Comparison | None) -> "Batch":
        """Take the values of a trial. `compared` is None if they got no verdict."""
        truth = trial.truth
        unmarked = np.zeros(truth.values.shape, dtype=np.bool_)
        marks = (unmarked, unmarked) if compared is None else (compared.wrong, compared.doubtful)
        bound = truth.bound(trial.tolerance.precision, np.zeros_like(truth.largest))
        bound = bound if compared is None else np.minimum(bound, truth.gathered(compared.bound))
        rounding = np.minimum(bound, PASSING_SHARE * truth.largest) + _NOISE * truth.size
        rounding = rounding if truth.margin is None else rounding + truth.margin
        outputs = rounding.size // len(truth)
        true, given, wrong, doubtful = map(by_prediction, (truth.values, trial.values, *marks))
        rows = np.repeat(positions, outputs)
        return cls(true, given, wrong, doubtful, rows, outputs, rounding.ravel())

    @cached_property
    def status(self) -> Any:
        """For each value, 0 if it is right, 1 if it is in doubt and 2 if it is wrong."""
        return np.where(self.wrong, np.int8(2), self.doubtful)

    @cached_property
    def error(self) -> Floats:
        """The absolute error of each value. A NaN has an infinite error."""
        return np.nan_to_num(np.abs(self.given - self.true), nan=np.inf, posinf=np.inf)


def _place(X: Any, position: int, output: int | None) -> Place:
    """Identify a prediction by its position, and by its label in a DataFrame's index."""
    label = X.index[position : position + 1].tolist()[0] if is_frame(X) else position
    text = ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return Place(position, None if text == str(position) else text, output)


def _rounded(number: float, digits: int = 6) -> float:
    """Round to significant digits, so that the JSON report stays small."""
    return float(f"{number:.{digits}g}")


def by_prediction(array: Any) -> Any:
    """Reshape `(rows, features[, outputs])` to `(predictions, features)`."""
    return np.moveaxis(array, 1, -1).reshape(-1, array.shape[1])


# Reason codes

# How many reason codes a row has by default.
TOP = 3
_CHANGES: tuple[Change, ...] = get_args(Change)
_SHOWN = 10


class _Changed(NamedTuple):
    """The predictions whose reason codes differ. `changes` has a column for each `Change`."""

    positions: Ints
    outputs: Ints
    changes: Bools
    true_features: Ints
    true_values: Floats
    given_features: Ints
    given_values: Floats


@dataclass(eq=False)
class Reasons:
    """Collects the rows of X whose `top` reason codes differ from the true ones.

    Attributes:
        by: How the features are ranked.
        listing: The reasons that an export lists. Without it, the given values are ranked.
    """

    X: Any
    names: Sequence[str]
    top: int
    by: Ranking = "size"
    listing: Listing | None = None
    _rows: int = 0
    _has_outputs: bool = False
    _parts: list[_Changed] = field(default_factory=list)

    def __post_init__(self) -> None:
        if isinstance(self.top, bool) or not isinstance(self.top, Integral) or self.top < 1:
            raise UsageError(f"top must be a positive number of reason codes, not {self.top!r}.")
        self.top = min(int(self.top), len(self.names))

    def add(self, batch: Batch) -> None:
        """Compare the reason codes. True values that are equal up to rounding may swap places."""
        self._rows += len(batch.positions) // batch.outputs
        self._has_outputs = batch.outputs > 1
        lines, theirs = self._given_reasons(batch)
        true, given, slack = batch.true[lines], batch.given[lines], batch.rounding[lines, None]
        score = partial(strength, ranking=self.by)
        ours = np.argsort(-score(true), axis=1, kind="stable")[:, : self.top]
        # The true and given values of the true reasons, and the given and true ones of the given.
        top, given_top, named, true_named = (
            np.where(features >= 0, np.take_along_axis(values, features, axis=1), 0)
            for values, features in ((true, ours), (given, ours), (given, theirs), (true, theirs))
        )
        is_reason = score(top) > slack
        # A value that is zero up to rounding is no reason.
        top = np.where(is_reason, top, 0.0)
        is_lost = is_reason & ~((score(given_top) > 0) & (theirs >= 0))
        is_invented = (score(true_named) <= slack) & (abs(named) > 2 * slack)
        is_smaller = score(true_named) < score(top[:, -1:]) - 2 * slack
        ordered = np.sort(theirs, axis=1)
        is_repeated = (np.diff(ordered, axis=1, prepend=-1) == 0) & (ordered >= 0)
        features = (is_lost | is_invented | is_smaller | is_repeated).any(axis=1)
        order = (abs(score(top) - score(true_named)) > 2 * slack).any(axis=1) & ~features
        sign = (is_reason & (np.sign(top) * np.sign(given_top) < 0)).any(axis=1)
        changes = np.column_stack([features, order, sign])
        if self.listing and self.listing.values is None:
            named = np.where(theirs >= 0, np.nan, 0)
        parts = batch.positions[lines], lines % batch.outputs, changes, ours, top, theirs, named
        kept = changes.any(axis=1)
        self._parts.append(_Changed._make(part[kept] for part in parts))

    def _given_reasons(self, batch: Batch) -> tuple[Ints, Ints]:
        """Find the predictions whose reasons may differ, and their features, with −1 for none."""
        is_off = batch.error.max(axis=1) > batch.rounding
        if self.listing is None:
            strengths = strength(batch.given[is_off], self.by)
            theirs = np.argsort(-strengths, axis=1, kind="stable")[:, : self.top]
            is_named = ~(np.take_along_axis(strengths, theirs, axis=1) <= 0)
            return np.flatnonzero(is_off), np.where(is_named, theirs, -1)
        listing = self.listing.indexed(batch.positions[:: batch.outputs])
        true = np.moveaxis(batch.true.reshape(-1, batch.outputs, batch.true.shape[1]), 1, -1)
        gaps = by_prediction(np.abs(np.subtract(*listing.strengths(true, self.by))))
        lines = np.flatnonzero(is_off | (gaps.max(axis=1) > 2 * batch.rounding))
        theirs = by_prediction(listing.features)[lines, : self.top]
        if not listing.is_ordered:
            strengths = strength(np.take_along_axis(batch.given[lines], theirs, axis=1), self.by)
            order = np.argsort(np.where(theirs >= 0, -strengths, np.inf), axis=1, kind="stable")
            theirs = np.take_along_axis(theirs, order, axis=1)
        return lines, theirs

    def summary(self) -> ReasonCodes | None:
        """Count the changed rows by the kind of change. Return None if no row was compared."""
        if not self._rows:
            return None
        changed = self._changed()

        def count(*kinds: Change) -> int:
            has = changed.changes[:, list(map(_CHANGES.index, kinds))].any(axis=1)
            return len(np.unique(changed.positions[has]))

        first = tuple(self._row(changed, at) for at in range(min(_SHOWN, len(changed.positions))))
        return ReasonCodes(
            top=self.top,
            rows=self._rows,
            changed=count(*_CHANGES),
            features=count("features"),
            order=count("order"),
            sign=count("sign"),
            reranked=count("features", "order"),
            first=first,
            by=self.by,
            is_listed=self.listing is not None,
        )

    def table(self) -> Any:
        """Return a pandas DataFrame with a row for each prediction whose reason codes differ."""
        pandas = require("pandas", "The table of reason codes")
        columns: dict[str, Any] = {"row": np.arange(0)}
        if not self._parts:
            return pandas.DataFrame(columns)
        changed = self._changed()
        columns["row"] = changed.positions
        if self._has_outputs:
            columns["output"] = changed.outputs
        for change, marks in zip(_CHANGES, changed.changes.T, strict=True):
            columns[f"other_{change}"] = marks
        names = np.array([*self.names, None], dtype=object)
        sides = {"true": changed[3:5], "given": changed[5:7]}
        for side, (features, values) in sides.items():
            for at in range(self.top):
                named: Ints = np.where(values[:, at] == 0, -1, features[:, at])
                columns[f"{side}_reason_{at + 1}"] = names[named]
                columns[f"{side}_value_{at + 1}"] = values[:, at]
        table = pandas.DataFrame(columns)
        if is_frame(self.X) and not _is_default_index(self.X.index, pandas):
            index = self.X.index[changed.positions]
            for at, name in enumerate(index.names):
                head = "index" if name is None else str(name)
                table.insert(
                    1 + at, f"X_{head}" if head in table else head, index.get_level_values(at)
                )
        return table

    def _changed(self) -> _Changed:
        """Join the batches' parts into one, and keep that for the next call."""
        self._parts[:] = [_Changed._make(map(np.concatenate, zip(*self._parts, strict=True)))]
        return self._parts[0]

    def _row(self, changed: _Changed, at: int) -> ReasonRow:
        def reasons(features: Ints, values: Floats) -> tuple[tuple[str, float], ...]:
            pairs = zip(features[at], values[at], strict=True)
            return tuple((self.names[j], _rounded(value)) for j, value in pairs if value)

        output = int(changed.outputs[at]) if self._has_outputs else None
        return ReasonRow(
            _place(self.X, int(changed.positions[at]), output),
            tuple(compress(_CHANGES, changed.changes[at])),
            reasons(changed.true_features, changed.true_values),
            reasons(changed.given_features, changed.given_values),
        )


def _is_default_index(index: Any, pandas: Any) -> bool:
    return index.name is None and bool(index.equals(pandas.RangeIndex(len(index))))


# Errors

_STATUSES: tuple[Status, ...] = get_args(Status)
_FEATURES, _ROWS = 20, 10
# The plot has values drawn at random, and those with the largest errors.
_RANDOM_POINTS, _WORST_POINTS, _POINT_DIGITS = 400, 100, 4


class ErrorSums:
    """Adds up the errors of all batches, in memory that does not grow with the number of rows."""

    def __init__(self, X: Any, names: Sequence[str]) -> None:
        self._X, self._names = X, names
        self._wrong_rows, self._largest, self._total, self._size, self._counts = np.zeros(
            (5, len(names))
        )
        self._worst: list[WorstValue] = []
        self._random = np.random.default_rng(0)
        # The points to plot. Each is a priority, a true value, its error and its status.
        self._sampled, self._extreme = np.empty((2, 0, 4))

    def add(self, batch: Batch, is_given: Bools | None = None) -> None:
        """Add a batch. For a partial export, `is_given` marks the values that it holds."""
        error, width = batch.error, len(self._names)
        is_given = np.ones(error.shape, dtype=np.bool_) if is_given is None else is_given
        self._counts += is_given.sum(axis=0)
        self._wrong_rows += batch.wrong.reshape(-1, batch.outputs, width).any(axis=1).sum(axis=0)
        self._largest = np.maximum(self._largest, error.max(axis=0))
        with np.errstate(over="ignore"):
            self._total += error.sum(axis=0)
        self._size += np.abs(batch.true).sum(axis=0, where=is_given)
        luck = np.where(is_given, self._random.random(error.shape), -1)
        far = _top_points(self._extreme, np.where(is_given, error, -1), batch, _WORST_POINTS)
        self._sampled, self._extreme = _top_points(self._sampled, luck, batch, _RANDOM_POINTS), far
        self._worst = sorted([*self._worst, *self._worst_of(batch)], key=_rank)[:_ROWS]

    def summary(self) -> Errors | None:
        """Return the features and rows with the largest errors, or None if no row was compared."""
        if not self._counts.any():
            return None
        counts = np.maximum(self._counts, 1)
        sums = self._largest, self._total / counts, self._size / counts
        order: Ints = np.lexsort((-self._largest, self._wrong_rows == 0))
        order = order[self._counts[order] > 0]
        features = tuple(
            FeatureError(self._names[j], int(self._wrong_rows[j]), *(_rounded(s[j]) for s in sums))
            for j in order[:_FEATURES].tolist()
        )
        lines = np.concatenate([self._sampled, self._extreme])[:, 1:]
        points = np.unique([[_rounded(x, _POINT_DIGITS) for x in line] for line in lines], axis=0)
        # A key may be private, so the JSON report must not name a row that the page leaves out.
        worst = tuple(each for each in self._worst if each.given != each.true)
        return Errors(int(self._counts.sum()), points, features, worst)

    def _worst_of(self, batch: Batch) -> list[WorstValue]:
        """Find the predictions whose error is the largest share of their largest true value.

        If all true values are zero up to rounding, the share is 0 for a pass, and else infinite.
        """
        status = batch.status.max(axis=1)
        error, size = batch.error.max(axis=1), np.abs(batch.true).max(axis=1)
        with np.errstate(all="ignore"):
            share = np.where(size > batch.rounding, error / size, np.where(status, np.inf, 0))
        found = []
        for line in np.lexsort((-error, -share, -status))[:_ROWS]:
            j, output = batch.error[line].argmax(), int(line % batch.outputs)
            at = _place(self._X, int(batch.positions[line]), output if batch.outputs > 1 else None)
            numbers = (
                float(batch.true[line, j]),
                float(batch.given[line, j]),
                _rounded(share[line]),
            )
            found.append(WorstValue(at, self._names[j], *numbers, _STATUSES[status[line]]))
        return found


def _top_points(kept: Floats, priorities: Floats, batch: Batch, most: int) -> Floats:
    """Return the `most` points of highest priority, from those kept so far and the batch."""
    flat = priorities.ravel()
    # A value that the export lacks has priority −1.
    best = np.flatnonzero(flat > (kept[-1, 0] if len(kept) == most else -1))
    best = best[np.argpartition(flat[best], -most)[-most:]] if best.size > most else best
    true, given, status = (each.ravel()[best] for each in (batch.true, batch.given, batch.status))
    every = np.concatenate([kept, np.column_stack([flat[best], true, given - true, status])])
    return np.asarray(every[np.argsort(-every[:, 0], kind="stable")[:most]])


def _rank(value: WorstValue) -> tuple[int, float]:
    return -_STATUSES.index(value.status), -value.share
