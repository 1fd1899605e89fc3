"""Causes of values that are right, but for another question than the one that an audit asks.

Libraries disagree about what to explain: which rounds of a booster, on which scale, and for which
columns. Values that follow another convention are not wrong, so such a cause turns FAILED into
COULD NOT JUDGE, and its remedy says how to ask the other question.

Implementation:

Since that changes a verdict, `audits.causes` holds each guess to the audit's own tolerance. The
suite needs none of this, because an explainer there declares its convention.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any, get_args

from shapcheck import models
from shapcheck.causes.cause import Cause, Guess, Guesses, Observation, declare
from shapcheck.contract.arrays import Floats
from shapcheck.contract.errors import UsageError
from shapcheck.games import Interventional
from shapcheck.models import Function, Model
from shapcheck.models.model import ModelOutput
from shapcheck.truth import Problem

_logit = Interventional(link="logit").total


def _convention(remedy: str, **where: Any) -> Callable[[Callable[[Observation], Guesses]], Cause]:
    """Like `declare`, for a function that yields the problems of another convention."""
    return lambda reproduce: replace(declare(remedy, **where)(reproduce), is_convention=True)


# Other readings of the model


@_convention(
    "If you predict with the first {rounds:,}, pass model[:{rounds}], or --rounds {rounds}."
)
def best_iteration(seen: Observation) -> Guesses:
    """These values explain the first {rounds:,} of the model's {total:,} rounds, up to its best
    iteration, as shap and R's xgboost do. Python's Booster.predict uses every round.
    """
    origin = seen.original.model.origin
    if origin is None or origin.schema.model_class != "xgboost.Booster":
        return
    booster = origin.source
    if booster.attr("best_iteration") is None or seen.trees is None:
        return
    rounds, total = int(booster.attr("best_iteration")) + 1, booster.num_boosted_rounds()
    if rounds < total:
        stopped = models.read(booster[:rounds], output=origin.chosen_output)
        yield Guess(replace(seen.original, model=stopped), words={"rounds": rounds, "total": total})


@_convention("To explain `predict`, divide the values and the base by {count:,}.")
def lightgbm_forest_summed(seen: Observation) -> Guesses:
    """These values are right for the sum of the forest's {count:,} trees, which is LightGBM's
    predict(raw_score=True). Its `predict` takes their mean.
    """
    origin, trees = seen.original.model.origin, seen.trees
    if origin is None or trees is None or not origin.schema.model_class.startswith("lightgbm."):
        return
    booster = getattr(origin.source, "booster_", origin.source)
    count = len(trees.trees) // trees.n_outputs
    if count > 1 and "\naverage_output\n" in booster.model_to_string(num_iteration=1):
        scaled = tuple(replace(tree, value=count * tree.value) for tree in trees.trees)
        summed = replace(trees, trees=scaled, base=count * trees.base)
        yield Guess(seen.with_trees(summed), words={"count": count})


@_convention("Pass {options}.", game=Interventional)
def other_model_output(seen: Observation) -> Guesses:
    """These values are right on another scale: they add up to {computed}, and the audit was asked
    about {asked}.
    """
    problem = seen.original
    origin, game = problem.model.origin, problem.game
    if origin is None:
        return
    for link, scale in product((None, "logit"), get_args(ModelOutput)):
        options = [f'model_output="{scale}"'] if scale != origin.model_output else []
        options += [f'link="{link or "identity"}"'] if link != game.link else []
        if options and (model := on_scale(problem, scale)) is not None:
            other = replace(problem, model=model, game=game.with_settings(link=link))
            words = {"computed": other.meaning, "asked": problem.meaning}
            yield Guess(other, words={**words, "options": " and ".join(options)})


@_convention(
    "No model_output gives that scale. Pass a function that returns the log-odds as the model.",
    game=Interventional,
)
def log_odds_of_each_row(seen: Observation) -> Guesses:
    """These values are right on another scale: they explain the log-odds of each predicted
    probability.
    """
    if found := _log_odds_problem(seen.original):
        yield found[0]


@_convention(
    "For the log-odds of the mean, build the explainer with linearize_link=False.",
    game=Interventional,
)
def linearised_link(seen: Observation) -> Guesses:
    """These values are right for shap's linearised logit link, which takes a weighted mean of the
    log-odds. link="logit" is the log-odds of the mean.
    """
    if found := _log_odds_problem(seen.original):
        problem, chances = found
        mean = chances.mean(keepdims=True)
        weights = (chances - mean) / (_logit(chances) - _logit(mean))
        # A background row at the mean, such as the only one, has no such weight.
        if (weights > 0).all():
            yield replace(problem, game=problem.game.with_settings(weights=weights))


def on_scale(problem: Problem, scale: ModelOutput) -> Model | None:
    """The problem's model with this `model_output`, or None if it has no such output."""
    origin = problem.model.origin
    assert origin is not None
    if scale == origin.model_output:
        return problem.model
    try:
        return models.read(
            origin.source,
            problem.X,
            problem.game.background,
            output=origin.chosen_output,
            model_output=scale,
            sources=origin.sources,
        )
    except UsageError:
        return None


