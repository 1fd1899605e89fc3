"""An audit holds a sampler's run on your rows to the noise that the sampler itself shows.

1. Every row is screened with pairs of runs on other seeds. A row is cleared once the errors of its
   values, base and sum are at most twice the difference within a pair. This costs about three runs.
2. Up to 16 rows then run alone: the worst ones, and the worst of those that were not cleared. A row
   fails if its error is more than twice its largest in 32 runs alone, and is so again in 8 repeats
   of the whole call. For a right sampler, that has a chance below 1.3e-8, whatever the shape of its
   noise.
3. Up to 8 of those rows get the suite's test for bias, at budgets from 64 to 1,024, or up to 8,192
   if the noise is large. The scale is the span of the model's outputs on the rows and the
   background.

An error within a few times a row's own noise is not seen. A sampler that ignores its seed shows no
noise, so it may get no verdict. With a `tolerance`, every row is held to that instead of the noise.

Verdict:
    PASSED, as an estimate: Noise explains every row, and no bias is seen. The verdict gives the
        run's typical error, and the size of a bias that would have been seen.
    FAILED: The mean is wrong, a row is not finite or is much worse in the call than alone, or the
        run is further off than `tolerance`.
    COULD NOT JUDGE: A bias of 30% of a typical row's largest value could hide in the noise, the run
        is typically more than 50% off, or a row's error is neither noise nor a proved fault.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from shapcheck.audits.case import UserCase
from shapcheck.audits.sources import case_of
from shapcheck.audits.user_rows import UserRows
from shapcheck.causes import Cause, behaviour
from shapcheck.checks import CHECKS, Comparison, NotApplicable, Trial
from shapcheck.checks.sampling import BRIEF, RARE, SEEDS, on_average, spaced_seeds
from shapcheck.checks.trial import FIRST_BUDGET
from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.faults import Faulted
from shapcheck.contract.words import counted, percent
from shapcheck.engine.diagnosis import Diagnosis
from shapcheck.engine.judging import Discrepancy, Evidence, judge, largest_by_row
from shapcheck.engine.loop import Task
from shapcheck.engine.results import Noise, Result
from shapcheck.truth import Truth
from shapcheck.truth.screen import COARSEST

# How many rows are followed up: those with the largest errors, and those that failed the screen.
_ROWS, _LEFT_ROWS = 3, 5
# An error is noise if it is at most this many times the noise that further runs show.
_NOISE_FACTOR = 2
# The screen's most pairs of runs, and their most rows in all as a multiple of the call's rows.
_PAIRS, _SCREENED = 16, 4
# An error that is no noise must come back in this many runs of the same call.
_REPEATS = 8
# The bias test multiplies the suite's budgets by the first factor. If that leaves a bias of more
# than `_FINE` of a typical row's largest value unseen, it runs again with the second.
_EFFORTS = (4, 32)
_FINE = 0.15
# Outside a steep peak, which `_span` measures, one draw of a pixel's gradient times its change is
# taken to be at most this many times the largest true value.
_PIXEL_SPAN = 32
_TESTED = tuple(CHECKS[name] for name in ("values", "base", "efficiency"))

_MORE = (
    "To judge one run as it is, pass tolerance=. For a run with more samples, also pass your own "
    "call as the explainer, as a function of the rows."
)
_UNLIKE_ALONE = (
    "A row has a much larger error when it is explained with the other rows than in any of "
    f"{SEEDS} runs of that row alone. The same happens with {_REPEATS} other seeds."
)


class SamplerRows(UserRows):
    """The user's rows, for an explainer that estimates."""

    # Set if the tests here have settled the cause, or shown that there is none to search for.
    _diagnosis: Diagnosis | None = None

    @cached_property
    def _run(self) -> "_Run":
        return _Run(self)

    def observe(self, task: Task, comparisons: Mapping[str, Comparison]) -> None:
        super().observe(task, comparisons)
        assert task.positions is not None
        self._run.add(
            task.trial, task.positions, comparisons.get("values") or comparisons["efficiency"]
        )

    def verdict(self, evidence: Evidence) -> tuple[Result, Discrepancy | None]:
        worst = evidence.worst
        if not evidence.rows or (worst and worst.fault.kind not in ("wrong", "changed")):
            return super().verdict(evidence)
        result, found = self._of_the_numbers(self.counted(evidence), evidence)
        if found and found.aspect == "values" and self.screen and not self._is_proven(result):
            reason = self.screen.why_unproven(len(result.wrong_rows))
            result, found = replace(result, status="unjudged", reason=reason, tallies=()), None
        return result, found or evidence.failures.get("inputs-unchanged")

    def diagnose(self, found: Discrepancy) -> Diagnosis:
        return self._diagnosis or super().diagnose(found)

    def smallest_case(self, small: Discrepancy) -> UserCase | None:
        is_of_call = self._diagnosis and self._diagnosis.cause is behaviour.BATCH
        return case_of(small.trial) if is_of_call else None

    def _of_the_numbers(
        self, result: Result, evidence: Evidence
    ) -> tuple[Result, Discrepancy | None]:
        run, plain = self._run, replace(result, wrong_rows=(), tallies=())
        shares = run.shares[run.known] if run.known.size else run.shares
        noise = Noise(self.options.budget, float(np.median(shares)), float(shares.max()))
        is_within = not (result.wrong_rows or evidence.most_doubtful)
        if is_within and not self.tolerance.share and self.truth.margin is None:
            return replace(result, noise=noise), None
        if (broken := np.flatnonzero(np.isinf(run.errors).any(axis=1))).size:
            return self._failed(
                plain,
                broken,
                "The explainer's output is not finite, though the model's predictions are.",
            )
        if not run.known.size:
            # `conclude` says why a reference that covers no row gives no pass.
            return plain, None
        try:
            return self._tested(result, noise, evidence)
        except Faulted as failed:
            return plain, Discrepancy(CHECKS["runs"], run.trial(run.worst), failed.fault)
        except Unsupported as refusal:
            reason = (
                "The explainer refused a further run, on other rows or at a larger budget: "
                f'"{refusal}"'
            )
            return replace(plain, status="unjudged", reason=reason), None

    def _tested(
        self, result: Result, noise: Noise, evidence: Evidence
    ) -> tuple[Result, Discrepancy | None]:
        """Apply the three tests of the module's docstring."""
        run, plain = self._run, replace(result, wrong_rows=(), tallies=())
        # A stated tolerance already holds every row of the run.
        has_tolerance = bool(self.tolerance.share)
        left = np.arange(0) if has_tolerance else run.beyond_noise()
        rows = np.union1d(run.worst, _largest(run.sizes, left, _LEFT_ROWS))
        suspects = np.union1d(rows, _largest(run.shares, run.known, _ROWS))
        suspects = np.union1d(suspects, _largest(run.shares, left, _LEFT_ROWS))
        wrong, doubtful = ([], []) if has_tolerance else run.unlike_alone(suspects)
        if wrong:
            if untested := len(np.setdiff1d(left, suspects)):
                more = (
                    "The error is also larger than the sampler's noise on "
                    f"{counted(untested, 'other row')}"
                )
                plain = replace(plain, reason=f"{plain.reason} {more} too.".strip())
            return self._failed(plain, np.array(wrong), _UNLIKE_ALONE, behaviour.BATCH)

        bias = _bias(self.truth, run.trial(rows).with_seed(self.options.seed + 1, FIRST_BUDGET))
        noise = replace(noise, tested_rows=len(rows))
        typical = float(np.median(self.truth.largest)) or float(self.truth.largest.max())
        if isinstance(bias, Discrepancy):
            error, row = float(bias.compared.error[bias.where]), rows[bias.where[0]]
            noise = replace(noise, bias=error / (typical or error))
            return replace(plain, wrong_rows=(int(run.positions[row]),), noise=noise), bias

        noise = replace(noise, unseen=bias / typical if typical else None)
        if has_tolerance and result.wrong_rows:
            cause = behaviour.NOISE_ABOVE_TOLERANCE
            self._diagnosis = Diagnosis(cause.group, cause)
            return replace(result, noise=noise), evidence.worst
        if has_tolerance:
            result, found = super().verdict(evidence)
            return replace(result, noise=noise), found
        # A larger budget may enumerate, and so hide a bias that the run itself has.
        admitted = bias + np.isin(left, rows) * run.rare_events / 2
        doubtful += left[run.sizes[left] > admitted].tolist()
        if doubt := _doubt(noise, len(set(doubtful))):
            gap = self.screen and self.screen.gap_in(self.truth)
            reason = gap or f"{doubt} {_MORE}"
            return replace(plain, status="unjudged", reason=reason, noise=noise), None
        return replace(plain, noise=noise), None

    def _failed(
        self, result: Result, rows: Ints, message: str, cause: Cause | None = None
    ) -> tuple[Result, Discrepancy]:
        """Fail these rows of the run, with the numbers of the worst of them."""
        self._diagnosis = Diagnosis(cause.group if cause else message, cause)
        call, at = self._run.call_of(int(rows[self._run.sizes[rows].argmax()]))
        name, compared = next(each for each in _compared(call).items() if each[1].wrong[at].any())
        in_row = np.zeros(compared.wrong.shape, dtype=np.bool_)
        in_row[at] = True
        found = Discrepancy.largest(CHECKS[name], call, replace(compared, message=message), in_row)
        wrong_rows = tuple(sorted(self._run.positions[rows].tolist()))
        return replace(result, wrong_rows=wrong_rows), found

    def _is_proven(self, result: Result) -> bool:
        """Whether wrong values are beyond a sampled truth's proven bound, or need no truth."""
        if self._diagnosis and self._diagnosis.cause is not behaviour.NOISE_ABOVE_TOLERANCE:
            return True
        accused = self.truth[np.searchsorted(self.case.positions, result.wrong_rows)]
        assert accused.proof is not None
        assert accused.margin is not None
        return bool((accused.proof <= accused.margin).reshape(len(accused), -1).all(axis=1).any())


