"""A model that its library fits to stored rows, as plain data.

The recipe names a class, its options and its training rows. The library's entry in the registry
does the fitting, and the truth comes from reading the fitted model back.

Saved cases may come from strangers. So a recipe takes only the options that the library's entry
lists, none of which names a file, a host or code. No value can smuggle in another option, which
matters because a library may join its options into one string.
"""

import inspect
import pprint
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from shapcheck.cases.case import ModelSpec
from shapcheck.cases.containers import CONTAINERS
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats
from shapcheck.contract.codec import stored_as
from shapcheck.contract.errors import UnsuitableCase, UsageError, unknown
from shapcheck.games import Game, Interventional
from shapcheck.models import Function, Model, read
from shapcheck.models.function import GivenRows
from shapcheck.models.library import Library
from shapcheck.models.registry import library_named, library_of

Option = bool | int | float | str | tuple[int, ...] | tuple[float, ...]

# These options have one entry for each feature.
PER_FEATURE = ("monotone_constraints", "monotonic_cst")
_SIZES = ("n_estimators", "max_iter", "max_depth")
_LARGEST_OPTION = 1000
_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_:]{0,39}")
# With any of these options, a model is more than a sum of trees with constant leaves.
_LINEAR_PARTS = {"linear_tree": True, "booster": "gblinear", "init": "linear"}
_FEWEST_ROWS = 8
_LARGEST_CODE = 10_000
_SOURCE = """\
{fitter}

def make_model():
{present}
    nan, inf = np.nan, np.inf
    X = np.array({X})
    y = np.array({y})
    given = {given}

    def fit(start=None, **more):
        starting = {{}} if start is None else {{"start": start}}
        return {fit}({name!r}, {convert}(X), y, {options} | more, **given, **starting)

    return {model}
"""


# What users do with a model after it is fitted. Each step gets the model, and `fit`, which fits the
# recipe again with further options. Regression tests copy these functions, so each stands alone.


def trained_further(model: Any, fit: Any) -> Any:
    return fit(start=model, learning_rate=0.75)


def rescaled(model: Any, fit: Any) -> Any:
    import numpy as np

    _, bias = model.get_scale_and_bias()
    outputs = len(model.get_leaf_values()) // int(model.get_tree_leaf_counts().sum())
    model.set_scale_and_bias(2.5, (np.add(bias, 1.5) - np.arange(outputs)).tolist())
    return model


def saved_and_loaded(model: Any, fit: Any) -> Any:
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        model.save_model(f"{folder}/model.ubj")
        if type(model).__name__ == "Booster":
            return type(model)(model_file=f"{folder}/model.ubj")
        loaded = type(model)()
        loaded.load_model(f"{folder}/model.ubj")
        return loaded


AFTERWARDS = {
    "trained further": trained_further,
    "given a scale and a bias": rescaled,
    "saved and loaded": saved_and_loaded,
}


