"""Exact Shapley values of an ensemble, in NumPy alone.

Each leaf is a product game over the distinct players on its path (see `games.product`), and the
ensemble is the sum of its leaves. `paths` lists those games, `assembly` cuts a request into tiles,
and `tile` gives each to the method that costs least:

- `pieces`: shallow or symmetric trees and many rows, in either game.
- `walk`: the path-dependent game of other trees.
- `leaves`: the rest, by `tables`, `quadrature`, `pairwise` or `reachable`.
"""

from shapcheck.contract.arrays import slices
from shapcheck.trees.shapley.assembly import Progress, check_request, explain

__all__ = ["Progress", "check_request", "explain", "slices"]
