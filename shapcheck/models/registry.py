"""Finds the `Library` of a model, of a model class or of a model file.

Code outside `shapcheck.models.libraries` asks here, and holds no knowledge of a library itself.
Another package adds a library through the entry point group `shapcheck.models`, under the name of
the package that defines its model classes.

Dispatch is lazy. Models are recognised by the names of their classes and files by their contents,
so a model library is imported only once one of its models or files shows up. An entry point is
loaded only for a model or class of its own package, or for a file that no built-in library knows.
"""

from functools import cache
from pathlib import Path
from typing import Any

from shapcheck.contract import extensions, kinds
from shapcheck.contract.errors import UnreadableModel, UsageError, unknown
from shapcheck.contract.extensions import require
from shapcheck.models.formats import Construction, writable_ensemble
from shapcheck.models.libraries import (
    catboost,
    interpret,
    lightgbm,
    mlflow,
    onnx,
    sklearn,
    statsmodels,
    table,
    torch,
    xgboost,
)
from shapcheck.models.library import Layout, Library, package_of
from shapcheck.models.trees import Trees
from shapcheck.trees.ensemble import Ensemble

# Files are offered to the libraries in this order.
BUILT_IN = {
    library.name: library
    for library in (
        *(each.LIBRARY for each in (lightgbm, catboost, xgboost, sklearn, onnx, interpret, mlflow)),
        onnx.RUNTIME,
        statsmodels.LIBRARY,
    )
}
WRITABLE = tuple(
    name for library in (xgboost, lightgbm, sklearn, catboost) for name in library.LIBRARY.writable
)
_ANY_MODEL = Library()
# The attribute by which each wrapper is known, and how to get at the trees inside it.
_WRAPPER_ADVICE = {
    "steps": "Pass its last step, model[-1], with the rows model[:-1].transform(X).",
    "best_estimator_": "Pass model.best_estimator_.",
    "boosters": "Pass one of model.boosters.",
    "regressor_": "Pass model.regressor_, which predicts the transformed target.",
    "calibrated_classifiers_": "Pass the estimator of one of model.calibrated_classifiers_.",
    "estimators_": "If model.estimators_ holds tree models, pass one of them.",
    "estimator_": "Pass model.estimator_, with the rows that it receives.",
}


def library_of(model: object) -> Library:
    """Return the library that a model's class comes from, or the generic one."""
    packages = dict.fromkeys(map(package_of, type(model).__mro__))
    known = {*BUILT_IN, *extensions.offered("models")}
    found = [library_named(name) for name in packages if name in known]
    for library in found:
        if library.tree_class(model):
            return library
    if torch.is_module(model):
        return torch.LIBRARY
    return found[0] if found else _ANY_MODEL


def library_named(name: str) -> Library:
    """Return the library for a name such as "xgboost", or a class such as "xgboost.Booster"."""
    if name == kinds.ENSEMBLE:
        return table.LIBRARY
    name = name.partition(".")[0]
    library: Library = BUILT_IN.get(name) or extensions.load("models", name, Library)
    return library


def library_of_file(path: Path, contents: bytes) -> Library | None:
    """Return the library whose format a file has, if there is one."""
    libraries = map(library_named, [*BUILT_IN, *extensions.offered("models")])
    return next((each for each in libraries if each.recognises(path, contents)), None)


def is_tree_model(model: object) -> bool:
    """Return whether the model's class is or derives from a registered tree class."""
    return library_of(model).tree_class(model) is not None


def read_trees(model: Any) -> Trees:
    """Read a fitted tree model into the neutral form, from its library's own dump.

    The result's `ensemble` has the trees, and `output` names what they add up to. Its `verified(X)`
    compares them with the library's prediction, and returns the encoded rows and that prediction.
    The encoded rows have only the model's columns, in the order of training.

    Raises:
        UnreadableModel: for a model that cannot be read exactly.
    """
    library = library_of(model)
    if model_class := library.tree_class(model):
        return library.trees_of(model, model_class)
    attributes = getattr(model, "__dict__", {})
    advice = next(
        (advice for attribute, advice in _WRAPPER_ADVICE.items() if attribute in attributes),
        f"Pass a fitted model of one of these classes: {', '.join(kinds.TREE_CLASSES)}.",
    )
    raise UnreadableModel(f"shapcheck cannot read a {type(model).__name__} as trees. {advice}")


