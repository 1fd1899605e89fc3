"""XGBoost: reading, loading, writing and fitting its models.

Trees are read from `save_raw("ubj")`, since the same dump as text takes several times as long.
XGBoost rounds rows to float32, sends `x < threshold` left, and adds up its trees in float32.

Files in JSON or UBJSON load from version 1.0 on. XGBoost trusts every index and length in a file,
so the file is parsed and checked here before XGBoost sees it.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats, Ints, slices
from shapcheck.contract.errors import UnreadableModel, UsageError
from shapcheck.contract.extensions import require
from shapcheck.models.formats import (
    Construction,
    check_indices,
    check_links,
    check_rounds,
    check_sizes,
    damaged,
    float32_floor,
    in_rounds,
    node_statistics,
)
from shapcheck.models.function import GivenRows
from shapcheck.models.libraries import ubjson
from shapcheck.models.library import (
    CLASS_WEIGHTS,
    SAMPLE_WEIGHTS,
    SUBSAMPLING,
    Library,
    booster_source,
    estimator_source,
    has_fractional_covers,
)
from shapcheck.models.trees import Trees, tree_model
from shapcheck.tables.containers import category_codes, category_columns, numbers
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.trees.order import breadth_first, mirrored_at_categories

_Json = dict[str, Any]
_NO_PARENT = 2**31 - 1
# The trees whose arrays are converted and checked together, which saves calls to NumPy.
_BATCH_TREES = 128
# The objectives whose hessian is 1 for every row, so that a cover counts rows.
_UNIT_HESSIAN = ("reg:squarederror", "reg:linear", "reg:absoluteerror", "reg:quantileerror")

# Reading a model

_ZERO_LEAF: dict[str, Any] = {
    "id": 0,
    "parents": [_NO_PARENT],
    **{f"{side}_children": [LEAF] for side in ("left", "right")},
    **{key: [0] for key in ("split_indices", "split_type", "default_left")},
    **{key: [0.0] for key in ("split_conditions", "base_weights", "loss_changes", "sum_hessian")},
    **{f"categories{key}": [] for key in ("", "_nodes", "_segments", "_sizes")},
}


def _read(model: Any, model_class: str) -> Trees:
    xgboost = _xgboost()
    wrapped = model_class != "xgboost.Booster"
    dump = _dump(model.get_booster() if wrapped else model)
    learner, booster, forest = _sections(dump)
    if booster["name"] == "gblinear":
        raise UnreadableModel("This model has booster='gblinear', so it has no trees to read.")
    # The wrapper stops at the best iteration, and Booster.predict uses every tree.
    best = learner["attributes"].get("best_iteration") if wrapped else None
    ends = forest["iteration_indptr"]
    used = ends[-1] if best is None else ends[min(int(best) + 1, len(ends) - 1)]
    weights = _float32(booster.get("weight_drop", forest.get("weight_drop", ())))
    weights = weights if len(weights) else np.ones(used)
    width = int(learner["learner_model_param"]["num_feature"])
    dumps, outputs = forest["trees"][:used], forest["tree_info"]
    trees = tuple(
        tree
        for part in slices(len(dumps), _BATCH_TREES)
        for tree in _read_trees(dumps[part], outputs[part], weights[part], width)
    )
    base = _intercept(xgboost, dump, forest, width)
    if not all(0 <= tree.output <= len(base) - tree.value.shape[1] for tree in trees):
        raise damaged(f"adds to an output that is not among the model's {len(base)}")
    labels = dict(enumerate(map(_labels, forest.get("cats", {}).get("enc", ()))))
    seen = _codes_in_splits(trees, learner.get("feature_types", ()))
    missing = np.float32(np.nan if not wrapped or model.missing is None else model.missing)

    def encode(rows: Any) -> Floats:
        columns = {j: rows.iloc[:, j] for j in category_columns(rows)}
        # `missing` is compared with the frame's own codes, before they are recoded by label.
        own = {j: category_codes(column, None) for j, column in columns.items()}
        X = numbers(rows, own, absent=np.nan, float32=True)
        if not np.isnan(missing):
            X[X.astype(np.float32) == missing] = np.nan
        for j in filter(labels.get, columns):
            X[:, j] = np.where(np.isnan(X[:, j]), np.nan, _training_codes(columns[j], labels[j]))
        codes = X[:, list(seen)].astype(np.float32)
        X[:, list(seen)] = np.where(codes < 0, np.floor(codes), np.trunc(codes))
        return X

    def native(rows: Any) -> Any:
        if not wrapped:
            rows = xgboost.DMatrix(rows, enable_categorical=True)
        return model.predict(rows, output_margin=True, validate_features=False)

    return tree_model(
        model,
        Ensemble(trees, width, base, strict=True, float32=True),
        native,
        model_class=model_class,
        encode=encode,
        output="margin",
        precision="float32",
        feature_names=tuple(learner.get("feature_names", ())) or None,
        categories={j: _legible(labels.get(j) or tuple(range(seen[j]))) for j in seen},
        stored_name=_stored_name,
        refuses=["inf"],
    )


def _stored_name(column: Any) -> str:
    """XGBoost joins the levels of a MultiIndex column with blanks."""
    return " ".join(map(str, column)) if isinstance(column, tuple) else str(column)


def _xgboost() -> Any:
    return require("xgboost", "An XGBoost model")


def _dump(booster: Any) -> Any:
    return ubjson.loads(booster.save_raw("ubj"), as_arrays=True)


def _sections(dump: _Json) -> tuple[_Json, _Json, _Json]:
    """Return a dump's learner, its booster, and the part of the booster that holds the trees."""
    booster = dump["learner"]["gradient_booster"]
    return dump["learner"], booster, booster.get("gbtree", booster)["model"]


