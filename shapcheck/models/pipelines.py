"""A pipeline gets one value for each of its original columns.

If each transformed column reads one original column, the pipeline has the closed form of its last
step. If that step is a tree model, the pipeline also has a path-dependent game, in which a split
follows the row when its original column is known.

A column's value is not the sum of the values of its one-hot columns. Those values come from another
game, in which a row can have two levels at once, or none.

For a step that shapcheck does not know, state in `sources` what it reads. shapcheck tests that
statement on every row, and on up to 131,072 rows that mix X with the background. A contradiction
raises a `UsageError` that names the column. The test is complete only for a few narrow rows, so
beyond that the values rest on your statement. Without `sources`, the pipeline is enumerated.

Implementation:

Where each transformed column comes from one original column, a hybrid of original rows is also a
hybrid of transformed rows. The last step can then solve the game, with the columns that share a
source as one player. Where some columns read a few original ones, the pipeline is a model on
derived columns (`derived`). Any other pipeline is one black box, whose coalitions are enumerated.

What a column reads must come from the types of the steps (`steps`), or from the user's `sources`.
That claim is then tested on hybrid rows (`hybrids`).
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints, coarser
from shapcheck.contract.errors import OracleError, UsageError, quietly, refusals, unknown
from shapcheck.contract.words import listed
from shapcheck.models.derived import read_derived
from shapcheck.models.function import Function, GivenRows, black_box
from shapcheck.models.hybrids import CONSTANT, UNKNOWN, Mix, mixed, try_hybrids
from shapcheck.models.model import Model, Sources
from shapcheck.models.products import LinkedScore
from shapcheck.models.registry import library_of
from shapcheck.models.steps import kept_columns, single_sources, trace_reads
from shapcheck.tables.containers import as_pandas, is_frame
from shapcheck.tables.schema import Schema

# Up to this many transformed columns, it is quicker to mix those than to transform every hybrid.
_NARROW = 256
_METHODS = ("decision_function", "predict_proba", "predict")


def read_pipeline(
    pipeline: Any,
    given: GivenRows,
    steps: Sequence[Any],
    estimator: Any,
    read_last: Callable[[GivenRows], Model],
    sources: Sources | None,
) -> Model:
    """Read a pipeline whose rows pass through the steps to the estimator.

    Args:
        read_last: Reads the estimator, given some transformed rows.
        sources: The user's claim of what each derived column reads.
    """
    library_of(estimator).check_fitted(estimator)
    schema = library_of(pipeline).schema(pipeline, given)
    # The column names that each step gets are recorded, since some steps do not keep them.
    inputs: list[Any] = [None] * len(steps)

    def transform(rows: Any) -> Any:
        rows = schema.aligned(rows).copy()
        count = rows.shape[0]
        with refusals(schema.model_class):
            rows = given.restored(rows)
            for at, step in enumerate(steps):
                inputs[at] = getattr(rows, "columns", None)
                rows = step.transform(rows)
                if getattr(rows, "shape", [count])[0] != count:
                    raise UsageError(
                        f"The step {type(step).__name__} drops rows, which then have no "
                        "prediction. Leave those rows out of X and of the background."
                    )
        return rows

    def encode(rows: Any) -> Floats:
        return last.encode(transform(rows))

    def predict(rows: Any) -> Floats:
        return last.predict(transform(rows))

    def shifted(rows: Any, offset: Floats) -> Floats:
        return last.evaluate_shifted(encode(rows), offset)

    samples = given.samples(schema)
    made = list(map(transform, samples))
    last = read_last(GivenRows.of(made[0], (made[1:] or [None])[0]))
    assert last.origin is not None
    _check_parts(pipeline, given.restored(samples[0].copy()), estimator, made[0], schema)
    traced = trace_reads(steps, np.arange(schema.width), last.schema.width, inputs)
    assert traced is not None
    claimed = single_sources(traced)
    example = as_pandas(made[0])
    names = _transformed_names(steps, example)
    structure = _Structure(given, schema, last, encode, claimed, names)
    reads = list(traced) if sources is None else structure.stated(sources)
    columns: Ints | None = single_sources(reads)
    if any(isinstance(each, Mix) for each in reads) or not (
        sources is not None or structure.holds()
    ):
        columns = None
    origin = replace(
        last.origin,
        source=pipeline,
        schema=schema,
        encode=encode,
        predict=predict,
        categories={},
        refuses=frozenset(),
        split_precision=None,
        last_step=estimator,
        transform=transform,
        transformed_names=names,
        transformed_sources=columns,
        sources=sources,
        advice=cache(structure.advice) if sources is None else str,
    )
    # If the last step is enumerated anyway, the result need not rest on the user's claim.
    if isinstance(last, Function) and UNKNOWN in claimed:
        columns = None
    has_labels = is_frame(example) and any(each.kind not in "biuf" for each in example.dtypes)
    is_quick = last.width <= _NARROW and not has_labels
    if columns is not None and (is_quick or not isinstance(last, Function)):
        return replace(last, origin=origin, sources=np.maximum(columns, 0)[last.columns])
    has_link = isinstance(last, LinkedScore) or (isinstance(last, Function) and last.shifted)
    box = black_box(pipeline, given, schema, predict, origin.output, shifted if has_link else None)
    if derived := read_derived(last, [reads[j] for j in last.columns], origin, given, box):
        return derived
    return replace(
        box,
        origin=replace(origin, encode=box.encode),
        precision=coarser(box.precision, last.precision),
        reads=kept_columns(steps[0]) if columns is None else _used_sources(columns, last),
    )


def _check_parts(pipeline: Any, rows: Any, estimator: Any, made: Any, schema: Schema) -> None:
    """Raise OracleError unless the last step on the transformed rows predicts as the pipeline."""
    name = next((n for n in _METHODS if hasattr(pipeline, n) and hasattr(estimator, n)), None)
    if name is None:
        return
    with refusals(schema.model_class):
        whole, parts = getattr(pipeline, name)(rows), getattr(estimator, name)(deepcopy(made))
    ours, theirs = (np.hstack(list(each)) for each in (parts, whole))
    if not (np.array_equal(ours, theirs) or np.allclose(ours, theirs, equal_nan=True)):
        raise OracleError(
            f"shapcheck ran the steps of this {schema.model_class} one by one, and did not get "
            f"the result of its `{name}`. No explainer is at fault. Please report this, and "
            f"meanwhile pass model.{name} as a function."
        )


def _transformed_names(steps: Sequence[Any], example: Any) -> tuple[str, ...] | None:
    """Return the names of the columns that the last step gets, if the steps give any."""
    if is_frame(example):
        return tuple(map(str, example.columns))
    # A step that was fitted on a DataFrame knows its input's names, even after a nameless step.
    named = [at for at, step in enumerate(steps) if hasattr(step, "feature_names_in_")]
    names = None
    with suppress(AttributeError, TypeError, ValueError), quietly():
        for step in steps[max(named, default=0) :]:
            names = step.get_feature_names_out(names)
        if names is not None and len(names) == example.shape[1]:
            return tuple(map(str, names))
    return None


def _used_sources(columns: Ints, last: Model) -> frozenset[int]:
    """Return the original columns from which come those that the last step reads."""
    return frozenset(columns[last.columns[sorted(last.used)]].tolist()) - {CONSTANT}


@dataclass(frozen=True, eq=False)
class _Structure:
    """Finds the original columns that each transformed column reads.

    Attributes:
        claimed: The sources as the types of the steps give them.
        names: The names of the transformed columns, if they have any.
    """

    given: GivenRows
    schema: Schema
    last: Model
    encode: Callable[[Any], Floats]
    claimed: Ints
    names: tuple[str, ...] | None

    def holds(self) -> bool:
        """Test the sources that the types prove. Hybrid rows catch a step that has changed."""
        samples, claimed = self.given.samples(self.schema), self.claimed[self.last.columns]
        return not try_hybrids(claimed, self.encode, samples, is_proven=True).refuted.any()

    def stated(self, sources: Sources) -> list[int | Mix]:
        """Return the sources by the user's claim, or raise UsageError if hybrid rows refute it."""
        tables, order = self.given.tables(self.schema), self._order()
        derived = list(self.names or map("x{}".format, range(len(self.claimed))))
        by_place = _stated_sources(sources, derived, self._originals())
        stated = {j: [order[at] for at in places] for j, places in by_place.items()}
        # The last step may encode one of its columns as several.
        own = self.last.columns
        listed_own = {k: stated[j] for k, j in enumerate(own.tolist()) if j in stated}
        found = try_hybrids(self.claimed[own], self.encode, tables, listed_own)
        if found.refuted.any():
            raise self._refutation(int(own[found.refuted][0]), by_place)
        columns = np.maximum(self.claimed, CONSTANT)
        np.maximum.at(columns, own, found.sources)
        columns[list(stated)] = [max(each, default=CONSTANT) for each in stated.values()]
        # The path-dependent game also asks what a split would do for other rows than these.
        is_open = (columns == CONSTANT) & (self.claimed == UNKNOWN)
        unseen = [j for j in np.unique(own[sorted(self.last.used)]).tolist() if is_open[j]]
        is_apart = all(len(each) < 2 for each in stated.values())
        if unseen and is_apart and self.given.background is None and self.last.trees is not None:
            raise UsageError(
                "shapcheck cannot tell which original column each of these transformed columns "
                "comes from, since they are the same in all rows: "
                f"{listed(map(self._label, unseen), 8)}. Name them in sources, as in "
                f"sources={{{self._label(unseen[0])}: [...]}}, or pass rows in which they vary."
            )
        return [mixed(stated.get(j, [source])) for j, source in enumerate(columns.tolist())]

    def advice(self) -> str:
        """Suggest `sources={}`, if it would give a closed form and no hybrid row refutes it."""
        if UNKNOWN not in self.claimed or isinstance(self.last, Function):
            return ""
        try:
            tables = self.given.tables(self.schema)
            found = try_hybrids(self.claimed[self.last.columns], self.encode, tables, {})
        except UsageError:
            return ""
        if found.refuted.any():
            return ""
        return (
            "This pipeline has a step that shapcheck does not know. If each column that it gives "
            'depends on only one original column, pass sources={} (or --sources "{}") for fast '
            "exact values. That held on the rows that shapcheck tried, but it can miss a rare "
            "case."
        )

    def _refutation(self, column: int, stated: Mapping[int, Sequence[int]]) -> UsageError:
        label, originals = self._label(column), self._originals()
        claim = (
            f"only {[originals[j] for j in stated[column]]}"
            if column in stated
            else "one original column"
        )
        return UsageError(
            f"sources says that the last step's column {label} reads {claim}, but it also depends "
            f"on other columns or rows. List all that it reads, as in sources={{{label}: [...]}}, "
            "or leave out sources. A step that uses statistics of its batch has no Shapley values."
        )

    def _label(self, column: int) -> str:
        return repr(self.names[column] if self.names else column)

    def _originals(self) -> list[Any]:
        """Return the labels of the columns of X, in its own order."""
        if is_frame(self.given.X):
            return list(self.given.X.columns)
        return list(self.schema.names or map("x{}".format, range(self.schema.width)))

    def _order(self) -> list[int]:
        """Return the position in the schema of each column of X."""
        return list(self.schema.places("X", self.schema.as_table("X", self.given.X)).tolist())


