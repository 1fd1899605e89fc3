"""An index: the rule that shares a game out among its players."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.games.table import interaction_matrix, shapley_values


@dataclass(frozen=True)
class Index(ABC):
    """With `interactions`, the matrix of pairs is wanted too."""

    interactions: bool = False

    @abstractmethod
    def of_table(self, table: Floats) -> Attribution:
        """From v(S) as `(n, K, 2^P)`. Each array of the result ends in an axis of outputs."""


@dataclass(frozen=True)
class Shapley(Index):
    """φ_i = Σ_{T∋i} m(T) / |T|, with the Möbius coefficients m."""

    def of_table(self, table: Floats) -> Attribution:
        matrix = np.moveaxis(interaction_matrix(table), 1, -1) if self.interactions else None
        return Attribution(np.moveaxis(shapley_values(table), 1, -1), table[..., 0], matrix)


SHAPLEY = Shapley()
