"""Interventional values of long paths, from only those pairs of rows that can reach a leaf.

In a fully grown tree, about one pair of a row and a background row in a hundred reaches a given
leaf. One 64-bit word holds the background rows that do so with a row, so a pass down the trees finds
them all. Each pair then gives the amounts of `pairwise` to the players that either row misses.
"""

import numpy as np

from shapcheck.contract.arrays import Floats, Ints, slices
from shapcheck.games.table import coalitions
from shapcheck.trees.shapley.bits import Bits, Misses, byte_slices, unpacked
from shapcheck.trees.shapley.pairwise import beta
from shapcheck.trees.shapley.paths import Paths

_WORD = 64
# The words that are held for all nodes, and those that are spread into pairs at one time.
_HELD = 2**20
_STEP = 2**13
_SAMPLE = 64
# The misses of a path are counted in a byte.
MAX_SLOTS = 255


def expected_share(paths: Paths, missed: Misses, others: Misses) -> Floats:
    """For each leaf, the share of the pairs that reach it, if the slots are missed independently."""
    both = np.ones(len(paths.player))
    for each in (missed, others):
        sample = slice(0, min(each.rows, _SAMPLE))
        both *= unpacked(each.packed, sample).sum(axis=1, dtype=np.uint8) / sample.stop
    return np.asarray((1 - both)[paths.edges].prod(axis=1))


def add_to(
    sums: Floats, paths: Paths, leaves: Ints, missed: Bits, others: Bits, weights: Floats
) -> None:
    """Add the terms of some leaves to the `(players, k, rows)` sums."""
    slots, value = int(paths.length[0]), paths.nodes.value[leaves]
    gains, losses = beta(slots, 1, 0).T.ravel(), -beta(slots, 0, 1).T.ravel()
    planes = -(-len(paths.players) // 8)
    for rows in byte_slices(sums.shape[-1], min(_HELD // len(missed), _HELD // (64 * planes))):
        flags, count = unpacked(missed, rows), rows.stop - rows.start
        m, own_sets = _missed_players(paths, flags, leaves)
        passes = flags.view(np.int8) - 1
        tallies = np.zeros((value.shape[1], planes, count * 256))
        for start in range(0, len(weights), _WORD):
            shares = weights[start : start + _WORD]
            other_flags = np.ones((len(missed), _WORD), dtype=np.uint8)
            other_flags[:, : len(shares)] = unpacked(others, slice(start, start + len(shares)))
            s, other_sets = _missed_players(paths, other_flags, leaves)
            words = _reaching(paths, passes, np.packbits(other_flags == 0).view(np.int64))[
                leaves
            ].ravel()
            found = np.flatnonzero(words != 0)
            for part in slices(len(found), _STEP):
                # An entry is a leaf and a row, and a pair is an entry and a background row.
                entries = found[part]
                leaf = entries // count
                bins = 256 * (entries - leaf * count)
                pairs = np.flatnonzero(np.unpackbits(words[entries].view(np.uint8)).view(np.bool_))
                entry, other = pairs >> 6, pairs & (_WORD - 1)
                share = shares.take(other)
                other += (_WORD * leaf).take(entry)
                kind = ((slots + 1) * m.take(entries).astype(np.intp)).take(entry) + s.take(other)
                gain = gains.take(kind) * share
                loss = np.bincount(entry, losses.take(kind) * share, len(entries))
                factor = value[leaf].T
                _tally(tallies, bins, own_sets.take(entries, axis=0), loss * factor)
                _tally(
                    tallies,
                    bins.take(entry),
                    other_sets.take(other, axis=0),
                    gain * factor.take(entry, axis=1),
                )
        each = tallies.reshape(*tallies.shape[:2], count, 256) @ coalitions(8).astype(np.float64)
        sums[..., rows] += each.transpose(1, 3, 0, 2).reshape(8 * planes, -1, count)[: len(sums)]


def _tally(tallies: Floats, bins: Ints, sets: Bits, amounts: Floats) -> None:
    """Add up the amounts for each row and each byte of the sets of players."""
    for plane in range(tallies.shape[1]):
        places = bins + sets[:, plane]
        for tally, each in zip(tallies[:, plane], amounts, strict=True):
            np.add.at(tally, places, each)


def _missed_players(paths: Paths, flags: Bits, leaves: Ints) -> tuple[Bits, Bits]:
    """For each leaf and row, how many players the row misses, and those as `(…, bytes)` of bits."""
    groups = -(-len(paths.players) // 32)
    count = np.zeros(flags.shape, dtype=np.uint8)
    sets = np.zeros((groups, *flags.shape), dtype="<u4")
    for level in paths.levels:
        player = paths.player[level.children[:, :1]]
        bit = ((player // 32 == np.arange(groups)[:, None, None]) << player % 32).astype("<u4")
        before, above, above_sets = (
            flags[level.earlier],
            count[level.splits],
            sets.take(level.splits, axis=1),
        )
        for child in level.children.T:
            first = flags[child] > before
            count[child] = above + first
            sets[:, child] = above_sets | first * bit
    by_leaf = np.ascontiguousarray(np.moveaxis(sets.take(leaves, axis=1), 0, -1))
    return count[leaves].ravel(), by_leaf.view(np.uint8).reshape(-1, 4 * groups)


def _reaching(paths: Paths, passes: Ints, other_passes: Ints) -> Ints:
    """For each node and row, the background rows with which some coalition reaches the node.

    Args:
        passes: `(edges, rows)`, with all bits set where the row passes the edge.
        other_passes: For each edge, the background rows that pass it.
    """
    words = np.empty(passes.shape, dtype=np.int64)
    words[paths.roots] = other_passes[0]
    for level in paths.levels:
        above = words[level.splits]
        for child in level.children.T:
            either = passes[child] | other_passes[child, None]
            either &= above
            words[child] = either
    return words
