"""One unit of work: a block of trees, some rows and some background rows."""

from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.trees.ensemble import Block
from shapcheck.trees.shapley.bits import Bits
from shapcheck.trees.shapley.leaves import Leaves
from shapcheck.trees.shapley.paths import Paths
from shapcheck.trees.shapley.prepared import STORE, Prepared

# The slots × rows below which it costs more to prepare a walk or pieces than they save.
_WORTH_PREPARING = 2**14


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
class Background:
    """Rounded rows as `(columns, rows)`, and the share of each in the whole background."""

    columns: Floats
    weights: Floats


@dataclass(frozen=True, eq=False)
class Tile:
    """`columns` holds the rounded rows as `(columns, rows)`. The intercept is left out."""

    block: Block
    players: Ints
    columns: Floats
    background: Background | None
    interactions: bool

    def solve(self) -> Sums:
        prepared = STORE.prepare(self.block, self.players, self.interactions)
        paths, rows, axes = prepared.paths, self.columns.shape[1], 1 + self.interactions
        sums = np.zeros((len(paths.players) ** axes, prepared.outputs, rows))
        if paths.levels:
            self._add(sums, prepared)
        amounts = sums.transpose(2, 0, 1).reshape(
            rows, *[len(paths.players)] * axes, prepared.outputs
        )
        base = prepared.mean_by_covers if self.background is None else self._mean(self.background)
        return Sums(base, paths.players, amounts)

    def _add(self, sums: Floats, prepared: Prepared) -> None:
        paths, rows = prepared.paths, sums.shape[-1]
        is_large = paths.edges.size * rows >= _WORTH_PREPARING
        if is_large and (pieces := prepared.pieces(rows)):
            table = pieces.empty_table(self.interactions)
            self._leaves(paths, pieces.outcomes(), table.shape[-1]).add_to(table, pieces)
            pieces.look_up(sums, table, self.columns, self.interactions)
            return
        left = paths.goes_left(paths.splits, self.columns)
        if is_large and self.background is None and prepared.can_walk:
            prepared.walk(sums, paths.misses(left))
        else:
            self._leaves(paths, left, rows).add_to(sums)

    def _leaves(self, paths: Paths, left: Bits, rows: int) -> Leaves:
        others, weights = None, np.empty(0)
        if self.background is not None:
            others = paths.misses(paths.goes_left(paths.splits, self.background.columns))
            weights = self.background.weights
        return Leaves(paths, paths.misses(left), rows, others, weights, self.interactions)

    def _mean(self, background: Background) -> Floats:
        """The weighted sum of the trees' predictions."""
        rows = background.columns.T
        return np.asarray(background.weights @ self.block.predict_with_size(rows)[0])
