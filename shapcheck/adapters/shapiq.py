"""shapiq's tree and tabular explainers. A call of theirs explains one row and one class."""

import inspect
import json
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from shapcheck.adapters.refusals import refusing_if_deliberate
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.explainer import explainer
from shapcheck.contract.kinds import TREE_LIBRARIES
from shapcheck.contract.layouts import from_class_first, from_whole_pairs


def shapiq_tree(model: Any, X: Any, background: Any, interactions: bool) -> Any:
    import shapiq

    options = _index(X, interactions)
    if background is not None:
        # Versions without this mode would ignore the two arguments.
        if "reference_dataset" not in inspect.signature(shapiq.TreeExplainer).parameters:
            raise Unsupported("This version of shapiq has no interventional tree explainer.")
        options |= {"mode": "interventional", "reference_dataset": np.asarray(background)}
    per_class = []
    for index in _class_indices(model):
        with refusing_if_deliberate():
            tree = shapiq.TreeExplainer(model, class_index=index, **options)
            per_class.append(_arrays([tree.explain(row) for row in np.asarray(X)], X, interactions))
    if len(per_class) == 1:
        return per_class[0]
    return tuple(map(from_class_first, zip(*per_class, strict=True)))


def shapiq_tabular(model: Any, X: Any, background: Any, interactions: bool) -> Any:
    import shapiq

    options = _index(X, interactions) | {"sample_size": len(background), "random_state": 0}
    tabular = shapiq.TabularExplainer(model, background, **options)
    return _arrays([tabular.explain(row, budget=2 ** len(row)) for row in X], X, interactions)


def _index(X: Any, interactions: bool) -> dict[str, Any]:
    """The first order of the Shapley interaction index is the Shapley value."""
    pairs = interactions and X.shape[1] > 1
    return {"index": "SII", "max_order": 2} if pairs else {"index": "SV", "max_order": 1}


def _arrays(explained: list[Any], X: Any, interactions: bool) -> tuple[Any, ...]:
    rows, width = X.shape
    values = np.array([[each[(j,)] for j in range(width)] for each in explained])
    base = np.array([each.baseline_value for each in explained])
    if not interactions:
        return values, base
    pairs = np.zeros((rows, width, width))
    for i, j in combinations(range(width), 2):
        pairs[:, i, j] = pairs[:, j, i] = [each[(i, j)] for each in explained]
    return values, base, from_whole_pairs(pairs, values)


def _class_indices(model: Any) -> list[int | None]:
    """One `class_index` for each output. A binary booster has one output, and a forest two."""
    model = model.get_booster() if hasattr(model, "get_booster") else model
    model = getattr(model, "booster_", model)
    classes, targets = getattr(model, "n_trees_per_iteration_", 1), 1
    if hasattr(model, "n_outputs_"):  # A scikit-learn tree or forest.
        classes, targets = len(getattr(model, "classes_", ())), model.n_outputs_
    elif hasattr(model, "save_config"):  # XGBoost.
        sizes = json.loads(model.save_config())["learner"]["learner_model_param"]
        classes, targets = int(sizes["num_class"]), int(sizes["num_target"])
    elif hasattr(model, "num_model_per_iteration"):  # LightGBM.
        classes = model.num_model_per_iteration()
    elif hasattr(model, "get_leaf_values"):  # CatBoost.
        outputs = len(model.get_leaf_values()) // int(model.get_tree_leaf_counts().sum())
        is_multiclass = "MultiClass" in model.get_all_params().get("loss_function", "")
        classes, targets = (outputs, 1) if is_multiclass else (1, outputs)
    if targets > 1:
        raise Unsupported("shapiq can choose a class, but not one of several targets.")
    return list(range(classes)) if classes > 1 else [None]


_declare = partial(explainer, unsupported=("sparse", "dataframe"), requires="shapiq")
EXPLAINERS = (
    # A symmetric CatBoost tree has no root. shapiq takes its first split for one and CatBoost its
    # last, which gives two path-dependent games. Neither is wrong, so CatBoost is left out.
    _declare(
        name="shapiq.tree",
        game="path_dependent",
        models=("sklearn", "xgboost", "lightgbm"),
    )(shapiq_tree),
    _declare(name="shapiq.tree_interventional", game="interventional", models=TREE_LIBRARIES)(
        shapiq_tree
    ),
    _declare(name="shapiq.tabular", game="interventional", max_features=11)(shapiq_tabular),
)
