"""A CSV file or a workbook does not keep the types of its columns.

It has 0.1 for both a float32 and a float64, and a split can lie between the two. It has 36 for both
a number and a text. So before stored values fail, or exact values are written, the command repeats
the audit with the other types that the cells fit. Each repeat can take `--time-limit`.

Case:
    The stored values are right with another type: COULD NOT JUDGE, with the `--dtype` to add. The
        same holds if they are off by at most twice what that type moves.
    They are wrong with every type: FAILED.
    The type moves the exact values, and no stored values settle it: `--write-exact` writes nothing,
        and names the `--dtype` to add.

`--dtype float32` or `--dtype float64` states the type of all columns with decimals, and `Float32`
is pandas' nullable type. `--dtype COLUMN=TYPE` also takes `int8` to `int64`, `bool`, `text`,
`category`, and `datetime` for dates such as 2024-12-31. Without a header, COLUMN is a position from
0. Labels that the model stores take precedence over a stated type.

Digits without leading zeros are read as numbers. `--write-exact` asks about such a column if the
model predicts differently with text in it, and does not simply ignore that text.

Implementation:

Each alternative is a `Reading` of the same files. That includes XGBoost's marker of missing values,
since a file does not say that -999 meant a missing value.
"""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shapcheck.cli.files.inputs import Inputs
from shapcheck.cli.files.rows import Doubt, listed
from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import ShapcheckError, UsageError, refusals
from shapcheck.contract.extensions import require
from shapcheck.contract.words import number
from shapcheck.reports.report import AuditReport
from shapcheck.tables.containers import dense, is_frame

# Rounding in float32 moves exact values by this share of a row's largest, and a little of its base.
_ROUNDING, _BASE_SHARE = 1e-5, 0.02
# Only some of the columns may have had the other type, which can move the values a little further.
_MARGIN = 2
# Each marker that is tried costs an audit.
_MOST_MARKERS = 3
_SAMPLE = 500


@dataclass(frozen=True)
class Reading:
    """Another way to read the same files.

    Attributes:
        arguments: Builds the arguments of `shapcheck.audit` for this reading.
        options: The command's options that state it.
        question: Tells the user what is open, and which option settles it either way.
        is_likely: Whether the files suggest it. If not, only stored values that pass can show it.
        can_excuse: Whether it may apply to only some columns, and so explain a near miss.
    """

    arguments: Callable[[], dict[str, Any]]
    options: str
    question: str
    is_likely: bool
    can_excuse: bool = False


def settled(
    report: AuditReport,
    inputs: Inputs,
    audit: Callable[[dict[str, Any]], AuditReport],
    *,
    needs_exact: bool,
) -> tuple[AuditReport, str]:
    """Repeat the audit with other readings, and withdraw a failure that one of them explains.

    Returns:
        The report, and the question on which its exact values depend, or "" if there is none.
    """
    # An explainer gets the rows as they were read, so only stored values can be wrongly accused.
    is_stored = "values" in inputs.arguments
    is_accused = is_stored and not report.passed and bool(report.own.tallies)
    if not (is_accused or needs_exact):
        return report, ""
    doubt, excuse = "", ""
    for reading in (*_other_types(inputs), *_other_markers(inputs)):
        if not (reading.is_likely or (is_accused and report.failures)):
            continue
        try:
            other = audit(reading.arguments())
        except ShapcheckError:
            continue  # The model does not take the rows in this reading.
        if is_accused and other.passed:
            reason = f"The stored values are right with {reading.options}. {reading.question}"
            return _unjudged(report, reason), reading.question
        moved = _moved(report, other) if reading.is_likely else None
        if moved is None or (is_stored and report.passed and other.failures):
            continue
        doubt = doubt or reading.question
        is_excusable = reading.can_excuse and is_accused and report.failures
        if is_excusable and not _fails_anyway(report, other, moved):
            excuse = excuse or reading.question
    if excuse:
        reason = (
            "The errors may come from the types of the columns, which change the true values by "
            f"about as much. {excuse}"
        )
        report = _unjudged(report, reason)
    return report, doubt


