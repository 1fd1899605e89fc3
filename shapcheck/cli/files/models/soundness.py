"""Finds damage in trees, whose indices the libraries follow without a check.

Each function raises a ValueError that says what is wrong.
"""

from typing import Any

import numpy as np

from shapcheck.contract.errors import UsageError
from shapcheck.trees.ensemble import LEAF, Ensemble

MOST_FEATURES, MOST_OUTPUTS = 1_000_000, 10_000


def check_sizes(features: int, outputs: int) -> None:
    sizes = ("features", features, MOST_FEATURES), ("outputs", outputs, MOST_OUTPUTS)
    for what, count, most in sizes:
        if not 1 <= count <= most:
            raise ValueError(f"it has {count:,} {what}, and the limit is 1 to {most:,}")


def check_indices(tree: int, what: str, indices: Any, count: int) -> None:
    indices = np.asarray(indices)
    for index in indices[(indices < 0) | (indices >= count)].tolist():
        raise ValueError(f"tree {tree} names {what} {index}, and there are {count:,}")


def check_children(tree: int, children: Any, nodes: int) -> None:
    """If the root, node 0, has no parent and no node has two, then every walk ends at a leaf."""
    check_indices(tree, "node", children, nodes)
    parents = np.bincount(np.append(np.asarray(children, dtype=np.int64), 0))
    for node in np.flatnonzero(parents > 1):
        raise ValueError(f"tree {tree} has a cycle or a shared branch at node {node}")


def check_ensemble(ensemble: Ensemble) -> None:
    check_sizes(ensemble.n_features, ensemble.n_outputs)
    if not np.isfinite(ensemble.base).all():
        raise ValueError("its intercept is not a finite number")
    for at, tree in enumerate(ensemble.trees):
        splits = tree.feature != LEAF
        check_children(at, np.append(tree.left[splits], tree.right[splits]), len(splits))
        check_indices(at, "feature", tree.feature[splits], ensemble.n_features)
        check_indices(at, "output", [tree.output + tree.value.shape[1] - 1], ensemble.n_outputs)
        if not (np.isfinite(tree.value[~splits]).all() and np.isfinite(tree.cover).all()):
            raise ValueError(f"tree {at} has a leaf or a cover that is not a finite number")


def check_rounds(wanted: int, total: int) -> None:
    if not 1 <= wanted <= total:
        raise UsageError(f"The model has {total:,} rounds, so --rounds cannot be {wanted:,}.")
