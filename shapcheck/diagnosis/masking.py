"""Numbers that are spoilt where a row is mixed with the background, or where they are stored."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from shapcheck.contract.arrays import Bools, Floats
from shapcheck.diagnosis.observation import Guess, Observation
from shapcheck.diagnosis.routing import TRUNCATED
from shapcheck.games import Interventional, coalitions
from shapcheck.models import Function

# From a coalition's mask, a row and a background row, the hybrid row.
Mix = Callable[[Bools, Floats, Floats], Floats]

_PRODUCTS: tuple[Mix, ...] = (
    lambda mask, x, b: mask * x + ~mask * b,
    lambda mask, x, b: b + mask * (x - b),
)


def guesses(seen: Observation) -> Iterator[Guess]:
    problem, game = seen.problem, seen.problem.game
    text = "The results are cut to whole numbers, as in an array with the dtype of integer rows."
    yield Guess("results truncated", text, partial(_truncated, seen))
    if not (isinstance(game, Interventional) and problem.has_table):
        return
    assert game.background is not None
    cells = np.vstack([problem.X, game.background])
    if not np.isfinite(cells).all():
        text = (
            "Rows are mixed by multiplying with a mask. NaN × 0 and inf × 0 are NaN, so such a "
            "cell turns up as missing where it should be left out. Use np.where."
        )
        for mix in _PRODUCTS:
            yield Guess("masked by multiplication", text, partial(_mixed, seen, mix))
        if seen.part == "values" and game.groups is None and problem.index.order == 1:
            yield Guess("masked by multiplication", text, partial(_against_zeros, seen))
    if (np.trunc(problem.X) != problem.X).any():
        text = f"The inputs {TRUNCATED}."
        yield Guess(f"inputs {TRUNCATED}", text, partial(_mixed, seen, _into_integers))
    model = problem.model
    whole = Function(lambda rows: np.trunc(model.evaluate(rows)), model.width, model.n_outputs)
    text = "The model's outputs are cut to whole numbers, as in an integer array."
    yield seen.instead("outputs truncated", text, lambda: replace(problem, model=whole))


def _truncated(seen: Observation) -> Floats:
    """Rounding can leave a whole number just short, and then it loses one."""
    low, high = (np.trunc(seen.true + sign * seen.slack) for sign in (-1, 1))
    return np.where(seen.actual == low, low, high)


def _into_integers(mask: Bools, x: Floats, b: Floats) -> Floats:
    """The row goes into a copy of an integer background, but its own prediction is made apart."""
    is_whole_row = (mask | (x == b).all(axis=2, keepdims=True)).all(axis=3, keepdims=True)
    return np.where(is_whole_row, x, np.where(mask, np.trunc(x), b))


def _against_zeros(seen: Observation) -> Floats:
    """As in shap's AdditiveExplainer: one feature at a time, with all others masked to zero."""
    problem, background = seen.problem, seen.problem.game.background
    assert background is not None
    alone = np.eye(problem.model.width)

    def outputs(rows: Floats) -> Floats:
        return problem.model.evaluate(rows.reshape(-1, len(alone))).reshape(*rows.shape[:2], -1)

    own = outputs(np.where(alone, problem.X[:, None], 0))
    return np.asarray(own - outputs(alone * background[:, None]).mean(axis=0))


def _mixed(seen: Observation, mix: Mix) -> Floats:
    problem, game = seen.problem, seen.problem.game
    assert isinstance(game, Interventional)
    assert game.background is not None
    width = problem.model.width
    masks = coalitions(problem.n_players)[None, :, None, game.players(width)]
    hybrids = mix(masks, problem.X[:, None, None], game.background[None, None])
    outputs = problem.model.evaluate(hybrids.reshape(-1, width)).reshape(*hybrids.shape[:3], -1)
    table = game.total(np.average(outputs, axis=2, weights=game.weights))
    index = replace(problem.index, interactions=seen.part == "interactions")
    return np.asarray(getattr(index.of_table(np.moveaxis(table, 1, 2)), seen.part))
