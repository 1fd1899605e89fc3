"""The checks of what a `shap.Explanation` holds beside its values.

Plots and reports read an Explanation's data, names and slices, so right values under wrong labels
mislead as much as wrong values. An explainer that returns plain arrays gets none of these checks.

An Explanation stays in the process that made it. `inspect` examines it there, and only the result
travels. The `assert_*` functions need nothing but NumPy, because regression tests copy them. Each
returns False if the Explanation lacks the part that it examines.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck import games
from shapcheck.checks.check import Check, declare
from shapcheck.checks.tolerance import VALUES, NotApplicable, Verdict
from shapcheck.checks.trial import Contents, Trial
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.faults import Fault

GROUP = "explanation"
NO_EXPLANATION = "the explainer returns no Explanation"
# What to do, by the name of the fault.
REMEDIES = {
    "explanation data": "Set `data` to the explained rows, in the column order of the values.",
    "explanation shapes": "Give the base an axis of outputs only if the values have one.",
    "explanation names": "Set `feature_names` to X's columns, in the order of the values.",
    "explanation slices": "Give the Explanation a base value for each row, and `data` as an array.",
    "explanation effects": "Give the main effects the shape of the values.",
}
_CALL = "explanation = explain(make_model(), *rows(), **options)"


def as_numbers(cells: Any) -> Any:
    """Convert a table or a row in any container to an array, with NaN for each missing cell."""
    if hasattr(cells, "isna"):
        cells = cells.astype(object).where(cells.notna(), np.nan)
    cells = np.asarray(cells.toarray() if hasattr(cells, "toarray") else cells)
    return cells.astype(float)


def assert_data(explanation: Any, X: Any) -> bool:
    if getattr(explanation, "data", None) is None:
        return False
    data, rows = as_numbers(explanation.data), as_numbers(X)
    assert data.shape == rows.shape, f"Its data has shape {data.shape}, and X has {rows.shape}."
    assert np.allclose(data, rows, 1e-6, 0, equal_nan=True), "Its data differs from X."
    return True


def assert_shapes(explanation: Any, X: Any) -> bool:
    shape, base = np.shape(explanation.values), explanation.base_values
    outputs, names = shape[2:], getattr(explanation, "output_names", None)
    assert base is None or np.shape(base) in (outputs, (shape[0], *outputs)), (
        f"Its base_values have shape {np.shape(base)}, but its values have shape {shape}."
    )
    assert names is None or not outputs or np.shape(names)[-1:] == outputs, (
        f"Its output_names are {names}, and there are {outputs[0]} outputs."
    )
    return True


def assert_names(explanation: Any, X: Any) -> bool:
    if getattr(explanation, "feature_names", None) is None:
        return False
    names = list(map(str, explanation.feature_names))
    numbered = [f"Feature {j}" for j in range(X.shape[1])]
    if hasattr(X, "columns"):
        columns = list(map(str, X.columns))
        assert names in (columns, numbered), f"Its feature_names are {names}, and X has {columns}."
        return names == columns
    assert len(names) == len(set(names)) == X.shape[1], (
        f"Its feature_names are {names}, and X has {X.shape[1]} columns."
    )
    return True


def assert_slices(explanation: Any, X: Any) -> bool:
    if not hasattr(explanation, "__getitem__") or hasattr(explanation.data, "toarray"):
        return False
    values, names = np.asarray(explanation.values), explanation.feature_names
    row, column = len(values) - 1, values.shape[1] - 1
    cuts: Any = {f"[{row}]": (row, slice(None)), "[:1]": (slice(1), slice(None))}
    # Where the names are numbers, a number selects a column by its name.
    if is_text := names is None or all(isinstance(name, str) for name in names):
        cuts[f"[:, {column}]"] = slice(None), column
    for text, (rows, columns) in cuts.items():
        part = explanation[rows] if columns == slice(None) else explanation[rows, columns]
        wanted = {"values": values[rows, columns]}
        if explanation.data is not None:
            wanted["data"] = as_numbers(explanation.data)[rows, columns]
        if np.shape(explanation.base_values) == (len(values), *values.shape[2:]):
            wanted["base_values"] = np.asarray(explanation.base_values)[rows]
        for field, numbers in wanted.items():
            is_same = np.array_equal(as_numbers(getattr(part, field)), numbers, equal_nan=True)
            assert is_same, f"Its slice {text} has the wrong {field}."
        labels: Any = None if names is None else list(names)[columns]
        assert names is None or np.array_equal(part.feature_names, labels), (
            f"Its slice {text} has the feature_names {part.feature_names!r}, and not {labels!r}."
        )
    if names is not None and is_text:
        name = list(names)[column]
        is_same = np.array_equal(explanation[:, name].values, values[:, column], equal_nan=True)
        assert is_same, f"Its slice [:, {name!r}] has the values of another feature."
    if values.ndim == 3:
        last = values.shape[2] - 1
        part, base = explanation[:, :, last], explanation.base_values
        is_same = np.array_equal(part.values, values[..., last], equal_nan=True)
        if base is not None:
            is_same &= np.array_equal(part.base_values, np.asarray(base)[..., last], equal_nan=True)
        assert is_same, f"Its slice [:, :, {last}] has the numbers of another output."
    return True


ASSERTIONS = (assert_data, assert_shapes, assert_names, assert_slices)


def is_explanation(returned: object) -> bool:
    """Recognise an Explanation by its fields, since that of a fork is another class."""
    return hasattr(returned, "base_values") and hasattr(returned, "feature_names")


def inspect(explanation: Any, X: Any) -> Contents:
    """Apply each assertion to an Explanation of the rows X."""
    verdicts: dict[str, Fault | bool] = {}
    for assertion in ASSERTIONS:
        name = assertion.__name__.removeprefix("assert_")
        try:
            verdicts[name] = assertion(explanation, X)
        except Exception as error:
            problem = f"Reading its {name} raised {type(error).__name__}: {error}"
            problem = str(error) if isinstance(error, AssertionError) else problem
            message = f"The Explanation is wrong. {problem}"
            verdicts[name] = Fault("malformed", message, name=f"{GROUP} {name}")
    effects = getattr(explanation, "main_effects", None)
    return Contents(verdicts, None if effects is None else np.asarray(effects, dtype=np.float64))


def _contents(trial: Trial) -> Contents:
    trial.answer()
    if not trial.reply().is_explanation:
        raise NotApplicable(NO_EXPLANATION)
    if trial.case.game.groups is not None or trial.index.order > 1:
        raise NotApplicable("the values are not those of single columns")
    return trial.contents


def _verdict(trial: Trial, name: str) -> Verdict:
    if (found := _contents(trial).verdicts[name]) is False:
        raise NotApplicable(f"the Explanation has no {name}")
    return found if isinstance(found, Fault) else None


def _declare(name: str) -> Callable[[Callable[[Trial], Verdict]], Check]:
    regression = f"{_CALL}\nassert_{name}(explanation, X)"
    return declare(GROUP, samplers="each run", regression=regression)


@_declare("data")
def explanation_data(trial: Trial) -> Verdict:
    """An Explanation's data are the explained rows."""
    return _verdict(trial, "data")


