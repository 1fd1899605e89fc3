"""These scenarios are about estimates.

`bias`, `noise` and `rare-gains` show whether a sampler converges to the true values. `noisy` shows
whether a rule can still be read from the values of a model that was fitted to noisy labels.

Implementation:

The fixed games on which `accuracy` compares samplers are here too. They give no verdict: they
measure a sampler's error at each budget.
"""

import random
from collections.abc import Callable

import numpy as np
from hypothesis import strategies as st

from shapcheck import oracles
from shapcheck.cases import Analytic, Case, Written
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats
from shapcheck.oracles import Oracle, Power, Product, Step
from shapcheck.scenarios.generators import (
    FeatureScale,
    analytic_model,
    case_for,
    one_of,
    ordinary_model,
    random_array,
)
from shapcheck.scenarios.scenario import Scope, declare, needs_no_training
from shapcheck.trees.nodes import Leaf, Node, Split

# With this many features, a budget of 4,000 does not pay for every coalition.
_WIDE = 16
# One of this many background rows gives a rare gain.
_RARE = 48
# The grid of `noisy` has this many cells along each side.
_CELLS = 8
_LABEL_NOISE = 0.2


def _is_sampler(scope: Scope) -> bool:
    return scope.sampling and needs_no_training(scope)


def _holds_any_formula(scope: Scope) -> bool:
    return scope.is_function and not scope.is_additive and scope.game != "conditional"


