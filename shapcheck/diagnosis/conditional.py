"""The conditional game of a linear model, as shap's LinearExplainer estimates it."""

from collections.abc import Iterator

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.diagnosis.observation import Guess, Observation
from shapcheck.games.conditional import innovations

CONDITIONAL = "conditional game"
_MAX_FEATURES, _ORDERS = 64, 100
# Both sides are estimates, so the guess need only be this many times nearer than the truth.
_NEARER = 4
_LEAST_NUMBERS = 6


def guesses(seen: Observation) -> Iterator[Guess]:
    problem, background = seen.problem, seen.problem.game.background
    if (
        seen.part != "values"
        or background is None
        or not problem.game.is_plain
        or problem.index.order > 1
    ):
        return
    if background.shape[1] < min(len(background), _MAX_FEATURES) and problem.model.trees is None:
        text = (
            "These are values of the conditional game, in which a feature also gets credit for "
            "those that it is correlated with, as with shap's Impute masker or "
            'feature_perturbation="correlation_dependent". The audit asks for the interventional '
            "game."
        )
        yield Guess(CONDITIONAL, text, lambda: _if_near(seen, background))


def _if_near(seen: Observation, background: Floats) -> Floats:
    """The output itself if it is near the conditional values, or else the truth."""
    centred = seen.problem.X - background.mean(axis=0)
    if seen.true.size < _LEAST_NUMBERS or not np.isfinite(centred).all():
        return seen.true
    # The true values of a linear model are w × (x − μ).
    lengths = np.maximum((centred**2).sum(axis=0), np.finfo(np.float64).tiny)
    weights = np.einsum("nm,nmk->mk", centred, seen.true) / lengths[:, None]
    if (np.abs(centred[..., None] * weights - seen.true) > seen.slack).any():
        return seen.true
    guessed = _conditional_values(centred, np.atleast_2d(np.cov(background.T)), weights)
    miss, error = (np.linalg.norm(seen.actual - each) for each in (guessed, seen.true))
    return seen.actual if _NEARER * miss < error else seen.true


def _conditional_values(centred: Floats, covariance: Floats, weights: Floats) -> Floats:
    """The mean over orders. In one, a feature adds the effect of what is new in it."""
    width, random = len(covariance), np.random.default_rng(0)
    ridge = np.diag(1e-9 * np.diag(covariance) + np.finfo(np.float32).tiny)
    drawn = np.array([random.permutation(width) for _ in range(_ORDERS)])
    orders = np.vstack([drawn, drawn[:, ::-1]])
    news, effects = innovations(centred, covariance + ridge, orders)
    values = np.zeros((*centred.shape, weights.shape[1]))
    for order, new, gain in zip(orders, news, effects @ weights, strict=True):
        values[:, order] += new[..., None] * gain
    return values / len(orders)
