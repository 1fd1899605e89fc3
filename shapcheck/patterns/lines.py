"""The pattern of a sum threshold: an interaction with one step along a slanted line."""

from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.patterns.surface import Surface, between, soft_step, squares, without

_ANGLES = 24
_ZOOMS = 5
# A fitted model blurs its edge. These widths are in units of the features' spread.
_BLURS = (0.0, 0.07, 0.15, 0.25, 0.4, 0.6)
_NARROW = 0.25
_TILTS = (-0.12, -0.06, 0.0, 0.06, 0.12)
_BENDS = (-0.25, -0.18, -0.12, -0.06, 0.06, 0.12, 0.18, 0.25)


@dataclass(frozen=True, eq=False)
class Line:
    """The best step, height · [x + weight·y > threshold]."""

    surface: Surface
    weight: float
    threshold: float
    height: float
    blur: float
    residual: Floats

    @property
    def fewest(self) -> int:
        """The rows on the emptier side."""
        above = int((_frame(self.surface, self.weight, self.threshold)[0] > 0).sum())
        return min(above, self.surface.rows - above)

    def sharpness(self) -> float:
        across, _ = _frame(self.surface, self.weight, self.threshold)
        return self.surface.sharpness(soft_step(across, min(self.blur, _NARROW))[:, None])

    def rival(self) -> float:
        """The most that a second step, a bend, or a slope on one side would gain."""
        surface = self.surface
        across, along = _frame(surface, self.weight, self.threshold)
        step = soft_step(across, max(self.blur, _NARROW))
        # A small shift of the line changes the step by this much, times the shift.
        edge = step * (1 - step)
        along = along - np.average(along, weights=edge)
        moved = np.column_stack([soft_step(across, self.blur), edge, edge * along])
        straight, bent, sloped = (
            squares(self.residual @ surface.beyond(np.column_stack([moved, *more])))
            for more in ([], [edge * along**2], [np.abs(across), step * along])
        )
        curves = (across + tilt * along + bend * along**2 for tilt in _TILTS for bend in _BENDS)
        curved = max(_best_cut(surface, score, surface.joint)[0] for score in curves)
        return max(
            _best_cut(surface, across, self.residual)[0],
            curved - squares(surface.joint) + squares(self.residual),
            2 * (bent - straight),  # This first-order estimate finds about half of a bend's gain.
            sloped - straight,
        )


def fit_line(surface: Surface) -> Line:
    first, second = surface.features
    exact = float(np.tan(_best_angle(surface))) * first.spread / second.spread
    weights = [float(f"{exact:.{digits}e}") for digits in range(3)] + [exact]
    cuts = [_best_cut(surface, first.x + weight * second.x, surface.joint) for weight in weights]
    total = squares(surface.joint)
    allowed = 1.02 * (total - cuts[-1][0]) + 1e-9 * total
    # The roundest weight that fits as well as the best.
    weight, (_, low, high) = next(
        pair for pair in zip(weights, cuts, strict=True) if total - pair[1][0] <= allowed
    )
    threshold = between(low, high, first.spread)
    across, _ = _frame(surface, weight, threshold)
    fits = []
    for blur in _BLURS:
        step = without(surface.additive, soft_step(across, blur))
        height = float(step @ surface.joint) / max(squares(step), 1e-12)
        fits.append(Line(surface, weight, threshold, height, blur, surface.joint - height * step))
    return min(fits, key=lambda fit: squares(fit.residual))


def _frame(surface: Surface, weight: float, threshold: float) -> tuple[Floats, Floats]:
    """Each row's distance from the line and its place along it, in units of spread."""
    first, second = surface.features
    a, b = first.spread, weight * second.spread
    length = np.hypot(a, b)
    return (first.x + weight * second.x - threshold) / length, (a * second.z - b * first.z) / length


def _best_angle(surface: Surface) -> float:
    first, second = surface.features
    step = np.pi / _ANGLES
    angles = (np.arange(_ANGLES) + 0.5) * step
    for _ in range(_ZOOMS + 1):
        scores = (np.cos(a) * first.z + np.sin(a) * second.z for a in angles)
        gains = [_best_cut(surface, score, surface.joint)[0] for score in scores]
        # Neighbouring angles often part the rows alike. The middle one of them is the safest.
        best = angles[np.array(gains) >= max(gains) * (1 - 1e-9)]
        angle, step = best[len(best) // 2], step / 3
        angles = angle + step * np.arange(-3, 4)
    return float(angle)


def _best_cut(surface: Surface, score: Floats, target: Floats) -> tuple[float, float, float]:
    """The most that a step in the score adds to the additive fit, and the scores beside it."""
    order = np.argsort(score)
    ordered = score[order]
    overlap = surface.additive[order[:-1]].cumsum(axis=0)
    size = np.arange(1, surface.rows) - np.einsum("ij,ij->i", overlap, overlap)
    apart = np.diff(ordered) > 1e-9 * (ordered[-surface.rows // 4] - ordered[surface.rows // 4])
    gain = target[order[:-1]].cumsum() ** 2 / np.where(apart & (size > 1e-3), size, np.inf)
    at = gain.argmax()
    return float(gain[at]), float(ordered[at]), float(ordered[at + 1])
