"""The verdict on the user's own rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from shapcheck.audits.callers import Callers, work
from shapcheck.audits.causes import EVIDENCE
from shapcheck.audits.claims import claimed_rows
from shapcheck.audits.examples import Call, example_of
from shapcheck.audits.judging import Marks, outcome_of, worst_rows
from shapcheck.audits.reference import rows_of
from shapcheck.audits.results import Outcome
from shapcheck.audits.session import Session
from shapcheck.contract.arrays import Ints
from shapcheck.contract.attribution import Attribution
from shapcheck.contract.faults import Fault
from shapcheck.tables.containers import take
from shapcheck.trees.shapley import slices
from shapcheck.trees.shapley.memory import row_size

NAME = "your rows"

# The most in one call: numbers, and units of work, of which shap does these in a few seconds.
_NUMBERS, _WORK = 2**21, 5e7
_LEAST_ROWS = 32


def judge_stored(session: Session, stored: Attribution) -> Outcome:
    truth, tolerance = session.truth, session.tolerance
    size = _NUMBERS // row_size(truth.read.ensemble, truth.exact.interactions is not None)
    every = np.arange(len(truth))
    marks = [
        Marks.of(every[part], truth[part], rows_of(stored, part), tolerance)
        for part in slices(len(truth), size)
    ]
    outcome = outcome_of(NAME, marks, None, "")
    rows = worst_rows(marks, EVIDENCE)
    call = Call.of(truth[rows], rows_of(stored, rows), tolerance) if rows.size else None
    if call is None:
        return outcome
    example = replace(example_of(call, session.names, rows), rows=1)
    return replace(outcome, example=example, cause=session.causes.of(call))


def judge_explainer(session: Session, callers: Callers) -> Outcome:
    """It stops at the first call that goes wrong."""
    marks: list[Marks] = []
    reasons: dict[str, int] = {}
    failed: tuple[Ints, Call] | None = None
    for rows, outcome in _outcomes(session, callers):
        if isinstance(outcome, str):
            reasons[outcome] = reasons.get(outcome, 0) + len(rows)
            continue
        truth = session.truth[rows]
        if isinstance(outcome, Attribution):
            marks.append(Marks.of(rows, truth, outcome, session.tolerance))
        call = Call.of(truth, outcome, session.tolerance)
        if call and (failed is None or isinstance(outcome, Fault)):
            failed = rows, call
        if isinstance(outcome, Fault):
            break
    left_out = " ".join(f"{count:,} rows were not judged: {why}" for why, count in reasons.items())
    if failed is None:
        return outcome_of(NAME, marks, None, left_out)
    rows, call = failed
    fault = call.outcome if isinstance(call.outcome, Fault) else None
    tames = [partial(session.tamed, table) for table in (call.truth.X, call.truth.background)]
    return session.investigated(
        outcome_of(NAME, marks, fault, left_out), call, callers, tames, rows
    )


def _outcomes(
    session: Session, callers: Callers
) -> Iterator[tuple[Ints, Attribution | Fault | str]]:
    """The positions of each call's rows, and what came of it."""
    truth = session.truth
    numbers = row_size(truth.read.ensemble, truth.exact.interactions is not None)
    size = min(_NUMBERS // numbers, max(_LEAST_ROWS, int(_WORK / max(1, work(truth)))))
    parts = []
    for part in slices(len(truth), size):
        rows = np.arange(part.start, part.stop)
        claimed = claimed_rows(callers.explainer, truth.read, take(truth.X, part))
        if not claimed.all():
            yield rows[~claimed], "the explainer does not claim their missing or infinite values."
        parts += [rows[claimed]] if claimed.any() else []
    for rows, reply in zip(parts, callers.ask_each(truth[rows] for rows in parts), strict=True):
        session.advance(0.6 * len(rows) / len(truth))
        if not isinstance(reply.outcome, str):
            yield rows, reply.outcome
            continue
        # One missing value can be the reason, and must not cost the verdict on the other rows.
        plain = np.isfinite(truth[rows].subject.X).all(axis=1)
        again = callers.ask(truth[rows[plain]]).outcome if 0 < plain.sum() < len(rows) else ""
        if not isinstance(again, str):
            yield rows[plain], again
            rows = rows[~plain]
        yield rows, f'the explainer refused them: "{reply.outcome}"'
