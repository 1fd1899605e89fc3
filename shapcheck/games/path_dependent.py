"""The path-dependent game of a tree model."""

from dataclasses import dataclass

from shapcheck.contract.arrays import Bools, Floats
from shapcheck.contract.codec import stored_as
from shapcheck.games.game import Game, Playable


@stored_as("PathDependent")
@dataclass(frozen=True, eq=False)
class PathDependent(Game):
    """A split on a feature in S follows the row. Any other averages its children by cover."""

    name = "path_dependent"

    def values(self, model: Playable, X: Floats, known: Bools) -> Floats:
        return model.mean_by_covers(X, known)
