"""One step of a network, from `(n, units)` to `(n, other units)`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shapcheck.contract.arrays import Bools, Floats
from shapcheck.networks.code import Call


@dataclass(frozen=True, eq=False)
class Trace:
    """How the features have come together by some point in a network.

    Attributes:
        reads: `(units, features)`: the features on which each unit may depend.
        interacts: Whether a step that is not linear has read two features.
        is_curved: Whether a step was neither linear nor a product of different features.
    """

    reads: Bools
    interacts: bool = False
    is_curved: bool = False


@dataclass(frozen=True)
class Swap:
    """Plainer layers for the place of one, and the words for both.

    Attributes:
        is_unusual: False for a layer that nearly every network has, which is suspected last.
    """

    suspect: str
    instead: str
    layers: tuple["Layer", ...]
    is_unusual: bool = True


@dataclass(frozen=True, eq=False)
class Layer(ABC):
    """Its fields are stored in saved cases. `units` is always the width of its input."""

    is_linear: ClassVar[bool] = False

    @abstractmethod
    def apply(self, x: Floats) -> Floats: ...

    @abstractmethod
    def calls(self, before: list[Call], units: int) -> list[Call]:
        """The torch modules up to this layer, given those before it."""

    def slopes(self, units: int) -> Floats:
        """`(outputs, units)`: about how much each input moves each output, and 0 if it cannot."""
        return np.eye(units)

    def sized(self, x: Floats, size: Floats) -> tuple[Floats, Floats]:
        """The output, and the size on which its rounding depends. Errors add in squares."""
        y = self.apply(x)
        carried = np.sqrt(np.square(size) @ np.square(self.slopes(x.shape[1])).T)
        return y, np.maximum(carried, np.abs(y))

    def traced(self, trace: Trace) -> Trace:
        reads = (self.slopes(len(trace.reads)) != 0) @ trace.reads
        if self.is_linear:
            return Trace(reads, trace.interacts, trace.is_curved)
        return Trace(reads, trace.interacts or bool((reads.sum(axis=1) > 1).any()), True)

    def with_units(self, keep: Sequence[int]) -> "Layer | None":
        """The layer for only these units, if it treats each unit by itself."""
        return None

    def swaps(self, units: int) -> Iterator[Swap]:
        """What can take its place, to see whether it is at fault.

        A layer that is not linear gives way to another such layer, since many wrong methods are
        right on a linear network.
        """
        return iter(())
