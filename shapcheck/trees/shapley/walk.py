"""Path-dependent terms from one pass up the trees and one down, whatever the length of the paths.

In the terms of `subtrees`, the way up finds each node's V(t), and the way down its P(t). Most nodes
are near the leaves, where whole subtrees are solved at once. With the slope g_j = u_j′ / u_j of
`quadrature`, a split's player and a player j above it get half the integral of the split's
integrand times g_j.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shapcheck.contract.arrays import Floats, Ints, slices
from shapcheck.games.product import quadrature
from shapcheck.trees.shapley.bits import Bits, byte_slices, unpacked
from shapcheck.trees.shapley.paths import NO_TEST, Paths, stacked
from shapcheck.trees.shapley.scratch import SCRATCH
from shapcheck.trees.shapley.subtrees import Subtrees, find_splits
from shapcheck.trees.shapley.terms import Runs

_SUBTREE_HEIGHT = 2
# The numbers that are held for all nodes, and those in one step, which suits the caches.
_HELD = 2**21
_STEP = 2**15
_USUAL_ROWS = 128
_FEWEST_ROWS = 32
# Below this share, r + δ·s loses too many digits for a row that fails a test on the player again.
_LEAST_SHARE = 2.0**-20


def is_stable(paths: Paths) -> bool:
    return all(paths.share[level.earlier].min() >= _LEAST_SHARE for level in paths.levels)


def length_classes(paths: Paths) -> list[slice]:
    """The leaves of each walk. A few long paths go apart, so that the rest need fewer points."""
    points, count = (paths.length + 1) // 2, len(paths.length)
    longer = np.flatnonzero(np.diff(points)) + 1
    # Both walks pass the splits above the long paths, and some work is the same for any points.
    costs = (2 * longer + 100) * (points[0] + 3) + (count - longer) * (points[longer] + 3)
    if not longer.size or costs.min() >= count * (points[0] + 3):
        return [slice(0, count)]
    first_short = int(longer[costs.argmin()])
    return [slice(0, first_short), slice(first_short, count)]


@dataclass(frozen=True, eq=False)
class _Pairs:
    """The terms of each upper split with the slots above it.

    Attributes:
        gain: `(splits, slots + 1, Q)`: what passing a slot adds to the integrand, and then the
            integrand for a missed slot.
    """

    above: Ints
    gain: Floats
    runs: Runs


class Walk:
    """The tables for one output of some leaves of a block. The other leaves count as zero.

    A node's place counts through the leaves, the subtrees of each height, and the upper splits from
    the lowest to the highest. Nodes inside the subtrees have no place.
    """

    def __init__(self, paths: Paths, leaves: slice, output: int, interactions: bool) -> None:
        self.output, value = output, np.zeros(len(paths.player))
        value[paths.leaves[leaves]] = paths.nodes.value[paths.leaves[leaves], output]
        self.points, weights = quadrature(int(paths.length[leaves.start]))
        self.splits, height = find_splits(paths, value)
        tallest = 0 if interactions else _SUBTREE_HEIGHT
        upper = np.flatnonzero(height > tallest)
        upper = upper[np.argsort(height[upper], kind="stable")]
        light, heavy = self.splits.light[upper], self.splits.heavy[upper]
        tops = np.concatenate([paths.roots, light, heavy])
        ends, *roots = (tops[height[tops] == each] for each in range(tallest + 1))
        placed = np.concatenate([ends, *roots, upper])
        place = np.empty_like(height)
        place[placed] = np.arange(len(placed))
        self.roots, self.light, self.heavy = place[paths.roots], place[light], place[heavy]
        # Splits of the same height do not depend on each other.
        self.tiers = [0, *(np.flatnonzero(np.diff(height[upper])) + 1).tolist(), len(upper)]

        self.leaf_values = value[ends, None, None]
        self.groups = [
            Subtrees.of(self.splits, nodes, each, value, self.points, weights)
            for each, nodes in enumerate(roots, start=1)
        ]
        self.groups.append(Subtrees.of(self.splits, upper, 1, None, self.points, weights))
        cells = []
        for group in self.groups:
            edges = np.full(group.gain.shape[1::-1], NO_TEST)
            is_split = height[group.nodes] > 0
            edges[: len(is_split)] = np.where(is_split, self.splits.light[group.nodes], NO_TEST)
            cells.append(paths.cells(edges, edges if interactions else None).ravel())
        self.runs = Runs.of(np.concatenate(cells), _USUAL_ROWS)
        self.pairs = self._pairs(paths, upper) if interactions else None

    def add_to(self, sums: Floats, missed: Bits) -> None:
        """Add the terms to the `(cells, rows)` sums."""
        passed = ~missed
        per_row = len(self.points) * (len(self.leaf_values) + 5 * len(self.light))
        for rows in byte_slices(sums.shape[1], max(_FEWEST_ROWS, _HELD // max(1, per_row))):
            count = rows.stop - rows.start
            part = np.zeros((len(sums), 1, count))
            self._solve(part, unpacked(passed, rows))
            sums[:, rows] += part[:, 0]

    def _solve(self, sums: Floats, passed: Bits) -> None:
        rows, points = passed.shape[1], len(self.points)
        sizes = [len(self.leaf_values), *(len(group.value) for group in self.groups)]
        # Each place holds V, and later P.
        state = SCRATCH.take("state", sum(sizes), points, rows)
        leaves, *of_groups = np.split(state, np.cumsum(sizes[:-1]))
        share, gap = SCRATCH.take("upper", 2, sizes[-1], points, rows)
        products = [self._products(group, passed) for group in self.groups]
        leaves[:] = self.leaf_values
        for group, each, out in zip(self.groups, products, [*of_groups[:-1], share], strict=True):
            np.matmul(group.value, each.swapaxes(0, 1), out=out)

        upper, step = of_groups[-1], max(1, _STEP // (points * rows))
        start = len(state) - len(upper)
        steps = [
            slice(at, min(stop, at + step))
            for first, stop in pairwise(self.tiers)
            for at in range(first, stop, step)
        ]
        for part in steps:
            # With a mode that checks the indices, `take` would write through a copy. So it
            # would if its source overlapped its output.
            state.take(self.light[part], axis=0, out=gap[part], mode="clip")
            value = state[: start + part.start].take(
                self.heavy[part], axis=0, out=upper[part], mode="clip"
            )
            gap[part] -= value
            value += gap[part] * share[part]
        state[self.roots] = 1
        for part in reversed(steps):
            lower, reach, light = state[: start + part.start], upper[part], share[part]
            gap[part] *= reach
            light *= reach
            reach -= light
            state[self.light[part]] = light
            lower[self.heavy[part]] = reach

        counts = [group.gain.shape[0] * group.gain.shape[1] for group in self.groups]
        terms = SCRATCH.take("terms", sum(counts), rows)
        outs, reaches = np.split(terms, np.cumsum(counts[:-1])), [*of_groups[:-1], gap]
        for group, out, each, reach in zip(self.groups, outs, products, reaches, strict=True):
            group.credit(out.reshape(*group.gain.shape[1::-1], rows), each, reach)
        self.runs.add_to(sums, lambda some: terms.take(some, axis=0), 1)
        if self.pairs is not None:
            gap *= products[-1][1, :, None]
            _add_pairs(sums, self.pairs, gap, passed)

    def _products(self, group: Subtrees, passed: Bits) -> Floats:
        places, count = group.nodes.shape
        products = SCRATCH.take(
            self.groups.index(group), len(group.monomials), count, passed.shape[1]
        )
        delta, splits = products[1 : 1 + places], self.splits
        delta[:] = passed.take(splits.earlier[group.nodes], axis=0)
        delta *= -splits.ratio[group.nodes][:, :, None]
        delta += passed.take(splits.light[group.nodes], axis=0)
        group.multiply(products)
        return products

    def _pairs(self, paths: Paths, upper: Ints) -> _Pairs:
        line = np.empty(len(paths.player), dtype=np.int64)
        line[paths.splits] = np.arange(len(paths.splits))
        above = stacked([level.above for level in paths.levels])[line[upper]]
        own = self.splits.light[upper, None]
        above[paths.player[above] == paths.player[own]] = NO_TEST
        t, b = self.points, paths.share[above][:, :, None]
        missed = np.broadcast_to(-1 / (1 - t), (len(upper), 1, len(t)))
        slopes = np.concatenate([(1 - b) / (t + (1 - t) * b) - missed, missed], axis=1)
        runs = Runs.of(paths.cells(above, own).ravel(), _USUAL_ROWS)
        return _Pairs(above, slopes * self.groups[-1].gain / 2, runs)


def _add_pairs(sums: Floats, pairs: _Pairs, integrand: Floats, passed: Bits) -> None:
    (splits, slots), rows = pairs.above.shape, passed.shape[1]
    terms = SCRATCH.take("pairs", splits, slots, rows)
    for part in slices(splits, _STEP // (slots * rows)):
        both = pairs.gain[part] @ integrand[part]
        np.multiply(both[:, :-1], passed.take(pairs.above[part], axis=0), out=terms[part])
        terms[part] += both[:, -1:]
    pairs.runs.add_to(sums, lambda some: terms.reshape(-1, rows).take(some, axis=0), 1)
