"""Holds an audit to what the explainer declares."""

from typing import Any

import numpy as np

from shapcheck.audits.case import UserCase
from shapcheck.contract.arrays import Bools, needs_float64
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import Explainer
from shapcheck.games import Game
from shapcheck.models import Model
from shapcheck.runners.targets import Target
from shapcheck.scenarios import Scope

_OTHER_GAME = {
    "interventional": "plays the interventional game, which needs a background. Pass one.",
    "path_dependent": "plays the path-dependent game, which has no background. "
    "Leave it out, or choose an interventional explainer.",
}


def check_claims(target: Target, case: UserCase) -> None:
    """Raise UsageError unless the explainer claims exact values for this model and these rows."""
    if problem := _method(target.explainer, case.game) or _limits(target.explainer, case):
        raise UsageError(f"{target.label} {problem}")


def claimed_rows(explainer: Explainer, model: Model, rows: Any) -> Bools:
    """Which rows are free of the values that the explainer declares unsupported."""
    claimed = np.ones(rows.shape[0], dtype=np.bool_)
    for trait, test in (("nan", np.isnan), ("inf", np.isinf), ("float64", needs_float64)):
        if trait in explainer.unsupported:
            claimed &= ~test(model.encode(rows)).any(axis=1)
    return claimed


def _method(explainer: Explainer, game: Game) -> str | None:
    if explainer.sampling or explainer.index != "shapley":
        kind = "is a sampler" if explainer.sampling else "gives Owen values"
        return (
            f"{kind}, so its values need not equal the exact ones, and an audit cannot judge it. "
            "Check it with shapcheck.check or `shapcheck run`."
        )
    return None if explainer.game == game.name else _OTHER_GAME[explainer.game]


def _limits(explainer: Explainer, case: UserCase) -> str | None:
    scope = Scope.of(explainer, case.model_class)
    if case.model_class not in explainer.classes:
        return (
            f"does not claim a {case.model_class}. It declares models={list(explainer.models)}. "
            "Choose another explainer, or add this class."
        )
    if excess := scope.excess(case):
        return f"{excess}. Change the input, or choose another explainer."
    background = case.background
    if background is not None and not claimed_rows(explainer, case.model.read(), background).all():
        return "does not claim some of the background's values. Leave those rows out."
    return None
