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

# The most cells in one call of the model.
_CELLS = 2**22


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
        return prediction if self.link is None else np.log(prediction) - np.log1p(-prediction)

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
    step = max(1, _CELLS // background.size)

    def means(x: Floats, chunk: Bools) -> Floats:
        hybrids = np.where(chunk[:, None, :], x, background).reshape(-1, X.shape[1])
        outputs = np.asarray(model(hybrids), dtype=np.float64)
        outputs = outputs.reshape(len(chunk), len(background), *outputs.shape[1:])
        return np.asarray(np.average(outputs, axis=1, weights=weights))

    starts = range(0, len(known), step)
    table = [np.concatenate([means(x, known[s : s + step]) for s in starts]) for x in X]
    return np.moveaxis(np.array(table), 1, -1)
