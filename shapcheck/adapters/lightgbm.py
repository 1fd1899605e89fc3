"""LightGBM computes SHAP values itself."""

from typing import Any

import numpy as np

from shapcheck.adapters.interface import (
    Lines,
    Usage,
    bias_column_snippet,
    built_in,
    translate_refusals,
)
from shapcheck.contract.attribution import from_bias_column


def _contributions(model: Any, X: Any) -> Any:
    """Calls `predict` with `pred_contrib=True`."""
    outputs = getattr(model, "booster_", model).num_model_per_iteration()
    with translate_refusals():
        table = model.predict(X, pred_contrib=True)
    if hasattr(X, "tocsr"):  # For sparse rows it returns a sparse matrix, or one for each class.
        table = np.hstack([each.toarray() for each in (table if outputs > 1 else [table])])
    return from_bias_column(table.reshape(len(table), outputs, -1) if outputs > 1 else table)


def _snippet(usage: Usage) -> Lines:
    call = "model.predict(X, pred_contrib=True)"
    if usage.is_sparse:
        dense = "np.hstack([each.toarray() for each in {}])" if usage.outputs else "{}.toarray()"
        call = dense.format(call)
    yield f"contributions = {call}"
    if usage.outputs:
        yield f"contributions = contributions.reshape(X.shape[0], {usage.outputs}, -1)"
    yield from bias_column_snippet(usage)


BUILT_INS = (
    built_in(
        "lightgbm",
        _contributions,
        _snippet,
        game="path_dependent",
        models="lightgbm",
        precision="float64",
        requires="lightgbm",
    ),
)
