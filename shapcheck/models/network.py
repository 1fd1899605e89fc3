"""A network that is known layer by layer. NumPy computes its truth in float64."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.games import Game, Index, Interventional, Shapley
from shapcheck.models.model import Model, Work
from shapcheck.networks import Chain, Trace
from shapcheck.trees.shapley.assembly import Rows


@dataclass(frozen=True, eq=False)
class Layered(Model):
    chain: Chain
    n_columns: int

    @property
    def width(self) -> int:
        return self.n_columns

    @property
    def n_outputs(self) -> int:
        return len(self._trace.reads)

    @property
    def used(self) -> set[int]:
        return set(np.flatnonzero(self._trace.reads.any(axis=0)).tolist())

    @property
    def is_interacting(self) -> bool:
        return self._trace.interacts

    @property
    def is_multilinear(self) -> bool:
        return not self._trace.is_curved

    def evaluate(self, rows: Floats) -> Floats:
        return self.chain.apply(rows)

    def evaluate_with_size(self, rows: Floats) -> tuple[Floats, Floats]:
        return self.chain.sized(rows, np.abs(rows))

    def extent(self, X: Floats, game: Game) -> Floats:
        others = self.evaluate_with_size(X if game.background is None else game.background)[1]
        return np.asarray(np.maximum(self.evaluate_with_size(X)[1], others.max(axis=0)))

    def solve(self, X: Rows, game: Game, index: Index, work: Work) -> Attribution | None:
        """In an additive network, φ_i = v(i) − v(∅), at any width."""
        is_plain = isinstance(game, Interventional) and game.is_plain
        if self.is_interacting or not (is_plain and isinstance(index, Shapley)):
            return None
        assert game.background is not None
        alone = np.eye(self.width + 1, self.width, k=-1, dtype=np.bool_)
        table = np.moveaxis(Interventional(game.background[:]).values(self, X[:], alone), 1, -1)
        values = table[:, 1:] - table[:, :1]
        matrix = values[:, None] * np.eye(self.width)[..., None] if index.interactions else None
        return Attribution(values, table[:, 0], matrix)

    @cached_property
    def _trace(self) -> Trace:
        return self.chain.traced(Trace(np.eye(self.width, dtype=np.bool_)))
