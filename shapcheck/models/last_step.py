"""A problem about a pipeline, posed for its last step."""

from dataclasses import replace

import numpy as np

from shapcheck.contract.arrays import Ints
from shapcheck.models.problem import Problem
from shapcheck.models.reading import read


def on_encoded_columns(problem: Problem) -> Problem | None:
    """The last step on the transformed rows, each of whose columns is a player.

    The background's weights, the link, the offset and the chosen output stay. It is None for a
    model that is no pipeline. `encoded_players` maps its players to those of the given problem.
    """
    origin, game = problem.model.origin, problem.game
    if origin is None or origin.encoding is None:
        return None
    encoding = origin.encoding
    X = encoding.transform(problem.X)
    background = None if game.background is None else encoding.transform(game.background)
    output, scale = origin.chosen_output, origin.model_output
    last = read(encoding.last, X, background, output=output, model_output=scale)
    X, background = last.schema.tables(X, background)
    game = replace(game, background=background, groups=None)
    return replace(problem, model=last, X=X, game=game, names=encoding.names)


def encoded_players(problem: Problem) -> Ints | None:
    """For each transformed column, the player that it comes from. None if the steps mix columns.

    A column that is the same in all rows may be counted to any player.
    """
    origin = problem.model.origin
    if origin is None or origin.encoding is None or origin.encoding.columns is None:
        return None
    in_x = np.argsort(origin.schema.places("X", problem.X))
    return problem.game.players(len(in_x))[in_x[np.maximum(origin.encoding.columns, 0)]]
