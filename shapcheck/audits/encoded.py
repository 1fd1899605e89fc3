"""Recognises values that were computed for other columns than the features that are audited."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from shapcheck.audits.tallies import Miss
from shapcheck.checks.tolerance import Tolerance
from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.errors import UsageError
from shapcheck.contract.words import listed
from shapcheck.games import SHAPLEY, MobiusIndex
from shapcheck.models import Problem, Truth
from shapcheck.models.last_step import encoded_players, on_encoded_columns
from shapcheck.models.model import Work

_EVIDENCE, _WORK = 64, Work(seconds=10.0)


def summed_columns(miss: Miss) -> str | None:
    """What to tell a user whose values are sums of the right values of each feature's columns."""
    if miss.aspect != "values":
        return None
    wrong = miss.compared.wrong.reshape(len(miss.trial.truth), -1).any(axis=1)
    rows = np.union1d(np.flatnonzero(wrong)[:_EVIDENCE], miss.where[:1])
    truth, sums = miss.trial.truth[rows], np.zeros_like(miss.compared.actual[rows])
    if not (found := _by_column(truth.problem)) or (most := np.bincount(found[1]).max()) == 1:
        return None
    np.add.at(sums.swapaxes(0, 1), found[1], found[0].values.swapaxes(0, 1))
    actual = miss.compared.actual[rows]
    if miss.trial.tolerance.compare(truth, "", sums, actual, (), 2, int(most)).wrong.any():
        return None
    error = miss.compared.error[miss.where]
    largest = miss.trial.truth.largest[(miss.where[0], *miss.where[2:])]
    share = f" ({error / largest:.1%} of that row's largest)" if largest else ""
    return (
        "These values are sums over the one-hot or other encoded columns of each feature. That is "
        "common practice, and such sums add up. But a sum is not the Shapley value of the feature "
        f"as a whole: they are up to {error:.3g} from the true values{share}. For a verdict on the "
        "sums' parts, audit the values of the encoded columns. For the true values, use "
        "shapcheck.exact or --write-exact."
    )


def encoded_order(problem: Problem, given: Floats, wrong: Ints, tolerance: Tolerance) -> str | None:
    """The cause, if the values are right for a pipeline's transformed columns, in their order."""
    rows = wrong[:_EVIDENCE]
    part = problem.with_rows(rows)
    players = encoded_players(part)
    if players is None or len(players) != problem.n_players or not (found := _by_column(part)):
        return None
    truth = found[0]
    if tolerance.compare(truth, "", truth.values, given[rows], ()).wrong.any():
        return None
    names = truth.problem.player_names or [f"column {j} of X" for j in players]
    return (
        "The values are right for the pipeline's transformed columns, which are not in the order "
        f"of X: {listed(names, 8)}."
    )


def _by_column(problem: Problem) -> tuple[Truth, Ints] | None:
    """The truth with each encoded or grouped column as a player, and the feature of each."""
    if isinstance(problem.index, MobiusIndex):
        return None
    problem = replace(problem, index=SHAPLEY)
    # Too costly a game explains nothing.
    with suppress(UsageError):
        if (players := encoded_players(problem)) is not None:
            encoded = on_encoded_columns(problem)
            assert encoded is not None
            return Truth.of(encoded, _WORK), players
        if problem.game.groups is not None:
            apart = replace(problem, game=replace(problem.game, groups=None), names=None)
            return Truth.of(apart, _WORK), problem.game.players(problem.X.shape[1])
    return None
