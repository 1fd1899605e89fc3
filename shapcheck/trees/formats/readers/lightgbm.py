"""LightGBM, from `model_to_string()`. The JSON dump would turn an infinite threshold into 1e300."""

from itertools import pairwise
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UnreadableModel, UsageError
from shapcheck.tables.containers import is_frame, is_sparse
from shapcheck.tables.numbers import category_codes, category_columns, numbers
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.trees.formats.readers.bitsets import bits
from shapcheck.trees.formats.readers.links import check_links, damaged
from shapcheck.trees.model import TreeModel

_ZERO = float(np.float32(1e-35))
# A decision type is the sum of two flags and a missing type.
_CATEGORICAL, _DEFAULT_LEFT, _MISSING_ZERO, _MISSING_NAN = 1, 2, 4, 8


def read(model: Any, model_class: str) -> TreeModel:
    wrapped = model_class != "lightgbm.Booster"
    if wrapped and not model.__sklearn_is_fitted__():
        raise UnreadableModel(f"This {model_class} is not fitted. Fit it first.")
    if wrapped and model.get_params().get("pred_early_stop"):
        raise UnreadableModel(
            "With pred_early_stop, each row uses its own number of trees. "
            "Call model.set_params(pred_early_stop=False), or pass model.booster_."
        )
    booster = model.booster_ if wrapped else model
    # Like `predict`, the dump stops at the best iteration.
    text = booster.model_to_string().partition("\nend of trees\n")[0]
    header, *blocks = map(_fields, text.split("\nTree="))
    outputs = int(header["num_tree_per_iteration"])
    # A random forest predicts the mean of its trees, although its raw score is their sum.
    divisor = max(len(blocks) // outputs, 1) if "average_output" in header else 1
    names = tuple(header["feature_names"].split(" "))
    trees = tuple(
        _tree(block, at % outputs, divisor, len(names)) for at, block in enumerate(blocks)
    )
    codes = _training_codes(header["feature_infos"])
    labels = booster.pandas_categorical
    zeroed = {
        j for t in trees if t.zero_missing is not None for j in t.feature[t.zero_missing].tolist()
    }

    def encode(rows: Any) -> Floats:
        X = numbers(_as_cast(rows, wrapped), _recoded(rows, labels))
        tiny = np.abs(X) <= _ZERO
        if is_sparse(rows):  # A stored entry is compared as it is, unless zero means missing.
            tiny &= np.isin(np.arange(len(names)), list(zeroed))
        X[tiny] = 0
        X[:, list(codes)] = np.trunc(X[:, list(codes)])
        return X

    return TreeModel(
        Ensemble(trees, len(names), np.zeros(outputs)),
        model_class,
        encode,
        native=lambda rows: model.predict(rows, raw_score=True) / divisor,
        output="margin",
        feature_names=None if names == tuple(f"Column_{j}" for j in range(len(names))) else names,
        # The labels are stored without their columns, which are only sure if the counts agree.
        categories=(
            dict(zip(codes, map(tuple, labels), strict=True))
            if labels and len(labels) == len(codes)
            else codes
        ),
    )


def _fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _tree(block: dict[str, str], output: int, divisor: int, n_features: int) -> Tree:
    """The splits come first, in LightGBM's order, and then the leaves."""
    if block.get("is_linear") == "1":
        raise UnreadableModel(
            "This model has linear trees (linear_tree=True), whose leaves are not constant. "
            "shapcheck has no exact values for them."
        )
    splits = int(block["num_leaves"]) - 1

    def column(key: str, dtype: type, at_leaves: int) -> Any:
        filled: Any = np.full(2 * splits + 1, at_leaves, dtype=dtype)
        filled[:splits] = block.get(key, "").split()
        return filled

    def child(key: str) -> Any:
        index = column(key, np.int64, LEAF)
        index[:splits] = np.where(index < 0, splits + ~index, index)[:splits]
        return index

    feature = column("split_feature", np.int64, LEAF)
    left, right = child("left_child"), child("right_child")
    check_links(feature, left, right, n_features)
    threshold = column("threshold", np.float64, 0)
    kind = column("decision_type", np.int64, 0)
    cover = column("internal_count", np.float64, 1)
    if splits:
        cover[splits:] = block["leaf_count"].split()
    value = np.zeros((len(feature), 1))
    value[splits:, 0] = block["leaf_value"].split()
    numeric = kind & _CATEGORICAL == 0
    has_default = kind & (_MISSING_ZERO | _MISSING_NAN) != 0
    zero_missing = numeric & (kind & _MISSING_ZERO != 0)
    words = block.get("cat_threshold", "").split()
    bounds = list(pairwise(map(int, block.get("cat_boundaries", "").split())))
    if not all(0 <= index < len(bounds) for index in threshold[~numeric].tolist()):
        raise damaged("splits on a set of categories that it does not hold")
    return Tree(
        feature=feature,
        threshold=threshold,
        left=left,
        right=right,
        cover=cover,
        value=value / divisor,
        # With no missing type, NaN is compared as zero. At a categorical split it goes right.
        nan_left=numeric & np.where(has_default, kind & _DEFAULT_LEFT != 0, threshold >= 0),
        output=output,
        zero_missing=zero_missing if zero_missing.any() else None,
        categories={
            node: frozenset(bits(words[slice(*bounds[int(threshold[node])])]).tolist())
            for node in np.flatnonzero(~numeric).tolist()
        },
    )


def _training_codes(infos: str) -> dict[int, tuple[int, ...]]:
    """A column is described as "[min:max]", "none", or its categories with colons between."""
    return {
        j: tuple(sorted(code for code in map(int, info.split(":")) if code >= 0))
        for j, info in enumerate(infos.split(" "))
        if info != "none" and not info.startswith("[")
    }


def _as_cast(rows: Any, wrapped: bool) -> Any:
    """LightGBM casts an array that is not float64 to float32. Its wrapper widens objects first."""
    if is_frame(rows) or rows.dtype == np.float64 or (wrapped and rows.dtype == object):
        return rows
    return rows.astype(np.float32)


def _recoded(rows: Any, labels: list[list[Any]] | None) -> dict[int, Floats]:
    columns = category_columns(rows)
    if labels is not None and is_frame(rows) and len(columns) != len(labels):
        raise UsageError(
            f"LightGBM refuses these rows: they have {len(columns)} columns of dtype 'category', "
            f"and the training set had {len(labels)}. Give each column its dtype from training."
        )
    return {
        j: category_codes(rows.iloc[:, j], labels[at] if labels else None)
        for at, j in enumerate(columns)
    }
