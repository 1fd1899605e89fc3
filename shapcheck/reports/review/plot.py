"""Given against true values, and their errors, as an SVG that needs no plotting library."""

import math
from dataclasses import dataclass

import numpy as np

from shapcheck.audits.review.records import Errors
from shapcheck.contract.arrays import Floats
from shapcheck.reports.blocks import Figure
from shapcheck.reports.writers.tags import Markup, tag

_LEFT, _TOP, _WIDTH, _HEIGHT, _PANEL, _BELOW = 62, 24, 280, 220, 360, 40
# For each status, the class and the path of its mark. They differ in print without colour too.
_MARKS = {
    "right": "h0",
    "doubtful": "m-2 0a2 2 0 1 0 4 0a2 2 0 1 0 -4 0",
    "wrong": "m-2.5 -2.5l5 5m0 -5l-5 5",
}
# Beyond these sizes, the span of an axis or its steps would not be finite.
_LARGEST, _SMALLEST = 1e300, 1e-300


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float

    @classmethod
    def around(cls, numbers: Floats) -> "_Axis":
        """It holds zero, and leaves a margin."""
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


def plot(errors: Errors, off_word: str, *, has_failed: bool) -> Figure:
    is_drawn = (np.abs(errors.points) < _LARGEST).all(axis=1)
    true, error, status = errors.points[is_drawn].T
    legend = "Dots are right.", "Rings are in doubt.", f"Crosses are {off_word} values."
    shown = (text for at, text in enumerate(legend) if at in status)
    caption = " ".join(["Exact values lie on the line.", *shown])
    if errors.count > len(errors.points):
        caption += (
            f" Of {errors.count:,} values, it shows those with the largest errors, and others "
            "drawn at random."
        )
    if not is_drawn.all():
        caption += " Values that are missing or infinite are not drawn."
    both = _Axis.around(np.append(true, true + error))
    panels = [
        _panel("given value", true, true + error, status, (both, both), slope=1),
        _panel("error", true, error, status, (both, _Axis.around(error)), slope=0),
    ]
    groups = [
        tag("g", each, transform=f"translate({at * _PANEL})") for at, each in enumerate(panels)
    ]
    box = f"0 0 {2 * _PANEL} {_TOP + _HEIGHT + _BELOW}"
    kind = "wide" if has_failed else "wide unaccused"
    picture = tag("svg", groups, viewBox=box, role="img", aria_label=caption, class_=kind)
    return Figure(caption, lambda: picture)


def _panel(
    title: str, x: Floats, y: Floats, status: Floats, axes: tuple[_Axis, _Axis], slope: int
) -> list[Markup]:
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
