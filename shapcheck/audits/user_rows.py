"""An audit applies the suite's checks to your rows, as far as they fit a model that it cannot edit.

Rows - Checks:
    Every row: `runs`, `shape`, `values`, `base`, `efficiency` and `inputs-unchanged`.
    Every row, in an audit of interactions: `matrix-shape`, `off-diagonals` and `main-effects`.
    Every row of an export that holds them: `reasons` and `prediction`.
    Two rows, once all rows are right: `batch`, `repeatable`, `history`, and axioms such as `unused`
        and `row-sums`. These take about seven more calls, and none for stored values.

The checks on two rows allow only for rounding. So they are left out for a sampler, with `decimals`
or `tolerance`, and if the truth is sampled. Their calls are also left out if they would take both
more than about a second, and more than an eighth of the work for your rows. Your own function or
object may raise on two rows without failing. `report.own.further_checks` names the checks that were
applied, and docs/reference/checks.md defines them.

A pass needs a verdict on every row, and on everything that was asked for. A row gets no verdict if
`decimals` or `tolerance` would allow half of its largest true value, because wrong values could
then pass. Such rows still pass if they are a minority, and hold exactly their rounded true values.

Implementation:

The user's own rows as a source of cases.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapcheck.adapters.interface import BuiltExplainer
from shapcheck.audits import owen
from shapcheck.audits.case import UserCase, spread
from shapcheck.audits.explainers import claimed_rows
from shapcheck.audits.layers import layer_at_fault
from shapcheck.audits.options import AuditOptions
from shapcheck.audits.review.evidence import ReviewCollector
from shapcheck.audits.runners import SETUP_ROWS, AuditRunner, work
from shapcheck.audits.sources import SearchBudget, UserSource, part_of
from shapcheck.cases import Case
from shapcheck.causes import Cause
from shapcheck.checks import CHECKS, Check, Comparison, Fault, NotApplicable, Trial
from shapcheck.checks.tolerance import Tolerance
from shapcheck.checks.trial import Reply, Request
from shapcheck.contract.arrays import Floats, Ints, slices
from shapcheck.contract.errors import OracleError, UsageError
from shapcheck.contract.words import counted
from shapcheck.engine.diagnosis import FailureContext
from shapcheck.engine.judging import Discrepancy, Evidence, any_by_row
from shapcheck.engine.loop import Task
from shapcheck.engine.results import Result
from shapcheck.games import Index
from shapcheck.tables.containers import take
from shapcheck.truth import Truth
from shapcheck.truth.screen import Screen

# The most in one batch: numbers, and units of work, of which shap does these in a few seconds.
_NUMBERS, _WORK = 2**21, 5e7
_LEAST_ROWS = 32
# A look-up costs nothing, so stored rows go in batches that fit the processor's cache.
_STORED_ROWS = 2**13
# The rows of the spot check, the calls that its checks make, and the rows of all those calls.
_SPOT_ROWS, _SPOT_CALLS, _SPOT_CALLED_ROWS = 2, 7, 12
# It may cost this much work, a second at most, or this share of the work for all rows.
_SPOT_WORK, _SPOT_SHARE = 2.5e6, 1 / 8
# These checks evaluate every coalition, which is worth this much work.
_TABLE_CHECKS, _TABLE_WORK = ("symmetry", "marginal-effects"), 1e4


class UserRows(UserSource):
    """The user's rows, for an exact explainer or for stored values.

    Attributes:
        case: The user's model, and the rows that are audited.
        truth: The truth of those rows. With a screen, it is filled in as their values come.
        review: Collects the numbers for the reviewer's page.
        on_progress: Called with the fraction of the audit just completed.
        seconds: The CPU time that the explainer took for the batches.
        failed_checks: Once the loop has run, the names of the checks that failed.
    """

    is_own = True

    def __init__(
        self,
        options: AuditOptions,
        case: UserCase,
        truth: Truth,
        runner: AuditRunner,
        *,
        tolerance: Tolerance,
        names: Sequence[str],
        screen: Screen | None,
        review: ReviewCollector,
        on_progress: Callable[[float], None] = lambda fraction: None,
    ) -> None:
        super().__init__(
            FailureContext("your rows", "your rows"), SearchBudget(case, truth, runner), names
        )
        self.options, self.case, self.truth, self.tolerance = options, case, truth, tolerance
        self.screen, self.review, self.on_progress = screen, review, on_progress
        self.failed_checks: set[str] = set()
        self.seconds, self._unclaimed = 0.0, 0
        # The rows that are right only by an allowance as large as their values, and how many of
        # those hold other numbers than their true values, rounded.
        self._swallowed = self._unrounded = 0

    @property
    def is_undeclared(self) -> bool:
        is_object = isinstance(self.options.explainer, BuiltExplainer)
        return not is_object and "model" not in self.runner.explainer.arguments

    def trial(self, case: UserCase) -> Trial:
        """A new trial of other rows, or of some of the user's."""
        options, runner = self.options, self.runner
        return Trial(runner.explainer, case, runner, options.seed, options.budget, self.tolerance)

    def tasks(self, evidence: Evidence) -> Iterator[Task]:
        spot = None
        for task in self.row_tasks(self._batches(), self.checks_for_every_row()):
            if task.positions is not None and self.screen:
                task.trial.with_truth(self._screened(task.trial, task.positions, self.screen))
                rows = np.searchsorted(self.case.positions, task.positions)
                self.truth = self.budget.truth = self.truth.updated([(rows, task.trial.truth)])
            yield task
            spot = spot or part_of(task.trial, spread(len(task.trial.truth), _SPOT_ROWS))
        if spot and not (evidence.worst or evidence.most_doubtful or evidence.suspect):
            yield Task(replace(spot, runner=_SpotRunner(self.runner)), self.spot_checks())

    def observe(self, task: Task, comparisons: Mapping[str, Comparison]) -> None:
        trial, positions, values = task.trial, task.positions, comparisons.get("values")
        assert positions is not None
        self.seconds += trial.reply().seconds
        names = "values", "reasons", "efficiency", "main-effects"
        if judged := next(filter(None, map(comparisons.get, names)), None):
            swallowed = trial.tolerance.swallowed(trial.truth, judged.error)
            is_rounded = trial.tolerance.is_rounded(trial.values).all(axis=1)
            self._swallowed += int(any_by_row(swallowed).sum())
            self._unrounded += int(any_by_row(swallowed & ~is_rounded).sum())
        if not (known := trial.truth.known_rows).size:
            return
        if len(known) < len(positions):
            trial, positions = part_of(trial, known), positions[known]
            values = values and _of_rows(values, known)
        self.review.add(trial, positions, values)

    def conclude(self, evidence: Evidence) -> tuple[Result, Discrepancy | None]:
        self.failed_checks = set(evidence.failures)
        result, found = self.verdict(evidence)
        reasons, suspects = [result.reason], evidence.suspect_rows
        if self._unclaimed:
            why = "the explainer does not support some of their values."
            reasons.append(f"{counted(self._unclaimed, 'row')} got no verdict: {why}")
        if found:
            if more := {*suspects} - {*result.wrong_rows}:
                reasons.append(f"The values look wrong on {counted(len(more), 'other row')} too.")
        elif result.status == "passed" and (gaps := list(self.gaps(result))):
            result = replace(result, status="unjudged")
            reasons += gaps
        elif result.status == "unjudged" and result.noise and not result.wrong_rows and self.screen:
            reasons.append(self.screen.gap_in(self.truth) or "")
        return replace(result, reason=" ".join(dict.fromkeys(filter(None, reasons)))), found

    def verdict(self, evidence: Evidence) -> tuple[Result, Discrepancy | None]:
        """The verdict on the rows that were judged, before any gaps are considered."""
        if cause := owen.early_stop(self.options, evidence):
            rows = tuple(sorted({*evidence.wrong_rows, *evidence.suspect_rows}))
            return replace(self.counted(evidence), wrong_rows=rows).following(cause), None
        return super().conclude(evidence)

    def cause_in_model(self, check: Check, trial: Trial) -> Cause | None:
        return layer_at_fault(self.options, check, trial)

    def stated_values(self, trial: Trial) -> Floats:
        """The values that are judged, with NaN for any that the source does not state."""
        return trial.values

    def _screened(self, trial: Trial, positions: Ints, screen: Screen) -> Truth:
        """Fill the gaps in a trial's truth, with the most work where its values look worst."""
        values, declared = self.stated_values(trial), trial.tolerance.declared
        return screen.refined(
            trial.truth, values, positions, declared, is_noisy=trial.explainer.sampling
        )

    def _batches(self) -> Iterator[Trial]:
        """Yield a trial for each call, without the rows that the explainer does not claim."""
        case, truth, runner = self.case, self.truth, self.runner
        has_matrix = truth.interactions is not None
        largest = truth.values if truth.interactions is None else truth.interactions
        size = _NUMBERS // largest[0].size
        if runner.is_users_own:
            # What the user built is called as the user calls it: a fault can depend on the size.
            size = len(truth)
        elif runner.is_stored:
            size = min(size, _STORED_ROWS)
        else:
            size = min(size, max(_LEAST_ROWS, int(_WORK / work(case, interactions=has_matrix))))
        for part in slices(len(truth), size):
            claimed = claimed_rows(runner.explainer, case.model.read(), take(case.X, part))
            self._unclaimed += int((~claimed).sum())
            if (rows := part.start + np.flatnonzero(claimed)).size:
                yield self.trial(case.with_rows(rows)).with_truth(truth[rows])
            self.on_progress(0.6 * len(claimed) / len(truth))

    def checks_for_every_row(self) -> list[Check]:
        """The core checks, which read the answer that is there and make no further call."""
        skipped = set[str]()
        if self.truth.interactions is None:
            skipped |= {"matrix-shape", "off-diagonals", "main-effects"}
        if self.runner.is_summed and self._has_stated_error:
            # The stated error is that of one interaction. A sum of many can be further off.
            skipped |= {"values", "efficiency"}
        return [c for c in CHECKS.values() if c.group == "core" and c.name not in skipped]

    def spot_checks(self) -> list[Check]:
        """The axioms, and the checks that call again, as far as they apply and are affordable.

        They hold an explainer's numbers to each other up to rounding. That would be a false alarm
        for estimates and rounded values, which is also all that a sampled truth can vouch for.
        """
        if self.runner.explainer.sampling or self._has_stated_error or self.screen:
            return []
        has_matrix, row = self.truth.interactions is not None, work(self.case)
        each = max(work(self.case, interactions=has_matrix), self.budget.predictions)
        # Reading the model costs a tree explainer the same, whatever the background is.
        setup = SETUP_ROWS * self.case.model.read().term_counts[1]
        cost = _SPOT_CALLS * setup + _SPOT_CALLED_ROWS * each
        may_call = cost <= max(_SPOT_WORK, _SPOT_SHARE * each * len(self.truth))
        groups = ("axioms", "behaviour") if may_call and not self.runner.is_stored else ("axioms",)
        has_table = may_call and np.log2(_TABLE_WORK / row) >= self.truth.problem.n_players
        return [
            check
            for check in CHECKS.values()
            if check.group in groups
            and (check.part != "interactions" or (has_matrix and may_call))
            and (check.name not in _TABLE_CHECKS or has_table)
        ]

    @property
    def _has_stated_error(self) -> bool:
        return self.tolerance.decimals is not None or bool(self.tolerance.share)

    def gaps(self, result: Result) -> Iterator[str]:
        """Say what stands in the way of a pass although no error was seen, with the next step."""
        if result.rows < len(self.truth):
            yield (
                "No error was seen in the other rows, but a pass needs every row. Audit only the "
                "rows that the explainer takes, or choose another explainer."
            )
        elif self.truth.unknown:
            is_sampler = self.runner.explainer.sampling
            checked = "are finite" if is_sampler else "are finite and add up on every row"
            yield (
                f"The {self.truth.problem.index.title} {checked}, but they could not be judged one "
                f"by one: {self.truth.unknown}"
            )
        elif self.screen and (why := self.screen.gap_in(self.truth)):
            yield why
        elif self.screen and self.options.in_full and not self.tolerance.share:
            yield (
                "No error was seen, but the explainer stops early on this hierarchy, and a sampled "
                "reference could miss what that costs. To accept estimates, pass a tolerance."
            )
        if self._unrounded or 2 * self._swallowed > result.rows:
            stated = {"decimals": self.tolerance.decimals, "tolerance": self.tolerance.share}
            options = " with ".join(f"{k}={v}" for k, v in stated.items() if v is not None)
            yield (
                f"On {counted(self._swallowed, 'row')}, {options} allows an error of half the "
                "largest true value or more, so wrong values would pass too. Audit values that "
                "have more digits, and allow a smaller error."
            )
        has_matrix = any(each.aspect == "interactions" for each in result.tallies)
        if self.truth.interactions is not None and not has_matrix:
            yield (
                "The values are right, but there are no interactions to check. Pass interaction "
                "values too, or leave out interactions."
            )


@dataclass(frozen=True, eq=False)
class _SpotRunner:
    """Makes the calls of the spot check, without failing anyone for what they never promised.

    The user's own function or model may take only the number of rows that the user gives it.
    """

    runner: AuditRunner

    def truth(self, case: Case, index: Index) -> Truth:
        try:
            return self.runner.truth(case, index)
        except (UsageError, OracleError) as error:
            raise NotApplicable(str(error)) from None

    def call(self, request: Request) -> Reply:
        reply = self.runner.call(request)
        if self.runner.is_users_own and isinstance(reply.outcome, Fault):
            return Reply(reply.outcome.message)
        return reply


def _of_rows(compared: Comparison, rows: Ints) -> Comparison:
    expected, actual, bound = compared.expected, compared.actual, compared.bound
    passing = None if compared.passing is None else compared.passing[rows]
    return replace(
        compared, expected=expected[rows], actual=actual[rows], bound=bound[rows], passing=passing
    )
