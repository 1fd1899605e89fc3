"""A pipeline's stored values may be of its original columns, or of those that its last step gets.

Names or the width usually tell which. Where both fit, a few true values decide.

Stored values - Verdict:
    One for each original column: They are judged as any others.
    One for each transformed column: They are judged as values of the last step.
    Sums over each feature's one-hot columns: COULD NOT JUDGE, with their distance from the true
        values. Such sums are common, but they are not Shapley values.
    As many as X has columns, after a step such as `PCA`: They are judged as values of the last step
        if they are nearer to those. With a background, a table with the names of X is held to the
        original columns.
    As many as X has columns, in the transformed order: COULD NOT JUDGE without names, and FAILED
        under the names of X.

With `groups`, sums over each group's columns are judged as sums. The verdict says so, and gives
their distance from the groups' own Shapley values, which `report.exact` holds. This needs exact
values for each column.

Implementation:

Turns stored values into an `Attribution` with the rows and columns of X.

A table is read by every layout, and an array or a result object by `objects`. Each reading is
checked for its shape and joined to X. A table is used only if exactly one layout fits it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapcheck.audits.stored import rows
from shapcheck.audits.stored.headings import LackingColumns, lacking_columns
from shapcheck.audits.stored.layouts import LAYOUTS, is_summary
from shapcheck.audits.stored.objects import is_shapiq, read_object
from shapcheck.audits.stored.predictions import Prediction, prediction_in
from shapcheck.audits.stored.records import (
    Expected,
    Export,
    Listing,
    Ranking,
    StoredTable,
    assembled,
    strength,
    table_of,
)
from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.attribution import Attribution, as_attribution, converted
from shapcheck.contract.errors import BadOutput, UsageError
from shapcheck.contract.words import counted, listed
from shapcheck.tables.schema import folded, is_index
from shapcheck.tables.views import flat_result
from shapcheck.truth import Problem, Truth, cost_of, encoded_players, on_encoded_columns
from shapcheck.truth.truth import PASSING_SHARE

# The two classes of one margin are negatives of each other, up to this share for float32.
_MIRRORED = 1e-6
# The most predictions to spend on telling which of a pipeline's columns the values are of.
_PREDICTIONS = 2**19
# As shares of a row's largest value: errors that may be a fault, and errors that are rounding.
_NEAR, _SAME = 0.1, 1e-3
_FIRST_ROWS = 16


@dataclass(frozen=True, eq=False)
class Stored:
    """Stored values, in the order of the rows and the columns of the problem's X.

    Attributes:
        problem: The problem that the values answer. It asks for interactions if they hold any.
        X: The user's rows. The problem has the transformed rows, if the values are of those.
        second_base: The base that the values carry, if the user passed another one as well.
        is_summed: Whether only interactions were stored, so that the values are their sums.
        is_labelled: Whether the export names its features.
        notes: How the export was read, where the user may not expect it.
        listing: The reasons that the export lists for each row, if it lists any.
        is_partial: Whether it has no other values than those. `attribution` then holds zeros.
        predictions: The columns that may hold the model's output.
        reasons: How the reasons are ranked.
    """

    problem: Problem
    X: Any
    attribution: Attribution
    second_base: Floats | None
    is_summed: bool
    is_labelled: bool
    notes: tuple[str, ...]
    listing: Listing | None = None
    is_partial: bool = False
    predictions: tuple[Prediction, ...] = ()
    reasons: Ranking = "size"


def read_stored(
    problem: Problem, values: Any, base: Any, key: Sequence[Any] = (), reasons: Ranking = "size"
) -> Stored:
    """Read stored values as the answer to a problem, or to that of its pipeline's last step.

    Args:
        base: Numbers, the heading of a column, or None.
        key: The columns that name each row. X must have them as its index.
    """
    table, names = table_of(values), tuple(map(str, key))
    heading, base = (base, None) if isinstance(base, str) else (None, base)
    if table is None and (names or heading):
        raise UsageError(
            f"The stored values are not a table, so they have no column {heading or names[0]!r}."
        )
    names = names or (rows.shared_key(table, problem.X) if table else ())
    expected = replace(Expected.of(problem), key=names, base=heading, reasons=reasons)

    def attempt(problem: Problem, expected: Expected) -> Stored | UsageError:
        try:
            if table:
                return _read_table(table, base, problem, expected)
            flat = flat_values(values, problem)
            export = read_object(flat, expected, interactions=problem.index.interactions)
            return _joined(export, base, problem, expected, is_table=False)
        except UsageError as error:
            return error

    whole = attempt(problem, expected)
    if isinstance(whole, UsageError) and is_summary(values, table, expected):
        raise UsageError(
            "The stored values have one number for each feature, and none is negative. That is a "
            "summary over many rows, such as the mean absolute value, and cannot be checked. Pass "
            "the values of each row, from which it was made."
        )
    # With a background, a table with the names of X claims to be of those columns.
    is_settled = isinstance(whole, Stored) and (
        (table and whole.is_labelled and problem.game.background_size)
        or not _has_other_columns(problem)
    )
    if is_settled or (encoded := on_encoded_columns(problem)) is None:
        if isinstance(whole, UsageError):
            raise whole
        return whole
    last = attempt(encoded, _of_last_step(expected, encoded))
    columns = f"the pipeline's {counted(encoded.n_players, 'transformed column')}"
    if isinstance(whole, Stored) and not (isinstance(last, Stored) and _is_nearer(last, whole)):
        return whole
    if isinstance(last, UsageError):
        assert isinstance(whole, UsageError)
        raise _refusal({"values of the original columns": whole, f"values of {columns}": last})
    note = (
        f"The stored values are of {columns}, so they are judged as values of its last step. The "
        "verdict does not cover values for the original columns."
    )
    return replace(last, notes=(note, *last.notes))


def flat_values(values: Any, problem: Problem) -> Any:
    """Give stored values that have the shape of X one column for each of the problem's players."""
    first = values[0] if isinstance(values, Sequence) and len(values) else values
    if is_shapiq(first):
        return values
    try:
        return flat_result(values, problem.model.schema.view, problem.game.groups)
    except BadOutput as error:
        raise UsageError(f"The stored values do not fit X. {error}") from None


