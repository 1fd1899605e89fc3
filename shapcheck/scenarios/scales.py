"""Hazards in the size of the inputs and of the outputs."""

from dataclasses import replace
from itertools import product

import numpy as np
from hypothesis import strategies as st

from shapcheck.cases import Analytic, Case, Fitted, Written
from shapcheck.contract.kinds import TORCH, library_of
from shapcheck.oracles import Power, Product
from shapcheck.scenarios.draws import Axis, one_of
from shapcheck.scenarios.hazard import Hazard
from shapcheck.scenarios.ordinary import analytic, case_for
from shapcheck.scenarios.recipe import Context, Recipe
from shapcheck.scenarios.scenario import any_model, declare
from shapcheck.scenarios.scope import Scope
from shapcheck.scenarios.values import has_splits, stepped
from shapcheck.trees.nodes import Node, Split

_TINY, _HUGE = (2.0**-30, 2.0**-66), (2.0**30, 2.0**66)


def _lowered_for_xgboost(context: Context, case: Case) -> Case:
    """XGBoost stores x <= t as x < the next float32."""
    if library_of(context.scope.model_class) != "xgboost" or not isinstance(case.model, Written):
        return case
    below = float(stepped(np.zeros(1), np.float32, -1)[0])

    def lowered(node: Node) -> Node:
        return replace(node, threshold=node.threshold or below) if isinstance(node, Split) else node

    return replace(case, model=case.model.edited(lowered))


def _moved(axis: Axis, *, mixes: bool = True) -> Recipe:
    return Recipe(axis=axis, whole=False, mixes=mixes)


def _scaled(factor: float, *, mixes: bool) -> Recipe:
    def edit(_: Context, case: Case) -> Case:
        model = case.model
        if isinstance(model, Fitted):
            validation = None if model.validation is None else factor * model.validation
            return replace(case, model=replace(model, y=factor * model.y, validation=validation))
        return replace(case, model=model.scaled(factor) or model)

    # No target sets the size of a classifier's output, or of an isolation forest's.
    fitted = None if factor > 1 else False  # The libraries do not split for a tiny gain.
    return Recipe(task="number", edit=edit, where=any_model, fitted=fitted, mixes=mixes)


def _offset(offset: float) -> Recipe:
    def edit(_: Context, case: Case) -> Case:
        if isinstance(case.model, Written):
            return replace(case, model=replace(case.model, base=offset))
        assert isinstance(case.model, Analytic)
        return replace(case, model=Analytic(replace(case.model.oracle, intercept=offset)))

    def keeps_values(scope: Scope) -> bool:
        """A module's float32 output would lose them."""
        return offset == 100 or scope.model_class != TORCH

    return Recipe(edit=edit, fitted=False, where=keeps_values, mixes=offset == 100)


zero_threshold = Hazard(
    "zero-threshold",
    "scale",
    "Thresholds that are exactly zero",
    [
        *(
            Recipe(axis=Axis(shift), edit=_lowered_for_xgboost, where=has_splits, fitted=False)
            for shift in (0.5, -0.5, 1.0, -1.0)
        ),
        # XGBoost splits on training values, and the other libraries halfway between two.
        Recipe("xgboost.*Classifier", axis=Axis(0.25)),
        Recipe("*Classifier -xgboost.*", axis=Axis(0.5)),
    ],
)
tiny_inputs = Hazard(
    "tiny-inputs",
    "scale",
    "Features of size 1e-9 and 1e-20, of both signs or of one",
    (
        _moved(Axis(shift * unit, unit), mixes=unit == _TINY[0])
        for shift, unit in product((0, 2), _TINY)
    ),
)
huge_inputs = Hazard(
    "huge-inputs",
    "scale",
    "Features of size 1e9 and 1e20",
    (_moved(Axis(unit=unit), mixes=unit == _HUGE[0]) for unit in _HUGE),
)
offset_inputs = Hazard(
    "offset-inputs",
    "scale",
    "Features that vary by a millionth of their size, such as timestamps",
    map(_moved, [Axis(2.0**20), Axis(-(2.0**20)), Axis(1.7e9, 1024.0)]),
)
tiny_outputs = Hazard(
    "tiny-outputs",
    "output",
    "Predictions of size 1e-4 to 1e-20",
    (_scaled(factor, mixes=factor > _TINY[1]) for factor in (2.0**-13, *_TINY)),
)
huge_outputs = Hazard(
    "huge-outputs",
    "output",
    "Predictions of size 1e9 and 1e20",
    (_scaled(factor, mixes=factor == _HUGE[0]) for factor in _HUGE),
)
offset_outputs = Hazard(
    "offset-outputs",
    "output",
    "An intercept that is far larger than the values",
    map(_offset, (100.0, -1e4, 1e6, 1e9)),
)


@declare(edges=(2.0**-7, 2.0**-11, 2.0**-30), search=0.25, least={"max_features": 2})
def uneven_effects(draw: st.DrawFn, scope: Scope, share: float) -> Case:
    """One feature whose effect is a hundredth to a billionth of another's."""
    if scope.model_class == TORCH:  # A module's float32 output would lose a smaller effect.
        share = max(share, 2.0**-7)
    weights = [1.0, share * one_of(draw, (1, -1)), -0.5][: scope.width(3)]
    return _linear_case(draw, scope, weights)


@declare(edges=["zero", "constant", "cancelling"], search=0.25)
def no_net_effect(draw: st.DrawFn, scope: Scope, edge: str) -> Case:
    """A prediction that equals the base value: a constant model, or effects that cancel."""
    if edge != "cancelling":
        return _linear_case(draw, scope, [0.0, 0.0], 2.5 if edge == "constant" else 0.0)
    case = _linear_case(draw, scope, [1.0, -1.0])
    return replace(case, X=np.ones((1, 2)), background=np.array([[-1.0, -1.0], [1.0, 1.0]]))


def _linear_case(draw: st.DrawFn, scope: Scope, weights: list[float], base: float = 0.0) -> Case:
    """A linear model, with rows on its two levels, so that it can also be a tree."""
    terms = [Product(weight, (Power(j),)) for j, weight in enumerate(weights) if weight]
    case = case_for(draw, scope, analytic(terms, len(weights), base))
    assert case.background is not None
    X, background = np.sign(case.X), np.sign(case.background)
    background[0] = -X[0]
    return replace(case, X=X, background=background)