def _joined(trees: list[_Json], key: str, dtype: Any) -> Any:
    """Concatenate a field that has an entry for each node of each tree."""
    if any(len(tree[key]) != len(tree["left_children"]) for tree in trees):
        raise damaged("has no nodes, or arrays of different lengths")
    return np.concatenate([tree[key] for tree in trees], dtype=dtype, casting="unsafe")


def _links(trees: list[_Json], n_features: int) -> tuple[Ints, Ints, Ints, Ints]:
    """Check and return each node's feature, left child and right child, and each tree's size."""
    keys = "split_indices", "left_children", "right_children"
    feature, left, right = (_joined(trees, key, np.int64) for key in keys)
    sizes = np.array([len(tree["left_children"]) for tree in trees])
    check_links(feature, left, right, n_features, sizes)
    return feature, left, right, sizes


def _leaf_width(tree: _Json) -> int:
    return max(int(tree["tree_param"]["size_leaf_vector"]), 1)


def _read_trees(
    dumps: list[_Json], outputs: list[int], weights: Floats, n_features: int
) -> Iterator[Tree]:
    """Read several trees, whose arrays are views of arrays that they share."""
    if any(_leaf_width(dump) > 1 and "sum_hessian" not in dump for dump in dumps):
        raise UnreadableModel(
            "This version of XGBoost stores no covers for vector leaves. Fit the model with "
            "a newer one, or with multi_strategy='one_output_per_tree'."
        )
    feature, left, stored_right, sizes = _links(dumps, n_features)
    leaf, roots = left == LEAF, sizes.cumsum() - sizes
    feature, right = np.where(leaf, LEAF, feature), np.where(leaf, LEAF, stored_right)
    threshold, cover = (
        _joined(dumps, key, np.float32).astype(np.float64)
        for key in ("split_conditions", "sum_hessian")
    )
    nan_left = _joined(dumps, "default_left", np.bool_)
    scalars = np.where(leaf, threshold * weights.repeat(sizes), 0)[:, None]
    # Pruned nodes stay in the arrays, and later nodes may take their places.
    is_ordered = leaf | (np.minimum(left, right) > np.arange(len(leaf)) - roots.repeat(sizes))
    is_tidy = np.logical_and.reduceat(is_ordered, roots)
    is_tidy &= 2 * np.add.reduceat(leaf, roots) - 1 == sizes
    for at, (start, end) in enumerate(pairwise([*roots.tolist(), len(leaf)])):
        dump, own = dumps[at], slice(start, end)
        value = scalars[own]
        if _leaf_width(dump) > 1:
            # A leaf's right child is its row among the leaf weights.
            value = _float32(dump["leaf_weights"]).reshape(-1, _leaf_width(dump))
            row = np.where(leaf[own], stored_right[own], 0)
            if row.min() < 0 or row.max() >= len(value):
                raise damaged("has a leaf without values")
            value = np.where(leaf[own, None], value[row] * weights[at], 0)
        tree = Tree(
            feature=feature[own],
            threshold=threshold[own],
            left=left[own],
            right=right[own],
            cover=cover[own],
            value=value,
            nan_left=nan_left[own],
            output=int(outputs[at]),
            categories=_category_sets(dump) if len(dump["categories_nodes"]) else {},
        )
        yield mirrored_at_categories(tree if is_tidy[at] else breadth_first(tree))


