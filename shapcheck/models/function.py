"""Any function of rows as a model. Its coalitions are enumerated."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shapcheck.contract.arrays import Floats
from shapcheck.games import Game
from shapcheck.models.model import Model


@dataclass(frozen=True, eq=False)
class Function(Model):
    """`function` maps encoded rows to `(n,)` or `(n, K)`."""

    function: Callable[[Floats], ArrayLike]
    n_columns: int
    outputs: int = 1

    @property
    def width(self) -> int:
        return self.n_columns

    @property
    def n_outputs(self) -> int:
        return self.outputs

    def evaluate(self, rows: Floats) -> Floats:
        return np.asarray(self.function(rows), dtype=np.float64).reshape(len(rows), -1)

    def extent(self, X: Floats, game: Game) -> Floats:
        others = self.evaluate(X if game.background is None else game.background)
        largest: Floats = np.abs(game.table(self, X)).max(axis=-1)
        return np.asarray(np.maximum(largest, np.abs(others).max(axis=0)))
