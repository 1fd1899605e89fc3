"""Reads stored values that are not tables: arrays, and the result objects of shap and shapiq.

These already have an axis for rows, features and outputs, so they need no records. What is left to
do is to order the features and outputs by any names that the object carries. An axis is never
guessed: a shape that can be read in two ways is refused.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck.adapters.shapiq import arrays_of
from shapcheck.audits.stored import headings
from shapcheck.audits.stored.records import Column, Expected, Export, table_of
from shapcheck.contract.attribution import Attribution, from_class_first, from_tensor
from shapcheck.contract.errors import UsageError
from shapcheck.contract.extensions import installed
from shapcheck.tables.containers import densified, is_sparse

# Up to these orders, shapiq's indices hold Shapley values and Shapley interactions.
_SHAPIQ_ORDERS = {"SV": 1, "SII": 2, "k-SII": 2, "STII": 1, "FSII": 1}


def read_object(given: Any, expected: Expected, *, interactions: bool) -> Export:
    """Read any stored values that are not a table.

    Args:
        interactions: Whether to take an array for interactions if its shape also fits values.
    """
    results = [given] if is_shapiq(given) else given
    if isinstance(results, Sequence) and len(results) and is_shapiq(results[0]):
        return _read_shapiq(results, expected)
    parts: list[Any]
    if isinstance(given, Attribution):
        parts = [given.values, given.base, given.interactions]
    elif hasattr(given, "base_values"):
        parts = [given.values, given.base_values]
    elif isinstance(given, tuple) and len(given) in (2, 3) and _has_base(given):
        parts = list(given)
    else:
        parts = [given]
    parts = list(map(from_tensor, parts))
    if isinstance(parts[0], np.ndarray) and parts[0].ndim == 1 == expected.X.shape[0]:
        parts[0] = parts[0][None]  # One row, as explanation[0] gives it.
    is_bare = len(parts) == 1 and not isinstance(given, Attribution)
    if is_bare and (split := split_bias(_array(parts[0], expected), *expected.bias_layout)):
        parts = list(split)
    matrix = _array(parts[2], expected) if parts[2:] else None
    found = Export(_array(parts[0], expected), parts[1] if parts[1:] else None, matrix)
    if _are_interactions(found.values, expected, interactions):
        found = replace(found, values=None, interactions=found.values)
    return _in_output_order(_in_feature_order(found, given, expected), given, expected)


def split_bias(
    array: Any, features: int, outputs: int, has_offset: bool = False
) -> tuple[Any, Any] | None:
    """Split a booster's `pred_contribs` or `pred_interactions` from their base, or return None.

    The further column must hold one number on most rows, so that an index is never taken for it.
    """
    shape: tuple[int, ...] = getattr(array, "shape", ())
    width = features + 1
    if len(shape) < 2 or array.dtype.kind != "f":
        return None
    if outputs > 1 and shape[1:] == (outputs * width,):
        array, shape = array.reshape(-1, outputs, width), (shape[0], outputs, width)  # LightGBM
    axes = shape[2:] if outputs > 1 and shape[1] == outputs and shape[2:] else shape[1:]
    if axes not in ((width,), (width, width)):
        return None
    classes = len(shape) - 1 - len(axes)
    # SynapseML puts the base first. A feature's value can repeat too, so then no row may differ.
    for base, rest, least in ((-1, slice(-1), 0.5), (0, slice(1, None), 0.999)):
        bias, values = (array[(..., *[each] * len(axes))] for each in (base, rest))
        is_usual = np.isclose(bias, np.median(bias, axis=0), rtol=1e-5, atol=0)
        # A feature that the model never reads is zero on every row.
        if has_offset or (is_usual.mean() > least and np.median(bias, axis=0).any()):
            return np.moveaxis(values, 1, -1) if classes else values, bias
    return None


def _has_base(parts: tuple[Any, ...]) -> bool:
    return isinstance(from_tensor(parts[0]), np.ndarray) and np.ndim(parts[1]) < parts[0].ndim


def _array(values: Any, expected: Expected) -> Any:
    """Convert values to one array. Up to 0.44, shap gave a list with an array for each output."""
    if not isinstance(values, list | tuple):
        return densified(values)
    each = [densified(from_tensor(part)) for part in values]
    shapes = {getattr(part, "shape", ()) for part in each}
    width = len(expected.names)
    if (
        len(each) == 1
        and shapes == {(expected.X.shape[0], width)}
        and expected.checked_outputs == 1
    ):
        return each[0]
    if len(each) != expected.stored_outputs or len(shapes) != 1:
        return _stacked(each)
    if shapes == {(width, len(each))} and len(each) == width == expected.X.shape[0]:
        raise UsageError(
            "The stored values are a list that can have an array for each output or for each row. "
            "Pass one array of (rows, features, outputs)."
        )
    (shape,) = shapes
    return from_class_first(each) if shape[:2] == (expected.X.shape[0], width) else _stacked(each)


def _stacked(rows: list[Any]) -> Any:
    try:
        return np.asarray(rows)
    except ValueError:
        raise UsageError("The stored values are a list whose items differ in shape.") from None


def _are_interactions(values: Any, expected: Expected, is_wanted: bool) -> bool:
    shape, width = getattr(values, "shape", ()), len(expected.names)
    if shape[1:3] != (width, width):
        return False
    return (
        len(shape) > 3
        or width != expected.stored_outputs
        or is_wanted
        or (
            # A binary model's two classes mirror each other, and a matrix of pairs is symmetric.
            expected.outputs == 1 and not np.allclose(values[..., 0], -values[..., 1])
        )
    )


def _in_feature_order(found: Export, given: Any, expected: Expected) -> Export:
    """Put the features in the order of X, by the names that the object carries."""
    labels = getattr(given, "feature_names", None)
    some = found.interactions if found.values is None else found.values
    if getattr(some, "ndim", 0) < 2:
        return found
    order = np.arange(some.shape[1])
    if labels is not None:
        order, is_labelled = _order(labels, expected)
        found = replace(found, is_labelled=is_labelled)
    if labels is not None and len(labels) != some.shape[1]:
        raise UsageError(f"The stored values have {len(labels)} names for {some.shape[1]} columns.")
    if len(order) != len(expected.names):
        return found
    if not np.array_equal(order, np.arange(some.shape[1])):
        values = None if found.values is None else found.values[:, order]
        matrix = (
            None if found.interactions is None else found.interactions[:, order[:, None], order]
        )
        found = replace(found, values=values, interactions=matrix)
    if not (isinstance(given, Attribution) or hasattr(given, "base_values")):
        return found
    rows = _columns(given.data, some.shape[:2])
    return replace(
        found, cells={n: rows[j] for n, j in zip(expected.names, order, strict=True) if rows}
    )


def _order(labels: Sequence[Any], expected: Expected) -> tuple[Any, bool]:
    """Match names as a table's headings. Return each feature's place, and whether it is named."""
    heads = expected.respelled(list(map(str, labels)))
    places = [Column.of(head, np.array([at])) for at, head in enumerate(heads)]
    single = replace(expected, outputs=1, chosen=None, classes=(), features=())
    if (found := headings.read(places, single)) is None:
        raise headings.lacking_columns(expected)
    if len(labels) > len(expected.names):
        raise UsageError(
            f"The stored values name {len(labels)} features, and X has {len(expected.names)}."
        )
    order = [each.value[0] for each in found.records if each.part == "values"]
    return np.array(order), found.is_labelled


def _columns(data: Any, shape: tuple[int, ...]) -> Sequence[Column]:
    if getattr(data, "shape", None) != shape or is_sparse(data) or not installed("pandas"):
        return []
    table = table_of(data)
    return table.columns if table else [Column.of(str(j), data[:, j]) for j in range(shape[1])]


def _in_output_order(found: Export, given: Any, expected: Expected) -> Export:
    """Put the outputs in the model's order, if an Explanation names them."""
    labels = getattr(given, "output_names", None)
    if isinstance(labels, str):
        expected.check_output(labels)
    if labels is None or np.shape(labels) != (expected.stored_outputs,):
        return found
    named = expected.outputs_named(list(map(str, labels)))
    if set(named) != set(range(len(named))):
        return found
    order = [named.index(k) for k in range(len(named))]

    def turned(part: Any) -> Any:
        return np.asarray(part)[..., order] if np.shape(part)[-1:] == (len(order),) else part

    parts = {name: turned(getattr(found, name)) for name in ("values", "base", "interactions")}
    return replace(found, **parts)


def is_shapiq(result: Any) -> bool:
    return hasattr(result, "baseline_value") and hasattr(result, "dict_values")


def _read_shapiq(results: Sequence[Any], expected: Expected) -> Export:
    """Read shapiq's `InteractionValues`, one for each row, whose players are the columns of X."""
    width, first = len(expected.names), results[0]
    for row, each in enumerate(results):
        if (each.index, each.max_order) != (first.index, first.max_order):
            raise UsageError(f"shapiq's results for rows 0 and {row} are of different indices.")
        if each.max_order > _SHAPIQ_ORDERS.get(each.index, 0) or each.min_order > 1:
            raise UsageError(
                f"shapiq's results hold {each.index} of orders {each.min_order} to "
                f"{each.max_order}. Stored ones must be SV, or SII or k-SII of orders 1 and 2."
            )
        if each.n_players != width:
            raise UsageError(f"shapiq's results have {each.n_players} players, and X has {width}.")
    return Export(*arrays_of(results, first.index, interactions=True))
