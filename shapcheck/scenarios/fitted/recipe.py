"""A row of the tables of fitted scenarios, and the case that it stands for."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from importlib import metadata
from typing import Any, Literal

import numpy as np
from hypothesis import strategies as st

from shapcheck.cases import Case, Fitted
from shapcheck.cases.fitted.options import Option
from shapcheck.contract import kinds
from shapcheck.contract.extras import installed
from shapcheck.scenarios.draws import one_of
from shapcheck.scenarios.fitted.data import Data, DataEdit, Task
from shapcheck.scenarios.scenario import Scenario
from shapcheck.scenarios.scope import Scope

_DISTRIBUTIONS = {"sklearn": ("scikit-learn",), "xgboost": ("xgboost", "xgboost-cpu")}
_NEEDED = {"frame": "pandas", "csr": "scipy"}
# What a booster must be told, and a wrapper knows.
_OBJECTIVES: dict[tuple[str, Task], dict[str, Option]] = {
    ("xgboost.Booster", "binary"): {"objective": "binary:logistic"},
    ("xgboost.Booster", "classes"): {"objective": "multi:softprob", "num_class": 3},
    ("lightgbm.Booster", "binary"): {"objective": "binary"},
    ("lightgbm.Booster", "classes"): {"objective": "multiclass", "num_class": 3},
    ("catboost.CatBoostRegressor", "two numbers"): {"loss_function": "MultiRMSE"},
    ("catboost.CatBoostClassifier", "two flags"): {"loss_function": "MultiLogloss"},
}


@dataclass(frozen=True)
class Recipe:
    """One way to switch a hazard on.

    Attributes:
        classes: Patterns for the model classes, with spaces between. "-" in front rules one out.
        options: The library's options. Of a list, one is drawn.
        task: The default is "binary" for a classifier, and "number" for the others.
        stops: Whether there is a validation set, on which the fit soon gets worse.
        needs: What the class must be able to do, by `Scope.can`.
        since: The first version of the library that has the options.
    """

    classes: str
    options: Mapping[str, Any] = field(default_factory=dict)
    task: Task | None = None
    hazard: DataEdit | None = None
    stops: bool = False
    container: str = "array"
    labels: Literal["text", "integers"] = "text"
    needs: str | None = None
    since: tuple[int, ...] = ()

    def fits(self, scope: Scope) -> bool:
        name, patterns = scope.model_class, self.classes.split()
        return (
            kinds.is_tree(name)
            and any(fnmatchcase(name, pattern) for pattern in patterns)
            and not any(fnmatchcase(f"-{name}", p) for p in patterns if p.startswith("-"))
            and installed(_NEEDED.get(self.container, "numpy"))
            and (not self.since or _version(name.partition(".")[0]) >= self.since)
            and (self.needs is None or scope.can(self.needs))
        )


@dataclass(frozen=True)
class _Table(Scenario):
    """A scenario whose edges are recipes. A model class gets those that fit it."""

    def attempts(
        self, scope: Scope, edges: Iterable[Any] | None = None
    ) -> st.SearchStrategy[Case | None]:
        fitting = [each for each in (self.edges if edges is None else edges) if each.fits(scope)]
        return super().attempts(scope, fitting) if fitting else st.none()


def table(
    name: str,
    summary: str,
    *recipes: Recipe,
    traits: Iterable[str] = (),
    groups: Iterable[str] = (),
    search: float = 0.375,
    samplers: bool = True,
) -> Scenario:
    """The scenario `fitted-NAME`."""

    def fits(scope: Scope) -> bool:
        return (samplers or not scope.sampling) and any(each.fits(scope) for each in recipes)

    declared = frozenset(traits), frozenset({"core", *groups})
    return _Table(f"fitted-{name}", summary, _case, recipes, fits, *declared, search=search)


def _case(draw: st.DrawFn, scope: Scope, recipe: Recipe) -> Case:
    name = scope.model_class
    data = Data.ordinary(draw(st.integers(0, 2**32)), scope.width(draw(st.integers(3, 4))))
    if recipe.hazard:
        recipe.hazard(data)
    task = recipe.task or ("binary" if name.endswith("Classifier") else "number")
    options = _small(draw, name) | _OBJECTIVES.get((name, task), {})
    for option, value in recipe.options.items():
        value = one_of(draw, value) if isinstance(value, list) else value
        options[option] = value[: data.X.shape[1]] if isinstance(value, tuple) else value
    if scope.is_additive and "max_depth" in options:
        options["max_depth"] = 1
    y, validation = data.target(task), None
    if recipe.stops:  # A third of the targets belong to other rows, so a full fit is too much.
        validation = np.where(np.arange(len(y)) % 3, y, y[::-1])
    shape = data.categorical, recipe.labels, recipe.container
    model = Fitted(name, data.X, y, options, data.weights, validation, *shape)
    X, background = np.split(data.rows, [data.explained])
    return Case(model, X[:2] if scope.sampling else X, background, name, (recipe.container,) * 2)


def _small(draw: st.DrawFn, model_class: str) -> dict[str, Option]:
    """The options that keep a model tiny, and let it split few rows."""
    trees, kind = draw(st.integers(2, 4)), kinds.KIND_OF[model_class]
    usual: dict[str, Option] = {"n_estimators": trees, "max_depth": 3}
    special: dict[str, dict[str, Option]] = {
        "sklearn_tree": {"max_depth": trees + 1},
        "sklearn_hist": {"max_iter": trees, "max_depth": 3, "min_samples_leaf": 3},
        "sklearn_isolation": {"n_estimators": trees},
        "lightgbm": usual | {"min_child_samples": 3},
    }
    return special.get(kind, usual)


@cache
def _version(library: str) -> tuple[int, ...]:
    """The installed version, read without importing the library. It is empty if unknown."""
    names = _DISTRIBUTIONS.get(library, (library,))
    found = (each.version for name in names for each in metadata.distributions(name=name))
    return tuple(map(int, re.findall(r"\d+", next(found, ""))[:2]))
