"""Values of a model inside a calibrator or a transformed target are judged on that model's scale.

People often explain the booster inside a `CalibratedClassifierCV`, or the regressor of a
`TransformedTargetRegressor`. Such values are not those of the wrapper, and yet they can be right.
Their sums show whether they are of the wrapper, of one fold or of the mean of the folds, and the
verdict names that model. To hold them to the wrapper, pass `model_output="probability"` or
`"response"`.

Implementation:

This module also finds the last step of a text pipeline, whose columns are words.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shapcheck import models
from shapcheck.adapters.interface import BuiltExplainer
from shapcheck.audits import objects
from shapcheck.audits.options import AuditOptions
from shapcheck.audits.stored import Stored, read_stored
from shapcheck.audits.stored.reading import errors_of
from shapcheck.audits.stored.rows import without_key
from shapcheck.contract.errors import UsageError, refusals
from shapcheck.contract.explainer import Explainer
from shapcheck.contract.extensions import require
from shapcheck.models import steps
from shapcheck.models.function import GivenRows
from shapcheck.models.registry import library_of
from shapcheck.tables.containers import is_texts, take
from shapcheck.truth import Problem, Truth

Reader = Callable[[Problem], Stored]

_ROWS, _CALLED_ROWS = 256, 8
# From this many rows on, an unknown base can be estimated from the rows themselves.
_CENTRED = 4
# Values are of an inner model if they miss its output by less than this share of it, and also by
# less than this share of their miss of the wrapper's output.
_NEAR = 0.1
# Reasons without values are those of a model if they miss its own by no more than this share.
_SAME = 1e-6


class Texts:
    """A first step that lets a text pipeline take a table with one column of texts."""

    feature_names_in_ = ("text",)

    def transform(self, table: Any) -> Any:
        return table["text"]

    def get_feature_names_out(self, names: Any) -> None:
        """The next step names its own columns."""


def opened(given: AuditOptions) -> AuditOptions:
    """Take the model out of a mere container, and turn a pipeline's texts into a table."""
    X, background = (without_key(None, each, given.key) for each in (given.X, given.background))
    model = library_of(given.model).unwrapped(given.model, GivenRows.of(X, background))
    first, last = steps.parts_of(model, given.model_output)
    reads_tokens = hasattr(getattr(given.explainer, "masker", None), "tokenizer")
    if not (first and is_texts(X)) or reads_tokens:
        return replace(given, model=model)
    if not (background is None or is_texts(background)):
        raise UsageError("X holds texts, and the background does not. Pass some texts for it too.")
    series = require("pandas", "A text pipeline").Series
    X, background = (
        None if each is None else series(each, dtype=object).to_frame("text")
        for each in (X, background)
    )
    pipeline = require("sklearn.pipeline", "A pipeline").make_pipeline(Texts(), *first, last)
    return replace(given, model=pipeline, X=X, background=background)


def takes_texts(model: Any) -> bool:
    """Whether `opened` made this pipeline. Only its last step has columns to explain."""
    return any(isinstance(step, Texts) for step in steps.parts_of(model, "raw")[0])


def resolve(given: AuditOptions, stored: Reader | None) -> AuditOptions:
    """Return the options for the model that was explained: the given one, or one inside it.

    Args:
        stored: Reads the stored values, if there are any, as the answer to a problem.
    """
    explainer = given.explainer
    # A stated scale or link is a claim about the values, and they are held to it.
    is_open = given.model_output == "raw" and given.link in (None, "identity")
    is_object = isinstance(explainer, BuiltExplainer)
    is_function = callable(explainer) and not isinstance(explainer, Explainer)
    if not (is_open and (stored or is_object or is_function)):
        return given
    if not (inner := dict(_candidates(given, with_mean=not is_object))):
        return given
    if is_object:
        name = _of_object(explainer, given, inner)
    else:
        name = _nearest(given, inner, stored or partial(_answer, explainer))
    return replace(inner[name], explained=name) if name else given


def _candidates(given: AuditOptions, *, with_mean: bool) -> Iterator[tuple[str, AuditOptions]]:
    """Yield the name and the options of each inner model that the values could be of."""
    change, inner = steps.rescaled_by(given.model)
    if not inner:
        return
    rows = given.X, given.X if given.background is None else given.background
    try:
        read = [models.read(each, *rows) for each in inner]
    except UsageError:
        return
    # A binary margin is that of the second class.
    output = None if read[0].n_outputs == 1 and given.output == 1 else given.output
    if read[0].n_outputs == 1 and given.output == 0 and hasattr(given.model, "classes_"):
        return
    for fold, each in enumerate(inner):
        which = f" of fold {fold}" if len(inner) > 1 else ""
        yield f"the inner model{which}, {change}", replace(given, model=each, output=output)
    if len(inner) > 1 and with_mean:
        of_mean = replace(given, model=inner, output=output)
        yield f"the mean of the {len(inner)} inner models, {change}", of_mean


