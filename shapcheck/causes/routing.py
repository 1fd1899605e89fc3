"""Causes in which the method is right, but reads a tree model otherwise than its library does.

Most send a row down the wrong branch: at a tie, a missing value or a category. Each is reproduced
by solving an edited copy of the trees or the rows.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shapcheck.causes.backgrounds import ROUND_NUMBERS
from shapcheck.causes.cause import Guess, Guesses, Observation, declare
from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.games import PathDependent
from shapcheck.models import Trees
from shapcheck.tables.containers import numbers
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.truth import Problem

# The most trees whose weights are fitted, and the least weight that counts as one.
_MAX_TREES, _LEAST_WEIGHT = 40, 1e-3
_WORD_BITS = 32
# shap cannot store the bit of a larger category code in a float.
_LARGEST_CODE = 1000

_SAME_FORM = "Explain the rows in the form, dense or sparse, in which you predict on them."
_STORED_SIDE = "Send a missing value to the side that the model stores for each split."
_BY_SET = "Send a row left if its category is in the split's set of categories."


def _edited(seen: Observation, edit: Callable[[Tree], Tree] = lambda t: t, **rules: Any) -> Problem:
    """The problem with each tree edited, and with these rules of the ensemble changed."""
    assert seen.trees is not None
    return seen.with_trees(replace(seen.trees, trees=tuple(map(edit, seen.trees.trees)), **rules))


# Zeros and missing values in sparse rows


@declare("Treat the absent entries of a sparse matrix as missing, as the model does.", _SAME_FORM)
def absent_as_zero(seen: Observation) -> Guesses:
    """The absent entries of the sparse rows are read as zeros, as in a dense copy of them. The
    model reads them as missing.
    """
    if seen.trees is not None and seen.is_sparse:
        yield from seen.with_cells(lambda rows: np.where(np.isnan(rows), 0.0, rows))


@declare("Keep the zeros: do not convert the rows to a sparse matrix.", _SAME_FORM)
def zeros_as_missing(seen: Observation) -> Guesses:
    """Zeros are read as missing values, as XGBoost reads the absent entries of a sparse matrix.
    In these rows, the model reads them as zeros.
    """
    if seen.trees is not None:
        # A misrouted category 0 goes the way of a missing value too, but for another reason.
        is_numeric = ~np.isin(np.arange(seen.X.shape[1]), list(_categorical_columns(seen.trees)))
        yield from seen.with_cells(lambda x: np.where(is_numeric & (x == 0), np.nan, x))


@declare(
    "Read the model's own marker of missing values, and send it to the side of missing values.",
    "Replace the marker by NaN in the rows and the background.",
)
def missing_marker_ignored(seen: Observation) -> Guesses:
    """The model reads one number as missing, as with XGBoost's missing= option. The explainer
    reads it as that number.
    """
    if (marker := seen.marker) is not None and not seen.is_sparse:
        yield from seen.with_cells(lambda rows: np.where(np.isnan(rows), marker, rows))


# Thresholds


@declare("Compare a value with a threshold by the model's own operator.")
def ties_misrouted(seen: Observation) -> Guesses:
    """The explainer takes the wrong branch on a tie: it tests x {read} threshold, but the model
    tests x {used} threshold.
    """
    if (model := seen.trees) is None:
        return
    # At an infinite threshold, the other comparison looks just like a threshold that was clipped.
    has_infinite_tie = any(np.isinf(rows).any() for rows in seen.problem.tables) and any(
        np.isinf(tree.threshold[tree.feature != LEAF]).any() for tree in model.trees
    )
    if not has_infinite_tie:
        used, read = ("<", "<=") if model.strict else ("<=", "<")
        yield Guess(_edited(seen, strict=not model.strict), words={"used": used, "read": read})


@declare("Cast the rows and the background to float32 before you compare them with thresholds.")
def float32_cast_skipped(seen: Observation) -> Guesses:
    """The model rounds rows to float32 and the explainer does not, so the explainer takes the wrong
    branch at a split.
    """

    def one_step_down(tree: Tree) -> Tree:
        below = np.nextafter(tree.threshold.astype(np.float32), np.float32(-np.inf))
        return replace(tree, threshold=below.astype(np.float64))

    if seen.trees is not None and seen.trees.float32:
        yield _edited(seen, float32=False)
        if seen.trees.strict:
            # `x < t` is often rewritten as `x <= the float32 below t`, which needs float32 rows.
            yield _edited(seen, one_step_down, float32=False, strict=False)


@declare("Read the thresholds in the model's own precision, and not from a text dump.")
def thresholds_rounded(seen: Observation) -> Guesses:
    """The explainer's thresholds are slightly off, as if read from float32 or from printed text, so
    it takes the wrong branch at a split.
    """

    def rounded(tree: Tree) -> Tree:
        return replace(tree, threshold=tree.threshold.astype(np.float32).astype(np.float64))

    if seen.trees is not None:
        for float32 in dict.fromkeys((seen.trees.float32, True)):
            yield _edited(seen, rounded, float32=float32)


# Missing values


@declare(_STORED_SIDE)
def nan_always(seen: Observation) -> Guesses:
    """The explainer sends missing values {detail} at splits where the model sends them the other
    way.
    """

    def to_side(is_left: bool, tree: Tree) -> Tree:
        return replace(tree, nan_left=np.full_like(tree.nan_left, is_left))

    if seen.trees is not None:
        for side in ("left", "right"):
            yield Guess(partial(_edited, seen, partial(to_side, side == "left")), side)


@declare(_STORED_SIDE)
def nan_flipped(seen: Observation) -> Guesses:
    """The explainer sends a missing value to the side opposite to the model's."""
    if seen.trees is not None:
        yield _edited(seen, lambda tree: replace(tree, nan_left=~tree.nan_left))