def _doubt(noise: Noise, unexplained: int) -> str | None:
    """Why a sampler in which no fault was found still gets no pass."""
    if noise.unseen is None or noise.unseen > COARSEST:
        return "No bias was seen, but a large one could hide in the noise."
    # A row of zeros is 100% off, and must not count as noise.
    if noise.typical > 1 / _NOISE_FACTOR:
        return (
            f"No bias was seen, but one run is typically {percent(noise.typical)} off, and wrong "
            "rows could hide in so much noise."
        )
    if unexplained:
        return (
            f"On {counted(unexplained, 'row')}, the error is larger than the sampler's noise "
            "explains, but further runs proved no fault."
        )
    return None


@dataclass(frozen=True, eq=False)
class _Run:
    """A sampler's one run on the user's rows, and the further runs that measure its noise.

    A row is an index into the rows of all of the run's calls. Errors have a column for each aspect
    that the sampler is held to: its values, its base and its sum.
    """

    source: UserRows
    calls: list[Trial] = field(default_factory=list)
    _parts: list[tuple[Ints, Floats, Floats]] = field(default_factory=list)

    def add(self, call: Trial, positions: Ints, compared: Comparison) -> None:
        """Record one call of the run, with the comparison of its values or else of its sums."""
        self.calls.append(call)
        self._parts.append((positions, *largest_by_row(call, compared.error)))

    @cached_property
    def positions(self) -> Ints:
        return np.concatenate([positions for positions, _, _ in self._parts])

    @cached_property
    def known(self) -> Ints:
        """The rows that have true values. The time for a sampled reference can run out before."""
        with_truth = self.source.case.positions[self.source.truth.known_rows]
        return np.flatnonzero(np.isin(self.positions, with_truth))

    @cached_property
    def errors(self) -> Floats:
        return np.concatenate([_excess(call) for call in self.calls])

    @cached_property
    def sizes(self) -> Floats:
        """Each row's largest error."""
        return np.asarray(self.errors.max(axis=1))

    @cached_property
    def shares(self) -> Floats:
        """Each row's largest error, as a share of its largest true value."""
        return np.concatenate([shares for _, _, shares in self._parts])

    @cached_property
    def worst(self) -> Ints:
        return _largest(np.concatenate([errors for _, errors, _ in self._parts]), self.known, _ROWS)

    @cached_property
    def rare_events(self) -> float:
        """The error from a few events in one run that are too rare to be seen in the others."""
        return RARE * _span(self.source.truth) / self.source.options.budget

    def trial(self, rows: Ints) -> Trial:
        """A new trial of these rows alone."""
        source = self.source
        places = np.searchsorted(source.case.positions, self.positions[rows])
        return source.trial(source.case.with_rows(places)).with_truth(source.truth[places])

    def beyond_noise(self) -> Ints:
        """The rows whose error is larger than the differences between further runs explain.

        Each pair of runs takes only the rows that are left, so that the screen costs about three
        runs. Runs are compared with each other and not with the truth, so a bias is no noise.
        """
        left = np.flatnonzero(self.errors.any(axis=1))
        noise, affordable = np.zeros(self.errors.shape), _SCREENED * len(left) + _PAIRS * SEEDS
        # The further calls are no larger than the run's own.
        most = max(len(call.truth) for call in self.calls)
        seeds = self._seeds("screen", 2 * _PAIRS)
        for pair in zip(seeds[::2], seeds[1::2], strict=True):
            if (affordable := affordable - len(left)) < 0:
                break
            for start in range(0, len(left), most):
                trial = self.trial(rows := left[start : start + most])
                one, other = (_compared(trial.with_seed(seed, trial.budget)) for seed in pair)
                apart = _by_row(np.abs(one[each].actual - other[each].actual) for each in one)
                noise[rows] = np.fmax(noise[rows], apart)
            left = left[(self.errors[left] > _NOISE_FACTOR * noise[left]).any(axis=1)]
        return left

    def unlike_alone(self, rows: Ints) -> tuple[list[int], list[int]]:
        """Of these rows, those that are proved to be worse than alone, and those that only seem so.

        If a row's result does not depend on its call, the runs in the call and those alone are
        exchangeable. That all repeats are worse than all runs alone then has a chance below
        1 / C(40, 8), or 1.3e-8, whatever the shape of the noise.
        """
        alone = {row: self._errors_alone(row) for row in rows.tolist()}
        largest = np.max([errors.max(axis=0) for errors in alone.values()], axis=0)
        is_noisy = any(_excess(self._alone(row, self.source.options.seed)).any() for row in alone)
        wrong, doubtful = [], []
        for row, errors in alone.items():
            limit = _NOISE_FACTOR * errors.max(axis=0)
            if not (beyond := self.errors[row] > limit).any():
                continue
            again = np.array(list(self._repeats(row, limit, beyond)))
            is_fixed = (errors == errors[0]).all() and (again == self.errors[row]).all()
            if is_fixed and is_noisy:
                # It ignores its seed, so only its other rows tell how large its noise is.
                limit = _NOISE_FACTOR * largest
            elif ((again > limit).all(axis=0) & beyond).any():
                wrong.append(row)
                continue
            if (self.errors[row] > _NOISE_FACTOR * limit + self.rare_events).any():
                doubtful.append(row)
        return wrong, doubtful

    def _errors_alone(self, row: int) -> Floats:
        """The row's errors in runs alone, with as many seeds as it takes to explain its error."""
        errors = []
        for seed in self._seeds(f"row {row}", SEEDS):
            compared = _compared(self._alone(row, seed)).values()
            errors.append(np.nan_to_num(_by_row(each.error for each in compared)[0], posinf=0))
            if (self.errors[row] <= _NOISE_FACTOR * np.max(errors, axis=0)).all():
                break
        return np.array(errors)

    def _alone(self, row: int, seed: int) -> Trial:
        return self.trial(np.array([row])).with_seed(seed, self.source.options.budget)

    def _repeats(self, row: int, limit: Floats, beyond: Bools) -> Iterator[Floats]:
        """The row's errors in its own call with other seeds, until they fall within the limit."""
        call, at = self.call_of(row)
        for seed in self._seeds("repeats", _REPEATS):
            yield (errors := _excess(call.with_seed(seed, call.budget))[at])
            if not (beyond := beyond & (errors > limit)).any():
                return

    def call_of(self, row: int) -> tuple[Trial, int]:
        """The call that holds the row, and the row's place in it."""
        for call in self.calls:
            if row < len(call.truth):
                break
            row -= len(call.truth)
        return call, row

    def _seeds(self, purpose: str, count: int) -> list[int]:
        return spaced_seeds(
            f"{self.source.options.seed}/{purpose}", count, self.source.options.budget
        )


