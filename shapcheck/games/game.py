"""Games: who the players are, and what a coalition S of known features is worth for a row.

There are three games. They differ in how they fill in the features that are not known:

- `Interventional` takes them from background rows, and averages the model's outputs.
- `PathDependent` averages over the branches of a tree by cover, and has no background.
- `Conditional` draws them from a Gaussian distribution, given the known features.

Other code does not ask which game it has. A game lists its own tables of rows, maps a function over
them, describes itself, and picks the model's closed form that applies to it.

A game holds its background in the same form as the explained rows: as the user gave it, or encoded.
The methods that take a model need encoded rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.codec import stored_as
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import GameName
from shapcheck.games.formulas import coalitions
from shapcheck.games.hierarchies import Merges, linkage, pruned
from shapcheck.games.indices import INDICES, SHAPLEY, Index, OwenValues, Shapley, TermSums
from shapcheck.tables.containers import take

# The longest that an enumeration may be estimated to take, unless the caller allows more.
TIME_LIMIT = 600.0
# The limits on one call of a model, whose own memory grows with the rows, as in a hidden layer.
_BATCH_ROWS, _BATCH_CELLS = 2**15, 2**22
# The usual rounding bound has room for a correlation matrix with this condition number.
_WELL_CONDITIONED = 128


class Playable(Protocol):
    """What the games need from a model. `models.Model` implements and documents these methods."""

    def evaluate(self, rows: Floats) -> Floats: ...

    def evaluate_shifted(self, rows: Floats, offset: Floats) -> Floats: ...

    def mean_by_covers(self, X: Floats, known: Bools) -> Floats: ...

    def solve_interventional(
        self, X: Any, game: "Interventional", index: Shapley, work: "Work"
    ) -> Attribution | None: ...

    def solve_path_dependent(
        self, X: Any, game: "PathDependent", index: Shapley, work: "Work"
    ) -> Attribution | None: ...

    def add_interventional_parts(self, sums: TermSums, X: Any, game: "Interventional") -> bool: ...

    def add_path_dependent_parts(self, sums: TermSums, X: Any, game: "PathDependent") -> bool: ...


@dataclass(frozen=True)
class Work:
    """The options of a long computation. See `shapcheck.exact`.

    Attributes:
        progress: Called with the work done and the total.
        seconds: The longest that an enumeration may be estimated to take.
    """

    n_jobs: int | None = None
    progress: Callable[[int, int], object] | None = None
    seconds: float = TIME_LIMIT

    def __post_init__(self) -> None:
        if not (isinstance(self.seconds, Real) and self.seconds > 0):
            raise UsageError(f"time_limit must be a number of seconds, not {self.seconds!r}.")
        if self.progress is not None and not callable(self.progress):
            raise UsageError(
                f"progress must be a function of (done, total), not {self.progress!r}."
            )


@dataclass(frozen=True, eq=False)
class Game(ABC):
    """A game defines v(S), the output when only the players in S are known.

    A subclass computes that in `values`. It needs a `stored_as` tag, so that cases can be saved.

    Attributes:
        name: The name by which an explainer declares this game.
        waived: The names of the checks that do not hold in this game.
        averages_outputs: Whether v(S), before any link, is the mean output on hybrid rows.
        background: The rows that replace unknown features, if the game has any.
        groups: The columns of each player. With None, each column is a player.
        hierarchy: The clusters of the players, if Owen values are wanted.
    """

    name: ClassVar[GameName]
    waived: ClassVar[frozenset[str]] = frozenset()
    averages_outputs: ClassVar[bool] = False

    background: Floats | None = None
    groups: tuple[tuple[int, ...], ...] | None = None
    hierarchy: Merges | None = field(default=None, kw_only=True)

    # The worth of coalitions

    @abstractmethod
    def values(self, model: Playable, X: Floats, known: Bools) -> Floats:
        """Compute v(S) as `(n, K, C)`, for C coalitions whose columns `known` marks as `(C, M)`."""

    def shifted_values(self, model: Playable, X: Floats, known: Bools, offset: Floats) -> Floats:
        """Compute `values` for a model that adds each row's offset to its margins."""
        return self.values(model, X, known) + offset[..., None]

    def table(self, model: Playable, X: Floats) -> Floats:
        """Compute v(S) for all coalitions of the P players, as `(n, K, 2^P)`."""
        width = X.shape[1]
        return self.values(model, X, coalitions(self.player_count(width))[:, self.players(width)])

    def base(self, model: Playable, X: Floats) -> Floats:
        """Compute v(∅), which is the same for all rows, as `(1, K)`."""
        return self.values(model, X[:1], np.zeros((1, X.shape[1]), dtype=np.bool_))[..., 0]

    def totals(self, model: Playable, X: Floats) -> Floats:
        """Compute v(all) − v(∅), to which each row's Shapley values add up, as `(n, K)`."""
        ends = self.values(model, X, np.repeat([[False], [True]], X.shape[1], axis=1))
        return np.asarray(ends[..., 1] - ends[..., 0])

    def total(self, prediction: Floats) -> Floats:
        """Convert the model's prediction to v(all players), by applying the link if any."""
        return prediction

    def amplified(self, size: Floats, total: Floats) -> Floats:
        """Convert the size of a prediction's terms to the size that sets its `total`'s rounding."""
        return size

    # Closed forms

    def solve(self, model: Playable, X: Any, index: Shapley, work: Work) -> Attribution | None:
        """Compute Shapley values by the model's closed form for this game, or return None."""
        return None

    def add_parts(self, model: Playable, X: Any, sums: TermSums) -> bool:
        """Add the model's game as a sum of small games. Return False if no such sum is known."""
        return False

    # The background

    @property
    def weights(self) -> Floats | None:
        """The weight of each background row, or None if no row counts more than another."""
        return None

    @property
    def link(self) -> Literal["logit"] | None:
        """The function that is applied to the mean output of a coalition, if any."""
        return None

    @property
    def backgrounds(self) -> tuple[Floats, ...]:
        """The game's own tables of rows: its background, or nothing."""
        return () if self.background is None else (self.background,)

    @property
    def background_rows(self) -> Floats:
        """The background, for code that only applies to a game that has one."""
        (rows,) = self.backgrounds
        return rows

    @property
    def background_size(self) -> int:
        return sum(int(rows.shape[0]) for rows in self.backgrounds)

    def tables(self, X: Floats) -> tuple[Floats, ...]:
        """Return every table of rows that the model sees: X, and then the background if any."""
        return X, *self.backgrounds

    def stand_ins(self, X: Floats) -> Floats:
        """Return rows whose cells are as large as any value that replaces an unknown feature."""
        return self.tables(X)[-1]

    def map_background(self, function: Callable[[Any], Any]) -> Self:
        """Return the game with `function` applied to its background, if it has one."""
        return replace(self, background=next(map(function, self.backgrounds), None))

    def with_background(self, rows: Floats) -> Self:
        """Return the game with another background, whose rows all have the same weight."""
        return replace(self, background=rows)

    def with_background_rows(self, keep: Sequence[int]) -> Self:
        """Return the game with only these rows of its background."""
        return self.map_background(lambda rows: take(rows, np.array(keep)))

    def with_settings(self, **settings: Any) -> Self:
        """Return the game with other values for some of its own fields, such as `link`."""
        return replace(self, **settings)

    # The players

    def player_count(self, width: int) -> int:
        return width if self.groups is None else len(self.groups)

    def players(self, width: int) -> Ints:
        """Return the player of each column."""
        players = np.arange(width)
        for player, columns in enumerate(self.groups or ()):
            players[list(columns)] = player
        return players

    def with_columns(self, keep: Sequence[int]) -> Self:
        """Return the game over only these columns, renumbered in the order of `keep`."""
        number = {column: at for at, column in enumerate(keep)}
        kept = (tuple(number[j] for j in group if j in number) for group in self.groups or ())
        return replace(
            self.map_background(lambda rows: rows[:, list(keep)]),
            groups=tuple(filter(None, kept)) or None,
            hierarchy=pruned(self.hierarchy or (), keep) or None,
        )

    # What explainers and readers are told

    @property
    def is_plain(self) -> bool:
        """Whether the game has no setting except its background."""
        return all(v is None for name, v in vars(self).items() if name != "background")

    @abstractmethod
    def describe_base(self) -> str:
        """Say what v(∅) is."""

    def arguments(self) -> dict[str, Any]:
        """Return the arguments that describe this game to an explainer, by name."""
        groups = None if self.groups is None else list(map(list, self.groups))
        hierarchy = None if self.hierarchy is None else linkage(self.hierarchy)
        return {"background": self.background, "groups": groups, "hierarchy": hierarchy}


