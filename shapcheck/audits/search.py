"""Looks for wrong answers on generated rows, one hazard at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapcheck.audits.callers import Callers
from shapcheck.audits.causes import EVIDENCE
from shapcheck.audits.examples import Call
from shapcheck.audits.hazards import HAZARDS, Hazard
from shapcheck.audits.judging import Marks, outcome_of
from shapcheck.audits.probes import Probes
from shapcheck.audits.reference import Reference
from shapcheck.audits.results import Outcome
from shapcheck.audits.session import Session
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.errors import OracleError, UsageError
from shapcheck.contract.faults import Fault
from shapcheck.tables.cells import Cells, built
from shapcheck.trees.shapley import slices

CONTROL = "ordinary values"
_STOPPED = "No hazard was searched, since that takes right answers on these rows."

# The sites and the mixed rows of a small model. A model with over `_LEAVES` gets fewer.
_SITES, _MIXED, _LEAVES = 96, 24, 20_000
# A hazard in the background is averaged with the rest of it, so backgrounds are small.
_BACKGROUND, _BACKGROUND_CALLS = 32, 3


def search(session: Session, callers: Callers, own: Outcome) -> tuple[Outcome, ...]:
    """Ordinary rows come first, so that a general fault is not blamed on a hazard."""
    read = session.truth.read
    effort = min(1.0, _LEAVES / max(1, read.ensemble.n_leaves))
    try:
        probes = Probes.of(
            read, session.sample, session.columns, int(_SITES * effort) + 1, session.seed
        )
    except UsageError as error:
        return (Outcome(CONTROL, "skipped", f"No rows could be generated. {error}"),)
    if not probes.sites:
        return ()
    # A base that is wrong on the user's rows would be wrong for every hazard, and hide it.
    wrong = {tally.aspect: tally.wrong for tally in own.tallies}
    checks_base = wrong.get("base", 0) < max(1, own.rows)
    partners = probes.anchors[[-1, len(probes.anchors) // 2]]
    found = _Search(session, callers, probes, int(_MIXED * effort), checks_base, partners)
    return tuple(found.outcomes())


@dataclass(frozen=True, eq=False)
class _Batch:
    """The cells of one call. The anchors are the same cells without the hazard."""

    X: Cells
    anchors: Cells
    background: Cells
    background_anchors: Cells


@dataclass(eq=False)
class _Search:
    """`partners` are the ordinary rows on the other side of a call from the hazard."""

    session: Session
    callers: Callers
    probes: Probes
    mixed: int
    checks_base: bool
    partners: Cells

    @property
    def _varies_background(self) -> bool:
        return self.session.truth.background is not None and self.callers.takes_background

    def outcomes(self) -> Iterator[Outcome]:
        anchors = self.probes.anchors
        control = self._outcome(CONTROL, [self._in_rows(anchors, anchors)])
        sound = np.delete(np.arange(len(anchors)), control.wrong_rows)
        if not control.rows or len(sound) <= len(anchors) / 2:
            yield replace(control, reason=f"{control.reason} {_STOPPED}".strip())
            return
        yield control
        sites = [self.probes.sites[at] for at in sound]
        self.probes = replace(self.probes, sites=sites, anchors=anchors[sound])
        few = anchors[sound[:EVIDENCE]]
        self.session.causes.note_right(self._truth(self._in_rows(few, few)))
        for hazard in HAZARDS:
            for outcome in self._of_hazard(hazard):
                yield outcome
                if self.callers.has_hung:
                    return
            self.session.advance(0.2 / len(HAZARDS))

    def _of_hazard(self, hazard: Hazard) -> Iterator[Outcome]:
        read = self.probes.read
        if not {"nan": read.takes_nan, "inf": read.takes_inf}.get(hazard.trait or "", True):
            return
        cells, anchors = self.probes.rows(hazard, self.mixed)
        if not len(cells):
            return
        if hazard.trait in self.callers.explainer.unsupported:
            yield Outcome(hazard.name, "skipped", "The explainer does not claim them.")
            return
        yield self._outcome(hazard.name, [self._in_rows(cells, anchors)])
        if self._varies_background:
            batches = self._in_background(cells, anchors)
            yield self._outcome(f"{hazard.name}, in the background", batches)

    def _in_rows(self, cells: Cells, anchors: Cells) -> _Batch:
        partners = self.partners[: self.callers.explainer.max_background]
        return _Batch(cells, anchors, partners, partners)

    def _in_background(self, cells: Cells, anchors: Cells) -> list[_Batch]:
        # The first rows cover every feature and rule, and the last are Hypothesis's.
        most = max(_BACKGROUND * _BACKGROUND_CALLS, 4 * self.probes.read.ensemble.n_features)
        kept = np.arange(len(cells))
        kept = np.union1d(kept[:most], kept[len(kept) - self.mixed // 2 :])
        size = max(_BACKGROUND, -(-len(kept) // (_BACKGROUND_CALLS + 1)))
        parts = slices(len(kept), min(size, self.callers.explainer.max_background or size))
        partners = self.partners
        return [_Batch(partners, partners, cells[kept[p]], anchors[kept[p]]) for p in parts]

    def _outcome(self, name: str, batches: list[_Batch]) -> Outcome:
        """It stops at the first call that fails."""
        marks: list[Marks] = []
        reason = ""
        for batch in batches:
            try:
                truth = self._truth(batch)
            except OracleError as error:
                return Outcome(name, "unjudged", str(error))
            answer = self._answer(truth)
            if isinstance(answer, str):
                reason = f'The explainer refused {"some of " * bool(marks)}them: "{answer}"'
                continue
            tolerance = self.session.tolerance
            if isinstance(answer, Attribution):
                rows = sum(each.rows for each in marks) + np.arange(len(truth))
                marks.append(Marks.of(rows, truth, answer, tolerance))
            if call := Call.of(truth, answer, tolerance):
                outcome = outcome_of(name, marks, answer if isinstance(answer, Fault) else None, "")
                tames = batch.anchors.__getitem__, batch.background_anchors.__getitem__
                return self.session.investigated(outcome, call, self.callers, tames)
        return outcome_of(name, marks, None, reason) if marks else Outcome(name, "skipped", reason)

    def _truth(self, batch: _Batch) -> Reference:
        own = self.session.truth
        background = built(batch.background, own.X) if self._varies_background else own.background
        return Reference.of(own.read, built(batch.X, own.X), background, interactions=False)

    def _answer(self, truth: Reference) -> Any:
        outcome = self.callers.ask(truth).outcome
        if isinstance(outcome, Attribution) and not self.checks_base:
            return replace(outcome, base=None)
        return outcome
