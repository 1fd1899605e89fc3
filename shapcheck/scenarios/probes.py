"""An audit of a tree model also generates rows that put unusual values in front of its splits.

Every generated row has the user's dtypes and categories, and the model can predict on it. A row has
one hazard alone, so a wrong answer on it can be blamed on that hazard.

Implementation:

A value on a threshold tests nothing unless its row reaches that split. So the rows are built in
three steps:

1. `columns_of` finds each feature's ordinary values, which lie far from all of its thresholds.
2. `ProbeBuilder.of` picks the splits that matter most, and puts those that one row can reach
   together in a batch. It moves one of the user's rows until the row reaches all splits of the
   batch. That row is the batch's anchor.
3. `ProbeBuilder.rows` replaces cells of the anchors with the values of one `Probe`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np

from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.errors import UsageError
from shapcheck.models import Model
from shapcheck.tables.cells import Cells, Domain, built, cells_of, dtype_of, is_missing
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree

_MAX_ORDINARY_VALUES = 512
# An ordinary value lies at least this many float32 steps from every threshold.
_CLEARANCE = 4
# LightGBM splits at ±1e-35 for zero, and at 1e300 for missing values.
_TINY, _HUGE = 1e-30, 1e30
_MAX_SPLITS = 96
# A few rows have the hazard in several cells at once.
_MAX_COMBINED_ROWS, _MAX_COMBINED_CELLS = 24, 6
# All probes together make about this many rows of one anchor.
_ROWS_PER_BATCH = 12
# When rows are scarce, this many splits share a row before any split is left out.
_USUAL_BATCH_SIZE = 4

# The index of an anchor, a column, and the value to put there.
_CellEdit = tuple[int, int, Any]


@dataclass(frozen=True, eq=False)
class UserColumn:
    """One feature of the user's rows.

    Attributes:
        domain: The values that the column can hold.
        ordinary: Values that no sound reading of the model misroutes, as the user writes them.
        codes: The same values, as the model's splits see them.
        seen: For a categorical column, its labels in the user's rows, the rarest first.
        trained_on: For a categorical column, the labels that the model knows.
    """

    domain: Domain
    is_categorical: bool
    ordinary: list[Any]
    codes: Floats
    seen: list[Any]
    trained_on: tuple[Any, ...]

    @property
    def dtype(self) -> Any:
        return self.domain.dtype


@dataclass(frozen=True)
class Probe:
    """One way to try a hazard on a user's model. An audit reports each probe under its name.

    Attributes:
        values: Returns the values to try at a split, given its threshold and its column. The
            column must be able to hold them.
        counts_as_missing: Whether a tree sends these values where it sends missing ones. They
            are then tried at further splits, since that direction differs from split to split.
    """

    name: str
    values: Callable[[float, UserColumn], list[Any]]
    counts_as_missing: Callable[[Tree], bool] = lambda tree: False


def columns_of(model: Model, X: Any) -> list[UserColumn]:
    """Describe each feature of a tree model, given a sample of the user's rows."""
    assert model.trees is not None
    assert model.origin is not None
    trees, cells, categories = model.trees.trees, cells_of(X), model.origin.categories
    features = np.concatenate([np.full(1, LEAF), *(tree.feature for tree in trees)])
    thresholds = np.concatenate([np.zeros(1), *(tree.threshold for tree in trees)])
    drafts = []
    for j, given in enumerate(cells.T):
        dtype = dtype_of(X, j)
        present = [cell for cell in given if not is_missing(cell)]
        if is_categorical := j in categories or dtype.name == "category":
            seen = sorted(dict.fromkeys(present), key=present.count)
            domain = Domain(dtype)
            ordinary = _ordinary_labels(categories.get(j, ()), seen, dtype)
        else:
            domain = Domain.of(dtype, present)
            seen, ordinary = [], _ordinary_numbers(thresholds[features == j], domain)
        drafts.append((domain, is_categorical, ordinary or present[:1] or [given[0]], seen))
    # The model encodes whole rows, so shorter lists of values are repeated to fill a table.
    height = max(len(draft[2]) for draft in drafts)
    table = np.column_stack([np.resize(np.array(d[2], dtype=object), height) for d in drafts])
    codes = model.trees.rounded(model.encode(built(table, X)))
    return [
        UserColumn(
            domain, is_categorical, ordinary, codes[: len(ordinary), j], seen, categories.get(j, ())
        )
        for j, (domain, is_categorical, ordinary, seen) in enumerate(drafts)
    ]


