"""The path to each leaf, with the tests on one feature merged.

An edge is named by the node that it leads to. It stands for its own test together with all the
earlier tests on the same feature, so a leaf needs only the last edge for each of its features.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.trees.shapley.bits import Bits, slices

# The edge into the first root tests nothing. It pads short paths as a null player.
NO_TEST = 0
_COMPARISONS = 2**16


@dataclass(frozen=True, eq=False)
class Paths:
    """The leaves of an ensemble whose trees add to the same outputs, longest path first.

    Attributes:
        used: The columns that the trees split on. A node's feature is its index in these.
        players: The players of those columns. Below, a feature is its index in these.
        nodes: The nodes of all the trees, side by side.
        splits: The nodes that split and can be reached.
        repeats: From the roots down, the edges that test a feature again, and their forerunners.
        feature: For each edge, the feature that it tests.
        share: For each edge, the product of the cover ratios of its tests.
        edges: `(leaves, slots)`, one edge for each feature on the path, then `NO_TEST`.
        length: For each leaf, the number of features on its path.
        value: `(leaves, k)`.
    """

    ensemble: Ensemble
    used: Ints
    players: Ints
    nodes: Tree
    splits: Ints
    repeats: list[tuple[Ints, Ints]]
    feature: Ints
    share: Floats
    edges: Ints
    length: Ints
    value: Floats

    def misses(self, rows: Floats) -> Bits:
        """For each edge, one bit a row: whether the row fails any of the edge's tests."""
        left = self._goes_left(rows)
        missed = np.zeros((len(self.feature), left.shape[1]), dtype=np.uint8)
        missed[self.nodes.left[self.splits]] = ~left
        missed[self.nodes.right[self.splits]] = left
        for edges, earlier in self.repeats:
            missed[edges] |= missed[earlier]
        return missed

    def _goes_left(self, rows: Floats) -> Bits:
        columns, column = self.ensemble.rounded(rows.T[self.used]), self.nodes.feature[self.splits]
        left = np.empty((len(self.splits), (len(rows) + 7) // 8), dtype=np.uint8)

        def route(nodes: Tree, part: slice) -> None:
            at, x = self.splits[part, None], columns[column[part]]
            left[part] = np.packbits(nodes.goes_left(at, x, strict=self.ensemble.strict), axis=1)

        # `goes_left` scans all of its input for each categorical node, so those go one by one.
        numeric = replace(self.nodes, categories={})
        for part in slices(len(self.splits), _COMPARISONS // len(rows)):
            route(numeric, part)
        if self.nodes.categories:
            for i in np.flatnonzero(np.isin(self.splits, list(self.nodes.categories))):
                route(self.nodes, slice(i, i + 1))
        return left


def find_paths(ensemble: Ensemble, players: Ints) -> Paths:
    """Walk down all the trees together, one level at a time."""
    sizes = [len(tree.feature) for tree in ensemble.trees]
    roots = np.cumsum([0, *sizes[:-1]])
    used, nodes = _side_by_side(ensemble.trees, roots)
    players, player_of = np.unique(players[used], return_inverse=True)
    feature, share = np.full(sum(sizes), LEAF), np.ones(sum(sizes))
    splits, repeats, leaves, paths = [], [], [], []

    at, edges = roots, np.full((len(roots), 1), NO_TEST)
    while at.size:
        ends = nodes.feature[at] == LEAF
        leaves.append(at[ends])
        paths.append(edges[ends])
        at, edges = at[~ends], edges[~ends]
        splits.append(at)
        if edges[:, -1].any():
            edges = np.column_stack([edges, np.full(len(at), NO_TEST)])
        tested = player_of[nodes.feature[at, None]]
        slot = ((feature[edges] == tested) | (edges == NO_TEST)).argmax(axis=1)
        earlier = edges[np.arange(len(at)), slot]
        children = np.column_stack([nodes.left[at], nodes.right[at]])
        feature[children] = tested
        share[children] = share[earlier, None] * _cover_ratios(nodes.cover[children])
        if (again := earlier != NO_TEST).any():
            repeats.append((children[again], earlier[again, None]))
        at, edges = children.ravel(), edges.repeat(2, axis=0)
        edges[np.arange(len(at)), slot.repeat(2)] = at

    order, edges, length = _longest_first(paths)
    value = nodes.value[np.concatenate(leaves)[order]]
    reached = np.concatenate(splits)
    return Paths(
        ensemble, used, players, nodes, reached, repeats, feature, share, edges, length, value
    )


def _cover_ratios(covers: Floats) -> Floats:
    """Each child's share of `(splits, 2)` covers. Two empty children count equally."""
    total = covers.sum(axis=1, keepdims=True)
    return np.asarray(np.divide(covers, total, out=np.full(covers.shape, 0.5), where=total > 0))


def _longest_first(levels: list[Ints]) -> tuple[Ints, Ints, Ints]:
    """The order of the leaves, and in that order their padded edges and their lengths."""
    edges = np.full((sum(map(len, levels)), levels[-1].shape[1]), NO_TEST)
    start = 0
    for level in levels:
        edges[start : start + len(level), : level.shape[1]] = level
        start += len(level)
    length = (edges != NO_TEST).sum(axis=1)
    order = np.argsort(-length, kind="stable")
    return order, edges[order], length[order]


def _side_by_side(trees: Sequence[Tree], roots: Ints) -> tuple[Ints, Tree]:
    """The features in use, and the nodes of all the trees with those features renumbered."""
    feature = np.concatenate([tree.feature for tree in trees])
    used = np.flatnonzero(np.bincount(feature[feature != LEAF]))
    placed = list(zip(trees, roots.tolist(), strict=True))
    zero_missing = None
    if any(tree.zero_missing is not None for tree in trees):
        zero_missing = np.concatenate(
            [np.zeros_like(t.nan_left) if t.zero_missing is None else t.zero_missing for t in trees]
        )
    return used, Tree(
        feature=np.where(feature == LEAF, LEAF, used.searchsorted(feature)),
        threshold=np.concatenate([tree.threshold for tree in trees]),
        left=np.concatenate([tree.left + root for tree, root in placed]),
        right=np.concatenate([tree.right + root for tree, root in placed]),
        cover=np.concatenate([tree.cover for tree in trees]),
        value=np.concatenate([tree.value for tree in trees]),
        nan_left=np.concatenate([tree.nan_left for tree in trees]),
        zero_missing=zero_missing,
        categories={
            root + node: codes for tree, root in placed for node, codes in tree.categories.items()
        },
    )
