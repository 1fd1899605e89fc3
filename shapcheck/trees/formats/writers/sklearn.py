"""scikit-learn's estimators.

They have no format but their attributes, which change with each version. So the trees are put
into a shell that the installed version has fitted on two rows.
"""

import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from shapcheck.contract.errors import UsageError
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.trees.formats.order import depth_first
from shapcheck.trees.formats.writers.construction import Construction
from shapcheck.trees.formats.writers.shapes import (
    require_counts,
    statistics,
    thresholds_by_feature,
    widened,
)

_UNDEFINED = -2
# Not 1, so that an explainer must apply it. Dividing by it is exact.
_LEARNING_RATE = 0.125


def forest_recipe(ensemble: Ensemble, model_class: str) -> Construction:
    count, name = len(ensemble.trees), model_class.partition(".")[2]
    wide = [widened(tree, ensemble.n_outputs) for tree in ensemble.trees]
    trees = [_cart(replace(tree, value=tree.value * count + ensemble.base)) for tree in wide]
    shape = {"n_features": ensemble.n_features, "n_outputs": ensemble.n_outputs}
    if name != "DecisionTreeRegressor":
        return Construction(
            load_forest, {"name": name, **shape, "trees": trees}, (shell, with_tree)
        )
    if count > 1:
        raise UsageError(f"A {model_class} holds one tree, not {count}.")
    return Construction(load_tree, {**shape, "tree": trees[0]}, (shell, with_tree))


def boosting_recipe(ensemble: Ensemble, model_class: str) -> Construction:
    arguments = {
        "n_features": ensemble.n_features,
        "base": float(ensemble.base[0]),
        "rate": _LEARNING_RATE,
        "trees": [_cart(replace(t, value=t.value / _LEARNING_RATE)) for t in ensemble.trees],
    }
    return Construction(load_boosting, arguments, (shell, with_tree))


def hist_recipe(ensemble: Ensemble, model_class: str) -> Construction:
    require_counts(ensemble, model_class, limit=2**32 - 1)
    edges = thresholds_by_feature(list(ensemble.trees), ensemble.n_features)
    bins = {(j, edge): at for j, column in enumerate(edges) for at, edge in enumerate(column)}
    trees = [_predictor(depth_first(tree), bins) for tree in ensemble.trees]
    arguments = {"base": float(ensemble.base[0]), "edges": edges, "trees": trees}
    return Construction(load_hist, arguments, (shell,))


@lru_cache(maxsize=256)
def shell(name: str, n_features: int, n_outputs: int, **options: Any) -> Any:
    """A model fitted on two rows, whose trees are to be replaced in a copy."""
    from sklearn import ensemble, tree

    model = (getattr(ensemble, name, None) or getattr(tree, name))(random_state=0, **options)
    y = np.eye(2, n_outputs) if n_outputs > 1 else np.arange(2.0)
    return model.fit(np.eye(2, n_features), y)


def with_tree(fitted: Any, tree: dict[str, Any]) -> Any:
    estimator = copy.copy(fitted)
    build, arguments, state = fitted.tree_.__reduce__()
    nodes = np.zeros(len(tree["value"]), dtype=state["nodes"].dtype)
    for field, column in tree["nodes"].items():
        nodes[field] = column
    if "split_kind" in state["nodes"].dtype.names:
        kinds = np.minimum(nodes["left_child"], 0)
        nodes["split_kind"] = kinds
    values = np.array(tree["value"])[:, :, None]
    state.update(nodes=nodes, values=values, node_count=len(nodes), max_depth=tree["depth"])
    estimator.tree_ = build(*arguments)
    estimator.tree_.__setstate__(state)
    return estimator


def load_tree(n_features: int, n_outputs: int, tree: dict[str, Any]) -> Any:
    return with_tree(shell("DecisionTreeRegressor", n_features, n_outputs), tree)


def load_forest(name: str, n_features: int, n_outputs: int, trees: list[dict[str, Any]]) -> Any:
    model = copy.deepcopy(shell(name, n_features, n_outputs, n_estimators=1, bootstrap=False))
    model.estimators_ = [with_tree(model.estimators_[0], tree) for tree in trees]
    model.n_estimators = len(trees)
    return model


def load_boosting(n_features: int, base: float, rate: float, trees: list[dict[str, Any]]) -> Any:
    options = {"n_estimators": 1, "max_depth": None, "learning_rate": rate}
    model = copy.deepcopy(shell("GradientBoostingRegressor", n_features, 1, **options))
    model.estimators_ = np.array([[with_tree(model.estimators_[0, 0], tree)] for tree in trees])
    model.n_estimators = model.n_estimators_ = len(trees)
    model.max_depth = max(1, *(tree["depth"] for tree in trees))
    model.train_score_ = np.zeros(len(trees))
    model.init_.constant_[:] = base
    return model


def load_hist(base: float, edges: list[list[float]], trees: list[dict[str, Any]]) -> Any:
    options = {"max_iter": 1, "max_leaf_nodes": None, "learning_rate": 1.0}
    model = copy.deepcopy(shell("HistGradientBoostingRegressor", len(edges), 1, **options))
    [fitted] = model._predictors.pop()
    for tree in trees:
        predictor = copy.copy(fitted)
        predictor.nodes = np.zeros(len(tree["value"]), dtype=fitted.nodes.dtype)
        for field, column in tree.items():
            predictor.nodes[field] = column
        model._predictors.append([predictor])
    model.max_iter = len(trees)
    model._baseline_prediction[:] = base
    model._bin_mapper.bin_thresholds_ = [np.array(column) for column in edges]
    model._bin_mapper.n_bins_non_missing_[:] = [len(column) + 1 for column in edges]
    return model


def _cart(tree: Tree) -> dict[str, Any]:
    tree = depth_first(tree)
    inner, known = tree.feature != LEAF, statistics(tree)
    nodes = {
        "left_child": tree.left,
        "right_child": tree.right,
        "feature": np.where(inner, tree.feature, _UNDEFINED),
        "threshold": np.where(inner, tree.threshold, float(_UNDEFINED)),
        "missing_go_to_left": (inner & tree.nan_left).astype(int),
        "weighted_n_node_samples": tree.cover,
        "n_node_samples": np.minimum(known.rows, 2**62).astype(np.int64),
        "impurity": known.error / tree.cover,
    }
    return {"depth": int(known.depth.max()), "value": known.mean.tolist(), "nodes": _lists(nodes)}


def _predictor(tree: Tree, bins: dict[tuple[int, float], int]) -> dict[str, Any]:
    inner, known = tree.feature != LEAF, statistics(tree)
    splits = zip(tree.feature.tolist(), tree.threshold.tolist(), strict=True)
    nodes = {
        "value": known.mean[:, 0],
        "count": tree.cover.astype(np.int64),
        "feature_idx": np.where(inner, tree.feature, 0),
        "num_threshold": np.where(inner, tree.threshold, 0.0),
        # A bin's index is one byte, and only training reads it.
        "bin_threshold": np.minimum([bins.get(split, 0) for split in splits], 254),
        "missing_go_to_left": (inner & tree.nan_left).astype(int),
        "left": np.where(inner, tree.left, 0),
        "right": np.where(inner, tree.right, 0),
        "gain": np.where(inner, known.gain, -1.0),
        "depth": known.depth,
        "is_leaf": (~inner).astype(int),
    }
    return _lists(nodes)


def _lists(columns: dict[str, Any]) -> dict[str, Any]:
    return {name: column.tolist() for name, column in columns.items()}