def _category_sets(dump: _Json) -> dict[int, frozenset[int]]:
    """Return the codes that each categorical split of a tree lists."""
    sets = zip(*(dump[f"categories_{key}"] for key in ("nodes", "segments", "sizes")), strict=True)
    return {
        int(node): frozenset(dump["categories"][start : start + size].tolist())
        for node, start, size in sets
        if dump["left_children"][node] != LEAF
    }


def _intercept(xgboost: Any, dump: dict[str, Any], forest: dict[str, Any], width: int) -> Floats:
    """Find the intercept, as the margin of the same model with one tree that is a zero leaf.

    `base_score` is stored before the link. The link depends on the objective and the version, and
    its float32 rounding can be large, so XGBoost must apply it. It does so only for a model that
    has a tree.
    """
    sizes = {
        "num_deleted": "0",
        "num_feature": str(width),
        "num_nodes": "1",
        "size_leaf_vector": "1",
    }
    trees = [_ZERO_LEAF | {"tree_param": sizes}] if forest["trees"] else []
    zeroed = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(len(trees) + 1)),
        "tree_info": [0] * len(trees),
        "trees": trees,
    }
    learner = dump["learner"] | {"gradient_booster": {"name": "gbtree", "model": zeroed}}
    learner |= {"feature_names": [], "feature_types": []}
    text = json.dumps(dump | {"learner": learner}, default=np.ndarray.tolist)
    return np.array(_margin_of_zero_row(xgboost, text, width), dtype=np.float64).ravel()


# The cache helps because many models of a run differ only in their trees.
@lru_cache(maxsize=256)
def _margin_of_zero_row(xgboost: Any, text: str, width: int) -> Any:
    bare = xgboost.Booster({"nthread": 1}, model_file=bytearray(text, "utf-8"))
    return bare.inplace_predict(np.zeros((1, width)), predict_type="margin").tolist()


def _labels(stored: dict[str, Any]) -> tuple[Any, ...]:
    """Decode a column's pandas categories: numbers, or strings as UTF-8 bytes and offsets."""
    values = np.asarray(stored["values"]).tolist()
    if "offsets" not in stored:
        return tuple(values)
    text = bytes(octet & 0xFF for octet in values)
    return tuple(text[a:b].decode(errors="surrogateescape") for a, b in pairwise(stored["offsets"]))


