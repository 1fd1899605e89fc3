"""XGBoost, from `save_raw("ubj")`. The same dump as text takes several times as long."""

import json
import re
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UnreadableModel, UsageError
from shapcheck.contract.extras import require
from shapcheck.tables.numbers import category_codes, category_columns, numbers
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.trees.formats.order import breadth_first, mirrored_at_categories
from shapcheck.trees.formats.readers import ubjson
from shapcheck.trees.formats.readers.links import check_links, damaged
from shapcheck.trees.model import TreeModel

_ZERO_LEAF: dict[str, Any] = {
    "id": 0,
    "parents": [2**31 - 1],
    **{f"{side}_children": [LEAF] for side in ("left", "right")},
    **{key: [0] for key in ("split_indices", "split_type", "default_left")},
    **{key: [0.0] for key in ("split_conditions", "base_weights", "loss_changes", "sum_hessian")},
    **{f"categories{key}": [] for key in ("", "_nodes", "_segments", "_sizes")},
}


def read(model: Any, model_class: str) -> TreeModel:
    xgboost = require("xgboost", "Reading an XGBoost model")
    wrapped = model_class != "xgboost.Booster"
    try:
        dump = _dump(model.get_booster() if wrapped else model)
    except ValueError as error:
        raise UnreadableModel(f"This {model_class} is not fitted. Fit or load it.") from error
    learner = dump["learner"]
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise UnreadableModel("This model has booster='gblinear', so it has no trees to read.")
    forest = booster.get("gbtree", booster)["model"]
    # The wrapper stops at the best iteration, and Booster.predict uses every tree.
    best = learner["attributes"].get("best_iteration") if wrapped else None
    ends = forest["iteration_indptr"]
    used = ends[-1] if best is None else ends[min(int(best) + 1, len(ends) - 1)]
    weights = _float32(booster.get("weight_drop", forest.get("weight_drop", ())))
    weights = weights if len(weights) else np.ones(used)
    width = int(learner["learner_model_param"]["num_feature"])
    trees = tuple(map(partial(_tree, width), forest["trees"][:used], forest["tree_info"], weights))
    base = _intercept(xgboost, dump, forest, width)
    if not all(0 <= tree.output <= len(base) - tree.value.shape[1] for tree in trees):
        raise damaged(f"adds to an output that is not among the model's {len(base)}")
    labels = dict(enumerate(map(_labels, forest.get("cats", {}).get("enc", ()))))
    seen = _codes_in_splits(trees, learner.get("feature_types", ()))
    missing = np.float32(np.nan if not wrapped or model.missing is None else model.missing)

    def encode(rows: Any) -> Floats:
        columns = {j: rows.iloc[:, j] for j in category_columns(rows)}
        # `missing` is compared with the frame's own codes, before they are recoded by label.
        own = {j: category_codes(column, None) for j, column in columns.items()}
        X = numbers(rows, own, absent=np.nan, float32=True)
        X[X.astype(np.float32) == missing] = np.nan
        for j in filter(labels.get, columns):
            X[:, j] = np.where(np.isnan(X[:, j]), np.nan, _recoded(columns[j], labels[j]))
        codes = X[:, list(seen)].astype(np.float32)
        X[:, list(seen)] = np.where(codes < 0, np.floor(codes), np.trunc(codes))
        return X

    def native(rows: Any) -> Any:
        if not wrapped:
            rows = xgboost.DMatrix(rows, enable_categorical=True)
        return model.predict(rows, output_margin=True, validate_features=False)

    return TreeModel(
        Ensemble(trees, width, base, strict=True, float32=True),
        model_class,
        encode,
        native,
        output="margin",
        precision="float32",
        feature_names=tuple(learner.get("feature_names", ())) or None,
        categories={j: _legible(labels.get(j) or tuple(range(seen[j]))) for j in seen},
        takes_inf=False,
    )


def _dump(booster: Any) -> Any:
    return ubjson.loads(booster.save_raw("ubj"), as_arrays=True)


