"""XGBoost's own SHAP values."""

from typing import Any

import numpy as np

from shapcheck.adapters.refusals import refusing_if_deliberate
from shapcheck.contract.explainer import explainer
from shapcheck.contract.layouts import from_bias_column


def xgboost_contributions(model: Any, X: Any, interactions: bool) -> Any:
    import xgboost

    booster, reading, stop = model, {}, 0
    if not isinstance(model, xgboost.Booster):
        # A wrapper has no SHAP method, so its booster gets the settings of its `predict`.
        booster, stop = model.get_booster(), getattr(model, "best_iteration", -1) + 1
        reading = {"missing": model.missing, "feature_types": model.feature_types}
    rows = xgboost.DMatrix(X, enable_categorical=True, **reading)

    def predict(**what: bool) -> Any:
        named = rows.feature_names is not None
        return booster.predict(rows, iteration_range=(0, stop), validate_features=named, **what)

    with refusing_if_deliberate():
        values, base = from_bias_column(predict(pred_contribs=True))
        if not interactions:
            return values, base
        matrix = predict(pred_interactions=True)[..., :-1, :-1]
    return values, base, np.moveaxis(matrix, (-2, -1), (1, 2))


EXPLAINERS = (
    explainer(
        name="xgboost",
        game="path_dependent",
        models="xgboost",
        unsupported="inf",
        requires="xgboost",
    )(xgboost_contributions),
)
