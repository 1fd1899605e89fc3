"""The scenarios of sizes try more and more features, rows or trees, while time allows.

A right explainer may need time and memory that double with each feature, and must not fail for
that. So shapcheck predicts the processor time of the next size from the sizes below it, and stops
before a size that would take too long. Only the growth counts, and not the fixed cost that every
call pays. The summary says at which size it stopped.

- Rows, background rows, trees, nodes and depth cost a sound method only linear time. Every profile
  tries these sizes while the cost grows no faster than the size to the power 1.5. The time limit of
  a call grows with the size.
- Any other size is tried if it is predicted to add at most 4 seconds.
- Above 129, such a size is tried only if it adds at most a quarter of a second. `huge-tree` is
  exempt.
- That quarter of a second also holds beyond 17 features in `many-features`, if the cost doubles
  with each feature and `max_features` does not promise more.

An explainer may change its method above some width. So after a stop, 65 features are tried once, in
a worker that is ended after 0.6 seconds of processor time beyond twice the fixed cost. Only a wrong
answer counts there.

Implementation:

`Pace` predicts the cost, and `Climber` runs the sizes and reports those that it did not reach.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

from shapcheck.cases import Case
from shapcheck.checks import Fault, Trial
from shapcheck.checks.sampling import BRIEF
from shapcheck.checks.trial import Reply, Request, Runner
from shapcheck.contract.attribution import Attribution
from shapcheck.engine.config import RunConfig
from shapcheck.engine.plan import Unit
from shapcheck.engine.results import Shortfall
from shapcheck.games import Index
from shapcheck.scenarios import Ladder, Scope
from shapcheck.truth import Truth

# The CPU seconds allowed for one size: within the ladder's important sizes, and beyond them.
_LONG, _SHORT = 4.0, 0.25
# Cost that grows up to the first power counts as linear, and past the second as exponential.
_LINEAR_POWER, _STEEP_POWER = 1.5, 3.5
# Growth below so many seconds, or below this share of the fixed cost, is mostly noise.
_FLOOR, _JITTER = 0.001, 0.1
_MARGIN = 3


@dataclass
class Pace:
    """Predicts the CPU time of the next size from the times of the sizes so far.

    Attributes:
        declared: The explainer's own limit, up to which it has promised to work.
        usual: The largest size that every profile asks for.
    """

    ladder: Ladder
    patience: float
    declared: int | None
    usual: int = 0
    costs: list[tuple[int, float]] = field(default_factory=list)

    def record(self, size: int, seconds: float) -> None:
        """Record the cost of a size. If it is measured twice, the smaller time counts."""
        if self.costs and self.costs[-1][0] == size:
            seconds = min(seconds, self.costs.pop()[1])
        self.costs.append((size, seconds))

    @property
    def fixed(self) -> float:
        """What a call costs at any size: where a line through the first cost meets size zero."""
        if len(self.costs) < 2:
            return self.costs[0][1] if self.costs else 0.0
        (small, first), *later = self.costs
        intercepts = (first - (cost - first) * small / (size - small) for size, cost in later)
        return max(0.0, min(max(intercepts), *(cost for _, cost in self.costs)))

    def growth(self, size: int) -> float:
        """The seconds that a size is expected to take beyond the fixed cost."""
        if not self.costs:
            return 0.0
        last, seconds = self._growths[-1]
        if self.is_steep:
            before, earlier = self._growths[-2]
            return seconds * math.exp(
                min(50, math.log(seconds / earlier) * (size - last) / (last - before))
            )
        return float(seconds * (size / last) ** max(1.0, self._power))

    def allows(self, size: int) -> bool:
        """Whether a call at this size is expected to end soon enough to be made."""
        if self.ladder.steep is None and size <= self.usual and self._power <= _LINEAR_POWER:
            return True
        promised = self.ladder.steep and self.declared
        within = promised or (self.ladder.steep or 0 if self.is_steep else self.ladder.within)
        return self.growth(size) <= self.patience * (_LONG if size <= within else _SHORT)

    def allowance(self, size: int) -> float:
        """The seconds to add to the time limit at this size, scaled up from the last one."""
        if not self.costs or self.is_steep:
            return 0.0
        last, seconds = self.costs[-1]
        return _MARGIN * seconds * size / last

    @property
    def is_steep(self) -> bool:
        return self.ladder.steep is not None and self._power > _STEEP_POWER

    @property
    def _growths(self) -> list[tuple[int, float]]:
        fixed = self.fixed
        return [(size, max(cost - fixed, _FLOOR, _JITTER * fixed)) for size, cost in self.costs]

    @property
    def _power(self) -> float:
        """The power of the size at which the cost has lately grown."""
        if len(self.costs) < 2:
            return 1.0
        *earlier, (large, more) = self._growths
        if self.ladder.steep is None:
            # Between close sizes, a little noise would read as a high power.
            earlier = [rung for rung in earlier if 3 * rung[0] <= large] or earlier[:1]
        small, less = earlier[-1]
        return math.log(more / less) / math.log(large / small)


# Wide enough that enumeration fails at once or never ends, and so cannot fill the memory.
_LEAP = 65
# With more expected seconds than this, a call that runs out of time or memory is no fault.
_COSTLY = 0.1


class Attempter(Runner, Protocol):
    """A runner that can also try a call and abandon it, returning None, if it is slow."""

    def attempt(self, request: Request, warm_up: Request) -> Reply | None: ...


@dataclass
class _Timed:
    """A runner that allows each call `seconds` more than usual.

    Attributes:
        warm_up: A request that was answered. With it, each call is only an attempt, and is
            dropped if it is slow, because a right explainer may not finish at this size.
    """

    runner: Attempter
    seconds: float = 0.0
    warm_up: Request | None = None

    def truth(self, case: Case, index: Index) -> Truth:
        return self.runner.truth(case, index)

    def call(self, request: Request) -> Reply:
        request = replace(request, seconds=request.seconds + self.seconds)
        if self.warm_up is not None:
            reply = self.runner.attempt(request, self.warm_up)
            return reply or Reply("the explainer takes too long at this size")
        return self.runner.call(request)


class Climber:
    """Yields the trials of a ladder. `draw` makes the trial of a size, if the scope has one."""

    def __init__(
        self,
        unit: Unit,
        ladder: Ladder,
        config: RunConfig,
        runner: Attempter,
        draw: Callable[[Scope, int], Trial | None],
    ) -> None:
        self._unit, self._ladder, self._config = unit, ladder, config
        self._explainer, self._runner, self._draw = unit.target.explainer, runner, draw
        self._declared = getattr(self._explainer, ladder.limit) if ladder.limit else None
        self._rungs: dict[int, tuple[Trial, _Timed] | None] = {}
        # Calls without and with interactions have their own costs, and so their own climbs.
        self._climbs: dict[bool, tuple[Iterator[Trial], list[Trial]]] = {}
        self._shortfalls: dict[bool, Shortfall] = {}
        self._errors: dict[bool, Exception] = {}

    def trials(self, *, interactions: bool) -> Iterator[Trial]:
        asked = self._asks_for(interactions)
        climb, reached = self._climbs.setdefault(asked, (self._climb(asked), []))
        yield from list(reached)
        # A climb that an error ended must not look finished to the next check.
        if asked in self._errors:
            raise self._errors[asked].with_traceback(None)
        try:
            for trial in climb:
                reached.append(trial)
                yield trial
        except Exception as error:
            self._errors[asked] = error
            raise

    def shortfall(self, *, interactions: bool) -> Shortfall | None:
        """The largest size that a finished climb got an answer for, if it is not the top."""
        return self._shortfalls.get(self._asks_for(interactions))

    @property
    def ran_out_of_time(self) -> bool:
        """Whether a climb has stopped because its next size would take too long."""
        return any(shortfall.is_slow for shortfall in self._shortfalls.values())

    def share_trials_of(self, other: "Climber") -> None:
        """Reuse the calls of a climber that draws the same case for each size."""
        self._rungs = other._rungs

    def trial_at(self, size: int) -> Trial | None:
        """The trial of one of the ladder's sizes, without the climb."""
        rung = self._rung(size) if size in self._sizes else None
        return rung[0] if rung else None

    def size_of(self, trial: Trial) -> int:
        return next(size for size, r in self._rungs.items() if r and r[0].case is trial.case)

    def _asks_for(self, interactions: bool) -> bool:
        return interactions and "interactions" in self._explainer.arguments

    @cached_property
    def _sizes(self) -> list[int]:
        further = self._ladder.further if self._config.effort.further else ()
        sizes = [*self._unit.scenario.edges, *further]
        return sorted({min(size, self._declared or size) for size in sizes})

    def _climb(self, interactions: bool) -> Iterator[Trial]:
        calls = BRIEF[0][0] if self._explainer.sampling else 1
        patience = self._config.effort.patience * self._config.patience / calls
        pace = Pace(self._ladder, patience, self._declared, max(self._unit.scenario.edges))
        first, last, missed, is_slow = None, None, None, False
        for size in self._sizes:
            if last is not None and not _allows(pace, size, last, interactions):
                missed, is_slow = size, True
                break
            if (rung := self._rung(size)) is None:
                continue
            trial, runner = rung
            runner.seconds = max(runner.seconds, pace.allowance(size))
            reply = trial.reply(interactions=interactions)
            if last is not None and _is_exhausted(reply, pace, size):
                missed, is_slow = size, True
                break
            if isinstance(reply.outcome, Attribution):
                pace.record(size, reply.seconds)
                first, last, missed = first or trial, trial, None
            else:
                missed = size
            yield trial
        if first is None or missed is None:
            return
        self._shortfalls[interactions] = Shortfall(pace.costs[-1][0], self._ladder.unit, is_slow)
        if is_slow and self._ladder.steep and not (interactions or self._explainer.sampling):
            yield from self._leap(missed, pace, first)

    def _leap(self, missed: int, pace: Pace, first: Trial) -> Iterator[Trial]:
        """Try one very wide case, since an explainer may switch to a fast method for those."""
        wide = min(_LEAP, self._sizes[-1])
        if missed < wide and (rung := self._rung(wide)):
            hasty = _Timed(self._runner, 2 * pace.fixed, first.request())
            trial = Trial(self._explainer, rung[0].case, hasty, rung[0].seed)
            if isinstance(trial.reply().outcome, Attribution):
                yield trial

    def _rung(self, size: int) -> tuple[Trial, _Timed] | None:
        if size not in self._rungs:
            # The classes take turns by size, so a size has one case however far the climb went.
            turn, scopes = sum(each < size for each in self._sizes), self._unit.scopes
            trial, timed = self._draw(scopes[turn % len(scopes)], size), _Timed(self._runner)
            self._rungs[size] = (replace(trial, runner=timed), timed) if trial else None
        return self._rungs[size]


def _allows(pace: Pace, size: int, last: Trial, interactions: bool) -> bool:
    """Ask the pace, but time the last size again first if a one-off delay may have skewed it."""
    if not pace.allows(size) and (pace.growth(size) < 100 or len(pace.costs) == 1):
        pace.record(pace.costs[-1][0], last.reply(interactions=interactions, again=True).seconds)
    return pace.allows(size)


def _is_exhausted(reply: Reply, pace: Pace, size: int) -> bool:
    """Whether a call ran out of time or memory at a size that was known to be costly."""
    fault = reply.outcome
    if not isinstance(fault, Fault):
        return False
    ran_out = fault.kind in ("hung", "memory") or fault.name == "MemoryError"
    return ran_out and (pace.is_steep or pace.growth(size) > max(_COSTLY, pace.fixed))
