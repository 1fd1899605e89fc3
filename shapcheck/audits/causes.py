"""The likely cause of a wrong answer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shapcheck.audits.examples import Call
from shapcheck.audits.judging import Gap
from shapcheck.audits.reference import Reference
from shapcheck.cases.subject import Subject
from shapcheck.contract.arrays import Floats
from shapcheck.diagnosis import Cause, Observation, diagnose

# Enough rows for a diagnosis to tell guesses apart.
EVIDENCE = 12

_DECIMALS = range(9)
# Every guess solves the game again, so a large model gets few searches through all of them.
_LEAVES_SEARCHED = 100_000


class Causes:
    """Serves one audit. It tries the causes that it has met before any others."""

    def __init__(self, leaves: int) -> None:
        self._searches = max(1, _LEAVES_SEARCHED // max(1, leaves))
        self._met: list[str] = []
        self._right: list[Reference] = []

    def note_right(self, truth: Reference) -> None:
        """These rows were right, which rules out causes that would fit a small case by chance."""
        self._right = [truth[:EVIDENCE]]

    def of(self, call: Call) -> str | None:
        gap = call.gap
        if gap is None or gap.aspect == "sum":
            return None
        if (decimals := _decimals(gap)) is not None:
            return (
                f"The numbers are right, but rounded to {decimals} decimal{'s' * (decimals != 1)}."
            )
        seen = list(self._observations(call.truth, gap))
        cause: Cause | None = next(filter(None, (diagnose(seen, key) for key in self._met)), None)
        if cause is None and self._searches:
            self._searches -= 1
            cause = diagnose(seen)
            self._met += [cause.key] if cause else []
        return None if cause is None else cause.text

    def _observations(self, truth: Reference, gap: Gap) -> Iterator[Observation]:
        def observed(subject: Subject, part: Any, true: Floats, actual: Floats) -> Observation:
            return Observation(subject, part, true, actual, np.broadcast_to(gap.bound, true.shape))

        for chosen in (gap.wrong, ~gap.wrong):
            if (rows := np.flatnonzero(chosen)[:EVIDENCE]).size:
                yield observed(
                    truth[rows].subject, gap.aspect, gap.expected[rows], gap.actual[rows]
                )
        for right in self._right if gap.aspect == "values" else ():
            yield observed(right.subject, "values", right.exact.values, right.exact.values)


def _decimals(gap: Gap) -> int | None:
    """Unlike a guess, this allows for numbers that had rounding errors before they were rounded."""
    if not gap.actual.any():
        return None
    for decimals in _DECIMALS:
        on_grid = np.isclose(gap.actual, np.round(gap.actual, decimals), rtol=2**-23, atol=0).all()
        if on_grid:
            is_near = (gap.error <= 0.5 * 10.0**-decimals + gap.bound).all()
            # A few whole or short numbers can be near by chance.
            return decimals if is_near and len(np.unique(gap.actual)) > 2 else None
    return None
