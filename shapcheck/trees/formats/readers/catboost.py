"""CatBoost, from its JSON export."""

import json
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import HasTargetStatistics, UnreadableModel, UsageError
from shapcheck.contract.extras import require
from shapcheck.tables.containers import is_frame, is_sparse
from shapcheck.tables.numbers import numbers
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.trees.formats.order import mirrored_at_categories
from shapcheck.trees.formats.readers.links import damaged
from shapcheck.trees.model import TreeModel

_Json = dict[str, Any]
# A node's column, border, whether NaN goes left, and the one category that goes right or −1.
_Question = tuple[int, float, bool, int]
_NO_QUESTION = (LEAF, 0.0, True, -1)
_KINDS = ("float_features", "categorical_features")


def read(model: Any, model_class: str) -> TreeModel:
    if not model.is_fitted():
        raise UnreadableModel(f"This {model_class} is not fitted. Fit or load it.")
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise UnreadableModel(
            "This model has text or embedding features. Its trees split on numbers that CatBoost "
            "derives from them, which shapcheck cannot read."
        )
    dump = json_dump(model)
    features = dump["features_info"]
    if features.get("ctrs"):
        raise HasTargetStatistics(
            "This model splits on target statistics (CTRs) of its categorical features, so it is "
            "no plain ensemble of trees. Pass the model itself to shapcheck.exact or audit."
        )
    # `drop_unused_features` shortens the lists of features, and the others keep their indices.
    features = {kind: {f["feature_index"]: f for f in features.get(kind, ())} for kind in _KINDS}
    scale, bias = dump["scale_and_bias"]
    if "oblivious_trees" in dump:
        trees = tuple(_symmetric(tree, features, scale) for tree in dump["oblivious_trees"])
    else:
        trees = tuple(_nested(tree, features, scale) for tree in dump["trees"])
    base = np.zeros(trees[0].value.shape[1]) + (bias or 0)
    names = {
        f["flat_feature_index"]: f["feature_id"] for kind in _KINDS for f in features[kind].values()
    }
    # Only the object that was fitted knows of dropped columns after the last one in use.
    width = max(max(names, default=0) + 1, model.n_features_in_ or 0)
    named = any(names.values()) and len(names) == width
    hashes = {
        feature["flat_feature_index"]: feature.get("values", [])
        for feature in features["categorical_features"].values()
    }

    def encode(rows: Any) -> Floats:
        if is_frame(rows) and not named:
            _check_places(rows.columns, names)
        return numbers(rows, _recoded(model, rows, hashes), float32=True)

    return TreeModel(
        Ensemble(trees, width, base, float32=True),
        model_class,
        encode,
        lambda rows: margin_of(model, rows, len(base)),
        output="margin",
        feature_names=tuple(model.feature_names_) if named else None,
        categories=dict.fromkeys(hashes, ()),  # The model keeps hashes, and no labels.
    )


def margin_of(model: Any, rows: Any, outputs: int) -> Any:
    ranker = isinstance(model, require("catboost", "Reading a CatBoost model").CatBoostRanker)
    raw = {} if ranker else {"prediction_type": "RawFormulaVal"}
    # CatBoost can make the array that it is given read-only.
    margin = model.predict(deepcopy(rows), **raw)
    if margin.ndim == 2 and margin.shape[1] > outputs:
        # A class that training never saw has no leaves, and the margin −∞.
        seen = json.loads(model.get_metadata()["class_params"])["class_to_label"]
        return margin[:, np.array(seen, dtype=np.int64)]
    return margin


def _check_places(columns: Any, names: dict[int, str]) -> None:
    """A model that has dropped the names of some columns takes all columns by position."""
    for j, name in names.items():
        if name and str(columns[j]) != name:
            raise UsageError(
                f"Column {j} of the rows is {columns[j]!r}, and the model expects {name!r} there. "
                "After drop_unused_features, pass all the columns in the order of training."
            )


def json_dump(model: Any, pool: Any = None) -> Any:
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        return json.loads(path.read_bytes())


def _symmetric(dump: _Json, features: _Json, scale: float) -> Tree:
    return symmetric_tree(dump, [_question(each, features) for each in dump["splits"] or ()], scale)


