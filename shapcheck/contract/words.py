"""Formats numbers and lists for messages."""

import math
from collections.abc import Iterable


def number(value: float) -> str:
    """Format a float with the fewest digits that read back exactly."""
    return repr(float(value)).removesuffix(".0")


def showing_error(values: Iterable[float], size: float, error: float) -> list[str]:
    """Format numbers of about this size with enough digits to show an error between them.

    A number that is tiny beside the error is only rounding, and is written as 0.
    """
    has_error = 0 < error < math.inf and math.isfinite(size)
    ratio = min(float(size) / float(error), 1e17) if has_error else 0.0
    digits = min(max(int(math.log10(ratio + 1)) + 4, 5), 17)
    floor = error * 1e-9 if has_error else 0.0
    return [f"{0.0 if abs(value) <= floor else value:.{digits}g}" for value in values]


def percent(share: float) -> str:
    if not math.isfinite(share):
        return "no ratio"
    return "under 0.01%" if share < 1e-4 else f"{share:,.{2 if share < 0.001 else 1}%}"


def counted(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 row" or "1,000 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def large_count(count: int) -> str:
    """Format a count that can be astronomical, as in "1,000" or "over 10^12"."""
    return f"{count:,}" if count < 10**9 else f"over 10^{int(math.log10(count))}"


def listed(items: Iterable[str], most: int) -> str:
    """List the first `most` items, and say how many more there are."""
    every = list(items)
    shown = ", ".join(every[:most])
    return f"{shown} and {len(every) - most:,} more" if len(every) > most else shown
