"""Causes in which the right numbers are spoilt at the end: zeroed, reordered, scaled or rounded."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shapcheck import models
from shapcheck.causes.cause import Guess, Guesses, Observation, count_sizes, declare
from shapcheck.contract.arrays import Floats
from shapcheck.contract.words import counted
from shapcheck.games import Interventional, PathDependent, Shapley
from shapcheck.models import Function
from shapcheck.models.composed import INVERSES, Linked

_SUBJECTS = {
    "values": "The values are",
    "base": "The base value is",
    "interactions": "The interaction values are",
}
# The most rows for which a guess solves the game once for each row.
_MAX_ROWS = 200
_MAX_DECIMALS = 8
_logistic = INVERSES["logit"]

_TRUE_BASE = "Return v(∅) as the base: the model's mean output when no feature is known."
_COLUMN_ORDER = "Return the values in the order of the columns of X."
_CHECK_COLUMNS = "Check the order and the names of the columns of the values against X."

# Zeros


@declare(
    "Skip a feature only if it is exactly equal in the row and the background.", game=Interventional
)
def close_values_skipped(seen: Observation) -> Guesses:
    """A feature that is close to the background, by a tolerance such as np.isclose's, is treated as
    unchanged and gets no credit.
    """
    rows = seen.background
    if len(seen.X) > _MAX_ROWS or seen.part != "values":
        return
    if any((np.isclose(rows, x) & (rows != x)).any() for x in seen.X):
        by_row = [
            replace(seen.with_background(np.where(np.isclose(rows, x), x, rows)), X=x[None])
            for x in seen.X
        ]
        may_match = seen.adds_up_to(np.concatenate([each.totals() for each in by_row]))
        yield np.concatenate(list(map(seen.exact_output, by_row))) if may_match else seen.no_match


@declare(
    "Find the code that leaves this output at zero. If the explainer cannot compute it, report "
    "an error instead.",
    is_description=True,
)
def all_zero(seen: Observation) -> Guesses:
    """{subject} {zero}."""
    words = {"subject": _SUBJECTS[seen.part], "zero": "zero" if seen.part == "base" else "all zero"}
    yield Guess(np.zeros_like(seen.true), seen.part, words)


# The base value


@declare("Add the value of each tree that is a single leaf to the base.")
def lone_leaves_dropped(seen: Observation) -> Guesses:
    """The base value leaves out the trees that have no split."""
    if seen.part == "base" and (model := seen.trees) is not None:
        lone = tuple(tree for tree in model.trees if len(tree.feature) == 1)
        if lone:
            yield seen.true - replace(model, trees=lone).predict(seen.X) + model.base


@declare(_TRUE_BASE)
def wrong_base(seen: Observation) -> Guesses:
    """The base value {what}."""
    if seen.part != "base":
        return
    model, true = seen.problem.model, seen.true
    for key, what, base in (
        ("no-intercept", "lacks the model's intercept", true - model.intercept),
        ("intercept-twice", "counts the model's intercept twice", true + model.intercept),
        ("intercept-alone", "is the model's intercept alone", 0 * true + model.intercept),
        ("prediction", "is the row's own prediction", model.evaluate(seen.X)),
    ):
        yield Guess(base, key, {"what": what})


# Order


@declare(_COLUMN_ORDER, _CHECK_COLUMNS)
def features_reversed(seen: Observation) -> Guesses:
    """The features are in reverse order."""
    if seen.part != "base" and seen.true.shape[1] > 1:
        yield _moved_features(seen, np.flip(seen.true, _feature_axes(seen)))


@declare("Return the results in the order of the rows of X.")
def rows_reversed(seen: Observation) -> Guesses:
    """The rows are in reverse order."""
    if seen.part != "base" and len(seen.true) > 1:
        yield seen.true[::-1]


@declare("Return the results in the order of the model's outputs.")
def outputs_reversed(seen: Observation) -> Guesses:
    """The outputs are in reverse order."""
    if seen.part != "base" and seen.true.shape[-1] > 1:
        yield seen.true[..., ::-1]


@declare(
    "Explain the output that is asked for.",
    "Check which class was explained, such as captum's target, and pass that one as output.",
)
def other_output(seen: Observation) -> Guesses:
    """These are the values of output {detail}."""
    problem, origin = seen.original, seen.original.model.origin
    if seen.part != "values" or origin is None or origin.chosen_output is None:
        return
    # Two probabilities are each other's negatives, which `sign_flipped` says.
    if problem.offset is not None or seen.equals(-seen.true):
        return
    rows = problem.X, problem.game.background
    whole = models.read(
        origin.source, *rows, model_output=origin.model_output, sources=origin.sources
    )
    # Only the output whose sums fit best is solved, since there can be a thousand.
    misses = np.abs(replace(problem, model=whole).totals() - seen.actual.sum(axis=1)).max(axis=0)
    if (best := int(misses.argmin())) != origin.chosen_output:
        yield Guess(replace(problem, model=models.with_output(whole, best)).encoded, best)


@declare(f"{_COLUMN_ORDER} Look for an index that is off by one.", _CHECK_COLUMNS)
def features_shifted(seen: Observation) -> Guesses:
    """The features are shifted by one place."""
    if seen.part != "base":
        for step in (1, -1):
            yield _moved_features(seen, np.roll(seen.true, step, _feature_axes(seen)))


@declare(
    "Move an axis with transpose, permute or moveaxis, and never with reshape or view.",
    "Give the values the same order of axes as X.",
)
def axes_moved(seen: Observation) -> Guesses:
    """The numbers are right, but {what}."""
    view = seen.original.model.schema.view
    if seen.part != "values" or view is None or seen.problem.game.groups:
        return
    cells = [each[0] for each in view.split(np.arange(view.width)[None])]
    known = {tuple(range(view.width))}
    for at, own in enumerate(cells if seen.true.shape[1] == view.width else ()):
        channels = "channels-first and channels-last are mixed up"
        pairs = [(axis, axis + 1) for axis in range(own.ndim - 1)]
        forms = [(f"{a}-{b}", f"a row's axes {a} and {b} are swapped", (a, b)) for a, b in pairs]
        # These come last, since with one channel such a move only transposes the image.
        forms += [("channels", channels, move) for move in ((0, -1), (-1, 0)) if own.ndim > 2]
        for key, what, move in forms:
            moved = [*cells[:at], np.moveaxis(own, *move), *cells[at + 1 :]]
            order = np.concatenate([each.ravel() for each in moved])
            # The second is the opposite mistake: a reshape where the axis had to be moved.
            for each in (order, np.argsort(order)):
                if tuple(each) not in known:
                    known.add(tuple(each))
                    yield Guess(seen.true[:, each], key, {"what": what})


@declare(_COLUMN_ORDER, _CHECK_COLUMNS, is_description=True)
def features_permuted(seen: Observation) -> Guesses:
    """The numbers are right, but they are given to other features."""
    if seen.part == "values":
        # A weighted sum over the rows tells which true column each given column is.
        weights = np.random.default_rng(0).random((len(seen.true), 1, seen.true.shape[-1]))
        true, actual = ((each * weights).sum(axis=(0, 2)) for each in (seen.true, seen.actual))
        yield Guess(seen.true[:, true.argsort()[actual.argsort().argsort()]], fitted=1)


@declare("Explain each row of X on its own.")
def first_row_repeated(seen: Observation) -> Guesses:
    """Every row gets the result of the first row."""
    if seen.part != "base":
        yield seen.true[:1]


@declare("Explain each of the model's outputs on its own.")
def one_output_repeated(seen: Observation) -> Guesses:
    """Every output gets the result of one output."""
    if seen.part != "base" and seen.true.shape[-1] > 1:
        yield seen.true[..., :1]
        yield seen.true[..., -1:]


def _feature_axes(seen: Observation) -> tuple[int, ...]:
    return tuple(range(1, seen.true.ndim - 1))


def _moved_features(seen: Observation, output: Floats) -> Guess:
    # With two features, any credit that goes to the wrong one looks like another order.
    return Guess(output, fitted=int(seen.true.shape[1] == 2))


# Scale

_LINKS: dict[str, tuple[str, Callable[[Floats], Floats]]] = {
    "logistic": ("the logistic function of the model's output, a probability", _logistic),
    "log-odds": ("the log-odds of the model's output", lambda p: np.log(p / (1 - p))),
    "exponential": ("the exponential of the model's output", np.exp),
}


@declare(
    "Explain the output that was asked for, and apply no further function to it.",
    "If you mean that scale, audit a function that returns it.",
    game=Interventional,
)
def other_scale(seen: Observation) -> Guesses:
    """The wrong output scale is explained: {scale}."""
    model = seen.problem.model

    def linked(link: Callable[[Floats], Floats]) -> Function:
        return Function(lambda rows: link(model.evaluate(rows)), model.width)

    if seen.true.shape[-1] == 1 and seen.problem.has_table:
        for key, (scale, link) in _LINKS.items():
            yield Guess(replace(seen.problem, model=linked(link)), key, {"scale": scale})


@declare(
    "Compute the Shapley values of the output that was asked for. If the rescaled values are "
    'meant for model_output="probability", declare probability="rescaled".',
    'Explain the margin, with model_output="raw".',
    is_description=True,
)
def margins_rescaled(seen: Observation) -> Guesses:
    """These are margin values, rescaled to add up to a probability, as shap's
    model_output='probability' and some recipes give. They are not Shapley values on either output
    scale.
    """
    if seen.part != "values" or seen.true.shape[-1] > 1:
        return
    # Two probabilities differ by at most 1.
    if not seen.adds_up_to(np.clip(seen.actual.sum(axis=1), -1, 1)):
        return
    seen = of_margin(seen)
    yield rescaled_to_probability(seen)
    # shap rescales the values for each background row, and then takes their mean.
    if 0 < seen.problem.game.background_size <= _MAX_ROWS:
        rows = seen.background
        ends, starts = (_logistic(seen.problem.model.evaluate(each)) for each in (seen.X, rows))
        if seen.adds_up_to(ends - starts.mean(axis=0)):
            singles = (replace(seen, problem=seen.with_background(row[None])) for row in rows)
            yield np.mean(list(map(rescaled_to_probability, singles)), axis=0)
    # A user's own recipe rescales TreeExplainer's default values, which use no background.
    for margin in _in_each_game(seen):
        exact = margin.solve(margin.problem)
        gaps = exact.values.sum(axis=1, keepdims=True)
        if margin is not seen:
            yield rescaled_to_probability(margin)
        # It may start from any probability, such as the mean one or zero.
        ends = _logistic(margin.problem.model.evaluate(margin.X))[:, None]
        start = np.median(ends - seen.actual.sum(axis=1, keepdims=True))
        # The start is fitted, and the values of a single feature are then only their sum.
        if seen.true.shape[1] > 1 and len(seen.true) > 2:
            yield Guess(exact.values * (ends - start) / gaps, fitted=1)


@declare(
    "Apply the link only to the sum of the base and all values of a row. For values on the scale "
    "of the prediction, explain that output.",
    "Keep the values on the margin's scale, and convert only base + sum. For values on the scale "
    "of the prediction, explain that output with a background, and audit with "
    'model_output="probability" or "response".',
)
def link_of_each_value(seen: Observation) -> Guesses:
    """Each margin value was converted on its own, as {formula}. A link holds only for a row's
    whole sum, so these are not Shapley values on either scale.
    """
    # The exponential is never negative, and a change in a probability is at least −1.
    if seen.part != "values" or seen.true.shape[-1] > 1 or seen.actual.min() < -1:
        return
    if not np.ptp(seen.actual):  # A saturated sigmoid gives all ones, and so do many other bugs.
        return
    for margin in _in_each_game(of_margin(seen)):
        is_given = margin.problem is seen.problem
        values = seen.true if is_given else margin.solve(margin.problem).values
        base = (margin.problem.model.evaluate(margin.X) - values.sum(axis=1))[:, None]
        for name, link in (("sigmoid", _logistic), ("exp", np.exp)):
            for formula, output in {
                "f(value)": link(values),
                "f(base + value)": link(base + values),
                "f(base + value) − f(base)": link(base + values) - link(base),
            }.items():
                yield Guess(output, words={"formula": formula.replace("f(", f"{name}(")})


def _in_each_game(seen: Observation) -> list[Observation]:
    """The observation, and for trees with a background also that of the path-dependent game."""
    game = seen.problem.game
    if seen.trees is None or game.background is None or not isinstance(seen.problem.index, Shapley):
        return [seen]
    path = replace(seen.problem, game=PathDependent(groups=game.groups))
    return [seen, replace(seen, problem=path)]


def has_margin(seen: Observation) -> bool:
    """Whether the problem is about another scale than the model's margin."""
    origin = seen.original.model.origin
    is_scaled = origin and origin.model_output != "raw" and origin.link not in (None, "identity")
    return bool(is_scaled) or isinstance(seen.problem.model, Linked)


