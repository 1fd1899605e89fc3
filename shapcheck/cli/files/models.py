"""The command recognises a model's file by its contents.

File:
    XGBoost JSON or UBJ: Files load from version 1.0 on. The legacy binary format is refused.
    LightGBM text, CatBoost cbm or JSON: A file that is cut short is refused.
    ONNX: It needs `--background`, and its weights must be in the same file.
    skops: It can hold pipelines, searches and other estimators, and only the types that these need
        are trusted. Your own classes and functions, SciPy's distributions and the search trees of
        nearest neighbours need a pickle.
    Pickle or joblib: It can run any code, so it loads only with `--allow-pickle`.

An XGBoost file does not hold everything that its predictions depend on.

XGBoost case:
    Early stopping: A wrapper's file is explained up to its best iteration, and a `Booster`'s file
        in full. The report says which, and `--rounds` overrules it.
    `missing=`: Only a wrapper's file of version 1 holds the marker, so pass `--missing`. Stored
        values that are right with the rows' smallest or largest number as the marker get COULD NOT
        JUDGE. `--write-exact` writes nothing if a likely marker moves the values: a number such as
        -999, a column's only negative number, or a repeated one far from the rest. Other markers,
        such as 0, cannot be detected.
    A newer minor version than the installed one: The file is refused, because XGBoost can misread
        it silently. Only 3.2 to 3.4 take each other's files, unless they have dart weights or
        vector leaves. The version inside a compressed pickle is not checked.

Implementation:

A library's own format is loaded by that library's entry in the registry. The two formats for any
Python object are loaded here: skops, and pickles. Only a pickle can run code, so it needs consent.

A damaged file can crash or hang its library. So every file is first loaded in a worker, where the
model's trees are also read and made to predict.
"""

import contextlib
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from shapcheck.contract.errors import DamagedModel, UnreadableModel, UsageError
from shapcheck.contract.extensions import require
from shapcheck.contract.files import read_bytes
from shapcheck.models import registry
from shapcheck.models.formats import check_ensemble
from shapcheck.runners.worker import read_in_worker

# A loader returns the model, and notes on how it was read.
_Loader = Callable[[Path, bytes], tuple[Any, list[str]]]

_MAX_MEGABYTES = 1024
_PICKLE_SUFFIXES = {".pkl", ".pickle", ".joblib", ".sav", ".gz", ".z", ".bz2", ".xz", ".lzma"}
# What models need beyond the types that skops trusts by itself, in the versions we support. SciPy's
# distributions are left out, since they run stored text as they load, and so are the search trees
# of nearest neighbours, whose indices are followed without a check.
_TRUSTED_TYPES = re.compile(
    r"collections\.(OrderedDict|defaultdict)|functools\.partial|numpy\.dtype"
    r"|xgboost\.(core\.Booster|sklearn\.XGB\w+)|lightgbm\.(basic\.Booster|sklearn\.LGBM\w+)"
    r"|catboost\.core\.CatBoost(Classifier|Regressor|Ranker)?"
    r"|sklearn\.(tree\._tree\.Tree|utils\.validation\.check_array|_loss\.(loss|link|_loss)\.[A-Z]\w+"
    r"|ensemble\._hist_gradient_boosting\.(predictor\.TreePredictor|binning\._BinMapper))"
    r"|sklearn\.compose\._column_transformer\._RemainderColsList"
    r"|(sklearn\._loss\.)?_loss\.(Cy|__pyx_unpickle_Cy)\w+"
    # The steps of pipelines.
    r"|sklearn\.compose\._column_transformer\.make_column_selector|numpy\.number|builtins\.object"
    r"|sklearn\.feature_selection\._(univariate_selection|mutual_info)\."
    r"(chi2|(f|r|mutual_info)_(classif|regression))"
    r"|scipy\.interpolate\._bsplines\._?BSpline|scipy\._lib\.array_api_compat\.numpy\._aliases\.asarray"
    # Other estimators.
    r"|sklearn\.(calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)"
    r"|neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer|utils\._bunch\.Bunch"
    r"|gaussian_process\.kernels\.[A-Z]\w+)"
    # What a search keeps of its own settings.
    r"|sklearn\.(model_selection\._split\.\w*(KFold|Split|Out)"
    r"|metrics\.(_scorer\._(Passthrough|Curve)?Scorer|_(ranking|classification|regression)\.[a-z]\w*"
    r"_(score|loss|error|deviance))|utils\._metadata_requests\.(Method)?MetadataRequest)"
)


