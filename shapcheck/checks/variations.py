"""Cases that differ from another in one argument, and share much of that one too.

Each keeps something that a cache might take for its key, such as a shape, a first row or a sum.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shapcheck.cases import Case, ModelSpec
from shapcheck.contract.arrays import Floats
from shapcheck.games import Interventional

_NOUNS = {"model": "another model", "X": "other rows", "background": "another background"}


@dataclass(frozen=True)
class Variation:
    """`words` name it in a message, and in a saved fault."""

    argument: str
    words: str
    case: Case


def plain(case: Case) -> Iterator[Variation]:
    """Each argument in turn is replaced by another of the same shape."""
    return (Variation(argument, _NOUNS[argument], other) for argument, other in case.variations())


def near(case: Case) -> Iterator[Variation]:
    """Each argument in turn is replaced by several that are nearly the same."""
    return (each for each in _near(case) if each.case.key != case.key)


def unrelated(case: Case) -> Variation:
    """A call that shares no key with the case."""
    changed = {name: getattr(other, name) for name, other in case.variations()}
    other = replace(case, **changed).with_rows(range(max(1, case.X.shape[0] - 1)))
    return Variation("X", "other arguments", other)


def named(case: Case, words: str) -> Variation:
    every = (*plain(case), unrelated(case), *near(case))
    return next(each for each in every if each.words == words)


def _negated(rows: Floats, *where: slice | int) -> Floats:
    changed = rows.copy()
    changed[where] *= -1
    return changed


def _inside(rows: Floats) -> Floats:
    """NumPy prints only three rows from each end of a long array."""
    ends = 3 if len(rows) > 16 else 1
    return _negated(rows, slice(ends, -ends), slice(1, -1) if rows.shape[1] > 2 else slice(None))


def _paired_anew(rows: Floats) -> Floats:
    return np.column_stack([np.roll(column, j) for j, column in enumerate(rows.T)])


_ROWS: dict[str, Callable[[Floats], Floats]] = {
    "the same first and last rows and columns": _inside,
    "all but the last row the same": lambda rows: _negated(rows, -1),
    "all but the last column the same": lambda rows: _negated(rows, slice(None), -1),
    "all but the first row the same": lambda rows: _negated(rows, 0),
    "the same rows in another order": lambda rows: np.roll(rows, 1, axis=0),
    "the same values in each column": _paired_anew,
    "the same values in each row": lambda rows: np.roll(rows, 1, axis=1),
    "the same distinct rows, and one repeated": lambda rows: np.vstack([rows, rows[-1:]]),
}
# For X, another variation covers these. A background's order does not change the truth.
_NEEDLESS = {
    "X": ("the same values in each column", "all but the first row the same"),
    "background": ("the same rows in another order",),
}


def _near(case: Case) -> Iterator[Variation]:
    for words, model in _models(case.model):
        if model is not None:
            yield Variation("model", f"a model that has {words}", replace(case, model=model))
    game = case.game
    weights = game.weights if isinstance(game, Interventional) else None
    for argument, noun in (("X", "an X"), ("background", "a background")):
        rows = getattr(case, argument)
        for words, change in _ROWS.items() if rows is not None else ():
            changed = change(rows)
            is_misfit = weights is not None and len(changed) != len(rows)
            if words not in _NEEDLESS[argument] and not is_misfit:
                other = (
                    replace(case, X=changed)
                    if argument == "X"
                    else replace(case, background=changed)
                )
                yield Variation(argument, f"{noun} that has {words}", other)
    if isinstance(game, Interventional):
        with_game = partial(replace, game)
        if weights is not None:
            other = case.with_game(with_game(weights=np.roll(weights, 1)))
            yield Variation("background_weights", "the same weights in another order", other)
            other = case.with_game(with_game(weights=None))
            yield Variation("background_weights", "no weights", other)
        yield Variation("link", "no link", case.with_game(with_game(link=None)))
    if case.model_output:
        yield Variation("model_output", "the raw output", replace(case, model_output=None))


def _models(model: ModelSpec) -> Iterator[tuple[str, ModelSpec | None]]:
    width = model.n_features
    yield "the same numbers, on other features", model.restricted([*range(1, width), 0])
    yield "the same shape, and other numbers", model.scaled(0.5)
    for dimension in model.dimensions()[:1]:
        if dimension.size > dimension.least:
            fewer = dimension.keep(range(dimension.size - 1))
            yield f"all but the last of its {dimension.unit}", fewer
