"""Generated rows that reach a model's splits, with one hazard switched on or none."""

from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from shapcheck.audits.columns import UserColumn, nearest, ordinary_cells
from shapcheck.audits.hazards import HAZARDS, SplitPlace, ValueHazard
from shapcheck.audits.sites import Bundle, Site, bundled, sites_of
from shapcheck.contract.arrays import Ints
from shapcheck.contract.errors import UsageError
from shapcheck.models import Model
from shapcheck.tables.cells import Cells, built

# The most sites, the rows with a hazard in several cells, and the most such cells.
_SITES, _MIXED, _MIXED_CELLS = 96, 24, 6
# About this many rows try all hazards at one bundle of sites.
_ROWS_PER_BUNDLE = 12
# Before sites are given up, this many of them share a row.
_USUAL_BUNDLE = 4

# A cell to put in an anchor: the anchor's place, the column, and the cell.
Edit = tuple[int, int, Any]


@dataclass(frozen=True, eq=False)
class Probes:
    """`anchors` has one row of ordinary values for each bundle, which reaches all of its sites.

    Attributes:
        like: The user's rows, whose container the generated rows get.
        is_short: Whether rows are so costly that most hazards get one site for each feature.
    """

    model: Model
    like: Any
    columns: list[UserColumn]
    bundles: list[Bundle]
    anchors: Cells
    is_short: bool
    seed: int

    @classmethod
    def of(cls, model: Model, X: Any, columns: list[UserColumn], rows: int, seed: int) -> "Probes":
        """Each anchor is one of the user's rows, moved no more than it must be.

        Args:
            rows: How many all hazards together should get. Each feature is tried, however few.
        """
        assert model.trees is not None
        room = max(1, rows // _ROWS_PER_BUNDLE)
        sites = sites_of(model.trees, min(_SITES, _USUAL_BUNDLE * room))
        if _USUAL_BUNDLE * room < _SITES:
            sites += _for_lacking_hazards(model, columns, sites)
        bundles = bundled(sites, columns, -(-len(sites) // room))
        drawn = _random(seed).integers(X.shape[0], size=len(bundles))
        places = nearest(columns, model, X)[drawn]
        for row, bundle in zip(places, bundles, strict=True):
            for j, fits in bundle.places.items():
                if (open_places := np.flatnonzero(fits)).size:
                    row[j] = open_places[np.abs(open_places - row[j]).argmin()]
        anchors = ordinary_cells(columns, places)
        return cls(model, X, columns, bundles, anchors, len(bundles) > room, seed)

    @property
    def is_packed(self) -> bool:
        return self.is_short or any(len(bundle.sites) > 1 for bundle in self.bundles)

    def rows(self, hazard: ValueHazard) -> tuple[Cells, Ints]:
        """Rows with each value of the hazard at each site, and the anchor that each comes from.

        Some have the hazard in several cells. The model predicts on all of them.
        """
        plans, tried, place = [], set[int](), partial(_place, self.model, self.columns)
        for at, bundle in enumerate(self.bundles):
            sites = [site for site in bundle.sites if site.feature not in tried]
            by_site = [[(at, s.feature, c) for c in hazard.cells(place(s))] for s in sites]
            plans += [list(filter(None, edits)) for edits in zip_longest(*by_site)]
            if self.is_short and not any(hazard.is_by_rule(site.tree) for site in sites):
                tried |= {edits[0][1] for edits in by_site if edits}
        plans = self._accepted(plans)
        if len(plans) > 1 and not self.is_packed:
            random = _random(self.seed)
            sizes = random.integers(2, _MIXED_CELLS + 1, min(_MIXED, len(plans)))
            plans += [[plans[at][0] for at in random.integers(len(plans), size=n)] for n in sizes]
        return self._edited(plans), np.array([plan[0][0] for plan in plans], dtype=np.int64)

    def _edited(self, plans: list[list[Edit]]) -> Cells:
        rows = self.anchors[[plan[0][0] for plan in plans]]
        for row, plan in zip(rows, plans, strict=True):
            for _, column, cell in reversed(plan):
                row[column] = cell
        return rows

    def _accepted(self, plans: list[list[Edit]]) -> list[list[Edit]]:
        """The plans, with only the edits in the columns where the library takes them."""
        if not plans or self._predicts(plans):
            return plans
        by_column: dict[int, list[list[Edit]]] = {}
        for edit in (edit for plan in plans for edit in plan):
            by_column.setdefault(edit[1], []).append([edit])
        taken = {column for column, alike in by_column.items() if self._predicts(alike)}
        return list(filter(None, ([edit for edit in plan if edit[1] in taken] for plan in plans)))

    def _predicts(self, plans: list[list[Edit]]) -> bool:
        rows = built(self._edited(plans), self.like)
        try:
            self.model.predict(rows)
            self.model.encode(rows)
        except UsageError:
            return False
        return True


def _place(model: Model, columns: list[UserColumn], site: Site) -> SplitPlace:
    known = model.origin.categories.get(site.feature, ()) if model.origin else ()
    return SplitPlace(float(site.tree.threshold[site.node]), columns[site.feature], known)


def _for_lacking_hazards(model: Model, columns: list[UserColumn], chosen: list[Site]) -> list[Site]:
    """Further sites for the hazards that a column can hold only at some of its thresholds."""
    assert model.trees is not None
    tried, further = set[tuple[str, int]](), []
    for site in (*chosen, *sites_of(model.trees, _SITES)):
        place, j = _place(model, columns, site), site.feature
        new = {(h.name, j) for h in HAZARDS if (h.name, j) not in tried and h.cells(place)}
        tried |= new
        further += [site] if new and site not in chosen else []
    return further


def _random(seed: int) -> np.random.Generator:
    return np.random.default_rng(abs(seed))
