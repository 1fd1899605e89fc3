"""An audit gives COULD NOT JUDGE if its evidence neither confirms nor refutes the values.

| Case | Next step |
|---|---|
| The values are right for another `model_output` or `link` | Pass the option that is named |
| They are right with X (up to 1,000 rows), or shap's sample of X, as the background | Pass it |
| They are a torch module's DeepLIFT values or integrated gradients | Pass that `index` |
| They are right for shap's linearised logit link | Explain with `linearize_link=False` |
| They explain an XGBoost `Booster` up to its best iteration | Pass `model[:rounds]` |
| They sum the trees of a LightGBM `rf` model | Divide them by the number of trees |
| They are sums over one-hot columns | Audit the values before they are summed |
| They have no names, and are in a pipeline's transformed order | Name the columns |
| `PartitionExplainer` stopped early | Raise `max_evals` |
| DeepLIFT has no single answer on this module | Explain it with Shapley values |
| Stored reasons are ranked by a sign that you did not state | Pass that `reasons` |
| A stored prediction matches no output of the model | Check where it came from, or drop it |
| The explainer refuses some rows, or does not claim them | Audit the rows that it takes |
| The time ran out, or a sampled truth proves nothing | Set `time_limit`, `sample` or `groups` |
| `decimals` or `tolerance` allow as much error as the values' size | Use values with more digits |
| An error is too large to pass, but can be rounding | Pass the option that the report names |

Values also get this verdict if their sums fit one of these cases, and the model is too slow to test
the single values. Texts and images have further cases, which the report explains.

A failed audit names a cause only if the values equal a known wrong answer on several rows, and no
other mistake fits as well. The cause is then tested on up to 64 wrong rows, and the report says if
it explains only some. Sampling noise is named by statistical tests on 30 rows or more. Rounding on
long paths is named if TreeSHAP's recursion makes errors of the same size on this model. Each cause
has a stable `cause_key`, and docs/reference/causes.md lists them.

Implementation:

`engine.diagnosis` finds most causes, for an audit as for the suite. An audit knows more: it has
many rows of one model, the user's own object, and perhaps stored values. That shows another
convention, sampling noise, and reordered rows or columns. `layers` finds a torch layer at fault.
Advice is given only where it was seen to hold.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from shapcheck.audits.case import SAMPLE, UserCase, spread
from shapcheck.causes import (
    CAUSES,
    Cause,
    Observation,
    backgrounds,
    behaviour,
    conventions,
    outputs,
)
from shapcheck.checks import Check, Comparison, Trial
from shapcheck.checks.tolerance import PASSING_SHARE, Tolerance
from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.errors import OracleError, TooCostly, UsageError
from shapcheck.contract.words import counted, listed
from shapcheck.engine.judging import verdict_of
from shapcheck.games import SHAPLEY, Interventional, Work, declared_index
from shapcheck.models.libraries.torch import TorchModule
from shapcheck.models.parametric import Linear
from shapcheck.tables.containers import as_float32, take
from shapcheck.truth import (
    Problem,
    Truth,
    cost_of,
    encoded_players,
    on_encoded_columns,
    screen,
)

# The most rows on which a cause is tested. A sampled reference plans its predictions from `_WORK`.
_EVIDENCE, _WORK = 64, Work(seconds=10.0)
# The most predictions for the truth of the encoded columns, and the time that they may take.
_ENCODED_PREDICTIONS, _ENCODED_WORK = 2**24, Work(seconds=60.0)
# The search for a cause looks at every wrong row, up to this many.
_DIAGNOSED = 24
# The most explained rows that are tried as the background.
_OWN_BACKGROUND = 1000
_METHODS = {
    "deeplift": "shap's DeepExplainer or captum's DeepLiftShap",
    "aumann_shapley": "integrated gradients",
}

# Another convention


def find_convention(
    check: Check, trial: Trial, compared: Comparison, *, is_undeclared: bool
) -> Cause | None:
    """Find the convention by which wrong values are right, if there is one.

    The rows that are tested depend on counted work alone. If a convention has the right sums, and
    the clock stops its test, the result is `NOT_RULED_OUT`, so a slow machine never gives FAILED.

    Args:
        is_undeclared: Whether nothing says how the values were computed, as for stored ones.
    """
    # No convention has a missing or infinite value.
    if check.name != "values" or not np.isfinite(compared.actual[compared.wrong]).all():
        return None
    rows = _wrong_rows(compared)[:_EVIDENCE]
    declared = replace(trial.truth[rows].problem, index=trial.index)
    seen, untested = _observation(declared, compared, rows), None
    with np.errstate(all="ignore"):
        for listed_cause in (each for each in CAUSES.values() if each.is_convention):
            for cause, guess in listed_cause.guesses(seen):
                try:
                    problem = guess.output
                    if isinstance(problem, Problem) and _answers(trial, problem, compared, rows):
                        return cause
                except TooCostly:
                    untested = untested or cause
                except (UsageError, OracleError):
                    # The model does not have this reading.
                    continue
        for find in (_rows_as_background, _network_method) if is_undeclared else ():
            with suppress(UsageError, OracleError):
                if found := find(trial, declared, compared, rows):
                    return found
    try:
        if summed := _summed_columns(trial, compared):
            return summed
    except TooCostly:
        if _may_add_up(trial, declared, compared.actual[rows]):
            untested = untested or conventions.COLUMNS_SUMMED
    return untested and conventions.not_ruled_out(untested)


def convention_of_names(
    trial: Trial, compared: Comparison, is_right: Callable[[Truth, Ints], bool]
) -> Cause | None:
    """Find the convention by which wrong reasons without values are right, if there is one.

    Args:
        is_right: Whether the reasons of some of the trial's rows agree with a truth of those rows.
    """
    # A few names can fit by chance, so rows that are right as they stand must fit too.
    wrong = _wrong_rows(compared)[: _EVIDENCE // 2]
    rows = np.array([*wrong, *np.setdiff1d(spread(len(trial.truth), _EVIDENCE // 2), wrong)])
    part, untested = trial.truth[rows], None
    seen = Observation.of(part.problem, "values", part.values, part.values, 0 * part.values)

    def answers(problem: Problem, some: Ints) -> bool:
        if problem.model.n_outputs != part.problem.model.n_outputs:
            return False
        tested, truth = screen.sample(problem, cost_of(problem), _WORK, trial.seed)
        if not is_right(truth, some[tested]):
            return False
        if truth.margin is not None:
            raise TooCostly("A sampled reference cannot confirm the order of close values.")
        return True

    with np.errstate(all="ignore"):
        for listed_cause in (each for each in CAUSES.values() if each.is_convention):
            for cause, guess in listed_cause.guesses(seen):
                try:
                    if isinstance(guess.output, Problem) and answers(guess.output, rows):
                        return cause
                except TooCostly:
                    untested = untested or cause
                except (UsageError, OracleError):
                    continue
        with suppress(UsageError, OracleError):
            # With one row as its own background, an empty list would be right.
            if len(rows) > 1 and (found := _as_background(trial, part.problem, rows, answers)):
                return found
    return untested and conventions.not_ruled_out(untested)


def _rows_as_background(
    trial: Trial, problem: Problem, compared: Comparison, rows: Ints
) -> Cause | None:
    # With one row as its own background, zeros would be right.
    if not compared.actual[rows].any():
        return None
    return _as_background(
        trial, problem, rows, lambda other, some: _answers(trial, other, compared, some)
    )


def _as_background(
    trial: Trial, problem: Problem, rows: Ints, answers: Callable[[Problem, Ints], bool]
) -> Cause | None:
    """The convention, if the explained rows were the background, and the audit got none."""
    X = trial.truth.problem.X
    count = X.shape[0]
    if problem.game.background is not None:
        return None
    forms = {("your rows", "background=X"): np.arange(count)} if count <= _OWN_BACKGROUND else {}
    if len(kept := backgrounds.kept_by_shap(count)) < count:
        words = f"shap's sample of {len(kept)} of your rows"
        forms[words, f"background=shap.utils.sample(X, {len(kept)})"] = kept
    for (words, option), places in forms.items():
        other = replace(problem, game=Interventional(take(X, places), groups=problem.game.groups))
        # One row rules out most values at little cost.
        tests = (other.with_rows(slice(1)), rows[:1]), (other, rows)
        if all(answers(each, some) for each, some in tests):
            return conventions.ROWS_AS_BACKGROUND.filled(rows=words, option=option)
    return None


def _network_method(
    trial: Trial, problem: Problem, compared: Comparison, rows: Ints
) -> Cause | None:
    """The convention, if these are a torch module's DeepLIFT values or integrated gradients."""
    if not isinstance(problem.model, TorchModule) or problem.index != SHAPLEY or problem.game.link:
        return None
    actual, error = compared.actual[rows], compared.error[rows].max()
    if problem.game.background is None or not _may_add_up(trial, problem, actual):
        return None
    for name, source in _METHODS.items():
        method = declared_index(name, 1)
        truth = Truth.of(replace(problem, index=method), _ENCODED_WORK)
        if truth.unknown or np.abs(actual - truth.values).max() > error / 4:
            continue
        tolerance = replace(trial.tolerance, steps=method.least_steps)
        if not tolerance.compare(truth, "", truth.values, actual, ()).wrong.any():
            return conventions.NETWORK_METHOD.filled(name, title=method.title, source=source)
    return None


