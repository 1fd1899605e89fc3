"""The ordinary case of a model that its library fits."""

from collections.abc import Mapping
from random import Random

import numpy as np

from shapcheck.cases import Case, Fitted
from shapcheck.cases.fitted.afterwards import AFTERWARDS
from shapcheck.cases.fitted.options import PER_FEATURE, Option
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Bools
from shapcheck.scenarios.draws import Axis
from shapcheck.scenarios.fitted.data import Data, Task
from shapcheck.scenarios.recipe import Recipe, Setup
from shapcheck.scenarios.scope import Scope

_EXPLAINED, _BACKGROUND = 8, 5
# What a booster must be told, and a wrapper knows.
_OBJECTIVES: dict[tuple[str, Task], dict[str, Option]] = {
    ("xgboost.Booster", "binary"): {"objective": "binary:logistic"},
    ("xgboost.Booster", "classes"): {"objective": "multi:softprob", "num_class": 3},
    ("xgboost.Booster", "many classes"): {"objective": "multi:softprob", "num_class": 11},
    ("lightgbm.Booster", "binary"): {"objective": "binary"},
    ("lightgbm.Booster", "classes"): {"objective": "multiclass", "num_class": 3},
    ("lightgbm.Booster", "many classes"): {"objective": "multiclass", "num_class": 11},
    ("catboost.CatBoostRegressor", "two numbers"): {"loss_function": "MultiRMSE"},
    ("catboost.CatBoostClassifier", "two flags"): {"loss_function": "MultiLogloss"},
}


def fitted_case(
    scope: Scope, seed: int, setup: Setup, recipes: Mapping[str, Recipe]
) -> tuple[Case, dict[str, Bools]]:
    """The case, and for X and the background, the cells that hold special values already."""
    name, random = scope.model_class, Random(seed)
    width = scope.width(setup.features or random.randint(3, 4))
    sizes = setup.rows or (2 if scope.sampling else _EXPLAINED), setup.background or _BACKGROUND
    data = Data.ordinary(seed, width, *sizes, setup.axis or Axis())
    usual: Task = "binary" if name.endswith("Classifier") else "number"
    task = next((recipe.task for recipe in recipes.values() if recipe.task), usual)
    options = _small(random.randint(2, 4), name) | _OBJECTIVES.get((name, task), {})
    for key, recipe in recipes.items():
        random = Random(f"{seed}/{key}")
        data.random = np.random.default_rng(random.getrandbits(32))
        for edit in (recipe.training, recipe.categorical):
            if edit:
                edit(data)
        for option, value in recipe.options.items():
            value = random.choice(value) if isinstance(value, list) else value
            if value is not None:
                options[option] = (*value, *[0] * width)[:width] if option in PER_FEATURE else value
    if scope.is_additive and "max_depth" in options:
        options["max_depth"] = 1
    y, validation = data.target(task), None
    if setup.stops:  # A third of the targets belong to other rows, so a full fit is too much.
        validation = y.copy()
        validation[::3] = y[::-1][::3]
    steps = {recipe.afterwards for recipe in recipes.values()}
    model = Fitted(
        name,
        data.X,
        y,
        options,
        data.weights,
        validation,
        data.categorical,
        setup.labels or "text",
        setup.trained_on or "array",
        tuple(step for step in AFTERWARDS if step in steps),
        text_classes=task.startswith("text"),
    )
    X, background = np.split(data.rows, [data.explained])
    special = dict(zip(("X", "background"), np.split(data.special, [data.explained]), strict=True))
    count = 2 if scope.sampling and not setup.rows else len(X)
    return Case(model, X[:count], background, name), special | {"X": special["X"][:count]}


def _small(trees: int, model_class: str) -> dict[str, Option]:
    """The options that keep a model tiny, and let it split few rows."""
    usual: dict[str, Option] = {"n_estimators": trees, "max_depth": 3}
    special: dict[str, dict[str, Option]] = {
        "sklearn_tree": {"max_depth": trees + 1},
        "sklearn_hist": {"max_iter": trees, "max_depth": 3, "min_samples_leaf": 3},
        "sklearn_isolation": {"n_estimators": trees},
        "lightgbm": usual | {"min_child_samples": 3},
    }
    return special.get(kinds.KIND_OF[model_class], usual)