def _read_table(table: StoredTable, base: Any, problem: Problem, expected: Expected) -> Stored:
    """Read a table in the only layout that fits it."""
    heads = expected.respelled([each.head for each in table.columns])
    columns = [replace(each, head=head) for each, head in zip(table.columns, heads, strict=True)]
    table, exports, fitting, errors = replace(table, columns=columns), {}, {}, {}
    for name, (read, _) in LAYOUTS.items():
        try:
            if export := read(table, expected):
                exports[name] = assembled(export, expected.names)
        except UsageError as error:
            errors[name] = error
    for name, export in _combined(exports).items():
        try:
            fitting[name] = _joined(export, base, problem, expected, is_table=True)
        except UsageError as error:
            errors[name] = error
    errors = {name: errors[name] for name in LAYOUTS if name in errors}
    if len(fitting) > 1:
        choices = (f"To read them as {name}, {LAYOUTS[name][1]}." for name in fitting)
        raise UsageError(f"The stored values can be {' or '.join(fitting)}. {' '.join(choices)}")
    if not fitting:
        raise _refusal(errors) if errors else lacking_columns(expected)
    return next(iter(fitting.values()))


def _combined(exports: Mapping[str, Export]) -> Mapping[str, Export]:
    """Join full values with the reasons that stand beside them, so that both are judged."""
    full = {name: each for name, each in exports.items() if not (each.listing or each.ids)}
    listed = [each for each in exports.values() if each.listing]
    if len(full) != 1 or len(listed) != 1 or len(exports) != 2:
        return exports
    ((name, whole),), (reasons,) = full.items(), listed
    assert reasons.listing is not None
    if reasons.ids:
        # One unnumbered column of names beside full values makes no long table.
        return full if reasons.listing.features.shape[1] == 1 else exports
    others = [each for each in whole.others if each in reasons.others]
    return {name: replace(whole, listing=reasons.listing, others=others)}


def _refusal(errors: Mapping[str, UsageError]) -> UsageError:
    """Say why each reading failed. One that lacks columns is left out if another found its own."""
    found = {name: each for name, each in errors.items() if not isinstance(each, LackingColumns)}
    shown = found or errors
    first = next(iter(errors.values()))
    if set(map(str, shown.values())) == {str(first)}:
        return first
    kind = UsageError if found else LackingColumns
    return kind(" ".join(f"Read as {name}: {error}" for name, error in shown.items()))


