"""An explainer gets most of these scenarios only if it asks for them.

It asks by naming an optional argument, such as `link` or `groups`, or by its declaration:
`callable-outputs` is for `multi_output_callable`, `linear-classes` for `LogisticRegression`, and
`correlations` for the conditional game. `near-repeats` runs by default.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from random import Random

import numpy as np
from hypothesis import strategies as st
from numpy.typing import ArrayLike

from shapcheck.cases import Analytic, Case, ModelSpec, Stacked, Written
from shapcheck.contract import kinds
from shapcheck.contract.arrays import Floats, Ints
from shapcheck.games import Conditional, Interventional
from shapcheck.oracles import Product, Step
from shapcheck.scenarios.generators import (
    VALUES,
    FeatureScale,
    analytic_model,
    ordinary_model,
    random_array,
    shuffled,
)
from shapcheck.scenarios.recipes import CaseEdit, EditContext, Hazard, Recipe
from shapcheck.scenarios.scenario import Ladder, Scope, declare, has_ordinary_case, holds_oracles
from shapcheck.scenarios.sizes import WIDE, across_thresholds

# With this many features, a sampler cannot enumerate every coalition at the small budgets.
_TOO_WIDE_TO_ENUMERATE = 13
_TINY = FeatureScale(unit=2.0**-30)
# The cost of Owen values can double with each level of the hierarchy.
_LONGEST_CHAIN = 11
# The deviation of the difference of two features that are nearly equal.
_NEARLY_EQUAL = 2.0**-7


def _takes(argument: str, scope: Scope) -> bool:
    return argument in scope.settings and scope.game == "interventional"


def _takes_weights(scope: Scope) -> bool:
    return _takes("background_weights", scope) and has_ordinary_case(scope)


def _takes_link(scope: Scope) -> bool:
    """A linear classifier's output is its log-odds already."""
    return _takes("link", scope) and holds_oracles(scope) and scope.model_class != kinds.LOGISTIC


def _links_callables(scope: Scope) -> bool:
    return _takes_link(scope) and scope.model_class in kinds.CALLABLES


def _takes_output(scope: Scope) -> bool:
    return _takes("model_output", scope)


def _has_outputs(scope: Scope) -> bool:
    return scope.model_class == kinds.MULTI_OUTPUT


def _weighted(change: Callable[[Floats], Floats] = lambda counts: counts) -> CaseEdit:
    """Return an edit that weights the background, one row far above the others."""

    def edit(context: EditContext, case: Case) -> Case:
        counts = random_array(context.random, (1, 2, 3, 5), case.game.background_size)
        counts[context.random.randrange(len(counts))] = 8
        return case.with_game(case.game.with_settings(weights=change(counts)))

    return edit


