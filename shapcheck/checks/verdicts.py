"""What a check can find."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from shapcheck.contract.arrays import Floats

Kind = Literal["wrong", "malformed", "changed", "raised", "crashed", "hung", "memory"]

PREDICTIONS = ("row",)
VALUES = ("row", "feature")
MATRICES = ("row", "feature", "feature")


class NotApplicable(Exception):
    """The check has nothing to say about this case. The message is the reason."""


@dataclass(frozen=True, eq=False)
class Mismatch:
    """Two arrays, and the entry at which they are furthest apart for its bound.

    Attributes:
        axes: What each axis counts: "row", "feature" or "output".
    """

    expected: Floats
    actual: Floats
    axes: tuple[str, ...]
    where: tuple[int, ...]
    bound: float

    @property
    def error(self) -> float:
        return abs(float(self.actual[self.where]) - float(self.expected[self.where]))


@dataclass(frozen=True, eq=False)
class Fault:
    """`message` is one sentence. `detail` is text to show as it is, such as a traceback."""

    kind: Kind
    message: str
    detail: str = ""
    mismatch: Mismatch | None = None

    @property
    def is_fatal(self) -> bool:
        """Whether it cost the worker process."""
        return self.kind in ("crashed", "hung", "memory")


class Faulted(Exception):
    """A call that a check made went wrong, which fails that check."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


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
