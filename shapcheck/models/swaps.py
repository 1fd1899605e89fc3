"""Tests on hybrid rows which original column each encoded column comes from.

If an encoded column comes from the column j, a hybrid row encodes it as the row that gave it its
cell j. A check on whole rows cannot see this.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints, slices
from shapcheck.games.interventional import batch_size
from shapcheck.models.lineage import UNKNOWN
from shapcheck.tables.codebook import Codebook

# An encoded column that is the same in all rows, and so belongs to no column in particular.
CONSTANT = -1
# The hybrid rows of a map that is only tested, beyond those that every row gets.
_HYBRIDS = 2**17


def confirmed(claimed: Ints, encode: Callable[[Any], Floats], tables: Sequence[Any]) -> Ints | None:
    """The claimed sources with the unknown ones filled in, or None if the hybrids refute all.

    Args:
        tables: X, and the background if there is one.
    """
    book = Codebook(tables)
    X, background = (book.encode(tables[at]) for at in (0, -1))
    masks, is_open = _masks(X.shape[1]), claimed == UNKNOWN
    possible = np.ones((int(is_open.sum()), X.shape[1]), dtype=np.bool_)
    rows, others = _pairs(len(X), len(background), _HYBRIDS // len(masks) if is_open.any() else 0)
    for part in slices(len(rows), batch_size(len(claimed)) // len(masks)):
        hybrids = np.where(masks[:, None], X[rows[part]], background[others[part]])
        found = encode(book.decode(hybrids.reshape(-1, X.shape[1])))
        found = found.reshape(len(masks), -1, len(claimed))
        for table, at, given in ((X, rows[part], masks), (background, others[part], ~masks)):
            # These are encoded in a batch of their own, in case a step uses its batch's statistics.
            distinct, places = np.unique(at, return_inverse=True)
            end = encode(book.decode(table[distinct]))[places]
            moved: Any = ~np.isclose(found, end, rtol=1e-12, atol=0, equal_nan=True).all(axis=1)
            if (moved[:, ~is_open] & given[:, claimed[~is_open]]).any():
                return None
            possible &= ~(moved[:, is_open].T @ given)
        if not possible.any(axis=1).all():
            return None
    sources = claimed.copy()
    sources[is_open] = np.where(possible.sum(axis=1) == 1, possible.argmax(axis=1), CONSTANT)
    return sources


def _masks(width: int) -> Bools:
    """Sets of columns. For any two columns, some set has the first and lacks the second."""
    bits = np.arange(width) >> np.arange((width - 1).bit_length())[:, None] & 1 == 1
    halves = np.vstack([np.ones(width, dtype=np.bool_), bits])
    return np.stack([halves, ~halves], axis=1).reshape(-1, width)


def _pairs(count: int, others: int, most: int) -> tuple[Ints, Ints]:
    """All pairs of a row and a background row if they fit. Else every row has one, and more."""
    if count * others <= most:
        chosen = np.arange(count * others)
    else:
        drawn = np.random.default_rng(0).integers(count * others, size=most)
        chosen = np.concatenate([np.arange(count) * others, np.arange(others), drawn])
    rows, partners = np.divmod(chosen, others)
    return rows, partners
