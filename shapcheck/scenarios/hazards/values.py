"""Hazards in the numbers themselves: special values in single cells, and extreme scales.

Implementation:

A hazard of cell values is stated once, with recipes that put its values into generated cases and
probes that put them at the splits of a user's model. `declare_hazard` makes both from one function.
The hazards of scale move a whole model and its rows, so they exist only for generated cases.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from hypothesis import strategies as st

from shapcheck.cases import Analytic, Case, Fitted, Written
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UsageError
from shapcheck.contract.kinds import TORCH, library_of
from shapcheck.oracles import Missing, Power, Product, Step
from shapcheck.scenarios.generators import (
    THRESHOLDS,
    FeatureScale,
    analytic_model,
    case_for,
    one_of,
    random_array,
)
from shapcheck.scenarios.probes import Probe, UserColumn
from shapcheck.scenarios.recipes import EditContext, Hazard, Recipe
from shapcheck.scenarios.scenario import Scope, declare, has_splits, holds_oracles
from shapcheck.tables.cells import Domain
from shapcheck.trees.nodes import Node, Split, walk

_DECIMALS, _EPOCH_SECONDS = FeatureScale(0.3, 0.2), FeatureScale(1.7e9 + 37, 1000.0)
_LARGEST = float(np.finfo(np.float64).max)
_on_each_side = partial(Hazard, on_each_side=True)


def next_float(values: Floats, precision: type[np.floating[Any]], steps: int) -> Floats:
    """Round the values to a precision, and move them by -1, 0 or 1 steps of it."""
    rounded = values.astype(precision)
    moved = np.nextafter(rounded, precision(np.copysign(np.inf, steps))) if steps else rounded
    return moved.astype(np.float64)


def _thresholds(context: EditContext, case: Case) -> Floats:
    """Return each feature's most important threshold: that of its own term, or the topmost.

    A fitted model has no trees yet, so it gets numbers at which its library is likely to split.
    """
    splits: list[Step | Split] = []
    model = case.model
    if isinstance(model, Written):
        splits += [n for root in model.trees for n in walk(root) if isinstance(n, Split)][::-1]
    elif isinstance(model, Analytic):
        splits += [s for t in model.oracle.terms if isinstance(t, Product) for s in t.steps]
    # XGBoost splits on training values, and the other libraries halfway between two.
    is_xgboost = kinds.library_of(context.scope.model_class) == "xgboost"
    likely = (0.25, -0.25, 0.75) if is_xgboost else (0.0, -0.5, 0.5)
    thresholds: Floats = context.scale(random_array(context.random, likely, model.n_features))
    for split in (each for each in splits if abs(each.threshold) < _LARGEST):
        thresholds[split.feature] = split.threshold
    return thresholds


def _tie(steps: int) -> Recipe:
    """Return a recipe for values that lie this many float32 steps from a threshold."""

    def cells(context: EditContext, case: Case) -> Floats:
        return next_float(_thresholds(context, case), np.float32, steps)

    return Recipe(cells=cells, where=has_splits, whole=False if steps else None)


def _near_tie(scale: FeatureScale, steps: int, after_rounding: bool) -> Recipe:
    """Return a recipe for values one float64 step from a threshold, or from its float32 value."""

    def cells(context: EditContext, case: Case) -> Floats:
        thresholds = _thresholds(context, case)
        if after_rounding:
            thresholds = next_float(thresholds, np.float32, int(steps < 0))
        return next_float(thresholds, np.float64, steps)

    return Recipe(cells=cells, scale=scale, smooth=False, whole=False, where=has_splits)


def _filled(value: float, **constraints: Any) -> Recipe:
    """Return a recipe that puts one fixed value into some cells."""
    return Recipe(cells=lambda _, case: np.full(case.n_features, value), **constraints)


def _with_term(case: Case, factor: Step | Missing) -> Case:
    """Add a term to a function, so that it tells the special value from every other."""
    if not isinstance(case.model, Analytic):
        return case
    # The weight follows the others, which another hazard may have scaled.
    terms = case.model.oracle.terms
    terms = *terms, Product(0.75 * abs(terms[-1].weight), (factor,))
    return replace(case, model=Analytic(replace(case.model.oracle, terms=terms)))


def _routes(scope: Scope) -> bool:
    """Whether a value need not be finite. The conditional game cannot condition on such a one."""
    return has_splits(scope) and scope.game != "conditional"


def _nan(left: bool | None) -> Recipe:
    """Return a recipe for NaN. With `left`, every written split sends it to that side."""

    def turned(node: Node) -> Node:
        return replace(node, nan_left=bool(left)) if isinstance(node, Split) else node

    def edit(_: EditContext, case: Case) -> Case:
        if isinstance(case.model, Written):
            return replace(case, model=case.model.edited(turned))
        return _with_term(case, Missing(0))

    plain = _filled(np.nan, smooth=False, whole=False, missing=True, where=_routes, needs="nan")
    return plain if left is None else replace(plain, edit=edit, fitted=False)


def _inf(sign: int) -> Recipe:
    largest = Step(0, ">" if sign > 0 else "<", sign * _LARGEST)
    plain = _filled(sign * np.inf, smooth=False, whole=False, where=_routes, needs="inf")
    return replace(plain, edit=lambda _, case: _with_term(case, largest))


def _outlier(size: float) -> Recipe:
    def cells(context: EditContext, case: Case) -> Floats:
        return size * random_array(context.random, (1, -1), case.n_features)

    return Recipe(cells=cells, smooth=False, whole=False)


def _probe_near(name: str, numbers: Callable[[float, Domain], Any]) -> Probe:
    """Return a probe of numbers that depend on the threshold, for the numeric columns."""

    def values(threshold: float, column: UserColumn) -> list[Any]:
        if column.is_categorical or not abs(threshold) < np.finfo(np.float32).max / 2:
            return []
        return column.domain.held(numbers(threshold, column.domain))

    return Probe(name, values)


def _probe_with(name: str, *numbers: float, **options: Any) -> Probe:
    """Return a probe of fixed numbers, for the numeric columns."""

    def values(_: float, column: UserColumn) -> list[Any]:
        return [] if column.is_categorical else column.domain.held(numbers)

    return Probe(name, values, **options)


def _on_threshold(threshold: float, domain: Domain) -> list[float]:
    """Return the column's nearest number, if float32 cannot tell it from the threshold."""
    nearest = float(domain.nearest(threshold))
    return [nearest] if np.float32(nearest) == np.float32(threshold) else []


