"""The explainer runs, and returns the right values."""

import numpy as np

from shapcheck.checks.check import declare
from shapcheck.checks.regression import EXACT_VALUES, Equality
from shapcheck.checks.trial import Trial
from shapcheck.checks.verdicts import PREDICTIONS, VALUES, Verdict
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.faults import Fault


@declare(samplers="each run", regression="explain(make_model(), *rows(), **options)")
def runs(trial: Trial) -> Verdict:
    """The call ends without an exception, a crash or a hang."""
    outcome = trial.reply().outcome
    if isinstance(outcome, Fault):
        return None if outcome.kind == "malformed" else outcome
    trial.answer()
    return None


@declare(
    samplers="each run",
    regression="assert_finite(copies(explain(make_model(), *rows(), **options)))",
)
def shape(trial: Trial) -> Verdict:
    """The output has the right type and shape, and is finite."""
    outcome = trial.reply().outcome
    if isinstance(outcome, Fault) and outcome.kind == "malformed":
        return outcome
    return not_finite(trial.answer(), "values", "base")


@declare(part="values", regression=EXACT_VALUES)
def values(trial: Trial) -> Verdict:
    """The values equal the exact Shapley values, or every term of the declared index."""
    actual = trial.values
    trial.require_truth()
    return trial.compare(f"The {trial.index.title} are wrong.", trial.truth.values, actual, VALUES)


@declare(part="base", regression=Equality("result.base", "BASE"))
def base(trial: Trial) -> Verdict:
    """The base value equals v(∅)."""
    return trial.compare("The base value is wrong.", trial.truth.base, trial.base, PREDICTIONS)


def not_finite(answer: Attribution, *parts: str) -> Fault | None:
    for part in parts:
        array = getattr(answer, part)
        if array is not None and not np.isfinite(array).all():
            where = np.argwhere(~np.isfinite(array))[0].tolist()
            found = f"{part}{where} is {array[tuple(where)]}"
            return Fault("wrong", f"The output is not finite, though the model is: {found}.")
    return None
