"""Draws from Hypothesis strategies that depend on a seed and on nothing else.

Hypothesis's own backend mixes in constants that it finds in local modules, so an unrelated edit
would change the cases and with them a verdict. This backend makes the same choices everywhere.
"""

import math
import random
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

from hypothesis import HealthCheck, Phase, Verbosity, given, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider

T = TypeVar("T")

_source: ContextVar[random.Random] = ContextVar("source")
_OPEN_RANGE = 2**16
_OPEN_SIZE = 8


class SeededProvider(PrimitiveProvider):
    """Uniform choices, through the interface that Hypothesis documents for backends."""

    def draw_boolean(self, p: float = 0.5) -> bool:
        return _source.get().random() < p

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
        return _source.get().randint(min_value, max_value)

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
        share = _source.get().random()
        return min(max((1 - share) * low + share * high, min_value), max_value)

    def draw_string(self, intervals: Any, *, min_size: int = 0, max_size: int = _OPEN_SIZE) -> str:
        size = self._size(min_size, max_size) if len(intervals) else 0
        return "".join(chr(_source.get().choice(intervals)) for _ in range(size))

    def draw_bytes(self, min_size: int = 0, max_size: int = _OPEN_SIZE) -> bytes:
        return _source.get().randbytes(self._size(min_size, max_size))

    def _size(self, least: int, most: int) -> int:
        return self.draw_integer(least, min(most, least + _OPEN_SIZE))


AVAILABLE_PROVIDERS["shapcheck"] = f"{__name__}.{SeededProvider.__name__}"


def examples(strategy: st.SearchStrategy[T], count: int, seed: str) -> list[T]:
    """Up to `count` examples. They are all drawn before any explainer runs."""
    drawn: list[T] = []
    if not count:
        return drawn

    @settings(
        settings.get_profile("default"),
        backend="shapcheck",
        max_examples=count + 1,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(st.data())
    def collect(data: st.DataObject) -> None:
        # Hypothesis begins with its simplest example, in which all rows are equal.
        if data.draw(st.integers(0, 2**32)):
            drawn.append(data.draw(strategy))

    token = _source.set(random.Random(seed))
    try:
        collect()
    finally:
        _source.reset(token)
    return drawn[:count]
