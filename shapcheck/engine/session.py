"""Runs items one by one. The plugin, the command line and `check` all go through here."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Self

from shapcheck.checks import CHECKS, Fault, Trial
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import OracleError, UsageError
from shapcheck.engine.baseline import Baseline, KnownFailure
from shapcheck.engine.causes import Suspicion
from shapcheck.engine.climbing import Attempter
from shapcheck.engine.evidence import Evidence, result_of
from shapcheck.engine.investigation import Investigator, failure_of
from shapcheck.engine.judging import verdict_of
from shapcheck.engine.plan import Item, Unit
from shapcheck.engine.results import Failure, Result
from shapcheck.engine.saved import Store
from shapcheck.engine.settings import Settings
from shapcheck.engine.sweep import Sweep
from shapcheck.runners import worker
from shapcheck.runners.host import Host
from shapcheck.runners.isolated import Isolated
from shapcheck.runners.targets import Target

# After this many calls that end the worker, a check gives up on its remaining cases.
_STRIKES = 2


class Session:
    """Items of one unit share their calls, so run them in the order of the plan."""

    def __init__(self, settings: Settings, baseline: Baseline | None = None) -> None:
        self._settings, self._baseline = settings, baseline or Baseline()
        self._store = None if settings.cases_dir is None else Store(settings.cases_dir)
        self._worker: worker.Worker | None = None
        self._current: tuple[Target, Attempter, Investigator] | None = None
        self._sweep: Sweep | None = None
        self._may_be_damaged = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
        self._worker = self._current = self._sweep = None

    def run(self, item: Item, only: Iterable[Trial] | None = None) -> Result:
        """The item's result, from the scenario's trials or only from the given ones."""
        if item.unit.declined:
            return result_of(item, "skipped", item.unit.declined)
        sweep, entry = self.sweep(item.unit), self._baseline.by_id.get(item.id)
        try:
            if entry and (known := self._still_known(item, sweep, entry)):
                return known
            result = self._judge(item, sweep, self._trials(item, sweep) if only is None else only)
        except (OracleError, UsageError) as error:
            return result_of(item, "error", str(error))
        if result.failure is None:
            return result
        self._may_be_damaged |= result.failure.fault.kind == "crashed"
        excuse = self._excuse(item.unit, entry, result.failure)
        return replace(result, status="known", reason=excuse.reason) if excuse else result

    def lacks_interactions(self, item: Item, result: Result) -> bool:
        """Whether an item that has just run says no more than that there are no interactions."""
        if result.status not in ("skipped", "refused") or result.doubtful:
            return False
        if "interactions" not in item.unit.target.explainer.arguments:
            # The call is that of the other checks, which report a refusal.
            return True
        if item.unit.declined or result.status == "refused":
            return False
        first = next(self.sweep(item.unit).trials(interactions=True), None)
        outcome = first and first.reply(interactions=True).outcome
        return isinstance(outcome, Attribution) and outcome.interactions is None

    def sweep(self, unit: Unit) -> Sweep:
        if self._current is None or self._current[0] is not unit.target:
            runner = self._runner(unit.target)
            self._current = unit.target, runner, Investigator(self._settings, runner, self._store)
        if self._sweep is None or self._sweep.unit is not unit:
            # A call that survived may have damaged memory, and the next unit must not pay for it.
            if self._may_be_damaged and self._worker is not None:
                self._worker.stop()
            self._may_be_damaged = self._known_crash(unit) is not None
            self._sweep = Sweep(unit, self._settings, self._current[1])
        return self._sweep

    def _excuse(
        self, unit: Unit, entry: KnownFailure | None, failure: Failure
    ) -> KnownFailure | None:
        """The entry that covers a failure, though no stored case of its item failed."""
        if entry and failure.cause and failure.group == entry.group:
            return entry
        # With damaged memory, the same case crashes in one run and breaks otherwise in the next.
        crash = self._known_crash(unit)
        return (entry or crash) if crash and (entry or failure.fault.kind != "wrong") else None

    def _known_crash(self, unit: Unit) -> KnownFailure | None:
        """An entry by which the unit gives no usable output, on a kind that is known to crash.

        Damaged memory need not have crashed in this very unit when the baseline was written.
        """
        if (unit.target.label, unit.kind) not in self._baseline.crashing:
            return None
        ids = (Item(unit, CHECKS[name]).id for name in ("runs", "shape", "matrix-shape"))
        return next(filter(None, map(self._baseline.by_id.get, ids)), None)

    def _runner(self, target: Target) -> Attempter:
        if not (self._settings.isolate and worker.AVAILABLE and target.locator):
            return Host(target.explainer)
        self._worker = self._worker or worker.Worker(self._settings.memory)
        return Isolated(self._worker, target, self._settings.timeout)

    def _trials(self, item: Item, sweep: Sweep) -> Iterator[Trial]:
        saved = self._store.load(item) if self._store else []
        first = filter(None, (sweep.stored(each.case, each.seed) for each in saved))
        return chain(first, sweep.trials(interactions=item.wants_interactions))

    def _still_known(self, item: Item, sweep: Sweep, entry: KnownFailure) -> Result | None:
        trial = sweep.stored(entry.case, entry.seed)
        fault = trial and verdict_of(item.check, trial, deep=item.is_deep)
        if trial is None or not isinstance(fault, Fault):
            return None
        failure = failure_of(
            item, trial, fault, Suspicion(entry.group, entry.cause, entry.unexplained)
        )
        return replace(result_of(item, "known", entry.reason), failure=failure)

    def _judge(self, item: Item, sweep: Sweep, trials: Iterable[Trial]) -> Result:
        assert self._current is not None
        evidence, strikes = Evidence(item), 0
        for trial in trials:
            if fault := evidence.add(trial):
                failure = self._current[2].investigate(item, sweep, trial, fault)
                return replace(evidence.counted("failed", failure.fault.message), failure=failure)
            strikes += max(
                (_STRIKES if f.kind == "hung" else 1 for f in trial.fatalities), default=0
            )
            if strikes >= _STRIKES:
                break
        if sweep.climber is None:
            return evidence.result()
        return evidence.result(sweep.climber.shortfall(interactions=item.wants_interactions))