@declare("Where a split treats zero as missing, send a zero to the side of missing values.")
def zero_marker_ignored(seen: Observation) -> Guesses:
    """The model treats zero as missing, and the explainer does not."""
    if seen.trees is not None and any(t.zero_missing is not None for t in seen.trees.trees):
        yield _edited(seen, lambda tree: replace(tree, zero_missing=None))


# Categories


@declare(_BY_SET, is_description=True)
def categories_as_numbers(seen: Observation) -> Guesses:
    """A categorical split is read as a numeric one, so the explainer takes the wrong branch."""
    if _categorical_columns(seen.trees):
        yield _edited(seen, lambda tree: replace(tree, categories={}))


@declare("Test a category for NaN before you cast it to an integer.", is_description=True)
def missing_category_as_zero(seen: Observation) -> Guesses:
    """A missing category is read as the code 0, so the explainer takes the wrong branch."""
    if columns := _categorical_columns(seen.trees):
        is_category = np.isin(np.arange(seen.X.shape[1]), list(columns))
        yield from seen.with_cells(lambda x: np.where(is_category & np.isnan(x), 0.0, x))


@declare(
    f"{_BY_SET} Store that set in as many bits as it needs.",
    "shap without a background uses LightGBM's own values, which route categories correctly.",
)
def categories_packed(seen: Observation) -> Guesses:
    """The categories are misrouted: the codes of a split are packed into one number, as shap does
    for LightGBM with a background or interactions. That loses code 0, and high codes spoil the
    others.
    """
    if not _categorical_columns(seen.trees):
        return
    present = [
        np.unique(column[np.isfinite(column)]) for column in np.vstack(seen.problem.tables).T
    ]

    def misread(goes_left: Callable[[float, Floats], Bools], tree: Tree) -> Tree:
        sets = {}
        for node, left in tree.categories.items():
            packed = sum(2.0 ** (min(code, _LARGEST_CODE) - 1) for code in left)
            codes = present[tree.feature[node]]
            sets[node] = frozenset(map(int, codes[goes_left(packed, codes)]))
        return replace(tree, categories=sets)

    yield _edited(seen, partial(misread, partial(_has_bit, np.float32)))
    yield _edited(seen, partial(misread, partial(_has_bit, np.float64)))
    # The packed number can also be taken for a plain threshold.
    yield _edited(seen, partial(misread, lambda packed, codes: codes <= packed))


@declare(
    f"Encode and reorder the columns as the model does before its trees. {_BY_SET}",
    "Encode the categories before the model, and not with its own option.",
)
def categories_unmarked(seen: Observation) -> Guesses:
    """The categories are misrouted: a categorical split is read as a numeric one, on the columns
    in the order that the trees keep them, as shap does for scikit-learn's HistGradientBoosting.
    """
    problem, model, original = seen.problem, seen.trees, seen.original
    if model is None or not (categorical := _categorical_columns(model)):
        return
    if original.model.origin is not None:
        categorical |= set(original.model.origin.categories)
        # Labels that are numbers reach the trees as they are, and not as their codes.
        with suppress(TypeError, ValueError):
            uncoded = seen.with_game(background=original.game.map_background(numbers).background)
            if original.X.shape == problem.X.shape:
                problem = replace(uncoded, X=numbers(original.X))
    # The trees number the categorical columns first, and the rows are not put in that order.
    is_numeric = ~np.isin(np.arange(model.n_features), list(categorical))
    places: Ints = np.argsort(np.argsort(is_numeric, kind="stable"))
    trees = tuple(
        replace(t, feature=np.where(t.feature == LEAF, LEAF, places[t.feature]), categories={})
        for t in model.trees
    )
    yield replace(problem, model=Trees(replace(model, trees=trees)))


def _categorical_columns(model: Ensemble | None) -> set[int]:
    trees = () if model is None else model.trees
    return {int(tree.feature[node]) for tree in trees for node in tree.categories}


