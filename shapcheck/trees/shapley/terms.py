"""What a batch of leaves gives to each feature and pair, before the leaves' values are applied."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.trees.shapley.bits import Codes


@dataclass(frozen=True, eq=False)
class Terms:
    """The Shapley values, and perhaps the half pairs, of leaves with the value 1.

    Attributes:
        table: `(leaves, terms, columns)`, with the terms in the order of `term_slots`.
        column: `(leaves, rows)`, the column for each row. None if the columns are the rows.
    """

    table: Floats
    column: Codes | None = None

    def take(self, flat: Ints) -> Floats:
        """`(len(flat), rows)`, for terms numbered as leaf × terms + term."""
        _, terms, columns = self.table.shape
        if self.column is None:
            return self.table.reshape(-1, columns).take(flat, axis=0)
        index = self.column.take(flat // terms, axis=0).astype(np.intp)
        index += (flat * columns)[:, None]
        return np.asarray(self.table.ravel().take(index))


def count_terms(slots: int, interactions: bool) -> int:
    return slots * (slots + 1) // 2 if interactions else slots


@lru_cache(maxsize=64)
def term_slots(slots: int, interactions: bool) -> tuple[Ints, Ints]:
    """The two slots of each term: first (i, i) for φ_i, then (i, j) with i < j for φ_ij."""
    own = np.arange(slots)
    if not interactions:
        return own, own
    first, second = np.triu_indices(slots, 1)
    return np.concatenate([own, first]), np.concatenate([own, second])
