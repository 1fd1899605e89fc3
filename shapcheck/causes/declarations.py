"""Causes in which the explainer computes another quantity than the one that it declares.

It ignores a setting of the game, such as the weights or the link. Or it computes another index, or
fills the interaction matrix by another convention.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial

import numpy as np

from shapcheck import games
from shapcheck.causes import outputs
from shapcheck.causes.cause import Guess, Guesses, Observation, declare
from shapcheck.contract.arrays import Floats, Ints
from shapcheck.games import MOBIUS_INDICES, SHAPLEY, Conditional, OwenValues
from shapcheck.games.indices import SymmetricIndex
from shapcheck.models import Function
from shapcheck.models.composed import Linked, Rescaled

# Settings of the game


@declare("Take a weighted mean over the background rows.")
def weights_ignored(seen: Observation) -> Guesses:
    """The background's weights are ignored: every row counts the same."""
    if seen.problem.game.weights is not None:
        yield seen.with_game(weights=None)


@declare("Divide the weights by their sum.", "Pass weights that add up to 1.")
def weights_not_normalised(seen: Observation) -> Guesses:
    """The background's weights are not divided by their sum."""
    if (weights := seen.problem.game.weights) is not None:
        yield weights.sum() * seen.true


@declare("Apply the link to each coalition's mean output.")
def link_ignored(seen: Observation) -> Guesses:
    """The link is ignored: the output itself is explained, and not its log-odds."""
    if seen.problem.game.link is not None:
        yield seen.with_game(link=None)


@declare("Average the outputs over the background first, and then apply the link.")
def link_before_mean(seen: Observation) -> Guesses:
    """The link is applied to each output, and not to their mean over the background."""
    if (game := seen.problem.game).link is not None:
        model = seen.problem.model
        odds = Function(lambda rows: game.total(model.evaluate(rows)), model.width, model.n_outputs)
        yield replace(seen.with_game(link=None), model=odds)


@declare(
    "Explain the output that model_output names, or refuse the case as unsupported.",
    game=games.Interventional,
)
def model_output_ignored(seen: Observation) -> Guesses:
    """model_output is ignored: the margin is explained, and not what was asked for."""
    if seen.problem.game.link is None and outputs.has_margin(seen):
        yield outputs.of_margin(seen).problem


@declare('Remove probability="rescaled" from the declaration.')
def not_rescaled(seen: Observation) -> Guesses:
    """These are the Shapley values of the probability, but the declaration says "rescaled"."""
    if isinstance(model := seen.problem.model, Rescaled) and seen.part == "values":
        exact = Linked(**{each.name: getattr(model, each.name) for each in fields(Linked)})
        yield replace(seen.problem, model=exact)


@declare("Rescale the values for each background row, and then take their mean.")
def rescaled_once(seen: Observation) -> Guesses:
    """The margin's values are rescaled once, and not for each background row."""
    if isinstance(seen.problem.model, Rescaled) and seen.part == "values":
        yield outputs.rescaled_to_probability(outputs.of_margin(seen))


@declare("Condition the unknown features on the known ones, with the whole covariance matrix.")
def correlations_ignored(seen: Observation) -> Guesses:
    """The correlations are ignored, as if the features were independent."""
    if isinstance(game := seen.problem.game, Conditional):
        yield seen.with_game(covariance=np.diag(np.diag(game.covariance)))


@declare("Average the model over the conditional distribution of the unknown features.")
def variance_ignored(seen: Observation) -> Guesses:
    """Unknown features are set to their conditional means, and their variance is ignored."""
    if isinstance(game := seen.problem.game, Conditional):
        # Conditional means do not change with the scale of the covariance.
        yield seen.with_game(covariance=game.covariance * 2.0**-80)


# Indices and players


@declare(
    "Use only the orders of features that keep each cluster of the hierarchy together.",
    index=OwenValues,
)
def hierarchy_ignored(seen: Observation) -> Guesses:
    """The hierarchy is ignored: these are Shapley values, not Owen values."""
    if seen.part == "values":
        yield replace(seen.with_game(hierarchy=None), index=SHAPLEY)


@declare("Fix the weights of the coalitions, or state the computed index with index=.")
def other_index(seen: Observation) -> Guesses:
    """These are {computed}, not {declared}."""
    problem, index = seen.problem, seen.problem.index
    if seen.part != "values" or not isinstance(index, SymmetricIndex):
        return
    others = {
        kind.short: replace(kind, order=index.order, is_flat=True)
        for kind in MOBIUS_INDICES.values()
    }
    if index.order == 1:
        others = {"Shapley values": others["SII"], "Banzhaf values": others["Banzhaf values"]}
    # Indices can agree, as they all do if no more features interact than their order.
    equal = [
        short
        for short, other in others.items()
        if problem.has_table and seen.equals(other.of_table(problem.table).values)
    ]
    for short, other in others.items():
        if other != index:
            computed = " or ".join(equal) if short in equal else short
            words = {"computed": computed, "declared": index.short}
            yield Guess(replace(problem, index=other), short, words)


@declare(
    "Give each pair its whole term in `terms`. Only the entries of a matrix hold halves.",
    index=SymmetricIndex,
)
def pair_terms(seen: Observation) -> Guesses:
    """The terms of the pairs are {detail}."""
    index = seen.problem.index
    if seen.part == "values" and index.order == 2:
        is_single = (np.arange(seen.true.shape[1]) < seen.problem.n_players)[:, None]
        yield Guess(seen.true * np.where(is_single, 1, 0.5), "halved")
        yield Guess(seen.true * np.where(is_single, 1, 2), "doubled")


