"""LightGBM's own SHAP values."""

from typing import Any

import numpy as np

from shapcheck.adapters.refusals import refusing_if_deliberate
from shapcheck.contract.explainer import explainer
from shapcheck.contract.layouts import from_bias_column


def lightgbm_contributions(model: Any, X: Any) -> Any:
    outputs = getattr(model, "booster_", model).num_model_per_iteration()
    with refusing_if_deliberate():
        table = model.predict(X, pred_contrib=True)
    if hasattr(X, "tocsr"):  # Sparse rows get a sparse matrix, or one for each class.
        table = np.hstack([each.toarray() for each in (table if outputs > 1 else [table])])
    return from_bias_column(table.reshape(len(table), outputs, -1) if outputs > 1 else table)


EXPLAINERS = (
    explainer(
        name="lightgbm",
        game="path_dependent",
        models="lightgbm",
        precision="float64",
        requires="lightgbm",
    )(lightgbm_contributions),
)