def _repeated_and_weighted(context: EditContext, case: Case) -> Case:
    """Give equal background rows different weights, and make one equal an explained row."""
    background = case.game.background_rows.copy()
    background[-1], background[len(background) // 2] = background[0], case.X[0]
    return _weighted()(context, replace(case, background=background))


def _samples_with_weights(scope: Scope) -> bool:
    return scope.sampling and _takes_weights(scope) and scope.model_class in kinds.CALLABLES


def _two_opposite_rows(context: EditContext, case: Case) -> Case:
    """Replace the case by a wide model of one step, where the weights decide most of a value."""
    width = context.scope.width(_TOO_WIDE_TO_ENUMERATE)
    model = analytic_model([Product(1.0, (Step(0, ">", 0.5),))], width)
    game = Interventional(np.outer([0.25, 1.25], np.ones(width)), weights=np.array([7.0, 1.0]))
    return Case(model, np.full((1, width), 0.75), game.background).with_game(game)


def _first_at_zero(counts: Floats) -> Floats:
    return np.where(np.arange(len(counts)) == 0, len(counts) == 1, counts)


_SHARES = _weighted(lambda counts: counts / counts.sum())
_WEIGHTED = partial(Recipe, where=_takes_weights)
weights = Hazard(
    "background-weights",
    "weights",
    "Background rows of unequal weight",
    [
        _WEIGHTED(edit=_weighted()),
        _WEIGHTED(edit=_SHARES),
        _WEIGHTED(edit=_weighted(_first_at_zero)),
        _WEIGHTED(edit=_weighted(lambda counts: counts**3 * 1e-12)),
        _WEIGHTED(edit=_weighted(), background=1),
        _WEIGHTED(edit=_weighted(), features=4, rows=4, background=4),
        _WEIGHTED(edit=_SHARES, features=3, rows=2, background=130),
        _WEIGHTED(edit=_repeated_and_weighted, background=6, mixes=False),
        Recipe(where=_samples_with_weights, edit=_two_opposite_rows, mixes=False),
    ],
    least={"max_background": 2},
    also_for=["multi_output"],
    arguments=("background_weights",),
)


def _squeezed(context: EditContext, case: Case, middle: float, radius: float) -> ModelSpec:
    """Return the case's model, moved and scaled to stay within `radius` of `middle`."""
    model: ModelSpec | None = case.model
    if context.scope.is_additive:
        # Under a link, any two features interact.
        model = _on_one_feature(case.model)
    assert isinstance(model, Analytic | Written)
    size = model.read(None, kinds.CALLABLE).extent(case.X, case.game).max()
    model = model.scaled(2.0 ** np.floor(np.log2(radius / size)).item() if 0 < size < np.inf else 1)
    if isinstance(model, Written):
        return replace(model, base=model.base + middle)
    assert isinstance(model, Analytic)
    return Analytic(replace(model.oracle, intercept=model.oracle.intercept + middle))


def _on_one_feature(model: ModelSpec) -> ModelSpec:
    if not isinstance(model, Analytic):
        return model
    terms = model.oracle.terms
    kept = tuple(term for term in terms if term.features == terms[0].features)
    return Analytic(replace(model.oracle, terms=kept))


def _linked(context: EditContext, case: Case, middle: float = 0.0) -> Case:
    """Add link="logit", and make the model give probabilities.

    A callable gets a logistic function or a softmax. Any other model is scaled into 0 … 1.
    """
    if context.scope.model_class not in kinds.CALLABLES:
        model = _squeezed(context, case, 0.5, 0.45)
    elif isinstance(case.model, Stacked):
        each = (_squeezed(context, replace(case, model=one), 0, 6) for one in case.model.outputs)
        model = Stacked(tuple(each), case.model.link or "logit")
    elif _has_outputs(context.scope):
        stacked = Stacked.from_one(_squeezed(context, case, middle, 6))
        assert stacked is not None
        model = replace(stacked, link="logit" if middle else "softmax")
    else:
        model = Stacked((_squeezed(context, case, middle, 8),), "logit")
    return replace(case, model=model).with_game(case.game.with_settings(link="logit"))


def _certain(*, in_rows: bool) -> CaseEdit:
    """Return an edit to a linked model that gives exactly 0 and 1 for some background rows.

    Every coalition's mean still lies between them, unless two explained rows get them too.
    """

    def edit(context: EditContext, case: Case) -> Case:
        used = range(1 if context.scope.is_additive else min(2, case.n_features))
        terms = [Product(0.5 / len(used), (Step(j, ">", at),)) for j in used for at in (-1.0, 1.0)]
        X, background = (rows.copy() for rows in case.tables)
        # Two zeros and a one, so that equal errors at both ends do not cancel.
        X[:, 0], background[:3] = 0.25, [[-1.75], [1.75], [-1.25]]
        if in_rows:
            X[:2] = background[:2]
        model = analytic_model(terms, case.n_features)
        case = replace(case, model=model, X=X, background=background, has_infinite_odds=in_rows)
        return case.with_game(case.game.with_settings(link="logit"))

    return edit


def _links_one_output(scope: Scope) -> bool:
    return _takes_link(scope) and scope.model_class == kinds.CALLABLE


_LINKED = partial(Recipe, fitted=False, edit=_linked)
link = Hazard(
    "link",
    "link",
    'Probabilities, with link="logit"',
    [
        _LINKED(where=_takes_link),
        _LINKED(where=_takes_link, features=2),
        _LINKED(where=_takes_link, features=1, mixes=False),
        _LINKED(where=_links_callables, background=1),
        Recipe(where=_links_callables, edit=partial(_linked, middle=-12), mixes=False),
        Recipe(where=_links_callables, edit=partial(_linked, middle=6), mixes=False),
        Recipe(
            where=lambda scope: scope.sampling and _links_callables(scope),
            edit=_linked,
            features=_TOO_WIDE_TO_ENUMERATE,
            rows=1,
            background=2,
        ),
    ],
    also_for=["multi_output"],
    arguments=("link",),
)


certainty = Hazard(
    "link-certainty",
    None,
    'Probabilities of exactly 0 and 1 under link="logit", whose means may be 0 or 1 too',
    [
        Recipe(edit=_certain(in_rows=False), where=_links_one_output, background=4),
        Recipe(
            edit=_certain(in_rows=True),
            where=lambda scope: _links_one_output(scope) and "certainty" in scope.supported,
            background=4,
        ),
    ],
    search=0,
    least={"max_background": 2},
    arguments=("link",),
)


def _as_probability(context: EditContext, case: Case) -> Case:
    return replace(case, model_output="probability")


_PROBABILITY = partial(
    Recipe, classes="*Classifier *.Booster", where=_takes_output, edit=_as_probability
)
probability = Hazard(
    "fitted-probability",
    "link",
    'A classifier, with model_output="probability"',
    [
        _PROBABILITY(task="binary"),
        _PROBABILITY(task="binary", background=1, mixes=False),
        _PROBABILITY(task="classes"),
        # The other recipes of a mixture choose this one's task.
        _PROBABILITY(classes="*Classifier"),
        # These probabilities are the logistic function of a multiple of the margin.
        _PROBABILITY(classes="*.LGBMClassifier", options={"sigmoid": [2.0, 0.5]}, mixes=False),
        _PROBABILITY(
            classes="*.GradientBoostingClassifier", options={"loss": "exponential"}, mixes=False
        ),
    ],
    arguments=("model_output",),
)


def _outputs(count: int, change: Callable[[Stacked], Stacked] = lambda model: model) -> CaseEdit:
    def edit(context: EditContext, case: Case) -> Case:
        stacked = Stacked.from_one(case.model, count)
        assert stacked is not None
        return replace(case, model=change(stacked))

    return edit


def _scaled_by(*factors: float) -> CaseEdit:
    def change(model: Stacked) -> Stacked:
        scaled = (each.scaled(f) for each, f in zip(model.outputs, factors, strict=True))
        return Stacked(tuple(filter(None, scaled)))

    return _outputs(len(factors), change)


_OUTPUTS = partial(Recipe, where=_has_outputs)
outputs = Hazard(
    "callable-outputs",
    None,
    "Outputs that are many, constant, unequal in size, or as many as the rows and features",
    [
        _OUTPUTS(edit=_outputs(2)),
        _OUTPUTS(edit=_outputs(2, lambda model: replace(model, link="softmax"))),
        _OUTPUTS(edit=_outputs(11), features=3),
        _OUTPUTS(edit=_outputs(3), features=3, rows=3, background=3),
        _OUTPUTS(edit=_outputs(2), rows=1, background=2),
        _OUTPUTS(edit=_scaled_by(0, 1, 1)),
        _OUTPUTS(edit=_scaled_by(1, 2**-20, 2**10)),
    ],
    also_for=["conditional", "multi_output"],
    groups=["explanation"],
)


_CLASSES = partial(Recipe, where=lambda scope: scope.model_class == kinds.LOGISTIC)
linear_classes = Hazard(
    "linear-classes",
    "output",
    "A linear classifier with three classes or more, also as many as the rows and features",
    [_CLASSES(edit=_outputs(4), features=3), _CLASSES(edit=_outputs(3), features=3, rows=3)],
    ["multi_output"],
    also_for=["conditional", "multi_output"],
)


def _is_exact_callable(scope: Scope) -> bool:
    return scope.model_class == kinds.CALLABLE and not scope.sampling


_REPEATED = partial(Recipe, features=4, rows=4, background=4)
near_repeats = Hazard(
    "near-repeats",
    None,
    "A series of calls, in each of which one argument changes a little",
    [
        _REPEATED(where=holds_oracles),
        _REPEATED(where=_is_exact_callable, containers=("frame", "frame")),
        # A cache that is keyed on rounded or printed rows takes these for equal. NumPy prints an
        # array of over 1,000 cells without its middle.
        _REPEATED(where=_is_exact_callable, scale=_TINY, features=3, rows=1, background=340),
        _REPEATED(where=_takes_weights, edit=_weighted()),
        _REPEATED(where=_links_callables, edit=_linked),
        _REPEATED(classes="*Classifier", where=_takes_output, edit=_as_probability, task="binary"),
    ],
    groups=["caches"],
    search=0,
    arguments=("background_weights", "link", "model_output"),
)


def _takes_players(argument: str, scope: Scope) -> bool:
    return argument in scope.settings and has_ordinary_case(scope)


def _grouped(count: Callable[[int], int], *, is_shuffled: bool = True) -> CaseEdit:
    """Return an edit that groups the columns. `count` maps their number to that of the groups."""

    def edit(context: EditContext, case: Case) -> Case:
        width = case.n_features
        columns = shuffled(context.random, width) if is_shuffled else list(range(width))
        players = max(1, min(width, count(width)))
        cuts = [0, *sorted(context.random.sample(range(1, width), players - 1)), width]
        groups = tuple(tuple(columns[cuts[at] : cuts[at + 1]]) for at in range(players))
        return case.with_game(replace(case.game, groups=groups))

    return edit


_GROUPED = partial(Recipe, where=partial(_takes_players, "groups"))
groups = Hazard(
    "groups",
    "players",
    "Groups of columns as the players",
    [
        _GROUPED(edit=_grouped(lambda width: width - 1, is_shuffled=False), features=4),
        _GROUPED(edit=_grouped(lambda width: max(2, width - 1))),
        _GROUPED(edit=_grouped(lambda width: 2), features=4),
        _GROUPED(edit=_grouped(lambda width: 3), features=5),
        _GROUPED(edit=_grouped(lambda width: 4), features=9, mixes=False),
        _GROUPED(edit=_grouped(lambda width: width), mixes=False),
        _GROUPED(edit=_grouped(lambda width: 1), mixes=False),
    ],
    search=1,
    least={"max_features": 2},
    also_for=["conditional", "multi_output"],
    arguments=("groups",),
)


def _clustered(pick: Callable[[Random, int], list[int]]) -> CaseEdit:
    """Return an edit that adds a hierarchy. `pick` chooses which two of n clusters merge next."""

    def edit(context: EditContext, case: Case) -> Case:
        width, merges = case.n_features, []
        waiting = shuffled(context.random, width)
        for cluster in range(width, 2 * width - 1):
            left, right = sorted(waiting[at] for at in pick(context.random, len(waiting)))
            waiting = [each for each in waiting if each not in (left, right)] + [cluster]
            merges.append((left, right))
        return case.with_game(replace(case.game, hierarchy=tuple(merges) or None))

    return edit


_ANY = _clustered(lambda random, count: random.sample(range(count), 2))
_BALANCED = _clustered(lambda random, count: [0, 1])
_CHAIN = _clustered(lambda random, count: [0, count - 1])
_CLUSTERED = partial(Recipe, where=partial(_takes_players, "hierarchy"))
hierarchy = Hazard(
    "hierarchy",
    "players",
    "A hierarchy of the features, whose Owen values are wanted",
    [
        _CLUSTERED(edit=_ANY),
        _CLUSTERED(edit=_BALANCED, features=4),
        _CLUSTERED(edit=_CHAIN, features=3),
        _CLUSTERED(edit=_CHAIN, features=6, mixes=False),
        _CLUSTERED(edit=_BALANCED, features=7, mixes=False),
        _CLUSTERED(edit=_ANY, features=8, mixes=False),
        _CLUSTERED(edit=_ANY, features=2, mixes=False),
    ],
    search=1,
    least={"max_features": 2},
    also_for=["multi_output"],
    arguments=("hierarchy",),
)


@declare(
    edges=(6, 7, 9, 11, 13, 17, 21, 33),
    fits=lambda scope: _takes_players("hierarchy", scope) and holds_oracles(scope),
    ladder=Ladder("features", (65,), "max_features", steep=13),
    least=WIDE,
    also_for=["multi_output"],
)
def deep_hierarchy(draw: st.DrawFn, scope: Scope, width: int) -> Case:
    """Up to 33 features in a hierarchy of up to 11 levels, whose deepest features interact."""
    # The first features form a chain, and the others a balanced cluster beside it.
    depth, merges = min(width, _LONGEST_CHAIN), [(0, 1)]
    for feature in range(2, depth):
        merges.append((feature, width + len(merges) - 1))
    deepest, waiting = width + len(merges) - 1, list(range(depth, width))
    while len(waiting) > 1:
        merges.append((waiting.pop(0), waiting.pop(0)))
        waiting.append(width + len(merges) - 1)
    merges += [(min(deepest, rest), max(deepest, rest)) for rest in waiting]
    used = sorted({0, 1, 2, depth // 2, depth - 1, width - 1})
    case = across_thresholds(draw, scope, ordinary_model(draw, scope, width, used))
    return case.with_game(replace(case.game, hierarchy=tuple(merges)))


def _correlated(
    correlation: Callable[[Ints], ArrayLike], deviations: tuple[float, ...] = (1,)
) -> Recipe:
    """Return a recipe whose correlations depend on the features' distance in a random order."""

    def edit(context: EditContext, case: Case) -> Case:
        places = np.array(shuffled(context.random, case.n_features))
        distances, scale = np.abs(places[:, None] - places), np.resize(deviations, len(places))
        covariance = np.where(distances, correlation(distances), 1) * np.outer(scale, scale)
        mean = context.scale(random_array(context.random, VALUES, len(places)))
        return case.with_game(Conditional(mean=mean, covariance=covariance * context.scale.unit**2))

    return Recipe(edit=edit, where=_is_conditional)


def _is_conditional(scope: Scope) -> bool:
    return scope.game == "conditional"


def _nearly_singular(context: EditContext, case: Case) -> Case:
    """Make two features nearly equal, and their small difference predict all the others."""
    factor = np.eye(case.n_features) / 2
    factor[2:, 1:2] = 1
    factor[:2, 0], factor[1:2, 1:2] = 1, _NEARLY_EQUAL
    mean = random_array(context.random, VALUES, case.n_features)
    game = Conditional(mean=mean, covariance=factor @ factor.T)
    return replace(case, X=mean + case.X @ factor.T).with_game(game)


correlations = Hazard(
    "correlations",
    "distribution",
    "Covariances that are diagonal, strong, negative, uneven, tiny or nearly singular",
    [
        _correlated(lambda distances: 0.0 * distances, (1, 2, 0.5)),
        _correlated(lambda distances: 0.5**distances),
        _correlated(lambda distances: (-0.75) ** distances),
        _correlated(lambda distances: np.full(distances.shape, 0.9375)),
        _correlated(lambda distances: 0.5 * (distances == 1), (0.25, 1, 4)),
        replace(_correlated(lambda distances: 0.5**distances), scale=_TINY, mixes=False),
        Recipe(edit=_nearly_singular, where=_is_conditional, features=3, mixes=False),
    ],
    search=0.5,
    also_for=["conditional"],
    arguments=("mean", "covariance"),
)