def _of_object(built: BuiltExplainer, given: AuditOptions, inner: dict[str, AuditOptions]) -> str:
    """Name the model of an object. If it read a model itself, that cannot be the wrapper."""
    if built.function is not None:
        fitting = (name for name, each in {"": given, **inner}.items() if _explains(built, each))
        return next(fitting, "")
    if len(inner) == 1:
        return next(iter(inner))
    return min(inner, key=lambda name: _object_sum_error(built, inner[name]))


def _explains(built: BuiltExplainer, given: AuditOptions) -> bool:
    last = _last_step(given)
    return any(objects.explains(built, each.model, each.X) for each in (given, last))


def _object_sum_error(built: BuiltExplainer, given: AuditOptions) -> float:
    """How far the object's values and base are from adding up to this model's output."""
    with suppress(UsageError), refusals(built.name):
        last = _last_step(given)
        model = objects.resolve(built, last)[1].model
        rows = take(model.schema.aligned(last.X), slice(_CALLED_ROWS))
        found = next(iter(built.calls.values()))(rows, False, 0, None)
        values, base = found[:2] if isinstance(found, tuple) else (found.values, found.base_values)
        sums = np.reshape(np.sum(values, axis=1) + base, (rows.shape[0], -1))
        gaps: Any = sums[:, -1] - model.predict(rows)[:, -1]
        return float(abs(gaps).mean())
    return np.inf


def _last_step(given: AuditOptions) -> AuditOptions:
    origin = objects.model_alone(given.model, given.X).origin
    if origin is None or not origin.is_pipeline:
        return given
    return replace(given, model=origin.last_step, X=origin.transform(given.X), sources=None)


def _answer(function: Callable[[Any], Any], problem: Problem) -> Stored:
    """What a function of the rows gives for a few of them."""
    few = problem.with_rows(slice(_CALLED_ROWS))
    with refusals("explainer"):
        found = function(few.X.copy())
    return read_stored(few, *(found[:2] if isinstance(found, tuple) else (found, None)))


def _nearest(given: AuditOptions, inner: dict[str, AuditOptions], read: Reader) -> str:
    """Name the inner model whose output the values add up to, or return ""."""
    outer = _sum_error(given, read)
    errors = {name: _sum_error(each, read) for name, each in inner.items()}
    name = min(errors, key=errors.__getitem__)
    if errors[name] <= _NEAR and _has_only_names(inner[name], read):
        # A change of scale moves few names, so nearly right ones can well be the wrapper's.
        if outer == np.inf and given.output is None:
            outer = _sum_error(replace(given, output=1), read)
        return name if errors[name] <= _SAME or errors[name] < outer < np.inf else ""
    return name if errors[name] <= _NEAR * min(1, outer) else ""


def _has_only_names(given: AuditOptions, read: Reader) -> bool:
    stored = read(given.problem())
    return stored.is_partial and stored.listing is not None and stored.listing.values is None


def _sum_error(given: AuditOptions, read: Reader) -> float:
    """By what share most rows of values fail to add up to this model's output less its base."""
    try:
        stored = read(given.problem())
        if stored.is_partial:
            # A few reasons add up to nothing, so they are compared with some true values.
            counts = (min(each, len(stored.attribution.values)) for each in (_ROWS, _CALLED_ROWS))
            found = (errors_of(stored, np.arange(count)) for count in counts)
            return next((float(each.mean()) for each in found if each is not None), np.inf)
        problem = stored.problem.with_rows(slice(_ROWS))
        output = problem.model.predict(problem.X)
        sums = stored.attribution.values[:_ROWS].sum(axis=1).reshape(len(output), -1)
        if (background := problem.game.background) is not None:
            weights = problem.game.weights
            output = output - np.average(problem.model.predict(background), axis=0, weights=weights)
        elif len(output) >= _CENTRED:
            output, sums = (each - np.median(each, axis=0) for each in (output, sums))
        else:
            output = output - Truth.of(problem).base.reshape(len(output), -1)
    except UsageError:
        return np.inf
    errors, size = np.nan_to_num(np.abs(sums - output), nan=1e300), np.abs(output).mean()
    return float(np.quantile(errors, 0.75) / size) if size else np.inf
