"""Judges one check on one trial, and adds up the evidence from many.

`judge` is the only place where a check is applied, for the suite and for an audit. `Evidence`
counts its verdicts by case and, for an audit, by row. It keeps only each check's worst
discrepancy, so its memory does not grow with the size of the explainer's answers.
"""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import get_args

import numpy as np

from shapcheck.checks import CHECKS, Check, Comparison, Fault, NotApplicable, Trial
from shapcheck.checks.sampling import on_average, sampled_budget, stages_for
from shapcheck.checks.tolerance import Judgement
from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.errors import OracleError, Unsupported
from shapcheck.contract.faults import Faulted, Mismatch
from shapcheck.engine.results import Aspect, Tally

_LOG = logging.getLogger("shapcheck")

# The checks that compare each row with the truth, and the line of a report that counts them.
ASPECTS: Mapping[str, Aspect] = {
    "values": "values",
    "base": "base",
    "efficiency": "sum",
    "off-diagonals": "interactions",
    "main-effects": "interactions",
    "reasons": "reasons",
    "prediction": "prediction",
    "unmasked": "unmasked",
    "masking": "masking",
    "groups": "groups",
}


def judge(check: Check, trial: Trial, *, deep: bool = False, one_run: bool = False) -> Judgement:
    """Apply a check to a trial. A sampler is judged by its mean over many seeds.

    Args:
        deep: Judge a sampler at the large budgets.
        one_run: Judge a sampler's one run as it is, in order to measure its noise.

    Raises:
        NotApplicable, Unsupported, OracleError: if there is no verdict.
    """
    if check.name in trial.index.waived:
        raise NotApplicable(f"this property does not hold for {trial.declared.title}")
    if reason := trial.case.waiver(check.name):
        raise NotApplicable(reason)
    try:
        if trial.explainer.sampling and check.samplers == "on average" and not one_run:
            stages = stages_for(trial, deep=deep)
            judged = on_average(check.judge, trial, stages)
            # A pass says nothing of a sampler's bias where it could have enumerated.
            is_sampled = stages[-1][1] <= sampled_budget(trial)
            return judged if is_sampled else replace(judged, resolution=None)
        verdict = check.judge(trial)
    except Faulted as failed:
        return Judgement(failed.fault)
    if isinstance(verdict, Comparison):
        return Judgement(verdict.fault(), comparison=verdict)
    return Judgement(verdict)


def verdict_of(check: Check, trial: Trial, *, deep: bool = False) -> Fault | bool:
    """Return the fault, or True for a pass, or False if there is no verdict."""
    try:
        judged = judge(check, trial, deep=deep)
    except (NotApplicable, Unsupported, OracleError):
        return False
    return judged.fault or not judged.is_doubtful


def screen(check: Check, trial: Trial, *, deep: bool = False) -> Fault | bool:
    """Like `verdict_of`, for the many candidates of a search. Pass its result to `confirmed`."""
    return verdict_of(check, replace(trial, is_screening=True), deep=deep)


def confirmed(check: Check, trial: Trial, fault: Fault, *, deep: bool = False) -> Fault | None:
    """Return the fault that `screen` found, as the full judgement gives it, if it stands."""
    if not fault.budget:
        return fault
    verdict = verdict_of(check, trial, deep=deep)
    return verdict if isinstance(verdict, Fault) and verdict.key == fault.key else None


def is_statistical(check: Check, trial: Trial) -> bool:
    """Whether the verdict takes many runs of a sampler."""
    return trial.explainer.sampling and check.samplers != "each run"


def has_wrong_output(trial: Trial) -> bool:
    """Whether the values, the base or the interactions differ from the truth."""
    checks = (CHECKS[name] for name in ("values", "base", "off-diagonals"))
    return any(isinstance(verdict_of(check, trial), Fault) for check in checks)


