"""Linear models with a logistic or log link, and RBF kernel machines, are exact at any width.

Output - Models:
    A logistic probability: `LogisticRegression`, `LinearDiscriminantAnalysis` and
        `SGDClassifier(loss="log_loss")`, with two classes and `model_output="probability"`.
    A mean with a log link: `PoissonRegressor`, `GammaRegressor` and `TweedieRegressor`, with
        `model_output="response"`.
    A kernel machine's raw output: `SVR`, `NuSVR`, `OneClassSVM`, `KernelRidge`, and `SVC` or
        `NuSVC` with two classes, with the RBF kernel. `GaussianProcessRegressor` with an RBF
        kernel, which may be scaled and have white noise added.
    `predict` of statsmodels: Least squares, `Logit`, `Poisson`, negative binomial, and `GLM` with
        the identity, log or logit link, also from a formula.

Each of these may end a pipeline. Shapley values and interactions have the closed form, and other
indices are enumerated. An `offset`, such as the logarithm of an exposure, is added before the link.
The work runs in one process whatever `n_jobs` is, and stops once it is on course to exceed
`time_limit`.

The method is a quadrature, whose error is below 3e-13 of the size of the terms and counts in each
row's tolerance. That error shrinks with small probabilities. A probability is enumerated instead if
that is quicker, or if the log-odds can exceed 10,000.

Implementation:

Models whose game is a sum of products for each pair of a row and a background row.

| Model | Its terms |
|---|---|
| exp of a linear score | One, with the factor exp(w_j·x_j) for each column |
| The logistic function of a linear score | One for each frequency of its Fourier integral |
| An RBF kernel machine | One for each centre s, with the factor exp(−γ(x_j − s_j)²) |

`games.Products` solves them all. A `Layout` says which players each column reads, so the columns
may also be derived ones (see `derived`). The players that such columns join form one component.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter
from typing import Literal

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints, slices
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import TooCostly
from shapcheck.contract.words import counted
from shapcheck.games import Game, Interventional, Products, Shapley, Work, batch_size, coalitions
from shapcheck.games.formulas import with_main_effects
from shapcheck.games.products import BATCH, Numbers
from shapcheck.models.composed import INVERSES
from shapcheck.models.model import Model
from shapcheck.models.parametric import Linear
from shapcheck.trees.shapley.assembly import Rows

# The most players in one component, whose table has 2^players entries.
MAX_JOINED = 10
# The limits on one batch of pairs: its rows, its background rows, and the numbers that it holds.
_ROWS, _OTHERS, _NUMBERS = 64, 256, 2**22
# The error allowed to the quadrature over t, as a share of the size of the terms.
_SLACK = 2.0**-45
# The logistic function's integral is cut off at this frequency, and repeats itself this far beyond
# the largest score. Each changes a probability by less than 3e-14.
_TOP_FREQUENCY, _CLEARANCE = 10, 32
# The factors that are made at once. `Products.solve` divides them again for the caches. With
# fewer, the C allocator returns its memory after each batch, and page faults take half the time.
_FACTORS = 2**19
# The largest score that is solved, since the frequencies grow with the scores.
_MAX_SCORE = 1e4
# One player's factor at one frequency takes as long as this many cells of a hybrid row.
_CELLS_PER_FACTOR = 8
# With both quadratures, a value is off by less than 2^-42 of its pair's `_Envelope.size`. Every
# rounding bound is at least 2^-36 of the extent, so this share of that size makes it cover both.
_ERROR_SHARE = 2.0**-6

Members = tuple[int, ...]


# Rows, background rows and their hybrids


@dataclass(frozen=True, eq=False)
class Layout:
    """Says which players each column of a model reads.

    Attributes:
        count: The number of players.
        players: The player of each column of the given rows.
        owners: For each column of the model, its one player, or `count` plus its place in `sets`.
        sets: The sets of several players that some column reads. Such a column is *joint*.
        derive: Turns given rows into the model's columns.
        derive_joint: A quicker `derive` that need only be right in the joint columns.
    """

    count: int
    players: Ints
    owners: Ints
    sets: tuple[Members, ...] = ()
    derive: Callable[[Floats], Floats] = np.asarray
    derive_joint: Callable[[Floats], Floats] = np.asarray

    @classmethod
    def plain(cls, game: Game, width: int) -> "Layout":
        return cls(game.player_count(width), game.players(width), game.players(width))

    @cached_property
    def joint(self) -> Ints:
        return np.flatnonzero(self.owners >= self.count)

    def members(self, owner: int) -> Members:
        return (owner,) if owner < self.count else self.sets[owner - self.count]

    def components(self, owners: Sequence[int]) -> list[tuple[Members, list[int]]]:
        """Merge the owners that share a player, and return each part's players and owners.

        A single player that no set contains is left out. The parts are sorted by size.
        """
        parts: list[tuple[set[int], list[int]]] = []
        for owner in sorted(owners, reverse=True):
            players, inside = set(self.members(owner)), [owner]
            met = [part for part in parts if part[0] & players]
            if met or owner >= self.count:
                parts = [part for part in parts if not part[0] & players]
                others = [each for _, own in met for each in own]
                parts.append((players.union(*(own for own, _ in met)), others + inside))
        found = [(tuple(sorted(players)), inside) for players, inside in parts]
        return sorted(found, key=lambda part: len(part[0]))

    def masks_of(self, owner: int, players: Members) -> Ints:
        """For each coalition of these players, return a mask that gives the owner its cells."""
        own = self.members(owner)
        known = coalitions(len(players))[:, [players.index(each) for each in own]]
        entries = known @ (1 << np.arange(len(own)))
        return np.asarray(entries if owner < self.count else self._cover[1][own][entries])

    @property
    def masks(self) -> Bools:
        """Few coalitions that give each set all its subsets. The first two are none and all."""
        return self._cover[0]

    @cached_property
    def _cover(self) -> tuple[Bools, dict[Members, Ints]]:
        """Put each subset of each set into the first mask that it fits. Masks are bits here."""
        every = (1 << self.count) - 1
        fixed, known, places = [every, every], [0, every], {}
        if len(self.sets) > self.count:
            # These masks tell any two players apart, for which first fit needs many more.
            for bit in range((self.count - 1).bit_length()):
                half = sum(1 << player for player in range(self.count) if player >> bit & 1)
                fixed, known = [*fixed, every, every], [*known, half, every - half]
        for players in sorted(self.sets, key=len, reverse=True):
            subsets, found = [0], []
            for player in players:
                subsets += [subset | 1 << player for subset in subsets]
            for subset in subsets:
                fits = (
                    k for k, own in enumerate(fixed) if not own & subsets[-1] & (known[k] ^ subset)
                )
                if (at := next(fits, len(fixed))) == len(fixed):
                    fixed, known = [*fixed, 0], [*known, 0]
                fixed[at], known[at] = fixed[at] | subsets[-1], known[at] | subset
                found.append(at)
            places[players] = np.array(found)
        masks = [[mask >> player & 1 for player in range(self.count)] for mask in known]
        return np.array(masks, dtype=np.bool_), places

    def pairs(self, X: Rows, game: Game, work: Work, cost: int = 1) -> Iterator["Pairs"]:
        """Yield all pairs in batches. The caller holds `cost` numbers for each pair and mask.

        Raises:
            TooCostly: as soon as the pace shows that the rows take longer than `work` allows.
        """
        background, count = game.background_rows[:], X.shape[0]
        weights = np.ones(len(background)) if game.weights is None else game.weights
        most = _NUMBERS // (len(self.masks) * max(cost, len(self.joint)))
        others = max(1, min(_OTHERS, most, len(background), max(4, BATCH // len(self.players))))
        size = min(_ROWS, most // others, _NUMBERS // len(self.owners))
        theirs, started = self.derive(background), perf_counter()
        for rows in slices(count, size):
            given = X[rows]
            ours = self.derive(given)
            for part in slices(len(background), others):
                shares, tables = weights[part] / weights.sum(), (given, background[part])
                yield Pairs(self, rows, ours, theirs[part], shares, tables)
            spent = perf_counter() - started
            if spent > 1 and rows.stop < count and spent * count > work.seconds * rows.stop:
                raise TooCostly(
                    f"The exact values of {count:,} rows would take about "
                    f"{spent * count / rows.stop:,.0f} seconds, and time_limit is "
                    f"{work.seconds:g}. Explain fewer rows, use a smaller background, or raise "
                    "time_limit."
                )
            if work.progress is not None:
                work.progress(rows.stop, count)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Some rows, each with some background rows.

    Attributes:
        rows: The place of the rows in X.
        ours, theirs: The model's columns for the rows, and for the background rows.
        shares: The share of each background row in the whole background.
        given: Both tables before `Layout.derive`.
    """

    layout: Layout
    rows: slice
    ours: Floats
    theirs: Floats
    shares: Floats
    given: tuple[Floats, Floats]

    @cached_property
    def hybrids(self) -> Floats:
        """The joint columns under each mask, as `(joint columns, masks, rows, background rows)`."""
        layout, (X, background) = self.layout, self.given
        joint, known = layout.joint, layout.masks[2:, layout.players]
        found = np.empty((len(joint), len(layout.masks) * len(X), len(background)))
        found[:, : len(X)] = self.theirs.T[joint, None]
        found[:, len(X) : 2 * len(X)] = self.ours.T[joint, :, None]
        size = batch_size(max(X.shape[1], len(layout.owners))) // len(background)
        for part in slices(len(known) * len(X), size):
            mask, row = np.divmod(np.arange(part.start, part.stop), len(X))
            mixed = np.where(known[mask, None], X[row, None], background)
            made = layout.derive_joint(mixed.reshape(-1, X.shape[1])).T[joint]
            found[:, 2 * len(X) :][:, part] = made.reshape(len(joint), len(row), -1)
        return found.reshape(len(joint), -1, len(X), len(background))

    def cells(self, row: int, column: int, masks: Ints) -> Floats:
        """Return one column of a row's hybrids, as `(masks, background rows)`."""
        if self.layout.owners[column] < self.layout.count:
            return np.where(masks[:, None], self.ours[row, column], self.theirs[:, column])
        return np.asarray(self.hybrids[self.layout.joint.searchsorted(column), masks, row])


