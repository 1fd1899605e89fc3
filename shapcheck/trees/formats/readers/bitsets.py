"""Sets of categories, as LightGBM and scikit-learn store them."""

from typing import Any

import numpy as np

from shapcheck.contract.arrays import Ints


def bits(words: Any) -> Ints:
    """The members of a set that is stored as 32-bit words, lowest bit first."""
    octets = np.ascontiguousarray(words, dtype="<u4").view(np.uint8)
    return np.flatnonzero(np.unpackbits(octets, bitorder="little"))
