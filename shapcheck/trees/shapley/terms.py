"""What a batch of leaves gives to each feature and pair, before the leaves' values are applied."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

import numpy as np

from shapcheck.contract.arrays import Floats, Ints, slices
from shapcheck.trees.shapley.bits import Codes

Count = TypeVar("Count", int, Ints)

# The numbers in one look-up, which is sized for the processor's caches.
_LOOK_UP = 2**15
# The numbers that must be added before it pays to sort them by cell.
_WORTH_SORTING = 2**14


@dataclass(frozen=True, eq=False)
class Terms:
    """The Shapley values, and perhaps the half pairs, of leaves with the value 1.

    Attributes:
        table: `(leaves, terms, columns)`, with the terms in the order of `term_slots`.
        column: `(leaves, rows)`, the column for each row. None if the columns are the rows.
    """

    table: Floats
    column: Codes | None = None

    def add_to(self, sums: Floats, cells: Ints, values: Floats) -> None:
        """Add each term, times its leaf's value, to its cell of the contiguous `sums`.

        Args:
            sums: `(..., k, rows)`.
            cells: `(leaves, terms)`, flat indices into the leading axes, or negative for none.
            values: `(leaves, k)`.
        """
        runs = Runs.of(cells.ravel(), sums.shape[-1])
        runs.add_to(sums, self._take, values[runs.terms // cells.shape[1]])

    def _take(self, flat: Ints) -> Floats:
        """`(len(flat), rows)`, for terms numbered as leaf × terms + term."""
        _, terms, columns = self.table.shape
        if self.column is None:
            return self.table.reshape(-1, columns).take(flat, axis=0)
        index = self.column.take(flat // terms, axis=0).astype(np.intp)
        index += (flat * columns)[:, None]
        # No index is out of range. "wrap" is only the fastest mode.
        return np.asarray(self.table.take(index, mode="wrap"))


@dataclass(frozen=True, eq=False)
class Runs:
    """Terms in runs of equal length, each for one cell, so that matrix products add them up.

    Attributes:
        terms: `(runs, length)`.
        present: `(runs, length, 1)`, 0 where a run is padded and 1 elsewhere.
        cell: The cell of each run.
    """

    terms: Ints
    present: Floats
    cell: Ints

    @classmethod
    def of(cls, cells: Ints, rows: int) -> "Runs":
        """For terms that go to these cells, or nowhere if negative, about `rows` at a time."""
        terms = np.flatnonzero(cells >= 0)
        cell = cells[terms]
        if len(terms) * rows <= _WORTH_SORTING:
            return cls(terms[:, None], np.ones((len(terms), 1, 1)), cell)
        # NumPy sorts small integers by radix.
        order = np.argsort(cell.astype(np.min_scalar_type(cell.max())), kind="stable")
        terms, cell = terms[order], cell[order]
        first = np.flatnonzero(np.diff(cell, prepend=-1))
        counts = np.diff(first, append=len(cell))
        length = max(1, min(len(terms) // (3 * len(counts)), 64, max(4, _LOOK_UP // rows)))
        runs = -(-counts // length)
        place = np.arange(len(terms)) + (length * (runs.cumsum() - runs) - first).repeat(counts)
        padded, present = np.full(length * runs.sum(), terms[0]), np.zeros(length * runs.sum())
        padded[place], present[place] = terms, 1
        return cls(
            padded.reshape(-1, length), present.reshape(-1, length, 1), cell[first].repeat(runs)
        )

    def add_to(self, sums: Floats, take: Callable[[Ints], Floats], values: Floats | float) -> None:
        """Add each term, times its value, to its cell of the contiguous `sums`.

        Args:
            sums: `(..., k, rows)`.
            take: From the numbers of some terms to their `(terms, rows)` amounts.
            values: `(runs, length, k)`, or one number for all.
        """
        (runs, length), (k, rows) = self.terms.shape, sums.shape[-2:]
        sums, factors = sums.reshape(-1, k * rows), (self.present * values).swapaxes(1, 2)
        multiply = np.matmul if length > 1 else np.multiply
        for part in slices(runs, _LOOK_UP // (max(k, length) * rows)):
            amounts = multiply(
                factors[part], take(self.terms[part].ravel()).reshape(-1, length, rows)
            )
            if len(amounts) == 1:
                sums[self.cell[part.start]] += amounts.ravel()
            else:
                places = k * rows * self.cell[part, None] + np.arange(k * rows)
                np.add.at(sums.ravel(), places.ravel(), amounts.ravel())


def count_terms(slots: Count, interactions: bool) -> Count:
    return slots * (slots + 1) // 2 if interactions else slots


@lru_cache(maxsize=16)
def term_slots(slots: int) -> tuple[Ints, Ints]:
    """The two slots of each term: first (i, i) for φ_i, then (i, j) with i < j for φ_ij."""
    own = np.arange(slots)
    first, second = np.triu_indices(slots, 1)
    return np.concatenate([own, first]), np.concatenate([own, second])


def term_edges(edges: Ints, interactions: bool) -> list[Ints]:
    """For the `(leaves, slots)` edges, the edge or the two edges of each term."""
    return [edges[:, side] for side in term_slots(edges.shape[1])] if interactions else [edges]
