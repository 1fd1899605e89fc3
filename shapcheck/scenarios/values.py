"""Hazards in the numbers: ties, missing and infinite values, zeros, scales and offsets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from hypothesis import strategies as st

from shapcheck.cases import Analytic, Case, ModelSpec, Written
from shapcheck.contract.arrays import Floats
from shapcheck.contract.kinds import library_of
from shapcheck.oracles import Missing, Power, Product, Step
from shapcheck.scenarios.draws import Axis, matrix, one_of
from shapcheck.scenarios.ordinary import analytic, case_for, ordinary_cases
from shapcheck.scenarios.scenario import Fits, Scenario, any_model, declare, with_thresholds
from shapcheck.scenarios.scope import Scope
from shapcheck.trees.nodes import Leaf, Node, Split, mapped, walk

# A case, and the row of hazardous values that goes into its rows or its background.
RowMaker = Callable[[st.DrawFn, Scope, Any], tuple[Case, Floats]]

_DECIMALS, _EPOCH_SECONDS = Axis(0.3, 0.2), Axis(1.7e9 + 37, 1000.0)
_TINY, _HUGE = (2.0**-30, 2.0**-66), (2.0**30, 2.0**66)


def _both_sides(
    name: str, hazard: RowMaker, edges: Iterable[Any], fits: Fits, traits: Iterable[str] = ()
) -> tuple[Scenario, Scenario]:
    """Two scenarios: the hazard in the explained rows, and in the background."""

    def scenario(field: str, side: str, fits_side: Fits) -> Scenario:
        def make(draw: st.DrawFn, scope: Scope, edge: Any) -> Case:
            case, special = hazard(draw, scope, edge)
            rows = getattr(case, field)
            chosen = matrix(draw, (0, 1), *rows.shape) > 0
            chosen[0] = True
            change: dict[str, Any] = {field: np.where(chosen, special, rows)}
            return replace(case, **change)

        make.__doc__ = f"{hazard.__doc__}, in the {side}."
        made = declare(name=f"{name}-{side}", edges=variants, fits=fits_side, traits=traits)(make)
        return replace(made, search=0.5, hazard=name)

    variants = tuple(edges)
    return scenario("X", "rows", fits), scenario(
        "background", "background", lambda scope: fits(scope) and scope.game == "interventional"
    )


def _ties(draw: st.DrawFn, scope: Scope, steps: int) -> tuple[Case, Floats]:
    """Values on a threshold or one float32 step away"""
    case = draw(ordinary_cases(scope))
    return case, _stepped(_thresholds(case.model), np.float32, steps)


def _near_ties(draw: st.DrawFn, scope: Scope, edge: tuple[Axis, int, bool]) -> tuple[Case, Floats]:
    """Values that only float64 can tell from a threshold, such as 0.3 or epoch seconds"""
    axis, steps, after_rounding = edge
    case = draw(ordinary_cases(scope, axis=axis, smooth=False))
    thresholds = _thresholds(case.model)
    if after_rounding:
        thresholds = _stepped(thresholds, np.float32, int(steps < 0))
    return case, _stepped(thresholds, np.float64, steps)


def _nan(draw: st.DrawFn, scope: Scope, left: bool | None) -> tuple[Case, Floats]:
    """Missing values"""
    case = draw(ordinary_cases(scope, smooth=False))
    model = case.model
    if isinstance(model, Written) and left is not None:
        model = _edited(model, lambda n: replace(n, nan_left=left) if isinstance(n, Split) else n)
    elif isinstance(model, Analytic) and left is not None:
        model = _with_term(model, Product(1.5, (Missing(model.oracle.used[0]),)))
    return replace(case, model=model), np.full(case.n_features, np.nan)


def _inf(draw: st.DrawFn, scope: Scope, sign: int) -> tuple[Case, Floats]:
    """Infinite values"""
    case = draw(ordinary_cases(scope, smooth=False))
    if isinstance(case.model, Analytic):
        largest = Step(0, ">" if sign > 0 else "<", sign * float(np.finfo(np.float64).max))
        case = replace(case, model=_with_term(case.model, Product(1.5, (largest,))))
    return case, np.full(case.n_features, sign * np.inf)


def _zeros(draw: st.DrawFn, scope: Scope, edge: tuple[float, float]) -> tuple[Case, Floats]:
    """Exact zeros"""
    zero, shift = edge
    case = draw(ordinary_cases(scope, axis=Axis(shift)))
    return case, np.full(case.n_features, zero)


_NEAR = [
    *product([_DECIMALS], (0, 1, -1), (False,)),
    *product([_DECIMALS, _EPOCH_SECONDS], (1, -1), (True,)),
    (_EPOCH_SECONDS, 0, False),
]
ties_rows, ties_background = _both_sides("ties", _ties, (0, 0, 1, -1), with_thresholds)
near_rows, near_background = _both_sides("near-ties", _near_ties, _NEAR, with_thresholds)
nan_rows, nan_background = _both_sides(
    "nan", _nan, (True, False, None), lambda s: with_thresholds(s) and s.can("nan"), ["nan"]
)
inf_rows, inf_background = _both_sides(
    "inf", _inf, (1, -1), lambda s: with_thresholds(s) and s.can("inf"), ["inf"]
)
zeros_rows, zeros_background = _both_sides(
    "zeros", _zeros, [(0.0, 0.0), (-0.0, 0.0), (0.0, 2.0), (0.0, -2.0)], any_model
)


def _outliers(draw: st.DrawFn, scope: Scope, size: float) -> tuple[Case, Floats]:
    """Values that are far larger or smaller than the others"""
    case = draw(ordinary_cases(scope, smooth=False))
    return case, size * matrix(draw, (1, -1), case.n_features)


outlier_rows, outlier_background = _both_sides(
    "outliers", _outliers, (_HUGE[1], _HUGE[0], _TINY[1]), any_model
)


@declare(edges=(0.5, -0.5, 1.0, -1.0), fits=with_thresholds, search=0.25)
def zero_threshold(draw: st.DrawFn, scope: Scope, shift: float) -> Case:
    """Thresholds that are exactly zero."""
    case = draw(ordinary_cases(scope, axis=Axis(shift)))
    if library_of(scope.model_class) != "xgboost":
        return case
    assert isinstance(case.model, Written)
    # XGBoost stores x <= t as x < the next float32.
    below = float(_stepped(np.zeros(1), np.float32, -1)[0])

    def lowered(node: Node) -> Node:
        return replace(node, threshold=node.threshold or below) if isinstance(node, Split) else node

    return replace(case, model=_edited(case.model, lowered))


@declare(edges=product((0, 2), _TINY), search=0.25)
def tiny_inputs(draw: st.DrawFn, scope: Scope, edge: tuple[int, float]) -> Case:
    """Features of size 1e-9 and 1e-20, of both signs or of one."""
    shift, unit = edge
    return draw(ordinary_cases(scope, axis=Axis(shift * unit, unit)))


@declare(edges=_HUGE, search=0.25)
def huge_inputs(draw: st.DrawFn, scope: Scope, unit: float) -> Case:
    """Features of size 1e9 and 1e20."""
    return draw(ordinary_cases(scope, axis=Axis(unit=unit)))


@declare(edges=[Axis(2.0**20), Axis(-(2.0**20)), Axis(1.7e9, 1024.0)], search=0.25)
def offset_inputs(draw: st.DrawFn, scope: Scope, axis: Axis) -> Case:
    """Features that vary by a millionth of their size, such as timestamps."""
    return draw(ordinary_cases(scope, axis=axis))


@declare(edges=(2.0**-13, *_TINY), search=0.25)
def tiny_outputs(draw: st.DrawFn, scope: Scope, factor: float) -> Case:
    """Predictions of size 1e-4 to 1e-20."""
    return _scaled(draw(ordinary_cases(scope)), factor)


@declare(edges=_HUGE, search=0.25)
def huge_outputs(draw: st.DrawFn, scope: Scope, factor: float) -> Case:
    """Predictions of size 1e9 and 1e20."""
    return _scaled(draw(ordinary_cases(scope)), factor)


@declare(edges=(100.0, -1e4, 1e6, 1e9), search=0.25)
def offset_outputs(draw: st.DrawFn, scope: Scope, offset: float) -> Case:
    """An intercept that is far larger than the values."""
    case = draw(ordinary_cases(scope))
    if isinstance(case.model, Written):
        return replace(case, model=replace(case.model, base=offset))
    assert isinstance(case.model, Analytic)
    return replace(case, model=Analytic(replace(case.model.oracle, intercept=offset)))


@declare(edges=(2.0**-7, 2.0**-11, 2.0**-30), search=0.25)
def uneven_effects(draw: st.DrawFn, scope: Scope, share: float) -> Case:
    """One feature whose effect is a hundredth to a billionth of another's."""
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


