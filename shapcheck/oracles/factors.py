"""Functions of one feature, from which the analytic models are built."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapcheck.contract.arrays import Bools, Floats
from shapcheck.contract.codec import stored_as
from shapcheck.contract.errors import unknown
from shapcheck.contract.words import number

COMPARISONS: dict[str, Callable[[Floats, float], Bools]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}


def check_direction(direction: str) -> None:
    if direction not in COMPARISONS:
        raise unknown("direction", direction, COMPARISONS)


@stored_as("Step")
@dataclass(frozen=True)
class Step:
    """1 where the inequality holds, else 0. It does not hold for NaN."""

    feature: int
    direction: str
    threshold: float

    def __post_init__(self) -> None:
        check_direction(self.direction)

    def __call__(self, x: Floats) -> NDArray[Any]:
        return COMPARISONS[self.direction](x, self.threshold)

    def text(self, name: str) -> str:
        return f"({name} {self.direction} {number(self.threshold)})"


@stored_as("Power")
@dataclass(frozen=True)
class Power:
    """((x − shift) / unit) ^ exponent."""

    feature: int
    exponent: int = 1
    shift: float = 0.0
    unit: float = 1.0

    def __call__(self, x: Floats) -> NDArray[Any]:
        if self.shift or self.unit != 1:
            x = (x - self.shift) / self.unit
        return x if self.exponent == 1 else x**self.exponent

    def text(self, name: str) -> str:
        if self.shift:
            name = f"({name} - {number(self.shift)})"
        if self.unit != 1:
            name = f"({name} / {number(self.unit)})"
        return name if self.exponent == 1 else f"{name} ** {number(self.exponent)}"


@stored_as("Missing")
@dataclass(frozen=True)
class Missing:
    """1 where the value is NaN, else 0."""

    feature: int

    def __call__(self, x: Floats) -> NDArray[Any]:
        return np.isnan(x)

    def text(self, name: str) -> str:
        return f"np.isnan({name})"


Factor = Step | Power | Missing
