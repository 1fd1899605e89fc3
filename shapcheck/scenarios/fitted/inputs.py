"""Hazards in the data to which a model is fitted, and in the rows that it then meets."""

from functools import partial
from typing import Any

import numpy as np

from shapcheck.scenarios.containers import sparse_recipes
from shapcheck.scenarios.draws import Axis
from shapcheck.scenarios.fitted import data
from shapcheck.scenarios.hazard import Hazard
from shapcheck.scenarios.recipe import Recipe

_with_nan = partial(Recipe, training=data.in_training(np.nan), whole=False, missing=True)


def _passed_as(container: str, classes: str = "*", **setup: Any) -> Recipe:
    return Recipe(classes, trained_on=container, containers=(container, container), **setup)


def _marked(classes: str, options: dict[str, Any], marker: float, *beside: float) -> Recipe:
    is_alone = not beside
    return Recipe(classes, options, training=data.in_training(marker, *beside), mixes=is_alone)


ties = Hazard(
    "fitted-ties",
    None,
    "Rows that lie exactly on fitted thresholds",
    [
        Recipe("*", training=data.on_grid(0), axis=Axis(8.0, 4.0)),
    ],
    search=0.125,
)
decimals = Hazard(
    "fitted-decimals",
    None,
    "Features with one decimal, which rounding puts on either side of a threshold",
    [
        Recipe("*", training=data.on_grid(1), axis=Axis(0.9, 0.4)),
    ],
)
epoch_seconds = Hazard(
    "fitted-epoch-seconds",
    None,
    "Timestamps, of which float32 tells only every 128th apart",
    [
        Recipe("*", training=data.on_grid(0), axis=Axis(1.7e9 + 37, 300.0)),
    ],
)
nan = Hazard(
    "fitted-nan",
    "value",
    "Missing values in training and in the rows",
    [
        _with_nan("*", needs="nan"),
        _with_nan("catboost.*", {"nan_mode": "Max"}),
        _with_nan("lightgbm.*", {"use_missing": False}),
    ],
    ["nan"],
)
unseen_nan = Hazard(
    "fitted-unseen-nan",
    None,
    "Missing values in columns that had none in training",
    [
        Recipe("*", training=data.only_in_rows(np.nan), needs="nan"),
        Recipe("*.CatBoostRegressor", {"nan_mode": "Max"}, training=data.only_in_rows(np.nan)),
    ],
    ["nan"],
)
missing_marker = Hazard(
    "fitted-missing-marker",
    "value",
    "A number that stands for a missing value: `zero_as_missing`, or XGBoost's `missing`",
    [
        _marked("lightgbm.*", {"zero_as_missing": True}, 0.0),
        _marked("*.XGB*", {"missing": 0.0}, 0.0),
        _marked("*.XGB*", {"missing": -999.0}, -999.0),
        # NaN stays missing. LightGBM takes 1e-36 for zero, and XGBoost compares in float32.
        _marked("lightgbm.*", {"zero_as_missing": True}, 0.0, np.nan, 1e-36, -0.0),
        _marked("*.XGB*", {"missing": -999.0}, -999.0, np.nan, -999.00001),
    ],
    ["nan"],
)
infinite_thresholds = Hazard(
    "fitted-inf",
    None,
    "Infinite values in training, and at splits that only ask whether a value is missing",
    [
        Recipe("* -*.IsolationForest", training=data.in_training(np.inf), needs="inf"),
        Recipe("*", training=data.in_training(np.nan, np.inf, -np.inf), needs="inf"),
    ],
    ["inf"],
    search=0,
)
sparse = Hazard(
    "fitted-sparse",
    "container",
    "Sparse matrices in training and as the rows",
    [
        *sparse_recipes("csr", classes="*", trained_on="csr", training=data.in_training(0.0)),
        _passed_as("csr", "*.LGBMClassifier", task="classes", training=data.in_training(0.0)),
        _passed_as("csr-stored-zeros", "xgboost.*", training=data.in_training(0.0)),
    ],
    ["sparse"],
    search=0.125,
)
dataframes = Hazard(
    "fitted-dataframes",
    "container",
    "A model that knows the names of its columns, such as f1, f0 or names with spaces",
    [
        _passed_as("frame", categorical=False),
        _passed_as("f-frame", "xgboost.*", categorical=False),
        _passed_as("spaced-frame", "* -sklearn.*", categorical=False),
        _passed_as("numbered-frame", "* -sklearn.*", categorical=False),
        _passed_as("repeated-index", "*Regressor", categorical=False),
    ],
    ["dataframe"],
    search=0,
)
constants = Hazard(
    "fitted-constants",
    "option",
    "A constant target, which leaves trees without a split, or a constant feature",
    [
        Recipe(
            "* -*Classifier -catboost.* -*.IsolationForest",
            training=data.constant_target,
            mixes=False,
        ),
        Recipe("*", training=data.constant_column),
    ],
    search=0.125,
)
empty_leaves = Hazard(
    "fitted-empty-leaves",
    None,
    "Symmetric trees with leaves that no training row reached",
    [
        Recipe("catboost.*", {"max_depth": [6, 5]}, training=data.one_slope),
        Recipe(
            "*.CatBoostRegressor",
            {
                "n_estimators": 12,
                "max_depth": 2,
                "learning_rate": 0.1,
                "monotone_constraints": (1, 1, 1, 1),
            },
            training=data.one_slope,
        ),
    ],
    groups=["behaviour"],
)
noisy = Hazard(
    "fitted-noisy",
    None,
    "A forest or a booster that was fitted to noisy labels of an AND, an OR or a sum",
    [
        *(
            Recipe(classes, options, training=data.noisy(rule))
            for rule in (
                lambda x0, x1: (x0 > 0.625) & (x1 > 0.375),
                lambda x0, x1: (x0 > 0.75) | (x1 < 0.375),
                lambda x0, x1: x0 + x1 > 1.125,
            )
            for classes, options in (
                (
                    "*.RandomForestRegressor",
                    {"n_estimators": 8, "max_depth": 4, "min_samples_leaf": 6},
                ),
                (
                    "*.XGBR* *.LGBMR* *.CatBoostRegressor *.GradientBoostingRegressor",
                    {"n_estimators": 8, "max_depth": 4, "learning_rate": 0.3},
                ),
            )
        ),
    ],
    traits=["interacting"],
    groups=["structure"],
    search=0,
    samplers=False,
)
