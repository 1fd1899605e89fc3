"""Causes in which the method is right, but runs on another background than the given one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from shapcheck.causes.cause import Guess, Guesses, Observation, declare
from shapcheck.contract.arrays import Floats, Ints
from shapcheck.games import Interventional, PathDependent
from shapcheck.truth import Problem

# The limits and batch sizes that programmers choose.
ROUND_NUMBERS = (1, 2, 4, 5, 8, 10, 16, 20, 25, 30, 32, 50, 64, 100, 128, 200, 256, 500, 512, 1000)
_SHAP_LIMIT = 100
# The largest grid of column values, and the most rows that are each left out in turn.
_MAX_GRID, _MAX_LEFT_OUT = 8000, 300

_USE_ALL = "Use every background row."
_USE_ALL_OR_DECLARE = f"{_USE_ALL} If the limit is intended, declare it with max_background."
_SMALLER = "Explain and audit with a background that is no larger than the explainer's limit."
_ALL_SAMPLES = "Pass shap.maskers.Independent(background, max_samples=len(background))."
_EACH_ROW = "Predict with each background row in turn, and average the predictions."


@declare(
    'Take unknown features from the background, or declare game="path_dependent".',
    "If you mean the path-dependent game, audit without a background.",
    game=Interventional,
)
def background_ignored(seen: Observation) -> Guesses:
    """These are path-dependent values: the explainer uses the covers of the trees, and ignores the
    background.
    """
    if seen.trees is not None:
        yield replace(seen.problem, game=PathDependent(groups=seen.problem.game.groups))


@declare(_USE_ALL_OR_DECLARE, _SMALLER, is_description=True)
def background_first_rows(seen: Observation) -> Guesses:
    """The background is truncated: only its first {rows} used."""
    for count in _limits(seen):
        yield _using(seen, slice(count), count)


@declare(_USE_ALL_OR_DECLARE, _SMALLER)
def background_last_rows(seen: Observation) -> Guesses:
    """The background is truncated: only its last {rows} used."""
    for count in _limits(seen):
        yield _using(seen, slice(-count, None), count)


@declare(f"{_USE_ALL} Look for an index or a range that is off by one.", game=Interventional)
def background_row_skipped(seen: Observation) -> Guesses:
    """The {detail} background row is left out."""
    if len(rows := seen.background) > 1:
        yield Guess(seen.with_background(rows[:-1]), "last")
        yield Guess(seen.with_background(rows[1:]), "first")


@declare("Process the last, smaller batch of background rows too.")
def background_whole_batches(seen: Observation) -> Guesses:
    """The background is truncated to whole batches of {detail} rows."""
    count = seen.problem.game.background_size
    for batch in _limits(seen):
        if count % batch:
            yield _using(seen, slice(count - count % batch), batch)


@declare(
    _ALL_SAMPLES,
    _ALL_SAMPLES,
    game=Interventional,
)
def background_sampled_by_shap(seen: Observation) -> Guesses:
    """The background is subsampled to 100 rows, as shap does by default."""
    if len(rows := seen.background) > _SHAP_LIMIT:
        yield seen.with_background(rows[kept_by_shap(len(rows))])


def kept_by_shap(count: int) -> Ints:
    """The positions of the rows that shap keeps, by default, of a background with this many."""
    return np.random.RandomState(0).permutation(count)[:_SHAP_LIMIT]


@declare(_EACH_ROW, game=Interventional)
def background_averaged(seen: Observation) -> Guesses:
    """The background is averaged into one row, its {detail}, before the model sees it."""
    rows = seen.background
    yield Guess(seen.with_background(np.mean(rows, axis=0, keepdims=True)), "mean")
    yield Guess(seen.with_background(np.median(rows, axis=0, keepdims=True)), "median")


@declare(_EACH_ROW, game=Interventional)
def background_zeros(seen: Observation) -> Guesses:
    """A row of zeros is used in place of the background."""
    rows = seen.background
    yield seen.with_background(np.zeros_like(rows[:1]))


@declare(
    "Take the unknown features and the base value from the background, and not from X.",
    "If you mean those rows to be the background, pass them as the background of the audit.",
    game=Interventional,
)
def background_is_rows(seen: Observation) -> Guesses:
    """The explained rows are used as the background."""
    yield seen.with_background(seen.X)


@declare(
    "Keep repeated background rows, or weigh each distinct row by its count.", game=Interventional
)
def background_deduplicated(seen: Observation) -> Guesses:
    """Repeated background rows count only once."""
    rows = seen.background
    if len(distinct := np.unique(rows, axis=0)) < len(rows):
        yield seen.with_background(distinct)


@declare(
    "When you fill in a row's unknown features, take all of them from the same background row.",
    game=Interventional,
)
def background_columns_independent(seen: Observation) -> Guesses:
    """Each background column is used on its own, as if the features were independent."""
    rows = seen.background
    if rows.shape[1] <= 8 and len(rows) ** rows.shape[1] <= _MAX_GRID:
        grid = np.stack(np.meshgrid(*rows.T), axis=-1)
        yield seen.with_background(grid.reshape(-1, rows.shape[1]))


@declare("Weigh each batch by its number of rows.", game=Interventional)
def background_batch_means(seen: Observation) -> Guesses:
    """Batches of {detail} background rows are averaged equally, though the last is smaller."""
    rows = seen.background
    for batch in _limits(seen):
        if batch >= 5 and len(rows) % batch:
            yield Guess(partial(_mean_of_batch_means, seen, rows, batch), batch)


@declare(_USE_ALL_OR_DECLARE, _SMALLER, is_description=True, game=Interventional)
def background_subsampled(seen: Observation) -> Guesses:
    """The background is subsampled: the output is exact with one of its rows left out."""
    rows = seen.background
    if not 6 <= len(rows) <= _MAX_LEFT_OUT or seen.true.size >= 100:
        return
    ends, starts = map(seen.problem.model.evaluate, (seen.X, rows))
    bases = (starts.sum(axis=0) - starts) / (len(rows) - 1)
    if not any(seen.adds_up_to(ends - base) for base in bases):
        yield seen.no_match
        return
    # The output is a mean over the background, so each row's share can be taken out of it.
    singles = np.array([seen.exact_output(seen.with_background(row[None])) for row in rows])
    without = (singles.sum(axis=0) - singles) / (len(rows) - 1)
    yield min(without, key=lambda each: np.abs(each - seen.actual).max())


def _limits(seen: Observation) -> list[int]:
    """The round numbers below the size of the background."""
    return [count for count in ROUND_NUMBERS if count < seen.problem.game.background_size]


def _using(seen: Observation, part: slice, count: int) -> Guess:
    words = {"rows": "row is" if count == 1 else f"{count} rows are"}
    return Guess(seen.with_background(seen.background[part]), count, words)


def _mean_of_batch_means(seen: Observation, rows: Floats, batch: int) -> Floats:
    # The whole batches are equally large, so one solution gives the mean of them all.
    whole = len(rows) // batch
    first, last = map(seen.with_background, np.split(rows, [whole * batch]))

    def mean(of: Callable[[Problem], Floats]) -> Floats:
        return np.asarray((whole * of(first) + of(last)) / (whole + 1))

    return mean(seen.exact_output) if seen.adds_up_to(mean(Problem.totals)) else seen.no_match
