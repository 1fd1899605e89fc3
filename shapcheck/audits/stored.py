"""Reads values that were already computed, and lays out exact ones in the same way."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck.contract.attribution import Attribution, as_attribution
from shapcheck.contract.errors import BadOutput, UsageError
from shapcheck.contract.extras import require
from shapcheck.contract.words import listed
from shapcheck.patterns.inputs import names_of
from shapcheck.tables.containers import is_frame, is_sparse

BASE = "base_value"

_ONE_CLASS = (
    "If the values are for one class, as for the positive class of a binary classifier, "
    "say which: output=1, or --output 1."
)


def headings(names: Sequence[str], outputs: int) -> tuple[list[str], list[str]]:
    """The columns of a table of values, and those of its base. Several outputs add ":0", ":1"…"""
    base = BASE
    while base in names:
        base = f"_{base}"
    suffixes = [f":{k}" for k in range(outputs)] if outputs > 1 else [""]
    return [name + end for name in names for end in suffixes], [base + end for end in suffixes]


def as_frame(exact: Attribution) -> Any:
    assert exact.base is not None
    names = names_of(None, exact.feature_names, exact.values.shape[1])
    values, base = (array.reshape(len(array), -1) for array in (exact.values, exact.base))
    columns = [heading for part in headings(names, base.shape[1]) for heading in part]
    return require("pandas", "A table").DataFrame(np.hstack([values, base]), columns=columns)


def read_stored(values: Any, base: Any, X: Any, names: Sequence[str], outputs: int) -> Attribution:
    """The values in the column order of X, whose columns have these names."""
    if is_frame(values):
        _check_index(values, X)
        values = _from_frame(values, names, outputs, has_names=is_frame(X))
    labels = getattr(values, "feature_names", None)
    if hasattr(values, "base_values"):
        values = Attribution(values.values, values.base_values)
    elif not isinstance(values, Attribution):
        values = Attribution(values.toarray() if is_sparse(values) else values)
    shape = (*X.shape, outputs) if outputs > 1 else X.shape
    try:
        found = as_attribution(values if base is None else replace(values, base=base), shape)
    except BadOutput as error:
        problem = str(error) if error.name.endswith("shape") else error.problem
        is_flat = outputs > 1 and getattr(values.values, "shape", None) == X.shape
        hint = f" The model has {outputs} outputs. {_ONE_CLASS}" if is_flat else ""
        raise UsageError(f"The stored values do not fit X. {problem}{hint}") from None
    spelled = [] if labels is None else list(map(str, labels))
    if len(set(spelled)) == len(names) and set(spelled) == set(names):
        return found.with_columns(np.array([spelled.index(name) for name in names]))
    return found


def _from_frame(table: Any, names: Sequence[str], outputs: int, has_names: bool) -> Attribution:
    table = table.set_axis(list(map(str, table.columns)), axis=1)
    wanted, bases = headings(names, outputs)
    for name in table.columns[table.columns.duplicated()].intersection(wanted + bases):
        raise UsageError(f"The stored values have several columns named {name!r}. Keep one.")
    axis = (outputs,) if outputs > 1 else ()
    base = _numbers(table, bases).reshape(-1, *axis) if set(bases) <= set(table) else None
    lacking = [name for name in wanted if name not in table]
    if not lacking:
        return Attribution(_numbers(table, wanted).reshape(len(table), len(names), *axis), base)
    rest = [name for name in table if name not in bases]
    is_numbered = rest == [str(j) for j in range(len(rest))]
    if is_numbered or (not has_names and names[0] == "x0"):
        return Attribution(_numbers(table, rest), base)
    hint = f" The model has {outputs} outputs. {_ONE_CLASS}" if set(names) <= set(table) else ""
    raise UsageError(
        f"The stored values lack the columns {listed(map(repr, lacking), 8)}."
        + (hint or " Name their columns as in X, or pass an array in its column order.")
    )


def _numbers(table: Any, columns: list[str]) -> Any:
    for name in columns:
        if table[name].dtype.kind not in "fiu":
            raise UsageError(f"The column {name!r} of the stored values does not hold numbers.")
    return table[columns].to_numpy(np.float64, na_value=np.nan)


def _check_index(table: Any, X: Any) -> None:
    """Rows go by position. An index that only counts them says nothing against that."""
    if not is_frame(X) or table.index.equals(X.index) or list(table.index) == [*range(len(table))]:
        return
    if len(table) == len(X) and set(table.index) == set(X.index):
        raise UsageError(
            "The stored values have the index of X in another order. Pass values.loc[X.index]."
        )
