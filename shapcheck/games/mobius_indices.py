"""Indices of sets of players. Each gives S the sum over T ⊇ S of share(|S|, |T|) · m(T)."""

from abc import abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from math import comb
from typing import ClassVar

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.games.index import Index
from shapcheck.games.term_sums import TermSums, by_size


@dataclass(frozen=True)
class MobiusIndex(Index):
    """It shares each m(T) out among the sets of up to `order` members of T.

    Attributes:
        is_efficient: Whether all the terms add up to v(all players) − v(∅).
        is_flat: Whether the values hold every term, as `contract.terms` lays them out. An explainer
            is judged in that form.
    """

    is_efficient: ClassVar[bool] = True
    # These are about the values and main effects of Shapley's own convention.
    waived = frozenset(
        {"marginal-effects", "least-squares", "row-sums"}
        | {"effect-signs", "interaction-signs", "magnification", "structure"}
    )

    order: int = 2
    is_flat: bool = False

    @abstractmethod
    def sums(self, rows: int, players: int, outputs: int) -> TermSums:
        """An empty sum of games, to which games of few players can be added."""

    def of_sums(self, sums: TermSums) -> Attribution:
        return sums.attribution(interactions=self.interactions, is_flat=self.is_flat)

    def of_table(self, table: Floats) -> Attribution:
        count, outputs, coalitions = table.shape
        players = coalitions.bit_length() - 1
        sums = self.sums(count, players, outputs)
        sums.add(slice(None), np.arange(players), table)
        return self.of_sums(sums)


@dataclass(frozen=True)
class SymmetricIndex(MobiusIndex):
    """A share depends only on the sizes of the two sets. `short` is its usual name."""

    short: ClassVar[str]

    @abstractmethod
    def share(self, s: int, t: int) -> Fraction:
        """The part of the Möbius coefficient of t players that goes to a subset of s of them."""

    def shares(self, s: int, most: int) -> Floats:
        """`share(s, t)` for each t up to `most`, and zero below s."""
        return _shares(self, s, most)

    def sums(self, rows: int, players: int, outputs: int) -> TermSums:
        def shared(coefficients: Floats, among: Ints, size: int) -> Floats:
            return by_size(coefficients, self.shares(size, among.shape[-1]), size)

        return TermSums(self.order, shared, rows, players, outputs)


_WITHOUT_SUMS = MobiusIndex.waived | {"efficiency", "matrix-total", "main-effects"}


@dataclass(frozen=True)
class Banzhaf(SymmetricIndex):
    """1 / 2^(t − s): every coalition weighs the same."""

    title = "Banzhaf values"
    short = "Banzhaf values"
    is_efficient = False
    waived = _WITHOUT_SUMS

    order: int = 1

    def share(self, s: int, t: int) -> Fraction:
        return Fraction(1, 2 ** (t - s))


@dataclass(frozen=True)
class ShapleyInteractions(SymmetricIndex):
    """SII: 1 / (t − s + 1). The terms of single players are the Shapley values."""

    title = "Shapley interaction indices"
    short = "SII"
    is_efficient = False
    waived = _WITHOUT_SUMS

    def share(self, s: int, t: int) -> Fraction:
        return Fraction(1, t - s + 1)


@dataclass(frozen=True)
class KShapley(SymmetricIndex):
    """k-SII: the sum over R ⊇ S with r ≤ k of B_(r − s) · SII(R), with Bernoulli numbers B."""

    title = "k-Shapley values"
    short = "k-SII"

    def share(self, s: int, t: int) -> Fraction:
        sizes = range(s, min(self.order, t) + 1)
        return sum(
            (comb(t - s, r - s) * _bernoulli(r - s) / (t - r + 1) for r in sizes), Fraction()
        )


@dataclass(frozen=True)
class ShapleyTaylor(SymmetricIndex):
    """STII: m(S) below the order k. The sets of k players share all higher coefficients equally."""

    title = "Shapley-Taylor indices"
    short = "STII"

    def share(self, s: int, t: int) -> Fraction:
        return Fraction(1, comb(t, s)) if s == self.order else Fraction(s == t)


@dataclass(frozen=True)
class FaithfulShapley(SymmetricIndex):
    """FSII: m(S), and for t > k, (−1)^(k−s) · s/(k+s) · C(k, s) · C(t−1, k) / C(t+k−1, k+s)."""

    title = "faithful Shapley indices"
    short = "FSII"

    def share(self, s: int, t: int) -> Fraction:
        k = self.order
        if t <= k:
            return Fraction(s == t)
        size = Fraction(s * comb(k, s) * comb(t - 1, k), (k + s) * comb(t + k - 1, k + s))
        return -size if (k - s) % 2 else size


MOBIUS_INDICES: dict[str, SymmetricIndex] = {
    "banzhaf": Banzhaf(),
    "sii": ShapleyInteractions(),
    "k-sii": KShapley(),
    "stii": ShapleyTaylor(),
    "fsii": FaithfulShapley(),
}


@cache
def _shares(index: SymmetricIndex, s: int, most: int) -> Floats:
    return np.array([float(index.share(s, t)) if t >= s else 0.0 for t in range(most + 1)])


@cache
def _bernoulli(n: int) -> Fraction:
    """With B_1 = −1/2."""
    lower = sum((comb(n + 1, j) * _bernoulli(j) for j in range(n)), Fraction())
    return -lower / (n + 1) if n else Fraction(1)
