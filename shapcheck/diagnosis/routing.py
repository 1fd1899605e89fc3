"""The right method on a model or rows that were read wrongly."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Floats, Ints
from shapcheck.diagnosis.backgrounds import ROUND_NUMBERS
from shapcheck.diagnosis.observation import Guess, Observation
from shapcheck.games import PathDependent
from shapcheck.models import Problem, Trees
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree

TRUNCATED = "have their fractions cut off, as an integer array does"
_OTHER_WAY = "A split is routed the other way:"


def guesses(seen: Observation) -> Iterator[Guess]:
    model = seen.problem.model.trees
    if model is not None:
        for key, text, make in _misread(seen, model):
            yield seen.instead(key, text, partial(_with_trees, seen.problem, make))
    yield from _altered_rows(seen)


def _with_trees(problem: Problem, make: Callable[[], Ensemble]) -> Problem:
    return replace(problem, model=Trees(make()))


def _misread(
    seen: Observation, model: Ensemble
) -> Iterator[tuple[str, str, Callable[[], Ensemble]]]:
    def each(change: Callable[[Tree], dict[str, Any]], **rules: Any) -> Callable[[], Ensemble]:
        return lambda: replace(
            model, trees=tuple(replace(tree, **change(tree)) for tree in model.trees), **rules
        )

    ours, theirs = ("<", "<=") if model.strict else ("<=", "<")
    text = (
        f"{_OTHER_WAY} it is read as x {theirs} threshold, and the model uses x {ours} threshold."
    )
    # At an infinite threshold, the other comparison looks just like a threshold that was clipped.
    if not _has_infinite_tie(seen.problem, model):
        yield "ties", text, each(lambda _: {}, strict=not model.strict)
    if model.float32:
        text = f"{_OTHER_WAY} the model rounds rows to float32, and the explainer does not."
        yield "no float32", text, each(lambda _: {}, float32=False)
        yield "no float32", text, each(_by_steps(model), float32=False, strict=False)
    text = f"{_OTHER_WAY} the thresholds are slightly off, as from float32 or printed text."
    for float32 in dict.fromkeys((model.float32, True)):
        narrow = each(lambda tree: {"threshold": _float32(tree.threshold)}, float32=float32)
        yield "float32 thresholds", text, narrow
    for side, left in (("left", True), ("right", False)):
        text = f"{_OTHER_WAY} missing values go {side} where the model sends them the other way."
        yield f"nan {side}", text, each(partial(_nan_side, left))
    text = f"{_OTHER_WAY} a missing value takes the side opposite to the model's."
    yield "nan flipped", text, each(lambda tree: {"nan_left": ~tree.nan_left})
    if any(tree.zero_missing is not None for tree in model.trees):
        text = f"{_OTHER_WAY} the model treats zero as missing, and the explainer does not."
        yield "zero", text, each(lambda _: {"zero_missing": None})
    if any(tree.categories for tree in model.trees):
        text = f"{_OTHER_WAY} a categorical split is read as a numeric one."
        yield "categories", text, each(lambda _: {"categories": {}})
    if isinstance(seen.problem.game, PathDependent):
        text = "The covers are ignored: an unknown feature takes each branch with equal chance."
        yield "equal covers", text, each(lambda tree: {"cover": np.ones_like(tree.cover)})
        if all(map(_is_symmetric, model.trees)):
            text = (
                "The levels of symmetric trees are taken in reverse. CatBoost and shap take the "
                "last split that a tree lists as its root."
            )
            yield (
                "reversed levels",
                text,
                lambda: replace(model, trees=tuple(map(_upside_down, model.trees))),
            )
    for count in _prefixes(seen, model):
        some = f"the first {count} of the model's {len(model.trees)} trees"
        is_base = seen.part == "base"
        text = f"The base value comes from {some}." if is_base else f"Only {some} are explained."
        yield "tree prefix", text, partial(replace, model, trees=model.trees[:count])


def _has_infinite_tie(problem: Problem, model: Ensemble) -> bool:
    sides = (rows for rows in (problem.X, problem.game.background) if rows is not None)
    return any(np.isinf(rows).any() for rows in sides) and any(
        np.isinf(tree.threshold[tree.feature != LEAF]).any() for tree in model.trees
    )


def _by_steps(model: Ensemble) -> Callable[[Tree], dict[str, Any]]:
    """`x < t` rewritten as `x <= the float32 below t`, which is the same only for float32 rows."""

    def change(tree: Tree) -> dict[str, Any]:
        below = np.nextafter(tree.threshold.astype(np.float32), np.float32(-np.inf))
        return {"threshold": below.astype(np.float64)} if model.strict else {}

    return change


def _levels(tree: Tree) -> Iterator[Ints]:
    """The nodes of each level from left to right, down to the first level that has a leaf."""
    nodes = np.zeros(1, dtype=np.int64)
    yield nodes
    while (tree.feature[nodes] != LEAF).all():
        nodes = np.column_stack([tree.left[nodes], tree.right[nodes]]).ravel()
        yield nodes


def _is_symmetric(tree: Tree) -> bool:
    asked = (tree.feature, tree.threshold)
    return not tree.categories and all(
        (field[nodes] == field[nodes[0]]).all() for nodes in _levels(tree) for field in asked
    )


def _upside_down(tree: Tree) -> Tree:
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


def _nan_side(left: bool, tree: Tree) -> dict[str, Any]:
    return {"nan_left": np.full_like(tree.nan_left, left)}


def _prefixes(seen: Observation, model: Ensemble) -> list[int]:
    """Likely numbers of trees: the one whose predictions vary as the row sums do, or round ones."""
    total = len(model.trees)
    if seen.part == "values" and len(seen.actual) > 8 and total > 1:
        alone = (replace(model, trees=(tree,)).predict(seen.problem.X) for tree in model.trees)
        misses = (np.cumsum(list(alone), axis=0) - seen.actual.sum(axis=1)).std(axis=1).sum(axis=1)
        return [int(misses[:-1].argmin()) + 1]
    return sorted({n for n in (*range(1, 13), *ROUND_NUMBERS, total - 1) if 0 < n < total})


def _altered_rows(seen: Observation) -> Iterator[Guess]:
    problem = seen.problem
    changes: dict[str, Callable[[Floats], Floats]] = {
        "are rounded to float32, which the model does not do": _float32,
        "have their missing values replaced by zero": lambda x: np.where(np.isnan(x), 0.0, x),
        "have their infinite values replaced by finite ones": np.nan_to_num,
        TRUNCATED: np.trunc,
    }
    given = {"X": problem.X, "background": problem.game.background}
    for what, change in changes.items():
        moved = {
            name: changed
            for name, rows in given.items()
            if rows is not None
            and not np.array_equal(changed := change(rows), rows, equal_nan=True)
        }
        choices = [moved, *({name: rows} for name, rows in moved.items())][: 2 * len(moved) - 1]
        for rows in choices if moved else ():
            make = partial(_with_rows, problem, **given | rows)
            yield seen.instead(f"inputs {what}", f"The inputs {what}.", make)


def _with_rows(problem: Problem, X: Floats, background: Floats | None) -> Problem:
    return replace(problem, X=X, game=replace(problem.game, background=background))


def _float32(numbers: Floats) -> Floats:
    return numbers.astype(np.float32).astype(np.float64)