class _Scores:
    """Tabulates a sum over the columns, such as a linear score, for each component of a layout.

    Attributes:
        players: The players in the order of the tables. The first table has the single ones.
        is_small: Whether every component has at most `MAX_JOINED` players.
    """

    def __init__(self, layout: Layout) -> None:
        parts = layout.components([*{*layout.owners.tolist()}])
        self.is_small = all(len(players) <= MAX_JOINED for players, _ in parts)
        self._parts = [
            [
                (column, layout.masks_of(owner, players))
                for owner in owners
                for column in np.flatnonzero(layout.owners == owner).tolist()
            ]
            for players, owners in (parts if self.is_small else ())
        ]
        alone = np.flatnonzero(~np.isin(layout.owners, [o for _, own in parts for o in own]))
        self._columns = alone[np.argsort(layout.owners[alone], kind="stable")]
        singles, self._starts = np.unique(layout.owners[self._columns], return_index=True)
        self.players = np.array([*singles, *(each for own, _ in parts for each in own)], np.int64)

    def tables(
        self,
        pairs: Pairs,
        term: Callable[[Floats, Ints], Floats],
        then: Callable[[Floats], Floats] = np.asarray,
    ) -> Iterator[list[Floats]]:
        """Yield each row's tables, as `(2^s, components, background rows, T)`.

        Args:
            term: Maps the cells of some columns, `(columns, rows, 1)`, to `(columns, rows, T)`.
            then: Is applied to each sum.
        """

        def singles(rows: Floats) -> Floats:
            terms = term(rows.T[self._columns, :, None], self._columns)
            is_shared = len(self._starts) < len(terms)
            return then(np.add.reduceat(terms, self._starts) if is_shared else terms)

        def joined(row: int, columns: list[tuple[int, Ints]]) -> Floats:
            each = (term(pairs.cells(row, j, at)[..., None], np.array([j])) for j, at in columns)
            return then(sum(each, np.zeros(1)))[:, None]

        first = np.stack([singles(pairs.theirs)] * 2)
        for row in range(len(pairs.ours)):
            first[1] = singles(pairs.ours[row, None])
            yield [first, *(joined(row, columns) for columns in self._parts)]


