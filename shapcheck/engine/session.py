"""Runs the items of the suite one by one, for the plugin, the command and `shapcheck.check`.

A session owns what outlives an item: the worker process, the cached trials of the current unit, and
the baseline. It gives each item to the loop as an `ItemSource`. An error of shapcheck's own becomes
that item's result, so no item can end the run.
"""

import bdb
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Self

from shapcheck.checks import Trial
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import OracleError, UsageError
from shapcheck.engine.baseline import Baseline
from shapcheck.engine.config import RunConfig
from shapcheck.engine.guards import grown_error
from shapcheck.engine.items import FailureCache, ItemSource, result_of
from shapcheck.engine.judging import keeping_the_verdict
from shapcheck.engine.known_failures import (
    KnownItemJudge,
    excused_by_crash,
    guards_of,
    has_lost_pass,
    known_crash,
    ruled_out,
    symptom_of,
)
from shapcheck.engine.limits import LimitFinder
from shapcheck.engine.loop import run_checks
from shapcheck.engine.plan import Item, Unit
from shapcheck.engine.results import Failure, Result
from shapcheck.engine.saved import Store
from shapcheck.engine.sweep import Sweep
from shapcheck.runners import worker
from shapcheck.runners.command import Command
from shapcheck.runners.isolated import InProcess, Isolated, isolated_command
from shapcheck.runners.targets import Target
from shapcheck.runners.worker import Limits
from shapcheck.scenarios.catalogue import control_for

# An update climbs further, or a later run on a faster machine could take an old fault for new.
_PATIENCE_OF_AN_UPDATE = 3
GIVEN_UP = "not run, since the program crashed or hung on every call"


