"""A sampled reference, for rows whose coalitions are too many to enumerate.

One draw takes a background row and an order of the players, and gives each player the mean of its
contributions in that order and in the reverse one. The mean of n draws is unbiased. Draws come in
pairs that are drawn alike, so half a pair's squared difference estimates a draw's variance s².

If the outputs span at most r, a draw lies in an interval of length R = 2r. Then, each with a
chance of at least 1 − e^−L, for the true σ:

    σ ≤ s + R √(2L/n)                       (Chernoff's bound, for the non-negative squares)
    ±(mean − φ) ≤ σ √(2L/n) + 2RL/(3n)      (Bernstein's inequality, for each sign)

So |mean − φ| ≤ s √(2L/n) + 8RL/(3n), but for a chance of 3e^−L. L is chosen so that these chances,
over every number and every sample size that may be looked at, add up to `FALSE_ALARMS`. For r it
takes the span of all outputs that were seen, which is the one assumption.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.games import Interventional
from shapcheck.games.interventional import batch_size
from shapcheck.models.problem import Problem

FALSE_ALARMS = 1e-5
# The draws double from look to look.
_FIRST_PAIRS, _LOOKS = 16, 20


@dataclass(frozen=True, eq=False)
class Estimate:
    """For one row. Arrays end in an axis of outputs.

    Attributes:
        margin: How far any of the row's values may lie from the true one.
        largest_term: The size of the largest output that went into them.
        draws: How many they are the mean of.
    """

    values: Floats
    margin: Floats
    largest_term: Floats
    draws: int

    @property
    def resolution(self) -> float:
        """The largest error that it can overlook, as a share of the row's largest value."""
        return float(resolution(self.margin, np.abs(self.values).max(axis=0)).max())


def resolution(margin: Floats, largest: Floats) -> Floats:
    """A value that passes is within the margin of the estimate, and that of the truth."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(margin > 0, 2 * margin / np.abs(largest), 0.0)


def exponent(numbers: int, chance: float = FALSE_ALARMS) -> float:
    """L, so that any of so many numbers misses its margin with at most this chance."""
    return math.log(3 * numbers * _LOOKS / chance)


def estimates(problem: Problem, random: np.random.Generator, L: float) -> Iterator[Estimate]:
    """Ever finer estimates for a problem of one row. Each costs as much as all before it."""
    game, players = problem.encoded.game, problem.n_players
    assert isinstance(game, Interventional)
    rows = 1 if game.link else game.background_size
    # Whole rounds through a small background take its rows out of the variance.
    in_rounds = game.weights is None and rows <= 64 * _FIRST_PAIRS
    shares = None if game.weights is None or game.link else game.weights / game.weights.sum()
    total, squares = np.zeros((2, players, problem.model.n_outputs))
    ends = [problem.values(np.ones((1, players), dtype=np.bool_))[0, :, 0]] * 2
    step, pairs = max(1, batch_size(problem.model.width) // (4 * (players + 1))), 0
    for _ in range(_LOOKS):
        more = pairs or (rows * -(-_FIRST_PAIRS // rows) if in_rounds else _FIRST_PAIRS)
        drawn = np.arange(2 * more) // 2 % rows
        drawn = drawn if in_rounds else random.choice(rows, 2 * more, p=shares)
        for start in range(0, 2 * more, 2 * step):
            draws, outputs = _draws(problem, drawn[start : start + 2 * step], random)
            total += draws.sum(axis=0)
            squares += ((draws[::2] - draws[1::2]) ** 2).sum(axis=0) / 2
            ends = [np.minimum(ends[0], outputs.min(0)), np.maximum(ends[1], outputs.max(0))]
        pairs += more
        margins = margin_of(squares / pairs, ends[1] - ends[0], 2 * pairs, L)
        yield Estimate(
            total / (2 * pairs), margins.max(axis=0), np.abs(ends).max(axis=0), 2 * pairs
        )


def margin_of(variance: Floats, span: Floats, draws: int, L: float) -> Floats:
    """`span` is that of the model's outputs. Outputs that were all equal say nothing of it."""
    margin = np.sqrt(2 * variance * L / draws) + 16 * span * L / (3 * draws)
    return np.where(span > 0, margin, np.inf)


def paired_orders(random: np.random.Generator, count: int, players: int) -> tuple[Ints, Bools]:
    """Random orders beside their reverses: each player's rank, and who is known after each step."""
    forward: Ints = random.random((count, players)).argsort(axis=1)
    ranks: Ints = np.stack([forward, players - 1 - forward], axis=1)
    return ranks, ranks[:, :, None] < np.arange(players + 1)[:, None]


def _draws(problem: Problem, drawn: Ints, random: np.random.Generator) -> tuple[Floats, Floats]:
    """A draw for each of these background rows, as `(draws, P, K)`, and the outputs behind them."""
    encoded, players = problem.encoded, problem.n_players
    model, game = encoded.model, encoded.game
    ranks, known = paired_orders(random, len(drawn), players)
    if getattr(game, "link", None):
        outputs = problem.values(known.reshape(-1, players))[0].T
    else:
        assert game.background is not None
        columns, others = known[..., game.players(model.width)], game.background[drawn, None, None]
        hybrids = np.where(columns, encoded.X[0], others).reshape(-1, model.width)
        if problem.offset is None:
            outputs = model.evaluate(hybrids)
        else:
            outputs = model.evaluate_shifted(hybrids, np.repeat(problem.offset, len(hybrids), 0))
    gains = np.diff(outputs.reshape(len(drawn), 2, players + 1, -1), axis=2)
    return np.take_along_axis(gains, ranks[..., None], axis=2).mean(axis=1), outputs
