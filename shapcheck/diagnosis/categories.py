"""Categorical splits as shap's own tree code misreads them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.diagnosis.observation import Guess, Observation
from shapcheck.models import Problem, Trees
from shapcheck.tables.numbers import numbers
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree

PACKED, UNMARKED = "categories in one number", "categories unmarked"
_MISROUTED = "The categories are misrouted:"
_WORD = 32
# shap cannot store the bit of a larger code in a float.
_LARGEST_CODE = 1000


def guesses(seen: Observation) -> Iterator[Guess]:
    model = seen.problem.model.trees
    if model is None or not any(tree.categories for tree in model.trees):
        return
    text = (
        f"{_MISROUTED} the codes of a split are packed into one number, as shap does for LightGBM "
        "with a background or interactions. That loses code 0, and high codes spoil the others."
    )
    for reading in (partial(_by_bits, np.float32), partial(_by_bits, np.float64), _by_size):
        yield seen.instead(PACKED, text, partial(_packed, seen.problem, model, reading))
    text = (
        f"{_MISROUTED} a categorical split is read as a numeric one, on the columns in the order "
        "that the trees keep them, as shap does for scikit-learn's HistGradientBoosting."
    )
    yield seen.instead(UNMARKED, text, partial(_unmarked, seen, model))


def _by_bits(dtype: Any, packed: float, codes: Floats) -> Bools:
    """Bit code − 1 of a 32-bit integer. The shift wraps around, and an overflow sets one bit."""
    with np.errstate(over="ignore"):
        stored = float(dtype(packed))
    word = int(stored) if stored < 2 ** (_WORD - 1) else 2 ** (_WORD - 1)
    return np.asarray(word >> (codes.astype(np.int64) - 1) % _WORD & 1 == 1)


def _by_size(packed: float, codes: Floats) -> Bools:
    """The packed number as a plain threshold."""
    return codes <= packed


def _packed(
    problem: Problem, model: Ensemble, goes_left: Callable[[float, Floats], Bools]
) -> Problem:
    rows = np.vstack([each for each in (problem.X, problem.game.background) if each is not None])
    present = [np.unique(column[np.isfinite(column)]) for column in rows.T]

    def misread(tree: Tree) -> Tree:
        sets = {}
        for node, left in tree.categories.items():
            packed = sum(2.0 ** (min(code, _LARGEST_CODE) - 1) for code in left)
            codes = present[tree.feature[node]]
            sets[node] = frozenset(map(int, codes[goes_left(packed, codes)]))
        return replace(tree, categories=sets)

    return replace(problem, model=Trees(replace(model, trees=tuple(map(misread, model.trees)))))


def _unmarked(seen: Observation, model: Ensemble) -> Problem:
    """The trees number the categorical columns first, and the rows are not put in that order."""
    problem = seen.problem
    categorical = {int(tree.feature[node]) for tree in model.trees for node in tree.categories}
    if (given := seen.given) is not None and given.model.origin is not None:
        categorical |= set(given.model.origin.categories)
        # Labels that are numbers reach the trees as they are, and not as their codes.
        with suppress(TypeError, ValueError):
            rows = given.game.background
            game = replace(problem.game, background=None if rows is None else numbers(rows))
            if given.X.shape == problem.X.shape:
                problem = replace(problem, X=numbers(given.X), game=game)
    is_numeric = ~np.isin(np.arange(model.n_features), list(categorical))
    places: Ints = np.argsort(np.argsort(is_numeric, kind="stable"))
    trees = tuple(
        replace(t, feature=np.where(t.feature == LEAF, LEAF, places[t.feature]), categories={})
        for t in model.trees
    )
    return replace(problem, model=Trees(replace(model, trees=trees)))
