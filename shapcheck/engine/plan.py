"""A run has one item for each explainer, kind of model, scenario and check.

An explainer is named by a built-in name, a pattern such as `shap.*`, `package.module:function` or
`file.py::function`. `NAME+way` is one of its ways alone, and `shap.tree@myfork` is a built-in one
from a fork with another import name. Under pytest, named explainers run beside the declared ones.

A pattern of `--select` matches kinds, scenarios or checks, and each of the three is narrowed on its
own. So `--select xgboost --select "nan-*"` runs every check in the NaN scenarios on XGBoost. A
library's name, such as `sklearn`, stands for all its kinds of trees. `--deselect` wins over
`--select`.

Implementation:

`plan` lists the items for one explainer.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TypeVar

from shapcheck.checks import CHECKS, Check, explanations
from shapcheck.contract import extensions, kinds
from shapcheck.contract.errors import UsageError, unknown
from shapcheck.contract.explainer import TRAITS
from shapcheck.contract.extensions import installed, missing
from shapcheck.engine.config import RunConfig
from shapcheck.runners.targets import Target
from shapcheck.scenarios import SCENARIOS, Scenario, Scope, from_oracle, load_hazard

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Unit:
    """One scenario for one kind of model. Its checks share cases and calls."""

    target: Target
    kind: str
    scenario: Scenario
    scopes: tuple[Scope, ...]

    @property
    def declined(self) -> str | None:
        """The reason for which the explainer's own declaration rules the scenario out."""
        traits = sorted(self.scenario.traits & self.target.explainer.unsupported)
        if traits:
            return f"declared unsupported: {TRAITS[traits[0]]}"
        limit = self.scenario.removed_by(self.scopes[0])
        return limit and f"the explainer declares {limit}, and this scenario needs larger cases"


@dataclass(frozen=True, eq=False)
class Item:
    """One check on one unit. It is one test in pytest."""

    unit: Unit
    check: Check

    @property
    def name(self) -> str:
        # No brackets: pytest's --lf drops an item that has them.
        return f"{self.unit.kind}-{self.unit.scenario.name}-{self.check.name}"

    @property
    def id(self) -> str:
        return f"{self.unit.target.label}::{self.name}"

    @property
    def wants_interactions(self) -> bool:
        return self.check.part == "interactions"

    @property
    def is_about_explanation(self) -> bool:
        return self.check.group == explanations.GROUP

    @property
    def is_deep(self) -> bool:
        """Whether a sampler is judged at the large budgets."""
        return "deep" in self.unit.scenario.groups


@dataclass(frozen=True)
class Catalogue:
    """The scenarios, checks and model kinds that a run is made of."""

    scenarios: Mapping[str, Scenario]
    checks: Mapping[str, Check]
    model_kinds: Mapping[str, None]

    @classmethod
    def including(cls, names: Iterable[str]) -> "Catalogue":
        """The built-in ones and the named extensions. Installing a package adds nothing."""
        scenarios, checks = dict(SCENARIOS), dict(CHECKS)
        for name in dict.fromkeys(names):
            if name in scenarios or name in checks:
                raise UsageError(f"{name!r} is built in. An extension needs a name of its own.")
            if name in extensions.offered("oracles"):
                scenarios[name] = from_oracle(name)
            elif name in extensions.offered("scenarios"):
                scenarios[name] = replace(extensions.load("scenarios", name, Scenario), name=name)
            elif name in extensions.offered("hazards"):
                scenarios |= {each.name: each for each in load_hazard(name).scenarios()}
            elif name in extensions.offered("checks"):
                checks[name] = replace(extensions.load("checks", name, Check), name=name)
            else:
                raise unknown("extension", name, extension_names() or ["(none installed)"])
        return cls(scenarios, checks, dict.fromkeys(kinds.names()))

    def narrowed(self, select: Iterable[str], deselect: Iterable[str] = ()) -> "Catalogue":
        """Keep what the patterns select. If none names a check, say, all checks are kept."""
        chosen, dropped = self._matching(select), self._matching(deselect)

        def some(table: Mapping[str, T]) -> Mapping[str, T]:
            names = [name for name in table if name in chosen] or table
            return {name: table[name] for name in names if name not in dropped}

        return Catalogue(some(self.scenarios), some(self.checks), some(self.model_kinds))

    def within(self, other: "Catalogue") -> "Catalogue":
        """Keep what the other catalogue has too."""
        return Catalogue(
            {name: each for name, each in self.scenarios.items() if name in other.scenarios},
            {name: each for name, each in self.checks.items() if name in other.checks},
            {name: None for name in self.model_kinds if name in other.model_kinds},
        )

    def _matching(self, patterns: Iterable[str]) -> set[str]:
        every = [*self.model_kinds, *self.scenarios, *self.checks]
        found: set[str] = set()
        for pattern in patterns:
            matches = [name for name in every if fnmatchcase(name, pattern)]
            # As in a declaration, a library's name stands for all of its tree models.
            matches += [
                kinds.KIND_OF[name]
                for name in kinds.TREE_CLASSES
                if kinds.library_of(name) == pattern
            ]
            if not matches:
                raise unknown("kind, scenario or check", pattern, every)
            found.update(matches)
        return found


def extension_names() -> list[str]:
    return [n for group in extensions.INCLUDABLE for n in extensions.offered(group)]


def plan(target: Target, config: RunConfig) -> list[Item]:
    """List the items for an explainer, with those of one unit next to each other."""
    whole = Catalogue.including(config.include)
    catalogue = whole.narrowed(config.select, config.deselect)
    catalogue = catalogue.within(whole.narrowed(target.explainer.select))
    scenarios = [
        each
        for each in catalogue.scenarios.values()
        if not (each.is_costly and config.effort.skips_costly) or each.name in config.select
    ]
    return [
        Item(unit, check)
        for unit in units(target, scenarios)
        if unit.kind in catalogue.model_kinds
        for check in catalogue.checks.values()
        if check.group in unit.scenario.groups and check.suits(sampling=target.explainer.sampling)
    ]


def units(target: Target, scenarios: Iterable[Scenario]) -> Iterator[Unit]:
    classes, scenarios = usable_classes(target), list(scenarios)
    for kind in dict.fromkeys(kinds.kind_of(name) for name in classes):
        scopes = [
            Scope.of(target.explainer, name) for name in classes if kinds.kind_of(name) == kind
        ]
        for scenario in scenarios:
            if fitting := tuple(scope for scope in scopes if scenario.runs_in(scope, classes)):
                yield Unit(target, kind, scenario, fitting)


def usable_classes(target: Target) -> list[str]:
    """The declared model classes whose library is installed. Raises if there are none."""
    absent = absent_libraries(target)
    usable = [name for name in target.explainer.classes if not {*kinds.needs(name)} & {*absent}]
    if not usable:
        raise missing(absent[0], f"Checking {target.label}")
    return usable


def absent_libraries(target: Target) -> list[str]:
    libraries = dict.fromkeys(
        each for name in target.explainer.classes for each in kinds.needs(name)
    )
    return [library for library in libraries if not installed(library)]
