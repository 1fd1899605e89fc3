"""These scenarios cross size limits that are hidden in code, such as 32 features in a bitmask.

Each tries growing sizes for as long as the explainer's time allows: see
docs/reference/rules.md#how-far-sizes-grow. The two fitted scenarios are for classifiers and
isolation forests.

Implementation:

The models have closed forms, so the truth stays cheap at every size.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from shapcheck.cases import Case, ModelSpec, Written
from shapcheck.contract import kinds
from shapcheck.games import MobiusIndex
from shapcheck.oracles import Power, Product, Step
from shapcheck.scenarios.generators import (
    WEIGHTS,
    TreeBuilder,
    analytic_model,
    as_random,
    case_for,
    one_of,
    ordinary_model,
    random_array,
    shuffled,
)
from shapcheck.scenarios.recipes import ordinary_case
from shapcheck.scenarios.scenario import (
    Ladder,
    Scope,
    declare,
    has_asymmetric_trees,
    has_background,
    has_ordinary_case,
    has_several_trees,
    holds_thresholds,
)
from shapcheck.trees.nodes import Leaf, Node, Split

# Small steps at first show whether the cost doubles with each feature, before that does harm.
_WIDTHS = (5, 6, 7, 9, 11, 13, 15, 17, 19, 21, 24, 27, 33, 41, 51, 65, 81, 101, 129)
_COUNTS = (1, 9, 33, 64, 100, 129, 256, 1025)
_THOROUGH_COUNTS = (2049, 4097, 10_001)
# The lowest limits that allow more than an ordinary case's five features and six background rows.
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
        builder = TreeBuilder(as_random(draw), scope)
        if builder.is_single:
            trees: tuple[Node, ...] = (_bushy(builder, range(width)),)
        else:
            stumps = (builder.tree([feature], 1) for feature in range(width))
            trees = (builder.tree(corners, 3), *stumps)
        model = Written(trees, width)
    else:
        weights = random_array(draw, WEIGHTS[:6], width).tolist()
        terms = [Product(weight, (Power(j),)) for j, weight in enumerate(weights)]
        if not scope.is_additive:
            terms.append(Product(2.0, tuple(map(Power, corners))))
        model = analytic_model(terms, width)
    return across_thresholds(draw, scope, model)


@declare(edges=_WIDTHS, ladder=Ladder("features", (257, 1025), "max_features", steep=0), least=WIDE)
def many_unused_features(draw: st.DrawFn, scope: Scope, width: int) -> Case:
    """Up to 129 features, of which four are used and the others mostly equal the background."""
    used = sorted({0, width // 2, max(0, width - 2), width - 1})
    case = across_thresholds(draw, scope, ordinary_model(draw, scope, width, used))
    varied = np.isin(np.arange(width), [*used, 1])
    return replace(case, background=np.where(varied, case.game.background_rows, case.X))


@declare(
    edges=_WIDTHS,
    fits=holds_thresholds,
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
    background = np.vstack(
        [np.full(width, 0.25), random_array(draw, (0.75, 0.75, 0.75, 0.25), width)]
    )
    if scope.is_function:
        rule = Product(1.0, tuple(Step(j, ">", 0.5) for j in range(width)))
        return Case(analytic_model([rule], width), X, background)
    builder = TreeBuilder(as_random(draw), scope)
    if builder.is_oblivious:
        root = builder.oblivious(range(min(width, _MAX_OBLIVIOUS_DEPTH)))
    else:
        root = _chain(builder, [(feature, 0.5) for feature in range(width)])
    return Case(Written((root,), width), X, background, scope.model_class)


@declare(
    edges=_COUNTS,
    fits=has_background,
    ladder=Ladder("background rows", _THOROUGH_COUNTS, "max_background"),
    least=LONG_BACKGROUND,
)
def many_background_rows(draw: st.DrawFn, scope: Scope, count: int) -> Case:
    """Up to 1,025 background rows."""
    case = ordinary_case(draw, scope, features=3, rows=1, background=count)
    if not scope.sampling:
        return case
    # A sampler's noise hides a small change, so the later rows lie apart from the earlier ones.
    drift = np.where(np.arange(count) < count // 2, -1, 1)[:, None]
    return replace(case, background=np.abs(case.game.background_rows) * drift)


@declare(edges=_COUNTS, fits=has_ordinary_case, ladder=Ladder("explained rows", _THOROUGH_COUNTS))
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


@declare(
    edges=(5, 9, 13, 17, 21, 33, 65, 129),
    fits=has_asymmetric_trees,
    ladder=Ladder("levels", (193,)),
)
def deep_tree(draw: st.DrawFn, scope: Scope, depth: int) -> Case:
    """A path of up to 129 splits on three features."""
    width = 1 if scope.is_additive else scope.width(3)
    root = _chain(
        TreeBuilder(as_random(draw), scope),
        [(level % width, level + 0.5) for level in range(depth)],
    )
    X = np.array([[depth + 1.0] * width, [depth - 2.0] * width])
    background = np.array([[0.25] * width, [depth // 2] * width, [depth - 1.0] * width])
    return Case(Written((root,), width), X, background, scope.model_class)


@declare(
    edges=(1, 11, 33, 64, 100, 129, 257),
    fits=has_several_trees,
    ladder=Ladder("trees", (513, 1025, 2049)),
)
def many_trees(draw: st.DrawFn, scope: Scope, count: int) -> Case:
    """Up to 257 trees."""
    builder, width = TreeBuilder(as_random(draw), scope), scope.width(3)
    stock = [builder.tree(range(width), 2) for _ in range(8)]
    trees = tuple(stock[int(at)] for at in random_array(draw, range(len(stock)), count))
    return case_for(draw, scope, Written(trees, width), rows=2, background=2)


@declare(
    edges=(15, 127, 511, 2047),
    fits=has_asymmetric_trees,
    traits=["interacting"],
    ladder=Ladder("nodes"),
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
    """Draw a full tree of `count` nodes. Any nodes left over split its last leaves."""
    width, depth = scope.width(4), (count + 1).bit_length() - 2
    leaves = random_array(draw, range(1, 32), 2**depth, 2).tolist()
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
    inner = random_array(draw, [top * (2 * at + 1) / 64 + 0.5 for at in range(32)], 2, width)
    X, background = np.vstack([[top] * width, inner[0]]), np.vstack([[0.5] * width, inner[1]])
    return Case(Written((grow(0, 0, [0.0] * width),), width), X, background, scope.model_class)


def across_thresholds(draw: st.DrawFn, scope: Scope, model: ModelSpec) -> Case:
    """Draw one row, and two background rows on the other side of every threshold."""
    X = random_array(draw, (1.25, -1.25), 1, model.n_features)
    near = random_array(draw, (-1.0, -0.6, -0.2), 1, model.n_features)
    return Case(model, X, np.vstack([-X, X * near]), scope.model_class)


def _bushy(builder: TreeBuilder, features: Sequence[int]) -> Node:
    """Draw a shallow tree that splits once on each feature."""
    if not features:
        return builder.leaf()
    *rest, last = features
    return builder.split(last, _bushy(builder, rest[::2]), _bushy(builder, rest[1::2]))


def _chain(builder: TreeBuilder, splits: Sequence[tuple[int, float]]) -> Node:
    """Draw a tree with a leaf on the left of each split, and most of the cover at the far end."""
    node: Node = Leaf(8.0, one_of(builder.draw, (1, 2, 4)) * len(splits))
    for feature, threshold in reversed(splits):
        node = builder.split(feature, builder.leaf(), node, threshold)
    return node
