"""The model classes that an explainer can claim, grouped into the kinds that test ids name."""

from collections.abc import Iterable

from shapcheck.contract.errors import unknown

CALLABLE = "callable"
MULTI_OUTPUT = "multi_output_callable"
CALLABLES = (CALLABLE, MULTI_OUTPUT)
LINEAR = "sklearn.LinearRegression"
TORCH = "torch"

KINDS: dict[str, tuple[str, ...]] = {
    "callable": (CALLABLE,),
    "multi_output_callable": (MULTI_OUTPUT,),
    "linear": (LINEAR,),
    "torch": (TORCH,),
    "sklearn_tree": ("sklearn.DecisionTreeRegressor", "sklearn.DecisionTreeClassifier"),
    "sklearn_forest": (
        "sklearn.RandomForestRegressor",
        "sklearn.ExtraTreesRegressor",
        "sklearn.RandomForestClassifier",
        "sklearn.ExtraTreesClassifier",
    ),
    "sklearn_boosting": ("sklearn.GradientBoostingRegressor", "sklearn.GradientBoostingClassifier"),
    "sklearn_hist": (
        "sklearn.HistGradientBoostingRegressor",
        "sklearn.HistGradientBoostingClassifier",
    ),
    "sklearn_isolation": ("sklearn.IsolationForest",),
    "xgboost": ("xgboost.Booster", "xgboost.XGBRegressor", "xgboost.XGBClassifier"),
    "lightgbm": ("lightgbm.Booster", "lightgbm.LGBMRegressor", "lightgbm.LGBMClassifier"),
    "catboost": ("catboost.CatBoostRegressor", "catboost.CatBoostClassifier"),
}
KIND_OF = {name: kind for kind, names in KINDS.items() for name in names}
TREE_LIBRARIES = ("sklearn", "xgboost", "lightgbm", "catboost")


def library_of(model_class: str) -> str | None:
    """The import name of the library that a model class needs."""
    return None if model_class in CALLABLES else model_class.partition(".")[0]


def needs(model_class: str) -> list[str]:
    """The libraries that a model class needs. Wrappers also need scikit-learn."""
    library = library_of(model_class)
    is_wrapper = library in ("xgboost", "lightgbm") and not model_class.endswith(".Booster")
    return [name for name in (library, "sklearn" if is_wrapper else None) if name]


def is_tree(model_class: str) -> bool:
    return model_class not in (*CALLABLES, LINEAR, TORCH)


TREE_CLASSES = tuple(filter(is_tree, KIND_OF))


def expand(models: Iterable[str]) -> tuple[str, ...]:
    """The classes that the names stand for. A library stands for its tree models."""
    classes: list[str] = []
    for name in models:
        if name in TREE_LIBRARIES:
            classes += [c for c in TREE_CLASSES if library_of(c) == name]
        elif name in KIND_OF:
            classes.append(name)
        else:
            raise unknown("model", name, [*TREE_LIBRARIES, *KIND_OF])
    return tuple(dict.fromkeys(classes))
