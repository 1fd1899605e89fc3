"""The checks of how an explainer behaves: it leaves its inputs alone, and has no hidden state.

A row's values must not depend on the other rows of its call, or on earlier calls. To expose a stale
cache, a check alternates the trial's own call with calls that differ from it in one argument (see
`variations`). Every repeat must equal the first answer, and every other call must be right.

The string constants are the same checks as code for regression tests.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from shapcheck.checks import outputs, variations
from shapcheck.checks.check import (
    FURTHER,
    Equality,
    assertion,
    declare,
    difference,
    part_of,
    wrong_output,
)
from shapcheck.checks.sampling import ACCUSE_T, BRIEF, SEEDS, on_average
from shapcheck.checks.tolerance import VALUES, Comparison, NotApplicable, Verdict
from shapcheck.checks.trial import Trial
from shapcheck.checks.variations import Variation
from shapcheck.contract.arrays import Floats
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import Unsupported
from shapcheck.contract.explainer import OPTIONAL_ARGUMENTS
from shapcheck.contract.faults import Fault, Faulted

_INPUTS = {
    "model": "the model",
    "X": "X",
    "background": "the background",
    "background_weights": "the background's weights",
}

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
_SAME_WEIGHTS = """\
given = settings()
all_outputs(explain, make_model(), *rows(), **given, **options)
assert np.array_equal(given["background_weights"], settings()["background_weights"])
"""


def _unchanged_statements(fault: Fault, truth: Attribution) -> str:
    if "model" in fault.inputs:
        return _SAME_MODEL
    return _SAME_WEIGHTS if "background_weights" in fault.inputs else _SAME_ROWS


@declare(part="interactions", samplers="each run", regression=_unchanged_statements)
def inputs_unchanged(trial: Trial) -> Verdict:
    """The rows, the background and the model are left as they were."""
    trial.answer()
    changed = trial.reply().changed or trial.reply(interactions=True).changed
    message = f"The call changed {' and '.join(_INPUTS[name] for name in changed)}."
    return Fault("changed", message, name="inputs", inputs=changed) if changed else None


_EXPLAIN_ALONE = """\
each = (explain(make_model(), *rows([i]), **options) for i in range(len(X)))
alone = [one.values.copy() for one in each]"""


def _batch_statements(fault: Fault, truth: Attribution) -> Equality | str:
    if fault.name != FURTHER:
        return Equality("result.values", "np.concatenate(alone)", 2, _EXPLAIN_ALONE)
    alone = f"explain(make_model(), *rows([{fault.variation}]))"
    return assertion(fault, alone)


@declare("behaviour", regression=_batch_statements)
def batch(trial: Trial) -> Verdict:
    """A row's values do not depend on the other rows of its call."""
    together, case = trial.values, trial.case
    if len(together) < 2:
        raise NotApplicable("the case has one row")
    alone = [trial.follow_up(case.with_rows([row])) for row in range(len(together))]
    message = "The values of a row differ from those that it gets when it is explained alone."
    values = np.concatenate([each.values for each in alone])
    compared = trial.compare(message, values, together, VALUES, terms=2)
    for row, each in enumerate(() if compared.wrong.any() else alone):
        if fault := wrong_output(trial, each, each.answer(), f"A call with row {row} alone"):
            return replace(fault, variation=str(row))
    return compared


# No variation scales a model by this factor.
_NEW_MODEL = 4.0
# What is added to a sampler's seed and budget, in order to change only one of them.
_OPTION_CHANGES = {"seed": (1, 0), "budget": (0, 47)}

_REPEAT = """\
model = make_model()
first, *others = (copies(all_outputs(explain, model, *rows(), **options)) for _ in range(4))
for other in others:
    assert_alike(first, other, 2 * BOUND)"""
_BETWEEN = """\
model, given = make_model(), rows()
explain(model, *given, **options)
result = all_outputs(explain, model, *given, **options)
before = copies(result)
other, given = {model}, list(map(refilled, given, other_rows()))
between = all_outputs(explain, other, *given, **other_settings(), **options)
assert_alike(before, copies(result), 0)  # A later call leaves a result alone.
{judged}
assert_alike(before, copies(all_outputs(explain, model, *rows(), **options)), 2 * BOUND)
"""
_FRESH = 'assert not np.array_equal(before[0], between.values), "these are the earlier values"'
_ON_AVERAGE = """\
seeds = spaced_seeds(options["seed"], {seeds}, {budget})
runs = (explain(other, *given, **other_settings(), seed=s, budget={budget}) for s in seeds)
runs = [(run.{entry}, {expected!r}) for run in runs]
assert_mean_within(runs, {bound!r}, standard_errors={t})"""
_OTHER_OPTIONS = """\
model, results = make_model(), []
later = {{"seed": options["seed"] + {0}, "budget": options["budget"] + {1}}}
for calls in ([later], [options, later]):
    explain(make_other_model(), *other_rows(), seed=options["seed"] + 2, budget=17)
    results += [copies(explain(model, *rows(), **each)) for each in calls][-1:]
assert_alike(*results, 2 * BOUND)"""


