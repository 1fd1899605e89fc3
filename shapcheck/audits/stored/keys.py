"""The columns that name the rows, and are no features."""

from typing import Any

from shapcheck.contract.errors import UsageError
from shapcheck.tables.arrow import as_pandas
from shapcheck.tables.containers import is_frame


def key_names(key: Any) -> tuple[Any, ...]:
    return () if key is None else tuple(key) if isinstance(key, list | tuple) else (key,)


def keyed(model: Any, X: Any, background: Any, key: Any, offset: Any) -> tuple[Any, ...]:
    """X with the key as its index. The key stays a column only where the model takes it.

    The background loses the key, and an offset that had the index of X gets the new one.
    """
    if not (names := list(key_names(key))):
        return X, background, offset
    X, background = as_pandas(X), as_pandas(background)
    for name in names:
        if not is_frame(X) or name not in (*X.columns, *X.index.names):
            raise UsageError(f"X has no column {name!r}, so it cannot be the key.")
    labels = [X[name] if name in X.columns else X.index.get_level_values(name) for name in names]
    apart = [name for name in names if name not in _fitted_names(model)]
    if is_frame(background):
        background = background.drop(columns=apart, errors="ignore")
    rows = X.drop(columns=apart, errors="ignore").set_index(labels)
    if hasattr(offset, "iloc") and len(offset) == len(X) and set(offset.index) == set(X.index):
        offset = offset if offset.index.equals(X.index) else offset.loc[X.index]
        offset = offset.set_axis(rows.index)
    return rows, background, offset


def _fitted_names(model: Any) -> list[Any]:
    """The names of the columns that a model was fitted on, as each library keeps them."""
    for attribute in ("feature_names_in_", "feature_names_", "feature_names", "feature_name"):
        if (names := getattr(model, attribute, None)) is not None:
            return list(names() if callable(names) else names)
    return []
