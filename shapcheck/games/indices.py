"""An index divides the worth of a game among its players.

Each index gives a set S of players a *term*. The term is a sum over all sets T ⊇ S, each of which
adds a share of its Möbius coefficient m(T) = Σ (−1)^(t − r) v(R), over the subsets R of T. Here s,
t and r are the sizes of the sets. k is the `order`, the size of the largest sets that get a term.
The base value is always v(∅).

Index:
    `shapley`: The share is 1 / t, for single players.
    `banzhaf`: The share is 1 / 2^(t − s). The default order is 1, and 2 for the indices below.
    `sii`: The share is 1 / (t − s + 1).
    `k-sii`: The share is Σ C(t − s, r − s) · B(r − s) / (t − r + 1), over r from s to min(k, t). B
        gives the Bernoulli numbers, with B(1) = −1/2.
    `stii`: If s = k, the share is 1 / C(t, k). A smaller set gets only its own m(S).
    `fsii`: S gets its own m(S). For t > k, the share is (−1)^(k − s) · s / (k + s) · C(k, s) · C(t
        − 1, k) / C(t + k − 1, k + s).
    Owen values: m(T) is passed down a binary hierarchy from its root, and is halved wherever both
        branches hold members of T.

An explainer of an index with an order returns one of these. `values` has the terms of single
players.

Returned form:
    `Attribution(values, base, terms=terms)`: For any order. `terms` maps sorted tuples of players
        to whole terms, `(n,)`. A missing set counts as zero.
    `(values, base, matrix)`: For order 2. Each off-diagonal entry is half of its pair's term, and
        the diagonal repeats `values`. A function that takes `interactions` always gets True.
    `values` or `(values, base)`: For order 1. At a higher order, this fails the check `shape`.

The check `values` judges every term, and `accuracy` measures the error over all terms. The checks
of main effects and patterns are skipped. For Banzhaf values and SII, so are those of sums and of
the diagonal. A case has at most 20,000 terms in a row, so order 3 is tried on up to 41 features. At
most 15 features interact in one rule.

The interaction matrix of a Shapley explainer holds half of each pair's SII. With `pairs="stii"` or
`pairs="fsii"`, it holds that index of order 2, with the terms of single players on the diagonal.
Its rows still add up to the Shapley values.

A function that takes `hierarchy` must give Owen values for it, and Shapley values when it gets
None. If it then uses a hierarchy of its own, declare `index="owen"`. It is then compared with
Shapley values only on additive models, and where at most two players are used.

Implementation:

Every index here is linear in the game, and gives nothing to a player who changes nothing. So a game
that is a sum of small games can be solved one small game at a time, however many players it has.
`Index.sums` returns the accumulator for that, and both enumeration and the closed forms use it.

There are two families:

- `Shapley` gives one value to each player, and optionally shap's interaction matrix. Its subclasses
  stand for methods, such as DeepLIFT, that give Shapley values only on some models.
- A `MobiusIndex` gives a term to each set of up to `order` players. Banzhaf values, interaction
  indices and Owen values are of this kind.

To add an index, subclass one of them and list it in `INDICES`. Tables of v(S) have the shape
`(games, K, 2^P)`, and every result ends in an axis of K outputs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property
from itertools import combinations
from math import comb
from numbers import Integral
from typing import ClassVar, Protocol, Self

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.attribution import Attribution, side_by_side, taken_apart, term_count
from shapcheck.contract.errors import UsageError, unknown
from shapcheck.games.formulas import coalitions, interaction_matrix, mobius, shapley_values
from shapcheck.games.hierarchies import Dendrogram, Merges

# The limits on the terms of one row, and on the numbers of one result.
MAX_SETS, MAX_NUMBERS = 10**6, 2**28

# The two closed forms that a model may have for a game. See `Game.solve` and `Game.add_parts`.
Solve = Callable[["Shapley"], Attribution | None]
AddParts = Callable[["TermSums"], bool]


@dataclass(frozen=True)
class Form:
    """What is known about how a model combines its features.

    Attributes:
        is_additive: No two features interact.
        is_multilinear: Features interact only through products of their raw values.
        used: The number of players that the model may read.
    """

    is_additive: bool
    is_multilinear: bool
    used: int


class Sums(Protocol):
    """Accumulates an index over small games, which together make up the game of each row."""

    def add(self, rows: Ints, players: Ints, table: Floats) -> None:
        """Add games of d players, given each game's row and its `(games, d)` ascending players."""

    def attribution(self) -> Attribution:
        """Return the index of the sum of all games that were added."""