def _answers(trial: Trial, problem: Problem, compared: Comparison, rows: Ints) -> bool:
    """Whether these rows' values are right for the problem. Raises TooCostly if that stays open."""
    # A partial export has no bound on the values that it leaves out.
    actual, is_stated = compared.actual[rows], np.isfinite(compared.bound[rows])
    if problem.model.n_outputs != trial.truth.problem.model.n_outputs:
        return False
    if problem.game.background is None:
        tested, truth = np.arange(len(actual)), Truth.of(problem)
    elif problem.index.is_flat or not is_stated.all() or _may_add_up(trial, problem, actual):
        tested, truth = screen.sample(problem, cost_of(problem), _WORK, trial.seed)
    else:
        return False
    actual = np.where(is_stated[tested], actual[tested], truth.values)
    if trial.tolerance.compare(truth, "", truth.values, actual, ()).wrong.any():
        return False
    if screen.resolution_of(truth) > screen.COARSEST:
        raise TooCostly("The reference is too coarse to confirm the convention or to rule it out.")
    return True


def _may_add_up(trial: Trial, problem: Problem, actual: Floats) -> bool:
    """Rule out most conventions by a few predictions, since the values must add up."""
    sums, stated = actual.sum(axis=1).reshape(len(actual), -1), trial.tolerance
    share = 0.01 + (stated.share or 0) * problem.n_players
    rounding = 0 if stated.decimals is None else problem.n_players * 10.0**-stated.decimals
    slack = share * np.abs(actual).sum(axis=1).max() + rounding
    return bool(np.abs(problem.totals() - sums).max() <= slack)