@declare("Make each group one player, whose columns are masked together.")
def groups_summed(seen: Observation) -> Guesses:
    """Each group gets the sum of its columns' own values. That differs from the value of the group
    as one player.
    """
    groups = seen.problem.game.groups
    if seen.part == "values" and groups is not None and seen.problem.index.order == 1:
        values = seen.solve(seen.with_game(groups=None)).values
        yield np.stack([values[:, list(each)].sum(axis=1) for each in groups], axis=1)


# The interaction matrix


def _shares_of(name: str) -> Callable[[Ints], Floats]:
    return lambda sizes: MOBIUS_INDICES[name].shares(2, int(sizes.max()))[sizes]


# A pair's share of the Möbius coefficient of a set of t features. Shapley's is 1 / (t − 1).
_PAIR_INDICES: dict[str, tuple[str, Callable[[Ints], Floats]]] = {
    "banzhaf": ("the Banzhaf interaction index", _shares_of("banzhaf")),
    "stii": ("the Shapley–Taylor index", _shares_of("stii")),
    "fsii": ("the faithful Shapley index (Faith-Shap)", _shares_of("fsii")),
    "alone": ("the pair's own effect, v(ij) − v(i) − v(j) + v(∅)", lambda t: (t == 2) * 1.0),
    "with-all": ("the pair's effect with all other features present", lambda t: np.ones(t.shape)),
    "value-weights": ("an index with the weights of Shapley values", lambda t: 1 / t),
}
_HALVES = "Put half of each pair's interaction in [i, j], and half in [j, i]."


@declare(
    f"{_HALVES} In Python, use shapcheck.from_whole_pairs.",
    index=games.Shapley,
    is_description=True,
)
def whole_pairs(seen: Observation) -> Guesses:
    """The off-diagonal entries hold whole pairs: each has the full interaction, and not half."""
    if _may_have_wrong_pairs(seen):
        yield _with_pairs(seen, 2 * seen.true)


@declare(f"{_HALVES} If the explainer has no interactions, return none.", index=games.Shapley)
def no_pairs(seen: Observation) -> Guesses:
    """Every off-diagonal entry is zero."""
    if _may_have_wrong_pairs(seen):
        yield _with_pairs(seen, 0 * seen.true)


@declare(_HALVES, index=games.Shapley)
def pairs_halved_twice(seen: Observation) -> Guesses:
    """The pairs are halved twice: each off-diagonal entry holds a quarter of its interaction."""
    if _may_have_wrong_pairs(seen):
        yield _with_pairs(seen, seen.true / 2)


@declare(_HALVES, index=games.Shapley)
def one_triangle(seen: Observation) -> Guesses:
    """Only one triangle of the matrix is filled."""
    if _may_have_wrong_pairs(seen):
        upper = np.triu(np.ones(seen.true.shape[1:3]), 1)[:, :, None]
        for half in (upper, upper.swapaxes(0, 1), 2 * upper):
            yield _with_pairs(seen, seen.true * half)


@declare(
    "Weigh each coalition S of the M − 2 other features by |S|! (M − |S| − 2)! / (M − 1)!.",
    index=games.Shapley,
)
def other_pair_index(seen: Observation) -> Guesses:
    """The pairs follow {index}, which is not the Shapley interaction index."""

    def matrix(share: Callable[[Ints], Floats], part: float) -> Floats:
        members = games.coalitions(seen.problem.n_players)
        shares = part * share(np.maximum(members.sum(axis=1), 2))
        pairs = np.einsum("nsk,s,si,sj->nijk", _mobius(seen), shares, members, members)
        return _with_pairs(seen, pairs)

    if _may_have_wrong_pairs(seen) and seen.problem.has_table:
        for key, (name, share) in _PAIR_INDICES.items():
            for part in (0.5, 1.0):
                yield Guess(partial(matrix, share, part), key, {"index": name})


@declare(
    "Set [i, i] to the Shapley value of feature i, minus the other entries of its row.",
    index=games.Shapley,
)
def wrong_diagonal(seen: Observation) -> Guesses:
    """The diagonal {what}. It must hold the main effects."""

    def guess(key: str, what: str, diagonal: Floats) -> Guess:
        matrix = np.where(_diagonal(seen), diagonal[:, :, None], seen.true)
        return Guess(matrix, key, {"what": what})

    if seen.part != "interactions":
        return
    values, main = seen.true.sum(axis=2), np.einsum("niik->nik", seen.true)
    yield guess("values", "holds the Shapley values", values)
    yield guess("zero", "is zero", 0 * main)
    yield guess("whole-pairs", "has whole pairs subtracted, and not halves", 2 * main - values)
    if seen.problem.has_table:
        singles = [1 << feature for feature in range(seen.problem.n_players)]
        yield guess("alone", "holds v(i) − v(∅)", _mobius(seen)[:, singles])


def _may_have_wrong_pairs(seen: Observation) -> bool:
    """False if the diagonal alone is wrong."""
    return seen.part == "interactions" and not (
        seen.is_wrong and seen.equals(_with_pairs(seen, seen.true))
    )


def _with_pairs(seen: Observation, matrix: Floats) -> Floats:
    """These off-diagonal entries, with the output's own diagonal, which wrong pairs spoil too."""
    return np.where(_diagonal(seen), seen.actual, matrix)


def _diagonal(seen: Observation) -> Floats:
    return np.eye(seen.problem.n_players)[:, :, None]


def _mobius(seen: Observation) -> Floats:
    return np.moveaxis(games.mobius(seen.problem.table), 1, -1)
