"""Strategies for trees that training could have made: every leaf can be reached."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from shapcheck.scenarios.draws import THRESHOLDS, Axis, Draw, between, each_of, one_of, shuffled
from shapcheck.scenarios.scope import Scope
from shapcheck.trees.nodes import Leaf, Node, Split, layout_of

_LEAVES = tuple(quarter / 4 for size in range(1, 17) for quarter in (size, -size))
COVERS = (4, 1, 2, 3, 5, 7, 9, 12)


@dataclass(frozen=True)
class Grower:
    """Draws trees of the layout that is usual for the scope's model class."""

    draw: Draw
    scope: Scope
    axis: Axis = field(default_factory=Axis)
    covers: Sequence[float] = COVERS
    outputs: int = 1

    @property
    def is_oblivious(self) -> bool:
        return layout_of(self.scope.model_class) == "oblivious"

    @property
    def is_single(self) -> bool:
        return layout_of(self.scope.model_class) == "single"

    def leaf(self) -> Leaf:
        cover, *values = each_of(self.draw, self.covers, *[_LEAVES] * self.outputs)
        return Leaf(tuple(values) if self.outputs > 1 else values[0], cover)

    def split(self, feature: int, left: Node, right: Node, threshold: float | None = None) -> Split:
        at, nan_left = each_of(self.draw, THRESHOLDS if threshold is None else [threshold], (0, 1))
        if isinstance(left, Leaf) and isinstance(right, Leaf) and left.value == right.value:
            # A split that changes nothing would hide a row that takes the wrong side.
            right = replace(right, value=_negated(right.value))
        return Split(feature, self.axis(at), left, right, bool(nan_left))

    def forest(self, features: Sequence[int], most: int = 3) -> tuple[Node, ...]:
        count = 1 if self.is_single else between(self.draw, min(2, most), most)
        depths = [
            between(self.draw, 3, 4),
            *(one_of(self.draw, (2, 1, 3)) for _ in range(most)),
        ]
        return tuple(self.tree(features, depth) for depth in depths[:count])

    def tree(self, features: Sequence[int], depth: int) -> Node:
        """No feature comes twice on a path, and at least one path has the full depth."""
        order = [features[at] for at in shuffled(self.draw, len(features))]
        depth = min(depth, len(order), 1 if self.scope.is_additive else depth)
        return self.oblivious(order[:depth]) if self.is_oblivious else self._free(order, depth)

    def oblivious(self, features: Sequence[int]) -> Node:
        """A full tree that asks about one feature on each level."""
        level: list[Node] = [self.leaf() for _ in range(2 ** len(features))]
        for feature in reversed(features):
            first = self.split(feature, level[0], level[1])
            rest = zip(level[2::2], level[3::2], strict=True)
            level = [first, *(replace(first, left=left, right=right) for left, right in rest)]
        return level[0]

    def _free(self, features: Sequence[int], depth: int) -> Node:
        if not depth:
            return self.leaf()
        at, shallow, swapped = each_of(self.draw, range(len(features)), range(depth), (0, 1))
        rest = [*features[:at], *features[at + 1 :]]
        sides = [
            self._free(rest, depth - 1),
            self._free(rest, shallow),
        ]
        left, right = reversed(sides) if swapped else sides
        return self.split(features[at], left, right)


def _negated(value: float | tuple[float, ...]) -> float | tuple[float, ...]:
    return tuple(-each for each in value) if isinstance(value, tuple) else -value
