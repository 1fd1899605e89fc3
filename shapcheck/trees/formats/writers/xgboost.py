"""XGBoost's JSON format."""

import json
from typing import Any

import numpy as np

from shapcheck.contract.errors import UsageError
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.trees.formats.order import breadth_first
from shapcheck.trees.formats.writers.construction import Construction
from shapcheck.trees.formats.writers.shapes import float32_floor, in_rounds, statistics

_NO_PARENT = 2**31 - 1
_FLOAT32 = np.finfo(np.float32)


def construction(ensemble: Ensemble, model_class: str) -> Construction:
    if (ensemble.scale > _FLOAT32.max).any() or any(
        tree.cover.min() < _FLOAT32.tiny or tree.cover[0] > _FLOAT32.max for tree in ensemble.trees
    ):
        raise UsageError("XGBoost holds leaves and covers as float32, and these are out of range.")
    # Older versions have one intercept for all outputs, so the rest goes into the first trees.
    outputs, intercept = ensemble.n_outputs, ensemble.base[0] * (ensemble.n_outputs == 1)
    # Batch prediction takes the right child to be the node after the left one.
    trees = [breadth_first(tree) for tree in in_rounds(ensemble, ensemble.base - intercept)]
    dumps, depths = zip(
        *(_tree(t, at, ensemble.n_features) for at, t in enumerate(trees)), strict=True
    )
    forest = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, outputs)),
        "tree_info": [tree.output for tree in trees],
        "trees": list(dumps),
    }
    learner = {
        "attributes": {},
        "gradient_booster": {"name": "gbtree", "model": forest},
        "learner_model_param": {
            "base_score": f"{np.float32(intercept):.8E}",
            "boost_from_average": "0",
            "num_class": "0",
            "num_feature": str(ensemble.n_features),
            "num_target": str(outputs),
        },
        "objective": {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}},
    }
    arguments = {"learner": learner, "max_depth": max(1, *depths)}
    if model_class == "xgboost.Booster":
        return Construction(load_booster, arguments)
    return Construction(load_regressor, arguments, (load_booster,))


def load_booster(learner: dict[str, Any], max_depth: int) -> Any:
    import xgboost

    text = json.dumps({"learner": learner, "version": [2, 1, 0]})
    options = {"max_depth": max_depth, "learning_rate": 1.0, "nthread": 1}
    return xgboost.Booster(options, model_file=bytearray(text, "ascii"))


def load_regressor(learner: dict[str, Any], max_depth: int) -> Any:
    import xgboost

    model = xgboost.XGBRegressor(max_depth=max_depth, learning_rate=1.0, n_jobs=1)
    model._Booster = load_booster(learner, max_depth)
    model.n_estimators = model._Booster.num_boosted_rounds()
    return model


def _tree(tree: Tree, index: int, n_features: int) -> tuple[dict[str, Any], int]:
    """The tree's dump and its depth."""
    inner, known = tree.feature != LEAF, statistics(tree)
    # For a float32 x, x <= t is x < the next float32 after t.
    with np.errstate(over="ignore"):
        below = np.nextafter(float32_floor(tree.threshold), np.float32(np.inf))
    dump = {
        "id": index,
        "left_children": tree.left.tolist(),
        "right_children": tree.right.tolist(),
        "parents": [_NO_PARENT, *np.flatnonzero(inner).repeat(2).tolist()],
        "split_indices": np.where(inner, tree.feature, 0).tolist(),
        "split_conditions": _floats(np.where(inner, below, tree.value[:, 0])),
        "split_type": [0] * len(inner),
        "default_left": (inner & tree.nan_left).astype(int).tolist(),
        "sum_hessian": _floats(tree.cover),
        "base_weights": _floats(known.mean[:, 0]),
        "loss_changes": _floats(np.minimum(known.gain, _FLOAT32.max)),
        **{f"categories{part}": [] for part in ("", "_nodes", "_segments", "_sizes")},
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(n_features),
            "num_nodes": str(len(inner)),
            "size_leaf_vector": "1",
        },
    }
    return dump, int(known.depth.max())


def _floats(values: Any) -> Any:
    return values.astype(np.float32).tolist()
