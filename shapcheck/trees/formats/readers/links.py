"""The refusal of a damaged tree, on which a walk would never end or would leave the arrays."""

import numpy as np

from shapcheck.contract.arrays import Ints
from shapcheck.contract.errors import DamagedModel
from shapcheck.trees.ensemble import LEAF


def check_links(feature: Ints, left: Ints, right: Ints, n_features: int) -> None:
    """If the root has no parent and no node has two, whatever the root reaches is a tree.

    A node is a leaf if its left child is `LEAF`. Its other entries are not read.
    """
    if not len(left) or not len(feature) == len(left) == len(right):
        raise damaged("has no nodes, or arrays of different lengths")
    splits = np.flatnonzero(left != LEAF)
    if not splits.size:
        return
    children, tested = np.concatenate([left[splits], right[splits]]), feature[splits]
    if children.min() < 0 or children.max() >= len(left):
        raise damaged(f"has a child that is not among its {len(left):,} nodes")
    parents = np.bincount(children)
    if parents[0] or parents.max() > 1:
        raise damaged("has a cycle, or a node with two parents")
    if tested.min() < 0 or tested.max() >= n_features:
        raise damaged(f"splits on a feature that is not among the model's {n_features:,}")


def damaged(fault: str) -> DamagedModel:
    return DamagedModel(f"This model is damaged: a tree {fault}. Save or fit the model again.")
