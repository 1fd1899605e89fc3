"""shapcheck computes exact values by the quickest method that a model's type allows.

Trees, linear models with their links, RBF kernel machines, EBMs and sums of these have a *closed
form*: a formula that takes any number of features. The linear models are those of scikit-learn,
including GLMs, linear discriminant analysis and linear SVMs. Any other model is *enumerated*, which
means that shapcheck predicts on every coalition. No model is approximated.

A closed form is used only if the object's type proves it, or if you state it in `sources`. A
subclass counts as its library's class if it only changes training. It is enumerated if the subclass
or the object replaces `predict`, `transform` or a private method behind them.

An unfitted or damaged model raises `UnreadableModel`.

Implementation:

Turns a user's object into a `Model` on the scale that the user asks for.

`read` takes any wrappers and pipeline steps off the object, lets the object's library read the raw
output, and then moves to the scale of `model_output`. The link between a margin and a prediction is
found by comparing the two on a sample, so no table of each library's objectives is needed.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UsageError, unknown
from shapcheck.contract.words import counted
from shapcheck.models.composed import INVERSES, Link, Linked, Rescaled
from shapcheck.models.function import Function, GivenRows, black_box, validated
from shapcheck.models.libraries.torch import flattened, is_module
from shapcheck.models.library import Method, fitted_names
from shapcheck.models.model import Model, ModelOutput, Origin, Sources
from shapcheck.models.parametric import Linear
from shapcheck.models.pipelines import read_pipeline
from shapcheck.models.products import LinkedScore
from shapcheck.models.registry import is_tree_model, library_of, trees_if_readable
from shapcheck.models.steps import labels_through, parts_of, rescaled_by
from shapcheck.models.sums import holds_on_hybrids, read_combination, read_mean
from shapcheck.models.trees import Trees
from shapcheck.tables.containers import dense, is_texts
from shapcheck.tables.views import Tensors, view_of

# The outputs of a function and of a torch module, which have no other scale.
_CALLS = ("output", "forward")
# The methods that can give each scale, in the order in which they are tried.
_METHODS = {
    "raw": ("decision_function", "predict_proba", "predict"),
    "probability": ("predict_proba", "predict"),
    "response": ("predict",),
}
_MEANINGS = {
    "predict": "`predict`",
    "predict_proba": "the probability of each class",
    "output": "the function's output",
    "forward": "the module's output in evaluation mode",
    "mean path length": "the mean path length",
    "margin": "the margin, the score from which the model derives its prediction",
}


def read(
    model: Any,
    X: Any = None,
    background: Any = None,
    *,
    output: int | None = None,
    model_output: ModelOutput = "raw",
    sources: Sources | None = None,
) -> Model:
    """Read a user's object as a model, of all its outputs or of the chosen one.

    Only the raw output of a bare tree model can be read without the rows.

    Raises:
        UnreadableModel: for an object that cannot be read exactly.
    """
    if model_output not in get_args(ModelOutput):
        raise unknown("model_output", model_output, get_args(ModelOutput))
    if not isinstance(sources, Mapping | None):
        raise UsageError(
            'sources maps derived columns to original ones, as in {"ratio": ["debt", "income"]}, '
            f"and is not a {type(sources).__name__}."
        )
    view = None if is_tree_model(model) else view_of(X, background)
    if view is not None:
        model, X = _of_flat_rows(model, view, model_output), view.flatten(X)
        background = None if background is None else view.flatten(background, "background")
    elif hasattr(X, "new_tensor"):
        model = _of_tensors(model, X)
    whole = _read_all_outputs(model, GivenRows.of(X, background), model_output, sources)
    if view is not None:
        assert whole.origin is not None
        schema = replace(whole.schema, names=view.names, view=view)
        whole = replace(whole, origin=replace(whole.origin, schema=schema))
    return whole if output is None else with_output(whole, output)


def _of_flat_rows(model: Any, view: Tensors, model_output: ModelOutput) -> Any:
    """Wrap a model of images, sequences or several inputs as one that takes them as a table."""
    if isinstance(model, list | tuple):
        return [_of_flat_rows(each, view, model_output) for each in model]
    if is_module(model):
        return flattened(model, view)
    name = next((each for each in _METHODS[model_output] if hasattr(model, each)), None)
    if name is None and not callable(model):
        raise UsageError(
            "For images, tensors and several inputs, pass a function of them, a torch module or a "
            f"model with `predict`, and not a {type(model).__name__}."
        )

    def function(rows: Any) -> Any:
        # The second argument of a `predict` is an option, such as Keras's batch size.
        return getattr(model, name)(view.restore(rows)) if name else view.call(model, rows)

    return _named_after(model, function, name)


def _of_tensors(model: Any, X: Any) -> Any:
    """Wrap a plain function so that it gets a table as a tensor like X. Other models stay."""
    if isinstance(model, list | tuple):
        return [_of_tensors(each, X) for each in model]
    # The method of an estimator takes arrays, as the estimator does.
    owner = getattr(model, "__self__", model)
    if not callable(model) or is_module(model) or hasattr(owner, "predict"):
        return model

    def function(rows: Any) -> Any:
        # Whole numbers become floats only if the background has fractions.
        is_like_X = X.is_floating_point() or (rows == rows.astype(np.int64)).all()
        return model((X if is_like_X else X[:0].float()).new_tensor(np.ascontiguousarray(rows)))

    return _named_after(model, function)


def _named_after(model: Any, function: Any, method: str | None = None) -> Any:
    title = getattr(model, "__name__", type(model).__name__)
    function.__name__ = function.__qualname__ = f"{title}.{method}" if method else title
    return function


def _read_all_outputs(
    model: Any, given: GivenRows, model_output: ModelOutput, sources: Sources | None = None
) -> Model:
    model = library_of(model).unwrapped(model, given)
    if isinstance(model, list | tuple):
        names = [fitted_names(library_of(each).unwrapped(each, given)) for each in model]
        return read_mean(model, names, given, model_output, sources, _read_all_outputs)
    steps, last = parts_of(model, model_output)
    if not steps and (summed := _read_sum(last, given, sources)):
        return _Scales(summed, given).model_for(model_output)
    # `sources` may be meant for a pipeline inside a calibrator, which an audit can read later.
    if not steps and any(parts_of(each, "raw")[0] for each in rescaled_by(last)[1]):
        sources = None
    if steps and is_texts(given.X):
        raise UsageError(
            "X holds texts, which have no columns. For the values of the words, explain model[-1], "
            "and pass X and any background through model[:-1].transform."
        )
    if steps:
        read_last = partial(_read_all_outputs, last, model_output=model_output)
        return read_pipeline(model, given, steps, last, read_last, sources)
    if sources:
        raise UsageError(
            f"sources describes the steps of a pipeline, and shapcheck sees none in this "
            f"{type(model).__name__}. Leave out sources."
        )
    is_read = isinstance(last, Trees) and last.origin is not None
    raw = last if is_read else library_of(last).read(last, given)
    return _Scales(raw, given).model_for(model_output)


def _read_sum(model: Any, given: GivenRows, sources: Sources | None) -> Model | None:
    """Read the raw output of an object that is a sum of other models, or return None."""
    library = library_of(model)
    if (combination := library.combination(model, given)) is None:
        return None
    schema, (output, method) = library.schema(model, given), library.raw_method(model, given)
    origin = Origin(model, schema, dense, validated(method, schema), output)
    return read_combination(combination, origin, given, sources, _read_all_outputs)


def describe(model: Any, missing_texts: Collection[str] = ()) -> Origin:
    """Describe the columns and labels that a model takes, before any rows are known.

    The schema has the width 0 if the model does not say how many columns it takes.

    Args:
        missing_texts: The texts, such as "NA", that stand for a missing cell in a file.
    """
    steps, last = parts_of(model, "raw")
    if not steps and (trees := trees_if_readable(last)) and trees.origin:
        return replace(trees.origin, labels=library_of(last).labels(last, trees))
    source, given = model if steps else last, GivenRows(np.zeros((1, 1)))
    library = library_of(source)
    library.check_fitted(source)
    schema = library.schema(source, given)
    if schema.names is None and schema.width == 1 and not hasattr(model, "n_features_in_"):
        schema = replace(schema, width=0)
    labels = labels_through([*steps, last], schema.width, missing_texts)
    predict = validated(library.predict_method(source, given), schema)
    return Origin(source, schema, dense, predict, labels=labels)


def with_output(model: Model, output: Any) -> Model:
    """Return the model of one class or target of a user's object."""
    origin, count = model.origin, model.n_outputs
    assert origin is not None
    if isinstance(output, bool) or not hasattr(output, "__index__") or output < 0:
        raise UsageError(
            f"output is the position of a class or target, from 0, and not {output!r}."
        )
    if output >= count:
        raise UsageError(
            f"This {origin.schema.model_class} has {counted(count, 'output')}, counted from 0, so "
            f"there is no output {output}. A binary booster has one output, and needs no choice."
        )
    if count == 1:
        return model
    chosen = replace(
        origin,
        predict=lambda rows: origin.predict(rows)[:, [output]],
        output=f"{origin.output}, output {output}",
        scale=lambda: (origin.link, f"{origin.meaning} (output {output})"),
        chosen_output=int(output),
        all_outputs=count,
    )
    return replace(model.one_output(output), origin=chosen)


