"""Solves leaves one by one, in batches of about the same length, by the cheapest method."""

from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.trees.shapley import reachable, tables
from shapcheck.trees.shapley.bits import Bits, Misses
from shapcheck.trees.shapley.pairwise import compare
from shapcheck.trees.shapley.paths import Paths
from shapcheck.trees.shapley.pieces import Pieces
from shapcheck.trees.shapley.quadrature import integrate
from shapcheck.trees.shapley.terms import Terms, count_terms, term_edges

# The numbers in one batch of leaves, which is sized for the processor's caches.
_BATCH = 2**18
# The leaves × rows × background rows below which a search for the reachable pairs cannot pay.
_WORTH_A_SEARCH = 2**17


@dataclass(frozen=True, eq=False)
class Leaves:
    """The leaves of a block, with the edges that the rows and the background rows miss.

    Attributes:
        others: The background's misses, or None in the path-dependent game.
        weights: The share of each background row. Empty in the path-dependent game.
    """

    paths: Paths
    missed: Bits
    rows: int
    others: Bits | None
    weights: Floats
    interactions: bool

    def add_to(self, sums: Floats, pieces: Pieces | None = None) -> None:
        """Add the terms to the `(cells, k, rows)` sums, which are the pieces' table if given."""
        paths = self.paths
        waiting = paths.length > 0
        if self.others is not None and not self.interactions and pieces is None:
            sparse = self._sparse_leaves()
            if sparse.any():
                search = reachable.Search(paths, paths.leaves[sparse])
                search.add_to(sums, self.missed, self.others, self.weights)
                waiting &= ~sparse
        rest = np.flatnonzero(waiting)
        while rest.size:
            slots = int(paths.length[rest[0]])
            size = self._batch_size(slots)
            batch, rest = rest[:size], rest[size:]
            edges = paths.edges[batch, :slots]
            sides = term_edges(edges, self.interactions)
            cells = paths.cells(*sides) if pieces is None else pieces.cells(batch, *sides)
            self._terms(edges).add_to(sums, cells, paths.nodes.value[paths.leaves[batch]])

    def _sparse_leaves(self) -> Bools:
        """The leaves for which `reachable` costs least. The costs are measured nanoseconds."""
        paths, rows, count, slots = self.paths, self.rows, len(self.weights), self.paths.length
        none = np.zeros(len(slots), dtype=np.bool_)
        if len(slots) * rows * count < _WORTH_A_SEARCH or not reachable.fits(paths):
            return none
        assert self.others is not None
        share = reachable.expected_share(
            paths, Misses(self.missed, rows), Misses(self.others, count)
        )
        sparse = share * rows * count * (25 + 0.7 * len(paths.players) * paths.nodes.value.shape[1])
        patterns = 2.0**slots / 2
        compared = 4 * np.minimum(rows, patterns) * np.minimum(count, patterns)
        tabled = np.array([self._use_table(each) for each in range(slots[0] + 1)])[slots]
        dense = 3 * slots * (rows + count) + np.where(tabled, slots * patterns**2 / 4, compared)
        saving = np.where(slots > 0, np.maximum(dense - sparse, 0), 0)
        search = 8 * rows * -(-count // 64) + (rows + count) * (3 + len(paths.players) / 8)
        return saving > 0 if saving.mean() > search else none

    def _use_table(self, slots: int) -> bool:
        """Whether a table, at 4^slots steps, costs less than the rows. The factors are measured."""
        direct = 64 * self.rows + (4 * self.rows + 32) * len(self.weights)
        return slots <= tables.MAX_SLOTS and 4**slots <= 1024 + direct

    def _batch_size(self, slots: int) -> int:
        rows = self.rows + len(self.weights)
        terms = count_terms(slots, self.interactions)
        if self._use_table(slots):
            return max(1, 4 * _BATCH // (terms * 2**slots + rows // 8 + len(self.weights)))
        return max(1, _BATCH // (terms * rows + slots**2))

    def _terms(self, edges: Ints) -> Terms:
        rows = Misses(self.missed[edges], self.rows)
        tabled = self._use_table(rows.slots)
        if self.others is None:
            shares = self.paths.share[edges]
            if tabled:
                return tables.look_up(rows, tables.independent(shares), self.interactions)
            return integrate(rows, shares, self.interactions)
        background = Misses(self.others[edges], len(self.weights))
        if tabled:
            return tables.look_up(rows, tables.counted(background, self.weights), self.interactions)
        return compare(rows, background, self.weights, self.interactions)
