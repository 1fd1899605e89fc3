"""Functions of one unit, in each form in which torch code has them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.codec import stored_as
from shapcheck.contract.errors import UsageError, unknown
from shapcheck.networks.code import Call
from shapcheck.networks.layer import Layer, Swap

Usage = Literal["module", "functional", "in place", "shared"]

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_erf = np.vectorize(math.erf, otypes=[np.float64])


def sigmoid(x: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


def _elu(x: Floats, alpha: float = 1.0) -> Floats:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


# By the names of torch's classes, with their default options.
ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "ReLU": lambda x: np.maximum(x, 0),
    "Tanh": np.tanh,
    "Sigmoid": sigmoid,
    "Softplus": lambda x: np.logaddexp(0, x),
    "ELU": _elu,
    "LeakyReLU": lambda x: np.maximum(x, 0.01 * x),
    "SELU": lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA),
    "GELU": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "SiLU": lambda x: x * sigmoid(x),
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "Hardtanh": lambda x: np.clip(x, -1, 1),
    "PReLU": lambda x: np.maximum(x, 0.25 * x),
}
_ONLY = {"functional": ("ReLU", "Tanh", "Sigmoid"), "in place": ("ReLU", "ELU", "LeakyReLU")}
SUSPECTS = {
    "functional": ("an activation that `forward` calls as a function", "a module"),
    "in place": ("an activation with inplace=True", "inplace=False"),
    "shared": ("an activation module that is used twice", "a new module for each use"),
}


@stored_as("Activation")
@dataclass(frozen=True, eq=False)
class Activation(Layer):
    name: str
    usage: Usage = "module"

    def __post_init__(self) -> None:
        if self.name not in ACTIVATIONS:
            raise unknown("activation", self.name, ACTIVATIONS)
        if self.name not in _ONLY.get(self.usage, ACTIVATIONS):
            raise UsageError(f"{self.name} has no form {self.usage!r}.")

    def apply(self, x: Floats) -> Floats:
        return ACTIVATIONS[self.name](x)

    def calls(self, before: list[Call], units: int) -> list[Call]:
        if self.usage == "functional":
            return [*before[:-1], Call("Functional", (before[-1], self.name.lower()))]
        options = {"inplace": True} if self.usage == "in place" else {}
        return [*before, Call(f"nn.{self.name}", (), options, is_shared=self.usage == "shared")]

    def with_units(self, keep: Sequence[int]) -> Layer:
        return self

    def swaps(self, units: int) -> Iterator[Swap]:
        if self.usage != "module":
            yield Swap(*SUSPECTS[self.usage], (replace(self, usage="module"),))
        other = "Tanh" if self.name == "ReLU" else "ReLU"
        yield Swap(f"nn.{self.name}", f"nn.{other}", (Activation(other),), is_unusual=False)


RELU = Activation("ReLU")