def _float32_steps(threshold: float, _: Domain, shares: Sequence[float] = (1,)) -> list[float]:
    """Return the numbers that lie these shares of a float32 step below and above the threshold."""
    below, middle, above = (
        float(next_float(np.array(threshold), np.float32, k)) for k in (-1, 0, 1)
    )
    return [middle + share * (side - middle) for side in (below, above) for share in shares]


def _smallest_steps(threshold: float, domain: Domain) -> Any:
    """Return the threshold's two nearest neighbours among the numbers that the column can hold."""
    if domain.decimals is None:
        return np.nextafter(threshold, [-np.inf, np.inf])
    on_it = _on_threshold(threshold, domain)
    return domain.neighbours(on_it[0], 1) if on_it else domain.neighbours(threshold)


def declare_hazard(values: Callable[[float], Sequence[float]]) -> Hazard:
    """Make a hazard of a function `(threshold) -> numbers`, whose docstring describes it.

    The function returns the numbers to try at a split with that threshold, equally many for every
    threshold. The suite puts them into the rows and into the background of generated cases. An
    audit puts them into rows that reach the splits of the user's model.

    The suite gains the scenarios `NAME-rows` and `NAME-background`. The hazard joins no mixture, so
    including it changes no other item.
    """
    name = values.__name__.replace("_", "-")
    examples = np.array(values(THRESHOLDS[0]))
    if examples.ndim != 1 or not examples.size or examples.dtype.kind not in "iuf":
        raise UsageError(f"The hazard {name} must return a list of one or more numbers.")
    # An explainer or a model class may decline missing and infinite values.
    traits = ["nan" if np.isnan(each) else "inf" if np.isinf(each) else None for each in examples]

    def recipe(index: int) -> Recipe:
        def cells(context: EditContext, case: Case) -> Floats:
            thresholds = _thresholds(context, case).tolist()
            found = [values(each) for each in thresholds]
            if any(len(each) != len(examples) for each in found):
                raise UsageError(f"The hazard {name} must return equally many numbers each time.")
            return np.array([each[index] for each in found], dtype=np.float64)

        return Recipe(cells=cells, smooth=False, whole=False, needs=traits[index])

    return _on_each_side(
        name,
        "value",
        (values.__doc__ or name).strip().partition("\n")[0].removesuffix("."),
        map(recipe, range(len(examples))),
        list(filter(None, traits)),
        probes=[_probe_near(name, lambda threshold, _: values(threshold))],
    )


