"""The neutral form of a tree model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints

LEAF = -1


@dataclass(frozen=True, eq=False)
class Tree:
    """Arrays with one entry a node. Node 0 is the root, and a parent comes before its children.

    Attributes:
        feature: The column that a node splits on, or `LEAF`.
        threshold: Smaller values go left.
        cover: A node's weight. An unknown feature takes each child by its share of the two covers.
        value: `(nodes, k)`, read at leaves only. It adds to the outputs `output … output + k − 1`.
        nan_left: Where a missing value goes.
        zero_missing: The nodes at which zero counts as missing.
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

    def goes_left(self, nodes: Ints, x: Floats, *, strict: bool) -> Bools:
        """Where each value goes at its node. `nodes` broadcasts against `x`."""
        threshold = self.threshold[nodes]
        left = x < threshold if strict else x <= threshold
        if self.categories:
            at = np.broadcast_to(nodes, x.shape)
            for node in self.categories.keys() & set(np.unique(nodes).tolist()):
                here = at == node
                left[here] = np.isin(x[here], list(self.categories[node]))
        missing = np.isnan(x)
        if self.zero_missing is not None:
            missing |= self.zero_missing[nodes] & (x == 0)
        return np.where(missing, self.nan_left[nodes], left)

    def leaves(self, X: Floats, *, strict: bool) -> Ints:
        """The leaf that each row reaches."""
        at = np.zeros(len(X), dtype=np.int64)
        moving = np.flatnonzero(self.feature[at] != LEAF)
        while moving.size:
            nodes = at[moving]
            left = self.goes_left(nodes, X[moving, self.feature[nodes]], strict=strict)
            at[moving] = np.where(left, self.left[nodes], self.right[nodes])
            moving = moving[self.feature[at[moving]] != LEAF]
        return at


@dataclass(frozen=True, eq=False)
class Ensemble:
    """f(x) = base + the sum of the trees. Averaging and learning rates are in the leaves.

    Attributes:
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

    @property
    def n_leaves(self) -> int:
        return sum(int((tree.feature == LEAF).sum()) for tree in self.trees)

    @property
    def scale(self) -> Floats:
        """For each output, the size of the terms in a prediction: |base| + Σ largest |leaf|."""
        total = np.abs(self.base)
        for tree in self.trees:
            largest = np.abs(tree.value[tree.feature == LEAF]).max(axis=0)
            total[tree.output : tree.output + len(largest)] += largest
        return total

    def rounded(self, X: Floats) -> Floats:
        """The rows as the splits see them."""
        with np.errstate(over="ignore"):
            return X.astype(np.float32).astype(np.float64) if self.float32 else X

    def predict(self, X: Floats) -> Floats:
        """`(n, K)`, also for one output."""
        return self.predict_with_size(X)[0]

    def predict_with_size(self, X: Floats) -> tuple[Floats, Floats]:
        """The prediction, and the size of its terms: |base| + Σ |the leaf that the row reaches|."""
        rows = self.rounded(X)
        total = np.tile(self.base, (len(X), 1))
        size = np.abs(total)
        for tree in self.trees:
            value = tree.value[tree.leaves(rows, strict=self.strict)]
            outputs = slice(tree.output, tree.output + value.shape[1])
            total[:, outputs] += value
            size[:, outputs] += np.abs(value)
        return total, size
