"""Reads shapiq's `InteractionValues`."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from shapcheck.audits.stored.layout import Export, Layout
from shapcheck.contract.errors import UsageError
from shapcheck.contract.layouts import from_whole_pairs

# Up to pairs, these indices of shapiq hold Shapley values and Shapley interactions.
_SHAPIQ_ORDERS = {"SV": 1, "SII": 2, "k-SII": 2, "STII": 1, "FSII": 1}


def is_shapiq(result: Any) -> bool:
    return hasattr(result, "baseline_value") and hasattr(result, "dict_values")


def read_shapiq(results: Sequence[Any], layout: Layout) -> Export:
    """Each result is of one row and one output, and its players are the columns of X."""
    width, first = len(layout.names), results[0]
    values, base = np.zeros((len(results), width)), np.zeros(len(results))
    pairs = np.zeros((len(results), width, width)) if first.max_order == 2 else None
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
        terms = each.dict_values
        base[row], values[row] = each.baseline_value, [terms.get((j,), 0) for j in range(width)]
        if pairs is not None:
            for i, j in combinations(range(width), 2):
                pairs[row, i, j] = pairs[row, j, i] = terms.get((i, j), 0)
    if pairs is None:
        return Export(values, base)
    if first.index == "k-SII":
        # Its single terms are main effects: φ_i less half of each pair.
        values += pairs.sum(axis=2) / 2
    return Export(values, base, from_whole_pairs(pairs, values))