def _history_statements(fault: Fault, truth: Attribution) -> str:
    if not fault.variation:
        return _REPEAT
    if fault.inputs[0] in _OPTION_CHANGES:
        return _OTHER_OPTIONS.format(*_OPTION_CHANGES[fault.inputs[0]])
    judged, found = _FRESH if fault.name == "stale" else "", fault.mismatch
    if found and fault.name:
        judged = assertion(fault, "between")
    if found and fault.budget:
        entry, expected = f"{part_of(fault)}{list(found.where)}", float(found.expected[found.where])
        numbers = {"seeds": SEEDS, "budget": fault.budget, "bound": found.bound, "t": ACCUSE_T}
        judged = _ON_AVERAGE.format(entry=entry, expected=expected, **numbers)
    model = "make_other_model()" if fault.inputs == ("model",) else "model"
    return _BETWEEN.format(model=model, judged=judged)


@declare("behaviour", samplers="each run", regression=_REPEAT)
def repeatable(trial: Trial) -> Verdict:
    """The same call, with the same seed, gives the same result."""
    trial.answer()
    # A seed of 0 is false in Python, and is often taken for no seed.
    for each in (trial, trial.with_seed(0, trial.budget))[: 1 + trial.explainer.sampling]:
        seeded = f", with seed={each.seed}" if trial.explainer.sampling else ""
        message, first = f"The same call{seeded} gave a different result.", _first_answer(each)
        for _ in range(2):
            if fault := difference(each, first, _call_again(each), message):
                return fault
    return None


@declare("behaviour", samplers="each run", regression=_history_statements)
def history(trial: Trial) -> Verdict:
    """A result does not depend on earlier calls or models, and later calls leave it alone."""
    return _alternate(trial, variations.plain(trial.case))


@declare("caches", samplers="each run", regression=_history_statements)
def caches(trial: Trial) -> Verdict:
    """No stale result is reused when a single argument changes, however slightly."""
    fault = _alternate(trial, variations.near(trial.case))
    return fault or (_with_other_options(trial) if trial.explainer.sampling else None)


def _alternate(trial: Trial, others: Iterable[Variation]) -> Fault | None:
    """Make the trial's own call before and after each variation, and return the first fault."""
    trial.answer()
    first = _first_answer(trial)
    if fault := difference(
        trial, first, _call_again(trial), "The same call gave a different result."
    ):
        return fault
    for varied in others:
        message = f"The same call gave a different result after a call with {varied.words}."
        try:
            fault = _judge_next_call(trial, first, varied)
        except Faulted as failed:
            fault = failed.fault
        except Unsupported:
            fault = None
        if fault := fault or difference(trial, first, _call_again(trial), message):
            return replace(fault, inputs=(varied.argument,), variation=varied.words)
    return None


def _judge_next_call(trial: Trial, first: Attribution, varied: Variation) -> Fault | None:
    """Call the explainer on a variation, right after the call that gave `first`, and judge it."""
    other, call = trial.follow_up(varied.case), f"The next call, with {varied.words},"
    reply = other.reply(interactions=first.interactions is not None, again=True)
    if reply.overwrote:
        message = f"{call} overwrote the result of the call before it."
        return Fault("changed", message, name="overwrote")
    # If only the call for interactions goes wrong, the checks of interactions report that.
    if first.interactions is not None and not isinstance(reply.outcome, Attribution):
        reply = other.reply(again=True)
    answer = reply.attribution()
    if fault := wrong_output(trial, other, answer, call) or _wrong_on_average(trial, other, call):
        if _changes_after_unrelated_call(trial, other, answer) or (
            _repeats_first_row(fault, first, answer) and _follows_order(trial, other)
        ):
            message = f"{fault.message} The result depends on the call before it."
            return replace(fault, message=message, name="stale")
        return fault
    # An explainer that always ignores a setting also repeats its values, but has no stale cache.
    if (
        varied.argument not in OPTIONAL_ARGUMENTS
        and _is_stale(trial, other, first.values, answer.values)
        and _follows_order(trial, other)
    ):
        return Fault("wrong", f"{call} got the values of the call before it.", name="stale")
    return None


def _wrong_on_average(trial: Trial, other: Trial, call: str) -> Fault | None:
    """Do for a sampler what `wrong_output` does for an exact explainer."""
    for check in (outputs.values, outputs.base) if trial.explainer.sampling else ():
        try:
            fault = on_average(check.judge, other, BRIEF).fault
            if fault and fault.budget and not on_average(check.judge, trial, BRIEF).fault:
                return replace(fault, message=f"{call} went wrong. {fault.message}", name=FURTHER)
        except NotApplicable:
            continue
    return None


