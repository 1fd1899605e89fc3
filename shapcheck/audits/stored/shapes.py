"""Brings stored arrays into shapcheck's layout, for the outputs that are checked."""

from typing import Any

import numpy as np

from shapcheck.audits.stored.layout import Export, Layout
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution, as_attribution
from shapcheck.contract.errors import BadOutput, UsageError

# The two classes of one margin are negatives of each other, up to float32.
_MIRRORED = 1e-6


def shaped(export: Export, base: Any, layout: Layout) -> tuple[Attribution, Floats | None]:
    """The stored rows with `base`, or else their own, and their own base if both are given."""
    values = export.interactions.sum(axis=2) if export.values is None else export.values
    try:
        shape = np.shape(values)
    except ValueError:
        shape = ()
    has_axis = shape[2:] == (layout.stored_outputs,) or layout.checked_outputs > 1
    height = shape[0] if shape[1:2] == (len(layout.names),) else layout.X.shape[0]
    wanted = (height, len(layout.names), *[layout.stored_outputs][: int(has_axis)])
    own = export.base
    try:
        found = _fitted(values, own if base is None else base, export.interactions, wanted, layout)
        if base is None or own is None:
            return found, None
        return found, _fitted(values, own, None, wanted, layout).base
    except BadOutput as error:
        problem = str(error) if error.name.endswith("shape") else error.problem
        is_flat = layout.checked_outputs > 1 and shape == wanted[:2]
        hint = f" {layout.one_class_hint}" if is_flat else ""
        raise UsageError(f"The stored values do not fit X. {problem}{hint}") from None


def _fitted(
    values: Any, base: Any, matrix: Any, shape: tuple[int, ...], layout: Layout
) -> Attribution:
    if len(shape) == 2 or layout.checked_outputs > 1:
        return as_attribution(Attribution(values, base, matrix), shape)
    is_one_base = base is not None and np.shape(base)[-1:] != shape[2:]
    whole = as_attribution(Attribution(values, None if is_one_base else base, matrix), shape)
    if layout.outputs == 1:
        _check_mirrored(whole)
    one = whole.indexed(..., 1 if layout.outputs == 1 else layout.chosen)
    return as_attribution(
        (one.values, base if is_one_base else one.base, one.interactions), shape[:2]
    )


def _check_mirrored(both: Attribution) -> None:
    """The bases of the two classes add up to 0 as margins, and to 1 as probabilities."""
    for part, totals in ((both.values, [0]), (both.interactions, [0]), (both.base, [0, 1])):
        if part is None:
            continue
        slack = _MIRRORED * np.abs(part).max(initial=0)
        if all((np.abs(part.sum(axis=-1) - total) > slack).any() for total in totals):
            raise UsageError(
                "The stored values have two outputs that do not mirror each other, and the model "
                "has one. Pass those of the positive class alone."
            )
