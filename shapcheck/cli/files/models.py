"""Loads a model from a file, which is known by its contents. Only a pickle can run code."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shapcheck.contract.errors import UsageError
from shapcheck.contract.extras import require

# The model, and what the user should know about how it was read.
Loaded = tuple[Any, list[str]]

_PICKLE_SUFFIXES = {".pkl", ".pickle", ".joblib", ".sav", ".gz", ".z", ".bz2", ".xz", ".lzma"}
_FORMATS = "XGBoost JSON or UBJ, LightGBM text, CatBoost cbm or JSON, skops, or a pickle"
# What tree models need beyond the types that skops trusts by itself, in the versions we support.
_TRUSTED = re.compile(
    r"collections\.(OrderedDict|defaultdict)|functools\.partial|numpy\.dtype"
    r"|xgboost\.(core\.Booster|sklearn\.XGB\w+)|lightgbm\.(basic\.Booster|sklearn\.LGBM\w+)"
    r"|catboost\.core\.CatBoost(Classifier|Regressor|Ranker)?"
    r"|sklearn\.(tree\._tree\.Tree|utils\.validation\.check_array|_loss\.(loss|link|_loss)\.[A-Z]\w+"
    r"|ensemble\._hist_gradient_boosting\.(predictor\.TreePredictor|binning\._BinMapper))"
    r"|sklearn\.compose\._column_transformer\._RemainderColsList"
    r"|(sklearn\._loss\.)?_loss\.(Cy|__pyx_unpickle_Cy)\w+"
)


def load_model(path: Path, *, allow_pickle: bool) -> Loaded:
    try:
        contents = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the model {path}: {error.strerror}.") from None
    kind, load = _loader(path, contents)
    if load is _pickle and not allow_pickle:
        raise UsageError(
            f"{path} is a pickle, which can run any code as it loads. If you trust it, add "
            "--allow-pickle. Or save the model in its library's own format, or with skops."
        )
    try:
        return load(path, contents)
    except UsageError:
        raise
    except Exception as error:
        reason = str(error).partition("Stack trace:")[0].strip()[:400]
        raise UsageError(
            f"Cannot load {path} as {kind}: {type(error).__name__}: {reason}"
        ) from None


def _loader(path: Path, contents: bytes) -> tuple[str, Callable[[Path, bytes], Loaded]]:
    if contents.startswith(b"PK"):
        return "a skops file", _skops
    if contents.startswith(b"\x80") or path.suffix.lower() in _PICKLE_SUFFIXES:
        return "a pickle", _pickle
    if contents.startswith(b"CBM1") or b'"features_info"' in contents:
        return "a CatBoost model", _catboost
    if b"gradient_booster" in contents:
        return "an XGBoost model", _xgboost
    if b"max_feature_idx=" in contents:
        return "a LightGBM model", _lightgbm
    raise UsageError(
        f"{path} is not a model file that shapcheck knows: {_FORMATS}. Save the model with "
        "save_model, since a dump cannot be loaded. A text file must be in UTF-8."
    )


def _pickle(path: Path, contents: bytes) -> Loaded:
    return require("joblib", "Loading a pickle").load(path), []


def _skops(path: Path, contents: bytes) -> Loaded:
    skops = require("skops.io", "Loading a skops file")
    needed = skops.get_untrusted_types(data=contents)
    if others := [name for name in needed if not _TRUSTED.fullmatch(name)]:
        raise UsageError(
            f"{path} holds types that no tree model needs, so it is not loaded: "
            f"{', '.join(others)}. Save the tree model alone, or call shapcheck.audit from Python."
        )
    return skops.loads(contents, trusted=needed), []


def _xgboost(path: Path, contents: bytes) -> Loaded:
    xgboost = require("xgboost", "Loading an XGBoost model")
    if not contents.startswith(b"{L"):  # Universal binary JSON gives each key's length first.
        contents = json.dumps(json.loads(contents), ensure_ascii=False).encode()
    model = booster = xgboost.Booster(model_file=bytearray(contents))
    rounds, best = booster.num_boosted_rounds(), booster.attr("best_iteration")
    if (wrapper := booster.attr("scikit_learn")) is not None:
        is_classifier = json.loads(wrapper).get("_estimator_type") == "classifier"
        model = xgboost.XGBClassifier() if is_classifier else xgboost.XGBRegressor()
        model.load_model(bytearray(contents))
    if best is None or int(best) + 1 >= rounds:
        return model, []
    if wrapper is not None:
        which = f"a scikit-learn wrapper, so the first {int(best) + 1} of its {rounds} rounds"
    else:
        which = f"a Booster, so all of its {rounds} rounds"
    return model, [
        f"{path} stopped early, with best_iteration {best}. It was saved by {which} are "
        "explained, as that object's predict uses them."
    ]


def _lightgbm(path: Path, contents: bytes) -> Loaded:
    text = path.read_text(encoding="utf-8-sig")
    if "end of trees" not in text:
        raise UsageError(f"{path} is cut short: it has no line 'end of trees'. Save it again.")
    # With these byte counts, LightGBM aborts the process on a file whose line ends have changed.
    text = re.sub(r"(?m)^tree_sizes=.*\n", "", text, count=1)
    return require("lightgbm", "Loading a LightGBM model").Booster(
        model_str=text.strip() + "\n"
    ), []


def _catboost(path: Path, contents: bytes) -> Loaded:
    catboost = require("catboost", "Loading a CatBoost model")
    form = "cbm" if contents.startswith(b"CBM1") else "json"
    has_classes = len(catboost.CatBoost().load_model(str(path), form).classes_) > 0
    model = catboost.CatBoostClassifier() if has_classes else catboost.CatBoostRegressor()
    model.load_model(str(path), form)
    return model, []
