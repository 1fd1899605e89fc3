"""XGBoost's JSON and UBJSON files, from version 1.0 on."""

import json
import re
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.cli.files.models import soundness
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require
from shapcheck.trees.formats.readers import ubjson
from shapcheck.trees.formats.readers.links import check_links

_Json = dict[str, Any]

# A header of fixed size, and then the names of the objective and the booster with their lengths.
_LEGACY = re.compile(rb"binf|.{137}\0{7}[\w:-]+.\0{7}(gbtree|gblinear|dart)", re.DOTALL)
_PICKLED_VERSION = re.compile(rb"\x07version\[#L\0{7}\x03i(.)i(.)i(.)", re.DOTALL)
# These versions read each other's files alike, but for dart's weights and vector leaves.
_ALIKE = (3, 2), (3, 4)
_NODE_FIELDS = (
    "left_children", "right_children", "parents", "split_indices", "split_conditions",
    "default_left", "split_type", "sum_hessian", "loss_changes",
)  # fmt: skip


def is_legacy_binary(contents: bytes) -> bool:
    return _LEGACY.match(contents) is not None


def load(path: Path, contents: bytes) -> tuple[Any, list[str]]:
    """A Booster, or the scikit-learn wrapper if one saved the file."""
    # UBJSON gives each key's length first.
    dump = ubjson.loads(contents) if contents.startswith(b"{L") else json.loads(contents)
    learner = dump["learner"]
    booster, attributes = learner["gradient_booster"], learner["attributes"]
    forest = booster.get("gbtree", booster)["model"]
    has_vectors = any(_leaf_width(tree) > 1 for tree in forest.get("trees", ()))
    _check_version(path, dump["version"], is_plain=not (has_vectors or "weight_drop" in forest))
    is_wrapper = "scikit_learn" in attributes
    # Up to version 1.7 this holds the wrapper's options, which later versions do not read.
    options = json.loads(attributes.pop("scikit_learn", "{}"))
    if options.get("best_iteration") is not None:
        attributes.setdefault("best_iteration", str(options["best_iteration"]))
    if booster["name"] != "gblinear":
        _check_forest(booster, forest, learner["learner_model_param"])
        counts = forest["gbtree_model_param"]
        if "num_parallel_tree" not in counts:
            counts["num_parallel_tree"] = str(_parallel_trees(forest, attributes, options))
    raw = bytearray(json.dumps(dump, ensure_ascii=False).encode())
    model = _wrapper(raw, options) if is_wrapper else _xgboost().Booster(model_file=raw)
    return model, _stopping_notes(path, model.get_booster() if is_wrapper else model, is_wrapper)


def first_rounds(model: Any, rounds: int) -> Any:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    soundness.check_rounds(rounds, booster.num_boosted_rounds())
    first = booster[:rounds]
    first.set_attr(best_iteration=None, best_score=None)
    if model is booster:
        return first
    model.load_model(first.save_raw("ubj"))
    return model


def check_pickled_version(path: Path, contents: bytes) -> None:
    """A pickled booster is UBJSON inside the pickle."""
    for found in _PICKLED_VERSION.finditer(contents):
        _check_version(path, list(map(ord, found.groups())), is_plain=False)


def _xgboost() -> Any:
    return require("xgboost", "Loading an XGBoost model")


def _wrapper(raw: bytearray, options: _Json) -> Any:
    """A ranker predicts a margin, as a regressor does."""
    kind = str(options.get("_estimator_type") or options.get("type")).lower()
    model = _xgboost().XGBClassifier() if "classifier" in kind else _xgboost().XGBRegressor()
    model.load_model(raw)
    if options.get("missing") is not None:
        model.missing = float(options["missing"])
    return model


def _check_version(path: Path, version: list[int], *, is_plain: bool) -> None:
    """XGBoost takes a default for what it cannot read: 2.1 reads any intercept of 3.1 as 0.5."""
    major, minor, patch = map(int, version)
    installed = tuple(map(int, _xgboost().__version__.split(".")[:2]))
    is_alike = is_plain and _ALIKE[0] <= installed and (major, minor) <= _ALIKE[1]
    if (major, minor) > installed and not is_alike:
        raise UsageError(
            f"{path} was saved by XGBoost {major}.{minor}.{patch}, and the installed XGBoost "
            f"{_xgboost().__version__} can misread it without a warning. "
            f"Install XGBoost {major}.{minor} or later."
        )