def hint_at_dates(doubts: Mapping[str, Doubt]) -> str:
    """Suggest the type of date columns, for a model that refuses the rows."""
    dates = {name: "datetime" for name, doubt in doubts.items() if doubt == "dates"}
    hint = f" Dates are read as text. If the model takes dates, add {_options(dates)}."
    return hint if dates else ""


def _other_types(inputs: Inputs) -> Iterator[Reading]:
    """Yield the other types that the cells fit, with the likeliest first."""

    def typed(doubt: Doubt, dtype: str) -> dict[str, str]:
        return {name: dtype for name, each in inputs.doubts.items() if each == doubt}

    def reading(
        dtypes: Mapping[str, str], what: str, denial: str, options: str = "", *, likely: bool = True
    ) -> Reading:
        options = options or _options(dtypes)
        question = (
            f"A CSV file or workbook does not say whether these columns held {what}: "
            f"{listed(list(dtypes))}. If they did, add {options}. If not, add {denial}. A Parquet "
            "file keeps the types."
        )
        return Reading(partial(inputs.retyped, dtypes), options, question, likely, likely)

    def for_floats(dtype: str) -> str:
        is_all = "float64" not in inputs.doubts.values()
        return f"--dtype {dtype}" if is_all else _options(typed("float32", dtype))

    if narrow := typed("float32", "float32"):
        words = "float32 numbers", "--dtype float64"
        yield reading(narrow, *words, for_floats("float32"))
        # scikit-learn widens pandas' nullable Float32 to float64 before it computes.
        yield reading(typed("float32", "Float32"), *words, for_floats("Float32"), likely=False)
        # It also widens float32 beside int64, but not beside small integers.
        if whole := typed("whole", "float32"):
            yield reading(narrow | whole, *words, f"{for_floats('float32')} {_options(whole)}")
    if padded := typed("padded", "text"):
        yield reading(padded, "text", _options(typed("padded", "float64")))
    if flags := typed("flags", "bool"):
        yield reading(flags, "booleans", _options(typed("flags", "text")))
    if used := _used_as_text(inputs):
        yield replace(
            reading(dict.fromkeys(used, "text"), "text", _options(used)), can_excuse=False
        )
    if (digits := typed("whole", "text")) and digits.keys() != used.keys():
        yield reading(digits, "text", _options(typed("whole", "int64")), likely=False)


def _used_as_text(inputs: Inputs) -> dict[str, str]:
    """Find the columns of digits that the model uses differently as text, with their present type.

    A step that looks up text finds no number, and the reverse, and often raises no error. So text
    is likely if it changes the predictions, unless the model then ignores the column.
    """
    if inputs.origin.split_precision or not inputs.doubts:
        return {}
    pandas, tables, found = require("pandas", "Reading a table"), inputs.tables(), {}
    alike = (rows for rows in tables if is_frame(rows) == is_frame(tables[0]))
    frame = pandas.concat(map(pandas.DataFrame, alike), ignore_index=True)
    predict = partial(_predictions, inputs, as_array=not is_frame(tables[0]))
    for name, column in frame.items():
        is_open = inputs.doubts.get(str(name)) in ("whole", "float32", "float64")
        if not is_open or column.dtype.kind not in "if" or (column.dropna() % 1 != 0).any():
            continue
        # The sample has each of the column's labels, since only a rare one may be looked up.
        distinct = np.unique(column, return_index=True)[1][:_SAMPLE]
        sample = frame.iloc[np.union1d(distinct, np.arange(min(len(frame), _SAMPLE)))]
        texts = [str(int(cell)) if cell == cell else cell for cell in sample[name]]
        with suppress(UsageError):
            as_text = predict(_with_column(sample, name, texts))
            rivals = sample, _with_column(sample, name, np.roll(np.array(texts, object), 1))
            if not any(np.allclose(predict(each), as_text, rtol=1e-6, atol=0) for each in rivals):
                found[str(name)] = column.dtype.name
    return found


def _with_column(frame: Any, name: Any, cells: Any) -> Any:
    changed = frame.copy()
    changed[name] = type(frame[name])(cells, index=frame.index, dtype=object)
    return changed


