"""An audit samples the true values if exact ones would cost too much.

It plans 250,000 predictions of the model for each second of `time_limit` and each job. All rows are
enumerated if that plan allows it, or if sampling would cost as much. Otherwise the audit logs a
warning, `report.exact` is None, and it takes these steps:

1. Every row gets an estimate from pairs of opposite permutations, with a margin of about five
   standard errors. Its base, its sum and the finiteness of its values are still judged exactly.
2. A row whose values lie outside the margin gets more draws, until it is cleared or proved wrong.
   With at most 20 features, it can be enumerated.
3. Every row gets draws until no error of 30% of its largest value could pass. Any time that is left
   goes to the rows with the largest errors and the widest margins. The verdict states the
   *resolution*: the largest error that could have gone unseen.

| Result | Verdict |
|---|---|
| Every row is within its margin, at a resolution of 30% or finer | PASSED |
| A row is wrong by enumeration, or beyond the proven bound | FAILED |
| A row stays outside its margin, without a proof | COULD NOT JUDGE. See `report.own.wrong_rows` |
| The time ran out | COULD NOT JUDGE, with a `time_limit` or `sample` that would do |

The proven bound is Bernstein's inequality, with a chance of 1 in 100,000 for any false alarm. It
needs a known span of the model's outputs, which probabilities have, and trees after any steps, but
not with a `link`. For any other model, one huge output that was never drawn could explain any
difference, so sampling fails no values. For the same reason, a pass cannot tell true values from an
estimate that misses the same rare output. See docs/figures.md#the-sampled-reference.

The plan does not depend on the machine's speed, so a seed always gives the same figures. The clock
only stops the work. It does not count the explainer's own time, a closed form or the search for a
cause. Only Shapley and Owen values are sampled, and never interactions or another index.

Implementation:

`Screen` takes these steps, and `estimate` derives the margin and the bound.
"""

import heapq
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.contract.errors import TooCostly
from shapcheck.contract.words import counted, percent
from shapcheck.games import Interventional, Work
from shapcheck.games.formulas import MAX_FEATURES
from shapcheck.networks.methods import only_totals
from shapcheck.trees.shapley.resources import count_workers
from shapcheck.truth import estimate
from shapcheck.truth.enumeration import Cost
from shapcheck.truth.estimate import Estimate
from shapcheck.truth.problem import Problem
from shapcheck.truth.truth import PASSING_SHARE, Truth, predictions_of

# The predictions that are planned for each second of the time limit. Most models are faster.
_RATE = 250_000
# The resolution at which sampling stops, and the coarsest resolution that can give a pass.
_FINE, COARSEST = 0.1, 0.3
# The draws that a row usually needs for a pass, those that the worst rows get, and the most of all.
_USUAL_DRAWS, _CLOSE_DRAWS, _MOST_DRAWS = 2**10, 2**12, 2**17
# How many rows always get a closer look.
_WORST_ROWS = 3
# Optional work gets at most this share of the plan. Below that, it gets this many predictions plus
# twice those of the necessary work.
_SPARE_SHARE, _LEAST_SPARE = 1 / 8, 2**18
# Rows are enumerated in batches that double from the first size to the second, in predictions.
_FIRST_BATCH, _LARGEST_BATCH = 2**12, 2**21
# An advised time limit allows for a run that is this many times slower.
_ROOM = 2
# The most cells of a tensor that are sampled. One draw builds twice their square in numbers.
_WIDEST = 1024
_TOO_WIDE = (
    f"rows of over {_WIDEST:,} cells are too wide to sample. If these are DeepLIFT values or "
    'integrated gradients, pass index="deeplift" or index="aumann_shapley". Otherwise, explain '
    "groups of cells, and pass their mask as groups."
)

_LOG = logging.getLogger("shapcheck")


def is_too_wide(problem: Problem) -> bool:
    """Whether the rows are tensors with so many players that one sample would take minutes."""
    return problem.model.schema.view is not None and problem.n_players > _WIDEST


