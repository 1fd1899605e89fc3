"""Models that are given by a formula, as the models of cases.

`Analytic` is one of our oracles, and `Foreign` an oracle from another package. `Stacked` joins
several models into one function with several outputs, and `Wrapped` changes the types that
a function takes and returns. An explainer gets a formula as a plain function, a torch module, a
linear model or a tree model. Wherever the truth then comes from another source than the closed
form, the two are compared on every use.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np

from shapcheck.cases.case import Dimension, ModelSpec
from shapcheck.contract import extensions, kinds
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import as_attribution
from shapcheck.contract.codec import stored_as
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extensions import require
from shapcheck.games import Interventional, Shapley
from shapcheck.models import Function, Model, Origin, registry
from shapcheck.models.composed import Link, Linked, Stack
from shapcheck.networks.code import Call, definitions, modules
from shapcheck.oracles import Oracle, Product, as_ensemble, as_tree_model, factorial_example
from shapcheck.oracles.formula import Formula
from shapcheck.oracles.terms import Term
from shapcheck.tables.containers import dense
from shapcheck.tables.schema import Schema
from shapcheck.truth import Problem, Truth
from shapcheck.truth.problem import MAX_TABLE_FEATURES

CALLABLE_SOURCE = """\
def make_model():
    def model(X):
        X = np.atleast_2d(np.asarray(X.toarray() if hasattr(X, "toarray") else X, dtype=float))
        return np.zeros(len(X)) + {}

    return model
"""


class CallableModel:
    """A model as the plain function that an explainer gets.

    It offers nothing but the call, so an explainer cannot read the answer off it. It can be
    pickled, for explainers that use multiprocessing.
    """

    __name__ = "model"

    def __init__(self, model: Model) -> None:
        self.__evaluate = model.evaluate

    def __call__(self, X: Any) -> Floats:
        outputs = self.__evaluate(np.atleast_2d(dense(X)))
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs


def as_module(function: Any) -> Any:
    """Wrap a function of NumPy rows in a torch module, for explainers that only evaluate it."""
    return Call("FromNumpy", (function,)).build().eval()


def module_source(callable_source: str) -> str:
    """Return the code for `as_module`, given the code of the function's `make_model()`."""
    inner = callable_source.replace("def make_model(", "def make_function(")
    body = f"{textwrap.indent(inner, '    ')}\n    return FromNumpy(make_function()).eval()\n"
    return f"{definitions(body)}\n\n\ndef make_model():\n{body}"


def with_module(model: Model, module: Any) -> Model:
    """Attach a float32 torch module to a model, so that each truth is checked against it."""

    def encode(rows: Any) -> Floats:
        return dense(rows).astype(np.float32).astype(np.float64)

    def predict(rows: Any) -> Floats:
        return np.asarray(modules().predict_rows(module, dense(rows)))

    origin = Origin(module, Schema(model.width, None, kinds.TORCH), encode, predict, "output")
    return replace(model, origin=origin, precision="float32")


_LINEAR_SOURCE = """\
def make_model():
    from sklearn.linear_model import LinearRegression

    model = LinearRegression().fit(np.eye({0}), np.zeros({0}))
    model.coef_, model.intercept_ = np.array({1}), np.float64({2})
    return model
"""
_LOGISTIC_SOURCE = """\
def make_model():
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression().fit(np.eye({classes}, {width}), np.arange({classes}))
    model.coef_, model.intercept_ = np.array({coefficients}), np.array({intercepts})
    return model
"""


def _logistic_source(margins: Sequence["Analytic"]) -> str:
    return _LOGISTIC_SOURCE.format(
        classes=max(2, len(margins)),
        width=margins[0].n_features,
        coefficients=[each.coefficients().tolist() for each in margins],
        intercepts=[float(each.oracle.intercept) for each in margins],
    )


def _logistic_model(margins: Sequence["Analytic"]) -> Any:
    """Make a classifier with these margins: one for two classes, and else one for each class."""
    linear_model = require("sklearn.linear_model", "A linear classifier")
    classes, width = max(2, len(margins)), margins[0].n_features
    model = linear_model.LogisticRegression().fit(np.eye(classes, width), np.arange(classes))
    model.coef_ = np.array([each.coefficients() for each in margins])
    model.intercept_ = np.array([float(each.oracle.intercept) for each in margins])
    return model


def _linear_origin(built: Any, model_class: str) -> Origin:
    """Describe a linear model, so that each truth is checked against its own margins."""
    margins = built.decision_function if model_class == kinds.LOGISTIC else built.predict

    def predict(rows: Any) -> Floats:
        return np.asarray(margins(dense(rows))).reshape(rows.shape[0], -1)

    return Origin(built, Schema(built.n_features_in_, None, model_class), dense, predict)


