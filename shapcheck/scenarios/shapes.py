"""Hazards in the shape of trees that are written."""

from functools import partial

from shapcheck.scenarios.draws import between, one_of, shuffled
from shapcheck.scenarios.hazard import Hazard
from shapcheck.scenarios.recipe import Recipe
from shapcheck.scenarios.scenario import written_trees
from shapcheck.scenarios.scope import Scope
from shapcheck.scenarios.trees import Grower
from shapcheck.trees.nodes import Leaf, Node, Split, layout_of, mapped

_CUTS = (-1.5, -1.0, -0.5, 0.5, 1.0, 1.5)
_written = partial(Recipe, fitted=False, where=written_trees)


def free_trees(scope: Scope) -> bool:
    return written_trees(scope) and layout_of(scope.model_class) != "oblivious"


def _along(path: tuple[int, ...], grower: Grower, width: int) -> tuple[Node, ...]:
    columns = shuffled(grower.draw, width)

    def grow(levels: tuple[int, ...], open_cuts: dict[int, tuple[float, ...]]) -> Node:
        if not levels or not open_cuts[levels[0]]:
            return grower.leaf()
        feature, cuts = levels[0], open_cuts[levels[0]]
        at = (len(cuts) - between(grower.draw, 0, 1)) // 2
        left = grow(levels[1:], {**open_cuts, feature: cuts[:at]})
        right = grow(levels[1:], {**open_cuts, feature: cuts[at + 1 :]})
        return grower.split(feature, left, right, cuts[at])

    features = tuple(columns[level % width] for level in path)
    return (grow(features, dict.fromkeys(features, _CUTS)),)


def _with_leaf(place: str, grower: Grower, width: int) -> tuple[Node, ...]:
    others = () if place == "only" or grower.is_single else grower.forest(range(width), most=2)
    return (grower.leaf(), *others) if place == "first" else (*others, grower.leaf())


def _with_equal(parts: str, grower: Grower, width: int) -> tuple[Node, ...]:
    trees = grower.forest(range(width), most=2)
    if parts == "trees" and not grower.is_single:
        return *trees, trees[0]
    options = (0.0, 0.0, 1.0, -1.0) if parts == "zero leaves" else (1.0, 1.0, 2.0)

    def few_values(node: Node) -> Node:
        if isinstance(node, Split):
            return node
        values = tuple(one_of(grower.draw, options) for _ in range(grower.outputs))
        return Leaf(values if grower.outputs > 1 else values[0], node.cover)

    return tuple(mapped(root, few_values) for root in trees)


repeated_feature = Hazard(
    "repeated-feature",
    "tree",
    "A feature that is split on two or three times along one path",
    (
        _written(trees=partial(_along, path), where=free_trees)
        for path in [(0, 0, 1), (0, 1, 0), (0, 1, 2, 0, 1), (0, 0, 0)]
    ),
    ["interacting"],
    search=0.5,
)
no_split = Hazard(
    "no-split",
    "tree",
    "A tree that is one leaf, alone or among others",
    [
        _written(trees=partial(_with_leaf, "only"), mixes=False),
        *(
            _written(
                trees=partial(_with_leaf, place),
                where=lambda s: written_trees(s) and layout_of(s.model_class) != "single",
            )
            for place in ("first", "last")
        ),
    ],
)
equal_parts = Hazard(
    "equal-parts",
    "tree",
    "Leaves that are zero or equal to each other, and a tree that comes twice",
    (_written(trees=partial(_with_equal, parts)) for parts in ("zero leaves", "leaves", "trees")),
)
fractional_covers = Hazard(
    "fractional-covers",
    "tree",
    "Covers that are fractions, as sample weights and hessians give",
    (
        _written(covers=covers, needs="fractional_covers")
        for covers in [
            (0.25, 0.125, 0.75, 0.375),
            (1.5, 2.25, 0.5, 3.75),
            (2.0**-12, 2.0**-14, 3 * 2.0**-13),
        ]
    ),
)
uneven_covers = Hazard(
    "uneven-covers",
    "tree",
    "Leaves that hold one row beside leaves that hold up to half a million",
    (
        _written(covers=covers, mixes=max(covers) < 1000)
        for covers in [(1, 300), (1, 1000, 70_000), (1, 2**19, 2**18)]
    ),
)
several_outputs = Hazard(
    "several-outputs",
    "output",
    "Two to twelve outputs, also as many as there are features or rows",
    (
        _written(
            outputs=outputs, rows=rows, features=features, needs="multi_output", mixes=not rows
        )
        for outputs, rows, features in [
            (2, None, None),
            (3, None, None),
            (2, 2, 3),
            (3, 1, 3),
            (4, 4, 4),
            (12, 2, 3),
        ]
    ),
    ["multi_output"],
)
