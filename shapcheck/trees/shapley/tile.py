"""One unit of work: some trees, some rows and some background rows."""

from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.trees.ensemble import Ensemble
from shapcheck.trees.shapley import tables
from shapcheck.trees.shapley.bits import Bits, Misses, slices
from shapcheck.trees.shapley.pairwise import compare
from shapcheck.trees.shapley.paths import Paths, find_paths
from shapcheck.trees.shapley.quadrature import integrate
from shapcheck.trees.shapley.terms import Terms, count_terms, term_slots

# The numbers in one batch of leaves, which is sized for the processor's caches.
_BATCH = 2**18


@dataclass(frozen=True, eq=False)
class Sums:
    """What a tile's trees add to their k outputs.

    Attributes:
        base: `(k,)`.
        players: The F players that the trees use.
        amounts: `(rows, F, k)`. With interactions it is `(rows, F, F, k)`, where [i, i] holds φ_i,
            and [i, j] with i < j holds φ_ij.
    """

    base: Floats
    players: Ints
    amounts: Floats


@dataclass(frozen=True, eq=False)
class Tile:
    """The trees must add to the same outputs. The ensemble's intercept is left out."""

    ensemble: Ensemble
    players: Ints
    rows: Floats
    background: Floats | None
    weights: Floats | None
    interactions: bool

    def solve(self) -> Sums:
        paths = find_paths(self.ensemble, self.players)
        missed = paths.misses(self.rows)
        others = None if self.background is None else paths.misses(self.background)
        cells = (len(paths.players),) * (1 + self.interactions)
        sums = np.zeros((*cells, paths.value.shape[1], len(self.rows)))
        start, stop = 0, int(np.count_nonzero(paths.length))
        while start < stop:
            slots = int(paths.length[start])
            leaves = slice(start, min(stop, start + self._batch_size(slots)))
            edges = paths.edges[leaves, :slots]
            terms = self._terms(paths, edges, missed, others)
            terms.add_to(sums, self._cells(paths, edges), paths.value[leaves])
            start = leaves.stop
        return Sums(
            self._reach(paths, others) @ paths.value, paths.players, np.moveaxis(sums, -1, 0)
        )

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
        if others is None or self.weights is None:
            shares = paths.share[edges]
            if tabled:
                return tables.look_up(rows, tables.independent(shares), self.interactions)
            return integrate(rows, shares, self.interactions)
        background = Misses(others[edges], self._n_background)
        if tabled:
            return tables.look_up(rows, tables.counted(background, self.weights), self.interactions)
        return compare(rows, background, self.weights, self.interactions)

    def _cells(self, paths: Paths, edges: Ints) -> Ints:
        """`(leaves, terms)`: each term's flat index into F or F × F. It is negative for padding."""
        feature = paths.feature[edges]
        if not self.interactions:
            return feature
        first, second = (feature[:, side] for side in term_slots(edges.shape[1]))
        return np.asarray(
            np.minimum(first, second) * len(paths.players) + np.maximum(first, second)
        )

    def _reach(self, paths: Paths, others: Bits | None) -> Floats:
        """Each leaf's part in v(∅): the share of the covers or background that reaches it."""
        if others is None or self.weights is None:
            return np.asarray(paths.share[paths.edges].prod(axis=1))
        assert self.weights is not None
        count = self._n_background
        reach = np.empty(len(paths.edges))
        for part in slices(len(reach), 8 * _BATCH // (count * paths.edges.shape[1])):
            away = np.bitwise_or.reduce(others[paths.edges[part]], axis=1)
            reach[part] = np.unpackbits(~away, axis=1, count=count) @ self.weights
        return reach
