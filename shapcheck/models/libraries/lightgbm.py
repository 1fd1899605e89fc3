"""LightGBM: reading, loading, writing and fitting its models.

One parser reads the text format, both from `model_to_string()` and from files of version 2.0 on.
The JSON dump is no substitute, since it turns an infinite threshold into 1e300. A file is parsed
here before LightGBM sees it, since LightGBM follows the indices in a file without checking them.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UnreadableModel, UsageError
from shapcheck.contract.extensions import require
from shapcheck.models.formats import (
    Construction,
    bitset_members,
    check_links,
    check_rounds,
    check_sizes,
    check_whole_covers,
    damaged,
    in_rounds,
    node_statistics,
    thresholds_by_feature,
)
from shapcheck.models.function import GivenRows
from shapcheck.models.library import SUBSAMPLING, Library, booster_source, estimator_source
from shapcheck.models.trees import Trees, tree_model
from shapcheck.tables.containers import (
    category_codes,
    category_columns,
    is_frame,
    is_sparse,
    numbers,
)
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree

_Fields = dict[str, str]
# LightGBM treats any value of at most this size as zero.
_ZERO = float(np.float32(1e-35))
# A decision type is the sum of two flags and a missing type.
_CATEGORICAL, _DEFAULT_LEFT, _MISSING_ZERO, _MISSING_NAN = 1, 2, 4, 8
# Old versions write no "end of trees", and go straight on to the importances.
_END = re.compile(r"^(end of trees|feature[ _]importances:)$", re.MULTILINE)

# Parsing the text format


def _sections(text: str) -> tuple[_Fields, list[_Fields]]:
    """Split the text before "end of trees" into the fields of the header and of each tree."""
    header, *blocks = (
        dict(line.partition("=")[::2] for line in block.split("\n"))
        for block in text.split("\nTree=")
    )
    return header, blocks


def _read_tree(at: int, block: _Fields, n_features: int, outputs: int, divisor: int = 1) -> Tree:
    """Parse and check one tree. Its splits come first, in LightGBM's order, and then its leaves."""
    splits = int(block["num_leaves"]) - 1

    def field(key: str, count: int) -> list[str]:
        found = block[key].split() if count else []
        if len(found) != count:
            raise ValueError(f"tree {at} needs {count:,} of {key}, and has {len(found):,}")
        return found

    def by_node(key: str, dtype: type, at_leaves: Any) -> Any:
        filled: Any = np.empty(2 * splits + 1, dtype=dtype)
        filled[:splits], filled[splits:] = field(key, splits), at_leaves
        return filled

    # This comes first, so that a wrong num_leaves is found before it sizes any array.
    leaves = field("leaf_value", splits + 1)
    value = np.zeros((2 * splits + 1, 1))
    value[splits:, 0] = leaves
    feature = by_node("split_feature", np.int64, LEAF)
    stored = np.array([field("left_child", splits), field("right_child", splits)], dtype=np.int64)
    # A negative child is a leaf.
    left, right = children = np.full((2, len(feature)), LEAF)
    children[:, :splits] = np.where(stored < 0, splits + ~stored, stored)
    check_links(feature, left, right, n_features)
    if splits and stored.max() >= splits:
        raise damaged(f"has a child that is not among its {splits:,} splits")
    threshold = by_node("threshold", np.float64, 0)
    kind = by_node("decision_type", np.int64, 0)
    counts = field("leaf_count", splits + 1) if splits else 1
    numeric = kind & _CATEGORICAL == 0
    has_default = kind & (_MISSING_ZERO | _MISSING_NAN) != 0
    zero_missing = numeric & (kind & _MISSING_ZERO != 0)
    # At a categorical split, the threshold is the index of a set of categories.
    sets = []
    if n_sets := int(block.get("num_cat", 0)):
        bounds = list(map(int, field("cat_boundaries", n_sets + 1)))
        words = field("cat_threshold", bounds[-1])
        if min(bounds) < 0 or max(bounds) > len(words):
            raise damaged("has a set of categories beyond those that it stores")
        sets = [frozenset(bitset_members(words[a:b]).tolist()) for a, b in pairwise(bounds)]
    if not all(0 <= index < len(sets) for index in threshold[~numeric].tolist()):
        raise damaged("splits on a set of categories that it does not hold")
    return Tree(
        feature=feature,
        threshold=threshold,
        left=left,
        right=right,
        cover=by_node("internal_count", np.int64, counts).astype(np.float64),
        value=value / divisor,
        # With no missing type, NaN is compared as zero. At a categorical split it goes right.
        nan_left=numeric & np.where(has_default, kind & _DEFAULT_LEFT != 0, threshold >= 0),
        output=at % outputs,
        zero_missing=zero_missing if zero_missing.any() else None,
        categories={node: sets[int(threshold[node])] for node in np.flatnonzero(~numeric).tolist()},
    )


