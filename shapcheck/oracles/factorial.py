"""The two factorial examples of shap's notebook on interaction values in XGBoost."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import unknown
from shapcheck.contract.extras import require
from shapcheck.oracles.catalogue import linear, linear_with_product
from shapcheck.oracles.oracle import Oracle

_ROWS = 2000
_COEFFICIENTS = (2, -3, 0, 0, 0)


@dataclass(frozen=True, eq=False)
class FactorialExample:
    """A two-level design, its target, and the parameters of the one tree that fits it exactly."""

    oracle: Oracle
    X: Floats
    parameters: dict[str, Any]

    @property
    def y(self) -> Floats:
        return self.oracle(self.X)

    def fit(self) -> Any:
        """The fitted `xgboost.Booster`."""
        xgboost = require("xgboost", "Fitting a factorial example")
        return xgboost.train(self.parameters, xgboost.DMatrix(self.X, self.y), 1)


def factorial_example(name: str) -> FactorialExample:
    """The example "linear", 2·x0 − 3·x1, or "product", which adds 2·x1·x2."""
    if name == "linear":
        oracle, columns, centre = linear(_COEFFICIENTS), 3, 0.5
    elif name == "product":
        # With exact centring the split on x2 has no gain, and XGBoost does not make it.
        oracle, columns, centre = linear_with_product(_COEFFICIENTS, (1, 2), 2), 4, 0.4999
    else:
        raise unknown("factorial example", name, ["linear", "product"])
    X = np.zeros((_ROWS, len(_COEFFICIENTS)))
    for k in range(columns):
        X[:, k] = (np.arange(_ROWS) // (_ROWS // 2 ** (k + 1)) % 2 == 0) - centre
    levels = tuple(tuple(np.unique(column).tolist()) for column in X.T)
    parameters = {"eta": 1, "max_depth": columns, "base_score": 0, "lambda": 0}
    return FactorialExample(replace(oracle, levels=levels), X, parameters)


def least_squares_effects(X: Floats, design: Floats, outputs: Floats) -> Floats:
    """coefficient · (x − mean) for the rows X, from a linear fit of `outputs` on `design`."""
    mean = design.mean(axis=0)
    coefficients = np.linalg.lstsq(design - mean, outputs - outputs.mean(), rcond=None)[0]
    return np.asarray(coefficients * (X - mean))
