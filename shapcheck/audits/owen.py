"""An audit can judge Owen values, and indices other than Shapley values.

It uses the clustering of a shap explainer or Explanation, or else `hierarchy`. Where that is
affordable, the report says how far the Owen values are from Shapley values. A `CoalitionExplainer`
needs a binary or a flat tree.

`PartitionExplainer` stops after 500 evaluations by default. If that changes its values, the verdict
is COULD NOT JUDGE, with the error and the `max_evals` that removes it. The audit fails if the worst
rows are still wrong at that budget. Bare arrays cannot show an early stop, so they fail with a
hint. A negative distance in the clustering is an early stop too, since shap keeps that cluster
whole.

A declared explainer brings its own index. For a function of the rows or for stored values, pass
`index` and `order`. Stored terms of order 2 or more must be an `Attribution` in the order of X.

Implementation:

shap's PartitionExplainer descends its hierarchy until `max_evals` is spent, and then spreads what
is left of each cluster evenly over its players. That is a documented approximation and no bug, but
its result is not the Owen values.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from shapcheck.adapters.interface import BuiltExplainer, EarlyStop
from shapcheck.adapters.shap_objects import (
    LARGEST_BUDGET,
    OPEN_CLUSTERS,
    USUAL_BUDGET,
    has_closed_clusters,
)
from shapcheck.audits.case import spread
from shapcheck.audits.causes import LARGEST_ESTIMATE
from shapcheck.audits.objects import describe_shift
from shapcheck.audits.options import AuditOptions
from shapcheck.causes import Cause, conventions
from shapcheck.checks import CHECKS, Fault, Trial
from shapcheck.contract.errors import OracleError, UsageError
from shapcheck.contract.words import counted, large_count, percent
from shapcheck.engine.judging import Evidence, any_by_row, largest_by_row, verdict_of
from shapcheck.games import Work
from shapcheck.games.hierarchies import coalition_count
from shapcheck.runners.host import Host
from shapcheck.truth import Truth, cost_of

# The worst rows that are explained again in full, and the most evaluations for that.
_WORST_ROWS, _MOST_EVALUATIONS = 3, 2**15
# The rows, the predictions and the time for measuring the distance from Shapley values.
_ROWS, _PREDICTIONS, _WORK = 30, 2**21, Work(seconds=10.0)


def stopped_early(stop: EarlyStop, error: float, share: float, *, is_tried: bool) -> Cause:
    """The convention of values whose descent of the hierarchy was cut short.

    Args:
        error: The largest error. `share` is the largest as a share of its row's largest value.
        is_tried: Whether a test showed that the early stop is the only reason for the errors.
    """
    steps = [f"For exact Owen values, pass {stop.fix} to the explainer."]
    if stop.needed > LARGEST_BUDGET:
        steps = [
            'Use a more balanced hierarchy, such as linkage(X.T, "ward"), or estimate the Owen '
            "values of this one with shap.PermutationExplainer."
        ]
    if share <= LARGEST_ESTIMATE:
        steps.append(
            "To accept the values as estimates, pass a tolerance to the audit, such as "
            "tolerance=0.05."
        )
    if not is_tried:
        steps.append("The audit could not try a full run, so a bug is not ruled out.")
    count = large_count(stop.needed)
    cause = replace(conventions.STOPPED_EARLY, remedy=" ".join(steps))
    return cause.filled(setting=stop.setting, needed=count, error=error, share=percent(share))


def early_stop(options: AuditOptions, evidence: Evidence) -> Cause | None:
    """The cause, if an early stop of an object or of stored values explains the wrong values."""
    found = evidence.failures.get("values") or evidence.suspect or evidence.most_doubtful
    # An early stop keeps the base and the sum, and gives an unused feature a share of its cluster.
    if found is None or found.check.name != "values" or {*evidence.failures} - {"values", "unused"}:
        return None
    trial, in_full = found.trial, options.in_full
    stop = options.explainer.early_stop if in_full else _stored_stop(options, trial, evidence)
    if stop is None:
        return None
    errors, shares = largest_by_row(trial, found.compared.error)
    count = min(_WORST_ROWS, _MOST_EVALUATIONS // stop.needed) if in_full else 0
    if in_full and count:
        rows = np.argsort(-errors, kind="stable")[:count]
        case, runner = trial.case.with_rows(rows.tolist()), Host(in_full, trial.case.build())
        again = Trial(in_full, case, runner, trial.seed, stated=trial.stated)
        if isinstance(verdict_of(CHECKS["values"], again.with_truth(trial.truth[rows])), Fault):
            return None
    return stopped_early(stop, float(errors.max()), float(shares.max()), is_tried=count > 0)


def _stored_stop(options: AuditOptions, trial: Trial, evidence: Evidence) -> EarlyStop | None:
    """The early stop, if a stored Explanation has credit left on a cluster in every wrong row."""
    credit = np.asarray(getattr(options.values, "hierarchical_values", None))
    if credit.ndim < 2 or not (hierarchy := trial.case.game.hierarchy):
        return None
    on_clusters = credit[[*evidence.wrong_rows, *evidence.suspect_rows], len(hierarchy) + 1 :]
    if not on_clusters.size or not any_by_row(on_clusters != 0).all():
        return None
    needed = coalition_count(hierarchy)
    fix = f"max_evals={needed} and no fixed_context"
    clustering = getattr(options.values, "clustering", None)
    if clustering is not None and has_closed_clusters(clustering):
        fix += f", with {OPEN_CLUSTERS},"
    return EarlyStop("the settings of these values", needed, fix, None)


def budget_note(options: AuditOptions, truth: Truth) -> str:
    """For wrong values of unknown origin, say if PartitionExplainer's default would stop early."""
    needed = coalition_count(truth.problem.game.hierarchy or ())
    if isinstance(options.explainer, BuiltExplainer) or needed <= USUAL_BUDGET:
        return ""
    enough = f"max_evals={needed}" if needed <= LARGEST_BUDGET else "over a million evaluations"
    return (
        "If these values come from shap's PartitionExplainer, it may have stopped early, which is "
        f"no bug: its default is max_evals={USUAL_BUDGET}, and this hierarchy needs {enough}."
    )


def distance_note(truth: Truth, predictions: float = _PREDICTIONS) -> str:
    """Say how far exact Owen values are from Shapley values, if that takes few predictions."""
    if not truth.problem.game.hierarchy or truth.margin is not None:
        return ""
    few = truth[spread(len(truth), _ROWS)]
    plain = few.problem.with_hierarchy(None)
    with suppress(UsageError, OracleError):
        if count := int((np.cumsum(cost_of(plain).predictions) <= predictions).sum()):
            shapley, few = Truth.of(plain.with_rows(slice(count)), _WORK), few[:count]
            if (few.gathered(np.abs(shapley.values - few.values)) <= few.bound("float64")).all():
                return f"On {counted(count, 'row')}, the Owen values were also the Shapley values."
            shift = describe_shift(few, shapley.values)
            return f"Owen values depend on the hierarchy. If you switch to Shapley values, {shift}"
    return (
        "Owen values depend on the hierarchy, and need not be Shapley values. Those would take too "
        "many predictions to compare."
    )