@stored_as("Interventional")
@dataclass(frozen=True, eq=False)
class Interventional(Game):
    """v(S) is the mean of f(x_S, b_rest) over the background rows b, each of which stays whole.

    Attributes:
        weights: The weight of each background row in that mean.
        link: With "logit", v(S) is the log-odds of the mean.
    """

    name = "interventional"
    averages_outputs = True

    weights: Floats | None = None
    link: Literal["logit"] | None = None

    def values(self, model: Playable, X: Floats, known: Bools) -> Floats:
        return self.total(self.mean_outputs(model.evaluate, X, known))

    def shifted_values(self, model: Playable, X: Floats, known: Bools, offset: Floats) -> Floats:
        """A hybrid row gets the offset of its explained row, before the model's own link."""
        means = [
            self.mean_outputs(partial(model.evaluate_shifted, offset=shift), row, known)
            for row, shift in zip(X[:, None], offset[:, None], strict=True)
        ]
        return self.total(np.concatenate(means))

    def mean_outputs(
        self, function: Callable[[Floats], ArrayLike], X: Floats, known: Bools
    ) -> Floats:
        """Average a function over the hybrid rows of each row and coalition, in batches."""
        background, pairs = self.background_rows, len(X) * len(known)
        step = max(1, batch_size(X.shape[1]) // len(background))

        def means(start: int) -> Floats:
            row, coalition = np.divmod(np.arange(start, min(start + step, pairs)), len(known))
            hybrids = np.where(known[coalition, None], X[row, None], background)
            outputs = np.asarray(function(hybrids.reshape(-1, X.shape[1])), dtype=np.float64)
            outputs = outputs.reshape(len(row), len(background), *outputs.shape[1:])
            return np.asarray(np.average(outputs, axis=1, weights=self.weights))

        table = np.concatenate([means(start) for start in range(0, pairs, step)])
        return np.moveaxis(table.reshape(len(X), len(known), *table.shape[1:]), 1, -1)

    def totals(self, model: Playable, X: Floats) -> Floats:
        # One call of the model is enough.
        own, others = np.split(model.evaluate(np.vstack(self.tables(X))), [len(X)])
        return np.asarray(self.total(own) - self.total(np.average(others, 0, self.weights)))

    def total(self, prediction: Floats) -> Floats:
        if self.link is None:
            return prediction
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(np.log(prediction) - np.log1p(-prediction))

    def amplified(self, size: Floats, total: Floats) -> Floats:
        if self.link is None:
            return size
        # The logit's slope is 1 / (p(1 − p)) = 2 + 2 cosh(logit p).
        with np.errstate(over="ignore"):
            return np.asarray(np.abs(total) + size * (2 + 2 * np.cosh(total)))

    def solve(self, model: Playable, X: Any, index: Shapley, work: Work) -> Attribution | None:
        # A link is applied after the mean, so the game is no longer the sum of the model's parts.
        return None if self.link else model.solve_interventional(X, self, index, work)

    def add_parts(self, model: Playable, X: Any, sums: TermSums) -> bool:
        return not self.link and model.add_interventional_parts(sums, X, self)

    def with_background(self, rows: Floats) -> Self:
        return replace(self, background=rows, weights=None)

    def with_background_rows(self, keep: Sequence[int]) -> Self:
        weights = None if self.weights is None else self.weights[list(keep)]
        return replace(super().with_background_rows(keep), weights=weights)

    def describe_base(self) -> str:
        mean = "mean" if self.weights is None else "weighted mean"
        mean = f"log-odds of the {mean}" if self.link else mean
        return f"the {mean} over the background {'row' if self.background_size == 1 else 'rows'}"

    def arguments(self) -> dict[str, Any]:
        weights = None if self.weights is None else self.weights.copy()
        return super().arguments() | {"background_weights": weights, "link": self.link}


def interventional_table(
    model: Callable[[Floats], ArrayLike], X: Floats, background: Floats
) -> Floats:
    """Compute v(S) of a function for all coalitions, as `(n, 2^M)` or `(n, K, 2^M)`."""
    return Interventional(background).mean_outputs(model, X, coalitions(X.shape[1]))


def batch_size(width: int) -> int:
    """Return the most hybrid rows of this width to pass to a model in one call."""
    return max(1, min(_BATCH_ROWS, _BATCH_CELLS // width))


@stored_as("PathDependent")
@dataclass(frozen=True, eq=False)
class PathDependent(Game):
    """A split on a feature in S follows the row. Any other split averages its children by cover."""

    name = "path_dependent"

    def values(self, model: Playable, X: Floats, known: Bools) -> Floats:
        return model.mean_by_covers(X, known)

    def base(self, model: Playable, X: Floats) -> Floats:
        # The tree kernel is much faster than `mean_by_covers`.
        found = self.solve(model, X[:1], SHAPLEY, Work())
        return super().base(model, X) if found is None or found.base is None else found.base

    def solve(self, model: Playable, X: Any, index: Shapley, work: Work) -> Attribution | None:
        return model.solve_path_dependent(X, self, index, work)

    def add_parts(self, model: Playable, X: Any, sums: TermSums) -> bool:
        return model.add_path_dependent_parts(sums, X, self)

    def describe_base(self) -> str:
        return "the mean of the leaves, each weighted by its share of the training data (its cover)"


@stored_as("Conditional")
@dataclass(frozen=True, eq=False, kw_only=True)
class Conditional(Game):
    """v(S) = E[f(X) | X_S = x_S] for Gaussian features. It is exact for models up to quadratic.

    Given x_S, the features have the mean m = μ + Σ[:, S] Σ[S, S]⁻¹ (x − μ)[S], and some covariance
    C. For a linear model, v(S) = f(m). A quadratic model with the Hessian H adds ½ tr(H C).

    The explainer takes `mean`, `(M,)`, and `covariance`, `(M, M)` and positive definite. It gets
    scikit-learn's linear models, or functions that are linear or quadratic, on up to 13 features.
    Only the scenarios without thresholds or background rows run, and `correlations` varies the
    covariance. The check `unused` is skipped. If the condition number of the correlations is above
    128, the rounding bound grows in proportion to it.

    Implementation:

    With C = L Lᵀ, that trace is Σ_j (f(m + L_j) + f(m − L_j) − 2 f(m)) over the columns of L.

    Attributes:
        mean: μ.
        covariance: Σ, which must be positive definite.
    """

    name = "conditional"
    # A feature that the model never reads still gets credit for the features that it predicts.
    waived = frozenset({"unused"})

    mean: Floats
    covariance: Floats

    def values(self, model: Playable, X: Floats, known: Bools) -> Floats:
        orders = np.argsort(~known, axis=1, kind="stable")
        is_known = np.take_along_axis(known, orders, axis=1)
        residuals, effects = innovations(X - self.mean, self.covariance, orders)
        means = self.mean + (residuals * is_known[:, None]) @ effects
        means = np.where(known[:, None], X, means)
        steps = effects * ~is_known[..., None]
        found = []
        for mean in means.swapaxes(0, 1):
            points = mean[:, None] + np.concatenate([0 * steps[:, :1], steps, -steps], axis=1)
            outputs = model.evaluate(points.reshape(-1, X.shape[1])).reshape(*points.shape[:2], -1)
            found.append(outputs[:, 0] + (outputs - outputs[:, :1]).sum(axis=1) / 2)
        return np.moveaxis(np.array(found), 1, -1)

    def amplified(self, size: Floats, total: Floats) -> Floats:
        """Solving with a nearly singular matrix loses digits in proportion to its condition."""
        deviations = np.sqrt(np.diag(self.covariance))
        condition = np.linalg.cond(self.covariance / np.outer(deviations, deviations))
        return size * max(1.0, float(condition) / _WELL_CONDITIONED)

    def stand_ins(self, X: Floats) -> Floats:
        # In standard deviations, no conditional mean is further from μ than the Mahalanobis
        # distance of x.
        residuals, _ = innovations(X - self.mean, self.covariance, np.arange(X.shape[1])[None])
        radius = (1 + np.linalg.norm(residuals, axis=-1).max()) * np.sqrt(np.diag(self.covariance))
        return np.array([self.mean - radius, self.mean + radius])

    def with_columns(self, keep: Sequence[int]) -> Self:
        mean, covariance = self.mean[list(keep)], self.covariance[np.ix_(keep, keep)]
        return replace(super().with_columns(keep), mean=mean, covariance=covariance)

    def describe_base(self) -> str:
        return "the mean over the Gaussian distribution"

    def arguments(self) -> dict[str, Any]:
        gaussian = {"mean": self.mean.copy(), "covariance": self.covariance.copy()}
        return super().arguments() | gaussian


def innovations(centred: Floats, covariance: Floats, orders: Ints) -> tuple[Floats, Floats]:
    """Reveal Gaussian features one at a time, in each of several orders, by the Cholesky factor.

    Returns:
        `(orders, n, M)`: at each position of the order, the feature's standardized residual, given
            the features before it.
        `(orders, M, M)`: how far one unit of that residual moves the mean of each feature.
    """
    lower = np.linalg.cholesky(covariance[orders[:, :, None], orders[:, None]])
    residuals = np.linalg.solve(lower, centred.T[orders])
    effects = np.take_along_axis(lower, np.argsort(orders, axis=1)[..., None], axis=1)
    return np.asarray(residuals).swapaxes(1, 2), np.asarray(effects).swapaxes(1, 2)


def game_of(background: Any) -> Game:
    """Return the game that a user means by passing this background, or by passing None."""
    return PathDependent() if background is None else Interventional(background)


def declared_index(name: str, order: int | None, game: Game | None = None) -> Index:
    """Return the index that an explainer with this declaration must give in the game."""
    if game is not None and game.hierarchy is not None:
        return OwenValues(is_flat=True, hierarchy=game.hierarchy)
    return INDICES[name].as_declared(order)
