"""The scenarios whose cases have several hazards at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hypothesis import strategies as st

from shapcheck.cases import Case
from shapcheck.contract import kinds
from shapcheck.scenarios.backgrounds import has_background
from shapcheck.scenarios.composition import ordinary_case
from shapcheck.scenarios.design import Choices
from shapcheck.scenarios.draws import between, one_of
from shapcheck.scenarios.fitted.sizes import with_rounds
from shapcheck.scenarios.hazard import Hazard
from shapcheck.scenarios.mixture import Mixture
from shapcheck.scenarios.recipe import Recipe
from shapcheck.scenarios.scenario import Scenario, any_model
from shapcheck.scenarios.scope import Scope
from shapcheck.scenarios.sizes import LONG_BACKGROUND, WIDE

_MOST_DRAWN = 10
# Alone, each of these is a ladder. In a mixture it has a size that any sound method can afford.
_SIZES = (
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
        "11 features",
        [Recipe(rows=2, features=11, background=2)],
        least=WIDE,
    ),
    Hazard("many-trees", "size", "17 trees", with_rounds(17)),
)


@dataclass(frozen=True)
class Mixed(Scenario):
    """The engine runs a covering design of it. Its strategy draws any mixture."""

    hazards: Sequence[Hazard] = ()
    fitted: bool = False

    def choices(self, scope: Scope) -> Choices:
        """The hazards that the scope can have in such a model, each with its recipes."""
        empty = Mixture(scope, self.fitted, 0, {})
        found = {hazard: empty.agreeing(hazard.for_mixing(scope)) for hazard in self.hazards}
        if not (kinds.is_tree(scope.model_class) or scope.sampling):
            # These cases are cheap, so each form of a container counts as a hazard of its own.
            for hazard in [each for each in found if each.aspect == "container"]:
                found |= {replace(hazard): [recipe] for recipe in found.pop(hazard)}
        return {hazard: recipes for hazard, recipes in found.items() if recipes}

    def mixture(self, draw: st.DrawFn, scope: Scope) -> Mixture:
        choices = self.choices(scope)
        mixture = Mixture(scope, self.fitted, between(draw, 0, 2**32), {})
        for _ in range(between(draw, 2, _MOST_DRAWN)):
            hazard = one_of(draw, list(choices))
            recipe = one_of(draw, choices[hazard])
            if mixture.has_room_for(hazard) and mixture.agreeing([recipe]):
                mixture = mixture.added(hazard, recipe)
        return mixture


def mixed_scenarios(hazards: Sequence[Hazard]) -> list[Mixed]:
    every = [hazard for hazard in (*hazards, *_SIZES) if hazard.aspect]

    def scenario(name: str, summary: str, *, fitted: bool) -> Mixed:
        def make(draw: st.DrawFn, scope: Scope, _: None) -> Case:
            return made.mixture(draw, scope).case or ordinary_case(draw, scope, fitted=fitted)

        def fits(scope: Scope) -> bool:
            return kinds.is_tree(scope.model_class) if fitted else any_model(scope)

        made = Mixed(name, summary, make, fits=fits, search=0, hazards=every, fitted=fitted)
        return made

    return [
        scenario("mixed", "Several hazards at once, so that every pair meets.", fitted=False),
        scenario("fitted-mixed", "Several hazards at once, in a fitted model.", fitted=True),
    ]