_FACTORIAL_SOURCE = """\
def make_model():
    import xgboost

    X = np.repeat({rows}, {repeats}, axis=0)
    return xgboost.train({parameters}, xgboost.DMatrix(X, {target}), 1)
"""


@stored_as("Analytic")
@dataclass(frozen=True, eq=False)
class Analytic(ModelSpec):
    """An oracle. It is built as a function, a torch module, a linear model or written trees."""

    oracle: Oracle

    @property
    def n_features(self) -> int:
        return self.oracle.n_features

    @property
    def traits(self) -> frozenset[str]:
        return frozenset({"interacting"} if self.oracle.order > 1 else ())

    def build(self, model_class: str) -> Any:
        if kinds.is_tree(model_class):
            return as_tree_model(self.oracle, model_class)
        if model_class == kinds.LINEAR:
            return self._linear_model()
        if model_class == kinds.LOGISTIC:
            return _logistic_model([self])
        function = CallableModel(Formula(self.oracle))
        return as_module(function) if model_class == kinds.TORCH else function

    def read(self, built: Any, model_class: str) -> Model:
        if kinds.is_tree(model_class):
            return super().read(built, model_class)
        if model_class == kinds.TORCH:
            return with_module(Formula(self.oracle), built)
        origin = _linear_origin(built, model_class) if model_class in kinds.LINEARS else None
        return Formula(self.oracle, origin=origin)

    def confirm(self, truth: Truth) -> None:
        """Check that an oracle still has its closed form after it was written as trees."""
        problem = truth.problem.encoded
        if problem.model.trees is None or not isinstance(problem.index, Shapley):
            return
        if problem.game.is_plain:
            wanted = problem.index.interactions
            exact = self.oracle.explain(problem.X, problem.game.background, interactions=wanted)
            truth.confirm("the closed form", exact.values, truth.values)
            if exact.interactions is not None and truth.interactions is not None:
                truth.confirm("the closed form", exact.interactions, truth.interactions)

    def describe(self) -> str:
        return str(self.oracle)

    def source(self, model_class: str) -> str:
        if kinds.is_tree(model_class):
            return registry.source(as_ensemble(self.oracle, model_class), model_class)
        if model_class == kinds.LOGISTIC:
            return _logistic_source([self])
        if model_class == kinds.LINEAR:
            coefficients = self.coefficients().tolist()
            return _LINEAR_SOURCE.format(self.n_features, coefficients, self.oracle.intercept)
        text = CALLABLE_SOURCE.format(self.oracle.text("X[:, {}]".format))
        return module_source(text) if model_class == kinds.TORCH else text

    def restricted(self, features: Sequence[int]) -> ModelSpec | None:
        place = {feature: at for at, feature in enumerate(features)}
        columns = [place.get(feature, -1) for feature in range(self.n_features)]
        kept = (_restricted_term(term, set(features)) for term in self.oracle.terms)
        terms = tuple(term.moved(columns) for term in kept if term is not None)
        levels = tuple(self.oracle.levels[feature] for feature in features)
        return self._with(terms=terms, levels=levels)

    def dimensions(self) -> Sequence[Dimension[ModelSpec]]:
        terms = self.oracle.terms
        return [
            Dimension("terms", len(terms), lambda at: self._with(terms=tuple(terms[i] for i in at)))
        ]

    def simpler(self, model_class: str) -> Iterator[ModelSpec]:
        terms = self.oracle.terms
        if self.oracle.intercept:
            yield self._with(intercept=0.0)
        for at, term in enumerate(terms):
            edits = [
                _restricted_term(term, set(term.features) - {feature}) for feature in term.features
            ]
            for edit in [*edits, replace(term, weight=1.0)]:
                if edit is not None and edit != term:
                    yield self._with(terms=(*terms[:at], edit, *terms[at + 1 :]))

    def scaled(self, factor: float) -> ModelSpec:
        return Analytic(self.oracle.scaled(factor))

    def parts(self) -> tuple[ModelSpec, ModelSpec] | None:
        terms = self.oracle.terms
        if len(terms) < 2:
            return None
        return self._with(terms=terms[:1]), self._with(terms=terms[1:], intercept=0.0)

    def _with(self, **changes: Any) -> "Analytic":
        return Analytic(replace(self.oracle, **changes))

    def coefficients(self) -> Floats:
        """Return the weight of each feature. It raises UsageError unless the model is linear."""
        coefficients = np.zeros(self.n_features)
        for term in self.oracle.terms:
            if not (isinstance(term, Product) and term.is_linear):
                raise UsageError(f"{self.oracle} is not a linear model.")
            coefficients[term.features[0]] += term.weight
        return coefficients

    def _linear_model(self) -> Any:
        linear_model = require("sklearn.linear_model", "A linear model")
        width = self.n_features
        model = linear_model.LinearRegression().fit(np.eye(width), np.zeros(width))
        model.coef_, model.intercept_ = self.coefficients(), np.float64(self.oracle.intercept)
        return model


