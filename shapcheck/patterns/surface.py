"""A pair's interaction as a surface over its two features, and least squares on it.

In both games the interaction of a pair is the pair's term of the model, plus a function of each
feature alone. Patterns are therefore fitted beside free additive functions, and need no knowledge
of the background or of the features' distribution.
"""

import math
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shapcheck.contract.arrays import Floats

# The share of a sum of squares that an exact fit may leave.
EXACT = 1e-6


class Feature:
    """One feature's values and main effect."""

    def __init__(self, x: Floats, effect: Floats) -> None:
        self.effect = effect
        self.levels, self.level_of, counts = np.unique(x, return_inverse=True, return_counts=True)
        self.level_ranks = (np.cumsum(counts) - counts / 2) / len(x)
        self.rank = self.level_ranks[self.level_of]
        self.level_effects = np.bincount(self.level_of, effect) / counts
        low, middle, high = np.quantile(x, [0.05, 0.5, 0.95])
        # This is the standard deviation of a uniform feature, and outliers do not move it.
        self.spread = float((high - low) or np.ptp(x)) / 3.12
        # Squares of a sentinel such as 1e300 would overflow.
        reach = 1e9 * self.spread
        self.x = np.clip(x, float(middle) - reach, float(middle) + reach)
        self.z = (self.x - middle) / self.spread

    def hats(self, count: int) -> Floats:
        """A basis of the functions that are linear in the rank between `count` knots."""
        if len(self.levels) <= count:
            return np.eye(len(self.levels))[self.level_of]
        distance: Floats = np.abs(self.rank[:, None] * (count - 1) - np.arange(count))
        return (1 - distance).clip(min=0)

    def curve(self) -> Floats:
        """The main effect as a function of this feature alone.

        Where three features interact, it also depends on the others. A running median takes that
        out, and keeps slopes and steps as they are.
        """
        windows = sliding_window_view(np.pad(self.level_effects, 2, mode="edge"), 5)
        return np.asarray(np.sort(windows)[self.level_of, 2])


class Surface:
    """The whole interaction, φ_ij + φ_ji, at each row."""

    def __init__(self, first: Feature, second: Feature, interaction: Floats) -> None:
        self.features = first, second
        self.interaction = interaction
        self.rows = len(interaction)

    @property
    def correlation(self) -> float:
        """The rank correlation of the two features."""
        a, b = (feature.rank - 0.5 for feature in self.features)
        return float(a @ b) / math.sqrt(squares(a) * squares(b))

    @cached_property
    def additive(self) -> Floats:
        """An orthonormal basis of functions of one feature. The main effects are among them."""
        knots = min(max(self.rows // 25, 2), 11)
        columns = [part for f in self.features for part in (f.hats(knots), f.curve())]
        return orthonormal(np.column_stack(columns))

    @cached_property
    def joint(self) -> Floats:
        """The part of the interaction that no additive function explains."""
        return without(self.additive, self.interaction)

    @cached_property
    def coarse(self) -> Floats:
        """An orthonormal basis of the broad shapes that are not additive."""
        knots = min(max(math.isqrt(self.rows // 4), 2), 6)
        a, b = (feature.hats(knots) for feature in self.features)
        return self.beyond((a[:, :, None] * b[:, None, :]).reshape(self.rows, -1))

    def beyond(self, columns: Floats) -> Floats:
        """An orthonormal basis of what the columns add to the additive functions."""
        return orthonormal(columns, self.additive)

    def broad(self, residual: Floats) -> float:
        """The sum of squares in broad shapes, less what noise of this size would put there."""
        inside = squares(residual @ self.coarse)
        shapes = self.coarse.shape[1]
        spare = max(self.rows - self.additive.shape[1] - shapes, 1)
        return max(inside - (squares(residual) - inside) * shapes / spare, 0.0)

    def sharpness(self, columns: Floats) -> float:
        """The share of the last column's weight that is left when broad shapes may compete.

        It is near 1 for a true step, and near 0 for a step that stands in for a smooth surface.
        """
        *others, step = without(self.additive, columns).T
        kept = np.column_stack([self.coarse, *others])
        alone = without(orthonormal(kept[:, self.coarse.shape[1] :]), step)
        rivalled = without(orthonormal(kept), step)
        if squares(rivalled) < 1e-6 * squares(alone):
            return 1.0  # On a few levels, every shape is broad.
        weights = [part @ self.joint / squares(part) for part in (rivalled, alone)]
        return float(weights[0] / weights[1])


def squares(vector: Floats) -> float:
    return float(vector @ vector)


def without(basis: Floats, target: Floats) -> Floats:
    """What is left of the target after least squares on an orthonormal basis."""
    return np.asarray(target - basis @ (basis.T @ target))


def orthonormal(columns: Floats, known: Floats | None = None) -> Floats:
    """A basis of the columns' span, apart from the span of the orthonormal `known`."""
    sizes = np.linalg.norm(columns, axis=0)
    unit = columns / np.where(sizes > 0, sizes, 1)
    if known is not None:
        unit = without(known, unit)
    variances, axes = np.linalg.eigh(unit.T @ unit)
    keep = variances > 1e-9
    return np.asarray(unit @ (axes[:, keep] / np.sqrt(variances[keep])))


def soft_step(distance: Floats, width: float) -> Floats:
    """0 below zero and 1 above, with a slope that spans about twice the width."""
    signed: Floats = np.tanh(distance / width) if width else np.sign(distance)
    return (1 + signed) / 2


def between(low: float, high: float, spread: float) -> float:
    """The roundest number that parts two neighbouring values, close to their midpoint."""
    middle = low / 2 + high / 2
    room = min((high - low) * 0.49, spread / 50)
    first = -math.ceil(math.log10(spread))
    rounded = (round(float(middle), digits) + 0.0 for digits in range(first, first + 17))
    return next((near for near in rounded if abs(near - middle) <= room), float(middle))
