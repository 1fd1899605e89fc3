"""A failure is a bug report with these lines, of which it shows those that apply.

Line:
    `scenario`: The hazard that the case has. A plain scenario has none.
    `hazards`: In a mixture, the hazards that the failure needs.
    `cause`: A known mistake that reproduces your output, on this case and on fresh ones. If none
        fits, the line names the hazard that the failure needs.
    `boundary`: The size at which the fault begins.
    `model`, `rows`, `background`: The smallest failing case that was found. Inputs are printed
        exactly.
    `expected`, `actual`, `error`: The numbers of the worst row, and the bound that rounding allows.
    `baseline`: How the failure differs from the one that the baseline lists.
    `replay`: The command that runs this case again.
    `what to do`: The remedy for the cause, or else the next step for this kind of fault.

pytest shows one failure for each finding, and all of them with `-v`. To run one item again, pass
its id to pytest. An explainer that only raises on some containers, or on too few features, gets one
short finding with the declaration to paste. Its replay command shows the traceback.

Implementation:

`document` is the one renderer of a `Failure`, for the suite and for an audit. It shows a generated
case whole, and of a user's case only the excerpt that the failure keeps.
"""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from shapcheck.cases import Case, ViewCase
from shapcheck.cases.containers import CONTAINERS
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats, in_float32
from shapcheck.contract.attribution import term_names
from shapcheck.contract.explainer import REFUSABLE_TRAITS, TRAITS
from shapcheck.contract.faults import Mismatch
from shapcheck.contract.words import listed, number, showing_error
from shapcheck.engine.limits import is_built_in
from shapcheck.engine.results import Excerpt, Failure, Limit, Result
from shapcheck.reports.blocks import (
    Block,
    Bullet,
    Code,
    Facts,
    Line,
    Paragraph,
    Section,
    Span,
    Table,
    clipped,
    prose,
)
from shapcheck.reports.figures import mismatch_figure
from shapcheck.reports.writers import to_text
from shapcheck.scenarios import SCENARIOS

_MAX_LINES, _MAX_ROWS, _MAX_COLUMNS = 16, 6, 12
# The most numbers, and the most cells, of a user's row that the short report shows.
_MAX_NUMBERS, _MAX_CELLS = 10, 12
# The frames of a traceback that the short report of an audit keeps.
_FRAMES = 2
_MODEL_WIDTH, _DECLARATION_WIDTH = 86, 100
_DIFFERS = (
    "The baseline lists this item, but with a different failure. The small case above may still "
    "show only the known fault, so read any other findings first. If the change is intended, "
    "update the baseline."
)


def bug_report(result: Result) -> str:
    """The text for a result that failed, or that is shapcheck's own error."""
    if result.failure and result.failure.limit:
        return to_text(limit_document([result]))
    return to_text(document(result)) if result.failure else result.reason


def document(
    result: Result, *, full: bool = False, further: Mapping[str, str] | None = None, key: str = ""
) -> Iterator[Block]:
    """Yield the blocks of a failure: what went wrong, why, on what input, and what to do.

    An author needs the case before the advice. A model's owner gets the advice first.

    Args:
        full: Add what only a file has room for, such as the chart and the regression test.
        further: Facts about the result as a whole, to show after the cause.
        key: The name of the key by which the user knows the rows, if there is one.
    """
    failure = result.failure
    assert failure is not None
    case, excerpt, fault = failure.case, failure.excerpt, failure.fault
    scenario = SCENARIOS.get(result.scenario) if case else None
    cause, steps = failure.cause or _needed(failure), _steps(result)
    advice = {"what to do": Bullet(prose(steps, full=full))} if steps else {}
    facts: dict[str, str | Code | Bullet | None] = {
        "scenario": scenario.summary if scenario and not scenario.is_plain else None,
        "hazards": _hazards(case) if case else None,
        # The suite confirms a cause on fresh cases, and an audit only on the user's other rows.
        "cause" if case else "likely cause": cause and Bullet(prose(cause, full=full)),
        "boundary": failure.boundary,
        **(further or {}),
        **({} if case else advice),
        **(_case_facts(case, fault.mismatch) if case else {}),
        **(_excerpt_facts(excerpt, fault.mismatch, key) if excerpt else {}),
        "baseline": _DIFFERS if result.change == "differs" else _growth(failure),
        "replay": failure.command and Code(failure.command, wraps=True),
    }
    yield Paragraph(fault.message)
    yield Facts({label: value for label, value in facts.items() if value})
    if excerpt:
        yield from _excerpt_tables(excerpt, fault.mismatch, full=full)
    if full and case and fault.mismatch:
        yield mismatch_figure(fault.mismatch, _column_names(case, fault.mismatch))
    if fault.detail:
        code = Code(fault.detail if full or case else _last_frames(fault.detail))
        yield Section("Traceback", [code], is_folded=True) if full else code
    if full and failure.test:
        long = Paragraph(
            "The test is too long to show. Add --write-test FILE to the replay command."
        )
        test = Code(failure.test, "python") if clipped(failure.test) == failure.test else long
        yield Section("Regression test", [test], is_folded=True)
    if case and advice:
        yield Facts(advice)