class Totals:
    """Adds up the values of all rows, and their interactions if those are wanted."""

    def __init__(self, rows: int, players: int, outputs: int, interactions: bool) -> None:
        self.values = np.zeros((rows, players, outputs))
        self.matrix = np.zeros((rows, players, players, outputs)) if interactions else None

    def add(self, row: int, players: Ints, game: Products) -> None:
        """Solve one row's game, whose players are these."""
        found = game.solve(self.matrix is not None)
        self.values[row, players] += found.values[0]
        if self.matrix is not None and found.interactions is not None:
            self.matrix[row, players[:, None], players] += found.interactions[0]

    def attribution(self, base: Floats) -> Attribution:
        if self.matrix is not None:
            with_main_effects(np.moveaxis(self.matrix, -1, 1), self.values.swapaxes(1, 2))
        return Attribution(self.values, np.zeros_like(self.values[:, 0]) + base, self.matrix)


@dataclass(frozen=True, eq=False)
class ProductModel(Model):
    """A model that is solved pair by pair, on its own columns or on derived ones."""

    @abstractmethod
    def solve_on(
        self, layout: Layout, X: Rows, game: Game, index: Shapley, work: Work
    ) -> Attribution | None:
        """Compute the Shapley values of the layout's players, or return None."""

    def extent_on(self, layout: Layout, X: Floats, game: Game) -> Floats:
        """Compute `extent`, which covers the error of the quadrature too."""
        ours, theirs = (self.evaluate_with_size(layout.derive(each))[1] for each in game.tables(X))
        return np.asarray(np.maximum(ours, np.average(theirs, axis=0, weights=game.weights)))

    def solve_interventional(
        self, X: Rows, game: Interventional, index: Shapley, work: Work
    ) -> Attribution | None:
        return self.solve_on(Layout.plain(game, self.width), X, game, index, work)

    def extent(self, X: Floats, game: Game) -> Floats:
        return self.extent_on(Layout.plain(game, self.width), X, game)