def trees_if_readable(model: Any) -> Trees | None:
    """Read a model as trees, or return None if it is no tree model or cannot be read as one."""
    try:
        return read_trees(model)
    except UnreadableModel:
        return None


@cache
def capabilities(model_class: str) -> frozenset[str]:
    """Return what the installed version of a tree class can do.

    The result holds "nan", "inf" and "sparse" if the class predicts on such rows, and
    "multi_output" and "fractional_covers" if `write` can give it those. XGBoost lacks "inf",
    because a `DMatrix` refuses it.
    """
    if not _is_tree_class(model_class):
        raise unknown("tree model class", model_class, kinds.TREE_CLASSES)
    able = frozenset(library_named(model_class).capabilities(model_class))
    return able - {"multi_output"} if model_class.endswith("Classifier") else able


def layout_of(model_class: str) -> Layout:
    """Return the trees that are usual for a class: "single", "oblivious" or "free"."""
    return library_named(model_class).layout(model_class) if _is_tree_class(model_class) else "free"


def is_writable(model_class: str) -> bool:
    """Return whether `write` can make a model of this class."""
    return _is_tree_class(model_class) and model_class in library_named(model_class).writable


def is_fittable(model_class: str) -> bool:
    """Return whether the suite trains models of this class. Only built-in tree classes qualify."""
    return model_class in kinds.TREE_CLASSES


def write(ensemble: Ensemble, model_class: str) -> Any:
    """Make a fitted model of the class that has the ensemble's trees.

    A format may round thresholds and leaves, so take the truth from the model as it is read back.
    The splits must be numeric. Inner nodes, gains and attributes are as training would leave them.

    | Class | Several outputs | Covers | Limits |
    |---|---|---|---|
    | `xgboost.Booster`, `XGBRegressor` | Yes | Positive | All numbers are float32 |
    | `lightgbm.Booster` | As classes | Whole, below 2³¹ | A value within 1e-35 of zero is zero |
    | `lightgbm.LGBMRegressor` | No | Whole, below 2³¹ | The same |
    | `sklearn.DecisionTreeRegressor` | Yes | Positive | One tree |
    | `sklearn.RandomForestRegressor`, `ExtraTreesRegressor` | Yes | Positive | |
    | `sklearn.GradientBoostingRegressor` | No | Positive | |
    | `sklearn.HistGradientBoostingRegressor` | No | Whole, below 2³² | |
    | `catboost.CatBoostRegressor` | Yes | Positive | Thresholds are finite float32 |

    CatBoost has one rule for NaN in each feature, which comes from its first split. Its model is
    symmetric if every tree is oblivious and at most 16 deep. Otherwise a tree can have 65,536 nodes
    and a depth of 800.

    Raises:
        UsageError: if the format cannot hold the ensemble.
    """
    construction = _construction(ensemble, model_class)
    for module in kinds.needs(model_class):
        require(module, f"Writing a {model_class}")
    return construction.build()


def source(ensemble: Ensemble, model_class: str) -> str:
    """Return Python source whose `make_model()` does what `write` does, without shapcheck."""
    return _construction(ensemble, model_class).text()


def _construction(ensemble: Ensemble, model_class: str) -> Construction:
    if not is_writable(model_class):
        raise unknown("writable model class", model_class, WRITABLE)
    if ensemble.n_outputs > 1 and "multi_output" not in capabilities(model_class):
        raise UsageError(f"A {model_class} has one output, not {ensemble.n_outputs}.")
    return library_named(model_class).write(writable_ensemble(ensemble), model_class)


def _is_tree_class(model_class: str) -> bool:
    if model_class == kinds.ENSEMBLE:
        return True
    return kinds.is_tree(model_class) and model_class in kinds.classes_of(model_class.split(".")[0])
