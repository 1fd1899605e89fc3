"""Zeros and missing values that change places, as between dense and sparse rows for XGBoost."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from shapcheck.contract.arrays import Floats
from shapcheck.diagnosis.observation import Guess, Observation
from shapcheck.models import Problem
from shapcheck.tables.containers import is_sparse

ZEROS_MISSING, ABSENT_ZERO = "zeros read as missing", "absent entries read as zeros"


def guesses(seen: Observation) -> Iterator[Guess]:
    problem = seen.problem
    if problem.model.trees is None:
        return
    sides = [("X",)] if problem.game.background is None else [("X", "b"), ("X",), ("b",)]
    if seen.given is not None and is_sparse(seen.given.X):
        text = (
            "The absent entries of the sparse rows are read as zeros, as in a dense copy of them. "
            "The model reads them as missing."
        )
        for changed in sides:
            yield seen.instead(ABSENT_ZERO, text, partial(_swapped, problem, np.nan, 0.0, changed))
    if any((rows == 0).any() for rows in (problem.X, problem.game.background) if rows is not None):
        text = (
            "Zeros are read as missing values, as XGBoost reads the absent entries of a sparse "
            "matrix. In these rows, the model reads them as zeros."
        )
        for changed in sides:
            yield seen.instead(
                ZEROS_MISSING, text, partial(_swapped, problem, 0.0, np.nan, changed)
            )


def _swapped(problem: Problem, old: float, new: float, sides: tuple[str, ...]) -> Problem:
    trees = problem.model.trees
    assert trees is not None
    # A misrouted category 0 goes the way of a missing value too, but for another reason.
    coded = [tree.feature[node] for tree in trees.trees for node in tree.categories if old == 0]
    is_open = ~np.isin(np.arange(problem.X.shape[1]), coded)

    def swap(rows: Floats) -> Floats:
        return np.where(is_open & (np.isnan(rows) if np.isnan(old) else rows == old), new, rows)

    game = problem.game
    if game.background is not None and "b" in sides:
        game = replace(game, background=swap(game.background))
    return replace(problem, X=swap(problem.X) if "X" in sides else problem.X, game=game)
