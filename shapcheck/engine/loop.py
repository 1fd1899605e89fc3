"""The one loop: from a source of cases to a result.

Every verdict of shapcheck comes from `run_checks`. A `CaseSource` yields tasks, each a trial with
the checks to apply to it. The loop judges them, the source draws its conclusion from the evidence,
and `investigate` turns the worst discrepancy into a `Failure` with a cause and a smaller case.

The sources are a scenario of the suite (`engine.items`), the user's rows (`audits.user_rows`), the
user's texts or images (`audits.masked`), and probes of the user's model (`audits.search`).

The loop holds on to no trial but the worst, so a source may stream a million rows through it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from shapcheck.cases import Case
from shapcheck.causes import Cause
from shapcheck.checks import Check, Comparison, Fault, NotApplicable, Trial
from shapcheck.contract.arrays import Ints
from shapcheck.contract.errors import Unsupported
from shapcheck.engine.diagnosis import Diagnosis, diagnose_boundary, remedy_for
from shapcheck.engine.judging import (
    ASPECTS,
    Discrepancy,
    Evidence,
    confirmed,
    judge,
    keeping_the_verdict,
    screen,
)
from shapcheck.engine.results import Failure, Result
from shapcheck.engine.shrink import Shrinker

# The loop gives up on the remaining cases after this many strikes. A crash is none: whether a call
# that damages memory crashes is chance, which must not decide which cases are judged.
_STRIKES, _STRIKES_FOR = 2, {"hung": 2, "memory": 1}


@dataclass(frozen=True, eq=False)
class Task:
    """A trial, and the checks to apply to it.

    Attributes:
        positions: Where its rows stand among all rows of the source. With positions, each row is
            counted and the loop goes on after a failure. Without them, a failure ends the loop.
    """

    trial: Trial
    checks: Sequence[Check]
    positions: Ints | None = None


class CaseSource(ABC):
    """Gives the loop its cases, and says how much an investigation of them may cost.

    Attributes:
        is_deep: Whether a sampler is judged at the large budgets.
        is_editable: Whether the search for a cause may call the explainer on edits of a case.
    """

    is_deep = is_editable = False

    @abstractmethod
    def tasks(self, evidence: Evidence) -> Iterator[Task]:
        """Yield the tasks one by one. `evidence` holds what the earlier ones have shown."""

    def observe(self, task: Task, comparisons: Mapping[str, Comparison]) -> None:  # noqa: B027
        """Take note of a task whose rows were counted, before its numbers are dropped."""

    @abstractmethod
    def conclude(self, evidence: Evidence) -> tuple[Result, Discrepancy | None]:
        """Return the result, and the discrepancy to investigate if that makes it a failure."""

    @abstractmethod
    def diagnose(self, found: Discrepancy) -> Diagnosis:
        """Search for the cause, with this source's ordinary and fresh cases as evidence."""

    @abstractmethod
    def shrink(self, found: Discrepancy, diagnosis: Diagnosis) -> tuple[Discrepancy, str | None]:
        """Call `shrink_case` with the attempts that this source can afford."""

    @abstractmethod
    def complete(
        self,
        result: Result,
        failure: Failure,
        found: Discrepancy,
        small: Discrepancy,
        cause: Cause | None,
    ) -> Result:
        """Return the result with its failure, and with what a report may show of the case."""


def run_checks(source: CaseSource) -> Result:
    """Judge the source's cases, and investigate the worst failure among them."""
    evidence, strikes = Evidence(), 0
    for task in source.tasks(evidence):
        trial, positions, comparisons = task.trial, task.positions, {}
        for check in task.checks:
            try:
                judged = judge(check, trial, deep=source.is_deep, one_run=positions is not None)
            except Unsupported as refusal:
                evidence.refusals[str(refusal)] += 1
            except NotApplicable as excuse:
                evidence.excuses[str(excuse)] += 1
            else:
                if positions is not None and judged.comparison and check.name in ASPECTS:
                    counted = evidence.add_rows(check, trial, judged.comparison, positions)
                    comparisons[check.name] = counted
                else:
                    evidence.add(check, trial, judged)
                    if judged.fault and positions is None:
                        break
        if positions is not None:
            evidence.rows += len(positions)
            source.observe(task, comparisons)
        elif evidence.worst:
            break
        strikes += max((_STRIKES_FOR.get(fault.kind, 0) for fault in trial.fatalities), default=0)
        if strikes >= _STRIKES:
            break
    result, found = source.conclude(evidence)
    return investigate(source, result, found) if found else result


def investigate(source: CaseSource, result: Result, found: Discrepancy) -> Result:
    """Fail the result, with the cause of the discrepancy and the smallest case that shows it."""
    diagnosis = source.diagnose(found)
    small, boundary = found, None
    with keeping_the_verdict("shrink a failing case"):
        small, boundary = source.shrink(found, diagnosis)
        if boundary and not diagnosis.cause:
            diagnosis = diagnose_boundary(
                found.check, small.trial, boundary, is_editable=source.is_editable
            )
    failure = failure_from(small, diagnosis, boundary)
    failed = replace(result, status="failed", check=found.check.name)
    return source.complete(failed, failure, found, small, diagnosis.cause)


def failure_from(found: Discrepancy, diagnosis: Diagnosis, boundary: str | None = None) -> Failure:
    """The failure with its cause and its remedy, but not yet with its case."""
    cause = diagnosis.cause
    return Failure(
        fault=found.fault,
        case=None,
        seed=found.trial.seed,
        truth=None,
        bound=None,
        group=diagnosis.group,
        cause=cause.sentence if cause else None,
        cause_key=cause.key if cause else None,
        remedy=remedy_for(found.fault, diagnosis, boundary),
        boundary=boundary,
        unexplained=diagnosis.unexplained,
        needs=diagnosis.needs,
    )


def shrink_case(
    found: Discrepancy, diagnosis: Diagnosis, attempts: int, *, deep: bool = False
) -> tuple[Discrepancy, str | None, int]:
    """Find the smallest case that fails in the same way and for the same cause.

    Returns:
        Its discrepancy, the size at which the fault begins if there is one, and the attempts left.
    """
    check, trial = found.check, found.trial

    def test(case: Case) -> Fault | bool:
        verdict = screen(check, trial.with_case(case), deep=deep)
        is_other = isinstance(verdict, Fault) and not diagnosis.holds_for(trial.with_case(case))
        return False if is_other else verdict

    shrinker = Shrinker(trial.case, found.fault, test, attempts)
    shrinker.shrink()
    left, small = shrinker.attempts, trial.with_case(shrinker.case)
    is_new = shrinker.case is not trial.case
    if not (fault := confirmed(check, small, shrinker.fault, deep=deep) if is_new else found.fault):
        return found, None, left
    boundary = None if diagnosis.is_general else shrinker.boundary()
    return Discrepancy(check, small, fault), boundary, left