def symmetric_tree(dump: _Json, questions: list[_Question], scale: float) -> Tree:
    """A full tree with the last split at its root, as in CatBoost's default SHAP values."""
    widths = 2 ** np.arange(len(questions) + 1)
    asked = np.repeat([*reversed(questions), _NO_QUESTION], widths, axis=0)
    left = np.where(asked[:, 0] == LEAF, LEAF, 2 * np.arange(len(asked)) + 1)
    weights = np.array(dump["leaf_weights"], dtype=np.float64)
    cover = np.concatenate([weights.reshape(width, -1).sum(axis=1) for width in widths])
    return _tree(asked, left, cover, np.reshape(dump["leaf_values"], (len(weights), -1)) * scale)


def _nested(root: _Json, features: _Json, scale: float) -> Tree:
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes) if "split" in node else LEAF)
        nodes += [node["left"], node["right"]] if "split" in node else []
    cover = [node.get("weight", 0.0) for node in nodes]
    for at in reversed(range(len(nodes))):
        if left[at] != LEAF:
            cover[at] = cover[left[at]] + cover[left[at] + 1]
    asked = [_question(n["split"], features) if "split" in n else _NO_QUESTION for n in nodes]
    leaves = np.array([node["value"] for node in nodes if "split" not in node], dtype=np.float64)
    return _tree(np.array(asked), np.array(left), cover, leaves.reshape(len(leaves), -1) * scale)


def _feature(features: _Json, kind: str, index: int) -> Any:
    if index not in features[kind]:
        raise damaged("splits on a feature that the model does not have")
    return features[kind][index]


def _question(split: _Json, features: _Json) -> _Question:
    if split["split_type"] == "OneHotFeature":
        feature = _feature(features, "categorical_features", split["cat_feature_index"])
        return feature["flat_feature_index"], 0.0, False, feature["values"].index(split["value"])
    feature = _feature(features, "float_features", split["float_feature_index"])
    nan_right = feature["has_nans"] and feature["nan_value_treatment"] == "AsTrue"
    return feature["flat_feature_index"], split["border"], not nan_right, -1


def _tree(asked: Floats, left: Any, cover: Sequence[float] | Floats, leaves: Floats) -> Tree:
    """`asked` has one question in each row."""
    feature, border, nan_left, code = asked.T
    value = np.zeros((len(asked), leaves.shape[1]))
    value[left == LEAF] = leaves
    tree = Tree(
        feature=feature.astype(np.int64),
        threshold=border.astype(np.float32).astype(np.float64),
        left=left,
        right=np.where(left == LEAF, LEAF, left + 1),
        cover=np.asarray(cover, dtype=np.float64),
        value=value,
        nan_left=nan_left.astype(np.bool_),
        categories={at: frozenset([int(code[at])]) for at in np.flatnonzero(code >= 0).tolist()},
    )
    return mirrored_at_categories(tree)


def _recoded(model: Any, rows: Any, hashes: dict[int, list[int]]) -> dict[int, Floats]:
    """Each label's place among the hashes that its column is split on. All others come last."""
    if not hashes:
        return {}
    pool = require("catboost", "Reading a CatBoost model").Pool(rows.copy(), cat_features=[*hashes])
    # An export with a pool lists the hash of each of its labels.
    table = json_dump(model, pool)["features_info"]["cat_features_hash"]
    hash_of = {entry["value"]: entry["hash"] for entry in table}
    dense = rows.toarray() if is_sparse(rows) else rows
    coded = {}
    for j, listed in hashes.items():
        code_of = {signed % 2**32: code for code, signed in enumerate(listed)}
        column = dense.iloc[:, j] if is_frame(dense) else dense[:, j]
        found = [code_of.get(hash_of[_text(label)], len(listed)) for label in column.tolist()]
        coded[j] = np.array(found, dtype=np.float64)
    return coded


def _text(label: Any) -> str:
    """The string that CatBoost hashes. It has already refused all but strings and integers."""
    if isinstance(label, bytes):
        return label.decode()
    return label if isinstance(label, str) else str(int(label))
