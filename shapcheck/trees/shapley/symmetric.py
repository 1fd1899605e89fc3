"""Trees in which all the splits at one depth ask the same question, as CatBoost's do.

A row matters to such a tree only through its answers. So each tree is solved once for each of the
2^depth lists of answers, and a row needs one look-up for each tree, not one for each leaf.
"""

from dataclasses import dataclass, replace

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.games.table import coalitions
from shapcheck.trees.ensemble import LEAF
from shapcheck.trees.shapley.bits import Bits, Misses
from shapcheck.trees.shapley.paths import Paths
from shapcheck.trees.shapley.terms import Terms, term_slots


@dataclass(frozen=True, eq=False)
class Symmetric:
    """The questions of a block's trees.

    Attributes:
        whole: The paths as they were found.
        apart: The same with sums for each tree, and the depth of its first test for each player.
        questions: `(trees, depth)`, one split at each depth. The root stands in below a short tree.
        edges: `(trees, depth)`, an edge of each of those splits, or `NO_TEST`.
    """

    whole: Paths
    apart: Paths
    questions: Ints
    edges: Ints

    @property
    def depth(self) -> int:
        return len(self.whole.levels)

    def outcomes(self) -> Bits:
        """For each split, whether each list of answers goes left."""
        answers = np.packbits(coalitions(self.depth).T, axis=1)
        return answers.repeat([len(level.splits) for level in self.whole.levels], axis=0)

    def add_to(self, sums: Floats, table: Floats, columns: Floats, interactions: bool) -> None:
        """Look up the rows in the `(cells of apart, k, answers)` sums."""
        trees, depth = self.questions.shape
        left = self.whole.goes_left(self.questions.ravel(), columns).reshape(trees, depth, -1)
        answers = Misses(left, columns.shape[1]).patterns()
        table = table.reshape(trees, -1, *table.shape[1:])
        if interactions:
            first, second = term_slots(depth)
            table = table[:, first * depth + second]
            cells = self.whole.cells(self.edges[:, first], self.edges[:, second])
        else:
            cells = self.whole.cells(self.edges)
        # Each output counts as a term of its own.
        k = table.shape[2]
        cells = np.where(cells[..., None] < 0, -1, k * cells[..., None] + np.arange(k))
        terms = Terms(table.reshape(trees, -1, 2**depth), answers)
        terms.add_to(sums[..., None, :], cells.reshape(trees, -1), np.ones((trees, 1)))


def find_symmetry(paths: Paths) -> Symmetric | None:
    """None unless every tree is symmetric."""
    nodes, trees, depth = paths.nodes, len(paths.roots), len(paths.levels)
    tree = np.arange(trees).repeat(np.diff(paths.roots, append=len(paths.player)))
    parts = [nodes.feature, nodes.threshold, nodes.nan_left]
    if nodes.zero_missing is not None:
        parts.append(nodes.zero_missing)
    if nodes.categories:
        number = {codes: at for at, codes in enumerate(nodes.categories.values(), start=1)}
        parts.append(np.zeros_like(tree))
        parts[-1][list(nodes.categories)] = [number[codes] for codes in nodes.categories.values()]
    questions, edges = (
        paths.roots[:, None].repeat(depth, axis=1),
        np.zeros((trees, depth), dtype=np.int64),
    )
    first_depth = np.full(len(tree), LEAF)
    for at, level in enumerate(paths.levels):
        owner = tree[level.splits]
        questions[owner, at], edges[owner, at] = level.splits, level.children[:, 0]
        if any((part[level.splits] != part[questions[owner, at]]).any() for part in parts):
            return None
        first_depth[level.children] = np.where(level.earlier, first_depth[level.earlier], at)[
            :, None
        ]
    apart = replace(paths, players=np.arange(depth), player=first_depth, tree=tree)
    return Symmetric(paths, apart, questions, edges)
