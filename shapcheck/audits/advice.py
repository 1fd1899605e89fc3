"""What a user can do about a failure or a doubt. Advice is given only where it was seen to hold."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shapcheck.audits import reference
from shapcheck.audits.case import UserCase
from shapcheck.audits.conventions import on_scale
from shapcheck.audits.results import Outcome
from shapcheck.audits.tallies import Miss
from shapcheck.checks import Check, Trial
from shapcheck.checks.tolerance import PASSING_SHARE
from shapcheck.contract.errors import UsageError
from shapcheck.contract.words import counted
from shapcheck.diagnosis import categories, conditional, noise, outputs, rescaling, sparse
from shapcheck.engine.judging import verdict_of
from shapcheck.games import SHAPLEY
from shapcheck.models.cost import cost_of
from shapcheck.models.model import Work
from shapcheck.tables.containers import as_float32

_EXACT = "take the values from shapcheck.exact, or from --write-exact"
# A larger error is no estimate that anyone would accept.
_LARGEST_ESTIMATE = 0.2
_EVIDENCE, _WORK = 64, Work(seconds=10.0)
_SAME_FORM = "Explain the rows in the form, dense or sparse, in which you predict on them."
_BY_CAUSE = {
    categories.PACKED: "shap without a background uses LightGBM's own values, which route "
    "categories rightly.",
    categories.UNMARKED: "Encode the categories before the model, and not with its own option.",
    conditional.CONDITIONAL: "If you mean that game, this audit does not apply. If not, build the "
    "explainer with shap.maskers.Independent.",
    noise.NOISE: "Give the sampler a larger budget, or audit the explainer to test it for a bias.",
    outputs.PERMUTED: "Check the order and the names of the columns of the values against X.",
    rescaling.RESCALED: 'Explain the margin, with model_output="raw".',
    sparse.ABSENT_ZERO: _SAME_FORM,
    sparse.ZEROS_MISSING: _SAME_FORM,
}
_OTHER_GAME = (
    "If the values were computed with a background, pass that very background. "
    "Without one, they are held to the path-dependent game."
)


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
    check: Check,
    trial: Trial,
    miss: Miss | None,
    outcome: Outcome,
    cause: str | None,
    *,
    is_generated: bool,
    may_call: bool,
) -> str:
    """`cause` is the key of the cause that was named. With `may_call`, remedies are tried out."""
    steps = [_BY_CAUSE[cause]] if cause in _BY_CAUSE else []
    if miss and not trial.explainer.sampling:
        steps += _options(miss, outcome)
    if miss and cause is None and not is_generated and _may_be_other_game(miss, outcome):
        steps.append(_OTHER_GAME)
    if miss and may_call and _is_right_in_float32(check, trial):
        steps.append(
            "Cast the rows and the background to float32 before you predict and explain: these "
            "rows are then right."
        )
    opening = "Do not use these values:" if miss else "For these rows,"
    steps.append(f"{'Or else' if steps else opening} {_EXACT}.")
    if is_generated:
        steps.append("If such rows cannot occur, pass search=False, or --no-search.")
    return " ".join(steps)


def distance_to_probability(miss: Miss) -> str:
    """How far values that add up to the probability are from its true Shapley values."""
    rows = np.arange(min(_EVIDENCE, len(miss.trial.truth)))
    problem = miss.trial.truth[rows].problem
    model = on_scale(problem, "probability")
    if model is None or model.n_outputs > 1 or problem.game.background is None:
        return ""
    problem = replace(problem, model=model, index=SHAPLEY)
    rows, truth = reference.sample(problem, cost_of(problem), _WORK, miss.trial.seed)
    error = np.abs(miss.compared.actual[rows] - truth.values).max()
    margin = 0 if truth.margin is None else truth.margin.max()
    about = f" ± {margin:.2g}, by a sampled reference," if margin else ""
    return (
        f"On {counted(len(rows), 'row')}, they are up to {error:.3g}{about} off the true values of "
        f"the probability, which reach {truth.largest.max():.3g}."
    )


def _options(miss: Miss, outcome: Outcome) -> Iterator[str]:
    """The option of `audit` under which these errors would pass, if one fits them."""
    compared, stated = miss.compared, miss.trial.tolerance
    decimals = outputs.decimals_of(compared.expected, compared.actual, compared.bound)
    share = max(tally.share for tally in outcome.tallies if tally.aspect == miss.aspect)
    if decimals is not None and decimals != stated.decimals:
        yield f"If the numbers were rounded on purpose, pass decimals={decimals}."
    elif miss.aspect == "base" and _may_lack_offset(miss):
        yield "The base varies by row. If that is a base_margin or init_score, pass it as offset."
    elif 0 < share <= _LARGEST_ESTIMATE and miss.aspect == "values":
        step = 10 ** math.floor(math.log10(share))
        enough = math.floor(share / step + 1) * step
        yield f"To accept estimates with such errors, pass tolerance={enough:g}."


def _may_lack_offset(miss: Miss) -> bool:
    problem, compared = miss.trial.truth.problem, miss.compared
    takes_one = problem.model.origin is not None and problem.model.origin.replaced is not None
    varies = (np.ptp(compared.actual, axis=0) > 2 * compared.bound.max(axis=0)).any()
    return takes_one and problem.offset is None and bool(varies)


def _may_be_other_game(miss: Miss, outcome: Outcome) -> bool:
    """Only what is not handed the model can have a background that the audit does not know of."""
    is_unknown = (
        "model" not in miss.trial.explainer.arguments and miss.trial.case.background is None
    )
    return is_unknown and miss.aspect == "values" and 2 * len(outcome.wrong_rows) > outcome.rows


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
