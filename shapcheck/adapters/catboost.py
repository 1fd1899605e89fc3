"""CatBoost computes SHAP values itself, with a background or without."""

from functools import partial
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
from shapcheck.contract.errors import Unsupported


def _path_dependent(model: Any, X: Any, interactions: bool) -> Any:
    """Calls `get_feature_importance` with `type="ShapValues"` or `"ShapInteractionValues"`."""
    rows = _pool(model, X)
    with translate_refusals():
        values, base = from_bias_column(model.get_feature_importance(rows, type="ShapValues"))
        if not interactions:
            return values, base
        matrix = model.get_feature_importance(rows, type="ShapInteractionValues")
    return values, base, from_bias_matrix(matrix)


def _interventional(model: Any, X: Any, background: Any) -> Any:
    """Calls `get_feature_importance` with `reference_data`, which needs symmetric trees."""
    # CatBoost refuses these models too, but it can abort or run out of memory before it does.
    if model.get_all_params().get("grow_policy", "SymmetricTree") != "SymmetricTree":
        raise Unsupported("CatBoost takes reference data only for symmetric trees.")
    # CatBoost requires labels here, although the raw output does not depend on them.
    rows, reference = (_pool(model, each, model.predict(each)) for each in (X, background))
    with translate_refusals():
        table = model.get_feature_importance(rows, type="ShapValues", reference_data=reference)
    return from_bias_column(table)


def _pool(model: Any, rows: Any, label: Any = None) -> Any:
    import catboost

    return catboost.Pool(rows, label, cat_features=model.get_cat_feature_indices())


def _snippet(usage: Usage) -> Lines:
    yield "import catboost"
    pool = "catboost.Pool({}, cat_features=model.get_cat_feature_indices())"
    call = 'model.get_feature_importance(pool, type="{}"{})'
    if "background" in usage.given:
        yield f"pool = {pool.format('X, model.predict(X)')}"
        yield f"reference = {pool.format('background, model.predict(background)')}"
        yield f"contributions = {call.format('ShapValues', ', reference_data=reference')}"
    else:
        yield f"pool = {pool.format('X')}"
        yield f"contributions = {call.format('ShapValues', '')}"
    yield from bias_column_snippet(usage)
    yield from bias_matrix_snippet(usage, call.format("ShapInteractionValues", ""))


_declare = partial(built_in, models="catboost", precision="float64", requires="catboost")
BUILT_INS = (
    _declare("catboost", _path_dependent, _snippet, game="path_dependent"),
    _declare("catboost.interventional", _interventional, _snippet, game="interventional"),
)
