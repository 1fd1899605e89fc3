"""The right method on the wrong background, or in the other game."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.diagnosis.observation import Guess, Observation, totals_of
from shapcheck.games import PathDependent
from shapcheck.models import Problem

ROUND_NUMBERS = (1, 2, 4, 5, 8, 10, 16, 20, 25, 30, 32, 50, 64, 100, 128, 200, 256, 500, 512, 1000)
_SHAP_LIMIT = 100
_MAX_PRODUCT = 8000
_MAX_SINGLES = 300
_AVERAGES: dict[str, Callable[..., Floats]] = {"mean": np.mean, "median": np.median}


def guesses(seen: Observation) -> Iterator[Guess]:
    rows = seen.problem.game.background
    if rows is None:
        return

    def using(key: str, text: str, make: Callable[[], Floats]) -> Guess:
        return seen.instead(f"background {key}", text, lambda: seen.over(make()))

    if seen.problem.model.trees is not None:
        text = "This is the path-dependent game: the covers are used, and the background is not."
        by_covers = replace(seen.problem, game=PathDependent(groups=seen.problem.game.groups))
        yield seen.instead("background ignored", text, lambda: by_covers)
    for key, text, indices in _subsets(len(rows)):
        yield using(key, text, partial(_picked, rows, indices))
    for name, average in _AVERAGES.items():
        text = f"The background is averaged into one row, its {name}, before the model sees it."
        yield using(name, text, partial(average, rows, axis=0, keepdims=True))
    yield using(
        "zeros", "A row of zeros stands in for the background.", lambda: np.zeros_like(rows[:1])
    )
    yield using("rows", "The explained rows are used as the background.", lambda: seen.problem.X)
    text = "Repeated background rows count only once."
    yield using("distinct", text, lambda: np.unique(rows, axis=0))
    if rows.shape[1] <= 8 and len(rows) ** rows.shape[1] <= _MAX_PRODUCT:
        text = "Each background column is used on its own, as if the features were independent."
        yield using("independent", text, lambda: _product(rows))
    for batch in (batch for batch in ROUND_NUMBERS[3:] if batch < len(rows) and len(rows) % batch):
        text = (
            f"Batches of {batch} background rows are averaged equally, though the last is smaller."
        )
        yield Guess(
            f"background batch means {batch}", text, partial(_mean_of_means, seen, rows, batch)
        )
    if 6 <= len(rows) <= _MAX_SINGLES and seen.true.size < 100:
        text = "The background is subsampled: the output is exact with one of its rows left out."
        yield Guess("background subsampled", text, lambda: _nearest_without_one(seen, rows))


def _subsets(count: int) -> Iterator[tuple[str, str, slice | Ints]]:
    for limit in (limit for limit in ROUND_NUMBERS if limit < count):
        some = "row is" if limit == 1 else f"{limit} rows are"
        yield (
            f"first {limit}",
            f"The background is truncated: only its first {some} used.",
            slice(limit),
        )
        yield (
            f"last {limit}",
            f"The background is truncated: only its last {some} used.",
            slice(-limit, None),
        )
    if count > 1:
        yield "but last", "The last background row is left out.", slice(-1)
        yield "but first", "The first background row is left out.", slice(1, None)
    for batch in (batch for batch in ROUND_NUMBERS if batch < count and count % batch):
        text = f"The background is truncated to whole batches of {batch} rows."
        yield f"batches of {batch}", text, slice(count - count % batch)
    if count > _SHAP_LIMIT:
        text = (
            f"The background is subsampled to {_SHAP_LIMIT} rows, as shap does by default. "
            "Pass shap.maskers.Independent(background, max_samples=len(background))."
        )
        yield "subsampled", text, np.random.RandomState(0).permutation(count)[:_SHAP_LIMIT]


def _picked(rows: Floats, indices: slice | Ints) -> Floats:
    return rows[indices]


def _product(rows: Floats) -> Floats:
    return np.stack(np.meshgrid(*rows.T), axis=-1).reshape(-1, rows.shape[1])


def _mean_of_means(seen: Observation, rows: Floats, batch: int) -> Floats:
    """The whole batches count as one mean, since they are equally large."""
    whole = len(rows) // batch
    problems = [seen.over(part) for part in np.split(rows, [whole * batch])]

    def mean(of: Callable[[Problem], Floats]) -> Floats:
        return np.asarray((whole * of(problems[0]) + of(problems[1])) / (whole + 1))

    return mean(seen.part_of) if seen.adds_up_to(mean(totals_of)) else seen.nothing


def _nearest_without_one(seen: Observation, rows: Floats) -> Floats:
    """The output is a mean over the background, so each row's share can be taken out of it."""
    ends, starts = map(seen.problem.model.evaluate, (seen.problem.X, rows))
    bases = (starts.sum(axis=0) - starts) / (len(rows) - 1)
    if not any(seen.adds_up_to(ends - base) for base in bases):
        return seen.nothing
    singles = np.array([seen.part_of(seen.over(row[None])) for row in rows])
    without = (singles.sum(axis=0) - singles) / (len(rows) - 1)
    distances = [np.abs(each - seen.actual).max() for each in without]
    return np.asarray(without[distances.index(min(distances))])
