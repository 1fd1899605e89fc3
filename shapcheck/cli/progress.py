"""Shows how far a run has come, on standard error."""

import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from shapcheck.contract.words import counted

if TYPE_CHECKING:
    from shapcheck.engine.plan import Item

_WIDTH = 79
# A log gets a line after so many seconds.
_PAUSE = 15


def track(items: "list[Item]") -> "Iterator[Item]":
    """A terminal has one line that changes, and a log a new line now and then."""
    is_live, shown = sys.stderr.isatty(), time.monotonic()
    if not is_live:
        print(f"Running up to {counted(len(items), 'item')}.", file=sys.stderr, flush=True)
    for done, item in enumerate(items):
        line = f"{done / len(items):4.0%} {item.id}"
        if is_live:
            print(f"\r\033[K{line[:_WIDTH]}", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - shown >= _PAUSE:
            print(line, file=sys.stderr, flush=True)
            shown = time.monotonic()
        yield item
    if is_live:
        print("\r\033[K", end="", file=sys.stderr, flush=True)
