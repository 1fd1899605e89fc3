"""The pattern of a sum threshold: an interaction with one step along a slanted line."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.patterns.surface import Surface, between, soft_step, squares, without

_ANGLES = 24
_ZOOMS = 5
# A fitted model blurs its edge. These widths are in units of the features' spread.
_BLURS = (0.0, 0.07, 0.15, 0.25, 0.4, 0.6)
_NARROW = 0.25
_TILTS = (-0.12, -0.06, 0.0, 0.06, 0.12)
_SHIFTS = np.linspace(-1, 1, 21)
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

    @cached_property
    def frame(self) -> tuple[Floats, Floats]:
        """Each row's distance from the line, and its place along it from the line's middle."""
        across, along = _frame(self.surface, self.weight, self.threshold)
        return across, along - np.average(along, weights=_edge(across, _NARROW) + 1e-12)

    @property
    def fewest(self) -> int:
        """The rows on the emptier side."""
        above = int((self.frame[0] > 0).sum())
        return min(above, self.surface.rows - above)

    @property
    def slant(self) -> float:
        """0 for a line along an axis, and 1 where both features count alike."""
        first, second = self.surface.features
        parts = first.spread, abs(self.weight) * second.spread
        return min(parts) / max(parts)

    @property
    def own_terms(self) -> float:
        """The variance of the main effects that the step does not explain, over the step's own."""
        first, second = self.surface.features
        step = self.height * soft_step(self.frame[0], self.blur)
        rest = self.surface.interaction + first.effect + second.effect - step
        return squares((rest - rest.mean()) @ self.surface.additive) / squares(step - step.mean())

    def sharpness(self) -> float:
        return self.surface.sharpness(soft_step(self.frame[0], min(self.blur, _NARROW))[:, None])

    def bend(self) -> float:
        """What a slight bend would gain, to first order, as a share of what the line explains."""
        across, along = self.frame
        edge = _edge(across, max(self.blur, _NARROW))
        moved = np.column_stack([soft_step(across, self.blur), edge, edge * along])
        straight, bent = (
            squares(self.residual @ self.surface.beyond(columns))
            for columns in (moved, np.c_[moved, edge * along**2])
        )
        return (bent - straight) / (squares(self.surface.joint) - squares(self.residual))

    def rival(self) -> float:
        """The most that a second step would gain, or a curve or a hinge in place of this step."""
        surface, (across, along) = self.surface, self.frame
        curves = (across + tilt * along + bend * along**2 for tilt in _TILTS for bend in _BENDS)
        curved = max(_best_cut(surface, score, surface.joint)[0] for score in curves)
        kinks = [across + tilt * along - shift for tilt in _TILTS for shift in _SHIFTS]
        hinges = without(surface.additive, np.abs(kinks).T)
        hinged = ((surface.joint @ hinges) ** 2 / ((hinges**2).sum(axis=0) + 1e-9)).max()
        gained = squares(surface.joint) - squares(self.residual)
        return max(_best_cut(surface, across, self.residual)[0], curved - gained, hinged - gained)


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


def _edge(across: Floats, blur: float) -> Floats:
    """How a small shift of the line changes its step, up to a factor."""
    step = soft_step(across, blur)
    return step * (1 - step)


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