def _summed_columns(trial: Trial, compared: Comparison) -> Cause | None:
    """The cause, if each feature's value is the sum of the right values of its encoded columns."""
    errors = np.where(compared.wrong, compared.error, 0)
    worst = np.unravel_index(errors.argmax(), errors.shape)
    others = np.setdiff1d(_wrong_rows(compared)[:_EVIDENCE], worst[0])
    rows = np.array([worst[0], *others])
    if not (found := _truth_by_column(trial.truth[rows].problem)):
        return None
    by_column, features = found
    if (most := int(np.bincount(features).max())) == 1:
        return None
    rows = rows[: len(by_column)]
    actual = compared.actual[rows]
    sums = np.zeros_like(actual)
    np.add.at(sums.swapaxes(0, 1), features, by_column.values.swapaxes(0, 1))
    if trial.tolerance.compare(trial.truth[rows], "", sums, actual, (), 2, most).wrong.any():
        return None
    largest = trial.truth.largest[(worst[0], *worst[2:])]
    share = f" ({errors[worst] / largest:.1%} of that row's largest)" if largest else ""
    return conventions.COLUMNS_SUMMED.filled(error=f"{errors[worst]:.3g}", share=share)


def _truth_by_column(problem: Problem) -> tuple[Truth, Ints] | None:
    """The truth with each encoded or grouped column as a player, and each column's feature.

    It holds as many of the first rows as a fixed number of predictions allows.

    Raises:
        TooCostly: if the model is too slow for those predictions.
    """
    if problem.index.variant:
        return None
    problem = replace(problem, index=SHAPLEY)
    try:
        if (features := encoded_players(problem)) is not None:
            apart = on_encoded_columns(problem)
            assert apart is not None
        elif problem.game.groups is not None:
            features = problem.game.players(problem.X.shape[1])
            apart = replace(problem, game=replace(problem.game, groups=None), names=None)
        else:
            return None
        count = int((np.cumsum(cost_of(apart).predictions) <= _ENCODED_PREDICTIONS).sum())
        return (Truth.of(apart.with_rows(slice(count)), _ENCODED_WORK), features) if count else None
    except TooCostly:
        raise
    except UsageError:
        # The model has no game over these columns.
        return None


