"""Exact Shapley values of an ensemble, in NumPy alone.

Each leaf is a product game over the distinct features on its path (see `games.product`), and the
ensemble is the sum of its leaves. `paths` lists those games. One of `tables`, `quadrature` and
`pairwise` solves each batch of them, `tile` adds up the batches, and `assembly` adds up the tiles.
"""

from shapcheck.contract.arrays import slices
from shapcheck.trees.shapley.assembly import Progress, check_request, explain

__all__ = ["Progress", "check_request", "explain", "slices"]
