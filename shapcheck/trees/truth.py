"""Exact SHAP values of a library's fitted tree model, checked against its own predictions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import OracleError, UsageError
from shapcheck.contract.tolerance import relative_bound
from shapcheck.tables.containers import is_frame, take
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
    if interactions not in (True, False):
        raise UsageError(f"interactions must be True or False, not {interactions!r}.")
    if progress is not None and not callable(progress):
        raise UsageError(f"progress must be a function of (done, total), not {progress!r}.")
    X = read.schema.as_table("X", X)
    order = read.schema.places("X", X)
    if background is not None:
        background = read.schema.as_table("background", background)
        read.schema.check_background(X, background)
    check_request(read.ensemble, X, background, interactions)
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
    return Attribution(
        found.values[..., outputs],
        None if found.base is None else found.base[..., outputs],
        None if found.interactions is None else found.interactions[..., outputs],
        data=X,
        feature_names=tuple(map(str, X.columns)) if is_frame(X) else read.feature_names,
    ), prediction[:, outputs]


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
        return self.read.encode(take(self.rows, part))[:, self.order]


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
            prediction[part] = read.verified(take(rows, part))[1]
        except OracleError as error:
            raise OracleError(f"{error} (Rows count from row {part.start} of {name}.)") from None
    return prediction


def _check_sum(read: TreeModel, found: Attribution, prediction: Floats) -> None:
    ensemble = read.ensemble
    theirs = relative_bound(read.precision, chain=len(ensemble.trees), scattered=0)
    ours = relative_bound("float64", chain=ensemble.n_features, scattered=ensemble.n_leaves)
    assert found.base is not None
    total = found.values.sum(axis=1) + found.base
    close = np.abs(total - prediction) <= (theirs + ours) * ensemble.scale
    for row in np.flatnonzero(~close.all(axis=1)):
        raise OracleError(
            f"shapcheck's values for row {row} add up to {total[row].tolist()}, and this "
            f"{read.model_class} predicts {prediction[row].tolist()}. No explainer is at fault. "
            "Please report this with the model and the library's version."
        )
