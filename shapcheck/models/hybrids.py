"""Hybrid rows: some players from an explained row, and the others from a background row."""

from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.games.interventional import batch_size
from shapcheck.models.model import Model


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of a row and a background row that each differ in d players.

    Attributes:
        bits: For each pair and column, the place of its player among the d, or else −1.
        offset: That of each pair's row, if there is any.
    """

    model: Model
    X: Floats
    background: Floats
    bits: Ints
    d: int
    offset: Floats | None

    def solve(self) -> Floats:
        """The model's output for every hybrid of each pair, as `(pairs, 2^d, K)`."""
        count, width = self.X.shape
        low = min(self.d, batch_size(width).bit_length() - 1)
        offset = None if self.offset is None else np.repeat(self.offset, 2**low, axis=0)
        parts = []
        for high in range(2 ** (self.d - low)):
            rows = self._hybrids(low, high).reshape(-1, width)
            model = self.model
            found = model.evaluate(rows) if offset is None else model.evaluate_shifted(rows, offset)
            parts.append(found.reshape(count, 2**low, -1))
        return np.concatenate(parts, axis=1)

    def _hybrids(self, low: int, high: int) -> Floats:
        """All settings of the low bits. Each bit doubles the rows by one copy, which is fast."""
        hybrids = np.empty((len(self.X), 2**low, self.X.shape[1]))
        is_known = (self.bits >= low) & (high >> np.maximum(self.bits - low, 0) & 1 == 1)
        hybrids[:, 0] = np.where(is_known, self.X, self.background)
        for bit in range(low):
            upper = hybrids[:, 2**bit : 2 ** (bit + 1)]
            upper[...] = hybrids[:, : 2**bit]
            pair, column = np.nonzero(self.bits == bit)
            upper[pair, :, column] = self.X[pair, column, None]
        return hybrids
