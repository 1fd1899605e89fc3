"""Define a scenario, and the scope that bounds its cases.

A `Scenario` is a named family of cases, drawn by a Hypothesis strategy. Explainers claim different
things, so each case is drawn for a `Scope`: one model class, with the game and the limits that the
explainer declares. Every drawn case then goes through `Scope.admit`, which cuts it down to those
limits or drops it. So no explainer is judged on a case that it does not claim, and a scenario needs
no code for limits.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from hypothesis import strategies as st

from shapcheck.cases import Analytic, Case, ModelSpec, Stacked, Wrapped
from shapcheck.checks.trial import excess_of
from shapcheck.contract import kinds
from shapcheck.contract.arrays import in_float32
from shapcheck.contract.attribution import term_count
from shapcheck.contract.explainer import (
    NETWORK_INDICES,
    Approximation,
    Explainer,
    GameName,
    Probability,
)
from shapcheck.games import (
    SHAPLEY,
    Conditional,
    Index,
    LinearizedLink,
    PathDependent,
    Saabas,
    declared_index,
)
from shapcheck.models import registry
from shapcheck.oracles import Power, Product

# With more terms of an interaction index in each row, a case would be too slow.
_MAX_TERMS = 20_000
# The truth of the conditional game goes through every coalition.
_MAX_CONDITIONAL_FEATURES = 13
# An explainer that also claims the simpler class gets only a few scenarios on the other one.
_SIMPLER_CLASS = {kinds.MULTI_OUTPUT: kinds.CALLABLE, kinds.LOGISTIC: kinds.LINEAR}


@dataclass(frozen=True)
class Scope:
    """One model class, with the game and the limits that an explainer declares.

    Most fields are the options of `shapcheck.explainer` with the same name.

    Attributes:
        model_class: The class of the model, such as "callable" or "xgboost.Booster".
        game: "interventional", "path_dependent" or "conditional".
        settings: The optional arguments that the explainer takes, such as "link".
        reads_layers: Whether the explainer follows layers or gradients, and so needs real networks.
    """

    model_class: str = kinds.CALLABLE
    game: GameName = "interventional"
    max_features: int | None = None
    max_background: int | None = None
    unsupported: frozenset[str] = frozenset()
    sampling: bool = False
    settings: tuple[str, ...] = ()
    probability: Probability = "exact"
    min_features: int | None = None
    reads_layers: bool = False
    index: Index = SHAPLEY
    approximation: Approximation | None = None
    supported: frozenset[str] = frozenset()

    @classmethod
    def of(cls, explainer: Explainer, model_class: str) -> "Scope":
        scope = cls(
            model_class=model_class,
            game=explainer.game,
            max_features=explainer.max_features,
            max_background=explainer.max_background,
            unsupported=explainer.unsupported,
            sampling=explainer.sampling,
            settings=explainer.settings,
            probability=explainer.probability,
            min_features=explainer.min_features,
            reads_layers=explainer.index in NETWORK_INDICES,
            index=declared_index(explainer.index, explainer.order),
            approximation=explainer.approximation,
            supported=explainer.supported,
        )
        if explainer.game == "conditional":
            return replace(scope, max_features=scope.width(_MAX_CONDITIONAL_FEATURES))
        return scope

    @property
    def is_additive(self) -> bool:
        """Whether its models must be free of interactions."""
        return self.model_class in kinds.LINEARS or "interacting" in self.unsupported

    @property
    def is_function(self) -> bool:
        """Whether the explainer only calls its model, so that any function will do."""
        return self.model_class in (*kinds.CALLABLES, kinds.TORCH) and not self.reads_layers

    def can(self, capability: str) -> bool:
        """Whether the model class has a capability, such as "nan", "inf" or "sparse"."""
        if kinds.is_tree(self.model_class):
            return capability in registry.capabilities(self.model_class)
        own = ("sparse",) if self.model_class in kinds.LINEARS else ("sparse", "nan", "inf")
        return capability in own and self.model_class != kinds.TORCH

    def width(self, wanted: int) -> int:
        """Return the number of features that is nearest to `wanted` and within the limits."""
        return max(min(wanted, self.max_features or wanted), self.min_features or 0)

    def excess(self, case: Case) -> str | None:
        """Say how the case goes beyond the explainer's declaration, or return None."""
        for name in case.settings().keys() - {*self.settings}:
            return f"does not name the argument {name}"
        return excess_of(case, self)

    def admit(self, case: Case) -> Case | None:
        """Adapt a case to the game and the model class, and cut it down to the limits.

        Returns None if that is not possible.
        """
        if (adapted := self._in_own_game(case)) is None:
            return None
        case = adapted
        if self.model_class == kinds.MULTI_OUTPUT and "multi_output" not in case.traits:
            if (stacked := Stacked.from_one(case.model)) is None:
                return None
            case = replace(case, model=stacked, model_class=self.model_class)
        if self.model_class == kinds.TORCH:
            case = replace(case, model_class=kinds.TORCH)
        if case.model_output:
            case = replace(case, probability=self.probability)
        if self.max_background and case.game.background_size > self.max_background:
            case = case.with_background(range(self.max_background))
        if "float64" in self.unsupported and "float64" in case.traits:
            case = case.map_rows(in_float32)
        width = self.width(case.n_features)
        if term_count(width, self.index.order) > _MAX_TERMS:
            return None
        narrow = case if width >= case.n_features else case.with_features(range(width))
        return None if narrow is None or self.excess(narrow) else narrow

    def _in_own_game(self, case: Case) -> Case | None:
        """Convert a case to this scope's game. Most scenarios draw interventional cases."""
        game = case.game
        if self.game == "path_dependent":
            kind = Saabas if self.approximation == "saabas" else PathDependent
            return case.with_game(kind(groups=game.groups, hierarchy=game.hierarchy))
        if self.approximation == "linearized_link" and game.link:
            return case.with_game(LinearizedLink(**vars(game)))
        if self.game == "conditional" and not _is_quadratic(case.model):
            return None
        if self.game == "conditional" and game.name == "interventional":
            return _with_gaussian_features(case)
        return case if self.game == game.name else None