# Stored values in another order


def columns_reordered(
    problem: Problem, given: Floats, wrong: Ints, tolerance: Tolerance, *, is_labelled: bool
) -> Cause | None:
    """The cause, if the values are right for a pipeline's transformed columns, in their order.

    Values that carry the names of X claim to be in its order, so for them it is no convention.
    """
    rows = wrong[:_EVIDENCE]
    some = problem.with_rows(rows)
    features = encoded_players(some)
    if features is None or len(features) != problem.n_players:
        return None
    try:
        found = _truth_by_column(some)
    except TooCostly:
        return None if is_labelled else conventions.not_ruled_out(conventions.ENCODED_ORDER)
    if found is None:
        return None
    truth = found[0]
    if tolerance.compare(truth, "", truth.values, given[rows[: len(truth)]], ()).wrong.any():
        return None
    names = truth.problem.player_names or [f"column {j} of X" for j in features]
    cause = conventions.ENCODED_ORDER.filled(columns=listed(names, 8))
    return replace(cause, is_convention=not is_labelled)


def rows_reordered(truth: Truth, given: Floats, wrong: Ints, tolerance: Tolerance) -> Cause | None:
    """The cause, if wrong rows hold other rows' values, and each column holds the right numbers.

    The second test is needed because a misrouted row can also get another row's values.
    """
    true, given = (each.reshape(len(truth), -1) for each in (truth.values, given))
    largest = truth.largest.reshape(len(truth), -1).max(axis=1)
    slack = (PASSING_SHARE + (tolerance.share or 0)) * largest
    slack += 0 if tolerance.decimals is None else 0.5 * 10.0**-tolerance.decimals
    # Up to 32 wrong rows are looked up among the true ones.
    for at in wrong[:: math.ceil(len(wrong) / 32)]:
        row = given[at]
        top = np.abs(row).argmax()
        # A small error leaves a row near its own values, and so near those of a row like it.
        allowed = np.minimum(slack, np.abs(true[at] - row).max() / 2)
        near = np.flatnonzero(np.abs(true[:, top] - row[top]) <= allowed)
        if not (np.abs(true[near] - row) <= allowed[near, None]).all(axis=1).any():
            return None
    gaps = (np.abs(np.sort(a) - np.sort(b)).max() for a, b in zip(true.T, given.T, strict=True))
    return conventions.ROWS_REORDERED if all(gap <= slack.max() for gap in gaps) else None


# What only many rows show


def with_all_rows(cause: Cause | None, trial: Trial, compared: Comparison) -> Cause | None:
    """Add to the cause of wrong values what all rows show. Without a cause, look for one there."""
    wrong = _wrong_rows(compared)
    some = wrong[spread(len(wrong), _EVIDENCE)]
    seen = _observation(trial.truth[some].problem, compared, some)
    if cause is None:
        rows = spread(len(trial.truth), SAMPLE)
        if behaviour.is_noise(_observation(trial.truth[rows].problem, compared, rows)):
            return behaviour.NOISE
        with np.errstate(all="ignore"):
            return behaviour.rounding_on_long_paths(seen) if len(some) else None
    more = [_rows_explained(cause, seen) if len(wrong) > _DIAGNOSED else ""]
    if cause.key == outputs.margins_rescaled.key:
        more.append(_distance_to_probability(trial, compared))
    if cause.key == backgrounds.background_zeros.key and isinstance(seen.problem.model, Linear):
        more.append(
            "These values are coefficient × value. A SHAP value is coefficient × (value − its "
            "mean over the background)."
        )
    return replace(cause, sentence=" ".join(filter(None, [cause.sentence, *more])))


def _rows_explained(cause: Cause, seen: Observation) -> str:
    """Say so if the cause fails on a random sample of the wrong rows. Few rows suggested it."""
    if cause.name not in CAUSES:
        return ""
    seen = replace(seen, slack=2 * seen.slack)
    with np.errstate(all="ignore"):
        forms = [g for each, g in CAUSES[cause.name].guesses(seen) if each.group == cause.group]
        if not forms or any(map(seen.matches, forms)):
            return ""
        misses = (np.abs(seen.actual - seen.output_of(each)) for each in forms)
        count = max(int((each <= seen.slack).all(axis=(1, 2)).sum()) for each in misses)
    if not count:
        return "This cause was confirmed on some of the wrong rows, and not on all of them."
    return f"This cause explains only {count} of the {len(seen.true)} wrong rows that were tested."


