"""Binary hierarchies of the players, which define Owen values.

Owen values are the mean contributions over the orders of players that keep every cluster together.
Users give a hierarchy as a SciPy linkage matrix, of which only the merges matter.

In such an order, each sibling of a cluster's ancestors is wholly before or wholly after it. So a
cluster at depth d meets 2^d contexts C, all equally often. If it has the branches L and R, then

    φ(L) = (φ(L ∪ R) + lead) / 2,    φ(R) = (φ(L ∪ R) − lead) / 2,

where its *lead* is the mean of v(C ∪ L) − v(C ∪ R). No two clusters share one of these coalitions,
and a balanced hierarchy of P players has about P² of them. A chain has 2^P.

A player who changes nothing can be left out. A cluster is *active* if both of its branches still
have a player, and only active clusters count towards a depth.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.errors import UsageError

# A binary hierarchy of P players, numbered as in SciPy: merge i creates the cluster P + i.
Merges = tuple[tuple[int, int], ...]


def merges_of(given: Any, players: int) -> Merges:
    """Read a linkage matrix of this many players, or raise UsageError with what is wrong in it."""
    example = "scipy.cluster.hierarchy.linkage(X.T), or the `clustering` of a shap masker"
    try:
        matrix = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        matrix = np.zeros(())
    if matrix.ndim != 2 or matrix.shape[1] not in (2, 4):
        got = f"has the shape {matrix.shape}" if matrix.ndim else f"is a {type(given).__name__}"
        raise UsageError(
            f"hierarchy must be a linkage matrix with 4 columns, and {got}. Pass {example}."
        )
    if len(matrix) != players - 1:
        raise UsageError(
            f"hierarchy joins {len(matrix) + 1:,} features, and there are {players:,}: one for "
            "each column of X, or for each group. Cluster the columns and not the rows: pass "
            f"{example}."
        )
    pairs = matrix[:, :2]
    exists = (pairs % 1 == 0) & (pairs >= 0) & (pairs < players + np.arange(len(pairs))[:, None])
    for row, side in np.argwhere(~exists):
        raise UsageError(
            f"Row {row} of hierarchy merges {pairs[row, side]:g}, which is neither a feature nor "
            f"an earlier cluster. The features count from 0, and row i makes cluster {players} + "
            "i."
        )
    for cluster in np.flatnonzero(np.bincount(pairs.astype(np.int64).ravel()) > 1):
        raise UsageError(f"hierarchy merges {cluster} twice. Merge each feature and cluster once.")
    return tuple((int(left), int(right)) for left, right in pairs.tolist())


def linkage(merges: Merges) -> Floats:
    """Convert to SciPy's linkage matrix, whose rows hold two clusters, a distance and a size."""
    sizes = cluster_sizes(merges)[len(merges) + 1 :]
    return np.column_stack([merges, np.arange(1.0, len(merges) + 1), sizes])


def pruned(merges: Merges, keep: Sequence[int]) -> Merges:
    """Return the hierarchy of only these players, renumbered in the order of `keep`."""
    number = {player: at for at, player in enumerate(keep)}
    kept: list[tuple[int, int]] = []
    for cluster, merge in enumerate(merges, len(merges) + 1):
        remaining = [number[each] for each in merge if each in number]
        if len(remaining) == 2:
            number[cluster] = len(keep) + len(kept)
            kept.append((remaining[0], remaining[1]))
        elif remaining:
            number[cluster] = remaining[0]
    return tuple(kept)


def coalition_count(merges: Merges) -> int:
    """Count the coalitions behind the Owen values, if every player matters."""
    counts = [0] * (len(merges) + 1)
    for left, right in merges:
        counts.append(2 + 2 * (counts[left] + counts[right]))
    return 2 + counts[-1]


def cluster_sizes(merges: Merges) -> list[int]:
    """Count the players in each cluster, starting with the single players."""
    sizes = [1] * (len(merges) + 1)
    for left, right in merges:
        sizes.append(sizes[left] + sizes[right])
    return sizes


