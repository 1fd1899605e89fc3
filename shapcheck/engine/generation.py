"""Draws from Hypothesis strategies that depend on a seed and on nothing else.

Hypothesis's own backend mixes in constants that it finds in local modules, so an unrelated edit
would change the cases and with them a verdict. Our backend makes the same choices everywhere.
"""

import random
from functools import cache
from typing import TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, given, settings
from hypothesis import strategies as st

from shapcheck.contract.errors import UsageError

T = TypeVar("T")

_TESTED_HYPOTHESIS = "6.179.0"


def examples(strategy: st.SearchStrategy[T], count: int, seed: str) -> list[T]:
    """Up to `count` examples. They are all drawn before any explainer runs."""
    if not count:
        return []
    _require_backend()
    return _draw(strategy, count, seed)


@cache
def _require_backend() -> None:
    """Try each kind of choice, so that a change in Hypothesis is not blamed on a scenario."""
    choices = st.tuples(st.booleans(), st.integers(), st.floats(), st.text(), st.binary())
    try:
        first, again, other = (_draw(choices, 2, seed) for seed in ("one", "one", "two"))
    except Exception as error:
        raise _incompatible(f"{type(error).__name__}: {error}") from error
    if len(first) != 2 or first != again or first == other:
        raise _incompatible("the draws do not follow the seed")


def _incompatible(problem: str) -> UsageError:
    return UsageError(
        f"shapcheck cannot draw cases with Hypothesis {hypothesis.__version__}, whose interface "
        f"for backends has changed ({problem}). This is no fault of the explainer. Upgrade "
        f'shapcheck, or run: pip install "hypothesis=={_TESTED_HYPOTHESIS}"'
    )


def _draw(strategy: st.SearchStrategy[T], count: int, seed: str) -> list[T]:
    from shapcheck.engine import backend

    drawn: list[T] = []

    @settings(
        settings.get_profile("default"),
        backend=backend.NAME,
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

    token = backend.SOURCE.set(random.Random(seed))
    try:
        collect()
    finally:
        backend.SOURCE.reset(token)
    return drawn[:count]
