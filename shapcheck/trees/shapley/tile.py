"""One unit of work: some trees, some rows and some background rows."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.trees.ensemble import Ensemble
from shapcheck.trees.shapley import tables
from shapcheck.trees.shapley.bits import Bits, Misses, slices
from shapcheck.trees.shapley.pairwise import compare
from shapcheck.trees.shapley.paths import Paths, find_paths
from shapcheck.trees.shapley.quadrature import integrate
from shapcheck.trees.shapley.terms import Terms, count_terms, term_slots

# Numbers in one batch of leaves, and in one look-up. Both are sized for the processor's caches.
_BATCH = 2**19
_LOOK_UP = 2**15


@dataclass(frozen=True, eq=False)
class Sums:
    """What a tile's trees add to the result.

    Attributes:
        base: `(K,)`.
        cells: Flat indices into `(M, M, K)`: [i, i] stands for φ_i, and [i, j] with i < j for φ_ij.
        amounts: `(cells, rows)`.
    """

    base: Floats
    cells: Ints
    amounts: Floats


@dataclass(frozen=True, eq=False)
class Tile:
    """The trees must have equally wide values. The ensemble's intercept is left out."""

    ensemble: Ensemble
    rows: Floats
    background: Floats | None
    interactions: bool

    def solve(self) -> Sums:
        paths = find_paths(self.ensemble)
        missed = paths.misses(self.rows)
        others = None if self.background is None else paths.misses(self.background)
        sums: dict[int, Floats] = {}
        start, stop = 0, int(np.count_nonzero(paths.length))
        while start < stop:
            slots = int(paths.length[start])
            leaves = slice(start, min(stop, start + self._batch_size(slots)))
            edges = paths.edges[leaves, :slots]
            self._add(sums, paths, leaves, self._terms(paths, edges, missed, others))
            start = leaves.stop
        cells = np.array(list(sums), dtype=np.int64)[:, None] + np.arange(paths.value.shape[1])
        amounts = np.array(list(sums.values())).reshape(-1, len(self.rows))
        return Sums(self._base(paths, others), cells.ravel(), amounts)

    @property
    def _n_background(self) -> int:
        return 0 if self.background is None else len(self.background)

    def _use_table(self, slots: int) -> bool:
        """Whether a table, at 4^slots steps, costs less than the rows. The factors are measured."""
        direct = 64 * len(self.rows) + (4 * len(self.rows) + 32) * self._n_background
        return slots <= tables.MAX_SLOTS and 4**slots <= 1024 + direct

    def _batch_size(self, slots: int) -> int:
        rows = len(self.rows) + self._n_background
        terms = count_terms(slots, self.interactions)
        if self._use_table(slots):
            return max(1, 4 * _BATCH // (terms * 2**slots + rows // 8 + self._n_background))
        return max(1, _BATCH // (terms * rows + slots**2))

    def _terms(self, paths: Paths, edges: Ints, missed: Bits, others: Bits | None) -> Terms:
        rows = Misses(missed[edges], len(self.rows))
        tabled = self._use_table(rows.slots)
        if others is None:
            shares = paths.share[edges]
            if tabled:
                return tables.look_up(rows, tables.independent(shares), self.interactions)
            return integrate(rows, shares, self.interactions)
        background = Misses(others[edges], self._n_background)
        if tabled:
            return tables.look_up(rows, tables.counted(background), self.interactions)
        return compare(rows, background, self.interactions)

    def _add(self, sums: dict[int, Floats], paths: Paths, leaves: slice, terms: Terms) -> None:
        """Weigh the terms by their leaves' values, and add each to the sum for its cell."""
        feature = paths.feature[paths.edges[leaves]]
        sides = term_slots(int(paths.length[leaves.start]), self.interactions)
        first, second = (feature[:, side] for side in sides)
        low, high = np.minimum(first, second), np.maximum(first, second)
        pair = low * self.ensemble.n_features + high
        cell = (pair * self.ensemble.n_outputs + paths.output[leaves, None]).ravel()

        flat = np.flatnonzero(low >= 0)
        flat = flat[np.argsort(cell[flat], kind="stable")]
        cell, value = cell[flat], paths.value[leaves][flat // low.shape[1]].T
        opens = np.ones(len(flat), dtype=np.bool_)
        opens[1:] = cell[1:] != cell[:-1]
        opens[:: max(1, _LOOK_UP // len(self.rows))] = True
        starts = np.flatnonzero(opens)
        runs = pairwise([*starts.tolist(), len(flat)])
        for key, (start, stop) in zip(cell[starts].tolist(), runs, strict=True):
            amount = value[:, start:stop] @ terms.take(flat[start:stop])
            if key in sums:
                sums[key] += amount
            else:
                sums[key] = amount

    def _base(self, paths: Paths, others: Bits | None) -> Floats:
        """v(∅): each leaf's value times the share of the covers or background that reaches it."""
        if others is None:
            reach = paths.share[paths.edges].prod(axis=1)
        else:
            count = self._n_background
            reach = np.empty(len(paths.edges))
            for part in slices(len(reach), 8 * _BATCH // (count * paths.edges.shape[1])):
                away = np.bitwise_or.reduce(others[paths.edges[part]], axis=1)
                reach[part] = np.unpackbits(~away, axis=1, count=count).sum(axis=1) / count
        base = np.zeros(self.ensemble.n_outputs)
        outputs = paths.output[:, None] + np.arange(paths.value.shape[1])
        np.add.at(base, outputs, reach[:, None] * paths.value)
        return base
