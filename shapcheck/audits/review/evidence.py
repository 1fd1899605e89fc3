"""Gathers the reviewer's part of an audit while the user's rows are judged."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal

from shapcheck.audits.results import Audit
from shapcheck.audits.review.batch import Batch
from shapcheck.audits.review.errors import ErrorSums
from shapcheck.audits.review.inputs import inputs_of
from shapcheck.audits.review.reasons import Reasons
from shapcheck.audits.review.records import Method, Review
from shapcheck.audits.stored import Stored
from shapcheck.checks import Comparison, Trial
from shapcheck.contract.arrays import Ints
from shapcheck.contract.explainer import Precision
from shapcheck.contract.tolerance import coarser
from shapcheck.games import MobiusIndex
from shapcheck.models import Truth
from shapcheck.patterns.inputs import names_of
from shapcheck.tables.containers import is_frame


class ReviewCollector:
    """`names` are those of the players, in the order of the values that it is given."""

    def __init__(self, X: Any, names: Sequence[str], top: int) -> None:
        self._X, self.reasons, self._errors = X, Reasons(X, names, top), ErrorSums(X, names)
        self._precision: Precision = "float32"

    def add(self, trial: Trial, positions: Ints, compared: Comparison | None) -> None:
        """`compared` is the verdict on the trial's values, if they got one."""
        self._precision = trial.tolerance.precision
        batch = Batch.of(trial, positions, compared)
        self.reasons.add(batch)
        self._errors.add(batch)

    def added_to(self, audit: Audit, truth: Truth, stored: Stored | None) -> Audit:
        date, reasons = datetime.now(UTC).date().isoformat(), self.reasons.summary()
        inputs = inputs_of(truth, self._X, stored.attribution if stored else None)
        review = Review(
            date, inputs, _method(truth, self._precision), reasons, self._errors.summary()
        )
        own, notes = audit.own, (*(stored.notes if stored else ()), *audit.notes)
        if reasons:
            own = replace(own, reranked=reasons.reranked, flipped=reasons.sign)
        return replace(audit, own=own, notes=notes, review=review)


def _method(truth: Truth, precision: Precision) -> Method:
    problem, model, X = truth.problem, truth.problem.model, truth.problem.X
    assert model.origin is not None
    columns = names_of(X, None if is_frame(X) else model.schema.names, X.shape[1])
    players = zip(problem.names or (), problem.game.groups or (), strict=False)
    index = problem.index
    closed: Literal["formula", "trees"] = "formula" if model.trees is None else "trees"
    solver: Literal["formula", "trees", "enumeration"]
    solver = closed if truth.seen is None else "enumeration"
    return Method(
        solver=solver if truth.margin is None else "sampling",
        precision=coarser(precision, model.precision),
        is_weighted=getattr(problem.game, "weights", None) is not None,
        link=getattr(problem.game, "link", None),
        has_offset=problem.offset is not None,
        groups=tuple((name, tuple(columns[j] for j in own)) for name, own in players if own[1:]),
        is_pipeline=model.origin.encoding is not None,
        outputs=model.origin.all_outputs or model.n_outputs,
        output=model.origin.chosen_output,
        index=f"{index.title} of order {index.order}" if isinstance(index, MobiusIndex) else None,
    )