def _is_quadratic(model: ModelSpec) -> bool:
    """Whether the model is a polynomial of degree two at most, as the conditional game needs."""
    if isinstance(model, Wrapped):
        return _is_quadratic(model.inner)
    if isinstance(model, Stacked):
        return model.link is None and all(map(_is_quadratic, model.outputs))
    return isinstance(model, Analytic) and all(
        isinstance(term, Product)
        and sum(each.exponent if isinstance(each, Power) else np.inf for each in term.factors) <= 2
        for term in model.oracle.terms
    )


def _with_gaussian_features(case: Case) -> Case:
    """Replace the background by a Gaussian with its mean and about its covariance."""
    _, background = case.tables
    mean = background.mean(axis=0)
    centred = background - mean
    # A few rows alone give a singular matrix.
    covariance = centred.T @ centred / len(centred) + np.eye(len(mean)) / 4
    game = Conditional(groups=case.game.groups, mean=mean, covariance=covariance)
    return replace(case, containers=case.containers[:1] * 2).with_game(game)


# A test of a scope. Scenarios and recipes use the ones below to say where they exist.
Fits = Callable[[Scope], bool]


def has_writable_trees(scope: Scope) -> bool:
    """Whether the class is a tree model that can be written node by node, without training."""
    return registry.is_writable(scope.model_class)


def has_asymmetric_trees(scope: Scope) -> bool:
    """Whether its written trees can have any shape. CatBoost's are symmetric."""
    return has_writable_trees(scope) and registry.layout_of(scope.model_class) != "oblivious"


def has_several_trees(scope: Scope) -> bool:
    """Whether its written models can have more than one tree."""
    return has_writable_trees(scope) and registry.layout_of(scope.model_class) != "single"


def holds_thresholds(scope: Scope) -> bool:
    """Whether a model with chosen thresholds can be made: a function or written trees."""
    return scope.is_function or has_writable_trees(scope)


def holds_oracles(scope: Scope) -> bool:
    """Whether a model can be made from an oracle: a function, written trees or a linear model."""
    return holds_thresholds(scope) or scope.model_class in kinds.LINEARS


def needs_no_training(scope: Scope) -> bool:
    """Whether a model can be made from an oracle, or layer by layer."""
    return holds_oracles(scope) or scope.reads_layers


def has_ordinary_case(scope: Scope) -> bool:
    """Whether a model can be made at all, with training or without."""
    return needs_no_training(scope) or registry.is_fittable(scope.model_class)


def has_splits(scope: Scope) -> bool:
    return has_ordinary_case(scope) and scope.model_class not in kinds.LINEARS


def has_background(scope: Scope) -> bool:
    return has_ordinary_case(scope) and scope.game == "interventional"


CaseMaker = Callable[[st.DrawFn, Scope, Any], Case | None]
AlsoFor = Literal["conditional", "multi_output"]


@dataclass(frozen=True)
class Ladder:
    """Marks a scenario whose edges are growing sizes. The engine climbs them while time allows.

    Attributes:
        unit: What the sizes count, in the plural.
        further: Larger sizes, for the thorough profile.
        limit: The option of `shapcheck.explainer` that bounds the size.
        steep: The largest size to wait for if the explainer's cost doubles with each step. None
            if no sound method has such a cost here.
        within: The largest size to wait for if the cost grows more slowly.
    """

    unit: str
    further: tuple[int, ...] = ()
    limit: str | None = None
    steep: int | None = None
    within: int = 129