def _joined(
    export: Export, base: Any, problem: Problem, expected: Expected, *, is_table: bool
) -> Stored:
    """Check the shapes of an export, and put its rows in the order of X."""
    listing = export.listing
    if is_partial := listing is not None and export.values is None:
        # One column of zeros stands for the values, so that the base is checked as any other.
        zeros = np.zeros(listing.is_stated.shape)[:, None]
        narrow = replace(export, values=zeros if zeros.shape[2] > 1 else zeros[..., 0])
        found, second = _shaped(narrow, base, replace(expected, names=("",)))
    else:
        found, second = _shaped(export, base, expected)
    height, key = len(found.values), set(map(folded, expected.key))
    others = [each for each in export.others if folded(each.head) not in key]
    read = {each: prediction_in(each, height, expected) for each in others}
    predictions = [each for each in read.values() if each]

    def may_lack(some: Ints) -> bool:
        """A long table has no line for a row without reasons."""
        return is_partial and bool(export.ids) and _have_no_reasons(problem, some, expected.reasons)

    places, notes = rows.join(export, height, expected, may_lack, is_table=is_table)
    if places is not None:
        found, second = found.indexed(places), None if second is None else second[places]
        predictions = [each._replace(numbers=each.numbers[places]) for each in predictions]
        listing = listing and listing.indexed(places)
    if is_partial:
        shape = len(found.values), len(expected.names), *found.values.shape[2:]
        found = replace(found, values=np.broadcast_to(0.0, shape))
    if unread := [repr(each.head) for each in others if not (read[each] or is_index(each.head))]:
        notes.append(f"These stored columns are not checked: {listed(dict.fromkeys(unread), 8)}.")
    if found.interactions is not None:
        problem = replace(problem, index=replace(problem.index, interactions=True))
    traits = export.values is None and not is_partial, export.is_labelled, (*export.notes, *notes)
    return Stored(
        problem,
        expected.X,
        found,
        second,
        *traits,
        listing,
        is_partial,
        tuple(predictions),
        expected.reasons,
    )


def _have_no_reasons(problem: Problem, some: Ints, ranking: Ranking) -> bool:
    """Whether these rows are known to have no reason beyond rounding. The first few go first."""
    for part in (some[:_FIRST_ROWS], some):
        if (truth := _affordable_truth(problem, part)) is None:
            return False
        best = truth.gathered(strength(truth.values, ranking))
        if (best > np.minimum(truth.bound("float32"), PASSING_SHARE * truth.largest)).any():
            return False
    return True


def _shaped(export: Export, base: Any, expected: Expected) -> tuple[Attribution, Floats | None]:
    """Check the arrays' shapes, and keep the outputs that are audited.

    The result has the user's `base` if there is one. The export's own is then returned beside it.
    """
    values = export.interactions.sum(axis=2) if export.values is None else export.values
    try:
        shape = np.shape(values)
    except ValueError:
        shape = ()
    has_axis = shape[2:] == (expected.stored_outputs,) or expected.checked_outputs > 1
    height = shape[0] if shape[1:2] == (len(expected.names),) else expected.X.shape[0]
    wanted = (height, len(expected.names), *[expected.stored_outputs][: int(has_axis)])
    own = export.base
    try:
        parts = values, own if base is None else base, export.interactions
        found = _checked_outputs(*parts, wanted, expected, copy=not export.is_assembled)
        if base is None or own is None:
            return found, None
        return found, _checked_outputs(values, own, None, wanted, expected).base
    except BadOutput as error:
        problem = str(error) if error.name.endswith("shape") else error.problem
        is_flat = expected.checked_outputs > 1 and shape == wanted[:2]
        if is_flat:
            problem += (
                f" The model has {expected.outputs} outputs. If the values are for one class, as "
                "for the positive class of a binary classifier, say which: output=1, or --output 1."
            )
        raise UsageError(f"The stored values do not fit X. {problem}") from None


def _checked_outputs(
    values: Any,
    base: Any,
    matrix: Any,
    shape: tuple[int, ...],
    expected: Expected,
    *,
    copy: bool = True,
) -> Attribution:
    if len(shape) == 2 or expected.checked_outputs > 1:
        return converted(Attribution(values, base, matrix), shape, copy=copy)
    is_one_base = base is not None and np.shape(base)[-1:] != shape[2:]
    whole = as_attribution(Attribution(values, None if is_one_base else base, matrix), shape)
    if expected.outputs == 1:
        _check_mirrored(whole)
    one = whole.indexed(..., 1 if expected.outputs == 1 else expected.chosen)
    return as_attribution(
        (one.values, base if is_one_base else one.base, one.interactions), shape[:2]
    )


