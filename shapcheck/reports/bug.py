"""One failure as a bug report in plain text."""

import textwrap
from collections.abc import Sequence

import numpy as np

from shapcheck.cases import Case
from shapcheck.cases.containers import CONTAINERS
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats
from shapcheck.contract.faults import Mismatch
from shapcheck.contract.words import number
from shapcheck.engine.results import Failure, Result
from shapcheck.scenarios import SCENARIOS

_LABEL = 12
_WIDTH = 100
_MAX_LINES, _MAX_ROWS, _MAX_COLUMNS = 16, 6, 12


def bug_report(result: Result) -> str:
    """The text for a result that failed, or that is shapcheck's own error."""
    failure = result.failure
    if failure is None:
        return result.reason
    scenario = SCENARIOS.get(result.scenario)
    hazard = _filled(scenario.summary) if scenario and not scenario.is_plain else ""
    labelled = [("scenario", hazard), *facts(failure)]
    fields = [f"  {label:<{_LABEL}}{_hanging(text)}" for label, text in labelled if text]
    parts = [textwrap.fill(failure.fault.message, _WIDTH), "\n".join(fields), failure.fault.detail]
    return "\n\n".join(filter(None, parts))


def facts(failure: Failure) -> list[tuple[str, str]]:
    """Labelled lines of text. Those that do not apply are empty."""
    case, mismatch = failure.case, failure.fault.mismatch
    background = None if case.background is None else _rows(case.background, case.containers[1])
    return [
        ("cause", _filled(failure.cause or "")),
        ("boundary", failure.boundary or ""),
        ("model", _model(case)),
        ("rows", _rows(case.X, case.containers[0], mismatch.where[0] if mismatch else 0)),
        ("background", background or "none: the path-dependent game"),
        *(_comparison(mismatch) if mismatch else []),
        ("note", _filled(_advice(failure))),
        ("replay", failure.command or ""),
    ]


def _model(case: Case) -> str:
    lines = case.model.describe().splitlines()
    lines = [part for line in lines for part in textwrap.wrap(line, _WIDTH - _LABEL - 2)]
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES - 1 :] = [f"… and {len(lines) - _MAX_LINES + 1:,} more lines"]
    return "\n".join(lines if case.model_class == kinds.CALLABLE else [case.model_class, *lines])


def _rows(rows: Floats, container: str, keep: int = 0) -> str:
    """Inputs are exact, since the last digit can decide a split."""
    shown = _around(keep, len(rows), _MAX_ROWS)
    columns = range(min(rows.shape[1], _MAX_COLUMNS))
    lines = _aligned([[number(rows[i, j]) for j in columns] for i in shown])
    if len(columns) < rows.shape[1]:
        lines = [f"{line[:-1]}  … {rows.shape[1]:,} features]" for line in lines]
    if len(shown) < len(rows):
        lines.append(f"(rows {shown[0]} to {shown[-1]} of {len(rows):,})")
    if container != "array":
        lines.append(f"as {CONTAINERS[container].text}")
    return "\n".join(lines)


def _comparison(mismatch: Mismatch) -> list[tuple[str, str]]:
    """The numbers for the worst row and output, around the worst feature."""
    picks = [
        _around(at, size, _MAX_COLUMNS // mismatch.axes.count(axis)) if axis == "feature" else [at]
        for axis, at, size in zip(mismatch.axes, mismatch.where, mismatch.actual.shape, strict=True)
    ]
    expected, actual = (
        np.atleast_2d(array[np.ix_(*picks)].squeeze())
        for array in (mismatch.expected, mismatch.actual)
    )
    # Enough digits to show the error, and none that are only rounding.
    size = np.abs(expected).max()
    digits = int(np.clip(np.nan_to_num(np.log10(size / mismatch.error + 1)) + 3, 6, 17))
    tidy = np.where(
        np.abs(cells := np.vstack([expected, actual])) < mismatch.error * 1e-9, 0, cells
    )
    lines = _aligned([[f"{cell + 0:.{digits}g}" for cell in row] for row in tidy])
    place = ", ".join(
        f"x{at}" if axis == "feature" else f"{axis} {at}"
        for axis, at in zip(mismatch.axes, mismatch.where, strict=True)
    )
    features = [p for p, axis in zip(picks, mismatch.axes, strict=True) if axis == "feature"]
    if features and len(features[-1]) < mismatch.actual.shape[1]:
        place += f" (x{features[-1][0]} to x{features[-1][-1]} are shown)"
    return [
        ("expected", "\n".join(lines[: len(expected)])),
        ("actual", "\n".join(lines[len(expected) :])),
        ("error", f"{mismatch.error:.3g} at {place}; the bound is {mismatch.bound:.2g}"),
    ]


def _advice(failure: Failure) -> str:
    traits = sorted(failure.case.traits - {"interacting"})
    if failure.fault.kind not in ("raised", "malformed") or not traits:
        return ""
    return f"If such input is out of scope, declare it: unsupported={traits}."


def _around(at: int, size: int, most: int) -> Sequence[int]:
    start = max(0, min(at - most // 2, size - most))
    return range(start, min(size, start + most))


def _aligned(cells: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [f"[{'  '.join(map(str.rjust, row, widths))}]" for row in cells]


def _filled(text: str) -> str:
    return textwrap.fill(text, _WIDTH - _LABEL - 2)


def _hanging(text: str) -> str:
    return text.replace("\n", "\n" + " " * (_LABEL + 2))
