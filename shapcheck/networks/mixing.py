"""Layers that combine several units, and have no weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.codec import stored_as
from shapcheck.contract.errors import UsageError
from shapcheck.networks.activations import RELU
from shapcheck.networks.code import Call
from shapcheck.networks.layer import Layer, Swap, Trace
from shapcheck.networks.linear import EPSILON, Dense, as_dense


@stored_as("Products")
@dataclass(frozen=True, eq=False)
class Products(Layer):
    """The first half of the units, times the second half."""

    def apply(self, x: Floats) -> Floats:
        first, second = np.split(x, 2, axis=1)
        return first * second

    def slopes(self, units: int) -> Floats:
        return np.tile(np.eye(units // 2), 2)

    def sized(self, x: Floats, size: Floats) -> tuple[Floats, Floats]:
        return self.apply(x), self.apply(size)

    def traced(self, trace: Trace) -> Trace:
        first, second = np.split(trace.reads, 2)
        interacts = super().traced(trace).interacts
        return Trace(first | second, interacts, trace.is_curved or bool((first & second).any()))

    def calls(self, before: list[Call], units: int) -> list[Call]:
        return [*before[:-1], Call("Products", (before[-1],))]

    def swaps(self, units: int) -> Iterator[Swap]:
        yield rectified("a product of two tensors", self.slopes(units))


@stored_as("Pool")
@dataclass(frozen=True, eq=False)
class Pool(Layer):
    """The units are one channel. Windows overlap if the stride is less than the size."""

    name: Literal["MaxPool1d", "AvgPool1d"]
    size: int
    stride: int

    def __post_init__(self) -> None:
        if min(self.size, self.stride) < 1:
            raise UsageError("A pool's size and stride must be positive.")

    def apply(self, x: Floats) -> Floats:
        windows = np.lib.stride_tricks.sliding_window_view(x, self.size, axis=1)[:, :: self.stride]
        return np.asarray(windows.max(axis=2) if self.name == "MaxPool1d" else windows.mean(axis=2))

    def slopes(self, units: int) -> Floats:
        return self.apply(np.eye(units)).T

    def calls(self, before: list[Call], units: int) -> list[Call]:
        layer = Call(f"nn.{self.name}", (self.size,), {"stride": self.stride})
        return [*before, Call("AsSignal", (layer,))]

    def swaps(self, units: int) -> Iterator[Swap]:
        name = f"nn.{self.name}"
        if self.name == "AvgPool1d":
            yield as_dense(self, name, units)
        else:
            words = f"{name} with windows that overlap" if self.stride < self.size else name
            yield rectified(words, self.slopes(units))


@stored_as("Normalised")
@dataclass(frozen=True, eq=False)
class Normalised(Layer):
    """Each row is normalised by its own units."""

    name: Literal["Softmax", "LayerNorm"]

    def apply(self, x: Floats) -> Floats:
        if self.name == "Softmax":
            return np.asarray(np.exp(x - np.logaddexp.reduce(x, axis=1, keepdims=True)))
        return np.asarray((x - x.mean(axis=1, keepdims=True)) / self._spread(x))

    def slopes(self, units: int) -> Floats:
        return np.full((units, units), units**-0.5)

    def sized(self, x: Floats, size: Floats) -> tuple[Floats, Floats]:
        return super().sized(x, size if self.name == "Softmax" else size / self._spread(x))

    def calls(self, before: list[Call], units: int) -> list[Call]:
        return [*before, Call(f"nn.{self.name}", (1 if self.name == "Softmax" else units,))]

    def swaps(self, units: int) -> Iterator[Swap]:
        yield Swap(f"nn.{self.name}", "nn.ReLU", (RELU,))

    def _spread(self, x: Floats) -> Floats:
        return np.asarray(np.sqrt(x.var(axis=1, keepdims=True) + EPSILON))


def rectified(suspect: str, weight: Floats) -> Swap:
    """The plainest layers of the same widths that are not linear."""
    return Swap(suspect, "nn.Linear and nn.ReLU", (Dense(weight, np.zeros(len(weight))), RELU))