def _has_bit(dtype: Any, packed: float, codes: Floats) -> Bools:
    """Test bit `code − 1` as C does: the shift wraps around, and an overflow sets the top bit."""
    with np.errstate(over="ignore"):
        stored = float(dtype(packed))
    word = int(min(stored, 2 ** (_WORD_BITS - 1)))
    return np.asarray(word >> (codes.astype(np.int64) - 1) % _WORD_BITS & 1 == 1)


# Covers, levels and whole trees


@declare("Weigh the two branches of an unknown feature by their covers.", game=PathDependent)
def covers_ignored(seen: Observation) -> Guesses:
    """The covers (the training weights of the nodes) are ignored: an unknown feature takes each
    branch with equal chance.
    """
    if seen.trees is not None:
        yield _edited(seen, lambda tree: replace(tree, cover=np.ones_like(tree.cover)))


@declare(
    "Take the last split that a symmetric tree lists as its root, as CatBoost and shap do.",
    game=PathDependent,
)
def levels_reversed(seen: Observation) -> Guesses:
    """The levels of symmetric trees are taken in reverse."""
    model = seen.trees
    if model is not None and all(map(_is_symmetric, model.trees)):
        yield _edited(seen, _upside_down)


@declare(
    "Use every tree that the model predicts with, for the values and for the base.",
    "Check that the values were computed for this version of the model, with no limit on trees.",
    is_measured=True,
)
def first_trees(seen: Observation) -> Guesses:
    """Only the first {detail} of the model's {total} trees are {used}."""
    if (model := seen.trees) is None:
        return
    total = len(model.trees)
    if seen.part == "values" and len(seen.actual) > 8 and total > 1:
        # Try only the number of trees whose predictions vary as the sums of the values do.
        alone = (replace(model, trees=(tree,)).predict(seen.X) for tree in model.trees)
        misses = (np.cumsum(list(alone), axis=0) - seen.actual.sum(axis=1)).std(axis=1).sum(axis=1)
        counts = [int(misses[:-1].argmin()) + 1]
    else:
        counts = sorted({n for n in (*range(1, 13), *ROUND_NUMBERS, total - 1) if 0 < n < total})
    words = {"total": total, "used": "in the base value" if seen.part == "base" else "explained"}
    for count in counts:
        yield Guess(seen.with_trees(replace(model, trees=model.trees[:count])), count, words)


@declare(
    "Multiply each tree by the weight that the model gives it when it predicts.",
    is_description=True,
)
def tree_weights(seen: Observation) -> Guesses:
    """The trees are added up with other weights than the model gives them, as when dart's weights,
    a learning rate or a scale is left out.
    """
    model, game = seen.trees, seen.problem.game
    # Behind a link, the values of a sum of trees are not the sum of each tree's values.
    if model is None or game.link or seen.part == "base":
        return
    if len(model.trees) <= _MAX_TREES:
        yield Guess(partial(_reweighted, seen, model), fitted=len(model.trees))


def _reweighted(seen: Observation, model: Ensemble) -> Floats:
    """The output nearest to the observed one that a positive weight on each tree can give."""
    if not np.isfinite(seen.actual).all():
        return seen.no_match
    alone = (seen.with_trees(replace(model, trees=(tree,))) for tree in model.trees)
    parts = np.stack([seen.exact_output(problem).ravel() for problem in alone], axis=1)
    excess = np.linalg.lstsq(parts, (seen.actual - seen.true).ravel(), rcond=1e-9)[0]
    if excess.min() < _LEAST_WEIGHT - 1:
        return seen.no_match
    return np.asarray(seen.true + (parts @ excess).reshape(seen.true.shape))


def _levels(tree: Tree) -> Iterator[Ints]:
    """The nodes of each level from left to right, down to the first level that has a leaf."""
    nodes = np.zeros(1, dtype=np.int64)
    yield nodes
    while (tree.feature[nodes] != LEAF).all():
        nodes = np.column_stack([tree.left[nodes], tree.right[nodes]]).ravel()
        yield nodes


def _is_symmetric(tree: Tree) -> bool:
    """Whether all nodes of each level have the same numeric split."""
    split = (tree.feature, tree.threshold)
    return not tree.categories and all(
        (field[nodes] == field[nodes[0]]).all() for nodes in _levels(tree) for field in split
    )


def _upside_down(tree: Tree) -> Tree:
    """The symmetric tree with the same predictions, and its levels in reverse order."""
    *inner, leaves = _levels(tree)
    source = np.arange(len(tree.feature))
    source[leaves] = leaves.reshape((2,) * len(inner)).T.ravel()
    for nodes, mirrored in zip(inner, reversed(inner), strict=True):
        source[nodes] = mirrored[0]
    cover = tree.cover[source]
    for nodes in reversed(inner):
        cover[nodes] = cover[tree.left[nodes]] + cover[tree.right[nodes]]
    moved = {
        name: getattr(tree, name)[source] for name in ("feature", "threshold", "value", "nan_left")
    }
    return replace(tree, cover=cover, **moved)
