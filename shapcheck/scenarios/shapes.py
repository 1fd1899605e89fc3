"""Hazards in the shape of trees."""

from dataclasses import replace

from hypothesis import strategies as st

from shapcheck.cases import Case, Written
from shapcheck.scenarios.draws import one_of, shuffled
from shapcheck.scenarios.ordinary import case_for
from shapcheck.scenarios.scenario import declare, written_trees
from shapcheck.scenarios.scope import Scope
from shapcheck.scenarios.trees import Grower
from shapcheck.trees.nodes import Leaf, Node, Split, layout_of, mapped

_CUTS = (-1.5, -1.0, -0.5, 0.5, 1.0, 1.5)


def free_trees(scope: Scope) -> bool:
    return written_trees(scope) and layout_of(scope.model_class) != "oblivious"


def _forest_case(grower: Grower) -> Case:
    width = grower.scope.width(grower.draw(st.integers(3, 4)))
    return case_for(grower.draw, grower.scope, Written(grower.forest(range(width)), width, 0.5))


@declare(edges=[(0, 0, 1), (0, 1, 0), (0, 1, 2, 0, 1), (0, 0, 0)], fits=free_trees)
def repeated_feature(draw: st.DrawFn, scope: Scope, path: tuple[int, ...]) -> Case:
    """A feature that is split on two or three times along one path."""
    grower, columns = Grower(draw, scope), shuffled(draw, 3)

    def grow(levels: tuple[int, ...], open_cuts: dict[int, tuple[float, ...]]) -> Node:
        if not levels or not open_cuts[levels[0]]:
            return grower.leaf()
        feature, cuts = levels[0], open_cuts[levels[0]]
        at = (len(cuts) - draw(st.integers(0, 1))) // 2
        left = grow(levels[1:], {**open_cuts, feature: cuts[:at]})
        right = grow(levels[1:], {**open_cuts, feature: cuts[at + 1 :]})
        return grower.split(columns[feature], left, right, cuts[at])

    return case_for(draw, scope, Written((grow(path, dict.fromkeys(path, _CUTS)),), 3))


@declare(edges=["only", "first", "last"], fits=written_trees, search=0.25)
def no_split(draw: st.DrawFn, scope: Scope, place: str) -> Case:
    """A tree that is one leaf, alone or among others."""
    grower = Grower(draw, scope)
    others = () if place == "only" or grower.is_single else grower.forest(range(3), most=2)
    trees = (grower.leaf(), *others) if place == "first" else (*others, grower.leaf())
    return case_for(draw, scope, Written(trees, 3))


@declare(edges=["zero leaves", "equal leaves", "equal trees"], fits=written_trees, search=0.25)
def equal_parts(draw: st.DrawFn, scope: Scope, edge: str) -> Case:
    """Leaves that are zero or equal to each other, and a tree that comes twice."""
    grower = Grower(draw, scope)
    trees = grower.forest(range(3), most=2)
    if edge == "equal trees" and not grower.is_single:
        return case_for(draw, scope, Written((*trees, trees[0]), 3))

    def few_values(node: Node) -> Node:
        options = (0.0, 0.0, 1.0, -1.0) if edge == "zero leaves" else (1.0, 1.0, 2.0)
        return node if isinstance(node, Split) else Leaf(one_of(draw, options), node.cover)

    return case_for(draw, scope, Written(tuple(mapped(root, few_values) for root in trees), 3))


@declare(
    edges=[(0.25, 0.125, 0.75, 0.375), (1.5, 2.25, 0.5, 3.75), (2.0**-12, 2.0**-14, 3 * 2.0**-13)],
    fits=lambda scope: written_trees(scope) and scope.can("fractional_covers"),
    search=0.25,
)
def fractional_covers(draw: st.DrawFn, scope: Scope, covers: tuple[float, ...]) -> Case:
    """Covers that are fractions, as sample weights and hessians give."""
    return _forest_case(Grower(draw, scope, covers=covers))


@declare(edges=[(1, 300), (1, 1000, 70_000), (1, 2**19, 2**18)], fits=written_trees, search=0.25)
def uneven_covers(draw: st.DrawFn, scope: Scope, covers: tuple[float, ...]) -> Case:
    """Leaves that hold one row beside leaves that hold up to half a million."""
    return _forest_case(Grower(draw, scope, covers=covers))


@declare(
    edges=[2, 3, 4, 12],
    fits=lambda scope: written_trees(scope) and scope.can("multi_output"),
    traits=["multi_output"],
    search=0.5,
)
def several_outputs(draw: st.DrawFn, scope: Scope, outputs: int) -> Case:
    """Two to twelve outputs, also as many as there are features or rows."""
    case = _forest_case(Grower(draw, scope, outputs=outputs))
    return replace(case, X=case.X[: one_of(draw, (outputs, 1, 4))])
