"""Estimates Shapley or Owen values by sampling, for rows with too many coalitions to enumerate.

One draw takes a background row and an order of the players, and gives each player the mean of its
contributions in that order and in the reverse one. The mean of n draws is unbiased. Draws come in
pairs that are drawn alike, so half a pair's squared difference estimates a draw's variance s².

An estimate has two error bounds. Its *margin* comes from the draws alone. It is small after a few
hundred draws, but a rare and huge output that no draw has met can break it. So values within the
margin may pass, and values outside it are only suspects.

Its *proof* holds for any model whose outputs are known to span at most r. A draw then lies in an
interval of length R = 2r, and each with a chance of at least 1 − e^−L, for the true σ:

    σ ≤ s + R √(2L/n)                       (Chernoff's bound, for the non-negative squares)
    ±(mean − φ) ≤ σ √(2L/n) + 2RL/(3n)      (Bernstein's inequality, for each sign)

So |mean − φ| ≤ s √(2L/n) + 8RL/(3n), but for a chance of 3e^−L. L is chosen so that these chances,
over every number and every sample size that may be looked at, add up to `FALSE_ALARMS`. If r is
not known, no number of draws proves anything: one hybrid row that was not drawn can move a value
by any amount.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.errors import UsageError
from shapcheck.games import SHAPLEY, Index, batch_size
from shapcheck.models import read
from shapcheck.truth.problem import Problem

FALSE_ALARMS = 1e-5
# An estimate is refined in rounds, called looks, each of which doubles the draws.
_FIRST_PAIRS, _LOOKS = 32, 20
# The L of a margin, which makes it about five standard errors.
_MARGIN_EXPONENT = 12.0
# A look may take this many times its pairs, in order to use every background row equally.
_ROUNDING_UP = 4


@dataclass(frozen=True, eq=False)
class Estimate:
    """The sampled values of one row. Arrays end in an axis of outputs.

    Attributes:
        margin: How far any of the row's values is likely to lie from the true one, at most.
        proof: How far any can lie from it. This is infinite unless the model's span is known.
        largest_term: The size of the largest output that went into the values.
        draws: How many draws the values are the mean of.
    """

    values: Floats
    margin: Floats
    proof: Floats
    largest_term: Floats
    draws: int

    @property
    def resolution(self) -> float:
        """The largest error that can be overlooked, as a share of the row's largest value."""
        return float(resolution(self.margin, np.abs(self.values).max(axis=0)).max())


def resolution(margin: Floats, largest: Floats) -> Floats:
    """Return the largest error that can pass, as a share of the row's largest value at its least.

    A value that passes is within the margin of the estimate, and so is the true value.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.where(largest > margin, 2 * margin / (largest - margin), np.inf)
    return np.where(margin == 0, 0.0, shares)


def exponent(numbers: int, chance: float = FALSE_ALARMS) -> float:
    """Choose L so that, of this many numbers, any misses its proof with at most this chance."""
    return math.log(3 * numbers * _LOOKS / chance)


def known_span(problem: Problem) -> float:
    """Return how far apart two outputs can be, if the model's type proves a limit, or else inf."""
    origin = problem.model.origin
    if origin is None or problem.game.link:
        return math.inf
    if origin.output.startswith("predict_proba"):
        return 1.0
    if origin.is_pipeline and origin.model_output == "raw":
        # Trees add up leaves, whatever the steps before them do. Other last steps need rows.
        with suppress(UsageError):
            if (ensemble := read(origin.last_step).trees) is not None:
                return float(sum(np.ptp(tree.value) for tree in ensemble.trees))
    return math.inf


def predictions_per_draw(problem: Problem) -> int:
    """Count the predictions of one draw. With a link, each step needs the whole background."""
    rows = problem.game.background_size if problem.game.link else 1
    return 2 * (problem.n_players + 1) * rows


