"""A Hypothesis backend that takes every choice from one seeded generator.

Hypothesis calls this interface unstable, so only `generation` imports it, behind a check.
"""

import math
import random
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider

NAME = "shapcheck"
SOURCE: ContextVar[random.Random] = ContextVar("source")
_OPEN_RANGE = 2**16
_OPEN_SIZE = 8


class SeededProvider(PrimitiveProvider):
    """Uniform choices, through the interface that Hypothesis documents for backends."""

    def draw_boolean(self, p: float = 0.5) -> bool:
        return SOURCE.get().random() < p

    def draw_integer(
        self,
        min_value: int | None = None,
        max_value: int | None = None,
        *,
        weights: Mapping[int, float] | None = None,
        shrink_towards: int = 0,
    ) -> int:
        if min_value is None:
            min_value = (0 if max_value is None else max_value) - _OPEN_RANGE
        if max_value is None:
            max_value = min_value + 2 * _OPEN_RANGE
        return SOURCE.get().randint(min_value, max_value)

    def draw_float(
        self,
        *,
        min_value: float = -math.inf,
        max_value: float = math.inf,
        allow_nan: bool = True,
        smallest_nonzero_magnitude: float,
    ) -> float:
        low = min_value if math.isfinite(min_value) else min(0, max_value) - _OPEN_RANGE
        high = max_value if math.isfinite(max_value) else max(0, low) + _OPEN_RANGE
        share = SOURCE.get().random()
        return min(max((1 - share) * low + share * high, min_value), max_value)

    def draw_string(self, intervals: Any, *, min_size: int = 0, max_size: int = _OPEN_SIZE) -> str:
        size = self._size(min_size, max_size) if len(intervals) else 0
        return "".join(chr(SOURCE.get().choice(intervals)) for _ in range(size))

    def draw_bytes(self, min_size: int = 0, max_size: int = _OPEN_SIZE) -> bytes:
        return SOURCE.get().randbytes(self._size(min_size, max_size))

    def _size(self, least: int, most: int) -> int:
        return self.draw_integer(least, min(most, least + _OPEN_SIZE))


AVAILABLE_PROVIDERS[NAME] = f"{__name__}.{SeededProvider.__name__}"
