"""What a user can do about a failure or a doubt. Advice is given only where it was seen to hold."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shapcheck.audits.case import UserCase
from shapcheck.audits.conventions import conventions
from shapcheck.audits.results import Outcome
from shapcheck.audits.tallies import Miss
from shapcheck.checks import Check, Trial
from shapcheck.checks.tolerance import PASSING_SHARE
from shapcheck.contract.errors import UsageError
from shapcheck.diagnosis.outputs import decimals_of
from shapcheck.engine.judging import verdict_of
from shapcheck.models import Truth
from shapcheck.tables.containers import as_float32

_EXACT = "take the values from shapcheck.exact, or from --write-exact"
# A larger error is no estimate that anyone would accept.
_LARGEST_ESTIMATE = 0.2
_EVIDENCE = 64


def for_doubt(miss: Miss, outcome: Outcome) -> str:
    """Why errors that rounding could explain get no verdict, and what would settle it."""
    count = max(tally.doubtful for tally in outcome.tallies)
    options = list(_options(miss, outcome))
    if miss.trial.tolerance.precision != miss.trial.truth.problem.model.precision:
        options.append('If they were computed in float64, pass precision="float64".')
    return " ".join(
        [
            f"On {count:,} of the rows, a number is off by over {PASSING_SHARE:.1%} of the row's "
            "largest true value. The terms of the model are so much larger than those values that "
            "rounding could do that.",
            *options,
            f"For finer values, {_EXACT}.",
        ]
    )


def for_failure(
    check: Check, trial: Trial, miss: Miss | None, outcome: Outcome, *, is_generated: bool
) -> str:
    steps = list(_options(miss, outcome)) if miss else []
    if miss and _is_right_in_float32(check, trial):
        steps.append(
            "Cast the rows and the background to float32 before you predict and explain: these "
            "rows are then right."
        )
    steps.append(f"{'Or else' if steps else 'Do not use these values:'} {_EXACT}.")
    if is_generated:
        steps.append("If such rows cannot occur, pass search=False, or --no-search.")
    return " ".join(steps)


def other_convention(miss: Miss) -> str | None:
    """What to declare, if the wrong values are right by another documented convention."""
    if miss.aspect != "values":
        return None
    wrong = miss.compared.wrong
    rows = np.flatnonzero(wrong.reshape(len(wrong), -1).any(axis=1))[:_EVIDENCE]
    for problem, text in conventions(miss.trial.truth[rows].problem):
        truth, actual = Truth.of(problem), miss.compared.actual[rows]
        if not miss.trial.tolerance.compare(truth, "", truth.values, actual, ()).wrong.any():
            return text
    return None


def _options(miss: Miss, outcome: Outcome) -> Iterator[str]:
    """The option of `audit` under which these errors would pass, if one fits them."""
    compared, stated = miss.compared, miss.trial.tolerance
    decimals = decimals_of(compared.expected, compared.actual, compared.bound)
    share = max(tally.share for tally in outcome.tallies if tally.aspect == miss.aspect)
    if decimals is not None and decimals != stated.decimals:
        yield f"If the numbers were rounded on purpose, pass decimals={decimals}."
    elif 0 < share <= _LARGEST_ESTIMATE and miss.aspect == "values":
        step = 10 ** math.floor(math.log10(share))
        enough = math.floor(share / step + 1) * step
        yield f"To accept estimates with such errors, pass tolerance={enough:g}."


def _is_right_in_float32(check: Check, trial: Trial) -> bool:
    case = trial.case
    assert isinstance(case, UserCase)
    if "float32" in case.traits or "X" not in trial.explainer.arguments:
        return False
    fixed = case.background is None or case.is_background_fixed
    background = case.background if fixed else as_float32(case.background)
    narrow = replace(case, X=as_float32(case.X), background=background)
    try:
        return narrow.key != case.key and verdict_of(check, trial.instead(narrow)) is True
    except UsageError:
        return False