@dataclass(frozen=True)
class Scenario:
    """A named family of cases. `declare` makes one, and describes most of the fields.

    Attributes:
        hazard: The name of the hazard that it tests, if that is shared with another scenario or
            the scenario would otherwise count as plain.
        related: Scenarios whose fixed cases tell apart the causes that fit a failure of this one
            on a tree model.
    """

    name: str
    summary: str
    make: CaseMaker
    edges: tuple[Any, ...] = (None,)
    fits: Fits = holds_oracles
    traits: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset({"core"})
    ladder: Ladder | None = None
    search: float = 1.0
    hazard: str | None = None
    least: Mapping[str, int] = field(default_factory=dict)
    also_for: frozenset[AlsoFor] = frozenset()
    related: tuple["Scenario", ...] = ()
    is_costly: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether its cases are free of hazards."""
        return "axioms" in self.groups and self.hazard is None

    @property
    def is_fitted(self) -> bool:
        """Whether it is about models that their library fits. Such a scenario is named so."""
        return self.name.startswith("fitted-")

    def runs_in(self, scope: Scope, classes: Collection[str]) -> bool:
        """Whether it runs in this scope, for an explainer that is checked on all these classes."""
        is_repeat = _SIMPLER_CLASS.get(scope.model_class) in classes
        if is_repeat and "multi_output" not in self.also_for:
            return False
        if scope.game == "conditional" and "conditional" not in self.also_for:
            return False
        return self.fits(scope)

    def edges_for(self, scope: Scope) -> list[Any]:
        """Return the edges that the scope's model class can have."""
        return list(self.edges)

    def removed_by(self, scope: Scope) -> str | None:
        """Return a declared limit that leaves no room for the hazard, as "max_background=1"."""
        for option, least in self.least.items():
            if (limit := getattr(scope, option)) and limit < least:
                return f"{option}={limit}"
        return None

    def cases(
        self, scope: Scope | None = None, edges: Iterable[Any] | None = None
    ) -> st.SearchStrategy[Case]:
        """Return the strategy for its cases. The default scope is an interventional callable."""
        drawn = self.attempts(scope or Scope(), edges)
        return drawn.flatmap(lambda case: st.nothing() if case is None else st.just(case))

    def attempts(
        self, scope: Scope, edges: Iterable[Any] | None = None
    ) -> st.SearchStrategy[Case | None]:
        """Like `cases`, but draw None in place of a case that the scope does not admit."""
        choices = self.edges_for(scope) if edges is None else list(edges)
        return _attempts(self.make, scope, choices) if choices else st.none()


@st.composite
def _attempts(draw: st.DrawFn, make: CaseMaker, scope: Scope, edges: list[Any]) -> Case | None:
    case = make(draw, scope, edges[draw(st.integers(0, len(edges) - 1))])
    return case and scope.admit(case)


def declare(
    *,
    name: str | None = None,
    edges: Iterable[Any] = (None,),
    fits: Fits = holds_oracles,
    traits: Iterable[str] = (),
    groups: Iterable[str] = (),
    ladder: Ladder | None = None,
    search: float = 1.0,
    least: Mapping[str, int] | None = None,
    also_for: Iterable[AlsoFor] = (),
    is_costly: bool = False,
) -> Callable[[CaseMaker], Scenario]:
    """Make a scenario of a function `(draw, scope, edge) -> Case`, whose docstring describes it.

    The function gets Hypothesis's `draw`, a `Scope` and one of the `edges`. It can start from
    `draw(scenarios.ordinary_cases(scope))`, which is a case without a hazard. shapcheck cuts each
    case down to the explainer's limits.

    Args:
        name: The default is the function's name, with hyphens.
        edges: The variants of the scenario. One fixed case of each always runs.
        fits: Whether the scenario exists for a scope's model class and game.
        traits: The traits that all of its cases have. An explainer that declares one of them
            unsupported skips the scenario.
        groups: The groups of checks that run on it, beside "core".
        ladder: A `Ladder`, if the edges are growing sizes.
        search: Its share of the profile's random cases. A costly scenario should take less.
        least: For "max_features" or "max_background", the lowest limit that leaves room for the
            hazard. An explainer that declares a lower one skips the scenario.
        also_for: With "conditional", it also runs in the conditional game, so it must need no
            background and no thresholds. With "multi_output", it is repeated on callables with
            several outputs and on linear classifiers, for an explainer that already gets it on
            callables with one output or on linear regression.
        is_costly: Whether the quick profile leaves it out.
    """

    def decorate(make: CaseMaker) -> Scenario:
        return Scenario(
            name=name or make.__name__.replace("_", "-"),
            summary=(make.__doc__ or "").strip().partition("\n")[0],
            make=make,
            edges=tuple(edges),
            fits=fits,
            traits=frozenset(traits),
            groups=frozenset({"core", *groups}),
            ladder=ladder,
            search=0.0 if ladder else search,
            least=least or {},
            also_for=frozenset(also_for),
            is_costly=is_costly,
        )

    return decorate
