"""These scenarios combine hazards, since some faults need two at once, as NaN in a DataFrame does.

Each hazard changes one aspect of a case, such as its size or its container. In `mixed` and
`fitted-mixed`, every two hazards of different aspects meet in some case, and so do every two
special values, unless they exclude each other. That takes 20 to 110 cases for a kind of model. The
quick profile runs the first 12, and a sampler gets the first 24. The sizes that take part are 130
rows, 130 background rows, 17 trees and 11 features, or up to 13 where `max_features` promises them.
Extremes that would hide other faults, such as an intercept of 1e9, stay out. If the explainer
refuses a case, the case's other hazards meet again without the refused one.

A setting is one of these: background weights, a link, probability output, groups, a hierarchy or a
covariance. A setting switches an explainer to other code. So `settings` and `fitted-settings`
combine each setting with every variant of every hazard, the extremes included. A sampler gets the
first 24 cases. Only these pairs cannot meet:

- A link never meets fitted models or linear classifiers, whose raw output is no probability.
- Probability output never meets what only regressors, written trees or functions have.
- A covariance never meets trees, backgrounds, NaN, infinity, or models that are not quadratic.

When a mixed case fails, shapcheck drops one hazard after another. The report's line `hazards` names
those that the failure needs.

The thorough profile then hands the mixtures to Hypothesis's own engine, which also puts numbers of
its choice into a few cells (`drawn-values`). The search is steered towards the largest error, as a
share of its bound. It stops at a failure or after `search_time` seconds, so how far it gets depends
on the machine. The 16 cases with the largest errors then go through every check.

Implementation:

There are thousands of pairs, but one case can hold many. `CoveringDesign` greedily builds mixtures
that each cover as many untried pairs as possible, and meets each hazard by one recipe.
`SettingsScenario` has a second design, in which each setting meets every single recipe. Both are
derived from the list of hazards, so a new setting or recipe joins them without further code.

A `Mixture` is only a seed and a set of recipes. `Mixture.needed` finds those that a failure needs.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from random import Random
from typing import Any, get_args

from hypothesis import strategies as st

from shapcheck.cases import Case
from shapcheck.contract import kinds
from shapcheck.models.registry import is_fittable
from shapcheck.scenarios.hazards.data import with_rounds
from shapcheck.scenarios.hazards.values import near_ties, ties
from shapcheck.scenarios.recipes import (
    Aspect,
    EditContext,
    Hazard,
    Recipe,
    compose_case,
    ordinary_case,
)
from shapcheck.scenarios.scenario import AlsoFor, Scenario, Scope, has_background, needs_no_training
from shapcheck.scenarios.sizes import LONG_BACKGROUND, WIDE

# How many hazards of one aspect a case can hold. For any other aspect it is one.
_MAX_PER_ASPECT = {"value": 3, "option": 4, "tree": 2}
_ORDER = None, *get_args(Aspect)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Some hazards, each with one of its recipes. `fitted`: whether the library fits the model."""

    scope: Scope
    fitted: bool
    seed: int
    parts: Mapping[Hazard, Recipe]

    @cached_property
    def constraints(self) -> dict[str, Any]:
        own = (item for recipe in self.parts.values() for item in recipe.constraints.items())
        return {"fitted": self.fitted, **dict(own)}

    @cached_property
    def case(self) -> Case | None:
        """The case with all of the hazards, or None if the scope does not admit it."""
        ordered = sorted(self.parts, key=lambda hazard: (_ORDER.index(hazard.aspect), hazard.name))
        recipes = {"": Recipe(fitted=self.fitted)} | {h.name: self.parts[h] for h in ordered}
        case = compose_case(self.scope, self.seed, recipes)
        return self.scope.admit(replace(case, hazards=tuple(h.name for h in ordered)))

    def has_room_for(self, hazard: Hazard) -> bool:
        alike = sum(each.aspect == hazard.aspect for each in self.parts)
        return alike < _MAX_PER_ASPECT.get(hazard.aspect or "", 1) and all(
            _can_meet(hazard, each) for each in self.parts
        )

    def agreeing(self, recipes: Iterable[Recipe]) -> list[Recipe]:
        return [recipe for recipe in recipes if recipe.agrees_with(self.constraints)]

    def added(self, hazard: Hazard, recipe: Recipe) -> "Mixture":
        return replace(self, parts={**self.parts, hazard: recipe})

    def needed(self, shows: Callable[["Mixture"], bool], seeds: int = 1) -> "Mixture":
        """Return the mixture without every hazard that is not needed for `shows` to hold.

        Args:
            seeds: How many cases are tried before a hazard counts as needed. Dropping one hazard
                changes the model, and a fault need not show in every model.
        """
        least, before = self, None
        while least is not before:
            before = least
            for hazard in before.parts:
                rest = {each: recipe for each, recipe in least.parts.items() if each is not hazard}
                fewer = (replace(least, parts=rest, seed=least.seed + at) for at in range(seeds))
                least = next(filter(shows, fewer), least)
        return least


