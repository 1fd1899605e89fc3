"""Interventional terms of long paths, from each pair of a row and a background row.

No coalition reaches a leaf if both rows miss the same slot. Otherwise, say that the row misses m
slots, and the background row s others. With β(p, q) = ∫₀¹ t^p (1 − t)^q dt = p! q! / (p + q + 1)!,
each of the s slots gets β(s − 1, m), and each of the m slots gets −β(s, m − 1). Two slots get
β(s − 2, m) / 2, −β(s − 1, m − 1) / 2 or β(s, m − 2) / 2, as none, one or both are among the m.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import product

import numpy as np

from shapcheck.contract.arrays import Floats, slices
from shapcheck.trees.shapley.bits import Bits, Codes, Misses, tally
from shapcheck.trees.shapley.terms import Terms, count_terms, term_slots

_PAIRS = 2**17
_FEWEST_ROWS = 16
# Sorting out the distinct patterns on one side pays once the other side has this many rows.
_WORTH_SORTING = 128


def compare(rows: Misses, background: Misses, shares: Floats, interactions: bool) -> Terms:
    """The sum of the terms over the background rows, each times its share."""
    sortable = rows.slots <= 64
    if sortable and background.rows >= _WORTH_SORTING:
        missed, column = _distinct(rows)
    else:
        missed, column = rows.flags(), None
    if sortable and rows.rows >= _WORTH_SORTING:
        others, pattern = _distinct(background)
        weights = tally(pattern, others.shape[2], shares)
    else:
        others = background.flags()
        weights = np.broadcast_to(shares, (len(others), background.rows))

    leaves, slots, columns = missed.shape
    terms = count_terms(slots, interactions)
    table = np.zeros((leaves, terms, columns))
    leaf_parts = slices(leaves, _PAIRS // (columns * others.shape[2]))
    other_parts = slices(others.shape[2], max(_FEWEST_ROWS, _PAIRS // terms))
    for some, against in product(leaf_parts, other_parts):
        solve = solver(others[some, :, against], weights[some, against], interactions)
        for part in slices(columns, max(_FEWEST_ROWS, _PAIRS // weights[some, against].size)):
            table[some, :, part] += solve(missed[some, :, part])
    return Terms(table, column)


def solver(others: Bits, weights: Floats, interactions: bool) -> Callable[[Bits], Floats]:
    """A function from the rows' flags to their `(leaves, terms, rows)` table.

    Args:
        others: The background's flags, as `(leaves, slots, background rows)`.
        weights: `(leaves, background rows)`.
    """
    leaves, slots, _ = others.shape
    # The pairs of slots, of which there are none without interactions.
    first, second = (side[slots:] for side in term_slots(slots if interactions else 0))
    s = others.sum(axis=1, dtype=np.intp)
    base = (weights * (s == 0)).sum(axis=1, keepdims=True)
    line = s * leaves + np.arange(leaves)[:, None]
    others32 = others.transpose(0, 2, 1).astype(np.float32)
    neither = weights[:, None, :]
    one = others * neither
    both = one[:, first] * others[:, second]

    def solve(missed: Bits) -> Floats:
        m = missed.sum(axis=1, dtype=np.intp)
        reachable = others32 @ missed.astype(np.float32) == 0

        def mean(factors: Floats, less_s: int, less_m: int) -> Floats:
            """Σ over the background of factor × β(s − less_s, m − less_m)."""
            betas = beta(slots, less_s, less_m).take(m, axis=1)
            pairs = betas.reshape(-1, m.shape[1]).take(line, axis=0)
            pairs *= reachable
            return np.asarray(factors @ pairs)

        # The m slots lose what the s slots gain, and the leaf's part of the base value.
        values = mean(one, 1, 0)
        values -= missed * ((values.sum(axis=1) + base) / np.maximum(m, 1))[:, None]
        if not interactions:
            return values
        mixed = mean(one, 1, 1)
        halves = mean(both, 2, 0)
        halves -= mixed[:, first] * missed[:, second] + mixed[:, second] * missed[:, first]
        halves += (missed[:, first] & missed[:, second]) * mean(neither, 0, 2)
        return np.concatenate([values, halves / 2], axis=1)

    return solve


@lru_cache(maxsize=8)
def beta(slots: int, less_s: int, less_m: int) -> Floats:
    """β(s − less_s, m − less_m) at [s, m], and 0 where an argument would be negative."""
    p, q = np.ogrid[: slots + 1 - less_s, : slots + 1 - less_m]
    # β(p, q) = β(p, q − 1) · q / (p + q + 1) needs no factorial, so nothing overflows.
    table = np.zeros((slots + 1, slots + 1))
    table[less_s:, less_m:] = np.cumprod(np.maximum(q, 1) / (p + q + 1), axis=1)
    return table


def _distinct(misses: Misses) -> tuple[Bits, Codes]:
    """The flags of each leaf's distinct patterns, padded with zeros, and each row's pattern."""
    codes = misses.patterns()
    order = np.argsort(codes, axis=1, kind="stable")
    order += misses.rows * np.arange(len(codes))[:, None]
    ranked = codes.take(order)
    rank = np.zeros(codes.shape, dtype=np.intp)
    np.cumsum(ranked[:, 1:] != ranked[:, :-1], axis=1, out=rank[:, 1:])
    pattern = np.empty_like(rank)
    pattern.put(order, rank)
    distinct = np.zeros((len(codes), rank[:, -1].max() + 1), dtype=codes.dtype)
    np.put_along_axis(distinct, rank, ranked, axis=1)
    shifts = np.arange(misses.slots, dtype=codes.dtype)[:, None]
    return (distinct[:, None, :] >> shifts & 1).astype(np.uint8), pattern
