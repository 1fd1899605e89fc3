"""Shapley mathematics on arrays."""

from shapcheck.games.product import product_interactions, product_values
from shapcheck.games.table import (
    coalitions,
    interaction_matrix,
    interventional_table,
    main_effects,
    mobius,
    shapley_values,
    with_main_effects,
)

__all__ = [
    "coalitions",
    "interaction_matrix",
    "interventional_table",
    "main_effects",
    "mobius",
    "product_interactions",
    "product_values",
    "shapley_values",
    "with_main_effects",
]
