"""Shows how far a run has come, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from shapcheck.contract.words import counted

if TYPE_CHECKING:
    from shapcheck.engine.plan import Item

_WIDTH = 79
# A log gets a line after so many seconds.
_PAUSE = 15


@contextmanager
def progress_line() -> Iterator[Callable[..., None]]:
    """A function of the work done, the total and a label.

    A terminal has one line that changes, and a log a new line now and then.
    """
    is_live, shown = sys.stderr.isatty(), time.monotonic()

    def show(done: int, total: int, label: str = "") -> None:
        nonlocal shown
        line = f"{done / total:4.0%} {label}"
        if is_live:
            print(f"\r\033[K{line[:_WIDTH]}", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - shown >= _PAUSE:
            print(line, file=sys.stderr, flush=True)
            shown = time.monotonic()

    yield show
    if is_live:
        print("\r\033[K", end="", file=sys.stderr, flush=True)


def track(items: "list[Item]") -> "Iterator[Item]":
    if not sys.stderr.isatty():
        print(f"Running up to {counted(len(items), 'item')}.", file=sys.stderr, flush=True)
    with progress_line() as show:
        for done, item in enumerate(items):
            show(done, len(items), item.id)
            yield item
