"""Layers that follow each other, and the edits that make such a network plainer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.codec import stored_as
from shapcheck.networks.code import Call
from shapcheck.networks.layer import Layer, Swap, Trace
from shapcheck.networks.linear import Dense


@dataclass(frozen=True, eq=False)
class Chain(Layer):
    layers: tuple[Layer, ...]

    def apply(self, x: Floats) -> Floats:
        return reduce(lambda y, layer: layer.apply(y), self.layers, x)

    def sized(self, x: Floats, size: Floats) -> tuple[Floats, Floats]:
        return reduce(lambda pair, layer: layer.sized(*pair), self.layers, (x, size))

    def traced(self, trace: Trace) -> Trace:
        return reduce(lambda seen, layer: layer.traced(seen), self.layers, trace)

    def calls(self, before: list[Call], units: int) -> list[Call]:
        for layer, width in zip(self.layers, self.widths(units), strict=False):
            before = layer.calls(before, width)
        return before

    def widths(self, units: int) -> list[int]:
        """Before each layer, and after the last."""
        rows = [np.zeros((1, units))]
        for layer in self.layers:
            rows.append(layer.apply(rows[-1]))
        return [row.shape[1] for row in rows]

    def swaps(self, units: int) -> Iterator[Swap]:
        """For each suspect, all the layers, with every layer of that kind replaced."""
        offers = [
            {swap.suspect: swap for swap in layer.swaps(width)}
            for layer, width in zip(self.layers, self.widths(units), strict=False)
        ]
        for suspect, swap in {name: s for each in offers for name, s in each.items()}.items():
            pairs = zip(self.layers, offers, strict=True)
            parts = (own[suspect].layers if suspect in own else (layer,) for layer, own in pairs)
            yield replace(swap, layers=tuple(layer for part in parts for layer in part))

    def shorter(self, units: int) -> Iterator[tuple[Layer, ...]]:
        """The layers without a run of them that keeps the width, or with two matrices as one."""
        layers, widths = self.layers, self.widths(units)
        for length in (2, 1):
            for at in range(len(layers) - length, 0, -1):
                if widths[at] == widths[at + length]:
                    yield layers[:at] + layers[at + length :]
        for at, (one, other) in enumerate(pairwise(layers)):
            if isinstance(one, Dense) and isinstance(other, Dense):
                both = Dense(other.weight @ one.weight, other.apply(one.bias))
                yield *layers[:at], both, *layers[at + 2 :]

    def narrower(self, start: int, keep: Sequence[int]) -> tuple[Layer, ...] | None:
        """With only these outputs of the `Dense` at `start`, if the layers after it allow that."""
        first = self.layers[start]
        assert isinstance(first, Dense)
        kept: list[Layer] = [*self.layers[:start], first.with_outputs(keep)]
        for layer in self.layers[start + 1 :]:
            if isinstance(layer, Dense):
                return *kept, layer.with_inputs(keep), *self.layers[len(kept) + 1 :]
            if (narrow := layer.with_units(keep)) is None:
                return None
            kept.append(narrow)
        return tuple(kept)


@stored_as("Residual")
@dataclass(frozen=True, eq=False)
class Residual(Layer):
    """x + branch(x). The branch starts with a `Dense`, and keeps the width."""

    branch: tuple[Layer, ...]

    def apply(self, x: Floats) -> Floats:
        return x + Chain(self.branch).apply(x)

    def sized(self, x: Floats, size: Floats) -> tuple[Floats, Floats]:
        y, other = Chain(self.branch).sized(x, size)
        return x + y, np.hypot(size, other)

    def traced(self, trace: Trace) -> Trace:
        found = Chain(self.branch).traced(trace)
        return replace(found, reads=found.reads | trace.reads)

    def calls(self, before: list[Call], units: int) -> list[Call]:
        return [*before, Call("Residual", tuple(Chain(self.branch).calls([], units)))]

    def swaps(self, units: int) -> Iterator[Swap]:
        yield Swap("a residual connection", "its branch alone", self.branch)
        for swap in Chain(self.branch).swaps(units):
            yield replace(swap, layers=(Residual(swap.layers),))
