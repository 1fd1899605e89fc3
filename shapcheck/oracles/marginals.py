"""The distributions over which an unknown feature is averaged."""

from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.games.product import quadrature

# A feature's equally likely levels, or None for the uniform distribution on [0, 1].
Levels = tuple[float, ...] | None

MAX_CELLS = 100


def midpoints(cells: int) -> tuple[float, ...]:
    """The centres of equal cells of [0, 1]."""
    return tuple((2 * cell + 1) / (2 * cells) for cell in range(cells))


def cells_for(threshold: float) -> int:
    """The fewest cells that put the threshold on a cell border, or nearest to one."""
    return max(2, Fraction(threshold).limit_denominator(MAX_CELLS).denominator)


def weighted_points(levels: Levels, breaks: Iterable[float], degree: int) -> tuple[Floats, Floats]:
    """Points and weights that average exactly any function that is polynomial between breaks."""
    if levels is not None:
        return np.array(levels), np.full(len(levels), 1 / len(levels))
    edges = np.unique(np.clip([0.0, 1.0, *breaks], 0, 1))
    nodes, weights = quadrature(degree + 1)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * nodes).ravel(), (widths * weights).ravel()
