"""The figures of a failure: expected against actual values."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from shapcheck import patterns
from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UsageError
from shapcheck.contract.faults import Mismatch
from shapcheck.engine.results import Plane, Result
from shapcheck.reports.blocks import Figure
from shapcheck.reports.writers.tags import Markup, tag

_MAX_ENTRIES = 12
_LEFT, _RIGHT, _WIDTH, _LINE = 72, 290, 370, 18


def plane_figure(result: Result) -> Figure | None:
    """The wrong values of a two-feature model, in the plane of its features."""
    failure = result.failure
    if result.check != "values" or not failure or not (mismatch := failure.fault.mismatch):
        return None
    if failure.case.n_features != 2 or failure.case.game.groups is not None:
        return None
    shown = failure.plane or Plane(failure.case.X, mismatch.expected, mismatch.actual)
    if mismatch.actual.shape[1:] != (2,) or not np.isfinite(shown.X).all():
        return None
    caption = "The true values, the explainer's values and their difference."

    def draw() -> Markup | None:
        try:
            drawing = patterns.comparison(shown.X, shown.expected, shown.actual)
        except UsageError:
            # matplotlib is optional.
            return None
        return image(drawing, caption)

    return Figure(caption, draw)


def image(drawing: Any, caption: str) -> Markup:
    """A matplotlib figure as a picture inside the page."""
    drawing.savefig(png := io.BytesIO(), format="png", dpi=80)
    data = base64.b64encode(png.getvalue()).decode()
    return tag("img", src=f"data:image/png;base64,{data}", alt=caption)


def mismatch_figure(mismatch: Mismatch, names: Sequence[str]) -> Figure:
    """An SVG with a line for each feature of the worst row, or for each row of base values."""
    varying = "feature" if "feature" in mismatch.axes else "row"
    places = list(zip(mismatch.axes, mismatch.where, strict=True))
    index = tuple(slice(None) if axis == varying else at for axis, at in places)
    both = np.array([mismatch.expected[index], mismatch.actual[index]])
    with np.errstate(all="ignore"):
        errors = (both[1] - both[0]).ravel()
    worst = np.argsort(-np.nan_to_num(np.abs(errors), nan=np.inf), kind="stable")
    shown = np.sort(worst[:_MAX_ENTRIES])
    (expected, actual), zero, ends = _positions(both.reshape(2, -1)[:, shown])
    bottom = _LINE * (len(shown) + 1)
    marks = [tag("line", x1=zero, x2=zero, y1=_LINE, y2=bottom), *_legend()]
    for line, entry in enumerate(shown):
        y = _LINE * (line + 1.5)
        at = np.unravel_index(entry, both.shape[1:])
        label = ", ".join(names[j] if varying == "feature" else f"row {j}" for j in at)
        marks += [_text(label, _LEFT - 10, y, "end"), tag("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y)]
        marks += [
            *_pair(expected[line], actual[line], y),
            _text(f"{errors[entry]:.3g}", _WIDTH, y, "end"),
        ]
    y = bottom + _LINE / 2
    marks += [_text(f"{ends[0]:.3g}", _LEFT, y, "start"), _text(f"{ends[1]:.3g}", _RIGHT, y, "end")]
    where = "".join(f", {axis} {at}" for axis, at in places if axis != varying)
    part = f": the {len(shown)} largest errors of {len(errors):,}"
    caption = f"Expected against actual{where}{part if len(shown) < len(errors) else ''}."
    box = f"0 0 {_WIDTH} {bottom + _LINE}"
    return Figure(caption, lambda: tag("svg", marks, viewBox=box, role="img", aria_label=caption))


def _positions(numbers: Floats) -> tuple[Floats, float, tuple[float, float]]:
    """Where the numbers and zero lie, and the numbers at the two ends."""
    finite = numbers[np.isfinite(numbers)]
    low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
    # Dividing first keeps the span of huge numbers finite.
    size = max(high, -low) or 1.0
    stretch = (_RIGHT - _LEFT) / ((high / size - low / size) or 1.0)
    zero = _LEFT - low / size * stretch
    return np.round(zero + numbers / size * stretch, 1), round(zero, 1), (low, high)


def _pair(expected: float, actual: float, y: float) -> list[Markup]:
    """A number that is not finite has no mark. The column of errors shows it."""
    marks = [_ring(expected, y)] if np.isfinite(expected) else []
    if np.isfinite(expected) and np.isfinite(actual):
        marks.append(tag("line", x1=expected, x2=actual, y1=y, y2=y, class_="gap"))
    return [*marks, _cross(actual, y)] if np.isfinite(actual) else marks


def _legend() -> list[Markup]:
    y = _LINE / 2
    return [
        *(_ring(_LEFT + 5, y), _text("expected", _LEFT + 15, y, "start")),
        *(_cross(_LEFT + 90, y), _text("actual", _LEFT + 100, y, "start")),
        _text("error", _WIDTH, y, "end"),
    ]


def _ring(x: float, y: float) -> Markup:
    return tag("circle", cx=x, cy=y, r=5.5, class_="expected")


def _cross(x: float, y: float) -> Markup:
    return tag("path", d=f"M{x} {y}m-3 -3l6 6m0 -6l-6 6", class_="actual")


def _text(words: str, x: float, y: float, anchor: str) -> Markup:
    return tag("text", words, x=x, y=y + 4, text_anchor=anchor)