def affordable(problem: Problem, work: Work, seed: int) -> tuple[Truth, "Screen | None"]:
    """Return the exact truth, or else a truth with gaps and the screen that can fill them."""
    # Only hybrid rows can be sampled.
    if not isinstance(problem.game, Interventional):
        return Truth.of(problem, work), None
    if problem.has_closed_form:
        # The closed form was tried with one background row, and may be too costly for all of them.
        with suppress(TooCostly):
            return Truth.of(problem, work), None
    screen = Screen(problem, _cost_of_enumeration(problem), work, seed)
    if not screen.is_planned_exact(work.seconds):
        if is_too_wide(problem):
            blank = _blank_truth(problem, *predictions_of(problem), None)
            values = only_totals(blank.prediction - blank.base, problem.n_players)
            return replace(blank, values=values, unknown=_TOO_WIDE), None
        _LOG.warning(
            "Exact values for %s would take about %.2g predictions of the model. The audit "
            "samples them instead, for at most time_limit=%g seconds.",
            *(counted(problem.X.shape[0], "row"), screen.predictions.sum(), work.seconds),
        )
    truth = screen.enumerated()
    return truth, None if truth.margin is None else screen


def sample(problem: Problem, cost: Cost, work: Work, seed: int) -> tuple[Ints, Truth]:
    """Compute or estimate as many of the first rows as `work` allows, as evidence for a cause.

    Returns:
        The positions of those rows, and their truth.
    """
    if not cost.predictions.any():
        return np.arange(problem.X.shape[0]), Truth.of(problem, work)
    each = np.minimum(cost.predictions, _USUAL_DRAWS * estimate.predictions_per_draw(problem))
    each = each if problem.index.is_sampled else cost.predictions
    rows = np.arange(max(1, int((np.cumsum(each) <= _RATE * work.seconds / 2).sum())))
    part = Cost(cost.predictions[rows], cost.players[rows], cost.pace)
    screen = Screen(problem.with_rows(rows), part, work, seed)
    truth = screen.estimated(screen.enumerated())
    if (fine := np.flatnonzero(resolutions(truth) <= COARSEST)).size:
        return fine, truth[fine]
    return rows, truth


def resolutions(truth: Truth) -> Floats:
    """Return each row's resolution, which is 0 for exact values."""
    if truth.margin is None:
        return np.zeros(len(truth))
    shares = estimate.resolution(truth.margin, truth.largest)
    return np.asarray(shares.reshape(len(truth), -1).max(axis=1))


def resolution_of(truth: Truth) -> float:
    """Return the coarsest resolution of any row, capped so that it is finite."""
    return float(min(resolutions(truth).max(), 1e6))


class _OutOfTime(Exception):
    """The next step would end after the time limit."""


@dataclass(eq=False)
class _Clock:
    """Counts the predictions and seconds that are spent on the truth, and not on the explainer."""

    work: Work
    seconds: float = 0.0
    predictions: float = 0.0
    has_stopped: bool = False
    _start: float = 0.0

    @property
    def pace(self) -> float:
        return self.seconds / max(1.0, self.predictions)

    @contextmanager
    def step(self, predictions: float) -> Iterator[None]:
        """Time a step of about this many predictions, or refuse it if it would not end in time."""
        if self.has_stopped or self.seconds + self.pace * predictions > self.work.seconds:
            self.has_stopped = True
            raise _OutOfTime
        self._start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds += time.perf_counter() - self._start

    def check(self, done: int, total: int) -> None:
        """Stop an enumeration at the time limit. It is passed as that enumeration's `progress`."""
        if done < total and self.seconds + time.perf_counter() - self._start > self.work.seconds:
            self.has_stopped, self.predictions = True, self.predictions + done
            raise _OutOfTime

    def show(self, done: float, total: float) -> None:
        if self.work.progress:
            self.work.progress(int(done), max(1, int(total)))


@dataclass(eq=False)
class _Row:
    """What is known of one row that was not enumerated at the start.

    Attributes:
        at: Its position among the rows of one call.
        predictions: The cost of its enumeration, which is infinite if it has too many players.
        given: The values that are judged, as `(players, outputs)`. A NaN is no claim.
        declared: Maps the row's largest true value to the error that the user declared.
        looks: Yields ever finer estimates, of which `found` is the latest.
        exact: Its truth, if it was enumerated after all.
    """

    at: int
    predictions: float
    given: Floats
    declared: Callable[[Floats], Floats]
    looks: Iterator[Estimate]
    found: Estimate | None = None
    exact: Truth | None = None

    @property
    def draws(self) -> int:
        return self.found.draws if self.found else 0

    @property
    def resolution(self) -> float:
        return 0.0 if self.exact else self.found.resolution if self.found else math.inf

    def excess(self, *, proven: bool = False) -> float:
        """Divide the row's largest error by what is allowed. Above 1, the row looks wrong."""
        if self.exact:
            true = self.exact.values[0].reshape(self.given.shape)
            bound = PASSING_SHARE * np.abs(true).max(axis=0) + self.exact.bound("float64")[0]
        elif self.found:
            true, bound = self.found.values, self.found.proof if proven else self.found.margin
        else:
            return 0.0
        largest = np.abs(true).max(axis=0)
        bound = bound + self.declared(largest) + proven * PASSING_SHARE * largest
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(np.abs(self.given - true) / bound).max())


