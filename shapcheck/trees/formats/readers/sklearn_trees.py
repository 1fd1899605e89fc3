"""scikit-learn's two tree structures. Both list a parent before its children."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.trees.ensemble import LEAF, Tree
from shapcheck.trees.formats.readers.bitsets import bits
from shapcheck.trees.formats.readers.links import check_links, damaged

_BITSET = 1  # The split kinds are −1 (leaf), 0 (numeric), 1 (a stored set) and 2 (a hash).


def cart_tree(tree: Any, value: Floats, counts: Mapping[int, int] | None = None) -> Tree:
    """A `tree_`. `counts` holds the number of categories in each categorical column."""
    nodes = tree.__getstate__()["nodes"]
    feature, left, right = (
        nodes[key].astype(np.int64) for key in ("feature", "left_child", "right_child")
    )
    check_links(feature, left, right, tree.n_features)
    categories = {}
    if counts:
        # Under max_leaf_nodes, a leaf keeps the kind of the split that it did not get.
        for at in np.flatnonzero((nodes["split_kind"] >= _BITSET) & (left != LEAF)).tolist():
            node = nodes[at]
            words = node["left_cat_bitset"]
            stored = node["split_kind"] == _BITSET
            codes = bits(words) if stored else _hashed(words[0], counts[node["feature"]])
            categories[at] = frozenset(codes.tolist())
    return Tree(
        feature=np.where(left == LEAF, LEAF, feature),
        threshold=nodes["threshold"].copy(),
        left=left,
        right=right,
        cover=nodes["weighted_n_node_samples"].copy(),
        value=value,
        nan_left=nodes["missing_go_to_left"].astype(np.bool_),
        categories=categories,
    )


def hist_tree(predictor: Any, columns: Ints, output: int) -> Tree:
    """A histogram booster's predictor. `columns` maps its features to the user's."""
    nodes = predictor.nodes
    leaf = nodes["is_leaf"].astype(np.bool_)
    left, right = (np.where(leaf, LEAF, nodes[side].astype(np.int64)) for side in ("left", "right"))
    check_links(nodes["feature_idx"], left, right, len(columns))
    sets = predictor.raw_left_cat_bitsets
    categorical = np.flatnonzero(~leaf & (nodes["is_categorical"] != 0))
    if (nodes["bitset_idx"][categorical] >= len(sets)).any():
        raise damaged("splits on a set of categories that it does not hold")
    return Tree(
        feature=np.where(leaf, LEAF, columns[nodes["feature_idx"]]),
        threshold=nodes["num_threshold"].copy(),
        left=left,
        right=right,
        cover=nodes["count"].astype(np.float64),
        value=nodes["value"][:, None].copy(),
        nan_left=nodes["missing_go_to_left"].astype(np.bool_),
        output=output,
        categories={
            at: frozenset(bits(sets[nodes["bitset_idx"][at]]).tolist())
            for at in categorical.tolist()
        },
    )


def _hashed(seed: np.uint32, count: int) -> Ints:
    """An extra tree sends a code left if the "lowbias32" hash of seed ^ code is odd."""
    mixed = np.arange(count, dtype=np.uint32) ^ seed
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        mixed = (mixed ^ (mixed >> np.uint32(shift))) * np.uint32(factor)
    return np.flatnonzero(mixed & 1)