@stored_as("Factorial")
@dataclass(frozen=True, eq=False)
class Factorial(Analytic):
    """One of the two factorial examples, as the XGBoost tree that is fitted to it."""

    name: Literal["linear", "product"]

    def build(self, model_class: str) -> Any:
        return factorial_example(self.name).fit()

    def describe(self) -> str:
        return f"one tree, fitted on a factorial design to {self.oracle}"

    def source(self, model_class: str) -> str:
        example = factorial_example(self.name)
        rows, counts = np.unique(example.X, axis=0, return_counts=True)
        return _FACTORIAL_SOURCE.format(
            rows=rows[::-1].tolist(),
            repeats=counts[0],
            parameters=example.parameters,
            target=self.oracle.text("X[:, {}]".format),
        )


def _restricted_term(term: Term, features: set[int]) -> Term | None:
    """Return the term without its factors on other features, or None if nothing is left."""
    if not isinstance(term, Product):
        return term if features.issuperset(term.features) else None
    factors = tuple(factor for factor in term.factors if factor.feature in features)
    return replace(term, factors=factors) if factors else None


@runtime_checkable
class ClosedForm(Protocol):
    """What an entry point of `shapcheck.oracles` must offer. An `Oracle` does."""

    @property
    def background(self) -> Floats:
        """The rows on which the closed form is exact."""

    def predict(self, X: Floats) -> Floats: ...

    def explain(self, X: Floats) -> object:
        """Return the closed form's values, in any shape that an explainer may return."""


@stored_as("Foreign")
@dataclass(frozen=True, eq=False)
class Foreign(ModelSpec):
    """An oracle from another package, by the name of its entry point.

    The truth comes from enumeration, which the closed form must match on every use.
    """

    name: str

    @property
    def closed_form(self) -> ClosedForm:
        return _load_oracle(self.name)

    @property
    def n_features(self) -> int:
        return int(self.closed_form.background.shape[1])

    @property
    def traits(self) -> frozenset[str]:
        return frozenset({"interacting"})

    def build(self, model_class: str) -> Any:
        return CallableModel(self.read(None, model_class))

    def read(self, built: Any, model_class: str) -> Model:
        return Function(self._predict, self.n_features)

    def confirm(self, truth: Truth) -> None:
        model, X = truth.problem.model, truth.problem.encoded.X
        game = Interventional(self.closed_form.background)
        own = Truth.of(Problem(model, X, game, Shapley(interactions=True)))
        claimed = as_attribution(self.closed_form.explain(X), own.values.shape)
        for part in ("values", "base", "interactions"):
            if getattr(claimed, part) is not None:
                own.confirm(f"the oracle's {part}", getattr(claimed, part), getattr(own, part))

    def _predict(self, X: Floats) -> Floats:
        return self.closed_form.predict(X)

    def describe(self) -> str:
        return f"the oracle {self.name}"

    def source(self, model_class: str) -> str:
        target = extensions.offered("oracles")[self.name].value
        body = f"import pkgutil\n\n    return pkgutil.resolve_name({target!r}).predict"
        return f"def make_model():\n    {body}\n"


@cache
def _load_oracle(name: str) -> ClosedForm:
    found: ClosedForm = extensions.load("oracles", name, ClosedForm)
    if found.background.shape[1] > MAX_TABLE_FEATURES:
        raise UsageError(f"The oracle {name} has more than {MAX_TABLE_FEATURES} features.")
    return found


_STACKED_SOURCE = """\
def make_model():
{outputs}
    outputs = [{calls}]

    def model(X):
        margins = np.column_stack([output(X) for output in outputs])
        return {returned}

    return model
"""
_RETURNED = {
    None: "margins",
    "logit": "np.exp(-np.logaddexp(0, -margins))",
    "softmax": "np.exp(margins - np.logaddexp.reduce(margins, axis=1, keepdims=True))",
}
_HEADINGS = {"logit": "the logistic function of", "softmax": "the softmax of"}


