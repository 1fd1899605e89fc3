"""The sets of rows that an audit judges, and samples of them."""

import numpy as np

from shapcheck.contract.arrays import Ints
from shapcheck.engine.causes import Setting

USER_ROWS = Setting("your rows", hazard="your rows")
# Enough of the user's rows to learn from.
SAMPLE = 500


def is_hazard(setting: Setting) -> bool:
    """Whether its rows were generated with a hazard."""
    return setting is not USER_ROWS and setting.hazard is not None


def spread(count: int, most: int) -> Ints:
    """At most this many of `range(count)`, in order. A stride could fall in step with the data."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])
