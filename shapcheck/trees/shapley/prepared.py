"""The tables of a block that do not depend on the rows. They are kept while the block lives."""

import threading
from functools import cached_property
from itertools import product
from weakref import WeakKeyDictionary, finalize

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.trees.ensemble import Block
from shapcheck.trees.shapley.bits import Bits
from shapcheck.trees.shapley.paths import Paths, find_paths
from shapcheck.trees.shapley.pieces import Pieces, cut
from shapcheck.trees.shapley.terms import count_terms
from shapcheck.trees.shapley.walk import Walk, is_stable, length_classes

# The bytes that are kept for all models together. Further blocks are prepared for each use.
_KEPT_BYTES = 2**28
# A walk serves one output, so wider leaves are solved faster one by one.
_WALKED_OUTPUTS = 4
_WALKED_SLOTS = 2**21
_MOST_QUESTIONS = 10
_TABLE_NUMBERS = 2**23


class Prepared:
    """It has no reference to its block, which would keep that alive."""

    def __init__(self, paths: Paths, interactions: bool) -> None:
        self.paths, self.interactions = paths, interactions
        self.outputs: int = paths.nodes.value.shape[1]
        self._pieces: dict[int, Pieces] = {}

    @property
    def size(self) -> int:
        """An estimate of the bytes that all the tables take."""
        leaves, slots = map(int, self.paths.edges.shape)
        walk = 200 + slots * (32 + 4 * slots * self.interactions)
        return 10_000 + leaves * (150 + 16 * slots + walk * min(self.outputs, _WALKED_OUTPUTS))

    @cached_property
    def can_walk(self) -> bool:
        (leaves, slots), outputs = self.paths.edges.shape, len(self._walked)
        numbers = leaves * slots * (1 + self.interactions * slots // 8) * outputs
        return outputs <= _WALKED_OUTPUTS and numbers <= _WALKED_SLOTS and is_stable(self.paths)

    def walk(self, sums: Floats, missed: Bits) -> None:
        """Fill the `(cells, k, rows)` sums, which start at zero, for the path-dependent game."""
        for walk in self._walks:
            walk.add_to(sums[:, walk.output], missed)
        for output in {*range(self.outputs)} - {*self._walked}:
            sums[:, output] -= sums.sum(axis=1)

    @cached_property
    def _walked(self) -> list[int]:
        """The outputs that need a walk.

        If they add up to a constant, as the probabilities of classes do, their terms cancel.
        The largest is left out, since the rounding of the others is small beside it.
        """
        outputs, values = [*range(self.outputs)], self.paths.nodes.value[self.paths.leaves]
        if self.outputs > 1 and values.min() >= 0:
            totals = values.sum(axis=1)
            if np.ptp(totals) <= 4 * np.spacing(totals.max()):
                outputs.remove(int(self.mean_by_covers.argmax()))
        return outputs

    @cached_property
    def _walks(self) -> list[Walk]:
        parts = product(length_classes(self.paths), self._walked)
        return [Walk(self.paths, leaves, output, self.interactions) for leaves, output in parts]

    def pieces(self, rows: int) -> Pieces | None:
        """The pieces that serve this many rows fastest, or None if that is done without them."""
        paths, best = self.paths, None
        terms = int(count_terms(paths.length, self.interactions).sum())
        # A cost counts look-ups of a term. To fill a table with one takes about two.
        least = 0.9 * terms * rows
        for questions in range(len(paths.levels), _MOST_QUESTIONS + 1):
            filling = 2 * terms * 2**questions
            if filling >= least:
                break
            if questions not in self._pieces:
                self._pieces[questions] = cut(paths, questions)
            pieces = self._pieces[questions]
            count, asked = pieces.edges.shape
            lines = count * count_terms(asked, self.interactions) * self.outputs
            if filling + lines * rows < least and lines * 2**asked <= _TABLE_NUMBERS:
                best, least = pieces, filling + lines * rows
        return best

    @cached_property
    def mean_by_covers(self) -> Floats:
        paths = self.paths
        return np.asarray(paths.share[paths.edges].prod(axis=1) @ paths.nodes.value[paths.leaves])


class _Store:
    def __init__(self) -> None:
        self.bytes = 0
        self._kept: WeakKeyDictionary[Block, dict[tuple[bytes, bool], Prepared]] = (
            WeakKeyDictionary()
        )
        # The collector can release a block in the thread that holds the lock.
        self._lock = threading.RLock()

    def prepare(self, block: Block, players: Ints, interactions: bool) -> Prepared:
        request = players.tobytes(), interactions
        if found := self._kept.get(block, {}).get(request):
            return found
        found = Prepared(find_paths(block, players), interactions)
        size = found.size + players.nbytes
        if self.bytes + size <= _KEPT_BYTES:
            self._kept.setdefault(block, {})[request] = found
            self._count(size)
            finalize(block, self._count, -size)
        return found

    def _count(self, size: int) -> None:
        with self._lock:
            self.bytes += size


STORE = _Store()
