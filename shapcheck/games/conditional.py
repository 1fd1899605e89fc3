"""The conditional game of Gaussian features: v(S) = E[f(X) | X_S = x_S].

Given x_S, the features have the mean m = μ + Σ[:, S] Σ[S, S]⁻¹ (x − μ)[S], and a covariance L Lᵀ.
For a linear model, v(S) = f(m). A quadratic one with the Hessian H adds ½ tr(H L Lᵀ), which is
½ Σ_j (f(m + L_j) + f(m − L_j) − 2 f(m)) over the columns of L. For other models that is not exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.codec import stored_as
from shapcheck.games.game import Game, Playable


@stored_as("Conditional")
@dataclass(frozen=True, eq=False, kw_only=True)
class Conditional(Game):
    """The covariance is positive definite."""

    name = "conditional"
    # A feature that the model never reads gets credit for those that it tells about.
    waived = frozenset({"unused"})

    mean: Floats
    covariance: Floats

    def values(self, model: Playable, X: Floats, known: Bools) -> Floats:
        orders = np.argsort(~known, axis=1, kind="stable")
        is_known = np.take_along_axis(known, orders, axis=1)
        news, effects = innovations(X - self.mean, self.covariance, orders)
        middles = self.mean + (news * is_known[:, None]) @ effects
        middles = np.where(known[:, None], X, middles)
        steps = effects * ~is_known[..., None]
        found = []
        for middle in middles.swapaxes(0, 1):
            points = middle[:, None] + np.concatenate([0 * steps[:, :1], steps, -steps], axis=1)
            outputs = model.evaluate(points.reshape(-1, X.shape[1])).reshape(*points.shape[:2], -1)
            found.append(outputs[:, 0] + (outputs - outputs[:, :1]).sum(axis=1) / 2)
        return np.moveaxis(np.array(found), 1, -1)

    def stand_ins(self, X: Floats) -> Floats:
        """No conditional mean is further from μ, in standard deviations, than x by Mahalanobis."""
        news, _ = innovations(X - self.mean, self.covariance, np.arange(X.shape[1])[None])
        radius = (1 + np.linalg.norm(news, axis=-1).max()) * np.sqrt(np.diag(self.covariance))
        return np.array([self.mean - radius, self.mean + radius])

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {
            "mean": self.mean.copy(),
            "covariance": self.covariance.copy(),
        }

    def with_columns(self, keep: Sequence[int]) -> Self:
        mean, covariance = self.mean[list(keep)], self.covariance[np.ix_(keep, keep)]
        return replace(super().with_columns(keep), mean=mean, covariance=covariance)


def innovations(centred: Floats, covariance: Floats, orders: Ints) -> tuple[Floats, Floats]:
    """What each feature of an order tells beyond those before it, by the Cholesky factor.

    Returns:
        `(orders, n, M)`: what is new at each place of the order, in standard deviations.
        `(orders, M, M)`: how far one of those at a place moves the mean of each feature.
    """
    lower = np.linalg.cholesky(covariance[orders[:, :, None], orders[:, None]])
    news = np.linalg.solve(lower, centred.T[orders])
    effects = np.take_along_axis(lower, np.argsort(orders, axis=1)[..., None], axis=1)
    return np.asarray(news).swapaxes(1, 2), np.asarray(effects).swapaxes(1, 2)
