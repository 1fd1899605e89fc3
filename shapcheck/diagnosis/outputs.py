"""The right numbers on another scale, in another order, or tidied up."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.contract.words import counted
from shapcheck.diagnosis import rescaling
from shapcheck.diagnosis.observation import Guess, Observation, count_sizes, totals_of
from shapcheck.models import Function, Problem
from shapcheck.models.scales import INVERSES

_NOUNS = {"values": "values are", "base": "base value is", "interactions": "interaction values are"}
_SMALL = "Small values are set to zero."
_MAX_ROWS = 200
_MAX_DECIMALS = 8
PERMUTED = "features in another order"


_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "the logistic function of the model's output, a probability": INVERSES["logit"],
    "the log-odds of the model's output": lambda p: np.log(p / (1 - p)),
    "the exponential of the model's output": np.exp,
}


def empty(seen: Observation) -> Iterator[Guess]:
    """Mistakes that can leave nothing at all."""
    problem = seen.problem
    if (
        problem.game.background is not None
        and len(problem.X) <= _MAX_ROWS
        and seen.part == "values"
    ):
        near = (
            np.isclose(problem.game.background, x) & (problem.game.background != x)
            for x in problem.X
        )
        if any(each.any() for each in near):
            text = (
                "A feature that is close to the background, by a tolerance such as np.isclose's, "
                "is taken for unchanged and gets no credit."
            )
            yield Guess("isclose", text, lambda: _without_close(seen))
    if 0 < np.abs(seen.true).max() < 1e-6:
        yield Guess("small values", _SMALL, lambda: np.zeros_like(seen.true))
    text = f"The {_NOUNS[seen.part]} {'' if seen.part == 'base' else 'all '}zero."
    yield Guess(f"zero {seen.part}", text, lambda: np.zeros_like(seen.true))


def guesses(seen: Observation) -> Iterator[Guess]:
    yield from _bases(seen) if seen.part == "base" else _rearranged(seen)
    yield from _scales(seen)
    yield from rescaling.guesses(seen)
    yield from _multiples(seen)
    if (decimals := decimals_of(seen.true, seen.actual, seen.slack)) is not None:
        text = f"The numbers are right, but rounded to {counted(decimals, 'decimal')}."
        yield Guess("rounded", text, lambda: seen.actual)
    if seen.part == "values":
        yield from _tidied(seen)


def decimals_of(true: Floats, actual: Floats, slack: Floats) -> int | None:
    """The decimals to which the truth was rounded, perhaps after an error within the slack."""
    # A few whole or short numbers can be near by chance.
    if len(np.unique(actual)) <= 2:
        return None
    for decimals in range(_MAX_DECIMALS + 1):
        if np.isclose(actual, np.round(actual, decimals), rtol=2**-23, atol=0).all():
            is_near = (np.abs(actual - true) <= 0.5 * 10.0**-decimals + slack).all()
            return decimals if is_near else None
    return None


def _without_close(seen: Observation) -> Floats:
    background = seen.problem.game.background
    assert background is not None
    each = [
        replace(seen.over(np.where(np.isclose(background, x), x, background)), X=x[None])
        for x in seen.problem.X
    ]
    if not seen.adds_up_to(np.concatenate(list(map(totals_of, each)))):
        return seen.nothing
    return np.concatenate([seen.part_of(problem) for problem in each])


def _bases(seen: Observation) -> Iterator[Guess]:
    problem, intercept = seen.problem, seen.problem.model.intercept
    text = "The base value lacks the model's intercept."
    yield Guess("base lacks intercept", text, lambda: seen.true - intercept)
    text = "The base value counts the model's intercept twice."
    yield Guess("base doubles intercept", text, lambda: seen.true + intercept)
    text = "The base value is the model's intercept alone, and not its mean prediction."
    yield Guess("base is intercept", text, lambda: 0 * seen.true + intercept)
    text = "The base value is the row's own prediction, and not v(∅)."
    yield Guess("base is prediction", text, lambda: problem.model.evaluate(problem.X))


def _rearranged(seen: Observation) -> Iterator[Guess]:
    true = seen.true
    features = tuple(range(1, true.ndim - 1))
    # Of two features, any credit that goes to the wrong one looks like another order.
    free = int(true.shape[1] == 2)
    for what, axes, own in (("features", features, free), ("rows", (0,), 0), ("outputs", (-1,), 0)):
        if true.shape[axes[0]] > 1:
            text = f"The {what} are in reverse order."
            yield Guess(f"reversed {what}", text, partial(np.flip, true, axes), free=own)
    for step in (1, -1):
        text = "The features are shifted by one place."
        yield Guess("shifted features", text, partial(np.roll, true, step, features), free=free)
    if seen.part == "values":
        text = "The numbers are right, but they are given to other features, alike in every row."
        yield Guess(PERMUTED, text, partial(_permuted, seen), free=1)
    yield Guess("first row", "Every row gets the result of the first row.", lambda: true[:1])
    for output in {0, true.shape[-1] - 1} if true.shape[-1] > 1 else ():
        text = "Every output gets the result of one output."
        yield Guess("one output", text, partial(np.take, true, [output], -1))


def _permuted(seen: Observation) -> Floats:
    """The true columns, each in the place of the given column that has its weighted sum."""
    weights = np.random.default_rng(0).random((len(seen.true), 1, seen.true.shape[-1]))
    ours, theirs = ((each * weights).sum(axis=(0, 2)) for each in (seen.true, seen.actual))
    return seen.true[:, ours.argsort()[theirs.argsort().argsort()]]


def _scales(seen: Observation) -> Iterator[Guess]:
    problem = seen.problem
    if seen.true.shape[-1] > 1:
        return
    if problem.game.background is not None and problem.has_table:
        for name, link in _LINKS.items():
            text = f"Another output scale is explained: {name}."
            yield seen.instead(name, text, partial(_linked, seen, link))


def _base(seen: Observation) -> Floats:
    return replace(seen, part="base").part_of(seen.problem)


def _linked(seen: Observation, link: Callable[[Floats], Floats]) -> Problem:
    model = seen.problem.model
    linked = Function(lambda rows: link(model.evaluate(rows)), model.width)
    return replace(seen.problem, model=linked)


def _multiples(seen: Observation) -> Iterator[Guess]:
    problem, true = seen.problem, seen.true
    known = {"The sign is flipped, as for the other class of a binary model.": -1.0}
    if problem.model.trees is not None:
        trees = max(1, sum(tree.output == 0 for tree in problem.model.trees.trees))
        known["The trees of a forest are summed, and the model averages them."] = trees
        known["The trees are averaged, and the model sums them."] = 1 / trees
    if problem.game.background is not None:
        known["The background rows are summed, and not averaged."] = len(problem.game.background)
    for text, factor in known.items():
        if factor != 1:
            yield Guess(text, text, partial(np.multiply, true, factor))
    # Any one number is a multiple of any other.
    if count_sizes(true[np.abs(true) > seen.slack]) >= 2 and seen.actual.any():
        factor = float((seen.actual * true).sum() / (true * true).sum())
        text = f"The {_NOUNS[seen.part]} {factor:.6g} times the truth."
        yield Guess("multiple", text, lambda: factor * true, factor=factor)


def _tidied(seen: Observation) -> Iterator[Guess]:
    true, actual = seen.true, seen.actual
    yield Guess("absolute", "These are absolute values: the signs are lost.", lambda: np.abs(true))
    text = "The base value is shared out among the features, and belongs in the base alone."
    yield Guess("zero base", text, lambda: true + _base(seen)[:, None] / true.shape[1])
    kept = int((actual != 0).sum(axis=1).max())
    if kept == 10 < (np.abs(true) > seen.slack).sum(axis=1).max():
        text = "Only 10 features get a value, as with KernelExplainer's default. Pass l1_reg=False."
        yield Guess("ten features", text, lambda: actual)
    dropped = (actual == 0) & (np.abs(true) > seen.slack)
    if dropped.any() and np.abs(true[dropped]).max() < np.abs(true).max() / 50:
        yield Guess("small values", _SMALL, lambda: np.where(dropped, 0, true))
