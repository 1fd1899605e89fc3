"""The named analytic models, and the two examples of shap's notebook on XGBoost's interactions.

A threshold model gets the midpoints of equal cells of [0, 1] as its levels. With a threshold
such as 0.8 or 3/8, whose denominator is at most 100, its values are those of uniform features.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UsageError, unknown
from shapcheck.contract.extensions import require
from shapcheck.oracles.oracle import Oracle
from shapcheck.oracles.terms import (
    Join,
    Levels,
    Power,
    Product,
    Step,
    SumStep,
    cells_for,
    midpoints,
)

# Models

FACTORIAL = (-0.5, 0.5)


def and_model(thresholds: Sequence[float], directions: str | Sequence[str] = ">") -> Oracle:
    """Build the model that is 1 where every inequality holds.

    With p_j the chance that inequality j holds: v(S) = Π_{j∈S} [it holds at x] · Π_{j∉S} p_j.
    """
    return _logical("and", thresholds, directions)


def or_model(thresholds: Sequence[float], directions: str | Sequence[str] = ">") -> Oracle:
    """Build the model that is 1 where any inequality holds.

    v(S) = 1 − Π_{j∈S} [it fails at x] · Π_{j∉S} (1 − p_j).
    """
    return _logical("or", thresholds, directions)


def xor_model(thresholds: Sequence[float], directions: str | Sequence[str] = ">") -> Oracle:
    """Build the model that is 1 where an odd number of the inequalities hold.

    v(S) = ½ − ½ · Π_{j∈S} (∓1) · Π_{j∉S} (1 − 2p_j).
    """
    return _logical("xor", thresholds, directions)


def sum_threshold(threshold: float, direction: str = ">", *, cells: int | None = None) -> Oracle:
    """Build the model that is 1 where x0 + x1 > threshold, on a `cells` × 2·`cells` grid.

    At rows on multiples of 1/`cells` its values are those of uniform features. The default
    grid has the threshold and the tenths on its borders. For any other row, see `.uniform()`.
    """
    if not 0 < threshold < 2:
        raise UsageError(f"The threshold of a sum must lie between 0 and 2, not {threshold}.")
    cells = math.lcm(cells_for(threshold), 10) if cells is None else cells
    if cells < 1:
        raise UsageError(f"cells must be at least 1, not {cells}.")
    term = SumStep(1.0, (0, 1), direction, float(threshold))
    return Oracle((term,), (midpoints(cells), midpoints(2 * cells)))


def polynomial(
    coefficients: Mapping[tuple[int, ...], float],
    *,
    levels: Sequence[float] = FACTORIAL,
    n_features: int | None = None,
) -> Oracle:
    """Build Σ c · Π x_j. The key (0, 0, 2) stands for x0² · x2, and () for the intercept.

    Each monomial is a product game with a_j = x_j^p, and b_j the mean of level^p.
    """
    terms = tuple(
        Product(float(weight), tuple(Power(j, power) for j, power in Counter(key).items()))
        for key, weight in coefficients.items()
        if key and weight
    )
    if n_features is None:
        n_features = 1 + max((j for key in coefficients for j in key), default=0)
    if not len(levels):
        raise UsageError("A feature needs at least one level.")
    return Oracle(terms, (tuple(map(float, levels)),) * n_features, float(coefficients.get((), 0)))


def linear(
    coefficients: Sequence[float], intercept: float = 0.0, *, levels: Sequence[float] = FACTORIAL
) -> Oracle:
    """Build intercept + Σ c_j·x_j, for which φ_j = c_j·(x_j − mean_j) and no pair interacts."""
    return polynomial(_linear(coefficients, intercept), levels=levels)


def linear_with_product(
    coefficients: Sequence[float],
    pair: tuple[int, int],
    weight: float,
    intercept: float = 0.0,
    *,
    levels: Sequence[float] = FACTORIAL,
) -> Oracle:
    """Build a linear model plus w·x_i·x_j, for which φ_ij = w/2 · (x_i − mean_i)(x_j − mean_j)."""
    return polynomial({**_linear(coefficients, intercept), pair: weight}, levels=levels)


def weighted_sum(parts: Iterable[tuple[float, Oracle]], intercept: float = 0.0) -> Oracle:
    """Build intercept + Σ weight · oracle. Use `.placed()` to give the parts different columns.

    A feature that several parts use gets the finest common grid if all of them have midpoint
    grids, and otherwise the levels of the first.
    """
    scaled = [oracle.scaled(float(weight)) for weight, oracle in parts]
    if not scaled:
        raise UsageError("weighted_sum needs at least one (weight, oracle) pair.")
    width = max(oracle.n_features for oracle in scaled)
    levels = [_common([o.levels[j] for o in scaled if j in o.used]) for j in range(width)]
    terms = tuple(term for oracle in scaled for term in oracle.terms)
    return Oracle(terms, tuple(levels), intercept + sum(o.intercept for o in scaled))


def _linear(coefficients: Sequence[float], intercept: float) -> dict[tuple[int, ...], float]:
    return {(): intercept, **{(j,): weight for j, weight in enumerate(coefficients)}}


def _logical(join: Join, thresholds: Sequence[float], directions: str | Sequence[str]) -> Oracle:
    each = [directions] * len(thresholds) if isinstance(directions, str) else directions
    if len(each) != len(thresholds) or not len(thresholds):
        raise UsageError("Give at least one threshold, and one direction or one for each.")
    if not all(0 < threshold < 1 for threshold in thresholds):
        raise UsageError(f"Thresholds must lie between 0 and 1, not {list(thresholds)}.")
    steps = tuple(Step(j, each[j], float(t)) for j, t in enumerate(thresholds))
    levels = tuple(midpoints(cells_for(step.threshold)) for step in steps)
    return Oracle((Product(1.0, steps, join),), levels)


def _common(choices: Sequence[Levels]) -> Levels:
    grids = [len(c) for c in choices if c is not None and c == midpoints(len(c))]
    if len(grids) < len(choices):
        return choices[0]
    return midpoints(math.lcm(*grids) if grids else 2)


# The factorial examples of shap's notebook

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
        """Fit the tree, and return the `xgboost.Booster`."""
        xgboost = require("xgboost", "Fitting a factorial example")
        return xgboost.train(self.parameters, xgboost.DMatrix(self.X, self.y), 1)


def factorial_example(name: str) -> FactorialExample:
    """Build the example "linear", 2·x0 − 3·x1, or "product", which adds 2·x1·x2.

    Both come from shap's notebook "Basic SHAP Interaction Value Example in XGBoost", which fits one
    tree to a two-level design. `shapcheck figures` prints their exact values beside the published
    ones.
    """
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
    """Fit `outputs` linearly on `design`, and return coefficient · (x − mean) for the rows X."""
    mean = design.mean(axis=0)
    coefficients = np.linalg.lstsq(design - mean, outputs - outputs.mean(), rcond=None)[0]
    return np.asarray(coefficients * (X - mean))
