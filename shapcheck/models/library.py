"""The interface behind which stands all that shapcheck knows of one model library.

The base class describes any estimator or function that follows scikit-learn's conventions, and
knows nothing of its structure. A subclass adds what its library offers: reading trees, writing
them, fitting models and loading files. `shapcheck.models.registry` finds the right subclass.

A model's structure is used only where its type proves it. So a subclass that overrides a method
which takes part in prediction (see `overridden_methods`) is treated as a black box.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from shapcheck.contract import kinds
from shapcheck.contract.errors import DamagedModel, UnreadableModel, UsageError, quietly
from shapcheck.models.formats import Construction
from shapcheck.models.function import GivenRows, black_box
from shapcheck.models.model import Labels, Model
from shapcheck.models.sums import Combination
from shapcheck.models.trees import Trees
from shapcheck.tables.containers import is_frame
from shapcheck.tables.schema import Schema
from shapcheck.trees.ensemble import Ensemble

Method = Callable[..., Any]
# The trees that are usual for a class: one tree, symmetric trees, or any.
Layout = Literal["single", "oblivious", "free"]

# The packages whose classes are known to predict as the readers assume.
_KNOWN_PACKAGES = (*kinds.TREE_LIBRARIES, "imblearn")
_PREDICTING = {"predict", "predict_proba", "decision_function", "transform"}
# Methods that train, describe or save a model. They play no part in a prediction.
_NOT_PREDICTING = re.compile(
    r"__(?!getattr|call).*__|_?(partial_)?fit(_.*)?|_can_fit_.*|score|[gs]et_(xgb_)?params"
    r"|set_.*_request|set_output|get_feature_names(_out)?|inverse_transform|feature_importances_"
    r"|_(more|get)_tags|_repr_.*|_get_param_names|get_metadata_routing"
    r"|(save|load|dump)_model|model_to_string"
)


# The phrases of `Library.reweighting` that several libraries share.
CLASS_WEIGHTS = "the class weights ({})"
SAMPLE_WEIGHTS = "the sample weights"
SUBSAMPLING = "subsampling, which grows each tree on some of the rows"


def has_fractional_covers(trees: Ensemble | None) -> bool:
    return trees is not None and any((tree.cover % 1).any() for tree in trees.trees)


class Library:
    """Reads, writes, fits and loads the models of one library.

    To add a tree library, subclass this, set `name` and `classes`, and override `read_trees`. The
    suite also needs `writable` and `write`, and the command needs `recognises` and `load`. Register
    an instance under `name` as an entry point of `shapcheck.models`.

    That entry point is imported only when its name or one of its models shows up, or a model file
    that no built-in format fits. The suite writes the models of such a library and never trains
    one, so it has no item for a class outside `writable`.

    Attributes:
        name: The top-level package that defines the library's model classes.
        classes: Its tree model classes, each as "<name>.<class name>".
        writable: Those of `classes` that `write` can make.
        aliases: Further classes, each to the one of `classes` that it predicts like.
        file_format: Its model files in a few words, such as "a LightGBM model (text)".
        margin_options: The keyword arguments with which `predict` returns the margin.
        offset_replaces_intercept: Whether a row's offset takes the place of the model's intercept.
            Otherwise it is added to the margin.
        fit_options: The options that a saved case may pass to `fit_function`.
        one_tree_fits: For a class, the statements that fit one tree to `X_train` and `y_train` with
            no shrinkage, as a template with the fields `depth` and `base`.
    """

    name: ClassVar[str] = ""
    classes: ClassVar[tuple[str, ...]] = ()
    writable: ClassVar[tuple[str, ...]] = ()
    aliases: ClassVar[Mapping[str, str]] = {}
    file_format: ClassVar[str] = ""
    margin_options: ClassVar[Mapping[str, Any]] = {}
    offset_replaces_intercept: ClassVar[bool] = False
    fit_options: ClassVar[str] = ""
    one_tree_fits: ClassVar[Mapping[str, str]] = {}

    # Recognising a model

    def tree_class(self, model: object) -> str | None:
        """Return the one of `classes` that the model is or derives from, if any."""
        for ancestor in type(model).__mro__:
            name = f"{package_of(ancestor)}.{ancestor.__name__}"
            if name in self.classes or name in self.aliases:
                return self.aliases.get(name, name)
        return None

    def class_name(self, model: object) -> str:
        """Return the name of the model's own class, or "callable" for a function."""
        if not (hasattr(model, "predict") or hasattr(model, "predict_proba")):
            return kinds.CALLABLE
        return f"{self.name or package_of(type(model))}.{type(model).__name__}"

    def overrides(self, model: object) -> set[str]:
        """Return the overridden methods that can change any output of the model."""
        return overridden_methods(model, (*_KNOWN_PACKAGES, self.name))

    def raw_overrides(self, model: object) -> set[str]:
        """Return the overridden methods that can change the raw output."""
        derived = self.derived_methods(model) if hasattr(model, "classes_") else set()
        return self.overrides(model) - derived - {"predict_log_proba", "transform"}

    def derived_methods(self, classifier: object) -> set[str]:
        """Return the methods that only transform the raw output, which a subclass may replace."""
        has_margin = hasattr(classifier, "decision_function")
        return {"predict", "predict_proba"} if has_margin else {"predict"}

    def is_fitted(self, model: Any) -> bool:
        """Return False if the model is known to be unfitted."""
        if hasattr(model, "__sklearn_is_fitted__"):
            return bool(model.__sklearn_is_fitted__())
        is_known = type(model).__module__.startswith("sklearn.") and hasattr(model, "fit")
        return not is_known or any(name.endswith("_") for name in vars(model))

    def check_fitted(self, model: Any) -> None:
        """Raise UnreadableModel if the model is known to be unfitted."""
        if not self.is_fitted(model):
            raise UnreadableModel(f"This {self.class_name(model)} is not fitted. Fit or load it.")

    # Reading a model

    def unwrapped(self, model: Any, given: GivenRows) -> Any:
        """Return the object that is explained in place of a mere container of a model."""
        return model

    def combination(self, model: Any, given: GivenRows) -> Combination | None:
        """Describe a model whose type proves that its raw output is a sum of other models."""
        return None

    def read(self, model: Any, given: GivenRows) -> Model:
        """Read the model's raw output: by its structure if that is known, else as a black box."""
        try:
            if structured := self.read_structure(model, given):
                return structured
        except DamagedModel:
            raise
        except UnreadableModel as error:
            if given.background is None:
                raise UnreadableModel(
                    f"{error} With a background, any fitted model is explained from its "
                    "predictions."
                ) from None
        output, method = self.raw_method(model, given)
        # An explainer gets pandas rows, so it needs the wrapper that converts them back to Arrow.
        source = method if output == "output" and given.arrow_tables else model
        return black_box(source, given, self.schema(model, given), method, output)

    def read_structure(self, model: Any, given: GivenRows) -> Model | None:
        """Read a model that has a fast exact method. Return None for any other."""
        model_class = self.tree_class(model)
        return None if model_class is None else self.trees_of(model, model_class)

    def link(self, model: Any, method: str) -> Literal["logit", "log"] | None:
        """Return the link from this method's output to the one margin, if the type proves it."""
        return None

    def trees_of(self, model: Any, model_class: str) -> Trees:
        """Call `read_trees` silently, unless the model is unfitted or overrides its prediction."""
        if overrides := self.raw_overrides(model):
            raise UnreadableModel(
                f"This {type(model).__name__} has its own `{min(overrides)}`, so its trees alone "
                "need not give its output."
            )
        with quietly():
            self.check_fitted(model)
            return self.read_trees(model, model_class)

    def read_trees(self, model: Any, model_class: str) -> Trees:
        """Convert a model of one of `classes` to the neutral form, by calling `tree_model`.

        Raises:
            UnreadableModel: if the trees do not give the model's output exactly.
        """
        raise UnreadableModel(f"The library {self.name} has no `read_trees` for a {model_class}.")

    def reweighting(self, model: Any, trees: Ensemble | None) -> list[str]:
        """Name what makes the covers differ from plain counts of all the training rows.

        Each phrase follows "because of". Such a model's base is not its mean training prediction.
        """
        return []

    def describe_output(self, model: Any, *, is_raw: bool) -> str:
        """Say in a sentence what the output stands for, if that would surprise a reader."""
        return ""

    # Columns and labels

    def columns(self, model: Any, given: GivenRows) -> tuple[Any, int | None]:
        """Return the names and the number of the training columns, each None if not stored."""
        names = getattr(model, "feature_names_in_", None)
        if names is not None and is_frame(given.X):
            # A wrapper takes its names from the model inside it, which may store " " as "_".
            present = set(map(str, given.X.columns))
            spelled = {name.replace(" ", "_"): name for name in sorted(present - set(names))}
            names = [name if name in present else spelled.get(name, name) for name in names]
        return names, getattr(model, "n_features_in_", None)

    @staticmethod
    def stored_name(column: Any) -> str:
        """Spell a DataFrame column's name as the library stores it."""
        return str(column)

    def schema(self, model: Any, given: GivenRows) -> Schema:
        """Return the columns that the model takes."""
        schema = given.schema(self.class_name(model), *self.columns(model, given))
        return replace(schema, stored_name=self.stored_name)

    def labels(self, model: Any, trees: Trees | None) -> dict[int, Labels]:
        """Return the categorical columns that take labels. The others take numeric codes.

        `trees` is the model as it was read, or None if it cannot be read as trees.
        """
        categories = trees.origin.categories if trees and trees.origin else {}
        return {
            j: Labels(values, is_category=True)
            for j, values in categories.items()
            if self.takes_labels(model, values, len(categories))
        }

    def takes_labels(self, model: Any, categories: tuple[Any, ...], n_categorical: int) -> bool:
        """Return whether one column's categories are labels, and not numeric codes."""
        return not all(isinstance(each, int | float) and each % 1 == 0 for each in categories)

    def unplaced_labels(self, model: Any) -> list[list[Any]]:
        """Return the lists of labels that the model stores without saying for which columns."""
        return []

    # Predicting

    def native_rows(self, model: Any, rows: Any, given: GivenRows) -> Any:
        """Convert rows to the form that the model's methods take."""
        return given.restored(rows)

    def predict_method(self, model: Any, given: GivenRows) -> Method:
        """Return the model's `predict`, or the model itself if it is a function."""
        method = getattr(model, "predict", model)
        return lambda rows, **options: method(self.native_rows(model, rows, given), **options)

    def probability_method(self, model: Any, given: GivenRows) -> Method | None:
        """Return `predict_proba`, with the classes of several targets side by side."""
        if not hasattr(model, "predict_proba"):
            return None

        def method(rows: Any) -> Any:
            found = model.predict_proba(self.native_rows(model, rows, given))
            is_by_target = isinstance(found, list) and np.ndim(found[0]) == 2
            return np.hstack(found) if is_by_target else found

        return method

    def raw_method(self, model: Any, given: GivenRows) -> tuple[str, Method]:
        """Return the name of the raw output, such as "margin", and the method that gives it."""
        if isinstance(model, type):
            raise UnreadableModel(f"{model.__name__} is a class. Pass a fitted model of it.")
        self.check_fitted(model)
        if self._predicts_margin(model):
            return "margin", partial(self.predict_method(model, given), **self.margin_options)
        if hasattr(model, "decision_function"):
            return "margin", lambda X: model.decision_function(self.native_rows(model, X, given))
        if method := self.probability_method(model, given):
            return "predict_proba", method
        if hasattr(model, "predict"):
            return "predict", self.predict_method(model, given)
        if callable(model):
            return "output", self.predict_method(model, given)
        raise UnreadableModel(
            f"A {type(model).__name__} is not a model: it has no `predict` and cannot be called. "
            "Pass a fitted estimator, a pipeline that ends in one, or a function of rows."
        )

    def _predicts_margin(self, model: Any) -> bool:
        """Return whether `predict` takes `margin_options`, which a subclass's method may lack."""
        if not (self.margin_options and hasattr(model, "predict")):
            return False
        try:
            for name in self.raw_overrides(model) & {"predict", "predict_proba"}:
                signature(getattr(model, name)).bind("rows", **self.margin_options)
        except TypeError:
            return False
        return True

    # Making models for the suite

    def capabilities(self, model_class: str) -> set[str]:
        """Return what the installed version of a class can do.

        "nan", "inf" and "sparse" are rows that it predicts on. "multi_output" says that `write`
        can give it several outputs, and "fractional_covers" that its covers need not be whole.
        """
        return set()

    def layout(self, model_class: str) -> Layout:
        """Return the kind of trees that the suite writes for a class."""
        return "free"

    def write(self, ensemble: Ensemble, model_class: str) -> Construction:
        """Describe a model of one of `writable` that has these trees.

        The splits are numeric, of the form `x <= threshold`, and the covers are positive.

        Raises:
            UsageError: if the format cannot hold the ensemble.
        """
        raise UsageError(f"The library {self.name} has no `write` for a {model_class}.")

    @staticmethod
    def fit_function(name: str, X: Any, y: Any, options: Any, **given: Any) -> Any:
        """Train a model of the class with this name: seeded, silent and on one thread.

        `given` has any of `weights`, `validation`, `categorical` and `start`. A library assigns a
        top-level function that stands alone, since bug reports copy its source.
        """
        raise UsageError(f"shapcheck does not fit a {name}.")

    def fit_source(
        self, name: str, options: dict[str, Any], width: int, categorical: list[int], weighted: bool
    ) -> list[str]:
        """Write the statements that fit a model on `X_train`, `y_train` and perhaps `weights`.

        They do what `fit_function` does without a validation set or an earlier model.
        """
        raise UsageError(f"shapcheck does not fit the models of {self.name}.")

    # Model files

    def recognises(self, path: Path, contents: bytes) -> bool:
        """Return whether a file is in the library's own format."""
        return False

    def load(self, path: Path, contents: bytes) -> tuple[Any, list[str]]:
        """Load a file that `recognises` accepted. Return the model and any notes for the user.

        The path serves only for messages. The call runs in a worker, so the model must pickle.
        """
        raise UsageError(f"The library {self.name} has no `load` for {path}.")

    def check_pickled(self, path: Path, contents: bytes) -> None:
        """Raise UsageError if a pickle holds a model that the installed library would misread."""

    def set_missing(self, model: Any, marker: float) -> bool:
        """Tell the model which number means a missing value. Return False if it takes only NaN."""
        return False

    def may_have_lost_missing(self, model: Any, path: Path) -> bool:
        """Return whether the model may have had such a marker, which its file does not keep."""
        return False

    def first_rounds(self, model: Any, rounds: int) -> Any:
        """Return the boosted model with only its first rounds."""
        raise UsageError("--rounds is for the models of XGBoost, LightGBM and CatBoost.")