@dataclass(frozen=True)
class Index(ABC):
    """A rule that divides a game among its players.

    Attributes:
        title: What its values are called in a sentence.
        waived: The names of the checks that do not hold for this index.
        is_efficient: Whether all its terms add up to v(all players) − v(∅).
        least_steps: For an integral along a path, the fewest steps that an explainer may use.
        interactions: Whether the interaction matrix is wanted too.
        order: The size of the largest sets of players that get a term.
    """

    title: ClassVar[str]
    waived: ClassVar[frozenset[str]] = frozenset()
    is_efficient: ClassVar[bool] = True
    least_steps: ClassVar[int | None] = None

    interactions: bool = False
    order: int = 1

    @abstractmethod
    def of_table(self, table: Floats) -> Attribution:
        """Compute the index from a table of all coalitions."""

    @abstractmethod
    def sums(self, rows: int, players: int, outputs: int) -> Sums:
        """Return an empty accumulator for a result of this shape."""

    @abstractmethod
    def closed_form(
        self, solve: Solve, add_parts: AddParts, shape: tuple[int, int, int]
    ) -> Attribution | None:
        """Compute the index by the closed form that it needs, or return None if there is none.

        Args:
            shape: The numbers of rows, players and outputs.
        """

    @property
    def reference(self) -> "Index":
        """The exact index against which an explainer that declares this one is judged."""
        return self

    @property
    def variant(self) -> str | None:
        """How a report names the index, or None for Shapley values, which need no mention."""
        return None

    @property
    def is_sampled(self) -> bool:
        """Whether it is a mean over orders of the players, and so can be estimated from some."""
        return self == SHAPLEY

    def draw_ranks(self, random: np.random.Generator, count: int, players: int) -> Ints:
        """Draw orders for an index that `is_sampled`. Return each player's rank in each."""
        return random.random((count, players)).argsort(axis=1)

    @property
    def is_flat(self) -> bool:
        """Whether `values` has a column for every term, as `contract.attribution` lays them out."""
        return False

    def is_known_for(self, form: Form) -> bool:
        """Return whether a right explainer gives exactly `reference` on a model of this form."""
        return True

    def as_declared(self, order: int | None) -> Self:
        """Return the index in the layout in which an explainer of this order is judged."""
        return self

    def flatten(self, found: Attribution) -> Attribution:
        """Convert an explainer's answer to the layout in which it is judged."""
        return found

    def unflatten(self, found: Attribution, players: int) -> Attribution:
        """Convert a result to the layout that users get: one column of values for each player."""
        return taken_apart(found, players) if self.is_flat else found

    def describe_sum(self, total: str) -> str:
        """Say in a sentence how a row's true values relate to `total`, the model's output."""
        return f"The base and the true values of a row add up to {total}."


# Shapley values, and the methods that approximate them


@dataclass(frozen=True)
class Shapley(Index):
    """Shapley values: φ_i = Σ_{T∋i} m(T) / |T|."""

    title = "Shapley values"

    def of_table(self, table: Floats) -> Attribution:
        matrix = np.moveaxis(interaction_matrix(table), 1, -1) if self.interactions else None
        return Attribution(np.moveaxis(shapley_values(table), 1, -1), table[..., 0], matrix)

    def sums(self, rows: int, players: int, outputs: int) -> Sums:
        return _ShapleySums(self, rows, players, outputs)

    def closed_form(
        self, solve: Solve, add_parts: AddParts, shape: tuple[int, int, int]
    ) -> Attribution | None:
        return solve(self)

    @property
    def reference(self) -> Index:
        return SHAPLEY


SHAPLEY = Shapley()


class _ShapleySums:
    """Accumulates Shapley values, and the interaction matrix if it is wanted."""

    def __init__(self, index: Shapley, rows: int, players: int, outputs: int) -> None:
        self._index = index
        self._values, self._base = np.zeros((rows, players, outputs)), np.zeros((rows, outputs))
        self._matrix = np.zeros((rows, players, players, outputs)) if index.interactions else None

    def add(self, rows: Ints, players: Ints, table: Floats) -> None:
        np.add.at(self._base, rows, table[..., 0])
        if not players.size:
            return
        with np.errstate(invalid="ignore"):
            found = self._index.of_table(table)
        np.add.at(self._values, (rows[:, None], players), found.values)
        if self._matrix is not None and found.interactions is not None:
            cells = rows[:, None, None], players[..., None], players[:, None]
            np.add.at(self._matrix, cells, found.interactions)

    def attribution(self) -> Attribution:
        return Attribution(self._values, self._base, self._matrix)