def _distance_to_probability(trial: Trial, compared: Comparison) -> str:
    """Say how far values that add up to the probability are from its true Shapley values."""
    problem = trial.truth[np.arange(min(_EVIDENCE, len(trial.truth)))].problem
    model = conventions.on_scale(problem, "probability")
    if model is None or model.n_outputs > 1 or problem.game.background is None:
        return ""
    problem = replace(problem, model=model, index=SHAPLEY)
    rows, truth = screen.sample(problem, cost_of(problem), _WORK, trial.seed)
    error = np.abs(compared.actual[rows] - truth.values).max()
    margin = 0 if truth.margin is None else truth.margin.max()
    about = f" ± {margin:.2g}, by a sampled reference," if margin else ""
    return (
        f"On {counted(len(rows), 'row')}, they are up to {error:.3g}{about} off the true values of "
        f"the probability, which reach {truth.largest.max():.3g}."
    )


def _wrong_rows(compared: Comparison) -> Ints:
    return np.flatnonzero(compared.wrong.reshape(len(compared.wrong), -1).any(axis=1))


def _observation(problem: Problem, compared: Comparison, rows: Ints) -> Observation:
    arrays = (each[rows] for each in (compared.expected, compared.actual, compared.bound))
    return Observation.of(problem, "values", *arrays)


# What to do

# A larger error, as a share of its row's largest value, is no estimate that anyone would accept.
LARGEST_ESTIMATE = 0.2


def remedy_for_owner(
    check: Check,
    trial: Trial,
    compared: Comparison | None,
    cause: Cause | None,
    *,
    share: float = 0.0,
    may_lack_facts: bool = False,
    may_be_kernel: bool = False,
    is_generated: bool = False,
    may_call: bool = False,
) -> str:
    """What a model's owner can do about a failure. `notes` adds where the true values are.

    Args:
        compared: The wrong numbers, or None if the explainer gave no answer.
        share: The largest error, as a share of its row's largest true value.
        may_lack_facts: Whether most rows are wrong, and the audit may not have been told how the
            values were made.
        may_be_kernel: Whether the values could come from shap's KernelExplainer.
        is_generated: Whether the rows are generated ones, and not the user's.
        may_call: Whether the explainer may be called again, to try out a remedy.
    """
    steps = [cause.workaround] if cause and cause.workaround else []
    if compared and not trial.explainer.sampling:
        steps += _option_that_fits(check, trial, compared, share)
    if compared and check.name == "values" and not steps and _drops_features(trial, compared):
        if _drops_missing_values(trial, compared):
            steps.append(
                "Features that are NaN in the row get exactly zero, though they matter. shap's "
                "PartitionExplainer and CoalitionExplainer have that bug: they never mask a NaN. "
                "Use ExactExplainer or PermutationExplainer for such rows."
            )
        elif may_be_kernel:
            steps.append(
                "Features that matter get exactly zero. If the values come from KernelExplainer, "
                "pass it l1_reg=False, which turns off its feature selection."
            )
    if compared and cause is None and check.name == "values" and may_lack_facts:
        steps += _what_the_audit_may_lack(trial, compared)
    if compared and may_call and _is_right_in_float32(check, trial):
        steps.append(
            "Cast the rows and the background to float32 before you predict and explain. The "
            "audit tried that, and the values were then right."
        )
    if not steps:
        steps.append("Do not use these values." if compared else "Use another explainer here.")
    if is_generated:
        steps.append(
            "If such rows cannot occur, skip the generated rows with search=False or --no-search."
        )
    if cause and not cause.workaround:
        steps.append(f"To fix the explainer: {cause.remedy}")
    return " ".join(steps)


def _what_the_audit_may_lack(trial: Trial, compared: Comparison) -> Iterator[str]:
    """Name the facts about the values that the audit needs, and may not have been given."""
    decimals = outputs.decimals_in(compared.actual)
    # Any number looks rounded to the last digits of a float32, and true values can be short too.
    is_coarse = decimals is not None and 10.0**-decimals > 1e-5 * np.abs(compared.actual).max()
    is_rounded = is_coarse and outputs.decimals_in(compared.expected) != decimals
    if is_rounded and trial.tolerance.decimals is None:
        yield f"The values look rounded, which can hide the cause. Pass decimals={decimals}."
    if trial.case.background is None:
        yield (
            "If the values were computed with background data, pass that very background. Without "
            "one, the audit expects path-dependent values, as from TreeExplainer(model)."
        )
    elif _has_another_base(compared):
        yield (
            "Each row's sum is off by the same amount, as with another background. Pass the very "
            "rows and weights that the values were computed with. If those are lost, compute the "
            "values again."
        )


