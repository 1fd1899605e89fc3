"""LightGBM's text format."""

from typing import Any

import numpy as np

from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.trees.formats.writers.construction import Construction
from shapcheck.trees.formats.writers.shapes import (
    in_rounds,
    require_counts,
    statistics,
    thresholds_by_feature,
)

_DEFAULT_LEFT, _MISSING_NAN = 2, 8


def construction(ensemble: Ensemble, model_class: str) -> Construction:
    require_counts(ensemble, model_class, limit=2**31 - 1)
    # The format has no intercept. Training puts it in the first trees too.
    trees = in_rounds(ensemble, ensemble.base)
    outputs, width = ensemble.n_outputs, ensemble.n_features
    params = {
        "boosting": "gbdt",
        "objective": "regression" if outputs == 1 else "multiclass",
        "num_class": outputs,
        "num_iterations": len(trees) // outputs,
        "learning_rate": 1.0,
        "num_leaves": max(2, *((len(tree.left) + 1) // 2 for tree in trees)),
        "num_threads": 1,
    }
    header = {
        "version": "v4",
        "num_class": outputs,
        "num_tree_per_iteration": outputs,
        "label_index": 0,
        "max_feature_idx": width - 1,
        "objective": "regression" if outputs == 1 else f"multiclass num_class:{outputs}",
        "feature_names": " ".join(f"Column_{j}" for j in range(width)),
        "feature_infos": " ".join(map(_range, thresholds_by_feature(trees, width))),
    }
    blocks = [_lines(header), *(_lines({"Tree": at} | _tree(t)) for at, t in enumerate(trees))]
    listed = "".join(f"[{name}: {value}]\n" for name, value in params.items())
    text = "\n".join(["tree", *blocks, "end of trees", "parameters:", listed, "end of parameters"])
    arguments = {"text": f"{text}\n\npandas_categorical:null\n"}
    if model_class == "lightgbm.Booster":
        return Construction(load_booster, arguments)
    return Construction(load_regressor, arguments, (load_booster,))


def load_booster(text: str) -> Any:
    import lightgbm

    booster = lightgbm.Booster(model_str=text)
    booster.params = booster._get_loaded_param()
    booster.best_iteration, booster.train_set_version, booster.name_valid_sets = 0, 0, []
    return booster


def load_regressor(text: str) -> Any:
    import lightgbm

    booster = load_booster(text)
    model = lightgbm.LGBMRegressor(
        n_estimators=booster.num_trees(),
        num_leaves=booster.params["num_leaves"],
        learning_rate=1.0,
        n_jobs=1,
    )
    model._Booster, model._objective, model._best_iteration = booster, "regression", 0
    model._n_features = model._n_features_in = booster.num_feature()
    model.fitted_, model._fitted_with_feature_names = True, False
    return model


def _tree(tree: Tree) -> dict[str, object]:
    inner, known = tree.feature != LEAF, statistics(tree)
    # Splits count up from 0, and leaves down from −1.
    index = np.where(inner, np.cumsum(inner) - 1, -np.cumsum(~inner))
    count = tree.cover.astype(np.int64)
    columns = {
        "split_feature": tree.feature[inner],
        # Training writes no gain that float32 cannot hold, and other parsers rely on that.
        "split_gain": np.clip(known.gain[inner], 1e-15, np.finfo(np.float32).max),
        "threshold": tree.threshold[inner],
        "decision_type": _MISSING_NAN + _DEFAULT_LEFT * tree.nan_left[inner],
        "left_child": index[tree.left[inner]],
        "right_child": index[tree.right[inner]],
        "leaf_value": known.mean[~inner, 0],
        "leaf_weight": count[~inner],
        "leaf_count": count[~inner],
        "internal_value": known.mean[inner, 0],
        "internal_weight": count[inner],
        "internal_count": count[inner],
    }
    listed = {name: " ".join(map(repr, column.tolist())) for name, column in columns.items()}
    return {"num_leaves": (~inner).sum(), "num_cat": 0, **listed, "is_linear": 0, "shrinkage": 1}


def _range(thresholds: list[float]) -> str:
    """A range of training values that would allow the thresholds."""
    finite = [0.0, *filter(np.isfinite, thresholds)]
    return f"[{min(finite) - 1}:{max(finite) + 1}]"


def _lines(fields: dict[str, object]) -> str:
    return "".join(f"{name}={value}\n" for name, value in fields.items())
