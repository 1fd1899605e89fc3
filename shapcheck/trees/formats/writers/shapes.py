"""What the writers share: checks, rearrangements, and the statistics that training would leave."""

from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.errors import UsageError
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.trees.formats.order import levels
from shapcheck.trees.nodes import Leaf, flatten


@dataclass(frozen=True)
class Statistics:
    """For each node, as if each leaf had `cover` training rows whose target is its value.

    Attributes:
        mean: `(nodes, k)`, the cover-weighted mean of the leaves below.
        error: The sum of squares about that mean.
        gain: The part of `error` that the node's split removes.
        rows: The covers of the leaves below, each rounded up to a whole number.
    """

    depth: Ints
    mean: Floats
    error: Floats
    gain: Floats
    rows: Floats


def statistics(tree: Tree) -> Statistics:
    depth = np.zeros_like(tree.left)
    mean, rows = tree.value.astype(np.float64), np.ceil(tree.cover)
    error, gain = np.zeros((2, len(depth)))
    for level, nodes in reversed(list(enumerate(levels(tree)))):
        depth[nodes] = level
        at = nodes[tree.feature[nodes] != LEAF]
        left, right = tree.left[at], tree.right[at]
        share = tree.cover[right] / (tree.cover[left] + tree.cover[right])
        step = mean[right] - mean[left]
        mean[at] = mean[left] + share[:, None] * step
        gain[at] = tree.cover[left] * share * (step**2).mean(axis=1)
        error[at] = error[left] + error[right] + gain[at]
        rows[at] = rows[left] + rows[right]
    return Statistics(depth, mean, error, gain, rows)


def checked(ensemble: Ensemble) -> Ensemble:
    """The ensemble, with at least one tree, once it is seen to be of the form that writers take."""
    if ensemble.strict or any(t.categories or t.zero_missing is not None for t in ensemble.trees):
        raise UsageError("Only numeric splits of the form x <= threshold can be written.")
    for tree in ensemble.trees:
        inner = tree.feature != LEAF
        below = tree.cover[tree.left[inner]] + tree.cover[tree.right[inner]]
        positive = ((tree.cover > 0) & (tree.cover < np.inf)).all()
        if not (positive and (np.abs(tree.cover[inner] - below) <= 1e-6 * below).all()):
            raise UsageError("Covers must be positive, and a node's the sum of its children's.")
        if tree.feature.max() >= ensemble.n_features:
            raise UsageError(f"A split is on a feature beyond the {ensemble.n_features} there are.")
        if np.isnan(tree.threshold[inner]).any() or not np.isfinite(tree.value[~inner]).all():
            raise UsageError("Thresholds must be numbers, and leaves finite numbers.")
    return ensemble if ensemble.trees else replace(ensemble, trees=(flatten(Leaf(0.0, 1)),))


def require_counts(ensemble: Ensemble, model_class: str, limit: int) -> None:
    for tree in ensemble.trees:
        if (tree.cover % 1).any() or tree.cover[0] > limit:
            raise UsageError(
                f"A {model_class} counts rows, so covers must be whole numbers up to {limit:,}."
            )


def in_rounds(ensemble: Ensemble, offset: Floats) -> list[Tree]:
    """Trees of one output each, taking the outputs in turn. The first round also adds `offset`."""
    per_output: list[list[Tree]] = [[] for _ in ensemble.base]
    for tree in ensemble.trees:
        for k, column in enumerate(tree.value.T, tree.output):
            per_output[k].append(replace(tree, value=column[:, None]))
    filler = flatten(Leaf(0.0, ensemble.trees[0].cover[0]))
    return [
        replace(tree, value=tree.value + (0 if at else offset[k]), output=k)
        for at, trees in enumerate(zip_longest(*per_output, fillvalue=filler))
        for k, tree in enumerate(trees)
    ]


def widened(tree: Tree, n_outputs: int) -> Tree:
    """The tree with a value for every output."""
    value = np.zeros((len(tree.value), n_outputs))
    value[:, tree.output : tree.output + tree.value.shape[1]] = tree.value
    return replace(tree, value=value, output=0)


def thresholds_by_feature(trees: list[Tree], n_features: int) -> list[list[float]]:
    """Each feature's distinct thresholds, in rising order."""
    found: list[set[float]] = [set() for _ in range(n_features)]
    for tree in trees:
        for feature, threshold in zip(tree.feature.tolist(), tree.threshold.tolist(), strict=True):
            if feature != LEAF:
                found[feature].add(threshold)
    return [sorted(thresholds) for thresholds in found]


def float32_floor(threshold: Floats) -> np.typing.NDArray[np.float32]:
    """The largest float32 that is at most the threshold. It splits float32 rows in the same way."""
    with np.errstate(over="ignore"):
        near = threshold.astype(np.float32)
        return np.where(near > threshold, np.nextafter(near, np.float32(-np.inf)), near)