def _steps(result: Result) -> str:
    """Say what to do: the remedy, one way to decline the input, and how to debug a saved case."""
    failure = result.failure
    assert failure is not None
    steps, kind = [failure.remedy], failure.fault.kind
    if failure.case and not is_built_in(result.explainer):
        # Wrong values are a matter of scope only on input that the explainer may refuse.
        has_no_answer = kind in ("raised", "malformed")
        ordinary = {"interacting", "float64"} if has_no_answer else TRAITS.keys() - REFUSABLE_TRAITS
        if traits := sorted(failure.case.traits - ordinary):
            steps.append(f"If such input is out of scope, declare it: unsupported={traits}.")
        elif kind == "raised" and failure.is_program:
            steps.append(
                'If such input is out of scope, answer "unsupported", which in R is '
                "shapcheck_unsupported(reason)."
            )
        elif kind == "raised":
            steps.append("If such input is out of scope, raise shapcheck.Unsupported for it.")
    can_debug = failure.command and not failure.is_program
    if can_debug and not failure.cause and kind in ("wrong", "raised", "crashed"):
        steps.append("To debug it, replay the case with --in-process.")
    return " ".join(filter(None, steps))


def _last_frames(detail: str) -> str:
    """Cut a traceback to the frames nearest the error, and the first line of its message."""
    if "most recent call last" not in detail:
        return detail
    frames = re.findall(r'^  File ".*\n(?:    .*\n)?', detail, re.MULTILINE)
    ending = re.search(
        r"^\S.*", detail.rpartition('\n  File "')[2].partition("\n")[2], re.MULTILINE
    )
    if len(frames) <= _FRAMES or ending is None:
        return detail
    return f"Traceback (its last lines):\n{''.join(frames[-_FRAMES:])}{clipped(ending[0], 300)}"


# A generated case, which is shown whole.


def _case_facts(case: Case, mismatch: Mismatch | None) -> dict[str, str | Code]:
    background = None if case.background is None else _rows(case.background, case.containers[1])
    tables: dict[str, str | Code] = {
        "rows": _rows(case.X, case.containers[0], mismatch.where[0] if mismatch else 0),
        "background": background or f"none: the {case.game.name.replace('_', '-')} game",
    }
    return {
        "model": Code(model_text(case), wraps=True),
        **(_view_facts(case) if isinstance(case, ViewCase) else tables),
        **_settings(case),
        **(_comparison(mismatch, _column_names(case, mismatch)) if mismatch else {}),
    }


def _view_facts(case: ViewCase) -> dict[str, str | Code]:
    """Show texts as Python strings, and images with a line for each row of pixels."""
    X, background = case.shown()
    if case.model_class == kinds.TEXT:
        return {"texts": Code("\n".join(map(repr, X.tolist())))}

    def pixels(images: Floats, container: str) -> Code:
        grids = ([[",".join(map(number, pixel)) for pixel in row] for row in x] for x in images)
        text = "\nand\n".join("\n".join(_aligned(grid)) for grid in grids)
        return Code(text if container == "array" else f"{text}\nas {CONTAINERS[container].text}")

    mask = "" if background is None else pixels(background, case.containers[1])
    return {"images": pixels(X, case.containers[0]), "background": mask}


def model_text(case: Case) -> str:
    lines = case.model.describe().splitlines()
    lines = [part for line in lines for part in textwrap.wrap(line, _MODEL_WIDTH)]
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES - 1 :] = [f"… and {len(lines) - _MAX_LINES + 1:,} more lines"]
    is_function = case.model_class in (*kinds.CALLABLES, *kinds.VIEWS)
    return "\n".join(lines if is_function else [case.model_class, *lines])


def _growth(failure: Failure) -> str | None:
    return failure.growth and (
        f"A known fault has grown. The explainer was right on {failure.growth} when the baseline "
        "was written, and is now wrong there."
    )


def _needed(failure: Failure) -> str | None:
    """If no cause is known, say what sets the failure apart from the ordinary cases."""
    return (
        failure.needs
        and f"Not known. No ordinary case fails, and the failure needs {failure.needs}."
    )


def _hazards(case: Case) -> str:
    names = case.hazards
    return (
        f"{' + '.join(names)}: it failed only with all of these"
        if len(names) > 1
        else "".join(names)
    )


