"""One unit of work: a block of trees, some rows and some background rows."""

from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.trees.ensemble import Block
from shapcheck.trees.shapley.bits import Bits
from shapcheck.trees.shapley.leaves import Leaves
from shapcheck.trees.shapley.prepared import Prepared, prepare

# The slots × rows below which the many small steps of a walk, or of symmetry, cost more than they save.
_WORTH_PREPARING = 2**14
_TABLE_NUMBERS = 2**23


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
        prepared = prepare(self.block, self.players, self.interactions)
        paths, rows, axes = prepared.paths, self.columns.shape[1], 1 + self.interactions
        sums = np.zeros((len(paths.players) ** axes, prepared.outputs, rows))
        if self._use_symmetry(prepared) and prepared.symmetric:
            symmetric, apart = prepared.symmetric
            cells = len(paths.roots) * symmetric.depth**axes
            table = np.zeros((cells, prepared.outputs, 2**symmetric.depth))
            self._add(table, apart, symmetric.outcomes())
            symmetric.add_to(sums, table, self.columns, self.interactions)
        elif paths.levels:
            self._add(sums, prepared, paths.goes_left(paths.splits, self.columns))
        amounts = np.moveaxis(sums.reshape(*[len(paths.players)] * axes, *sums.shape[1:]), -1, 0)
        base = prepared.mean_by_covers if self.background is None else self._mean(self.background)
        return Sums(base, paths.players, amounts)

    def _use_symmetry(self, prepared: Prepared) -> bool:
        paths, rows = prepared.paths, self.columns.shape[1]
        depth = len(paths.levels)
        table = len(paths.roots) * depth ** (1 + self.interactions) * prepared.outputs * 2**depth
        is_large = paths.edges.size * rows >= _WORTH_PREPARING
        return is_large and depth >= 2 and 2 * 2**depth <= rows and table <= _TABLE_NUMBERS

    def _add(self, sums: Floats, prepared: Prepared, left: Bits) -> None:
        """Add the terms of the rows that go left at the splits as given."""
        paths, rows = prepared.paths, sums.shape[-1]
        missed = paths.misses(left)
        if self.background is not None:
            others = paths.misses(paths.goes_left(paths.splits, self.background.columns))
            Leaves(paths, missed, rows, others, self.background.weights, self.interactions).add_to(
                sums
            )
        elif paths.edges.size * rows >= _WORTH_PREPARING and prepared.can_walk:
            for output, walk in enumerate(prepared.walks):
                walk.add_to(sums[:, output], missed)
        else:
            Leaves(paths, missed, rows, None, np.empty(0), self.interactions).add_to(sums)

    def _mean(self, background: Background) -> Floats:
        """The weighted sum of the trees' predictions."""
        rows = background.columns.T
        return np.asarray(background.weights @ self.block.predict_with_size(rows)[0])