@dataclass(frozen=True)
class Owen(Shapley):
    """Owen values for an unknown hierarchy. They are judged only where no hierarchy matters."""

    title = "Owen values"

    def is_known_for(self, form: Form) -> bool:
        return form.is_additive or form.used <= 2


@dataclass(frozen=True)
class NetworkMethod(Shapley):
    """A method that follows the gradients of a network, and is Shapley's only on some networks.

    The suite holds it to the Shapley values on those. An audit holds it to its own definition,
    which a user's torch module solves (`networks.methods`).
    """

    # These checks follow from the worth of coalitions, which the method does not look at.
    waived = frozenset(
        {"symmetry", "marginal-effects", "least-squares"}
        | {"effect-signs", "interaction-signs", "magnification", "structure"}
    )

    @property
    def variant(self) -> str | None:
        return self.title


@dataclass(frozen=True)
class DeepLift(NetworkMethod):
    """DeepLIFT's rescale rule, averaged over the background rows b as references.

    The values for one reference add up to f(x) − f(b). In an additive network they are Shapley
    values, because no part of one feature's effect can go to another feature.
    """

    title = "DeepLIFT values"

    def is_known_for(self, form: Form) -> bool:
        return form.is_additive


@dataclass(frozen=True)
class AumannShapley(NetworkMethod):
    """Integrated gradients, (x_i − b_i) ∫₀¹ ∂_i f(b + t(x − b)) dt, averaged over the background.

    For a product of raw features, this is the integral that gives a product game's Shapley values.
    """

    title = "Aumann-Shapley values"
    # This is captum's default.
    least_steps = 50

    def is_known_for(self, form: Form) -> bool:
        return form.is_additive or form.is_multilinear


# Indices that divide the Möbius coefficients


@dataclass(frozen=True)
class MobiusIndex(Index):
    """An index that divides each m(T) among the subsets of T that have up to `order` players.

    Attributes:
        is_flat: Whether `values` holds every term. An explainer is judged in that layout.
        needs_all_coalitions: Whether an enumeration takes 2^P coalitions for P players.
    """

    needs_all_coalitions: ClassVar[bool] = True

    # These checks concern the values and main effects of Shapley's own convention.
    waived = frozenset(
        {"marginal-effects", "least-squares", "row-sums"}
        | {"effect-signs", "interaction-signs", "magnification", "structure"}
    )

    order: int = 2
    is_flat: bool = False

    @abstractmethod
    def terms(self, coefficients: Floats, players: Ints, size: int) -> Floats:
        """Compute the terms of all sets of one size, from `(games, K, 2^d)` Möbius coefficients."""

    def of_table(self, table: Floats) -> Attribution:
        rows, outputs, count = table.shape
        players = count.bit_length() - 1
        sums = self.sums(rows, players, outputs)
        sums.add(slice(None), np.arange(players), table)
        return sums.attribution()

    def sums(self, rows: int, players: int, outputs: int) -> "TermSums":
        return TermSums(self, rows, players, outputs)

    def closed_form(
        self, solve: Solve, add_parts: AddParts, shape: tuple[int, int, int]
    ) -> Attribution | None:
        sums = self.sums(*shape)
        return sums.attribution() if add_parts(sums) else None

    @property
    def variant(self) -> str:
        return f"{self.title} of order {self.order}"

    def as_declared(self, order: int | None) -> Self:
        return replace(self, order=int(order or self.order), is_flat=True)

    def flatten(self, found: Attribution) -> Attribution:
        return side_by_side(found, self.order)

    def describe_sum(self, total: str) -> str:
        relation = "add up to" if self.is_efficient else "need not add up to"
        return (
            f"The true values are {self.variant}. The base and all the terms of a row "
            f"{relation} {total}."
        )


