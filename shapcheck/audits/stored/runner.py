"""Stored values in the place of an explainer."""

from dataclasses import replace
from typing import Any

import numpy as np

from shapcheck.audits.case import UserCase
from shapcheck.audits.encoded import encoded_order
from shapcheck.audits.results import Outcome
from shapcheck.audits.runners import AuditRunner
from shapcheck.audits.stored import Stored, order
from shapcheck.checks.tolerance import Tolerance
from shapcheck.checks.trial import Reply, Request
from shapcheck.contract.arrays import Ints
from shapcheck.contract.explainer import explainer
from shapcheck.contract.terms import with_players
from shapcheck.games import INDICES, SHAPLEY
from shapcheck.models import Truth

_RENAME = "Give the columns the names from model[:-1].get_feature_names_out(), and audit again."


class StoredRunner(AuditRunner):
    """Replies with the stored values of the case's rows, with their players in the given order."""

    def __init__(self, stored: Stored, players: Ints, tolerance: Tolerance) -> None:
        super().__init__()
        index = stored.problem.index
        name: Any = next(name for name, kind in INDICES.items() if type(kind) is type(index))
        declare = explainer(
            game="interventional", name="stored values", index=name, order=index.order
        )
        self.explainer = declare(lambda interactions: None)
        self._stored, self._players, self._tolerance = stored, players, tolerance
        if stored.is_summed and (tolerance.decimals is not None or tolerance.share):
            # The declared error is that of one interaction. A sum of many can be further off.
            self.unchecked = frozenset({"values", "sum"})

    def call(self, request: Request) -> Reply:
        assert isinstance(request.case, UserCase)
        rows, second = request.case.positions, self._stored.second_base
        found = with_players(self._stored.attribution.indexed(rows), self._players)
        if second is None or found.base is None or np.array_equal(found.base, second[rows]):
            return Reply(found)
        # Both bases are judged, through the one that is further off.
        true = self.truth(request.case, SHAPLEY).base
        is_nearer = np.abs(second[rows] - true) <= np.abs(found.base - true)
        return Reply(replace(found, base=np.where(is_nearer, found.base, second[rows])))

    def with_cause(self, own: Outcome, truth: Truth) -> Outcome:
        """With a cause that only stored values can have. `truth` has the players of X."""
        if own.status != "failed" or not any(t.aspect == "values" and t.wrong for t in own.tallies):
            return own
        stored, wrong = self._stored, np.array(own.wrong_rows)
        given, tolerance = stored.attribution.values, self._tolerance
        if cause := encoded_order(stored.problem, given, wrong, tolerance):
            if stored.is_labelled:
                return replace(own, cause=cause, remedy=_RENAME)
            reason = f"{cause} {_RENAME}"
            return Outcome(own.name, "unjudged", reason, own.rows, own.wrong_rows, own.tallies)
        # Two rows that changed places look reversed, when only the wrong ones are looked at.
        is_explained = own.cause and len(wrong) == own.rows
        if is_explained or len(truth) != len(given):
            return own
        is_reordered = order.is_reordered(truth, given, wrong, tolerance)
        return replace(own, cause=order.CAUSE, remedy=order.REMEDY) if is_reordered else own
