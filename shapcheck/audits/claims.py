"""Holds an audit to what the explainer declares."""

from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck.audits.case import UserCase
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Bools, needs_float64
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import Explainer
from shapcheck.games import INDICES
from shapcheck.models import Model
from shapcheck.runners.targets import Target
from shapcheck.scenarios import Scope

_OTHER_GAME = {
    "interventional": "plays the interventional game, which needs a background. Pass one. If the "
    "explainer holds its own, pass those very rows.",
    "conditional": "plays the conditional game, which an audit does not cover. Check it with "
    "shapcheck.check or `shapcheck run`.",
    "path_dependent": "plays the path-dependent game, which has no background. "
    "Leave it out, or choose an interventional explainer.",
}


def check_claims(target: Target, case: UserCase) -> None:
    """Raise UsageError unless the explainer claims this model, this game and these rows."""
    for objection in (_index, _game, _model_class, _limits):
        if problem := objection(target.explainer, case):
            raise UsageError(f"{target.label} {problem}")


def class_for(explainer: Explainer, model: Model) -> str | None:
    """The declared class that the model is passed as. Any model can be passed as a function."""
    own = model.schema.model_class
    if "model" not in explainer.arguments:
        return own
    forms = [own, kinds.LINEAR] if is_linear(model) else [own]
    return next((form for form in (*forms, *kinds.CALLABLES) if form in explainer.classes), None)


def is_linear(model: Model) -> bool:
    """Whether the object's `coef_` and `intercept_` give the output that is explained."""
    source = model.origin and model.origin.source
    has_both = hasattr(source, "coef_") and hasattr(source, "intercept_")
    return has_both and model.trees is None and not model.is_interacting


def claimed_rows(explainer: Explainer, model: Model, rows: Any) -> Bools:
    """Which rows are free of the values that the explainer declares unsupported."""
    claimed = np.ones(rows.shape[0], dtype=np.bool_)
    for trait, test in (("nan", np.isnan), ("inf", np.isinf), ("float64", needs_float64)):
        if trait in explainer.unsupported:
            claimed &= ~test(model.encode(rows)).any(axis=1)
    return claimed


def _index(explainer: Explainer, case: UserCase) -> str | None:
    if explainer.index != "owen":
        return None
    return (
        f"gives {INDICES[explainer.index].title}, which need not equal Shapley values, so an audit "
        "cannot judge it. Check it with shapcheck.check or `shapcheck run`."
    )


def _game(explainer: Explainer, case: UserCase) -> str | None:
    return None if explainer.game == case.game.name else _OTHER_GAME[explainer.game]


def _model_class(explainer: Explainer, case: UserCase) -> str | None:
    if class_for(explainer, case.model.read()):
        return None
    return (
        f"does not claim a {case.model_class}. It declares models={list(explainer.models)}. "
        "Choose another explainer, or add this class."
    )


def _limits(explainer: Explainer, case: UserCase) -> str | None:
    scope = Scope.of(explainer, case.model_class)
    if not {"model", "background"} & set(explainer.arguments):
        # It holds its own model and background, and so the game's other settings too.
        scope = replace(scope, settings=tuple(case.settings()))
    if excess := scope.excess(case):
        return f"{excess}. Change the input, or choose another explainer."
    background = case.background
    if background is not None and not claimed_rows(explainer, case.model.read(), background).all():
        return "does not claim some of the background's values. Leave those rows out."
    return None