_NEAR_TIE_EDGES = [
    *product([_DECIMALS], (0, 1, -1), (False,)),
    *product([_DECIMALS, _EPOCH_SECONDS], (1, -1), (True,)),
    (_EPOCH_SECONDS, 0, False),
]
ties = _on_each_side(
    "ties",
    "value",
    "Values on a threshold or one float32 step away",
    map(_tie, (0, 0, 1, -1)),
    probes=[
        _probe_near("on a threshold", _on_threshold),
        _probe_near("one float32 step from a threshold", _float32_steps),
    ],
)
near_ties = _on_each_side(
    "near-ties",
    "value",
    "Values that only float64 can tell from a threshold, such as 0.3 or epoch seconds",
    (_near_tie(*edge) for edge in _NEAR_TIE_EDGES),
    ["float64"],
    probes=[
        _probe_near("one float64 step from a threshold", _smallest_steps),
        _probe_near(
            "part of a float32 step from a threshold", partial(_float32_steps, shares=(0.25, 0.75))
        ),
    ],
)
nan = _on_each_side(
    "nan",
    "value",
    "Missing values",
    map(_nan, (True, False, None)),
    ["nan"],
    probes=[
        Probe("missing values", lambda _, column: column.domain.held([np.nan]), lambda tree: True)
    ],
)
inf = _on_each_side(
    "inf",
    "value",
    "Infinite values",
    map(_inf, (1, -1)),
    ["inf"],
    probes=[_probe_with("infinite values", np.inf, -np.inf)],
)
zeros = _on_each_side(
    "zeros",
    "value",
    "Exact zeros",
    [
        _filled(0.0),
        _filled(-0.0),
        *(_filled(0.0, scale=FeatureScale(shift)) for shift in (2.0, -2.0)),
    ],
    probes=[
        _probe_with("zeros", 0.0, counts_as_missing=lambda tree: tree.zero_missing is not None)
    ],
)
outliers = _on_each_side(
    "outliers",
    "value",
    "Values that are far larger or smaller than the others",
    map(_outlier, (2.0**66, 2.0**30, 2.0**-66)),
)


_TINY, _HUGE = (2.0**-30, 2.0**-66), (2.0**30, 2.0**66)


def _lowered_for_xgboost(context: EditContext, case: Case) -> Case:
    """Lower zero thresholds by one step, since XGBoost stores x <= t as x < the next float32."""
    if library_of(context.scope.model_class) != "xgboost" or not isinstance(case.model, Written):
        return case
    below = float(next_float(np.zeros(1), np.float32, -1)[0])

    def lowered(node: Node) -> Node:
        return replace(node, threshold=node.threshold or below) if isinstance(node, Split) else node

    return replace(case, model=case.model.edited(lowered))


