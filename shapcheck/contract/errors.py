"""Errors, sorted by whose fault they are."""

import difflib
from collections.abc import Iterable

_LISTED = 30


class ShapcheckError(Exception):
    """The base of the errors whose message is written for the user."""


class UsageError(ShapcheckError, ValueError):
    """The caller asked for something that cannot be done. The message says what to do."""


class UnreadableModel(UsageError):
    """The model cannot be read exactly, so it is refused and never approximated."""


class DamagedModel(UnreadableModel):
    """The model's own library could crash on it, so it is not even asked to predict."""


class HasTargetStatistics(UnreadableModel):
    """A CatBoost model's splits read several columns each, so it needs a reader of its own."""


class TooCostly(UsageError):
    """The exact answer would take too long. The message gives the estimated time."""


class BadOutput(ShapcheckError):
    """An explainer returned the wrong type or shape. `name` is such as "values shape"."""

    def __init__(self, name: str, problem: str, advice: str) -> None:
        super().__init__(name, problem, advice)
        self.name, self.problem, self.advice = name, problem, advice

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}"


class OracleError(ShapcheckError):
    """shapcheck failed its own cross-check. This never counts against an explainer."""


class UnsuitableCase(OracleError):
    """A model's library does not fit a generated case, or does not predict on its rows."""


class Unsupported(Exception):
    """Raised by an explainer to refuse a case. A refusal is neither a pass nor a failure."""


def unknown(what: str, name: object, choices: Iterable[str]) -> UsageError:
    """The error for a name that is not among the choices."""
    names = list(choices)
    close = difflib.get_close_matches(str(name), names, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    listed = ", ".join(names[:_LISTED]) + (", …" if len(names) > _LISTED else ".")
    return UsageError(f"Unknown {what} {name!r}.{guess} Choose from: {listed}")