def of_margin(seen: Observation) -> Observation:
    """The observation with the margin as the model of its problem."""
    model, original = seen.problem.model, seen.original
    if isinstance(model, Linked):
        return replace(seen, problem=replace(seen.problem, model=model.margin))
    if (origin := original.model.origin) is None or not has_margin(seen):
        return seen
    rows = original.X, original.game.background
    margin = models.read(origin.source, *rows, sources=origin.sources)
    return replace(seen, problem=replace(original, model=margin).encoded)


def rescaled_to_probability(seen: Observation) -> Floats:
    """The exact values of a margin f, times (σ(f(x)) − σ(base)) / (f(x) − base)."""
    exact = seen.solve(seen.problem)
    assert exact.base is not None
    gap: Floats = exact.values.sum(axis=1)
    low = _logistic(exact.base)
    secant, tangent = (_logistic(exact.base + gap) - low) / gap, low * (1 - low)
    slope: Floats = np.where(np.abs(gap) > 1e-9, secant, tangent)
    return exact.values * slope[:, None]


@declare(
    "Subtract the output without a feature from the output with it. For a binary classifier, "
    "explain the positive class.",
    "Check which class the values are for.",
    is_description=True,
)
def sign_flipped(seen: Observation) -> Guesses:
    """The sign is flipped, as for the other class of a binary model."""
    yield -seen.true


