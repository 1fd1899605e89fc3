"""Judges one set of rows, the user's or generated ones, and investigates what goes wrong."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapcheck.audits import advice
from shapcheck.audits.case import UserCase
from shapcheck.audits.columns import Column, columns_of
from shapcheck.audits.conventions import other_convention
from shapcheck.audits.encoded import summed_columns
from shapcheck.audits.examples import UnusualCells, example_of
from shapcheck.audits.layers import layer_at_fault
from shapcheck.audits.results import Aspect, Outcome
from shapcheck.audits.review.evidence import Evidence
from shapcheck.audits.runners import ExplainerRunner, work
from shapcheck.audits.stored.runner import StoredRunner
from shapcheck.audits.tallies import Miss, Tallies
from shapcheck.checks import CHECKS, Check, Fault, Trial
from shapcheck.checks.tolerance import Tolerance
from shapcheck.checks.trial import FIRST_BUDGET, Reply
from shapcheck.contract.arrays import Ints
from shapcheck.contract.errors import UsageError
from shapcheck.contract.words import counted
from shapcheck.diagnosis import Cause, Observation, noise, rescaling
from shapcheck.engine.causes import Causes, Setting
from shapcheck.engine.judging import verdict_of
from shapcheck.engine.shrink import Shrinker
from shapcheck.models import Truth
from shapcheck.models.cost import cost_of

USER_ROWS = Setting("your rows", hazard="your rows")
_SAMPLE = 500
# The most calls that shrink one failure, and the fewest that are of use.
_ATTEMPTS, _LEAST_ATTEMPTS = 60, 12
# All failures share a budget of calls × leaves. One on the user's own rows gets a larger one.
_BUDGET, _OWN_BUDGET = 150_000, 2_000_000
# Every guess solves the game again, so a large model gets few searches through all of them.
_WORK_SEARCHED = 500_000
# With more hybrid rows than this for one row, no further case is solved for a failure.
_PREDICTIONS = 2**15


@dataclass(eq=False)
class Auditor:
    """What the parts of one audit share.

    Attributes:
        case: The user's model and the user's rows that have a truth.
        truth: That of those rows.
        advance: Is told each share of the work that ends.
        evidence: Is shown the values of the user's rows.
        budget: That of a sampler's calls.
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
    budget: int = FIRST_BUDGET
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
        is_bare = model.origin is not None and model.origin.encoding is None
        if model.trees is None or not is_bare or self.case.game.groups is not None:
            return None
        return columns_of(model, self.sample.X)

    def trial(self, case: UserCase) -> Trial:
        runner = self.runner
        return Trial(runner.explainer, case, runner, self.seed, self.budget, stated=self.tolerance)

    def part_of(self, whole: Trial, rows: Ints) -> Trial:
        """A trial of some rows of one that has an answer. It needs no call and no solution."""
        assert isinstance(whole.case, UserCase)
        case = whole.case.with_other_rows(whole.case.with_rows(rows).X)
        trial = whole.instead(case).knowing(whole.truth[rows])
        trial.remember(Reply(whole.answer().indexed(rows)))
        return trial

    def outcome(
        self, setting: Setting, trials: Iterable[Trial], aspects: Sequence[Aspect]
    ) -> Outcome:
        """The verdict on these trials' rows."""
        found, tallies = self.tallied(setting, trials, aspects)
        return self.concluded(found, setting, tallies)

    def tallied(
        self, setting: Setting, trials: Iterable[Trial], aspects: Sequence[Aspect]
    ) -> tuple[Outcome, Tallies]:
        """The figures, not yet judged. It fails, and stops, at a call that gives no answer."""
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
            distance=tallies.distance(),
        )
        return self.investigated(found, setting, *failure, None) if failure else found, tallies

    def concluded(self, found: Outcome, setting: Setting, tallies: Tallies) -> Outcome:
        if found.status == "failed":
            return found
        if miss := tallies.worst:
            # Another convention would show on the user's rows or on ordinary ones, not at a hazard.
            convention = not _is_hazard(setting) and (other_convention(miss) or summed_columns(miss))
            if convention:
                return replace(found, status="unjudged", reason=convention)
            return self.investigated(found, setting, miss.check, miss.trial, miss.fault, miss)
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

    def investigated(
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
        cause = self._cause(check, trial, fault, setting) or layer_at_fault(check, trial)
        small: UserCase | None = None
        cells = None
        attempts = self._attempts(setting)
        if attempts:
            small, cells = self._shrunk(check, trial, trial.case, fault, attempts)
        if cells and not cause:
            # One cell can show one of several causes alone.
            alone = Setting(f"one cell of {setting.name}", setting.hazard)
            cause = self._cause(check, trial.instead(cells.case), fault, alone)
        if miss and miss.aspect == "values" and not trial.explainer.sampling:
            cause = _with_all_rows(cause, miss)
        is_generated, key = setting is not USER_ROWS, cause.key if cause else None
        # A cause is worth one more call on a tree model, to try out its remedy.
        may_call = bool(attempts or (cause and _is_hazard(setting)))
        remedy = advice.for_failure(
            check, trial, miss, found, key, is_generated=is_generated, may_call=may_call
        )
        return replace(
            found,
            status="failed",
            fault=replace(fault, mismatch=None),
            cause=cause.text if cause else None,
            example=example_of(
                trial.case, miss, small, cells, self.names, is_generated=is_generated
            ),
            remedy=remedy,
        )

    def _cause(self, check: Check, trial: Trial, fault: Fault, setting: Setting) -> Cause | None:
        is_brief = _is_hazard(setting) and not self._attempts(setting)
        causes = self._hazard_causes if is_brief else self._causes
        found = causes.suspicion(check, trial, fault, setting)
        return Cause(found.group, found.cause) if found.cause else None

    def _attempts(self, setting: Setting) -> int:
        """How many further cases are worth their calls and their truths."""
        if not isinstance(self.runner, ExplainerRunner) or self.runner.explainer.sampling:
            return 0
        is_enumerated = self.truth.seen is not None
        if is_enumerated and cost_of(self.truth[:_SAMPLE].problem).predictions.max() > _PREDICTIONS:
            return 0
        leaves = max(1, self.truth.problem.model.term_counts[1])
        if setting is USER_ROWS:
            return min(_ATTEMPTS, max(_LEAST_ATTEMPTS, _OWN_BUDGET // leaves))
        left = _BUDGET // leaves - self._attempts_made
        return min(_ATTEMPTS, left) if left >= _LEAST_ATTEMPTS else 0

    def _shrunk(
        self, check: Check, trial: Trial, case: UserCase, fault: Fault, attempts: int
    ) -> tuple[UserCase, UnusualCells | None]:
        """The fewest rows that fail, and then the fewest of their cells that must be unusual."""

        def test(smaller: UserCase) -> Fault | bool:
            return not self.runner.has_hung and verdict_of(check, trial.instead(smaller))

        def test_cells(cells: UnusualCells) -> Fault | bool:
            try:
                return test(cells.case)
            except UsageError:
                return False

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

    @cached_property
    def _hazard_causes(self) -> Causes:
        """For when calls are too costly to look at the ordinary rows again, which were right."""
        return Causes([], max(1, _WORK_SEARCHED // work(self.case)))


def _is_hazard(setting: Setting) -> bool:
    return setting is not USER_ROWS and setting.hazard is not None


def _with_all_rows(cause: Cause | None, miss: Miss) -> Cause | None:
    """The cause with what only many rows show: its size, or that it is noise."""
    if cause is not None:
        more = advice.distance_to_probability(miss) if cause.key == rescaling.RESCALED else ""
        return replace(cause, text=f"{cause.text} {more}".strip())
    rows, compared = spread(len(miss.trial.truth), _SAMPLE), miss.compared
    arrays = (each[rows] for each in (compared.expected, compared.actual, compared.bound))
    seen = Observation.of(miss.trial.truth[rows].problem, "values", *arrays)
    return Cause(noise.NOISE, noise.TEXT) if noise.is_noise(seen) else None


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
