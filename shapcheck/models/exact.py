"""Exact SHAP values of a user's model, checked against its own predictions."""

from dataclasses import replace
from typing import Any

from shapcheck import models
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError
from shapcheck.games import Shapley, game_of
from shapcheck.models import Model, Problem, Truth
from shapcheck.models.model import Work
from shapcheck.tables.containers import is_frame
from shapcheck.trees.shapley import Progress


def exact(
    model: Any,
    X: Any,
    background: Any = None,
    *,
    interactions: bool = False,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Attribution:
    """The exact SHAP values of a fitted tree model, in the order of the columns of X.

    Args:
        model: A tree model of XGBoost, LightGBM, scikit-learn or CatBoost, or the result of
            `shapcheck.trees.formats.read`.
        X: The rows to explain, as an array, a DataFrame or a sparse matrix.
        background: The rows of the interventional game, all of which are used. With None, the
            game is path-dependent.
        interactions: Whether to compute the interaction matrices too.
        n_jobs: As in joblib. The result does not depend on it.
        progress: Called with the work done and the total.

    Raises:
        UsageError: for a model or rows that cannot be read, or a result that cannot fit in memory.
        OracleError: if the result would disagree with the model's own prediction.
    """
    problem = problem_of(models.read(model), X, background, interactions=interactions)
    return labelled(Truth.of(problem, Work(n_jobs, progress)))


def problem_of(model: Model, X: Any, background: Any, *, interactions: bool = False) -> Problem:
    """The problem that a user's arguments pose. It refuses those that are unclear."""
    if interactions not in (True, False):
        raise UsageError(f"interactions must be True or False, not {interactions!r}.")
    X = model.schema.as_table("X", X)
    if background is not None:
        background = model.schema.as_table("background", background)
        model.schema.check_background(X, background)
    return Problem(model, X, game_of(background), Shapley(bool(interactions)))


def labelled(truth: Truth) -> Attribution:
    """The answer, with the rows and the names of the features."""
    X, schema = truth.problem.X, truth.problem.model.schema
    names = tuple(map(str, X.columns)) if is_frame(X) else schema.names
    return replace(truth.attribution, data=X, feature_names=names)