class Screen:
    """Computes the truth of a problem without a closed form, within the plan and the time limit."""

    def __init__(self, problem: Problem, cost: Cost, work: Work, seed: int) -> None:
        self._problem, self._work, self._seed, self._clock = problem, work, abs(seed), _Clock(work)
        self.predictions = cost.predictions
        self._enumerable = np.where(cost.players > MAX_FEATURES, np.inf, cost.predictions)
        self._rate = _RATE * count_workers(work.n_jobs)
        self._per_draw = estimate.predictions_per_draw(problem)
        # For the advice: the predictions that each row needs for a pass, and a suspect for a proof.
        self._needed: list[float] = []
        self._wanted = 0.0

    def is_planned_exact(self, seconds: float, share: float = 1.0) -> bool:
        """Return whether the plan for this time limit enumerates this share of the rows."""
        is_cheap = self._enumerable.max() <= _USUAL_DRAWS * self._per_draw
        fits = self._enumerable.max() < np.inf and (
            share * self._enumerable.sum() <= max(_FIRST_BATCH, self._rate * seconds)
        )
        return bool(is_cheap or fits or not self._problem.index.is_sampled)

    def enumerated(self) -> Truth:
        """Enumerate the rows that the plan allows, and return a truth with gaps for the rest."""
        problem, costs = self._problem, self._enumerable
        is_all = self.is_planned_exact(self._work.seconds)
        rows = np.flatnonzero(costs < np.inf if is_all else costs <= _USUAL_DRAWS * self._per_draw)
        if costs.sum() <= _FIRST_BATCH:
            return Truth.of(problem, self._work)
        # The rows are predicted first, so that an error names its row by its place in X.
        predicted = predictions_of(problem)
        # If the clock stops the work, the rows that are done come from all parts of X.
        rows = np.random.default_rng(self._seed).permutation(rows)
        parts, total = [], costs[rows].sum()
        with suppress(_OutOfTime):
            while rows.size:
                largest = _LARGEST_BATCH * count_workers(self._work.n_jobs)
                size = np.clip(self._clock.predictions, _FIRST_BATCH, largest)
                batch, rows = np.split(rows, [max(1, (np.cumsum(costs[rows]) <= size).sum())])
                parts.append((batch, self._enumerate(problem.with_rows(batch), costs[batch].sum())))
                self._clock.show(self._clock.predictions, total)
        if not (problem.index.is_sampled or parts):
            raise TooCostly(
                "Even one exact row would take too long, and interactions and other indices are "
                "not sampled. Audit Shapley values alone, use fewer background rows, or raise "
                "time_limit."
            )
        truth = _blank_truth(problem, *predicted, parts[0][1] if parts else None).updated(parts)
        is_whole = len(truth.known_rows) == len(truth)
        return replace(truth, margin=None, proof=None) if is_whole else truth

    def estimated(self, truth: Truth) -> Truth:
        """Fill the gaps in a truth with estimates, when there are no values to compare with."""
        rows = self._open_rows(truth, np.arange(len(truth)), truth.values, np.zeros_like)
        with suppress(_OutOfTime):
            for row in rows:
                self._sharpen([row], COARSEST)
        return _filled(truth, rows) if rows else truth

    def refined(
        self,
        truth: Truth,
        values: Floats,
        positions: Ints,
        declared: Callable[[Floats], Floats],
        *,
        is_noisy: bool,
    ) -> Truth:
        """Fill the gaps in the truth of some rows, spending the work where the values look worst.

        Args:
            values: The values that are judged.
            positions: The position of each row in the whole problem, which sets its seed.
            declared: Maps a row's largest true value to the error that the user declared.
            is_noisy: Whether the values come from a sampler.
        """
        rows = self._open_rows(truth, positions, values, declared)
        with suppress(_OutOfTime):
            self._screen(truth, rows, is_noisy=is_noisy)
        self._needed += [self._need_of(row) for row in rows if row.found]
        return _filled(truth, rows, prefers_proof=is_noisy)

    def coverage(self, truth: Truth) -> tuple[float, int, int, float]:
        """Summarize the final truth for a report.

        Returns:
            The seconds that exact values for all rows would take, the number of exact rows, the
            number of sampled rows, and the coarsest resolution among those.
        """
        shares = resolutions(truth)[truth.known_rows]
        exact, seconds = int((shares == 0).sum()), float(self.predictions.sum()) * self._clock.pace
        return seconds, exact, len(shares) - exact, float(min(shares.max(initial=0), 1e6))

    def gap_in(self, truth: Truth) -> str | None:
        """Say why this truth cannot give a pass and what to do, or return None if it can."""
        coarse = int((resolutions(truth) > COARSEST).sum())
        if self._clock.has_stopped:
            left = f", and the values of {counted(coarse, 'row')} were not judged" if coarse else ""
            advice = self._advice_for_time(len(truth))
            return f"No error was seen, but the time ran out{left}. {advice}"
        if not coarse:
            return None
        return (
            f"No error was seen, but on {counted(coarse, 'row')} the sampled reference is too "
            f"coarse for a pass: it could miss an error of {percent(COARSEST)} of the row's "
            f"largest value. {self._advice_for_exact}"
        )

    def why_unproven(self, count: int) -> str:
        """Say why rows that look wrong are not a failure, and what would settle them."""
        seen = f"On {counted(count, 'row')}, the values differ from the sampled reference"
        if self._clock.has_stopped:
            why = f"The time ran out before that was proven. {self._advice_for_time(0)}"
        elif math.isfinite(self._span):
            why = f"The difference is too small for sampling to prove it. {self._advice_for_exact}"
        else:
            why = (
                "Sampling cannot prove that they are wrong, since this model's output has no "
                "known limit, and a rare huge output could explain the difference. If your "
                "function only calls a tree model, a linear model or a classifier, pass that "
                f"estimator instead. {self._advice_for_exact}"
            )
        return f"{seen} by more than its noise, so do not rely on them. {why}"

    def _screen(self, truth: Truth, rows: list[_Row], *, is_noisy: bool) -> None:
        """Look at every row, settle the suspects, and then make every row fine enough to pass."""

        def worst_first() -> list[_Row]:
            if is_noisy:
                # A sampler is tested for a bias on the rows with the largest errors.
                return sorted(rows, key=lambda row: -_largest_error(row))
            return sorted(rows, key=lambda row: -row.excess())

        def is_clear() -> bool:
            return is_noisy or self._settle(truth, worst_first())

        before = self._clock.predictions
        for done, row in enumerate(rows):
            self._look(row)
            self._clock.show(done + 1, len(rows))
        if not is_clear():
            return
        self._sharpen(rows, COARSEST)
        # A closer look at a few rows shows a small error that all rows share.
        spare = _SPARE_SHARE * self._rate * self._work.seconds * len(truth) / len(self.predictions)
        spare = min(spare, 2 * (self._clock.predictions - before) + _LEAST_SPARE)
        limit = self._clock.predictions + spare
        for row in worst_first()[:_WORST_ROWS]:
            if not row.exact and self._clock.predictions + row.predictions <= limit:
                row.exact = self._enumerate(
                    truth.problem.with_rows(np.array([row.at])), row.predictions
                )
            while not row.exact and row.draws < _CLOSE_DRAWS and self._fits(row, limit):
                self._look(row)
        self._sharpen(rows, _FINE, limit)
        if is_clear():
            # The further draws may have met a rare output, which widens a margin.
            self._sharpen(rows, COARSEST)

    def _settle(self, truth: Truth, rows: Sequence[_Row]) -> bool:
        """Clear each row that looks wrong, or try to prove it wrong. Return if all are cleared."""
        left = 0
        limit = self._clock.predictions + _SPARE_SHARE * self._rate * self._work.seconds
        for row in rows:
            # Once a pass is out of reach, further rows only add to the count of wrong ones.
            if left and self._clock.predictions > limit:
                break
            if left >= _WORST_ROWS and self._span == math.inf == row.predictions:
                break
            while not row.exact and row.excess(proven=True) <= 1 < row.excess():
                most = _MOST_DRAWS if math.isfinite(self._span) and not left else _CLOSE_DRAWS
                if row.draws < min(most, row.predictions / self._per_draw / 2):
                    self._look(row)
                elif row.predictions < (limit - self._clock.predictions if left else math.inf):
                    self._wanted = row.predictions
                    part = truth.problem.with_rows(np.array([row.at]))
                    row.exact = self._enumerate(part, row.predictions)
                else:
                    break
            left += row.excess() > 1
        return not left

    def _sharpen(self, rows: Sequence[_Row], goal: float, limit: float = math.inf) -> None:
        """Draw until every row has this resolution, or the predictions reach the limit.

        With a limit, the coarsest row goes first. Without one, the row with the fewest draws does,
        so that a row which never gets fine does not take the time of the others.
        """

        def turn(place: int) -> tuple[float, int]:
            return rows[place].draws if limit == math.inf else -rows[place].resolution, place

        queue = sorted(map(turn, range(len(rows))))
        while queue:
            row = rows[place := heapq.heappop(queue)[1]]
            if row.resolution > goal and row.draws < _MOST_DRAWS and self._fits(row, limit):
                self._look(row)
                heapq.heappush(queue, turn(place))

    def _fits(self, row: _Row, limit: float) -> bool:
        return self._clock.predictions + row.draws * self._per_draw <= limit

    def _look(self, row: _Row) -> None:
        """Double the row's draws."""
        before = row.draws
        with self._clock.step(before * self._per_draw):
            row.found = next(row.looks)
        self._clock.predictions += (row.draws - before) * self._per_draw

    def _enumerate(self, problem: Problem, predictions: float) -> Truth:
        with self._clock.step(predictions):
            truth = Truth.of(problem, Work(self._work.n_jobs, self._clock.check, math.inf))
        self._clock.predictions += predictions
        return truth

    def _open_rows(
        self, truth: Truth, positions: Ints, given: Floats, declared: Callable[[Floats], Floats]
    ) -> list[_Row]:
        """List the rows without values. Each has its own seed, so their order does not matter."""
        unknown = np.setdiff1d(np.arange(len(truth)), truth.known_rows)
        if not unknown.size or is_too_wide(self._problem):
            return []
        encoded, model = truth.problem.encoded, truth.problem.model
        cost = _cost_of_enumeration(truth.problem)
        costs = np.where(cost.players > MAX_FEATURES, np.inf, cost.predictions)
        L = estimate.exponent(len(self.predictions) * encoded.n_players * model.n_outputs)
        totals = (truth.prediction - truth.base).reshape(len(truth), -1)
        values = np.where(np.isinf(given), 0, given).reshape(*given.shape[:2], -1)

        def looks(at: int) -> Iterator[Estimate]:
            random = np.random.default_rng([self._seed, int(positions[at])])
            problem = encoded.with_rows(slice(at, at + 1))
            yield from estimate.estimates(problem, random, L, self._span, totals[at])

        return [
            _Row(at, float(costs[at]), values[at], declared, looks(at)) for at in unknown.tolist()
        ]

    @cached_property
    def _span(self) -> float:
        return estimate.known_span(self._problem)

    def _need_of(self, row: _Row) -> float:
        """Estimate the predictions that a row needs for a pass. Noise falls as √draws grows."""
        factor = 1.0 if row.resolution <= COARSEST else 2 * min(row.resolution / COARSEST, 8) ** 2
        return min(_MOST_DRAWS, factor * row.draws) * self._per_draw

    def _advice_for_time(self, rows: int) -> str:
        """Advise a `time_limit` that would do, and a `sample` of these rows that fits this one."""
        limit, count = self._work.seconds, len(self.predictions)
        pace = _ROOM * self._clock.pace
        exact = pace * float(self.predictions.sum())
        seconds = exact
        if not self.is_planned_exact(limit):
            each = np.mean(self._needed or [_USUAL_DRAWS * self._per_draw])
            seconds = pace * (3 * count * float(each) + _LEAST_SPARE + self._wanted)
        # With more time or fewer rows, the plan can turn from sampling to enumeration.
        fitting = int(rows * limit / max(seconds, _ROOM * limit))
        if self.is_planned_exact(limit, fitting / count):
            fitting = min(fitting, int(rows * limit / exact))
        seconds = max(seconds, _ROOM * limit)
        seconds = max(seconds, exact) if self.is_planned_exact(_rounded_up(seconds)) else seconds
        fewer = f", or sample={fitting} to judge only that many random rows" if fitting else ""
        return f"Pass time_limit={_rounded_up(seconds):.15g}{fewer}."

    @property
    def _advice_for_exact(self) -> str:
        """A sentence that says how to get exact values."""
        if self._enumerable.max() == np.inf and self._problem.game.hierarchy:
            return f"For exact values, use a hierarchy of at most {MAX_FEATURES} levels."
        if self._enumerable.max() == np.inf:
            return (
                f"For exact values, use groups= to join the columns into {MAX_FEATURES} features "
                "or fewer, and explain those groups."
            )
        each = max(1 / self._rate, _ROOM * self._clock.pace)
        seconds = _rounded_up(each * float(self.predictions.sum()))
        return f"For exact values, pass time_limit={seconds:.15g}."