def _settings(case: Case) -> dict[str, Code]:
    return {
        name: _rows(
            np.atleast_2d(value[..., 0] if value.ndim == 3 else value), "array", unit="numbers"
        )
        if isinstance(value, np.ndarray)
        else Code(repr(value))
        for name, value in case.settings().items()
    }


def _rows(rows: Floats, container: str, keep: int = 0, unit: str = "features") -> Code:
    """Show rows with all their digits, since the last one can decide a split."""
    if "float32" in CONTAINERS[container].traits:
        rows = in_float32(rows)
    shown = _around(keep, len(rows), _MAX_ROWS)
    columns = range(min(rows.shape[1], _MAX_COLUMNS))
    lines = _aligned([[number(rows[i, j]) for j in columns] for i in shown])
    if len(columns) < rows.shape[1]:
        lines = [f"{line[:-1]}  … {rows.shape[1]:,} {unit}]" for line in lines]
    if len(shown) < len(rows):
        lines.append(f"(rows {shown[0]} to {shown[-1]} of {len(rows):,})")
    if container != "array":
        lines.append(f"as {CONTAINERS[container].text}")
    return Code("\n".join(lines))


def _column_names(case: Case, mismatch: Mismatch) -> tuple[str, ...]:
    """The names of the features, of the groups, or of the terms of an index."""
    if isinstance(case, ViewCase):
        names, row = case.model.names, mismatch.where[0]
        places = case.places[row] if case.places and row < len(case.places) else range(len(names))
        cells: list[list[str]] = [[] for _ in names]
        for name, place in zip(names, places, strict=True):
            cells[place].append(name)
        return tuple(" + ".join(each) or "-" for each in cells)
    groups = case.game.groups
    stem, players = ("group ", len(groups)) if groups else ("x", case.n_features)
    count = mismatch.actual.shape[1] if "feature" in mismatch.axes else 0
    return term_names([f"{stem}{at}" for at in range(players)], count)