class TermSums:
    """Accumulates the terms of a `MobiusIndex`.

    Attributes:
        base: v(∅) as `(rows, K)`. A model adds its intercept to this directly.
        needs_all_coalitions: As for the index. If not, large tables are not worth building.
    """

    def __init__(self, index: MobiusIndex, rows: int, players: int, outputs: int) -> None:
        sets = term_count(players, index.order)
        if sets > MAX_SETS or sets * rows * outputs > MAX_NUMBERS:
            raise UsageError(
                f"Order {index.order} of {players:,} players has {sets:,} terms for each row. The "
                f"limits are {MAX_SETS:,} terms and {MAX_NUMBERS:,} numbers. Lower the order, use "
                "`groups`, or explain fewer rows at a time."
            )
        self._index, self._players, self.base = index, players, np.zeros((rows, outputs))
        self.needs_all_coalitions = index.needs_all_coalitions
        self._sizes = range(1, min(index.order, players) + 1)
        self._terms = {size: np.zeros((rows, comb(players, size), outputs)) for size in self._sizes}
        self._binomials = np.array([[comb(j, i) for j in range(players)] for i in self._sizes])

    def add(
        self, rows: slice | Ints, players: Ints, table: Floats, games: slice | Ints = slice(None)
    ) -> None:
        """Add games of d players, whose table is `(games, K, 2^d)`.

        Args:
            rows: The row of each game, where a row may repeat. Or a slice of rows.
            players: In ascending order: `(d,)` if all games share them, or else `(games, d)`.
            games: With a slice of rows, which game each row plays. By default, each has its own.
        """
        width = players.shape[-1]
        if isinstance(rows, slice):
            self.base[rows] += table[games, :, 0]
        else:
            np.add.at(self.base, rows, table[..., 0])
        coefficients = mobius(table) if width else table
        for size in self._sizes[:width]:
            terms = np.moveaxis(self._index.terms(coefficients, players, size), 1, 2)
            columns = self._columns(players[..., _subsets(width, size)[0]])
            if isinstance(rows, slice):
                self._terms[size][rows, columns] += terms[games]
            else:
                np.add.at(self._terms[size], (rows[:, None], columns), terms)

    def empty(self, outputs: int) -> "TermSums":
        """Return an empty accumulator for the same rows and players, and this many outputs."""
        return TermSums(self._index, len(self.base), self._players, outputs)

    def add_weighted(self, other: "TermSums", weights: Floats) -> None:
        """Add another accumulator. `weights` maps its outputs to these, as `(its outputs, K)`."""
        self.base += other.base @ weights
        for size, terms in other._terms.items():
            self._terms[size] += np.tensordot(terms, weights, 1)

    def attribution(self) -> Attribution:
        """Return the terms. A matrix has single terms on its diagonal, and half of each pair's."""
        players, matrix = self._players, None
        arrays = [
            array[:, self._columns(np.array(list(combinations(range(players), size))))]
            for size, array in self._terms.items()
        ]
        if self._index.interactions:
            matrix = arrays[0][:, None] * np.eye(players)[..., None]
            for pairs in arrays[1:2]:
                first, second = np.triu_indices(players, 1)
                matrix[:, first, second] = matrix[:, second, first] = pairs / 2
        found = Attribution(np.concatenate(arrays, axis=1), self.base, matrix)
        return found if self._index.is_flat else taken_apart(found, players)

    def _columns(self, sets: Ints) -> Ints:
        """Return where each sorted set is stored: Σ C(its ith member, i), for i from 1."""
        return np.asarray(self._binomials[np.arange(sets.shape[-1]), sets].sum(axis=-1))


@cache
def _subsets(width: int, size: int) -> tuple[Ints, Ints, Ints]:
    """Return the sets of this size, their entries in a table, and the size of every entry's set."""
    members = np.array(list(combinations(range(width), size)))
    return members, (1 << members).sum(axis=1), coalitions(width).sum(axis=1)


@dataclass(frozen=True)
class SymmetricIndex(MobiusIndex):
    """An index whose term for S is the sum over T ⊇ S of share(|S|, |T|) · m(T).

    Attributes:
        short: Its usual abbreviation.
    """

    short: ClassVar[str]

    @abstractmethod
    def share(self, s: int, t: int) -> Fraction:
        """Return the fraction of m(T), for t players, that goes to each subset of s players."""

    def shares(self, s: int, most: int) -> Floats:
        """Return `share(s, t)` for each t from 0 to `most`, with zeros for t < s."""
        return _shares(self, s, most)

    def terms(self, coefficients: Floats, players: Ints, size: int) -> Floats:
        width = players.shape[-1]
        _, entries, sizes = _subsets(width, size)
        sums = np.ascontiguousarray(coefficients * self.shares(size, width)[sizes])
        # Each pass adds the sets that contain one player to the same sets without that player.
        for bit in range(width):
            halves = sums.reshape(-1, 2, 2**bit)
            halves[:, 0] += halves[:, 1]
        return sums[..., entries]


