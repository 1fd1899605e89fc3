"""Path-dependent terms of long paths, row by row.

A slot with the cover share b has u(t) = t + (1 − t)·b for a row that passes it, and (1 − t)·b for
one that misses it. With P = Π u_j and the slopes g_j = u_j′ / u_j, the integrals of a product game
are φ_i = ∫ P·g_i dt and φ_ij = ½ ∫ P·g_i·g_j dt. A missed slot has the slope −1 / (1 − t), whatever
its share, so nothing is divided by a zero cover.
"""

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.games.product import quadrature
from shapcheck.trees.shapley.bits import Misses
from shapcheck.trees.shapley.terms import Terms

# Stands in for log 0, which would make NaN in a matrix product. Its exponential is exactly 0.
_LOG_ZERO = -1e4


def integrate(rows: Misses, shares: Floats, interactions: bool) -> Terms:
    """The terms for cover shares of the shape `(leaves, slots)`."""
    t, weights = quadrature(rows.slots)
    b = shares[:, :, None]
    u_missed = (1 - t) * b
    u_passed = t + u_missed
    slope_passed, slope_missed = (1 - b) / u_passed, -1 / (1 - t)

    # In logarithms, P is one matrix product for all rows. No term is positive, so none cancel.
    missed = rows.flags().astype(np.float64)
    passed = 1 - missed
    with np.errstate(divide="ignore"):
        loss = np.maximum(np.log(u_missed / u_passed), _LOG_ZERO)
    product = np.exp(loss.transpose(0, 2, 1) @ missed)
    product *= (weights * u_passed.prod(axis=1))[:, :, None]

    def with_each_slope(integrand: Floats, start: int) -> Floats:
        terms: Floats = slope_passed[:, start:] @ integrand
        terms *= passed[:, start:]
        terms += missed[:, start:] * (slope_missed @ integrand)[:, None]
        return terms

    values = with_each_slope(product, 0)
    if not interactions:
        return Terms(values)
    parts = [values]
    for i in range(rows.slots - 1):
        slope = slope_passed[:, i, :, None] * passed[:, i, None]
        slope += slope_missed[:, None] * missed[:, i, None]
        parts.append(with_each_slope(product * slope / 2, i + 1))
    return Terms(np.concatenate(parts, axis=1))
