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
        """The model's output for every hybrid of each pair, as `(pairs, K, 2^d)`."""
        model, (count, width) = self.model, self.X.shape
        low = min(self.d, batch_size(width).bit_length() - 1)
        offset = None if self.offset is None else np.tile(self.offset, (2**low, 1))
        outputs = np.empty((count, model.n_outputs, 2 ** (self.d - low), 2**low))
        for high in range(outputs.shape[2]):
            rows = self._hybrids(low, high).reshape(-1, width)
            found = model.consume(rows) if offset is None else model.evaluate_shifted(rows, offset)
            outputs[:, :, high] = np.moveaxis(found.reshape(2**low, count, -1), 0, -1)
        return outputs.reshape(count, model.n_outputs, -1)

    def _hybrids(self, low: int, high: int) -> Floats:
        """All settings of the low bits, as `(2^low, pairs, width)`.

        Each bit doubles the rows in one pass: b XOR (x XOR b) is x, to the last binary digit.
        """
        X, background = (
            each.astype(np.float64).view(np.int64) for each in (self.X, self.background)
        )
        hybrids = np.empty((2**low, *X.shape), dtype=np.int64)
        is_known = (self.bits >= low) & (high >> np.maximum(self.bits - low, 0) & 1 == 1)
        hybrids[0] = np.where(is_known, X, background)
        for bit in range(low):
            change = np.where(self.bits == bit, X ^ background, 0)
            np.bitwise_xor(hybrids[: 2**bit], change, out=hybrids[2**bit : 2 ** (bit + 1)])
        return hybrids.view(np.float64)
