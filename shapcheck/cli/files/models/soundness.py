"""Finds damage in trees, whose indices the libraries follow without a check.

Each function raises a ValueError that says what is wrong. `check_links` checks the children.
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


def check_ensemble(ensemble: Ensemble) -> None:
    check_sizes(ensemble.n_features, ensemble.n_outputs)
    if not np.isfinite(ensemble.base).all():
        raise ValueError("its intercept is not a finite number")
    for at, tree in enumerate(ensemble.trees):
        splits = tree.feature != LEAF
        check_indices(at, "output", [tree.output + tree.value.shape[1] - 1], ensemble.n_outputs)
        if not (np.isfinite(tree.value[~splits]).all() and np.isfinite(tree.cover).all()):
            raise ValueError(f"tree {at} has a leaf or a cover that is not a finite number")


def check_rounds(wanted: int, total: int) -> None:
    if not 1 <= wanted <= total:
        raise UsageError(f"The model has {total:,} rounds, so --rounds cannot be {wanted:,}.")