def _can_meet(one: Hazard, other: Hazard) -> bool:
    if one.name == other.name or {*one.arguments} & {*other.arguments}:
        return False
    return one.is_setting or other.is_setting or not (one.is_extreme or other.is_extreme)


def _is_any_pair(one: Hazard, other: Hazard) -> bool:
    return one.aspect != other.aspect or one.aspect == "value"


def _is_setting_and_hazard(one: Hazard, other: Hazard) -> bool:
    """`mixed` has the pairs of two settings, except in the conditional game."""
    is_conditional = "distribution" in (one.aspect, other.aspect)
    return (one.is_setting != other.is_setting or is_conditional) and _can_meet(one, other)


Choices = Mapping[Hazard, Sequence[Recipe]]


class CoveringDesign:
    """Yields mixtures until every two hazards that can meet have been in one case.

    By default, two hazards form a pair if their aspects differ, or if both are special values.
    After each mixture, the caller must call `met` if the case ran, or `forbid` if it was refused.
    """

    def __init__(
        self,
        choices: Mapping[Scope, Choices],
        fitted: bool,
        seed: str,
        is_pair: Callable[[Hazard, Hazard], bool] = _is_any_pair,
    ) -> None:
        self._choices, self._fitted, self._random = choices, fitted, Random(seed)
        self._uses: Counter[object] = Counter()
        self._forbidden: list[set[Recipe]] = []
        # For each hazard, those that it has not met. A set's order would differ between runs.
        self._unmet: dict[Hazard, dict[Hazard, None]] = {}
        for hazards in choices.values():
            for one, other in combinations(hazards, 2):
                if is_pair(one, other):
                    self._unmet.setdefault(one, {})[other] = None
                    self._unmet.setdefault(other, {})[one] = None

    def __iter__(self) -> Iterator[Mixture]:
        while one := max(self._unmet, key=lambda each: len(self._unmet[each]), default=None):
            if not self._unmet[one]:
                return
            other = max(self._unmet[one], key=lambda each: len(self._unmet[each]))
            if start := self._pair(one, other):
                yield self._filled(start)
            else:
                self._drop(one, other)

    def met(self, mixture: Mixture) -> None:
        """Record that the mixture's case ran, which covers all of its pairs."""
        for pair in combinations(mixture.parts, 2):
            self._drop(*pair)

    def forbid(self, mixture: Mixture) -> None:
        """Keep this combination of recipes out of all later mixtures."""
        self._forbidden.append(set(mixture.parts.values()))

    def _drop(self, one: Hazard, other: Hazard) -> None:
        self._unmet.get(one, {}).pop(other, None)
        self._unmet.get(other, {}).pop(one, None)

    def _pair(self, one: Hazard, other: Hazard) -> Mixture | None:
        """Start a mixture of two hazards, on the model class that has had the fewest mixtures."""
        for scope in sorted(self._choices, key=self._uses.__getitem__):
            empty = Mixture(scope, self._fitted, 0, {})
            for recipe in self._allowed(empty, one):
                first = empty.added(one, recipe)
                for second in self._allowed(first, other):
                    return first.added(other, second)
        return None

    def _filled(self, mixture: Mixture) -> Mixture:
        """Add hazards one by one, each time the one that covers the most new pairs."""
        candidates = list(self._choices[mixture.scope])
        self._random.shuffle(candidates)
        while candidates := list(filter(mixture.has_room_for, candidates)):
            gains = [
                (len(unmet.keys() & mixture.parts.keys()), len(unmet))
                for unmet in (self._unmet.get(each, {}) for each in candidates)
            ]
            if not (best := max(gains))[0]:
                break
            hazard = candidates.pop(gains.index(best))
            for recipe in self._allowed(mixture, hazard)[:1]:
                mixture = mixture.added(hazard, recipe)
        self._uses.update([mixture.scope, *mixture.parts.values()])
        return replace(mixture, seed=self._random.getrandbits(32))

    def _allowed(self, mixture: Mixture, hazard: Hazard) -> list[Recipe]:
        """Return the hazard's recipes that can join the mixture, the least used first."""
        present = set(mixture.parts.values())
        agreeing = mixture.agreeing(self._choices[mixture.scope].get(hazard, ()))
        free = [r for r in agreeing if not any(f <= {r, *present} for f in self._forbidden)]
        return sorted(free, key=self._uses.__getitem__)


