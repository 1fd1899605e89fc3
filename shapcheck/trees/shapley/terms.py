"""What a batch of leaves gives to each feature and pair, before the leaves' values are applied."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.trees.shapley.bits import Codes, slices

# The numbers in one look-up, which is sized for the processor's caches.
_LOOK_UP = 2**15
# The numbers that must go to one cell before a NumPy call for that cell alone pays.
_WORTH_A_CALL = 2**10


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
        sums = sums.reshape(-1, *sums.shape[-2:])
        flat = np.flatnonzero(cells >= 0)
        numbers_a_cell = sums[0].size * max(1, len(flat) / len(sums))
        add = self._add_in_runs if numbers_a_cell >= _WORTH_A_CALL else self._scatter
        add(sums, flat, cells.take(flat), values[flat // cells.shape[1]])

    def _scatter(self, sums: Floats, flat: Ints, cell: Ints, value: Floats) -> None:
        size = sums[0].size
        for part in slices(len(flat), _LOOK_UP // size):
            amounts = value[part, :, None] * self._take(flat[part])[:, None]
            places = size * cell[part, None] + np.arange(size)
            np.add.at(sums.ravel(), places.ravel(), amounts.ravel())

    def _add_in_runs(self, sums: Floats, flat: Ints, cell: Ints, value: Floats) -> None:
        """One matrix product adds up a run of terms for the same cell."""
        order = np.argsort(cell, kind="stable")
        flat, cell, value = flat[order], cell[order], value[order].T
        opens = np.diff(cell, prepend=-1) != 0
        opens[:: max(1, _LOOK_UP // sums.shape[-1])] = True
        for start, stop in pairwise([*np.flatnonzero(opens).tolist(), len(flat)]):
            sums[cell[start]] += value[:, start:stop] @ self._take(flat[start:stop])

    def _take(self, flat: Ints) -> Floats:
        """`(len(flat), rows)`, for terms numbered as leaf × terms + term."""
        _, terms, columns = self.table.shape
        if self.column is None:
            return self.table.reshape(-1, columns).take(flat, axis=0)
        index = self.column.take(flat // terms, axis=0).astype(np.intp)
        index += (flat * columns)[:, None]
        # No index is out of range. "wrap" is only the fastest mode.
        return np.asarray(self.table.take(index, mode="wrap"))


def count_terms(slots: int, interactions: bool) -> int:
    return slots * (slots + 1) // 2 if interactions else slots


@lru_cache(maxsize=16)
def term_slots(slots: int) -> tuple[Ints, Ints]:
    """The two slots of each term: first (i, i) for φ_i, then (i, j) with i < j for φ_ij."""
    own = np.arange(slots)
    first, second = np.triu_indices(slots, 1)
    return np.concatenate([own, first]), np.concatenate([own, second])
