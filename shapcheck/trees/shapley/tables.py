"""Terms of short paths, from a table with one column for each pattern of misses.

A row matters to a leaf only through its pattern, and the background only through how often each
pattern occurs. So the cost grows with rows + background, not with their product. The
path-dependent game is the case of a background that misses the slots independently of each other.
"""

from functools import cache

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.games.table import coalitions
from shapcheck.trees.shapley.bits import Misses, tally
from shapcheck.trees.shapley.pairwise import solver
from shapcheck.trees.shapley.terms import Terms

MAX_SLOTS = 8


def look_up(rows: Misses, frequencies: Floats, interactions: bool) -> Terms:
    """The terms against a background with the given `(leaves, 2^slots)` pattern frequencies."""
    table = frequencies @ _each_against_each(rows.slots, interactions)
    return Terms(table.reshape(len(table), -1, 2**rows.slots), rows.patterns())


def counted(background: Misses, weights: Floats) -> Floats:
    """The frequency of each pattern among the background rows."""
    return tally(background.patterns(), 2**background.slots, weights)


def independent(shares: Floats) -> Floats:
    """The frequency of each pattern, if each slot is passed with its `(leaves, slots)` share."""
    frequencies = np.ones((len(shares), 1))
    for share in shares.T[:, :, None]:
        frequencies = np.concatenate([frequencies * share, frequencies * (1 - share)], axis=1)
    return frequencies


@cache
def _each_against_each(slots: int, interactions: bool) -> Floats:
    """`(background pattern, term × row pattern)`."""
    flags = coalitions(slots).astype(np.uint8)
    solve = solver(flags[:, :, None], np.ones((len(flags), 1)), interactions)
    return solve(np.broadcast_to(flags.T, (len(flags), *flags.T.shape))).reshape(len(flags), -1)