def _cost_of_enumeration(problem: Problem) -> Cost:
    enumeration = problem.enumeration()
    assert enumeration is not None
    return enumeration.cost


def _rounded_up(seconds: float) -> float:
    """Round up to one significant digit."""
    step = 10.0 ** math.floor(math.log10(seconds))
    return math.ceil(seconds / step) * step


def _largest_error(row: _Row) -> float:
    return float(np.abs(row.given - row.found.values).max()) if row.found else 0.0


def _blank_truth(problem: Problem, prediction: Floats, size: Floats, like: Truth | None) -> Truth:
    """Build a truth with exact bases and predictions but no values, shaped like `like`."""
    count, nobody = len(prediction), np.zeros((1, problem.n_players), dtype=np.bool_)
    # Only an offset gives each row a base of its own.
    base = (problem.with_rows(slice(1)) if problem.offset is None else problem).values(nobody)
    base = np.broadcast_to(base.reshape(-1, *prediction.shape[1:]), prediction.shape)

    def blank(array: Floats) -> Floats:
        return np.zeros((count, *array.shape[1:]))

    values = blank(like.values) if like else np.zeros((count, problem.n_players, *size.shape[1:]))
    matrix = None if not like or like.interactions is None else blank(like.interactions)
    terms = like.terms and {key: blank(each) for key, each in like.terms.items()} if like else None
    unbounded = np.full(size.shape, np.inf)
    bounds: dict[str, Any] = {"seen": np.zeros(size.shape), "margin": unbounded, "proof": unbounded}
    return Truth(problem, values, base, matrix, prediction, size, terms=terms, **bounds)


