"""The splits at which hazards are tried, and which of them one row can reach together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from shapcheck.audits.columns import UserColumn
from shapcheck.contract.arrays import Bools, Floats, Ints
from shapcheck.trees.ensemble import LEAF, Ensemble, Tree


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


@dataclass(eq=False)
class Bundle:
    """Sites that one row reaches, whatever it holds in the column of any other of them.

    Attributes:
        places: For each column on the way to a site, which ordinary values lead to all of them.
    """

    sites: list[Site] = field(default_factory=list)
    places: dict[int, Bools] = field(default_factory=dict)

    def takes(self, site: Site, places: dict[int, Bools]) -> bool:
        edited = {each.feature for each in self.sites}
        if site.feature in {*edited, *self.places} or edited & places.keys():
            return False
        return all((self.places[j] & places[j]).any() for j in self.places.keys() & places.keys())

    def add(self, site: Site, places: dict[int, Bools]) -> None:
        self.sites.append(site)
        self.places |= {j: fits & self.places.get(j, True) for j, fits in places.items()}


def bundled(sites: Sequence[Site], columns: Sequence[UserColumn], size: int) -> list[Bundle]:
    """Bundles of at most `size` sites. The first site of each feature is in the earliest ones."""
    firsts = list({site.feature: site for site in reversed(sites)}.values())[::-1]
    bundles: list[Bundle] = []
    for site in dict.fromkeys([*firsts, *sites]):
        on_the_way = {int(site.tree.feature[node]) for node, _ in site.steps}
        places = {j: site.admits(j, columns[j].codes) for j in on_the_way}
        roomy = (each for each in bundles if len(each.sites) < size and each.takes(site, places))
        if (bundle := next(roomy, None)) is None:
            bundles.append(bundle := Bundle())
        bundle.add(site, places)
    return bundles
