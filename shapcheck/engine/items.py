"""An item of the suite as a source of cases for the loop.

The item's one check is applied to the cases of its scenario, and the first failure ends it. That
failure becomes a finished bug report: its cause is confirmed on freshly drawn cases, and its case
is shrunk and saved. Many items fail for one reason, so the items of one explainer share a
`FailureCache`, and only the first failure of each group is shrunk in full.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np

from shapcheck.cases import Case, ViewCase
from shapcheck.causes import Cause
from shapcheck.checks import CHECKS, Fault, Trial
from shapcheck.contract.arrays import in_float32
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import UsageError
from shapcheck.contract.explainer import Program
from shapcheck.contract.kinds import CALLABLES, is_tree
from shapcheck.contract.words import listed
from shapcheck.engine.config import RunConfig
from shapcheck.engine.diagnosis import Diagnoser, Diagnosis, FailureContext, varied
from shapcheck.engine.judging import (
    Discrepancy,
    Evidence,
    is_statistical,
    keeping_the_verdict,
    verdict_of,
)
from shapcheck.engine.ladders import Attempter
from shapcheck.engine.loop import CaseSource, Task, failure_from, investigate, shrink_case
from shapcheck.engine.masking import masker_at_fault
from shapcheck.engine.plan import Item, Unit, units
from shapcheck.engine.results import Failure, Plane, Result, Status
from shapcheck.engine.saved import SavedCase, Store
from shapcheck.engine.sweep import Sweep
from shapcheck.scenarios import Scenario
from shapcheck.scenarios.catalogue import control_for

# The attempts to shrink the first failure of a group, which the report shows, and any later one.
_FIRST, _LATER = 200, 4
# The attempts for a sampler, for which each one takes many calls.
_SAMPLER = 8
# The most new cases on which a cause is confirmed, and the same for ladders and samplers.
_FRESH, _FRESH_IF_COSTLY = 12, 3
# The most other cases of a scenario that help to tell rival causes apart.
_RELATED = 8
# The rows along each side of the grid that pictures a failure.
_GRID = 14
_DOUBT = (
    "an error is too large for a pass, but the model's terms are so large that rounding could "
    "explain it"
)


@dataclass(eq=False)
class FailureCache:
    """What the failures of one explainer share, so that no work is done twice.

    Attributes:
        shrunk_in_full: The groups whose first failure has had all its attempts.
        pictured: The groups that have a picture.
        latest: The last shrunk case, with its unit, its group and its boundary.
    """

    config: RunConfig
    runner: Attempter
    store: Store | None
    shrunk_in_full: set[object] = field(default_factory=set)
    pictured: set[object] = field(default_factory=set)
    latest: tuple[Unit, str, Trial, str | None] | None = None
    _diagnosers: dict[str, Diagnoser] = field(default_factory=dict)
    _sweeps: dict[tuple[str, str], list[Sweep]] = field(default_factory=dict)

    def diagnoser_for(self, unit: Unit) -> Diagnoser:
        if unit.kind not in self._diagnosers:
            control = control_for(unit.kind)
            sweeps = self.sweeps(unit, control)
            plain = FailureContext(control.name, fresh=partial(_fresh, sweeps), is_editable=True)
            self._diagnosers[unit.kind] = Diagnoser(_fixed(sweeps), plain=plain)
        return self._diagnosers[unit.kind]

    def sweeps(self, unit: Unit, scenario: Scenario) -> list[Sweep]:
        """The sweeps of another scenario on the unit's kind of model."""
        key = unit.kind, scenario.name
        if key not in self._sweeps:
            others = (u for u in units(unit.target, [scenario]) if u.kind == unit.kind)
            self._sweeps[key] = [Sweep(each, self.config, self.runner) for each in others]
        return self._sweeps[key]


