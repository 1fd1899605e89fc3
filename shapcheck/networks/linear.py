"""Layers that are linear in evaluation mode."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.codec import stored_as
from shapcheck.networks.code import Call
from shapcheck.networks.layer import Layer, Swap

# What torch's normalisations add to a variance.
EPSILON = 1e-5


@stored_as("Dense")
@dataclass(frozen=True, eq=False)
class Dense(Layer):
    """`weight` is `(outputs, units)`."""

    is_linear = True

    weight: Floats
    bias: Floats

    def apply(self, x: Floats) -> Floats:
        outputs: Floats = x @ self.weight.T + self.bias
        return outputs

    def slopes(self, units: int) -> Floats:
        return self.weight

    def calls(self, before: list[Call], units: int) -> list[Call]:
        layer = Call("nn.Linear", (units, len(self.weight)))
        return [*before, Call("filled", (layer,), {"weight": self.weight, "bias": self.bias})]

    def with_inputs(self, keep: Sequence[int]) -> "Dense":
        return Dense(self.weight[:, list(keep)], self.bias)

    def with_outputs(self, keep: Sequence[int]) -> "Dense":
        return Dense(self.weight[list(keep)], self.bias[list(keep)])


@stored_as("BatchNorm")
@dataclass(frozen=True, eq=False)
class BatchNorm(Layer):
    """It uses its stored statistics, and never those of the batch."""

    is_linear = True

    mean: Floats
    variance: Floats
    weight: Floats

    def apply(self, x: Floats) -> Floats:
        return np.asarray((x - self.mean) * self._factors)

    def slopes(self, units: int) -> Floats:
        return np.diag(self._factors)

    def calls(self, before: list[Call], units: int) -> list[Call]:
        numbers = {"running_mean": self.mean, "running_var": self.variance, "weight": self.weight}
        return [*before, Call("filled", (Call("nn.BatchNorm1d", (units,)),), numbers)]

    def with_units(self, keep: Sequence[int]) -> Layer:
        return BatchNorm(*(each[list(keep)] for each in (self.mean, self.variance, self.weight)))

    def swaps(self, units: int) -> Iterator[Swap]:
        yield as_dense(self, "nn.BatchNorm1d", units)

    @property
    def _factors(self) -> Floats:
        return np.asarray(self.weight / np.sqrt(self.variance + EPSILON))


@stored_as("Dropout")
@dataclass(frozen=True, eq=False)
class Dropout(Layer):
    """It does nothing, unless an explainer puts the network in training mode."""

    is_linear = True

    def apply(self, x: Floats) -> Floats:
        return x

    def calls(self, before: list[Call], units: int) -> list[Call]:
        return [*before, Call("nn.Dropout")]

    def with_units(self, keep: Sequence[int]) -> Layer:
        return self

    def swaps(self, units: int) -> Iterator[Swap]:
        yield Swap("nn.Dropout", "no layer", ())


@stored_as("Convolution")
@dataclass(frozen=True, eq=False)
class Convolution(Layer):
    """The units are one channel. `kernels` is `(channels, size)`, and channels come out in turn."""

    is_linear = True

    kernels: Floats

    def apply(self, x: Floats) -> Floats:
        windows = np.lib.stride_tricks.sliding_window_view(x, self.kernels.shape[1], axis=1)
        return np.asarray(np.einsum("nwk,ck->ncw", windows, self.kernels).reshape(len(x), -1))

    def slopes(self, units: int) -> Floats:
        return self.apply(np.eye(units)).T

    def calls(self, before: list[Call], units: int) -> list[Call]:
        layer = Call("nn.Conv1d", (1, *self.kernels.shape), {"bias": False})
        return [*before, Call("AsSignal", (Call("filled", (layer,), {"weight": self.kernels}),))]

    def swaps(self, units: int) -> Iterator[Swap]:
        yield as_dense(self, "nn.Conv1d", units)


def as_dense(layer: Layer, name: str, units: int) -> Swap:
    """For a linear layer: the same function as a matrix."""
    same = Dense(layer.slopes(units), layer.apply(np.zeros((1, units)))[0])
    return Swap(name, "an equal nn.Linear", (same,))
