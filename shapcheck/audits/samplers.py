"""The verdict on an explainer that estimates: how noisy one run is, and whether it is biased."""

from dataclasses import replace

import numpy as np

from shapcheck.audits.auditor import Auditor
from shapcheck.audits.reference import COARSEST
from shapcheck.audits.results import Aspect, Noise, Outcome
from shapcheck.audits.row_sets import USER_ROWS
from shapcheck.audits.tallies import ASPECTS, Miss, Tallies
from shapcheck.checks import CHECKS, Comparison, Fault, NotApplicable, Trial
from shapcheck.checks.statistics import BRIEF, on_average
from shapcheck.checks.trial import FIRST_BUDGET
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.faults import Faulted

# The budget of a declared sampler's one run.
BUDGET = 64
# The rows with the largest errors are tested for a bias.
_ROWS = 3
# The stages of the suite, with budgets this many times as large. The second is for much noise.
_EFFORTS = (4, 32)
_FINE = 0.15
_TESTED: tuple[Aspect, ...] = ("values", "base", "sum")
_MORE = "Give the sampler a larger budget, or take the values from shapcheck.exact."


def concluded(auditor: Auditor, found: Outcome, tallies: Tallies) -> Outcome:
    """`found` and `tallies` are those of one run on the user's rows."""
    positions, errors, shares = tallies.errors_by_row()
    noise = Noise(auditor.budget, float(np.median(shares)), float(shares.max()))
    is_within = tallies.worst is None and tallies.most_doubtful is None
    if is_within and not auditor.tolerance.share and auditor.truth.margin is None:
        return replace(found, noise=noise)
    rows = np.searchsorted(auditor.case.positions, positions[np.argsort(-errors)[:_ROWS]])
    trial = auditor.trial(auditor.case.with_rows(rows)).knowing(auditor.truth[rows])
    noise = replace(noise, tested_rows=len(rows))
    plain = replace(found, wrong_rows=(), tallies=())
    try:
        bias = _bias(auditor, trial.at(trial.seed + 1, FIRST_BUDGET))
    except Faulted as failed:
        return auditor.failures.investigated(
            plain, USER_ROWS, CHECKS["runs"], trial, failed.fault, None
        )
    except Unsupported as refusal:
        return replace(plain, status="unjudged", reason=f'It refused a larger budget: "{refusal}"')
    typical = float(np.median(auditor.truth.largest)) or float(auditor.truth.largest.max())
    if isinstance(bias, Miss):
        error = float(bias.compared.error[bias.where])
        plain = replace(
            plain,
            wrong_rows=(int(auditor.case.positions[rows[bias.where[0]]]),),
            noise=replace(noise, bias=error / (typical or error)),
        )
        return auditor.failures.investigated(
            plain, USER_ROWS, bias.check, bias.trial, bias.fault, bias
        )
    noise = replace(noise, unseen=bias / typical if typical else None)
    if auditor.tolerance.share:
        return _by_tolerance(auditor, replace(found, noise=noise), tallies)
    if noise.unseen is None or noise.unseen > COARSEST:
        reason = (
            "No bias was seen, but a large one could hide in the noise. To judge one run as it "
            f"is, pass a tolerance. {_MORE}"
        )
        return replace(plain, status="unjudged", reason=reason, noise=noise)
    return replace(plain, noise=noise)


def _by_tolerance(auditor: Auditor, found: Outcome, tallies: Tallies) -> Outcome:
    """The one run must be as near as the user asked."""
    if (miss := tallies.worst) is None:
        return auditor.concluded(found, USER_ROWS, tallies)
    cause = "Sampling noise: one run is further off than the tolerance, and no bias was seen."
    fault = replace(miss.fault, mismatch=None)
    return replace(found, status="failed", fault=fault, cause=cause, remedy=_MORE)


def _bias(auditor: Auditor, trial: Trial) -> Miss | float:
    """The entry that is wrong on average, or else the size of a bias that would have been seen."""
    span, unseen = _span(auditor), 0.0
    for effort in _EFFORTS:
        stages, unseen = [(seeds, effort * budget) for seeds, budget in BRIEF], 0.0
        for aspect in _TESTED:
            check = CHECKS[ASPECTS[aspect][0]]
            if check.name in trial.declared.waived:
                continue
            try:
                judged = on_average(check.judge, trial, stages, span)
            except NotApplicable:
                continue
            if judged.fault:
                return _miss(trial, aspect, judged.fault)
            if aspect == "values" or (aspect == "sum" and trial.declared != trial.index):
                allowed = trial.compare("", trial.truth.values, trial.values, ()).bound.max()
                unseen = max(span * (judged.resolution or 0), float(allowed))
        # Larger budgets do not make a sampled reference finer.
        if unseen <= _FINE * np.median(auditor.truth.largest) or trial.truth.margin is not None:
            break
    return unseen


def _span(auditor: Auditor) -> float:
    """How large one contribution can be: the span of the outputs, whatever their level is."""
    truth = auditor.truth
    problem = truth.problem.with_rows(slice(1)).encoded
    outputs = [truth.prediction, truth.base]
    if problem.game.background is not None:
        others = problem.game.total(problem.model.evaluate(problem.game.background))
        outputs.append(others[np.isfinite(others)])
    span = np.ptp(np.concatenate([np.ravel(each) for each in outputs]))
    return float(max(span, np.abs(truth.values).sum(axis=1).max()))


def _miss(trial: Trial, aspect: Aspect, fault: Fault) -> Miss:
    """Only the entry that was accused counts as wrong."""
    found = fault.mismatch
    assert found is not None
    bound = np.full(found.expected.shape, np.inf)
    bound[found.where] = found.bound
    axes = tuple(axis for axis in found.axes if axis != "output")
    compared = Comparison(fault.message, found.expected, found.actual, bound, axes)
    return Miss(trial, aspect, CHECKS[ASPECTS[aspect][0]], compared, found.where)
