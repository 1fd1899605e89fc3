"""Reads a model of which only the predictions are known."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UnreadableModel
from shapcheck.contract.explainer import Precision
from shapcheck.contract.quiet import refusals
from shapcheck.contract.tolerance import relative_bound
from shapcheck.models import methods
from shapcheck.models.function import Function
from shapcheck.models.origin import Origin
from shapcheck.models.source import Source, checked, outputs_of
from shapcheck.tables.codebook import Codebook
from shapcheck.tables.containers import container_traits
from shapcheck.tables.schema import Schema

# As shares of the largest output: changes from batch to batch that are beyond the rounding of
# float64, and of float32.
_BEYOND_FLOAT64, _BEYOND_FLOAT32 = 2.0**-36, 2.0**-12
# The rounding on other rows is taken to be at most this many times what was seen.
_HEADROOM = 8
_LARGE_BATCH = 257


def read(source: Source) -> Function:
    """The raw output of any estimator or function."""
    output, function = methods.raw(source)
    if output == "output" and source.arrow_tables:  # An explainer, too, is handed pandas rows.
        source = replace(source, model=function)
    return function_of(source, methods.schema_of(source), function, output)


def function_of(
    source: Source,
    schema: Schema,
    function: Callable[[Any], Any],
    output: str,
    shifted: Callable[[Any, Floats], Floats] | None = None,
) -> Function:
    """The model for a function of rows like the source's, and for its form with offsets."""
    book = Codebook(source.tables(schema))

    def encode(rows: Any) -> Floats:
        with refusals(schema.model_class):
            return book.encode(schema.aligned(rows))

    def evaluate(rows: Floats) -> Floats:
        return outputs_of(function, book.decode(rows), schema.model_class)

    samples = source.samples(schema)
    has_float32 = any("float32" in container_traits(rows) for rows in samples)
    precision, hidden = _rounding(
        evaluate, [*map(encode, samples)], schema.model_class, has_float32
    )
    model = Function(evaluate, schema.width, len(hidden), hidden=hidden, precision=precision)
    return replace(
        model,
        origin=Origin(source.model, schema, encode, checked(function, schema), output),
        shifted=shifted and (lambda rows, offset: shifted(book.decode(rows.copy()), offset)),
    )


def _rounding(
    evaluate: Callable[[Floats], Floats], samples: list[Floats], model_class: str, has_float32: bool
) -> tuple[Precision, Floats]:
    """The precision of a function, and the size of its inner terms.

    A matrix product rounds a row differently in batches of other sizes, by a share of its terms
    and not of its result. So the same rows are predicted together, alone and in a large batch.
    """
    rows = np.concatenate(samples)
    outputs, again = evaluate(rows.copy()), np.arange(_LARGE_BATCH) % min(len(rows), 7)
    batches = [again, *np.arange(len(rows))[-4:, None]]
    changes = [evaluate(rows[batch]) - outputs[batch] for batch in batches]
    noise, largest = np.abs(np.concatenate(changes)).max(axis=0), np.abs(outputs).max()
    if noise.max() > _BEYOND_FLOAT32 * largest:
        raise UnreadableModel(
            f"This {model_class} gives one row outputs that differ by {noise.max():.3g} from call "
            "to call, so it has no Shapley values. Its output must depend on that row alone: "
            "turn off dropout and sampling, and use no statistics of the batch."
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
    """The size of the terms whose rounding bound leaves room for the noise that was seen."""
    return np.asarray(_HEADROOM * noise / relative_bound(precision, chain=0, scattered=0))
