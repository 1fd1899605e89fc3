"""Sizes for the classes of which no model can be written, such as classifiers."""

from hypothesis import strategies as st

from shapcheck.cases import Case
from shapcheck.contract import kinds
from shapcheck.scenarios.composition import composed, ordinary_case
from shapcheck.scenarios.draws import between
from shapcheck.scenarios.recipe import Recipe
from shapcheck.scenarios.scenario import Ladder, any_model, declare
from shapcheck.scenarios.scope import Scope
from shapcheck.scenarios.sizes import WIDE


def _only_fitted(scope: Scope) -> bool:
    return kinds.is_tree(scope.model_class) and not any_model(scope)


def with_rounds(count: int) -> list[Recipe]:
    """A low rate leaves the last trees something to learn."""
    return [
        Recipe("*.Hist*", {"max_iter": count, "learning_rate": 0.02}),
        Recipe("*Forest* *.ExtraTrees*", {"n_estimators": count}),
        Recipe("* -sklearn.*", {"n_estimators": count, "learning_rate": 0.02}),
        Recipe("*.GradientBoosting*", {"n_estimators": count, "learning_rate": 0.02}),
    ]


@declare(
    edges=(5, 6, 7, 9, 11, 13, 17, 21, 33, 65, 129),
    fits=_only_fitted,
    ladder=Ladder("features", (257,), "max_features", steep=11),
    least=WIDE,
)
def fitted_many_features(draw: st.DrawFn, scope: Scope, width: int) -> Case:
    """Up to 129 features, of which the first three and the last matter most."""
    return ordinary_case(draw, scope, features=width, rows=2, background=2)


@declare(
    edges=(11, 129),
    fits=lambda scope: _only_fitted(scope) and "DecisionTree" not in scope.model_class,
    ladder=Ladder("trees", (257, 513)),
)
def fitted_many_trees(draw: st.DrawFn, scope: Scope, count: int) -> Case:
    """Up to 129 trees."""
    (recipe,) = (each for each in with_rounds(count) if each.fits(scope))
    recipes = {"rounds": recipe, "rows": Recipe(rows=2, background=2)}
    return composed(scope, between(draw, 0, 2**32), recipes)
