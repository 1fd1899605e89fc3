"""A binary hierarchy of P players, numbered as in SciPy: merge i makes the cluster P + i."""

from collections.abc import Sequence

import numpy as np

from shapcheck.contract.arrays import Floats

Merges = tuple[tuple[int, int], ...]


def clusters(merges: Merges) -> list[tuple[int, ...]]:
    """The players of each cluster."""
    found: list[tuple[int, ...]] = [(player,) for player in range(len(merges) + 1)]
    for left, right in merges:
        found.append(found[left] + found[right])
    return found


def linkage(merges: Merges) -> Floats:
    """SciPy's linkage matrix. A row has the two clusters, a rising distance and their size."""
    sizes = [len(each) for each in clusters(merges)[len(merges) + 1 :]]
    return np.column_stack([merges, np.arange(1.0, len(merges) + 1), sizes])


def pruned(merges: Merges, keep: Sequence[int]) -> Merges:
    """The hierarchy of only these players, numbered anew."""
    place = {player: at for at, player in enumerate(keep)}
    kept: list[tuple[int, int]] = []
    for cluster, merge in enumerate(merges, len(merges) + 1):
        alive = [place[each] for each in merge if each in place]
        if len(alive) == 2:
            place[cluster] = len(keep) + len(kept)
            kept.append((alive[0], alive[1]))
        elif alive:
            place[cluster] = alive[0]
    return tuple(kept)
