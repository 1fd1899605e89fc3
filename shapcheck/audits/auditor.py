"""Judges one set of rows, the user's or generated ones, and investigates what goes wrong."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapcheck.audits import advice
from shapcheck.audits.case import UserCase
from shapcheck.audits.columns import Column, columns_of
from shapcheck.audits.examples import UnusualCells, example_of
from shapcheck.audits.results import Aspect, Outcome
from shapcheck.audits.review.evidence import Evidence
from shapcheck.audits.runners import ExplainerRunner, work
from shapcheck.audits.stored.runner import StoredRunner
from shapcheck.audits.tallies import Miss, Tallies
from shapcheck.checks import CHECKS, Check, Fault, Trial
from shapcheck.checks.tolerance import Tolerance
from shapcheck.contract.arrays import Ints
from shapcheck.contract.errors import UsageError
from shapcheck.contract.words import counted
from shapcheck.engine.causes import Causes, Setting
from shapcheck.engine.judging import verdict_of
from shapcheck.engine.shrink import Shrinker
from shapcheck.models import Truth

USER_ROWS = Setting("your rows", hazard="your rows")
_SAMPLE = 500
# The most calls that shrink one failure. All failures share a budget of calls × work.
_ATTEMPTS, _BUDGET, _LEAST_ATTEMPTS = 60, 2_000_000, 12
# Every guess solves the game again, so a large model gets few searches through all of them.
_WORK_SEARCHED = 1_000_000


@dataclass(eq=False)
class Auditor:
    """What the parts of one audit share.

    Attributes:
        case: The user's model and all of the user's rows.
        truth: That of those rows.
        advance: Is told each share of the work that ends.
        evidence: Is shown the values of the user's rows.
        ordinary: Generated rows without a hazard, if there are any.
    """

    case: UserCase
    truth: Truth
    runner: ExplainerRunner | StoredRunner
    tolerance: Tolerance
    names: tuple[str, ...]
    seed: int
    advance: Callable[[float], None]
    evidence: Evidence
    ordinary: UserCase | None = None
    _attempts_made: int = 0

    @cached_property
    def sample(self) -> UserCase:
        """Some of the user's rows, from all parts of X."""
        return self.case.with_rows(spread(len(self.truth), _SAMPLE))

    @cached_property
    def columns(self) -> list[Column] | None:
        """The ordinary values of each column, if the model has splits that define them."""
        model = self.case.model.read()
        return None if model.trees is None else columns_of(model, self.sample.X)

    def trial(self, case: UserCase) -> Trial:
        return Trial(self.runner.explainer, case, self.runner, self.seed, stated=self.tolerance)

    def outcome(
        self, setting: Setting, trials: Iterable[Trial], aspects: Sequence[Aspect]
    ) -> Outcome:
        """The verdict on these trials' rows. It stops at the first call that gives no answer."""
        tallies = Tallies(self.evidence if setting is USER_ROWS else None)
        refusals = Counter[str]()
        failure: tuple[Check, Trial, Fault] | None = None
        for trial in self._answered(trials, refusals):
            if failure := _unusable(trial, aspects):
                break
            assert isinstance(trial.case, UserCase)
            tallies.add(trial, trial.case.positions, aspects)
        reasons = [f"{counted(n, 'row')} got no verdict: {why}" for why, n in refusals.items()]
        found = Outcome(
            setting.name,
            "passed" if tallies.rows else "unjudged",
            " ".join(reasons),
            rows=tallies.rows,
            wrong_rows=tallies.wrong_rows,
            tallies=tallies.by_aspect(),
        )
        if failure:
            return self._investigated(found, setting, *failure, None)
        if miss := tallies.worst:
            if convention := advice.other_convention(miss):
                return replace(found, status="unjudged", reason=convention)
            return self._investigated(found, setting, miss.check, miss.trial, miss.fault, miss)
        if miss := tallies.most_doubtful:
            return replace(found, status="unjudged", reason=advice.for_doubt(miss, found))
        return found

    def _answered(self, trials: Iterable[Trial], refusals: Counter[str]) -> Iterator[Trial]:
        """The trials that the explainer does not refuse. The refused rows are counted."""
        for trial in self.runner.answered(trials):
            refusal = trial.reply().outcome
            if not isinstance(refusal, str):
                yield trial
                continue
            # One missing value can be the reason, and must not cost the verdict on the other rows.
            plain = np.flatnonzero(np.isfinite(trial.truth.problem.encoded.X).all(axis=1))
            refused = len(trial.truth)
            if 0 < len(plain) < refused:
                again = trial.instead(trial.case.with_rows(plain.tolist()))
                if not isinstance(again.reply().outcome, str):
                    refused -= len(plain)
                    yield again
            refusals[f'the explainer refused them: "{refusal}"'] += refused

    def _investigated(
        self,
        found: Outcome,
        setting: Setting,
        check: Check,
        trial: Trial,
        fault: Fault,
        miss: Miss | None,
    ) -> Outcome:
        """With the cause, the smallest failing call, and what to do."""
        assert isinstance(trial.case, UserCase)
        cause = self._causes.suspicion(check, trial, fault, setting).cause
        small: UserCase | None = None
        cells = None
        if isinstance(self.runner, ExplainerRunner):
            small, cells = self._shrunk(check, trial, trial.case, fault)
        if cells and not cause:
            # One cell can show one of several causes alone.
            alone = Setting(f"one cell of {setting.name}", setting.hazard)
            cause = self._causes.suspicion(check, trial.instead(cells.case), fault, alone).cause
        is_generated = setting is not USER_ROWS
        return replace(
            found,
            status="failed",
            fault=replace(fault, mismatch=None),
            cause=cause,
            example=example_of(
                trial.case, miss, small, cells, self.names, is_generated=is_generated
            ),
            remedy=advice.for_failure(check, trial, miss, found, is_generated=is_generated),
        )

    def _shrunk(
        self, check: Check, trial: Trial, case: UserCase, fault: Fault
    ) -> tuple[UserCase, UnusualCells | None]:
        """The fewest rows that fail, and then the fewest of their cells that must be unusual."""

        def test(smaller: UserCase) -> Fault | bool:
            return not self.runner.has_hung and verdict_of(check, trial.instead(smaller))

        def test_cells(cells: UnusualCells) -> Fault | bool:
            try:
                return test(cells.case)
            except UsageError:
                return False

        budget = max(_LEAST_ATTEMPTS, int(_BUDGET / max(1, case.model.read().term_counts[1])))
        attempts = min(_ATTEMPTS, budget - self._attempts_made)
        rows = Shrinker(case, fault, test, attempts)
        rows.shrink()
        left, cells = rows.attempts, None
        if self.columns and len(rows.case.positions) == 1:
            shrinker = Shrinker(UnusualCells.of(rows.case, self.columns), fault, test_cells, left)
            shrinker.shrink()
            # Cells that were never tried are no finding.
            left, cells = shrinker.attempts, shrinker.case if shrinker.is_finished else None
        self._attempts_made += attempts - left
        return rows.case, cells

    @cached_property
    def _causes(self) -> Causes:
        ordinary = [] if self.ordinary is None else [self.trial(self.ordinary)]
        return Causes(ordinary, max(1, _WORK_SEARCHED // work(self.case)))


def spread(count: int, most: int) -> Ints:
    """At most this many of `range(count)`, in order. A stride could fall in step with the data."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def _unusable(trial: Trial, aspects: Sequence[Aspect]) -> tuple[Check, Trial, Fault] | None:
    """The check that fails because a call gave no answer."""
    outcome = trial.reply().outcome
    if isinstance(outcome, Fault):
        return CHECKS["shape" if outcome.kind == "malformed" else "runs"], trial, outcome
    outcome = trial.reply(interactions="interactions" in aspects).outcome
    return (CHECKS["matrix-shape"], trial, outcome) if isinstance(outcome, Fault) else None