def _ordinary_labels(trained_on: tuple[Any, ...], seen: list[Any], dtype: Any) -> list[Any]:
    """Return the training categories that the column can hold, the most common first."""
    if dtype.name == "category":
        # A model that stores only codes does not say which labels it knows.
        others = [label for label in trained_on if label in dtype.categories]
    else:
        others = Domain(dtype).held(trained_on) if dtype.kind in "biuf" else list(trained_on)
    common = [cell for cell in reversed(seen) if cell in trained_on] or seen[::-1]
    return list(dict.fromkeys(common + others))[:_MAX_ORDINARY_VALUES]


def _ordinary_numbers(thresholds: Floats, domain: Domain) -> list[Any]:
    """Return a nonzero number between each two thresholds, and one beyond each end."""
    cuts = np.unique(np.append(thresholds[np.abs(thresholds) < _HUGE], 0.0))
    cuts = cuts[(np.abs(cuts) > _TINY) | (cuts == 0)]
    reach = max(np.abs(cuts).max() / 8, 1.0)
    edges = np.concatenate([[cuts[0] - 2 * reach], cuts, [cuts[-1] + 2 * reach]])
    middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    wide = widths > 2 * _CLEARANCE * np.spacing(np.abs(middles).astype(np.float32))
    # Short binary fractions are exact in float32, and easy to read.
    steps = 2 ** np.floor(np.log2(widths[wide] / 4))
    middles = np.round(middles[wide] / steps) * steps
    if domain.decimals == 0:
        # Whole numbers cannot keep clear of whole thresholds.
        middles = np.unique([*domain.neighbours(middles), np.zeros_like(middles)])
    elif domain.decimals:
        middles = np.unique(domain.neighbours(middles))
        distance = np.abs(middles[:, None] - cuts).min(axis=1)
        middles = middles[distance > _CLEARANCE * np.spacing(np.abs(middles).astype(np.float32))]
    else:
        with np.errstate(over="ignore"):
            middles = middles.astype(np.float32).astype(domain.storage)
    usable = domain.held(middles[np.isfinite(middles)])
    return usable[:: -(-len(usable) // _MAX_ORDINARY_VALUES) or 1]


def made_ordinary(columns: list[UserColumn], model: Model, rows: Any) -> Cells:
    """Return the rows with each cell replaced by the nearest ordinary value of its column."""
    return _ordinary_cells(columns, _nearest_ordinary(columns, model, rows))


def _nearest_ordinary(columns: list[UserColumn], model: Model, rows: Any) -> Ints:
    """Return, for each cell, the index of the nearest ordinary value of its column."""
    encoded = model.encode(rows)
    indices = np.empty(encoded.shape, dtype=np.int64)
    for j, column in enumerate(columns):
        middle = 0 if column.is_categorical else len(column.codes) // 2
        with np.errstate(invalid="ignore"):
            found = np.abs(encoded[:, j, None] - column.codes).argmin(axis=1)
        indices[:, j] = np.where(np.isfinite(encoded[:, j]), found, middle)
    return indices


def _ordinary_cells(columns: list[UserColumn], indices: Ints) -> Cells:
    cells = np.empty(indices.shape, dtype=object)
    for j, column in enumerate(columns):
        cells[:, j] = [column.ordinary[index] for index in indices[:, j]]
    return cells


@dataclass(frozen=True, eq=False)
class _Split:
    """A split of a tree. `path` has each of its ancestors, and whether the path goes left there."""

    tree: Tree
    node: int
    path: tuple[tuple[int, bool], ...]
    strict: bool

    @property
    def feature(self) -> int:
        return int(self.tree.feature[self.node])

    def is_reached_by(self, feature: int, codes: Floats) -> Bools:
        """Return which values of one feature keep a row on the path to this split."""
        kept = np.ones(len(codes), dtype=np.bool_)
        for node, left in self.path:
            if self.tree.feature[node] == feature:
                kept &= self.tree.goes_left(np.array([node]), codes, strict=self.strict) == left
        return kept

    def values_of(self, probe: Probe, columns: Sequence[UserColumn]) -> list[Any]:
        return probe.values(float(self.tree.threshold[self.node]), columns[self.feature])


def _important_splits(ensemble: Ensemble, count: int) -> list[_Split]:
    """Return about `count` splits with the most effect on the output, from each feature in turn.

    Each of a feature's rules for missing values gets a split, even if that exceeds `count`. Where
    possible, it is a split that a missing value can reach.
    """
    trees, groups = ensemble.trees, _ranked_by_rule(ensemble)
    parents: dict[int, Ints] = {}

    def as_split(entry: Floats) -> _Split:
        at, node = int(entry[0]), int(entry[1])
        if at not in parents:
            parents[at] = _parents(trees[at])
        return _Split(trees[at], node, tuple(_path(trees[at], parents[at], node)), ensemble.strict)

    def is_reached_by_nan(split: _Split) -> bool:
        return bool(split.is_reached_by(split.feature, np.array([np.nan]))[0])

    chosen = [
        next(filter(is_reached_by_nan, map(as_split, group[:50])), as_split(group[0]))
        for group in groups
    ]
    distinct = [group[np.sort(np.unique(group[:, 2], return_index=True)[1])] for group in groups]
    turns = zip_longest(*(group[1:count] for group in distinct))
    further = [entry for turn in turns for entry in turn if entry is not None]
    return chosen + list(map(as_split, further[: max(0, count - len(chosen))]))


def _ranked_by_rule(ensemble: Ensemble) -> list[Floats]:
    """Group the splits by feature and rule for missing values, the most important first.

    Each group is a table whose first three columns are the tree, the node and the threshold.
    """
    tables = [np.empty((0, 5))]
    for at, tree in enumerate(ensemble.trees):
        nodes = np.flatnonzero(tree.feature != LEAF)
        leaf_range = np.ptp(tree.value[tree.feature == LEAF], axis=0).max()
        weight = leaf_range * tree.cover[nodes] / (tree.cover[0] or 1)
        zero = 0 if tree.zero_missing is None else tree.zero_missing[nodes]
        rule = 4 * tree.feature[nodes] + 2 * zero + tree.nan_left[nodes]
        tables.append(np.column_stack([0 * nodes + at, nodes, tree.threshold[nodes], rule, weight]))
    table = np.concatenate(tables)
    table = table[np.lexsort((-table[:, 4], table[:, 3]))]
    return np.split(table, np.flatnonzero(np.diff(table[:, 3])) + 1) if len(table) else []


def _parents(tree: Tree) -> Ints:
    parents, inner = np.zeros_like(tree.feature), np.flatnonzero(tree.feature != LEAF)
    parents[tree.left[inner]] = parents[tree.right[inner]] = inner
    return parents


def _path(tree: Tree, parents: Ints, node: int) -> Iterator[tuple[int, bool]]:
    while node:
        node, child = int(parents[node]), node
        yield node, bool(tree.left[node] == child)


def _splits_for_untried_probes(
    ensemble: Ensemble, columns: list[UserColumn], probes: Sequence[Probe], chosen: list[_Split]
) -> list[_Split]:
    """Return further splits, so that each probe is tried on each feature that allows it.

    A column of whole numbers, for example, can lie on only some of its thresholds.
    """
    tried, further = set[tuple[str, int]](), []
    for split in (*chosen, *_important_splits(ensemble, _MAX_SPLITS)):
        untried = (probe for probe in probes if (probe.name, split.feature) not in tried)
        new = {(probe.name, split.feature) for probe in untried if split.values_of(probe, columns)}
        tried |= new
        further += [split] if new and split not in chosen else []
    return further


@dataclass(eq=False)
class _Batch:
    """Splits that one row reaches, whatever it holds in the columns that they split on.

    Attributes:
        allowed: For each column on the path to a split, the ordinary values that reach all splits.
    """

    splits: list[_Split] = field(default_factory=list)
    allowed: dict[int, Bools] = field(default_factory=dict)

    def can_add(self, split: _Split, allowed: dict[int, Bools]) -> bool:
        edited = {each.feature for each in self.splits}
        if split.feature in {*edited, *self.allowed} or edited & allowed.keys():
            return False
        shared = self.allowed.keys() & allowed.keys()
        return all((self.allowed[j] & allowed[j]).any() for j in shared)

    def add(self, split: _Split, allowed: dict[int, Bools]) -> None:
        self.splits.append(split)
        self.allowed |= {j: mask & self.allowed.get(j, True) for j, mask in allowed.items()}


def _batched(splits: Sequence[_Split], columns: Sequence[UserColumn], size: int) -> list[_Batch]:
    """Put the splits in batches of at most `size`, starting with each feature's first split."""
    firsts = list({split.feature: split for split in reversed(splits)}.values())[::-1]
    batches: list[_Batch] = []
    for split in dict.fromkeys([*firsts, *splits]):
        on_path = {int(split.tree.feature[node]) for node, _ in split.path}
        allowed = {j: split.is_reached_by(j, columns[j].codes) for j in on_path}
        with_room = (b for b in batches if len(b.splits) < size and b.can_add(split, allowed))
        if (batch := next(with_room, None)) is None:
            batches.append(batch := _Batch())
        batch.add(split, allowed)
    return batches


@dataclass(frozen=True, eq=False)
class ProbeBuilder:
    """Builds the rows of each probe for one model.

    Attributes:
        like: The user's rows. Generated rows get the same container.
        anchors: For each batch, a row of ordinary values that reaches all of its splits. There
            are none if the model has no split.
        is_short: Whether rows are so costly that most probes get only one split of each feature.
    """

    model: Model
    like: Any
    columns: list[UserColumn]
    batches: list[_Batch]
    anchors: Cells
    is_short: bool
    seed: int

    @classmethod
    def of(
        cls,
        model: Model,
        X: Any,
        columns: list[UserColumn],
        probes: Sequence[Probe],
        *,
        rows: int,
        seed: int,
    ) -> "ProbeBuilder":
        """Choose the splits, and make each anchor by moving a row of X as little as possible.

        Args:
            rows: How many rows all probes together should get. Every feature is tried, however
                small this is.
        """
        assert model.trees is not None
        room = max(1, rows // _ROWS_PER_BATCH)
        splits = _important_splits(model.trees, min(_MAX_SPLITS, _USUAL_BATCH_SIZE * room))
        if _USUAL_BATCH_SIZE * room < _MAX_SPLITS:
            splits += _splits_for_untried_probes(model.trees, columns, probes, splits)
        batches = _batched(splits, columns, -(-len(splits) // room))
        drawn = np.random.default_rng(abs(seed)).integers(X.shape[0], size=len(batches))
        indices = _nearest_ordinary(columns, model, X)[drawn]
        for row, batch in zip(indices, batches, strict=True):
            for j, mask in batch.allowed.items():
                if (allowed := np.flatnonzero(mask)).size:
                    row[j] = allowed[np.abs(allowed - row[j]).argmin()]
        anchors = _ordinary_cells(columns, indices)
        return cls(model, X, columns, batches, anchors, len(batches) > room, seed)

    @property
    def is_packed(self) -> bool:
        """Whether rows are scarce, so that a row tries several splits or some are left out."""
        return self.is_short or any(len(batch.splits) > 1 for batch in self.batches)

    def rows(self, probe: Probe) -> tuple[Cells, Ints]:
        """Return rows with each of the probe's values at each split, and each row's anchor."""
        plans, tried = [], set[int]()
        for at, batch in enumerate(self.batches):
            splits = [split for split in batch.splits if split.feature not in tried]
            by_split = [
                [(at, split.feature, value) for value in split.values_of(probe, self.columns)]
                for split in splits
            ]
            plans += [list(filter(None, edits)) for edits in zip_longest(*by_split)]
            if self.is_short and not any(probe.counts_as_missing(each.tree) for each in splits):
                tried |= {edits[0][1] for edits in by_split if edits}
        plans = self._accepted(plans)
        if len(plans) > 1 and not self.is_packed:
            random = np.random.default_rng(abs(self.seed))
            sizes = random.integers(2, _MAX_COMBINED_CELLS + 1, min(_MAX_COMBINED_ROWS, len(plans)))
            plans += [[plans[at][0] for at in random.integers(len(plans), size=n)] for n in sizes]
        return self._edited(plans), np.array([plan[0][0] for plan in plans], dtype=np.int64)

    def _edited(self, plans: list[list[_CellEdit]]) -> Cells:
        """Return one row for each plan: the anchor of its first edit, with all of its edits."""
        rows = self.anchors[[plan[0][0] for plan in plans]]
        for row, plan in zip(rows, plans, strict=True):
            for _, column, value in reversed(plan):
                row[column] = value
        return rows

    def _accepted(self, plans: list[list[_CellEdit]]) -> list[list[_CellEdit]]:
        """Drop the edits of each column in which the model's library refuses them."""
        if not plans or self._can_predict(plans):
            return plans
        by_column: dict[int, list[list[_CellEdit]]] = {}
        for edit in (edit for plan in plans for edit in plan):
            by_column.setdefault(edit[1], []).append([edit])
        taken = {column for column, alike in by_column.items() if self._can_predict(alike)}
        return list(filter(None, ([edit for edit in plan if edit[1] in taken] for plan in plans)))

    def _can_predict(self, plans: list[list[_CellEdit]]) -> bool:
        rows = built(self._edited(plans), self.like)
        try:
            self.model.predict(rows)
            self.model.encode(rows)
        except UsageError:
            return False
        return True
