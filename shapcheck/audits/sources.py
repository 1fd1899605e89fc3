"""What the two case sources of an audit have in common: the user's rows, and the probes.

Both put rows of the user's own model through the engine's loop, with every row counted. They
differ from the suite's source in two ways. The model may be large, so an investigation has a
`SearchBudget`, counted in work and never by a clock, which keeps the report the same on any
machine. And the rows may be private, so a failure keeps an `Excerpt` of its case: only the one row
that the report shows.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from shapcheck.audits import causes
from shapcheck.audits.case import SAMPLE, UserCase, spread
from shapcheck.audits.runners import AuditRunner, RationedRunner, work
from shapcheck.cases.case import Dimension
from shapcheck.causes import Cause
from shapcheck.checks import CHECKS, Check, Fault, Trial
from shapcheck.checks.trial import Reply
from shapcheck.contract.arrays import Ints
from shapcheck.contract.attribution import term_names
from shapcheck.contract.errors import UsageError
from shapcheck.contract.faults import Mismatch
from shapcheck.contract.words import counted
from shapcheck.engine.diagnosis import Diagnoser, Diagnosis, FailureContext
from shapcheck.engine.judging import Discrepancy, Evidence, keeping_the_verdict, verdict_of
from shapcheck.engine.loop import CaseSource, Task, shrink_case
from shapcheck.engine.results import Excerpt, Failure, Result, Status
from shapcheck.engine.shrink import Shrinker
from shapcheck.scenarios.probes import UserColumn, columns_of, made_ordinary
from shapcheck.tables.cells import Cells, built, cells_of, text_of
from shapcheck.tables.containers import is_frame
from shapcheck.truth import Truth, cost_of
from shapcheck.truth.screen import Screen

# The most calls that shrink one failure, and the fewest that are of use.
_ATTEMPTS, _LEAST_ATTEMPTS = 60, 12
# All failures share a budget of calls × leaves. One on the user's own rows gets a larger one.
_BUDGET, _OWN_BUDGET = 150_000, 2_000_000
# Trying all known causes solves the game many times, so a large model gets few such searches.
_WORK_SEARCHED = 500_000
# The units of `work` for the calls of all searches for a cause. shap does these in seconds.
_WORK_CALLED = 1e7
# With more hybrid rows than this for one row, no further case is solved for a failure.
_PREDICTIONS = 2**15
# The rows on which the cause of one cell is confirmed.
_OTHER_ROWS = 24
# How many background positions, and how many entries of an interaction matrix, a report shows.
_SHOWN_BACKGROUND, _SHOWN_PAIRS = 3, 8
# A larger group, such as a patch of an image, is shown by its size.
_SHOWN_CELLS = 10
_SIDES = {"X": "the row", "background": "the background"}


@dataclass(eq=False)
class SearchBudget:
    """What all investigations of one audit share: their work, and the causes found so far.

    Attributes:
        case: All the rows that are audited, whose truth is `truth`.
        ordinary: A trial of generated rows without a hazard, once there is one.
        attempts_made: How many cases the shrinker has tried.
    """

    case: UserCase
    truth: Truth
    runner: AuditRunner
    ordinary: Trial | None = None
    attempts_made: int = 0
    _brief_searches: int = 0

    @cached_property
    def sample(self) -> UserCase:
        """Some of the user's rows, from all parts of X."""
        return self.case.with_rows(spread(len(self.truth), SAMPLE))

    @cached_property
    def columns(self) -> list[UserColumn] | None:
        """The ordinary values of each column, if the model has splits that define them."""
        model = self.case.model.read()
        is_bare = model.origin is not None and not model.origin.is_pipeline
        if model.trees is None or not is_bare or self.case.game.groups is not None:
            return None
        return columns_of(model, self.sample.X)

    @cached_property
    def predictions(self) -> float:
        """The most predictions that the truth of one more row takes. A closed form takes none."""
        is_enumerated = self.truth.seen is not None
        return float(cost_of(self.truth[:SAMPLE].problem).predictions.max()) if is_enumerated else 0

    def attempts(self, *, is_own: bool) -> int:
        """How many cases the shrinker may try for the next failure."""
        if self.runner.is_stored or self.runner.explainer.sampling:
            return 0
        if self.predictions > _PREDICTIONS:
            return 0
        leaves = max(1, self.truth.problem.model.term_counts[1])
        if is_own:
            return min(_ATTEMPTS, max(_LEAST_ATTEMPTS, _OWN_BUDGET // leaves))
        left = _BUDGET // leaves - self.attempts_made
        return min(_ATTEMPTS, left) if left >= _LEAST_ATTEMPTS else 0

    def diagnose(
        self, found: Discrepancy, context: FailureContext, *, is_hazard: bool
    ) -> Diagnosis:
        """Search for the cause as far as the budget allows."""
        if not is_hazard or self.attempts(is_own=False):
            diagnoser = self._diagnoser
        elif self._brief_searches < self._searches:
            # Calls are too costly to look at the ordinary rows again, which were right.
            diagnoser, self._brief_searches = Diagnoser([]), self._brief_searches + 1
        else:
            return Diagnosis(context.name)
        trial = replace(found.trial, runner=self._rationed)
        return diagnoser.diagnose(found.check, trial, found.fault, context)

    @cached_property
    def _diagnoser(self) -> Diagnoser:
        ordinary = [replace(self.ordinary, runner=self._rationed)] if self.ordinary else []
        return Diagnoser(ordinary, self._searches)

    @cached_property
    def _rationed(self) -> RationedRunner:
        """The search may always repeat the user's own call for values, twice."""
        own = work(self.case) * len(self.truth)
        return RationedRunner(self.runner, max(_WORK_CALLED, 2 * own))

    @property
    def _searches(self) -> float:
        return max(1, _WORK_SEARCHED // work(self.case))


class UserSource(CaseSource):
    """Rows of the user's model, as a source of cases. A subclass yields the tasks.

    Attributes:
        context: Names the rows, and their hazard if they have one.
        names: The names of the features, in the model's order.
        is_own: Whether these are the user's own rows, and not generated ones.
        screen: Samples the truth of the rows, if exact values cost too much.
    """

    is_own: bool
    screen: Screen | None = None

    def __init__(self, context: FailureContext, budget: SearchBudget, names: Sequence[str]) -> None:
        self.context, self.budget, self.names = context, budget, names
        self.runner = budget.runner
        self._refused = Counter[str]()
        self._cells: UnusualCells | None = None
        self._is_shrunk = False

    @property
    def is_hazard(self) -> bool:
        return not self.is_own and self.context.hazard is not None

    @property
    def is_undeclared(self) -> bool:
        """Whether nothing says how the values were computed, as for stored ones."""
        return False

    def row_tasks(self, trials: Iterable[Trial], checks: Sequence[Check]) -> Iterator[Task]:
        """Yield a task for each trial that is not refused. Only an answer has rows to count."""
        for trial in self._not_refused(trials):
            replies = trial.reply(), trial.reply(interactions=True)
            is_answered = not any(isinstance(reply.outcome, Fault) for reply in replies)
            if is_answered:
                yield Task(trial, checks, case_of(trial).positions)
            else:
                yield Task(trial, [CHECKS[name] for name in _reporting(replies[0])])

    def counted(self, evidence: Evidence) -> Result:
        """The figures of the evidence, as a result that passes if any row was judged."""
        refusals = [
            f'{counted(rows, "row")} got no verdict: the explainer refused them: "{reason}"'
            for reason, rows in self._refused.items()
        ]
        return replace(
            self.result("passed" if evidence.rows else "unjudged", " ".join(refusals)),
            rows=evidence.rows,
            wrong_rows=evidence.wrong_rows,
            tallies=evidence.tallies,
            further_checks=tuple(name for name in CHECKS if name in evidence.applied),
        )

    def result(self, status: Status, reason: str, name: str = "") -> Result:
        """A result with nothing counted, for these rows or for the named ones."""
        return Result(self.runner.label, "", name or self.context.name, "", status, reason)

    def conclude(self, evidence: Evidence) -> tuple[Result, Discrepancy | None]:
        result, worst = self.counted(evidence), evidence.worst
        if worst and not worst.aspect:
            return result, worst
        # Another convention would show on the user's rows or on ordinary ones, not at a hazard.
        odd = None if self.is_hazard else evidence.suspect or worst
        find = partial(causes.find_convention, is_undeclared=self.is_undeclared)
        if odd and (convention := find(odd.check, odd.trial, odd.compared)):
            rows = tuple(sorted({*result.wrong_rows, *evidence.suspect_rows}))
            return replace(result, wrong_rows=rows).following(convention), None
        if worst:
            return result, worst
        if self.screen and (rows := evidence.suspect_rows):
            reason = self.screen.why_unproven(len(rows))
            return replace(result, status="unjudged", reason=reason, wrong_rows=rows), None
        if doubt := evidence.most_doubtful:
            count, share = max(t.doubtful for t in result.tallies), _largest_share(result, doubt)
            reason = causes.reason_for_doubt(
                doubt.check, doubt.trial, doubt.compared, rows=count, share=share
            )
            return replace(result, status="unjudged", reason=reason), None
        return result, None

    def diagnose(self, found: Discrepancy) -> Diagnosis:
        diagnosis = self.budget.diagnose(found, self.context, is_hazard=self.is_hazard)
        # The report shows the call that failed, so its smaller cases need not keep the cause.
        return replace(diagnosis, part=None)

    def shrink(self, found: Discrepancy, diagnosis: Diagnosis) -> tuple[Discrepancy, str | None]:
        """Find the fewest rows that fail, and then the fewest cells that must be unusual."""
        if not (attempts := self.budget.attempts(is_own=self.is_own)):
            return found, None
        small, boundary, left = shrink_case(found, diagnosis, attempts)
        self._is_shrunk, case = True, case_of(small.trial)

        def test(cells: UnusualCells) -> Fault | bool:
            try:
                return verdict_of(found.check, found.trial.with_case(cells.case))
            except UsageError:
                return False

        if self.budget.columns and len(case.positions) == 1:
            cells = Shrinker(UnusualCells.of(case, self.budget.columns), found.fault, test, left)
            cells.shrink()
            # Cells that were never tried are no finding.
            left, self._cells = cells.attempts, cells.case if cells.is_finished else None
        self.budget.attempts_made += attempts - left
        return small, boundary

    def complete(
        self,
        result: Result,
        failure: Failure,
        found: Discrepancy,
        small: Discrepancy,
        cause: Cause | None,
    ) -> Result:
        check, trial, compared = found.check, found.trial, found.compared if found.aspect else None
        smallest = self.smallest_case(small)
        with keeping_the_verdict("search for the cause of a failure"):
            cause = cause or self.cause_in_model(check, trial)
            if smallest and self._cells and not cause:
                cause = self._cause_of_cells(found, smallest, self._cells)
            if found.aspect == "values" and not (trial.explainer.sampling or self.is_hazard):
                cause = causes.with_all_rows(cause, trial, found.compared)
        failure = self._with_excerpt(failure.with_cause(cause), found, smallest)
        with keeping_the_verdict("try out the remedy for a failure"):
            remedy = causes.remedy_for_owner(
                check,
                trial,
                compared,
                cause,
                share=_largest_share(result, found),
                may_lack_facts=self.is_undeclared and 2 * len(result.wrong_rows) > result.rows,
                may_be_kernel=self.is_undeclared or "kernel" in self.runner.label.lower(),
                is_generated=not self.is_own,
                # A cause is worth one more call on a tree model, to try out its remedy.
                may_call=self._is_shrunk or bool(cause and self.is_hazard),
            )
            # An owner can keep values that are right, so the author's remedy is the only one.
            is_only_changed = found.fault.kind == "changed"
            failure = failure if is_only_changed else replace(failure, remedy=remedy)
        return replace(result, failure=failure)

    def cause_in_model(self, check: Check, trial: Trial) -> Cause | None:
        """The part of the model that the explainer gets wrong, if this source can find one."""
        return None

    def smallest_case(self, small: Discrepancy) -> UserCase | None:
        """The rows that the failure is known to need, or None if that was not tested."""
        return case_of(small.trial) if self._is_shrunk else None

    def _with_excerpt(
        self, failure: Failure, found: Discrepancy, small: UserCase | None
    ) -> Failure:
        """The failure with one row of the call that failed, and with no numbers of other rows.

        Args:
            small: The smallest case that still fails. It tells what the failure needs.
        """
        case, fault = case_of(found.trial), found.fault
        failure = replace(failure, fault=replace(fault, mismatch=None))
        with keeping_the_verdict("describe a failure"):
            # The numbers of a check's further call belong to other rows than this case has.
            where = () if fault.variation else found.where
            small = small or case.with_rows(where[:1] or [0])
            position = int(case.positions[where[0]] if where else small.positions[0])
            one = case.with_rows(np.flatnonzero(case.positions == position)).X
            label = str(one.index[0]) if is_frame(one) and self.is_own else None
            size = small.game.background_size
            is_needed = position in small.positions
            excerpt = Excerpt(
                features=tuple(self.names),
                position=position if self.is_own else None,
                label=None if label == str(position) else label,
                row=_texts(case, cells_of(one)[0]),
                rows=len(small.positions),
                culprits=self._cells.describe(self.names) if self._cells and is_needed else (),
                background_size=size,
                is_background_cut=size < case.game.background_size,
                # A report keeps the cells of the background only if one row shows the failure.
                background=(_texts(case, cells_of(small.background)[0]),) if size == 1 else (),
                background_positions=tuple(small.background_positions[:_SHOWN_BACKGROUND].tolist()),
            )
            failure = replace(failure, excerpt=excerpt)
            if where:
                mismatch, excerpt = _numbers_of_row(found, excerpt)
                failure = replace(failure, fault=replace(fault, mismatch=mismatch), excerpt=excerpt)
        return failure

    def _not_refused(self, trials: Iterable[Trial]) -> Iterator[Trial]:
        for trial in self.runner.called_ahead(trials):
            refusal = trial.reply().outcome
            if not isinstance(refusal, str):
                yield trial
                continue
            # One missing value can be the reason, and must not cost the verdict on the other rows.
            plain = np.flatnonzero(np.isfinite(trial.truth.problem.encoded.X).all(axis=1))
            refused = len(trial.truth)
            if 0 < len(plain) < refused:
                again = trial.with_case(trial.case.with_rows(plain.tolist()))
                again.with_truth(trial.truth[plain])
                if not isinstance(again.reply().outcome, str):
                    refused -= len(plain)
                    yield again
            self._refused[refusal] += refused

    def _cause_of_cells(
        self, found: Discrepancy, small: UserCase, cells: "UnusualCells"
    ) -> Cause | None:
        """Diagnose the few unusual cells alone, since the whole call may mix several causes."""
        others = partial(_other_rows, found.trial, small)
        name = f"one cell of {self.context.name}"
        context = FailureContext(name, self.context.hazard, others, is_mixed=True)
        alone = replace(found, trial=found.trial.with_case(cells.case))
        return self.budget.diagnose(alone, context, is_hazard=context.hazard is not None).cause


@dataclass(frozen=True, eq=False)
class UnusualCells:
    """A case of one row, to be shrunk: every cell but those in `key` gets an ordinary value.

    Attributes:
        ordinary: For X, and for a background of one row, the nearest ordinary cells.
        key: The side and the column of each cell that stays as it is.
    """

    given: UserCase
    ordinary: Mapping[str, Cells]
    key: tuple[tuple[str, int], ...]
    cost = 1

    @classmethod
    def of(cls, case: UserCase, columns: list[UserColumn]) -> Self:
        sides = {"X": case.X}
        if case.game.background_size == 1 and not case.is_background_fixed:
            sides["background"] = case.background
        model = case.model.read()
        ordinary = {s: made_ordinary(columns, model, r) for s, r in sides.items()}
        unusual = (
            (side, j)
            for side, rows in sides.items()
            for j, cell in enumerate(cells_of(rows)[0])
            if text_of(cell) != text_of(ordinary[side][0, j])
        )
        return cls(case, ordinary, tuple(unusual))

    @cached_property
    def case(self) -> UserCase:
        rows = {}
        for side, ordinary in self.ordinary.items():
            given, kept = getattr(self.given, side), [j for at, j in self.key if at == side]
            cells = ordinary.copy()
            cells[0, kept] = cells_of(given)[0, kept]
            rows[side] = built(cells, given)
        return replace(self.given, **rows)

    def dimensions(self) -> Iterator[Dimension[Self]]:
        yield Dimension("unusual cells", len(self.key), self._keeping, least=0)

    def _keeping(self, places: Sequence[int]) -> Self:
        return replace(self, key=tuple(self.key[at] for at in places))

    def simpler(self) -> Iterator[Self]:
        return iter(())

    def describe(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(
            f"{names[j]} = {text_of(cells_of(getattr(self.given, side))[0, j])} in {_SIDES[side]}"
            for side, j in self.key
        )


def case_of(trial: Trial) -> UserCase:
    assert isinstance(trial.case, UserCase)
    return trial.case


def part_of(whole: Trial, rows: Ints, case: UserCase | None = None) -> Trial:
    """A trial of some rows of one that has an answer. It needs no call and no new truth."""
    case = case or case_of(whole).with_rows(rows)
    trial = Trial(whole.explainer, case, whole.runner, whole.seed, whole.budget, whole.stated)
    trial.with_truth(whole.truth[rows]).remember(Reply(whole.answer().indexed(rows)))
    return trial


def _reporting(reply: Reply) -> tuple[str, ...]:
    """The checks that report a missing answer, given the reply to the call for values."""
    return ("runs", "shape") if isinstance(reply.outcome, Fault) else ("matrix-shape",)


def _largest_share(result: Result, found: Discrepancy) -> float:
    """The largest error of the discrepancy's aspect, as a share of its row's largest value."""
    return max((each.share for each in result.tallies if each.aspect == found.aspect), default=0)


def _other_rows(whole: Trial, small: UserCase, _: Trial) -> Iterator[Trial]:
    """Yield one-row trials for rows of a failing call that its smallest case does not hold."""
    rows = np.flatnonzero(~np.isin(case_of(whole).positions, small.positions))
    return (whole.with_case(whole.case.with_rows([row])) for row in rows[:_OTHER_ROWS].tolist())


def _texts(case: UserCase, cells: Cells) -> tuple[str, ...]:
    """The cells of one row as text, with one text for each player."""
    groups = case.game.groups or [(j,) for j in range(len(cells))]
    return tuple(
        f"{len(group):,} cells"
        if len(group) > _SHOWN_CELLS
        else " / ".join(text_of(cells[j]) for j in group)
        for group in groups
    )


def _numbers_of_row(found: Discrepancy, excerpt: Excerpt) -> tuple[Mismatch, Excerpt]:
    """Cut the numbers down to the failing row and output, and name them in the excerpt."""
    compared, where, features = found.compared, found.where, excerpt.features
    output = where[-1] if found.trial.truth.prediction.ndim > 1 else None
    arrays = compared.expected, compared.actual, compared.error, compared.wrong
    expected, actual, error, wrong = (
        np.ravel(each[where[0]] if output is None else each[where[0], ..., output])
        for each in arrays
    )
    shown, rank = np.arange(len(expected)), compared.axes.count("feature")
    if rank == 2:
        shown = np.argsort(-np.where(wrong, error, 0), kind="stable")[:_SHOWN_PAIRS]
        names = [" × ".join(features[j] for j in divmod(at, len(features))) for at in shown]
    else:
        names = list(term_names(features, len(shown))) if rank else [found.aspect or "base"]
    worst = int(np.where(wrong, error, 0)[shown].argmax())
    axis, bound = ("row", "feature", "pair")[rank], float(compared.bound[where])
    return Mismatch(expected[shown], actual[shown], (axis,), (worst,), bound), replace(
        excerpt,
        output=output,
        numbers=tuple(names),
        wrong=tuple(np.flatnonzero(wrong[shown]).tolist()),
    )