@cache
def _shares(index: SymmetricIndex, s: int, most: int) -> Floats:
    return np.array([float(index.share(s, t)) if t >= s else 0.0 for t in range(most + 1)])


_WAIVED_WITHOUT_EFFICIENCY = MobiusIndex.waived | {"efficiency", "matrix-total", "main-effects"}


@dataclass(frozen=True)
class Banzhaf(SymmetricIndex):
    """Banzhaf values, in which every coalition has the same weight. The share is 1 / 2^(t − s)."""

    title = "Banzhaf values"
    short = "Banzhaf values"
    is_efficient = False
    waived = _WAIVED_WITHOUT_EFFICIENCY

    order: int = 1

    def share(self, s: int, t: int) -> Fraction:
        return Fraction(1, 2 ** (t - s))


@dataclass(frozen=True)
class ShapleyInteractions(SymmetricIndex):
    """SII, whose share is 1 / (t − s + 1). The terms of single players are the Shapley values."""

    title = "Shapley interaction indices"
    short = "SII"
    is_efficient = False
    waived = _WAIVED_WITHOUT_EFFICIENCY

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


@cache
def _bernoulli(n: int) -> Fraction:
    """Return the nth Bernoulli number, in the convention B_1 = −1/2."""
    lower = sum((comb(n + 1, j) * _bernoulli(j) for j in range(n)), Fraction())
    return -lower / (n + 1) if n else Fraction(1)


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


# Owen values for a known hierarchy


@dataclass(frozen=True)
class OwenValues(MobiusIndex):
    """Owen values for a binary hierarchy of the players. See `hierarchies`.

    Each m(T) is passed down from the root. If both branches of a cluster contain members of T, each
    branch gets half of the cluster's part. Otherwise one branch gets all of it.
    """

    title = "Owen values"
    waived = MobiusIndex.waived | {"symmetry", "off-diagonals", "main-effects"}
    needs_all_coalitions = False

    order: int = 1
    hierarchy: Merges = ()

    @property
    def variant(self) -> str:
        return self.title

    @property
    def is_sampled(self) -> bool:
        return True

    def draw_ranks(self, random: np.random.Generator, count: int, players: int) -> Ints:
        return self.dendrogram.ranks(random.random((count, players)) < 0.5)

    def unflatten(self, found: Attribution, players: int) -> Attribution:
        return replace(found, terms=None)

    def describe_sum(self, total: str) -> str:
        return f"The true values are Owen values. With the base, those of a row add up to {total}."

    def terms(self, coefficients: Floats, players: Ints, size: int) -> Floats:
        if players.ndim == 1:
            return np.asarray(coefficients @ self._shares(players))
        found = np.empty((*coefficients.shape[:2], players.shape[-1]))
        for members in np.unique(players, axis=0):
            games = (players == members).all(axis=1)
            found[games] = coefficients[games] @ self._shares(members)
        return found

    @cached_property
    def dendrogram(self) -> Dendrogram:
        return Dendrogram(self.hierarchy)

    def _shares(self, players: Ints) -> Floats:
        """Return each of these players' share of each m(T), as `(2^d, d)`."""
        tree, members = self.dendrogram, coalitions(len(players))
        places, clusters = tree.places[players, None], np.arange(len(tree.places))
        left = (tree.starts <= places) & (places <= clusters)
        right = (clusters < places) & (places < tree.stops)
        is_active = left.any(axis=0) & right.any(axis=0)
        left, right = left[:, is_active], right[:, is_active]
        is_split = (members @ left) & (members @ right)
        return np.asarray(members / np.exp2(is_split.astype(np.float64) @ (left | right).T))


# Indices by name

MOBIUS_INDICES: dict[str, SymmetricIndex] = {
    "banzhaf": Banzhaf(),
    "sii": ShapleyInteractions(),
    "k-sii": KShapley(),
    "stii": ShapleyTaylor(),
    "fsii": FaithfulShapley(),
}
# Every name that an explainer can declare.
INDICES: dict[str, Index] = {
    "shapley": SHAPLEY,
    "owen": Owen(),
    "deeplift": DeepLift(),
    "aumann_shapley": AumannShapley(),
    **MOBIUS_INDICES,
}


def index_of(name: str, order: int | None = None, *, interactions: bool = False) -> Index:
    """Return the exact index that a user's arguments ask for, or raise UsageError."""
    if name == "owen":
        raise UsageError("For Owen values, leave out index, and pass hierarchy=: a linkage matrix.")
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
