"""Small strategies from which the scenarios are built.

Ordinary values are odd quarters and ordinary thresholds are halves. So no value lies near a
threshold or at zero, and every number is exact in float32.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, TypeVar

import numpy as np
from hypothesis import strategies as st

from shapcheck.contract.arrays import Floats

T = TypeVar("T")
# Where choices come from. Hypothesis can steer its own, and a seeded generator is far quicker.
Draw = st.DrawFn | Random

VALUES = (0.25, -0.75, 1.25, -1.25, 0.75, -0.25, 1.75, -1.75)
THRESHOLDS = (0.5, -0.5, 1.0, -1.0)
WEIGHTS = (1.0, -1.0, 2.0, -2.0, 1.5, -1.5, 3.0, -2.5, 0.75)
DIRECTIONS = (">", "<", ">=", "<=")

_DRAWN_BYTES = 256


@dataclass(frozen=True)
class Axis:
    """Moves ordinary values and thresholds alike, so that a model keeps its meaning."""

    shift: float = 0.0
    unit: float = 1.0

    def __call__(self, ordinary: Any) -> Any:
        return self.shift + self.unit * ordinary

    def mirrored(self, values: Floats) -> Floats:
        """The values on the other side of the middle."""
        return 2 * self.shift - values


def seeded(draw: Draw) -> Random:
    """A generator for many choices, at the price of one draw."""
    return draw if isinstance(draw, Random) else Random(draw(st.integers(0, 2**32)))


def between(draw: Draw, least: int, most: int) -> int:
    return draw.randint(least, most) if isinstance(draw, Random) else draw(st.integers(least, most))


def one_of(draw: Draw, options: Sequence[T]) -> T:
    return options[between(draw, 0, len(options) - 1)]


def each_of(draw: Draw, *choices: Sequence[T]) -> list[T]:
    """One option from each choice. A single draw is much quicker than several."""
    picks = _bytes(draw, len(choices))
    return [options[pick % len(options)] for options, pick in zip(choices, picks, strict=True)]


def matrix(draw: Draw, options: Sequence[float], *shape: int) -> Floats:
    """An array of any size, each entry of which is one of the options."""
    indices = np.frombuffer(_bytes(draw, math.prod(shape)), dtype=np.uint8) % len(options)
    return np.array(options, dtype=np.float64)[indices].reshape(shape)


def shuffled(draw: Draw, count: int) -> list[int]:
    """A permutation of 0 … count − 1."""
    return [int(at) for at in np.argsort(matrix(draw, range(255), count), kind="stable")]


def _bytes(draw: Draw, size: int) -> bytes:
    if isinstance(draw, Random) or size > _DRAWN_BYTES:
        return seeded(draw).randbytes(size)
    return draw(st.binary(min_size=size, max_size=size))