def _repeats_first_row(fault: Fault, first: Attribution, answer: Attribution) -> bool:
    """Return whether the wrong row is exactly the same row of the first answer."""
    assert fault.mismatch is not None
    old, new = (getattr(each, part_of(fault)) for each in (first, answer))
    row = slice(fault.mismatch.where[0], fault.mismatch.where[0] + 1)
    return bool(old[row].any()) and np.array_equal(old[row], new[row])


def _changes_after_unrelated_call(trial: Trial, other: Trial, answer: Attribution) -> bool:
    """Return whether the call gives another answer once an unrelated call has come before it."""
    trial.follow_up(variations.unrelated(trial.case).case).reply(again=True)
    again = other.reply(interactions=answer.interactions is not None, again=True).outcome
    return isinstance(again, Attribution) and difference(other, answer, again, "") is not None


def _follows_order(first: Trial, second: Trial) -> bool:
    """Return whether two calls with equal values come from a cache, and not from a blind spot.

    An explainer without state also repeats its values if it overlooks what has changed. It is then
    wrong on the same case in any order of the calls, while a cache is wrong on the later call. So
    both calls are made again in the other order, with new models that no cache has seen.
    """
    models = [each.case.model.scaled(_NEW_MODEL) for each in (second, first)]
    before = [_is_wrong(each) for each in (second, first)]
    if before[0] == before[1] or None in models:
        return True
    first.follow_up(variations.unrelated(first.case).case).reply(again=True)
    cases = (replace(t.case, model=m) for t, m in zip((second, first), models, strict=True) if m)
    return [_is_wrong(first.follow_up(case)) for case in cases] != before


def _is_wrong(trial: Trial) -> bool:
    for check in (outputs.values, outputs.base, outputs.off_diagonals):
        with suppress(NotApplicable, Unsupported):
            if trial.explainer.sampling:
                fault = on_average(check.judge, trial, BRIEF).fault
            else:
                verdict = check.judge(trial)
                fault = verdict.fault() if isinstance(verdict, Comparison) else verdict
            if fault:
                return True
    return False


def _is_stale(first: Trial, second: Trial, before: Floats, after: Floats) -> bool:
    """Return whether two calls with different truths gave exactly the same values."""
    if not (before.any() and np.array_equal(before, after)):
        return False
    truths = first.truth.values, second.truth.values
    bound = first.truth.spread(first.bound + second.bound, before)
    if first.explainer.sampling:
        # Two noisy results can be equal by chance, but not twice and far from each other's truth.
        bound = bound + first.truth.spread(first.truth.scale, before) / 32
        one, other = (each.with_seed(each.seed, 1024).values for each in (first, second))
        suspect = np.array_equal(one, other) and bool((np.abs(one - truths[0]) <= bound).all())
    else:
        # An explainer that is wrong on both may ignore what changed, which is another fault.
        suspect = any((np.abs(before - truth) <= bound).all() for truth in truths)
        suspect = suspect or (
            first.case.model is not second.case.model and _is_right_on_unrelated_call(first)
        )
    return bool(suspect and (np.abs(truths[0] - truths[1]) > 2 * bound).any())


def _is_right_on_unrelated_call(trial: Trial) -> bool:
    """Return whether an unrelated call is right, which shows that the explainer reads its model."""
    other = trial.follow_up(variations.unrelated(trial.case).case)
    answer = other.reply(again=True).outcome
    if not isinstance(answer, Attribution):
        return False
    return not other.compare("", other.truth.values, answer.values, ()).wrong.any()


def _with_other_options(trial: Trial) -> Fault | None:
    """Check that a sampler's result does not depend on an earlier call's seed or budget."""
    unrelated = variations.unrelated(trial.case)
    apart = trial.follow_up(unrelated.case).with_seed(trial.seed + 2, 17)
    for option, (seed, budget) in _OPTION_CHANGES.items():
        later, results = trial.with_seed(trial.seed + seed, trial.budget + budget), []
        for calls in ([apart, later], [apart, trial, later]):
            results += [each.reply(again=True) for each in calls][-1:]
        message = f"A call gave a different result when it followed a call with another {option}."
        alone, after = (each.attribution() for each in results)
        if fault := difference(later, alone, after, message):
            return replace(fault, inputs=(option,), variation=unrelated.words)
    return None


def _first_answer(trial: Trial) -> Attribution:
    """Return the cached answer, with interactions if the explainer gives them for this case."""
    outcome = trial.reply(interactions=True).outcome
    return outcome if isinstance(outcome, Attribution) else trial.answer()


def _call_again(trial: Trial) -> Attribution:
    """Repeat the call of `_first_answer`, bypassing the trial's cache."""
    wanted = isinstance(trial.reply(interactions=True).outcome, Attribution)
    return trial.reply(interactions=wanted, again=True).attribution()