@declare("Divide by the number of trees.")
def trees_summed(seen: Observation) -> Guesses:
    """The trees of a forest are summed, and the model averages them."""
    if (count := _trees_per_output(seen)) > 1:
        yield seen.true * count


@declare("Do not divide by the number of trees.")
def trees_averaged(seen: Observation) -> Guesses:
    """The trees are averaged, and the model sums them."""
    if (count := _trees_per_output(seen)) > 1:
        yield seen.true / count


@declare("Divide by the number of background rows.")
def background_summed(seen: Observation) -> Guesses:
    """The background rows are summed, and not averaged."""
    if (count := seen.problem.game.background_size) > 1:
        yield seen.true * count


@declare(
    "Remove that factor. Look at the units, and at what a sum is divided by.",
    is_measured=True,
    is_description=True,
)
def multiple(seen: Observation) -> Guesses:
    """{subject} {detail} times the truth."""
    true = seen.true
    # Any one number is a multiple of any other.
    if count_sizes(true[np.abs(true) > seen.slack]) >= 2 and seen.actual.any():
        factor = float((seen.actual * true).sum() / (true * true).sum())
        yield Guess(factor * true, f"{factor:.6g}", {"subject": _SUBJECTS[seen.part]}, factor)


def _trees_per_output(seen: Observation) -> int:
    return 0 if seen.trees is None else sum(tree.output == 0 for tree in seen.trees.trees)


