"""The pattern of AND and OR: an interaction that is constant in four quadrants.

With A = [x > s] and B = [y > t], the pair's term is c + α·A + β·B + w·A·B. The interaction gives
s, t and w. The jumps of the main effects give α and β, which tell AND, OR and XOR apart.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.patterns.surface import (
    EXACT,
    Feature,
    Surface,
    between,
    orthonormal,
    soft_step,
    squares,
    without,
)

_GRID = 64
# A fitted model blurs its edges. These widths are shares of the rows.
_BLURS = (0.0, 0.015, 0.04, 0.08)
_WINDOWS = (0.0, 0.04, 0.08, 0.16, 0.32)


@dataclass(frozen=True, eq=False)
class Corner:
    """The best four quadrants. A cut is the index of the first level above the threshold."""

    surface: Surface
    cuts: tuple[int, int]
    blur: float
    residual: Floats

    @property
    def thresholds(self) -> tuple[float, ...]:
        return tuple(
            between(feature.levels[cut - 1], feature.levels[cut], feature.spread)
            for feature, cut in zip(self.surface.features, self.cuts, strict=True)
        )

    @property
    def fewest(self) -> int:
        """The rows in the emptiest quadrant."""
        a, b, _ = _design(self.surface, self.cuts, 0.0).T
        return int(np.bincount((2 * a + b).astype(np.int64), minlength=4).min())

    @cached_property
    def plain(self) -> bool:
        """Whether the interaction is constant in each quadrant, as that of an exact rule is."""
        flat = orthonormal(np.c_[_design(self.surface, self.cuts, 0.0), np.ones(self.surface.rows)])
        return squares(without(flat, self.surface.interaction)) <= EXACT * squares(
            self.surface.joint
        )

    def sharpness(self) -> float:
        return self.surface.sharpness(_design(self.surface, self.cuts, min(self.blur, _BLURS[1])))

    def rival(self) -> float:
        """The sum of squares that a second corner would gain."""
        second = _design(self.surface, _best_cuts(self.surface, self.residual), 0.0)
        both = np.column_stack([_design(self.surface, self.cuts, self.blur), second])
        return squares(self.residual @ self.surface.beyond(both))

    def switches(self) -> tuple[float, tuple[float, float], float]:
        """w, the two switches, and their larger standard error.

        The switches are −β/w, the value of A at which B has no effect, and likewise −α/w for B.
        """
        design = np.c_[_design(self.surface, self.cuts, self.blur), np.ones(self.surface.rows)]
        *own, weight, _ = np.linalg.lstsq(design, self.surface.interaction, rcond=None)[0]
        # A noisy model can look flat between neighbouring rows, so it needs wider windows.
        least = 0.0 if self.plain else _WINDOWS[1]
        errors, jumps = np.transpose(
            [_jump(f, self.cuts[j], self.blur, least) for j, f in enumerate(self.surface.features)]
        )
        for_b, for_a = -(jumps + own) / weight
        return float(weight), (float(for_a), float(for_b)), float(errors.max() / abs(weight))


def fit_corner(surface: Surface) -> Corner:
    cuts = _best_cuts(surface, surface.interaction)
    fits = []
    for blur in _BLURS:
        residual = without(surface.beyond(_design(surface, cuts, blur)), surface.joint)
        fits.append(Corner(surface, cuts, blur, residual))
    return min(fits, key=lambda fit: squares(fit.residual))


def _best_cuts(surface: Surface, target: Floats) -> tuple[int, int]:
    """The cuts whose quadrant means fit best: first on a grid, then among all levels."""
    first, second = surface.features
    quantiles = np.arange(1, _GRID) / _GRID
    every = [np.arange(1, len(feature.levels)) for feature in surface.features]
    grids = [
        np.unique(np.searchsorted(f.level_ranks, quantiles).clip(1, len(f.levels) - 1))
        for f in surface.features
    ]
    s, t = _best_of(first, second, grids[0], grids[1], target)
    for _ in range(2):
        s, t = _best_of(first, second, every[0], np.array([t]), target)
        s, t = _best_of(first, second, np.array([s]), every[1], target)
    # Opposite quadrants look alike, so a row near the crossing needs both cuts to move at once.
    near = [cuts[np.abs(cuts - at) <= _GRID // 4] for cuts, at in zip(every, (s, t), strict=True)]
    return _best_of(first, second, near[0], near[1], target)


def _best_of(first: Feature, second: Feature, s: Ints, t: Ints, target: Floats) -> tuple[int, int]:
    shape = len(s) + 1, len(t) + 1
    row = np.searchsorted(s, first.level_of, side="right")
    cells = row * shape[1] + np.searchsorted(t, second.level_of, side="right")

    def quadrants(weights: Floats | None) -> Floats:
        totals = np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape).cumsum(0).cumsum(1)
        both, left, below = totals[:-1, :-1], totals[:-1, -1:], totals[-1:, :-1]
        return np.array([both, left - both, below - both, totals[-1, -1] - left - below + both])

    gain = (quadrants(target) ** 2 / np.maximum(quadrants(None), 1)).sum(axis=0)
    i, j = np.unravel_index(gain.argmax(), gain.shape)
    return int(s[i]), int(t[j])


def _distance(feature: Feature, cut: int) -> Floats:
    """For each level, its signed distance from the cut, as a share of the rows."""
    return np.asarray(feature.level_ranks - feature.level_ranks[cut - 1 : cut + 1].mean())


def _design(surface: Surface, cuts: tuple[int, int], blur: float) -> Floats:
    """The columns A, B and A·B."""
    pairs = zip(surface.features, cuts, strict=True)
    a, b = (soft_step(_distance(feature, cut), blur)[feature.level_of] for feature, cut in pairs)
    return np.column_stack([a, b, a * b])


def _jump(feature: Feature, cut: int, blur: float, least: float) -> tuple[float, float]:
    """The standard error and size of the main effect's step at the cut, apart from any trend.

    Windows of several sizes, from a share `least` of the rows, and trends up to a parabola are
    tried. The one with the least error counts.
    """
    if len(feature.levels) == 2:
        return 0.0, float(np.diff(feature.level_effects)[0])
    distance = _distance(feature, cut)
    away = np.abs(np.arange(len(distance)) - (cut - 0.5))
    estimates = []
    for window, terms in product((w for w in _WINDOWS if w >= least), (1, 2, 3)):
        near = (away < terms + 1) | (np.abs(distance) < window + 3 * blur)
        x, effects = feature.levels[near], feature.level_effects[near]
        if (spare := len(x) - terms - 1) > 0:
            trend = orthonormal(np.vander((x - x.mean()) / np.ptp(x), terms))
            step = without(trend, soft_step(distance[near], blur))
            size = float(step @ effects) / max(squares(step), 1e-12)
            left = squares(without(trend, effects) - size * step)
            estimates.append((math.sqrt(left / spare / max(squares(step), 1e-12)), size))
    return min(estimates)