def probability_of(raw: Model, X: Any, background: Any, *, is_rescaled: bool) -> Model:
    """Return a classifier's probabilities as a model that, without its origin, can be pickled."""
    scales = _Scales(raw, GivenRows(X, background))
    scaled = scales.model_for("probability")
    assert scaled.origin is not None
    if scales.origin.output != "margin" and scaled.trees is not None:
        return scaled
    link: Link = "softmax" if scaled.origin.link == "softmax" else "logit"
    factor = (
        1.0 if scaled.origin.link == link else _logistic_factor(raw.predict(X), scaled.predict(X))
    )
    kind = Rescaled if is_rescaled and link == "logit" else Linked
    origin = replace(scaled.origin, encode=scales.origin.encode)
    return kind(replace(raw, origin=None), link, factor, precision=raw.precision, origin=origin)


def _logistic_factor(margins: Floats, probabilities: Floats) -> float:
    """Return the c, to three digits, for which the probabilities are logistic(c × margins)."""
    if margins.shape == probabilities.shape:
        at = np.abs(margins).argmax()
        with np.errstate(all="ignore"):
            odds = probabilities.flat[at] / (1 - probabilities.flat[at])
            factor = float(f"{np.log(odds) / margins.flat[at]:.3g}")
            if factor > 0 and np.allclose(
                INVERSES["logit"](factor * margins), probabilities, atol=0
            ):
                return factor
    raise UsageError(
        "shapcheck does not know how this model turns its raw scores into probabilities. Pass "
        "model.predict_proba as the model."
    )


