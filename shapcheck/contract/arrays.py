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
