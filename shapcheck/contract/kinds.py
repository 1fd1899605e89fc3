"""These are the model classes that an explainer can claim in `models`.

A library's name, such as `"sklearn"` or `"xgboost"`, stands for all of its tree classes.
`"callable"` is a function from `(n, M)` rows to `(n,)` outputs, and `"multi_output_callable"` is
one to `(n, K)`. Of `LogisticRegression`, the `decision_function` is explained. A kind groups
similar classes, and is the name that item ids and `--select` use.

Implementation:

These names appear in declarations, item ids and stored files, so they never change, and looking
one up imports no model library. What each class can do is in `shapcheck.models.registry`.

A library that another package registers is one more kind. Its classes are named
"<library>.<class>", and it is loaded only when such a name is looked up.
"""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from shapcheck.contract import extensions
from shapcheck.contract.errors import UsageError, unknown

CALLABLE = "callable"
MULTI_OUTPUT = "multi_output_callable"
CALLABLES = (CALLABLE, MULTI_OUTPUT)
LINEAR = "sklearn.LinearRegression"
LOGISTIC = "sklearn.LogisticRegression"
LINEARS = (LINEAR, LOGISTIC)
TORCH = "torch"
# Trees as a plain table of nodes, which belongs to no library.
ENSEMBLE = "ensemble"
# Functions of a list of strings, and of an array of images.
TEXT, IMAGE = VIEWS = "text", "image"

KINDS: dict[str, tuple[str, ...]] = {
    "callable": (CALLABLE,),
    "multi_output_callable": (MULTI_OUTPUT,),
    "linear": (LINEAR,),
    "logistic": (LOGISTIC,),
    "torch": (TORCH,),
    "ensemble": (ENSEMBLE,),
    "text": (TEXT,),
    "image": (IMAGE,),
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


@runtime_checkable
class Library(Protocol):
    """The part of a `shapcheck.models.Library` that declarations need."""

    @property
    def classes(self) -> tuple[str, ...]: ...


def library_of(model_class: str) -> str | None:
    """Return the import name of the library that a model class belongs to."""
    return None if model_class in (*CALLABLES, *VIEWS, ENSEMBLE) else model_class.partition(".")[0]


def needs(model_class: str) -> list[str]:
    """Return the libraries that a model class needs. Wrappers also need scikit-learn."""
    library = library_of(model_class)
    is_wrapper = library in ("xgboost", "lightgbm") and not model_class.endswith(".Booster")
    return [name for name in (library, "sklearn" if is_wrapper else None) if name]


def is_tree(model_class: str) -> bool:
    """Return whether a valid model class is made of trees."""
    return model_class not in (*CALLABLES, *VIEWS, *LINEARS, TORCH)


# The tree classes of the built-in libraries.
TREE_CLASSES = tuple(name for name in KIND_OF if is_tree(name) and name != ENSEMBLE)


def classes_of(library: str) -> tuple[str, ...]:
    """Return the tree classes of a built-in or registered library. An unknown name has none."""
    if library in TREE_LIBRARIES:
        return tuple(name for name in TREE_CLASSES if library_of(name) == library)
    if library not in extensions.offered("models"):
        return ()
    classes = tuple(extensions.load("models", library, Library).classes)
    if {library_of(name) for name in classes} != {library}:
        raise UsageError(
            f"The entry point {library} of shapcheck.models has the classes {list(classes)}. Name "
            'it after the package that defines them, and list each as "<package>.<class>".'
        )
    return classes


def kind_of(model_class: str) -> str:
    """Return the kind under which item ids name a class. It raises UsageError for a bad name."""
    if model_class in KIND_OF:
        return KIND_OF[model_class]
    library = model_class.partition(".")[0]
    if model_class not in classes_of(library):
        raise unknown("model class", model_class, [*KIND_OF, *classes_of(library)])
    return library


def names() -> list[str]:
    """Return the name of every kind, without loading a registered library."""
    return list(dict.fromkeys([*KINDS, *extensions.offered("models")]))


def expand(models: Iterable[str]) -> tuple[str, ...]:
    """Return the classes that the names stand for. A library stands for its tree models."""
    classes: list[str] = []
    for name in models:
        library = name.partition(".")[0]
        trees = () if name in KIND_OF else classes_of(library)
        if name in KIND_OF or name in trees:
            classes.append(name)
        elif name == library and trees:
            classes += trees
        else:
            raise unknown("model", name, [*TREE_LIBRARIES, *KIND_OF, *extensions.offered("models")])
    return tuple(dict.fromkeys(classes))
