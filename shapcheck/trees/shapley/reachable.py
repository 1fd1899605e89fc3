"""Interventional values of long paths, from only those pairs of rows that can reach a leaf.

In a fully grown tree, about one pair of a row and a background row in a hundred reaches a given
leaf. A 64-bit word holds the background rows that do so with one row, so a pass down the trees
finds them all. Each pair gives the amounts of `pairwise` to the players that either row misses.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shapcheck.contract.arrays import Floats, Ints, slices
from shapcheck.games.table import coalitions
from shapcheck.trees.shapley.bits import Bits, Misses, byte_slices, unpacked
from shapcheck.trees.shapley.pairwise import beta
from shapcheck.trees.shapley.paths import NO_TEST, Paths

_WORD = 64
# The words that are held for all nodes, and those that are spread into pairs at one time.
_HELD = 2**19
_STEP = 2**13
# The 32-bit words that hold the background's sets of missed players.
_SET_WORDS = 2**24
_SAMPLE = 64


def fits(paths: Paths) -> bool:
    """Whether a byte can count the misses on a path, and one word's sets take little memory."""
    words = len(paths.player) * -(-len(paths.players) // 32)
    return bool(paths.length[0] < 256 and _WORD * words <= 2 * _SET_WORDS)


def expected_share(paths: Paths, missed: Misses, others: Misses) -> Floats:
    """For each leaf, the share of the pairs that reach it, if slots are missed independently."""
    both = np.ones(len(paths.player))
    for each in (missed, others):
        sample = slice(0, min(each.rows, _SAMPLE))
        both *= np.einsum("er->e", unpacked(each.packed, sample)) / sample.stop
    return np.asarray((1 - both)[paths.edges].prod(axis=1))


@dataclass(frozen=True, eq=False)
class _Side:
    """How many players a row misses at a leaf, and their bits, at `leaf × rows + row`."""

    rows: int
    count: Bits
    players: Bits


class Search:
    """The nodes in the order of the levels, so that a pass down writes whole slices."""

    def __init__(self, paths: Paths, leaves: Ints) -> None:
        levels = paths.levels
        self.nodes = np.concatenate([paths.roots, *(level.children.ravel() for level in levels)])
        place = np.empty_like(paths.player)
        place[self.nodes] = np.arange(len(self.nodes))
        ends = np.cumsum([len(paths.roots), *(level.children.size for level in levels)]).tolist()
        self.steps = [
            (slice(*bounds), place[level.splits].repeat(2))
            for level, bounds in zip(levels, pairwise(ends), strict=True)
        ]
        earlier = [level.earlier.repeat(2) for level in levels]
        self.earlier = np.concatenate([np.full(len(paths.roots), NO_TEST), *earlier])
        self.leaves, self.values = place[leaves], paths.nodes.value[leaves].T.copy()
        self.bytes = -(-len(paths.players) // 8)
        player, words = (
            paths.player[self.nodes, None],
            np.arange(-(-self.bytes // 4))[:, None, None],
        )
        self.bit = ((player // 32 == words) << player % 32).astype("<u4")
        self.kinds = int(paths.length[0]) + 1
        # At m × kinds + s, for a row that misses m players and a background row that misses s.
        self.gains = beta(self.kinds - 1, 1, 0).T.ravel()
        self.losses = -beta(self.kinds - 1, 0, 1).T.ravel()

    def add_to(self, sums: Floats, missed: Bits, others: Bits, weights: Floats) -> None:
        """Add the terms of the leaves to the `(players, k, rows)` sums."""
        own, other = missed[self.nodes], others[self.nodes]
        own_first, other_first = own & ~missed[self.earlier], other & ~others[self.earlier]
        size = _HELD // max(len(self.nodes), 64 * self.bytes * len(self.values))
        together = _WORD * min(4, max(1, _SET_WORDS // (_WORD * self.bit.size)))
        for start in range(0, len(weights), together):
            against = slice(start, min(len(weights), start + together))
            theirs = self._side(unpacked(other_first, against))
            padded = np.ones((len(other), -(-theirs.rows // _WORD) * _WORD), dtype=np.uint8)
            padded[:, : theirs.rows] = unpacked(other, against)
            words = np.packbits(padded).view(np.int64).reshape(len(other), -1)
            for rows in byte_slices(sums.shape[-1], size):
                ours = self._side(unpacked(own_first, rows))
                flags = unpacked(own, rows).astype(np.int64)
                tallies = np.zeros((len(self.values), self.bytes, ours.rows, 256))
                for at, word in enumerate(words.T):
                    reaching = self._reaching(flags, word)
                    self._tally(tallies, reaching, ours, theirs, weights[against], at * _WORD)
                each = (tallies @ coalitions(8).astype(np.float64)).transpose(1, 3, 0, 2)
                sums[..., rows] += each.reshape(8 * self.bytes, -1, ours.rows)[: len(sums)]

    def _side(self, first: Bits) -> _Side:
        """From the flags of the edges at which a row misses their player for the first time."""
        players = np.multiply(first, self.bit, dtype="<u4")
        for step, parents in self.steps:
            first[step] += first.take(parents, axis=0)
            players[:, step] |= players.take(parents, axis=1)
        by_leaf = np.ascontiguousarray(np.moveaxis(players.take(self.leaves, axis=1), 0, -1))
        count = first.take(self.leaves, axis=0).ravel()
        return _Side(first.shape[1], count, by_leaf.view(np.uint8).reshape(len(count), -1))

    def _reaching(self, flags: Ints, word: Ints) -> Ints:
        """For each leaf and row, the background rows that miss no edge which the row misses too."""
        blocked = flags * word[:, None]
        # The bits that no background row fills are set at every edge, and so at the roots.
        blocked[: self.steps[0][0].start] = word[0]
        for step, parents in self.steps:
            blocked[step] |= blocked.take(parents, axis=0)
        found: Ints = blocked.take(self.leaves, axis=0).ravel()
        np.invert(found, out=found)
        return found

    def _tally(
        self, tallies: Floats, words: Ints, ours: _Side, theirs: _Side, weights: Floats, start: int
    ) -> None:
        """Add up the amounts for each output, row and byte of the sets of missed players."""
        found = np.flatnonzero(words != 0)
        for part in slices(len(found), _STEP):
            # An entry is a leaf and a row, and a pair is an entry and a background row.
            entries = found[part]
            leaf = entries // ours.rows
            bins, values = 256 * (entries - leaf * ours.rows), self.values.take(leaf, axis=1)
            entry, other = _set_bits(words.take(entries))
            share = weights[start:].take(other)
            other += (start + theirs.rows * leaf).take(entry)
            kind = (self.kinds * ours.count.take(entries).astype(np.intp)).take(entry)
            kind += theirs.count.take(other)
            loss = np.bincount(entry, self.losses.take(kind) * share, len(entries))
            _add_by_byte(tallies, bins, ours.players.take(entries, axis=0), values * loss)
            share *= self.gains.take(kind)
            gain = values.take(entry, axis=1) * share
            _add_by_byte(tallies, bins.take(entry), theirs.players.take(other, axis=0), gain)


def _set_bits(words: Ints) -> tuple[Ints, Ints]:
    """The word and the place of each set bit. Most bytes have none."""
    octets = words.view(np.uint8)
    filled = np.flatnonzero(octets != 0)
    bits = np.flatnonzero(np.unpackbits(octets.take(filled)).view(np.bool_))
    places = (filled << 3).take(bits >> 3) | bits & 7
    return places >> 6, places & 63


def _add_by_byte(tallies: Floats, bins: Ints, players: Bits, amounts: Floats) -> None:
    for byte in range(tallies.shape[1]):
        places = bins + players[:, byte]
        for tally, each in zip(tallies[:, byte], amounts, strict=True):
            np.add.at(tally.ravel(), places, each)
