"""Trees that are given node by node, as the model of a case.

Writing trees straight into a library's format gives exact control over thresholds and covers, which
training does not. But it takes dozens of lines to show, through a model dump or private attributes.
So for a regression test, `refit_source` looks for a few rows on which the library fits the same
tree. A library may choose other splits, so that code is run, and is used only if the trees match.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from shapcheck.cases.analytic import CALLABLE_SOURCE, CallableModel
from shapcheck.cases.case import Case, Dimension, ModelSpec
from shapcheck.cases.containers import CONTAINERS
from shapcheck.cases.fitted import Fitted
from shapcheck.contract import kinds
from shapcheck.contract.codec import stored_as
from shapcheck.contract.errors import UsageError
from shapcheck.contract.words import number
from shapcheck.models import Model, Trees, registry
from shapcheck.trees import nodes
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree
from shapcheck.trees.nodes import Leaf, Node, Split

# The shrinker tries to cut single branches only in a model with this many splits or fewer.
_MAX_EDITABLE_SPLITS = 40


@stored_as("Written")
@dataclass(frozen=True, eq=False)
class Written(ModelSpec):
    """A base value plus a sum of trees that are given node by node.

    The truth comes from the library's model as it was read back, which must predict the same.
    """

    trees: tuple[Node, ...]
    width: int
    base: float = 0.0

    def __post_init__(self) -> None:
        every = [node for root in self.trees for node in nodes.walk(root)]
        leaves = [node for node in every if isinstance(node, Leaf)]
        if any(isinstance(node, Split) and not 0 <= node.feature < self.width for node in every):
            raise UsageError(f"A tree splits on a feature outside 0 … {self.width - 1}.")
        widths = {len(leaf.value) if isinstance(leaf.value, tuple) else 1 for leaf in leaves}
        if len(widths) != 1 or not all(leaf.cover > 0 for leaf in leaves):
            raise UsageError("A model needs leaves, with positive covers and equally many outputs.")

    @property
    def n_features(self) -> int:
        return self.width

    @property
    def traits(self) -> frozenset[str]:
        found = {
            "interacting": max(map(nodes.depth, self.trees)) > 1,
            "multi_output": self._outputs > 1,
        }
        return frozenset(trait for trait, has in found.items() if has)

    @property
    def ensemble(self) -> Ensemble:
        trees = tuple(map(nodes.flatten, self.trees))
        return Ensemble(trees, self.width, np.full(self._outputs, float(self.base)))

    def build(self, model_class: str) -> Any:
        if kinds.is_tree(model_class):
            return registry.write(self.ensemble, model_class)
        return CallableModel(Trees(self.ensemble))

    def read(self, built: Any, model_class: str) -> Model:
        if kinds.is_tree(model_class):
            return super().read(built, model_class)
        return Trees(self.ensemble)

    def describe(self) -> str:
        lines = [f"base {number(self.base)}"] if self.base else []
        for index, root in enumerate(self.trees):
            lines += _outline(root, f"tree {index}: ", "")
        return "\n".join(lines)

    def source(self, model_class: str) -> str:
        if kinds.is_tree(model_class):
            return registry.source(self.ensemble, model_class)
        return CALLABLE_SOURCE.format(" + ".join([number(self.base), *map(_formula, self.trees)]))

    def restricted(self, features: Sequence[int]) -> ModelSpec:
        place = {feature: at for at, feature in enumerate(features)}

        def moved(node: Node) -> Node:
            return replace(node, feature=place[node.feature]) if isinstance(node, Split) else node

        kept = self._pruned(lambda split, _: split.feature in place).trees
        return Written(tuple(nodes.mapped(root, moved) for root in kept), len(place), self.base)

    def dimensions(self) -> Sequence[Dimension[ModelSpec]]:
        trees, depth = self.trees, max(map(nodes.depth, self.trees))
        count = sum(1 for root in trees for _ in nodes.walk(root))
        return [
            Dimension("trees", len(trees), lambda at: replace(self, trees=_pick(trees, at))),
            Dimension(
                "levels of depth",
                depth,
                lambda at: self._pruned(lambda _, d: d in at),
                aside=f"{count:,} nodes",
            ),
        ]

    def simpler(self, model_class: str) -> Iterator[ModelSpec]:
        if self.base:
            yield replace(self, base=0.0)
        splits = [n for root in self.trees for n in nodes.walk(root) if isinstance(n, Split)]
        # Cutting one branch would make a symmetric tree into another kind of model.
        if len(splits) <= _MAX_EDITABLE_SPLITS and registry.layout_of(model_class) != "oblivious":
            yield from (self._cut(old, new) for old in splits for new in (old.left, old.right))

    def scaled(self, factor: float) -> ModelSpec:
        def scale(node: Node) -> Node:
            if isinstance(node, Split):
                return node
            if isinstance(node.value, tuple):
                return replace(node, value=tuple(factor * value for value in node.value))
            return replace(node, value=factor * node.value)

        trees = tuple(nodes.mapped(root, scale) for root in self.trees)
        return Written(trees, self.width, factor * self.base)

    def parts(self) -> tuple[ModelSpec, ModelSpec] | None:
        if len(self.trees) < 2:
            return None
        return replace(self, trees=self.trees[:1]), Written(self.trees[1:], self.width)

    def edited(self, change: Callable[[Node], Node]) -> "Written":
        """Return the model with `change` applied to every node, children first."""
        return replace(self, trees=tuple(nodes.mapped(root, change) for root in self.trees))

    @cached_property
    def _outputs(self) -> int:
        return int(np.size(next(n for n in nodes.walk(self.trees[0]) if isinstance(n, Leaf)).value))

    def _pruned(self, keep: Callable[[Split, int], bool]) -> "Written":
        return replace(self, trees=tuple(nodes.pruned(root, keep) for root in self.trees))

    def _cut(self, old: Split, new: Node) -> "Written":
        return self.edited(lambda node: new if node == old else node)


def _pick(trees: tuple[Node, ...], indices: Sequence[int]) -> tuple[Node, ...]:
    return tuple(trees[index] for index in indices)


def _outline(node: Node, label: str, indent: str) -> list[str]:
    if isinstance(node, Leaf):
        value = node.value if isinstance(node.value, tuple) else number(node.value)
        return [f"{indent}{label}{value}  (cover {number(node.cover)})"]
    missing = " or NaN" if node.nan_left else ""
    return [
        f"{indent}{label}x{node.feature} <= {number(node.threshold)}{missing}?",
        *_outline(node.left, "yes: ", indent + "  "),
        *_outline(node.right, "no:  ", indent + "  "),
    ]


def _formula(node: Node) -> str:
    if isinstance(node, Leaf):
        return str(node.value)
    sides = [_formula(node.left), _formula(node.right)]
    # A comparison with NaN is false, so the side that takes NaN comes last.
    sign, (first, second) = (">", sides[::-1]) if node.nan_left else ("<=", sides)
    return f"np.where(X[:, {node.feature}] {sign} {number(node.threshold)}, {first}, {second})"


_MAX_REFIT_LEAVES, _MAX_REFIT_ROWS = 8, 10_000
# A fitted threshold may differ this much from the written one, if no row of the case is as near.
_THRESHOLD_SLACK = 1e-5


def refit_source(case: Case, tolerance: float) -> str | None:
    """Return the text of a `make_model()` that fits the case's tree, or None if none is found.

    Args:
        tolerance: How far a fitted leaf may be from the written one.
    """
    if not registry.is_writable(case.model_class) or isinstance(case.model, Fitted):
        return None
    if not (fit := registry.library_named(case.model_class).one_tree_fits.get(case.model_class)):
        return None
    # An entry that a sparse matrix leaves out can count as missing.
    if any("sparse" in CONTAINERS[name].traits for name in case.containers):
        return None
    written = registry.read_trees(case.build()).ensemble
    if len(written.trees) != 1 or written.n_outputs != 1:
        return None
    (tree,) = written.trees
    covers = tree.cover[tree.feature == LEAF]
    if (
        not 1 < len(covers) <= _MAX_REFIT_LEAVES
        or covers.sum() > _MAX_REFIT_ROWS
        or (covers % 1).any()
    ):
        return None
    if not (np.abs(np.append(tree.threshold[tree.feature != LEAF], written.scale)) < 1e9).all():
        return None
    rows = np.vstack(case.tables)
    # LightGBM also splits at zero, so the second width keeps both rows on one side of it.
    nearest = np.abs(tree.threshold[tree.feature != LEAF]).min()
    for width, sign in product(dict.fromkeys([0.5, min(0.5, float(nearest) / 2)]), (1, -1)):
        source = _fitting_source(written, fit, sign * width)
        names: dict[str, Any] = {"np": np}
        with warnings.catch_warnings(action="ignore"):
            exec(source, names)
            fitted = registry.read_trees(names["make_model"]()).ensemble
        if _is_same(written, fitted, rows, tolerance):
            return source
    return None


def _fitting_source(written: Ensemble, fit: str, side: float) -> str:
    """Return code that fits the tree on one row for each leaf, repeated by the leaf's cover.

    Each row lies `abs(side)` from the thresholds on its path. The sign of `side` says on which side
    it lies for the other features.
    """
    (tree,), base = written.trees, float(written.base[0])

    def leaves(node: int, row: dict[int, float], depth: int) -> Iterator[tuple[Any, ...]]:
        if (feature := int(tree.feature[node])) == LEAF:
            point = [row.get(j, 0.0) for j in range(written.n_features)]
            yield point, base + float(tree.value[node, 0]), int(tree.cover[node]), depth
            return
        for child, step in ((tree.left[node], -abs(side)), (tree.right[node], abs(side))):
            yield from leaves(child, row | {feature: beside(node, step)}, depth + 1)

    def beside(node: int, step: float) -> float:
        return round(float(tree.threshold[node]) + step, 6) + 0.0

    inner = np.flatnonzero(tree.feature != LEAF).tolist()
    start = {int(tree.feature[node]): beside(node, side) for node in inner}
    X, y, counts, depths = map(list, zip(*leaves(0, start, 0), strict=True))
    lines = [f"X_train, y_train = np.array({X}), np.array({y})"]
    if max(counts) > 1:
        lines = [
            f"X_train = np.repeat({X}, {counts}, axis=0)",
            f"y_train = np.repeat({y}, {counts})",
        ]
    lines += fit.format(depth=max(depths), base=base).splitlines()
    return "def make_model():\n" + "".join(f"    {line}\n" for line in lines)


def _is_same(written: Ensemble, fitted: Ensemble, rows: Any, tolerance: float) -> bool:
    """Whether the two have the same splits, covers and leaves, as far as these rows can tell."""

    def match(old: Tree, i: int, new: Tree, j: int) -> bool:
        if old.feature[i] != new.feature[j] or old.cover[i] != new.cover[j]:
            return False
        if old.feature[i] == LEAF:
            return bool(abs(old.value[i, 0] - new.value[j, 0]) <= tolerance)
        column, moved = rows[:, old.feature[i]], abs(old.threshold[i] - new.threshold[j])
        if moved > _THRESHOLD_SLACK or (
            moved and (abs(column - old.threshold[i]) < 10 * _THRESHOLD_SLACK).any()
        ):
            return False
        # The libraries record how to treat missing values only if they were fitted on some.
        if np.isnan(column).any():
            return False
        pairs = (old.left[i], new.left[j]), (old.right[i], new.right[j])
        return all(match(old, a, new, b) for a, b in pairs)

    if len(fitted.trees) != 1 or abs(written.base[0] - fitted.base[0]) > tolerance:
        return False
    return match(written.trees[0], 0, fitted.trees[0], 0)
