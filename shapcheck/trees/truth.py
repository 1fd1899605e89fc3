"""Exact SHAP values of a library's fitted tree model, checked against its own predictions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import OracleError, UsageError
from shapcheck.contract.tolerance import relative_bound
from shapcheck.trees import formats
from shapcheck.trees.ensemble import LEAF, Ensemble
from shapcheck.trees.model import TreeModel
from shapcheck.trees.shapley import Progress, check_request, explain, slices

# The cells that are made dense, and handed to the library, at one time.
_CELLS = 2**22


def exact(
    model: Any,
    X: Any,
    background: Any = None,
    *,
    interactions: bool = False,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Attribution:
    """The exact SHAP values of a fitted tree model, in the order of the columns of X.

    Args:
        model: A tree model of XGBoost, LightGBM, scikit-learn or CatBoost.
        X: The rows to explain, as an array, a DataFrame or a sparse matrix.
        background: The rows of the interventional game, all of which are used. With None, the
            game is path-dependent.
        interactions: Whether to compute the interaction matrices too.
        n_jobs: As in joblib. The result does not depend on it.
        progress: Called with the work done and the total.

    Raises:
        UsageError: for a model or rows that cannot be read, or a result that cannot fit in memory.
        OracleError: if the result would disagree with the model's own prediction.
    """
    read = formats.read(model)
    return explain_model(
        read, X, background, interactions=interactions, n_jobs=n_jobs, progress=progress
    )[0]


def explain_model(
    read: TreeModel,
    X: Any,
    background: Any = None,
    *,
    interactions: bool = False,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> tuple[Attribution, Floats]:
    """`exact` for a model that was already read, with the library's prediction for X."""
    X = _table("X", X)
    background = None if background is None else _table("background", background)
    check_request(read.ensemble, X, background, interactions)
    order = _order(read, X)
    prediction = _predict(read, "X", X)
    if background is not None:
        _predict(read, "background", background)
    found = explain(
        _reordered(read.ensemble, order),
        _Encoded(read, X, order),
        None if background is None else _Encoded(read, background, order),
        interactions=interactions,
        n_jobs=n_jobs,
        progress=progress,
    )
    _check_sum(read, found, prediction)
    outputs = 0 if read.ensemble.n_outputs == 1 else slice(None)
    values, base, matrix = (
        part if part is None else part[..., outputs]
        for part in (found.values, found.base, found.interactions)
    )
    assert values is not None
    data = X.to_numpy() if _names(X) else X
    names = _names(X) or read.feature_names
    return Attribution(values, base, matrix, data, names), prediction[:, outputs]


@dataclass(frozen=True, eq=False)
class _Encoded:
    """The caller's rows, encoded one part at a time, with the columns in the given order."""

    read: TreeModel
    rows: Any
    order: Ints

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.rows.shape)

    def __getitem__(self, part: slice) -> Floats:
        return self.read.encode(_part(self.rows, part))[:, self.order]


def _table(name: str, rows: Any) -> Any:
    """A DataFrame, a CSR matrix or an array, whose rows can be sliced."""
    if hasattr(rows, "iloc"):
        return rows
    if hasattr(rows, "to_pandas"):
        return rows.to_pandas()
    if hasattr(rows, "tocsr"):
        return rows.tocsr()
    try:
        array = np.asarray(rows)
    except ValueError as error:
        raise UsageError(f"The rows of {name} must have equal lengths.") from error
    if not array.ndim:
        raise UsageError(
            f"{name} is a {type(rows).__name__}. Give an array, a DataFrame or a sparse matrix."
        )
    return array


def _part(rows: Any, part: slice) -> Any:
    return getattr(rows, "iloc", rows)[part]


def _names(rows: Any) -> tuple[str, ...] | None:
    return tuple(map(str, rows.columns)) if hasattr(rows, "columns") else None


def _order(read: TreeModel, X: Any) -> Ints:
    """For each column of X, its place among the model's features."""
    names, known = _names(X), read.feature_names
    if names is None or known is None or sorted(names) != sorted(known):
        return np.arange(X.shape[1])
    place = {name: i for i, name in enumerate(known)}
    return np.array([place[name] for name in names])


def _reordered(ensemble: Ensemble, order: Ints) -> Ensemble:
    column = np.append(np.argsort(order), LEAF)
    trees = (replace(tree, feature=column[tree.feature]) for tree in ensemble.trees)
    return replace(ensemble, trees=tuple(trees))


def _predict(read: TreeModel, name: str, rows: Any) -> Floats:
    """The library's prediction, once the ensemble is seen to agree with it on every row."""
    count, width = rows.shape
    prediction = np.empty((count, read.ensemble.n_outputs))
    for part in slices(count, _CELLS // width):
        try:
            prediction[part] = read.verified(_part(rows, part))[1]
        except OracleError as error:
            error.add_note(f"Rows are counted from row {part.start} of {name}.")
            raise
    return prediction


def _check_sum(read: TreeModel, found: Attribution, prediction: Floats) -> None:
    ensemble = read.ensemble
    theirs = relative_bound(read.precision, chain=len(ensemble.trees), scattered=0)
    ours = relative_bound("float64", chain=ensemble.n_features, scattered=ensemble.n_leaves)
    total = found.values.sum(axis=1) + found.base
    close = np.abs(total - prediction) <= (theirs + ours) * ensemble.scale
    for row in np.flatnonzero(~close.all(axis=1)):
        raise OracleError(
            f"shapcheck's values for row {row} add up to {total[row].tolist()}, and this "
            f"{read.model_class} predicts {prediction[row].tolist()}. No explainer is at fault. "
            "Please report this with the model and the library's version."
        )
