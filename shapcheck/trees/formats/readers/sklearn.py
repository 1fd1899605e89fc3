"""scikit-learn's estimators: how their trees add up, and how they take rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UnreadableModel
from shapcheck.tables.containers import is_frame, is_sparse
from shapcheck.tables.numbers import numbers
from shapcheck.trees.ensemble import Ensemble
from shapcheck.trees.formats.classes import allows_nan
from shapcheck.trees.formats.readers.sklearn_trees import cart_tree, hist_tree
from shapcheck.trees.model import TreeModel

# The ensemble, the name of the output, and the library's function for that output.
_Parts = tuple[Ensemble, str, Callable[[Any], Any]]


def read(model: Any, model_class: str) -> TreeModel:
    if not any(hasattr(model, name) for name in ("tree_", "estimators_", "_predictors")):
        raise UnreadableModel(f"This {model_class} is not fitted. Fit it first.")
    kind = kinds.KIND_OF[model_class]
    ensemble, output, native = _FAMILIES[kind](model)
    names = getattr(model, "feature_names_in_", None)
    takes_nan = allows_nan(model)
    if kind in ("sklearn_tree", "sklearn_forest"):  # Older versions refuse NaN under constraints.
        takes_nan = getattr(model, "estimators_", [model])[0]._support_missing_values(np.eye(1))
    return TreeModel(
        ensemble,
        model_class,
        partial(_encode, model, ensemble.float32),
        native,
        output,
        feature_names=None if names is None else tuple(names),
        categories=_labels(model),
        takes_nan=takes_nan,
        takes_inf=takes_nan and kind in ("sklearn_hist", "sklearn_isolation"),
    )


def _forest(model: Any) -> _Parts:
    """A tree is a forest of one. The classes of several targets stand side by side."""
    members = [member.tree_ for member in getattr(model, "estimators_", [model])]
    classes = members[0].n_classes
    real = np.arange(classes.max()) < classes[:, None]
    counts = {j: len(labels) for j, labels in _labels(model).items()}
    trees = tuple(cart_tree(tree, tree.value[:, real] / len(members), counts) for tree in members)
    ensemble = Ensemble(trees, model.n_features_in_, np.zeros(real.sum()), float32=True)
    if not hasattr(model, "classes_"):
        return ensemble, "predict", model.predict
    if len(classes) == 1:
        return ensemble, "predict_proba", model.predict_proba
    return ensemble, "predict_proba", lambda rows: np.hstack(model.predict_proba(rows))


def _boosting(model: Any) -> _Parts:
    init = model.init_
    dummy = type(init).__module__ == "sklearn.dummy" and init.strategy != "stratified"
    if not (dummy or init == "zero"):
        raise UnreadableModel(
            f"This model starts from init={type(init).__name__}, which is not a constant, so its "
            "trees alone do not give its prediction. Fit it with init=None or init='zero'."
        )
    trees = tuple(
        replace(cart_tree(member.tree_, member.tree_.value[:, 0] * model.learning_rate), output=k)
        for stage in model.estimators_
        for k, member in enumerate(stage)
    )
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_)))[0]
    return Ensemble(trees, model.n_features_in_, base, float32=True), "margin", _margin(model)


def _hist(model: Any) -> _Parts:
    # The predictors see the categorical columns first.
    categorical = np.isin(np.arange(model.n_features_in_), list(_labels(model)))
    columns = np.argsort(~categorical, kind="stable")
    trees = tuple(
        hist_tree(predictor, columns, k)
        for stage in model._predictors
        for k, predictor in enumerate(stage)
    )
    base = np.array(model._baseline_prediction, dtype=np.float64).ravel()
    return Ensemble(trees, model.n_features_in_, base), "margin", _margin(model)


def _margin(model: Any) -> Any:
    if hasattr(model, "classes_"):
        return model.decision_function
    return (
        model.predict if type(model._loss.link).__name__ == "IdentityLink" else model._raw_predict
    )


def _isolation(model: Any) -> _Parts:
    """A leaf holds its depth + c(its rows), and `score_samples` is −2^(−mean / c(max_samples_))."""
    trees = []
    for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        tree = cart_tree(member.tree_, _unbuilt(member.tree_.n_node_samples)[:, None])
        # scikit-learn walks the tree for its depths, which is only safe once it has been checked.
        length = member.tree_.compute_node_depths()[:, None] - 1 + tree.value
        tree = replace(tree, value=length / len(model.estimators_))
        if len(columns) < model.n_features_in_:
            feature = np.where(tree.feature < 0, tree.feature, columns[tree.feature])
            tree = replace(tree, feature=feature)
        trees.append(tree)
    ensemble = Ensemble(tuple(trees), model.n_features_in_, np.zeros(1), float32=True)
    unit = _unbuilt(model.max_samples_)
    return ensemble, "mean path length", lambda rows: -np.log2(-model.score_samples(rows)) * unit


def _unbuilt(rows: Any) -> Floats:
    """c(n) = 2·(ln(n − 1) + γ) − 2·(n − 1)/n, the mean depth of a tree not built on n > 2 rows."""
    n = np.maximum(rows, 2)
    depth = 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n
    return np.asarray(np.where(rows > 2, depth, rows - 1), dtype=np.float64)


def _encoder(model: Any) -> tuple[list[int], Any]:
    """The categorical columns, and the OrdinalEncoder that was fitted on them."""
    if getattr(model, "is_categorical_", None) is None:
        return [], None
    if model._preprocessor is None:  # A forest's member takes the codes that the forest makes.
        raise UnreadableModel("This tree's categories are held by its forest. Pass the forest.")
    return np.flatnonzero(model.is_categorical_).tolist(), model._preprocessor.transformers_[0][1]


def _labels(model: Any) -> dict[int, tuple[Any, ...]]:
    columns, encoder = _encoder(model)
    # NaN, the one label that differs from itself, comes last and has no code.
    return {
        j: tuple(label for label in encoder.categories_[at].tolist() if label == label)
        for at, j in enumerate(columns)
    }


def _encode(model: Any, float32: bool, rows: Any) -> Floats:
    columns, encoder = _encoder(model)
    coded = {}
    if columns and not is_sparse(rows):
        codes = encoder.transform(rows.iloc[:, columns] if is_frame(rows) else rows[:, columns])
        coded = dict(zip(columns, np.asarray(codes).T, strict=True))
    # Beside a column of floats, integers pass through float64.
    mixed = is_frame(rows) and any(dtype.kind == "f" for dtype in rows.dtypes)
    return numbers(rows, coded, float32=float32 and not mixed)


_FAMILIES = {
    "sklearn_tree": _forest,
    "sklearn_forest": _forest,
    "sklearn_boosting": _boosting,
    "sklearn_hist": _hist,
    "sklearn_isolation": _isolation,
}