@stored_as("Fitted")
@dataclass(frozen=True, eq=False)
class Fitted(ModelSpec):
    """The recipe for a fitted tree model.

    Attributes:
        model_class: The class to fit, such as "xgboost.Booster".
        X, y: The training rows and their targets.
        weights: The sample weights.
        options: The library's own options. A booster takes them under its wrapper's names.
        validation: Other targets for the same rows, on which fitting stops early.
        categorical: The columns that hold the codes of categories.
        labels: The form in which a DataFrame holds those codes, as pandas categories.
        container: The form of the training rows.
        afterwards: What is done with the fitted model: "trained further", "given a scale and a
            bias" or "saved and loaded".
        text_classes: Whether the classes are passed as strings of their digits.
    """

    model_class: str
    X: Floats
    y: Floats
    options: Mapping[str, Option]
    weights: Floats | None = None
    validation: Floats | None = None
    categorical: tuple[int, ...] = ()
    labels: Literal["text", "integers"] = "text"
    container: str = "array"
    afterwards: tuple[str, ...] = ()
    text_classes: bool = False

    def __post_init__(self) -> None:
        if self.model_class not in kinds.TREE_CLASSES:
            raise unknown("tree model class", self.model_class, kinds.TREE_CLASSES)
        if self.container not in CONTAINERS:
            raise unknown("container", self.container, CONTAINERS)
        for step in set(self.afterwards) - AFTERWARDS.keys():
            raise unknown("step after fitting", step, AFTERWARDS)
        if len(set(self.afterwards)) < len(self.afterwards):
            raise UsageError("A step after fitting comes twice.")
        _check_options(self._library, self.options)
        per_row = [each for each in (self.y, self.weights, self.validation) if each is not None]
        if (
            self.X.ndim != 2
            or not self.X.size
            or any(a.shape[:1] != self.X.shape[:1] for a in per_row)
        ):
            raise UsageError("Training needs rows, and as many targets and weights as rows.")
        if not set(self.categorical) <= set(range(self.n_features)):
            raise UsageError(f"A categorical column lies outside 0 … {self.n_features - 1}.")
        # Libraries allocate by the largest code.
        if (np.abs(self.X[:, list(self.categorical)]) > _LARGEST_CODE).any():
            raise UsageError(f"The code of a category is above {_LARGEST_CODE}.")

    @property
    def n_features(self) -> int:
        return int(self.X.shape[1])

    @property
    def traits(self) -> frozenset[str]:
        means_missing = "missing" in self.options or self.options.get("zero_as_missing")
        found = {
            "interacting": self.options.get("max_depth") != 1,
            "multi_output": self._has_several_outputs,
            "categorical": self.categorical,
            "linear_parts": self._has_linear_parts,
            "nan": means_missing or np.isnan(self.X).any(),
        }
        return frozenset(trait for trait, has in found.items() if has)

    def build(self, model_class: str) -> Any:
        if model_class != self.model_class:
            raise UsageError(f"This is the recipe for a {self.model_class}, not a {model_class}.")
        try:
            with warnings.catch_warnings(action="ignore"):
                model = self._fit()
                for step in self.afterwards:
                    model = AFTERWARDS[step](model, self._fit)
        except Exception as error:  # Some libraries' errors derive from Exception alone.
            reason = str(error).partition("Stack trace:")[0].strip()
            raise UnsuitableCase(
                f"{self._library.name} does not fit {self.describe()}. No explainer is at "
                f"fault.\n{type(error).__name__}: {reason}"
            ) from error
        return model

    def read(self, built: Any, model_class: str) -> Model:
        """Read the trees. A model with linear parts is known only by its predictions."""
        if not self._has_linear_parts:
            return super().read(built, model_class)
        box = read(built, self.X, self.X)
        assert isinstance(box, Function)
        return replace(box, function=partial(_raw_output, built))

    def game_of_truth(self, game: Game) -> Game:
        """Covers define no game for linear parts, but v(∅) is still the mean over training."""
        is_undefined = self._has_linear_parts and game.name == "path_dependent"
        return Interventional(self.X, game.groups) if is_undefined else game

    def describe(self) -> str:
        call = f"{self._library.name}.train" if self._name == "Booster" else self._name
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        codes = ", ".join(f"x{j}" for j in self.categorical)
        facts = {
            f"as {CONTAINERS[self.container].text}": self.container != "array",
            "with missing values": np.isnan(self.X).any(),
            "with sample weights": self.weights is not None,
            "with a validation set": self.validation is not None,
            f"with categories in {codes}": self.categorical,
            f"to {len(np.unique(self.y))} classes": self._is_classifier,
            f"labelled {np.unique(self._target).tolist()}": self._has_own_labels,
            f"to {self.y.shape[-1]} targets": self.y.ndim > 1,
            f"then {' and '.join(self.afterwards)}": self.afterwards,
        }
        how = [f"fitted on {len(self.X)} rows", *(fact for fact, holds in facts.items() if holds)]
        return f"{call}({options})\n{', '.join(how)}"

    def source(self, model_class: str) -> str:
        has_labels = self.categorical and self.container == "frame"
        has_object = self.options.get("init") == "linear"
        if not (self.afterwards or has_labels or has_object or self.validation is not None):
            return self._plain_source()
        fit, present = (
            self._library.fit_function,
            self.present_source(self.container, training=True),
        )
        given = [f"{name!r}: np.array({value.tolist()})" for name, value in self._given.items()]
        given += [f"'categorical': {list(self.categorical)}"] if self.categorical else []
        steps, model = [AFTERWARDS[step] for step in self.afterwards], "fit()"
        for step in steps:
            model = f"{step.__name__}({model}, fit)"
        return "from typing import Any\n\n\n" + _SOURCE.format(
            fitter="\n\n".join([inspect.getsource(fit), *map(inspect.getsource, steps)]),
            model=model,
            present=textwrap.indent(present, "    "),
            convert=present.removeprefix("def ").partition("(")[0],
            fit=fit.__name__,
            name=self._name,
            X=self.X.tolist(),
            y=self._target.tolist(),
            given=f"{{{', '.join(given)}}}",
            options=dict(self.options),
        )

    def _plain_source(self) -> str:
        """Write the source for a model that one call of its library fits."""
        arrays = {"X_train": self.X, "y_train": self._target, "weights": self.weights}
        texts = {
            name: pprint.pformat(value.tolist(), width=76, compact=True).replace("\n", "\n    ")
            for name, value in arrays.items()
            if value is not None
        }
        lines = [f"{name} = np.array({text})" for name, text in texts.items()]
        if re.search(r"\b(nan|inf)\b", f"{texts} {self.options}"):
            lines.insert(0, "nan, inf = np.nan, np.inf")
        helper = ""
        if self.container != "array":
            helper = self.present_source(self.container, training=True) + "\n\n"
            lines.append(f"X_train = {helper.removeprefix('def ').partition('(')[0]}(X_train)")
        options, codes = dict(self.options), list(self.categorical)
        lines += self._library.fit_source(
            self._name, options, self.n_features, codes, "weights" in texts
        )
        body = textwrap.indent("\n".join(lines), "    ")
        return f"{helper}def make_model():\n{body}\n"

    def present(self, rows: Floats, container: str, *, training: bool = False) -> object:
        if self.categorical and container == "frame":
            return with_labels(rows, *self._labelling(training))
        return super().present(rows, container)

    def present_source(self, container: str, *, training: bool = False) -> str:
        if not (self.categorical and container == "frame"):
            return super().present_source(container)
        call = "return with_labels(rows, {}, {})\n".format(*self._labelling(training))
        body = f"{inspect.getsource(with_labels)}\n{call}"
        return f"def as_labelled_frame(rows):\n{textwrap.indent(body, '    ')}"

    def restricted(self, features: Sequence[int]) -> ModelSpec:
        options: dict[str, Any] = {
            name: tuple(v for j in features for v in value[j : j + 1])
            if name in PER_FEATURE and isinstance(value, tuple)
            else value
            for name, value in self.options.items()
        }
        categorical = tuple(at for at, j in enumerate(features) if j in self.categorical)
        return replace(self, X=self.X[:, list(features)], options=options, categorical=categorical)

    def simpler(self, model_class: str) -> Iterator[ModelSpec]:
        for name in _dispensable(self.options):
            yield replace(self, options={k: v for k, v in self.options.items() if k != name})
        for name in _SIZES:
            if isinstance(value := self.options.get(name), int):
                sizes = sorted({1, value // 2, value - 1} & set(range(1, value)))
                yield from (replace(self, options={**self.options, name: size}) for size in sizes)
        for step in self.afterwards:
            yield replace(self, afterwards=tuple(s for s in self.afterwards if s != step))
        if self._given:
            yield replace(self, weights=None, validation=None)
        half = len(self.X) // 2
        for rows in (slice(half), slice(half, None)) if half >= _FEWEST_ROWS else ():
            if not self._is_classifier or set(self.y[rows].flat) == set(self.y.flat):
                given: dict[str, Any] = {name: each[rows] for name, each in self._given.items()}
                yield replace(self, X=self.X[rows], y=self.y[rows], **given)

    def _fit(self, start: Any = None, **more: Option) -> Any:
        X = self.present(self.X, self.container, training=True)
        given: dict[str, Any] = {name: np.array(value) for name, value in self._given.items()}
        given |= {"categorical": list(self.categorical)} if self.categorical else {}
        given |= {} if start is None else {"start": start}
        options = {**self.options, **more}
        return self._library.fit_function(self._name, X, self._target.copy(), options, **given)

    def _labelling(self, training: bool) -> tuple[dict[int, list[int]], bool]:
        """Return the arguments of `with_labels`.

        Rows after training list the categories in reverse, so that only labels identify them.
        """
        found = {j: {int(c) for c in self.X[:, j] if not np.isnan(c)} for j in self.categorical}
        ordered = {j: sorted(codes, reverse=not training) for j, codes in found.items()}
        return ordered, self.labels == "text"

    @property
    def _library(self) -> Library:
        return library_named(self.model_class)

    @property
    def _name(self) -> str:
        return self.model_class.partition(".")[2]

    @property
    def _has_linear_parts(self) -> bool:
        return any(self.options.get(name) == value for name, value in _LINEAR_PARTS.items())

    @property
    def _is_classifier(self) -> bool:
        return self._name.endswith("Classifier") or "num_class" in self.options

    @property
    def _target(self) -> Any:
        y = self.y.astype(np.int64) if self._is_classifier else self.y
        return y.astype(str) if self.text_classes else y

    @property
    def _has_own_labels(self) -> bool:
        classes = np.unique(self.y)
        is_counted = np.array_equal(classes, np.arange(len(classes))) and not self.text_classes
        return self._is_classifier and not is_counted

    @property
    def _given(self) -> dict[str, Floats]:
        given = {"weights": self.weights, "validation": self.validation}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def _has_several_outputs(self) -> bool:
        """A tree or forest predicts each class. A booster has one margin for two classes."""
        if self.y.ndim > 1 or "num_class" in self.options:
            return True
        if isinstance(self.options.get("quantile_alpha"), tuple):
            return True
        if self.options.get("loss_function") == "MultiClass":
            return True
        each_class = kinds.KIND_OF[self.model_class] in ("sklearn_tree", "sklearn_forest")
        return self._is_classifier and len(np.unique(self.y)) > (1 if each_class else 2)


def _raw_output(model: Any, rows: Floats) -> Any:
    """Predict a regressor's output. Unlike a closure, this can be sent out of a worker."""
    return library_of(model).predict_method(model, GivenRows(rows))(rows)


def with_labels(rows: np.ndarray, categories: dict[int, list[int]], text: bool) -> object:
    """Return a DataFrame in which some columns have these pandas categories, in this order."""
    import pandas as pd

    frame = pd.DataFrame(rows.copy(), columns=[f"{'zam'[j % 3]}{j}" for j in range(rows.shape[1])])
    for j, known in categories.items():
        places = [known.index(code) if code in known else -1 for code in rows[:, j]]
        labels = [f"c{code}" for code in known] if text else known
        frame[frame.columns[j]] = pd.Categorical.from_codes(places, labels)
    return frame


def _check_options(library: Library, options: Mapping[str, Option]) -> None:
    allowed = library.fit_options.split()
    for name, value in options.items():
        if name not in allowed:
            raise unknown(f"{library.name} option", name, sorted(allowed))
        if not _is_harmless(value) or (name in _SIZES and not (type(value) is int and value > 0)):
            raise UsageError(
                f"The option {name} cannot be {value!r:.60}. An option is one word, a number up "
                f"to {_LARGEST_OPTION} or a tuple of them, and a size is a positive integer."
            )


def _dispensable(options: Mapping[str, Option]) -> list[str]:
    """Return the options that can be dropped alone. Dropping others makes a library log errors."""
    needed = set(_SIZES)
    if "num_class" in options:
        needed |= {"num_class", "objective"}
    if options.get("boosting_type") == "rf":
        needed |= {"subsample", "subsample_freq"}
    return [name for name in options if name not in needed]


def _is_harmless(value: object) -> bool:
    if isinstance(value, str):
        return _WORD.fullmatch(value) is not None
    numbers = value if isinstance(value, tuple) else (value,)
    return all(
        type(each) in (bool, int, float) and abs(each) <= _LARGEST_OPTION for each in numbers
    )
