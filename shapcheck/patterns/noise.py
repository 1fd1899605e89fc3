"""Fits trees to noisy labels of a threshold model, whose true values are known.

A label is 1 where the model is 1, and elsewhere with chance p. So the regression function is
p + (1 − p)·f, and its values are (1 − p)·φ.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapcheck import models
from shapcheck.checks.tolerance import VALUES, Tolerance
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import as_attribution
from shapcheck.contract.errors import UsageError, unknown
from shapcheck.contract.explainer import Explainer
from shapcheck.contract.extensions import require
from shapcheck.games import MOBIUS_INDICES
from shapcheck.oracles import Oracle
from shapcheck.patterns.decomposition import table_of
from shapcheck.truth import Truth, problem_of

FOREST = "sklearn.RandomForestRegressor"
# Regressors, since their output estimates the regression function itself.
LEARNERS: dict[str, dict[str, Any]] = {
    FOREST: {"n_estimators": 50, "min_samples_leaf": 50},
    "sklearn.ExtraTreesRegressor": {"n_estimators": 50, "min_samples_leaf": 20},
    "sklearn.GradientBoostingRegressor": {"n_estimators": 50, "max_depth": 4},
    "sklearn.HistGradientBoostingRegressor": {"max_iter": 50, "min_samples_leaf": 50},
    "xgboost.XGBRegressor": {"n_estimators": 50, "max_depth": 4, "learning_rate": 0.1},
    "lightgbm.LGBMRegressor": {"n_estimators": 50, "min_child_samples": 50, "verbose": -1},
}
_BACKGROUND_ROWS = 100


def regression_function(oracle: Oracle, noise: float = 0.2) -> Oracle:
    """Return the mean label as an oracle over uniform features, whose values are the truth.

    With the noise p, the mean label is p + (1 − p)·f, so its values are (1 − p) times the oracle's.
    """
    if not 0 <= noise <= 1:
        raise UsageError(f"noise is a probability from 0 to 1, not {noise}.")
    scaled = oracle.uniform().scaled(1 - noise)
    return replace(scaled, intercept=scaled.intercept + noise)


def noisy_labels(oracle: Oracle, X: Any, noise: float = 0.2, *, seed: int = 0) -> Floats:
    """Draw labels that are 1 where the oracle is 1, and elsewhere with probability `noise`."""
    if not np.isin(oracle(X), (0, 1)).all():
        raise UsageError(f"Noisy labels need a model whose outputs are 0 and 1, unlike {oracle}.")
    chance = regression_function(oracle, noise)(X)
    # A stream of its own, or rows drawn from the same seed would decide their own noise.
    draws = np.random.default_rng(seed).spawn(1)[0].uniform(size=len(chance))
    return (draws < chance).astype(np.float64)


@dataclass(frozen=True)
class Assessment:
    """The explainer's error and the fit's error, kept apart.

    Attributes:
        explainer_error: The explainer's worst error against the fitted model's exact values.
        bound: The error that a pass allows in that row.
        fit_error: The mean absolute gap between the fitted model's exact values and the truth.
            The explainer has no part in it.
    """

    explainer_error: float
    bound: float
    fit_error: float

    @property
    def exact(self) -> bool:
        return self.explainer_error <= self.bound

    def __str__(self) -> str:
        return (
            f"Explainer against the fitted model: {'exact' if self.exact else 'WRONG'} "
            f"(worst error {self.explainer_error:.2g}, bound {self.bound:.2g})\n"
            f"Fitted model against the truth: mean absolute gap {self.fit_error:.2g}"
        )


@dataclass(frozen=True, eq=False)
class NoisyFit:
    """A fitted model, its training data, and the regression function that it estimates."""

    model: Any
    X: Floats
    y: Floats
    truth: Oracle

    def assess(self, explainer: Explainer, X: Any, background: Any = None) -> Assessment:
        """Judge the explainer and the fit at the rows X, in the explainer's game.

        The default background of the interventional game is the first 100 training rows.
        """
        if not isinstance(explainer, Explainer) or explainer.sampling:
            raise UsageError("assess() takes an exact explainer, declared by shapcheck.explainer.")
        if explainer.index in MOBIUS_INDICES:
            raise UsageError(f'assess() compares Shapley values, not index="{explainer.index}".')
        read, rows = models.read(self.model), table_of("X", X)
        if read.schema.model_class not in explainer.classes:
            raise UsageError(
                f"{explainer.name} does not claim to explain a {read.schema.model_class}."
            )
        if explainer.game == "path_dependent":
            if background is not None:
                raise UsageError(f"{explainer.name} is path-dependent, so it takes no background.")
        elif background is None:
            background = self.X[: min(_BACKGROUND_ROWS, explainer.max_background or len(self.X))]
        fitted = Truth.of(problem_of(read, rows, background))
        fit_error = np.abs(fitted.values - self.truth.values(rows, background)).mean()
        returned = explainer.run(
            model=self.model, X=rows, background=background, interactions=False
        )
        actual = as_attribution(returned, rows.shape).values
        found = Tolerance(explainer.precision).compare(fitted, "", fitted.values, actual, VALUES)
        assert found.passing is not None
        worst = np.argmax(found.error - found.passing)
        error, bound = found.error.flat[worst], found.passing.flat[worst]
        return Assessment(float(error), float(bound), float(fit_error))


def fit_noisy(
    oracle: Oracle,
    model_class: str = FOREST,
    *,
    noise: float = 0.2,
    rows: int = 20_000,
    seed: int = 0,
    **options: Any,
) -> NoisyFit:
    """Fit one of `LEARNERS` to noisy labels at uniform rows. `options` go to its constructor."""
    if model_class not in LEARNERS:
        raise unknown("learner", model_class, LEARNERS)
    if rows < 1:
        raise UsageError(f"rows must be at least 1, not {rows}.")
    library, name = model_class.split(".")
    module = require("sklearn.ensemble" if library == "sklearn" else library, f"Fitting a {name}")
    X = np.random.default_rng(seed).uniform(size=(rows, oracle.n_features))
    y = noisy_labels(oracle, X, noise, seed=seed)
    model = getattr(module, name)(**{**LEARNERS[model_class], "random_state": seed, **options})
    return NoisyFit(model.fit(X, y), X, y, regression_function(oracle, noise))
