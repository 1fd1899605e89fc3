"""The path-dependent value of small subtrees, as polynomials in one number for each split.

Let each player be known with the probability t. A split then sends the share r + δ·s(t) of a row to
its light child, which has the lesser cover ratio r, and the rest to its heavy child. Here

    δ = [the row passes the earlier tests on the player] · ([it goes to the light child] − r),
    s(t) = t / (t + (1 − t)·b), with the product b of the cover ratios of those earlier tests.

Only δ depends on the row. So a subtree's mean value V(t) is a sum of products of δs, and matrix
products give it for all rows at once. The split's player gets ∫ P(t)·∂V/∂s·s′(t) dt, where P(t) is
the share of the row that reaches the subtree.
"""

from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.trees.shapley.paths import NO_TEST, Paths, cover_ratios

# A product of δs, as the places of its splits. The children of place i are 2i + 1 and 2i + 2.
Monomial = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Splits:
    """Arrays with one entry a node. A leaf is its own two children, with r = 0.

    Attributes:
        earlier: The last edge above the node that tests the same player.
        ratio: r.
        before: b.
    """

    light: Ints
    heavy: Ints
    earlier: Ints
    ratio: Floats
    before: Floats


def find_splits(paths: Paths, value: Floats) -> tuple[Splits, Ints]:
    """The splits, and the height of each node. A subtree whose leaves are all zero is one leaf."""
    count = len(paths.player)
    light, heavy, ratio = np.arange(count), np.arange(count), np.zeros(count)
    earlier, height = np.full(count, NO_TEST), np.zeros(count, dtype=np.int64)
    for level in reversed(paths.levels):
        below = np.maximum(*height[level.children.T])
        height[level.splits] = below + ((below > 0) | np.logical_or(*value[level.children.T]))
        earlier[level.splits] = level.earlier
    at, nodes = np.flatnonzero(height), paths.nodes
    children = np.column_stack([nodes.left[at], nodes.right[at]])
    left, right = cover_ratios(nodes.cover[children]).T
    light[at], heavy[at] = np.where(left <= right, children.T, children.T[::-1])
    ratio[at] = np.minimum(left, right)
    return Splits(light, heavy, earlier, ratio, paths.share[earlier]), height


@dataclass(frozen=True, eq=False)
class Subtrees:
    """Subtrees of the same height, evaluated at the Q points of a quadrature.

    Attributes:
        nodes: `(places, subtrees)`, the splits. Leaves stand in for those that a subtree lacks.
        monomials: The empty one, those of one split in the order of the places, then the others.
        value: `(subtrees, Q, monomials)`, the coefficients of V.
        gain: `(subtrees, terms, Q)`, the integrand's coefficients, with a term for each split of
            each monomial.
    """

    nodes: Ints
    monomials: list[Monomial]
    value: Floats
    gain: Floats

    @classmethod
    def of(
        cls,
        splits: Splits,
        roots: Ints,
        height: int,
        leaf: Floats | None,
        t: Floats,
        weights: Floats,
    ) -> "Subtrees":
        """Without the nodes' `leaf` values, V is the share that goes to the light child."""
        nodes = [roots]
        for place in range(2**height - 1):
            nodes += [splits.light[nodes[place]], splits.heavy[nodes[place]]]
        inner = np.array(nodes[: 2**height - 1])
        b, t = splits.before[inner][:, None], t[:, None]
        spread = t + (1 - t) * b
        s, slope = t / spread, weights[:, None] * b / (t * spread)

        def expand(place: int) -> dict[Monomial, Floats]:
            """V = V_heavy + (r + δ·s)·(V_light − V_heavy)."""
            if place >= len(inner):
                return {(): np.full(1, place % 2.0) if leaf is None else leaf[nodes[place]]}
            light, heavy, r = (
                expand(2 * place + 1),
                expand(2 * place + 2),
                splits.ratio[inner[place]],
            )
            terms: dict[Monomial, Floats] = {(): r * light[()] + (1 - r) * heavy[()]}
            terms[place,] = s[place] * (light.pop(()) - heavy.pop(()))
            for child, share, sign in ((light, r, 1), (heavy, 1 - r, -1)):
                for monomial, factor in child.items():
                    terms[monomial] = share * factor
                    terms[place, *monomial] = sign * s[place] * factor
            return terms

        terms = expand(0)
        monomials = sorted(terms, key=lambda monomial: (len(monomial), monomial))
        value = np.array(np.broadcast_arrays(*map(terms.__getitem__, monomials)))
        gain = np.array([terms[each] * slope[place] for each in monomials for place in each])
        return cls(inner, monomials, value.T.copy(), gain.transpose(2, 0, 1).copy())

    def multiply(self, products: Floats) -> None:
        """Complete the `(monomials, subtrees, rows)` products, in which each δ is set."""
        products[0] = 1
        for at, monomial in enumerate(self.monomials):
            if len(monomial) > 1:
                rest = self.monomials.index(monomial[1:])
                np.multiply(products[1 + monomial[0]], products[rest], out=products[at])

    def credit(self, terms: Floats, products: Floats, reach: Floats) -> None:
        """Fill the `(terms, subtrees, rows)`. The first of them end as the sums for each place."""
        np.matmul(self.gain, reach, out=terms.swapaxes(0, 1))
        owners = [(at, place) for at, each in enumerate(self.monomials) for place in each]
        for term, (monomial, place) in enumerate(owners):
            terms[term] *= products[monomial]
            if term != place:
                terms[place] += terms[term]