# A link on a linear score


@dataclass(frozen=True, eq=False)
class LinkedScore(ProductModel):
    """The exponential or the logistic function of a linear score z.

    The logistic function is σ(z) = 1/2 + ∫₀^∞ sin(τz) / sinh(πτ) dτ, and exp(iτz) is a product over
    the columns. Midpoints of step 2π / L give Σ_k (−1)^k (σ(z + kL) − 1/2) + 1/2, which differs
    from σ(z) by less than 2 exp(|z| − L). That error is absolute. So where a pair's probabilities
    are small, σ(z) = exp(z)·σ(−z) is used, whose error is relative to the mean of exp(z).

    Attributes:
        offset: What is added to the score of each row of X, as `(n, 1)`.
        hidden: A least size of the terms, for a probability that is explained as 1 − p.
    """

    score: Linear
    link: Literal["logit", "log"]
    offset: Floats | None = None
    hidden: Floats | float = 0.0

    @property
    def width(self) -> int:
        return self.score.width

    @property
    def used(self) -> set[int]:
        return self.score.used

    @property
    def term_counts(self) -> tuple[int, int]:
        return self.score.term_counts

    def describe(self) -> str:
        return f"{self.score.describe()} and a {self.link} link"

    def evaluate(self, rows: Floats) -> Floats:
        return INVERSES[self.link](self.score.evaluate(rows))

    def evaluate_with_size(self, rows: Floats) -> tuple[Floats, Floats]:
        """The score's rounding is multiplied by the slope of the link."""
        score, size = self.score.evaluate_with_size(rows)
        mean = INVERSES[self.link](score)
        slope = mean if self.link == "log" else mean * (1 - mean)
        return mean, np.maximum(mean + size * slope, self.hidden)

    def evaluate_shifted(self, rows: Floats, offset: Floats) -> Floats:
        return INVERSES[self.link](self.score.evaluate(rows) + offset)

    def with_offset(self, offset: Floats) -> "LinkedScore":
        return replace(self, offset=offset)

    def solve_on(
        self, layout: Layout, X: Rows, game: Game, index: Shapley, work: Work
    ) -> Attribution | None:
        if not (scores := _Scores(layout)).is_small:
            return None
        totals, base = Totals(X.shape[0], layout.count, 1, index.interactions), np.zeros(X.shape[0])
        enumerated = len(layout.players) << min(layout.count, 64)
        for row, shares, start, moves, is_kept in self._games(scores, layout.pairs(X, game, work)):
            base[row] += shares @ INVERSES[self.link](start)
            if not moves:
                continue
            ends = (
                sum(end(each, axis=0).sum(axis=0) for each in moves) for end in (np.min, np.max)
            )
            largest = max(np.abs(start + end).max() for end in ends)
            factors = layout.count * (largest + _CLEARANCE) * _TOP_FREQUENCY / (2 * np.pi)
            is_quick = largest <= _MAX_SCORE and _CELLS_PER_FACTOR * factors <= enumerated
            if self.link == "logit" and not is_quick:
                return None
            for terms in self._terms(moves, start, shares, largest):
                totals.add(row, scores.players[is_kept], terms)
        return totals.attribution(base[:, None])

    def extent_on(self, layout: Layout, X: Floats, game: Game) -> Floats:
        extent = super().extent_on(layout, X, game)
        if (scores := _Scores(layout)).is_small:
            pairs = layout.pairs(X, game, Work(seconds=np.inf))
            for row, shares, start, moves, _ in self._games(scores, pairs):
                extent[row] += _ERROR_SHARE * shares @ _Envelope.of(moves, start, self.link).size
        return extent

    def _games(
        self, scores: _Scores, batches: Iterator[Pairs]
    ) -> Iterator[tuple[int, Floats, Floats, list[Floats], Bools]]:
        """Yield a row, some background rows' shares and scores, and how the components move those.

        The last item marks the players of the tables. One that moves no score is left out.
        """
        weights = self.score.coefficients[:, :, None]
        for pairs in batches:
            start = self.score.evaluate(pairs.theirs)[:, 0]
            each_row = scores.tables(pairs, lambda cells, columns: cells * weights[columns])
            for row, tables in enumerate(each_row, pairs.rows.start):
                singles, *joined = ((table - table[0])[..., 0] for table in tables)
                is_kept = np.ones(len(scores.players), dtype=np.bool_)
                is_kept[: singles.shape[1]] = is_moving = singles[1].any(axis=1)
                moves = [each for each in (singles[:, is_moving], *joined) if each.size]
                shift = 0 if self.offset is None else self.offset[row, 0]
                yield row, pairs.shares, start + shift, moves, is_kept

    def _terms(
        self, moves: list[Floats], start: Floats, shares: Floats, largest: float
    ) -> Iterator[Products]:
        """Yield one row's terms in batches. `largest` bounds |z| over all hybrids."""
        envelope = _Envelope.of(moves, start, self.link)
        weights, slack = shares * envelope.weights, _SLACK * shares * envelope.size
        if envelope.tilt.any():
            constant = weights if self.link == "log" else weights * envelope.tilt / 2
            yield _one_game(envelope.tables, constant, slack)
        if self.link == "log":
            return
        step = 2 * np.pi / (largest + _CLEARANCE)
        frequencies = np.arange(step / 2, _TOP_FREQUENCY + step, step)
        weights = weights * np.where(envelope.tilt, 1j, -1j) * step
        # Each frequency turns the factors further by the same angle, which saves the exponentials.
        halves = [np.exp(0.5j * step * each) for each in moves]
        factors = [table * half for table, half in zip(envelope.tables, halves, strict=True)]
        turns = [half * half for half in halves]
        for part in slices(len(frequencies), _FACTORS // sum(each.size for each in moves)):
            tau = frequencies[part, None]
            tables = [np.empty((*each.shape[:2], len(tau), len(start)), complex) for each in moves]
            for table, factor, turn in zip(tables, factors, turns, strict=True):
                for at in range(len(tau)):
                    table[:, :, at] = factor
                    factor *= turn
            waves = weights * np.exp(1j * tau * start) / np.sinh(np.pi * tau)
            yield _one_game(tables, waves, np.tile(slack / len(frequencies), len(tau)))


@dataclass(frozen=True, eq=False)
class _Envelope:
    """exp(tilt · z) for each pair, as `weights` times a product of `tables` whose means are 1.

    Attributes:
        tilt: 1 for the exponential or small probabilities, −1 for those near 1, and else 0.
        size: The largest mean of the envelope, over some chances t that a player is present.
    """

    tilt: Floats
    tables: list[Floats]
    weights: Floats
    size: Floats

    @classmethod
    def of(cls, moves: list[Floats], start: Floats, link: str) -> "_Envelope":
        tilt = np.ones(len(start))
        if link == "logit":
            is_low, is_high = (
                cls._tilted(moves, start, sign * tilt).size < 1 / 16 for sign in (1, -1)
            )
            tilt = tilt * is_low - is_high
        return cls._tilted(moves, start, tilt)

    @classmethod
    def _tilted(cls, moves: list[Floats], start: Floats, tilt: Floats) -> "_Envelope":
        chances = np.linspace(0, 1, 5)[:, None, None]
        logs, tables = np.tile(tilt * start, (len(chances), 1)), []
        with np.errstate(divide="ignore", over="ignore"):
            for each in moves:
                top = (tilt * each).max(axis=0)
                table, known = np.exp(tilt * each - top), coalitions(len(each).bit_length() - 1)
                means = np.tensordot(np.where(known, chances, 1 - chances).prod(axis=-1), table, 1)
                logs += (np.log(means) + top).sum(axis=1)
                tables.append(table / means[len(chances) // 2])
            return cls(tilt, tables, np.exp(logs[len(chances) // 2]), np.exp(logs.max(axis=0)))


def _one_game(tables: Sequence[Numbers], weights: Numbers, slack: Floats) -> Products:
    """Make one game with one output. Each table's axes after the second are its terms."""
    flat = tuple(table.reshape(*table.shape[:2], 1, -1) for table in tables)
    return Products(flat, weights.reshape(1, -1, 1), slack.reshape(1, -1, 1))


# Kernel machines


@dataclass(frozen=True, eq=False)
class KernelMachine(ProductModel):
    """f(x) = constant + Σ_s weight_s · exp(−Σ_j rate_j · (x_j − centre_sj)²).

    Attributes:
        centres: The support vectors, as `(centres, columns)`.
        weights: `(centres, K)`.
        zero: The point about which the squares are expanded, which sets their rounding.
    """

    centres: Floats
    rates: Floats
    weights: Floats
    constant: Floats
    zero: Floats

    @property
    def width(self) -> int:
        return len(self.rates)

    @property
    def n_outputs(self) -> int:
        return len(self.constant)

    @property
    def intercept(self) -> Floats:
        return self.constant

    @property
    def term_counts(self) -> tuple[int, int]:
        return self.width, len(self.centres)

    def describe(self) -> str:
        return counted(len(self.centres), "support vector")

    def evaluate(self, rows: Floats) -> Floats:
        return self.evaluate_with_size(rows)[0]

    def evaluate_with_size(self, rows: Floats) -> tuple[Floats, Floats]:
        """The square is expanded, so a kernel is rounded as x² + centre² is."""
        found, sizes = np.empty((2, len(rows), self.n_outputs)), np.abs(self.weights)
        grown = sizes * (1 + (self.centres - self.zero) ** 2 @ self.rates)[:, None]
        for part in slices(len(rows), _NUMBERS // max(1, len(self.centres))):
            kernel = self._kernel(rows[part])
            squares = ((rows[part] - self.zero) ** 2 @ self.rates)[:, None]
            found[:, part] = kernel @ self.weights, kernel @ grown + squares * (kernel @ sizes)
        return found[0] + self.constant, found[1] + np.abs(self.constant)

    def one_output(self, output: int) -> "KernelMachine":
        return replace(self, weights=self.weights[:, [output]], constant=self.constant[[output]])

    def solve_on(
        self, layout: Layout, X: Rows, game: Game, index: Shapley, work: Work
    ) -> Attribution | None:
        if not (scores := _Scores(layout)).is_small:
            return None
        totals = Totals(X.shape[0], layout.count, self.n_outputs, index.interactions)
        # Rows are slow here, so small batches keep the progress and the time limit up to date.
        for pairs in layout.pairs(X, game, work, cost=len(self.centres) * self.width // 16 + 1):
            for part in slices(len(self.centres), 4 * BATCH // pairs.theirs.size):
                some = replace(self, centres=self.centres[part], weights=self.weights[part])
                some._add(totals, scores, pairs)
        theirs = self.evaluate(layout.derive(game.background_rows[:]))
        return totals.attribution(np.average(theirs, axis=0, weights=game.weights))

    def _add(self, totals: Totals, scores: _Scores, pairs: Pairs) -> None:
        def exponents(cells: Floats, columns: Ints) -> Floats:
            return -self.rates[columns, None, None] * (cells - self.centres.T[columns, None]) ** 2

        weights, shape = pairs.shares[:, None, None] * self.weights, (1, -1, self.n_outputs)
        ours, theirs = self._kernel(pairs.ours), self._kernel(pairs.theirs)
        for row, tables in enumerate(scores.tables(pairs, exponents, np.exp)):
            slack = _SLACK * np.abs(weights) * (ours[row] + theirs)[..., None]
            flat = tuple(each.reshape(*each.shape[:2], 1, -1) for each in tables if each.size)
            terms = Products(flat, weights.reshape(shape), slack.reshape(shape))
            totals.add(pairs.rows.start + row, scores.players, terms)

    def _kernel(self, rows: Floats) -> Floats:
        ours, centres = ((each - self.zero) * np.sqrt(self.rates) for each in (rows, self.centres))
        squares = (ours**2).sum(axis=1)[:, None] + (centres**2).sum(axis=1)
        return np.asarray(np.exp(np.minimum(2 * ours @ centres.T - squares, 0)))
