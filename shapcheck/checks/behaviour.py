"""A result depends on the arguments of its call alone, and the call leaves them as they were."""

from dataclasses import replace

import numpy as np

from shapcheck.checks.check import declare
from shapcheck.checks.regression import Equality
from shapcheck.checks.trial import Trial
from shapcheck.checks.verdicts import MATRICES, PREDICTIONS, VALUES, NotApplicable, Verdict
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.faults import Fault

_INPUTS = {"model": "the model", "X": "X", "background": "the background"}
_VARIATIONS = {"model": "another model", "X": "other rows", "background": "another background"}


_SAME_MODEL = """\
model = make_model()
before = predict(model, rows()[0])
explain(model, *rows(), **options)
all_outputs(explain, model, *rows(), **options)
assert np.array_equal(predict(model, rows()[0]), before), "the call changed the model"
"""
_SAME_ROWS = """\
given, again = rows(), rows()
explain(make_model(), *given, **options)
all_outputs(explain, make_model(), *again, **options)
for passed in (given, again):
    assert list(map(contents, passed)) == list(map(contents, rows())), "the call changed its rows"
"""


@declare(
    part="interactions",
    samplers="each run",
    regression=lambda fault, truth: _SAME_MODEL if "model" in fault.inputs else _SAME_ROWS,
)
def inputs_unchanged(trial: Trial) -> Verdict:
    """The rows, the background and the model are left as they were."""
    trial.answer()
    changed = trial.reply().changed or trial.reply(interactions=True).changed
    message = f"The call changed {' and '.join(_INPUTS[name] for name in changed)}."
    return Fault("changed", message, name="inputs", inputs=changed) if changed else None


_EXPLAIN_ALONE = """\
each = (explain(make_model(), *rows([i]), **options) for i in range(len(X)))
alone = [one.values.copy() for one in each]"""


@declare(
    "behaviour", regression=Equality("result.values", "np.concatenate(alone)", 2, _EXPLAIN_ALONE)
)
def batch(trial: Trial) -> Verdict:
    """A row's values do not depend on the other rows of its call."""
    together, case = trial.values, trial.case
    if len(together) < 2:
        raise NotApplicable("the case has one row")
    alone = [trial.on(case.with_rows([row])).values for row in range(len(together))]
    message = "The values of a row differ from those that it gets when it is explained alone."
    return trial.compare(message, np.concatenate(alone), together, VALUES, terms=2)


_REPEAT = """\
model = make_model()
first, *others = (copies(all_outputs(explain, model, *rows(), **options)) for _ in range(4))
for other in others:
    assert_alike(first, other, 2 * BOUND)"""


@declare("behaviour", samplers="each run", regression=_REPEAT)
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


_VARY = {
    "model": "other = make_scaled_model()",
    "background": "other, given[1][...] = model, np.resize(X, BACKGROUND.shape)",
    "X": "other, given[0][:, 0] = model, X[::-1, 0]",
}
_HISTORY = """\
model, given = make_model(), rows()
result = all_outputs(explain, model, *given, **options)
before = copies(result)
{variation}
between = explain(other, *given, **options)
assert_alike(before, copies(result), 0)  # A later call leaves a result alone.
{fresh}assert_alike(before, copies(all_outputs(explain, model, *rows(), **options)), 2 * BOUND)
"""
_FRESH = 'assert not np.array_equal(before[0], between.values), "these are the earlier values"\n'


def _history_statements(fault: Fault, truth: Attribution) -> str:
    variation = _VARY[fault.inputs[0]] if fault.inputs else "other = model"
    return _HISTORY.format(variation=variation, fresh=_FRESH if fault.name == "stale" else "")


@declare("behaviour", samplers="each run", regression=_history_statements)
def history(trial: Trial) -> Verdict:
    """A result does not depend on earlier calls or models, and later calls leave it alone."""
    trial.answer()
    for varied, case in trial.case.variations():
        before, other, what = _anew(trial), trial.on(case), _VARIATIONS[varied]
        between = other.reply(again=True)
        if between.overwrote:
            message = f"A call with {what} overwrote the result of the call before it."
            return Fault("changed", message, name="overwrote", inputs=(varied,))
        if _is_stale(trial, other, before.values, between.attribution().values):
            message = f"A call with {what} got the values of the call before it."
            return Fault("wrong", message, name="stale", inputs=(varied,))
        message = f"The same call gave another result after a call with {what}."
        if fault := _differs(trial, before, _anew(trial), message):
            return replace(fault, inputs=(varied,))
    return None


def _is_stale(first: Trial, second: Trial, before: Floats, after: Floats) -> bool:
    """Whether two calls whose truths differ gave the very same values."""
    if not (before.any() and np.array_equal(before, after)):
        return False
    truths = first.truth.values, second.truth.values
    bound = first.truth.spread(first.bound + second.bound, before)
    if first.explainer.sampling:
        # Two noisy results can be equal by chance, but not twice and far from each other's truth.
        bound = bound + first.truth.spread(first.truth.scale, before) / 8
        one, other = (each.at(each.seed, 1024).values for each in (first, second))
        suspect = np.array_equal(one, other)
    else:
        # An explainer that is wrong on both may ignore what changed, which is another fault.
        suspect = any((np.abs(before - truth) <= bound).all() for truth in truths)
        suspect |= first.case.model is not second.case.model
    return suspect and bool((np.abs(truths[0] - truths[1]) > 2 * bound).any())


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