def _scaled_inputs(scale: FeatureScale, *, mixes: bool = True) -> Recipe:
    return Recipe(scale=scale, whole=False, mixes=mixes)


def _scaled_outputs(factor: float, *, mixes: bool) -> Recipe:
    def edit(_: EditContext, case: Case) -> Case:
        model = case.model
        if isinstance(model, Fitted):
            validation = None if model.validation is None else factor * model.validation
            return replace(case, model=replace(model, y=factor * model.y, validation=validation))
        return replace(case, model=model.scaled(factor) or model)

    # It is only for regressors, since no target sets the size of the other models' outputs.
    fitted = None if factor > 1 else False  # The libraries do not split for a tiny gain.
    return Recipe(task="number", edit=edit, where=holds_oracles, fitted=fitted, mixes=mixes)


def _with_intercept(offset: float) -> Recipe:
    def edit(_: EditContext, case: Case) -> Case:
        if isinstance(case.model, Written):
            return replace(case, model=replace(case.model, base=offset))
        assert isinstance(case.model, Analytic)
        return replace(case, model=Analytic(replace(case.model.oracle, intercept=offset)))

    def can_resolve_values(scope: Scope) -> bool:
        """A torch module's float32 output loses the values beside a large intercept."""
        return offset == 100 or scope.model_class != TORCH

    return Recipe(edit=edit, fitted=False, where=can_resolve_values, mixes=offset == 100)


zero_threshold = Hazard(
    "zero-threshold",
    "scale",
    "Thresholds that are exactly zero",
    [
        *(
            Recipe(
                scale=FeatureScale(shift), edit=_lowered_for_xgboost, where=has_splits, fitted=False
            )
            for shift in (0.5, -0.5, 1.0, -1.0)
        ),
        # XGBoost splits on training values, and the other libraries halfway between two.
        Recipe("xgboost.*Classifier", scale=FeatureScale(0.25)),
        Recipe("*Classifier -xgboost.*", scale=FeatureScale(0.5)),
    ],
)
tiny_inputs = Hazard(
    "tiny-inputs",
    "scale",
    "Features of size 1e-9 and 1e-20, of both signs or of one",
    (
        _scaled_inputs(FeatureScale(shift * unit, unit), mixes=unit == _TINY[0])
        for shift, unit in product((0, 2), _TINY)
    ),
)
huge_inputs = Hazard(
    "huge-inputs",
    "scale",
    "Features of size 1e9 and 1e20",
    (_scaled_inputs(FeatureScale(unit=unit), mixes=unit == _HUGE[0]) for unit in _HUGE),
)
offset_inputs = Hazard(
    "offset-inputs",
    "scale",
    "Features that vary by a millionth of their size, such as timestamps",
    map(
        _scaled_inputs,
        [FeatureScale(2.0**20), FeatureScale(-(2.0**20)), FeatureScale(1.7e9, 1024.0)],
    ),
)
tiny_outputs = Hazard(
    "tiny-outputs",
    "output",
    "Predictions of size 1e-4 to 1e-20",
    (_scaled_outputs(factor, mixes=factor > _TINY[1]) for factor in (2.0**-13, *_TINY)),
)
huge_outputs = Hazard(
    "huge-outputs",
    "output",
    "Predictions of size 1e9 and 1e20",
    (_scaled_outputs(factor, mixes=factor == _HUGE[0]) for factor in _HUGE),
)
offset_outputs = Hazard(
    "offset-outputs",
    "output",
    "An intercept that is far larger than the values",
    map(_with_intercept, (100.0, -1e4, 1e6, 1e9)),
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
    """Draw a linear model with rows on its two levels, so that it can also be a tree."""
    terms = [Product(weight, (Power(j),)) for j, weight in enumerate(weights) if weight]
    case = case_for(draw, scope, analytic_model(terms, len(weights), base))
    X, background = map(np.sign, case.tables)
    background[0] = -X[0]
    return replace(case, X=X, background=background)