def estimator_source(
    module: str, name: str, options: Mapping[str, Any], weighted: bool, *fit_arguments: str
) -> list[str]:
    """Write the statements of `Library.fit_source` for a class with scikit-learn's interface."""
    arguments = ", ".join(f"{key}={value!r}" for key, value in options.items())
    rows = ["X_train", "y_train", *fit_arguments, *["sample_weight=weights"] * weighted]
    return [
        f"from {module} import {name}",
        f"model = {name}({arguments})",
        f"model.fit({', '.join(rows)})",
        "return model",
    ]


def booster_source(
    module: str, table: str, options: dict[str, Any], weighted: bool, *table_arguments: str
) -> list[str]:
    """Write the statements of `Library.fit_source` for a library's `train` function."""
    rows = ["X_train", "y_train", *table_arguments, *["weight=weights"] * weighted]
    rounds = options.pop("n_estimators")
    more = ", keep_training_booster=True" if options.pop("keep_training_booster", False) else ""
    return [
        f"import {module}",
        f"data = {module}.{table}({', '.join(rows)})",
        f"options = {options}",
        f"return {module}.train(options, data, {rounds}{more})",
    ]


def fitted_names(model: Any) -> list[Any]:
    """Return the names of the columns that a model was fitted on, in any library."""
    if isinstance(model, list | tuple):
        return list(dict.fromkeys(name for each in model for name in fitted_names(each)))
    # LightGBM's estimators have only `feature_name_` before 4.5.
    others = "feature_names_", "feature_names", "feature_name", "feature_name_"
    for attribute in ("feature_names_in_", *others):
        if (names := getattr(model, attribute, None)) is not None:
            return list(names() if callable(names) else names)
    return []


def package_of(cls: type) -> str:
    """Return the top-level package that defines a class."""
    return cls.__module__.partition(".")[0]


def overridden_methods(model: object, packages: Collection[str]) -> set[str]:
    """Return the methods of these packages' classes that a subclass or the object replaces.

    Private methods count too, since a library's `predict` calls them. Methods that only train,
    describe or save a model do not count.
    """
    known: set[str] = set(_PREDICTING)
    members = [getattr(model, "__dict__", {})]
    for each in type(model).__mro__:
        if package_of(each) in packages:
            known.update(name for name, member in vars(each).items() if _is_code(member))
        elif each.__module__ not in ("builtins", "abc", "typing"):
            members.append(vars(each))
    own = {name for each in members for name in known.intersection(each) if _is_code(each[name])}
    return {name for name in own if not _NOT_PREDICTING.fullmatch(name)}


def _is_code(member: object) -> bool:
    return callable(member) or hasattr(type(member), "__get__")
