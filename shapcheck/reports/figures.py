"""The charts of a report.

Findings and audits share one chart, of given against true values. It is written as SVG, so that
a page has it without matplotlib and stays small with 60 of them. The plots that users can also
get as matplotlib figures are embedded with `image`.
"""

import base64
import io
import math
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapcheck import patterns
from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UsageError
from shapcheck.contract.faults import Mismatch
from shapcheck.engine.results import Plane, Result
from shapcheck.reports.blocks import Figure
from shapcheck.reports.writers import Markup, tag

_MAX_ENTRIES = 100
_LEFT, _TOP, _WIDTH, _HEIGHT, _PANEL, _BELOW = 62, 24, 280, 220, 360, 40
# For each status, the class and the path of its mark. They differ in print without colour too.
_MARKS = {
    "right": "h0",
    "doubtful": "m-2 0a2 2 0 1 0 4 0a2 2 0 1 0 -4 0",
    "wrong": "m-2.5 -2.5l5 5m0 -5l-5 5",
}
# Beyond these sizes, the span of an axis or its steps would not be finite.
_LARGEST, _SMALLEST = 1e300, 1e-300


def error_chart(
    points: Floats, legend: Sequence[str], note: str, *, has_failed: bool = True
) -> Figure:
    """Plot given against true values, and their errors beside that.

    Args:
        points: One row for each value: the true value, the error, and the status. Status 0 is
            drawn as a dot, 1 as a ring and 2 as a cross.
        legend: For each status, the caption's sentence about it.
        note: Sentences to add to the caption.
    """
    is_drawn = (np.abs(points) < _LARGEST).all(axis=1)
    true, error, status = points[is_drawn].T
    sentences = ["Exact values lie on the line."]
    sentences += [text for at, text in enumerate(legend) if text and at in status]
    sentences += [note] if note else []
    if not is_drawn.all():
        sentences.append("Values that are missing or infinite are not drawn.")
    caption = " ".join(sentences)
    both = _Axis.around(np.append(true, true + error))
    panels = [
        _panel("given value", true, true + error, status, (both, both), slope=1),
        _panel("error", true, error, status, (both, _Axis.around(error)), slope=0),
    ]
    groups = [
        tag("g", each, transform=f"translate({at * _PANEL})") for at, each in enumerate(panels)
    ]
    box = f"0 0 {2 * _PANEL} {_TOP + _HEIGHT + _BELOW}"
    kind = None if has_failed else "unaccused"
    picture = tag("svg", groups, viewBox=box, role="img", aria_label=caption, class_=kind)
    return Figure(caption, lambda: picture)


def mismatch_figure(mismatch: Mismatch, names: Sequence[str]) -> Figure:
    """Chart the entries of a failed comparison, and name the worst one in the caption."""
    with np.errstate(all="ignore"):
        errors = mismatch.actual - mismatch.expected
    sizes = np.nan_to_num(np.abs(errors), nan=np.inf).ravel()
    shown = np.argsort(-sizes, kind="stable")[:_MAX_ENTRIES]
    status = np.where(sizes > mismatch.bound, 2, 0)
    points = np.column_stack([mismatch.expected.ravel(), errors.ravel(), status])[shown]
    places = zip(mismatch.axes, mismatch.where, strict=True)
    place = ", ".join(names[at] if axis == "feature" else f"{axis} {at}" for axis, at in places)
    note = f"The worst is at {place}, with an error of {errors[mismatch.where]:.3g}."
    if len(shown) < len(sizes):
        note += f" Of {len(sizes):,} values, it shows the {len(shown)} with the largest errors."
    legend = "", "", f"Crosses are off by more than {mismatch.bound:.2g}."
    return error_chart(points, legend, note)


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float

    @classmethod
    def around(cls, numbers: Floats) -> "_Axis":
        """Return an axis that spans the numbers and zero, with a margin."""
        low, high = float(numbers.min(initial=0)), float(numbers.max(initial=0))
        margin = (high - low) / 25 if high - low > _SMALLEST else 1.0
        return cls(low - margin, high + margin)

    def shares(self, numbers: Floats) -> Floats:
        return (numbers - self.low) / (self.high - self.low)

    @property
    def ticks(self) -> Floats:
        least = (self.high - self.low) / 6
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= least)
        return step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1.0)


def _panel(
    title: str, x: Floats, y: Floats, status: Floats, axes: tuple[_Axis, _Axis], slope: int
) -> list[Markup]:
    """Draw one scatter plot, with a reference line of this slope through the origin."""

    def across(numbers: Floats) -> list[float]:
        return list(np.round(_LEFT + _WIDTH * axes[0].shares(numbers), 1).tolist())

    def up(numbers: Floats) -> list[float]:
        return list(np.round(bottom - _HEIGHT * axes[1].shares(numbers), 1).tolist())

    bottom, right = _TOP + _HEIGHT, _LEFT + _WIDTH
    marks = [
        tag("text", title, x=_LEFT, y=_TOP - 10),
        tag("text", "true value", x=right, y=bottom + 32, text_anchor="end"),
    ]
    for tick, at in zip(axes[0].ticks, across(axes[0].ticks), strict=True):
        marks.append(tag("line", x1=at, x2=at, y1=_TOP, y2=bottom))
        marks.append(tag("text", f"{tick:g}", x=at, y=bottom + 15, text_anchor="middle"))
    for tick, at in zip(axes[1].ticks, up(axes[1].ticks), strict=True):
        marks.append(tag("line", x1=_LEFT, x2=right, y1=at, y2=at))
        marks.append(tag("text", f"{tick:g}", x=_LEFT - 6, y=at + 4, text_anchor="end"))
    start, end = up(slope * np.array([axes[0].low, axes[0].high]))
    marks.append(tag("line", x1=_LEFT, x2=right, y1=start, y2=end, class_="axis"))
    for code, (name, shape) in enumerate(_MARKS.items()):
        shown = status == code
        points = dict.fromkeys(zip(across(x[shown]), up(y[shown]), strict=True))
        if path := "".join(f"M{left} {top}{shape}" for left, top in points):
            marks.append(tag("path", d=path, class_=name))
    return marks


def plane_figure(result: Result) -> Figure | None:
    """Plot the wrong values of a two-feature model over the plane of its features."""
    failure = result.failure
    if result.check != "values" or not failure or not (mismatch := failure.fault.mismatch):
        return None
    if not failure.case or failure.case.n_features != 2 or failure.case.game.groups is not None:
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
    """Embed a matplotlib figure in a page."""
    drawing.savefig(png := io.BytesIO(), format="png", dpi=80)
    return _embedded(png.getvalue(), caption)


def picture(pixels: Floats, caption: str) -> Markup:
    """Embed pixels from 0 to 255, with one channel or three, as a PNG file."""
    height, width, _ = pixels.shape
    colours = np.broadcast_to(pixels, (height, width, 3)).astype(np.uint8).reshape(height, -1)
    # Each line starts with the number of its filter, which is none.
    lines = np.pad(colours, [(0, 0), (1, 0)]).tobytes()
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(lines), b"IEND")
    )
    return _embedded(b"\x89PNG\r\n\x1a\n" + b"".join(chunks), caption)


def _embedded(png: bytes, caption: str) -> Markup:
    return tag("img", src=f"data:image/png;base64,{base64.b64encode(png).decode()}", alt=caption)
