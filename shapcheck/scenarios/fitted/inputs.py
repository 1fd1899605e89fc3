"""Hazards in the data to which a model is fitted, and in the rows that it then meets."""

from dataclasses import replace

import numpy as np

from shapcheck.scenarios.draws import Axis
from shapcheck.scenarios.fitted import data
from shapcheck.scenarios.fitted.recipe import Recipe, table

_LIGHTGBM = "lightgbm.* -*Classifier"
_FEW, _LARGE = (0, 1, 2, 3, 4, 5), (1, 31, 33, 40, 65, 70)
# LightGBM's defaults allow no split of categories in so few rows.
_GROUPS = {"min_data_per_group": 2, "cat_smooth": 1.0}
_CATEGORICAL = (
    Recipe("xgboost.* -*Classifier *.Hist*Regressor"),
    Recipe(_LIGHTGBM, _GROUPS),
    Recipe("*.DecisionTreeRegressor *.RandomForestRegressor *.ExtraTreesRegressor", since=(1, 10)),
)
_ONE_HOT = Recipe("catboost.*", {"one_hot_max_size": 8}, container="frame")


def _with_codes(codes: tuple[int, ...], *strange: float) -> list[Recipe]:
    return [replace(each, hazard=data.categories(codes, strange)) for each in _CATEGORICAL]


def _beside_zero(*strange: float) -> list[Recipe]:
    """A careless cast makes code 0 of a strange value, so 0 is tried on both sides of a split."""
    other_side = Recipe(
        "lightgbm.Booster", _GROUPS, hazard=data.categories((1, 0, 2, 3, 5, 6), strange)
    )
    return [*_with_codes((0, 1, 2, 3, 5, 6), *strange), other_side]


ties = table(
    "ties",
    "Rows that lie exactly on fitted thresholds.",
    Recipe("*", hazard=data.on_grid(Axis(8.0, 4.0), 0)),
    search=0.125,
)
decimals = table(
    "decimals",
    "Features with one decimal, which rounding puts on either side of a threshold.",
    Recipe("*", hazard=data.on_grid(Axis(0.9, 0.4), 1)),
)
epoch_seconds = table(
    "epoch-seconds",
    "Timestamps, of which float32 tells only every 128th apart.",
    Recipe("* -*Classifier", hazard=data.on_grid(Axis(1.7e9 + 37, 300.0), 0)),
)
nan = table(
    "nan",
    "Missing values in training and in the rows.",
    Recipe("*", hazard=data.in_training(np.nan), needs="nan"),
    Recipe("*.CatBoostRegressor", {"nan_mode": "Max"}, hazard=data.in_training(np.nan)),
    Recipe("*.LGBMRegressor", {"use_missing": False}, hazard=data.in_training(np.nan)),
    traits=["nan"],
)
unseen_nan = table(
    "unseen-nan",
    "Missing values in columns that had none in training.",
    Recipe("* -*Classifier", hazard=data.only_in_rows(np.nan), needs="nan"),
    traits=["nan"],
)
missing_marker = table(
    "missing-marker",
    "A number that stands for a missing value: `zero_as_missing`, or XGBoost's `missing`.",
    Recipe(_LIGHTGBM, {"zero_as_missing": True}, hazard=data.in_training(0.0)),
    Recipe("*.XGBRegressor", {"missing": 0.0}, hazard=data.in_training(0.0)),
    Recipe("*.XGB*", {"missing": -999.0}, hazard=data.in_training(-999.0)),
    traits=["nan"],
)
sparse = table(
    "sparse",
    "Sparse matrices in training and as the rows.",
    Recipe("* -*Classifier", hazard=data.in_training(0.0), container="csr", needs="sparse"),
    Recipe("*.LGBMClassifier", task="classes", hazard=data.in_training(0.0), container="csr"),
    traits=["sparse"],
    search=0.125,
)
dataframes = table(
    "dataframes",
    "A model that knows the names of its columns.",
    Recipe("*", container="frame"),
    traits=["dataframe"],
    search=0.125,
)
categories = table(
    "categories",
    "Splits on sets of categories, or on one category, with codes from 0 to 5.",
    *_with_codes(_FEW),
    Recipe("xgboost.*", {"max_cat_to_onehot": 8}, hazard=data.categories(_FEW)),
    Recipe("lightgbm.*", {"max_cat_to_onehot": 8, **_GROUPS}, hazard=data.categories(_FEW)),
    Recipe("*.Hist*Classifier", hazard=data.categories(_FEW)),
    traits=["categorical"],
)
large_categories = table(
    "large-categories",
    "Codes above 32 and 64, which do not fit in one word of bits.",
    *_with_codes(_LARGE),
    traits=["categorical"],
)
unseen_categories = table(
    "unseen-categories",
    "Codes that were not in training, and negative ones.",
    *_beside_zero(4, -1, 9, -2),
    traits=["categorical"],
)
missing_categories = table(
    "missing-categories",
    "Missing values in a categorical column.",
    *_beside_zero(np.nan, np.nan),
    traits=["categorical", "nan"],
    search=0.125,
)
idle_category = table(
    "idle-category",
    "A categorical column on which no tree splits.",
    *(replace(each, hazard=data.idle_category) for each in _CATEGORICAL),
    traits=["categorical"],
    search=0.125,
)
pandas_categories = table(
    "pandas-categories",
    "Columns of dtype category, whose labels are not their codes.",
    *(
        replace(each, hazard=data.categories(_LARGE), container="frame", labels=labels)
        for each in (*_CATEGORICAL, _ONE_HOT)
        for labels in ("text", "integers")
    ),
    traits=["categorical", "dataframe"],
    search=0.125,
)
constants = table(
    "constants",
    "A constant target, which leaves trees without a split, or a constant feature.",
    Recipe("* -*Classifier -catboost.* -*.IsolationForest", hazard=data.constant_target),
    Recipe("* -*Classifier", hazard=data.constant_column),
    search=0.125,
)
empty_leaves = table(
    "empty-leaves",
    "Symmetric trees with leaves that no training row reached.",
    Recipe("catboost.*", {"max_depth": [6, 5]}, hazard=data.one_slope),
    Recipe(
        "*.CatBoostRegressor",
        {
            "n_estimators": 12,
            "max_depth": 2,
            "learning_rate": 0.1,
            "monotone_constraints": (1, 1, 1, 1),
        },
        hazard=data.one_slope,
    ),
    groups=["behaviour"],
)
noisy = table(
    "noisy",
    "A forest or a booster that was fitted to noisy labels of an AND, an OR or a sum.",
    *(
        Recipe(classes, options, hazard=data.noisy(rule))
        for rule in (
            lambda x0, x1: (x0 > 0.625) & (x1 > 0.375),
            lambda x0, x1: (x0 > 0.75) | (x1 < 0.375),
            lambda x0, x1: x0 + x1 > 1.125,
        )
        for classes, options in (
            ("*.RandomForestRegressor", {"n_estimators": 8, "max_depth": 4, "min_samples_leaf": 6}),
            (
                "*.XGBRegressor *.LGBMRegressor *.CatBoostRegressor *.GradientBoostingRegressor",
                {"n_estimators": 8, "max_depth": 4, "learning_rate": 0.3},
            ),
        )
    ),
    traits=["interacting"],
    groups=["structure"],
    search=0,
    samplers=False,
)