class ItemSource(CaseSource):
    """One item with the given trials. `sweep` draws further ones for an investigation."""

    is_editable = True

    def __init__(
        self, item: Item, sweep: Sweep, cache: FailureCache, trials: Iterable[Trial] = ()
    ) -> None:
        self._item, self._sweep, self._cache, self._trials = item, sweep, cache, trials
        self.is_deep = item.is_deep

    def tasks(self, evidence: Evidence) -> Iterator[Task]:
        return (Task(trial, [self._item.check]) for trial in self._trials)

    def conclude(self, evidence: Evidence) -> tuple[Result, Discrepancy | None]:
        counted = replace(
            result_of(self._item, "skipped", ""),
            cases=len(evidence.resolutions),
            refused=evidence.refusals.total(),
            doubtful=evidence.doubtful,
        )
        if evidence.worst:
            return counted, self._with_needed_hazards(evidence.worst)
        climber, refusal = self._sweep.climber, _commonest(evidence.refusals)
        wants_interactions = self._item.wants_interactions
        shortfall = climber.shortfall(interactions=wants_interactions) if climber else None
        if evidence.doubtful:
            return replace(counted, reason=_DOUBT, shortfall=shortfall), None
        if not evidence.resolutions and evidence.refusals:
            return replace(counted, status="refused", reason=refusal), None
        if not evidence.resolutions:
            reason = _commonest(evidence.excuses) or "no case lies within the declared limits"
            return replace(counted, reason=reason), None
        reason = refusal and f"refused: {refusal}"
        if shortfall and shortfall.is_slow:
            reason = f"checked up to {shortfall}; more would take too long"
        resolution = max(filter(None, evidence.resolutions), default=None)
        passed = replace(counted, status="passed", reason=reason)
        return replace(passed, resolution=resolution, shortfall=shortfall), None

    def failure_on(self, trial: Trial, fault: Fault) -> Failure:
        """Investigate a fault that was found outside the loop, on a baseline's known case."""
        found = self._with_needed_hazards(Discrepancy(self._item.check, trial, fault))
        failure = investigate(self, result_of(self._item, "failed", ""), found).failure
        assert failure is not None
        return failure

    def diagnose(self, found: Discrepancy) -> Diagnosis:
        diagnoser, case = self._cache.diagnoser_for(self._item.unit), found.trial.case
        context = replace(self._context(case), is_editable=True, needs=self._needs(case))
        return diagnoser.diagnose(found.check, found.trial, found.fault, context)

    def shrink(self, found: Discrepancy, diagnosis: Diagnosis) -> tuple[Discrepancy, str | None]:
        unit, cache = self._item.unit, self._cache
        is_costly = is_statistical(found.check, found.trial) or bool(found.fault.budget)
        # The case that was shrunk for another check of this unit often fails this one too.
        if cache.latest and cache.latest[:2] == (unit, diagnosis.group) and not is_costly:
            trial, boundary = cache.latest[2:]
            if isinstance(verdict := verdict_of(found.check, trial), Fault):
                return Discrepancy(found.check, trial, verdict), boundary
        attempts = self._attempts(diagnosis, found.fault, is_costly)
        small, boundary, _ = shrink_case(found, diagnosis, attempts, deep=self.is_deep)
        cache.latest = unit, diagnosis.group, small.trial, boundary
        return small, boundary

    def complete(
        self,
        result: Result,
        failure: Failure,
        found: Discrepancy,
        small: Discrepancy,
        cause: Cause | None,
    ) -> Result:
        failure, pictured = _with_case(failure, self._item, small.trial), self._cache.pictured
        # A masker's cause quotes a text, which should be the one that the report shows.
        with keeping_the_verdict("quote the smallest text"):
            masker = cause and masker_at_fault(small.check, small.trial)
            if masker and masker.key == failure.cause_key:
                failure = replace(failure, cause=masker.sentence)
        if found.check.name == "values" and (failure.group, failure.insight) not in pictured:
            pictured.add((failure.group, failure.insight))
            with keeping_the_verdict("picture a failure"):
                failure = replace(failure, plane=_plane_of(small.trial))
        failure = self._saved(failure, small.trial.case)
        return replace(result, reason=failure.fault.message, failure=failure)

    def _with_needed_hazards(self, found: Discrepancy) -> Discrepancy:
        if mixer := self._sweep.mixer:
            with keeping_the_verdict("find the hazards that a failure needs"):
                trial, fault = mixer.narrowed(found.check, found.trial, found.fault)
                return Discrepancy(found.check, trial, fault)
        return found

    def _context(self, case: Case) -> FailureContext:
        """Where the failure was found, and the other cases that bear on its cause."""
        sweep = self._sweep
        unit, scenario = sweep.unit, sweep.unit.scenario
        needed = " + ".join(case.hazards)
        family = unit.kind if unit.kind in CALLABLES else unit.kind.partition("_")[0]
        hazard = f"{needed or scenario.hazard or scenario.name} in {family}"
        fresh = partial(_fresh, [sweep])
        if sweep.mixer:
            context = FailureContext(
                f"{scenario.name}: {needed}", hazard if needed else None, fresh
            )
            related = scenario.related if is_tree(case.model_class) else ()
            sweeps = [each for other in related for each in self._cache.sweeps(unit, other)]
            return replace(context, related=partial(_fixed, sweeps))
        is_plain = scenario.is_plain or "deep" in scenario.groups
        context = FailureContext(scenario.name, None if is_plain else hazard, fresh)
        # The other trials of a ladder or a sampler take too long to be evidence.
        if scenario.ladder or unit.target.explainer.sampling:
            return context
        return replace(context, related=lambda: islice(sweep.trials(interactions=False), _RELATED))

    def _needs(self, case: Case) -> str | None:
        """What sets the case apart from the ordinary ones."""
        scenario = self._item.unit.scenario
        # At the ordinary cases' small budgets, a sampler's fault may be there and go unseen.
        is_control = scenario is control_for(self._item.unit.kind)
        if is_control or self.is_deep or self._item.check.samplers == "only":
            return None
        if len(case.hazards) > 1:
            # Of several hazards, one may only have made the failure more likely.
            return f"one or more of the hazards {listed(case.hazards, len(case.hazards))}"
        if hazard := next(iter(case.hazards), scenario.hazard):
            return f"the hazard {hazard}"
        return None if self._sweep.mixer else f"a case of the scenario {scenario.name}"

    def _attempts(self, diagnosis: Diagnosis, fault: Fault, is_costly: bool) -> int:
        item = self._item
        # A ladder may find the boundary of a fault that is known already.
        may_bound = bool(item.unit.scenario.ladder) and not diagnosis.is_general
        mark = diagnosis.group, bool(diagnosis.cause), may_bound
        is_first = mark not in self._cache.shrunk_in_full
        self._cache.shrunk_in_full.add(mark)
        if not is_costly:
            # Another program takes far longer to restart than a worker.
            restarts = fault.is_fatal and isinstance(item.unit.target.explainer.function, Program)
            return _FIRST if is_first else 0 if fault.kind == "hung" or restarts else _LATER
        has_large_budgets = item.is_deep or item.check.samplers == "only"
        return _SAMPLER if is_first and not has_large_budgets else 0

    def _saved(self, failure: Failure, case: Case) -> Failure:
        item, store = self._item, self._cache.store
        if store is None:
            return failure
        locator = item.unit.target.locator
        name = locator.name if locator else None
        saved = SavedCase(name, item.unit.scenario.name, item.check.name, failure.seed, case)
        try:
            path = os.path.relpath(store.save(item, saved))
        except UsageError:
            # A folder that cannot be written must not cost the verdict.
            return failure
        return replace(failure, saved=path, command=saved.command(path))


