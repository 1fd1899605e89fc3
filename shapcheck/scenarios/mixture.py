"""Several hazards in one case."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, get_args

from shapcheck.cases import Case
from shapcheck.scenarios.composition import composed
from shapcheck.scenarios.hazard import Aspect, Hazard
from shapcheck.scenarios.recipe import Recipe
from shapcheck.scenarios.scope import Scope

# The most hazards of one aspect in a case, where that is not one.
_MOST = {"value": 3, "option": 4, "tree": 2}
_ORDER = get_args(Aspect)


@dataclass(frozen=True, eq=False)
class Mixture:
    """One recipe for each of some hazards. `fitted` says whether the library fits the model."""

    scope: Scope
    fitted: bool
    seed: int
    parts: Mapping[Hazard, Recipe]

    @cached_property
    def demands(self) -> dict[str, Any]:
        own = (item for recipe in self.parts.values() for item in recipe.demands.items())
        return {"fitted": self.fitted, **dict(own)}

    @cached_property
    def case(self) -> Case | None:
        """None if it lies outside the scope."""
        ordered = sorted(self.parts, key=lambda hazard: (_ORDER.index(hazard.aspect), hazard.name))
        recipes = {"": Recipe(fitted=self.fitted)} | {h.name: self.parts[h] for h in ordered}
        case = composed(self.scope, self.seed, recipes)
        return self.scope.admit(replace(case, hazards=tuple(h.name for h in ordered)))

    def has_room_for(self, hazard: Hazard) -> bool:
        alike = sum(each.aspect == hazard.aspect for each in self.parts)
        return hazard not in self.parts and alike < _MOST.get(hazard.aspect or "", 1)

    def agreeing(self, recipes: Iterable[Recipe]) -> list[Recipe]:
        return [recipe for recipe in recipes if recipe.agrees_with(self.demands)]

    def added(self, hazard: Hazard, recipe: Recipe) -> "Mixture":
        return replace(self, parts={**self.parts, hazard: recipe})

    def needed(self, shows: Callable[["Mixture"], bool], seeds: int = 1) -> "Mixture":
        """The mixture without each hazard that `shows` can do without.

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
