"""The columns that name the rows, and are no features."""

from dataclasses import replace
from typing import Any

from shapcheck.contract.errors import UsageError
from shapcheck.models import Problem
from shapcheck.tables.arrow import as_pandas, is_arrow
from shapcheck.tables.containers import is_frame


def key_names(key: Any) -> tuple[Any, ...]:
    return () if key is None else tuple(key) if isinstance(key, list | tuple) else (key,)


def without_key(model: Any, rows: Any, key: Any) -> Any:
    """The rows in their own kind of table. The key stays only where the model takes it."""
    apart = [name for name in key_names(key) if name not in _fitted_names(model)]
    if apart and is_arrow(rows):
        heads = getattr(rows, "column_names", None) or rows.columns
        return rows.select([head for head in heads if head not in apart])
    return rows.drop(columns=apart, errors="ignore") if apart and is_frame(rows) else rows


def key_of(X: Any, key: Any) -> Any:
    """The key of each row as a pandas index, or None if there is no key."""
    if not (names := key_names(key)):
        return None
    X = as_pandas(X)
    for name in names:
        if not is_frame(X) or name not in (*X.columns, *X.index.names):
            raise UsageError(f"X has no column {name!r}, so it cannot be the key.")
    labels = [X[name] if name in X.columns else X.index.get_level_values(name) for name in names]
    return X.iloc[:, :0].set_index(labels).index


def keyed(problem: Problem, index: Any) -> Problem:
    """With the key as the index of X, so that it joins stored values and names rows in reports."""
    if index is None or not is_frame(problem.X):
        return problem
    return replace(problem, X=problem.X.set_axis(index))


def _fitted_names(model: Any) -> list[Any]:
    """The names of the columns that a model was fitted on, as each library keeps them."""
    for attribute in ("feature_names_in_", "feature_names_", "feature_names", "feature_name"):
        if (names := getattr(model, attribute, None)) is not None:
            return list(names() if callable(names) else names)
    return []