def _scaled(case: Case, factor: float) -> Case:
    return replace(case, model=case.model.scaled(factor) or case.model)


def _edited(model: Written, change: Callable[[Node], Node]) -> Written:
    return replace(model, trees=tuple(mapped(root, change) for root in model.trees))


def _with_term(model: Analytic, term: Product) -> Analytic:
    return Analytic(replace(model.oracle, terms=(*model.oracle.terms, term)))


def _thresholds(model: ModelSpec) -> Floats:
    """For each feature, the threshold that matters most: its own term's, or the topmost."""
    splits: Sequence[Step | Split]
    if isinstance(model, Written):
        splits = [n for root in model.trees for n in walk(root) if not isinstance(n, Leaf)][::-1]
    else:
        assert isinstance(model, Analytic)
        splits = [s for term in model.oracle.terms if isinstance(term, Product) for s in term.steps]
    thresholds = np.full(model.n_features, splits[0].threshold)
    for split in splits:
        thresholds[split.feature] = split.threshold
    return thresholds


def _stepped(values: Floats, precision: type[np.floating[Any]], steps: int) -> Floats:
    """The values in a precision, moved by at most one step."""
    rounded = values.astype(precision)
    moved = np.nextafter(rounded, precision(np.copysign(np.inf, steps))) if steps else rounded
    return moved.astype(np.float64)