@contextmanager
def keeping_the_verdict(step: str) -> Iterator[None]:
    """Guard a step that only adds detail to a failure, such as its cause or a smaller case.

    An error in the step is logged, and the failure is reported without that detail. A warning
    would not do, since `-W error` would raise it.
    """
    try:
        yield
    except Exception:
        message = "shapcheck could not %s. The verdict stands. Please report this error."
        _LOG.warning(message, step, exc_info=True)


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """A check that did not pass on a trial. An investigation turns it into a `Failure`."""

    check: Check
    trial: Trial
    fault: Fault
    comparison: Comparison | None = None

    @classmethod
    def largest(
        cls, check: Check, trial: Trial, compared: Comparison, among: Bools
    ) -> "Discrepancy":
        """The discrepancy at the largest error among the marked entries of a comparison."""
        errors = np.where(among, compared.error, 0)
        where = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
        axes, bound = (*compared.axes, "output")[: len(where)], float(compared.bound[where])
        mismatch = Mismatch(compared.expected, compared.actual, axes, where, bound)
        return cls(check, trial, Fault("wrong", compared.message, mismatch=mismatch), compared)

    @property
    def aspect(self) -> Aspect | None:
        return ASPECTS.get(self.check.name)

    @property
    def where(self) -> tuple[int, ...]:
        """The index of the wrong number, starting with its row. Empty if there is no number."""
        return self.fault.mismatch.where if self.fault.mismatch else ()

    @cached_property
    def compared(self) -> Comparison:
        """The numbers. If the fault came without a comparison, only its own entry is wrong."""
        if self.comparison is not None:
            return self.comparison
        found = self.fault.mismatch
        assert found is not None
        bound = np.full(found.expected.shape, np.inf)
        bound[found.where] = found.bound
        axes = tuple(axis for axis in found.axes if axis != "output")
        return Comparison(self.fault.message, found.expected, found.actual, bound, axes)

    @property
    def severity(self) -> tuple[bool, int, float]:
        """A sort key. No answer is worst, and wrong values are worse than any wrong sum."""
        aspects = (*get_args(Aspect), None)
        error = float(self.compared.error[self.where]) if self.where else 0.0
        return self.fault.kind not in ("wrong", "changed"), -aspects.index(self.aspect), error


