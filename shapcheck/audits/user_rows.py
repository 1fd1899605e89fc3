"""The verdict on the user's own rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shapcheck.audits import reference, samplers
from shapcheck.audits.auditor import Auditor
from shapcheck.audits.claims import claimed_rows
from shapcheck.audits.results import Aspect, Outcome
from shapcheck.audits.row_sets import USER_ROWS
from shapcheck.audits.runners import ExplainerRunner, work
from shapcheck.checks import Trial
from shapcheck.contract.words import counted
from shapcheck.tables.containers import take
from shapcheck.trees.shapley import slices

# The most in one call: numbers, and units of work, of which shap does these in a few seconds.
_NUMBERS, _WORK = 2**21, 5e7
_LEAST_ROWS = 32


def judge_user_rows(auditor: Auditor) -> Outcome:
    """A pass needs most of the rows, and everything that was asked for."""
    truth, unclaimed = auditor.truth, [0]
    aspects: list[Aspect] = ["values", "base", "sum"]
    if truth.interactions is not None:
        aspects.append("interactions")
    aspects = [each for each in aspects if each not in auditor.runner.unchecked]
    found, tallies = auditor.tallied(USER_ROWS, _trials(auditor, unclaimed), aspects)
    if found.status == "passed" and auditor.runner.explainer.sampling:
        found = samplers.concluded(auditor, found, tallies)
    else:
        found = auditor.concluded(found, USER_ROWS, tallies)
    reasons, lacking = [found.reason], {*aspects} - {each.aspect for each in found.tallies}
    is_coarse = reference.resolution_of(truth) > reference.COARSEST
    if count := sum(unclaimed):
        why = "the explainer does not claim some of their values."
        reasons.append(f"{counted(count, 'row')} got no verdict: {why}")
    if found.status == "passed" and 2 * found.rows < len(truth):
        found = replace(found, status="unjudged")
        reasons.append("A pass needs half of the rows. Audit only those that you explain.")
    elif found.status == "passed" and is_coarse and not found.distance:
        found = replace(found, status="unjudged")
        reasons.append(
            "No error was seen, but the sampled reference is too coarse for a pass. Raise "
            "time_limit, or join columns with groups=."
        )
    elif found.status == "passed" and "interactions" in lacking:
        found = replace(found, status="unjudged")
        reasons.append("The values are right, but there are no interactions to check.")
    return replace(found, reason=" ".join(filter(None, reasons)))


def _trials(auditor: Auditor, unclaimed: list[int]) -> Iterator[Trial]:
    """One for each call. The rows that the explainer does not claim are counted."""
    case, truth = auditor.case, auditor.truth
    has_matrix = truth.interactions is not None
    size = (
        _NUMBERS // (truth.interactions if truth.interactions is not None else truth.values)[0].size
    )
    if isinstance(auditor.runner, ExplainerRunner):
        size = min(size, max(_LEAST_ROWS, int(_WORK / work(case, interactions=has_matrix))))
    for part in slices(len(truth), size):
        claimed = claimed_rows(auditor.runner.explainer, case.model.read(), take(case.X, part))
        unclaimed.append(int((~claimed).sum()))
        if (rows := part.start + np.flatnonzero(claimed)).size:
            yield auditor.trial(case.with_rows(rows)).knowing(truth[rows])
        auditor.advance(0.6 * len(claimed) / len(truth))
