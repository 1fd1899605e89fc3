"""Games and indices, and their mathematics on arrays."""

from typing import Any

from shapcheck.games.approximations import AumannShapley, DeepLift, Owen
from shapcheck.games.game import Game
from shapcheck.games.index import SHAPLEY, Form, Index, Shapley
from shapcheck.games.interventional import Interventional, interventional_table
from shapcheck.games.path_dependent import PathDependent
from shapcheck.games.product import product_interactions, product_values
from shapcheck.games.table import (
    coalitions,
    interaction_matrix,
    main_effects,
    mobius,
    shapley_values,
    with_main_effects,
)

__all__ = [
    "INDICES",
    "SHAPLEY",
    "Form",
    "Game",
    "Index",
    "Interventional",
    "PathDependent",
    "Shapley",
    "coalitions",
    "game_of",
    "interaction_matrix",
    "interventional_table",
    "main_effects",
    "mobius",
    "product_interactions",
    "product_values",
    "shapley_values",
    "with_main_effects",
]

# By the names that an explainer can declare.
INDICES: dict[str, Index] = {
    "shapley": SHAPLEY,
    "owen": Owen(),
    "deeplift": DeepLift(),
    "aumann_shapley": AumannShapley(),
}


def game_of(background: Any) -> Game:
    """The game that a user means by passing this background, or none."""
    return PathDependent() if background is None else Interventional(background)