def _check_mirrored(both: Attribution) -> None:
    """Check that two classes are one margin: values add up to 0, and bases to 0 or 1."""
    for part, totals in ((both.values, [0]), (both.interactions, [0]), (both.base, [0, 1])):
        if part is None:
            continue
        slack = _MIRRORED * np.abs(part).max(initial=0)
        if all((np.abs(part.sum(axis=-1) - total) > slack).any() for total in totals):
            raise UsageError(
                "The stored values have two outputs that are not each other's negatives, and the "
                "model has one. Pass those of the positive class alone."
            )


def _of_last_step(original: Expected, encoded: Problem) -> Expected:
    """Expect the transformed columns. Rows are still joined to the user's own X."""
    own = Expected.of(encoded)
    # ColumnTransformer puts a branch's name before each column's, and people take it off.
    short = tuple(name.split("__", 1)[-1] for name in own.names)
    cells = {name.split("__", 1)[-1]: column for name, column in own.features[0].items()}
    return replace(
        original,
        names=own.names,
        has_names=own.has_names,
        outputs=own.outputs,
        chosen=own.chosen,
        features=({**cells, **own.features[0]}, *original.features),
        short_names=short if len(set(short)) == len(set(own.names)) else (),
    )


def _has_other_columns(problem: Problem) -> bool:
    """Whether values that fit the columns of X could also be of a pipeline's last step.

    Steps that only reorder the columns do not count. Values in that order would be read under the
    wrong names, which is a fault with a cause of its own.
    """
    origin = problem.model.origin
    if origin is None or not origin.is_pipeline or problem.game.groups is not None:
        return False
    players = encoded_players(problem)
    return players is None or sorted(players.tolist()) != list(range(problem.n_players))


def _is_nearer(as_last: Stored, as_whole: Stored) -> bool:
    """Whether values that fit both kinds of column are nearer to the last step's true values.

    Both kinds add up to the same output, so only the true values can tell them apart.
    """
    whole, every = as_whole.problem, np.arange(len(as_last.attribution.values))
    errors = errors_of(as_last, every if as_last.problem.has_closed_form else every[:4])
    if errors is None:
        return False
    if whole.game.background is None and not whole.has_closed_form:
        # The pipeline as a whole has no path-dependent game, unless `sources` would give it one.
        return bool(np.median(errors) <= _NEAR or not whole.advice)
    if np.median(errors) > _NEAR:
        return False
    # A step may mix columns in only a few rows, so the worst row is compared too.
    some = np.unique([0, *np.argsort(errors)[[len(errors) // 2, -1]]])
    if (others := errors_of(as_whole, some)) is None:
        return bool(errors.max() < _SAME)
    errors = errors[some]
    return bool((2 * errors + _SAME < others).sum() > (2 * others + _SAME < errors).sum())


def errors_of(stored: Stored, some: Ints) -> Floats | None:
    """Return each row's largest error as a share of its largest value, or None if too costly.

    Reasons without values are as far off as their true values are from those of the true reasons.
    """
    if (truth := _affordable_truth(stored.problem, some)) is None:
        return None
    true = truth.values.reshape(len(some), truth.values.shape[1], -1)
    if stored.listing is None or not stored.is_partial:
        gaps = stored.attribution.values[some].reshape(true.shape) - true
    elif (listing := stored.listing.indexed(some)).values is None:
        gaps = np.subtract(*listing.strengths(true, stored.reasons))
    else:
        values, is_listed = listing.spread(true.shape[1])
        gaps = np.where(is_listed, values - true, 0)
    errors = np.abs(gaps).max(axis=(1, 2))
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.where(errors == 0, 0, errors / np.abs(true).max(axis=(1, 2)))
    return np.asarray(np.fmin(shares, 1))


def _affordable_truth(problem: Problem, some: Ints) -> Truth | None:
    part = problem.with_rows(some).with_hierarchy(problem.game.hierarchy)
    try:
        return None if cost_of(part).predictions.sum() > _PREDICTIONS else Truth.of(part)
    except UsageError:
        return None