def _legible(labels: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return the labels, or none at all if some were stored as broken UTF-8."""
    return () if re.search("[\udc80-\udcff]", "".join(map(str, labels))) else labels


def _training_codes(column: Any, labels: tuple[Any, ...]) -> Floats:
    """Return the code that the training set had for each of the column's labels."""
    code_of = {label: code for code, label in reversed(list(enumerate(labels)))}
    table = np.array([*(code_of.get(label, -1) for label in _as_stored(column)), np.nan])
    codes: Floats = table[column.cat.codes.to_numpy()]
    for label in column[codes < 0]:
        raise UsageError(
            f"XGBoost refuses the category {label!r} in the column {column.name!r}, since it is "
            "not in the training set. Drop those rows, or make the value missing."
        )
    return codes


def _as_stored(column: Any) -> tuple[Any, ...]:
    """Return the column's labels as XGBoost stores them. 3.2 garbles those beyond ASCII."""
    labels = tuple(column.cat.categories)
    if all(str(label).isascii() for label in labels):
        return labels
    xgboost = _xgboost()
    rows = xgboost.DMatrix(
        column.to_frame("labels"), np.zeros(len(column)), enable_categorical=True
    )
    dump = _dump(xgboost.train({"nthread": 1}, rows, 1))
    return _labels(_sections(dump)[2]["cats"]["enc"][0])


def _codes_in_splits(trees: tuple[Tree, ...], types: list[str]) -> dict[int, int]:
    """Return, for each categorical column, one more than the largest code in any split."""
    counts = {j: 1 for j, kind in enumerate(types) if kind == "c"}
    for tree in trees:
        for node, codes in tree.categories.items():
            j = int(tree.feature[node])
            counts[j] = max(counts.get(j, 1), max(codes, default=0) + 1)
    return counts


def _float32(values: Any) -> Floats:
    return np.array(values, dtype=np.float32).astype(np.float64)


# Loading a file

# A header of fixed size, and then the names of the objective and the booster with their lengths.
_LEGACY = re.compile(rb"binf|.{137}\0{7}[\w:-]+.\0{7}(gbtree|gblinear|dart)", re.DOTALL)
_PICKLED_VERSION = re.compile(rb"\x07version\[#L\0{7}\x03i(.)i(.)i(.)", re.DOTALL)
# These versions read each other's files alike, but for dart's weights and vector leaves.
_ALIKE = (3, 2), (3, 4)
_NODE_FIELDS = (
    "left_children", "right_children", "parents", "split_indices", "split_conditions",
    "default_left", "split_type", "sum_hessian", "loss_changes",
)  # fmt: skip


def _load(path: Path, contents: bytes) -> tuple[Any, list[str]]:
    """Load a Booster, or the scikit-learn wrapper if one saved the file."""
    # UBJSON gives each key's length first.
    dump = ubjson.loads(contents) if contents.startswith(b"{L") else json.loads(contents)
    learner, booster, forest = _sections(dump)
    attributes = learner["attributes"]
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


def _wrapper(raw: bytearray, options: _Json) -> Any:
    """Load the scikit-learn wrapper. A ranker loads as a regressor: both predict a margin."""
    kind = str(options.get("_estimator_type") or options.get("type")).lower()
    model = _xgboost().XGBClassifier() if "classifier" in kind else _xgboost().XGBRegressor()
    model.load_model(raw)
    if options.get("missing") is not None:
        model.missing = float(options["missing"])
    return model


def _check_version(path: Path, version: list[int], *, is_plain: bool) -> None:
    """Refuse a file from a newer XGBoost, which the installed one may silently misread.

    XGBoost takes a default for what it cannot parse. For example, 2.1 reads any intercept of 3.1 as
    0.5.
    """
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
    """Infer the number of trees per round and output, which files before 1.6 leave out."""
    if any(forest["tree_info"]):
        return len(list(takewhile(lambda output: output == 0, forest["tree_info"])))
    if {"best_ntree_limit", "best_iteration"} <= attributes.keys():
        return int(attributes["best_ntree_limit"]) // (int(attributes["best_iteration"]) + 1)
    return int(options.get("num_parallel_tree") or 1)


def _stopping_notes(path: Path, booster: Any, is_wrapper: bool) -> list[str]:
    """Tell the user which rounds are explained, if the model stopped early."""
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
    """Raise ValueError if the counts, ids or outputs of the trees contradict each other."""
    features, trees = int(sizes["num_feature"]), forest["trees"]
    outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    check_sizes(features, outputs)
    weights = booster.get("weight_drop") or forest.get("weight_drop") or trees
    ends = forest.get("iteration_indptr", [0, len(trees)])
    counts = int(forest["gbtree_model_param"]["num_trees"]), len(forest["tree_info"]), len(weights)
    if {*counts, ends[-1]} != {len(trees)} or ends[0] != 0 or ends != sorted(ends):
        raise ValueError(f"it holds {len(trees):,} trees, and counts them otherwise")
    for at, (tree, output) in enumerate(zip(trees, forest["tree_info"], strict=True)):
        if tree["id"] != at:
            raise ValueError(f"tree {at} has the id {tree['id']}")
        check_indices(at, "output", [output, output + _leaf_width(tree) - 1], outputs)
        _check_tree(at, tree, features)


def _check_tree(at: int, tree: _Json, features: int) -> None:
    """Check the arrays of one tree, including those that only XGBoost itself follows."""
    nodes = int(tree["tree_param"]["num_nodes"])
    for field in _NODE_FIELDS:
        if field in tree and len(tree[field]) != nodes:
            raise ValueError(f"tree {at} has {nodes:,} nodes and {len(tree[field]):,} {field}")
    _, left, right, _ = _links([tree], features)
    parents = np.array(tree["parents"])
    check_indices(at, "node", parents[1:], nodes)
    splits = np.flatnonzero(left != -1)
    children = np.append(left[splits], right[splits])
    if (parents[children] != np.tile(splits, 2)).any():
        raise ValueError(f"the parents and the children of tree {at} disagree")
    if "leaf_weights" in tree:
        rows = len(tree["leaf_weights"]) // _leaf_width(tree)
        check_indices(at, "leaf", right[left == -1], rows)
    starts, sizes = (np.array(tree.get(f"categories_{key}", ())) for key in ("segments", "sizes"))
    codes = tree.get("categories", ())
    check_indices(at, "node", tree.get("categories_nodes", ()), nodes)
    check_indices(at, "category", np.append(starts, starts + sizes), len(codes) + 1)
    # XGBoost allocates a bit for each code, and allows those that float32 holds.
    check_indices(at, "category code", codes, 2**24)


# Writing a model

_FLOAT32 = np.finfo(np.float32)


def _write(ensemble: Ensemble, model_class: str) -> Construction:
    if (ensemble.scale > _FLOAT32.max).any() or any(
        tree.cover.min() < _FLOAT32.tiny or tree.cover[0] > _FLOAT32.max for tree in ensemble.trees
    ):
        raise UsageError("XGBoost holds leaves and covers as float32, and these are out of range.")
    # Older versions have one intercept for all outputs, so the rest goes into the first trees.
    outputs, intercept = ensemble.n_outputs, ensemble.base[0] * (ensemble.n_outputs == 1)
    # Batch prediction takes the right child to be the node after the left one.
    trees = [breadth_first(tree) for tree in in_rounds(ensemble, ensemble.base - intercept)]
    dumps, depths = zip(
        *(_write_tree(t, at, ensemble.n_features) for at, t in enumerate(trees)), strict=True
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


def _write_tree(tree: Tree, index: int, n_features: int) -> tuple[dict[str, Any], int]:
    """Return the tree's dump and its depth."""
    inner, known = tree.feature != LEAF, node_statistics(tree)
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


# Fitting a model

_ONE_TREE_FITS = {
    "xgboost.Booster": """\
import xgboost
options = {{"max_depth": {depth}, "eta": 1, "lambda": 0, "base_score": {base}}}
options |= {{"tree_method": "exact", "nthread": 1}}
return xgboost.train(options, xgboost.DMatrix(X_train, y_train), 1)""",
    "xgboost.XGBRegressor": """\
import xgboost
options = {{"max_depth": {depth}, "learning_rate": 1, "reg_lambda": 0, "base_score": {base}}}
model = xgboost.XGBRegressor(n_estimators=1, tree_method="exact", n_jobs=1, **options)
return model.fit(X_train, y_train)""",
}


def fit_xgboost(name: str, X: Any, y: Any, options: Any, **given: Any) -> Any:
    import xgboost

    options, reading = {"n_jobs": 1, "verbosity": 0, **options}, {}
    if "categorical" in given:
        types = ["c" if j in given["categorical"] else "q" for j in range(X.shape[1])]
        reading = {"enable_categorical": True, "feature_types": types}
    validation = [(X, given["validation"])] if "validation" in given else []
    if name != "Booster":
        model = getattr(xgboost, name)(**options, **reading)
        more = {"sample_weight": given.get("weights"), "xgb_model": given.get("start")}
        return model.fit(X, y, eval_set=validation or None, verbose=False, **more)
    rounds, patience = options.pop("n_estimators"), options.pop("early_stopping_rounds", None)
    return xgboost.train(
        options,
        xgboost.DMatrix(X, y, weight=given.get("weights"), **reading),
        rounds,
        evals=[(xgboost.DMatrix(*pair, **reading), "validation") for pair in validation],
        early_stopping_rounds=patience,
        verbose_eval=False,
        xgb_model=given.get("start"),
    )


class XGBoost(Library):
    """XGBoost's `Booster` and its scikit-learn wrappers."""

    name = "xgboost"
    classes = kinds.classes_of(name)
    writable = ("xgboost.Booster", "xgboost.XGBRegressor")
    # Rankers and the generic estimator predict a margin, as the regressor does.
    aliases = {"xgboost.XGBModel": "xgboost.XGBRegressor"}
    file_format = "an XGBoost model (JSON or UBJ)"
    margin_options = {"output_margin": True}
    offset_replaces_intercept = True
    fit_function = staticmethod(fit_xgboost)
    one_tree_fits = _ONE_TREE_FITS
    fit_options = """
        base_score booster colsample_bytree early_stopping_rounds gamma grow_policy learning_rate
        max_bin max_cat_to_onehot max_delta_step max_depth max_leaves min_child_weight missing
        monotone_constraints multi_strategy n_estimators normalize_type num_class
        num_parallel_tree objective quantile_alpha rate_drop reg_alpha reg_lambda scale_pos_weight
        subsample tree_method"""

    read_trees = staticmethod(_read)
    write = staticmethod(_write)
    load = staticmethod(_load)
    stored_name = staticmethod(_stored_name)

    def derived_methods(self, classifier: object) -> set[str]:
        return {"predict_proba"}

    def is_fitted(self, model: Any) -> bool:
        if not hasattr(model, "num_features"):
            return super().is_fitted(model)
        with suppress(ValueError):
            return bool(model.num_features() > 0)
        return False

    def reweighting(self, model: Any, trees: Ensemble | None) -> list[str]:
        booster = model.get_booster() if _is_wrapper(model) else model
        learner = json.loads(booster.save_config())["learner"]
        objective, training = learner["objective"], learner["gradient_booster"]
        is_counted = objective["name"] in _UNIT_HESSIAN
        positive = float(objective.get("reg_loss_param", {}).get("scale_pos_weight", 1))
        share = float(training.get("tree_train_param", {}).get("subsample", 1))
        # A saved model forgets its subsample, but its trees then count different numbers of rows.
        roots = np.array([t.cover[0] for t in trees.trees if len(t.cover) > 1] if trees else [])
        reasons = {
            CLASS_WEIGHTS.format("scale_pos_weight"): positive != 1,
            SAMPLE_WEIGHTS: is_counted and positive == 1 and has_fractional_covers(trees),
            SUBSAMPLING: share < 1 or (is_counted and not np.allclose(roots, roots[:1])),
            "the hessians (of the loss), by which XGBoost weights the rows": not is_counted,
        }
        return [reason for reason, applies in reasons.items() if applies]

    def columns(self, model: Any, given: GivenRows) -> tuple[Any, int | None]:
        if _is_wrapper(model):
            return super().columns(model, given)
        return model.feature_names, model.num_features()

    def takes_labels(self, model: Any, categories: tuple[Any, ...], n_categorical: int) -> bool:
        return categories != tuple(range(len(categories)))

    def native_rows(self, model: Any, rows: Any, given: GivenRows) -> Any:
        return rows if _is_wrapper(model) else _xgboost().DMatrix(rows, enable_categorical=True)

    def capabilities(self, model_class: str) -> set[str]:
        # "inf" is absent, since a DMatrix, the only route to SHAP values, refuses infinity.
        return {"nan", "sparse", "multi_output", "fractional_covers"}

    def fit_source(
        self, name: str, options: dict[str, Any], width: int, categorical: list[int], weighted: bool
    ) -> list[str]:
        options = {"n_jobs": 1, "verbosity": 0, **options}
        types = ["c" if j in categorical else "q" for j in range(width)]
        reading = {"enable_categorical": True, "feature_types": types} if categorical else {}
        if name != "Booster":
            return estimator_source("xgboost", name, options | reading, weighted)
        arguments = (f"{key}={value!r}" for key, value in reading.items())
        return booster_source("xgboost", "DMatrix", options, weighted, *arguments)

    def recognises(self, path: Path, contents: bytes) -> bool:
        if _LEGACY.match(contents):
            raise UsageError(
                f"{path} is in XGBoost's legacy binary format, which XGBoost 3.1 dropped. Load it "
                "with an XGBoost up to 3.0, and call save_model with a name that ends in .json."
            )
        return b"gradient_booster" in contents

    def check_pickled(self, path: Path, contents: bytes) -> None:
        # A pickled booster is UBJSON inside the pickle.
        for found in _PICKLED_VERSION.finditer(contents):
            _check_version(path, list(map(ord, found.groups())), is_plain=False)

    def set_missing(self, model: Any, marker: float) -> bool:
        if _is_wrapper(model):
            model.missing = marker
        return _is_wrapper(model)

    def may_have_lost_missing(self, model: Any, path: Path) -> bool:
        # Only a wrapper's pickle, skops file or file of version 1 keeps `missing=`.
        if not _is_wrapper(model):
            return True
        if model.missing is not None and not np.isnan(model.missing):
            return False
        if not path.is_file():
            return True
        with path.open("rb") as file:
            return b"{" in file.read(4)  # JSON and UBJ start so, perhaps after a byte-order mark.

    def first_rounds(self, model: Any, rounds: int) -> Any:
        booster = model.get_booster() if _is_wrapper(model) else model
        check_rounds(rounds, booster.num_boosted_rounds())
        first = booster[:rounds]
        first.set_attr(best_iteration=None, best_score=None)
        if model is booster:
            return first
        model.load_model(first.save_raw("ubj"))
        return model


def _is_wrapper(model: Any) -> bool:
    return hasattr(model, "get_booster")


LIBRARY = XGBoost()
