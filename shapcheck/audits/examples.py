"""A failing call as a small example, with its likely cause."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from shapcheck.audits.callers import Callers
from shapcheck.audits.judging import Gap, gaps
from shapcheck.audits.reference import Reference, Tolerance
from shapcheck.audits.results import Entry, Example
from shapcheck.contract.arrays import Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError
from shapcheck.contract.faults import Fault
from shapcheck.tables.cells import Cells, built, cells_of, text_of
from shapcheck.tables.containers import take

_SHOWN_BACKGROUND = 3
_SHOWN_PAIRS = 8
# Gives ordinary cells for the rows at these places of the first call.
Tame = Callable[[Ints], Cells]


@dataclass(frozen=True, eq=False)
class Call:
    """A call that failed, and the first aspect of its answer that is wrong, if it has an answer.

    Attributes:
        rows: The places of its rows in the call from which it was shrunk.
        background: Those of its background rows.
    """

    truth: Reference
    outcome: Attribution | Fault
    gap: Gap | None
    rows: Ints
    background: Ints
    culprits: tuple[str, ...] = ()

    @classmethod
    def of(cls, truth: Reference, outcome: Any, tolerance: Tolerance) -> "Call | None":
        """None unless the outcome is a failure."""
        gap = None
        if isinstance(outcome, Attribution):
            gap = next((g for g in gaps(truth, outcome, tolerance) if g.wrong.any()), None)
        if gap is None and not isinstance(outcome, Fault):
            return None
        others = 0 if truth.background is None else truth.background.shape[0]
        return cls(truth, outcome, gap, np.arange(len(truth)), np.arange(others))

    @property
    def kind(self) -> str:
        """Equal for two calls that fail in the same way."""
        if isinstance(self.outcome, Fault):
            return self.outcome.message.partition(":")[0] * (self.outcome.kind == "raised")
        return "" if self.gap is None else self.gap.aspect

    @property
    def worst(self) -> tuple[int, int]:
        """The row and the output."""
        if self.gap is None:
            return 0, 0
        excess = self.gap.error - self.gap.bound
        row, output = np.unravel_index(excess.argmax(), excess.shape)
        return int(row), int(output)


class _Spent(Exception):
    """The attempts are used up."""


@dataclass(eq=False)
class Shrinker:
    """`call` is the smallest that has been seen to fail in the same way."""

    call: Call
    callers: Callers
    tolerance: Tolerance
    names: tuple[str, ...]
    attempts: int

    def shrink(self, tame_rows: Tame, tame_background: Tame) -> tuple[Call, Call]:
        """The smallest call with its cells as they were, and with only the culprits left so."""
        with suppress(_Spent):
            self._cut()
        untamed = self.call
        with suppress(_Spent):
            if len(self.call.rows) == 1:
                self._tame("X", tame_rows(self.call.rows))
            if len(self.call.background) == 1 and self.callers.takes_background:
                self._tame("background", tame_background(self.call.background))
        return replace(untamed, culprits=self.call.culprits), self.call

    def _cut(self) -> None:
        whole = self.call
        if len(whole.rows) > 1 and not self._keep_rows(whole, np.array(whole.worst[:1])):
            _least(len(whole.rows), partial(self._keep_rows, whole))
        if self.callers.takes_background:
            _least(len(whole.background), partial(self._keep_background, self.call))

    def _spend(self) -> None:
        if self.attempts <= 0 or self.callers.has_hung:
            raise _Spent
        self.attempts -= 1

    def _keep_rows(self, whole: Call, places: Ints) -> bool:
        self._spend()
        return self._accept(whole.truth[places], rows=whole.rows[places])

    def _keep_background(self, whole: Call, places: Ints) -> bool:
        truth = self._truth(whole.truth.X, take(whole.truth.background, places))
        return self._accept(truth, background=whole.background[places])

    def _tame(self, which: str, ordinary: Cells) -> None:
        """Give the one row ordinary cells, but for those that must stay as they are."""
        inputs = {"X": self.call.truth.X, "background": self.call.truth.background}
        given = cells_of(inputs[which])[0]
        odd = np.flatnonzero(
            [text_of(a) != text_of(b) for a, b in zip(given, ordinary[0], strict=True)]
        )

        def fails(places: Ints) -> bool:
            cells = ordinary.copy()
            cells[0, odd[places]] = given[odd[places]]
            try:
                truth = self._truth(**inputs | {which: built(cells, inputs[which])})
            except UsageError:
                return False
            return self._accept(truth)

        needed = odd[_least(len(odd), fails)] if odd.size and not fails(odd[:0]) else odd[:0]
        where = "the row" if which == "X" else "the background"
        culprits = (f"{self.names[j]} = {text_of(given[j])} in {where}" for j in needed)
        self.call = replace(self.call, culprits=(*self.call.culprits, *culprits))

    def _truth(self, X: Any, background: Any) -> Reference:
        self._spend()
        truth = self.call.truth
        pairs = truth.exact.interactions is not None
        return Reference.of(truth.read, X, background, interactions=pairs)

    def _accept(self, truth: Reference, **places: Any) -> bool:
        found = Call.of(truth, self.callers.ask(truth).outcome, self.tolerance)
        if found is None or found.kind != self.call.kind:
            return False
        self.call = replace(self.call, truth=truth, outcome=found.outcome, gap=found.gap, **places)
        return True


def _least(count: int, fails: Callable[[Ints], bool]) -> Ints:
    """A short run of `range(count)` that fails: a half of a half, and then its shortest start."""
    kept = np.arange(count)
    if count > 2 and fails(kept[:1]):
        return kept[:1]
    while len(kept) > 1 and (halves := list(islice(filter(fails, np.array_split(kept, 2)), 1))):
        (kept,) = halves
    passing = (len(kept) + 1) // 2
    while len(kept) - passing > 1:
        size = (passing + len(kept)) // 2
        kept, passing = (kept[:size], passing) if fails(kept[:size]) else (kept, size)
    return kept


def example_of(call: Call, names: Sequence[str], positions: Ints | None) -> Example:
    """`positions` are those in X of the first call's rows, if they are the user's own."""
    (row, output), truth = call.worst, call.truth
    one = take(truth.X, slice(row, row + 1))
    cells = tuple(map(text_of, cells_of(one)[0]))
    position = None if positions is None else int(positions[call.rows[row]])
    label = str(one.index[0]) if position is not None and hasattr(one, "iloc") else None
    first = slice(min(_SHOWN_BACKGROUND, len(call.background)))
    others = () if truth.background is None else cells_of(take(truth.background, first))
    return Example(
        position=position,
        label=None if label == str(position) else label,
        row=cells,
        rows=len(call.rows),
        culprits=call.culprits,
        background_size=len(call.background),
        background=tuple(tuple(map(text_of, other)) for other in others),
        background_positions=() if positions is None else tuple(call.background[first].tolist()),
        output=output if call.gap and len(call.gap.bound) > 1 else None,
        entries=() if call.gap is None else _entries(call.gap, row, output, names, cells),
    )


def _entries(
    gap: Gap, row: int, output: int, names: Sequence[str], cells: Sequence[str]
) -> tuple[Entry, ...]:
    expected, actual = (array[row, ..., output].ravel() for array in (gap.expected, gap.actual))
    errors = np.nan_to_num(np.abs(actual - expected), nan=np.inf)
    labels: dict[int, tuple[str, str]] = {0: (gap.aspect, "")}
    if gap.aspect == "values":
        labels = dict(enumerate(zip(names, cells, strict=True)))
    elif gap.aspect == "interactions":
        worst = np.argsort(-errors, kind="stable")[:_SHOWN_PAIRS].tolist()
        labels = {at: (" × ".join(names[j] for j in divmod(at, len(names))), "") for at in worst}
    return tuple(
        Entry(*label, float(expected[at]), float(actual[at]), bool(errors[at] > gap.bound[output]))
        for at, label in labels.items()
    )
