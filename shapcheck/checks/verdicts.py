"""What a check can find."""

from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.faults import Fault, Mismatch

PREDICTIONS = ("row",)
VALUES = ("row", "feature")
MATRICES = ("row", "feature", "feature")


class NotApplicable(Exception):
    """The check has nothing to say about this case. The message is the reason."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """`actual` must lie within `bound` of `expected`. A sampler must do so on average.

    Attributes:
        message: What is wrong if they differ.
        axes: The leading axes. One more axis counts outputs.
    """

    message: str
    expected: Floats
    actual: Floats
    bound: Floats
    axes: tuple[str, ...]

    def fault(self) -> Fault | None:
        with np.errstate(all="ignore"):
            error = np.abs(self.actual - self.expected)
            wrong = ~(error <= self.bound)
            excess = np.where(wrong, np.nan_to_num(error / self.bound, nan=np.inf), 0)
        if not wrong.any():
            return None
        where = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
        axes = (*self.axes, "output")[: len(where)]
        mismatch = Mismatch(self.expected, self.actual, axes, where, float(self.bound[where]))
        return Fault("wrong", self.message, mismatch=mismatch)


Verdict = Comparison | Fault | None
