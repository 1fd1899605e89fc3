"""Product games: v(S) = Π_{j∈S} a_j · Π_{j∉S} b_j.

With u_j(t) = t·a_j + (1 − t)·b_j, the Shapley sums become integrals of polynomials in t, which
Gauss–Legendre quadrature gives exactly. Features lie on the last axis of `a` and `b`, and the
leading axes broadcast.
"""

from functools import cache

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.games.table import with_main_effects


@cache
def quadrature(features: int) -> tuple[Floats, Floats]:
    """Nodes and weights on [0, 1] that are exact for polynomials of degree below `features`."""
    nodes, weights = np.polynomial.legendre.leggauss(max(1, (features + 1) // 2))
    return (nodes + 1) / 2, weights / 2


def product_values(a: Floats, b: Floats) -> Floats:
    """φ_i = (a_i − b_i) ∫₀¹ Π_{j≠i} u_j(t) dt."""
    u, weights = _blend(a, b)
    return np.asarray((a - b) * (weights @ _without_each(u)))


def product_interactions(a: Floats, b: Floats) -> Floats:
    """φ_ij = ½ (a_i − b_i)(a_j − b_j) ∫₀¹ Π_{k≠i,j} u_k(t) dt. The diagonal has main effects."""
    u, weights = _blend(a, b)
    gap = a - b
    pairs = np.empty((*gap.shape, gap.shape[-1]))
    for i in range(gap.shape[-1]):
        others = u.copy()
        others[..., i] = 1
        pairs[..., i, :] = gap[..., i, None] * gap * (weights @ _without_each(others)) / 2
    return with_main_effects(pairs, product_values(a, b))


def _blend(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    nodes, weights = quadrature(a.shape[-1])
    t = nodes[:, None]
    return t * a[..., None, :] + (1 - t) * b[..., None, :], weights


def _without_each(u: Floats) -> Floats:
    """Π_{j≠i} u_j for each i, without division, because a factor can be zero."""
    result = np.ones_like(u)
    result[..., 1:] = np.cumprod(u[..., :-1], axis=-1)
    result[..., :-1] *= np.cumprod(u[..., :0:-1], axis=-1)[..., ::-1]
    return result
