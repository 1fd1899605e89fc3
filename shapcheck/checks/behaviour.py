"""A result depends on the arguments of its call alone, and the call leaves them as they were."""

from dataclasses import replace

import numpy as np

from shapcheck.checks.check import declare
from shapcheck.checks.trial import Trial
from shapcheck.checks.verdicts import MATRICES, PREDICTIONS, VALUES, Fault, NotApplicable, Verdict
from shapcheck.contract.attribution import Attribution


@declare(part="interactions", samplers="each run")
def inputs_unchanged(trial: Trial) -> Verdict:
    """The rows, the background and the model are left as they were."""
    trial.answer()
    changed = trial.reply().changed or trial.reply(interactions=True).changed
    return Fault("changed", f"The call changed {' and '.join(changed)}.") if changed else None


@declare("behaviour")
def batch(trial: Trial) -> Verdict:
    """A row's values do not depend on the other rows of its call."""
    together, case = trial.values, trial.case
    if len(case.X) < 2:
        raise NotApplicable("the case has one row")
    alone = [trial.on(case.with_rows([row])).values for row in range(len(case.X))]
    message = "The values of a row differ from those that it gets when it is explained alone."
    return trial.compare(message, np.concatenate(alone), together, VALUES, terms=2)


@declare("behaviour", samplers="each run")
def repeatable(trial: Trial) -> Verdict:
    """The same call, with the same seed, gives the same result."""
    trial.answer()
    # A seed of 0 is false in Python, and is often taken for no seed.
    for each in (trial, trial.at(0, trial.budget))[: 1 + trial.explainer.sampling]:
        seeded = f", with seed={each.seed}" if trial.explainer.sampling else ""
        first, second = _anew(each), _anew(each)
        if fault := _differs(each, first, second, f"The same call{seeded} gave another result."):
            return fault
    return None


@declare("behaviour", samplers="each run")
def history(trial: Trial) -> Verdict:
    """A result does not depend on earlier calls or models, and later calls leave it alone."""
    trial.answer()
    other = trial.case.model.scaled(-2.0)
    if other is None:
        raise NotApplicable("the model has no sibling of the same shape")
    sibling = trial.on(replace(trial.case, model=other))
    before = _anew(trial)
    between = sibling.reply(again=True)
    if between.overwrote:
        return Fault("changed", "A call overwrote the arrays that the call before it returned.")
    if before.values.any() and np.array_equal(before.values, between.attribution().values):
        return Fault("wrong", "A model that is −2 times the one before it got that one's values.")
    message = "The same call gave another result after a call with another model."
    return _differs(trial, before, _anew(trial), message)


def _anew(trial: Trial) -> Attribution:
    """A new call, with interactions if the explainer gives them for this case."""
    wanted = isinstance(trial.reply(interactions=True).outcome, Attribution)
    return trial.reply(interactions=wanted, again=True).attribution()


def _differs(trial: Trial, first: Attribution, second: Attribution, message: str) -> Fault | None:
    for part, axes in (("values", VALUES), ("base", PREDICTIONS), ("interactions", MATRICES)):
        old, new = getattr(first, part), getattr(second, part)
        if old is None or new is None or np.array_equal(old, new, equal_nan=True):
            continue
        if fault := trial.compare(message, old, new, axes, terms=2).fault():
            return fault
    return None
