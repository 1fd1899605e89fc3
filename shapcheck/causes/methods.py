"""Causes in the method itself: how it builds hybrid rows, and how it shares out their outputs.

A hybrid row takes a coalition's features from the explained row, and the others from a background
row.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from shapcheck import games
from shapcheck.causes.cause import Guess, Guesses, Observation, declare
from shapcheck.contract.arrays import Bools, Floats
from shapcheck.contract.errors import Unsupported
from shapcheck.games.game import innovations
from shapcheck.models import Function
from shapcheck.models.libraries.torch import TorchModule
from shapcheck.models.parametric import Layered
from shapcheck.networks.methods import tail_in

# Inputs that are altered before the model sees them

_AS_FLOATS = "Pass the rows and the background to the explainer as floats."


@declare("Keep the rows and the background in float64.")
def inputs_in_float32(seen: Observation) -> Guesses:
    """The inputs are rounded to float32, which the model does not do."""
    yield from seen.with_cells(lambda rows: rows.astype(np.float32).astype(np.float64))


@declare("Pass missing values to the model as they are.")
def nan_as_zero(seen: Observation) -> Guesses:
    """The inputs have their missing values replaced by zero."""
    # If the explainer got zeros there, it has replaced nothing.
    if not seen.is_sparse and seen.marker != 0:
        yield from seen.with_cells(lambda rows: np.where(np.isnan(rows), 0.0, rows))


@declare("Treat only NaN as missing. A test for finite numbers also catches infinities.")
def infinities_as_missing(seen: Observation) -> Guesses:
    """The inputs have their infinite values replaced by missing ones."""
    yield from seen.with_cells(lambda rows: np.where(np.isinf(rows), np.nan, rows))


@declare("Pass infinite values to the model as they are, and do not replace them by large numbers.")
def infinities_made_finite(seen: Observation) -> Guesses:
    """The inputs have their infinite values replaced by finite ones."""
    if np.isinf(np.vstack(seen.problem.tables)).any():
        yield from seen.with_cells(np.nan_to_num)


@declare(
    "Mix rows with background rows in a float array, whatever the dtypes of the inputs.", _AS_FLOATS
)
def inputs_truncated(seen: Observation) -> Guesses:
    """The inputs have their fractions cut off, as an integer array does."""

    def into_integers(mask: Bools, x: Floats, b: Floats) -> Floats:
        # The row is written into a copy of an integer background. Its own prediction is made apart.
        is_whole_row = (mask | (x == b).all(axis=2, keepdims=True)).all(axis=3, keepdims=True)
        return np.where(is_whole_row, x, np.where(mask, np.trunc(x), b))

    yield from seen.with_cells(np.trunc)
    if (
        seen.problem.game.background_size
        and seen.problem.has_table
        and (np.trunc(seen.X) != seen.X).any()
    ):
        yield Guess(partial(_with_hybrids, seen, into_integers))


# Other rules than Shapley's


def _sizes(members: Bools) -> Floats:
    return np.asarray(members.sum(axis=1, keepdims=True), dtype=np.float64)


def _banzhaf(members: Bools) -> Floats:
    shares = games.MOBIUS_INDICES["banzhaf"].shares(1, members.shape[1])
    return np.asarray(members * shares[members.sum(axis=1, keepdims=True)])


def _to_last(members: Bools) -> Floats:
    return np.asarray(members & (members.cumsum(axis=1) == _sizes(members)), dtype=np.float64)


def _to_first(members: Bools) -> Floats:
    return _to_last(members[:, ::-1])[:, ::-1]


# A rule takes the `(2^M, M)` matrix of the members of each coalition, and gives each member's
# share of that coalition's Möbius coefficient. Shapley's rule gives all members equal shares.
_RULES: dict[str, tuple[str, Callable[[Bools], Floats]]] = {
    "banzhaf": ("Banzhaf values, which weigh all coalitions alike", _banzhaf),
    "leave-one-out": ("leave-one-out effects, v(all) − v(all but i)", lambda m: m.astype(float)),
    "alone": ("single-feature effects, v(i) − v(∅)", lambda m: m * (_sizes(m) == 1) * 1.0),
    "forwards": ("the contributions in one fixed order, first feature to last", _to_last),
    "backwards": ("the contributions in one fixed order, last feature to first", _to_first),
    "two-orders": (
        "the mean over two orders, forwards and backwards",
        lambda m: (_to_first(m) + _to_last(m)) / 2,
    ),
}
# These rules add up already, so rescaling or shifting their values changes nothing.
_BY_ORDERS = ("forwards", "backwards", "two-orders")
_ALL_ORDERS = (
    "Average each feature's contribution over all orders of the features. That weighs a coalition "
    "S of the others by |S|! (M − |S| − 1)! / M!."
)


@declare(
    "Use TreeSHAP, which follows both branches at an unknown feature.",
    "Turn off approximate=True or approx_contribs.",
    index=games.Shapley,
)
def saabas(seen: Observation) -> Guesses:
    """These are Saabas values, which follow the row's own path and are not Shapley values."""
    model = seen.trees
    if model is None or seen.part != "values" or seen.problem.game.groups is not None:
        return
    yield model.saabas(seen.X)