def _predictions(inputs: Inputs, frame: Any, *, as_array: bool) -> Floats:
    model, schema = inputs.arguments["model"], inputs.origin.schema
    names = "decision_function", "predict_proba", "predict"
    method = next((getattr(model, name) for name in names if hasattr(model, name)), model)
    rows = frame.to_numpy() if as_array else frame
    with refusals(schema.model_class):
        return dense(method(schema.aligned(rows) if schema.names else rows))


def _other_markers(inputs: Inputs) -> Iterator[Reading]:
    """Yield the numbers that may mark a missing value: likely ones, and the extremes of the rows.

    Zero is left out, since zeros that are taken as missing are a fault with a cause of its own.
    """
    if not inputs.lacks_marker:
        return
    likely, extremes = Counter[float](), [0.0]
    for rows in inputs.tables():
        for column in dense(rows.select_dtypes("number") if is_frame(rows) else rows).T:
            numbers, counts = np.unique(column[np.isfinite(column)], return_counts=True)
            for side in (1, -1) if numbers.size else ():
                extreme, count = numbers[::side][0], int(counts[::side][0])
                extremes.append(extreme)
                if _looks_like_marker(numbers[::side], count):
                    likely[extreme] += count
    first = [marker for marker, _ in likely.most_common(_MOST_MARKERS)]
    for marker in filter(None, dict.fromkeys([*first, min(extremes), max(extremes)])):
        option = f"--missing={number(marker)}"
        question = (
            f"An XGBoost file does not say whether {number(marker)} marks a missing value. If it "
            f"does, add {option}. If not, add --missing=nan."
        )
        yield Reading(partial(inputs.marked, float(marker)), option, question, marker in first)


def _looks_like_marker(numbers: Floats, count: int) -> bool:
    """Whether the first of a column's sorted distinct numbers, in `count` cells, stands apart.

    A marker is a whole number such as -999, the only negative one, or repeated far from the rest.
    """
    marker, rest = numbers[0], numbers[1:]
    if not marker or marker % 1:
        return False
    if re.fullmatch("-99+|999+", number(marker)) or abs(marker) > 1e30:
        return True
    if len(rest) < 3:
        return False
    return bool(marker < 0 <= rest[0] or (count > 1 and abs(marker - rest[0]) > np.ptp(rest)))


def _moved(report: AuditReport, other: AuditReport) -> Floats | None:
    """Measure how far each row's exact values and base move. Return None if it is only rounding."""
    if report.exact is None or other.exact is None:
        return None
    ours, theirs = report.exact, other.exact
    bases = [np.zeros(len(ours.values)) if e.base is None else e.base for e in (ours, theirs)]
    moved = np.maximum(_largest(ours.values - theirs.values), _largest(bases[0] - bases[1]))
    rounding = _ROUNDING * (_largest(ours.values) + _BASE_SHARE * _largest(bases[0]))
    return moved if (moved > rounding).any() else None


def _largest(numbers: Floats) -> Floats:
    return np.asarray(np.abs(numbers).reshape(len(numbers), -1).max(axis=1))


def _fails_anyway(report: AuditReport, other: AuditReport, moved: Floats) -> bool:
    """Whether some row is wrong in both readings, by more than the readings differ."""
    wrong = np.intersect1d(report.own.wrong_rows, other.own.wrong_rows).astype(np.int64)
    if not (other.failures and wrong.size):
        return False
    error = min(max((t.error for t in each.own.tallies), default=0) for each in (report, other))
    is_unmoved = moved[wrong] <= _ROUNDING * error
    return bool(is_unmoved.any() or not error <= _MARGIN * moved[wrong].max())


def _unjudged(report: AuditReport, reason: str) -> AuditReport:
    own = replace(report.own, status="unjudged", reason=reason, check="", failure=None)
    return replace(report, audit=replace(report.audit, own=own))


def _options(dtypes: Mapping[str, str]) -> str:
    return " ".join(f"--dtype {shlex.quote(f'{name}={dtype}')}" for name, dtype in dtypes.items())
