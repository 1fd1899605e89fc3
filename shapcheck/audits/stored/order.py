"""Recognises the right values on the wrong rows."""

import numpy as np

from shapcheck.checks.tolerance import PASSING_SHARE, Tolerance
from shapcheck.contract.arrays import Floats, Ints
from shapcheck.models import Truth

CAUSE = "The values are right, but their rows are in another order than those of X."
REMEDY = (
    "Keep a column that names each row in both X and the values, and pass it as key= or --key. "
    "Whatever else joins these values by position gets another row's reasons."
)
_TRIED = 32


def is_reordered(truth: Truth, given: Floats, wrong: Ints, tolerance: Tolerance) -> bool:
    """Whether wrong rows hold other rows' values, and each column holds the right numbers.

    The second test is needed because a misrouted row can also get another row's values.
    """
    true, given = (each.reshape(len(truth), -1) for each in (truth.values, given))
    largest = truth.largest.reshape(len(truth), -1).max(axis=1)
    slack = (PASSING_SHARE + (tolerance.share or 0)) * largest
    slack += 0 if tolerance.decimals is None else 0.5 * 10.0**-tolerance.decimals
    for at in wrong[:: -(-len(wrong) // _TRIED)]:
        row = given[at]
        j = np.abs(row).argmax()
        # A small error leaves a row near its own values, and so near those of a row like it.
        allowed = np.minimum(slack, np.abs(true[at] - row).max() / 2)
        near = np.flatnonzero(np.abs(true[:, j] - row[j]) <= allowed)
        if not (np.abs(true[near] - row) <= allowed[near, None]).all(axis=1).any():
            return False
    gaps = (
        np.abs(np.sort(ours) - np.sort(theirs))
        for ours, theirs in zip(true.T, given.T, strict=True)
    )
    return all(gap.max() <= slack.max() for gap in gaps)
