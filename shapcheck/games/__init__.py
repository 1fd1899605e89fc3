"""Games and indices, and their mathematics on arrays."""

from dataclasses import replace
from numbers import Integral
from typing import Any

from shapcheck.contract.errors import UsageError, unknown
from shapcheck.games.approximations import AumannShapley, DeepLift, Owen
from shapcheck.games.conditional import Conditional
from shapcheck.games.game import Game
from shapcheck.games.index import SHAPLEY, Form, Index, Shapley
from shapcheck.games.interventional import Interventional, interventional_table
from shapcheck.games.mobius_indices import MOBIUS_INDICES, MobiusIndex
from shapcheck.games.owen import OwenValues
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
    "MOBIUS_INDICES",
    "SHAPLEY",
    "Conditional",
    "Form",
    "Game",
    "Index",
    "Interventional",
    "MobiusIndex",
    "OwenValues",
    "PathDependent",
    "Shapley",
    "coalitions",
    "declared_index",
    "game_of",
    "index_of",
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
    **MOBIUS_INDICES,
}


def declared_index(name: str, order: int | None, game: Game | None = None) -> Index:
    """The index that an explainer with this declaration must give in the game."""
    if game is not None and game.hierarchy is not None:
        return OwenValues(is_flat=True, hierarchy=game.hierarchy)
    index = INDICES[name]
    if isinstance(index, MobiusIndex):
        return replace(index, order=int(order or index.order), is_flat=True)
    return index


def game_of(background: Any) -> Game:
    """The game that a user means by passing this background, or none."""
    return PathDependent() if background is None else Interventional(background)


def index_of(name: str, order: int | None = None, *, interactions: bool = False) -> Index:
    """The exact index that a user means by these arguments."""
    if name != "shapley" and name not in MOBIUS_INDICES:
        raise unknown("index", name, ["shapley", *MOBIUS_INDICES])
    if order is not None and (
        isinstance(order, bool) or not isinstance(order, Integral) or order < 1
    ):
        raise UsageError(f"order must be a positive integer, not {order!r}.")
    if name == "shapley":
        if order not in (None, 1):
            raise UsageError(
                'Shapley values have order 1. For sets of features, choose index="sii", "k-sii", '
                '"stii" or "fsii".'
            )
        return Shapley(interactions)
    index = MOBIUS_INDICES[name]
    index = replace(index, order=int(order or index.order), interactions=interactions)
    if interactions and index.order != 2:
        raise UsageError("A matrix of interactions needs order 2. Other orders are in `terms`.")
    return index