@declare(
    edges=["all", "three", "correlated", "wide"],
    fits=_is_sampler,
    groups=["deep"],
    search=0,
    also_for=["conditional"],
)
def bias(draw: st.DrawFn, scope: Scope, edge: str) -> Case:
    """Models on which a sampler's small bias stands out from its noise, at large budgets."""
    width = scope.width({"all": 4, "three": 5, "correlated": 3, "wide": _WIDE + 1}[edge])
    if not _holds_any_formula(scope):
        model = ordinary_model(draw, scope, width, range(min(width, 4)))
        return case_for(draw, scope, model, rows=1, background=3)
    # One rule that the row meets, and that the first background row fails on every feature.
    members = sorted({0, width // 2, width - 1})
    if edge == "all" or (edge == "wide" and width < _WIDE):
        # A bias is largest where many features interact, and few leave only small budgets.
        members = list(range(edge == "wide" and width > 1, width))
    rule = Product(1.0, tuple(Step(j, ">", 0.5) for j in members), one_of(draw, ("and", "or")))
    background = np.full((1, width), 0.25)
    if edge == "correlated":
        background = np.vstack([background, background, np.where(np.arange(width), 0.75, 0.25)])
    terms = [rule]
    if edge == "wide":
        # A second background row, which only one small term tells from the first.
        background = np.vstack([background, background / 2])
        terms.append(Product(0.125, (Step(0, ">", 0.1875),)))
    return Case(analytic_model(terms, width), np.full((1, width), 0.75), background)


@declare(
    edges=["order", "background", "wide"],
    fits=_is_sampler,
    groups=["sampling"],
    search=0,
    also_for=["conditional"],
)
def noise(draw: st.DrawFn, scope: Scope, source: str) -> Case:
    """Noise from sampled orders and background rows, which must fall as the budget grows."""
    # A sampler that enumerates a few features has noise only among many.
    is_wide = source == "wide" and scope.width(_WIDE) == _WIDE
    width = scope.width(_WIDE if is_wide else {"order": 4, "background": 2, "wide": 3}[source])
    used, rows = range(min(width, 4)), 600 if source == "background" else 2
    if not _holds_any_formula(scope):
        model = ordinary_model(draw, scope, width, used)
        return case_for(draw, scope, model, rows=1, background=rows)
    if source != "background":
        model = analytic_model([Product(1.0, tuple(map(Power, used)))], width)
        return Case(model, np.full((1, width), 1.0), np.full((1, width), 0.25))
    model = analytic_model([Product(1.0, (Power(j),)) for j in range(width)], width)
    return case_for(draw, scope, model, scale=FeatureScale(unit=0.5), rows=1, background=600)


@declare(
    edges=["order", "background"],
    fits=lambda scope: scope.sampling and _holds_any_formula(scope),
    groups=["deep"],
    search=0,
    least={"max_features": 2},
    is_costly=True,
)
def rare_gains(draw: st.DrawFn, scope: Scope, source: str) -> Case:
    """A large effect that shows in only a few orders of features, or one background row."""
    if source == "order":
        # Three features must be known, and the other three unknown. That is 1 order in 60.
        width = scope.width(6)
        steps = tuple(Step(j, "><"[j % 2], 0.5) for j in range(width))
        background = np.full((1, width), 0.25)
    else:
        width, steps = scope.width(2), (Step(0, ">", 0.0),)
        background = np.full((_RARE, width), 0.25)
        background[draw(st.integers(1, _RARE - 2)), 0] = -0.25
    terms = [Product(1.0, steps), Product(0.125, (Power(width - 1),))]
    return Case(analytic_model(terms, width), np.full((1, width), 0.75), background)


@declare(
    edges=["and", "or", "sum"],
    fits=lambda scope: scope.model_class == kinds.CALLABLE and not scope.sampling,
    traits=["interacting"],
    groups=["structure"],
    search=0,
)
def noisy(draw: st.DrawFn, scope: Scope, relation: str) -> Case:
    """A grid of mean labels, fitted to an AND, OR or sum rule with noise 0.2."""
    directions = [one_of(draw, "><"), one_of(draw, "><")]
    if relation == "sum":
        oracle = oracles.sum_threshold(one_of(draw, (1.0, 1.125, 0.875)), directions[0])
    else:
        rule = oracles.and_model if relation == "and" else oracles.or_model
        oracle = rule(random_array(draw, (0.5, 0.375, 0.625), 2).tolist(), directions)
    source = random.Random(draw(st.integers(0, 2**32)))
    sample = np.array([source.random() for _ in range(3 * 8000)]).reshape(-1, 3)
    labels = np.maximum(oracle(sample[:, :2]), sample[:, 2] < _LABEL_NOISE)
    model = Written((_grid(sample[:, :2], labels, np.array([[0.0, 1.0], [0.0, 1.0]])),), 2)
    centres = (np.argwhere(np.ones((_CELLS, _CELLS))) + 0.5) / _CELLS
    return Case(model, sample[:200, :2], centres)


def _grid(X: Floats, labels: Floats, box: Floats) -> Node:
    """Return a tree that halves the box's longest side down to cells, with their mean labels."""
    feature = int(np.ptp(box, axis=1).argmax())
    if np.ptp(box[feature]) <= 1 / _CELLS:
        return Leaf(round(float(labels.mean()), 3), len(labels))
    middle = float(box[feature].mean())
    low, high, left = box.copy(), box.copy(), X[:, feature] <= middle
    low[feature, 1] = high[feature, 0] = middle
    halves = _grid(X[left], labels[left], low), _grid(X[~left], labels[~left], high)
    return Split(feature, middle, *halves)


_LEVELS = (-1.0, 1.0)
_LONGEST_RULE = 6


def _triples(width: int, source: random.Random) -> list[Product]:
    """Draw an effect for each feature, and half as many products of two and of three features."""
    sets = [[j] for j in range(width)]
    sets += [source.sample(range(width), size) for size in (2, 3) for _ in range(width // 2)]
    return [Product(_weight(source), tuple(map(Power, sorted(each)))) for each in sets]


def _rules(width: int, source: random.Random) -> list[Product]:
    """Draw one AND of one to six inequalities for each feature, like the leaves of trees."""
    sets = (source.sample(range(width), 1 + at % min(width, _LONGEST_RULE)) for at in range(width))
    return [
        Product(_weight(source), tuple(Step(j, source.choice("<>"), 0.0) for j in sorted(each)))
        for each in sets
    ]


GAMES: dict[str, Callable[[int, random.Random], list[Product]]] = {
    "triples": _triples,
    "rules": _rules,
}


def benchmark_case(game: str, width: int) -> Case:
    """Return one of `GAMES` with this many features. Its closed form holds at any width.

    The row is all ones and the only background row is all minus ones, so each evaluation of the
    model is the value of one coalition.
    """
    terms = GAMES[game](width, random.Random(f"{game} {width}"))
    oracle = Oracle(tuple(terms), (_LEVELS,) * width)
    return Case(Analytic(oracle), np.ones((1, width)), -np.ones((1, width)))


def _weight(source: random.Random) -> float:
    return source.choice((-1, 1)) * source.randint(1, 16) / 8