def _log_odds_problem(problem: Problem) -> tuple[Problem, Floats] | None:
    """The problem of each row's log-odds, and the probabilities of the background rows."""
    if problem.offset is not None:
        return None
    encoded = replace(problem, model=on_scale(problem, "probability") or problem.model).encoded
    model, game = encoded.model, encoded.game
    chances = model.evaluate(game.background_rows)[:, -1]
    if not ((chances > 0) & (chances < 1)).all():
        return None
    odds = Function(lambda rows: _logit(model.evaluate(rows)), model.width, model.n_outputs)
    odds = replace(odds, precision="float32")
    return replace(encoded, model=odds, game=game.with_settings(link=None)), chances


# Other columns, rows or methods than the audit was given. `audits.causes` recognises these.

COLUMNS_SUMMED = Cause(
    "encoded-columns-summed",
    "These values are sums over the one-hot or other encoded columns of each feature. That is "
    "common practice, and such sums add up. But a sum is not the Shapley value of the feature as a "
    "whole: they are up to {error} from the true values{share}.",
    "To judge the values before they are summed, audit those of the encoded columns.",
    is_convention=True,
)
_RENAME = "Give the columns the names from model[:-1].get_feature_names_out(), and audit again."
ENCODED_ORDER = Cause(
    "encoded-column-order",
    "The values are right for the pipeline's transformed columns, which are not in the order of "
    "X: {columns}.",
    remedy=_RENAME,
    workaround=_RENAME,
    is_convention=True,
)
ROWS_REORDERED = Cause(
    "rows-reordered",
    "The values are right, but their rows are in another order than those of X.",
    "Return the results in the order of the rows of X.",
    "Keep a column that names each row in both X and the values, and pass it as key= or --key. "
    "Any code that joins these values by position gives a row another row's reasons.",
)
ROWS_AS_BACKGROUND = Cause(
    "rows-as-background",
    "These values are right for the interventional game, with {rows} as the background. The audit "
    "got no background, so it asked about the path-dependent game, which weighs each branch by the "
    "model's covers. The two games have different values.",
    "Pass {option}.",
    is_convention=True,
)
NETWORK_METHOD = Cause(
    "network-method",
    "These are right {title}, as {source} gives them. They add up as Shapley values do, but differ "
    "from those on this module.",
    'To judge them as {title}, pass index="{detail}".',
    is_convention=True,
)
STOPPED_EARLY = Cause(
    "stopped-early",
    "These are estimates of the Owen values, up to {error:.3g} off, and up to {share} of a row's "
    "largest value. With {setting}, the explainer stops early by design: this hierarchy takes "
    "{needed} evaluations for each row.",
    "Raise max_evals.",
    is_convention=True,
)
NOT_RULED_OUT = Cause(
    "convention-not-ruled-out",
    "These values differ from the true ones, so do not rely on them. They may follow another "
    "convention ({convention}), which was too costly to test on this model.",
    "With fewer background rows, an audit can tell. If they do follow it: {remedy}.",
    is_convention=True,
)


def not_ruled_out(convention: Cause) -> Cause:
    """The cause for values that may follow a convention whose test could not be finished."""
    return NOT_RULED_OUT.filled(convention=convention.key, remedy=convention.remedy.rstrip("."))
