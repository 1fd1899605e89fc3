"""A pipeline as a model of its original columns.

Where each transformed column comes from one original column, a hybrid of original rows is a hybrid
of transformed rows. Then the last step solves the game, with those columns as one player.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.errors import OracleError
from shapcheck.contract.quiet import quietly, refusals
from shapcheck.contract.tolerance import coarser
from shapcheck.models import lineage, methods, swaps
from shapcheck.models.black_box import function_of
from shapcheck.models.function import Function
from shapcheck.models.model import Model
from shapcheck.models.origin import Encoding
from shapcheck.models.source import Source
from shapcheck.tables.arrow import as_pandas
from shapcheck.tables.cells import cells_of
from shapcheck.tables.containers import is_frame
from shapcheck.tables.schema import Schema

# Up to this many transformed columns, it is quicker to mix those than to transform every hybrid.
_NARROW = 256
_METHODS = ("decision_function", "predict_proba", "predict")


def read(
    source: Source, steps: Sequence[Any], estimator: Any, read_last: Callable[[Source], Model]
) -> Model:
    """The model of a source whose rows pass through the steps to the estimator."""
    methods.check_fitted(replace(source, model=estimator))
    schema = methods.schema_of(source)

    def transform(rows: Any) -> Any:
        rows = schema.aligned(rows).copy()
        with refusals(schema.model_class):
            rows = source.restored(rows)
            for step in steps:
                rows = step.transform(rows)
        return rows

    def encode(rows: Any) -> Floats:
        return last.encode(transform(rows))

    def predict(rows: Any) -> Floats:
        return last.predict(transform(rows))

    samples = source.samples(schema)
    made = list(map(transform, samples))
    last = read_last(Source.of(estimator, made[0], (made[1:] or [None])[0], source.model_output))
    inner, example = last.origin, as_pandas(made[0])
    assert inner is not None
    _check_parts(source, samples[0], estimator, made[0])
    columns, is_certain = _columns(source, schema, steps, last, encode)
    encoding = Encoding(estimator, transform, _names(steps, example), columns, is_certain)
    facts: dict[str, Any] = {"source": source.model, "schema": schema, "categories": {}}
    origin = replace(inner, **facts, predict=predict, refuses=frozenset(), encoding=encoding)
    has_labels = is_frame(example) and any(each.kind not in "biuf" for each in example.dtypes)
    is_quick = is_certain and last.width <= _NARROW and not has_labels
    if columns is not None and (is_quick or not isinstance(last, Function)):
        return replace(
            last,
            origin=replace(origin, encode=encode),
            sources=np.maximum(columns, 0)[last.columns],
        )

    def shifted(rows: Any, offset: Floats) -> Floats:
        return last.evaluate_shifted(encode(rows), offset)

    is_linked = isinstance(last, Function) and last.shifted is not None
    whole = function_of(source, schema, predict, inner.output, shifted if is_linked else None)
    assert whole.origin is not None
    return replace(
        whole,
        origin=replace(origin, encode=whole.origin.encode),
        precision=coarser(whole.precision, last.precision),
        reads=lineage.taken_by(steps[0]) if columns is None else _inputs(columns, last),
    )


def _columns(
    source: Source, schema: Schema, steps: Sequence[Any], last: Model, encode: Any
) -> tuple[Ints | None, bool]:
    """For each of the last step's columns its source, and whether the steps' kinds prove it."""
    claimed = lineage.traced(steps, np.arange(schema.width), last.schema.width)
    assert claimed is not None
    is_certain = lineage.UNKNOWN not in claimed
    if not is_certain and isinstance(last, Function):
        return None, False
    tables = source.samples(schema) if is_certain else source.tables(schema)
    found = swaps.confirmed(claimed[last.columns], encode, tables)
    if found is None:
        return None, False
    # The last step may encode one of its columns as several, which must agree.
    columns = np.maximum(claimed, swaps.CONSTANT)
    np.maximum.at(columns, last.columns, found)
    if ((found != columns[last.columns]) & (found != swaps.CONSTANT)).any():
        return None, False
    if not is_certain and source.background is None:
        # The path-dependent game also asks what a split would do for other rows than these.
        cells = cells_of(tables[0])
        is_varied = all(len(set(map(repr, column))) > 1 for column in cells.T)
        if not is_varied or swaps.CONSTANT in _inputs(columns, last):
            return None, False
    return columns, is_certain


def _inputs(columns: Ints, last: Model) -> frozenset[int]:
    """The sources of the columns that the last step reads."""
    return frozenset(columns[last.columns[sorted(last.used)]].tolist())


def _check_parts(source: Source, rows: Any, estimator: Any, transformed: Any) -> None:
    """The parts, as they were taken apart, must predict what the whole does."""
    name = next((n for n in _METHODS if hasattr(source.model, n) and hasattr(estimator, n)), None)
    if name is None:
        return
    with refusals(source.model_class):
        whole = getattr(source.model, name)(source.restored(rows.copy()))
        parts = getattr(estimator, name)(deepcopy(transformed))
    ours, theirs = (np.hstack(list(each)) for each in (parts, whole))
    if not (np.array_equal(ours, theirs) or np.allclose(ours, theirs, equal_nan=True)):
        raise OracleError(
            f"The steps of this {source.model_class} do not give its own `{name}`. No explainer "
            f"is at fault. Please report this, and meanwhile pass model.{name} as a function."
        )


def _names(steps: Sequence[Any], example: Any) -> tuple[str, ...] | None:
    if is_frame(example):
        return tuple(map(str, example.columns))
    names = None
    with suppress(AttributeError, TypeError, ValueError), quietly():
        for step in steps:
            names = step.get_feature_names_out(names)
        if names is not None and len(names) == example.shape[1]:
            return tuple(map(str, names))
    return None
