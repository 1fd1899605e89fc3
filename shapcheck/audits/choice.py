"""Turns what the user passes as an explainer into a target, and chooses one if there is none."""

import inspect
from collections.abc import Mapping
from typing import Any

from shapcheck.audits.claims import is_linear
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import Explainer, explainer
from shapcheck.contract.kinds import TREE_CLASSES
from shapcheck.models import Problem
from shapcheck.runners.targets import Target, target_of

# shap.Explainer enumerates up to this many features, and samples permutations beyond.
_ENUMERATED = 10


def target_for(given: Any, problem: Problem, declared: Mapping[str, Any]) -> Target:
    if given is None:
        return target_of(_default(problem))
    return target_of(
        given if isinstance(given, Explainer | str) else _closure(given, problem, declared)
    )


def _default(problem: Problem) -> str:
    """What `shap.Explainer` would choose for this model, with all of the background."""
    model, game = problem.model, problem.game
    model_class = model.schema.model_class
    if model_class in TREE_CLASSES and game.is_plain:
        # shap passes a CatBoost model with target statistics on to CatBoost, but not a background.
        if game.background is None:
            return "shap.tree"
        if model.trees is not None:
            return "shap.tree_interventional"
    if game.background is None:
        raise UsageError(
            f"The default explainer for this {model_class} needs a background: some "
            "rows to compare with. Pass one, or pass your own explainer or values."
        )
    is_narrow = problem.n_players <= _ENUMERATED
    if not game.is_plain:
        return "shap.kernel" if is_narrow else "shap.kernel_sampled"
    if is_linear(model):
        return "shap.linear"
    return "shap.exact" if is_narrow else "shap.permutation"


def _closure(function: Any, problem: Problem, declared: Mapping[str, Any]) -> Explainer:
    """A function of the rows alone, which holds its own model and background."""
    try:
        inspect.signature(function).bind("rows")
    except (TypeError, ValueError):
        raise UsageError(
            f"Got a {type(function).__name__} for an explainer. Pass an explainer object of shap "
            "or shapiq, a function of the rows alone, or one that shapcheck.explainer declares."
        ) from None
    declare = explainer(
        name=getattr(function, "__name__", type(function).__name__).strip("<>"),
        game="path_dependent" if problem.game.background is None else "interventional",
        models="sklearn",
        **declared,
    )
    return declare(lambda X: function(X))