@declare(_ALL_ORDERS, index=games.Shapley)
def other_rule(seen: Observation) -> Guesses:
    """These are {rule}. They are not Shapley values."""
    yield from _by_each_rule(seen, lambda raw, total: raw, without=())


@declare(_ALL_ORDERS, index=games.Shapley)
def other_rule_rescaled(seen: Observation) -> Guesses:
    """These are {rule}, rescaled to add up. They are not Shapley values."""

    def rescaled(raw: Floats, total: Floats) -> Floats:
        # A row whose sum is zero has no factor, so any output matches there.
        sums = raw.sum(axis=1, keepdims=True)
        has_factor = np.abs(sums) > seen.slack.max(axis=1, keepdims=True)
        return np.where(has_factor | ~has_factor.any(), raw * total / sums, seen.actual)

    yield from _by_each_rule(seen, rescaled)


@declare(_ALL_ORDERS, index=games.Shapley)
def other_rule_shifted(seen: Observation) -> Guesses:
    """These are {rule}, shifted to add up. They are not Shapley values."""
    yield from _by_each_rule(
        seen, lambda raw, total: raw + (total - raw.sum(axis=1, keepdims=True)) / raw.shape[1]
    )


def _by_each_rule(
    seen: Observation,
    adjust: Callable[[Floats, Floats], Floats],
    without: tuple[str, ...] = _BY_ORDERS,
) -> Guesses:
    """The values by each rule. `adjust` gets those values, and the sums that they should have."""

    def values(rule: Callable[[Bools], Floats]) -> Floats:
        raw = games.mobius(seen.problem.table) @ rule(games.coalitions(seen.problem.n_players))
        return adjust(np.moveaxis(raw, 1, -1), seen.true.sum(axis=1, keepdims=True))

    if seen.part == "values" and seen.problem.has_table:
        for key, (name, rule) in _RULES.items():
            if key not in without:
                yield Guess(partial(values, rule), key, {"rule": name})


# Numbers that are spoilt in hybrid rows, or in the arrays that collect the results


@declare("Collect the results in a float array, and not in one with the dtype of X.", _AS_FLOATS)
def results_truncated(seen: Observation) -> Guesses:
    """The results are cut to whole numbers, as in an array with the dtype of integer rows."""
    # Rounding can leave a whole number just short, and then it loses one.
    low, high = (np.trunc(seen.true + sign * seen.slack) for sign in (-1, 1))
    yield np.where(seen.actual == low, low, high)


@declare(
    "Treat a feature as changed if it is NaN on one side only. A comparison with NaN is false.",
    is_unconditional=True,
    game=games.Interventional,
)
def nan_taken_for_unchanged(seen: Observation) -> Guesses:
    """A missing value is treated as equal to any number. Its feature seems unchanged, and keeps the
    value of the {detail} in every coalition.
    """

    def held(kept: str, by_column: bool, mask: Bools, x: Floats, b: Floats) -> Floats:
        is_same = ~((x < b) | (x > b))
        is_same = np.asarray(is_same.all(axis=2, keepdims=True)) if by_column else is_same
        return np.where(mask | is_same if kept == "row" else mask & ~is_same, x, b)

    if seen.problem.has_table and np.isnan(np.vstack(seen.problem.tables)).any():
        for form in product(("row", "background"), (True, False)):
            yield Guess(partial(_with_hybrids, seen, partial(held, *form)), form[0])


@declare(
    "Select each cell from the row or from the background, and do not multiply by the mask.",
    is_unconditional=True,
    game=games.Interventional,
)
def masked_by_multiplication(seen: Observation) -> Guesses:
    """Rows are mixed by multiplying with a mask. NaN × 0 and inf × 0 are NaN, so such a cell turns
    up as missing where it should be left out.
    """
    problem = seen.problem
    if not problem.has_table or np.isfinite(np.vstack(problem.tables)).all():
        return
    yield _with_hybrids(seen, lambda mask, x, b: mask * x + ~mask * b)
    yield _with_hybrids(seen, lambda mask, x, b: b + mask * (x - b))
    if seen.part == "values" and problem.game.groups is None and problem.index.order == 1:
        # shap's AdditiveExplainer takes one feature at a time, with all others masked to zero.
        alone, background = np.eye(problem.model.width), problem.game.background_rows
        own, others = (
            problem.model.evaluate(rows.reshape(-1, len(alone))).reshape(*rows.shape[:2], -1)
            for rows in (np.where(alone, seen.X[:, None], 0), alone * background[:, None])
        )
        yield own - others.mean(axis=0)


@declare("Collect the model's outputs in a float array.", _AS_FLOATS, game=games.Interventional)
def outputs_truncated(seen: Observation) -> Guesses:
    """The model's outputs are cut to whole numbers, as in an integer array."""
    if seen.problem.has_table:
        model = seen.problem.model
        whole = Function(lambda rows: np.trunc(model.evaluate(rows)), model.width, model.n_outputs)
        yield replace(seen.problem, model=whole)


