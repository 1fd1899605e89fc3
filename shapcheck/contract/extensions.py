"""What other packages add through entry points."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal, get_args

from shapcheck.contract.errors import ShapcheckError, UsageError, unknown

Group = Literal["explainers", "oracles", "scenarios", "checks"]

_BARRED = ContextVar("barred", default=False)


class BarredImport(ShapcheckError):
    """An entry point, whose name is the message, was asked for inside `barred()`."""


@contextmanager
def barred() -> Iterator[None]:
    """No entry point is imported here. It is for names that come from a stranger's file."""
    token = _BARRED.set(True)
    try:
        yield
    finally:
        _BARRED.reset(token)


def check_allowed(names: Collection[str]) -> None:
    """Inside `barred()`, refuse the name of any entry point whose module is not yet imported."""
    for group in get_args(Group) if _BARRED.get() else ():
        for name, point in offered(group).items():
            if name in names and point.module not in sys.modules:
                raise BarredImport(name)


def offered(group: Group) -> dict[str, EntryPoint]:
    """The entry points of the group `shapcheck.<group>`, by name. None of them is loaded."""
    points = entry_points(group=f"shapcheck.{group}")
    return {point.name: point for point in sorted(points, key=lambda point: point.name)}


def load(group: Group, name: str, expected: Any) -> Any:
    """The object behind an entry point, which must be an instance of `expected`."""
    points = offered(group)
    if name not in points:
        raise unknown(f"entry point of shapcheck.{group}", name, points or ["(none installed)"])
    check_allowed([name])
    about = f"The entry point {name} = {points[name].value}"
    try:
        found = points[name].load()
    except Exception as error:
        raise UsageError(f"{about} does not load: {type(error).__name__}: {error}") from None
    if not isinstance(found, expected):
        raise UsageError(f"{about} must be a {expected.__name__}, not a {type(found).__name__}.")
    return found
