"""Generated rows that reach a model's splits, with one hazard switched on or none."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
from hypothesis import strategies as st

from shapcheck.audits.columns import Column, nearest, ordinary_cells
from shapcheck.audits.hazards import Place, ValueHazard
from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.contract.errors import UsageError
from shapcheck.engine.generation import examples
from shapcheck.models import Model
from shapcheck.tables.cells import Cells, built
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree

_MIXED_CELLS = 6


@dataclass(frozen=True, eq=False)
class Site:
    """A split, and the steps to it: each ancestor, and whether the way goes left there."""

    tree: Tree
    node: int
    steps: tuple[tuple[int, bool], ...]
    strict: bool

    @property
    def feature(self) -> int:
        return int(self.tree.feature[self.node])

    def admits(self, feature: int, codes: Floats) -> Bools:
        """Which values of a feature keep a row on its way to the split."""
        kept = np.ones(len(codes), dtype=np.bool_)
        for node, left in self.steps:
            if self.tree.feature[node] == feature:
                kept &= self.tree.goes_left(np.array([node]), codes, strict=self.strict) == left
        return kept


def sites_of(ensemble: Ensemble, wanted: int) -> list[Site]:
    """The weightiest splits, taking turns among the features and their rules for missing values.

    Each such rule gets a site, whatever `wanted` is, and one that a missing value can reach.
    """
    trees, groups = ensemble.trees, _ranked(ensemble)
    parents: dict[int, Ints] = {}

    def site(split: Floats) -> Site:
        at, node = int(split[0]), int(split[1])
        if at not in parents:
            parents[at] = _parents(trees[at])
        return Site(trees[at], node, tuple(_steps(trees[at], parents[at], node)), ensemble.strict)

    def reached_by_nan(each: Site) -> bool:
        return bool(each.admits(each.feature, np.array([np.nan]))[0])

    chosen = [
        next(filter(reached_by_nan, map(site, group[:50])), site(group[0])) for group in groups
    ]
    distinct = [group[np.sort(np.unique(group[:, 2], return_index=True)[1])] for group in groups]
    turns = zip_longest(*(group[1:wanted] for group in distinct))
    further = [split for turn in turns for split in turn if split is not None]
    return chosen + list(map(site, further[: max(0, wanted - len(chosen))]))


def _ranked(ensemble: Ensemble) -> list[Floats]:
    """For each feature and rule, rows of tree, node and threshold, from the weightiest split."""
    tables = [np.empty((0, 5))]
    for at, tree in enumerate(ensemble.trees):
        nodes = np.flatnonzero(tree.feature != LEAF)
        reach = np.ptp(tree.value[tree.feature == LEAF], axis=0).max()
        weight = reach * tree.cover[nodes] / (tree.cover[0] or 1)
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


def _steps(tree: Tree, parents: Ints, node: int) -> Iterator[tuple[int, bool]]:
    while node:
        node, child = int(parents[node]), node
        yield node, bool(tree.left[node] == child)


@dataclass(frozen=True, eq=False)
class Probes:
    """`anchors` has one row of ordinary values for each site, which reaches that site.

    Attributes:
        like: The user's rows, whose container the generated rows get.
        mixed: How many rows get a hazard in several cells.
    """

    model: Model
    like: Any
    columns: list[Column]
    sites: list[Site]
    anchors: Cells
    mixed: int
    seed: int

    @classmethod
    def of(
        cls, model: Model, X: Any, columns: list[Column], count: int, mixed: int, seed: int
    ) -> "Probes":
        """Each anchor is one of the user's rows, moved no more than it must be."""
        assert model.trees is not None
        sites = sites_of(model.trees, count)
        drawn = examples(st.integers(0, X.shape[0] - 1), min(len(sites), count), f"{seed} anchors")
        places = nearest(columns, model, X)[np.resize(drawn, len(sites)).astype(np.int64)]
        for row, site in zip(places, sites, strict=True):
            for j in {int(site.tree.feature[node]) for node, _ in site.steps}:
                open_places = np.flatnonzero(site.admits(j, columns[j].codes))
                if open_places.size:
                    row[j] = open_places[np.abs(open_places - row[j]).argmin()]
        return cls(model, X, columns, sites, ordinary_cells(columns, places), mixed, seed)

    def rows(self, hazard: ValueHazard) -> Cells:
        """Rows with the hazard.

        There is a row for each site and value. Hypothesis adds some with the hazard in several
        cells. The model predicts on all of them.
        """
        edits = self._accepted(
            [
                (at, cell)
                for at, site in enumerate(self.sites)
                for cell in hazard.cells(self._place(site))
            ]
        )
        plans = [[edit] for edit in edits]
        if edits:
            some = st.lists(st.sampled_from(edits), min_size=2, max_size=_MIXED_CELLS)
            plans += examples(some, min(self.mixed, len(edits)), f"{self.seed} {hazard.name}")
        return self._edited(plans)

    def _place(self, site: Site) -> Place:
        known = self.model.origin.categories.get(site.feature, ()) if self.model.origin else ()
        return Place(float(site.tree.threshold[site.node]), self.columns[site.feature], known)

    def _edited(self, plans: list[list[tuple[int, Any]]]) -> Cells:
        rows = self.anchors[[plan[0][0] for plan in plans]]
        for row, plan in zip(rows, plans, strict=True):
            for at, cell in reversed(plan):
                row[self.sites[at].feature] = cell
        return rows

    def _accepted(self, edits: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
        """The edits in the columns where the library takes them."""
        if not edits or self._predicts(edits):
            return edits
        by_feature: dict[int, list[tuple[int, Any]]] = {}
        for edit in edits:
            by_feature.setdefault(self.sites[edit[0]].feature, []).append(edit)
        return [edit for alike in filter(self._predicts, by_feature.values()) for edit in alike]

    def _predicts(self, edits: list[tuple[int, Any]]) -> bool:
        rows = built(self._edited([[edit] for edit in edits]), self.like)
        try:
            self.model.predict(rows)
            self.model.encode(rows)
        except UsageError:
            return False
        return True
