"""Owen values for a binary hierarchy of the players.

Each Möbius coefficient m(T) is passed down from the root. A cluster gives half of its part to each
of its two branches if both hold members of T, and all of it to one branch otherwise.
"""

from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.games.hierarchy import Merges, clusters
from shapcheck.games.mobius_indices import MobiusIndex
from shapcheck.games.table import coalitions
from shapcheck.games.term_sums import TermSums


@dataclass(frozen=True)
class OwenValues(MobiusIndex):
    title = "Owen values"
    waived = MobiusIndex.waived | {"symmetry", "off-diagonals", "main-effects"}

    order: int = 1
    hierarchy: Merges = ()

    def sums(self, rows: int, players: int, outputs: int) -> TermSums:
        members = [list(each) for each in clusters(self.hierarchy)]
        branches = [(members[left], members[right]) for left, right in self.hierarchy]

        def shared(coefficients: Floats, among: Ints, size: int) -> Floats:
            width = among.shape[-1]
            each = np.broadcast_to(among, (len(coefficients), width))
            found = np.empty((*coefficients.shape[:2], width))
            for own in np.unique(each, axis=0):
                games = (each == own).all(axis=1)
                found[games] = coefficients[games] @ _shares(branches, own)
            return found

        return TermSums(1, shared, rows, players, outputs)


def _shares(branches: list[tuple[list[int], list[int]]], players: Ints) -> Floats:
    """Each player's part of each m(T), as `(2^d, d)`."""
    members = coalitions(len(players))
    shares = members.astype(np.float64)
    for branch in branches:
        left, right = (np.isin(players, side) for side in branch)
        is_split = members[:, left].any(axis=1) & members[:, right].any(axis=1)
        shares[np.ix_(is_split, left | right)] /= 2
    return shares
