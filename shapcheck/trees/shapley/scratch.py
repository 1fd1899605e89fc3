"""Working memory that each thread keeps between calls."""

import math
import threading

import numpy as np

from shapcheck.contract.arrays import Floats

_MOST_KEPT = 2**23


class _Scratch(threading.local):
    """Arrays that serve one step after another. Fresh ones would cost page faults."""

    def __init__(self) -> None:
        self._arrays: dict[object, Floats] = {}

    def take(self, name: object, *shape: int) -> Floats:
        size = math.prod(shape)
        if size > _MOST_KEPT:
            return np.empty(shape)
        if len(self._arrays.get(name, ())) <= size:
            self._arrays[name] = np.empty(size + size // 4 + 1)
        return self._arrays[name][:size].reshape(shape)


SCRATCH = _Scratch()
