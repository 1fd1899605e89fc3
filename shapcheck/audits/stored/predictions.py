"""A prediction beside stored values is checked against the model's own output.

Its column has a name like `prediction`, `score`, `margin` or `churn_probability`. An export rarely
says on which scale that is. So the column is compared, up to its own rounding, with the explained
output, the margin, the probability and the predicted class. The scale that most rows match is the
column's, and any other row is FAILED.

If no scale matches, the verdict is COULD NOT JUDGE, because the column may be of another model, of
other rows or of the other class. The same holds for a column of classes that differs from the
predicted class, which another threshold can cause. A column such as `bureau_score` may be no
prediction at all, so it is left unchecked if it matches neither a scale nor the reversed output.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shapcheck.audits.stored.records import Column, Expected
from shapcheck.audits.stored.rows import decimals_in
from shapcheck.checks.tolerance import Tolerance
from shapcheck.contract.arrays import Bools, Floats
from shapcheck.models import Model
from shapcheck.models.composed import INVERSES
from shapcheck.tables.schema import folded
from shapcheck.truth import Truth

_PREDICTED = r"preds?|predict(ions?|ed)?|probs?|probas?|probabilit(y|ies)|yhat|y_hat|log_?odds"
_OUTPUT = rf"{_PREDICTED}|scores?|margin|logit|f_?x|(model|raw)_output"
_FILLER = r"model|raw|final|y|value|class|label|target|of|positive|\d"
_CERTAIN = re.compile(rf"(({_FILLER})_?)*({_OUTPUT})(_?({_OUTPUT}|{_FILLER}))*")
_LIKELY, _POSSIBLE = (
    re.compile(rf"(^|_)({words})($|_)") for words in (_PREDICTED, f"{_OUTPUT}|pd")
)
_ABOUT = re.compile(r"threshold|cutoff|error|time|date|version|latency|lower|upper|std|delta|diff")
# An export often keeps only six digits. Another scale also carries the rounding of the margin.
_DIGITS, _OTHER_SCALE, _NEAR_ZERO = 5e-6, 1e-4, 2.0**-22


class Prediction(NamedTuple):
    """A stored column that may hold the model's output.

    Attributes:
        numbers: One for each row. A class is given by its position.
        output: The output that the heading names, if it names one.
        is_class: Whether every cell is one of the model's classes.
        is_certain: False for a heading such as "risk_score", which may be another model's.
    """

    head: str
    numbers: Floats
    output: int | None
    is_class: bool
    is_certain: bool


class Scale(NamedTuple):
    """One output of the model, with the error that a stored copy of it may have."""

    name: str
    true: Floats
    slack: Floats


def prediction_in(column: Column, height: int, expected: Expected) -> Prediction | None:
    """Read a column as a prediction, or return None if its heading or its cells rule that out."""
    head = "_".join(re.findall(r"[^\W_]+", folded(re.sub("(?<=[a-z])(?=[A-Z])", "_", column.head))))
    is_plain = bool(_CERTAIN.fullmatch(head))
    if not (is_plain or _POSSIBLE.search(head)) or (_ABOUT.search(head) and not is_plain):
        return None
    if any(column.head in features for features in expected.features):
        return None
    classes = _class_positions(column, expected)
    if (numbers := column.numbers_if_any() if classes is None else classes) is None:
        return None
    numbers = numbers.astype(np.float64)
    if column.rows is not None:
        # A long table repeats the prediction on each line. If they differ, it has none.
        low, high = np.full(height, np.inf), np.full(height, -np.inf)
        with np.errstate(invalid="ignore"):
            np.minimum.at(low, column.rows, numbers)
            np.maximum.at(high, column.rows, numbers)
        if 2 * (low < high).sum() > height:
            return None
        numbers = np.where(low == high, low, np.nan)
    is_certain = is_plain or bool(_LIKELY.search(head) and (numbers % 1 > 0).any())
    output = expected.outputs_named([head])[0]
    return Prediction(column.head, numbers, output, classes is not None, is_certain)


def _class_positions(column: Column, expected: Expected) -> Floats | None:
    def positions(count: int | None) -> Floats | None:
        codes, labels = column.cells(count).factorize(use_na_sentinel=False)
        texts = [_label(str(label)) for label in labels]
        if not set(texts) <= set(classes):
            return None
        return np.asarray(np.array([classes.index(text) for text in texts], dtype=float)[codes])

    classes = list(map(_label, expected.classes))
    return None if positions(100) is None else positions(None)


def _label(text: str) -> str:
    text = folded(text).removesuffix(".0")
    return {"false": "0", "true": "1"}.get(text, text)


def scales_of(
    truth: Truth, others: Iterator[tuple[Model, object]], stated: Tolerance
) -> Iterator[Scale]:
    """Yield the model's outputs as `(n, K)`, the cheapest first.

    Args:
        others: The model that the user gave on each of its scales, with its rows.
    """
    problem, own = truth.problem, truth.prediction.reshape(len(truth), -1)
    origin = problem.model.origin
    assert origin is not None
    rounding = truth.bound(stated.precision, np.zeros_like(truth.prediction)).reshape(own.shape)
    yield Scale(problem.meaning, own, 2 * rounding + _DIGITS * np.abs(own))
    link = problem.game.link or (origin.link if origin.model_output == "raw" else None)
    if link in ("logit", "log") or (link == "softmax" and own.shape[1] > 1):
        yield _other_scale(
            "the prediction" if link == "log" else "the probability", INVERSES[link](own)
        )
    for model, rows in others:
        assert model.origin is not None
        yield _other_scale(model.origin.meaning, model.origin.predict(model.schema.aligned(rows)))


def _other_scale(name: str, true: Floats) -> Scale:
    return Scale(name, true, _OTHER_SCALE * np.abs(true) + _NEAR_ZERO * np.abs(true).max())


def readings(stored: Prediction, scale: Scale, chosen: int | None, classes: int) -> Iterator[Scale]:
    """Yield each column of one scale that the stored prediction can stand for."""
    name, true, slack = scale
    is_chance = classes > 1 and bool(((true >= 0) & (true <= 1)).all())
    if true.shape[1] == 1 and classes == 2 and chosen is None:
        true, slack = np.hstack([is_chance - true, true]), np.hstack([slack, slack])
    if stored.is_class and true.shape[1] == classes:
        # Two classes that only rounding parts may stand either way.
        given = np.nan_to_num(stored.numbers).astype(np.int64)[:, None]
        is_top = np.take_along_axis(true + 2 * slack, given, axis=1)[:, 0] >= true.max(axis=1)
        found = np.where(is_top, given[:, 0], true.argmax(axis=1)).astype(np.float64)
        yield Scale("the predicted class", found, np.zeros(len(found)))
    named = chosen if stored.output is None else stored.output
    outputs = [named] if named is not None else [1] if classes == 2 else range(true.shape[1])
    if true.shape[1] == 1:
        outputs = [0] if stored.output in (None, chosen) or not classes else []
    for k in (k for k in outputs if k < true.shape[1]):
        yield Scale(name, true[:, k], slack[:, k])
    if is_chance and stored.output is None and true.shape[1] > 1:
        top = Scale("the probability of the predicted class", true.max(axis=1), slack.max(axis=1))
        # Of two classes, that is the first one's on many rows, so only a full match tells.
        is_mixed = 0 < true.argmax(axis=1).mean() < 1
        if classes > 2 or (is_mixed and (np.abs(stored.numbers - top.true) < 0.01).all()):
            yield top


def with_rounding(scale: Scale, stored: Prediction, stated: Tolerance) -> Scale:
    """Allow for the decimals to which the column was rounded."""
    if stored.is_class:
        return scale
    own = decimals_in(stored.numbers)
    if own is None:
        own = decimals_in(stored.numbers.astype(np.float32))
        own = own if own is not None and own < 6 else stated.decimals
    return scale if own is None else scale._replace(slack=scale.slack + 0.5 * 10.0**-own)


def matching(stored: Prediction, scale: Scale) -> Bools:
    return np.asarray(np.abs(stored.numbers - scale.true) <= scale.slack)
