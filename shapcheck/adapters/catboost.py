"""CatBoost's own SHAP values, in both games."""

from functools import partial
from typing import Any

import numpy as np

from shapcheck.adapters.refusals import refusing_if_deliberate
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.explainer import explainer
from shapcheck.contract.layouts import from_bias_column


def catboost_path_dependent(model: Any, X: Any, interactions: bool) -> Any:
    rows = _pool(model, X)
    values, base = from_bias_column(_importance(model, rows, type="ShapValues"))
    if not interactions:
        return values, base
    matrix = _importance(model, rows, type="ShapInteractionValues")[..., :-1, :-1]
    return values, base, np.moveaxis(matrix, (-2, -1), (1, 2))


def catboost_interventional(model: Any, X: Any, background: Any) -> Any:
    # CatBoost refuses these too, but on its way there it can abort or use up the memory.
    if model.get_all_params().get("grow_policy", "SymmetricTree") != "SymmetricTree":
        raise Unsupported("CatBoost takes reference data only for symmetric trees.")
    # CatBoost wants labels on the rows, although the raw output does not depend on them.
    rows, reference = (_pool(model, each, model.predict(each)) for each in (X, background))
    return from_bias_column(_importance(model, rows, type="ShapValues", reference_data=reference))


def _pool(model: Any, rows: Any, label: Any = None) -> Any:
    import catboost

    return catboost.Pool(rows, label, cat_features=model.get_cat_feature_indices())


def _importance(model: Any, rows: Any, **options: Any) -> Any:
    with refusing_if_deliberate():
        return model.get_feature_importance(rows, **options)


_declare = partial(explainer, models="catboost", precision="float64", requires="catboost")
EXPLAINERS = (
    _declare(name="catboost", game="path_dependent")(catboost_path_dependent),
    _declare(name="catboost.interventional", game="interventional")(catboost_interventional),
)