@_declare("shapes")
def explanation_shapes(trial: Trial) -> Verdict:
    """The shapes of an Explanation's base values and output names fit its values."""
    return _verdict(trial, "shapes")


@_declare("names")
def explanation_names(trial: Trial) -> Verdict:
    """An Explanation has a name for each feature, and those of a DataFrame are its columns."""
    return _verdict(trial, "names")


@_declare("slices")
def explanation_slices(trial: Trial) -> Verdict:
    """A row, a column or an output that is cut from an Explanation keeps its numbers and labels."""
    return _verdict(trial, "slices")


def _effects_statements(fault: Fault, truth: Attribution) -> str:
    if (found := fault.mismatch) is None:
        return f"{_CALL}\nassert np.shape(explanation.main_effects) == explanation.values.shape"
    entry, expected = list(found.where), float(found.expected[found.where])
    return f"{_CALL}\nassert_within(explanation.main_effects{entry}, {expected!r}, {found.bound!r})"


@declare(GROUP, samplers="never", regression=_effects_statements)
def explanation_effects(trial: Trial) -> Verdict:
    """An Explanation's main effects are v(i) − v(∅), or the diagonal of the interaction matrix."""
    actual, problem = _contents(trial).main_effects, trial.truth.problem
    if actual is None:
        raise NotApplicable("the Explanation has no main effects")
    if not problem.has_table:
        raise NotApplicable("the model has too many features to enumerate its coalitions")
    shape = trial.values.shape
    if actual.shape not in (shape, (*shape, 1)):
        message = f"The main effects have shape {actual.shape}, and the values have {shape}."
        return Fault("malformed", message, name=f"{GROUP} effects")
    alone = games.coalitions(problem.n_players).sum(axis=1) == 1
    gains = np.moveaxis(problem.table[..., alone] - problem.table[..., :1], 1, -1).reshape(shape)
    message = "The Explanation's main effects differ from v(i) − v(∅)."
    compared = trial.compare(message, gains, actual.reshape(shape), VALUES, terms=3)
    if compared.wrong.any() and trial.index == games.SHAPLEY:
        diagonal = np.einsum("nii...->ni...", trial.true_matrix)
        if not (other := replace(compared, expected=diagonal)).wrong.any():
            return other
    return compared
