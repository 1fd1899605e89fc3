"""Adds up the terms of an index over games that each have few of the players.

A Möbius index is linear in the game, and ignores players that change nothing. So a model that is a
sum of narrow parts has exact terms at any width.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from math import comb

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError
from shapcheck.contract.terms import taken_apart, term_count
from shapcheck.games.table import coalitions, mobius

MAX_SETS, MAX_NUMBERS = 10**6, 2**28
# From the Möbius coefficients `(games, K, 2^d)`, their players and a size: the terms of that size.
Rule = Callable[[Floats, Ints, int], Floats]


class TermSums:
    """The terms of each set of up to `order` players, by the rule of an index."""

    def __init__(
        self,
        order: int,
        rule: Rule,
        rows: int,
        players: int,
        outputs: int,
    ) -> None:
        self._sizes, self._rule = range(1, min(order, players) + 1), rule
        sets = term_count(players, order)
        if sets > MAX_SETS or sets * rows * outputs > MAX_NUMBERS:
            raise UsageError(
                f"Order {order} of {players:,} players has {sets:,} terms for each row. The limits "
                f"are {MAX_SETS:,} terms and {MAX_NUMBERS:,} numbers. Lower the order, use "
                "`groups`, or explain fewer rows at a time."
            )
        self._players, self.base = players, np.zeros((rows, outputs))
        self._terms = {size: np.zeros((rows, comb(players, size), outputs)) for size in self._sizes}
        # A sorted set's place is Σ C(its ith member, i), for i from 1.
        self._binomials = np.array([[comb(j, i) for j in range(players)] for i in self._sizes])

    def add(
        self, rows: slice | Ints, players: Ints, table: Floats, kinds: slice | Ints = slice(None)
    ) -> None:
        """Add games of d players, whose v(S) is `(games, K, 2^d)`.

        Args:
            rows: A slice, or the row of each game. A row can then come several times.
            players: Ascending: `(d,)` for all the games, or `(games, d)`.
            kinds: With a slice of rows, the game of each row.
        """
        width = players.shape[-1]
        if isinstance(rows, slice):
            self.base[rows] += table[kinds, :, 0]
        else:
            np.add.at(self.base, rows, table[..., 0])
        coefficients = mobius(table) if width else table
        for size in self._sizes[:width]:
            found = np.moveaxis(self._rule(coefficients, players, size), 1, 2)
            places = self._places(players[..., _sets(width, size)[0]])
            if isinstance(rows, slice):
                self._terms[size][rows, places] += found[kinds]
            else:
                np.add.at(self._terms[size], (rows[:, None], places), found)

    def attribution(self, *, interactions: bool, is_flat: bool) -> Attribution:
        """The matrix has the single terms on its diagonal, and half of each pair's term."""
        players, matrix = self._players, None
        arrays = [
            array[:, self._places(np.array(list(combinations(range(players), size))))]
            for size, array in self._terms.items()
        ]
        if interactions:
            matrix = arrays[0][:, None] * np.eye(players)[..., None]
            for pairs in arrays[1:2]:
                first, second = np.triu_indices(players, 1)
                matrix[:, first, second] = matrix[:, second, first] = pairs / 2
        found = Attribution(np.concatenate(arrays, axis=1), self.base, matrix)
        return found if is_flat else taken_apart(found, players)

    def _places(self, sets: Ints) -> Ints:
        return np.asarray(self._binomials[np.arange(sets.shape[-1]), sets].sum(axis=-1))


def by_size(coefficients: Floats, shares: Floats, size: int) -> Floats:
    """For each set S of this size, the sum over T ⊇ S of shares[|T|] · m(T)."""
    width = len(shares) - 1
    _, masks, sizes = _sets(width, size)
    return _over_supersets(coefficients * shares[sizes], width)[..., masks]


@cache
def _sets(width: int, size: int) -> tuple[Ints, Ints, Ints]:
    """The sets of this size, their places in a table, and the size of every set in the table."""
    members = np.array(list(combinations(range(width), size)))
    return members, (1 << members).sum(axis=1), coalitions(width).sum(axis=1)


def _over_supersets(table: Floats, width: int) -> Floats:
    """For each S, the sum over T ⊇ S."""
    sums = np.ascontiguousarray(table)
    for bit in range(width):
        halves = sums.reshape(-1, 2, 2**bit)
        halves[:, 0] += halves[:, 1]
    return sums