# Tidying


@declare("Return the numbers unrounded.", is_measured=True, is_description=True)
def rounded(seen: Observation) -> Guesses:
    """The numbers are right, but rounded to {places}."""
    if (decimals := decimals_of(seen.true, seen.actual, seen.slack)) is not None:
        yield Guess(seen.actual, decimals, {"places": counted(decimals, "decimal")})


def decimals_of(true: Floats, actual: Floats, slack: Floats) -> int | None:
    """To how many decimals `actual` is the truth rounded. None if it is no rounding of it."""
    if (decimals := decimals_in(actual)) is None:
        return None
    is_near = (np.abs(actual - true) <= 0.5 * 10.0**-decimals + slack).all()
    return decimals if is_near else None


def decimals_in(numbers: Floats) -> int | None:
    """To how many decimals the numbers seem to be rounded, or None if they do not."""
    # A few numbers can be whole or short by chance.
    if len(np.unique(numbers)) <= 2:
        return None
    for decimals in range(_MAX_DECIMALS + 1):
        if np.isclose(numbers, np.round(numbers, decimals), rtol=2**-23, atol=0).all():
            return decimals
    return None


@declare("Return the values with their signs.")
def signs_lost(seen: Observation) -> Guesses:
    """These are absolute values: the signs are lost."""
    if seen.part == "values":
        yield np.abs(seen.true)


@declare(f"{_TRUE_BASE} The values must add up to the prediction minus that base.")
def base_shared_out(seen: Observation) -> Guesses:
    """The base value is shared out among the features, so their values add up to the whole
    prediction.
    """
    if seen.part == "values":
        base = replace(seen, part="base").exact_output(seen.problem)
        yield seen.true + base[:, None] / seen.true.shape[1]
    elif seen.part == "base":
        yield np.zeros_like(seen.true)


@declare(
    "Turn off the selection of features. In shap, pass l1_reg=False.",
    "Pass l1_reg=False.",
    is_description=True,
)
def ten_features(seen: Observation) -> Guesses:
    """Only 10 features get a value, as with KernelExplainer's default."""
    kept, needed = (seen.actual != 0), (np.abs(seen.true) > seen.slack)
    if seen.part == "values" and kept.sum(axis=1).max() == 10 < needed.sum(axis=1).max():
        yield seen.actual


@declare(
    "Do not set small values to zero. A model's outputs can be of any size.", is_description=True
)
def small_values_zeroed(seen: Observation) -> Guesses:
    """Small values are set to zero."""
    dropped = (seen.actual == 0) & (np.abs(seen.true) > seen.slack)
    if seen.part != "values" or not dropped.any():
        return
    if np.abs(seen.true[dropped]).max() < np.abs(seen.true).max() / 50:
        yield np.where(dropped, 0, seen.true)


def _all_values_small(seen: Observation) -> Guesses:
    if 0 < np.abs(seen.true).max() < 1e-6:
        yield np.zeros_like(seen.true)


REASONS_FOR_ZEROS = (
    close_values_skipped,
    replace(small_values_zeroed, reproduce=_all_values_small),
    lone_leaves_dropped,
    all_zero,
)