def _stated_sources(
    sources: Sources, derived: list[Any], originals: list[Any]
) -> dict[int, tuple[int, ...]]:
    """Translate the user's `sources` to positions, given the labels of both sets of columns."""
    place, origin = (
        column_finder(derived, "derived column in sources"),
        column_finder(originals, "original column in sources"),
    )
    stated = {}
    for name, columns in sources.items():
        if isinstance(columns, str) or not isinstance(columns, Collection):
            raise UsageError(
                f"In sources, {name!r} needs a list of original columns, and not {columns!r}."
            )
        if place(name) in stated:
            raise UsageError(f"sources has the column {derived[place(name)]!r} twice. Keep one.")
        stated[place(name)] = tuple(sorted(set(map(origin, columns))))
    return stated


def column_finder(labels: list[Any], what: str) -> Callable[[Any], int]:
    """Return a function that finds a column's position from its label or its position.

    Positions are not accepted if any label is a whole number.
    """
    places, counts = {label: j for j, label in enumerate(labels)}, Counter(labels)
    if not any(isinstance(label, Integral) for label in labels):
        places |= {j: j for j in range(len(labels))}

    def place(column: Any) -> int:
        if not isinstance(column, Hashable) or isinstance(column, bool) or column not in places:
            raise unknown(what, column, map(str, labels))
        if counts[column] > 1:
            raise UsageError(f"Several columns are named {column!r}. Give their positions.")
        return places[column]

    return place
