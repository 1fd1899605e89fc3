"""Reason codes: the features with the largest values in a row, their order and their signs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from numbers import Integral
from typing import Any, NamedTuple, get_args

import numpy as np

from shapcheck.audits.review.batch import Batch, place_in, shortened
from shapcheck.audits.review.records import Change, ReasonCodes, ReasonRow
from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require
from shapcheck.tables.containers import is_frame

TOP = 3
_CHANGES: tuple[Change, ...] = get_args(Change)
_SHOWN = 10


class _Changed(NamedTuple):
    """A line for each prediction that differs. `changes` has a column for each `Change`."""

    positions: Ints
    outputs: Ints
    changes: Bools
    true_features: Ints
    true_values: Floats
    given_features: Ints
    given_values: Floats


@dataclass(eq=False)
class Reasons:
    """Keeps the rows of X whose `top` reasons differ from the true ones."""

    X: Any
    names: Sequence[str]
    top: int
    _rows: int = 0
    _has_outputs: bool = False
    _parts: list[_Changed] = field(default_factory=list)

    def __post_init__(self) -> None:
        if isinstance(self.top, bool) or not isinstance(self.top, Integral) or self.top < 1:
            raise UsageError(f"top counts the reason codes of a row, from 1, not {self.top!r}.")
        self.top = min(int(self.top), len(self.names))

    def add(self, batch: Batch) -> None:
        """True values that only rounding tells apart may stand in any order."""
        self._rows += len(batch.positions) // batch.outputs
        self._has_outputs = batch.outputs > 1
        lines = np.flatnonzero(batch.error.max(axis=1) > batch.rounding)
        true, given, slack = batch.true[lines], batch.given[lines], batch.rounding[lines, None]
        ours, theirs = (
            np.argsort(-abs(a), axis=1, kind="stable")[:, : self.top] for a in (true, given)
        )
        top, given_top, named, true_named = (
            np.take_along_axis(values, features, axis=1)
            for values, features in ((true, ours), (given, ours), (given, theirs), (true, theirs))
        )
        is_reason = abs(top) > slack
        is_lost = is_reason & ~(abs(given_top) > 0)
        is_invented = (abs(true_named) <= slack) & (abs(named) > 2 * slack)
        is_smaller = abs(true_named) < abs(top[:, -1:]) - 2 * slack
        features = (is_lost | is_invented | is_smaller).any(axis=1)
        order = (abs(abs(top) - abs(true_named)) > 2 * slack).any(axis=1) & ~features
        sign = (is_reason & (np.sign(top) * np.sign(given_top) < 0)).any(axis=1)
        changes = np.column_stack([features, order, sign])
        # What is zero but for rounding is no reason.
        top = np.where(is_reason, top, 0.0)
        parts = batch.positions[lines], lines % batch.outputs, changes, ours, top, theirs, named
        kept = changes.any(axis=1)
        self._parts.append(_Changed._make(part[kept] for part in parts))

    def summary(self) -> ReasonCodes | None:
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
        )

    def table(self) -> Any:
        """A pandas DataFrame with a line for each prediction that differs."""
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
        if is_frame(self.X) and not _only_counts(self.X.index, pandas):
            index = self.X.index[changed.positions]
            for at, name in enumerate(index.names):
                head = "index" if name is None else str(name)
                table.insert(
                    1 + at, f"X_{head}" if head in table else head, index.get_level_values(at)
                )
        return table

    def _changed(self) -> _Changed:
        self._parts[:] = [_Changed._make(map(np.concatenate, zip(*self._parts, strict=True)))]
        return self._parts[0]

    def _row(self, changed: _Changed, at: int) -> ReasonRow:
        def reasons(features: Ints, values: Floats) -> tuple[tuple[str, float], ...]:
            pairs = zip(features[at], values[at], strict=True)
            return tuple((self.names[j], shortened(value)) for j, value in pairs if value)

        output = int(changed.outputs[at]) if self._has_outputs else None
        return ReasonRow(
            place_in(self.X, int(changed.positions[at]), output),
            tuple(compress(_CHANGES, changed.changes[at])),
            reasons(changed.true_features, changed.true_values),
            reasons(changed.given_features, changed.given_values),
        )


def _only_counts(index: Any, pandas: Any) -> bool:
    return index.name is None and bool(index.equals(pandas.RangeIndex(len(index))))
