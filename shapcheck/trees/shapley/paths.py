"""The path to each leaf, with the tests on one player's columns merged.

An edge is named by the node that it leads to. It stands for its own test together with all the
earlier tests on the same player, so a leaf needs only the last edge for each of its players. Those
edges are the leaf's slots.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapcheck.contract.arrays import Floats, Ints, slices
from shapcheck.trees.ensemble import LEAF, Block, Tree
from shapcheck.trees.shapley.bits import Bits

# The edge into the first root tests nothing. It pads short paths as a null player.
NO_TEST = 0
_COMPARISONS = 2**15


@dataclass(frozen=True, eq=False)
class Level:
    """The splits at one depth.

    Attributes:
        children: `(splits, 2)`, left and right.
        earlier: The last edge above each split that tests the same player, or `NO_TEST`.
        above: `(splits, slots)`, the slots of the path to each split.
    """

    splits: Ints
    children: Ints
    earlier: Ints
    above: Ints


@dataclass(frozen=True, eq=False)
class Paths:
    """The leaves of a block, longest path first.

    Attributes:
        players: The players that the trees split on. Below, a player is its index in these.
        player: For each edge, the player that it tests.
        share: For each edge, the product of the cover ratios of its tests.
        edges: `(leaves, slots)`, one edge for each player on the path, then `NO_TEST`.
        length: For each leaf, the number of players on its path.
    """

    nodes: Tree
    roots: Ints
    strict: bool
    levels: list[Level]
    players: Ints
    player: Ints
    share: Floats
    leaves: Ints
    edges: Ints
    length: Ints

    @cached_property
    def splits(self) -> Ints:
        return np.concatenate([level.splits for level in self.levels])

    def cells(self, first: Ints, second: Ints | None = None) -> Ints:
        """Where the terms of some edges, or pairs of edges, are added. Negative for `NO_TEST`."""
        if second is None:
            return self.player[first]
        one, other = self.player[first], self.player[second]
        return np.asarray(np.minimum(one, other) * len(self.players) + np.maximum(one, other))

    def goes_left(self, splits: Ints, columns: Floats) -> Bits:
        """For each split, one bit for each of the rows, which are given as `(columns, rows)`."""
        rows, feature = columns.shape[1], self.nodes.feature[splits]
        if len(splits) > len(columns):
            columns = np.ascontiguousarray(columns)
        left = np.empty((len(splits), (rows + 7) // 8), dtype=np.uint8)
        for part in slices(len(splits), _COMPARISONS // rows):
            flags = self.nodes.goes_left(
                splits[part, None], columns[feature[part]], strict=self.strict
            )
            left[part] = np.packbits(flags, axis=1)
        return left

    def misses(self, left: Bits) -> Bits:
        """For each edge, whether a row fails any of its tests, from the outcomes at `splits`."""
        missed = np.zeros((len(self.player), left.shape[1]), dtype=np.uint8)
        start = 0
        for level in self.levels:
            here, before = left[start : start + len(level.splits)], missed[level.earlier]
            missed[level.children[:, 0]] = ~here | before
            missed[level.children[:, 1]] = here | before
            start += len(level.splits)
        return missed


def find_paths(block: Block, players: Ints) -> Paths:
    """Walk down all the trees together, one level at a time."""
    nodes = block.nodes
    used = np.flatnonzero(np.bincount(players[nodes.feature[nodes.feature != LEAF]]))
    index = np.zeros(players.max() + 1, dtype=np.int64)
    index[used] = np.arange(len(used))
    player_of, children_of = index[players], np.column_stack([nodes.left, nodes.right])
    player, share = np.full(len(nodes.feature), LEAF), np.ones(len(nodes.feature))
    levels, leaves, paths, lengths = [], [], [], []

    at, edges, length = block.roots, np.full((len(block.roots), 1), NO_TEST), 0 * block.roots
    while True:
        ends = nodes.feature[at] == LEAF
        if ends.any():
            leaves.append(at[ends])
            paths.append(edges.compress(ends, axis=0))
            lengths.append(length[ends])
            at, edges, length = at[~ends], edges.compress(~ends, axis=0), length[~ends]
        if not at.size:
            break
        if length.max() == edges.shape[1]:
            edges = np.column_stack([edges, np.full(len(at), NO_TEST)])
        tested, children = player_of[nodes.feature[at, None]], children_of.take(at, axis=0)
        slot = length.copy()
        again, same = np.divmod(np.flatnonzero(player.take(edges) == tested), edges.shape[1])
        slot[again] = same
        earlier = edges[np.arange(len(at)), slot]
        player[children] = tested
        share[children] = share[earlier, None] * cover_ratios(nodes.cover[children])
        levels.append(Level(at, children, earlier, edges))
        at, edges, length = (
            children.ravel(),
            edges.repeat(2, axis=0),
            np.maximum(length, slot + 1).repeat(2),
        )
        edges[np.arange(len(at)), slot.repeat(2)] = at

    length = np.concatenate(lengths)
    order = np.argsort(-length, kind="stable")
    ordered = np.concatenate(leaves)[order], stacked(paths).take(order, axis=0), length[order]
    return Paths(nodes, block.roots, block.strict, levels, used, player, share, *ordered)


def cover_ratios(covers: Floats) -> Floats:
    """Each child's share of `(splits, 2)` covers. Two empty children count equally."""
    total = covers[:, :1] + covers[:, 1:]
    if total.min(initial=1) > 0:
        return covers / total
    return np.asarray(np.divide(covers, total, out=np.full(covers.shape, 0.5), where=total > 0))


def stacked(levels: list[Ints]) -> Ints:
    """The slots of several levels, padded to the width of the last."""
    edges = np.full((sum(map(len, levels)), levels[-1].shape[1]), NO_TEST)
    start = 0
    for level in levels:
        edges[start : start + len(level), : level.shape[1]] = level
        start += len(level)
    return edges
