"""Numbers and lists in messages."""

import math
from collections.abc import Iterable


def number(value: float) -> str:
    """The shortest text that reads back as exactly this float."""
    return repr(float(value)).removesuffix(".0")


def percent(share: float) -> str:
    if not math.isfinite(share):
        return "no ratio"
    return "under 0.01%" if share < 1e-4 else f"{share:,.{2 if share < 0.001 else 1}%}"


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,000 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Iterable[str], most: int) -> str:
    """The first few items, and how many more there are."""
    every = list(items)
    shown = ", ".join(every[:most])
    return f"{shown} and {len(every) - most:,} more" if len(every) > most else shown
