"""Builds cases that differ from a given one in a single argument, to expose stale caches.

Each variation keeps something that a cache might use as its key, such as a shape, a first row or a
sum, while the right answer changes. `experiments` builds cases that tell causes apart.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapcheck.cases import Case, ModelSpec, ViewCase
from shapcheck.contract.arrays import Floats

_NOUNS = {"model": "another model", "X": "other rows", "background": "another background"}


@dataclass(frozen=True)
class Variation:
    """A case with one argument changed.

    Attributes:
        words: What changed, for messages. A saved fault finds its variation again by these words.
    """

    argument: str
    words: str
    case: Case


def plain(case: Case) -> Iterator[Variation]:
    """Replace each argument in turn by another one of the same shape."""
    return (Variation(argument, _NOUNS[argument], other) for argument, other in case.variations())


def near(case: Case) -> Iterator[Variation]:
    """Replace each argument in turn by several that are nearly the same."""
    return (each for each in _near(case) if each.case.key != case.key)


def unrelated(case: Case) -> Variation:
    """Change every argument and the number of rows, so that no cache key stays the same."""
    changed = {name: getattr(other, name) for name, other in case.variations()}
    other = replace(case, **changed).with_rows(range(max(1, case.X.shape[0] - 1)))
    return Variation("X", "other arguments", other)


def named(case: Case, words: str) -> Variation:
    """Return the variation that has these words."""
    every = (*plain(case), unrelated(case), *near(case))
    return next(each for each in every if each.words == words)


def experiments(case: Case) -> Iterator[Case]:
    """Yield edits of a failing case on which mistakes that look alike lead to other outputs."""
    X, *backgrounds = case.tables
    is_plain = bool(backgrounds) and case.game.weights is None and not isinstance(case, ViewCase)
    edits = []
    if not all(np.isfinite(rows).all() for rows in case.tables):
        edits += [case.map_rows(_other_special_value), case.map_rows(_special_value_everywhere)]
    for rows in backgrounds if is_plain else ():
        edits += [replace(case, X=rows[:8], background=X[:8])]
        half = rows[: len(rows) // 2 + 1]
        edits += [replace(case, background=np.vstack([rows, X[:3], half, half]))]
        edits += [case.with_background(range(len(rows) - 1))] if len(rows) > 1 else []
    yield from (each for each in edits if each.key != case.key)


def _other_special_value(rows: Floats) -> Floats:
    return np.where(np.isnan(rows), np.inf, np.where(np.isinf(rows), np.nan, rows))


def _special_value_everywhere(rows: Floats) -> Floats:
    """Put the first NaN or infinity into each column, in one row after another."""
    special, columns, rows = rows[~np.isfinite(rows)], np.arange(rows.shape[1]), rows.copy()
    if special.size:
        rows[columns % len(rows), columns] = special[0]
    return rows


def _negated(rows: Floats, *where: slice | int) -> Floats:
    changed = rows.copy()
    changed[where] *= -1
    return changed


def _negated_inside(rows: Floats) -> Floats:
    """Change only cells that NumPy omits when it prints a long array, which is a common key."""
    ends = 3 if len(rows) > 16 else 1
    return _negated(rows, slice(ends, -ends), slice(1, -1) if rows.shape[1] > 2 else slice(None))


def _columns_rolled(rows: Floats) -> Floats:
    return np.column_stack([np.roll(column, j) for j, column in enumerate(rows.T)])


_ROWS: dict[str, Callable[[Floats], Floats]] = {
    "the same first and last rows and columns": _negated_inside,
    "all but the last row the same": lambda rows: _negated(rows, -1),
    "all but the last column the same": lambda rows: _negated(rows, slice(None), -1),
    "all but the first row the same": lambda rows: _negated(rows, 0),
    "the same rows in another order": lambda rows: np.roll(rows, 1, axis=0),
    "the same values in each column": _columns_rolled,
    "the same values in each row": lambda rows: np.roll(rows, 1, axis=1),
    "the same distinct rows, and one repeated": lambda rows: np.vstack([rows, rows[-1:]]),
}
# For X, other variations cover these. The order of a background does not change the truth.
_NEEDLESS = {
    "X": ("the same values in each column", "all but the first row the same"),
    "background": ("the same rows in another order",),
}


def _near(case: Case) -> Iterator[Variation]:
    for words, model in _models(case.model):
        if model is not None:
            yield Variation("model", f"a model that has {words}", replace(case, model=model))
    game = case.game
    tables = {"X": "an X", "background": "a background"}
    for (argument, noun), rows in zip(tables.items(), case.tables, strict=False):
        for words, change in _ROWS.items():
            changed: Any = change(rows)
            misfits_weights = game.weights is not None and len(changed) != len(rows)
            if words not in _NEEDLESS[argument] and not misfits_weights:
                other = replace(case, **{argument: changed})
                yield Variation(argument, f"{noun} that has {words}", other)

    def with_setting(**setting: Any) -> Case:
        return case.with_game(replace(game, **setting))

    if game.weights is not None:
        rolled = with_setting(weights=np.roll(game.weights, 1))
        yield Variation("background_weights", "the same weights in another order", rolled)
        yield Variation("background_weights", "no weights", with_setting(weights=None))
    if game.link:
        yield Variation("link", "no link", with_setting(link=None))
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