def estimates(
    problem: Problem, random: np.random.Generator, L: float, span: float, total: Floats
) -> Iterator[Estimate]:
    """Yield ever finer estimates for one row. Each costs about as much as all before it together.

    Args:
        L: See `exponent`.
        span: See `known_span`.
        total: For each output, what the true values add up to.
    """
    game, players = problem.game, problem.n_players
    rows = 1 if game.link else game.background_size
    shares = None if game.weights is None or game.link else game.weights / game.weights.sum()
    sums, squares, widest = np.zeros((3, players, problem.model.n_outputs))
    low, high = np.full_like(total, np.inf), np.full_like(total, -np.inf)
    step, pairs = max(1, batch_size(problem.model.width) // (4 * (players + 1))), 0
    for _ in range(_LOOKS):
        more = pairs or _FIRST_PAIRS
        if shares is None and rows <= _ROUNDING_UP * more:
            # Whole rounds through the background take its rows out of the variance.
            more = rows * -(-more // rows)
            drawn = np.arange(2 * more) // 2 % rows
        else:
            drawn = random.choice(rows, 2 * more, p=shares)
        for start in range(0, 2 * more, 2 * step):
            draws, outputs = _draws(problem, drawn[start : start + 2 * step], random)
            gaps = np.abs(draws[::2] - draws[1::2])
            sums += draws.sum(axis=0)
            squares += (gaps**2).sum(axis=0) / 2
            widest = np.maximum(widest, gaps.max(axis=0))
            low, high = np.minimum(low, outputs.min(0)), np.maximum(high, outputs.max(0))
        pairs += more
        values, variance, count = sums / (2 * pairs), squares / pairs, 2 * pairs
        # Draws that all agree may have missed an event as large as the values.
        jump = np.maximum(widest, np.abs(values).max(axis=0))
        margin = _bernstein(variance, jump, count, _MARGIN_EXPONENT).max(axis=0)
        # If the values miss their total, an important background row was not drawn.
        margin = np.maximum(margin, np.abs(values.sum(axis=0) - total))
        proof = proven_bound(variance, np.maximum(span, high - low), count, L).max(axis=0)
        # If all outputs so far were equal, they say nothing about the outputs not yet drawn.
        margin = np.minimum(np.where(high > low, margin, np.inf), proof)
        yield Estimate(values, margin, proof, np.maximum(-low, high), count)


def proven_bound(variance: Floats, span: Floats | float, draws: int, L: float) -> Floats:
    """Return the proven bound on a mean's error, for outputs that lie at most `span` apart."""
    return _bernstein(variance, 8 * span, draws, L)


def _bernstein(variance: Floats, jump: Floats | float, draws: int, L: float) -> Floats:
    return np.asarray(np.sqrt(2 * variance * L / draws) + 2 * jump * L / (3 * draws))


def paired_orders(
    random: np.random.Generator, count: int, players: int, index: Index = SHAPLEY
) -> tuple[Ints, Bools]:
    """Draw orders and their reverses. Return each player's rank, and who is known at each step."""
    forward = index.draw_ranks(random, count, players)
    ranks: Ints = np.stack([forward, players - 1 - forward], axis=1)
    return ranks, ranks[:, :, None] < np.arange(players + 1)[:, None]


def _draws(problem: Problem, drawn: Ints, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Make a draw for each background row. Return them as `(draws, P, K)`, with their outputs."""
    encoded, players = problem.encoded, problem.n_players
    model, game = encoded.model, encoded.game
    ranks, known = paired_orders(random, len(drawn), players, problem.index)
    if game.link:
        outputs = problem.values(known.reshape(-1, players))[0].T
    else:
        columns, others = (
            known[..., game.players(model.width)],
            game.background_rows[drawn, None, None],
        )
        hybrids = np.where(columns, encoded.X[0], others).reshape(-1, model.width)
        if problem.offset is None:
            outputs = model.evaluate(hybrids)
        else:
            outputs = model.evaluate_shifted(hybrids, np.repeat(problem.offset, len(hybrids), 0))
    gains = np.diff(outputs.reshape(len(drawn), 2, players + 1, -1), axis=2)
    return np.take_along_axis(gains, ranks[..., None], axis=2).mean(axis=1), outputs
