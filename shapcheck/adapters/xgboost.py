"""XGBoost computes SHAP values itself."""

from typing import Any

from shapcheck.adapters.interface import (
    Lines,
    Usage,
    bias_column_snippet,
    bias_matrix_snippet,
    built_in,
    from_bias_matrix,
    translate_refusals,
)
from shapcheck.contract.attribution import from_bias_column


def _contributions(model: Any, X: Any, interactions: bool) -> Any:
    """Calls `predict` with `pred_contribs=True` and `pred_interactions=True`."""
    import xgboost

    booster, reading, stop = model, {}, 0
    if not isinstance(model, xgboost.Booster):
        # The scikit-learn wrappers have no SHAP method. Their booster must be given the settings
        # that the wrapper's own `predict` would pass to it.
        booster, stop = model.get_booster(), getattr(model, "best_iteration", -1) + 1
        reading = {"missing": model.missing, "feature_types": model.feature_types}
    rows = xgboost.DMatrix(X, enable_categorical=True, **reading)
    options = {"iteration_range": (0, stop), "validate_features": rows.feature_names is not None}
    with translate_refusals():
        values, base = from_bias_column(booster.predict(rows, pred_contribs=True, **options))
        if not interactions:
            return values, base
        matrix = booster.predict(rows, pred_interactions=True, **options)
    return values, base, from_bias_matrix(matrix)


def _snippet(usage: Usage) -> Lines:
    yield "import xgboost"
    if usage.model_class == "xgboost.Booster":
        yield "data = xgboost.DMatrix(X, enable_categorical=True)"
        yield 'options = {"validate_features": data.feature_names is not None}'
        call = "model.predict(data, {}=True, **options)"
    else:
        yield 'reading = {"missing": model.missing, "feature_types": model.feature_types}'
        yield "data = xgboost.DMatrix(X, enable_categorical=True, **reading)"
        yield 'options = {"validate_features": data.feature_names is not None}'
        yield 'options["iteration_range"] = 0, getattr(model, "best_iteration", -1) + 1'
        call = "model.get_booster().predict(data, {}=True, **options)"
    yield f"contributions = {call.format('pred_contribs')}"
    yield from bias_column_snippet(usage)
    yield from bias_matrix_snippet(usage, call.format("pred_interactions"))


BUILT_INS = (
    built_in(
        "xgboost",
        _contributions,
        _snippet,
        game="path_dependent",
        models="xgboost",
        unsupported="inf",
        requires="xgboost",
    ),
)
