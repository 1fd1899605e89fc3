"""Gathers the reviewer's part of an audit while the user's rows are judged."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from shapcheck.audits.results import Audit
from shapcheck.audits.review.batch import Batch
from shapcheck.audits.review.errors import ErrorSums
from shapcheck.audits.review.inputs import inputs_of
from shapcheck.audits.review.reasons import Reasons
from shapcheck.audits.review.records import Review
from shapcheck.audits.stored import Stored
from shapcheck.checks import Comparison, Trial
from shapcheck.contract.arrays import Ints
from shapcheck.models import Truth


class Evidence:
    """`names` are those of the players, in the order of the values that it is given."""

    def __init__(self, X: Any, names: Sequence[str], top: int) -> None:
        self._X, self.reasons, self._errors = X, Reasons(X, names, top), ErrorSums(X, names)

    def add(self, trial: Trial, positions: Ints, compared: Comparison | None) -> None:
        """`compared` is the verdict on the trial's values, if they got one."""
        batch = Batch.of(trial, positions, compared)
        self.reasons.add(batch)
        self._errors.add(batch)

    def added_to(self, audit: Audit, truth: Truth, stored: Stored | None) -> Audit:
        date, reasons = datetime.now(UTC).date().isoformat(), self.reasons.summary()
        inputs = inputs_of(truth, self._X, stored.attribution if stored else None)
        review = Review(date, inputs, reasons, self._errors.summary())
        own, notes = audit.own, (*(stored.notes if stored else ()), *audit.notes)
        if reasons:
            own = replace(own, reranked=reasons.reranked, flipped=reasons.sign)
        return replace(audit, own=own, notes=notes, review=review)
