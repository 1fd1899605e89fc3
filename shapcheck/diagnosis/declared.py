"""Another index, other players or another game than the one that was asked for."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.diagnosis.observation import Guess, Observation
from shapcheck.games import MOBIUS_INDICES, SHAPLEY, Conditional, OwenValues
from shapcheck.games.mobius_indices import SymmetricIndex


def guesses(seen: Observation) -> Iterator[Guess]:
    problem, game, index = seen.problem, seen.problem.game, seen.problem.index
    if isinstance(game, Conditional):
        text = "The correlations are ignored, as if the features were independent."
        apart = replace(game, covariance=np.diag(np.diag(game.covariance)))
        yield seen.instead("correlations ignored", text, lambda: replace(problem, game=apart))
        text = "Unknown features are set to their conditional means, and their variance is ignored."
        # Conditional means do not change with the scale of the covariance.
        still = replace(game, covariance=game.covariance * 2.0**-80)
        yield seen.instead("variance ignored", text, lambda: replace(problem, game=still))
    if seen.part != "values":
        return
    if isinstance(index, OwenValues):
        text = "The hierarchy is ignored: these are Shapley values, not Owen values."
        plain = replace(problem, game=replace(game, hierarchy=None), index=SHAPLEY)
        yield seen.instead("hierarchy ignored", text, lambda: plain)
    if isinstance(index, SymmetricIndex):
        yield from _other_indices(seen, index)
    if game.groups is not None and index.order == 1:
        text = (
            "Each group gets the sum of its columns' own values. That is another quantity than "
            "the value of the group as one player."
        )
        yield Guess("groups summed", text, partial(_summed, seen))


def _other_indices(seen: Observation, index: SymmetricIndex) -> Iterator[Guess]:
    others = {
        kind.short: replace(kind, order=index.order, is_flat=True)
        for kind in MOBIUS_INDICES.values()
    }
    if index.order == 1:
        others = {"Shapley values": others["SII"], "Banzhaf values": others["Banzhaf values"]}
    # Indices differ only where more features interact than their order, and some not even there.
    table = seen.problem.table if seen.problem.has_table else None
    fitting = [
        short
        for short, other in others.items()
        if table is not None and seen.equals(other.of_table(table).values)
    ]
    for short, other in others.items():
        names = " or ".join(fitting if short in fitting else [short])
        text = f"These are {names}, not {index.short}. Mend that, or declare the other index."
        if other != index:
            yield seen.instead(f"index {short}", text, partial(replace, seen.problem, index=other))
    is_single = (np.arange(seen.true.shape[1]) < seen.problem.n_players)[:, None]
    if index.order == 2:
        text = "The pairs are halved. `terms` holds whole terms, and only a matrix holds halves."
        yield Guess("half terms", text, lambda: seen.true * np.where(is_single, 1, 0.5))
        text = "The pairs are doubled. Each entry of a matrix must hold half of its pair's term."
        yield Guess("double terms", text, lambda: seen.true * np.where(is_single, 1, 2))


def _summed(seen: Observation) -> Floats:
    game = seen.problem.game
    values = seen.solved(replace(seen.problem, game=replace(game, groups=None))).values
    return np.stack([values[:, list(each)].sum(axis=1) for each in game.groups or ()], axis=1)