def _comparison(mismatch: Mismatch, names: Sequence[str]) -> dict[str, str | Code]:
    """The numbers for the worst row and output, around the worst feature."""
    picks = [
        _around(at, size, _MAX_COLUMNS // mismatch.axes.count(axis)) if axis == "feature" else [at]
        for axis, at, size in zip(mismatch.axes, mismatch.where, mismatch.actual.shape, strict=True)
    ]
    expected, actual = (
        np.atleast_2d(array[np.ix_(*picks)].squeeze())
        for array in (mismatch.expected, mismatch.actual)
    )
    size = np.abs(expected).max()
    lines = _aligned([showing_error(row, size, mismatch.error) for row in [*expected, *actual]])
    place = ", ".join(
        names[at] if axis == "feature" else f"{axis} {at}"
        for axis, at in zip(mismatch.axes, mismatch.where, strict=True)
    )
    features = [p for p, axis in zip(picks, mismatch.axes, strict=True) if axis == "feature"]
    if features and len(features[-1]) < mismatch.actual.shape[1]:
        place += f" ({names[features[-1][0]]} to {names[features[-1][-1]]} are shown)"
    columns = {at: names[at] for each in features[-1:] for at in each}
    is_plain = all(name == f"x{at}" for at, name in columns.items())
    return {
        "columns": "" if is_plain else ", ".join(columns.values()),
        "expected": Code("\n".join(lines[: len(expected)])),
        "actual": Code("\n".join(lines[len(expected) :])),
        "error": f"{mismatch.error:.3g} at {place}; at most {mismatch.bound:.2g} is allowed",
    }


def _around(at: int, size: int, most: int) -> Sequence[int]:
    start = max(0, min(at - most // 2, size - most))
    return range(start, min(size, start + most))


def _aligned(cells: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [f"[{'  '.join(map(str.rjust, row, widths))}]" for row in cells]


# A user's case, of which one row is shown. The page has all that the JSON report holds of it.


def _excerpt_facts(excerpt: Excerpt, mismatch: Mismatch | None, key: str) -> dict[str, str]:
    which = "a generated row" if excerpt.position is None else f"row {excerpt.position}"
    if key and excerpt.label is not None:
        which = f"row {excerpt.label} (by {key})"
    elif excerpt.label is not None:
        which += f" (index {excerpt.label})"
    if excerpt.output is not None:
        which += f", output {excerpt.output}"
    if excerpt.rows > 1:
        which += f", in a call with {excerpt.rows:,} rows"
    if not _is_by_feature(mismatch):
        which += f": {_cells(excerpt.features, excerpt.row)}"
    background, places = "", excerpt.background_positions[:1]
    if excerpt.background_size == 1:
        place = "".join(f" (row {at})" for at in places)
        cells = _cells(excerpt.features, excerpt.background[0])
        background = f"This one row is enough to show the failure{place}: {cells}"
    elif excerpt.is_background_cut:
        place = "".join(f", from row {at} on" for at in places)
        background = f"It still fails with {excerpt.background_size:,} rows{place}."
    trigger = listed(excerpt.culprits, _MAX_CELLS)
    return {"example": which, "trigger": trigger, "background": background}


def _excerpt_tables(excerpt: Excerpt, mismatch: Mismatch | None, *, full: bool) -> Iterator[Block]:
    """The numbers with the largest errors and, in a file, whatever the short form leaves out."""
    rest: list[Block] = []
    if mismatch:
        yield _numbers(excerpt, mismatch, _MAX_NUMBERS)
        if len(excerpt.numbers) > _MAX_NUMBERS:
            rest.append(_numbers(excerpt, mismatch, len(excerpt.numbers)))
    is_row_shown = _is_by_feature(mismatch) and not excerpt.background
    if len(excerpt.background) > 1 or (len(excerpt.features) > _MAX_CELLS and not is_row_shown):
        heads = ["feature", "row", *("background" for _ in excerpt.background)]
        lines = zip(excerpt.features, excerpt.row, *excerpt.background, strict=True)
        rest.append(Table(heads, list(map(list, lines)), numeric=range(1, len(heads))))
    if full and rest:
        yield Section("The whole example", rest, is_folded=True)


def _numbers(excerpt: Excerpt, mismatch: Mismatch, most: int) -> Table:
    """A table of the numbers with the largest errors, in the order of the features."""
    expected, actual = mismatch.expected, mismatch.actual
    errors = np.nan_to_num(np.abs(actual - expected), nan=np.inf)
    shown = sorted(np.argsort(-errors)[:most].tolist())
    cells = dict(enumerate(excerpt.row if _is_by_feature(mismatch) else ()))
    size = np.abs(expected[shown]).max()
    rows: list[list[Line]] = [
        [
            excerpt.numbers[at],
            cells.get(at, ""),
            *showing_error([expected[at], actual[at]], size, errors.max()),
            Span("wrong", "failed") if at in excerpt.wrong else "",
        ]
        for at in shown
    ]
    if more := len(expected) - len(shown):
        rows.append([f"… and {more:,} more", "", "", "", ""])
    return Table(["", "value" if cells else "", "expected", "actual", ""], rows, numeric=(1, 2, 3))


def _is_by_feature(mismatch: Mismatch | None) -> bool:
    """Whether there is a number for each feature, so that their table can show the row too."""
    return mismatch is not None and mismatch.axes == ("feature",)


def _cells(names: Sequence[str], cells: Sequence[str]) -> str:
    return listed((f"{name}={cell}" for name, cell in zip(names, cells, strict=True)), _MAX_CELLS)


# Input that an explainer does not take. Its finding has the declaration to paste.


def limit_headline(results: Sequence[Result]) -> str:
    """Name the kinds of input on which these items fail."""
    limits = _limits(results)
    inputs = [TRAITS[trait] for trait in _traits(limits)]
    if least := _min_features(limits):
        inputs.append(f"fewer than {least} features")
    return (
        f"The explainer fails on input that its declaration does not rule out: {'; '.join(inputs)}."
    )


def limit_document(results: Sequence[Result]) -> Iterator[Block]:
    """Report the failures of one explainer that a narrower declaration would avoid."""
    failure = results[0].failure
    assert failure is not None
    replay = {"replay": Code(failure.command, wraps=True)} if failure.command else {}
    yield Paragraph(f"{limit_headline(results)} If that is out of scope, declare it:")
    yield Code(_declaration(_limits(results), failure.is_program), "python")
    yield Facts({"example": failure.fault.message, **replay})


def _declaration(limits: Sequence[Limit], is_program: bool) -> str:
    options = dict(limits[0].declaration)
    if least := _min_features(limits):
        options["min_features"] = least
    if traits := _traits(limits):
        options["unsupported"] = sorted({*traits, *options.get("unsupported", ())})
    words = [f"{name}={_literal(value)}" for name, value in options.items()]
    call = "shapcheck.command" if is_program else "@shapcheck.explainer"
    words = ["argv", *words] if is_program else words
    line = f"{call}({', '.join(words)})"
    lines = [f"{call}(", *(f"    {word}," for word in words), ")"]
    return line if len(line) <= _DECLARATION_WIDTH else "\n".join(lines)


def _literal(value: object) -> str:
    if isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    return repr(value) if isinstance(value, bool | None) else json.dumps(value, ensure_ascii=False)


def _limits(results: Sequence[Result]) -> list[Limit]:
    return [result.failure.limit for result in results if result.failure and result.failure.limit]


def _traits(limits: Sequence[Limit]) -> list[str]:
    return [trait for trait in TRAITS if any(trait in limit.unsupported for limit in limits)]


def _min_features(limits: Sequence[Limit]) -> int:
    return max(limit.min_features or 0 for limit in limits)