def _parallel_trees(forest: _Json, attributes: _Json, options: _Json) -> int:
    """The trees of one round and output. Files before version 1.6 leave it out."""
    if any(forest["tree_info"]):
        return len(list(takewhile(lambda output: output == 0, forest["tree_info"])))
    if {"best_ntree_limit", "best_iteration"} <= attributes.keys():
        return int(attributes["best_ntree_limit"]) // (int(attributes["best_iteration"]) + 1)
    return int(options.get("num_parallel_tree") or 1)


def _stopping_notes(path: Path, booster: Any, is_wrapper: bool) -> list[str]:
    if (best := booster.attr("best_iteration")) is None:
        return []
    used, rounds = int(best) + 1, booster.num_boosted_rounds()
    if used < 1:
        raise ValueError(f"its best_iteration is {best}")
    if used >= rounds:
        return []
    if is_wrapper:
        which, other = f"a scikit-learn wrapper, so the first {used} of its {rounds}", rounds
    else:
        which, other = f"a Booster, so all of its {rounds}", used
    return [
        f"{path} stopped early, with best_iteration {best}. It was saved by {which} rounds are "
        f"explained, as that object's predict uses them. The other choice is --rounds {other}."
    ]


def _check_forest(booster: _Json, forest: _Json, sizes: _Json) -> None:
    features, trees = int(sizes["num_feature"]), forest["trees"]
    outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    soundness.check_sizes(features, outputs)
    weights = booster.get("weight_drop") or forest.get("weight_drop") or trees
    ends = forest.get("iteration_indptr", [0, len(trees)])
    counts = int(forest["gbtree_model_param"]["num_trees"]), len(forest["tree_info"]), len(weights)
    if {*counts, ends[-1]} != {len(trees)} or ends[0] != 0 or ends != sorted(ends):
        raise ValueError(f"it holds {len(trees):,} trees, and counts them otherwise")
    for at, (tree, output) in enumerate(zip(trees, forest["tree_info"], strict=True)):
        if tree["id"] != at:
            raise ValueError(f"tree {at} has the id {tree['id']}")
        soundness.check_indices(at, "output", [output, output + _leaf_width(tree) - 1], outputs)
        _check_tree(at, tree, features)


def _check_tree(at: int, tree: _Json, features: int) -> None:
    nodes = int(tree["tree_param"]["num_nodes"])
    for field in _NODE_FIELDS:
        if field in tree and len(tree[field]) != nodes:
            raise ValueError(f"tree {at} has {nodes:,} nodes and {len(tree[field]):,} {field}")
    left, right, parents, feature = (np.array(tree[field]) for field in _NODE_FIELDS[:4])
    check_links(feature, left, right, features)
    soundness.check_indices(at, "node", parents[1:], nodes)
    splits = np.flatnonzero(left != -1)
    children = np.append(left[splits], right[splits])
    if (parents[children] != np.tile(splits, 2)).any():
        raise ValueError(f"the parents and the children of tree {at} disagree")
    if "leaf_weights" in tree:
        rows = len(tree["leaf_weights"]) // _leaf_width(tree)
        soundness.check_indices(at, "leaf", right[left == -1], rows)
    starts, sizes = (np.array(tree.get(f"categories_{key}", ())) for key in ("segments", "sizes"))
    codes = tree.get("categories", ())
    soundness.check_indices(at, "node", tree.get("categories_nodes", ()), nodes)
    soundness.check_indices(at, "category", np.append(starts, starts + sizes), len(codes) + 1)
    # XGBoost allocates a bit for each code, and allows those that float32 holds.
    soundness.check_indices(at, "category code", codes, 2**24)


def _leaf_width(tree: _Json) -> int:
    return max(int(tree["tree_param"]["size_leaf_vector"]), 1)