@stored_as("Stacked")
@dataclass(frozen=True, eq=False)
class Stacked(ModelSpec):
    """A function with several outputs or with probabilities, or a linear classifier's margins.

    Attributes:
        outputs: A model with one output for each. With a `link`, they are margins.
    """

    outputs: tuple[ModelSpec, ...]
    link: Link | None = None

    def __post_init__(self) -> None:
        if len({each.n_features for each in self.outputs}) != 1:
            raise UsageError("A model needs outputs, and all of them over the same features.")

    @classmethod
    def from_one(cls, model: ModelSpec, count: int = 3) -> "Stacked | None":
        """Make `count` outputs of one model, each with its own sign, size and order of columns.

        The first is the model itself. Returns None if the model cannot be varied like that.
        """
        width, outputs = model.n_features, [model]
        for k in range(1, count):
            moved = model.restricted([(j + k) % width for j in range(width)])
            if (scaled := moved and moved.scaled((-1) ** k * (k + 2) / 4)) is None:
                return None
            outputs.append(scaled)
        return cls(tuple(outputs))

    @property
    def n_features(self) -> int:
        return self.outputs[0].n_features

    @property
    def traits(self) -> frozenset[str]:
        found = {
            "multi_output": len(self.outputs) > 1,
            "interacting": self.link and len(self.read().used) > 1,
        }
        own = frozenset(trait for trait, has in found.items() if has)
        return own.union(*(each.traits for each in self.outputs))

    def build(self, model_class: str) -> Any:
        if model_class == kinds.LOGISTIC:
            return _logistic_model(self._linear_outputs())
        return CallableModel(self.read())

    def read(self, built: Any = None, model_class: str = "") -> Model:
        margins = Stack(tuple(each.read(None, kinds.CALLABLE) for each in self.outputs))
        if model_class == kinds.LOGISTIC:
            return replace(margins, origin=_linear_origin(built, model_class))
        return margins if self.link is None else Linked(margins, self.link)

    def describe(self) -> str:
        lines = [each.describe() for each in self.outputs]
        if len(lines) > 1:
            lines = [f"output {k}: {line}" for k, line in enumerate(lines)]
        return "\n".join(lines if self.link is None else [_HEADINGS[self.link], *lines])

    def source(self, model_class: str) -> str:
        if model_class == kinds.LOGISTIC:
            return _logistic_source(self._linear_outputs())
        names = [f"make_output_{k}" for k in range(len(self.outputs))]
        texts = (
            each.source(kinds.CALLABLE).replace("make_model", name)
            for name, each in zip(names, self.outputs, strict=True)
        )
        return _STACKED_SOURCE.format(
            outputs=textwrap.indent("\n".join(texts), "    "),
            calls=", ".join(f"{name}()" for name in names),
            returned=_RETURNED[self.link] + ("[:, 0]" if len(names) == 1 else ""),
        )

    def restricted(self, features: Sequence[int]) -> ModelSpec | None:
        return self._map_outputs(lambda output: output.restricted(features))

    def scaled(self, factor: float) -> ModelSpec | None:
        """Scale every output. With a link, that scales the margins."""
        return self._map_outputs(lambda output: output.scaled(factor))

    def dimensions(self) -> Sequence[Dimension[ModelSpec]]:
        count = len(self.outputs)
        inner = (
            replace(
                own,
                unit=own.unit if count == 1 else f"{own.unit} of output {k}",
                keep=partial(self._with_smaller_output, k, own),
            )
            for k, output in enumerate(self.outputs)
            for own in output.dimensions()
        )
        return [Dimension("outputs", count, self._with_only, least=min(count, 2)), *inner]

    def simpler(self, model_class: str) -> Iterator[ModelSpec]:
        for k, output in enumerate(self.outputs):
            yield from (self._with_output(k, each) for each in output.simpler(kinds.CALLABLE))

    def parts(self) -> tuple[ModelSpec, ModelSpec] | None:
        pairs = [pair for each in self.outputs if (pair := each.parts())]
        if self.link or len(pairs) < len(self.outputs):
            return None
        first, second = zip(*pairs, strict=True)
        return Stacked(first), Stacked(second)

    def _linear_outputs(self) -> list[Analytic]:
        linear = [each for each in self.outputs if isinstance(each, Analytic)]
        if self.link or len(linear) < len(self.outputs):
            raise UsageError("A linear classifier needs a linear margin for each class.")
        return linear

    def _map_outputs(self, change: Callable[[ModelSpec], ModelSpec | None]) -> ModelSpec | None:
        changed = tuple(filter(None, map(change, self.outputs)))
        return replace(self, outputs=changed) if len(changed) == len(self.outputs) else None

    def _with_output(self, k: int, output: ModelSpec) -> ModelSpec:
        return replace(self, outputs=(*self.outputs[:k], output, *self.outputs[k + 1 :]))

    def _with_only(self, keep: Sequence[int]) -> ModelSpec:
        return replace(self, outputs=tuple(self.outputs[k] for k in keep))

    def _with_smaller_output(
        self, k: int, own: Dimension[ModelSpec], keep: Sequence[int]
    ) -> ModelSpec | None:
        output = own.keep(keep)
        return output and self._with_output(k, output)


