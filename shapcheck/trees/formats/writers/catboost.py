"""CatBoost's JSON format: symmetric if every tree is oblivious, and nested otherwise."""

import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from shapcheck.contract.errors import UsageError
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.trees.formats.order import levels
from shapcheck.trees.formats.writers.construction import Construction
from shapcheck.trees.formats.writers.shapes import float32_floor, thresholds_by_feature, widened

_Json = dict[str, Any]
_Splits = dict[tuple[int, float], _Json]
_MAX_SYMMETRIC_DEPTH = 16
# A nested tree stores the step from a node to its child in 16 bits.
_MAX_NESTED_NODES = 2**16
_MAX_NESTED_DEPTH = 800


def construction(ensemble: Ensemble, model_class: str) -> Construction:
    trees = [_rounded(widened(tree, ensemble.n_outputs)) for tree in ensemble.trees]
    borders = thresholds_by_feature(trees, ensemble.n_features)
    # Rows are routed by `split_index`, which counts the borders of all features in turn.
    pairs = [(j, border) for j, column in enumerate(borders) for border in column]
    splits = {
        (j, t): {
            "float_feature_index": j,
            "border": t,
            "split_index": at,
            "split_type": "FloatFeature",
        }
        for at, (j, t) in enumerate(pairs)
    }
    depth = max(len(levels(tree)) for tree in trees) - 1
    symmetric = depth <= _MAX_SYMMETRIC_DEPTH and all(map(_is_oblivious, trees))
    largest = max(len(tree.left) for tree in trees)
    if not symmetric and (largest > _MAX_NESTED_NODES or depth > _MAX_NESTED_DEPTH):
        raise UsageError(
            f"A CatBoost tree that is not symmetric can have {_MAX_NESTED_NODES:,} nodes and a "
            f"depth of {_MAX_NESTED_DEPTH}. Here there are {largest:,} and {depth}."
        )
    key, layout = ("oblivious_trees", _symmetric) if symmetric else ("trees", _nested)
    features = _features(trees, borders)
    params = _params(ensemble, features, depth, symmetric)
    dump = {
        "model_info": {"params": params, "output_options": "{}"},
        "features_info": {"float_features": features},
        "scale_and_bias": [1.0, ensemble.base.tolist()],
        key: [layout(tree, splits) for tree in trees],
    }
    return Construction(load_regressor, {"text": json.dumps(dump)})


def load_regressor(text: str) -> Any:
    import catboost

    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        path.write_text(text)
        model = catboost.CatBoostRegressor().load_model(str(path), format="json")
    model._n_features_in = len(model.feature_names_)
    model.get_feature_importance(thread_count=1)  # As in `fit`, this fills feature_importances_.
    return model


def _rounded(tree: Tree) -> Tree:
    borders = float32_floor(tree.threshold).astype(np.float64)
    if not np.isfinite(borders[tree.feature != LEAF]).all():
        raise UsageError("CatBoost's borders must be finite float32 numbers.")
    return replace(tree, threshold=borders)


def _params(ensemble: Ensemble, features: list[_Json], depth: int, symmetric: bool) -> _Json:
    loss = "RMSE" if ensemble.n_outputs == 1 else "MultiRMSE"
    # Only Lossguide can train the deepest trees.
    growth = {"depth": depth, "grow_policy": "SymmetricTree" if symmetric else "Lossguide"}
    boosting = {"iterations": len(ensemble.trees), "learning_rate": 1.0}
    quiet = {"thread_count": 1, "allow_writing_files": False}
    nan_mode = "Max" if any(feature["has_nans"] for feature in features) else "Min"
    exceptions = {
        str(j): {"nan_mode": "Min"}
        for j, feature in enumerate(features)
        if nan_mode == "Max" and feature["borders"] and not feature["has_nans"]
    }
    return {
        "loss_function": {"type": loss, "params": {}},
        "boosting_options": {**boosting, "boosting_type": "Plain", "od_config": {"type": "None"}},
        "data_processing_options": {
            "float_features_binarization": {"nan_mode": nan_mode},
            "per_float_feature_quantization": exceptions,
        },
        "tree_learner_options": growth,
        "random_seed": 0,
        "flat_params": {"loss_function": loss, **boosting, **growth, **quiet},
    }


def _features(trees: list[Tree], borders: list[list[float]]) -> list[_Json]:
    """CatBoost has one rule for NaN in each feature. It is taken from the first split."""
    nan_left: dict[int, bool] = {}
    for tree in reversed(trees):
        nan_left |= zip(tree.feature[::-1].tolist(), tree.nan_left[::-1].tolist(), strict=True)
    return [
        {
            "feature_index": j,
            "flat_feature_index": j,
            "borders": column,
            "has_nans": not nan_left.get(j, True),
            "nan_value_treatment": "AsIs" if nan_left.get(j, True) else "AsTrue",
        }
        for j, column in enumerate(borders)
    ]


def _is_oblivious(tree: Tree) -> bool:
    *upper, _ = levels(tree)
    asked = (tree.feature, tree.threshold)
    return all((part[nodes] == part[nodes[0]]).all() for nodes in upper for part in asked)


def _symmetric(tree: Tree, splits: _Splits) -> _Json:
    """The root is listed last, where CatBoost's default SHAP values take it to be."""
    *upper, leaves = levels(tree)
    return {
        "splits": [splits[tree.feature[at[0]], tree.threshold[at[0]]] for at in reversed(upper)],
        "leaf_values": tree.value[leaves].ravel().tolist(),
        "leaf_weights": tree.cover[leaves].tolist(),
    }


def _nested(tree: Tree, splits: _Splits) -> _Json:
    values = (tree.value if tree.value.shape[1] > 1 else tree.value[:, 0]).tolist()
    nodes = [{"value": v, "weight": w} for v, w in zip(values, tree.cover.tolist(), strict=True)]
    for at in np.flatnonzero(tree.feature != LEAF)[::-1]:
        nodes[at] = {
            "split": splits[tree.feature[at], tree.threshold[at]],
            "left": nodes[tree.left[at]],
            "right": nodes[tree.right[at]],
        }
    return nodes[0]