def _with_hybrids(seen: Observation, mix: Callable[[Bools, Floats, Floats], Floats]) -> Floats:
    """The exact output if `mix(mask, row, background_row)` builds the hybrid rows."""
    problem, game = seen.problem, seen.problem.game
    width = problem.model.width
    masks = games.coalitions(problem.n_players)[None, :, None, game.players(width)]
    hybrids = mix(masks, seen.X[:, None, None], game.background_rows[None, None])
    outputs = problem.model.evaluate(hybrids.reshape(-1, width)).reshape(*hybrids.shape[:3], -1)
    table = game.total(np.average(outputs, axis=2, weights=game.weights))
    index = replace(problem.index, interactions=seen.part == "interactions")
    return np.asarray(getattr(index.of_table(np.moveaxis(table, 1, 2)), seen.part))


# The conditional game of a linear model

_MAX_FEATURES, _ORDERS, _LEAST_NUMBERS = 64, 100, 6
# Both sides are estimates, so the guess need only be this many times nearer than the truth.
_NEARER = 4


@declare(
    "Take unknown features from the background, or declare the conditional game.",
    "If you mean that game, this audit does not apply. If not, build the explainer with "
    "shap.maskers.Independent.",
    is_description=True,
    game=games.Interventional,
)
def conditional_game(seen: Observation) -> Guesses:
    """These are values of the conditional game, in which a feature also gets credit for those that
    it is correlated with, as with shap's Impute masker or
    feature_perturbation="correlation_dependent". The interventional game was asked for.
    """
    problem, background = seen.problem, seen.background
    is_plain = seen.part == "values" and problem.game.is_plain and problem.index.order == 1
    if not is_plain or seen.trees is not None:
        return
    if background.shape[1] < min(len(background), _MAX_FEATURES):
        yield seen.actual if _is_near_conditional(seen, background) else seen.true


def _is_near_conditional(seen: Observation, background: Floats) -> bool:
    centred = seen.X - background.mean(axis=0)
    if seen.true.size < _LEAST_NUMBERS or not np.isfinite(centred).all():
        return False
    # The true values of a linear model are w × (x − μ), which gives its weights.
    lengths = np.maximum((centred**2).sum(axis=0), np.finfo(np.float64).tiny)
    weights = np.einsum("nm,nmk->mk", centred, seen.true) / lengths[:, None]
    if (np.abs(centred[..., None] * weights - seen.true) > seen.slack).any():
        return False
    guessed = _conditional_values(centred, np.atleast_2d(np.cov(background.T)), weights)
    miss, error = (np.linalg.norm(seen.actual - each) for each in (guessed, seen.true))
    return bool(_NEARER * miss < error)


def _conditional_values(centred: Floats, covariance: Floats, weights: Floats) -> Floats:
    """Estimate them over random orders. A feature adds what earlier features do not predict."""
    width, random = len(covariance), np.random.default_rng(0)
    ridge = np.diag(1e-9 * np.diag(covariance) + np.finfo(np.float32).tiny)
    drawn = np.array([random.permutation(width) for _ in range(_ORDERS)])
    orders = np.vstack([drawn, drawn[:, ::-1]])
    news, effects = innovations(centred, covariance + ridge, orders)
    values = np.zeros((*centred.shape, weights.shape[1]))
    for order, new, gain in zip(orders, news, effects @ weights, strict=True):
        values[:, order] += new[..., None] * gain
    return values / len(orders)


# Integrals along a path

_STEPS, _NUDGE, _MOST_CELLS = 16, 0.01, 2**24


@declare(
    "Multiply each gradient by the row's value minus the background row's.",
    "If this is shap's GradientExplainer with a layer, use captum's LayerIntegratedGradients with "
    "attribute_to_layer_input=True.",
    game=games.Interventional,
)
def point_for_difference(seen: Observation) -> Guesses:
    """Each gradient is multiplied by its point on the path, not by the row minus the background."""
    model, count, width = seen.problem.model, len(seen.background), seen.X.shape[1]
    is_cheap = 2 * _STEPS * count * seen.X.size * width <= _MOST_CELLS
    is_network = isinstance(model, Layered | TorchModule)
    if not (seen.part == "values" and is_network and seen.problem.game.is_plain and is_cheap):
        return
    x = seen.X.repeat(count * _STEPS, axis=0)
    b = np.tile(seen.background.repeat(_STEPS, axis=0), (len(seen.X), 1))
    times = np.resize((np.arange(_STEPS) + 0.5) / _STEPS, len(x))
    points = b + times[:, None] * (x - b)
    if isinstance(model, TorchModule) and (tail := tail_in(model.module)):
        # shap's path to an inner layer is straight in the inputs.
        with suppress(Unsupported):
            points = tail.between(b, x, times)
    nudged = (points[:, None] * (1 + each * np.eye(width)) for each in (_NUDGE, -_NUDGE))
    above, below = (model.evaluate(each.reshape(-1, width)) for each in nudged)
    products = ((above - below) / (2 * _NUDGE)).reshape(len(seen.X), count * _STEPS, width, -1)
    yield products.mean(axis=1)