class Session:
    """Runs items. Those of one unit share their calls, so run them in the order of the plan.

    Attributes:
        crashes: After `close`, each "explainer::kind" on which a call crashed.
    """

    def __init__(
        self, config: RunConfig, baseline: Baseline | None = None, *, updating: bool = False
    ) -> None:
        """With `updating`, each failure gets the symptom that a baseline records."""
        self._config = replace(config, patience=_PATIENCE_OF_AN_UPDATE) if updating else config
        self._baseline = baseline or Baseline()
        self._is_updating = updating
        self._store = None if config.cases_dir is None else Store(config.cases_dir)
        self._worker: worker.Worker | None = None
        self._current: tuple[Target, InProcess | Isolated, FailureCache] | None = None
        self._sweep: Sweep | None = None
        self._retried: Unit | None = None
        self._given_up: set[tuple[str, str]] = set()
        self.crashes: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._release_runner()
        if self._worker is not None:
            self._worker.close()
        self._worker = None

    def run(self, item: Item, only: Iterable[Trial] | None = None) -> Result:
        """The item's result, from the scenario's trials or only from the given ones.

        An error of shapcheck's own is a result too, so that no item ends the run.
        """
        if item.unit.declined:
            return ruled_out(self._baseline, item)
        place = item.unit.target.label, item.unit.kind
        if place in self._given_up and item.id not in self._baseline.by_id:
            return result_of(item, "skipped", GIVEN_UP)
        result = self._result_or_error(item, only)
        if result.status == "error" and self._worker and self._retried is not item.unit:
            # The explainer may have damaged the worker, and with it what the unit has computed.
            self._retried = item.unit
            self._start_over()
            result = self._result_or_error(item, only)
        if result.failure:
            # A replay is for the traceback, and a baseline records the faults as they are.
            is_new = result.status == "failed" and result.change != "grown"
            wants_limit = is_new and only is None and not self._is_updating
            result = replace(result, failure=self._completed(item, result.failure, wants_limit))
            if wants_limit and self._is_hopeless(item):
                self._given_up.add(place)
        if self._is_updating and result.is_verdict:
            with keeping_the_verdict("measure the guards of an item"), suppress(OracleError):
                guards = guards_of(item, self._standard_sweep(item.unit), result.failure)
                result = replace(result, guards=guards)
        return result

    def lacks_interactions(self, item: Item, result: Result) -> bool:
        """Whether an item that has just run shows only that the explainer has no interactions."""
        if result.status not in ("skipped", "refused") or result.doubtful or result.change:
            return False
        if result.reason == GIVEN_UP:
            return False
        if "interactions" not in item.unit.target.explainer.arguments:
            # The call is that of the other checks, which report a refusal.
            return True
        if item.unit.declined or result.status == "refused":
            return False
        # After an error the item is listed as it is.
        with suppress(Exception):
            first = next(self.sweep(item.unit).trials(interactions=True), None)
            outcome = first and first.reply(interactions=True).outcome
            return isinstance(outcome, Attribution) and outcome.interactions is None
        self._start_over()
        return False

    def sweep(self, unit: Unit) -> Sweep:
        """The unit's trials, which are cached until another unit is asked for."""
        if self._current is None or self._current[0] is not unit.target:
            self._release_runner()
            runner = self._runner(unit.target)
            self._current = unit.target, runner, FailureCache(self._config, runner, self._store)
        if self._sweep is None or self._sweep.unit is not unit:
            if isinstance(self._current[1], Isolated):
                self._current[1].recover()
            self._sweep = Sweep(unit, self._config, self._current[1])
        return self._sweep

    def _is_hopeless(self, item: Item) -> bool:
        """Whether a program dies on everything. Restarting it for each case would take minutes."""
        assert self._current is not None
        is_command = isinstance(item.unit.target.explainer.function, Command)
        runner = self._current[1]
        if is_command and isinstance(runner, Isolated) and not runner.has_answered:
            with keeping_the_verdict("try a program on ordinary cases"), suppress(OracleError):
                sweeps = self._current[2].sweeps(item.unit, control_for(item.unit.kind))
                replies = [trial.reply() for sweep in sweeps for trial in sweep.fixed]
                return bool(replies) and not runner.has_answered
        return False

    def _release_runner(self) -> None:
        if self._current is not None:
            target, runner, _ = self._current
            runner.close()
            if isinstance(runner, Isolated):
                self.crashes |= {f"{target.label}::{kind}" for kind in runner.crashed}
        self._current = self._sweep = None

    def _start_over(self) -> None:
        """Forget the unit's calls, and end the worker that made them."""
        if self._worker is not None:
            self._worker.stop()
        self._sweep = None

    def _result_or_error(self, item: Item, only: Iterable[Trial] | None) -> Result:
        try:
            return excused_by_crash(self._baseline, item, self._result(item, only))
        except (OracleError, UsageError) as error:
            return result_of(item, "error", str(error))
        except bdb.BdbQuit:
            raise
        except Exception:
            problem = "shapcheck met an error of its own, or of an extension. Please report it."
            return result_of(item, "error", f"{problem}\n{traceback.format_exc()}")

    def _completed(self, item: Item, failure: Failure, wants_limit: bool) -> Failure:
        """The failure, with the limit that would avoid it, or the symptom for a baseline."""
        assert self._current is not None
        with keeping_the_verdict("complete the report of a failure"), suppress(OracleError):
            if wants_limit:
                limit = LimitFinder(item.unit, self._current[1]).limit(failure)
                failure = replace(failure, limit=limit)
            if self._is_updating and not failure.symptom:
                symptom = symptom_of(item, self._standard_sweep(item.unit), failure)
                failure = replace(failure, symptom=symptom)
        return failure

    def _result(self, item: Item, only: Iterable[Trial] | None) -> Result:
        sweep = self.sweep(item.unit)
        assert self._current is not None

        def afresh() -> Result:
            return self._judge(item, sweep, self._trials(item, sweep) if only is None else only)

        guards = None if self._is_updating else self._baseline.guards_by_id.get(item.id, [])
        if (known := self._baseline.by_id.get(item.id)) is None:
            result = self._guarded(item, sweep, afresh())
        else:
            standard = self._standard_sweep(item.unit)
            investigate = ItemSource(item, standard, self._current[2]).failure_on
            may_crash = known_crash(self._baseline, item.unit) is not None
            judge = KnownItemJudge(item, known, standard, investigate, may_crash, guards)
            result = judge.result(afresh)
        is_green = result.status in ("passed", "known")
        failure = guards and is_green and grown_error(item, self._standard_sweep(item.unit), guards)
        if failure:
            failed = result_of(item, "failed", failure.fault.message)
            return replace(failed, failure=failure, change="grown")
        return result

    def _guarded(self, item: Item, sweep: Sweep, result: Result) -> Result:
        """Mark the result if the item passed when the baseline was recorded, but now does not."""
        if (known := self._baseline.passes.get(item.id)) is None:
            return result
        may_crash = known_crash(self._baseline, item.unit) is not None
        if not has_lost_pass(known, result, sweep, may_crash=may_crash):
            return result
        # This run's cases may be other ones. Only those that passed can show a change.
        recorded = sweep.variant(known.origin.profile, known.origin.seed)
        again = self._judge(item, recorded, recorded.trials(interactions=item.wants_interactions))
        if has_lost_pass(known, again, recorded, may_crash=may_crash):
            return replace(result, change="unanswered")
        return again if again.failure else result

    def _standard_sweep(self, unit: Unit) -> Sweep:
        """The cases of the default profile and seed, to which a known failure refers."""
        return self.sweep(unit).variant(RunConfig.profile, RunConfig.seed)

    def _runner(self, target: Target) -> InProcess | Isolated:
        limits = Limits(self._config.timeout, self._config.memory)
        if isinstance(target.explainer.function, Command):
            return isolated_command(target, limits)
        if not (self._config.isolate and worker.AVAILABLE and target.locator):
            return InProcess(target, limits)
        self._worker = self._worker or worker.Worker(self._config.memory)
        crashing = (kind for label, kind in self._baseline.crashing if label == target.label)
        return Isolated(self._worker, target, self._config.timeout, crashing=crashing)

    def _trials(self, item: Item, sweep: Sweep) -> Iterator[Trial]:
        saved = self._store.load(item) if self._store else []
        first = filter(None, (sweep.stored(each.case, each.seed) for each in saved))
        return chain(first, sweep.trials(interactions=item.wants_interactions))

    def _judge(self, item: Item, sweep: Sweep, trials: Iterable[Trial]) -> Result:
        assert self._current is not None
        return run_checks(ItemSource(item, sweep, self._current[2], trials))
