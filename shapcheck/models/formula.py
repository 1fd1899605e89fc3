"""An oracle as a model. Its closed forms are the fast solver."""

from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.games import Game, Index, Interventional, Shapley
from shapcheck.models.model import Model, Work
from shapcheck.oracles import Oracle
from shapcheck.trees.shapley.assembly import Rows


@dataclass(frozen=True, eq=False)
class Formula(Model):
    oracle: Oracle

    @property
    def width(self) -> int:
        return self.oracle.n_features

    @property
    def used(self) -> set[int]:
        return set(self.oracle.used)

    @property
    def intercept(self) -> Floats:
        return np.array([self.oracle.intercept])

    @property
    def is_interacting(self) -> bool:
        return self.oracle.order > 1

    def evaluate(self, rows: Floats) -> Floats:
        return self.oracle.predict(rows)[:, None]

    def evaluate_with_size(self, rows: Floats) -> tuple[Floats, Floats]:
        sizes = (np.abs(term.predict(rows)) for term in self.oracle.terms)
        size = sum(sizes, np.full(len(rows), abs(self.oracle.intercept)))
        return self.evaluate(rows), size[:, None]

    def extent(self, X: Floats, game: Game) -> Floats:
        return self.oracle.scale(X, X if game.background is None else game.background)[:, None]

    def solve(self, X: Rows, game: Game, index: Index, work: Work) -> Attribution | None:
        if not (isinstance(game, Interventional) and game.is_plain and isinstance(index, Shapley)):
            return None
        assert game.background is not None
        found = self.oracle.explain(X[:], game.background[:], interactions=index.interactions)
        return found.indexed(..., None)