def _has_another_base(values: Comparison) -> bool:
    """Whether the sums of several rows all miss the true ones by about the same amount."""
    with np.errstate(all="ignore"):
        shift = (values.actual - values.expected).sum(axis=1)
        size = np.abs(shift).min(axis=0)
        is_shifted = size > values.bound.sum(axis=1).max(axis=0)
        return len(shift) > 2 and bool((is_shifted & (np.ptp(shift, axis=0) < size / 10)).all())


def _drops_features(trial: Trial, compared: Comparison) -> bool:
    """Whether most wrong rows have a zero for a feature that matters, in a sampler's game."""
    dropped = (compared.wrong & (compared.actual == 0)).reshape(len(compared.wrong), -1)
    is_own_code = "model" in trial.explainer.arguments
    is_common = 2 * dropped.any(axis=1).sum() > len(_wrong_rows(compared))
    return trial.case.background is not None and not is_own_code and bool(is_common)


def _drops_missing_values(trial: Trial, compared: Comparison) -> bool:
    """Whether each wrong row has a NaN, and each feature that is NaN gets exactly zero."""
    rows = _wrong_rows(compared)[:SAMPLE]
    problem, actual = trial.truth[rows].problem, compared.actual[rows]
    if problem.game.groups is not None:
        return False
    missing = np.isnan(problem.encoded.X)
    if missing.shape != actual.shape[:2]:
        return False
    return bool(missing.any(axis=1).all() and not actual[missing].any())


def reason_for_doubt(
    check: Check, trial: Trial, compared: Comparison, *, rows: int, share: float
) -> str:
    """Say why errors on so many rows get no verdict, and what would settle it.

    See `remedy_for_owner` for `share`.
    """
    steps = list(_option_that_fits(check, trial, compared, share))
    if trial.tolerance.steps:
        doubt = (
            f"On {rows:,} of the rows, a number is too far off for a pass. That could come from "
            f"integrating with only {trial.tolerance.steps} steps. Take more steps (n_steps in "
            "captum), with a Gauss or midpoint rule."
        )
        return " ".join([doubt, *steps])
    if trial.tolerance.precision != trial.truth.problem.model.precision:
        steps.append('If the values were computed in float64, pass precision="float64".')
    doubt = (
        f"On {rows:,} of the rows, a number is off by over {PASSING_SHARE:.1%} of the row's "
        "largest true value. That could be rounding error, since the numbers inside the model are "
        "much larger than its SHAP values."
    )
    return " ".join([doubt, *steps])


def _option_that_fits(
    check: Check, trial: Trial, compared: Comparison, share: float
) -> Iterator[str]:
    """The option of `audit` under which these errors would pass, if there is one."""
    decimals = outputs.decimals_of(compared.expected, compared.actual, compared.bound)
    if decimals is not None and decimals != trial.tolerance.decimals:
        yield f"If the numbers were rounded on purpose, pass decimals={decimals}."
    elif check.name == "base" and _may_lack_offset(trial.truth.problem, compared):
        yield "The base varies by row. If that is a base_margin or init_score, pass it as offset."
    elif check.name == "values" and 0 < share <= LARGEST_ESTIMATE:
        step = 10 ** math.floor(math.log10(share))
        enough = math.floor(share / step + 1) * step
        yield f"To accept estimates with such errors, pass tolerance={enough:g}."


def _may_lack_offset(problem: Problem, base: Comparison) -> bool:
    takes_one = problem.model.origin is not None and problem.model.origin.replaced is not None
    varies = (np.ptp(base.actual, axis=0) > 2 * base.bound.max(axis=0)).any()
    return takes_one and problem.offset is None and bool(varies)


def _is_right_in_float32(check: Check, trial: Trial) -> bool:
    case = trial.case
    assert isinstance(case, UserCase)
    if "float32" in case.traits or "X" not in trial.explainer.arguments:
        return False
    narrow = (
        replace(case, X=as_float32(case.X))
        if case.is_background_fixed
        else case.map_rows(as_float32)
    )
    try:
        return narrow.key != case.key and verdict_of(check, trial.with_case(narrow)) is True
    except UsageError:
        return False
