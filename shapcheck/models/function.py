"""Any other model is enumerated from its predictions, and needs a background.

Examples are calibrated models, hard votes, networks, a booster's probability or Poisson mean, and
plain functions. A function gets rows in the container and the dtypes of X, at most 32,768 in a
call. It must return `(n,)` or `(n, K)` finite numbers, and its output for a row must depend on that
row alone.

A row and a background row cost 2^d predictions, where d counts the features that differ between
them and that the model may read. d can be at most 20, so sparse or mostly equal rows can be of any
width. With a `hierarchy`, the limit is 20 levels instead. With a `link`, d counts the features in
which a row differs from any background row.

`exact` estimates the time first, and raises a `UsageError` beyond `time_limit`. The error names
what rules out a closed form, and the smaller requests that would work.

Implementation:

Enumeration mixes the cells of rows as float64 numbers. A `Codebook` turns the user's rows into such
numbers and back, so that the user's function always gets rows like those it was given. How much the
function rounds is not known either, so it is measured on a sample of those rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats, relative_bound
from shapcheck.contract.attribution import from_tensor
from shapcheck.contract.errors import UnreadableModel, UsageError, refusals
from shapcheck.contract.explainer import Precision
from shapcheck.models.model import Model, Origin
from shapcheck.tables.cells import Codebook
from shapcheck.tables.containers import (
    as_pandas,
    as_table,
    container_traits,
    densified,
    is_arrow,
    is_frame,
    restorer,
    take,
)
from shapcheck.tables.schema import Schema

_SAMPLE_ROWS = 16
# A change of an output from batch to batch, as a share of the largest output, that is beyond the
# rounding of float64 and of float32.
_BEYOND_FLOAT64, _BEYOND_FLOAT32 = 2.0**-36, 2.0**-12
# The rounding on other rows is taken to be at most this many times what was seen.
_HEADROOM = 8
_LARGE_BATCH = 257


@dataclass(frozen=True, eq=False)
class GivenRows:
    """The rows that a model is to explain, which show what kind of rows it takes.

    Attributes:
        X: The rows to explain. A tree model can be read without them.
        background: The background rows, or None.
        arrow_tables: The two as the user passed them, if X was a polars or Arrow table.
    """

    X: Any = None
    background: Any = None
    arrow_tables: tuple[Any, ...] = ()

    @classmethod
    def of(cls, X: Any, background: Any) -> "GivenRows":
        """Take the rows as the user passed them."""
        return cls(as_pandas(X), as_pandas(background), (X, background) if is_arrow(X) else ())

    def restored(self, rows: Any) -> Any:
        """Convert a DataFrame back to a polars or Arrow table, if the user passed one."""
        return self._restorer(rows) if self.arrow_tables and is_frame(rows) else rows

    @cached_property
    def _restorer(self) -> Callable[[Any], Any]:
        return restorer(self.arrow_tables)

    def schema(self, model_class: str, names: Any = None, width: int | None = None) -> Schema:
        """Return a model's columns: those that it stores, or else those of X."""
        if self.X is None:
            raise UsageError("X is None. Pass the rows to explain.")
        if names is None and model_class in (kinds.CALLABLE, kinds.TORCH) and is_frame(self.X):
            names = self.X.columns
        if names is not None:
            return Schema(len(names), tuple(map(str, names)), model_class)
        shape = as_table(self.X).shape
        if len(shape) != 2 or not shape[1]:
            raise UsageError(f"X has the shape {shape}. Pass a table: (rows, features).")
        return Schema(width or shape[1], None, model_class)

    def tables(self, schema: Schema) -> list[Any]:
        """Return X and any background, in the model's column order."""
        given = schema.tables(self.X, self.background)
        return [schema.aligned(rows) for rows in given if rows is not None]

    def samples(self, schema: Schema) -> list[Any]:
        """Return a few evenly spaced rows of X and of any background."""
        given = (rows for rows in schema.tables(self.X, self.background) if rows is not None)
        return [schema.aligned(take(rows, _evenly_spaced(rows.shape[0]))) for rows in given]


def _evenly_spaced(count: int) -> Any:
    return np.linspace(0, count - 1, min(count, _SAMPLE_ROWS)).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Function(Model):
    """Any function of encoded rows.

    Attributes:
        function: Maps rows to `(n,)` or `(n, K)`. It may overwrite the rows.
        reads: The columns that the function may read, if some are known to be unused.
        hidden: For each output, the size of the function's inner terms, which may cancel.
        shifted: Gives the output for rows and offsets, if an offset is not simply added.
    """

    function: Callable[[Floats], ArrayLike]
    n_columns: int
    outputs: int = 1
    reads: frozenset[int] | None = None
    hidden: Floats | None = None
    shifted: Callable[[Floats, Floats], Floats] | None = None

    @property
    def width(self) -> int:
        return self.n_columns

    @property
    def n_outputs(self) -> int:
        return self.outputs

    @property
    def used(self) -> set[int]:
        return set(range(self.width) if self.reads is None else self.reads)

    def evaluate(self, rows: Floats) -> Floats:
        return self.consume(rows.copy())

    def consume(self, rows: Floats) -> Floats:
        return np.asarray(self.function(rows), dtype=np.float64).reshape(len(rows), -1)

    def evaluate_with_size(self, rows: Floats) -> tuple[Floats, Floats]:
        output = self.evaluate(rows)
        return output, np.maximum(np.abs(output), 0 if self.hidden is None else self.hidden)

    def evaluate_shifted(self, rows: Floats, offset: Floats) -> Floats:
        return (self.shifted or super().evaluate_shifted)(rows, offset)

    def one_output(self, output: int) -> "Function":
        shifted = self.shifted
        return replace(
            self,
            function=lambda rows: self.consume(rows)[:, output],
            outputs=1,
            hidden=None if self.hidden is None else self.hidden[[output]],
            shifted=shifted and (lambda rows, offset: shifted(rows, offset)[:, [output]]),
        )


