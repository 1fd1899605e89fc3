"""Ordinary models that need no training, and ordinary rows for them."""

from collections import Counter
from collections.abc import Sequence

from shapcheck.cases import Analytic, Case, ModelSpec, Written
from shapcheck.contract import kinds
from shapcheck.oracles import Oracle, Power, Product, Step
from shapcheck.oracles.terms import Join, Term
from shapcheck.scenarios.draws import (
    DIRECTIONS,
    THRESHOLDS,
    VALUES,
    WEIGHTS,
    Axis,
    Draw,
    between,
    matrix,
    one_of,
    seeded,
    shuffled,
)
from shapcheck.scenarios.networks.weights import Builder
from shapcheck.scenarios.scope import Scope
from shapcheck.scenarios.trees import Grower

JOINS: tuple[Join, ...] = ("and", "or", "xor")
_ORDINARY = Axis()


def case_for(
    draw: Draw,
    scope: Scope,
    model: ModelSpec,
    *,
    axis: Axis = _ORDINARY,
    rows: int | None = None,
    background: int | None = None,
) -> Case:
    """Ordinary rows for a model."""
    rows = rows or between(draw, 2, 2 if scope.sampling else 4)
    X = matrix(draw, VALUES, rows, model.n_features)
    reference = matrix(draw, VALUES, background or between(draw, 3, 6), model.n_features)
    return Case(model, axis(X), axis(reference), scope.model_class)


def ordinary_model(
    draw: Draw,
    scope: Scope,
    width: int,
    used: Sequence[int],
    *,
    axis: Axis = _ORDINARY,
    smooth: bool = True,
) -> ModelSpec:
    draw = seeded(draw)
    if scope.reads_layers:
        return Builder(draw, width, list(used)).ordinary()
    intercept = one_of(draw, (0.0, 0.5, -1.25))
    if kinds.is_tree(scope.model_class):
        return Written(Grower(draw, scope, axis).forest(used), width, intercept)

    def step(feature: int) -> Step:
        return Step(feature, one_of(draw, DIRECTIONS), axis(one_of(draw, THRESHOLDS)))

    def some(count: int) -> list[int]:
        return sorted(used[at] for at in shuffled(draw, len(used))[:count])

    terms: list[Term] = []
    if scope.model_class == kinds.LINEAR:
        terms += [Product(one_of(draw, WEIGHTS) / axis.unit, (Power(j),)) for j in used]
        return analytic(terms, width, intercept)
    if scope.game == "conditional":
        sets = (
            [[j] for j in used] + [some(1) * 2] + ([] if scope.is_additive else [some(2), some(2)])
        )
        terms += [Product(one_of(draw, WEIGHTS), _monomial(each, axis)) for each in sets]
        return analytic(terms, width, intercept)
    if not scope.is_additive:
        steps = tuple(map(step, some(between(draw, 3, 4))))
        terms.append(Product(one_of(draw, WEIGHTS), steps, one_of(draw, JOINS)))
    if smooth:
        powers = [Power(j, 1, axis.shift, axis.unit) for j in some(1 if scope.is_additive else 3)]
        square = Power(some(1)[0], 2, axis.shift, axis.unit)
        terms += [Product(one_of(draw, WEIGHTS) / 2, tuple(powers)), Product(0.5, (square,))]
    terms += [Product(one_of(draw, WEIGHTS), (step(j),)) for j in used]
    return analytic(terms, width, intercept)


def _monomial(features: list[int], axis: Axis) -> tuple[Power, ...]:
    return tuple(Power(j, count, axis.shift, axis.unit) for j, count in Counter(features).items())


def analytic(terms: Sequence[Term], width: int, intercept: float = 0.0) -> Analytic:
    """An oracle for a case that brings its own background."""
    return Analytic(Oracle(tuple(terms), ((-1.0, 1.0),) * width, intercept))
