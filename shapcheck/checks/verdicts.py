"""What a check can find."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapcheck.contract.arrays import Bools, Floats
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
        passing: The finer bound of a pass, if there is one. Between the two there is no verdict.
    """

    message: str
    expected: Floats
    actual: Floats
    bound: Floats
    axes: tuple[str, ...]
    passing: Floats | None = None

    @cached_property
    def error(self) -> Floats:
        """That of a NaN is infinite."""
        with np.errstate(all="ignore"):
            error = np.abs(self.actual - self.expected)
        return np.where(np.isnan(error), np.inf, error)

    @property
    def wrong(self) -> Bools:
        return np.asarray((self.error > self.bound) | (self.error == np.inf))

    @property
    def doubtful(self) -> Bools:
        """The entries that do not pass, though rounding could explain their error."""
        passing = self.bound if self.passing is None else self.passing
        return np.asarray((self.error > passing) & ~self.wrong)

    def without(self, ignored: Bools) -> "Comparison":
        """The comparison of the other entries alone."""
        passing = None if self.passing is None else np.where(ignored, np.inf, self.passing)
        return replace(self, bound=np.where(ignored, np.inf, self.bound), passing=passing)

    def fault(self) -> Fault | None:
        if not (wrong := self.wrong).any():
            return None
        with np.errstate(all="ignore"):
            excess = np.where(wrong, np.nan_to_num(self.error / self.bound, nan=np.inf), 0)
        where = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
        axes = (*self.axes, "output")[: len(where)]
        mismatch = Mismatch(self.expected, self.actual, axes, where, float(self.bound[where]))
        return Fault("wrong", self.message, mismatch=mismatch)


Verdict = Comparison | Fault | None


@dataclass(frozen=True)
class Judgement:
    """What came of one check on one trial.

    Attributes:
        resolution: For a sampler, the bias that a pass would have seen, as a share of the scale.
        comparison: The numbers behind it, if it rests on one comparison.
    """

    fault: Fault | None = None
    resolution: float | None = None
    comparison: Comparison | None = None

    @property
    def is_doubtful(self) -> bool:
        """Whether it is neither a failure nor a pass."""
        compared = self.comparison
        return self.fault is None and compared is not None and bool(compared.doubtful.any())
