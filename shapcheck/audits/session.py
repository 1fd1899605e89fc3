"""What the parts of one audit share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shapcheck.audits.callers import Callers
from shapcheck.audits.causes import Causes
from shapcheck.audits.columns import Column, columns_of, nearest, ordinary_cells
from shapcheck.audits.examples import Call, Shrinker, Tame, example_of
from shapcheck.audits.reference import Reference, Tolerance
from shapcheck.audits.results import Outcome
from shapcheck.contract.arrays import Ints
from shapcheck.tables.cells import Cells
from shapcheck.tables.containers import take

_SAMPLE = 500
# The most calls that shrink one failure. All failures share a budget of calls × leaves.
_ATTEMPTS, _BUDGET, _LEAST_ATTEMPTS = 60, 2_000_000, 12


@dataclass(eq=False)
class Session:
    """`truth` is that of the user's rows. `advance` is told each share of the work that ends."""

    truth: Reference
    tolerance: Tolerance
    names: tuple[str, ...]
    seed: int
    advance: Callable[[float], None]
    _attempts_made: int = 0

    @cached_property
    def sample(self) -> Any:
        """Some of the user's rows, from all parts of X."""
        return take(self.truth.X, spread(len(self.truth), _SAMPLE))

    @cached_property
    def columns(self) -> list[Column]:
        return columns_of(self.truth.read, self.sample)

    @cached_property
    def causes(self) -> Causes:
        return Causes(self.truth.read.ensemble.n_leaves)

    def tamed(self, rows: Any, places: Ints) -> Cells:
        """Some of the rows, with each cell moved to the ordinary value that is most like it."""
        found = nearest(self.columns, self.truth.read, take(rows, places))
        return ordinary_cells(self.columns, found)

    def investigated(
        self,
        outcome: Outcome,
        call: Call,
        callers: Callers,
        tames: Sequence[Tame],
        positions: Ints | None = None,
    ) -> Outcome:
        """With the cause and the smallest example. Rows at `positions` in X keep their cells."""
        budget = max(_LEAST_ATTEMPTS, _BUDGET // max(1, self.truth.read.ensemble.n_leaves))
        attempts = min(_ATTEMPTS, budget - self._attempts_made)
        shrinker = Shrinker(call, callers, self.tolerance, self.names, attempts)
        small, tamed = shrinker.shrink(*tames)
        self._attempts_made += attempts - shrinker.attempts
        # Several rows tell guesses apart. One cell can show one of several causes alone.
        cause = self.causes.of(call) or self.causes.of(tamed)
        example = example_of(tamed if positions is None else small, self.names, positions)
        return replace(outcome, example=example, cause=cause)


def spread(count: int, most: int) -> Ints:
    """At most this many of `range(count)`, in order. A stride could fall in step with the data."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])
