"""Draws the layers of networks.

Weights have two decimals and are near 1 in size, so that units seldom saturate or cancel.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from shapcheck.cases import Network
from shapcheck.contract.arrays import Bools, Floats
from shapcheck.networks import Activation, Dense, Layer

# Each used feature has this many units in each hidden layer of an additive network.
_BLOCK = 2


@dataclass(frozen=True)
class Builder:
    """Makes networks of `width` inputs, of which only `used` have any weight."""

    random: Random
    width: int
    used: Sequence[int]

    @property
    def units(self) -> int:
        return _BLOCK * len(self.used)

    def numbers(self, *shape: int, low: float = 0.5, high: float = 1.2) -> Floats:
        """Of either sign."""
        count = range(int(np.prod(shape)))
        drawn = [self.random.choice((-1, 1)) * self.random.uniform(low, high) for _ in count]
        return np.round(drawn, 2).reshape(shape)

    def dense(self, outputs: int, units: int, wired: Bools | bool = True) -> Dense:
        bias = self.numbers(outputs, low=0.05, high=0.4)
        return Dense(np.where(wired, self.numbers(outputs, units), 0.0), bias)

    def mixed(self, outputs: int) -> Dense:
        """A first layer in which each unit reads every used feature."""
        layer = self.dense(outputs, self.width, np.isin(np.arange(self.width), self.used))
        return Dense(np.round(layer.weight / np.sqrt(len(self.used)), 2), layer.bias)

    def apart(self) -> Dense:
        """A first layer with one block of units for each feature, which rise and fall with it."""
        wired = np.repeat(self.used, _BLOCK)[:, None] == np.arange(self.width)
        layer, signs = self.dense(self.units, self.width, wired), np.resize([1, -1], self.units)
        return Dense(signs[:, None] * np.abs(layer.weight) + 0.0, layer.bias)

    def blocks(self) -> Dense:
        """A hidden layer that keeps the blocks apart. Each unit is positive for some rows."""
        block = np.arange(self.units) // _BLOCK
        layer = self.dense(self.units, self.units, block[:, None] == block)
        return Dense(np.where(np.eye(self.units), np.abs(layer.weight), layer.weight), layer.bias)

    def additive(
        self, step: Callable[[], Sequence[Layer]], depth: int, outputs: int = 1
    ) -> Network:
        """Σ_j g_j(x_j), with the layers of `step` after each of `depth` hidden layers."""
        layers = [self.apart(), *step()]
        for _ in range(depth - 1):
            layers += [self.blocks(), *step()]
        return Network((*layers, self.dense(outputs, self.units)))

    def ordinary(self) -> Network:
        activation = Activation(self.random.choice(("ReLU", "Tanh")))
        return self.additive(lambda: [activation], self.random.randint(1, 2))
