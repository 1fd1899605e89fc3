"""Array types, and the cutting of an axis into parts."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def slices(total: int, size: int) -> list[slice]:
    """Cut `range(total)` into nearly equal parts of at most `size`, but at least one, each."""
    parts = -(-total // max(1, size))
    return [slice(total * i // parts, total * (i + 1) // parts) for i in range(parts)]


def in_float32(numbers: Floats) -> Floats:
    """The nearest numbers that float32 holds. One beyond its range is left as it is."""
    with np.errstate(over="ignore", under="ignore"):
        rounded = numbers.astype(np.float32).astype(np.float64)
    return np.where(np.isinf(rounded), numbers, rounded)


def needs_float64(numbers: Floats) -> Bools:
    """Which numbers float32 cannot hold."""
    with np.errstate(over="ignore", under="ignore"):
        return np.asarray((numbers.astype(np.float32) != numbers) & ~np.isnan(numbers))
