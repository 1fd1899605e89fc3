"""The neutral form of a tree model, into which every library's trees are read.

An `Ensemble` is an intercept plus a sum of `Tree`s, each a table of nodes. It keeps everything that
decides where a row goes: the kind of comparison, the rounding to float32, missing values and
categories. So it must send every row, even one on a threshold, to the same leaves as its library.

Rows are float64 matrices, in which a category is a numeric code and a missing value is NaN.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints, slices

LEAF = -1
# The most nodes in a block of several trees.
_BLOCK_NODES = 2**14
# The rows × trees that are routed at one time, which is sized for the processor's caches.
_WALKS = 2**13


@dataclass(frozen=True, eq=False)
class Tree:
    """One tree, as arrays with an entry for each node. The root is 0, and parents precede children.

    Attributes:
        feature: The column that the node splits on, or `LEAF`.
        threshold: Smaller values go left. `Ensemble.strict` says where an equal value goes.
        left, right: The node's children.
        cover: The node's weight. An unknown feature takes each child by its share of their covers.
        value: `(nodes, k)`, read only at leaves. It is added to k outputs, starting at `output`.
        nan_left: Whether a missing value goes left.
        output: The first output that the tree adds to.
        zero_missing: Whether zero counts as missing at the node. None means nowhere.
        categories: For each categorical node, the codes that go left. Other codes go right.
    """

    feature: Ints
    threshold: Floats
    left: Ints
    right: Ints
    cover: Floats
    value: Floats
    nan_left: Bools
    output: int = 0
    zero_missing: Bools | None = None
    categories: Mapping[int, frozenset[int]] = field(default_factory=dict)

    @property
    def outputs(self) -> slice:
        return slice(self.output, self.output + self.value.shape[1])

    def goes_left(self, nodes: Ints, x: Floats, *, strict: bool) -> Bools:
        """Return whether each value goes left at its node. `nodes` broadcasts against `x`."""
        threshold = self.threshold[nodes]
        left = x < threshold if strict else x <= threshold
        if self.categories:
            codes, line, listed = self._category_table
            lines = np.broadcast_to(line[nodes], x.shape)
            here = lines >= 0
            place = codes.searchsorted(x[here])
            left[here] = listed[lines[here], place] & (codes[place] == x[here])
        missing = np.isnan(x)
        if self.zero_missing is not None:
            missing |= self.zero_missing[nodes] & (x == 0)
        return left ^ (missing & (left ^ self.nan_left[nodes])) if missing.any() else left

    def leaves(self, X: Floats, *, strict: bool, roots: Sequence[int] | Ints = (0,)) -> Ints:
        """Return the leaf that each row reaches from the first root, then from the next root."""
        at = np.repeat(roots, len(X))
        found, place = np.empty_like(at), np.arange(len(at))
        cells, row_start = X.ravel(), np.tile(X.shape[1] * np.arange(len(X)), len(roots))
        children = np.column_stack([self.right, self.left])
        while at.size:
            feature = self.feature.take(at)
            if feature.min() == LEAF:
                found[place] = at
                moving = np.flatnonzero(feature != LEAF)
                at, place, row_start, feature = (a[moving] for a in (at, place, row_start, feature))
            left = self.goes_left(at, cells.take(row_start + feature), strict=strict)
            at = children.take(2 * at + left)
        return found

    @cached_property
    def _category_table(self) -> tuple[Floats, Ints, Bools]:
        """A look-up table for the categorical splits.

        It has the sorted codes followed by NaN, each node's line in the table or −1, and for each
        line and code whether that code goes left.
        """
        sets = self.categories.values()
        members = np.fromiter(chain.from_iterable(sets), dtype=np.float64)
        codes, place = np.unique(np.append(members, np.nan), return_inverse=True)
        line = np.full(len(self.feature), -1)
        line[list(self.categories)] = np.arange(len(sets))
        listed = np.zeros((len(sets), len(codes)), dtype=np.bool_)
        listed[np.arange(len(sets)).repeat(list(map(len, sets))), place[:-1]] = True
        return codes, line, listed


@dataclass(frozen=True, eq=False)
class Block:
    """Trees for the same outputs in one set of arrays, so that NumPy handles them at once."""

    nodes: Tree
    roots: Ints
    strict: bool

    @classmethod
    def of(cls, trees: Sequence[Tree], strict: bool) -> "Block":
        """Concatenate trees, which must all have the same outputs."""
        sizes = np.array([len(tree.feature) for tree in trees])
        roots = sizes.cumsum() - sizes
        if len(trees) == 1:
            return cls(trees[0], roots, strict)
        names = ("feature", "threshold", "left", "right", "cover", "value", "nan_left")
        arrays = {name: np.concatenate([getattr(tree, name) for tree in trees]) for name in names}
        for side in ("left", "right"):
            arrays[side] += roots.repeat(sizes)
        if any(tree.zero_missing is not None for tree in trees):
            arrays["zero_missing"] = np.concatenate(
                [
                    np.zeros_like(t.nan_left) if t.zero_missing is None else t.zero_missing
                    for t in trees
                ]
            )
        categories = {
            root + node: codes
            for tree, root in zip(trees, roots.tolist(), strict=True)
            for node, codes in tree.categories.items()
        }
        return cls(Tree(**arrays, output=trees[0].output, categories=categories), roots, strict)

    def predict_with_size(self, rows: Floats) -> tuple[Floats, Floats]:
        """For rounded rows, sum the leaves that each row reaches, and their absolute values."""
        total, size = np.empty((2, len(rows), self.nodes.value.shape[1]))
        for part in slices(len(rows), _WALKS // len(self.roots)):
            leaves = self.nodes.leaves(rows[part], strict=self.strict, roots=self.roots)
            value = self.nodes.value.take(leaves.reshape(len(self.roots), -1), axis=0)
            total[part], size[part] = value.sum(axis=0), np.abs(value).sum(axis=0)
        return total, size


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A tree model: f(x) = base + the sum of the trees.

    Any averaging or learning rate is already in the leaves. Tables are derived from the trees and
    cached, so the trees' arrays must not change after their first use.

    Attributes:
        trees: The trees.
        n_features: The number of columns that the model takes.
        base: One intercept for each output.
        strict: True if a row goes left where `x < threshold`, False where `x <= threshold`.
        float32: Whether rows are rounded to float32 before they are compared.
    """

    trees: tuple[Tree, ...]
    n_features: int
    base: Floats
    strict: bool = False
    float32: bool = False

    @property
    def n_outputs(self) -> int:
        return len(self.base)

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """The trees in blocks of at most `_BLOCK_NODES` nodes. A larger tree is its own block."""
        groups: list[list[Tree]] = []
        nodes = 0
        for tree in sorted(self.trees, key=lambda tree: (tree.output, tree.value.shape[1])):
            nodes += len(tree.feature)
            if not groups or nodes > _BLOCK_NODES or tree.outputs != groups[-1][0].outputs:
                groups.append([])
                nodes = len(tree.feature)
            groups[-1].append(tree)
        return tuple(Block.of(trees, self.strict) for trees in groups)

    @property
    def n_leaves(self) -> int:
        return sum(int(np.count_nonzero(block.nodes.feature == LEAF)) for block in self.blocks)

    @cached_property
    def mean_squared_depth(self) -> float:
        """The mean of the leaves' squared depths, with each depth capped at `n_features`."""
        total = 0
        for block in self.blocks:
            nodes, level, depth = block.nodes, block.roots, 0
            while level.size:
                splits = level[nodes.feature[level] != LEAF]
                total += (level.size - splits.size) * min(depth, self.n_features) ** 2
                level, depth = np.concatenate([nodes.left[splits], nodes.right[splits]]), depth + 1
        return total / max(1, self.n_leaves)

    @property
    def scale(self) -> Floats:
        """For each output, a bound on any prediction's terms: |base| + Σ each tree's top |leaf|."""
        total = np.abs(self.base)
        for block in self.blocks:
            sizes = np.where(block.nodes.feature[:, None] == LEAF, np.abs(block.nodes.value), 0)
            total[block.nodes.outputs] += np.maximum.reduceat(sizes, block.roots).sum(axis=0)
        return total

    def rounded(self, X: Floats) -> Floats:
        """Round the rows as the model does before it compares them with thresholds."""
        return np.asarray(self.narrowed(X), dtype=np.float64) if self.float32 else X

    def narrowed(self, X: Floats) -> Floats:
        """Round like `rounded`, but keep any float32 as such, which saves a copy of wide rows."""
        with np.errstate(over="ignore"):
            return X.astype(np.float32) if self.float32 else X

    def predict(self, X: Floats) -> Floats:
        """Return the raw prediction as `(n, K)`, even for one output."""
        return self.predict_with_size(X)[0]

    def predict_with_size(self, X: Floats) -> tuple[Floats, Floats]:
        """Return the prediction, and the size of its terms: |base| + Σ |each leaf reached|."""
        rows = np.ascontiguousarray(self.narrowed(X))
        total = np.tile(self.base, (len(X), 1))
        size = np.abs(total)
        for block in self.blocks:
            added, sizes = block.predict_with_size(rows)
            total[:, block.nodes.outputs] += added
            size[:, block.nodes.outputs] += sizes
        return total, size

    def saabas(self, X: Floats) -> Floats:
        """Compute Saabas values as `(n, M, K)`.

        Each split on a row's own path credits its feature with the change in the node's mean.
        """
        rows, values = self.rounded(X), np.zeros((*X.shape, self.n_outputs))
        for tree in self.trees:
            means = tree.value.copy()
            for node in np.flatnonzero(tree.feature != LEAF)[::-1]:
                children = [tree.left[node], tree.right[node]]
                means[node] = tree.cover[children] @ means[children] / tree.cover[children].sum()
            at = np.zeros(len(rows), dtype=np.int64)
            while (moving := np.flatnonzero(tree.feature[at] != LEAF)).size:
                nodes = at[moving]
                features = tree.feature[nodes]
                left = tree.goes_left(nodes, rows[moving, features], strict=self.strict)
                at[moving] = np.where(left, tree.left[nodes], tree.right[nodes])
                values[moving, features, tree.outputs] += means[at[moving]] - means[nodes]
        return values

    def __getstate__(self) -> dict[str, object]:
        """Leave the cached blocks out of a pickle, whose size they would double."""
        return {name: value for name, value in vars(self).items() if name != "blocks"}