class _Scales:
    """The scales of one object: its raw output, its probabilities and its prediction."""

    def __init__(self, raw: Model, given: GivenRows) -> None:
        assert raw.origin is not None
        self.raw, self.given, self.source = raw, given, raw.origin.source
        self.library = library_of(self.source)
        self.predict = self.library.predict_method(self.source, given)
        self.origin = replace(raw.origin, scale=self._raw_scale, replaced=self._replaced())

    def model_for(self, model_output: ModelOutput) -> Model:
        """Return the model on this scale. It keeps its structure where the link is the identity."""
        raw, origin = self.raw, replace(self.origin, model_output=model_output)
        if model_output == "raw":
            return replace(raw, origin=origin)
        if model_output == "probability":
            output, method = "predict_proba", self._probability_method()
            meaning = f"the probability{self._of_class()}"
        else:
            output, method, meaning = "predict", self.predict, "`predict`"
            self._check_numeric_labels()
        if origin.output in (output, *_CALLS):
            return replace(raw, origin=origin)
        if origin.output == "predict" and isinstance(getattr(raw, "last", raw), LinkedScore):
            return replace(raw, origin=origin)  # The model's `predict` is its probability.
        origin = replace(origin, output=output, scale=lambda: (self.origin.link, meaning))
        # A sample cannot show that an overridden method follows the margin on all rows.
        is_known = not self.library.overrides(self.source)
        link = self._link_of(method) if is_known else None
        if link == "identity" and not isinstance(raw, Function):
            return replace(raw, origin=replace(origin, predict=validated(method, origin.schema)))

        if link and isinstance(raw, Linear) and link == self.library.link(self.source, output):
            own = replace(origin, predict=validated(method, origin.schema))
            kind: Any = link
            linked = LinkedScore(
                replace(raw, origin=None), kind, precision=raw.precision, origin=own
            )
            if holds_on_hybrids(linked, self.given.samples(origin.schema)):
                return linked

        def shifted(rows: Any, offset: Floats) -> Floats:
            return INVERSES[link or ""](raw.predict(rows) + offset)

        schema, replaced = origin.schema, origin.replaced if link else None
        box = black_box(self.source, self.given, schema, method, output, shifted if link else None)
        return replace(
            box,
            origin=replace(origin, encode=box.encode, predict=box.predict, replaced=replaced),
            reads=frozenset(raw.columns[sorted(raw.used)].tolist()) if is_known else None,
            precision="float32" if raw.precision == "float32" else box.precision,
        )

    def _replaced(self) -> Floats | None:
        """Return the intercept that an offset replaces, or None if the output takes no offset."""
        if self.raw.origin and self.raw.origin.output == "predict_proba":
            return None
        if self.library.offset_replaces_intercept:
            return None if self.raw.trees is None else self.raw.intercept
        return np.zeros(self.raw.n_outputs)

    def _raw_scale(self) -> tuple[str | None, str]:
        """Return the link of the raw output, and its meaning in plain words."""
        link, output = None, self.origin.output
        if output == "margin" and self.given.X is not None:
            # The raw output can be explained even if the object's other methods fail.
            with suppress(UsageError):
                link = self._link_of(self._class_probabilities() or self.predict)
        by_link = {
            "identity": "`predict`",
            "log": "the logarithm of `predict`",
            "logit": f"the log-odds{self._of_class()}",
            "softmax": "the margin of each class, whose softmax is the probabilities",
        }
        return link, by_link[link] if link else _MEANINGS.get(output, "the model's output")

    def _on_sample(self, method: Method) -> Floats:
        schema = self.origin.schema
        return np.concatenate([*map(validated(method, schema), self.given.samples(schema))])

    def _link_of(self, method: Method) -> str | None:
        """Return the link that takes the method's output to the margin on a sample, if any does."""
        margin = np.concatenate([*map(self.raw.predict, self.given.samples(self.origin.schema))])
        target = self._on_sample(method)
        if self.origin.output != "margin" or margin.shape != target.shape:
            return None
        names = [name for name in INVERSES if name != "softmax" or margin.shape[1] > 1]
        with np.errstate(over="ignore"):
            errors = {name: np.abs(INVERSES[name](margin) - target) for name in names}
        best = min(names, key=lambda name: float(errors[name].max()))
        share = 1e-12 if best == "identity" else 1e-5
        return best if (errors[best] <= share * (np.abs(target) + 1e-9)).all() else None

    def _class_probabilities(self) -> Method | None:
        """Return `predict_proba`, of the second class alone if the model has one margin."""
        method = self.library.probability_method(self.source, self.given)
        if method is None or self.origin.output != "margin" or self.raw.n_outputs > 1:
            return method
        return lambda rows: np.asarray(method(rows))[:, -1]

    def _probability_method(self) -> Method:
        """Return the method that gives probabilities, or raise UsageError if there is none."""
        if method := self._class_probabilities():
            return method
        # A Booster or a plain function has no `predict_proba`, yet it may give probabilities.
        origin = self.origin
        is_linked = origin.output == "margin" and origin.link not in ("identity", "log")
        if origin.output in _CALLS or (is_linked and not hasattr(self.source, "classes_")):
            found = self._on_sample(self.predict)
            is_labels = origin.link is None and is_linked and (found == found.round()).all()
            if found.min() >= 0 and found.max() <= 1 and not is_labels:
                return self.predict
        raise UsageError(
            f"This {origin.schema.model_class} gives no probabilities. Use "
            'model_output="raw", or "response" for what its `predict` gives.'
        )

    def _check_numeric_labels(self) -> None:
        labels = np.asarray(getattr(self.source, "classes_", ()), dtype=object)
        if len(labels) > 2 or any(isinstance(label, str) for label in labels):
            raise UsageError(
                "This classifier's `predict` gives labels, and their mean has no meaning. "
                'Use model_output="probability".'
            )

    def _of_class(self) -> str:
        labels: Any = getattr(self.source, "classes_", ())
        if self.raw.n_outputs > 1:
            return " of each class"
        return f" of the class {labels[1]}" if len(labels) == 2 else ""