def black_box(
    source: Any,
    given: GivenRows,
    schema: Schema,
    function: Callable[[Any], Any],
    output: str,
    shifted: Callable[[Any, Floats], Floats] | None = None,
) -> Function:
    """Make the model for a function of the user's rows.

    Args:
        source: The user's object, to which the function belongs.
        output: The name of what the function gives, such as "predict".
        shifted: Gives the output for rows and offsets, if an offset is not simply added.
    """
    book = Codebook(given.tables(schema))

    encode = encoder(book, schema)

    def evaluate(rows: Floats) -> Floats:
        return outputs_of(function, book.decode(rows), schema.model_class)

    samples = given.samples(schema)
    has_float32 = any("float32" in container_traits(rows) for rows in samples)
    encoded = [encode(rows) for rows in samples]
    precision, hidden = _measure_rounding(evaluate, encoded, schema.model_class, has_float32)
    return Function(
        evaluate,
        schema.width,
        len(hidden),
        hidden=hidden,
        shifted=shifted and (lambda rows, offset: shifted(book.decode(rows.copy()), offset)),
        precision=precision,
        origin=Origin(source, schema, encode, validated(function, schema), output),
    )


def validated(function: Callable[[Any], Any], schema: Schema) -> Callable[[Any], Floats]:
    """Wrap a function so that it gets a copy of aligned rows, and its output is checked."""

    def predict(rows: Any) -> Floats:
        rows = schema.aligned(rows)
        return outputs_of(function, rows.copy(), schema.model_class)

    return predict


def outputs_of(function: Callable[[Any], Any], rows: Any, model_class: str) -> Floats:
    """Call the function, and return finite numbers as `(n, K)` or raise UsageError."""
    count = rows.shape[0]
    with refusals(model_class):
        found = np.asarray(densified(from_tensor(function(rows))))
    if found.dtype == object and all(isinstance(cell, float | int) for cell in found.flat):
        found = found.astype(np.float64)
    if found.dtype.kind not in "biuf":
        raise UsageError(
            f"This {model_class} gives values of dtype {found.dtype}, and only numbers can be "
            "explained. For a classifier, explain its probabilities."
        )
    if count == 1 and found.shape[:1] != (1,) and found.ndim < 2:  # It squeezed one row.
        found = found.reshape(1, -1)
    if found.shape[:1] != (count,) or found.ndim > 2 or not found.size:
        raise UsageError(
            f"This {model_class} gives the shape {found.shape} for {count:,} rows. It must give "
            "(rows,) or (rows, outputs)."
        )
    if not np.isfinite(found).all():
        raise UsageError(
            f"This {model_class} gives a missing or infinite output for a row of X, a background "
            "row, or a mix of the two. Shapley values need an output for every such row. Leave "
            "out the rows that cause it, or make the model handle them."
        )
    return np.array(found, dtype=np.float64).reshape(count, -1)


def _measure_rounding(
    evaluate: Callable[[Floats], Floats], samples: list[Floats], model_class: str, has_float32: bool
) -> tuple[Precision, Floats]:
    """Measure the precision of a function, and the size of its inner terms.

    A matrix product rounds a row differently in batches of other sizes, by a share of its terms and
    not of its result. So the same rows are predicted together, alone and in a large batch.
    """
    rows = np.concatenate(samples)
    outputs, again = evaluate(rows.copy()), np.arange(_LARGE_BATCH) % min(len(rows), 7)
    batches = [again, *np.arange(len(rows))[-4:, None]]
    changes = [evaluate(rows[batch]) - outputs[batch] for batch in batches]
    noise, largest = np.abs(np.concatenate(changes)).max(axis=0), np.abs(outputs).max()
    if noise.max() > _BEYOND_FLOAT32 * largest:
        raise UnreadableModel(
            f"This {model_class} gives different outputs for the same row (by {noise.max():.3g}) "
            "from call to call, so it has no Shapley values. Its output must depend on that row "
            "alone: turn off dropout and sampling, and use no statistics of the batch."
        )
    with np.errstate(over="ignore"):
        # Counts and votes fit float32 too, but they leave its last bits empty.
        narrow = outputs.astype(np.float32)
    is_narrow = (narrow == outputs).all() and (narrow.view(np.uint32) & 0xF).any()
    is_coarse = has_float32 or is_narrow or noise.max() > _BEYOND_FLOAT64 * largest
    precision: Precision = "float32" if is_coarse else "float64"
    usual = np.abs(outputs[-len(samples[-1]) :]).mean(axis=0)
    return precision, np.maximum(usual, inner_size(noise, precision))


def inner_size(noise: Floats | float, precision: Precision) -> Floats:
    """Return the size of terms whose rounding bound leaves room for the noise that was seen."""
    return np.asarray(_HEADROOM * noise / relative_bound(precision, chain=0, scattered=0))


def encoder(book: Codebook, schema: Schema) -> Callable[[Any], Floats]:
    """Return a function that puts rows in the model's column order, and codes their labels."""

    def encode(rows: Any) -> Floats:
        with refusals(schema.model_class):
            return book.encode(schema.aligned(rows))

    return encode
