"""The trials of one unit, in order: fixed cases, then the search, or a ladder of sizes."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from shapcheck.cases import Case
from shapcheck.checks import Fault, Trial
from shapcheck.checks.statistics import BRIEF
from shapcheck.checks.trial import Reply, Request, Runner
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.kinds import library_of
from shapcheck.engine.generation import examples
from shapcheck.engine.pace import Pace
from shapcheck.engine.plan import Unit
from shapcheck.engine.settings import Settings
from shapcheck.games import Index
from shapcheck.models import Truth
from shapcheck.scenarios import Ladder, Scope

# Wide enough that enumeration fails at once or never ends, and so cannot fill the memory.
_LEAP = 65


class Attempter(Runner, Protocol):
    def attempt(self, request: Request) -> Reply | None: ...


@dataclass(frozen=True)
class _QuickOrRefused:
    """A runner that gives up on a slow call, at sizes that a right explainer may not finish."""

    runner: Attempter

    def truth(self, case: Case, index: Index) -> Truth:
        return self.runner.truth(case, index)

    def call(self, request: Request) -> Reply:
        return self.runner.attempt(request) or Reply("it takes too long at this size")


class Sweep:
    """Trials are kept, so each check after the first costs few calls or none."""

    def __init__(self, unit: Unit, settings: Settings, runner: Attempter) -> None:
        self.unit, self._settings, self._runner = unit, settings, runner
        self._rungs: dict[int, Trial | None] = {}
        self._climbs: dict[bool, tuple[Iterator[Trial], list[Trial]]] = {}
        self._kept: dict[object, Trial] = {}
        # For calls without and with interactions: where the ladder had to stop.
        self.notes: dict[bool, str] = {}

    def trials(self, *, interactions: bool) -> Iterator[Trial]:
        ladder = self.unit.scenario.ladder
        if ladder is None:
            yield from self.fixed
            yield from self._searched
            return
        interactions = interactions and "interactions" in self.unit.target.explainer.arguments
        climb, reached = self._climbs.setdefault(
            interactions, (self._climb(ladder, interactions), [])
        )
        yield from list(reached)
        for trial in climb:
            reached.append(trial)
            yield trial

    def note(self, *, interactions: bool) -> str:
        named = "interactions" in self.unit.target.explainer.arguments
        return self.notes.get(interactions and named, "")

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
            for index, edge in enumerate(self.unit.scenario.edges)
            for scope in self.unit.scopes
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

    def _climb(self, ladder: Ladder, interactions: bool) -> Iterator[Trial]:
        explainer, effort = self.unit.target.explainer, self._settings.effort
        declared: int | None = getattr(explainer, ladder.limit) if ladder.limit else None
        sizes = [*self.unit.scenario.edges, *(ladder.further if effort.further else ())]
        sizes = sorted({min(size, declared or size) for size in sizes})
        pace = Pace(ladder, effort.patience / (BRIEF[0][0] if explainer.sampling else 1), declared)
        last = None
        for size in sizes:
            if last is not None and not pace.allows(size):
                # A call that compiled code, or a pause of the machine, must not end the climb.
                if pace.expected(size) < 100 or len(pace.costs) == 1:
                    again = last.reply(interactions=interactions, again=True)
                    pace.record(pace.costs[-1][0], again.seconds)
                if not pace.allows(size):
                    break
            trial = self._rung(size)
            if trial is None:
                continue
            reply = trial.reply(interactions=interactions)
            if last is not None and _is_exhausted(reply, pace, size):
                break
            if isinstance(reply.outcome, Attribution):
                pace.record(size, reply.seconds)
                last = trial
            yield trial
        else:
            return
        reached = f"{pace.costs[-1][0]:,} {ladder.unit}"
        self.notes[interactions] = f"checked up to {reached}; more would take too long"
        # An explainer may change its method above some width, and then answers quickly.
        wide = min(_LEAP, sizes[-1])
        wanted = ladder.steep and not (interactions or explainer.sampling) and size < wide
        if wanted and (leap := self._rung(wide)):
            trial = Trial(explainer, leap.case, _QuickOrRefused(self._runner), leap.seed)
            if isinstance(trial.reply().outcome, Attribution):
                yield trial

    def _rung(self, size: int) -> Trial | None:
        if size not in self._rungs:
            scope = self.unit.scopes[len(self._rungs) % len(self.unit.scopes)]
            drawn = self._drawn(scope, [size], 1, f"seed {self._settings.seed}/{size}")
            self._rungs[size] = next(iter(drawn), None)
        return self._rungs[size]


def _is_exhausted(reply: Reply, pace: Pace, size: int) -> bool:
    """Whether a call ran out of time or memory at a size that was known to be costly."""
    fault = reply.outcome
    if not isinstance(fault, Fault):
        return False
    ran_out = fault.kind in ("hung", "memory") or fault.name == "MemoryError"
    return ran_out and (pace.is_steep or pace.expected(size) > 0.1)
