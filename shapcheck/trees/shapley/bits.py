"""Which tests each row misses: as packed bits, as flags and as patterns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapcheck.contract.arrays import Floats, slices

Bits = NDArray[np.uint8]
Codes = NDArray[np.integer[Any]]


@dataclass(frozen=True, eq=False)
class Misses:
    """`(leaves, slots, bytes)`, with a set bit where a row fails the tests of a leaf's slot."""

    packed: Bits
    rows: int

    @property
    def slots(self) -> int:
        return int(self.packed.shape[1])

    def flags(self) -> Bits:
        """`(leaves, slots, rows)` of 0 and 1."""
        return np.unpackbits(self.packed, axis=-1, count=self.rows)

    def patterns(self) -> Codes:
        """`(leaves, rows)`, with bit j set where slot j is missed. For at most 64 slots."""
        kind = np.min_scalar_type(2**self.slots - 1)
        codes = np.zeros((len(self.packed), self.rows), dtype=kind)
        for slot in reversed(range(self.slots)):
            codes += codes
            codes += np.unpackbits(self.packed[:, slot], axis=-1, count=self.rows)
        return codes


def unpacked(bits: Bits, rows: slice) -> Bits:
    """The flags of some rows. The first of them must open a byte."""
    # Many short lines unpack slowly, and one long line does not.
    some = bits[..., rows.start // 8 : (rows.stop + 7) // 8]
    flags = np.unpackbits(some.ravel()).reshape(*some.shape[:-1], 8 * some.shape[-1])
    return np.ascontiguousarray(flags[..., : rows.stop - rows.start])


def byte_slices(total: int, size: int) -> list[slice]:
    """As `slices`, with each part starting at a whole byte."""
    parts = slices((total + 7) // 8, size // 8)
    return [slice(8 * part.start, min(total, 8 * part.stop)) for part in parts]


def tally(codes: Codes, kinds: int, weights: Floats) -> Floats:
    """`(leaves, kinds)`: the weight of the rows that have each code below `kinds`."""
    leaves = len(codes)
    flat = codes + kinds * np.arange(leaves)[:, None]
    sums = np.bincount(flat.ravel(), np.tile(weights, leaves), minlength=leaves * kinds)
    return np.asarray(sums, dtype=np.float64).reshape(leaves, kinds)