# A side (0 for X, 1 for the background), a flat index into it, and a value.
_Cell = tuple[int, int, float]
_CELLS = st.tuples(st.integers(0, 1), st.integers(0, 63), st.floats(-(2.0**66), 2.0**66))
_DRAWN_VALUES = Hazard("drawn-values", "value", "Numbers that Hypothesis chose", [])
_MAX_DRAWN_HAZARDS = 12
# Each of these has a scenario that climbs to large sizes. A mixture gets one size that any sound
# method can afford.
_MODERATE_SIZES = (
    Hazard(
        "many-rows",
        "size",
        "130 explained rows",
        [Recipe(rows=130, features=3, background=4)],
        samplers=False,
    ),
    Hazard(
        "many-background-rows",
        "size",
        "130 background rows",
        [Recipe(rows=3, features=3, background=130, where=has_background)],
        least=LONG_BACKGROUND,
    ),
    Hazard(
        "many-features",
        "size",
        "11 features, or up to 13 where they are promised",
        [
            Recipe(rows=2, features=11, background=2, where=lambda s: not s.max_features),
            Recipe(rows=2, features=13, background=2, where=lambda s: bool(s.max_features)),
        ],
        least=WIDE,
    ),
    Hazard("many-trees", "size", "17 trees", with_rounds(17)),
)


@dataclass(frozen=True)
class MixedScenario(Scenario):
    """A scenario of mixtures. The engine runs a covering design, and `cases` draws any mixture."""

    hazards: Sequence[Hazard] = ()
    fitted: bool = False

    def design(self, scopes: Iterable[Scope], seed: str) -> CoveringDesign:
        return CoveringDesign({scope: self.choices(scope) for scope in scopes}, self.fitted, seed)

    def choices(self, scope: Scope) -> Choices:
        """Return the hazards that can be mixed in this scope, each with its recipes."""
        empty = Mixture(scope, self.fitted, 0, {})
        found = {hazard: empty.agreeing(hazard.for_mixing(scope)) for hazard in self.hazards}
        if not (kinds.is_tree(scope.model_class) or scope.sampling):
            # These cases are cheap, so each form of a container counts as a hazard of its own.
            for hazard in [each for each in found if each.aspect == "container"]:
                found |= {replace(hazard): [recipe] for recipe in found.pop(hazard)}
        return {hazard: recipes for hazard, recipes in found.items() if recipes}

    def mixtures(self, scope: Scope) -> st.SearchStrategy[Mixture]:
        """Return a strategy for any mixture, in which Hypothesis may also choose a few cells."""
        parts = [(h, recipe) for h, recipes in self.choices(scope).items() for recipe in recipes]

        def mixture(seed: int, cells: list[_Cell], drawn: list[tuple[Hazard, Recipe]]) -> Mixture:
            made = Mixture(scope, self.fitted, seed, {})
            edit = Recipe(edit=partial(_with_cells, cells), smooth=False, whole=False)
            for hazard, recipe in [*drawn, (_DRAWN_VALUES, edit)] if cells else drawn:
                if made.has_room_for(hazard) and made.agreeing([recipe]):
                    made = made.added(hazard, recipe)
            return made

        some = st.lists(st.sampled_from(parts), min_size=2, max_size=_MAX_DRAWN_HAZARDS)
        return st.builds(mixture, st.integers(0, 2**32), st.lists(_CELLS, max_size=4), some)