@dataclass(eq=False)
class Evidence:
    """What the checks have found so far on one source of cases.

    Attributes:
        resolutions: For each verdict that passed, the bias that a sampler's would have shown.
        refusals: How often the explainer refused a case, by its reason.
        excuses: How often a check did not apply, by its reason.
        doubtful: How many verdicts were neither a pass nor a failure.
        applied: The names of the checks that gave a verdict on a case as a whole.
        failures: For each check that failed, its most severe discrepancy.
        most_doubtful: The largest error in a row that rounding could explain.
        suspect: The largest error outside a sampled truth's margin, which alone is no proof.
        rows: How many rows were judged, where rows are counted.
    """

    resolutions: list[float | None] = field(default_factory=list)
    refusals: Counter[str] = field(default_factory=Counter)
    excuses: Counter[str] = field(default_factory=Counter)
    doubtful: int = 0
    applied: set[str] = field(default_factory=set)
    failures: dict[str, Discrepancy] = field(default_factory=dict)
    most_doubtful: Discrepancy | None = None
    suspect: Discrepancy | None = None
    rows: int = 0
    _suspect_rows: list[Ints] = field(default_factory=list)
    _counts: dict[Aspect, "_RowCount"] = field(default_factory=dict)

    def add(self, check: Check, trial: Trial, judged: Judgement) -> None:
        """Count the verdict on a case as a whole."""
        self.applied.add(check.name)
        if judged.fault:
            self._add_failure(Discrepancy(check, trial, judged.fault, judged.comparison))
        elif judged.is_doubtful:
            self.doubtful += 1
        else:
            self.resolutions.append(judged.resolution)

    def add_rows(
        self, check: Check, trial: Trial, compared: Comparison, positions: Ints
    ) -> Comparison:
        """Count each row of a comparison, and return the comparison as it was counted."""
        if check.name in ("values", "reasons") and not trial.explainer.sampling:
            compared = self._held_to_proof(check, trial, compared, positions)
        wrong, doubtful = compared.wrong, compared.doubtful
        level = 2 if wrong.any() else int(doubtful.any())
        marked = (np.isfinite(compared.bound), doubtful, wrong)[level]
        found = Discrepancy.largest(check, trial, compared, marked)
        if level == 2:
            self._add_failure(found)
        elif level == 1:
            self.most_doubtful = _worse(self.most_doubtful, found)

        count = self._counts.setdefault(ASPECTS[check.name], _RowCount())
        count.wrong.append(positions[any_by_row(wrong)])
        count.doubtful.append(positions[any_by_row(doubtful)])
        errors = np.where(marked, compared.error, 0)
        assert compared.passing is not None
        count.error = max(count.error, (level, errors[found.where], compared.passing[found.where]))
        count.share = max(count.share, (level, largest_by_row(trial, errors)[1].max()))
        return compared

    @property
    def worst(self) -> Discrepancy | None:
        return max(self.failures.values(), key=lambda each: each.severity, default=None)

    @property
    def wrong_rows(self) -> tuple[int, ...]:
        parts = [part for count in self._counts.values() for part in count.wrong]
        return tuple(_union(parts).tolist())

    @property
    def suspect_rows(self) -> tuple[int, ...]:
        return tuple(_union(self._suspect_rows).tolist())

    @property
    def tallies(self) -> tuple[Tally, ...]:
        return tuple(count.tally(aspect) for aspect, count in self._counts.items())

    def _add_failure(self, found: Discrepancy) -> None:
        self.failures[found.check.name] = _worse(self.failures.get(found.check.name), found)

    def _held_to_proof(
        self, check: Check, trial: Trial, compared: Comparison, positions: Ints
    ) -> Comparison:
        """Widen the bound of a sampled truth to its proven one, and note the rows in between."""
        truth = trial.truth
        if truth.margin is None or truth.proof is None or not compared.wrong.any():
            return compared
        found = Discrepancy.largest(check, trial, compared, compared.wrong)
        self.suspect = _worse(self.suspect, found)
        self._suspect_rows.append(positions[any_by_row(compared.wrong)])
        further = truth.proof - np.where(np.isfinite(truth.margin), truth.margin, 0)
        # The order of two reasons rests on two sampled values.
        further = further + truth.proof if check.name == "reasons" else further
        return replace(compared, bound=compared.bound + truth.spread(further, compared.bound))


@dataclass(eq=False)
class _RowCount:
    """A `Tally` in the making.

    `error` and `share` start with a level: 2 for wrong entries, 1 for doubtful ones and 0 for the
    rest. Their maximum is thus the figure of the worst kind of entry that was seen.
    """

    wrong: list[Ints] = field(default_factory=list)
    doubtful: list[Ints] = field(default_factory=list)
    error: tuple[int, float, float] = (-1, 0.0, 0.0)
    share: tuple[int, float] = (-1, 0.0)

    def tally(self, aspect: Aspect) -> Tally:
        wrong, (_, error, bound) = _union(self.wrong), self.error
        doubtful = np.setdiff1d(_union(self.doubtful), wrong)
        return Tally(aspect, len(wrong), len(doubtful), *map(float, (error, self.share[1], bound)))


def any_by_row(entries: Bools) -> Bools:
    return np.asarray(entries.any(axis=tuple(range(1, entries.ndim))))


def largest_by_row(trial: Trial, errors: Floats) -> tuple[Floats, Floats]:
    """Each row's largest error, and that error as a share of the row's largest true value."""
    errors, largest = trial.truth.gathered(errors), trial.truth.largest
    with np.errstate(all="ignore"):
        shares = np.where(largest > 0, errors / largest, 0)
    first, second = (each.reshape(len(errors), -1).max(axis=1) for each in (errors, shares))
    return first, second


def _worse(old: Discrepancy | None, new: Discrepancy) -> Discrepancy:
    return new if old is None or new.severity > old.severity else old


def _union(parts: list[Ints]) -> Ints:
    return np.unique(np.concatenate([np.arange(0), *parts]))