class Dendrogram:
    """A hierarchy with its players in a line, so that each cluster is a range of places.

    Cluster k is the one whose left branch ends at place k. That leaves the last number free for the
    *top*, whose left branch has all players, and whose lead is therefore v(all) − v(∅). The methods
    work on many games at once, each of which has its own players who matter.

    Attributes:
        places: The place of each player.
        starts: The first place of each cluster.
        stops: The place after each cluster's last.
    """

    def __init__(self, merges: Merges) -> None:
        count, sizes = len(merges) + 1, cluster_sizes(merges)
        firsts = [0] * len(sizes)
        self.starts, self.stops = np.zeros(count, dtype=np.int64), np.full(count, count)
        # From the root down: each cluster, its parent, and whether it is the left branch.
        self._edges: list[tuple[int, int, bool]] = []
        parents = {len(sizes) - 1: (count - 1, True)}
        for node in reversed(range(count, len(sizes))):
            left, right = merges[node - count]
            firsts[left], firsts[right] = firsts[node], firsts[node] + sizes[left]
            k = firsts[right] - 1
            self.starts[k], self.stops[k] = firsts[node], firsts[node] + sizes[node]
            parents[left], parents[right] = (k, True), (k, False)
            self._edges.append((k, *parents[node]))
        self._leaves = [parents[player] for player in range(count)]
        self.places: Ints = np.array(firsts[:count])

    def ranks(self, is_swapped: Bools) -> Ints:
        """Return each player's rank in the orders that swap the branches of the marked clusters."""
        count = len(self.places)
        middles = np.arange(1, count + 1)
        left, right = middles - self.starts, self.stops - middles
        # A swap moves a range of places, which changes the running sum only at the range's ends.
        steps = np.zeros((count + 1, len(is_swapped)), dtype=np.int64)
        for ends, step in ((self.starts, right), (middles, -left - right), (self.stops, left)):
            np.add.at(steps, ends, (is_swapped * step).T)
        return np.asarray(self.places + steps.cumsum(axis=0)[self.places].T)

    def branches(self, matters: Bools) -> tuple[Bools, Bools]:
        """Tell if each cluster's left and right branch has a player who matters."""
        before = np.zeros((len(matters), matters.shape[1] + 1), dtype=np.int64)
        before[:, self.places + 1] = matters
        np.cumsum(before, axis=1, out=before)
        return before[:, 1:] > before[:, self.starts], before[:, self.stops] > before[:, 1:]

    def depths(self, matters: Bools) -> tuple[Ints, Bools]:
        """Return the depth of each cluster, and whether its lead is needed, as `(games, P)`."""
        is_active = np.logical_and(*self.branches(matters))
        depths = np.zeros(matters.shape, dtype=np.int64)
        for k, parent, _ in self._edges:
            depths[:, k] = depths[:, parent] + is_active[:, parent]
        is_active[:, -1] = True
        return depths, is_active

    def levels(self, depths: Ints, clusters: Ints) -> Ints:
        """For one cluster in each game, return the depth at which each player leaves its path.

        The players of one level make up one sibling, and the cluster's own have its own depth.
        Two places part at the highest cluster between them, which is the one of least depth.
        """
        count, own = depths.shape[1], clusters[:, None]
        after = np.minimum.accumulate(np.where(np.arange(count) >= own, depths, count), axis=1)
        before = np.where(np.arange(count) <= own, depths, count)[:, ::-1]
        levels = np.minimum.accumulate(before, axis=1)[:, ::-1]
        levels[:, 1:] = np.minimum(levels[:, 1:], after[:, :-1])
        return levels[:, self.places]

    def values(self, leads: Floats, matters: Bools) -> Floats:
        """Pass the top's lead down to the players. Both arrays of numbers are `(games, P, K)`."""
        has_left, has_right = (each[..., None] for each in self.branches(matters))
        worth = leads.copy()

        def of_branch(k: int, is_left: bool) -> Floats:
            half = (worth[:, k] + leads[:, k] if is_left else worth[:, k] - leads[:, k]) / 2
            own, other = (has_left, has_right) if is_left else (has_right, has_left)
            return np.where(other[:, k], half, worth[:, k]) * own[:, k]

        for k, parent, is_left in self._edges:
            worth[:, k] = of_branch(parent, is_left)
        return np.stack([of_branch(*leaf) for leaf in self._leaves], axis=1)