def result_of(item: Item, status: Status, reason: str) -> Result:
    """A result for the item, with nothing counted."""
    unit = item.unit
    names = unit.target.label, unit.kind, unit.scenario.name, item.check.name
    return Result(*names, status, reason, is_plain=unit.scenario.is_plain)


def failure_of(item: Item, trial: Trial, fault: Fault, diagnosis: Diagnosis) -> Failure:
    """The failure of a trial whose cause is known already, without an investigation."""
    return _with_case(failure_from(Discrepancy(item.check, trial, fault), diagnosis), item, trial)


def _with_case(failure: Failure, item: Item, trial: Trial) -> Failure:
    matrix = trial.true_matrix if item.wants_interactions else None
    truth = Attribution(trial.truth.values, trial.truth.base, matrix)
    is_program = isinstance(trial.explainer.function, Program)
    case = trial.case
    if isinstance(case, ViewCase):
        places = tuple(tuple(each.places.tolist()) for each in trial.players)
        case = replace(case, places=places if any(e.is_coarse for e in trial.players) else None)
    return replace(failure, case=case, truth=truth, bound=trial.bound, is_program=is_program)


def _commonest(reasons: Counter[str]) -> str:
    return reasons.most_common(1)[0][0] if reasons else ""


def _fixed(sweeps: Sequence[Sweep]) -> list[Trial]:
    return [trial for sweep in sweeps for trial in sweep.fixed]


def _fresh(sweeps: Sequence[Sweep], trial: Trial) -> Iterator[Trial]:
    """Yield new draws like the failing case or, if the scenario has none, edits of that case."""
    is_costly = trial.explainer.sampling or any(sweep.climber for sweep in sweeps)
    count, keys = _FRESH_IF_COSTLY if is_costly else _FRESH, {trial.case.game_key}
    drawn = (each for sweep in sweeps for each in sweep.redrawn(trial))
    for each in islice(drawn, count):
        # Other rows of the same model and background would repeat a coincidence.
        if (key := each.case.game_key) not in keys:
            keys.add(key)
            yield each
    if len(keys) == 1:
        yield from varied(trial)


def _plane_of(trial: Trial) -> Plane | None:
    """Spread a failure on two features over a grid, since one shrunk row makes no picture."""
    case = trial.case
    if (
        case.n_features != 2
        or isinstance(case, ViewCase)
        or case.traits - {"interacting", "nan", "inf", "float64"}
        or trial.explainer.sampling
        or trial.index.order > 1
        or case.game.groups is not None
    ):
        return None
    cells = np.concatenate([rows.ravel() for rows in case.tables])
    finite = cells[np.isfinite(cells)]
    if not finite.size:
        return None
    margin = (np.ptp(finite) or max(1.0, abs(finite[0]))) / 3
    axis = np.linspace(finite.min() - margin, finite.max() + margin, _GRID)
    if "float64" in trial.explainer.unsupported:
        axis = in_float32(axis)
    X = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    fault = verdict_of(CHECKS["values"], trial.with_case(replace(case, X=X)))
    if not isinstance(fault, Fault) or fault.mismatch is None:
        return None
    return Plane(X, fault.mismatch.expected, fault.mismatch.actual)