def _compared(trial: Trial) -> dict[str, Comparison]:
    """The comparisons of one call with the truth, by the name of their check."""
    found = {}
    # A run that gives no answer must raise Faulted, which `judge` would turn into a verdict.
    trial.reply().attribution()
    for check in _TESTED:
        with suppress(NotApplicable):
            if compared := judge(check, trial, one_run=True).comparison:
                found[check.name] = compared
    return found


def _excess(trial: Trial) -> Floats:
    """For each row and aspect, the largest error beyond rounding and the reference's margin."""
    return _by_row(
        np.where(each.wrong, each.error - np.where(np.isinf(each.bound), 0, each.bound), 0)
        for each in _compared(trial).values()
    )


def _by_row(aspects: Iterable[Floats]) -> Floats:
    return np.column_stack([each.reshape(len(each), -1).max(axis=1) for each in aspects])


def _largest(sizes: Floats, rows: Ints, count: int) -> Ints:
    return rows[np.argsort(-sizes[rows], kind="stable")[:count]]


def _bias(truth: Truth, trial: Trial) -> Discrepancy | float:
    """Return the entry that is wrong on average, or else the bias that would have been seen."""
    unseen = 0.0
    for effort in _EFFORTS:
        stages, unseen = [(seeds, effort * budget) for seeds, budget in BRIEF], 0.0
        for check in _TESTED:
            if check.name in trial.declared.waived:
                continue
            try:
                span = _span(truth, of_one_value=check.name == "values")
                judged = on_average(check.judge, trial, stages, span)
            except NotApplicable:
                continue
            if judged.fault:
                return Discrepancy(check, trial, judged.fault)
            if check.name == "values" or (
                check.name == "efficiency" and trial.declared != trial.index
            ):
                allowed = trial.compare("", trial.truth.values, trial.values, ()).bound.max()
                unseen = max(span * (judged.resolution or 0), float(allowed))
        # Larger budgets do not make a sampled reference finer.
        if unseen <= _FINE * np.median(truth.largest) or trial.truth.margin is not None:
            break
    return unseen


def _span(truth: Truth, *, of_one_value: bool = False) -> float:
    """How large one contribution can be: the span of the outputs, whatever their level is."""
    problem = truth.problem.with_rows(slice(1)).encoded
    outputs = [truth.prediction, truth.base]
    for background in problem.game.backgrounds:
        others = problem.game.total(problem.model.evaluate(background))
        outputs.append(others[np.isfinite(others)])
    span = np.ptp(np.concatenate([np.ravel(each) for each in outputs]))
    span = max(span, np.abs(truth.values).sum(axis=1).max())
    if (accuracy := truth.accuracy) is None:
        return float(span)
    if of_one_value and truth.problem.model.schema.view:
        # One pixel's gradient does not carry the change of a whole image.
        span = min(span, _PIXEL_SPAN * truth.largest.max())
    # A draw is a slope, which on a steep network far exceeds any change of the output. A rare peak
    # rises and falls, so its height is half of the variation. That of the sum is stored halved.
    assert accuracy.of_sum is not None
    peak = accuracy.variation / 2 if of_one_value else accuracy.of_sum.variation
    return float(max(span, peak.max()))