def _filled(truth: Truth, rows: Sequence[_Row], *, prefers_proof: bool = False) -> Truth:
    """Return the truth with what was found for these rows.

    Args:
        prefers_proof: Whether a closely sampled row gets its proven bound as its margin, where
            that is fine enough. The test of a sampler's bias knows only the margin.
    """
    truth = truth.updated([(np.array([row.at]), row.exact) for row in rows if row.exact])
    arrays: list[Any] = [truth.values, truth.seen, truth.margin, truth.proof]
    values, seen, margin, proof = arrays
    shape = truth.size.shape[1:]
    for row in (row for row in rows if not row.exact):
        given = np.nan_to_num(row.given)
        if (found := row.found) is None or not math.isfinite(found.margin.min()):
            # The given values stand in, so that the check of their sum allows for their size.
            values[row.at] = given.reshape(-1, *shape)
            continue
        proven = replace(found, margin=found.proof)
        if prefers_proof and found.draws >= _CLOSE_DRAWS and proven.resolution <= COARSEST:
            found = proven
        # Right values can be far larger than any output that was drawn, and so can their rounding.
        unseen = np.where(np.isfinite(found.proof), 0, np.abs(given).max(axis=0))
        values[row.at] = found.values.reshape(-1, *shape)
        seen[row.at] = np.maximum(found.largest_term, unseen).reshape(shape)
        margin[row.at], proof[row.at] = found.margin.reshape(shape), found.proof.reshape(shape)
    return truth
