"""Draws from Hypothesis strategies that depend on a seed and on nothing else.

Hypothesis's own backend mixes in constants that it finds in local modules, so an unrelated edit
would change the cases and with them a verdict. Our backend makes the same choices everywhere.
"""

import random
from functools import cache
from itertools import islice
from typing import TypeVar

import hypothesis
from hypothesis import strategies as st

from shapcheck.contract.errors import UsageError

T = TypeVar("T")

_TESTED_HYPOTHESIS = "6.179.0"
# A strategy may reject what it has drawn.
_TRIES = 50


def examples(strategy: st.SearchStrategy[T], count: int, seed: str) -> list[T]:
    """Up to `count` examples. They are all drawn before any explainer runs."""
    if not count:
        return []
    _require_backend()
    return _draw(strategy, count, seed)


@cache
def _require_backend() -> None:
    """Try each kind of choice, so that a change in Hypothesis is not blamed on a scenario."""
    # Without an alphabet, Hypothesis takes seconds to list the characters that UTF-8 can hold.
    choices = st.tuples(st.booleans(), st.integers(), st.floats(), st.text("ab"), st.binary())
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

    return list(islice(backend.draws(strategy, random.Random(seed), _TRIES * count), count))
