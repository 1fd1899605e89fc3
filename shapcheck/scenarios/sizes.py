"""Sizes that cross the limits hidden in code. Closed forms keep the truth cheap."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from shapcheck.cases import Case, ModelSpec, Written
from shapcheck.contract import kinds
from shapcheck.games import MobiusIndex
from shapcheck.oracles import Power, Product, Step
from shapcheck.scenarios.backgrounds import has_background
from shapcheck.scenarios.composition import ordinary_case
from shapcheck.scenarios.draws import WEIGHTS, matrix, one_of, seeded, shuffled
from shapcheck.scenarios.ordinary import analytic, case_for, ordinary_model
from shapcheck.scenarios.scenario import (
    Ladder,
    declare,
    every_class,
    with_thresholds,
    written_trees,
)
from shapcheck.scenarios.scope import Scope
from shapcheck.scenarios.shapes import free_trees
from shapcheck.scenarios.trees import Grower
from shapcheck.trees.nodes import Leaf, Node, Split, layout_of

# Small steps at first show whether the cost doubles with each feature, before that does harm.
_WIDTHS = (5, 6, 7, 9, 11, 13, 15, 17, 19, 21, 24, 27, 33, 41, 51, 65, 81, 101, 129)
_COUNTS = (1, 9, 33, 64, 100, 129, 256, 1025)
_MORE = (2049, 4097, 10_001)
# An ordinary case has up to five features and six background rows.
WIDE, LONG_BACKGROUND = {"max_features": 6}, {"max_background": 7}
_MAX_OBLIVIOUS_DEPTH = 9
# The truth of an index with an order goes through every coalition of a path's features.
_LONGEST_ENUMERATED = 15
_ONE_OF_EACH_LIBRARY = ("sklearn.DecisionTreeRegressor", "xgboost.Booster", "lightgbm.Booster")


@declare(
    edges=_WIDTHS,
    ladder=Ladder("features", (193, 257, 513), "max_features", steep=17),
    least=WIDE,
)
def many_features(draw: st.DrawFn, scope: Scope, width: int) -> Case:
    """Up to 129 features, each of which has an effect."""
    model: ModelSpec
    corners = sorted({0, width // 2, width - 1})
    if kinds.is_tree(scope.model_class):
        grower = Grower(seeded(draw), scope)
        if grower.is_single:
            trees: tuple[Node, ...] = (_bushy(grower, range(width)),)
        else:
            stumps = (grower.tree([feature], 1) for feature in range(width))
            trees = (grower.tree(corners, 3), *stumps)
        model = Written(trees, width)
    else:
        weights = matrix(draw, WEIGHTS[:6], width).tolist()
        terms = [Product(weight, (Power(j),)) for j, weight in enumerate(weights)]
        if not scope.is_additive:
            terms.append(Product(2.0, tuple(map(Power, corners))))
        model = analytic(terms, width)
    return _opposed(draw, scope, model)


@declare(edges=_WIDTHS, ladder=Ladder("features", (257, 1025), "max_features", steep=0), least=WIDE)
def many_unused_features(draw: st.DrawFn, scope: Scope, width: int) -> Case:
    """Up to 129 features, of which four are used and the others mostly equal the background."""
    used = sorted({0, width // 2, max(0, width - 2), width - 1})
    case = _opposed(draw, scope, ordinary_model(draw, scope, width, used))
    assert case.background is not None
    varied = np.isin(np.arange(width), [*used, 1])
    return replace(case, background=np.where(varied, case.background, case.X))


@declare(
    edges=_WIDTHS,
    fits=with_thresholds,
    traits=["interacting"],
    ladder=Ladder("features", (193,), "max_features", steep=13),
    least=WIDE,
)
def long_path(draw: st.DrawFn, scope: Scope, width: int) -> Case | None:
    """Up to 129 features in one AND, or along one path of a tree."""
    if isinstance(scope.index, MobiusIndex) and width > _LONGEST_ENUMERATED:
        return None
    # The rows pass every test, all but two, and only the first.
    X = np.full((3, width), 0.75)
    X[1, shuffled(draw, width)[:2]] = X[2, 1:] = 0.25
    X = X[:1] if scope.sampling else X
    background = np.vstack([np.full(width, 0.25), matrix(draw, (0.75, 0.75, 0.75, 0.25), width)])
    if scope.is_function:
        rule = Product(1.0, tuple(Step(j, ">", 0.5) for j in range(width)))
        return Case(analytic([rule], width), X, background)
    grower = Grower(seeded(draw), scope)
    if grower.is_oblivious:
        root = grower.oblivious(range(min(width, _MAX_OBLIVIOUS_DEPTH)))
    else:
        root = _chain(grower, [(feature, 0.5) for feature in range(width)])
    return Case(Written((root,), width), X, background, scope.model_class)


@declare(
    edges=_COUNTS,
    fits=has_background,
    ladder=Ladder("background rows", _MORE, "max_background"),
    least=LONG_BACKGROUND,
)
def many_background_rows(draw: st.DrawFn, scope: Scope, count: int) -> Case:
    """Up to 1,025 background rows."""
    case = ordinary_case(draw, scope, features=3, rows=1, background=count)
    assert case.background is not None
    if not scope.sampling:
        return case
    # A sampler's noise hides a small change, so the later rows lie apart from the earlier ones.
    drift = np.where(np.arange(count) < count // 2, -1, 1)[:, None]
    return replace(case, background=np.abs(case.background) * drift)


@declare(edges=_COUNTS, fits=every_class, ladder=Ladder("explained rows", _MORE))
def many_rows(draw: st.DrawFn, scope: Scope, count: int) -> Case:
    """Up to 1,025 explained rows."""
    return ordinary_case(draw, scope, features=2 if scope.sampling else 3, rows=count, background=2)


@declare(
    edges=(9, 33, 65, 129),
    fits=lambda scope: has_background(scope) and not scope.sampling,
    ladder=Ladder("rows and background rows", (257, 513)),
    least=LONG_BACKGROUND,
)
def many_pairs_of_rows(draw: st.DrawFn, scope: Scope, count: int) -> Case:
    """Up to 129 explained rows against as many background rows."""
    return ordinary_case(draw, scope, features=3, rows=count, background=count)


@declare(
    edges=(5, 6, 7, 8, 10, 12),
    fits=lambda scope: has_background(scope) and not scope.sampling,
    ladder=Ladder("features", (14,), "max_features", steep=10),
    least=WIDE | LONG_BACKGROUND,
)
def many_evaluations(draw: st.DrawFn, scope: Scope, width: int) -> Case:
    """Up to 12 features against 96 background rows, which takes 400,000 predictions a row."""
    return ordinary_case(draw, scope, features=width, rows=2, background=96)


@declare(edges=(5, 9, 13, 17, 21, 33, 65, 129), fits=free_trees, ladder=Ladder("levels", (193,)))
def deep_tree(draw: st.DrawFn, scope: Scope, depth: int) -> Case:
    """A path of up to 129 splits on three features."""
    width = 1 if scope.is_additive else scope.width(3)
    root = _chain(
        Grower(seeded(draw), scope), [(level % width, level + 0.5) for level in range(depth)]
    )
    X = np.array([[depth + 1.0] * width, [depth - 2.0] * width])
    background = np.array([[0.25] * width, [depth // 2] * width, [depth - 1.0] * width])
    return Case(Written((root,), width), X, background, scope.model_class)


@declare(
    edges=(1, 11, 33, 64, 100, 129, 257),
    fits=lambda scope: written_trees(scope) and layout_of(scope.model_class) != "single",
    ladder=Ladder("trees", (513, 1025, 2049)),
)
def many_trees(draw: st.DrawFn, scope: Scope, count: int) -> Case:
    """Up to 257 trees."""
    grower, width = Grower(seeded(draw), scope), scope.width(3)
    stock = [grower.tree(range(width), 2) for _ in range(8)]
    trees = tuple(stock[int(at)] for at in matrix(draw, range(len(stock)), count))
    return case_for(draw, scope, Written(trees, width), rows=2, background=2)


@declare(
    edges=(15, 127, 511, 2047), fits=free_trees, traits=["interacting"], ladder=Ladder("nodes")
)
def many_nodes(draw: st.DrawFn, scope: Scope, count: int) -> Case:
    """A full tree of up to 2,047 nodes."""
    return _full_tree(draw, scope, count)


@declare(
    edges=(2175, 32_895),
    fits=lambda scope: scope.model_class in _ONE_OF_EACH_LIBRARY and not scope.sampling,
    traits=["interacting"],
    ladder=Ladder("nodes", (65_663, 131_199), within=32_895),
)
def huge_tree(draw: st.DrawFn, scope: Scope, count: int) -> Case:
    """A tree with more nodes than a 16-bit index can count."""
    return _full_tree(draw, scope, count)


def _full_tree(draw: st.DrawFn, scope: Scope, count: int) -> Case:
    """Nodes beyond those of a full tree go into splits of its last leaves."""
    width, depth = scope.width(4), (count + 1).bit_length() - 2
    leaves = matrix(draw, range(1, 32), 2**depth, 2).tolist()
    top = 2.0 ** (depth + 1)

    def grow(level: int, index: int, low: Sequence[float]) -> Node:
        if level == depth:
            leaf = Leaf((leaves[index][0] - 16) / 4, leaves[index][1])
            is_split = 2 * (len(leaves) - index) <= count + 1 - 2 * len(leaves)
            return Split(0, low[0] + 1, leaf, Leaf(8.0, 1)) if is_split else leaf
        feature = level % width
        middle = low[feature] + 2.0 ** (depth - level // width)
        above = [middle if j == feature else edge for j, edge in enumerate(low)]
        sides = grow(level + 1, 2 * index, low), grow(level + 1, 2 * index + 1, above)
        return Split(feature, middle, *sides)

    # The first row reaches the last node of the tree, and the first background row the first leaf.
    inner = matrix(draw, [top * (2 * at + 1) / 64 + 0.5 for at in range(32)], 2, width)
    X, background = np.vstack([[top] * width, inner[0]]), np.vstack([[0.5] * width, inner[1]])
    return Case(Written((grow(0, 0, [0.0] * width),), width), X, background, scope.model_class)


def _opposed(draw: st.DrawFn, scope: Scope, model: ModelSpec) -> Case:
    """One row, and two background rows that lie across every threshold from it."""
    X = matrix(draw, (1.25, -1.25), 1, model.n_features)
    near = matrix(draw, (-1.0, -0.6, -0.2), 1, model.n_features)
    return Case(model, X, np.vstack([-X, X * near]), scope.model_class)


def _bushy(grower: Grower, features: Sequence[int]) -> Node:
    """A shallow tree that splits once on each feature."""
    if not features:
        return grower.leaf()
    *rest, last = features
    return grower.split(last, _bushy(grower, rest[::2]), _bushy(grower, rest[1::2]))


def _chain(grower: Grower, splits: Sequence[tuple[int, float]]) -> Node:
    """Each split has a leaf on its left. Most of the cover lies at the far end."""
    node: Node = Leaf(8.0, one_of(grower.draw, (1, 2, 4)) * len(splits))
    for feature, threshold in reversed(splits):
        node = grower.split(feature, grower.leaf(), node, threshold)
    return node
