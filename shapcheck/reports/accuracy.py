"""The accuracy curves of estimators, as a table and a plot."""

import io
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapcheck.contract.extensions import installed
from shapcheck.contract.files import check_outputs, write_bytes
from shapcheck.engine.curves import CURVES_FORMAT, Curves, Point
from shapcheck.patterns.plots import new_figure
from shapcheck.reports import blocks
from shapcheck.reports.figures import image
from shapcheck.reports.report import Printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURES = (".png", ".svg", ".pdf")
# An error below this is rounding: the estimator has enumerated every coalition.
_EXACT = 1e-9
_MARKERS = "os^Dv<>PX*"
_METHOD = (
    "The error is ‖estimate − truth‖ / ‖truth‖ for one row, as a mean over {} seeds with a 95% "
    "bootstrap interval. Evaluations are the rows that the estimator passed to the model."
)


@dataclass(frozen=True, eq=False, repr=False)
class AccuracyReport(Printable):
    """What `shapcheck.accuracy` returns. `str()` is the table as text.

    Attributes:
        curves: All that the JSON report holds. See docs/reference/formats.md.
    """

    curves: Curves

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "AccuracyReport":
        """Read a report that was saved as JSON."""
        return cls(CURVES_FORMAT.load(path))

    @property
    def table(self) -> list[dict[str, Any]]:
        """One row for each estimator, game, width and budget. `pandas.DataFrame` takes it."""
        return [asdict(point) for point in self.curves.points]

    def plot(self) -> "Figure":
        """Plot error against evaluations on log axes, with a panel for each game and width."""
        points = self.curves.points
        games, widths, names = (
            list(dict.fromkeys(getattr(point, field) for point in points))
            for field in ("game", "features", "estimator")
        )
        figure = new_figure(0.6 + 3 * len(widths), 0.9 + 2.5 * len(games))
        grid = figure.subplots(len(games), len(widths), squeeze=False, sharey=True)
        lines = {}
        for (game, width, name), curve in _by_curve(points).items():
            axes, at = grid[games.index(game), widths.index(width)], names.index(name)
            axes.set(xscale="log", yscale="log", title=f"{game}, {width} features")
            axes.grid(visible=True, alpha=0.3)
            axes.tick_params(which="minor", labelbottom=False, labelleft=False)
            style: dict[str, Any] = {
                "color": f"C{at % 10}",
                "marker": _MARKERS[at % len(_MARKERS)],
                "markersize": 4,
            }
            noisy = [point for point in curve if point.error > _EXACT]
            x = [point.evaluations for point in noisy]
            (lines[name],) = axes.plot(x, [point.error for point in noisy], **style)
            ends = [point.low for point in noisy], [point.high for point in noisy]
            axes.fill_between(x, *ends, color=style["color"], alpha=0.2, linewidth=0)
            # A logarithmic axis has no zero, so an exact result sits on its lower edge.
            exact = [point.evaluations for point in curve if point.error <= _EXACT]
            edge = {"transform": axes.get_xaxis_transform(), "clip_on": False, "linestyle": ""}
            axes.plot(exact, [0] * len(exact), fillstyle="none", in_layout=False, **style, **edge)
        figure.supxlabel(
            "model evaluations (a hollow mark on the axis is exact)", fontsize="medium"
        )
        figure.supylabel("relative error", fontsize="medium")
        legend = figure.legend(
            lines.values(), [" "] * len(lines), loc="outside upper center", ncols=3
        )
        # Set afterwards, since matplotlib drops a label with a leading "_" and reads "$" as maths.
        for text, name in zip(legend.get_texts(), lines, strict=True):
            text.set(text=name, parse_math=False)
        return figure

    def to_json(self) -> str:
        return CURVES_FORMAT.dumps(self.curves)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the format that the suffix names: .json, .md, .html, or .png, .svg or .pdf."""
        suffix = Path(path).suffix.lower()
        if suffix not in PICTURES:
            return super().save(path)
        check_outputs([path])
        self.plot().savefig(picture := io.BytesIO(), format=suffix[1:], dpi=110)
        return write_bytes(path, picture.getvalue())

    def _document(self, *, full: bool) -> Iterator[blocks.Block]:
        curves = self.curves
        yield blocks.Heading("Error against model evaluations")
        yield blocks.Paragraph(_METHOD.format(curves.seeds))
        if installed("matplotlib"):
            caption = "The lower curve is the more accurate for the same work."
            yield blocks.Figure(caption, lambda: image(self.plot(), caption))
        elif full:
            yield blocks.Paragraph("Install matplotlib to get the plot here.")
        heads = ["game", "features", "estimator", "budget", "evaluations", "error", "95% interval"]
        yield blocks.Table(heads, list(map(_cells, curves.points)), numeric=(1, 3, 4, 5, 6))
        if curves.notes:
            yield blocks.Heading("Not measured")
            yield blocks.Items([blocks.Bullet(note) for note in curves.notes])
        if full:
            versions = ", ".join(f"{name} {version}" for name, version in curves.versions.items())
            yield blocks.Paragraph(blocks.Span(f"Seed {curves.seed}; {versions}", "faint"))


def _cells(point: Point) -> list[str]:
    error = f"{point.error:#.3g}", f"{point.low:#.3g} to {point.high:#.3g}"
    setting = point.game, str(point.features), point.estimator, f"{point.budget:,}"
    return [
        *setting,
        f"{point.evaluations:,.0f}",
        *(error if point.error > _EXACT else ("exact", "")),
    ]


def _by_curve(points: tuple[Point, ...]) -> dict[tuple[str, int, str], list[Point]]:
    curves: dict[tuple[str, int, str], list[Point]] = {}
    for point in points:
        curves.setdefault((point.game, point.features, point.estimator), []).append(point)
    return curves
