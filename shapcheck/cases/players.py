"""The players that an explainer of texts or images chooses, and the true values for them.

A right explainer may mask single cells, whole pixels, superpixels or phrases, and its Owen values
may follow any hierarchy. Each choice has other true values, so the truth follows the choice. The
table keeps a column for each cell: a player's value stands at its first cell, and the rest are 0.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, product
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.errors import Unsupported, UsageError
from shapcheck.games import coalitions, mobius
from shapcheck.games.hierarchies import Merges, merges_of, pruned

# A player, or a cluster with any number of branches. Shapley values are those of a single cluster.
_Tree = int | tuple["_Tree", ...]
# Five players have 236 hierarchies, and six have 2,752.
_MOST_PLAYERS = 5


@dataclass(frozen=True, eq=False)
class Players:
    """The players of one text or image.

    Attributes:
        firsts: For each cell, the first cell of its player.
        places: For each cell, the column to which its value is added. That is `firsts`, unless the
            explainer gives one value for several players, as for the channels of a pixel.
        hierarchy: The hierarchy that the explainer returned, if any.
        leaves: For the first cell of each player, its leaf in that hierarchy.
    """

    firsts: Ints
    places: Ints
    hierarchy: Merges | None = None
    leaves: Mapping[int, int] = field(default_factory=dict)

    @property
    def is_coarse(self) -> bool:
        """Whether some column holds the value of several cells."""
        return bool((self.places != np.arange(len(self.places))).any())

    def true_values(
        self, worth: Callable[[Bools], Floats], joint: Sequence[int], owen: Floats | None
    ) -> Floats:
        """Compute the true values of a model with one output.

        Args:
            worth: Gives the model's outputs for rows that mark the known cells.
            joint: The cells that interact. The model adds the effects of the others.
            owen: The explainer's values, if they are Owen values. Without a hierarchy of its own,
                it is held to the hierarchy whose values are nearest.
        """
        cells, heads = np.arange(len(self.firsts)), np.unique(self.firsts[list(joint)])
        alone = worth(self.firsts == np.append(cells, -1)[:, None])
        gains = np.where(np.isin(cells, heads), 0, alone[:-1] - alone[-1])
        values = np.bincount(self.places, gains, len(cells))
        if not heads.size:
            return np.asarray(values, dtype=np.float64)
        known = coalitions(len(heads)) @ (self.firsts == heads[:, None])
        columns = self.places[heads, None] == cells
        shares = _shares(self._trees(heads.tolist(), is_owen=owen is not None), len(heads))
        options = values + mobius(worth(known)) @ shares @ columns
        nearest = 0 if owen is None else np.square(options - owen).sum(axis=1).argmin()
        return np.asarray(options[nearest])

    def _trees(self, heads: list[int], *, is_owen: bool) -> tuple[_Tree, ...]:
        """List the hierarchies that the players with these first cells may have."""
        players = tuple(range(len(heads)))
        if not is_owen:
            return (players,)
        if self.hierarchy is not None and {*heads} <= self.leaves.keys():
            trees: list[_Tree] = list(players)
            for left, right in pruned(self.hierarchy, [self.leaves[each] for each in heads]):
                trees.append((trees[left], trees[right]))
            return (trees[-1],)
        if len(players) > _MOST_PLAYERS:
            raise Unsupported("it returns no hierarchy, and too many players interact to try all")
        return _all_trees(players)


def firsts_of(labels: Any) -> Ints:
    """For each cell, return the first cell with an equal label. A label may be a row of numbers."""
    _, first, which = np.unique(labels, axis=0, return_index=True, return_inverse=True)
    return np.asarray(first[which.ravel()])


def returned_hierarchy(returned: Any, row: int, leaves: int) -> Merges | None:
    """Read a row's hierarchy from an Explanation's `clustering`, if it has this many leaves."""
    clustering = getattr(returned, "clustering", None)
    if clustering is None or len(clustering) != len(returned.values):
        return None
    try:
        return merges_of(clustering[row], leaves)
    except UsageError:
        return None


@cache
def _all_trees(players: tuple[int, ...]) -> tuple[_Tree, ...]:
    if len(players) == 1:
        return players
    splits = (parts for parts in _partitions(players) if len(parts) > 1)
    return tuple(tree for parts in splits for tree in product(*map(_all_trees, parts)))


def _partitions(players: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], ...]]:
    if not players:
        yield ()
    for size in range(len(players)):
        for mates in combinations(players[1:], size):
            rest = tuple(each for each in players[1:] if each not in mates)
            yield from (((players[0], *mates), *others) for others in _partitions(rest))


@cache
def _shares(trees: tuple[_Tree, ...], count: int) -> Floats:
    """Return each player's share of each Möbius coefficient m(T), as `(trees, 2^P, P)`.

    A cluster divides its part equally among those of its branches that have a member of T.
    """
    members = coalitions(count)

    def within(tree: _Tree) -> Floats:
        if isinstance(tree, int):
            return np.asarray(members * np.eye(count)[tree])
        total: Floats = np.sum([within(branch) for branch in tree], axis=0)
        sizes: Floats = total.sum(axis=1, keepdims=True).clip(min=1)
        return total / sizes

    return np.array([within(tree) for tree in trees])