@dataclass(frozen=True)
class SettingsScenario(MixedScenario):
    """Mixtures in which each setting meets every recipe. Each other hazard has a single recipe."""

    def design(self, scopes: Iterable[Scope], seed: str) -> CoveringDesign:
        choices = {scope: self.choices(scope) for scope in scopes}
        return CoveringDesign(choices, self.fitted, seed, _is_setting_and_hazard)

    def choices(self, scope: Scope) -> Choices:
        empty = Mixture(scope, self.fitted, 0, {})
        found = {
            each: empty.agreeing(each.for_mixing(scope) if each.is_setting else each.claimed(scope))
            for each in self.hazards
        }
        return {hazard: recipes for hazard, recipes in found.items() if recipes}


def _with_cells(cells: list[_Cell], _: EditContext, case: Case) -> Case:
    sides = [rows.copy() for rows in case.tables]
    for side, place, value in cells:
        sides[side].flat[place % sides[side].size] = value
    return replace(case, X=sides[0], background=sides[1])


def mixed_scenarios(hazards: Sequence[Hazard]) -> list[MixedScenario]:
    """Return the scenarios that mix these hazards, each without training and in fitted models."""
    every = (*hazards, *_MODERATE_SIZES)
    mixing = [hazard for hazard in every if hazard.aspect]
    settings = [hazard for hazard in every if hazard.is_setting]
    singles = [replace(h, recipes=[r]) for h in every if not h.is_setting for r in h.recipes]
    # A profile may run only the first mixtures, so those that hold many recipes come first.
    with_settings = [*settings, *sorted(singles, key=lambda hazard: hazard.is_extreme)]

    # A mixed case near a threshold can fit a wrong comparison and several wrong roundings.
    related = tuple(next(hazard.scenarios()) for hazard in (ties, near_ties))

    def scenario(name: str, summary: str, *, fitted: bool, by_setting: bool) -> MixedScenario:
        def make(draw: st.DrawFn, scope: Scope, _: None) -> Case:
            return draw(made.mixtures(scope)).case or ordinary_case(draw, scope, fitted=fitted)

        def fits(scope: Scope) -> bool:
            empty = Mixture(scope, fitted, 0, {})
            if by_setting and not any(empty.agreeing(h.for_mixing(scope)) for h in settings):
                return False
            return is_fittable(scope.model_class) if fitted else needs_no_training(scope)

        also_for: list[AlsoFor] = ["multi_output", "conditional"]
        made = (SettingsScenario if by_setting else MixedScenario)(
            name,
            summary,
            make,
            fits=fits,
            search=0,
            hazards=with_settings if by_setting else mixing,
            fitted=fitted,
            also_for=frozenset(() if fitted else also_for[: 1 + by_setting]),
            related=related,
            is_costly=by_setting,
        )
        return made

    pairs, recipes = partial(scenario, by_setting=False), partial(scenario, by_setting=True)
    return [
        pairs("mixed", "Several hazards at once, so that every pair meets.", fitted=False),
        pairs("fitted-mixed", "Several hazards at once, in a fitted model.", fitted=True),
        recipes("settings", "Each setting with each variant of every hazard.", fitted=False),
        recipes("fitted-settings", "Each setting with each way to fit a model.", fitted=True),
    ]
