"""Takes an explainer up a ladder of sizes, as far as time allows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from shapcheck.cases import Case
from shapcheck.checks import Fault, Trial
from shapcheck.checks.statistics import BRIEF
from shapcheck.checks.trial import Reply, Request, Runner
from shapcheck.contract.attribution import Attribution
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


class Climber:
    """The trials of one ladder. `draw` gives the trial of a size, if the scope has one."""

    def __init__(
        self,
        unit: Unit,
        ladder: Ladder,
        settings: Settings,
        runner: Attempter,
        draw: Callable[[Scope, int], Trial | None],
    ) -> None:
        self._unit, self._ladder, self._settings = unit, ladder, settings
        self._runner, self._draw = runner, draw
        self._rungs: dict[int, Trial | None] = {}
        self._climbs: dict[bool, tuple[Iterator[Trial], list[Trial]]] = {}
        # For calls without and with interactions: where the ladder had to stop.
        self._notes: dict[bool, str] = {}

    def trials(self, *, interactions: bool) -> Iterator[Trial]:
        interactions = interactions and "interactions" in self._unit.target.explainer.arguments
        climb, reached = self._climbs.setdefault(interactions, (self._climb(interactions), []))
        yield from list(reached)
        for trial in climb:
            reached.append(trial)
            yield trial

    def note(self, *, interactions: bool) -> str:
        named = "interactions" in self._unit.target.explainer.arguments
        return self._notes.get(interactions and named, "")

    def _climb(self, interactions: bool) -> Iterator[Trial]:
        ladder = self._ladder
        explainer, effort = self._unit.target.explainer, self._settings.effort
        declared: int | None = getattr(explainer, ladder.limit) if ladder.limit else None
        sizes = [*self._unit.scenario.edges, *(ladder.further if effort.further else ())]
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
        self._notes[interactions] = f"checked up to {reached}; more would take too long"
        # An explainer may change its method above some width, and then answers quickly.
        wide = min(_LEAP, sizes[-1])
        wanted = ladder.steep and not (interactions or explainer.sampling) and size < wide
        if wanted and (leap := self._rung(wide)):
            trial = Trial(explainer, leap.case, _QuickOrRefused(self._runner), leap.seed)
            if isinstance(trial.reply().outcome, Attribution):
                yield trial

    def _rung(self, size: int) -> Trial | None:
        if size not in self._rungs:
            scope = self._unit.scopes[len(self._rungs) % len(self._unit.scopes)]
            self._rungs[size] = self._draw(scope, size)
        return self._rungs[size]


def _is_exhausted(reply: Reply, pace: Pace, size: int) -> bool:
    """Whether a call ran out of time or memory at a size that was known to be costly."""
    fault = reply.outcome
    if not isinstance(fault, Fault):
        return False
    ran_out = fault.kind in ("hung", "memory") or fault.name == "MemoryError"
    return ran_out and (pace.is_steep or pace.expected(size) > 0.1)