def load_model(
    path: Path, *, allow_pickle: bool = False, rounds: int | None = None
) -> tuple[Any, list[str]]:
    """Return the model, cut to its first `rounds`, and notes on how it was read."""
    contents = read_bytes(path, "model", _MAX_MEGABYTES)
    name, module, load = _format_of(path, contents)
    if load is _load_pickle and not allow_pickle:
        raise UsageError(
            f"{path} is a pickle, which can run any code as it loads. If you trust it, add "
            "--allow-pickle. Or save the model in its library's own format, or with skops."
        )
    require(module, f"Loading {name}")
    failure = f"Cannot load {path} as {name}"
    in_worker = partial(read_in_worker, library=module, size=len(contents), failure=failure)
    if load in (_load_pickle, _load_skops):
        # An object of any class may not survive the way back from the worker.
        in_worker(partial(_check_only, load, path, contents))
        model, notes = load(path, contents)
    else:
        model, notes = in_worker(partial(_load_and_check, load, path, contents))
    if rounds is None:
        return model, notes
    first = registry.library_of(model).first_rounds(model, rounds)
    return first, [f"Only rounds 1 to {rounds} are explained."]


def _format_of(path: Path, contents: bytes) -> tuple[str, str, _Loader]:
    """Return the name of the file's format, the module that it needs, and its loader."""
    if contents.startswith(b"PK"):
        return "a skops file", "skops.io", _load_skops
    if contents.startswith(b"\x80") or path.suffix.lower() in _PICKLE_SUFFIXES:
        return "a pickle", "joblib", _load_pickle
    if library := registry.library_of_file(path, contents):
        return library.file_format or f"a model of {library.name}", library.name, library.load
    known = ", ".join(filter(None, (each.file_format for each in registry.BUILT_IN.values())))
    raise UsageError(
        f"{path} is not a model file that shapcheck knows: {known}, skops, or a pickle. Save the "
        "model with save_model, since a dump cannot be loaded. A text file must be in UTF-8."
    )


def _load_pickle(path: Path, contents: bytes) -> tuple[Any, list[str]]:
    _check_pickled(path, contents)
    return require("joblib", "Loading a pickle").load(io.BytesIO(contents)), []


def _load_skops(path: Path, contents: bytes) -> tuple[Any, list[str]]:
    skops = require("skops.io", "Loading a skops file")
    needed = skops.get_untrusted_types(data=contents)
    if others := [name for name in needed if not _TRUSTED_TYPES.fullmatch(name)]:
        raise UsageError(
            f"{path} holds types that shapcheck does not trust, so it is not loaded: "
            f"{', '.join(map(repr, others))}. For a grid search, save only its "
            "best_estimator_. Or call shapcheck.audit from Python, or pass a pickle "
            "that you trust with --allow-pickle."
        )
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        for name in archive.namelist():
            _check_pickled(path, archive.read(name))
    return skops.loads(contents, trusted=needed), []


def _check_pickled(path: Path, contents: bytes) -> None:
    for library in registry.BUILT_IN.values():
        library.check_pickled(path, contents)


def _load_and_check(load: _Loader, path: Path, contents: bytes) -> tuple[Any, list[str]]:
    """Load the model, read its trees and let them predict. Damage can crash each of these steps."""
    model, notes = load(path, contents)
    for member in _tree_models(model, set()):
        try:
            trees = registry.read_trees(member)
        except DamagedModel:
            raise
        except UnreadableModel:
            continue  # With a background, this model is explained from its predictions.
        check_ensemble(trees.ensemble)
        # A model with labelled categories may refuse this row.
        with contextlib.suppress(UsageError):
            trees.predict(np.zeros((1, trees.width)))
    return model, notes


def _check_only(load: _Loader, path: Path, contents: bytes) -> None:
    _load_and_check(load, path, contents)


def _tree_models(part: Any, seen: set[int]) -> Iterator[Any]:
    """Yield the fitted tree models inside a pipeline or an ensemble, at any depth."""
    if id(part) in seen or isinstance(part, type | ModuleType | str | float | int):
        return
    seen.add(id(part))
    if registry.is_tree_model(part):
        # A wrapper also keeps the unfitted estimator that it was given.
        if registry.library_of(part).is_fitted(part):
            yield part
        return
    is_array = isinstance(part, np.ndarray) and part.dtype == object
    members = part if isinstance(part, dict) else getattr(part, "__dict__", {})
    for each in (
        part.flat if is_array else part if isinstance(part, list | tuple) else members.values()
    ):
        yield from _tree_models(each, seen)
