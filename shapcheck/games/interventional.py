"""The interventional game: v(S) = the mean over background rows b of f(x_S, b_rest)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from shapcheck.contract.arrays import Bools, Floats
from shapcheck.contract.codec import stored_as
from shapcheck.games.game import Game, Playable
from shapcheck.games.table import coalitions

# The most in one call of the model. Its own memory grows with the rows, as in a hidden layer.
_ROWS, _CELLS = 2**15, 2**22


@stored_as("Interventional")
@dataclass(frozen=True, eq=False)
class Interventional(Game):
    """The background rows stay whole.

    Attributes:
        weights: One for each background row, in the mean.
        link: With "logit", v(S) is the log-odds of the mean.
    """

    name = "interventional"

    weights: Floats | None = None
    link: Literal["logit"] | None = None

    def values(self, model: Playable, X: Floats, known: Bools) -> Floats:
        assert self.background is not None
        return self.total(_means(model.evaluate, X, self.background, known, self.weights))

    def total(self, prediction: Floats) -> Floats:
        if self.link is None:
            return prediction
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(np.log(prediction) - np.log1p(-prediction))

    def amplified(self, size: Floats, total: Floats) -> Floats:
        """The logit's slope is 1 / (p(1 − p)) = 2 + 2 cosh(logit p)."""
        if self.link is None:
            return size
        with np.errstate(over="ignore"):
            return np.asarray(np.abs(total) + size * (2 + 2 * np.cosh(total)))

    def arguments(self) -> dict[str, Any]:
        weights = None if self.weights is None else self.weights.copy()
        return super().arguments() | {"background_weights": weights, "link": self.link}

    def with_background_rows(self, keep: Sequence[int]) -> Self:
        weights = None if self.weights is None else self.weights[list(keep)]
        return replace(super().with_background_rows(keep), weights=weights)


def interventional_table(
    model: Callable[[Floats], ArrayLike], X: Floats, background: Floats
) -> Floats:
    """v(S) for all coalitions, as `(n, 2^M)` or `(n, K, 2^M)`."""
    return _means(model, X, background, coalitions(X.shape[1]), None)


def _means(
    model: Callable[[Floats], ArrayLike],
    X: Floats,
    background: Floats,
    known: Bools,
    weights: Floats | None,
) -> Floats:
    """One call of the model takes several pairs of a row and a coalition."""
    step, pairs = max(1, batch_size(X.shape[1]) // len(background)), len(X) * len(known)

    def means(start: int) -> Floats:
        row, coalition = np.divmod(np.arange(start, min(start + step, pairs)), len(known))
        hybrids = np.where(known[coalition, None], X[row, None], background)
        outputs = np.asarray(model(hybrids.reshape(-1, X.shape[1])), dtype=np.float64)
        outputs = outputs.reshape(len(row), len(background), *outputs.shape[1:])
        return np.asarray(np.average(outputs, axis=1, weights=weights))

    table = np.concatenate([means(start) for start in range(0, pairs, step)])
    return np.moveaxis(table.reshape(len(X), len(known), *table.shape[1:]), 1, -1)


def batch_size(width: int) -> int:
    """The most hybrid rows in one call of a model."""
    return max(1, min(_ROWS, _CELLS // width))
