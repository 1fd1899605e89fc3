"""SHAP values in shapcheck's one layout, and conversions to it.

Rows are on the first axis, features on the second, and outputs on the last, if there are several.
`as_attribution` checks whatever an explainer returns against that layout, and never guesses an
axis. The `from_*` functions convert the layouts that libraries commonly return.

An index with an order also has a term for each set of players. So that one comparison covers them
all, `side_by_side` lays the terms out as the columns of one array: single players first, then
pairs, and so on, each size in lexicographic order.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations, islice
from math import comb
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.codec import stored_as
from shapcheck.contract.errors import BadOutput, UsageError
from shapcheck.contract.extensions import require

Part = Literal["values", "base", "interactions"]

_FORMS = (
    "Return values, (values, base), (values, base, interactions), "
    "a shapcheck.Attribution or a shap.Explanation."
)


@stored_as("Attribution")
@dataclass(frozen=True, eq=False)
class Attribution:
    """SHAP values for n rows and M features. `exact` returns one, and an explainer may too.

    A model with several outputs adds a last axis to each array. If the rows are images, sequences
    or a tuple of inputs, `values` and `data` have the shape of X, and are a tuple if X is. The
    other fields then count the cells of a row in the order of `feature_names`.

    Attributes:
        values: `(n, M)`, with one value for each row and feature.
        base: `(n,)`, the output when no feature is known.
        interactions: `(n, M, M)`. An off-diagonal entry holds half of its pair's interaction, and
            the diagonal has the main effects.
        data: The explained rows, for `to_shap`. They can be the caller's own object, since a dense
            copy with labels can be larger than the values.
        feature_names: One name for each column of the values.
        terms: For an index with an order, each sorted tuple of players and its whole term, `(n,)`.
    """

    values: Floats
    base: Floats | None = None
    interactions: Floats | None = None
    data: Any = None
    feature_names: tuple[str, ...] | None = None
    terms: Mapping[tuple[int, ...], Floats] | None = None

    def indexed(self, *index: Any) -> "Attribution":
        """Apply one index to every array: some rows, or `..., k` for one output."""
        base, matrix = (None if a is None else a[index] for a in (self.base, self.interactions))
        terms = self.terms and {members: each[index] for members, each in self.terms.items()}
        return Attribution(self.values[index], base, matrix, terms=terms)

    @classmethod
    def joined(cls, parts: Sequence["Attribution"]) -> "Attribution":
        """Concatenate the rows of several results."""
        columns = zip(*((each.values, each.base, each.interactions) for each in parts), strict=True)
        arrays: Any = (None if each[0] is None else np.concatenate(each) for each in columns)
        return cls(*arrays)

    def with_columns(self, columns: Ints) -> "Attribution":
        """Reorder the features."""
        if (np.diff(columns) > 0).all():
            return self
        matrix = self.interactions
        matrix = None if matrix is None else matrix[:, columns[:, None], columns]
        return Attribution(self.values[:, columns], self.base, matrix)

    def to_shap(self, *, interactions: bool = False) -> Any:
        """Convert the values, or the interactions, to a `shap.Explanation` for shap's plots.

        Several inputs give a tuple, with an Explanation for each.
        """
        if interactions and self.interactions is None:
            raise UsageError(
                "This result has no interaction values. Ask for them with interactions=True."
            )
        if isinstance(self.data, tuple) or len(getattr(self.data, "shape", ())) > 2:
            return self._cells_to_shap(interactions)
        # shap's plots need a dense array, and `scatter` needs names.
        names = self.feature_names or (f"Feature {j}" for j in range(self.values.shape[1]))
        return require("shap", "to_shap()").Explanation(
            self.interactions if interactions else self.values,
            base_values=self.base,
            data=_plottable(self.data),
            feature_names=list(names),
        )

    def _cells_to_shap(self, interactions: bool) -> Any:
        """Like `to_shap`, for rows that are no table."""
        is_tuple = isinstance(self.data, tuple)
        inputs = self.data if is_tuple else (self.data,)
        if interactions:
            table = np.hstack([each.reshape(len(each), -1) for each in inputs])
            return replace(self, data=table).to_shap(interactions=True)
        explanation = require("shap", "to_shap()").Explanation
        parts = zip(self.values if is_tuple else (self.values,), inputs, strict=True)
        found = [explanation(values, base_values=self.base, data=rows) for values, rows in parts]
        return tuple(found) if is_tuple else found[0]


def as_attribution(returned: object, shape: tuple[int, ...]) -> Attribution:
    """Convert any output that an explainer may return to an `Attribution` of float64 arrays.

    A single output may have an axis of its own, as shap gives it for a model that returns `(n, 1)`.

    Args:
        returned: Any output that `shapcheck.explainer` allows.
        shape: `(n, M)`, or `(n, M, K)` for a model with K outputs.

    Returns:
        An `Attribution`, whose base has one entry for each row.

    Raises:
        BadOutput: for a wrong type or shape. Axes are never guessed.
    """
    return converted(returned, shape, copy=True)


def converted(returned: object, shape: tuple[int, ...], *, copy: bool) -> Attribution:
    """Do the work of `as_attribution`. Without `copy`, the result may share the given arrays."""
    raw_values, raw_base, raw_matrix = _parts(returned)
    rows, features, *outputs = shape

    def read(part: Part, given: object, axes: int) -> Floats:
        array = _numbers(part, given, copy=copy)
        return array[..., 0] if not outputs and array.shape[axes:] == (1,) else array

    values = read("values", raw_values, 2)
    _check_shape("values", values, shape)
    base = matrix = None
    if raw_base is not None:
        base = read("base", raw_base, 1)
        for_all_rows = (tuple(outputs), (1, *outputs))
        if base.shape not in for_all_rows:
            _check_shape("base", base, (rows, *outputs))
        base = np.broadcast_to(base, (rows, *outputs)).copy()
    if raw_matrix is not None:
        matrix = read("interactions", raw_matrix, 3)
        _check_shape("interactions", matrix, (rows, features, features, *outputs))
    terms = returned.terms if isinstance(returned, Attribution) else None
    return Attribution(values, base, matrix, terms=_terms(terms, (rows, *outputs)))


def from_tensor(given: Any) -> Any:
    """Convert a torch tensor to an array, and return anything else unchanged."""
    if not hasattr(given, "detach"):
        return given
    tensor = given.detach().cpu()
    # NumPy has no bfloat16.
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()


def _terms(given: object, shape: tuple[int, ...]) -> dict[tuple[int, ...], Floats] | None:
    if given is None:
        return None
    advice = "`terms` maps each sorted tuple of players to an array with an entry for each row."
    if not isinstance(given, Mapping):
        raise BadOutput(
            "terms type", f"`terms` must be a dict, not a {type(given).__name__}.", advice
        )
    terms = {members: _numbers("terms", term) for members, term in given.items()}
    for members, term in terms.items():
        if term.shape != shape:
            problem = f"The term {members!r} has shape {term.shape}, and must have shape {shape}."
            raise BadOutput("terms shape", problem, advice)
    return terms


def _plottable(rows: Any) -> Any:
    """Convert numbers to floats and labels to text, because shap cannot sort labels beside NaN."""
    if not hasattr(rows, "iloc"):
        return rows.toarray() if hasattr(rows, "toarray") else rows
    columns = [
        column.to_numpy(np.float64, na_value=np.nan)
        if column.dtype.kind in "biuf"
        else np.array(list(map(str, column)), dtype=object)
        for _, column in rows.items()
    ]
    return np.column_stack(columns)


def _parts(returned: Any) -> tuple[object, object, object]:
    if isinstance(returned, Attribution):
        return returned.values, returned.base, returned.interactions
    # A fork's Explanation is another class, so it is known by its fields.
    if hasattr(returned, "base_values") and hasattr(returned, "values"):
        return returned.values, returned.base_values, None
    if not isinstance(returned, tuple):
        return returned, None, None
    if len(returned) not in (2, 3):
        raise BadOutput(
            "tuple length", f"The explainer returned a tuple of length {len(returned)}.", _FORMS
        )
    return returned[0], returned[1], returned[2] if len(returned) == 3 else None


def _numbers(part: str, given: Any, *, copy: bool = True) -> Floats:
    found = "None" if given is None else f"a {type(given).__name__}"
    try:
        array = np.asarray(given.toarray() if hasattr(given, "toarray") else from_tensor(given))
    except (TypeError, ValueError, RuntimeError) as error:
        problem = (
            f"The {part} must be an array, and {found} could not be converted to one ({error})."
        )
        raise BadOutput(f"{part} type", problem, _FORMS) from None
    if array.dtype.kind not in "fiu":
        if isinstance(given, np.ndarray):
            found = f"an array of dtype {array.dtype}"
        problem = f"The {part} must be an array of real numbers, not {found}."
        raise BadOutput(f"{part} type", problem, _FORMS)
    return array.astype(np.float64, copy=copy)


def _check_shape(part: str, array: Floats, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        problem = f"The {part} array has shape {array.shape}, and must have shape {shape}."
        raise BadOutput(f"{part} shape", problem, _shape_advice(part, array.shape, shape))


def _shape_advice(part: str, got: tuple[int, ...], want: tuple[int, ...]) -> str:
    if part == "base":
        return "Give one base value for each row, or one for all rows; outputs go on the last axis."
    if len(got) == len(want) > 1 and got[0] == want[0] and got[1] == want[1] + 1:
        return (
            "If the last column is the base value, return it separately. In Python, "
            "shapcheck.from_bias_column does that."
        )
    if part == "values" and len(want) == 3 and got == (want[0], want[2] * (want[1] + 1)):
        return (
            "If this is LightGBM's pred_contrib, use "
            f"shapcheck.from_bias_column(array.reshape(-1, {want[2]}, {want[1] + 1}))."
        )
    if len(want) > 2 and got == (want[-1], *want[:-1]):
        return (
            "If the outputs are on the first axis, move them to the last. In Python, "
            "shapcheck.from_class_first does that."
        )
    axes = "(rows, features)" if part == "values" else "(rows, features, features)"
    return f"The axes are {axes}. Only a model with several outputs adds a last axis."


def from_bias_column(contributions: ArrayLike) -> tuple[Floats, Floats]:
    """Split the output of XGBoost's `pred_contribs`, or one like it, into values and base.

    Args:
        contributions: `(n, M + 1)`, or `(n, K, M + 1)` for K outputs, with the bias last.

    Returns:
        The values, `(n, M)` or `(n, M, K)`, and the base, `(n,)` or `(n, K)`.
    """
    array = np.asarray(contributions, dtype=np.float64)
    return np.moveaxis(array[..., :-1], -1, 1), array[..., -1]


def from_class_first(per_class: ArrayLike) -> Floats:
    """Move the axis of the outputs from the front to the end, where shapcheck has it.

    Args:
        per_class: An array such as `(K, n, M)`, or a list with one array for each output.

    Returns:
        An array such as `(n, M, K)`.
    """
    return np.moveaxis(np.asarray(per_class, dtype=np.float64), 0, -1)


def from_whole_pairs(pairs: ArrayLike, values: ArrayLike) -> Floats:
    """Make shap's interaction matrix from whole pair indices, such as shapiq's.

    Args:
        pairs: A symmetric `(n, M, M)` array with each pair's whole index. Its diagonal is not read.
        values: The Shapley values, `(n, M)`.

    Returns:
        `(n, M, M)`, with half of each pair on either side of the diagonal. The diagonal has the
        main effects, φ_ii = φ_i − Σ_{j≠i} φ_ij.
    """
    matrix = np.asarray(pairs, dtype=np.float64) / 2
    diagonal = np.arange(matrix.shape[1])
    matrix[:, diagonal, diagonal] = 0
    matrix[:, diagonal, diagonal] = np.asarray(values) - matrix.sum(axis=2)
    return matrix


_TERM_FORMS = (
    "Return a shapcheck.Attribution whose `terms` maps each sorted tuple of players to its whole "
    "term, and whose `values` are the terms of single players. For order 2, "
    "(values, base, a matrix of half pairs) will do too."
)


def term_count(players: int, order: int) -> int:
    return sum(comb(players, size) for size in range(1, min(order, players) + 1))


def term_sets(players: int, count: int) -> Iterator[tuple[int, ...]]:
    """Yield the set of players behind each of the first `count` columns."""
    by_size = (combinations(range(players), size) for size in range(1, players + 1))
    return islice(chain.from_iterable(by_size), count)


def term_names(names: Sequence[str], count: int) -> tuple[str, ...]:
    return tuple(" × ".join(names[j] for j in each) for each in term_sets(len(names), count))


def side_by_side(found: Attribution, order: int) -> Attribution:
    """Lay out every term as a column of the values. A term that the explainer left out is zero.

    Raises:
        BadOutput: if there are no terms for sets of players, or terms that this order lacks.
    """
    values, matrix = found.values, found.interactions if order == 2 else None
    players = values.shape[1]
    if found.terms is not None:
        return Attribution(_from_terms(found, order), found.base, matrix)
    if matrix is not None:
        first, second = np.triu_indices(players, 1)
        values = np.concatenate([values, 2 * matrix[:, first, second]], axis=1)
    elif min(order, players) > 1:
        problem = (
            f"The explainer declares order={order}, but returns terms for single players only."
        )
        raise BadOutput("no terms", problem, _TERM_FORMS)
    return Attribution(values, found.base, matrix)


def taken_apart(found: Attribution, players: int) -> Attribution:
    """Undo `side_by_side`."""
    columns = found.values.swapaxes(0, 1)
    terms = dict(zip(term_sets(players, len(columns)), columns, strict=True))
    return replace(found, values=found.values[:, :players], terms=terms)


def with_players(found: Attribution, players: Ints) -> Attribution:
    """Reorder the players, also in values that `side_by_side` laid out."""
    count = found.values.shape[1]
    if count == len(players):
        return found.with_columns(players)
    places = {each: at for at, each in enumerate(term_sets(len(players), count))}
    columns = [places[tuple(sorted(players[list(each)].tolist()))] for each in places]
    return Attribution(found.values[:, columns], found.base)


def _from_terms(found: Attribution, order: int) -> Floats:
    assert found.terms is not None
    values, players = found.values, found.values.shape[1]
    columns = dict.fromkeys(
        term_sets(players, term_count(players, order)), np.zeros_like(values[:, 0])
    )
    for members in found.terms:
        if members not in columns:
            problem = (
                f"`terms` has {members!r}, which is not a sorted tuple of 1 to {order} players."
            )
            raise BadOutput("terms key", problem, _TERM_FORMS)
    columns |= {(j,): values[:, j] for j in range(players)} | dict(found.terms)
    every = np.stack(list(columns.values()), axis=1)
    # They may be two copies in different precisions.
    if not np.allclose(every[:, :players], values, rtol=1e-6, atol=0, equal_nan=True):
        raise BadOutput(
            "single terms", "`values` differs from the single players' `terms`.", _TERM_FORMS
        )
    return every