def _tree(n_features: int, dump: dict[str, Any], output: int, weight: float) -> Tree:
    left, right = (np.array(dump[f"{s}_children"], dtype=np.int64) for s in ("left", "right"))
    feature = np.array(dump["split_indices"], dtype=np.int64)
    check_links(feature, left, right, n_features)
    leaf = left == LEAF
    threshold = _float32(dump["split_conditions"])
    value = threshold[:, None]
    if (width := int(dump["tree_param"]["size_leaf_vector"])) > 1:
        if "sum_hessian" not in dump:
            raise UnreadableModel(
                "This version of XGBoost stores no covers for vector leaves. Fit the model with "
                "a newer one, or with multi_strategy='one_output_per_tree'."
            )
        # A leaf's right child is its row among the leaf weights.
        value, row = _float32(dump["leaf_weights"]).reshape(-1, width), np.where(leaf, right, 0)
        if row.min() < 0 or row.max() >= len(value):
            raise damaged("has a leaf without values")
        value = value[row]
    sets = zip(*(dump[f"categories_{key}"] for key in ("nodes", "segments", "sizes")), strict=True)
    tree = Tree(
        feature=np.where(leaf, LEAF, feature),
        threshold=threshold,
        left=left,
        right=np.where(leaf, LEAF, right),
        cover=_float32(dump["sum_hessian"]),
        value=np.where(leaf[:, None], value * weight, 0),
        nan_left=np.array(dump["default_left"], dtype=np.bool_),
        output=int(output),
        categories={
            int(node): frozenset(dump["categories"][start : start + size].tolist())
            for node, start, size in sets
            if not leaf[node]
        },
    )
    # Pruned nodes stay in the arrays, and later nodes may take their places.
    splits = np.flatnonzero(~leaf)
    is_tidy = 2 * len(splits) + 1 == len(leaf) and (np.minimum(left, right)[splits] > splits).all()
    return mirrored_at_categories(tree if is_tidy else breadth_first(tree))


def _intercept(xgboost: Any, dump: dict[str, Any], forest: dict[str, Any], width: int) -> Floats:
    """The margin of the same model with one tree, which is a leaf of zero.

    `base_score` is stored before the link. The link depends on the objective and the version,
    and its float32 rounding can be large, so XGBoost applies it. It does not if there is no tree.
    """
    sizes = {
        "num_deleted": "0",
        "num_feature": str(width),
        "num_nodes": "1",
        "size_leaf_vector": "1",
    }
    trees = [_ZERO_LEAF | {"tree_param": sizes}] if forest["trees"] else []
    zeroed = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(len(trees) + 1)),
        "tree_info": [0] * len(trees),
        "trees": trees,
    }
    learner = dump["learner"] | {"gradient_booster": {"name": "gbtree", "model": zeroed}}
    learner |= {"feature_names": [], "feature_types": []}
    text = json.dumps(dump | {"learner": learner}, default=np.ndarray.tolist)
    return np.array(_margin(xgboost, text, width), dtype=np.float64).ravel()


# Many models of a run differ only in their trees.
@lru_cache(maxsize=256)
def _margin(xgboost: Any, text: str, width: int) -> Any:
    bare = xgboost.Booster({"nthread": 1}, model_file=bytearray(text, "utf-8"))
    return bare.inplace_predict(np.zeros((1, width)), predict_type="margin").tolist()


def _labels(stored: dict[str, Any]) -> tuple[Any, ...]:
    """A column's pandas categories: numbers, or strings as UTF-8 bytes and offsets."""
    values = np.asarray(stored["values"]).tolist()
    if "offsets" not in stored:
        return tuple(values)
    text = bytes(octet & 0xFF for octet in values)
    return tuple(text[a:b].decode(errors="surrogateescape") for a, b in pairwise(stored["offsets"]))


def _legible(labels: tuple[Any, ...]) -> tuple[Any, ...]:
    """No labels at all, if some were stored as broken UTF-8."""
    return () if re.search("[\udc80-\udcff]", "".join(map(str, labels))) else labels


def _recoded(column: Any, labels: tuple[Any, ...]) -> Floats:
    """The training set's code for each of the column's labels."""
    code_of = {label: code for code, label in reversed(list(enumerate(labels)))}
    table = np.array([*(code_of.get(label, -1) for label in _as_stored(column)), np.nan])
    codes: Floats = table[column.cat.codes.to_numpy()]
    for label in column[codes < 0]:
        raise UsageError(
            f"XGBoost refuses the category {label!r} in the column {column.name!r}, since it is "
            "not in the training set. Drop those rows, or make the value missing."
        )
    return codes


def _as_stored(column: Any) -> tuple[Any, ...]:
    """The column's labels as XGBoost stores them. 3.2 cuts those beyond ASCII in wrong places."""
    labels = tuple(column.cat.categories)
    if all(str(label).isascii() for label in labels):
        return labels
    xgboost = require("xgboost", "Reading an XGBoost model")
    rows = xgboost.DMatrix(
        column.to_frame("labels"), np.zeros(len(column)), enable_categorical=True
    )
    dump = _dump(xgboost.train({"nthread": 1}, rows, 1))
    return _labels(dump["learner"]["gradient_booster"]["model"]["cats"]["enc"][0])


def _codes_in_splits(trees: tuple[Tree, ...], types: list[str]) -> dict[int, int]:
    """For each categorical column, one more than the largest code that a split lists."""
    counts = {j: 1 for j, kind in enumerate(types) if kind == "c"}
    for tree in trees:
        for node, codes in tree.categories.items():
            j = int(tree.feature[node])
            counts[j] = max(counts.get(j, 1), max(codes, default=0) + 1)
    return counts


def _float32(values: Any) -> Floats:
    return np.array(values, dtype=np.float32).astype(np.float64)
