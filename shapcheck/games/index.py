"""An index: the rule that shares a game out among its players."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.games.table import interaction_matrix, shapley_values


@dataclass(frozen=True)
class Form:
    """What is known of the way in which a model's features combine.

    Attributes:
        is_additive: No two features interact.
        is_multilinear: Features interact only through products of their plain values.
        used: The number of players that the model may read.
    """

    is_additive: bool
    is_multilinear: bool
    used: int


@dataclass(frozen=True)
class Index(ABC):
    """With `interactions`, the matrix of pairs is wanted too.

    Attributes:
        title: What its values are called in a sentence.
        waived: The names of the checks that do not hold for it.
        order: The size of the largest sets of players that have a term.
        least_steps: If it is an integral along a path: the fewest steps that are accepted.
    """

    title: ClassVar[str]
    waived: ClassVar[frozenset[str]] = frozenset()
    least_steps: ClassVar[int | None] = None

    interactions: bool = False
    order: int = 1

    def is_known_for(self, form: Form) -> bool:
        """Whether `of_table` gives what a right explainer returns for such a model."""
        return True

    @abstractmethod
    def of_table(self, table: Floats) -> Attribution:
        """From v(S) as `(n, K, 2^P)`. Each array of the result ends in an axis of outputs."""


@dataclass(frozen=True)
class Shapley(Index):
    """φ_i = Σ_{T∋i} m(T) / |T|, with the Möbius coefficients m."""

    title = "Shapley values"

    def of_table(self, table: Floats) -> Attribution:
        matrix = np.moveaxis(interaction_matrix(table), 1, -1) if self.interactions else None
        return Attribution(np.moveaxis(shapley_values(table), 1, -1), table[..., 0], matrix)


SHAPLEY = Shapley()
