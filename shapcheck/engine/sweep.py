"""The trials of one unit, in order: fixed and random cases, a ladder of sizes, or mixtures."""

import math
import random
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from shapcheck.cases import Case
from shapcheck.checks import Trial
from shapcheck.contract.kinds import library_of
from shapcheck.engine.climbing import Attempter, Climber
from shapcheck.engine.generation import examples
from shapcheck.engine.mixing import Mixer
from shapcheck.engine.plan import Unit
from shapcheck.engine.settings import Settings
from shapcheck.scenarios import Scope
from shapcheck.scenarios.mixed import Mixed


class Sweep:
    """Trials are kept, so each check after the first costs few calls or none."""

    def __init__(self, unit: Unit, settings: Settings, runner: Attempter) -> None:
        self.unit, self._settings, self._runner = unit, settings, runner
        self._kept: dict[object, Trial] = {}
        ladder = unit.scenario.ladder
        self.climber = Climber(unit, ladder, settings, runner, self._rung) if ladder else None
        self.mixer = (
            Mixer(unit, unit.scenario, settings, runner)
            if isinstance(unit.scenario, Mixed)
            else None
        )

    def trials(self, *, interactions: bool) -> Iterator[Trial]:
        if self.climber:
            yield from self.climber.trials(interactions=interactions)
        elif self.mixer:
            yield from self.mixer.trials()
        else:
            yield from self.fixed
            yield from self._searched

    def stored(self, case: Case, seed: int) -> Trial | None:
        """The trial for a case from a file, unless the explainer no longer claims such a case."""
        for scope in self.unit.scopes:
            admitted = scope.admit(case) if scope.model_class == case.model_class else None
            if admitted is not None and admitted.key == case.key:
                trial = Trial(self.unit.target.explainer, case, self._runner, seed)
                return self._kept.setdefault((case.key, seed), trial)
        return None

    @cached_property
    def fixed(self) -> list[Trial]:
        return [
            trial
            for scope in self.unit.scopes
            for index, edge in enumerate(self.unit.scenario.edges_for(scope))
            for trial in self._drawn(scope, [edge], 1, f"fixed {index}")
        ]

    @cached_property
    def _searched(self) -> list[Trial]:
        unit, settings = self.unit, self._settings
        explainer, library = unit.target.explainer, library_of(unit.scopes[0].model_class)
        # The classes of one library share a search, and each of a sampler's cases takes many calls.
        alike = (
            Scope.of(explainer, each) for each in explainer.classes if library_of(each) == library
        )
        share = (
            unit.scenario.search / sum(map(unit.scenario.fits, alike)) / (1 + explainer.sampling)
        )
        count, seed = math.ceil(settings.effort.search * share), f"seed {settings.seed}"
        return [trial for scope in unit.scopes for trial in self._drawn(scope, None, count, seed)]

    def _drawn(self, scope: Scope, edges: list[Any] | None, count: int, seed: str) -> list[Trial]:
        scenario, explainer = self.unit.scenario, self.unit.target.explainer
        seed = f"{seed}/{scope.model_class}/{scenario.name}"
        cases = examples(scenario.attempts(scope, edges), count, seed)
        seeds = random.Random(f"{self._settings.seed}/{seed}")
        return [Trial(explainer, c, self._runner, seeds.randrange(2**31)) for c in cases if c]

    def _rung(self, scope: Scope, size: int) -> Trial | None:
        return next(iter(self._drawn(scope, [size], 1, f"seed {self._settings.seed}/{size}")), None)
