"""Small strategies from which the scenarios are built.

Ordinary values are odd quarters and ordinary thresholds are halves. So no value lies near a
threshold or at zero, and every number is exact in float32.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from hypothesis import strategies as st

from shapcheck.contract.arrays import Floats

T = TypeVar("T")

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


def one_of(draw: st.DrawFn, options: Sequence[T]) -> T:
    return options[draw(st.integers(0, len(options) - 1))]


def each_of(draw: st.DrawFn, *choices: Sequence[T]) -> list[T]:
    """One option from each choice. A single draw is much quicker than several."""
    picks = draw(st.binary(min_size=len(choices), max_size=len(choices)))
    return [options[pick % len(options)] for options, pick in zip(choices, picks, strict=True)]


def matrix(draw: st.DrawFn, options: Sequence[float], *shape: int) -> Floats:
    """An array of any size, each entry of which is one of the options."""
    size = math.prod(shape)
    if size <= _DRAWN_BYTES:
        picks = draw(st.binary(min_size=size, max_size=size))
    else:
        picks = random.Random(draw(st.integers(0, 2**32))).randbytes(size)
    indices = np.frombuffer(picks, dtype=np.uint8) % len(options)
    return np.array(options, dtype=np.float64)[indices].reshape(shape)


def shuffled(draw: st.DrawFn, count: int) -> list[int]:
    """A permutation of 0 … count − 1."""
    return [int(at) for at in np.argsort(matrix(draw, range(255), count), kind="stable")]
