"""The ways in which an explainer's call can be wrong."""

from dataclasses import dataclass
from typing import Literal

from shapcheck.contract.arrays import Floats
from shapcheck.contract.codec import stored_as

Kind = Literal["wrong", "malformed", "changed", "raised", "crashed", "hung", "memory"]


@stored_as("Mismatch")
@dataclass(frozen=True, eq=False)
class Mismatch:
    """Two arrays that should be equal, and the entry that exceeds its error bound the most.

    Attributes:
        expected, actual: The true numbers, and the explainer's.
        axes: What each axis counts: "row", "feature" or "output".
        where: The index of that entry.
        bound: The error that is allowed in that entry.
    """

    expected: Floats
    actual: Floats
    axes: tuple[str, ...]
    where: tuple[int, ...]
    bound: float

    @property
    def error(self) -> float:
        return abs(float(self.actual[self.where]) - float(self.expected[self.where]))


@stored_as("Fault")
@dataclass(frozen=True, eq=False)
class Fault:
    """What went wrong in one call of an explainer.

    `message` and `detail` are for people. Code reads only the other fields.

    Attributes:
        kind: Whether the output is wrong or malformed, or the call changed its inputs, raised,
            crashed, hung or ran out of memory.
        message: One sentence that says what went wrong.
        detail: Text to show as it is, such as a traceback.
        mismatch: The numbers that differ.
        name: Which fault of its kind it is, such as an exception's class or a signal's name.
        place: The file and line that raised an exception.
        inputs: The arguments that the call changed, or that differed between two calls.
        limit: The seconds or megabytes that the call exceeded.
        budget: For a sampler, the budget at which its mean is wrong.
        variation: Which of a check's follow-up calls went wrong.
    """

    kind: Kind
    message: str
    detail: str = ""
    mismatch: Mismatch | None = None
    name: str = ""
    place: str = ""
    inputs: tuple[str, ...] = ()
    limit: float | None = None
    budget: int | None = None
    variation: str = ""

    @property
    def key(self) -> str:
        """Equal for two calls that fail in the same way."""
        return f"{self.kind} {self.name}".strip()

    @property
    def is_fatal(self) -> bool:
        """Whether the worker process ended."""
        return self.kind in ("crashed", "hung", "memory")


class Faulted(Exception):
    """A call that a check made went wrong, which fails that check."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault
