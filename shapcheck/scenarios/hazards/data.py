"""Further scenarios vary the training data: its special values, categories and sizes.

Implementation:

Where the training set decides how a model treats a value, as for NaN and categories, the hazard
must be in the training set and the library must fit the model. The hazards of categories also have
probes, for the categorical columns of a user's model.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from shapcheck.cases import Case
from shapcheck.models.registry import is_fittable
from shapcheck.scenarios import training
from shapcheck.scenarios.generators import FeatureScale, between
from shapcheck.scenarios.hazards.containers import sparse_recipes
from shapcheck.scenarios.probes import Probe, UserColumn
from shapcheck.scenarios.recipes import Hazard, Recipe, compose_case, ordinary_case
from shapcheck.scenarios.scenario import Ladder, Scope, declare, holds_oracles
from shapcheck.scenarios.sizes import WIDE

_with_nan = partial(Recipe, training=training.in_training(np.nan), whole=False, missing=True)


def _passed_as(container: str, classes: str = "*", **constraints: Any) -> Recipe:
    """Return a recipe for a model that is trained and explained on one container."""
    return Recipe(classes, trained_on=container, containers=(container, container), **constraints)


def _with_marker(classes: str, options: dict[str, Any], marker: float, *beside: float) -> Recipe:
    """Return a recipe in which `marker` stands for a missing value."""
    is_alone = not beside
    return Recipe(classes, options, training=training.in_training(marker, *beside), mixes=is_alone)


ties = Hazard(
    "fitted-ties",
    None,
    "Rows that lie exactly on fitted thresholds",
    [
        Recipe("*", training=training.on_grid(0), scale=FeatureScale(8.0, 4.0)),
    ],
    search=0.125,
)
decimals = Hazard(
    "fitted-decimals",
    None,
    "Features with one decimal, which rounding puts on either side of a threshold",
    [
        Recipe("*", training=training.on_grid(1), scale=FeatureScale(0.9, 0.4)),
    ],
)
epoch_seconds = Hazard(
    "fitted-epoch-seconds",
    None,
    "Timestamps in seconds, which float32 rounds to multiples of 128",
    [
        Recipe("*", training=training.on_grid(0), scale=FeatureScale(1.7e9 + 37, 300.0)),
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
        Recipe("*", training=training.only_in_rows(np.nan), needs="nan"),
        Recipe("*.CatBoostRegressor", {"nan_mode": "Max"}, training=training.only_in_rows(np.nan)),
    ],
    ["nan"],
)
missing_marker = Hazard(
    "fitted-missing-marker",
    "value",
    "A number that stands for a missing value: `zero_as_missing`, or XGBoost's `missing`",
    [
        _with_marker("lightgbm.*", {"zero_as_missing": True}, 0.0),
        _with_marker("*.XGB*", {"missing": 0.0}, 0.0),
        _with_marker("*.XGB*", {"missing": -999.0}, -999.0),
        # NaN stays missing. LightGBM takes 1e-36 for zero, and XGBoost compares in float32.
        _with_marker("lightgbm.*", {"zero_as_missing": True}, 0.0, np.nan, 1e-36, -0.0),
        _with_marker("*.XGB*", {"missing": -999.0}, -999.0, np.nan, -999.00001),
    ],
    ["nan"],
)
infinite_thresholds = Hazard(
    "fitted-inf",
    None,
    "Infinite values in training, and at splits that only ask whether a value is missing",
    [
        Recipe("* -*.IsolationForest", training=training.in_training(np.inf), needs="inf"),
        Recipe("*", training=training.in_training(np.nan, np.inf, -np.inf), needs="inf"),
    ],
    ["inf"],
    search=0,
)
sparse = Hazard(
    "fitted-sparse",
    "container",
    "Sparse matrices in training and as the rows",
    [
        *sparse_recipes("csr", classes="*", trained_on="csr", training=training.in_training(0.0)),
        _passed_as("csr", "*.LGBMClassifier", task="classes", training=training.in_training(0.0)),
        _passed_as("csr-stored-zeros", "xgboost.*", training=training.in_training(0.0)),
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
    groups=["explanation"],
)
constants = Hazard(
    "fitted-constants",
    "option",
    "A constant target, which leaves trees without a split, or a constant feature",
    [
        Recipe(
            "* -*Classifier -catboost.* -*.IsolationForest",
            training=training.constant_target,
            mixes=False,
        ),
        Recipe("*", training=training.constant_column),
    ],
    search=0.125,
)
_FILLS_EMPTY_LEAVES = {
    "n_estimators": 12,
    "max_depth": 2,
    "learning_rate": 0.1,
    "monotone_constraints": (1, 1, 1, 1),
}
empty_leaves = Hazard(
    "fitted-empty-leaves",
    None,
    "Symmetric trees with leaves that no training row reached",
    [
        Recipe("catboost.*", {"max_depth": [6, 5]}, training=training.one_dominant_feature),
        Recipe("*.CatBoostRegressor", _FILLS_EMPTY_LEAVES, training=training.one_dominant_feature),
        # No row at all can reach the empty leaves above, since their splits contradict each other.
        Recipe("catboost.*", _FILLS_EMPTY_LEAVES, training=training.empty_corner, mixes=False),
    ],
    groups=["behaviour"],
)
noisy = Hazard(
    "fitted-noisy",
    None,
    "A forest or a booster that was fitted to noisy labels of an AND, an OR or a sum",
    [
        *(
            Recipe(classes, options, training=training.noisy(rule))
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


_FEW, _LARGE, _WITH_GAP = (0, 1, 2, 3, 4, 5), (1, 31, 33, 40, 65, 70), (0, 1, 2, 3, 5, 6)
# LightGBM's defaults allow no split of categories in so few rows.
_SMALL_GROUPS = {"min_data_per_group": 2, "cat_smooth": 1.0}
_CART = "*.DecisionTree* *.RandomForest* *.ExtraTrees*"
_SET_SPLITS = (
    Recipe("xgboost.* *.Hist*"),
    Recipe("lightgbm.*", _SMALL_GROUPS),
    # These split on categories only for one target, two classes and the usual criteria.
    Recipe(_CART, {"criterion": None}, "number", since=(1, 10)),
    Recipe(f"{_CART} -*Regressor", task="binary", since=(1, 10)),
)
_ONE_HOT = (
    Recipe("xgboost.*", {"max_cat_to_onehot": 8}),
    Recipe("lightgbm.*", {"max_cat_to_onehot": 8, **_SMALL_GROUPS}),
)
_CATBOOST = Recipe("catboost.*", {"one_hot_max_size": 8})


def _categorical(
    edit: training.DataEdit, *recipes: Recipe, whole: bool | None = None
) -> list[Recipe]:
    return [replace(each, categorical=edit, whole=whole) for each in recipes]


def _with_invalid_codes(*codes: float, whole: bool | None = None) -> list[Recipe]:
    """Return recipes whose rows have codes that the training set lacks.

    A careless cast turns such a code into 0, so 0 is tried on both sides of a split.
    """
    other_side = training.categories((1, 0, 2, 3, 5, 6), codes)
    return [
        *_categorical(training.categories(_WITH_GAP, codes), *_SET_SPLITS, whole=whole),
        *_categorical(
            other_side, Recipe("lightgbm.Booster", _SMALL_GROUPS), _SET_SPLITS[0], whole=whole
        ),
    ]


def _in_frames(edit: training.DataEdit, *labels: str) -> list[Recipe]:
    return [
        replace(each, trained_on="frame", containers=("frame", "frame"), labels=form)
        for each in _categorical(edit, *_SET_SPLITS, _CATBOOST)
        for form in ("text", "integers")
        if form in labels
    ]


def _rare_labels(_: float, column: UserColumn) -> list[Any]:
    """Return the user's rarest label, one that their rows lack, and the lowest and highest code."""
    if not column.is_categorical:
        return []
    rarest = [cell for cell in column.seen if cell in column.ordinary][:1]
    ends = [column.ordinary[at] for at in (-1, column.codes.argmin(), column.codes.argmax())]
    return list(dict.fromkeys(rarest + ends))


def _unseen_labels(_: float, column: UserColumn) -> list[Any]:
    """Return labels that the column can hold, and that the model was not trained on."""
    known = {*column.trained_on, *column.ordinary}
    if column.dtype.name == "category":
        return [label for label in column.dtype.categories if label not in known][:2]
    if not column.is_categorical or any(isinstance(label, str) for label in known):
        return ["unseen"] if column.is_categorical and column.dtype.kind == "O" else []
    gap = min(set(range(len(known) + 1)) - known)
    return _held_codes(column, gap, max(known) + 1, max(known) + 300)


def _negative_codes(_: float, column: UserColumn) -> list[Any]:
    has_codes = column.dtype.name != "category" and not isinstance(column.ordinary[0], str)
    return _held_codes(column, -1, -2) if column.is_categorical and has_codes else []


def _held_codes(column: UserColumn, *codes: int) -> list[Any]:
    return list(codes) if column.dtype == object else column.domain.held(codes)


categories = Hazard(
    "fitted-categories",
    "value",
    "Splits on sets of categories, or on one category, in one column or in two",
    [
        *_categorical(training.categories(_FEW), *_SET_SPLITS, *_ONE_HOT),
        *_categorical(training.two_categories, *_SET_SPLITS),
    ],
    ["categorical"],
    probes=[Probe("rare categories", _rare_labels)],
)
large_categories = Hazard(
    "fitted-large-categories",
    None,
    "Codes above 32, 64 and 255, which do not fit in one word of bits or in a byte",
    [
        *_categorical(training.categories(_LARGE), *_SET_SPLITS),
        *_categorical(training.categories((1, 257, 130, 2, 300, 44)), *_SET_SPLITS[:2]),
    ],
    ["categorical"],
    search=0.125,
)
unseen_categories = Hazard(
    "fitted-unseen-categories",
    "value",
    "Codes that were not in training, also far above the others, and negative ones",
    _with_invalid_codes(4, -1, 9, -2, 32, 65),
    ["categorical"],
    search=0.125,
    probes=[
        Probe("unseen categories", _unseen_labels),
        Probe("negative categories", _negative_codes),
    ],
)
fractional_categories = Hazard(
    "fitted-fractional-categories",
    None,
    "Fractions in a categorical column, which each library reads in its own way",
    _with_invalid_codes(0.75, 1.5, 2.75, -0.5, 4.5),
    ["categorical"],
    search=0,
)
missing_categories = Hazard(
    "fitted-missing-categories",
    "value",
    "Missing values in a categorical column, in the rows alone or in training too",
    [
        *_with_invalid_codes(np.nan, np.nan, whole=False),
        *_categorical(
            training.categories((0, 1, np.nan, 3, 5, 6), (np.nan, 4)), *_SET_SPLITS, whole=False
        ),
    ],
    ["categorical", "nan"],
    search=0,
)
idle_category = Hazard(
    "fitted-idle-category",
    None,
    "A categorical column on which no tree splits",
    [
        *_categorical(training.idle_category, *_SET_SPLITS),
        *_in_frames(training.idle_category, "text")[-1:],
    ],
    ["categorical"],
    search=0,
)
pandas_categories = Hazard(
    "fitted-pandas-categories",
    "container",
    "Columns of dtype category, whose labels are not their codes",
    [
        *_in_frames(training.categories(_LARGE), "text"),
        # As text, 10 comes before 2.
        *_in_frames(training.categories((2, 10, 100, 3, 21, 9)), "integers"),
        *_in_frames(training.two_categories, "text"),
    ],
    ["categorical", "dataframe"],
    search=0,
)


def _needs_training(scope: Scope) -> bool:
    """Whether the class is a tree model that cannot be written, such as a classifier."""
    return is_fittable(scope.model_class) and not holds_oracles(scope)


def with_rounds(count: int) -> list[Recipe]:
    """Return recipes for this many trees. A low rate leaves the last ones something to learn."""
    return [
        Recipe("*.Hist*", {"max_iter": count, "learning_rate": 0.02}),
        Recipe("*Forest* *.ExtraTrees*", {"n_estimators": count}),
        Recipe("* -sklearn.*", {"n_estimators": count, "learning_rate": 0.02}),
        Recipe("*.GradientBoosting*", {"n_estimators": count, "learning_rate": 0.02}),
    ]


@declare(
    edges=(5, 6, 7, 9, 11, 13, 17, 21, 33, 65, 129),
    fits=_needs_training,
    ladder=Ladder("features", (257,), "max_features", steep=11),
    least=WIDE,
)
def fitted_many_features(draw: st.DrawFn, scope: Scope, width: int) -> Case:
    """Up to 129 features, of which the first three and the last matter most."""
    return ordinary_case(draw, scope, features=width, rows=2, background=2)


@declare(
    edges=(11, 129),
    fits=lambda scope: _needs_training(scope) and "DecisionTree" not in scope.model_class,
    ladder=Ladder("trees", (257, 513)),
)
def fitted_many_trees(draw: st.DrawFn, scope: Scope, count: int) -> Case:
    """Up to 129 trees."""
    (recipe,) = (each for each in with_rounds(count) if each.fits(scope))
    recipes = {"rounds": recipe, "rows": Recipe(rows=2, background=2)}
    return compose_case(scope, between(draw, 0, 2**32), recipes)