# Reading a model


def _read(model: Any, model_class: str) -> Trees:
    wrapped = model_class != "lightgbm.Booster"
    if wrapped and model.get_params().get("pred_early_stop"):
        raise UnreadableModel(
            "With pred_early_stop, each row uses its own number of trees. "
            "Call model.set_params(pred_early_stop=False), or pass model.booster_."
        )
    booster = model.booster_ if wrapped else model
    # Like `predict`, the dump stops at the best iteration.
    text = booster.model_to_string().partition("\nend of trees\n")[0]
    header, blocks = _sections(text)
    if any(block.get("is_linear") == "1" for block in blocks):
        raise UnreadableModel(
            "This model has linear trees (linear_tree=True), whose leaves are not constant. "
            "shapcheck has no exact values for them."
        )
    outputs = int(header["num_tree_per_iteration"])
    # A random forest predicts the mean of its trees, although its raw score is their sum.
    divisor = max(len(blocks) // outputs, 1) if "average_output" in header else 1
    names = tuple(header["feature_names"].split(" "))
    trees = tuple(
        _read_tree(at, block, len(names), outputs, divisor) for at, block in enumerate(blocks)
    )
    codes = _training_codes(header["feature_infos"])
    labels = booster.pandas_categorical
    zeroed = {
        j for t in trees if t.zero_missing is not None for j in t.feature[t.zero_missing].tolist()
    }

    def encode(rows: Any) -> Floats:
        X = numbers(_as_cast(rows, wrapped), _recoded(rows, labels))
        tiny = np.abs(X) <= _ZERO
        if is_sparse(rows):  # A stored entry is compared as it is, unless zero means missing.
            tiny &= np.isin(np.arange(len(names)), list(zeroed))
        X[tiny] = 0
        X[:, list(codes)] = np.trunc(X[:, list(codes)])
        return X

    return tree_model(
        model,
        Ensemble(trees, len(names), np.zeros(outputs)),
        lambda rows: model.predict(rows, raw_score=True) / divisor,
        model_class=model_class,
        encode=encode,
        output="margin",
        feature_names=_given_names(names),
        stored_name=_stored_name,
        # The labels are stored without their columns, which are known only if the counts agree.
        categories=(
            dict(zip(codes, map(tuple, labels), strict=True))
            if labels and len(labels) == len(codes)
            else codes
        ),
    )


def _stored_name(column: Any) -> str:
    """LightGBM stores a blank in a name as an underscore."""
    return str(column).replace(" ", "_")


def _given_names(names: Sequence[str]) -> Sequence[str] | None:
    """Return the names of the features, or None if LightGBM has made them up."""
    return None if list(names) == [f"Column_{j}" for j in range(len(names))] else names


def _training_codes(infos: str) -> dict[int, tuple[int, ...]]:
    """Return the training codes of each categorical column.

    The header describes a column as "[min:max]", as "none", or by its categories with colons
    between them.
    """
    return {
        j: tuple(sorted(code for code in map(int, info.split(":")) if code >= 0))
        for j, info in enumerate(infos.split(" "))
        if info != "none" and not info.startswith("[")
    }


def _as_cast(rows: Any, wrapped: bool) -> Any:
    """Cast rows as LightGBM does: an array to float32, unless it is float64.

    The scikit-learn wrapper first widens an array of objects to float64.
    """
    if is_frame(rows) or rows.dtype == np.float64 or (wrapped and rows.dtype == object):
        return rows
    return rows.astype(np.float32)


def _recoded(rows: Any, labels: list[list[Any]] | None) -> dict[int, Floats]:
    """Return, for each column of dtype category, the training codes of its labels."""
    columns = category_columns(rows)
    if labels is not None and is_frame(rows) and len(columns) != len(labels):
        raise UsageError(
            f"LightGBM refuses these rows: they have {len(columns)} columns of dtype 'category', "
            f"and the training set had {len(labels)}. Give each column its dtype from training."
        )
    return {
        j: category_codes(rows.iloc[:, j], labels[at] if labels else None)
        for at, j in enumerate(columns)
    }


# Loading a file


def _load(path: Path, contents: bytes) -> tuple[Any, list[str]]:
    text = contents.decode("utf-8-sig").replace("\r\n", "\n").strip() + "\n"
    end = _END.search(text)
    forest, rest = (text[: end.start()], text[end.start() :]) if end else (text, "")
    header, trees = _sections(forest)
    sizes = header.get("tree_sizes", "").split()
    # With no end line, only the count in the header shows that no tree is lost.
    has_every_tree = len(sizes) == len(trees) if sizes else end is not None
    if not has_every_tree or ("\nparameters:\n" in rest and "\nend of parameters\n" not in rest):
        raise UsageError(f"{path} is cut short, or has lost a tree. Save or copy it again.")
    features = int(header["max_feature_idx"]) + 1
    outputs = int(header.get("num_tree_per_iteration", header["num_class"]))
    check_sizes(features, outputs)
    if len(trees) % outputs or int(header["num_class"]) != outputs:
        raise ValueError(f"its {len(trees):,} trees do not fit its number of classes")
    for at, tree in enumerate(trees):
        _read_tree(at, tree, features, outputs)  # This refuses a damaged tree.
    # With these byte counts, LightGBM aborts the process on a file whose line ends have changed.
    forest = re.sub(r"(?m)^tree_sizes=.*\n", "", forest, count=1)
    return _booster(forest + "\nend of trees\n" + rest.removeprefix("end of trees\n")), []


def _booster(text: str) -> Any:
    return require("lightgbm", "Loading a LightGBM model").Booster(model_str=text)


# Writing a model


def _write(ensemble: Ensemble, model_class: str) -> Construction:
    check_whole_covers(ensemble, model_class, limit=2**31 - 1)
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
    blocks = [
        _lines(header),
        *(_lines({"Tree": at} | _write_tree(t)) for at, t in enumerate(trees)),
    ]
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


def _write_tree(tree: Tree) -> dict[str, object]:
    inner, known = tree.feature != LEAF, node_statistics(tree)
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
    """Write a range of training values that would allow these thresholds."""
    finite = [0.0, *filter(np.isfinite, thresholds)]
    return f"[{min(finite) - 1}:{max(finite) + 1}]"


def _lines(fields: dict[str, object]) -> str:
    return "".join(f"{name}={value}\n" for name, value in fields.items())


# Fitting a model

_ONE_TREE_OPTIONS = """\
options = {{"learning_rate": 1, "min_child_samples": 1, "min_data_in_bin": 1}}
options |= {{"boost_from_average": False, "enable_bundle": False, "n_jobs": 1, "verbose": -1}}"""
_ONE_TREE_FITS = {
    "lightgbm.Booster": f"""\
import lightgbm
{_ONE_TREE_OPTIONS}
return lightgbm.train(options, lightgbm.Dataset(X_train, y_train), 1)""",
    "lightgbm.LGBMRegressor": f"""\
import lightgbm
{_ONE_TREE_OPTIONS}
return lightgbm.LGBMRegressor(n_estimators=1, **options).fit(X_train, y_train)""",
}


def fit_lightgbm(name: str, X: Any, y: Any, options: Any, **given: Any) -> Any:
    import lightgbm

    options = {"n_jobs": 1, "verbose": -1, "force_col_wise": True, **options}
    columns = {"categorical_feature": given.get("categorical", "auto")}
    validation = [(X, given["validation"])] if "validation" in given else []
    if name != "Booster":
        model = getattr(lightgbm, name)(**options)
        more = {"sample_weight": given.get("weights"), "init_model": given.get("start")}
        return model.fit(X, y, eval_set=validation or None, **columns, **more)
    rounds, keep = options.pop("n_estimators"), options.pop("keep_training_booster", False)
    rows = lightgbm.Dataset(X, y, weight=given.get("weights"), **columns)
    valid = [lightgbm.Dataset(*pair, reference=rows) for pair in validation]
    more = {"keep_training_booster": keep, "init_model": given.get("start")}
    return lightgbm.train(options, rows, rounds, valid, **more)


class LightGBM(Library):
    """LightGBM's `Booster` and its scikit-learn wrappers."""

    name = "lightgbm"
    classes = kinds.classes_of(name)
    writable = ("lightgbm.Booster", "lightgbm.LGBMRegressor")
    # Rankers and the generic estimator predict a margin, as the regressor does.
    aliases = {"lightgbm.LGBMModel": "lightgbm.LGBMRegressor"}
    file_format = "a LightGBM model (text)"
    margin_options = {"raw_score": True}
    fit_function = staticmethod(fit_lightgbm)
    one_tree_fits = _ONE_TREE_FITS
    fit_options = """
        boost_from_average boosting_type cat_smooth class_weight colsample_bytree
        data_sample_strategy drop_rate early_stopping_rounds extra_trees keep_training_booster
        learning_rate linear_tree max_cat_to_onehot max_delta_step max_depth min_child_samples
        min_data_per_group min_split_gain monotone_constraints n_estimators num_class num_leaves
        objective path_smooth reg_alpha reg_lambda reg_sqrt scale_pos_weight sigmoid skip_drop
        subsample subsample_freq use_missing zero_as_missing"""

    read_trees = staticmethod(_read)
    write = staticmethod(_write)
    load = staticmethod(_load)
    stored_name = staticmethod(_stored_name)

    def unwrapped(self, model: Any, given: GivenRows) -> Any:
        """A `CVBooster` stands for the list of its folds."""
        if "CVBooster" not in (each.__name__ for each in type(model).__mro__):
            return model
        if overrides := self.overrides(model):
            raise UnreadableModel(
                f"This {type(model).__name__} has its own `{min(overrides)}`, so its output may "
                "differ from the mean of its folds. Pass model.boosters for that mean, or "
                "model.predict."
            )
        return list(model.boosters)

    def derived_methods(self, classifier: object) -> set[str]:
        return set()  # `predict` gets the margin from `predict_proba`, so neither may be replaced.

    def reweighting(self, model: Any, trees: Ensemble | None) -> list[str]:
        # LightGBM's covers are counts, whatever the weights are.
        options = dict(re.findall(r"(?m)^\[(\w+): (.*)\]$", _first_round(model)))
        shares = (float(options.get(f"{side}bagging_fraction", 1)) for side in ("", "pos_", "neg_"))
        is_bagged = options.get("bagging_freq", "0") != "0" and min(shares) < 1
        is_goss = "goss" in (options.get("boosting"), options.get("data_sample_strategy"))
        return [SUBSAMPLING] if is_bagged or is_goss else []

    def describe_output(self, model: Any, *, is_raw: bool) -> str:
        is_margin = is_raw and self.tree_class(model)
        if not (is_margin and re.search(r"(?m)^objective=.* sqrt\b", _first_round(model))):
            return ""
        return (
            "The model was fitted with reg_sqrt=True, so that output is the square root of the "
            "prediction, which is sum × |sum|."
        )

    def columns(self, model: Any, given: GivenRows) -> tuple[Any, int | None]:
        names = _booster_of(model).feature_name()
        return _given_names(names), len(names)

    def takes_labels(self, model: Any, categories: tuple[Any, ...], n_categorical: int) -> bool:
        return len(self.unplaced_labels(model)) == n_categorical

    def unplaced_labels(self, model: Any) -> list[list[Any]]:
        return list(_booster_of(model).pandas_categorical or [])

    def native_rows(self, model: Any, rows: Any, given: GivenRows) -> Any:
        return rows

    def capabilities(self, model_class: str) -> set[str]:
        several = {"multi_output"} if model_class == "lightgbm.Booster" else set()
        return {"nan", "inf", "sparse", *several}

    def fit_source(
        self, name: str, options: dict[str, Any], width: int, categorical: list[int], weighted: bool
    ) -> list[str]:
        options = {"n_jobs": 1, "verbose": -1, "force_col_wise": True, **options}
        columns = [f"categorical_feature={categorical}"] if categorical else []
        if name == "Booster":
            return booster_source("lightgbm", "Dataset", options, weighted, *columns)
        return estimator_source("lightgbm", name, options, weighted, *columns)

    def recognises(self, path: Path, contents: bytes) -> bool:
        return b"\nmax_feature_idx=" in contents

    def first_rounds(self, model: Any, rounds: int) -> Any:
        booster = _booster_of(model)
        check_rounds(rounds, booster.current_iteration())
        return _booster(booster.model_to_string(num_iteration=rounds))


def _first_round(model: Any) -> str:
    """The model's text with few trees, for its header and its parameters."""
    return str(_booster_of(model).model_to_string(num_iteration=1))


def _booster_of(model: Any) -> Any:
    return getattr(model, "booster_", model)


LIBRARY = LightGBM()