Returns = Literal["float64", "float32", "int64", "bool", "pandas for pandas", "pandas"]
# For each type of output, its description and its traits.
RETURNS: dict[Returns, tuple[str, frozenset[str]]] = {
    "float64": ("", frozenset()),
    "float32": ("It returns float32.", frozenset({"float32"})),
    "int64": ("It returns int64.", frozenset({"integer_output"})),
    "bool": ("It returns booleans.", frozenset({"boolean_output"})),
    "pandas for pandas": (
        "For a DataFrame, it returns a Series or a DataFrame with the same index.",
        frozenset({"pandas_output"}),
    ),
    "pandas": ("It returns a Series or a DataFrame.", frozenset({"pandas_output"})),
}
_WRAPPED_SOURCE = """\
from typing import Any


{helper}

def make_model():
{inner}
    function = make_function()
    return lambda X: with_types(function, {returns!r}, {is_rotated}, X)
"""


def with_types(function: Any, returns: str, is_rotated: bool, X: Any) -> Any:
    """Call a function of arrays as a user's model, which takes and returns other types."""
    index = X.index if hasattr(X, "columns") else None
    if index is not None:
        columns = sorted(X.columns, key=lambda name: int(name[1:])) if is_rotated else X.columns
        X = X[columns].to_numpy(float, na_value=np.nan)
    elif is_rotated:
        X = np.roll(X, -1, axis=-1)
    outputs = function(X)
    if not returns.startswith("pandas"):
        # A cast that would change a number is left out, as for a model that was shrunk.
        narrow = outputs.astype(returns)
        return narrow if np.array_equal(narrow, outputs) else outputs
    if returns == "pandas" or index is not None:
        import pandas as pd

        return (pd.Series if outputs.ndim == 1 else pd.DataFrame)(outputs, index=index)
    return outputs


@stored_as("Wrapped")
@dataclass(frozen=True, eq=False)
class Wrapped(ModelSpec):
    """A function that gives the numbers of another one, in other types. It also takes pd.NA.

    Attributes:
        is_rotated: Whether it reads a DataFrame by name, and expects the last column first in an
            array. That is the order of the container "rotated-frame".
    """

    inner: ModelSpec
    returns: Returns = "float64"
    is_rotated: bool = False

    @property
    def n_features(self) -> int:
        return self.inner.n_features

    @property
    def traits(self) -> frozenset[str]:
        return self.inner.traits | RETURNS[self.returns][1]

    @property
    def classes(self) -> tuple[str, ...]:
        return kinds.CALLABLES

    def build(self, model_class: str) -> Any:
        function: Any = partial(
            with_types, self.inner.build(model_class), self.returns, self.is_rotated
        )
        function.__name__ = "model"
        return function

    def read(self, built: Any, model_class: str) -> Model:
        return self.inner.read(None, model_class)

    def describe(self) -> str:
        order = "It takes an array in the background's column order." if self.is_rotated else ""
        return "\n".join(filter(None, [self.inner.describe(), order, RETURNS[self.returns][0]]))

    def source(self, model_class: str) -> str:
        inner = self.inner.source(model_class).replace("def make_model(", "def make_function(")
        return _WRAPPED_SOURCE.format(
            helper=inspect.getsource(with_types),
            inner=textwrap.indent(inner, "    "),
            returns=self.returns,
            is_rotated=self.is_rotated,
        )

    def restricted(self, features: Sequence[int]) -> ModelSpec | None:
        return self._around(self.inner.restricted(features))

    def scaled(self, factor: float) -> ModelSpec | None:
        return self._around(self.inner.scaled(factor))

    def dimensions(self) -> Sequence[Dimension[ModelSpec]]:
        return [replace(own, keep=partial(self._cut, own)) for own in self.inner.dimensions()]

    def simpler(self, model_class: str) -> Iterator[ModelSpec]:
        if self.returns != "float64":
            yield replace(self, returns="float64")
        yield from (replace(self, inner=each) for each in self.inner.simpler(model_class))

    def _around(self, inner: ModelSpec | None) -> ModelSpec | None:
        return inner and replace(self, inner=inner)

    def _cut(self, own: Dimension[ModelSpec], keep: Sequence[int]) -> ModelSpec | None:
        return self._around(own.keep(keep))
